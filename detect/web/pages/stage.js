// What a press, a drag and a click on the photo mean. Points come in screen pixels; what is kept
// and passed on is in the photo's.

import * as geometry from "./geometry.js";
import { paintMarks, paintPhoto } from "./painter.js";
import { Viewport } from "./viewport.js";

const { area, bounds, contains, distance, withCorners, withOutline } = geometry;

// In screen pixels: a handle's reach, and the movements that are still a click, or no drag yet.
const MOUSE = { grip: 6, click: 2.5, slip: 6 };
const FINGER = { grip: 14, click: 10, slip: 12 };
const THINNEST_BOX = 3;

export class Stage {
  picture = null;
  boxes = [];
  suggestions = [];
  selected = null; // a box or a suggestion
  tool = "box"; // or "outline", or "erase"
  armed = false; // the next drag draws, whatever lies under it
  hidden = false;
  cursor = null; // where the mouse or the arrow keys point
  anchor = null; // the first corner of a box that is drawn by keys
  path = []; // the outline that is being drawn
  gesture = null; // the press under way; once it is a drag, `shape` has its corners and outline
  #reach = MOUSE;
  #due = null;

  /** `editor` hears what the user means; `classes` has colour(label) and isOrgan(label). */
  constructor(container, editor, classes) {
    Object.assign(this, { container, editor, classes });
    this.view = new Viewport(container, () => this.redraw(true));
  }

  show(picture, size) {
    Object.assign(this, { picture, selected: null });
    this.cancel();
    this.view.fit(size);
  }

  cancel() {
    Object.assign(this, { gesture: null, armed: false, anchor: null, path: [] }).redraw();
  }

