// A change says what the user did to a photo's labels, so it fits any later version of them too.
// Applying one twice does no harm. It has any of:
//   boxes: pairs of [before, after], with null for the missing side of a new or deleted box
//   flags: new values of FLAGS
//   reject, restore: corners where suggestions are unwanted, or wanted again

import { sameCorners } from "./geometry.js";

const FLAGS = ["healthy", "verified", "by_model", "healthy_by_verifying"];

export const classKey = (name) => name.normalize("NFC").trim().toLowerCase().replace(/\s+/g, " ");
export const sameClass = (first, second) => classKey(first) === classKey(second);

const isTwin = (first, second) =>
  sameCorners(first.corners, second.corners) && sameClass(first.label, second.label);

/** The one of `boxes` that `box` has become. It is known by its place; its class may be renamed. */
export const counterpart = (boxes, box) =>
  boxes.find((other) => isTwin(other, box)) ??
  boxes.find((other) => sameCorners(other.corners, box.corners));

/** The new labels, and the change that would take them back. */
export function applied(labels, { boxes: pairs = [], flags = {}, reject = [], restore = [] }) {
  const boxes = [...labels.boxes];
  const reversed = pairs.flatMap(([before, after]) => replace(boxes, before, after)).reverse();

  const among = (list) => (corners) => list.some((other) => sameCorners(other, corners));
  const added = reject.filter((corners) => !among(labels.rejected)(corners));
  const restored = labels.rejected.filter(among(restore));
  const rejected = [...labels.rejected.filter((corners) => !restored.includes(corners)), ...added];

  const result = consistent({ ...labels, ...flags, boxes, rejected });
  const changedFlags = FLAGS.filter((flag) => result[flag] !== labels[flag]);
  const inverse = {
    boxes: reversed,
    flags: Object.fromEntries(changedFlags.map((flag) => [flag, labels[flag]])),
    reject: restored,
    restore: added,
  };
  return { labels: result, inverse };
}

/**
 * A step of the history, without its edits of boxes that another tab or tool has since changed.
 * `currentName` gives what a class has been renamed to.
 */
export function stillFitting(labels, change, currentName) {
  const renamed = (box) => box && { ...box, label: currentName(box.label) ?? box.label };
  const pairs = change.boxes.map((pair) => pair.map(renamed));
  const boxes = pairs.filter(([before]) => !before || counterpart(labels.boxes, before));
  return { ...change, boxes };
}

/** Edits `boxes` in place, and returns the pairs that undo it. */
function replace(boxes, before, after) {
  const found = before && counterpart(boxes, before);
  const edited = found && after ? { ...found, ...differences(before, after) } : after;
  const isNew = edited && !boxes.some((box) => box !== found && isTwin(box, edited));
  if (found) boxes.splice(boxes.indexOf(found), 1, ...(isNew ? [edited] : []));
  else if (isNew) boxes.push(edited); // also where another tab moved it: both versions are kept
  return found || isNew ? [[isNew ? edited : null, found ?? null]] : [];
}

function differences(before, after) {
  const differs = ([field, value]) => JSON.stringify(value) !== JSON.stringify(before[field]);
  return Object.fromEntries(Object.entries(after).filter(differs));
}

function consistent(labels) {
  const healthy = labels.healthy && !labels.boxes.length;
  const labelled = healthy || labels.boxes.length > 0;
  return {
    ...labels,
    healthy,
    verified: labels.verified && labelled,
    by_model: labels.by_model && labelled,
    healthy_by_verifying: labels.healthy_by_verifying && healthy,
  };
}
