// What lies under the layers: the world, one of the server's layers, or tiles from an address.

import { ask, report } from "./dialogs.js";
import { byId, fill, h, onChange } from "./dom.js";
import { graticuleLayers } from "./graticule.js";
import { uncut } from "./layers.js";
import { Z_INDEX, zIndexOf } from "./map-layers.js";
import { changed, state, subscribe, visibleItems } from "./state.js";
import { tilesOf } from "./tiles.js";
import { field, hint, layerOptions, refill, selectOf, textInput } from "./widgets.js";
import { worldLayers } from "./world.js";

/** The address stays in this browser and out of links, since it may hold a key. */
const STORED = "tilery-base-map";
/** A raster that is wider than this many degrees would hide the land that places it. */
const WIDE = 30;
/** A map that is narrower than this many tiles is seen from afar. */
const FAR_TILES = 0.25;
const DEEPEST_USUAL_ZOOM = 19;

/** @type {{url: string, credit: string} | undefined} */
let tileService;

const baseLayer = () =>
  state.base.startsWith("layer:") ? state.layers.get(state.base.slice(6)) : undefined;

function restoreService() {
  try {
    tileService = JSON.parse(localStorage.getItem(STORED) ?? "null") ?? undefined;
  } catch {
    // Storage is blocked, so there is none.
  }
}

function askForAddress() {
  const placeholder = "https://tiles.example.org/{z}/{x}/{y}.png";
  const address = textInput({ value: tileService?.url ?? "", placeholder, required: true });
  const credit = textInput({ value: tileService?.credit ?? "" });
  const accept = () => {
    const url = address.value
      .trim()
      .replace(/%7B(.*?)%7D/gi, "{$1}")
      .replace("{s}", "{a-c}")
      .replace("{r}", "");
    if (![/^https?:\/\//i, /\{z\}/, /\{x\}/, /\{-?y\}/].every((part) => part.test(url))) {
      throw new Error(
        "The address must start with https:// or http://, and have {z}, {x} and {y}.",
      );
    }
    [tileService, state.base] = [{ url, credit: credit.value.trim() }, "address"];
    try {
      localStorage.setItem(STORED, JSON.stringify(tileService));
    } catch {
      // Storage is blocked, so the address lasts until the page is reloaded.
    }
  };
  return ask(
    { title: "Base map from an address", action: "Show", accept },
    field("XYZ address", address),
    field("Credit", credit),
    hint("This browser fetches the tiles and remembers the address. Links do not carry it."),
  );
}

function askForLayer() {
  const layer = selectOf(layerOptions([...state.layers.values()]), baseLayer()?.id);
  const accept = () => (state.base = `layer:${layer.value}`);
  return ask({ title: "A layer as the base map", action: "Show", accept }, field("Layer", layer));
}

/** @returns {import("./widgets.js").Options} */
function choices() {
  const layer = baseLayer();
  /** @type {([string, string] | false | undefined)[]} */
  const all = [
    ["world", "World map"],
    ["none", "No base map"],
    layer && [state.base, layer.title],
    tileService && ["address", tileService.url.split("/")[2]],
    state.layers.size > 0 && ["ask-layer", "A layer…"],
    ["ask-address", "An XYZ address…"],
  ];
  return all.filter((choice) => Array.isArray(choice));
}

function offerChoice() {
  const select = h("select", { ariaLabel: "Base map" });
  select.onchange = async () => {
    if (select.value === "ask-layer") await askForLayer();
    else if (select.value === "ask-address") await askForAddress();
    else state.base = select.value;
    changed();
    select.value = state.base;
  };
  byId("map-footer").append(select);
  const draw = () => refill(select, choices(), state.base);
  subscribe(onChange(() => [state.base, choices()], draw));
}

/** @param {string} url */
function serviceLayer(url) {
  // Public services ask to be told the site that uses them.
  const source = new ol.source.XYZ({
    url,
    maxZoom: DEEPEST_USUAL_ZOOM,
    referrerPolicy: "strict-origin",
  });
  let hasAnswered = false;
  source.once("tileloadend", () => (hasAnswered = true));
  source.once(
    "tileloaderror",
    () => hasAnswered || report("The base map's address gives no tiles here."),
  );
  return new ol.layer.Tile({ className: "base", source });
}

/** @param {Layer} layer */
function ownLayer(layer) {
  const item = { key: layer.id, layer, query: {}, visible: true };
  const tiles = tilesOf(item, (error) => error && report(`The base map cannot be drawn: ${error}`));
  tiles.update();
  return tiles.layer;
}

/**
 * Coasts and places lie under the layers. They lie over weather and other rasters that cover the
 * sea, and over a map that is seen from afar, since its background has no bounds.
 */
function outlinesZIndex() {
  const covers = (/** @type {Item} */ { layer }) => {
    const [west, , east] = layer.bounds;
    const degrees = (east < west ? east + 360 : east) - west;
    if (layer.kind === "map") return (degrees / 360) * 2 ** (state.view?.zoom ?? 0) < FAR_TILES;
    return layer.bands && (uncut(layer).variables || degrees > WIDE);
  };
  const top = visibleItems().filter(covers).at(-1);
  return top ? zIndexOf(top) + Z_INDEX.overItem : Z_INDEX.outlines;
}

function showCredits() {
  const ofBase = () =>
    ({ world: "Natural Earth", address: tileService?.credit })[state.base] ??
    baseLayer()?.attribution;
  const credits = () => [
    ...new Set([...visibleItems().map(({ layer }) => layer.attribution), ofBase()]),
  ];
  subscribe(onChange(credits, (all) => fill(byId("attribution"), all.filter(Boolean).join(" · "))));
}

/** @param {import("ol/Map.js").default} map */
export function showBaseMap(map) {
  restoreService();
  const group = new ol.layer.Group();
  map.addLayer(group);
  const darkness = matchMedia("(prefers-color-scheme: dark)");
  darkness.onchange = changed;
  /** @type {import("ol/layer/Base.js").default | undefined} */
  let outlines;
  let latest = 0;
  const draw = async () => {
    const [turn, layer, { lines, labels }] = [(latest += 1), baseLayer(), graticuleLayers()];
    const world = state.base === "world" ? await worldLayers() : undefined;
    if (turn !== latest) return;
    const url = state.base === "address" && tileService?.url;
    const base = world?.land ?? (layer ? ownLayer(layer) : url && serviceLayer(url));
    outlines = world?.outlines;
    outlines?.setZIndex(outlinesZIndex());
    labels.setZIndex(Z_INDEX.degrees);
    group.setLayers(
      new ol.Collection([base, lines, outlines, labels].flatMap((part) => part || [])),
    );
  };
  const wanted = () => [
    state.base,
    state.grid,
    darkness.matches,
    tileService,
    baseLayer() && state.revision,
  ];
  const update = onChange(wanted, () => draw().catch(report));
  subscribe(() => {
    // A link may name a layer that is gone, or an address that only its sender has.
    const isKnown = choices().some(([value]) => value === state.base && !value.startsWith("ask"));
    if (!isKnown) state.base = "world";
    update();
    outlines?.setZIndex(outlinesZIndex());
  });
  offerChoice();
  showCredits();
}
