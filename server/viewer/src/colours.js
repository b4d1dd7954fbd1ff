// Controls for a colour and for a colour map.

import { request } from "./api.js";
import { h } from "./dom.js";
import { field, options, textInput } from "./widgets.js";

/** @typedef {import("./form.js").Form} Form */

const SUGGESTED = ["viridis", "magma", "cividis", "turbo", "terrain", "blues", "rdylgn", "rdbu"];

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
 * @param {Form} form
 * @param {string[]} [cleared] What choosing a ramp removes, besides a list of colours.
 */
export function colourMap(form, cleared = []) {
  const name = () => form.get("colormap_name").replace(/_r$/, "");
  const isReversed = () => form.get("colormap_name").endsWith("_r");
  const choose = (/** @type {string} */ ramp, reversed = isReversed()) =>
    form.set({ colormap_name: ramp && ramp + (reversed ? "_r" : "") }, ["colormap", ...cleared]);
  const swatches = SUGGESTED.map((ramp) => {
    const swatch = h("button", { type: "button", title: ramp, onclick: () => choose(ramp) });
    swatch.style.background = `linear-gradient(to right, ${rampColours(ramp)})`;
    form.watch(name, (chosen) => (swatch.ariaPressed = `${chosen === ramp}`));
    return swatch;
  });
  const all = options([["", "Default"], ...ramps.keys()]);
  const select = h("select", { onchange: () => choose(select.value) }, ...all);
  form.watch(name, (chosen) => (select.value = chosen));
  const reverse = form.toggle("Reverse", isReversed, (isOn) => choose(name(), isOn));
  return h(
    "div",
    { className: "part" },
    field("Colour map", select, form.when(name, reverse)),
    h("div", { className: "swatches", role: "group", ariaLabel: "Common ramps" }, ...swatches),
  );
}

/**
 * A colour as `#rrggbb`, the only form that a colour input takes.
 * @param {string} colour
 */
function opaqueHex(colour) {
  const context = new OffscreenCanvas(1, 1).getContext("2d");
  if (!context) return "#000000";
  context.fillStyle = "#ffffff";
  context.fillStyle = colour.replace(/^#?([0-9a-f]{6}|[0-9a-f]{3})[0-9a-f]{0,2}$/i, "#$1");
  return /^#/.test(context.fillStyle) ? context.fillStyle : "#ffffff";
}

/**
 * A colour picker, and a text input for what it cannot express: a name, an alpha or `none`.
 * @param {Form} form
 * @param {string} label
 * @param {string} name
 * @param {string} usual About what the server uses by default.
 */
export function colourField(form, label, name, usual) {
  const picker = h("input", { type: "color", ariaLabel: `Pick the ${label.toLowerCase()}` });
  picker.oninput = () => {
    const alpha = /^#?[0-9a-f]{6}([0-9a-f]{2})$/i.exec(form.get(name))?.[1] ?? "";
    form.set({ [name]: picker.value.slice(1) + alpha });
  };
  form.watch(
    () => form.get(name),
    (colour) => (picker.value = opaqueHex(colour || usual)),
  );
  const text = textInput({ placeholder: "Default", title: "ff8800, ff880080, orange or none" });
  return field(label, form.bind(text, name), picker);
}
