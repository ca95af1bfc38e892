// The model: its suggestions, and training it.

import { area, iou } from "./geometry.js";
import { say } from "./notice.js";
import { $, json } from "./shared.js";

const COVERED_IOU = 0.3; // with a box or a rejection
const DUPLICATE_IOU = 0.7;

export class ModelPanel {
  status = null; // the server's
  #answers = new WeakMap(); // by sheet: `found` or `failure`, or neither while it is awaited
  #shown = { inputs: [], suggestions: [] };

  /** `on` has changed() and labelsSaved(). */
  constructor(classes, settings, on) {
    Object.assign(this, { classes, settings, on });
    $("score").oninput = () => {
      settings.set("score", { model: this.status.id, value: $("score").value });
      on.changed();
    };
    $("train").onclick = () => this.#ask(`/api/training?minutes=${$("minutes").value}`, "POST");
    $("stop").onclick = () => this.#ask("/api/training", "DELETE");
  }

  /** Fetch a photo's suggestions; those that failed, again. */
  prepare(sheet) {
    const [answers, earlier] = [this.#answers, this.#answers.get(sheet)];
    if (!this.status?.id || (earlier && !earlier.failure)) return;
    answers.set(sheet, {});
    json(`${sheet.address}/suggestions`)
      .then((found) => answers.set(sheet, { found }))
      .catch((error) => answers.set(sheet, { failure: error.message }))
      .then(this.on.changed);
  }

  hasAnswered(sheet) {
    if (!this.status || this.status.loading) return false;
    return !this.status.id || Boolean(this.#answers.get(sheet)?.found);
  }

  /** Those above the slider, best first, where the user has neither boxed nor rejected one. */
  suggestions(sheet) {
    if (!this.#answers.has(sheet)) this.prepare(sheet);
    const { found } = this.#answers.get(sheet) ?? {};
    const inputs = [found, sheet.labels, $("score").value, this.classes.list, this.classes.active];
    if (inputs.some((input, index) => input !== this.#shown.inputs[index])) {
      this.#shown = { inputs, suggestions: this.#open(found ?? [], sheet.labels) };
    }
    return this.#shown.suggestions;
  }

  render(sheet, suggestions) {
    const { failure } = (sheet && this.#answers.get(sheet)) ?? {};
    const waiting = sheet && !failure && !this.hasAnswered(sheet);
    const accept = suggestions.length ? `Accept all ${suggestions.length} (Enter)` : "";
    const none = failure ? "Suggestions failed" : waiting ? "Looking…" : "No suggestions";
    Object.assign($("accept"), { textContent: accept || none, disabled: !accept });
    Object.assign($("model-failure"), { textContent: failure ?? "", hidden: !failure });
    $("score-text").value = $("score").valueAsNumber.toFixed(2);
  }

  show(status) {
    const before = this.status;
    const { id, name, threshold, loading, training, message, failed } = (this.status = status);
    $("model-name").textContent = loading
      ? "Loading…"
      : name || "None; box a few photos and train.";
    $("model-text").textContent = training ? timeLeft(training.seconds_left) : message;
    $("model-text").className = failed ? "problem" : "faint";
    if (training && document.activeElement === $("train")) setTimeout(() => $("stop").focus());
    $("train").hidden = Boolean(training);
    $("stop").hidden = $("training").hidden = !training;
    $("training").value = training?.progress ?? 0;
    $("suggesting").hidden = !id && !loading;
    if (id === before?.id && loading === before.loading) return;
    const chosen = this.settings.get("score");
    $("score").value = chosen?.model === id ? chosen.value : threshold;
    this.#answers = new WeakMap();
    this.on.changed();
  }

  #open(found, { boxes, rejected, healthy, verified }) {
    const kept = [];
    const taken = [...boxes.map((box) => box.corners), ...rejected];
    for (const candidate of healthy || verified ? [] : found) {
      if (candidate.score < $("score").valueAsNumber) break;
      const label = this.classes.forSuggestion(candidate.label, this.status.tells_classes);
      const isCovered =
        taken.some((corners) => iou(corners, candidate.corners) > COVERED_IOU) ||
        kept.some(({ corners }) => iou(corners, candidate.corners) > DUPLICATE_IOU);
      if (label && area(candidate.corners) && !isCovered) kept.push({ ...candidate, label });
    }
    return kept;
  }

  async #ask(address, method) {
    try {
      if (method === "POST") await this.on.labelsSaved();
      this.show(await json(address, { method }));
    } catch (error) {
      say(error.message);
    }
  }
}

function timeLeft(seconds) {
  if (seconds <= 0) return "Training is finishing…";
  const time = seconds < 90 ? `${Math.ceil(seconds)} s` : `${Math.round(seconds / 60)} min`;
  return `Training: about ${time} left. Carry on meanwhile.`;
}
