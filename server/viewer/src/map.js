// The map and its view.

import { byId, fill, h } from "./dom.js";
import { extentOf, project, PROJECTIONS, toDegrees, wrapped } from "./projection.js";
import { changed, state, subscribe, visibleItems } from "./state.js";
import { swipeButton } from "./swipe.js";
import { iconButton, options } from "./widgets.js";

const DEEPEST_ZOOM = 25;
const POINT_ZOOM = 14;
/** How far a small raster is enlarged to fill the map. */
const MAGNIFIED_LEVELS = 3;
const FIT_MARGIN = 8;
const FEATURE_MARGIN = 40;
const HIGHLIGHT = {
  "stroke-color": "#ffd400",
  "stroke-width": 3,
  "circle-radius": 9,
  "circle-stroke-color": "#ffd400",
  "circle-stroke-width": 3,
};

/** @type {import("ol/Map.js").default | undefined} */
let map;
/** @type {import("ol/layer/Vector.js").default | undefined} */
let highlighted;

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

/** The map's extent in its own CRS, and its size in pixels. */
export function viewWindow() {
  const size = map?.getSize()?.map(Math.round);
  return (
    map && size && { extent: map.getView().calculateExtent(), size, crs: PROJECTIONS[state.grid] }
  );
}

/** The bounding box of the view in degrees. West exceeds east across the antimeridian. */
export function viewBounds() {
  const window = viewWindow();
  if (!window) return [-180, -90, 180, 90];
  const [west, south, east, north] = ol.proj.transformExtent(
    window.extent,
    window.crs,
    "EPSG:4326",
  );
  const [from, to] = east - west >= 360 ? [-180, 180] : [west, east].map(wrapped);
  return [from, Math.max(south, -90), to, Math.min(north, 90)].map((edge) =>
    Number(edge.toFixed(7)),
  );
}

/**
 * Outlines a feature and zooms to it, or removes the outline.
 * @param {object | undefined} geojson A geometry.
 */
export function highlight(geojson) {
  highlighted?.setMap(null);
  if (!map || !geojson) return;
  const geometry = new ol.format.GeoJSON().readGeometry(geojson, {
    featureProjection: PROJECTIONS[state.grid],
  });
  if (!geometry) return;
  const source = new ol.source.Vector({ features: [new ol.Feature(geometry)] });
  highlighted = new ol.layer.Vector({ source, style: HIGHLIGHT, map });
  const [view, extent] = [map.getView(), geometry.getExtent()];
  const isPoint = !ol.extent.getWidth(extent) && !ol.extent.getHeight(extent);
  const maxZoom = isPoint ? view.getZoom() : undefined;
  view.fit(extent, { maxZoom, padding: Array(4).fill(FEATURE_MARGIN) });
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
    highlight(undefined);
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
    swipeButton(),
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
}

export function createMap() {
  const target = byId("map");
  const created = new ol.Map({
    target,
    controls: [new ol.control.ScaleLine({ target: byId("scale") })],
    interactions: ol.interaction.defaults.defaults({ onFocusOnly: false }),
  });
  map = created;
  created.on("loadstart", () => (target.ariaBusy = "true"));
  created.on("loadend", () => (target.ariaBusy = "false"));
  followView(created);
  addControls(created);
  return created;
}
