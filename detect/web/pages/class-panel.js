// The classes. The server keeps their order and colours, so the digit keys never change by chance.

import { classKey, sameClass } from "./changes.js";
import { say } from "./notice.js";
import { Outbox } from "./outbox.js";
import { $, element } from "./shared.js";
import { sendJson } from "./sheets.js";

const UNNAMED = "unnamed"; // the class of boxes that were drawn before there was any
const cleaned = (name) => name.replace(/[\p{Cc}\s]+/gu, " ").trim();

export class ClassPanel {
  list = []; // each with a name, a colour and whether it is an organ
  changedAt = 0; // when this tab last changed a class across the folder
  answers = 0; // how many the server has given to our changes; older news is outdated
  #known = { classes: [], renamed: {}, undoable: null };
  #inUse = [];
  #byKey = new Map();
  #outbox;
  #sending = false;

  /** `on` has changed(), chose(label), labelsSaved(), and relabelled() for changes of files. */
  constructor(project, settings, on) {
    Object.assign(this, { settings, on, chosen: settings.get("class") });
    this.#outbox = new Outbox(`classes-${project.key}`);
    this.show(project.classes);
    $("class-form").onsubmit = (event) => {
      event.preventDefault();
      this.#add(cleaned($("new-class").value));
    };
    $("edit-class").onclick = () => this.#openDialog();
    $("class-name").oninput = () => this.#nameButtons();
    $("class-dialog").onclose = () => $("stage").focus();
    $("rename-class").onclick = () => this.#replace(cleaned($("class-name").value));
    $("remove-class").onclick = () => this.#replace(null);
    $("undo-class").onclick = () => this.undo();
  }

  get unsaved() {
    return this.#sending || this.#outbox.items.length > 0;
  }

  /** The class of the next box, if there is any. */
  get active() {
    return (this.#find(this.currentName(this.chosen ?? "") ?? "") ?? this.list[0])?.name;
  }

  colour(label) {
    return this.#find(label)?.colour ?? "white";
  }

  isOrgan(label) {
    return this.#find(label)?.organ ?? this.#known.organs.includes(classKey(label));
  }

  /** Without a class, the box is saved all the same, and the first name that is typed is its. */
  forNewBox() {
    if (this.active && this.active !== UNNAMED) return this.active;
    say("Type the class of these boxes, then press Enter.");
    setTimeout(() => $("new-class").focus()); // after the click, which would take the focus
    return UNNAMED;
  }

  /** For a click while `wanted` was active. `organ` is the name of one, if it found one. */
  forPicked(organ, wanted) {
    if (!wanted || wanted === UNNAMED) return organ ?? this.forNewBox();
    return !organ || this.isOrgan(wanted) ? wanted : (this.#find(organ)?.name ?? organ);
  }

  /** A model's class in this folder's terms; null if the user has removed it. */
  forSuggestion(label, modelTellsClasses) {
    const name = this.currentName(label);
    if (name === null) return null;
    if (this.#find(name) || modelTellsClasses || this.isOrgan(name)) {
      return this.#find(name)?.name ?? name;
    }
    const lesionClass = this.list.find(({ organ }) => !organ)?.name ?? name;
    return this.active && !this.isOrgan(this.active) ? this.active : lesionClass;
  }

  choose(name) {
    if (name === undefined) return;
    this.settings.set("class", (this.chosen = name));
    this.on.changed();
  }

  show(known) {
    const isSame = JSON.stringify(known) === JSON.stringify(this.#known);
    this.#known = known;
    if (!isSame) this.#arrange();
  }

  /** List the open photo's classes, even before the server has told of them. */
  include(boxes) {
    const inUse = [...new Set(boxes.map((box) => box.label))];
    if (String(inUse) === String(this.#inUse)) return;
    this.#inUse = inUse;
    this.#arrange();
  }

  render(boxes, selected) {
    const counts = Map.groupBy(boxes, (box) => classKey(box.label));
    this.list.forEach(({ name }, index) => {
      const button = $("classes").children[index];
      button.ariaPressed = sameClass(name, selected?.label ?? this.active);
      button.lastChild.textContent = counts.get(classKey(name))?.length ?? "";
    });
    $("edit-class").disabled = !this.active;
  }

  /** Send the classes that were typed, after the boxes that the first of them names. */
  async sendNew() {
    while (!this.#sending && this.#outbox.items.length) {
      const failure = await this.#send("add", { name: this.#outbox.items[0] });
      if (failure && failure.status !== 422) return;
      this.#outbox.confirm(1);
      this.#arrange();
      this.on.changed();
    }
  }

  async undo() {
    this.changedAt = 0;
    if (!(await this.#send("undo", {}))) say("");
  }

  async #send(action, content) {
    this.#sending = true;
    this.on.changed();
    try {
      await this.on.labelsSaved();
      this.show(await sendJson(`/api/classes/${action}`, "POST", content));
      this.answers++;
      await this.on.relabelled();
    } catch (error) {
      if (error.status || action !== "add") say(`The classes weren't changed: ${error.message}`);
      return error;
    } finally {
      this.#sending = false;
      this.on.changed();
    }
  }

  #find(label) {
    return this.#byKey.get(classKey(label));
  }

  /** What has become of a class; null if it was removed. */
  currentName(name) {
    const key = classKey(name);
    return this.#find(name) || !Object.hasOwn(this.#known.renamed, key)
      ? name
      : this.#known.renamed[key];
  }

  #add(name) {
    if (!name) return;
    this.#outbox.add(name);
    this.#arrange();
    this.choose(name);
    say("");
    $("new-class").value = "";
    $("stage").focus();
    this.sendNew();
  }

  #openDialog() {
    $("class-title").textContent = $("class-name").value = this.active;
    this.#nameButtons();
    $("class-dialog").showModal();
    $("class-name").select();
  }

  #nameButtons() {
    const name = cleaned($("class-name").value);
    const merges = this.#find(name) && !sameClass(name, $("class-title").textContent);
    $("rename-class").textContent = merges ? `Merge into ${this.#find(name).name}` : "Rename";
    $("rename-class").disabled = !name;
  }

  async #replace(name) {
    const old = $("class-title").textContent;
    if (name === old || (await this.#send("replace", { old, new: name }))) return;
    this.changedAt = Date.now();
    say(`Done on every photo: ${this.#known.undoable}. Undo takes it back.`);
  }

  /** The server's classes, then those that it has yet to hear of. */
  #arrange() {
    const { classes, organs, undoable } = this.#known;
    this.#byKey = new Map(classes.map((entry) => [classKey(entry.name), entry]));
    for (const name of [...this.#outbox.items, ...this.#inUse]) {
      const entry = { name, colour: "white", organ: organs.includes(classKey(name)) };
      if (!this.#find(name)) this.#byKey.set(classKey(name), entry);
    }
    this.list = [...this.#byKey.values()];
    const focused = [...$("classes").children].indexOf(document.activeElement);
    $("classes").replaceChildren(...this.list.map((entry, index) => this.#button(entry, index)));
    $("classes").children[focused]?.focus();
    Object.assign($("undo-class"), { hidden: !undoable, textContent: `Undo: ${undoable}` });
  }

  #button({ name, colour }, index) {
    const key = element("kbd", {}, index < 10 ? (index + 1) % 10 : "");
    key.style.background = colour;
    const onclick = () => this.on.chose(name);
    return element("button", { onclick }, key, element("span", {}, name), element("b"));
  }
}
