// Controls for a colour, a colour map and a list of colours.

import { request } from "./api.js";
import { fill, h, onChange } from "./dom.js";
import { legendOf, legendPath, wholeValuesOf } from "./measures.js";
import { button, field, options } from "./widgets.js";

/** @typedef {import("./form.js").Form} Form */

const SUGGESTED = ["viridis", "magma", "cividis", "turbo", "terrain", "blues", "rdylgn", "rdbu"];
const MAX_EDITED = 64;
/** The value that stands for a list of colours among the ramps' names. */
const LISTED = "(listed)";

/** @type {Map<string, string[]>} Some colours along each ramp. */
let ramps = new Map();

export async function loadRamps() {
  ramps = new Map(Object.entries(await (await request("/viewer/ramps.json")).json()));
}

/**
 * The colours along a ramp, which may be reversed; none for an unknown one.
 * @param {string} name
 */
export function rampColours(name) {
  const colours = [...(ramps.get(name.replace(/_r$/, "")) ?? [])];
  return name.endsWith("_r") ? colours.reverse() : colours;
}

/**
 * A colour as `#rrggbb`, the only form that a colour input takes.
 * @param {string | number[]} colour
 */
function opaqueHex(colour) {
  const context = new OffscreenCanvas(1, 1).getContext("2d");
  if (!context) return "#000000";
  context.fillStyle = "#ffffff";
  context.fillStyle = Array.isArray(colour)
    ? `rgb(${colour.slice(0, 3)})`
    : `${colour}`.replace(/^#?([0-9a-f]{6}|[0-9a-f]{3})[0-9a-f]{0,2}$/i, "#$1");
  return /^#/.test(context.fillStyle) ? context.fillStyle : "#ffffff";
}

/**
 * The style's list of colours, as pairs of a value or a range and its colour.
 * @param {Form} form
 * @returns {[string | Pair, string | number[]][]}
 */
function listedColours(form) {
  try {
    const listed = JSON.parse(form.get("colormap"));
    const pairs = Array.isArray(listed) ? listed : Object.entries(listed);
    return pairs.every(Array.isArray) ? /** @type {[string, string][]} */ (pairs) : [];
  } catch {
    return [];
  }
}

/**
 * A picker for each colour of the style's list.
 * @param {Form} form
 */
function colourList(form) {
  const holder = h("div", { className: "colour-list" });
  const picker = (/** @type {string | Pair} */ key, /** @type {number} */ index) => {
    const input = h("input", { type: "color" });
    input.oninput = () => {
      const listed = listedColours(form);
      listed[index][1] = input.value;
      const isRanges = Array.isArray(key);
      form.set({ colormap: JSON.stringify(isRanges ? listed : Object.fromEntries(listed)) });
    };
    return h("label", { className: "check" }, input, Array.isArray(key) ? key.join(" to ") : key);
  };
  const shown = () => listedColours(form).slice(0, MAX_EDITED);
  // An open picker would close if its input were made anew.
  const build = onChange(
    () => shown().map(([key]) => key),
    (keys) => fill(holder, ...keys.map(picker)),
  );
  form.watch(shown, (listed) => {
    build();
    holder
      .querySelectorAll("input")
      .forEach((input, at) => (input.value = opaqueHex(listed[at][1])));
  });
  return holder;
}

/**
 * The colour of each category or whole number, if there are few enough to choose one by one.
 * @param {Item} item
 */
async function coloursByValue(item) {
  const { entries, ramp } = await legendOf(item, item.layer.fields ? { filter: "" } : {});
  if (!ramp && entries?.every(({ value }) => value !== undefined) && entries.length <= MAX_EDITED) {
    return entries.map(({ value, color }) => [`${value}`, color]);
  }
  const values = (await wholeValuesOf(item)) ?? [];
  const distinct = [...new Set(rampColours(values.length > 10 ? "tab20" : "tab10"))];
  return values.map((value, index) => [`${value}`, distinct[index % distinct.length]]);
}

/**
 * A button that turns the present categories into a list of colours.
 * @param {Form} form
 * @param {() => unknown} applies
 */
function listStarter(form, applies) {
  /** @type {string[][]} */
  let listed = [];
  const start = () => {
    const colormap = JSON.stringify(Object.fromEntries(listed));
    form.set({ colormap }, ["colormap_name", "rescale", "classes"]);
  };
  const holder = h("div", { hidden: true }, button("One colour for each value", start, "small"));
  form.follow(
    () => applies() && !form.get("colormap") && !form.get("rescale") && legendPath(form.item),
    (path) => (path ? coloursByValue(form.item).catch(() => []) : Promise.resolve([])),
    (found) => (holder.hidden = !(listed = found).length),
  );
  return holder;
}

/**
 * @param {Form} form
 * @param {() => unknown} applies Whether the style has one value to colour by.
 */
export function colourMap(form, applies) {
  const ramp = () => form.get("colormap_name").replace(/_r$/, "");
  const isReversed = () => form.get("colormap_name").endsWith("_r");
  const choose = (/** @type {string} */ name, reversed = isReversed()) =>
    form.set({ colormap_name: name && name + (reversed ? "_r" : "") }, ["colormap"]);
  const swatches = SUGGESTED.map((name) => {
    const swatch = h("button", { type: "button", title: name, onclick: () => choose(name) });
    swatch.style.background = `linear-gradient(to right, ${rampColours(name)})`;
    form.watch(ramp, (chosen) => (swatch.ariaPressed = `${chosen === name}`));
    return swatch;
  });
  const all = options([[LISTED, "A list of colours"], ["", "Automatic"], ...ramps.keys()]);
  const select = h("select", { onchange: () => choose(select.value) }, ...all);
  form.watch(
    () => (form.get("colormap") ? LISTED : ramp()),
    (chosen) => {
      all[0].hidden = all[0].disabled = chosen !== LISTED;
      select.value = chosen;
    },
  );
  const reverse = form.toggle("Reverse", isReversed, (isOn) => choose(ramp(), isOn));
  return form.when(
    applies,
    field("Colour map", select, form.when(ramp, reverse)),
    h("div", { className: "swatches", role: "group", ariaLabel: "Common ramps" }, ...swatches),
    listStarter(form, applies),
    colourList(form),
  );
}

/**
 * A colour picker, and a text input for what it cannot express: a name, an alpha or `none`.
 * @param {Form} form
 * @param {string} label
 * @param {string} name
 * @param {() => string} usual About what the server uses by default.
 */
export function colourField(form, label, name, usual) {
  const picker = h("input", { type: "color", ariaLabel: `Pick the ${label.toLowerCase()}` });
  picker.oninput = () => {
    const alpha = /^#?[0-9a-f]{6}([0-9a-f]{2})$/i.exec(form.get(name))?.[1] ?? "";
    form.set({ [name]: picker.value.slice(1) + alpha });
  };
  form.watch(
    () => form.get(name) || usual(),
    (colour) => (picker.value = opaqueHex(colour)),
  );
  const properties = { placeholder: "Automatic", title: "ff8800, ff880080, orange or none" };
  const write = (/** @type {string} */ colour) => ({ [name]: colour });
  return form.typed(label, () => form.get(name), write, properties, picker);
}
