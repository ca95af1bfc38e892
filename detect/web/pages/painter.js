// Drawing the stage: the photo on one canvas, and all that lies on it on another.

import { bounds } from "./geometry.js";
import { $ } from "./shared.js";

const HANDLE = 6; // screen pixels
const DASHES = [5, 4];

function cleared(canvas, view) {
  const [width, height] = view.screen.map((side) => Math.round(side * devicePixelRatio));
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const context = canvas.getContext("2d");
  context.reset();
  context.scale(devicePixelRatio, devicePixelRatio);
  return context;
}

export function paintPhoto({ picture, view }) {
  const context = cleared($("photo"), view);
  const [left, top, right, bottom] = view.onScreen([0, 0, ...view.size]);
  context.imageSmoothingEnabled = view.scale < 6; // close up, pixels' edges are what boxes snap to
  if (picture?.width) context.drawImage(picture, left, top, right - left, bottom - top);
}

export function paintMarks(stage) {
  const pen = new Pen(cleared($("boxes"), stage.view), stage.view);
  if (stage.hidden || !stage.picture) return;
  const { gesture, selected, cursor, classes } = stage;
  const shapeOf = (box) => (box === gesture?.box && gesture.shape) || box;

  for (const box of stage.suggestions) pen.shape(box, classes.colour(box.label), DASHES);
  for (const box of stage.boxes) {
    pen.shape(shapeOf(box), box.difficult ? "#999" : classes.colour(box.label));
  }
  const drawing = gesture?.shape && !gesture.box;
  if (drawing && stage.tool === "box") pen.shape(gesture.shape, "white");
  if (stage.anchor && cursor) pen.shape({ corners: bounds([stage.anchor, cursor]) }, "white");
  if (stage.tool === "outline" && (drawing || stage.path.length)) {
    pen.line([...stage.path, ...(drawing ? gesture.stroke : cursor ? [cursor] : [])], "white");
    pen.dots(stage.path);
  }
  if (selected) {
    const { corners, outline } = shapeOf(selected);
    stage.tool === "outline" && outline ? pen.dots(outline.flat()) : pen.handles(corners);
  }
  if (gesture?.box) return;
  const named = stage.hovered ?? selected;
  if (named && !gesture) pen.tag(named.corners, caption(named), classes.colour(named.label));
  if (cursor) pen.crosshair(cursor, stage.armed);
}

export function caption({ label, score, difficult }) {
  if (score !== undefined) return `${label} ${score.toFixed(2)}: click accepts, Del rejects`;
  return difficult ? `${label} (difficult)` : label;
}

/** Takes the photo's coordinates. Each line has a dark rim, so it shows on any colour. */
class Pen {
  constructor(context, view) {
    Object.assign(this, { context, view, screen: view.screen });
  }

  shape({ corners, outline }, colour, dashes = []) {
    const [left, top, right, bottom] = this.view.onScreen(corners).map(Math.round);
    if (right < 0 || bottom < 0 || left > this.screen[0] || top > this.screen[1]) return;
    this.context.beginPath();
    this.context.rect(left - 1, top - 1, right - left + 2, bottom - top + 2);
    this.#stroke(colour, outline ? 1 : 2, dashes);
    for (const ring of outline ?? []) this.line([...ring, ring[0]], colour, dashes);
  }

  line(points, colour, dashes = []) {
    this.context.beginPath();
    for (const point of points) this.context.lineTo(...this.view.onScreen(point));
    this.#stroke(colour, 2, dashes);
  }

  dots(points) {
    for (const point of points) {
      this.#square(...this.view.onScreen(point).map((value) => value - HANDLE / 2));
    }
  }

  handles(corners) {
    const [left, top, right, bottom] = this.view.onScreen(corners);
    for (const x of [left - HANDLE, right]) {
      for (const y of [top - HANDLE, bottom]) this.#square(x, y);
    }
  }

  tag(corners, text, colour) {
    const context = Object.assign(this.context, { font: "13px system-ui", fillStyle: colour });
    const [left, top] = this.view.onScreen(corners);
    const width = context.measureText(text).width + 8;
    const [x, y] = [Math.max(Math.min(left - 2, this.screen[0] - width), 0), Math.max(top - 26, 0)];
    context.fillRect(x, y, width, 18);
    Object.assign(context, { fillStyle: "black" }).fillText(text, x + 4, y + 14);
  }

  crosshair(point, strong) {
    const [x, y] = this.view.onScreen(point).map(Math.floor);
    for (const [colour, offset] of [
      ["#0004", 1],
      [strong ? "#fffd" : "#fff7", 0],
    ]) {
      this.context.fillStyle = colour;
      this.context.fillRect(x + offset, 0, 1, this.screen[1]);
      this.context.fillRect(0, y + offset, this.screen[0], 1);
    }
  }

  #stroke(colour, width, dashes) {
    this.context.setLineDash(dashes);
    for (const [strokeStyle, lineWidth] of [
      ["#0006", width + 2],
      [colour, width],
    ]) {
      Object.assign(this.context, { strokeStyle, lineWidth, lineJoin: "round" }).stroke();
    }
  }

  #square(x, y) {
    Object.assign(this.context, { fillStyle: "white", strokeStyle: "black", lineWidth: 1 });
    this.context.setLineDash([]);
    this.context.fillRect(x, y, HANDLE, HANDLE);
    this.context.strokeRect(x, y, HANDLE, HANDLE);
  }
}
