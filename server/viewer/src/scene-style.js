// The controls that choose what a cube or a mosaic shows: variables, levels, scenes and composites.

import { cloudMask } from "./bands.js";
import { datesOf, quotedName, uncut, variableOf } from "./layers.js";
import { dateFormat } from "./text.js";
import { group, row } from "./widgets.js";

/** @typedef {import("./form.js").Form} Form */
/** @typedef {import("./widgets.js").Options} Options */

/** What was chosen for one variable and would not suit another. */
const OF_VARIABLE = [
  "rescale",
  "colormap_name",
  "colormap",
  "classes",
  "expression",
  "bands",
  "sel",
];
const LATEST = "The latest scene";
/** @type {Options} */
const LISTED_OR_LATEST = [
  ["", "The first of its layers"],
  ["-datetime", LATEST],
];
const ALL_DATES = "../..";
/** @type {Options} */
const COMPOSITES = [
  ["median", "Median"],
  ["mean", "Mean"],
  ["highest", "Highest value"],
  ["lowest", "Lowest value"],
  ["stdev", "Standard deviation"],
  ["count", "Number of values"],
];

/**
 * The first and the last date of a composite.
 * @param {Form} form
 */
function periodControls(form) {
  const dates = () => datesOf(form.item);
  /** @returns {Options} */
  const list = () => {
    const format = dateFormat(dates());
    return dates().map((date) => [date, format(date)]);
  };
  const ends = () => {
    const [start, end = start] = (form.get("datetime") || ALL_DATES).split("/");
    const within = (/** @type {string} */ given) =>
      given === ".." ? dates() : dates().filter((date) => date.startsWith(given));
    return [within(start)[0] ?? start, within(end).at(-1) ?? end];
  };
  const end = (/** @type {string} */ label, /** @type {number} */ at) => {
    const write = (/** @type {string} */ date) =>
      form.set({ datetime: [date, ends()[1 - at]].sort().join("/") });
    return form.choice(label, list, () => ends()[at], write);
  };
  return [end("From", 0), end("To", 1)];
}

/**
 * @param {Form} form
 * @param {string} uncombined What the layer shows by default.
 */
function compositeControls(form, uncombined) {
  const layer = uncut(form.item.layer);
  const isDated = () => datesOf(form.item).length > 1;
  const combine = (/** @type {string} */ method) => {
    const isPeriod = form.get("datetime").includes("/");
    const period = layer.variables && method ? ALL_DATES : "";
    const datetime = isPeriod && (method || !layer.variables) ? form.get("datetime") : period;
    const isRescaled = [method, form.get("pixel_selection")].some((name) =>
      /count|stdev/.test(name),
    );
    form.set({ pixel_selection: method, datetime }, isRescaled ? ["rescale", "classes"] : []);
  };
  const methods = () => /** @type {Options} */ ([["", uncombined], ...COMPOSITES]);
  return [
    form.choice("Combine by", methods, () => form.get("pixel_selection"), combine),
    form.when(
      () => isDated() && (form.get("pixel_selection") || form.get("datetime").includes("/")),
      row(...periodControls(form)),
    ),
    // The server lists no dates if there are very many.
    layer.interval &&
      !layer.datetimes &&
      form.text(
        "Date or period",
        "datetime",
        layer.interval.map((end) => end.slice(0, 10)).join("/"),
      ),
  ];
}

/**
 * @param {Form} form
 * @param {string} name
 * @param {Dimension} dimension
 */
function dimensionControl(form, name, { values, units }) {
  const isOwn = (/** @type {string} */ part) => part.startsWith(`${name}=`);
  const parts = () => form.get("sel").split(";").filter(Boolean);
  return form.choice(
    units ? `${name} (${units})` : name,
    () => values.map(String),
    () =>
      parts()
        .find(isOwn)
        ?.slice(name.length + 1) ?? `${values[0]}`,
    (value) => {
      const others = parts().filter((part) => !isOwn(part));
      form.set({ sel: [...others, `${name}=${value}`].join(";") }, ["rescale"]);
    },
  );
}

/** @param {Form} form */
function cubeControls(form) {
  const { item } = form;
  const { variables = [], dimensions = {}, datetimes, interval } = uncut(item.layer);
  /** @type {Options} */
  const list = variables.map(({ name, title }) => [
    name,
    title === name ? name : `${title} (${name})`,
  ]);
  const choose = (/** @type {string} */ variable) => {
    const dates = variables.find(({ name }) => name === variable)?.datetimes ?? datetimes ?? [];
    const keepsTime = dates.includes(form.get("datetime"));
    form.set(
      { variable },
      keepsTime ? OF_VARIABLE : [...OF_VARIABLE, "datetime", "pixel_selection"],
    );
  };
  // A variable that has time lists that dimension first.
  const hasTime = () => datesOf(item).length > 0 || (interval && !datetimes);
  const others = () => variableOf(item)?.dimensions.slice(hasTime() ? 1 : 0) ?? [];
  return group(
    "Cube",
    form.choice(
      "Variable",
      () => list,
      () => form.get("variable") || variables[0].name,
      choose,
    ),
    ...Object.entries(dimensions)
      .filter(([, { values }]) => values.length > 1 && values[0] !== datetimes?.[0])
      .map(([name, dimension]) =>
        form.when(() => others().includes(name), dimensionControl(form, name, dimension)),
      ),
    form.when(
      () => hasTime() && datesOf(item).length !== 1,
      ...compositeControls(form, "Nothing: one date"),
    ),
  );
}

/** @param {Form} form */
function mosaicControls(form) {
  const { layer } = form.item;
  const { properties = [], datetimes = [], scene_count: scenes = 1 } = uncut(layer);
  const [clouds, cover] = [cloudMask(layer), properties.find((name) => /cloud_cover/.test(name))];
  if (scenes < 2 && !clouds) return undefined;
  /** @type {Options} */
  const orders = [
    // A mosaic of layers keeps the order of its list.
    ...(uncut(layer).members?.length
      ? LISTED_OR_LATEST
      : [/** @type {Options[0]} */ (["", LATEST])]),
    ["datetime", "The earliest scene"],
    ...(cover ? [/** @type {[string, string]} */ ([cover, "The least cloudy scene"])] : []),
  ];
  // In an overlay, the filter is that of the polygons.
  const hasFilter = properties.length > 0 && layer.kind !== "overlay";
  const example = cover
    ? `${quotedName(cover)} < 20`
    : `${quotedName(properties[0] ?? "id")} == 'a'`;
  return group(
    "Scenes",
    ...(scenes > 1 ? compositeControls(form, "Nothing: the top scene") : []),
    datetimes.length > 1 &&
      form.when(() => !form.get("pixel_selection"), form.select("On top", "sortby", orders)),
    hasFilter && form.text("Only scenes where", "filter", example),
    clouds &&
      form.toggle(
        "Hide clouds and their shadows",
        () => form.get("mask") === clouds,
        (isOn) => form.set({ mask: isOn ? clouds : "" }),
      ),
  );
}

/**
 * The controls of a cube, of a mosaic or of imagery with a cloud mask; none for other rasters.
 * @param {Form} form
 */
export const sceneControls = (form) =>
  uncut(form.item.layer).variables ? cubeControls(form) : mosaicControls(form);
