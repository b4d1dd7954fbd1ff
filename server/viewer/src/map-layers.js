// Keeps one layer of the map for each item, in order, blended and cut by the swipe.

import { throttled } from "./dom.js";
import { state, styleOf, subscribe } from "./state.js";
import { shownItems, sideOf } from "./swipe.js";
import { tilesOf } from "./tiles.js";

/** How often a dragged slider asks for new tiles. */
const RESTYLE_MILLISECONDS = 90;
/** The base map is at 0, and items are at multiples of `step`. */
export const Z_INDEX = { outlines: 1, step: 2, overItem: 1, degrees: 1e6 };

/** @type {Map<Item, import("./tiles.js").Tiles & {identity: string}>} */
const drawn = new Map();
/** @type {import("ol/Map.js").default | undefined} */
let map;

/** @param {Item} item */
export const zIndexOf = ({ key }) =>
  Z_INDEX.step * (1 + state.items.findIndex((item) => item.key === key));

/**
 * Fetches the tiles in view as an item would have them under another query, to show them at once.
 * @param {Item} item
 * @param {Params} query
 */
export const prepareTiles = async (item, query) =>
  map && drawn.get(item)?.prepare?.(query, map.getView());

/**
 * The server blends a stack as CSS does, so the map looks like the stack's own tiles.
 * @param {Item} item
 * @param {HTMLCanvasElement | OffscreenCanvas | undefined} canvas
 */
function dress(item, canvas) {
  const holder = canvas instanceof HTMLCanvasElement && canvas.parentElement;
  if (!holder) return;
  holder.style.mixBlendMode = styleOf(item).blend ?? "normal";
  holder.dataset.side = sideOf(item);
}

/** @param {import("ol/Map.js").default} map */
function drawItems(map) {
  const items = shownItems();
  const identity = (/** @type {Item} */ { layer }) =>
    `${state.grid} ${layer.kind === "archive" ? state.revision : ""}`;
  for (const [item, tiles] of drawn) {
    if (items.includes(item) && tiles.identity === identity(item)) continue;
    map.removeLayer(tiles.layer);
    tiles.layer.dispose();
    drawn.delete(item);
  }
  for (const item of items) {
    let tiles = drawn.get(item);
    if (!tiles) {
      tiles = { ...tilesOf(item), identity: identity(item) };
      drawn.set(item, tiles);
      tiles.layer.on("prerender", ({ context }) => dress(item, context?.canvas));
      tiles.update();
      map.addLayer(tiles.layer);
    }
    tiles.layer.setVisible(item.visible);
    tiles.layer.setZIndex(zIndexOf(item));
    if (tiles.layer.get("side") !== sideOf(item)) tiles.layer.set("side", sideOf(item));
  }
}

/** @param {import("ol/Map.js").default} created */
export function showItems(created) {
  map = created;
  subscribe(() => drawItems(created));
  subscribe(throttled(RESTYLE_MILLISECONDS, () => drawn.forEach((tiles) => tiles.update())));
}
