// The edits of the open photo. Each is one change of its sheet, and so one step of Undo.

import { counterpart, sameClass } from "./changes.js";
import * as geometry from "./geometry.js";
import { say } from "./notice.js";
import { $, json } from "./shared.js";
import { Stage } from "./stage.js";

const { iou, sameCorners, withCorners, withOutline } = geometry;
const SAME_BOX_IOU = 0.85;
const SAME_LESION_IOU = 0.5;
const OTHER_LESION_IOU = 0.2;
const SMALLEST_OUTLINE = 16; // square screen pixels

export class Editor {
  sheet = null; // the open one, once it has loaded
  #clicks = new Set(); // those that await the server's answer, oldest first

  constructor(classes, model, changed) {
    Object.assign(this, { classes, model, changed });
    this.stage = new Stage($("stage"), this, classes);
  }

  get labels() {
    return this.sheet.labels;
  }

  get picking() {
    return this.#clicks.size > 0;
  }

  /** The open photo's latest click that has no answer yet. */
  get awaitedClick() {
    return [...this.#clicks].findLast(({ sheet }) => sheet === this.sheet);
  }

  /** What Delete and the like act on. */
  get target() {
    return this.stage.selected ?? this.stage.hovered;
  }

  /** Put the sheet's boxes and suggestions on the stage, and keep the selection. */
  update() {
    const { stage, sheet } = this;
    const boxes = sheet?.labels.boxes ?? [];
    const suggestions = sheet ? this.model.suggestions(sheet) : [];
    const among = stage.selected?.score === undefined ? boxes : suggestions;
    const selected = (stage.selected && counterpart(among, stage.selected)) ?? null;
    Object.assign(stage, { boxes, suggestions, selected }).redraw();
  }

  select(box) {
    this.stage.selected = box;
    this.changed();
  }

  /** The next or the previous box or suggestion, from top to bottom. */
  selectNeighbour(step) {
    const { boxes, suggestions, selected, view } = this.stage;
    const all = [...boxes, ...suggestions].sort((a, b) => a.corners[1] - b.corners[1]);
    const place = selected ? all.indexOf(selected) + step : Math.min(step, 0);
    this.select(all.at(place % all.length) ?? null);
    if (all.length) view.reveal(geometry.centre(this.stage.selected.corners));
  }

  /** A new box isn't selected, so that choosing the class of the next one leaves it alone. */
  add({ corners, outline = null, label = this.classes.forNewBox() }, sheet = this.sheet) {
    this.stage.selected = null;
    sheet.edit({ boxes: [[null, { corners, label, outline, difficult: false }]] });
  }

  accept(suggestions) {
    const pairs = suggestions.map(({ corners, label, outline }) => [
      null,
      { corners, label, outline, difficult: false },
    ]);
    if (pairs.length) this.sheet.edit({ boxes: pairs });
  }

  /** Add the lesion or the leaf at a point; `around` it, a suggestion is meant if no other is. */
  async pick([x, y], around) {
    const { sheet, classes } = this;
    const wanted = classes.active;
    const query = new URLSearchParams({ x, y, organ: classes.isOrgan(wanted ?? "") });
    const click = { sheet, time: Date.now() };
    this.#clicks.add(click);
    this.changed();
    const { found, error } = await json(`${sheet.address}/pick?${query}`).then(
      (found) => ({ found }),
      (error) => ({ error }),
    );
    if (!this.#clicks.delete(click)) return;
    const overlap = ({ corners }) => iou(corners, found.corners);
    const isLabelled = () => sheet.labels.boxes.some((box) => overlap(box) > SAME_LESION_IOU);
    if (around && (!found || found.organ || overlap(around) > SAME_BOX_IOU)) {
      const { boxes, rejected } = sheet.labels; // the user may have decided on it meanwhile
      const decided = [...boxes.map((box) => box.corners), ...rejected];
      if (!decided.some((corners) => sameCorners(corners, around.corners))) this.add(around, sheet);
    } else if (error) say(`A click found nothing: ${error.message}. Drag a box instead.`);
    else if (!found) say("Nothing stands out there. Drag a box around the lesion.");
    else if (isLabelled()) say("That is labelled already.");
    else {
      const isRefined = around && overlap(around) > SAME_LESION_IOU;
      const label = isRefined ? around.label : classes.forPicked(found.organ, wanted);
      this.add({ ...found, label }, sheet);
    }
    this.changed();
  }

  /** Its answer will add nothing. */
  withdraw(click) {
    this.#clicks.delete(click);
    this.changed();
  }

  /** A drawn path corrects the selected outline, or outlines the box it follows, or is new. */
  outlined(path) {
    const { selected, view } = this.stage;
    const isBox = this.labels.boxes.includes(selected);
    const corrected = isBox && selected.outline && geometry.corrected(selected.outline, path);
    if (corrected) return this.reshape(selected, withOutline(corrected));
    if (geometry.ringArea(path) * view.scale ** 2 < SMALLEST_OUTLINE) return;
    const shape = withOutline([path]);
    const followed = this.labels.boxes.find(
      (box) =>
        iou(box.corners, shape.corners) > (box === selected ? OTHER_LESION_IOU : SAME_LESION_IOU),
    );
    followed ? this.reshape(followed, shape) : this.add(shape);
  }

  reshape(box, shape) {
    const isSame = JSON.stringify({ ...box, ...shape }) === JSON.stringify(box);
    if (isSame || !geometry.area(shape.corners)) return;
    if (box === this.stage.selected) this.stage.selected = { ...box, ...shape };
    const leftItsPlace = iou(box.corners, shape.corners) < SAME_LESION_IOU;
    this.#change(box, shape, { reject: leftItsPlace ? [box.corners] : [] });
  }

  nudge(by) {
    const box = this.stage.selected;
    this.reshape(box, withCorners(box, geometry.shifted(box.corners, by, this.labels.size)));
  }

  stretch(by) {
    const box = this.stage.selected;
    const corner = this.stage.view.within(box.corners.slice(2).map((at, axis) => at + by[axis]));
    this.reshape(box, withCorners(box, [...box.corners.slice(0, 2), ...corner]));
  }

  relabelSelected(label) {
    const box = this.stage.selected;
    if (box && box.label !== label) this.#change(box, { label });
  }

  /** A leaf mostly has one disease, though a model names each of its lesions apart. */
  relabelAll() {
    const { classes } = this;
    const label = this.stage.selected?.label ?? classes.active;
    if (!label || classes.isOrgan(label)) return say("Choose the class of the lesions first.");
    const lesions = this.labels.boxes.filter((box) => !classes.isOrgan(box.label));
    if (!lesions.length) return say("No lesion is boxed yet. Enter accepts the suggestions.");
    const others = lesions.filter((box) => !sameClass(box.label, label));
    if (others.length) this.sheet.edit({ boxes: others.map((box) => [box, { ...box, label }]) });
  }

  toggleDifficult() {
    if (this.target) this.#change(this.target, { difficult: !this.target.difficult });
  }

  /** Delete a box, or reject a suggestion. Neither is suggested again. */
  remove(box = this.target) {
    if (!box) return;
    const boxes = box.score === undefined ? [[box, null]] : [];
    this.sheet.edit({ boxes, reject: [box.corners] });
  }

  toggleHealthy() {
    const { boxes, healthy, by_model: byModel, verified } = this.labels;
    if (boxes.length) return say("This photo has boxes. Delete them first if it is healthy.");
    const flags = { healthy: !healthy || (byModel && !verified), by_model: false };
    this.sheet.edit({ flags: { ...flags, healthy_by_verifying: false } });
  }

  /** As in labelImg, verifying a photo without boxes says that it is healthy. */
  toggleVerified() {
    const { boxes, healthy, verified, healthy_by_verifying: implied } = this.labels;
    if (boxes.length || healthy) {
      return this.sheet.edit({
        flags: { verified: !verified, ...(implied && { healthy: false }) },
      });
    }
    if (this.awaitedClick) return say("Your click has no answer yet.");
    if (this.stage.suggestions.length) {
      return say("Nothing is boxed yet. Enter accepts the suggestions; H says healthy.");
    }
    if (!this.model.hasAnswered(this.sheet)) {
      return say("The model has no answer for this photo yet. H says that it is healthy.");
    }
    this.sheet.edit({ flags: { verified: true, healthy: true, healthy_by_verifying: true } });
  }

  /** Changing a suggestion accepts it. */
  #change(box, fields, more = {}) {
    const { score, ...plain } = box;
    if (score === undefined) this.sheet.edit({ boxes: [[box, { ...box, ...fields }]], ...more });
    else this.sheet.edit({ boxes: [[null, { difficult: false, ...plain, ...fields }]] });
  }
}
