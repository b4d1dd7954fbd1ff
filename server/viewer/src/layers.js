// What a layer is called, and what can be done with it.

import { request } from "./api.js";
import { fromSaved, toQuery } from "./params.js";
import { isUnsaved, state, styleOf } from "./state.js";
import { counted, spoken } from "./text.js";

export const ID_PATTERN = "[A-Za-z0-9][A-Za-z0-9._\\-]{0,127}";
export const ID_RULE = "Letters, digits, dots, dashes and underscores, from a letter or a digit";
/** Leaves room in an id for the number that `freeId` adds. */
const MAX_SUGGESTED_LENGTH = 120;

/**
 * Turns a name in any script into a valid layer id.
 * @param {string} name
 * @returns {Promise<string>}
 */
export async function toId(name) {
  const fileName = `${name.replaceAll("/", " ").slice(0, MAX_SUGGESTED_LENGTH)}.layer`;
  const id = await (await request(`/viewer/id.json${toQuery({ name: fileName })}`)).json();
  return id.slice(0, MAX_SUGGESTED_LENGTH);
}

/** @returns {(Layer | BrokenLayer)[]} */
const everyLayer = () => [...state.layers.values(), ...state.tables, ...state.broken];

/** @param {string} id */
export const isTaken = (id) => everyLayer().some((layer) => layer.id === id);

/** @param {string} id */
export function freeId(id) {
  let number = 2;
  while (isTaken(`${id}-${number}`)) number += 1;
  return isTaken(id) ? `${id}-${number}` : id;
}

/** @param {Item} item */
export function titleOf({ key, layer }) {
  if (!isUnsaved(key)) return layer.title;
  const [operation, left, right, copy] = key.split("/");
  const sides = [left, right].map((id) => state.layers.get(id)?.title ?? id);
  return `${spoken(operation)} of ${sides.join(" and ")}${copy ? ` (${copy})` : ""}`;
}

/** @param {Layer} layer */
export function summary(layer) {
  const { kind, bands, variables, dtype, feature_count: features, row_count: rows } = layer;
  const dates = layer.datetimes?.length ?? 0;
  const parts = [
    layer.join ? "Join" : layer.summary ? "Summary" : spoken(kind),
    variables ? counted(variables.length, "variable") : bands && counted(bands.length, "band"),
    dates > 1 ? counted(dates, "date") : !variables && dtype,
    features !== undefined && counted(features, "feature"),
    rows !== undefined && counted(rows, "row"),
    kind === "archive" && `${layer.format}, zoom ${layer.minzoom} to ${layer.maxzoom}`,
  ];
  return parts.filter(Boolean).join(" · ");
}

/**
 * @param {Layer} layer
 * @param {string} rel
 */
export const hasLink = (layer, rel) => layer.links.some((link) => link.rel === rel);

/**
 * Whether a layer has values that the token may read. Archives and some keys give only pictures.
 * @param {Layer} layer
 */
export const hasValues = (layer) => hasLink(layer, "statistics");

/** @param {Layer} layer */
export const isVectorArchive = ({ kind, format = "" }) =>
  kind === "archive" && ["mvt", "pbf"].includes(format);

/** @param {Layer} layer */
export const hasPolygons = (layer) => /Polygon/.test(`${layer.geometry_types}`);

/** @param {Field | undefined} field */
export const isNumeric = (field) => field?.type === "integer" || field?.type === "real";

/** @param {string[]} kinds */
export const layersOf = (...kinds) =>
  [...state.layers.values()].filter(({ kind }) => kinds.includes(kind));

/**
 * The layers that are made of this one, which keep it from being deleted.
 * @param {string} id
 */
export const usersOf = (id) => everyLayer().filter((layer) => layer.members?.includes(id));

/**
 * The raster that a clipped one is cut from, or else the layer itself.
 * @param {Layer} layer
 */
export const uncut = (layer) => (layer.bands && state.layers.get(layer.left ?? "")) || layer;

/** @param {Item} item */
export const encodesHeights = (item) =>
  ["terrainrgb", "terrarium"].includes(styleOf(item).algorithm);

/**
 * The cube's variable that an item shows.
 * @param {Item} item
 */
export function variableOf(item) {
  const { variables = [] } = uncut(item.layer);
  const chosen = styleOf(item).variable;
  return variables.find(({ name }) => name === chosen) ?? variables.at(0);
}

/**
 * Whether a layer is a stack or a map, which draw other layers.
 * @param {Layer} layer
 */
export const drawsLayers = ({ kind }) => kind === "stack" || kind === "map";

/**
 * The dates of each layer of a stack or a map, leaving out the layers that have none.
 * @param {Layer} layer
 * @returns {string[][]}
 */
export function datesOfMembers({ layers, members = [] }) {
  const lists = (layers ?? members.map((id) => ({ id, style: {} }))).map(({ id, style }) => {
    const layer = state.layers.get(id);
    return layer ? datesOf({ key: id, layer, query: fromSaved(style), visible: true }) : [];
  });
  return lists.filter((dates) => dates.length);
}

/**
 * The dates of a cube's variable or of a mosaic's scenes, the oldest first. A stack or a map has
 * those that all its dated layers share, since the server refuses a date that one of them lacks.
 * @param {Item} item
 * @returns {string[]}
 */
export function datesOf(item) {
  if (!drawsLayers(item.layer)) {
    return variableOf(item)?.datetimes ?? uncut(item.layer).datetimes ?? [];
  }
  const [first = [], ...others] = datesOfMembers(item.layer);
  const sets = others.map((dates) => new Set(dates));
  return first.filter((date) => sets.every((set) => set.has(date)));
}

/**
 * The fields of an item's features.
 * @param {Item} item
 */
export function fieldsOf(item) {
  // Such a join returns the left features as they are.
  const isLeftOnly = ["matched", "unmatched"].includes(styleOf(item).keep ?? item.layer.keep);
  return (isLeftOnly ? state.layers.get(item.layer.left ?? "") : item.layer)?.fields ?? [];
}

/**
 * A band's or a field's name as a filter or an expression takes it.
 * @param {string} name
 */
export const quotedName = (name) =>
  /^[A-Za-z_]\w*$/.test(name) ? name : `\`${name.replaceAll("`", "``")}\``;
