// A photo with what was found on it. Labels are text of the page, so they stay legible at any size.

import { $, element } from "./shared.js";

const LEAF_COLOUR = "#4d8dff";
const ORGAN_COLOUR = "#d9d9d9";
const TAG_HEIGHT = 17;
const PIXELS_A_TAG = 10_000; // more tags would hide the leaf
const ZOOM_STEP = 1.6;
const ruler = Object.assign(document.createElement("canvas").getContext("2d"), { font: "13px system-ui, sans-serif" });

function svgElement(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

/** Each with `rings` and a `colour`; those with a label also with a `box` and `texts`, longest first. */
function shapesOf(answer, showsAreas) {
  if (showsAreas) {
    const isSheet = answer.severity.leaves > 1;
    return answer.areas.map(({ outline: rings, label, percent }, index) => {
      if (label !== undefined) return { rings, colour: answer.colours[label] };
      const middle = [0, 1].map((axis) => rings[0].reduce((sum, point) => sum + point[axis], 0) / rings[0].length);
      const texts = isSheet ? [`${index + 1}: ${percent.toFixed(1)}%`] : undefined;
      return { rings, colour: LEAF_COLOUR, box: [...middle, ...middle], texts };
    });
  }
  return (answer.detections ?? []).map(({ label, score, box, outline, organ }) => {
    const [left, top, right, bottom] = box;
    const rings = outline ?? [[[left, top], [right, top], [right, bottom], [left, bottom]]];
    if (organ) return { rings, colour: ORGAN_COLOUR, organ };
    return { rings, colour: answer.colours[label], box, texts: [`${label} ${score.toFixed(2)}`, score.toFixed(2)] };
  });
}

const overlap = (first, second) =>
  first[0] < second[2] && second[0] < first[2] && first[1] < second[3] && second[1] < first[3];
const surrounds = (outer, inner) =>
  outer[0] <= inner[0] && outer[1] <= inner[1] && outer[2] >= inner[2] && outer[3] >= inner[3];

/** The labels that cover neither a lesion nor each other, on a picture `width` pixels wide. */
function tagsOf(shapes, answer, width) {
  const scale = width / answer.width;
  const height = answer.height * scale;
  const labelled = shapes.filter(({ texts }) => texts);
  const boxes = labelled.map(({ box }) => box.map((edge) => edge * scale));
  const occupied = [];
  return labelled.slice(0, Math.ceil((width * height) / PIXELS_A_TAG)).flatMap(({ texts, colour }, index) => {
    const [left, top, , bottom] = boxes[index];
    const obstacles = [...boxes.filter((box) => !surrounds(box, boxes[index])), ...occupied];
    const rows = [top - TAG_HEIGHT, bottom, ...(bottom - top > 4 * TAG_HEIGHT ? [top] : [])];
    for (const text of texts) {
      const length = ruler.measureText(text).width + 6;
      const x = Math.min(left, width - length);
      const free = rows
        .map((y) => [x, y, x + length, y + TAG_HEIGHT])
        .find((spot) => surrounds([0, 0, width + 1, height], spot) && !obstacles.some((other) => overlap(spot, other)));
      if (!free) continue;
      occupied.push(free);
      const tag = element("span", { className: "tag" }, text);
      Object.assign(tag.style, { left: `${(100 * x) / width}%`, top: `${(100 * free[1]) / height}%`, background: colour });
      return [tag];
    }
    return [];
  });
}

/** An empty picture of a photo's shape. */
export function frameFor({ width, height }) {
  const frame = element("div", { className: "picture" });
  frame.style.aspectRatio = `${width} / ${height}`;
  return frame;
}

export function draw(frame, answer, showsAreas) {
  const shapes = shapesOf(answer, showsAreas);
  const lines = svgElement("svg", { viewBox: `0 0 ${answer.width} ${answer.height}` });
  for (const { rings, colour, organ } of shapes) {
    const d = rings.map((ring) => `M${ring.join(" ")}Z`).join("");
    lines.append(svgElement("path", { d, stroke: colour, class: organ ? "organ" : "" }));
  }
  const photo = element("img", { src: answer.pictures.photo, alt: answer.filename });
  frame.replaceChildren(photo, lines, ...tagsOf(shapes, answer, frame.clientWidth));
}

/** Open a picture on the whole screen, enlarged around `focus`: shares of its width and height. */
export function enlarge(answer, showsAreas, focus) {
  const [view, frame] = [$("view"), frameFor(answer)];
  view.replaceChildren(frame);
  $("viewer").showModal();
  const whole = Math.min(view.clientWidth, (view.clientHeight * answer.width) / answer.height);
  const resize = (width, [x, y]) => {
    frame.style.width = `${Math.max(whole, Math.min(width, 12 * whole))}px`;
    draw(frame, answer, showsAreas);
    view.scrollTo(x * frame.clientWidth - view.clientWidth / 2, y * frame.clientHeight - view.clientHeight / 2);
  };
  const middle = () => [
    (view.scrollLeft + view.clientWidth / 2) / view.scrollWidth,
    (view.scrollTop + view.clientHeight / 2) / view.scrollHeight,
  ];
  $("larger").onclick = () => resize(frame.clientWidth * ZOOM_STEP, middle());
  $("smaller").onclick = () => resize(frame.clientWidth / ZOOM_STEP, middle());
  $("close").onclick = () => $("viewer").close();
  resize(Math.max(whole, 900), focus);
}
