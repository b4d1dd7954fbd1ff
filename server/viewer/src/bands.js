// A raster's bands by name, and the usual combinations of them.

import { quotedName } from "./layers.js";
import { styleOf } from "./state.js";

/** @type {Record<string, RegExp>} The usual names of the bands that are not colours. */
const ROLES = {
  nir: /^(nir|nir08|(near[ _-]?)?infrared)$/i,
  swir: /^(swir(16|1)?|swir_1)$/i,
};
/** @type {Record<string, Record<string, string> | undefined>} Satellites' codes, by red's code. */
const CODES = { B04: { nir: "B08", swir: "B11" }, SR_B4: { nir: "SR_B5", swir: "SR_B6" } };
/** @type {Record<string, string | undefined>} Clouds and their shadows, by quality band. */
const CLOUD_MASKS = {
  scl: "scl in (3,8,9,10)",
  qa_pixel: "qa_pixel & 30",
  fmask: "fmask & 14",
};

/** @param {Band} band */
const namesOf = ({ name, aliases = [], colorinterp }) => [name, ...aliases, colorinterp];

/**
 * @param {Layer} layer
 * @param {string} name
 */
const bandNamed = ({ bands = [] }, name) =>
  bands.find((band) => namesOf(band).some((known) => known.toLowerCase() === name.toLowerCase()));

/**
 * What a band is called in lists: its name and its common name, or else its number.
 * @param {Band} band
 */
export function bandLabel({ index, name, aliases = [], colorinterp }) {
  const common = aliases.find((alias) => alias.toLowerCase() !== name.toLowerCase());
  const names = [name === `b${index}` ? [] : name, common ?? []].flat();
  if (names.length) return names.length > 1 ? `${names[0]} (${names[1]})` : names[0];
  return /^(red|green|blue|alpha)$/.test(colorinterp) ? colorinterp : `Band ${index}`;
}

/**
 * The bands that the server shows by default.
 * @param {Layer} layer
 */
export function usualBands({ bands = [] }) {
  const marked = ["red", "green", "blue"].flatMap(
    (colour) => bands.find((band) => band.colorinterp === colour) ?? [],
  );
  const others = bands.filter((band) => band.colorinterp !== "alpha");
  const isSingle = others.length < 3 || others[0].colorinterp === "palette";
  const shown = marked.length === 3 ? marked : others.slice(0, isSingle ? 1 : 3);
  return shown.map((band) => `${band.index}`);
}

/**
 * For each channel of a raster's image, the parameters that give its values.
 * @param {Item} item
 * @returns {Params[]}
 */
export function channelsOf(item) {
  const { expression, bands, bidx, algorithm } = styleOf(item);
  const parts = expression?.split(";").filter((part) => part.trim());
  if (parts) return parts.map((part) => ({ expression: part }));
  const named = bands?.split(",").map((name) => {
    const band = bandNamed(item.layer, name.trim());
    return /** @type {Params} */ (band ? { bidx: `${band.index}` } : { bands: name.trim() });
  });
  const usual = algorithm ? ["1"] : usualBands(item.layer);
  return named ?? (bidx?.split(",") ?? usual).map((band) => ({ bidx: band.trim() }));
}

/**
 * The combinations that a layer has the bands for, each with its name and its parameters.
 * @param {Layer} layer
 * @returns {[string, Params][]}
 */
export function presetsOf(layer) {
  const [red, green, blue] = ["red", "green", "blue"].map((name) => bandNamed(layer, name));
  const [nir, swir] = Object.entries(ROLES).map(
    ([role, pattern]) =>
      layer.bands?.find((band) => namesOf(band).some((name) => pattern.test(name))) ??
      bandNamed(layer, CODES[red?.name ?? ""]?.[role] ?? role),
  );
  /** @type {(...bands: (Band | undefined)[]) => Params | undefined} */
  const composite = (...bands) =>
    bands.every(Boolean) ? { bidx: bands.map((band) => band?.index).join() } : undefined;
  /** @type {(high: Band | undefined, low: Band | undefined, ramp: string) => Params | undefined} */
  const index = (high, low, ramp) => {
    if (!high || !low) return undefined;
    const [a, b] = [high, low].map(({ name }) => quotedName(name));
    // A ratio of stored values is wrong unless the bands have one scale and no offset.
    const needsScaling = high.offset !== 0 || low.offset !== 0 || high.scale !== low.scale;
    const look = { rescale: "-1,1", colormap_name: ramp, ...(needsScaling && { unscale: "true" }) };
    return { expression: `(${a}-${b})/(${a}+${b})`, ...look };
  };
  const all = Object.entries({
    "True colour": composite(red, green, blue),
    Infrared: composite(nir, red, green),
    "Short-wave": composite(swir, nir, red),
    NDVI: index(nir, red, "rdylgn"),
    NDWI: index(green, nir, "brbg"),
  });
  return all.flatMap(([name, params]) => (params ? [[name, params]] : []));
}

/**
 * The condition that finds clouds in a layer's quality band, if it has a well-known one.
 * @param {Layer} layer
 */
export const cloudMask = (layer) =>
  Object.entries(CLOUD_MASKS).find(([band]) => bandNamed(layer, band))?.[1];
