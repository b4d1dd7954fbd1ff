// Dialogs and toast notices.

import { byId, h } from "./dom.js";
import { counted } from "./text.js";
import { button, iconButton } from "./widgets.js";

const NOTICE_MILLISECONDS = 3000;
const MILLISECONDS_PER_CHARACTER = 50;

/** @param {unknown} error */
export const reason = (error) => (error instanceof Error ? error.message : String(error));

/**
 * @param {"done" | "failure"} kind
 * @param {HTMLElement} content
 */
function showNotice(kind, content) {
  const role = kind === "failure" ? "alert" : "status";
  const notice = h("div", { className: `notice ${kind}`, role }, content);
  notice.append(iconButton("close", "Dismiss", () => notice.remove()));
  byId("notices").querySelector(`.${kind}`)?.remove();
  byId("notices").append(notice);
  return notice;
}

/**
 * Says that something is done, in place of the last such notice, for long enough to read it.
 * @param {string} text
 */
export function notify(text) {
  const notice = showNotice("done", h("p", {}, text));
  setTimeout(() => notice.remove(), NOTICE_MILLISECONDS + text.length * MILLISECONDS_PER_CHARACTER);
}

/**
 * Shows a failure until it is dismissed. All failures share one notice, with the latest on top.
 * @param {unknown} error
 */
export function report(error) {
  const lines = [...byId("notices").querySelectorAll(".failure p")];
  const texts = [...new Set([reason(error), ...lines.map((line) => line.textContent)])];
  const [latest, ...earlier] = texts.map((text) => h("p", { className: "reason" }, text));
  const summary = h("summary", {}, counted(earlier.length, "earlier failure"));
  const folded = earlier.length > 0 && h("details", {}, summary, ...earlier);
  showNotice("failure", h("div", {}, latest, folded));
}

/**
 * Shows a form, and says whether it was accepted. If `accept` fails, it stays open with the reason.
 * @param {{title: string, action?: string, isDanger?: boolean, accept?: () => unknown}} question
 * @param {import("./dom.js").Child[]} content
 * @returns {Promise<boolean>}
 */
export function ask({ title, action, isDanger, accept }, ...content) {
  const fault = h("p", { className: "fault reason", role: "alert", hidden: true });
  const submit = h("button", { className: `button ${isDanger ? "danger" : "primary"}` }, action);
  const cancel = button(action ? "Cancel" : "Close", () => dialog.close());
  const footer = h("footer", {}, cancel, action && submit);
  const form = h("form", {}, h("h2", {}, title), ...content, fault, footer);
  const dialog = h("dialog", { ariaLabel: title }, form);
  form.onsubmit = async (event) => {
    event.preventDefault();
    submit.disabled = true;
    try {
      await accept?.();
      dialog.close("accepted");
    } catch (error) {
      Object.assign(fault, { textContent: reason(error), hidden: false });
      submit.disabled = false;
    }
  };
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "accepted");
    };
  });
}
