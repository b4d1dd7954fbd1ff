// What the page shows. Every change goes through `changed`, and each part redraws what differs.

import { read, request } from "./api.js";
import { fromSaved, queryFor, withoutEmpty } from "./params.js";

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
  `/${isUnsaved(key) ? "overlay" : "layers"}/${key.split("/").map(encodeURIComponent).join("/")}`;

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

/** Reads the list of layers again. What is on the map follows it. */
export async function refresh() {
  listed = (await read("/layers")).layers;
  const served = listed.flatMap((layer) => ("error" in layer ? [] : [layer]));
  const maps = served.filter(({ kind }) => kind !== "table");
  state.layers = new Map(maps.map((layer) => [layer.id, layer]));
  state.tables = served.filter(({ kind }) => kind === "table");
  state.broken = listed.flatMap((layer) => ("error" in layer ? [layer] : []));
  const exists = (/** @type {Item} */ { key }) =>
    (isUnsaved(key) ? key.split("/").slice(1) : [key]).every((id) => state.layers.has(id));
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
 * @param {Item} item
 * @returns {Params}
 */
function savedStyle({ layer }) {
  // A clipped raster starts from the raster's own style.
  const inherited = layer.bands && state.layers.get(layer.left ?? "")?.style;
  return fromSaved({ ...inherited, ...layer.style });
}

/**
 * The style that is in effect.
 * @param {Item} item
 */
export const styleOf = (item) => withoutEmpty({ ...savedStyle(item), ...item.query });

/**
 * @param {Item} item
 * @param {Params} changes An empty value removes a parameter.
 */
export function restyle(item, changes) {
  item.query = queryFor(withoutEmpty({ ...styleOf(item), ...changes }), savedStyle(item));
  changed();
}
