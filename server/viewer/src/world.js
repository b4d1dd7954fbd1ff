// Land, borders and main places from Natural Earth, which show where a layer is.

import { request } from "./api.js";
import { project } from "./projection.js";

/** Beyond this zoom the outlines, which are true to a few kilometres, would mislead. */
export const LAST_OUTLINE_ZOOM = 8;
const LAST_PLACE_ZOOM = 11;
/** Natural Earth cuts land along the antimeridian and round the pole, where there is no coast. */
const isOnCut = (/** @type {number[]} */ [lon, lat]) => Math.abs(lon) >= 179.99 || lat < -85.5;

/** @type {Promise<ReturnType<typeof decoded>> | undefined} */
let loading;

/** @param {World} world */
function decoded({ units_per_degree: units, land, borders, places }) {
  const line = (/** @type {number[]} */ steps) => {
    let [x, y] = [0, 0];
    return Array.from({ length: steps.length / 2 }, (_, at) => {
      [x, y] = [x + steps[2 * at], y + steps[2 * at + 1]];
      return [x / units, y / units];
    });
  };
  return {
    land: land.map((rings) => rings.map(line)),
    borders: borders.map(line),
    places: places.map(([name, x, y, zoom]) => ({ name, lon: x / units, lat: y / units, zoom })),
  };
}

/** The world's shapes in degrees, fetched once. */
export const loadWorld = () =>
  (loading ??= request("/viewer/world.json").then(async (reply) => decoded(await reply.json())));

/** @param {number[][]} ring */
function coastsOf(ring) {
  const coasts = [[ring[0]]];
  ring.slice(1).forEach((vertex, before) => {
    if (isOnCut(vertex) && isOnCut(ring[before])) coasts.push([]);
    coasts[coasts.length - 1].push(vertex);
  });
  return coasts.filter((coast) => coast.length > 1);
}

/**
 * A colour of the page's theme.
 * @param {string} name
 */
const themed = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

/**
 * The map layers of the world, in the present projection and theme. `outlines` may lie over other
 * layers, and has the places too.
 */
export async function worldLayers() {
  const { land, borders, places } = await loadWorld();
  const { Circle, Fill, Stroke, Style, Text } = ol.style;
  const projected = (/** @type {number[][]} */ line) => line.map(([lon, lat]) => project(lon, lat));
  /** @type {(lines: number[][][], look: object) => import("ol/Feature.js").default[]} */
  const stroked = (lines, look) => {
    const style = new Style({ stroke: new Stroke(look) });
    return lines.map(
      (line) => new ol.Feature({ geometry: new ol.geom.LineString(projected(line)), style }),
    );
  };
  const [ink, halo] = [
    new Fill({ color: themed("place") }),
    new Stroke({ color: themed("land"), width: 2.5 }),
  ];
  const image = new Circle({ radius: 2, fill: ink, declutterMode: "declutter" });
  const lettering = { font: "11px system-ui, sans-serif", fill: ink, stroke: halo, offsetY: -9 };
  const points = places.map(({ name, lon, lat, zoom }, rank) => {
    const text = new Text({ ...lettering, text: name, padding: [4, 8, 4, 8] });
    const geometry = new ol.geom.Point(project(lon, lat));
    return new ol.Feature({ geometry, style: new Style({ image, text }), zoom, rank });
  });
  const lines = [
    ...stroked(land.flat().flatMap(coastsOf), { color: themed("coast"), width: 0.8 }),
    ...stroked(borders, { color: themed("border"), width: 0.8 }),
  ];
  const polygons = land.map((rings) => new ol.Feature(new ol.geom.Polygon(rings.map(projected))));
  const tileResolution = (2 * project(180, 0)[0]) / 256;
  return {
    land: new ol.layer.Vector({
      className: "land",
      source: new ol.source.Vector({ features: polygons }),
      style: new Style({ fill: new Fill({ color: themed("land") }) }),
      background: themed("sea"),
      maxZoom: LAST_OUTLINE_ZOOM + 0.5,
    }),
    outlines: new ol.layer.Vector({
      className: "outlines",
      source: new ol.source.Vector({ features: [...lines, ...points] }),
      style(feature, resolution) {
        const zoom = Math.round(Math.log2(tileResolution / resolution));
        const first = feature.get("zoom");
        const isShown = first ? zoom >= first : zoom <= LAST_OUTLINE_ZOOM;
        return isShown ? feature.get("style") : undefined;
      },
      // Of two names that collide, the one that is drawn first stays.
      renderOrder: (a, b) => (a.get("rank") ?? -1) - (b.get("rank") ?? -1),
      declutter: true,
      maxZoom: LAST_PLACE_ZOOM + 0.5,
    }),
  };
}
