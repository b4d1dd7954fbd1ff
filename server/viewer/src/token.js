// The access token. It lasts as long as the tab, and never enters the address bar.

import { ask } from "./dialogs.js";
import { byId, h } from "./dom.js";
import { field, hint } from "./widgets.js";

/** Several servers may share an origin under different prefixes. */
const KEY = `tilery-token ${new URL("..", import.meta.url).pathname}`;
/** The characters that an HTTP header can carry. */
const FORM = /^[ -~]+$/;

let current = "";
let isSignInOffered = false;
/** @type {Promise<boolean> | undefined} */
let asking;

export const token = () => current;

/** @param {string} value */
export function keepToken(value) {
  current = value;
  showAccount();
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
 * @param {string} purpose
 * @param {boolean} [wasRefused] Whether the token that was just entered is wrong.
 */
export function askForToken(purpose, wasRefused = false) {
  if (asking) return asking;
  const input = h("input", { type: "password", required: true, autocomplete: "off" });
  const accept = () => {
    if (!FORM.test(input.value.trim())) throw new Error("A token has only ASCII characters.");
    keepToken(input.value.trim());
  };
  const refusal = `That token does not let you ${purpose}. Check it, and try again.`;
  asking = ask(
    { title: "Sign in", action: "Continue", accept },
    wasRefused
      ? h("p", { className: "fault", role: "alert" }, refusal)
      : h("p", {}, `You need ${current ? "another" : "a"} token to ${purpose}.`),
    field("Token", input),
    hint("Whoever runs this server has it. It is kept until you sign out or close this tab."),
  ).finally(() => (asking = undefined));
  return asking;
}

/**
 * Shows the button that signs out, or that signs in if a token would be of use.
 * @param {boolean} [takesToken]
 */
export function showAccount(takesToken = isSignInOffered) {
  isSignInOffered = takesToken;
  const account = byId("account");
  account.hidden = !current && !takesToken;
  account.textContent = current ? "Sign out" : "Sign in";
  account.onclick = async () => {
    if (current) keepToken("");
    else if (!(await askForToken("see more layers or make changes"))) return;
    // Nothing that was fetched with the other token may stay on the page.
    location.reload();
  };
}
