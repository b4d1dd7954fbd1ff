// The controls of a raster, a mosaic, a cube or a clipped raster.

import { bandLabel, channelsOf, presetsOf, usualBands } from "./bands.js";
import { classControls } from "./classes.js";
import { colourMap } from "./colours.js";
import { report } from "./dialogs.js";
import { h } from "./dom.js";
import { encodesHeights, quotedName, uncut, variableOf } from "./layers.js";
import { rangesOf } from "./measures.js";
import { sceneControls } from "./scene-style.js";
import { CHANNELS, givenRanges, stretch } from "./stretch.js";
import { TERRAIN_SETTINGS, terrainControls } from "./terrain-style.js";
import { roundedRange } from "./text.js";
import { button, folded, group, row } from "./widgets.js";

/** @typedef {import("./form.js").Form} Form */
/** @typedef {import("./widgets.js").Options} Options */

const COLOURS = ["rescale", "colormap_name", "colormap", "classes", "color_formula"];
/** What a new choice of bands replaces. */
const OF_BANDS = ["bidx", "bands", "expression", "algorithm", ...TERRAIN_SETTINGS, ...COLOURS];
const KERNELS = ["nearest", "bilinear", "cubic", "lanczos", "average", "mode"];
/** @type {Options} */
const MODES = [
  ["single", "One band"],
  ["colour", "Red, green and blue"],
  ["maths", "Band maths"],
];

/** @param {Form} form */
function presetButtons(form) {
  const buttons = presetsOf(form.item.layer).map(([name, params]) => {
    const preset = button(name, () => form.set(params, OF_BANDS), "small");
    form.watch(
      () => channelsOf(form.item).map(({ bidx, expression }) => bidx ?? expression),
      (shown) => (preset.ariaPressed = `${shown.join() === (params.bidx ?? params.expression)}`),
    );
    return preset;
  });
  const properties = { className: "buttons", role: "group", ariaLabel: "Presets" };
  return buttons.length > 1 && h("div", properties, ...buttons);
}

/**
 * Shows another band in one channel. The other channels keep their ranges.
 * @param {Form} form
 * @param {number} channel
 * @param {string[]} bands
 */
async function changeBand(form, channel, bands) {
  const given = givenRanges(form);
  const changes = { bidx: bands.join(), bands: "", rescale: "" };
  if (given.length && bands.length > 1) {
    const automatic = roundedRange((await rangesOf(form.item, changes))[channel]);
    const ranges = bands.map((_, at) => (at === channel ? automatic : (given[at] ?? given[0])));
    changes.rescale = ranges.join(";");
  }
  form.set(changes);
}

/** @param {Form} form */
function bandControls(form) {
  const { item } = form;
  const { bands = [] } = item.layer;
  const usual = usualBands(item.layer);
  /** @type {Options} */
  const list = bands.map((band) => [`${band.index}`, bandLabel(band)]);
  const chosen = () => channelsOf(item).map(({ bidx, bands }) => bidx ?? bands ?? "1");
  const mode = () => (form.get("expression") ? "maths" : chosen().length > 1 ? "colour" : "single");
  const first = () => quotedName(variableOf(item)?.name ?? bands[Number(usual[0]) - 1].name);
  /** @type {Record<string, () => Params>} */
  const starts = {
    single: () => ({ bidx: usual.length === 1 ? "" : usual[0] }),
    colour: () => ({ bidx: usual.length === 3 ? "" : "1,2,1" }),
    maths: () => ({ expression: first() }),
  };
  const offered = MODES.filter(([name]) => name !== "colour" || bands.length > 1);
  /** @type {(label: string, channel: number) => HTMLElement} */
  const band = (label, channel) => {
    const write = (/** @type {string} */ index) => {
      const all = chosen().map((current, at) => (at === channel ? index : current));
      changeBand(form, channel, all).catch(report);
    };
    return form.choice(
      label,
      () => list,
      () => chosen()[channel] ?? "1",
      write,
    );
  };
  const names = (uncut(item.layer).variables ?? bands).slice(0, 24).map(({ name }) => name);
  return [
    presetButtons(form),
    form.choice(
      "Show",
      () => offered,
      mode,
      (name) => form.set(starts[name](), OF_BANDS),
    ),
    form.when(() => mode() === "single" && bands.length > 1, band("Band", 0)),
    form.when(() => mode() === "colour", row(...CHANNELS.map(({ name }, at) => band(name, at)))),
    form.when(
      () => mode() === "maths",
      form.text("Expression", "expression", "b1", ["rescale"]),
      h("p", { className: "hint" }, `It can use ${names.map(quotedName).join(", ")}.`),
    ),
  ];
}

/** @param {Form} form */
export function rasterStyle(form) {
  const { item } = form;
  const { bands = [], nodata } = item.layer;
  const isColoured = () => !encodesHeights(item);
  const isSingle = () => isColoured() && channelsOf(item).length === 1;
  const colours = group(
    "Colours",
    colourMap(form, isSingle),
    classControls(form, isSingle),
    stretch(form, isColoured),
  );
  const more = folded(
    "More options",
    form.text("Hide pixels where", "mask", `${quotedName(bands[0].name)} < 0`),
    row(
      form.select("Resampling", "resampling", [["", "Automatic"], ...KERNELS]),
      form.text("Nodata value", "nodata", `${nodata ?? "none"}`),
    ),
    form.when(isColoured, form.text("Colour formula", "color_formula", "gamma RGB 1.2")),
    form.when(
      isSingle,
      form.text("Colour list", "colormap", '{"1": "#f00"}', ["colormap_name", "classes"]),
    ),
    bands.some(({ scale, offset }) => scale !== 1 || offset !== 0) &&
      form.check("Apply the file's scale and offset", "unscale", ["rescale"]),
    bands.some(({ colorinterp }) => colorinterp === "alpha") &&
      form.toggle(
        "The alpha band is data",
        () => form.get("alpha") === "none",
        (isOn) => form.set({ alpha: isOn ? "none" : "" }),
      ),
  );
  const terrain = form.when(() => channelsOf(item).length === 1, ...terrainControls(form, COLOURS));
  const values = group("Values", ...bandControls(form), terrain);
  return { main: [sceneControls(form), values, form.when(isColoured, colours)], more };
}
