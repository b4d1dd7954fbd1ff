// Dialogs that put another layer's data on features: a join by key, and a summary by zone.

import { ask } from "./dialogs.js";
import { hasPolygons, hasValues, isNumeric, layersOf } from "./layers.js";
import { defineLayer } from "./saving.js";
import { state } from "./state.js";
import { field, hint, layerOptions, refill, row, selectOf, textInput } from "./widgets.js";

const joinable = () =>
  layersOf("vector")
    .filter(hasValues)
    .filter((layer) => !layer.join && !layer.summary && layer.fields?.length);
const tables = () => [...state.tables, ...joinable()];
const zones = () =>
  layersOf("vector")
    .filter(hasValues)
    .filter((layer) => hasPolygons(layer) && !layer.summary);
const measurable = () =>
  layersOf("vector", "raster", "mosaic", "cube")
    .filter(hasValues)
    .filter((layer) => !layer.summary);

export const canJoin = () => joinable().length > 0 && tables().length > 1;
export const canSummarise = () => zones().length > 0 && measurable().length > 1;

/**
 * Two lists of layers, which start on different ones and prefer the selected layer.
 * @param {Layer[]} firsts
 * @param {Layer[]} seconds
 */
function pairOf(firsts, seconds) {
  const first = selectOf(layerOptions(firsts), state.selected);
  const others = seconds.filter(({ id }) => id !== first.value);
  const other = others.find(({ id }) => id === state.selected) ?? others[0];
  const second = selectOf(layerOptions(seconds), other?.id);
  const chosen = () => [firsts[first.selectedIndex], seconds[second.selectedIndex]];
  return { first, second, chosen };
}

/** @param {Layer} layer */
const fieldNames = ({ fields = [] }) => fields.map(({ name }) => name);

export function askForJoin() {
  const { first, second, chosen } = pairOf(joinable(), tables());
  const [keys, name] = [[selectOf([]), selectOf([])], textInput()];
  const update = () => {
    const names = chosen().map(fieldNames);
    const lower = names.map((list) => list.map((name) => name.toLowerCase()));
    const shared = lower[0].find((name) => lower[1].includes(name)) ?? "";
    keys.forEach((key, side) => refill(key, names[side], names[side][lower[side].indexOf(shared)]));
    name.placeholder = chosen()
      .map(({ title }) => title)
      .join(" with ");
  };
  first.onchange = second.onchange = update;
  update();
  const accept = () => {
    const on = { [keys[0].value]: keys[1].value };
    const definition = { type: "Join", layer: first.value, table: second.value, on };
    const added = (/** @type {Layer} */ { fields = [] }) =>
      fields.slice(chosen()[0].fields?.length);
    return defineLayer(name.value.trim() || name.placeholder, definition, (layer) =>
      added(layer).find(isNumeric),
    );
  };
  return ask(
    { title: "Join a table to a layer", action: "Join", accept },
    hint("Each feature gets the columns of the row that has its key."),
    row(field("Layer", first), field("Its key", keys[0])),
    row(field("Table", second), field("The table's key", keys[1])),
    field("Name", name),
  );
}

export function askForSummary() {
  const { first, second, chosen } = pairOf(zones(), measurable());
  const [attribute, name] = [selectOf([]), textInput()];
  const attributeField = field("Field", attribute);
  const update = () => {
    const [polygons, source] = chosen();
    const numbers = (source.fields ?? []).filter(isNumeric).map((field) => field.name);
    refill(attribute, [["", "None: count the features"], ...numbers]);
    attributeField.hidden = !numbers.length;
    name.placeholder = `${source.title} by ${polygons.title}`;
  };
  first.onchange = second.onchange = update;
  update();
  const accept = () => {
    const sides = { source: second.value, zones: first.value };
    const definition = { type: "Summary", ...sides, attribute: attribute.value || undefined };
    const named = (/** @type {Layer} */ { fields = [] }, /** @type {RegExp} */ pattern) =>
      fields.filter((field) => pattern.test(field.name) && isNumeric(field)).at(0);
    const statistic = chosen()[1].bands ? /^mean$|_mean$/ : attribute.value ? /^mean$/ : /^count$/;
    return defineLayer(name.value.trim() || name.placeholder, definition, (layer) =>
      named(layer, statistic),
    );
  };
  return ask(
    { title: "Summarise by zone", action: "Summarise", accept },
    hint("Each zone gets the count, sum, mean, minimum and maximum of what lies in it."),
    row(field("Summarise", second), attributeField),
    field("In each polygon of", first),
    field("Name", name),
  );
}
