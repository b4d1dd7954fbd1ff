// Waits for the map library, and says what to do if it does not come.

import { byId, fill, h } from "./dom.js";
import { button } from "./widgets.js";

const PATIENCE_MILLISECONDS = 8000;

/**
 * @param {string} title
 * @param {string} source
 */
function explain(title, source) {
  const code = (/** @type {string} */ text) => h("code", {}, text);
  const card = h(
    "div",
    { className: "card message", role: "alert" },
    h("h2", {}, title),
    h("p", {}, "The map needs ", code(source), ", unchanged."),
    h(
      "p",
      {},
      "On a closed network, put that file in a folder on the server, for example with ",
      code("scripts/viewer-library DIR"),
      ", and start Tilery with ",
      code("--viewer-library DIR"),
      ". Tiles, uploads and addresses work without it.",
    ),
    button("Try again", () => location.reload(), "primary"),
  );
  fill(byId("library-message"), card);
}

/** Resolves to whether the map library has loaded. */
export async function loadLibrary() {
  const script = /** @type {HTMLScriptElement} */ (byId("library"));
  const slow = () => explain("The map library is slow to arrive", script.src);
  const timer = setTimeout(slow, PATIENCE_MILLISECONDS);
  // If the script failed before this ran, only the window's event is still to come.
  await new Promise((resolve) => {
    if ("ol" in window || document.readyState === "complete") resolve(undefined);
    script.onload = script.onerror = resolve;
    addEventListener("load", resolve);
  });
  clearTimeout(timer);
  const isLoaded = "ol" in window;
  if (isLoaded) fill(byId("library-message"));
  else explain("The map library could not be loaded", script.src);
  document.body.dataset.library = isLoaded ? "loaded" : "missing";
  return isLoaded;
}
