// The list of photos. Only the rows in view exist, so its length costs nothing.

import { sameClass } from "./changes.js";
import { $, element } from "./shared.js";

const ROW = matchMedia("(pointer: coarse)").matches ? 36 : 24;
const LABELLED = new Set(["boxed", "healthy", "verified"]);
const CONTROLS = ["search", "filter", "class-filter", "order"];
const ARROWS = { ArrowUp: -1, ArrowDown: 1 };

export class PhotoList {
  names = new Map(); // these three are by the photo's key
  summaries = new Map();
  #doubts = {};
  current = null;
  #ordered = [];
  #shown = [];
  #visited; // since the filter or the order was chosen

  constructor(settings, open) {
    Object.assign(this, { settings, open });
    this.#visited = new Set(settings.get("visited"));
    for (const id of CONTROLS) {
      const chosen = settings.get(id);
      if (id === "class-filter" && chosen) $(id).append(new Option(chosen, chosen));
      if (chosen) $(id).value = chosen;
      $(id).oninput = () => {
        settings.set(id, $(id).value);
        this.#visited.clear();
        this.#sort();
        this.goTo(this.current);
      };
    }
    $("list").style.setProperty("--row", `${ROW}px`);
    $("list").onscroll = () => this.#render();
    $("list").onclick = ({ target }) => target.dataset.key && open(target.dataset.key);
    $("list").onkeydown = (event) => {
      if (event.key === "Enter") $("stage").focus();
      if (!ARROWS[event.key]) return;
      event.preventDefault();
      open(this.neighbour(ARROWS[event.key]));
    };
    new ResizeObserver(() => this.#render()).observe($("list"));
  }

  get byDoubt() {
    return $("order").value === "doubt";
  }

  showPhotos(names) {
    this.names = new Map(Object.entries(names));
    this.#sort();
  }

  showSummaries(summaries) {
    for (const [key, summary] of Object.entries(summaries)) this.summaries.set(key, summary);
    this.#filter();
  }

  /** A new model's doubts replace the last one's photo by photo. */
  showDoubts(doubts) {
    Object.assign(this.#doubts, doubts);
    this.#sort();
  }

  showClasses(names) {
    const [menu, chosen] = [$("class-filter"), $("class-filter").value];
    if (String([...menu.options].map(({ value }) => value)) === String(["", ...names])) return;
    menu.replaceChildren(menu.options[0], ...names.map((name) => new Option(name, name)));
    menu.value = names.includes(chosen) ? chosen : "";
    this.#filter();
  }

  /** The photo so many places on, if any. Going back also finds those that were just finished. */
  neighbour(step) {
    const place = this.#ordered.indexOf(this.current);
    const way = step < 0 ? this.#ordered.slice(0, place).reverse() : this.#ordered.slice(place + 1);
    const shown = new Set(this.#shown);
    const stops = way.filter((key) => shown.has(key) || (step < 0 && this.#visited.has(key)));
    return stops[Math.abs(step) - 1] ?? (shown.has(this.current) ? undefined : this.#shown[0]);
  }

  goTo(key) {
    this.#visited.add((this.current = key));
    this.settings.set("visited", [...this.#visited].slice(-1000));
    this.#filter();
    const [list, top] = [$("list"), this.#shown.indexOf(key) * ROW];
    const lowest = top + 2 * ROW - list.clientHeight;
    if (top >= 0) list.scrollTop = Math.min(Math.max(list.scrollTop, lowest), top - ROW);
  }

  /** By doubt, the photos that were visited stay ahead, so new doubts keep the user's place. */
  #sort() {
    this.#ordered = [...this.names.keys()];
    if (this.byDoubt) {
      const visited = new Set(
        [...this.#visited, this.current].filter((key) => this.names.has(key)),
      );
      const doubt = (key) => (this.#isLabelled(key) ? -2 : (this.#doubts[key] ?? -1));
      const others = this.#ordered.filter((key) => !visited.has(key));
      this.#ordered = [...visited, ...others.sort((a, b) => doubt(b) - doubt(a))];
    }
    this.#filter();
  }

  #isLabelled(key) {
    return LABELLED.has(this.summaries.get(key)?.state);
  }

  #filter() {
    const [text, states, wanted] = CONTROLS.map((id) => $(id).value.toLowerCase());
    this.#shown = this.#ordered.filter((key) => {
      const { state, classes = [] } = this.summaries.get(key) ?? {};
      const hasClass = !wanted || classes.some((name) => sameClass(name, wanted));
      const kind = state === "verified" && !classes.length ? "verified-healthy" : state;
      const hasState = !states || states.split(" ").includes(kind);
      return hasClass && hasState && (!text || this.names.get(key).toLowerCase().includes(text));
    });
    const labelled = this.#ordered.filter((key) => this.#isLabelled(key)).length;
    const shown = this.#shown.length < this.names.size ? `; ${this.#shown.length} listed` : "";
    Object.assign($("progress"), { max: this.names.size, value: labelled });
    $("progress-text").textContent = `${labelled} of ${this.names.size} labelled${shown}`;
    this.#render();
  }

  /** Rows are reused, since replacing one under a finger would lose its tap. */
  #render() {
    const [list, rows] = [$("list"), $("rows")];
    rows.style.height = `${this.#shown.length * ROW}px`;
    const first = Math.floor(list.scrollTop / ROW);
    const keys = this.#shown.slice(first, first + list.clientHeight / ROW + 2);
    while (rows.children.length > keys.length) rows.lastChild.remove();
    keys.forEach((key, place) => {
      const row = rows.children[place] ?? rows.appendChild(element("div", { role: "option" }));
      const [name, state] = [this.names.get(key), this.summaries.get(key)?.state ?? ""];
      // Names differ at their ends.
      const textContent = name.length > 24 ? `…${name.slice(-22)}` : name;
      Object.assign(row, { textContent, className: state, title: `${name}: ${state}` });
      row.ariaSelected = key === this.current;
      row.dataset.key = key;
      row.style.top = `${(first + place) * ROW}px`;
    });
  }
}
