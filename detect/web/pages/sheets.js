// One photo's labels: the server's version, with our unsaved changes laid over it.

import { applied, stillFitting } from "./changes.js";
import { Outbox } from "./outbox.js";
import { json, pause, request } from "./shared.js";
import { Store } from "./storage.js";

const histories = new Store("sessionStorage", "history ");
const STEPS_KEPT_OVER_RELOAD = 50;
const RETRY_MS = 1000;

export const sendJson = (address, method, content) =>
  json(address, {
    method,
    headers: { "content-type": "application/json" },
    body: JSON.stringify(content),
  });

export class Sheet {
  labels = null; // never changed in place
  failure = ""; // why the latest save failed
  #stored = null;
  #saving = false;
  #picture = null;
  #outbox;

  /** `changed(sheet, merged)` hears of every change; `merged` if ours met another tool's. */
  constructor(key, changed) {
    Object.assign(this, { key, changed, address: `/api/photos/${key}` });
    this.history = histories.get(key) ?? { undo: [], redo: [] };
    this.#outbox = new Outbox(key);
    if (this.unsaved) this.#save();
  }

  get unsaved() {
    return this.#outbox.items.length > 0;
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
    this.#picture?.then((bitmap) => bitmap.close()).catch(() => {});
    this.#picture = null;
  }

  /** Take in what another tab or tool has saved. A save that is under way notices by itself. */
  async refresh() {
    const before = this.#stored;
    const stored = await json(`${this.address}/labels`);
    const overtaken = this.#stored !== before || (before && this.#saving);
    if (overtaken || stored.version === before?.version) return;
    this.#rebase(stored);
    this.changed(this);
  }

  edit(change) {
    this.history.redo = [];
    this.#perform(change, this.history.undo);
  }

  undo(currentName) {
    const step = this.history.undo.pop();
    if (step) this.#perform(stillFitting(this.labels, step, currentName), this.history.redo);
  }

  redo(currentName) {
    const step = this.history.redo.pop();
    if (step) this.#perform(stillFitting(this.labels, step, currentName), this.history.undo);
  }

  #perform(change, steps) {
    const { labels, inverse } = applied(this.labels, change);
    this.labels = labels;
    this.#outbox.add(change);
    steps.push({ ...inverse, time: Date.now() });
    const [undo, redo] = [this.history.undo, this.history.redo].map((all) =>
      all.slice(-STEPS_KEPT_OVER_RELOAD),
    );
    if (!histories.set(this.key, { undo, redo })) {
      for (const key of histories.names()) histories.delete(key); // full; make room for the next
    }
    this.changed(this);
    this.#save();
  }

  #rebase(stored) {
    this.#stored = stored;
    this.#outbox.forgetSent();
    const laidOver = (labels, change) => applied(labels, change).labels;
    this.labels = this.#outbox.items.reduce(laidOver, stored);
  }

  async #save() {
    if (this.#saving) return;
    this.#saving = true;
    while (this.unsaved) {
      try {
        await this.#send();
      } catch (error) {
        this.failure = error.message;
        this.changed(this);
        await pause(RETRY_MS);
      }
    }
    this.failure = "";
    this.#saving = false;
    this.changed(this);
  }

  async #send() {
    const address = `${this.address}/labels`;
    if (!this.#stored) return this.#rebase(await json(address));
    const [labels, count] = [this.labels, this.#outbox.items.length];
    try {
      const { version } = await sendJson(address, "PUT", labels);
      this.#outbox.confirm(count);
      this.#stored = { ...labels, version };
      this.labels = { ...this.labels, version };
    } catch (error) {
      if (error.status !== 409) throw error;
      this.#rebase(await json(address));
      this.changed(this, true);
    }
  }
}