  redraw(photoToo = false) {
    if (this.#due === null) {
      requestAnimationFrame(() => {
        if (this.#due) paintPhoto(this);
        this.#due = null;
        paintMarks(this);
      });
    }
    this.#due ||= photoToo;
  }

  /** The box or suggestion under the cursor. */
  get hovered() {
    return this.cursor && this.#under(this.cursor).box;
  }

  hover(point) {
    this.cursor = point && this.view.onPhoto(point);
    const { box, sides } = this.cursor && this.tool === "box" ? this.#under(this.cursor) : {};
    const compass = sides?.map((side) => "wnes"[side]).reverse();
    const over = this.boxes.includes(box) ? "move" : box ? "copy" : "crosshair";
    this.container.style.cursor = compass ? `${compass.join("")}-resize` : over;
    this.redraw();
  }

  press(start, byFinger) {
    if (!this.picture) return;
    this.#reach = byFinger ? FINGER : MOUSE;
    const from = (this.cursor = this.view.onPhoto(start));
    const hit = this.#under(from);
    // A finger can't hover, so it takes hold only of a box that it has selected.
    const holds = this.boxes.includes(hit.box) && (!byFinger || hit.box === this.selected);
    const held = holds && (this.tool === "box" || hit.vertex) ? hit : {};
    this.gesture = { start, from, travel: 0, stroke: [this.view.within(from)], ...held };
  }

  drag(point) {
    const gesture = this.gesture;
    if (!gesture) return;
    this.cursor = this.view.onPhoto(point);
    gesture.stroke.push(this.view.within(this.cursor));
    gesture.travel = Math.max(gesture.travel, distance(point, gesture.start));
    if (gesture.travel >= this.#reach.slip) gesture.shape = this.#shapeOf(gesture);
    this.redraw();
  }

  abandonDrag() {
    Object.assign(this, { gesture: null }).redraw();
  }

  release() {
    if (!this.gesture) return;
    const { box, shape, from, travel, stroke } = this.gesture;
    this.abandonDrag();
    if (travel < this.#reach.slip) return this.click(from, travel > this.#reach.click);
    if (box) return this.editor.reshape(box, shape);
    if (this.tool === "box") return this.#finishBox(shape.corners);
    if (this.tool !== "outline") return;
    const continues = this.path.length > 0;
    this.path.push(...geometry.simplified(stroke, 1.5 / this.view.scale));
    if (!continues || this.#isNear(this.path.at(-1), this.path[0])) this.finishPath();
  }

  /** A `slipped` one may have been meant as a drag, so it makes nothing new. */
  click(point, slipped = false) {
    const { box } = this.#under(point);
    if (this.tool === "erase") return box && this.editor.remove(box);
    if (this.path.length) return this.#addToPath(point);
    if (this.boxes.includes(box) && !(this.tool === "outline" && box === this.selected)) {
      return this.editor.select(box);
    }
    if (this.tool === "outline") return this.#addToPath(point);
    if (box)
      return this.#isAimedAt(box, point) ? this.editor.accept([box]) : this.editor.pick(point, box);
    if (this.selected) return this.editor.select(null);
    if (!slipped && contains([0, 0, ...this.view.size], point)) this.editor.pick(point);
  }

  /** By screen pixels, from the middle of the view if there is no cursor yet. */
  moveCursor(by) {
    const start = this.cursor ? this.view.onScreen(this.cursor) : this.view.middle;
    this.cursor = this.view.within(this.view.onPhoto(start.map((value, axis) => value + by[axis])));
    this.view.reveal(this.cursor);
    this.redraw();
  }

  /** Start or finish a box at the cursor. */
  placeCorner() {
    this.moveCursor([0, 0]);
    const [anchor, corner] = [this.anchor, this.cursor.map(Math.round)];
    this.anchor = anchor ? null : corner;
    anchor ? this.#finishBox(bounds([anchor, corner])) : this.editor.select(null);
  }

  finishPath() {
    const path = this.path.map((point) => point.map(geometry.rounded));
    this.cancel();
    if (path.length >= 2) this.editor.outlined(path);
  }

  #finishBox(corners) {
    this.armed = false;
    const thinnest = Math.min(...geometry.sides(corners)) * this.view.scale;
    if (thinnest >= THINNEST_BOX) this.editor.add({ corners });
  }

  #addToPath(point) {
    const closes =
      this.path.length >= 3 && [0, -1].some((end) => this.#isNear(point, this.path.at(end)));
    closes ? this.finishPath() : this.path.push(this.view.within(point));
    this.redraw();
  }

  /** At a box's very middle or on its edge. In between, another lesion may be meant. */
  #isAimedAt({ corners }, point) {
    const [middle, lengths] = [geometry.centre(corners), geometry.sides(corners)];
    const isCentral = point.every(
      (value, axis) => Math.abs(value - middle[axis]) <= lengths[axis] / 10,
    );
    return isCentral || !contains(corners, point, -this.#reach.grip / this.view.scale);
  }

  #isNear(first, second) {
    return distance(first, second) * this.view.scale <= this.#reach.grip;
  }

  #shapeOf({ box, sides, vertex, from, stroke }) {
    const to = stroke.at(-1);
    const corner = to.map(Math.round);
    if (!box) return { corners: bounds([stroke[0].map(Math.round), corner]) };
    if (vertex) {
      const moved = (point) => (point === vertex ? to.map(geometry.rounded) : point);
      return withOutline(box.outline.map((ring) => ring.map(moved)));
    }
    if (!sides) {
      const by = this.cursor.map((value, axis) => value - from[axis]);
      return withCorners(box, geometry.shifted(box.corners, by, this.view.size));
    }
    const edges = box.corners.map((value, side) =>
      sides.includes(side) ? corner[side % 2] : value,
    );
    return withCorners(box, bounds([edges.slice(0, 2), edges.slice(2)]));
  }

  /** What a press would take hold of: a `box`, and perhaps its `sides` or a `vertex`. */
  #under(point) {
    if (this.armed || this.hidden) return {};
    const grip = this.#reach.grip / this.view.scale;
    if (this.boxes.includes(this.selected) && contains(this.selected.corners, point, grip)) {
      const hold = this.#holdOn(this.selected, point, grip);
      if (hold.sides || hold.vertex) return hold;
    }
    // A leaf is held only by its edge, so that the lesions on it can be clicked and drawn.
    const isHit = ({ corners, label }) =>
      contains(corners, point, grip / 3) &&
      !(this.classes.isOrgan(label) && contains(corners, point, -grip));
    const hits = [...this.boxes, ...this.suggestions].filter(isHit);
    const [smallest] = hits.sort((first, second) => area(first.corners) - area(second.corners));
    const isBox = this.tool === "box" && this.boxes.includes(smallest);
    return isBox ? this.#holdOn(smallest, point, grip) : { box: smallest };
  }

  #holdOn(box, point, grip) {
    if (this.tool === "outline") {
      const near = (box.outline?.flat() ?? []).filter((vertex) => this.#isNear(vertex, point));
      const [vertex] = near.sort((a, b) => distance(a, point) - distance(b, point));
      return { box, vertex };
    }
    const sides = geometry.sides(box.corners).flatMap((length, axis) => {
      const inset = Math.min(grip, length / 4); // a small box keeps a middle to be moved by
      if (point[axis] <= box.corners[axis] + inset) return [axis];
      return point[axis] >= box.corners[axis + 2] - inset ? [axis + 2] : [];
    });
    return sides.length ? { box, sides } : { box };
  }
}
