// What the server hasn't confirmed yet. It outlasts a reload and a closed tab: the next page of
// this folder sends it.

import { Store } from "./storage.js";

const PREFIX = "unsaved ";
let made = 0;

export class Outbox {
  #store;
  #entries;

  /** The names of the outboxes that earlier pages left something in. */
  static waiting() {
    return new Set(new Store("localStorage", PREFIX).names().map((name) => name.split(" ")[0]));
  }

  constructor(name) {
    this.#store = new Store("localStorage", `${PREFIX}${name} `);
    const left = this.#store.names().map((id) => ({ id, item: this.#store.get(id), kept: true }));
    this.#entries = left.filter(({ item }) => item);
  }

  /** Oldest first. */
  get items() {
    return this.#entries.map(({ item }) => item);
  }

  add(item) {
    const id = `${Date.now()} ${String(made++).padStart(9, "0")} ${Math.random()}`;
    this.#entries.push({ id, item, kept: this.#store.set(id, item) });
  }

  /** Drop the first `count` items, which the server has. */
  confirm(count) {
    for (const { id } of this.#entries.splice(0, count)) this.#store.delete(id);
  }

  /** Drop those that another tab has found here and sent. */
  forgetSent() {
    const left = new Set(this.#store.names());
    this.#entries = this.#entries.filter(({ id, kept }) => !kept || left.has(id));
  }
}
