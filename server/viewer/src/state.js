// What the page shows. Every change goes through `changed`, and each part redraws what differs.

import { read, request, Unreachable } from "./api.js";
import {
  fromSaved,
  OVERLAY_SETTINGS,
  picked,
  queryFor,
  SIDE_FILTERS,
  withoutEmpty,
} from "./params.js";

const MAX_RETRY_SECONDS = 8;

export const state = {
  /** Why the server's layers could not be listed. */
  failure: "",
  isLoaded: false,
  /** @type {"open" | "token" | "closed"} */
  writes: "open",
  /** @type {Map<string, Layer>} */
  layers: new Map(),
  /** @type {Layer[]} Those with no geometry, which cannot go on the map. */
  tables: [],
  /** @type {BrokenLayer[]} */
  broken: [],
  /** Rises whenever what the server draws may have changed. */
  revision: 0,
  /** @type {Item[]} From the bottom up. */
  items: [],
  selected: "",
  /** @type {Grid} */
  grid: "WebMercatorQuad",
  /** @type {{zoom: number, lon: number, lat: number} | undefined} */
  view: undefined,
  /** Under the layers: `world`, `none`, `address` for the user's own tiles, or `layer:ID`. */
  base: "world",
  /** @type {[left: string, right: string] | undefined} Two items' keys, or a key and `@DATE`. */
  swipe: undefined,
};

/** @type {(() => void)[]} */
const listeners = [];

/** @param {() => void} listener */
export function subscribe(listener) {
  listeners.push(listener);
  listener();
}

export const changed = () => listeners.forEach((listener) => listener());

/** @param {string} key */
export const findItem = (key) => state.items.find((item) => item.key === key);

export const visibleItems = () => state.items.filter((item) => item.visible);

/** @param {string} key */
export const isUnsaved = (key) => key.includes("/");

/** @param {string} key */
export const pathOf = (key) =>
  `/${isUnsaved(key) ? "overlay" : "layers"}/${key.split("/", 3).map(encodeURIComponent).join("/")}`;

/**
 * @param {string} key
 * @returns {Promise<Layer>}
 */
export const describe = async (key) => state.layers.get(key) ?? read(pathOf(key));

/** @type {(Layer | BrokenLayer)[]} */
let listed = [];

/** Refreshes the layers if another client has changed them. */
export async function catchUp() {
  const { layers } = await (await request("/layers")).json();
  if (JSON.stringify(layers) !== JSON.stringify(listed)) await refresh();
}

let isWaitingForServer = false;

/** Waits for a server that has gone to return, and then draws everything anew. */
export async function refreshOnReturn() {
  if (isWaitingForServer) return;
  isWaitingForServer = true;
  for (let seconds = 1; isWaitingForServer; seconds = Math.min(2 * seconds, MAX_RETRY_SECONDS)) {
    await new Promise((resolve) => setTimeout(resolve, seconds * 1000));
    isWaitingForServer = await refresh().then(
      () => false,
      (error) => error instanceof Unreachable,
    );
  }
}

/** Reads the list of layers again. What is on the map follows it. */
export async function refresh() {
  listed = (await read("/layers")).layers;
  const served = listed.flatMap((layer) => ("error" in layer ? [] : [layer]));
  const maps = served.filter(({ kind }) => kind !== "table");
  state.layers = new Map(maps.map((layer) => [layer.id, layer]));
  state.tables = served.filter(({ kind }) => kind === "table");
  state.broken = listed.flatMap((layer) => ("error" in layer ? [layer] : []));
  const exists = (/** @type {Item} */ { key }) =>
    (isUnsaved(key) ? key.split("/").slice(1, 3) : [key]).every((id) => state.layers.has(id));
  for (const item of state.items.filter(exists)) {
    // If an overlay's side was replaced by an unsuitable layer, its tiles report the error.
    item.layer = await describe(item.key).catch(() => item.layer);
  }
  state.revision += 1;
  keep(exists);
}

/** @param {(item: Item) => boolean} isKept */
export function keep(isKept) {
  state.items = state.items.filter(isKept);
  if (!findItem(state.selected)) state.selected = state.items.at(-1)?.key ?? "";
  changed();
}

/** @param {string} key */
export function select(key) {
  state.selected = key;
  changed();
}

/**
 * Puts a layer on the map, unless it is there, and selects it.
 * @param {string} key
 * @param {Layer} layer
 * @param {Params} [query]
 */
export function show(key, layer, query) {
  const item = findItem(key) ?? { key, layer, query: {}, visible: true };
  if (!state.items.includes(item)) state.items.push(item);
  Object.assign(item, { layer, visible: true, query: query ?? item.query });
  select(key);
}

/**
 * What an overlay takes from its definition and its sides: their filters, and a raster's style.
 * @param {Layer} layer
 */
function inheritedStyle(layer) {
  if (layer.kind !== "overlay") return {};
  const sides = [layer.left, layer.right].map((id) => fromSaved(state.layers.get(id ?? "")?.style));
  const [left, right] = SIDE_FILTERS.map(
    (name, at) => Reflect.get(layer, name) ?? sides[at].filter ?? "",
  );
  const ofLeft = layer.bands ? { ...sides[0], filter: "" } : { "left.filter": left };
  return /** @type {Params} */ ({ ...ofLeft, "right.filter": right });
}

/** @param {Item} item */
const savedStyle = ({ layer }) =>
  withoutEmpty({ ...inheritedStyle(layer), ...fromSaved(layer.style) });

/**
 * The style that is in effect.
 * @param {Item} item
 */
export const styleOf = (item) => withoutEmpty({ ...savedStyle(item), ...item.query });

/**
 * The style to save. A side's filter is in it only if it differs from that layer's, even if empty.
 * @param {Item} item
 */
export function styleToSave(item) {
  const [style, inherited] = [styleOf(item), inheritedStyle(item.layer)];
  for (const name of SIDE_FILTERS) {
    style[name] ??= "";
    if (style[name] === (inherited[name] ?? "")) delete style[name];
  }
  return style;
}

/**
 * The parameters that choose an item's features, for the routes that ignore a saved style.
 * @param {Item} item
 */
export const selectionOf = (item) =>
  picked({ ...styleOf(item), ...item.query }, ["filter", ...OVERLAY_SETTINGS]);

/**
 * The query that an item would have after some changes.
 * @param {Item} item
 * @param {Params} changes An empty value removes a parameter.
 */
export const queryWith = (item, changes) =>
  queryFor(withoutEmpty({ ...styleOf(item), ...changes }), savedStyle(item));

/**
 * @param {Item} item
 * @param {Params} changes An empty value removes a parameter.
 */
export function restyle(item, changes) {
  item.query = queryWith(item, changes);
  changed();
}
