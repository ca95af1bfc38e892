// JSON in the browser's storage. Where that is full or forbidden, the page works on without it.

export class Store {
  /** `area` is "localStorage", which outlasts the browser, or "sessionStorage": this tab's. */
  constructor(area, prefix) {
    Object.assign(this, { area, prefix });
  }

  get(name) {
    return this.#attempt((storage) => JSON.parse(storage.getItem(this.prefix + name)));
  }

  /** Whether it was stored. */
  set(name, value) {
    this.delete(name); // rather nothing than an outdated value
    const store = (storage) => (storage.setItem(this.prefix + name, JSON.stringify(value)), true);
    return Boolean(this.#attempt(store));
  }

  delete(name) {
    this.#attempt((storage) => storage.removeItem(this.prefix + name));
  }

  names() {
    const keys = this.#attempt(Object.keys) ?? [];
    const ours = keys.filter((key) => key.startsWith(this.prefix));
    return ours.map((key) => key.slice(this.prefix.length)).sort();
  }

  #attempt(action) {
    try {
      return action(window[this.area]);
    } catch {
      return null;
    }
  }
}
