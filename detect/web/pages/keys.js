// Shortcuts. A control that has the focus keeps the keys that it uses itself.

import { $ } from "./shared.js";

const TAKES_TEXT = "input:not([type=range]), select, textarea, dialog *";
const CONTROL_KEYS = /^( |enter|delete|backspace|arrow\w+)$/;
const REPEATS = /^(arrow\w+|[adnz+=-])$/;

/** By its place on the keyboard for a digit, and where the layout has no Latin letters. */
function keyName({ key = "", code = "" }) {
  const digit = code.match(/^(?:Digit|Numpad)(\d)$/)?.[1];
  if (/^[+=-]$/.test(key) && !digit) return key;
  if (digit && key.length === 1) return digit;
  return (/^[ -~]+$/.test(key) ? key : code.replace("Key", "")).toLowerCase();
}

/** `actions` are by names such as "h" and "ctrl+shift+z". "shift+h" falls back on "h". */
export function listenToKeys(actions) {
  addEventListener("keydown", (event) => {
    const [key, target] = [keyName(event), event.target];
    if (key === "escape" && !target.matches("dialog *")) $("stage").focus();
    else if (target.matches(TAKES_TEXT) || event.altKey) return;
    else if (CONTROL_KEYS.test(key) && !target.matches("#stage, body")) return;
    const control = event.ctrlKey || event.metaKey ? "ctrl+" : "";
    const action = (event.shiftKey && actions[`${control}shift+${key}`]) || actions[control + key];
    if (!action) return;
    event.preventDefault();
    if (!event.repeat || REPEATS.test(key)) action();
  });

  // After the mouse has worked a control, the keys are the photo's again.
  let byPointer = false;
  addEventListener("pointerdown", () => (byPointer = true), true);
  addEventListener("keydown", () => (byPointer = false), true);
  const handBack = (selector) => () => {
    const isDone = byPointer && document.activeElement.matches(selector);
    if (isDone && !document.querySelector("dialog[open]")) $("stage").focus();
  };
  addEventListener("click", handBack("button, summary, #list"));
  addEventListener("change", handBack("select, [type=range]"));
}
