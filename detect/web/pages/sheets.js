// One photo's labels, with their history and their saving.

import { json, pause, request } from "./shared.js";

const content = ({ boxes, healthy, verified }) => ({ boxes, healthy, verified });

export class Sheet {
  state = null; // never changed in place, so the history is a list of earlier states
  undone = [];
  done = [];
  failure = ""; // why the latest save failed
  #saved = null;
  #saving = false;
  #picture = null;

  /** `changed(sheet, event)` hears of every change; the event is "conflict" if another version replaced ours. */
  constructor(number, address, changed) {
    Object.assign(this, { number, address, changed });
  }

  get unsaved() {
    return this.state !== this.#saved;
  }

  picture() {
    this.#picture ??= request(`${this.address}/picture`)
      .then((response) => response.blob())
      .then((blob) => createImageBitmap(blob))
      .catch((error) => {
        this.#picture = null;
        throw error.status === undefined ? new Error("This photo is damaged") : error;
      });
    return this.#picture;
  }

  forgetPicture() {
    this.#picture?.then((bitmap) => bitmap.close(), () => {});
    this.#picture = null;
  }

  /** Take in what another tab or tool has saved, unless a change of ours is under way: its save will notice. */
  async refresh() {
    const before = this.version;
    const stored = await json(`${this.address}/labels`);
    if (!this.unsaved && !this.#saving && this.version === before && stored.version !== before) {
      this.done = [];
      this.#adopt(stored);
      this.changed(this);
    }
  }

  edit(changes) {
    const state = { ...this.state, ...changes };
    if (state.boxes.length) state.healthy = false;
    else if (!state.healthy) state.verified = false;
    this.done.push(this.state);
    this.undone = [];
    this.#become(state);
  }

  undo() {
    if (!this.done.length) return;
    this.undone.push(this.state);
    this.#become(this.done.pop());
  }

  redo() {
    if (!this.undone.length) return;
    this.done.push(this.state);
    this.#become(this.undone.pop());
  }

  #adopt(stored) {
    Object.assign(this, { size: stored.size, version: stored.version, byModel: stored.by_model, undone: [] });
    this.state = this.#saved = content(stored);
  }

  #become(state) {
    this.state = { ...state };
    this.changed(this);
    this.#save();
  }

  async #save() {
    if (this.#saving) return;
    this.#saving = true;
    while (this.unsaved) {
      try {
        await this.#send(this.state);
        this.failure = "";
      } catch (error) {
        this.failure = error.status === 404 ? "the server now shows other photos; reload the page" : error.message;
        this.changed(this);
        await pause(1500);
      }
    }
    this.#saving = false;
    this.changed(this);
  }

  async #send(state) {
    const body = JSON.stringify({ ...state, version: this.version });
    const options = { method: "PUT", headers: { "content-type": "application/json" }, body };
    try {
      this.version = (await json(`${this.address}/labels`, options)).version;
      this.#saved = state;
      if (state.verified) this.byModel = false;
    } catch (error) {
      if (error.status !== 409) throw error;
      const stored = await json(`${this.address}/labels`);
      this.done.push(this.state);
      this.#adopt(stored);
      this.changed(this, "conflict");
    }
  }
}
