// An item as a layer of OpenLayers. Tiles come by `fetch`, which can send a token and read an error.

import { request, Unreachable } from "./api.js";
import { reason } from "./dialogs.js";
import { isVectorArchive } from "./layers.js";
import { toQuery } from "./params.js";
import { PROJECTIONS } from "./projection.js";
import { changed, pathOf, refreshOnReturn, state } from "./state.js";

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
/** How many frames of an animation may wait to be shown. */
const PREPARED_FRAMES = 3;

/**
 * @typedef {object} Tiles
 * @property {import("ol/layer/Layer.js").default} layer
 * @property {() => void} update Follows the item's style.
 * @property {(query: Params, view: import("ol/View.js").default) => Promise<unknown>} [prepare]
 *   Fetches the tiles of a view ahead of a change of style.
 */

/** @typedef {(error: unknown) => void} OnResult Gets why a tile failed, or `undefined` on a new start. */

/** @param {Grid} grid */
function tileGrid(grid) {
  if (grid === "WebMercatorQuad") return ol.tilegrid.createXYZ({ maxZoom: DEEPEST_ZOOM });
  const levels = { length: DEEPEST_ZOOM };
  const resolutions = Array.from(levels, (_, zoom) => 180 / TILE_SIDE / 2 ** zoom);
  return new ol.tilegrid.TileGrid({ extent: [-180, -90, 180, 90], resolutions });
}

/** Each layer needs a class of its own to get a canvas of its own, which CSS can blend. */
let created = 0;

/**
 * @param {Item} item
 * @param {(error: string | undefined) => void} [onError] Is told whenever `item.error` changes.
 * @returns {Tiles}
 */
export function tilesOf(item, onError = changed) {
  const className = `tiles tiles-${(created += 1)}`;
  /** @type {OnResult} */
  const onResult = (failure) => {
    if (failure instanceof Unreachable) refreshOnReturn();
    const error = failure === undefined ? undefined : reason(failure);
    if (item.error !== error) onError((item.error = error));
  };
  item.error = undefined;
  return (item.layer.kind === "archive" ? stored : rendered)(item, className, onResult);
}

/**
 * @param {Item} item
 * @param {string} className
 * @param {OnResult} onResult
 * @returns {Tiles}
 */
function rendered(item, className, onResult) {
  const { grid } = state;
  const [scale, matrices] = [devicePixelRatio > 1.25 ? 2 : 1, tileGrid(grid)];
  /** @type {Map<string, Promise<ImageBitmap>>} Tiles that were fetched ahead, by revision and path. */
  const prepared = new Map();
  /** @type {(coordinate: number[], query: string) => string} */
  const tilePath = (coordinate, query) =>
    `${pathOf(item.key)}/tiles/${grid}/${coordinate.join("/")}${scale > 1 ? "@2x" : ""}.png${query}`;
  /** @type {(path: string, signal?: AbortSignal) => Promise<ImageBitmap>} */
  const load = async (path, signal) =>
    createImageBitmap(await (await request(path, { signal })).blob());

  /** @type {Tiles["prepare"]} */
  const prepare = (query, view) => {
    const zoom = matrices.getZForResolution(view.getResolution() ?? 1);
    const { maxX, maxY } = matrices.getFullTileRange(zoom) ?? { maxX: 0, maxY: 0 };
    /** @type {Promise<ImageBitmap>[]} */
    const frame = [];
    matrices.forEachTileCoord(view.calculateExtent(), zoom, ([z, x, y]) => {
      if (y < 0 || y > maxY) return;
      const path = tilePath([z, x - (maxX + 1) * Math.floor(x / (maxX + 1)), y], toQuery(query));
      const tile = prepared.get(state.revision + path) ?? load(path);
      prepared.set(state.revision + path, tile);
      frame.push(tile);
    });
    [...prepared.keys()]
      .slice(0, -PREPARED_FRAMES * frame.length)
      .forEach((old) => prepared.delete(old));
    return Promise.allSettled(frame);
  };

  // A source whose key changes shows its old tiles until the new ones arrive.
  class Source extends ol.source.ImageTile {
    follow() {
      const query = toQuery(item.query);
      const key = `${state.revision}${query}`;
      if (key === this.getKey()) return;
      this.setLoader(async (z, x, y, { signal }) => {
        const path = tilePath([z, x, y], query);
        try {
          return await (prepared.get(state.revision + path) ?? load(path, signal));
        } catch (error) {
          if (key === this.getKey() && !signal?.aborted) onResult(error);
          throw error;
        }
      });
      this.setKey(key);
      this.setState("ready");
      onResult(undefined);
    }
  }

  const source = new Source({
    projection: PROJECTIONS[grid],
    tileGrid: matrices,
    tileSize: TILE_SIDE * scale,
    // Translucent tiles would darken while old and new lie on each other.
    transition: 0,
  });
  return {
    layer: new ol.layer.Tile({ className, source }),
    update: () => source.follow(),
    prepare,
  };
}

/**
 * @param {Item} item
 * @param {string} className
 * @param {OnResult} onResult
 * @returns {Tiles}
 */
function stored(item, className, onResult) {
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
      onResult(error);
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
