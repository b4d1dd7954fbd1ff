// The access token. It lasts as long as the tab, and never enters the address bar.

import { request } from "./api.js";
import { ask } from "./dialogs.js";
import { byId, h } from "./dom.js";
import { field, hint } from "./widgets.js";

/** Several servers may share an origin under different prefixes. */
const KEY = `tilery-token ${new URL("..", import.meta.url).pathname}`;
/** The characters that an HTTP header can carry. */
const FORM = /^[ -~]+$/;
/** What each right of a token allows. */
export const PURPOSES = { tiles: "see this server's layers", write: "make changes" };

let current = "";
/** @type {keyof typeof PURPOSES | undefined} */
let signInRight;
/** @type {Promise<boolean> | undefined} */
let asking;

export const token = () => current;

/** @param {string} value */
function keepToken(value) {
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
 * Prompts for a token until the server knows it, and returns whether one was kept. Concurrent
 * requests share one prompt.
 * @param {keyof typeof PURPOSES} right
 */
export function askForToken(right) {
  if (asking) return asking;
  const input = h("input", { type: "password", required: true, autocomplete: "off" });
  const accept = async () => {
    const given = input.value.trim();
    const headers = { Authorization: `Bearer ${given}` };
    const index = FORM.test(given) && (await (await request("/", { headers })).json());
    if (!index?.rights?.includes(right)) {
      input.select();
      throw new Error(`That token does not let you ${PURPOSES[right]}. Check it, and try again.`);
    }
    keepToken(given);
  };
  asking = ask(
    { title: "Sign in", action: "Continue", accept },
    h("p", {}, `You need ${current ? "another" : "a"} token to ${PURPOSES[right]}.`),
    field("Token", input),
    hint("Whoever runs this server has it. It is kept until you sign out or close this tab."),
  ).finally(() => (asking = undefined));
  return asking;
}

/**
 * Shows the button that signs out, or that signs in if a token would be of use.
 * @param {keyof typeof PURPOSES} [right] What signing in would give.
 */
export function showAccount(right = signInRight) {
  signInRight = right;
  const account = byId("account");
  account.hidden = !current && !right;
  account.textContent = current ? "Sign out" : "Sign in";
  account.onclick = async () => {
    if (current) keepToken("");
    else if (!(right && (await askForToken(right)))) return;
    // Nothing that was fetched with the other token may stay on the page.
    location.reload();
  };
}
