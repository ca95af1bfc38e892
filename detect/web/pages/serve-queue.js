// Sending the survey's photos until each has an answer. The server keeps nothing, so sending one twice does no harm.

import { checksum } from "./serve-zip.js";
import { fileOf, update } from "./serve-store.js";

const LANES = 2; // so that one hung upload holds up no other
const STALL_MS = 20_000;
const LONGEST_PAUSE_MS = 8000;
const TRIES_AFTER_SERVER_ERROR = 3;
const PHOTO_FAULTS = [400, 413, 422];

/** The server's JSON, or an error with its status: 0 if it can't be reached or falls silent. */
function exchange(address, { body, patience = STALL_MS } = {}) {
  return new Promise((done, fail) => {
    const request = Object.assign(new XMLHttpRequest(), { responseType: "json" });
    let watchdog;
    const expectProgress = (milliseconds) => {
      clearTimeout(watchdog);
      watchdog = setTimeout(() => request.abort(), milliseconds);
    };
    request.onprogress = request.upload.onprogress = () => expectProgress(STALL_MS);
    request.upload.onload = () => expectProgress(patience);
    request.onloadend = () => {
      clearTimeout(watchdog);
      const { status, response } = request;
      if (status === 200 && response) return done(response);
      const detail = response?.detail?.[0]?.msg ?? response?.detail;
      fail(Object.assign(new Error(detail ?? `the server answered ${status}`), { status }));
    };
    request.open(body ? "POST" : "GET", address);
    request.send(body);
    expectProgress(STALL_MS);
  });
}

/** A survey rests on one model, so another model's answer or refusal counts as none. */
export function stateOf(entry, about) {
  if (!about || entry.fingerprint !== about.fingerprint) return "waiting";
  return entry.error ? "failed" : "done";
}

export class Queue {
  entries = [];
  /** What keeps photos from being sent: "", "token", "connection" or "storage". */
  obstacle = "";
  about = JSON.parse(localStorage.getItem("about"));
  #isAboutCurrent = false;
  #sending = new Set();
  #tries = new Map();
  #sleepers = new Set();

  /** `onChange` is called when `about` or `obstacle` has changed. */
  constructor(onChange) {
    this.onChange = onChange;
    for (let lane = 0; lane < LANES; lane++) this.#work();
    addEventListener("online", () => this.wake());
    document.addEventListener("visibilitychange", () => this.wake());
  }

  /** End all pauses; without `evenAfterFailure`, only if the last request went through. */
  wake(evenAfterFailure = true) {
    if (evenAfterFailure || !this.obstacle) this.#sleepers.forEach((wake) => wake());
  }

  async #work() {
    for (let failures = 0; ; ) {
      try {
        if (!this.#isAboutCurrent) await this.#askAbout();
        const entry = this.#next();
        await (entry ? this.#send(entry) : this.#sleep(LONGEST_PAUSE_MS));
        failures = 0;
      } catch (error) {
        this.#isAboutCurrent = false; // the server may come back with another model
        this.#report(error.status === 401 ? "token" : error.status === undefined ? "storage" : "connection");
        await this.#sleep(Math.min(250 * 2 ** failures++, LONGEST_PAUSE_MS));
      }
    }
  }

  async #askAbout() {
    this.about = await exchange("/api/model");
    this.#isAboutCurrent = true;
    localStorage.setItem("about", JSON.stringify(this.about));
    this.#report(this.obstacle === "storage" ? "storage" : "");
  }

  /** The oldest waiting photo among those tried least. */
  #next() {
    const tries = ({ id }) => this.#tries.get(id) ?? 0;
    return this.entries
      .filter((entry) => stateOf(entry, this.about) === "waiting" && !this.#sending.has(entry.id))
      .sort((first, second) => tries(first) - tries(second))[0];
  }

  async #send({ id, name, taken }) {
    const { fingerprint, counts_lesions: measure, max_upload_bytes: limit } = this.about;
    const tries = (this.#tries.get(id) ?? 0) + 1;
    this.#tries.set(id, tries);
    this.#sending.add(id);
    try {
      const body = await fileOf(id);
      if (!body) return await update(id, { fingerprint, error: "its file is gone" });
      if (body.size > limit) return await update(id, { fingerprint, error: `larger than ${limit / 1e6} MB` });
      const query = new URLSearchParams({ filename: name, taken, measure, report: true, draw: false });
      const answer = await exchange(`/api/predict?${query}`, { body, patience: STALL_MS * (1 + tries) });
      if (answer.fingerprint !== fingerprint) return await this.#askAbout(); // it was asked as another model
      this.obstacle = "";
      const { width, height, counts, colours, capped, severity, label, probabilities } = answer;
      const changes = {
        fingerprint,
        taken: answer.taken.replace("T", " "),
        isDated: true,
        content: `${body.size}-${await checksum(body)}`,
        result: { width, height, counts, colours, capped, severity, label, probabilities },
        error: "",
        isNoPhoto: false,
      };
      await update(id, changes, answer);
    } catch (error) {
      const keepsFailing = error.status === 500 && tries >= TRIES_AFTER_SERVER_ERROR;
      if (!PHOTO_FAULTS.includes(error.status) && !keepsFailing) throw error;
      const reason = error.message.replace(`${name}: `, "");
      await update(id, { fingerprint, error: reason, isNoPhoto: error.status === 422 });
    } finally {
      this.#sending.delete(id);
    }
  }

  #report(obstacle) {
    this.obstacle = obstacle;
    this.onChange();
  }

  #sleep(milliseconds) {
    return new Promise((done) => {
      const wake = () => {
        clearTimeout(timer);
        this.#sleepers.delete(wake);
        done();
      };
      const timer = setTimeout(wake, milliseconds);
      this.#sleepers.add(wake);
    });
  }
}
