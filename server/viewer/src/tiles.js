// An item as a layer of OpenLayers. Tiles come by `fetch`, which can send a token and read an error.

import { request } from "./api.js";
import { reason } from "./dialogs.js";
import { isVectorArchive } from "./layers.js";
import { toQuery } from "./params.js";
import { changed, pathOf, state } from "./state.js";

const TILE_SIDE = 256;
const DEEPEST_ZOOM = 26;
/** Levels below an archive's first at which that level is still shown, shrunk. */
const SHRUNK_LEVELS = 2;
/** Stored vector tiles look as the server draws features by default. */
const VECTOR_STYLE = {
  "fill-color": "rgba(74, 144, 217, 0.51)",
  "stroke-color": "#1c5496",
  "stroke-width": 1,
  "circle-radius": 4,
  "circle-fill-color": "#e25834",
  "circle-stroke-color": "#ffffff",
};
/** @type {Record<Grid, string>} */
export const PROJECTIONS = { WebMercatorQuad: "EPSG:3857", WorldCRS84Quad: "EPSG:4326" };

/**
 * @typedef {object} Tiles
 * @property {import("ol/layer/Layer.js").default} layer
 * @property {() => void} update Follows the item's style.
 */

/** @param {Grid} grid */
function tileGrid(grid) {
  if (grid === "WebMercatorQuad") return ol.tilegrid.createXYZ({ maxZoom: DEEPEST_ZOOM });
  const levels = { length: DEEPEST_ZOOM };
  const resolutions = Array.from(levels, (_, zoom) => 180 / TILE_SIDE / 2 ** zoom);
  return new ol.tilegrid.TileGrid({ extent: [-180, -90, 180, 90], resolutions });
}

/**
 * @param {Item} item
 * @param {string | undefined} error
 */
function setError(item, error) {
  if (item.error === error) return;
  item.error = error;
  changed();
}

/** Each layer needs a class of its own to get a canvas of its own, which CSS can blend. */
let created = 0;

/**
 * @param {Item} item
 * @returns {Tiles}
 */
export function tilesOf(item) {
  const className = `tiles tiles-${(created += 1)}`;
  item.error = undefined;
  return item.layer.kind === "archive" ? stored(item, className) : rendered(item, className);
}

/**
 * @param {Item} item
 * @param {string} className
 * @returns {Tiles}
 */
function rendered(item, className) {
  const { grid } = state;
  const scale = devicePixelRatio > 1.25 ? 2 : 1;
  const path = `${pathOf(item.key)}/tiles/${grid}`;

  // A source whose key changes shows its old tiles until the new ones arrive.
  class Source extends ol.source.ImageTile {
    follow() {
      const query = toQuery(item.query);
      const key = `${state.revision}${query}`;
      if (key === this.getKey()) return;
      this.setLoader(async (z, x, y, { signal }) => {
        try {
          const tile = `${path}/${z}/${x}/${y}${scale > 1 ? "@2x" : ""}.png${query}`;
          return await createImageBitmap(await (await request(tile, { signal })).blob());
        } catch (error) {
          if (key === this.getKey() && !signal?.aborted) setError(item, reason(error));
          throw error;
        }
      });
      this.setKey(key);
      this.setState("ready");
      setError(item, undefined);
    }
  }

  const source = new Source({
    projection: PROJECTIONS[grid],
    tileGrid: tileGrid(grid),
    tileSize: TILE_SIDE * scale,
    // Translucent tiles would darken while old and new lie on each other.
    transition: 0,
  });
  return { layer: new ol.layer.Tile({ className, source }), update: () => source.follow() };
}

/**
 * @param {Item} item
 * @param {string} className
 * @returns {Tiles}
 */
function stored(item, className) {
  const { minzoom: minZoom, maxzoom: maxZoom, format } = item.layer;
  /**
   * A tile's bytes, or nothing if it is empty or fails.
   * @param {number[]} place
   */
  const load = async (place) => {
    try {
      const reply = await request(`${pathOf(item.key)}/tiles/${place.join("/")}.${format}`);
      const tile = await reply.blob();
      return tile.size ? tile : undefined;
    } catch (error) {
      setError(item, reason(error));
      return undefined;
    }
  };
  const options = { className, minZoom: minZoom - SHRUNK_LEVELS - 0.5 };
  const levels = { tileGrid: ol.tilegrid.createXYZ({ minZoom, maxZoom }) };
  if (format === "tif") {
    item.error = "Its tiles are TIFF, which browsers cannot show. Its addresses work.";
    return { layer: new ol.layer.Tile(options), update() {} };
  }
  if (!isVectorArchive(item.layer)) {
    const loader = async (/** @type {number[]} */ ...[z, x, y]) =>
      createImageBitmap((await load([z, x, y])) ?? new ImageData(TILE_SIDE, TILE_SIDE), {
        resizeWidth: TILE_SIDE,
        resizeHeight: TILE_SIDE,
      });
    const source = new ol.source.ImageTile({ ...levels, loader: (z, x, y) => loader(z, x, y) });
    return { layer: new ol.layer.Tile({ ...options, source }), update() {} };
  }
  const reader = new ol.format.MVT();
  const source = new ol.source.VectorTile({
    ...levels,
    url: "{z}/{x}/{y}",
    tileLoadFunction(loading, place) {
      const tile =
        /** @type {import("ol/VectorTile.js").default<import("ol/Feature.js").FeatureLike>} */ (
          loading
        );
      tile.setLoader(async (extent, _, featureProjection) => {
        const bytes = await (await load(place.split("/").map(Number)))?.arrayBuffer();
        const features = bytes ? reader.readFeatures(bytes, { extent, featureProjection }) : [];
        tile.setFeatures(features);
        return features;
      });
    },
  });
  return {
    layer: new ol.layer.VectorTile({ ...options, source, style: VECTOR_STYLE }),
    update() {},
  };
}
