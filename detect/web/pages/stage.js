// The photo and its boxes: zooming, panning, drawing, moving and resizing. Coordinates are the photo's pixels.

const GRIP = 6; // screen pixels
const MAX_SCALE = 40;
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const area = ([left, top, right, bottom]) => (right - left) * (bottom - top);
const ordered = ([a, b, c, d]) => [Math.min(a, c), Math.min(b, d), Math.max(a, c), Math.max(b, d)];

export class Stage {
  boxes = [];
  suggestions = [];
  selected = null; // one of the boxes
  armed = false; // the next drag draws, whatever lies under it
  hidden = false;
  unnamed = null; // corners that were drawn before there was any class
  #view = { scale: 1, x: 0, y: 0 };
  #fitted = true;
  #drag = null;
  #pointer = null;
  #due = null;

  /** `on` has drew(corners), moved(box, corners), accepted(suggestion), selected() and colour(label). */
  constructor(container, photoCanvas, boxCanvas, on) {
    Object.assign(this, { container, photoCanvas, boxCanvas, on, picture: null, size: [1, 1] });
    new ResizeObserver(() => this.#resize()).observe(container);
    boxCanvas.onpointerdown = (event) => this.#press(event);
    boxCanvas.onpointermove = (event) => this.#move(event);
    boxCanvas.onpointerup = () => this.#release();
    boxCanvas.onpointercancel = () => this.cancel();
    boxCanvas.onpointerleave = () => ((this.#pointer = null), this.redraw());
    boxCanvas.oncontextmenu = (event) => event.preventDefault();
    boxCanvas.onwheel = (event) => {
      event.preventDefault();
      const lines = event.deltaY * (event.deltaMode ? 30 : 1);
      this.zoom(Math.exp(-lines * (event.ctrlKey ? 0.01 : 0.003)), this.#onScreen(event)); // a pinch comes with Ctrl
    };
  }

  show(picture, size) {
    Object.assign(this, { picture, size, selected: null });
    this.cancel();
    this.fit();
  }

  fit() {
    const [width, height] = [this.container.clientWidth, this.container.clientHeight];
    const scale = Math.min((width - 16) / this.size[0], (height - 16) / this.size[1]);
    this.#look(scale, (width - scale * this.size[0]) / 2, (height - scale * this.size[1]) / 2);
    this.#fitted = true;
  }

  zoom(factor, [x, y] = this.#pointer ?? [this.container.clientWidth / 2, this.container.clientHeight / 2]) {
    const view = this.#view;
    const step = clamp(view.scale * factor, 100 / Math.max(...this.size), Math.max(MAX_SCALE, view.scale)) / view.scale;
    this.#look(view.scale * step, x - (x - view.x) * step, y - (y - view.y) * step);
  }

  get hoveredSuggestion() {
    return this.#pointer && this.#under(this.#pointer).suggestion;
  }

  cancel() {
    this.#drag = null;
    this.armed = false;
    this.redraw();
  }

  /** Corners moved by whole pixels, but not off the photo. */
  shifted(corners, dx, dy) {
    const by = [dx, dy].map((own, axis) => Math.round(clamp(own, -corners[axis], this.size[axis] - corners[axis + 2])));
    return corners.map((value, side) => value + by[side % 2]);
  }

  redraw(photoToo = false) {
    if (this.#due === null) {
      requestAnimationFrame(() => {
        if (this.#due) this.#paintPhoto();
        this.#due = null;
        this.#paintBoxes();
      });
    }
    this.#due ||= photoToo;
  }

  #look(scale, x, y) {
    this.#view = { scale, x, y };
    this.#fitted = false;
    this.container.dataset.view = JSON.stringify(this.#view);
    this.redraw(true);
  }

  #resize() {
    for (const canvas of [this.photoCanvas, this.boxCanvas]) {
      canvas.width = this.container.clientWidth * devicePixelRatio;
      canvas.height = this.container.clientHeight * devicePixelRatio;
    }
    this.#fitted ? this.fit() : this.redraw(true);
  }

  #onScreen(event) {
    const { left, top } = this.container.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  }

  #onPhoto([x, y]) {
    return [(x - this.#view.x) / this.#view.scale, (y - this.#view.y) / this.#view.scale];
  }

  #snapped(point) {
    return this.#onPhoto(point).map((value, axis) => clamp(Math.round(value), 0, this.size[axis]));
  }

  #screenBox(corners) {
    return corners.map((value, side) => value * this.#view.scale + (side % 2 ? this.#view.y : this.#view.x));
  }

  /** What a press at a point would take hold of: sides of the selected box, or the smallest box there. */
  #under(point) {
    if (this.armed || this.hidden) return {};
    const within = (corners, margin) => {
      const box = this.#screenBox(corners);
      return point.every((value, axis) => value >= box[axis] - margin && value <= box[axis + 2] + margin);
    };
    if (this.selected && within(this.selected.corners, GRIP)) {
      const box = this.#screenBox(this.selected.corners);
      const sides = [0, 1].flatMap((axis) => {
        const inset = Math.min(GRIP, (box[axis + 2] - box[axis]) / 4); // a small box keeps a middle to be moved by
        return point[axis] <= box[axis] + inset ? [axis] : point[axis] >= box[axis + 2] - inset ? [axis + 2] : [];
      });
      if (sides.length) return { box: this.selected, sides };
    }
    const [smallest] = [...this.boxes, ...this.suggestions]
      .filter((box) => within(box.corners, 2))
      .sort((first, second) => area(first.corners) - area(second.corners));
    return this.suggestions.includes(smallest) ? { suggestion: smallest } : { box: smallest };
  }

  #press(event) {
    if (!this.picture) return;
    document.activeElement?.blur();
    this.boxCanvas.setPointerCapture(event.pointerId);
    const start = this.#onScreen(event);
    if (event.button !== 0 || event.shiftKey) {
      this.#drag = { start, view: this.#view };
      return;
    }
    this.#drag = { start, ...this.#under(start) };
    this.selected = this.#drag.box ?? null;
    this.on.selected();
    this.redraw();
  }

  #move(event) {
    const point = (this.#pointer = this.#onScreen(event));
    const drag = this.#drag;
    if (!drag) {
      const { box, sides, suggestion } = this.#under(point);
      const names = sides?.map((side) => "wnes"[side]).reverse();
      this.boxCanvas.style.cursor = names ? `${names.join("")}-resize` : box ? "move" : suggestion ? "copy" : "crosshair";
      return this.redraw();
    }
    const [dx, dy] = point.map((value, axis) => value - drag.start[axis]);
    if (drag.view) return this.#look(drag.view.scale, drag.view.x + dx, drag.view.y + dy);
    if (!drag.corners && Math.hypot(dx, dy) < 3) return; // still a click
    const at = this.#snapped(point);
    if (drag.sides) drag.corners = ordered(drag.box.corners.map((own, side) => (drag.sides.includes(side) ? at[side % 2] : own)));
    else if (drag.box) drag.corners = this.shifted(drag.box.corners, dx / this.#view.scale, dy / this.#view.scale);
    else drag.corners = ordered([...this.#snapped(drag.start), ...at]);
    this.redraw();
  }

  #release() {
    const drag = this.#drag;
    if (!drag) return;
    drag.view ? (this.#drag = null) : this.cancel();
    if (!drag.corners) return drag.suggestion && this.on.accepted(drag.suggestion);
    if (area(drag.corners) <= 0) return;
    if (!drag.box) this.on.drew(drag.corners);
    else if (String(drag.corners) !== String(drag.box.corners)) this.on.moved(drag.box, drag.corners);
  }

  #context(canvas) {
    const context = canvas.getContext("2d");
    context.reset();
    context.scale(devicePixelRatio, devicePixelRatio);
    return context;
  }

  #paintPhoto() {
    const context = this.#context(this.photoCanvas);
    const { scale, x, y } = this.#view;
    context.imageSmoothingEnabled = scale < 6; // close up, pixels' edges are what boxes snap to
    if (this.picture?.width) context.drawImage(this.picture, x, y, scale * this.size[0], scale * this.size[1]);
  }

  #paintBoxes() {
    const context = this.#context(this.boxCanvas);
    if (this.hidden || !this.picture) return;
    const drag = this.#drag;
    const [width, height] = [this.container.clientWidth, this.container.clientHeight];
    const outline = (corners, colour, dashes = []) => {
      const [left, top, right, bottom] = this.#screenBox(corners).map(Math.round);
      if (right < 0 || bottom < 0 || left > width || top > height) return;
      for (const [style, line, pattern] of [["#000a", 4, dashes], [colour, 2, dashes]]) {
        Object.assign(context, { strokeStyle: style, lineWidth: line }).setLineDash(pattern);
        context.strokeRect(left - 1, top - 1, right - left + 2, bottom - top + 2);
      }
    };
    const tag = (box, corners, text) => {
      const [left, top] = this.#screenBox(corners);
      Object.assign(context, { font: "13px system-ui", fillStyle: this.on.colour(box.label) });
      const y = Math.max(top - 24, 0);
      context.fillRect(left - 2, y, context.measureText(text).width + 8, 18);
      Object.assign(context, { fillStyle: "black" }).fillText(text, left + 2, y + 14);
    };
    const cornersOf = (box) => (box === drag?.box && drag.corners) || box.corners;

    for (const box of this.suggestions) outline(box.corners, this.on.colour(box.label), [5, 4]);
    for (const box of this.boxes) outline(cornersOf(box), box.difficult ? "#999" : this.on.colour(box.label));
    if (drag?.corners && !drag.box) outline(drag.corners, "white");
    if (this.unnamed) outline(this.unnamed, "white");
    if (this.selected) {
      const [left, top, right, bottom] = this.#screenBox(cornersOf(this.selected));
      Object.assign(context, { fillStyle: "white", strokeStyle: "black", lineWidth: 1 }).setLineDash([]);
      for (const [x, y] of [[left - 6, top - 6], [right, top - 6], [left - 6, bottom], [right, bottom]]) {
        context.fillRect(x, y, 6, 6);
        context.strokeRect(x, y, 6, 6);
      }
    }
    const { box, suggestion } = this.#pointer && !drag ? this.#under(this.#pointer) : {};
    if (box) tag(box, box.corners, box.label + (box.difficult ? " (difficult)" : ""));
    else if (suggestion) tag(suggestion, suggestion.corners, `${suggestion.label} ${suggestion.score.toFixed(2)}: click accepts, Del rejects`);
    else if (this.#pointer && !drag?.box && !drag?.view) {
      context.fillStyle = this.armed ? "#fffc" : "#fff5";
      context.fillRect(this.#pointer[0], 0, 1, height);
      context.fillRect(0, this.#pointer[1], width, 1);
    }
  }
}
