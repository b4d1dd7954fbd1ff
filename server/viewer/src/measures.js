// What the server says of a style: its legend, and the statistics of the values that it shows.

import { request } from "./api.js";
import { channelsOf } from "./bands.js";
import { fieldsOf, hasValues, isNumeric, uncut } from "./layers.js";
import { picked, toQuery } from "./params.js";
import { pathOf, queryWith, state, styleOf } from "./state.js";

const MAX_KEPT = 200;
/** Plenty for a histogram, and quick on a large layer. */
const SAMPLED_SIDE = "1024";
/** Integers count as classes if there are few of them, within a short span. */
const [MAX_CLASSES, MAX_CLASS_SPAN] = [16, 255];
const FINE_BINS = 999;
/** Settings that change no legend. Leaving them out saves a request for each step of a slider. */
const NOT_IN_LEGENDS = /^(opacity|blend|algorithm_params|z_exaggeration|label.*)$/;

/** @typedef {{key: string, query: Params}} Measure A layer, and the parameters of some values. */

/** @type {Map<string, Promise<any>>} */
const kept = new Map();

/**
 * Fetches JSON once for each revision of the layers.
 * @param {string} path
 */
function readOnce(path) {
  const identity = `${state.revision}${path}`;
  const reply = kept.get(identity) ?? request(path).then((reply) => reply.json());
  kept.set(identity, reply);
  reply.catch(() => kept.delete(identity));
  if (kept.size > MAX_KEPT) kept.delete([...kept.keys()][0]);
  return reply;
}

/**
 * @param {Item} item
 * @param {Params} [changes] To the item's style.
 */
export function legendPath(item, changes = {}) {
  const query = Object.entries(queryWith(item, changes));
  // All dates share one scale, unless they are combined.
  const hasDate = Boolean(styleOf(item).pixel_selection);
  const needed = query.filter(
    ([name]) => !NOT_IN_LEGENDS.test(name) && (hasDate || name !== "datetime"),
  );
  return `${pathOf(item.key)}/legend.json${toQuery(Object.fromEntries(needed))}`;
}

/**
 * @param {Item} item
 * @param {Params} [changes] To the item's style.
 * @returns {Promise<Legend>}
 */
export const legendOf = (item, changes) => readOnce(legendPath(item, changes));

/**
 * @param {Measure} measure
 * @param {number} [bins]
 * @returns {Promise<Statistics>}
 */
export async function statisticsOf({ key, query }, bins = 56) {
  const sampling = { histogram_bins: `${bins}`, max_size: SAMPLED_SIDE };
  const all = await readOnce(`${pathOf(key)}/statistics${toQuery({ ...query, ...sampling })}`);
  return Object.values(all)[0];
}

/**
 * An overlay is coloured by the whole of the side that has the field.
 * @param {Layer} layer
 * @param {string} name
 * @returns {Measure}
 */
function fieldMeasure({ id, left, right }, name) {
  if (!left || !right) return { key: id, query: { attribute: name } };
  const has = (/** @type {string} */ side) =>
    state.layers.get(side)?.fields?.some((field) => field.name === name);
  const side = [left, right].find(has);
  if (side) return { key: side, query: { attribute: name } };
  return { key: name.endsWith("_1") ? left : right, query: { attribute: name.slice(0, -2) } };
}

/**
 * For each channel of an item's image, what gives the statistics of its values. Slopes and sums
 * have none, since they are known only as they are drawn.
 * @param {Item} item
 * @returns {(Measure | undefined)[]}
 */
export function measuresOf(item) {
  const [{ layer }, style] = [item, styleOf(item)];
  const isReadable = hasValues(layer);
  if (layer.bands) {
    const isDerived =
      ["hillshade", "slope", "aspect"].includes(style.algorithm) ||
      ["count", "stdev"].includes(style.pixel_selection);
    const reading = picked(style, ["nodata", "alpha", "unscale", "variable", "sel", "mask"]);
    // A clipped raster is coloured as the whole one is.
    const measure = (/** @type {Params} */ values) =>
      isReadable && !isDerived
        ? { key: uncut(layer).id, query: { ...values, ...reading } }
        : undefined;
    return channelsOf(item).slice(0, 3).map(measure);
  }
  const hasNumbers = isNumeric(fieldsOf(item).find(({ name }) => name === style.attribute));
  if (["count", "sum"].includes(style.merge) || (style.merge && !hasNumbers)) return [undefined];
  return hasNumbers ? [isReadable ? fieldMeasure(layer, style.attribute) : undefined] : [];
}

/**
 * The ranges that an item's colours span, in the values that `rescale` takes. It is empty for a
 * palette or for classes.
 * @param {Item} item
 * @param {Params} [changes] To the item's style.
 * @returns {Promise<Pair[]>}
 */
export async function rangesOf(item, changes = {}) {
  const styled = { ...item, query: queryWith(item, changes) };
  const [legend, style] = [await legendOf(styled), styleOf(styled)];
  const isStored = !style.algorithm && !style.unscale && style.pixel_selection !== "count";
  return (legend.parts ?? [legend]).flatMap(({ ramp }, channel) => {
    if (!ramp) return [];
    const index = item.layer.bands && isStored && channelsOf(styled)[channel]?.bidx;
    const { scale = 1, offset = 0 } = item.layer.bands?.[Number(index) - 1] ?? {};
    const shift = style.pixel_selection === "stdev" ? 0 : offset;
    return [[(ramp.min - shift) / scale, (ramp.max - shift) / scale]];
  });
}

/**
 * The distinct values, if all are whole numbers within a short span. A field or a band of reals may
 * hold such numbers too, so they are found in a histogram that has several bins for each.
 * @param {Measure} measure
 */
async function wholeNumbers(measure) {
  const { min, max } = await statisticsOf(measure);
  if (min === null) return [];
  if (![min, max].every(Number.isInteger) || max - min > MAX_CLASS_SPAN) return undefined;
  const binsEach = Math.floor(FINE_BINS / Math.max(max - min, 1));
  const [counts] = (await statisticsOf(measure, binsEach * (max - min) + 1)).histogram;
  const values = counts.flatMap((count, bin) => (count ? [min + bin / binsEach] : []));
  return values.every(Number.isInteger) ? values : undefined;
}

/**
 * The values that an item shows, if they are a few whole numbers and so most likely classes.
 * @param {Item} item
 * @param {string} [filter] Chooses among a vector layer's features.
 */
export async function wholeValuesOf(item, filter) {
  const [{ layer }, style, [measure, ...others]] = [item, styleOf(item), measuresOf(item)];
  const band = layer.bands?.[Number(measure?.query.bidx) - 1];
  const isScaled = band && (band.scale !== 1 || band.offset !== 0);
  const isComputed = style.algorithm || style.merge === "mean" || style.pixel_selection;
  // Statistics are of one date, and another may have other values.
  if (!measure || others.length || isScaled || isComputed || uncut(layer).interval)
    return undefined;
  const all = await wholeNumbers(measure);
  // Values that do not repeat are quantities, however few there are.
  const repeats = all && (await statisticsOf(measure)).count >= 2 * all.length;
  if (!repeats || !all.length || all.length > MAX_CLASSES) return undefined;
  if (!filter || layer.kind !== "vector") return all;
  return wholeNumbers({ ...measure, query: { ...measure.query, filter } });
}
