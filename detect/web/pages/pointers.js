// Mouse, pen, fingers and wheel. One pointer works the stage; two fingers only move the view.

import { distance } from "./geometry.js";

const LINE = 30; // pixels, where a wheel counts in lines

export function listenToPointers(stage) {
  const { container, view } = stage;
  const down = new Map(); // where each pressed pointer is, by its id
  let navigating = false; // until the last pointer lifts
  let leader = null; // the type of the first pointer that went down

  function position(event) {
    const { left, top } = container.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  }

  function spread() {
    const [first, second = first] = down.values();
    const middle = first.map((value, axis) => (value + second[axis]) / 2);
    return { middle, span: distance(first, second) };
  }

  function press(event) {
    if (down.size && event.pointerType !== leader) {
      if (event.pointerType === "touch") return; // the hand that holds a pen
      down.clear();
    }
    container.focus({ preventScroll: true });
    container.setPointerCapture(event.pointerId);
    down.set(event.pointerId, position(event));
    leader = event.pointerType;
    navigating = down.size > 1 || event.button !== 0 || event.shiftKey;
    navigating ? stage.abandonDrag() : stage.press(position(event), leader === "touch");
  }

  function move(event) {
    if (!down.has(event.pointerId)) {
      return down.size || event.pointerType === "touch" ? null : stage.hover(position(event));
    }
    const before = spread();
    down.set(event.pointerId, position(event));
    if (!navigating) return stage.drag(position(event));
    const { middle, span } = spread();
    view.pan(middle.map((value, axis) => value - before.middle[axis]));
    if (span && before.span) view.zoom(span / before.span, middle);
  }

  function lift(event) {
    if (!down.delete(event.pointerId)) return;
    navigating || event.type === "pointercancel" ? stage.abandonDrag() : stage.release();
    if (event.pointerType === "touch") stage.hover(null);
  }

  // Browsers report a pinch on a trackpad as the wheel with Ctrl.
  function wheel(event) {
    event.preventDefault();
    const by = [event.deltaX, event.deltaY].map((delta) => -delta * (event.deltaMode ? LINE : 1));
    if (!event.ctrlKey && !event.metaKey) return view.pan(by);
    const damped = Math.sign(by[1]) * Math.min(Math.abs(by[1]), LINE); // a mouse's notch is large
    view.zoom(Math.exp(damped / 100), position(event));
  }

  container.addEventListener("pointerdown", press);
  container.addEventListener("pointermove", move);
  container.addEventListener("pointerup", lift);
  container.addEventListener("pointercancel", lift);
  container.addEventListener("pointerleave", () => down.size || stage.hover(null));
  container.addEventListener("contextmenu", (event) => event.preventDefault());
  // Or the browser takes a quick stroke for a fling, and swallows the next tap.
  container.addEventListener("touchmove", (event) => event.preventDefault(), { passive: false });
  container.addEventListener("wheel", wheel, { passive: false });
}
