// What one item has at a point: its values or its features, ready to show.

import { exactJson, request } from "./api.js";
import { bandLabel } from "./bands.js";
import { reason } from "./dialogs.js";
import { h } from "./dom.js";
import { hasValues, titleOf } from "./layers.js";
import { toQuery } from "./params.js";
import { pathOf, queryWith, state, styleOf } from "./state.js";
import { TERRAIN_SETTINGS } from "./terrain-style.js";
import { shortNumber, spoken, valueText } from "./text.js";
import { facts, hint } from "./widgets.js";

const MAX_FEATURES = 3;
/** The terrain products whose own values mean something. Under the others, only heights do. */
const MEASURED = ["slope", "aspect"];
const NO_TERRAIN = Object.fromEntries(["algorithm", ...TERRAIN_SETTINGS].map((name) => [name, ""]));

/**
 * The query that gives an item's own values, and not their shading.
 * @param {Item} item
 */
export function valuesQuery(item) {
  const { algorithm, bidx, bands, expression } = styleOf(item);
  /** @type {Params} */
  const band = bidx || bands || expression ? {} : { bidx: "1" };
  if (algorithm) return queryWith(item, { ...NO_TERRAIN, ...band });
  // A stack's members may be shaded by their own styles.
  return item.layer.kind === "stack" ? { ...item.query, algorithm: "" } : item.query;
}

/**
 * @param {AtPoint} found
 * @param {Layer | undefined} layer
 * @returns {[string, string][]}
 */
function bandRows({ values = [], band_names: names = [], ...meaning }, layer) {
  if (values.every((value) => value === null)) return [];
  return values.map((stored, at) => {
    const given = meaning.band_descriptions?.[at] ?? names[at];
    const band = layer?.bands?.find(({ index, name }) => [name, `b${index}`].includes(given));
    const isOnlyBand = layer?.bands?.length === 1 && given === "b1";
    const name = isOnlyBand
      ? "Value"
      : band
        ? bandLabel(band)
        : MEASURED.includes(given)
          ? spoken(given)
          : given;
    const [value, className] = [meaning.unscaled?.[at] ?? stored, meaning.classes?.[at]];
    const text = typeof value === "number" ? shortNumber(value) : valueText(value);
    const unit = value !== null && meaning.units?.[at];
    return [name, className ? `${className} (${text})` : unit ? `${text} ${unit}` : text];
  });
}

/**
 * @param {string} title
 * @param {Layer | undefined} layer
 * @param {AtPoint[]} answers
 * @returns {HTMLElement[]}
 */
function sections(title, layer, ...answers) {
  const [{ layers, features = [], more }] = answers;
  if (layers) {
    return Object.entries(layers).flatMap(([id, found]) => {
      const member = state.layers.get(id);
      return sections(member?.title ?? id, member, found);
    });
  }
  /** @type {HTMLElement[]} */
  const tables = features.map(({ id, properties }) => {
    const entries = Object.entries(properties ?? {});
    const shown = entries.length ? entries : [/** @type {const} */ (["Feature", id])];
    return facts(shown.map(([name, value]) => [name, valueText(value)]));
  });
  if (more) tables.push(hint(`and ${more.toLocaleString("en")} more`));
  const rows = answers.flatMap((found) => bandRows(found, layer));
  if (rows.length) tables.push(facts(rows));
  return tables.length ? [h("h3", {}, title), ...tables] : [];
}

/**
 * Nothing is returned only if the server says that nothing is there.
 * @param {Item} item
 * @param {number[]} point Longitude and latitude.
 */
export async function readingsOf(item, point) {
  const heading = h("h3", {}, titleOf(item));
  if (item.layer.kind === "archive") return [heading, hint("An archive has no values to read.")];
  if (!hasValues(item.layer)) return [heading, hint("You may see this layer, but not its values.")];
  const near = { zoom: `${Math.round(state.view?.zoom ?? 0)}`, limit: `${MAX_FEATURES}` };
  const ask = async (/** @type {Params} */ query) =>
    exactJson(await request(`${pathOf(item.key)}/point/${point}${toQuery({ ...query, ...near })}`));
  const queries = [
    valuesQuery(item),
    ...(MEASURED.includes(styleOf(item).algorithm) ? [item.query] : []),
  ];
  try {
    return sections(titleOf(item), item.layer, ...(await Promise.all(queries.map(ask))));
  } catch (error) {
    return [heading, h("p", { className: "fault reason" }, reason(error))];
  }
}
