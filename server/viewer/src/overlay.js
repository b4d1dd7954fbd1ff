// Building an overlay of two layers, and its settings.

import { request, authorised } from "./api.js";
import { ask } from "./dialogs.js";
import { byId, fill, h } from "./dom.js";
import { spoken } from "./layers.js";
import { reveal } from "./map.js";
import { toQuery, withoutEmpty } from "./params.js";
import { describe, pathOf, show, state, subscribe } from "./state.js";
import { field, group, hint, options, row } from "./widgets.js";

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
const JOIN_PREDICATES = ["intersects", "within", "contains", "disjoint"];
const JOIN_RESULTS = ["pairs", "matched", "unmatched"];
/** The parameters that say what an overlay is, not how it looks. */
export const OVERLAY_SETTINGS = ["predicate", "keep", "left_buffer", "right_buffer", "min_area"];

/** @param {string[]} kinds */
const layersOf = (...kinds) =>
  [...state.layers.values()].filter(({ kind }) => kinds.includes(kind));

/**
 * @param {Layer[]} layers
 * @param {Layer | undefined} preferred
 */
function layerList(layers, preferred) {
  const label = (/** @type {Layer} */ { id, title }) => (title === id ? id : `${title} (${id})`);
  const select = h("select", {}, ...options(layers.map((layer) => [layer.id, label(layer)])));
  if (preferred && layers.includes(preferred)) select.value = preferred.id;
  return select;
}

function build() {
  const vectors = layersOf("vector");
  const left = layerList(
    layersOf("vector", "raster", "mosaic", "cube"),
    state.layers.get(state.selected),
  );
  const cutters = vectors.filter((layer) => layer.geometry_types?.join().includes("Polygon"));
  const right = layerList(vectors, cutters.find(({ id }) => id !== left.value) ?? cutters[0]);
  const operation = h("select");
  const meaning = hint();
  const buffer = h("input", { type: "number", step: "any", placeholder: "0" });
  const explain = () => fill(meaning, OPERATIONS[operation.value]);
  const offer = () => {
    const names = state.layers.get(left.value)?.bands ? FOR_RASTERS : Object.keys(OPERATIONS);
    const chosen = names.includes(operation.value) ? operation.value : names[0];
    fill(operation, ...options(names.map((name) => [name, spoken(name)])));
    operation.value = chosen;
    explain();
  };
  [left.onchange, operation.onchange] = [offer, explain];
  offer();
  const accept = async () => {
    const key = [operation.value, left.value, right.value].join("/");
    const query = withoutEmpty({ right_buffer: buffer.value });
    const layer = await describe(key);
    // Only a tile request reveals that the two layers do not suit the operation.
    const sample = layer.links
      .find(({ rel }) => rel === "preview")
      ?.href.split("/tiles/")
      .at(-1);
    await authorised(() => request(`${pathOf(key)}/tiles/${sample}${toQuery(query)}`));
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

export function offerOverlays() {
  const opener = /** @type {HTMLButtonElement} */ (byId("new-overlay"));
  opener.onclick = build;
  subscribe(() => {
    opener.disabled = !layersOf("vector").length;
    opener.title = opener.disabled ? "An overlay needs a vector layer" : "";
  });
}

/** @param {import("./form.js").Form} form */
export function overlaySettings(form) {
  const { layer } = form.item;
  const defined = (/** @type {string} */ name, usual = "0") =>
    `${Reflect.get(layer, name) ?? usual}`;
  /** @type {(label: string, name: string, list: string[], cleared?: string[]) => HTMLElement} */
  const choice = (label, name, list, cleared) =>
    form.choice(
      label,
      () => list,
      () => form.get(name) || defined(name, list[0]),
      (value) => form.set({ [name]: value }, cleared),
    );
  const metres = (/** @type {string} */ label, /** @type {string} */ name) =>
    form.number(label, name, defined(name));
  return group(
    "Overlay",
    layer.op === "join" &&
      row(
        choice("Predicate", "predicate", JOIN_PREDICATES),
        choice("Keep", "keep", JOIN_RESULTS, ["attribute", "filter", "rescale"]),
      ),
    row(
      layer.fields && metres("Left buffer, m", "left_buffer"),
      metres("Right buffer, m", "right_buffer"),
      layer.fields && layer.op !== "join" && metres("Least area, m²", "min_area"),
    ),
    layer.bands && form.text(`Filter of ${layer.right}`, "filter", "name == 'France'"),
  );
}
