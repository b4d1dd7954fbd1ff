// The list of the server's layers.

import { byId, fill, h, onChange } from "./dom.js";
import { summary } from "./layers.js";
import { reveal } from "./map.js";
import { findItem, show, state, subscribe } from "./state.js";
import { thumbnail } from "./thumbnails.js";
import { hint, icon } from "./widgets.js";

const MAX_ROWS = 200;
/** A list of this many layers or fewer needs no search box. */
const FEW = 8;

/**
 * @param {string} title
 * @param {string} detail
 */
export const caption = (title, detail) =>
  h("span", { className: "caption" }, h("b", { title }, title), h("small", {}, detail));

/** @param {Layer} layer */
function layerRow(layer) {
  const onclick = () => {
    show(layer.id, layer);
    reveal(layer);
  };
  const isShown = Boolean(findItem(layer.id));
  const entry = h(
    "button",
    { type: "button", id: `layer:${layer.id}`, className: "entry", onclick },
    thumbnail(layer),
    caption(layer.title, summary(layer)),
    h("span", { className: "unseen" }, isShown ? "On the map" : "Add to the map"),
    icon(isShown ? "check" : "plus"),
  );
  return h("li", { className: isShown ? "shown" : "" }, entry);
}

/** @param {Layer} layer */
function tableRow({ title }) {
  const mark = h("span", { className: "thumbnail" }, icon("layers"));
  return h("li", { className: "entry" }, mark, caption(title, "Table with no geometry"));
}

/** @param {BrokenLayer} layer */
function brokenRow({ id, error }) {
  const mark = h("span", { className: "thumbnail" }, icon("alert"));
  return h("li", { className: "entry broken" }, mark, caption(id, error));
}

export function showCatalog() {
  const search = /** @type {HTMLInputElement} */ (byId("search"));
  const draw = () => {
    const words = search.value.toLowerCase().split(/\s+/);
    const matches = (/** @type {string} */ text) =>
      words.every((word) => text.toLowerCase().includes(word));
    const layers = [...state.layers.values()].filter((layer) =>
      matches(`${layer.id} ${layer.title}`),
    );
    const tables = state.tables.filter((layer) => matches(`${layer.id} ${layer.title}`));
    const broken = state.broken.filter((layer) => matches(layer.id));
    const rows = [
      ...layers.slice(0, MAX_ROWS).map(layerRow),
      ...tables.slice(0, MAX_ROWS).map(tableRow),
      ...broken.slice(0, MAX_ROWS).map(brokenRow),
    ];
    const [total, left] = [
      state.layers.size + state.tables.length + state.broken.length,
      layers.length + tables.length + broken.length - rows.length,
    ];
    search.hidden = total <= FEW && !search.value;
    fill(byId("catalog"), ...rows);
    const none = total ? "No layer matches." : "This server has no layers yet.";
    const note = left ? `${left} more; search to narrow the list.` : !rows.length && none;
    const waiting = state.failure ? "The layers could not be listed." : "Loading…";
    const text = state.isLoaded ? note : waiting;
    fill(byId("catalog-note"), text && hint(text));
  };
  search.oninput = draw;
  const keys = () => state.items.map(({ key }) => key).sort();
  subscribe(onChange(() => [state.isLoaded, state.failure, state.revision, keys()], draw));
}
