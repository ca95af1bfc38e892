// The list of photos. Only the rows in view exist, so its length costs nothing.

import { $, element } from "./shared.js";

const ROW = 24;
const LABELLED = new Set(["boxed", "healthy", "verified"]);

export class PhotoList {
  states = [];
  doubts = null; // by photo number, while the order is by doubt
  current = 0;

  constructor(names, open) {
    Object.assign(this, { names, open });
    $("search").oninput = $("filter").onchange = () => this.arrange();
    $("list").onscroll = () => this.render();
    new ResizeObserver(() => this.render()).observe($("list"));
    this.arrange();
  }

  /** Filter and order anew. Labelling a photo doesn't, so that it stays in place for "previous". */
  arrange() {
    const text = $("search").value.toLowerCase();
    const states = $("filter").value;
    this.shown = [...this.names.keys()].filter(
      (number) => this.names[number].toLowerCase().includes(text) && (!states || states.split(" ").includes(this.states[number])),
    );
    const doubt = (number) => (LABELLED.has(this.states[number]) ? -2 : (this.doubts[number] ?? -1));
    if (this.doubts) this.shown.sort((first, second) => doubt(second) - doubt(first));
    this.render();
  }

  /** The number of the photo so many places from the current one, if there is one. */
  neighbour(step) {
    const place = this.shown.indexOf(this.current);
    return this.shown[place < 0 ? step - 1 : place + step];
  }

  goTo(number) {
    this.current = number;
    const top = this.shown.indexOf(number) * ROW;
    const list = $("list");
    this.render();
    if (top >= 0) list.scrollTop = Math.min(Math.max(list.scrollTop, top + 2 * ROW - list.clientHeight), top - ROW);
  }

  render() {
    $("rows").style.height = `${this.shown.length * ROW}px`;
    const first = Math.floor($("list").scrollTop / ROW);
    const rows = this.shown.slice(first, first + $("list").clientHeight / ROW + 2).map((number, place) => {
      const [name, state] = [this.names[number], this.states[number] ?? ""];
      const className = state + (number === this.current ? " current" : "");
      const short = name.length > 24 ? `…${name.slice(-22)}` : name; // names differ at their ends
      const row = element("div", { className, title: `${name}: ${state}`, onpointerdown: () => this.open(number) }, short);
      row.style.top = `${(first + place) * ROW}px`;
      return row;
    });
    $("rows").replaceChildren(...rows);
    const labelled = this.states.filter((state) => LABELLED.has(state)).length;
    Object.assign($("progress"), { max: this.names.length, value: labelled });
    $("progress-text").textContent = `${labelled} of ${this.names.length} labelled`;
  }
}
