// Changes on the server: styles, names, new layers made of others, and deleting.

import { create, isAboutTakenId, write } from "./api.js";
import { ask, notify } from "./dialogs.js";
import { h } from "./dom.js";
import { openTable } from "./feature-table.js";
import { freeId, ID_PATTERN, ID_RULE, isTaken, toId } from "./layers.js";
import { zoomTo } from "./map.js";
import { OVERLAY_SETTINGS, toSaved } from "./params.js";
import { describe, pathOf, refresh, show, state, styleToSave } from "./state.js";
import { asSentence } from "./text.js";
import { field, hint, textInput } from "./widgets.js";

/** @param {string} value */
export const idInput = (value) =>
  textInput({ value, required: true, pattern: ID_PATTERN, title: ID_RULE });

/** @param {Item} item */
export async function saveStyle(item) {
  const { query } = item;
  await write("PUT", `${pathOf(item.key)}/style`, toSaved(styleToSave(item)));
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
async function saveAs(title, suggestion, define) {
  const input = idInput(freeId(await toId(suggestion)));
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
  const entries = Object.entries(styleToSave(item));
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

/**
 * Shows a layer that has just come to the server, with the server's notes on it.
 * @param {string} id
 * @param {string} event What happened to it.
 * @param {(layer: Layer) => Field | undefined} [colouredBy]
 */
export async function present(id, event, colouredBy) {
  await refresh();
  const layer = await describe(id);
  if (layer.kind === "table") {
    openTable({ key: id });
  } else {
    const attribute = colouredBy?.(layer)?.name;
    show(id, layer, attribute ? { attribute } : {});
    zoomTo(layer);
  }
  notify([`${layer.title} is ${event}.`, ...(layer.notes ?? []).map(asSentence)].join(" "));
}

/**
 * Defines a layer under a name in any script, and shows it. It replaces no other layer.
 * @param {string} title
 * @param {object} definition
 * @param {Parameters<typeof present>[2]} [colouredBy]
 */
export async function defineLayer(title, definition, colouredBy) {
  const [suggestion] = await Promise.all([toId(title), refresh()]);
  const id = freeId(suggestion);
  await create(pathOf(id), { ...definition, title });
  await present(id, "added", colouredBy);
}

/** @param {Layer} layer */
export function renameLayer(layer) {
  const title = textInput({ value: layer.title, required: true });
  const credit = textInput({ value: layer.attribution ?? "" });
  const accept = async () => {
    const names = { title: title.value.trim() || null, attribution: credit.value.trim() || null };
    await write("PATCH", pathOf(layer.id), names);
    await refresh();
  };
  return ask(
    { title: "Rename this layer", action: "Rename", accept },
    field("Name", title),
    field("Credit", credit),
    hint(`Its id stays ${layer.id}, so its addresses keep working.`),
  );
}

/** @param {{id: string, title?: string}} layer */
export function deleteLayer({ id, title = id }) {
  const accept = async () => {
    await write("DELETE", pathOf(id));
    await refresh();
    notify(`${title} is deleted.`);
  };
  return ask(
    { title: "Delete this layer?", action: "Delete", isDanger: true, accept },
    h("p", {}, h("b", {}, title), " and its style leave the server for good."),
  );
}
