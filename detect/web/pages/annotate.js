// The annotator: which photo is open, the classes, the buttons and the keys.

import { ModelPanel } from "./model-panel.js";
import { PhotoList } from "./photo-list.js";
import { $, element, json, pause } from "./shared.js";
import { Sheet } from "./sheets.js";
import { Stage } from "./stage.js";

const project = await json("/api/project");
const sheets = new Map();
const classes = [];
let sheet = null; // the open one, once it has loaded
let activeClass = null;

const classKey = (name) => name.normalize("NFC").trim().toLowerCase().replace(/\s+/g, " ");
const classNumbers = new Map();
const colour = (label) => project.colours[classNumbers.get(classKey(label)) % project.colours.length] ?? "white";
const unsaved = () => [...sheets.values()].filter((own) => own.unsaved);

const list = new PhotoList(project.photos, open);
const stage = new Stage($("stage"), $("photo"), $("boxes"), {
  colour,
  selected: render,
  moved: (box, corners) => replace(box, { corners }),
  accepted: (suggestion) => accept([suggestion]),
  drew(corners) {
    if (activeClass !== null) return add([{ corners, label: activeClass }]);
    stage.unnamed = corners;
    say("Type this lesion's class, then press Enter.");
    $("new-class").focus();
  },
});
const model = new ModelPanel(project.photos.length, {
  changed: render,
  classes: addClasses,
  failed: (error) => say(error.message),
  doubts(doubts) {
    list.doubts = doubts;
    list.arrange();
  },
  async beforeTraining() {
    while (unsaved().some((own) => !own.failure)) await pause(50);
  },
});

function say(text) {
  Object.assign($("notice"), { textContent: text, hidden: !text });
}

function sheetOf(number) {
  if (!sheets.has(number)) sheets.set(number, new Sheet(number, `/api/photos/${project.session}/${number}`, changed));
  return sheets.get(number);
}

function changed(own, event) {
  const { boxes, healthy, verified } = own.state;
  const state = verified ? "verified" : boxes.length ? "boxed" : healthy ? "healthy" : "unlabelled";
  list.states[own.number] = own.byModel && state !== "unlabelled" && !verified ? "model" : state;
  list.render();
  addClasses(boxes.map((box) => box.label));
  render();
  if (event !== "conflict") return;
  (own === sheet ? Promise.resolve() : open(own.number)).then(() =>
    say("Another tab or tool changed this photo's labels, so your last change wasn't saved. You now see that version; Undo puts yours in its place."),
  );
}

async function open(number) {
  if (number === undefined) return say("No more photos that way.");
  const wanted = sheetOf(number);
  list.goTo(number);
  history.replaceState(null, "", `#${encodeURIComponent(project.photos[number])}`);
  localStorage.setItem(project.folder, location.hash);
  sheet = stage.picture = stage.unnamed = null; // nothing may be edited until the photo is the one on the screen
  const [picture, labels] = await Promise.allSettled([wanted.picture(), wanted.refresh()]);
  if (list.current !== number) return;
  const fault = picture.reason ?? (wanted.unsaved ? null : labels.reason);
  sheet = fault ? null : wanted;
  say(fault?.message ?? (wanted.byModel ? "A model made these boxes. Correct them, then press Space to verify." : ""));
  stage.show(fault ? null : picture.value, wanted.size ?? [1, 1]);
  $("name").textContent = $("name").title = project.photos[number];
  render();

  const near = [0, 1, -1, 2].map((step) => (step ? list.neighbour(step) : number)).filter((own) => own !== undefined);
  for (const own of sheets.values()) if (!near.includes(own.number)) own.forgetPicture();
  for (const own of near.map(sheetOf)) {
    own.picture().catch(() => {});
    model.prepare(own);
  }
}

function render() {
  const { boxes = [], healthy = false, verified = false } = sheet?.state ?? {};
  if (!boxes.includes(stage.selected)) stage.selected = null;
  Object.assign(stage, { boxes, suggestions: sheet ? model.suggestions(sheet) : [] }).redraw();
  const pending = unsaved();
  const failed = pending.find((own) => own.failure);
  $("saved").textContent = failed ? "Not saved" : pending.length ? "Saving…" : sheet?.version ? "Saved" : "";
  $("failure").hidden = !failed;
  if (failed) $("failure").textContent = `${project.photos[failed.number]} is not saved: ${failed.failure}. Keep this page open; it keeps trying.`;
  $("undo").disabled = !sheet?.done.length;
  $("redo").disabled = !sheet?.undone.length;
  $("difficult").disabled = $("remove").disabled = !stage.selected;
  $("healthy").ariaPressed = healthy;
  $("verified").ariaPressed = verified;
  $("difficult").ariaPressed = Boolean(stage.selected?.difficult);
  const counts = Map.groupBy(boxes, (box) => classKey(box.label));
  classes.forEach((name, number) => {
    const button = $("classes").children[number];
    button.ariaPressed = classKey(name) === classKey(stage.selected?.label ?? activeClass);
    button.lastChild.textContent = counts.get(classKey(name))?.length ?? "";
  });
}

function addClasses(names) {
  for (const name of names) {
    if (!classKey(name) || classNumbers.has(classKey(name))) continue;
    classNumbers.set(classKey(name), classes.push(name.trim()) - 1);
    const key = element("kbd", {}, classes.length <= 10 ? classes.length % 10 : "");
    key.style.background = colour(name);
    $("classes").append(element("button", { onclick: () => choose(name.trim()) }, key, element("span", {}, name), element("b")));
  }
  activeClass ??= classes[0] ?? null;
}

