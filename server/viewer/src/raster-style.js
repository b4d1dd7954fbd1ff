// The controls of a raster, a mosaic, a cube or a clipped raster.

import { colourMap } from "./colours.js";
import { cubeControls } from "./cube-style.js";
import { channelsOf, encodesHeights, usualBands } from "./layers.js";
import { withoutEmpty } from "./params.js";
import { stretch } from "./stretch.js";
import { folded, group, row } from "./widgets.js";

/** @typedef {import("./form.js").Form} Form */
/** @typedef {import("./widgets.js").Options} Options */

const CHANNELS = [
  { name: "Red", ramp: "#d6504a" },
  { name: "Green", ramp: "#3f9d5b" },
  { name: "Blue", ramp: "#4380d4" },
];
const COLOURS = ["rescale", "colormap_name", "colormap", "color_formula"];
const KERNELS = ["nearest", "bilinear", "cubic", "lanczos", "average", "mode"];
const SELECTIONS = ["highest", "lowest", "mean", "median", "stdev", "count"];
/** @type {Options} */
const TERRAIN = [
  ["", "None"],
  ["hillshade", "Hillshade"],
  ["relief", "Shaded relief"],
  ["contours", "Contours"],
  ["slope", "Slope"],
  ["aspect", "Aspect"],
  ["terrainrgb", "Terrain-RGB"],
  ["terrarium", "Terrarium"],
];
/** @type {Record<string, Pair | undefined>} */
const TERRAIN_RANGES = { hillshade: [0, 255], slope: [0, 90], aspect: [0, 360] };

/** @param {Form} form */
function bandControls(form) {
  const { item } = form;
  const bands = item.layer.bands ?? [];
  const usual = usualBands(item.layer);
  /** @type {Options} */
  const list = bands.map(({ index, name, colorinterp }) => {
    const known = name === `b${index}` ? colorinterp : name;
    return [`${index}`, known && known !== "undefined" ? `${index}: ${known}` : `${index}`];
  });
  const chosen = () => channelsOf(item).map(({ bidx }) => bidx ?? "1");
  const mode = () => (form.get("expression") ? "maths" : chosen().length > 1 ? "colour" : "single");
  /** @type {Record<string, Params>} */
  const starts = {
    single: usual.length === 1 ? {} : { bidx: usual[0] },
    colour: usual.length === 3 ? {} : { bidx: "1,2,1" },
    maths: { expression: usual.length > 1 ? "(b2-b1)/(b2+b1)" : "b1" },
  };
  /** @type {Options} */
  const modes = [
    ["single", "One band"],
    ["colour", "Red, green and blue"],
    ["maths", "Band maths"],
  ];
  const offered = modes.filter(([name]) => name !== "colour" || bands.length > 1);
  const cleared = ["bidx", "expression", "algorithm", "algorithm_params", ...COLOURS];
  /** @type {(label: string, channel: number) => HTMLElement} */
  const band = (label, channel) => {
    const write = (/** @type {string} */ index) => {
      const bidx = chosen().map((current, at) => (at === channel ? index : current));
      form.set({ bidx: bidx.join() }, ["rescale"]);
    };
    return form.choice(
      label,
      () => list,
      () => chosen()[channel] ?? "1",
      write,
    );
  };
  return [
    form.choice(
      "Show",
      () => offered,
      mode,
      (name) => form.set(starts[name], cleared),
    ),
    form.when(() => mode() === "single" && bands.length > 1, band("Band", 0)),
    form.when(() => mode() === "colour", row(...CHANNELS.map(({ name }, at) => band(name, at)))),
    form.when(() => mode() === "maths", form.text("Expression", "expression", "b1", ["rescale"])),
  ];
}

/** @param {Form} form */
function terrainControls(form) {
  const settings = () => {
    try {
      return { ...JSON.parse(form.get("algorithm_params")) };
    } catch {
      return {};
    }
  };
  /** @type {(label: string, name: string, usual: number, scale: Parameters<Form["slider"]>[1]) => HTMLElement} */
  const setting = (label, name, usual, scale) =>
    form.slider(
      label,
      scale,
      () => Number(settings()[name] ?? usual),
      (value) => form.set({ algorithm_params: JSON.stringify({ ...settings(), [name]: value }) }),
    );
  return form.when(
    () => channelsOf(form.item).length === 1,
    form.select("Terrain", "algorithm", TERRAIN, ["algorithm_params", ...COLOURS]),
    form.when(
      () => ["hillshade", "relief"].includes(form.get("algorithm")),
      setting("Sun direction", "azimuth", 315, { min: 0, max: 360, step: 5, unit: "°" }),
      setting("Sun height", "angle_altitude", 45, { min: 5, max: 90, step: 5, unit: "°" }),
    ),
    form.when(
      () => ["hillshade", "relief", "slope"].includes(form.get("algorithm")),
      setting("Exaggeration", "z_exaggeration", 1, { min: 0.5, max: 10, step: 0.5, unit: "×" }),
    ),
  );
}

/**
 * @param {Form} form
 * @returns {import("./stretch.js").Channel[]}
 */
function stretchedChannels(form) {
  const { layer } = form.item;
  if (form.get("algorithm")) {
    const usual = TERRAIN_RANGES[form.get("algorithm")];
    return usual ? [{ name: "", ramp: "gray", usual }] : [];
  }
  const names = ["nodata", "unscale", "variable", "sel"];
  const reading = withoutEmpty(Object.fromEntries(names.map((name) => [name, form.get(name)])));
  const isBytes =
    layer.dtype === "uint8" && !layer.variables && !reading.unscale && !form.get("expression");
  const channels = channelsOf(form.item).slice(0, CHANNELS.length);
  return channels.map((values, index) => ({
    ...(channels.length > 1 ? CHANNELS[index] : { name: "", ramp: "gray" }),
    // A clipped raster is coloured as the whole one is.
    measure: { key: layer.left ?? layer.id, query: { ...values, ...reading } },
    usual: isBytes ? [0, 255] : undefined,
  }));
}

/** @param {Form} form */
export function rasterStyle(form) {
  const { item } = form;
  const isSingle = () => channelsOf(item).length === 1;
  const colours = group(
    "Colours",
    form.when(isSingle, colourMap(form)),
    stretch(form, () => stretchedChannels(form)),
  );
  const more = folded(
    "More options",
    row(
      form.select("Resampling", "resampling", [["", "Default"], ...KERNELS]),
      form.text("No-data value", "nodata", `${item.layer.nodata ?? "none"}`),
    ),
    item.layer.kind === "mosaic" &&
      form.select("Where files overlap", "pixel_selection", [["", "first"], ...SELECTIONS]),
    form.text("Colour formula", "color_formula", "gamma RGB 1.2, saturation 1.1"),
    form.when(isSingle, form.text("Classes", "colormap", '{"1": "#f00"}', ["colormap_name"])),
    form.check("Apply the file's scale and offset", "unscale", ["rescale"]),
  );
  const values = group("Values", ...bandControls(form), terrainControls(form));
  const main = [cubeControls(form), values, form.when(() => !encodesHeights(item), colours)];
  return { main, more };
}
