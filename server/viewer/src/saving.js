// Changes on the server: styles, saved overlays and stacks, and deleting.

import { create, isAboutTakenId, write } from "./api.js";
import { ask, notify } from "./dialogs.js";
import { h } from "./dom.js";
import { freeId, ID_PATTERN, ID_RULE, isTaken, toId } from "./layers.js";
import { OVERLAY_SETTINGS } from "./overlay.js";
import { toSaved } from "./params.js";
import { describe, keep, pathOf, refresh, show, state, styleOf } from "./state.js";
import { field, hint, textInput } from "./widgets.js";

/** @param {string} value */
export const idInput = (value) =>
  textInput({ value, required: true, pattern: ID_PATTERN, title: ID_RULE });

/** @param {Item} item */
export async function saveStyle(item) {
  const { query } = item;
  await write("PUT", `${pathOf(item.key)}/style`, toSaved(styleOf(item)));
  // What was changed meanwhile is not saved yet.
  if (item.query === query) item.query = {};
  await refresh();
  notify(`The style of ${item.layer.title} is saved.`);
}

/**
 * @param {string} title
 * @param {string} suggestion
 * @param {(id: string) => Promise<void>} define
 */
function saveAs(title, suggestion, define) {
  const input = idInput(freeId(toId(suggestion)));
  const accept = async () => {
    const taken = new Error(`There is already a layer ${input.value}.`);
    if (isTaken(input.value)) throw taken;
    await define(input.value).catch((error) =>
      Promise.reject(isAboutTakenId(error) ? taken : error),
    );
    notify(`Saved as ${input.value}.`);
  };
  const note = hint("It gets addresses of its own, and follows changes to its layers.");
  return ask({ title, action: "Save", accept }, field("Layer id", input), note);
}

/** @param {Item} item */
export function saveOverlay(item) {
  const { id: suggestion, op, left, right } = item.layer;
  const entries = Object.entries(styleOf(item));
  const settings = entries.filter(([name]) => OVERLAY_SETTINGS.includes(name));
  const style = Object.fromEntries(entries.filter((entry) => !settings.includes(entry)));
  return saveAs("Save the overlay as a layer", suggestion, async (id) => {
    await create(pathOf(id), {
      type: "Overlay",
      op,
      left,
      right,
      ...Object.fromEntries(settings),
    });
    await write("PUT", `${pathOf(id)}/style`, toSaved(style)).finally(refresh);
    const saved = { ...item, key: id, layer: await describe(id), query: {} };
    state.items = state.items.map((other) => (other === item ? saved : other));
    show(id, saved.layer);
  });
}

/** @param {Item[]} items */
export function saveStack(items) {
  const layers = items.map(({ key, query }) => ({ id: key, style: toSaved(query) }));
  return saveAs("Save the map as a layer", "map", async (id) => {
    await create(pathOf(id), { type: "Stack", layers });
    await refresh();
  });
}

/** @param {Item} item */
export function deleteLayer(item) {
  const accept = async () => {
    await write("DELETE", pathOf(item.key));
    keep((other) => other !== item);
    await refresh();
    notify(`${item.layer.title} is deleted.`);
  };
  return ask(
    { title: "Delete this layer?", action: "Delete", isDanger: true, accept },
    h("p", {}, h("b", {}, item.layer.title), " and its style leave the server for good."),
  );
}
