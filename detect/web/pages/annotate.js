// The annotator: which photo is open, and keeping the panels in step with it and with the server.

import { ClassPanel } from "./class-panel.js";
import { bindCommands, TOOLS } from "./commands.js";
import { Editor } from "./editor.js";
import { ModelPanel } from "./model-panel.js";
import { say } from "./notice.js";
import { Outbox } from "./outbox.js";
import { caption } from "./painter.js";
import { PhotoList } from "./photo-list.js";
import { listenToPointers } from "./pointers.js";
import { Severity } from "./severity.js";
import { $, json, pause } from "./shared.js";
import { Sheet } from "./sheets.js";
import { Store } from "./storage.js";

const POLL_MS = 700;
const PRE_LABEL = "A model made these labels. Correct them, then press Space to verify.";
const MERGED = "Another tab or tool changed this photo too. Its changes and yours are both kept.";

const project = await json("/api/project");
const settings = new Store("sessionStorage", `${project.key} `);
const places = new Store("localStorage", "place ");
const sheets = new Map();
const unsaved = () => [...sheets.values()].filter((sheet) => sheet.unsaved);
let stamp = 0; // of the server's latest news
let rankedModel = null;
let offline = false;

const list = new PhotoList(settings, open);
const classes = new ClassPanel(project, settings, {
  changed: render,
  chose: choose,
  labelsSaved,
  relabelled: () => editor.sheet?.refresh(),
});
const model = new ModelPanel(classes, settings, { changed: render, labelsSaved });
const severity = new Severity(classes, render);
const editor = new Editor(classes, model, render);
const { stage } = editor;

function sheetOf(key) {
  if (!sheets.has(key)) sheets.set(key, new Sheet(key, sheetChanged));
  return sheets.get(key);
}

function sheetChanged(sheet, merged) {
  if (sheet.labels) list.showSummaries({ [sheet.key]: summary(sheet.labels) });
  if (merged && sheet === editor.sheet) say(MERGED);
  render();
}

function summary({ boxes, healthy, verified, by_model: byModel }) {
  const drawn = boxes.length ? "boxed" : healthy ? "healthy" : "unlabelled";
  const state = verified ? "verified" : byModel ? "model" : drawn;
  return { state, classes: [...new Set(boxes.map((box) => box.label))] };
}

async function labelsSaved() {
  while (unsaved().length || editor.picking) {
    const failure = unsaved().find((sheet) => sheet.failure)?.failure;
    if (failure) throw new Error(`some labels aren't saved yet (${failure})`);
    await pause(20);
  }
}

/** The class of the next box, and of the selected one. */
function choose(label) {
  if (editor.sheet) editor.relabelSelected(label);
  classes.choose(label);
}

async function open(key) {
  if (key === undefined) return say("No more photos that way.");
  const [sheet, name] = [sheetOf(key), list.names.get(key)];
  list.goTo(key);
  history.replaceState(null, "", `#${encodeURIComponent(name)}`);
  places.set(project.key, location.hash);
  editor.sheet = stage.picture = null; // nothing may be edited until the photo is on the screen
  stage.cancel();
  const [picture, labels] = await Promise.allSettled([sheet.picture(), sheet.refresh()]);
  if (list.current !== key) return;
  const carriesOn = sheet.labels && (sheet.unsaved || labels.reason?.status === 0);
  const fault = picture.reason ?? (carriesOn ? null : labels.reason);
  editor.sheet = fault ? null : sheet;
  say(fault?.message ?? (summary(sheet.labels).state === "model" ? PRE_LABEL : ""));
  stage.show(fault ? null : picture.value, sheet.labels?.size);
  $("name").textContent = $("name").title = name;
  render();

  const near = [key, ...[1, -1, 2].map((step) => list.neighbour(step))].filter(Boolean);
  for (const other of sheets.values()) if (!near.includes(other.key)) other.forgetPicture();
  for (const other of near.map(sheetOf)) {
    other.picture().catch(() => {});
    if (other !== sheet) other.refresh().catch(() => {});
    model.prepare(other);
  }
  if (!fault) json(`${sheet.address}/pick`, { method: "PUT" }).catch(() => {});
}