/** The class of the next box, and of the selected one. */
function choose(label) {
  if (label === undefined) return;
  activeClass = label;
  stage.selected && stage.selected.label !== label ? replace(stage.selected, { label }) : render();
}

function add(boxes) {
  const made = boxes.map(({ corners, label }) => ({ corners, label, difficult: false }));
  stage.selected = made.length === 1 ? made[0] : null;
  if (made.length) sheet.edit({ boxes: [...sheet.state.boxes, ...made] });
}

function accept(suggestions) {
  add(suggestions.map(({ corners, label }) => ({ corners, label: classes[classNumbers.get(classKey(label))] ?? label })));
}

function replace(box, changes) {
  const edited = (stage.selected = changes && { ...box, ...changes });
  sheet.edit({ boxes: sheet.state.boxes.flatMap((own) => (own !== box ? [own] : edited ? [edited] : [])) });
}

const onSheet = (action) => () => sheet && action(sheet.state);
const onBox = (action) => () => sheet && stage.selected && action(stage.selected);
const nudge = (dx, dy) => onBox((box) => replace(box, { corners: stage.shifted(box.corners, dx, dy) }));
const actions = {
  previous: () => open(list.neighbour(-1)),
  next: () => open(list.neighbour(1)),
  undo: onSheet(() => (say(""), sheet.undo())),
  redo: onSheet(() => sheet.redo()),
  healthy: onSheet(({ boxes, healthy }) =>
    boxes.length ? say("This photo has boxes. Delete them first if it is healthy.") : sheet.edit({ healthy: !healthy }),
  ),
  // As in labelImg, verifying a photo without boxes says that it is healthy.
  verified: onSheet(({ boxes, healthy, verified }) => {
    if (!boxes.length && stage.suggestions.length) return say("Nothing is boxed yet. Enter accepts the suggestions; H says healthy.");
    say("");
    sheet.edit({ verified: !verified, healthy: healthy || !verified });
  }),
  difficult: onBox((box) => replace(box, { difficult: !box.difficult })),
  remove: onBox((box) => replace(box, null)),
  accept: onSheet(() => accept(stage.suggestions)),
  fit: () => stage.fit(),
};
function rejectOrRemove() {
  if (!stage.hoveredSuggestion) return actions.remove();
  stage.hoveredSuggestion.rejected = true;
  render();
}

const keys = {
  a: actions.previous,
  d: actions.next,
  h: actions.healthy,
  " ": actions.verified,
  x: actions.difficult,
  f: actions.fit,
  delete: rejectOrRemove,
  backspace: rejectOrRemove,
  enter: actions.accept,
  "ctrl+z": actions.undo,
  "ctrl+y": actions.redo,
  "ctrl+shift+z": actions.redo,
  "ctrl+s": () => {}, // everything is saved already
  w: () => ((stage.armed = true), stage.redraw()),
  v: () => ((stage.hidden = true), stage.redraw()),
  escape: () => ((stage.selected = null), stage.cancel(), say(""), render()),
  "+": () => stage.zoom(1.5),
  "=": () => stage.zoom(1.5),
  "-": () => stage.zoom(1 / 1.5),
  arrowleft: nudge(-1, 0),
  arrowright: nudge(1, 0),
  arrowup: nudge(0, -1),
  arrowdown: nudge(0, 1),
};

for (const [id, action] of Object.entries(actions)) $(id).onclick = action;
addEventListener("keydown", (event) => {
  if (event.target.matches("input:not([type=range])") || event.altKey) return;
  const digit = event.code.match(/^(?:Digit|Numpad)(\d)$/)?.[1];
  // By its place on the keyboard where the layout has no Latin letters.
  const key = /^[ -~]+$/.test(event.key) ? event.key.toLowerCase() : event.code.replace("Key", "").toLowerCase();
  const control = event.ctrlKey || event.metaKey ? (event.shiftKey ? "ctrl+shift+" : "ctrl+") : "";
  const action = keys[control + key] ?? (digit && !control && (() => choose(classes[(Number(digit) + 9) % 10])));
  if (!action) return;
  event.preventDefault();
  action();
});
addEventListener("keyup", () => ((stage.hidden = false), stage.redraw()));
addEventListener("click", (event) => event.target.closest("button")?.blur()); // or Space would press it again
addEventListener("change", (event) => event.target.matches("select, [type=range]") && event.target.blur());
addEventListener("focus", () => sheet?.refresh().catch(() => {}));
addEventListener("beforeunload", (event) => unsaved().length && event.preventDefault());
$("notice").onclick = () => say("");
$("brightness").oninput = $("contrast").oninput = () => {
  $("photo").style.filter = `brightness(${$("brightness").value}) contrast(${$("contrast").value})`;
};
$("class-form").onsubmit = (event) => {
  event.preventDefault();
  const name = $("new-class").value;
  if (!classKey(name)) return;
  addClasses([name]);
  choose(classes[classNumbers.get(classKey(name))]);
  if (stage.unnamed && sheet) add([{ corners: stage.unnamed, label: activeClass }]);
  stage.unnamed = null;
  say("");
  Object.assign($("new-class"), { value: "" }).blur();
};

document.title = `Annotate ${project.folder}`;
addClasses(project.classes);
const lastOpen = location.hash || localStorage.getItem(project.folder) || "";
await open(Math.max(project.photos.map(encodeURIComponent).indexOf(lastOpen.slice(1)), 0));
const stored = await json("/api/states");
list.states = stored.states.map((state, number) => list.states[number] ?? state);
list.arrange();
addClasses(stored.classes);
render();
