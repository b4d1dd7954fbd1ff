// The controls of a vector layer, or of an overlay of two.

import { colourField, colourMap } from "./colours.js";
import { state } from "./state.js";
import { stretch } from "./stretch.js";
import { folded, group, row } from "./widgets.js";

/** @typedef {import("./form.js").Form} Form */
/** @typedef {import("./widgets.js").Options} Options */

const COLOURS = ["rescale", "colormap_name", "colormap"];
const DRAWING = ["fill_color", "stroke_color", "stroke_width", "radius"];
/** @type {Options} */
const MERGES = [
  ["", "Shapes"],
  ["count", "Pixels: count of features"],
  ["sum", "Pixels: sum"],
  ["mean", "Pixels: mean"],
  ["min", "Pixels: minimum"],
  ["max", "Pixels: maximum"],
  ["first", "Pixels: first feature"],
  ["last", "Pixels: last feature"],
];

/** @param {Field | undefined} field */
const isNumber = (field) => Boolean(field && !["text", "boolean"].includes(field.type));

/** @param {Form} form */
function fieldsOf(form) {
  const { layer } = form.item;
  // Such a join returns the left features as they are.
  const isLeftOnly = ["matched", "unmatched"].includes(form.get("keep"));
  return (isLeftOnly ? state.layers.get(layer.left ?? "") : layer)?.fields ?? [];
}

/**
 * The path of a field's statistics. An overlay is coloured by the whole of the side that has
 * the field, which also avoids computing the overlay.
 * @param {Layer} layer
 * @param {string} name
 */
function origin({ id, left, right }, name) {
  if (!left || !right) return { key: id, query: { attribute: name } };
  const has = (/** @type {string} */ side) =>
    state.layers.get(side)?.fields?.some((field) => field.name === name);
  const side = [left, right].find(has);
  if (side) return { key: side, query: { attribute: name } };
  return { key: name.endsWith("_1") ? left : right, query: { attribute: name.slice(0, -2) } };
}

/**
 * @param {Form} form
 * @returns {import("./stretch.js").Channel[]}
 */
function stretchedChannels(form) {
  const [merge, name] = [form.get("merge"), form.get("attribute")];
  const ramp = merge ? "gray" : "viridis";
  const hasNumbers = isNumber(fieldsOf(form).find((field) => field.name === name));
  if (merge === "count") return [{ name: "", ramp, usual: [0, 10] }];
  if (merge === "sum" || (merge && !hasNumbers)) return [{ name: "", ramp }];
  return hasNumbers ? [{ name: "", ramp, measure: origin(form.item.layer, name) }] : [];
}

/** @param {Form} form */
function shapeControls(form) {
  const { geometry_types: types, left = "", right = "" } = form.item.layer;
  // An overlay may have the shapes of either side, and polygons from a buffer.
  const sides = [left, right].flatMap((id) => state.layers.get(id)?.geometry_types ?? []);
  const kinds = (types ?? [...sides, "Polygon"]).join();
  const [hasPoints, hasAreas] = [/Point|Collection/.test(kinds), /Polygon|Collection/.test(kinds)];
  const isFilled = hasPoints || hasAreas;
  const isLines = !isFilled;
  /** @type {(label: string, name: string, usual: number, max: number) => HTMLElement} */
  const size = (label, name, usual, max) =>
    form.slider(
      label,
      { min: 0, max, step: 0.25, unit: " px" },
      () => Number(form.get(name) || usual),
      (value) => form.set({ [name]: `${value}` }),
    );
  const fill = colourField(form, "Fill colour", "fill_color", hasAreas ? "4a90d9" : "e25834");
  const strokeLabel = isLines ? "Line" : "Outline";
  const usualStroke = hasAreas || isLines ? "1c5496" : "ffffff";
  const stroke = colourField(form, `${strokeLabel} colour`, "stroke_color", usualStroke);
  const isPlain = () => !form.get("attribute");
  return group(
    "Shapes",
    isLines ? form.when(isPlain, stroke) : row(form.when(isPlain, fill), stroke),
    size(`${strokeLabel} width`, "stroke_width", isLines ? 1.5 : 1, 12),
    hasPoints && size("Point radius", "radius", 4, 24),
  );
}

/** @param {Form} form */
export function vectorStyle(form) {
  const isBurned = () => Boolean(form.get("merge"));
  const attributes = () => {
    const usable = fieldsOf(form).filter((field) => !isBurned() || field.type !== "text");
    /** @type {Options} */
    const named = usable.map(({ name, type }) => [name, `${name} (${type})`]);
    return /** @type {Options} */ ([["", isBurned() ? "No field" : "One colour"], ...named]);
  };
  const setAttribute = (/** @type {string} */ attribute) =>
    form.set({ attribute }, attribute ? ["rescale", "colormap", "fill_color"] : COLOURS);
  const setMerge = (/** @type {string} */ merge) => {
    const field = fieldsOf(form).find(({ name }) => name === form.get("attribute"));
    const unfit = merge ? [...DRAWING, ...(field?.type === "text" ? ["attribute"] : [])] : [];
    form.set({ merge }, ["rescale", "colormap", "all_touched", "fill", "dtype", ...unfit]);
  };
  const example =
    fieldsOf(form)
      .find(isNumber)
      ?.name.replace(/^.*\W.*$/s, "`$&`") ?? "pop";
  const colours = group(
    "Colours",
    form.choice("Colour by", attributes, () => form.get("attribute"), setAttribute),
    form.when(() => isBurned() || form.get("attribute"), colourMap(form)),
    stretch(form, () => stretchedChannels(form)),
  );
  const features = group(
    "Features",
    form.text("Filter", "filter", `${example} > 100`),
    form.choice(
      "Draw as",
      () => MERGES,
      () => form.get("merge"),
      setMerge,
    ),
    form.when(isBurned, form.check("Every pixel that an outline touches", "all_touched")),
  );
  const more = folded(
    "More options",
    form.text("Classes", "colormap", '{"oak": "green"}', ["colormap_name"]),
  );
  return { main: [colours, form.when(() => !isBurned(), shapeControls(form)), features], more };
}
