// The open photo's count and percent, as `lesion measure` would give them for its labels.

import { $, json } from "./shared.js";

export class Severity {
  #measured = {}; // the `subject` that it is of, and the server's `percent` and `note`
  #asking = false;

  constructor(classes, changed) {
    Object.assign(this, { classes, changed });
  }

  render(sheet) {
    const { boxes = [], healthy, version } = sheet?.labels ?? {};
    if (!boxes.length && !healthy) return this.#show("", "");
    const count = boxes.filter((box) => !this.classes.isOrgan(box.label)).length;
    const lesions = `${count} ${count === 1 ? "lesion" : "lesions"}`;
    const subject = `${sheet.key} ${version}`;
    if (sheet.unsaved || subject !== this.#measured.subject) {
      if (!sheet.unsaved) this.#ask(sheet, subject);
      return this.#show(`${lesions} · measuring…`, "");
    }
    const { percent, note } = this.#measured;
    const share = percent === null ? "no percent" : `${percent.toFixed(2)}% of leaf area`;
    this.#show(`${lesions} · ${share}`, note);
  }

  /** Measure again after a failure. */
  retry() {
    if (this.#measured.failed) this.#measured = {};
  }

  #show(text, note) {
    $("severity").textContent = text;
    $("severity-note").textContent = $("severity-note").title = note;
  }

  async #ask(sheet, subject) {
    if (this.#asking) return;
    this.#asking = true;
    const failure = (error) => ({ percent: null, note: error.message, failed: !error.status });
    this.#measured = { subject, ...(await json(`${sheet.address}/measurement`).catch(failure)) };
    this.#asking = false;
    this.changed();
  }
}
