// The map: its view, its graticule, and one layer for each item.

import { byId, fill, h, onChange, throttled } from "./dom.js";
import { changed, state, styleOf, subscribe, visibleItems } from "./state.js";
import { PROJECTIONS, tilesOf } from "./tiles.js";
import { iconButton, options } from "./widgets.js";

const MERCATOR_LIMIT = 85.05;
const DEEPEST_ZOOM = 25;
const POINT_ZOOM = 14;
/** How far a small raster is enlarged to fill the map. */
const MAGNIFIED_LEVELS = 3;
const FIT_MARGIN = 8;
/** How often a dragged slider asks for new tiles. */
const RESTYLE_MILLISECONDS = 90;
const GRATICULE_DEGREES = [90, 45, 30, 20].concat(
  [1, 0.1, 0.01, 0.001, 0.0001].flatMap((unit) => [10 * unit, 5 * unit, 2 * unit]),
);

/** @type {import("ol/Map.js").default | undefined} */
let map;
/** @type {Map<Item, import("./tiles.js").Tiles & {identity: string}>} */
const drawn = new Map();

/**
 * @param {number} lon
 * @param {number} lat
 */
function project(lon, lat) {
  const limit = state.grid === "WebMercatorQuad" ? MERCATOR_LIMIT : 90;
  const place = [lon, Math.max(-limit, Math.min(limit, lat))];
  return ol.proj.fromLonLat(place, PROJECTIONS[state.grid]);
}

/** @param {number[]} coordinate */
export const toDegrees = (coordinate) => ol.proj.toLonLat(coordinate, PROJECTIONS[state.grid]);

/** @param {Layer} layer */
function extentOf({ bounds: [west, south, east, north] }) {
  return [...project(west, south), ...project(east < west ? east + 360 : east, north)];
}

/** @param {Layer[]} layers */
export function zoomTo(...layers) {
  if (!map || !layers.length) return;
  const extent = layers.map(extentOf).reduce((all, next) => ol.extent.extend(all, next));
  const isPoint = !ol.extent.getWidth(extent) && !ol.extent.getHeight(extent);
  const finest = Math.max(...layers.map((layer) => layer.maxzoom));
  const maxZoom = isPoint ? POINT_ZOOM : finest + MAGNIFIED_LEVELS;
  const view = map.getView();
  map.updateSize();
  view.fit(extent, { maxZoom, padding: Array(4).fill(FIT_MARGIN) });
  // An archive has nothing to show far below its first level.
  const floors = layers.map((layer) => (layer.kind === "archive" ? layer.minzoom - 1 : 0));
  view.setZoom(Math.max(view.getZoom() ?? 0, Math.min(...floors)));
}

/**
 * Zooms to a layer unless enough of it is in view.
 * @param {Layer} layer
 */
export function reveal(layer) {
  if (!map) return;
  const [seen, extent] = [map.getView().calculateExtent(), extentOf(layer)];
  const isSpeck = ol.extent.getWidth(extent) < ol.extent.getWidth(seen) / 20;
  if (state.items.length < 2 || isSpeck || !ol.extent.intersects(seen, extent)) zoomTo(layer);
}

const zoomToAll = () => zoomTo(...visibleItems().map((item) => item.layer));

function graticule() {
  const label =
    (/** @type {string[]} */ [positive, negative]) =>
    (/** @type {number} */ degrees) => {
      const size = Number(Math.abs(degrees).toFixed(5));
      return `${size}°${size === 0 || size === 180 ? "" : degrees > 0 ? positive : negative}`;
    };
  const text = {
    font: "11px system-ui, sans-serif",
    fill: new ol.style.Fill({ color: "#76838f" }),
  };
  return new ol.layer.Graticule({
    strokeStyle: new ol.style.Stroke({ color: "rgba(120, 135, 150, 0.25)", width: 1 }),
    intervals: GRATICULE_DEGREES,
    targetSize: 140,
    showLabels: true,
    lonLabelFormatter: label(["E", "W"]),
    latLabelFormatter: label(["N", "S"]),
    lonLabelPosition: 1,
    latLabelPosition: 0,
    lonLabelStyle: new ol.style.Text({ ...text, textBaseline: "top", offsetY: 5 }),
    latLabelStyle: new ol.style.Text({ ...text, textAlign: "start", offsetX: 5, offsetY: -7 }),
  });
}

