// The model: its suggestions, its doubts, and training it.

import { $, json, pause } from "./shared.js";

const area = ([left, top, right, bottom]) => Math.max(right - left, 0) * Math.max(bottom - top, 0);

function overlap(first, second) {
  const shared = area(first.map((own, side) => (side < 2 ? Math.max : Math.min)(own, second[side])));
  return shared / (area(first) + area(second) - shared);
}

export class ModelPanel {
  #generation = 0;
  #candidates = new WeakMap(); // by sheet
  #ranked = 0;

  /** `on` has changed(), classes(names), doubts(byNumber or null), beforeTraining() and failed(error). */
  constructor(photos, on) {
    Object.assign(this, { photos, on });
    $("score").oninput = on.changed;
    $("order").onchange = () => {
      this.#ranked = 0;
      if ($("order").value === "name") on.doubts(null);
    };
    $("train").onclick = async () => {
      await on.beforeTraining();
      json(`/api/train?minutes=${$("minutes").value}`, { method: "POST" }).then((status) => this.#show(status), on.failed);
    };
    this.#watch();
  }

  prepare(sheet) {
    if (!this.#generation || this.#candidates.has(sheet)) return;
    const candidates = this.#candidates;
    candidates.set(sheet, []);
    json(`${sheet.address}/suggestions`).then(
      (found) => (candidates.set(sheet, found), this.on.changed()),
      () => candidates.delete(sheet),
    );
  }

  /** Those above the slider, best first, that neither a box nor a better suggestion covers. */
  suggestions(sheet) {
    this.prepare(sheet);
    const kept = [];
    const { boxes, healthy, verified } = sheet.state;
    for (const own of healthy || verified ? [] : (this.#candidates.get(sheet) ?? [])) {
      const covers = (limit) => (box) => overlap(box.corners, own.corners) > limit;
      if (own.score < $("score").valueAsNumber) break;
      if (area(own.corners) && !own.rejected && !boxes.some(covers(0.3)) && !kept.some(covers(0.7))) kept.push(own);
    }
    $("score-text").value = $("score").valueAsNumber.toFixed(2);
    $("accept").textContent = `Accept all ${kept.length} (Enter)`;
    $("accept").disabled = !kept.length;
    return kept;
  }

  async #watch() {
    for (; ; await pause(700)) {
      try {
        this.#show(await json("/api/model"));
        if ($("order").value === "doubt" && this.#ranked < this.photos) {
          const doubts = await json("/api/doubts", { method: "POST" });
          this.#ranked = Object.keys(doubts).length;
          this.on.doubts(doubts);
        }
      } catch {
        // A save will say so if the server is gone.
      }
    }
  }

  #show({ generation, classes, threshold, training, ranked, message }) {
    const ranking = $("order").value === "doubt" && ranked < this.photos;
    const idle = generation ? "" : "Box a few photos, then train for suggestions.";
    $("model-text").textContent = ranking ? `Ranked ${ranked} of ${this.photos}…` : training === null ? message || idle : "Training; carry on meanwhile.";
    $("train").disabled = training !== null;
    Object.assign($("training"), { hidden: training === null, value: training ?? 0 });
    if (generation === this.#generation) return;
    [this.#generation, this.#candidates, this.#ranked] = [generation, new WeakMap(), 0];
    $("suggesting").hidden = $("order").hidden = !generation;
    $("score").value = threshold;
    this.on.classes(classes);
    this.on.changed();
  }
}