function render() {
  const { sheet } = editor;
  classes.include(sheet?.labels.boxes ?? []);
  editor.update();
  classes.render(stage.boxes, stage.selected);
  model.render(sheet, stage.suggestions);
  severity.render(sheet);
  renderSaving();
  const { healthy, verified, by_model: byModel } = sheet?.labels ?? {};
  $("undo").disabled = !sheet?.history.undo.length && !classes.changedAt && !editor.awaitedClick;
  $("redo").disabled = !sheet?.history.redo.length;
  $("difficult").disabled = $("remove").disabled = !stage.selected;
  $("healthy").ariaPressed = Boolean(healthy && (verified || !byModel));
  $("verified").ariaPressed = Boolean(verified);
  $("difficult").ariaPressed = Boolean(stage.selected?.difficult);
  for (const tool of TOOLS) $(`${tool}-tool`).ariaPressed = stage.tool === tool;
  $("selection").textContent = stage.selected ? caption(stage.selected) : "";
}

function renderSaving() {
  const failed = unsaved().find((sheet) => sheet.failure);
  const isBusy = unsaved().length || classes.unsaved || editor.picking;
  const idle = editor.sheet?.labels.version ? "Saved" : "";
  const busy = failed || offline ? "Not saved" : "Saving…";
  $("saved").textContent = isBusy ? busy : idle;
  const name = failed && (list.names.get(failed.key) ?? "A photo that is gone");
  $("failure").hidden = !failed && !offline;
  $("failure").textContent = failed
    ? `${name} is not saved: ${failed.failure}. This browser keeps the changes, and keeps trying.`
    : "The server can't be reached. Start lesion annotate again.";
}

/** Take in what other tabs, other tools and the model have done. */
async function catchUp() {
  const classAnswers = classes.answers;
  const news = await json(`/api/news?since=${stamp}`);
  if (news.folder !== project.key) return unsaved().length || location.reload();
  stamp = news.stamp;
  if (news.photos) {
    list.showPhotos(news.photos);
    rankedModel = null;
  }
  const changed = Object.keys(news.summaries);
  for (const { key } of unsaved()) delete news.summaries[key];
  if (changed.length) list.showSummaries(news.summaries);
  if (changed.includes(editor.sheet?.key)) await editor.sheet.refresh().catch(showFault);
  if (!classes.unsaved && classes.answers === classAnswers) classes.show(news.classes);
  list.showClasses(classes.list.map(({ name }) => name));
  model.show(news.model);
  classes.sendNew();
  if (offline) reconnect();
  if (list.byDoubt && news.model.id && rankedModel !== news.model.id) await rank(news.model.id);
}

function showFault(error) {
  if (error.status) say(error.message);
}

function reconnect() {
  severity.retry();
  editor.sheet ? model.prepare(editor.sheet) : open(list.current);
}

async function rank(modelId) {
  const doubts = await json("/api/doubts", { method: "POST" });
  const [ranked, all] = [Object.keys(doubts).length, list.names.size];
  list.showDoubts(doubts);
  $("ranking").textContent = ranked < all ? `Ranked ${ranked} of ${all}…` : "";
  if (ranked >= all) rankedModel = modelId;
}

document.title = `Annotate ${project.folder}`;
$("folder-notes").textContent = project.notes.join("\n");
listenToPointers(stage);
bindCommands(editor, classes, { step: (by) => open(list.neighbour(by)), choose, render });
addEventListener("focus", () => editor.sheet?.refresh().catch(showFault));
addEventListener("beforeunload", (event) => {
  if (unsaved().length || editor.picking) event.preventDefault();
});
list.showPhotos(project.photos);
model.show(project.model);
for (const key of Outbox.waiting()) if (list.names.has(key)) sheetOf(key);
const lastOpen = (location.hash || places.get(project.key) || "").slice(1);
const keys = [...list.names.keys()];
$("stage").focus();
await open(keys.find((key) => encodeURIComponent(list.names.get(key)) === lastOpen) ?? keys[0]);
for (; ; await pause(POLL_MS)) {
  try {
    await catchUp();
    offline = false;
  } catch (error) {
    if (error.status === undefined) reportError(error);
    offline = error.status === 0;
  }
  render();
}
