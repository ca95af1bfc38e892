// Which part of the photo is on the screen.

import { clamp } from "./geometry.js";

const MAX_SCALE = 40;
const MARGIN = 8; // screen pixels around the whole photo
const ALWAYS_IN_VIEW = 40; // screen pixels of the photo

export class Viewport {
  size = [1, 1]; // of the photo
  scale = 1;
  #origin = [0, 0]; // where the photo's corner is on the screen
  #fitted = true;

  constructor(container, changed) {
    Object.assign(this, { container, changed });
    new ResizeObserver(() => (this.#fitted ? this.fit() : changed())).observe(container);
  }

  get screen() {
    return [this.container.clientWidth, this.container.clientHeight];
  }

  get middle() {
    return this.screen.map((side) => side / 2);
  }

  /** Of a point, or of a box's corners. */
  onScreen(values) {
    return values.map((value, index) => value * this.scale + this.#origin[index % 2]);
  }

  onPhoto(point) {
    return point.map((value, axis) => (value - this.#origin[axis]) / this.scale);
  }

  /** The nearest point of the photo. */
  within(point) {
    return point.map((value, axis) => clamp(value, 0, this.size[axis]));
  }

  fit(size = this.size) {
    this.size = size;
    const scale = Math.min(...this.screen.map((side, axis) => (side - 2 * MARGIN) / size[axis]));
    const origin = this.middle.map((middle, axis) => middle - (scale * size[axis]) / 2);
    this.#look(scale, origin, true);
  }

  zoom(factor, around) {
    const [lowest, highest] = [100 / Math.max(...this.size), Math.max(MAX_SCALE, this.scale)];
    const scale = clamp(this.scale * factor, lowest, highest);
    const origin = this.onPhoto(around).map((value, axis) => around[axis] - value * scale);
    this.#look(scale, origin);
  }

  pan(by) {
    const origin = this.#origin.map((value, axis) => {
      const lowest = ALWAYS_IN_VIEW - this.scale * this.size[axis];
      return clamp(value + by[axis], lowest, this.screen[axis] - ALWAYS_IN_VIEW);
    });
    this.#look(this.scale, origin);
  }

  /** Pan until a point of the photo is in view. */
  reveal(point) {
    const by = this.onScreen(point).map(
      (value, axis) => clamp(value, MARGIN, this.screen[axis] - MARGIN) - value,
    );
    if (by.some((step) => Math.abs(step) > 1)) this.pan(by.map((step) => step * 1.2));
  }

  #look(scale, origin, fitted = false) {
    [this.scale, this.#origin, this.#fitted] = [scale, origin, fitted];
    this.container.dataset.view = JSON.stringify({ scale, x: origin[0], y: origin[1] });
    this.changed();
  }
}
