// Which button and which key does what.

import { listenToKeys } from "./keys.js";
import { say } from "./notice.js";
import { $ } from "./shared.js";

const ARROWS = { arrowleft: [-1, 0], arrowright: [1, 0], arrowup: [0, -1], arrowdown: [0, 1] };
const CURSOR_STEP = 12; // screen pixels
const ZOOM_STEP = 1.5;
export const TOOLS = ["box", "outline", "erase"];

/** `page` has step(by), choose(label) and render(). */
export function bindCommands(editor, classes, page) {
  const { stage } = editor;
  const { view } = stage;
  const currentName = (name) => classes.currentName(name);
  const onPhoto = (action) => () => editor.sheet && (say(""), action());
  const zoom = (by) => () =>
    view.zoom(by, stage.cursor ? view.onScreen(stage.cursor) : view.middle);
  const show = (changes) => () => (Object.assign(stage, changes), page.render());

  function undo() {
    const editedAt = editor.sheet.history.undo.at(-1)?.time ?? 0;
    const click = editor.awaitedClick;
    if (stage.path.length) show({ path: stage.path.slice(0, -1) })();
    else if (click?.time >= Math.max(editedAt, classes.changedAt)) editor.withdraw(click);
    else if (classes.changedAt > editedAt) classes.undo();
    else editor.sheet.undo(currentName);
  }

  function enter() {
    if (stage.path.length) return stage.finishPath();
    if (stage.anchor) return stage.placeCorner();
    editor.accept(
      stage.suggestions.includes(stage.selected) ? [stage.selected] : stage.suggestions,
    );
  }

  function useTool(tool) {
    stage.cancel();
    show({ tool: stage.tool === tool ? "box" : tool })();
  }

  const buttons = {
    previous: () => page.step(-1),
    next: () => page.step(1),
    undo: onPhoto(undo),
    redo: onPhoto(() => editor.sheet.redo(currentName)),
    healthy: onPhoto(() => editor.toggleHealthy()),
    verified: onPhoto(() => editor.toggleVerified()),
    difficult: onPhoto(() => editor.toggleDifficult()),
    remove: onPhoto(() => editor.remove()),
    "relabel-all": onPhoto(() => editor.relabelAll()),
    accept: onPhoto(() => editor.accept(stage.suggestions)),
    fit: () => view.fit(),
    panels: () => ($("panels").ariaPressed = !document.body.classList.toggle("bare")),
    ...Object.fromEntries(TOOLS.map((tool) => [`${tool}-tool`, () => useTool(tool)])),
  };
  for (const [id, action] of Object.entries(buttons)) $(id).onclick = action;

  const keys = {
    a: buttons.previous,
    d: buttons.next,
    h: buttons.healthy,
    " ": buttons.verified,
    x: buttons.difficult,
    g: buttons["relabel-all"],
    f: buttons.fit,
    o: buttons["outline-tool"],
    e: buttons["erase-tool"],
    delete: buttons.remove,
    backspace: buttons.remove,
    "ctrl+z": buttons.undo,
    "ctrl+y": buttons.redo,
    "ctrl+shift+z": buttons.redo,
    "ctrl+s": () => {}, // everything is saved already
    enter: onPhoto(enter),
    n: onPhoto(() => editor.selectNeighbour(1)),
    "shift+n": onPhoto(() => editor.selectNeighbour(-1)),
    b: onPhoto(() => stage.placeCorner()),
    c: onPhoto(() => (stage.moveCursor([0, 0]), stage.click(stage.cursor))),
    w: show({ armed: true }),
    v: show({ hidden: true }),
    escape: () => (stage.cancel(), say(""), show({ selected: null, tool: "box" })()),
    "+": zoom(ZOOM_STEP),
    "=": zoom(ZOOM_STEP),
    "-": zoom(1 / ZOOM_STEP),
  };
  for (const [arrow, by] of Object.entries(ARROWS)) {
    const holdsBox = () => stage.tool === "box" && stage.boxes.includes(stage.selected);
    const far = by.map((step) => step * CURSOR_STEP);
    keys[arrow] = onPhoto(() => (holdsBox() ? editor.nudge(by) : stage.moveCursor(far)));
    keys[`shift+${arrow}`] = onPhoto(() =>
      holdsBox() ? editor.stretch(by) : stage.moveCursor(by),
    );
  }
  for (let index = 0; index < 10; index++) {
    keys[(index + 1) % 10] = () => classes.list[index] && page.choose(classes.list[index].name);
  }
  listenToKeys(keys);
  for (const end of ["keyup", "blur"]) {
    addEventListener(end, () => stage.hidden && show({ hidden: false })());
  }
  $("brightness").oninput = $("contrast").oninput = () => {
    const filters = ["brightness", "contrast"].map((name) => `${name}(${$(name).value})`);
    $("photo").style.filter = filters.join(" ");
  };
}
