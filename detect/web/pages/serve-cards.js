// A card for each photo of the survey, the newest first.

import { draw, enlarge, frameFor } from "./serve-picture.js";
import { stateOf } from "./serve-queue.js";
import { answerOf, remove, update } from "./serve-store.js";
import { $, element } from "./shared.js";

const cards = new Map(); // by the id of their entry
const painters = new WeakMap();
// Pictures are read from the store when they come near the screen.
const approaching = new IntersectionObserver(
  (sightings) => {
    for (const { target } of sightings.filter(({ isIntersecting }) => isIntersecting)) {
      approaching.unobserve(target);
      painters.get(target)();
    }
  },
  { rootMargin: "2000px" },
);

export const counted = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;
export const sum = (values) => values.reduce((total, value) => total + value, 0);

/** Whether the user agrees to delete something. */
export function agrees(question) {
  const dialog = $("question");
  dialog.querySelector("p").textContent = question;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((done) => (dialog.onclose = () => done(dialog.returnValue === "yes")));
}

function headline({ label, severity, counts }, about) {
  if (label !== undefined) return label;
  if (!severity) {
    const names = Object.keys(counts).filter((name) => counts[name]);
    return names.join(", ") || (about.organs.length ? "Outlined" : "Nothing found");
  }
  const { lesions, percent_leaf_area: percent, unfamiliar } = severity;
  if (lesions === null) return "Not measured";
  if (unfamiliar && !lesions) return "Nothing found";
  return counted(lesions, "lesion") + (percent === null ? "" : `, ${percent.toFixed(1)}% of leaf area`);
}

function findings({ probabilities, counts, colours, severity, capped }, about) {
  const lines = [];
  if (probabilities) {
    const likeliest = Object.entries(probabilities).sort((first, second) => second[1] - first[1]);
    lines.push(...likeliest.slice(0, 3).map(([name, share]) => element("p", {}, `${name}: ${(100 * share).toFixed(0)}%`)));
  } else if (about.classes.length !== 1 && severity?.lesions !== null) {
    for (const [name, count] of Object.entries(counts).filter(([, count]) => count)) {
      const swatch = element("span", { className: "swatch" });
      swatch.style.background = colours[name];
      lines.push(element("p", {}, swatch, `${name}: ${count}${about.counts_lesions ? "" : " boxed"}`));
    }
  }
  if (severity?.unfamiliar) {
    lines.push(element("p", { className: "warning" }, "This photo is unlike those that the model learnt from. Check it by eye."));
  }
  const note = severity?.note ?? (capped ? "the model reached its limit of boxes" : "");
  return note ? [...lines, element("p", { className: "faint" }, note)] : lines;
}

/** The picture, and the button that turns it to the measured areas if there are any. */
function pictureOf({ id, result }) {
  const frame = Object.assign(frameFor(result), { tabIndex: 0, role: "button", ariaLabel: "Enlarge" });
  const toggle = element("button", { ariaPressed: "false" }, "Show measured areas");
  const showsAreas = () => toggle.ariaPressed === "true";
  const withAnswer = async (use) => {
    const answer = await answerOf(id);
    if (answer) use(answer);
  };
  const paint = () => withAnswer((answer) => draw(frame, answer, showsAreas()));
  painters.set(frame, paint);
  approaching.observe(frame);
  toggle.onclick = () => {
    toggle.ariaPressed = String(!showsAreas());
    paint();
  };
  frame.onclick = ({ clientX, clientY }) => {
    const { left, top, width, height } = frame.getBoundingClientRect();
    withAnswer((answer) => enlarge(answer, showsAreas(), [(clientX - left) / width, (clientY - top) / height]));
  };
  frame.onkeyup = ({ key }) => key === "Enter" && withAnswer((answer) => enlarge(answer, showsAreas(), [0.5, 0.5]));
  const { lesions, leaves } = result.severity ?? {};
  return { frame, buttons: lesions || leaves ? [toggle] : [] };
}

function fieldsOf(entry) {
  const field = (key, title) => {
    const input = element("input", { name: key, value: entry[key], autocapitalize: "off" });
    input.oninput = () => update(entry.id, { [key]: input.value.trim() });
    return element("label", {}, title, input);
  };
  return element("div", { className: "row fields" }, field("plot", "Plot"), field("treatment", "Treatment"));
}

/** What a card shows of its photo's state, and the buttons that go with that. */
function outcomeOf(entry, state, about, original) {
  const parts = [];
  const buttons = [];
  if (state === "done") {
    const picture = pictureOf(entry);
    parts.push(picture.frame, element("h2", {}, headline(entry.result, about)), ...findings(entry.result, about));
    buttons.push(...picture.buttons);
  } else if (state === "failed") {
    parts.push(element("p", { className: "problem" }, `Not measured: ${entry.error}`));
    buttons.push(element("button", { onclick: () => update(entry.id, { fingerprint: null }) }, "Try again"));
  } else {
    parts.push(element("p", {}, "Waiting to be sent…"));
  }
  if (original) parts.push(element("p", { className: "warning" }, `The same photo as ${original}.`));
  parts.push(element("p", { className: "faint" }, `${entry.name}, ${entry.taken}`));
  return { parts, buttons };
}

/** Only the outcome is ever replaced: an answer may arrive while the user types in a field. */
class Card {
  #outcome = [];
  #shows = null;

  constructor(entry) {
    const removeIt = async () => (await agrees(`Delete ${entry.name} from the survey?`)) && remove([entry.id]);
    this.buttons = element("div", { className: "row" }, element("button", { onclick: removeIt }, "Remove"));
    this.article = element("article", {}, fieldsOf(entry), this.buttons);
  }

  show(entry, about, original) {
    for (const input of this.article.querySelectorAll("input:not(:focus)")) input.value = entry[input.name];
    const state = stateOf(entry, about);
    const shows = JSON.stringify([state, entry.fingerprint, original]);
    if (shows === this.#shows) return;
    const { parts, buttons } = outcomeOf(entry, state, about, original);
    for (const part of this.#outcome) part.remove();
    this.article.className = state;
    this.article.prepend(...parts);
    this.buttons.prepend(...buttons);
    this.#outcome = [...parts, ...buttons];
    this.#shows = shows;
  }
}

/** For each entry whose photo is in the survey already, the first one's name. */
export function originals(entries) {
  const names = new Map();
  const repeats = new Map();
  for (const entry of entries.filter(({ content }) => content)) {
    if (names.has(entry.content)) repeats.set(entry, names.get(entry.content));
    else names.set(entry.content, entry.name);
  }
  return repeats;
}

export function showCards(entries, about) {
  const repeats = originals(entries);
  const ids = new Set(entries.map(({ id }) => id));
  for (const [id, card] of cards) {
    if (ids.has(id)) continue;
    card.article.remove();
    cards.delete(id);
  }
  for (const entry of entries) {
    if (!cards.has(entry.id)) {
      cards.set(entry.id, new Card(entry));
      $("results").prepend(cards.get(entry.id).article);
    }
    cards.get(entry.id).show(entry, about, repeats.get(entry));
  }
}
