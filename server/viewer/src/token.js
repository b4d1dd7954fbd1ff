// The access token. It lasts as long as the tab, and never enters the address bar.

import { ask } from "./dialogs.js";
import { h } from "./dom.js";
import { field, hint } from "./widgets.js";

/** Several servers may share an origin under different prefixes. */
const KEY = `tilery-token ${new URL("..", import.meta.url).pathname}`;
/** The characters that an HTTP header can carry. */
const FORM = /^[ -~]+$/;

let current = "";
/** @type {Promise<boolean> | undefined} */
let asking;

export const token = () => current;

/** @param {string} value */
export function keepToken(value) {
  current = value;
  try {
    sessionStorage.setItem(KEY, value);
  } catch {
    // Storage is blocked, so the token lasts until the page is reloaded.
  }
}

/** Takes the token from earlier in this tab, or from a link that has one. */
export function restoreToken() {
  try {
    current = sessionStorage.getItem(KEY) ?? "";
  } catch {
    // Storage is blocked, so there is none.
  }
  const address = new URL(location.href);
  const given = address.searchParams.get("access_token");
  if (given === null) return;
  if (FORM.test(given)) keepToken(given);
  address.searchParams.delete("access_token");
  history.replaceState(null, "", address);
}

/**
 * Prompts for a token, and returns whether one was entered. Concurrent requests share one prompt.
 * @param {string} why
 */
export function askForToken(why) {
  if (asking) return asking;
  const input = h("input", { type: "password", required: true, autocomplete: "off" });
  const accept = () => {
    if (!FORM.test(input.value.trim())) throw new Error("A token has only ASCII characters.");
    keepToken(input.value.trim());
  };
  asking = ask(
    { title: "This needs a token", action: "Continue", accept },
    h("p", { className: "reason" }, why),
    field("Token", input),
    hint("It is kept until this tab is closed."),
  ).finally(() => (asking = undefined));
  return asking;
}
