// The list of the server's layers.

import { openAbout } from "./about.js";
import { byId, fill, h, onChange } from "./dom.js";
import { summary } from "./layers.js";
import { reveal } from "./map.js";
import { findItem, show, state, subscribe } from "./state.js";
import { thumbnail } from "./thumbnails.js";
import { inPageTerms } from "./text.js";
import { button, hint, icon } from "./widgets.js";

/** The list grows by this many rows at a time, since thousands would make the page slow. */
const PAGE_ROWS = 100;
/** A list of this many layers or fewer needs no search box. */
const FEW = 8;
const { compare } = new Intl.Collator(undefined, { numeric: true });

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

/**
 * The row of what cannot go on the map.
 * @param {Layer | BrokenLayer} layer
 */
function otherRow(layer) {
  const isBroken = "error" in layer;
  const entry = h(
    "button",
    {
      type: "button",
      id: `layer:${layer.id}`,
      className: "entry",
      onclick: () => openAbout(layer),
    },
    h("span", { className: "thumbnail" }, icon(isBroken ? "alert" : "table")),
    isBroken ? caption(layer.id, inPageTerms(layer.error)) : caption(layer.title, summary(layer)),
  );
  return h("li", { className: isBroken ? "broken" : "" }, entry);
}

/**
 * Makes the list one stop for the Tab key, with the arrow keys moving inside it.
 * @param {HTMLElement} list
 * @returns {() => void} To call when its rows have been replaced.
 */
function moveByArrows(list) {
  let currentId = "";
  const entries = () => [...list.querySelectorAll("button")];
  const mark = () => {
    const current = entries().find(({ id }) => id === currentId) ?? entries()[0];
    for (const entry of entries()) entry.tabIndex = entry === current ? 0 : -1;
  };
  list.addEventListener("focusin", () => {
    currentId = document.activeElement?.id ?? "";
    mark();
  });
  list.onkeydown = (event) => {
    const [all, at] = [entries(), entries().findIndex(({ id }) => id === currentId)];
    const next = { ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: all.length - 1 }[event.key];
    if (next === undefined) return;
    event.preventDefault();
    all[next]?.focus();
  };
  return mark;
}

export function showCatalog() {
  const search = /** @type {HTMLInputElement} */ (byId("search"));
  const markStop = moveByArrows(byId("catalog"));
  let rowCount = PAGE_ROWS;
  const draw = () => {
    const words = search.value.toLowerCase().split(/\s+/);
    const byTitle = [...state.layers.values()].sort((a, b) => compare(a.title, b.title));
    const all = [...byTitle, ...state.tables, ...state.broken];
    const found = all.filter((layer) => {
      const text = `${layer.id} ${"title" in layer ? layer.title : ""}`.toLowerCase();
      return words.every((word) => text.includes(word));
    });
    const rows = found
      .slice(0, rowCount)
      .map((layer) =>
        "error" in layer || layer.kind === "table" ? otherRow(layer) : layerRow(layer),
      );
    search.hidden = all.length <= FEW && !search.value;
    search.placeholder = `Search ${all.length.toLocaleString("en")} layers`;
    fill(byId("catalog"), ...rows);
    markStop();
    const showMore = () => {
      rowCount += PAGE_ROWS;
      draw();
      byId(`layer:${found[rows.length].id}`).focus();
    };
    const left = (found.length - rows.length).toLocaleString("en");
    const more =
      found.length > rows.length && button(`Show more of the other ${left}`, showMore, "small");
    const none =
      !rows.length && (all.length ? "No layer matches." : "This server has no layers yet.");
    const text = state.isLoaded
      ? none
      : state.failure
        ? "The layers could not be listed."
        : "Loading…";
    fill(byId("catalog-note"), more, text && hint(text));
  };
  search.oninput = () => {
    rowCount = PAGE_ROWS;
    draw();
  };
  const keys = () => state.items.map(({ key }) => key).sort();
  subscribe(onChange(() => [state.isLoaded, state.failure, state.revision, keys()], draw));
}
