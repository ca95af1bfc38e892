// Boxes are [xmin, ymin, xmax, ymax]; a ring is a list of [x, y]; an outline is a list of rings.

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
export const distance = ([ax, ay], [bx, by]) => Math.hypot(ax - bx, ay - by);
export const sides = ([left, top, right, bottom]) => [right - left, bottom - top];
export const area = (box) => sides(box).reduce((product, side) => product * Math.max(side, 0), 1);
export const centre = ([left, top, right, bottom]) => [(left + right) / 2, (top + bottom) / 2];
export const rounded = (value) => Math.round(value * 100) / 100;

/** Equal but for the rounding of a label file. */
export const sameCorners = (first, second) =>
  first.every((value, side) => Math.abs(value - second[side]) < 0.01);

export const contains = (box, point, margin = 0) =>
  point.every((value, axis) => value >= box[axis] - margin && value <= box[axis + 2] + margin);

export function bounds(points) {
  const extreme = (pick, axis) => points.map((point) => point[axis]).reduce((a, b) => pick(a, b));
  return [extreme(Math.min, 0), extreme(Math.min, 1), extreme(Math.max, 0), extreme(Math.max, 1)];
}

export function iou(first, second) {
  const inner = first.map((value, side) => (side < 2 ? Math.max : Math.min)(value, second[side]));
  const shared = area(inner);
  return shared / (area(first) + area(second) - shared);
}

/** The fields of a box that has new corners. Its outline stretches with it. */
export function withCorners(box, corners) {
  const [before, after] = [sides(box.corners), sides(corners)];
  const moved = (value, axis) =>
    rounded(corners[axis] + ((value - box.corners[axis]) * after[axis]) / before[axis]);
  return { corners, outline: box.outline?.map((ring) => ring.map((at) => at.map(moved))) ?? null };
}

export const withOutline = (outline) => ({ corners: bounds(outline.flat()), outline });

/** Corners moved by whole pixels, but not off a photo of `size`. */
export function shifted(corners, by, size) {
  const steps = by.map((step, axis) =>
    clamp(Math.round(step), -corners[axis], size[axis] - corners[axis + 2]),
  );
  return corners.map((value, side) => value + steps[side % 2]);
}

const cross = ([ax, ay], [bx, by]) => ax * by - ay * bx;
const minus = ([ax, ay], [bx, by]) => [ax - bx, ay - by];

/** The shoelace formula. */
export const ringArea = (ring) =>
  Math.abs(ring.reduce((sum, point, index) => sum + cross(ring.at(index - 1), point), 0)) / 2;

/** Ramer-Douglas-Peucker: the fewest points that stay within `tolerance` of the path. */
export function simplified(path, tolerance) {
  if (path.length < 3) return path;
  const [first, last] = [path[0], path.at(-1)];
  const length = distance(first, last);
  const offsets = path.map((point) =>
    length > tolerance
      ? Math.abs(cross(minus(last, first), minus(point, first))) / length
      : distance(point, first),
  );
  const farthest = offsets.indexOf(Math.max(...offsets));
  if (offsets[farthest] <= tolerance) return [first, last];
  const head = simplified(path.slice(0, farthest + 1), tolerance);
  return [...head.slice(0, -1), ...simplified(path.slice(farthest), tolerance)];
}

/** Where a path crosses a ring, in the path's order. A place is an edge's index plus a share. */
function crossings(path, ring) {
  const found = [];
  path.slice(1).forEach((end, step) => {
    const [start, along] = [path[step], minus(end, path[step])];
    ring.forEach((corner, edge) => {
      const across = minus(ring[(edge + 1) % ring.length], corner);
      const [pathShare, ringShare] = [across, along].map(
        (direction) => cross(minus(corner, start), direction) / cross(along, across),
      );
      if (![pathShare, ringShare].every((share) => share >= 0 && share < 1)) return;
      const point = start.map((value, axis) => rounded(value + pathShare * along[axis]));
      found.push({ point, onPath: step + pathShare, onRing: edge + ringShare });
    });
  });
  return found.sort((first, second) => first.onPath - second.onPath);
}

/** The outline with a stretch replaced by a path that crosses it twice; else null. */
export function corrected(outline, path) {
  const ring = outline.find((candidate) => crossings(path, candidate).length >= 2);
  if (!ring) return null;
  const found = crossings(path, ring);
  const [first, last] = [found[0], found.at(-1)];
  const inner = path.slice(Math.floor(first.onPath) + 1, Math.floor(last.onPath) + 1);
  const stretch = [first.point, ...inner, last.point];
  const between = (from, to) => {
    const count = Math.floor(to) - Math.floor(from) + (to < from ? ring.length : 0);
    return Array.from({ length: count }, (_, n) => ring[(Math.floor(from) + 1 + n) % ring.length]);
  };
  const onward = [...stretch, ...between(last.onRing, first.onRing)];
  const backward = [...stretch, ...between(first.onRing, last.onRing).reverse()];
  const larger = ringArea(onward) > ringArea(backward) ? onward : backward;
  return outline.map((other) => (other === ring ? larger : other));
}
