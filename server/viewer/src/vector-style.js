// The controls of a vector layer, or of an overlay of two.

import { classControls } from "./classes.js";
import { colourField, colourMap } from "./colours.js";
import { h } from "./dom.js";
import { openTable } from "./feature-table.js";
import { fieldsOf, hasLink, isNumeric, quotedName } from "./layers.js";
import { measuresOf } from "./measures.js";
import { LABEL_SETTINGS } from "./params.js";
import { state } from "./state.js";
import { stretch } from "./stretch.js";
import { button, folded, group, row } from "./widgets.js";

/** @typedef {import("./form.js").Form} Form */
/** @typedef {import("./widgets.js").Options} Options */

const SCALE = ["rescale", "colormap", "classes"];
const DRAWING = ["fill_color", "stroke_color", "stroke_width", "stroke_dash", "radius", "label"];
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
/** @type {Options} */
const DASHES = [
  ["", "Solid"],
  ["4,2", "Dashed"],
  ["1,2", "Dotted"],
  ["6,2,1,2", "Dash and dot"],
];

/**
 * A list of fields for a parameter.
 * @param {Form} form
 * @param {string} label
 * @param {string} none What having no field means.
 * @param {(field: Field) => unknown} suits
 * @param {() => string} read
 * @param {(name: string) => void} write
 */
function fieldChoice(form, label, none, suits, read, write) {
  const names = () => fieldsOf(form.item).flatMap((field) => (suits(field) ? [field.name] : []));
  const list = () => /** @type {Options} */ ([["", none], ...names()]);
  return form.when(() => names().length, form.choice(label, list, read, write));
}

/**
 * A size in pixels: one for all features, or each one's from a field.
 * @param {Form} form
 * @param {string} label
 * @param {string} name
 * @param {{usual: number, max: number, byField: boolean}} scale
 */
function sizeControls(form, label, name, { usual, max, byField }) {
  const field = () => (Number.isNaN(Number(form.get(name))) ? form.get(name) : "");
  const write = (/** @type {string | number} */ value) => form.set({ [name]: `${value}` });
  const scale = { min: 0, max, step: 0.25, unit: " px" };
  const slider = form.slider(label, scale, () => Number(form.get(name) || usual), write);
  const fields = fieldChoice(form, `${label} by`, "One size", isNumeric, field, write);
  return row(
    form.when(() => !field(), slider),
    form.when(() => byField || field(), fields),
  );
}

/** @param {Form} form */
function shapeControls(form) {
  const { geometry_types: types, left = "", right = "" } = form.item.layer;
  // An overlay may have the shapes of either side, and polygons from a buffer.
  const sides = [left, right].flatMap((id) => state.layers.get(id)?.geometry_types ?? []);
  const kinds = (types ?? [...sides, "Polygon"]).join();
  const [hasPoints, hasAreas] = [/Point|Collection/.test(kinds), /Polygon|Collection/.test(kinds)];
  const isLines = !hasPoints && !hasAreas;
  const isPlain = () => !form.get("attribute");
  const fill = colourField(form, "Fill colour", "fill_color", () =>
    hasAreas ? "4a90d9" : "e25834",
  );
  const line = isLines ? "Line" : "Outline";
  const usualStroke = () => (isLines || (hasAreas && isPlain()) ? "1c5496" : "ffffff");
  const stroke = colourField(form, `${line} colour`, "stroke_color", usualStroke);
  const width = { usual: isLines ? 1.5 : 1, max: 12, byField: isLines };
  return group(
    "Shapes",
    isLines ? form.when(isPlain, stroke) : row(form.when(isPlain, fill), stroke),
    hasPoints && sizeControls(form, "Point radius", "radius", { usual: 4, max: 24, byField: true }),
    sizeControls(form, `${line} width`, "stroke_width", width),
    (isLines || hasAreas) && form.select(`${line} pattern`, "stroke_dash", DASHES),
  );
}

/** @param {Form} form */
function labelControls(form) {
  const read = (/** @type {string} */ name) => () => form.get(name);
  const setLabel = (/** @type {string} */ label) =>
    form.set({ label }, label ? [] : LABEL_SETTINGS);
  const setPriority = (/** @type {string} */ field) => form.set({ label_priority: field });
  return group(
    "Labels",
    fieldChoice(form, "Label with", "No labels", () => true, read("label"), setLabel),
    form.when(
      read("label"),
      form.slider(
        "Text size",
        { min: 6, max: 32, step: 1, unit: " px" },
        () => Number(form.get("label_size") || 12),
        (size) => form.set({ label_size: `${size}` }),
      ),
      row(
        colourField(form, "Text colour", "label_color", () => "222222"),
        colourField(form, "Halo colour", "label_halo", () => "ffffff"),
      ),
      fieldChoice(form, "Priority by", "Automatic", isNumeric, read("label_priority"), setPriority),
    ),
  );
}

/** @param {Form} form */
export function vectorStyle(form) {
  const { item } = form;
  const isBurned = () => Boolean(form.get("merge"));
  const isColoured = () => isBurned() || form.get("attribute");
  const attributes = () => {
    const usable = fieldsOf(item).filter((field) => !isBurned() || field.type !== "text");
    const names = usable.map(({ name }) => name);
    return /** @type {Options} */ ([["", isBurned() ? "No field" : "One colour"], ...names]);
  };
  const setAttribute = (/** @type {string} */ attribute) => {
    // A method of classing suits any number, but listed breaks suit only their own.
    const field = fieldsOf(item).find(({ name }) => name === attribute);
    const classes =
      isNumeric(field) && form.get("classes").includes(":") ? form.get("classes") : "";
    form.set({ attribute, classes }, [...SCALE, attribute ? "fill_color" : "colormap_name"]);
  };
  const setMerge = (/** @type {string} */ merge) => {
    const field = fieldsOf(item).find(({ name }) => name === form.get("attribute"));
    const unfit = [...DRAWING, ...LABEL_SETTINGS, ...(field?.type === "text" ? ["attribute"] : [])];
    form.set({ merge }, [...SCALE, "all_touched", "fill", "dtype", ...(merge ? unfit : [])]);
  };
  const colours = group(
    "Colours",
    form.choice("Colour by", attributes, () => form.get("attribute"), setAttribute),
    colourMap(form, isColoured),
    classControls(form, () => measuresOf(item).length),
    stretch(form, isColoured),
  );
  const example = quotedName(fieldsOf(item).find(isNumeric)?.name ?? "pop");
  const table = button("Show the table", () => openTable(item), "small");
  const features = group(
    "Features",
    form.text("Filter", "filter", `${example} > 100`),
    hasLink(item.layer, "features") && h("div", {}, table),
    form.choice(
      "Draw as",
      () => MERGES,
      () => form.get("merge"),
      setMerge,
    ),
    form.when(isBurned, form.check("Every pixel that an outline touches", "all_touched")),
  );
  const list = form.text("Colour list", "colormap", '{"oak": "green"}', [
    "colormap_name",
    "classes",
  ]);
  const drawing = [
    form.when(() => !isBurned(), shapeControls(form)),
    form.when(() => !isBurned() && fieldsOf(item).length, labelControls(form)),
  ];
  return {
    main: [colours, ...drawing, features],
    more: form.when(isColoured, folded("More options", list)),
  };
}
