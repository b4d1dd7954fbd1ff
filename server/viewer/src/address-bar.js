// The state as the address's fragment: #map=11/35.05/-27.87&layers=dem,roads&dem.rescale=0,900

import { reason, report } from "./dialogs.js";
import { throttled } from "./dom.js";
import { ID_PATTERN } from "./layers.js";
import { encodePairs, toPairs } from "./params.js";
import { describe, keep, state, subscribe } from "./state.js";

/** Safari refuses more than 100 changes of address in 30 seconds. */
const PERIOD_MILLISECONDS = 320;
const KEY = new RegExp(`^(${ID_PATTERN}|[a-z_]+/${ID_PATTERN}/${ID_PATTERN}(/\\d+)?)$`);

function fragment() {
  const keys = (/** @type {Item[]} */ items) => items.map(({ key }) => key).join();
  const { view, items, selected, grid, base, swipe } = state;
  const decimals = Math.ceil((view?.zoom ?? 0) * Math.log10(2)) + 1;
  const place = view && [view.lat, view.lon].map((degrees) => degrees.toFixed(decimals)).join("/");
  const hidden = keys(items.filter((item) => !item.visible));
  return encodePairs([
    ...toPairs({
      ...(view && { map: `${Number(view.zoom.toFixed(2))}/${place}` }),
      ...(grid !== "WebMercatorQuad" && { grid }),
      ...(base !== "world" && { base }),
      layers: keys(items),
      ...(swipe && { swipe: swipe.join() }),
      ...(hidden && { hidden }),
      ...(selected && selected !== items.at(-1)?.key && { selected }),
    }),
    ...items.flatMap(({ key, query }) => toPairs(query, `${key}.`)),
  ]);
}

/**
 * @param {URLSearchParams} given
 * @param {string} key
 * @returns {Params}
 */
function queryOf(given, key) {
  const names = [...given.keys()]
    .filter((name) => name.startsWith(`${key}.`))
    .map((name) => name.slice(key.length + 1))
    .filter((name) => /^([a-z_]+|(left|right)\.filter)$/.test(name) && name !== "access_token");
  const value = (/** @type {string} */ name) =>
    given.getAll(`${key}.${name}`).join(name === "bidx" ? "," : ";");
  return Object.fromEntries(names.map((name) => [name, value(name)]));
}

/**
 * Loads the state from a URL's fragment, and returns whether the fragment lists any layers.
 * @param {string} address
 */
export async function restore(address) {
  const given = new URLSearchParams(new URL(address).hash.slice(1));
  const list = (/** @type {string} */ name) => given.get(name)?.split(",").filter(Boolean) ?? [];
  /** @type {Item[]} */
  const items = [];
  for (const key of new Set(list("layers"))) {
    try {
      if (!KEY.test(key)) throw new Error("it is neither an id nor op/left/right");
      const layer = await describe(key);
      items.push({
        key,
        layer,
        query: queryOf(given, key),
        visible: !list("hidden").includes(key),
      });
    } catch (error) {
      report(`The address names ${key}, which cannot be shown: ${reason(error)}`);
    }
  }
  const [zoom, lat, lon] = (given.get("map") ?? "").split("/").map(Number);
  const isPlace = zoom >= 0 && zoom <= 30 && Math.abs(lat) <= 90 && Math.abs(lon) <= 360;
  state.view = isPlace ? { zoom, lat, lon } : undefined;
  state.grid = given.get("grid") === "WorldCRS84Quad" ? "WorldCRS84Quad" : "WebMercatorQuad";
  state.base = given.get("base") ?? "world";
  const [left, right] = list("swipe");
  state.swipe = right ? [left, right] : undefined;
  state.selected = given.get("selected") ?? "";
  state.items = items;
  keep(() => true);
  return given.has("layers");
}

/** Keeps the address up to date, and follows one that is pasted in. */
export function followAddressBar() {
  let isRestoring = false;
  addEventListener("hashchange", async ({ newURL }) => {
    isRestoring = true;
    await restore(newURL);
    isRestoring = false;
  });
  const update = () => {
    // An empty server leaves the address bare, so that a reload shows what has been added since.
    if (isRestoring || !(state.layers.size || location.hash)) return;
    history.replaceState(null, "", `#${fragment()}`);
  };
  subscribe(throttled(PERIOD_MILLISECONDS, update));
}
