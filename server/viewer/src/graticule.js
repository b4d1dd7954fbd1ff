// Meridians and parallels under the layers, and their degrees over them. OpenLayers' own graticule
// has both in one layer, and loses its labels across the antimeridian.

import { svg } from "./dom.js";
import { project, toDegrees, wrapped } from "./projection.js";

/** @typedef {import("ol/Map.js").FrameState} Frame */

const INTERVALS = [1e-6, 1e-5, 1e-4, 0.001, 0.01, 0.1, 1]
  .flatMap((unit) => [unit, 2 * unit, 5 * unit])
  .concat(10, 20, 30, 45, 90);
const MIN_SPACING_PIXELS = 110;

/**
 * @param {number} value
 * @param {string} hemispheres The letters for positive and for negative values.
 */
function degreesText(value, hemispheres) {
  const size = Number(Math.abs(value).toFixed(6));
  return `${size}°${size % 180 ? hemispheres[value > 0 ? 0 : 1] : ""}`;
}

/**
 * The lines in view, each with its pixel and its label. Both projections keep them straight.
 * @param {Frame} frame
 */
function linesIn({ size: [width, height], viewState: { center, resolution } }) {
  const pixelsPerDegree = project(1, 0)[0] / resolution;
  const interval = INTERVALS.find((step) => step * pixelsPerDegree >= MIN_SPACING_PIXELS) ?? 90;
  const multiples = (/** @type {number} */ low, /** @type {number} */ high) => {
    const first = Math.ceil(low / interval);
    const length = Math.floor(high / interval) - first + 1;
    return Array.from({ length }, (_, at) => (first + at) * interval);
  };
  const [left, top] = [center[0] / resolution - width / 2, center[1] / resolution + height / 2];
  const latitude = (/** @type {number} */ pixel) => toDegrees([0, (top - pixel) * resolution])[1];
  return {
    meridians: multiples(left / pixelsPerDegree, (left + width) / pixelsPerDegree).map((lon) => ({
      x: Math.round(lon * pixelsPerDegree - left) + 0.5,
      text: degreesText(wrapped(lon), "EW"),
    })),
    parallels: multiples(Math.max(latitude(height), -85), Math.min(latitude(0), 85)).map((lat) => ({
      y: Math.round(top - project(0, lat)[1] / resolution) + 0.5,
      text: degreesText(lat, "NS"),
    })),
  };
}

/**
 * @param {string} className
 * @param {(lines: ReturnType<typeof linesIn>) => Element[]} draw
 */
function layerOf(className, draw) {
  const picture = svg("svg", { class: `graticule ${className}`, "aria-hidden": "true" });
  const holder = document.createElement("div");
  holder.append(picture);
  return new ol.layer.Layer({
    render(frame) {
      picture.replaceChildren(...draw(linesIn(frame)));
      return holder;
    },
  });
}

export function graticuleLayers() {
  /** @type {(text: string, position: Record<string, number | string>) => Element} */
  const label = (text, position) => svg("text", position, document.createTextNode(text));
  return {
    lines: layerOf("lines", ({ meridians, parallels }) => [
      ...meridians.map(({ x }) => svg("line", { x1: x, x2: x, y2: "100%" })),
      ...parallels.map(({ y }) => svg("line", { y1: y, y2: y, x2: "100%" })),
    ]),
    labels: layerOf("degrees", ({ meridians, parallels }) => [
      ...meridians.map(({ x, text }) => label(text, { x, y: 15, "text-anchor": "middle" })),
      ...parallels.map(({ y, text }) => label(text, { x: 5, y: y - 4 })),
    ]),
  };
}
