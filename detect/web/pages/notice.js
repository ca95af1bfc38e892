// The line of advice above the photo.

import { $ } from "./shared.js";

export function say(text) {
  Object.assign($("notice"), { textContent: text, hidden: !text });
}
