// Building an overlay of two layers, and its settings.

import { request, authorised } from "./api.js";
import { ask } from "./dialogs.js";
import { fill, h } from "./dom.js";
import { hasPolygons, hasValues, layersOf } from "./layers.js";
import { reveal } from "./map.js";
import { toQuery, withoutEmpty } from "./params.js";
import { describe, findItem, pathOf, show, state, styleOf } from "./state.js";
import { field, group, hint, layerOptions, refill, row, selectOf } from "./widgets.js";
import { spoken } from "./text.js";

/** @type {Record<string, string>} */
const OPERATIONS = {
  intersection: "What the two layers share, with the fields of both.",
  clip: "The part of the left layer that lies inside the right one.",
  difference: "The left layer without the right one.",
  union: "Everything in either layer, cut where they overlap.",
  symmetric_difference: "What lies in only one of the layers.",
  identity: "The whole left layer, cut by the right one, with the fields of both.",
  join: "Whole left features, matched with the right ones that they meet.",
};
const FOR_RASTERS = ["clip", "intersection", "difference"];
/** @type {import("./widgets.js").Options} */
const PREDICATES = [
  ["intersects", "Meet"],
  ["within", "Lie within"],
  ["contains", "Contain"],
  ["disjoint", "Do not meet"],
];
/** @type {import("./widgets.js").Options} */
const RESULTS = [
  ["pairs", "One for each match"],
  ["matched", "Each matched, once"],
  ["unmatched", "Those with no match"],
];
const REPEATS =
  "A left feature is repeated for each right one that it matches, so counts and sums are too high.";

const sides = () => layersOf("vector", "raster", "mosaic", "cube").filter(hasValues);
const vectors = () => layersOf("vector").filter(hasValues);
export const canOverlay = () => vectors().length > 0;

/**
 * A key that no overlay on the map has, so that two of the same layers can differ in settings.
 * @param {string} key
 */
function freeKey(key) {
  let copy = 2;
  while (findItem(`${key}/${copy}`)) copy += 1;
  return findItem(key) ? `${key}/${copy}` : key;
}

/**
 * A side's filter as the map shows it, if that is not the saved one.
 * @param {string} id
 * @param {string} name
 */
function unsavedFilter(id, name) {
  const item = findItem(id);
  return item?.layer.fields && "filter" in item.query ? { [name]: styleOf(item).filter ?? "" } : {};
}

export function askForOverlay() {
  const left = selectOf(layerOptions(sides()), state.selected);
  const cutters = vectors().filter(hasPolygons);
  const cutter = cutters.find(({ id }) => id !== left.value) ?? cutters.at(0);
  const right = selectOf(layerOptions(vectors()), cutter?.id);
  const operation = h("select");
  const meaning = hint();
  const buffer = h("input", { type: "number", step: "any", placeholder: "0" });
  const explain = () =>
    fill(meaning, OPERATIONS[operation.value], operation.value === "join" && ` ${REPEATS}`);
  const offer = () => {
    const names = state.layers.get(left.value)?.bands ? FOR_RASTERS : Object.keys(OPERATIONS);
    refill(
      operation,
      names.map((name) => [name, spoken(name)]),
    );
    explain();
  };
  [left.onchange, operation.onchange] = [offer, explain];
  offer();
  const accept = async () => {
    const key = freeKey([operation.value, left.value, right.value].join("/"));
    const query = {
      ...withoutEmpty({ right_buffer: buffer.value }),
      ...unsavedFilter(left.value, "left.filter"),
      ...unsavedFilter(right.value, "right.filter"),
    };
    const layer = await describe(key);
    // Only a tile request reveals that the two layers do not suit the operation.
    const sample = layer.links
      .find(({ rel }) => rel === "preview")
      ?.href.split("/tiles/")
      .at(-1);
    await authorised(() => request(`${pathOf(key)}/tiles/${sample}${toQuery(query)}`), "tiles");
    // The left layer would hide what the overlay takes from it.
    for (const item of state.items) item.visible &&= item.key !== left.value;
    show(key, layer, query);
    reveal(layer);
  };
  ask(
    { title: "Overlay two layers", action: "Add to the map", accept },
    row(field("Left layer", left), field("Right layer", right)),
    field("Operation", operation),
    meaning,
    field("Grow the right layer first, by metres", buffer),
  );
}

/** @param {import("./form.js").Form} form */
export function overlaySettings(form) {
  const { layer } = form.item;
  /** @type {(name: string, usual: string) => string} */
  const inUse = (name, usual) => form.get(name) || `${Reflect.get(layer, name) ?? usual}`;
  /** @type {(label: string, name: string, list: import("./widgets.js").Options, cleared?: string[]) => HTMLElement} */
  const choice = (label, name, list, cleared) =>
    form.choice(
      label,
      () => list,
      () => inUse(name, list[0][0]),
      (value) => form.set({ [name]: value }, cleared),
    );
  const metres = (/** @type {string} */ label, /** @type {string} */ name) =>
    form.typed(
      label,
      () => inUse(name, "0"),
      (text) => ({ [name]: text || "0" }),
      {},
    );
  const filterOf = (/** @type {"left" | "right"} */ side) =>
    form.text(
      `Filter of ${state.layers.get(layer[side] ?? "")?.title}`,
      `${side}.filter`,
      "All features",
    );
  const ofPairs = ["attribute", "filter", "rescale", "classes", "colormap", "label"];
  return group(
    "Overlay",
    layer.op === "join" &&
      row(
        choice("Left features that", "predicate", PREDICATES),
        choice("Keep", "keep", RESULTS, ofPairs),
      ),
    layer.op === "join" &&
      form.when(
        () => inUse("keep", "pairs") === "pairs",
        h("p", { className: "warning" }, REPEATS),
      ),
    row(
      layer.fields && metres("Left buffer, m", "left_buffer"),
      metres("Right buffer, m", "right_buffer"),
      layer.fields && layer.op !== "join" && metres("Least area, m²", "min_area"),
    ),
    layer.fields && filterOf("left"),
    // With a raster on the left, a style's plain filter replaces that of the polygons.
    form.when(() => layer.fields || !form.get("filter"), filterOf("right")),
    layer.bands && form.when(() => form.get("filter"), form.text("Filter", "filter", "")),
  );
}
