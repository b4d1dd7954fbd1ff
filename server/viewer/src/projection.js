// Converts between degrees and the map's coordinates.

import { state } from "./state.js";

const MERCATOR_LIMIT = 85.05;
/** @type {Record<Grid, string>} */
export const PROJECTIONS = { WebMercatorQuad: "EPSG:3857", WorldCRS84Quad: "EPSG:4326" };

/**
 * @param {number} lon
 * @param {number} lat
 */
export function project(lon, lat) {
  const limit = state.grid === "WebMercatorQuad" ? MERCATOR_LIMIT : 90;
  return ol.proj.fromLonLat([lon, Math.max(-limit, Math.min(limit, lat))], PROJECTIONS[state.grid]);
}

/** @param {number[]} coordinate */
export const toDegrees = (coordinate) => ol.proj.toLonLat(coordinate, PROJECTIONS[state.grid]);

/** @param {Pick<Layer, "bounds">} layer */
export function extentOf({ bounds: [west, south, east, north] }) {
  return [...project(west, south), ...project(east < west ? east + 360 : east, north)];
}

/**
 * The same longitude, from -180 to 180.
 * @param {number} lon
 */
export const wrapped = (lon) => (Math.abs(lon) <= 180 ? lon : lon - 360 * Math.round(lon / 360));

/**
 * The copy of a point, of those that the repeating world has, that is nearest to the view's centre.
 * @param {number[]} coordinate
 * @param {import("ol/View.js").default} view
 */
export function nearestCopy([x, y], view) {
  const width = ol.extent.getWidth(view.getProjection().getExtent());
  return [x + width * Math.round(((view.getCenter()?.[0] ?? 0) - x) / width), y];
}
