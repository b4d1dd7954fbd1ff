// Helpers that inspect layers and format their properties.

import { isUnsaved, state, styleOf } from "./state.js";

export const ID_PATTERN = "[A-Za-z0-9][A-Za-z0-9._\\-]{0,127}";
export const ID_RULE = "Letters, digits, dots, dashes and underscores, from a letter or a digit";

/**
 * Turns any string into a valid layer id.
 * @param {string} text
 */
export function toId(text) {
  const plain = text.normalize("NFKD").replace(/\p{M}/gu, "");
  const id = plain.replace(/[^A-Za-z0-9._-]+/g, "-").replace(/^[._-]+|-+$/g, "");
  return id.slice(0, 120) || "layer";
}

/** @param {string} id */
export const isTaken = (id) =>
  state.layers.has(id) || [...state.tables, ...state.broken].some((layer) => layer.id === id);

/** @param {string} id */
export function freeId(id) {
  let number = 2;
  while (isTaken(`${id}-${number}`)) number += 1;
  return isTaken(id) ? `${id}-${number}` : id;
}

/** @param {string} word */
export const spoken = (word) => word[0].toUpperCase() + word.slice(1).replaceAll("_", " ");

/** @param {Item} item */
export const titleOf = ({ key, layer }) =>
  isUnsaved(key)
    ? `${spoken(layer.op ?? "overlay")} of ${layer.left} and ${layer.right}`
    : layer.title;

/**
 * @param {number} count
 * @param {string} noun
 */
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/** @param {Layer} layer */
export function summary(layer) {
  const { kind, bands, variables, dtype, feature_count: features, format } = layer;
  const parts = [
    spoken(kind),
    variables
      ? counted(variables.length, "variable")
      : bands && `${counted(bands.length, "band")}, ${dtype}`,
    features !== undefined && counted(features, "feature"),
    kind === "archive" && `${format}, zoom ${layer.minzoom} to ${layer.maxzoom}`,
  ];
  return parts.filter(Boolean).join(" · ");
}

/**
 * @param {Layer} layer
 * @param {string} rel
 */
export const hasLink = (layer, rel) => layer.links.some((link) => link.rel === rel);

/** @param {Layer} layer */
export const isVectorArchive = ({ kind, format = "" }) =>
  kind === "archive" && ["mvt", "pbf"].includes(format);

/**
 * The bands that the server shows by default.
 * @param {Layer} layer
 */
export function usualBands({ bands = [] }) {
  const marked = ["red", "green", "blue"].flatMap(
    (colour) => bands.find((band) => band.colorinterp === colour) ?? [],
  );
  const others = bands.filter((band) => band.colorinterp !== "alpha");
  const shown = marked.length === 3 ? marked : others.slice(0, others.length < 3 ? 1 : 3);
  return shown.map((band) => `${band.index}`);
}

/**
 * For each channel of a raster's image, the parameters that give its values.
 * @param {Item} item
 * @returns {Params[]}
 */
export function channelsOf(item) {
  const { expression, bidx } = styleOf(item);
  const parts = expression?.split(";").filter((part) => part.trim());
  if (parts) return parts.map((part) => ({ expression: part }));
  return (bidx?.split(",") ?? usualBands(item.layer)).map((band) => ({ bidx: band.trim() }));
}

/** @param {Item} item */
export const encodesHeights = (item) =>
  ["terrainrgb", "terrarium"].includes(styleOf(item).algorithm);

/**
 * Formats a number to six significant digits, but keeps its whole integer part.
 * @param {number} value
 */
export function shortNumber(value) {
  return `${Math.abs(value) >= 1e6 ? Math.round(value) : Number(value.toPrecision(6))}`;
}
