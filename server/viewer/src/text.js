// Numbers, dates and the server's messages, as a person would write them.

const SIZE_UNITS = ["bytes", "kB", "MB", "GB", "TB"];
/** @type {Record<string, string>} What the page calls the parameters whose names do not speak. */
const CONTROL_NAMES = {
  algorithm: "Terrain",
  algorithm_params: "Terrain",
  attribute: "Colour by",
  bidx: "Bands",
  colormap: "Colour list",
  colormap_name: "Colour map",
  crs: "Coordinate system",
  datetime: "Date",
  merge: "Draw as",
  pixel_selection: "Combine by",
  rescale: "Range",
  sel: "Level",
  sortby: "On top",
};
const PARAMETER = /^([a-z_.]+): /;

/** @param {string} text */
const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** @param {string} name */
export const spoken = (name) => capitalised(name).replace(/[_.]/g, " ").replace("olor", "olour");

/** @param {string} parameter */
const controlName = (parameter) =>
  Object.hasOwn(CONTROL_NAMES, parameter) ? CONTROL_NAMES[parameter] : spoken(parameter);

/**
 * A message of the server, with the page's controls in place of a URL's parameters.
 * @param {string} message
 */
export function inPageTerms(message) {
  return message
    .replace(/ \(in a URL[^)]*\)/, "")
    .replace(/\?geometry=none/, "the option “Table with no geometry”")
    .replace(/\?(crs|table|encoding)=(EPSG:\.\.\.|[\w:-]*)/g, (_, name, example) =>
      /\w$/.test(example) ? example : `the option “${controlName(name)}”`,
    )
    .replace(PARAMETER, (_, name) => `${controlName(name)}: `);
}

/**
 * A message of the server as a sentence.
 * @param {string} message
 */
export const asSentence = (message) => capitalised(inPageTerms(message)).replace(/\.?$/, ".");

/**
 * A message of the server about the control that it is shown under, as a sentence.
 * @param {string} message
 */
export const aboutControl = (message) => asSentence(message.replace(PARAMETER, ""));

/**
 * @param {number} count
 * @param {string} noun
 */
export const counted = (count, noun) =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/**
 * Formats a number to six significant digits, but keeps its whole integer part.
 * @param {number} value
 */
export function shortNumber(value) {
  return `${Math.abs(value) >= 1e6 ? Math.round(value) : Number(value.toPrecision(6))}`;
}

/**
 * Rounds the ends of a range to about a thousandth of its length.
 * @param {Pair} range
 * @param {number} [length]
 */
export function roundedRange([low, high], length = Math.abs(high - low)) {
  const unit = 10 ** (Math.floor(Math.log10(length)) - 3);
  const round = (/** @type {number} */ end) =>
    unit ? Number((Math.round(end / unit) * unit).toPrecision(15)) : end;
  return /** @type {Pair} */ ([round(low), round(high)]);
}

/**
 * A field's value, with every digit: it may be a code.
 * @param {unknown} value
 */
export function valueText(value) {
  if (value === null || value === undefined) return "no data";
  return typeof value === "object" ? JSON.stringify(value) : `${value}`;
}

/** @param {number} bytes */
export function sizeText(bytes) {
  const power = Math.min(Math.floor(Math.log10(Math.max(bytes, 1)) / 3), SIZE_UNITS.length - 1);
  return `${Number((bytes / 1000 ** power).toPrecision(3))} ${SIZE_UNITS[power]}`;
}

/**
 * Formats the dates of one series, without the times or the seconds if those tell no two apart.
 * It works on the text, since a model's calendar may have a 30 February.
 * @param {string[]} dates
 * @returns {(date: string) => string}
 */
export function dateFormat(dates) {
  const day = (/** @type {string} */ date) => date.replace(/T[^/]*/g, "");
  if (new Set(dates.map(day)).size === dates.length) return day;
  const end = dates.every((date) => date.endsWith(":00Z")) ? /(:00)?Z$/ : /Z$/;
  return (date) => date.replace("T", " ").replace(end, " UTC");
}
