// Dialogs and toast notices.

import { byId, h } from "./dom.js";
import { button, iconButton } from "./widgets.js";

const NOTICE_MILLISECONDS = 4000;

/** @param {unknown} error */
export const reason = (error) => (error instanceof Error ? error.message : String(error));

/**
 * Shows a notice. A failure stays until it is dismissed.
 * @param {string} text
 * @param {"done" | "failure"} [kind]
 */
export function notify(text, kind = "done") {
  const role = kind === "failure" ? "alert" : "status";
  const notice = h("div", { className: `notice ${kind}`, role }, h("p", {}, text));
  notice.append(iconButton("close", "Dismiss", () => notice.remove()));
  byId("notices").append(notice);
  if (kind === "done") setTimeout(() => notice.remove(), NOTICE_MILLISECONDS);
}

/** @param {unknown} error */
export const report = (error) => notify(reason(error), "failure");

/**
 * Shows a form, and says whether it was accepted. If `accept` fails, it stays open with the reason.
 * @param {{title: string, action: string, isDanger?: boolean, accept?: () => unknown}} question
 * @param {import("./dom.js").Child[]} content
 * @returns {Promise<boolean>}
 */
export function ask({ title, action, isDanger, accept }, ...content) {
  const fault = h("p", { className: "fault", role: "alert", hidden: true });
  const submit = h("button", { className: `button ${isDanger ? "danger" : "primary"}` }, action);
  const cancel = button("Cancel", () => dialog.close());
  const footer = h("footer", {}, cancel, submit);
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