/** @param {import("ol/Map.js").default} map */
function drawItems(map) {
  const identity = (/** @type {Item} */ { layer }) =>
    `${state.grid} ${layer.kind === "archive" ? state.revision : ""}`;
  for (const [item, tiles] of drawn) {
    if (state.items.includes(item) && tiles.identity === identity(item)) continue;
    map.removeLayer(tiles.layer);
    drawn.delete(item);
  }
  state.items.forEach((item, index) => {
    let tiles = drawn.get(item);
    if (!tiles) {
      tiles = { ...tilesOf(item), identity: identity(item) };
      drawn.set(item, tiles);
      tiles.layer.on("prerender", ({ context }) => blend(item, context?.canvas));
      tiles.update();
      map.addLayer(tiles.layer);
    }
    tiles.layer.setVisible(item.visible);
    tiles.layer.setZIndex(index + 1);
  });
}

/**
 * The server blends a stack as CSS does, so the map looks like the stack's own tiles.
 * @param {Item} item
 * @param {HTMLCanvasElement | OffscreenCanvas | undefined} canvas
 */
function blend(item, canvas) {
  const holder = canvas instanceof HTMLCanvasElement && canvas.parentElement;
  if (holder) holder.style.mixBlendMode = styleOf(item).blend ?? "normal";
}

/** @param {import("ol/Map.js").default} map */
function followView(map) {
  /** What the map shows. The state differs after a change of URL or tile matrix set. */
  let shown = { grid: "", view: state.view };
  map.on("moveend", () => {
    const view = map.getView();
    const [lon, lat] = toDegrees(view.getCenter() ?? [0, 0]);
    shown.view = state.view = { zoom: view.getZoom() ?? 0, lon, lat };
    changed();
  });
  subscribe(() => {
    if (shown.grid === state.grid && shown.view === state.view) return;
    shown = { grid: state.grid, view: state.view };
    const { zoom, lon, lat } = state.view ?? { zoom: 2, lon: 0, lat: 20 };
    // Integer zoom levels show the server's pixels unscaled.
    const limits = { maxZoom: DEEPEST_ZOOM, constrainResolution: true, enableRotation: false };
    const projection = PROJECTIONS[state.grid];
    map.setView(
      new ol.View({ projection, center: project(lon, lat), zoom, multiWorld: true, ...limits }),
    );
    if (!state.view) zoomToAll();
  });
}

/** @param {import("ol/Map.js").default} map */
function addControls(map) {
  const zoomBy = (/** @type {number} */ levels) => () =>
    map.getView().animate({ zoom: (map.getView().getZoom() ?? 0) + levels, duration: 150 });
  fill(
    byId("zoom"),
    iconButton("plus", "Zoom in", zoomBy(1)),
    iconButton("minus", "Zoom out", zoomBy(-1)),
    iconButton("fit", "Zoom to all layers on the map", zoomToAll),
  );
  const grids = options([
    ["WebMercatorQuad", "Web Mercator"],
    ["WorldCRS84Quad", "Geographic"],
  ]);
  const grid = h("select", { ariaLabel: "Tile grid" }, ...grids);
  grid.onchange = () => {
    state.grid = /** @type {Grid} */ (grid.value);
    changed();
  };
  byId("map-footer").append(grid);
  subscribe(() => (grid.value = state.grid));
  const credits = () => [
    ...new Set(visibleItems().flatMap(({ layer }) => layer.attribution ?? [])),
  ];
  subscribe(onChange(credits, (all) => fill(byId("attribution"), all.join(" · "))));
}

export function createMap() {
  const target = byId("map");
  const created = new ol.Map({
    target,
    layers: [graticule()],
    controls: [new ol.control.ScaleLine({ target: byId("scale") })],
    interactions: ol.interaction.defaults.defaults({ onFocusOnly: false }),
  });
  map = created;
  created.on("loadstart", () => (target.ariaBusy = "true"));
  created.on("loadend", () => (target.ariaBusy = "false"));
  followView(created);
  subscribe(() => drawItems(created));
  subscribe(throttled(RESTYLE_MILLISECONDS, () => drawn.forEach((tiles) => tiles.update())));
  addControls(created);
  return created;
}
