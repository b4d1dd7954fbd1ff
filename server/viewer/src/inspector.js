// The selected layer's panel: its style, its addresses and its description.

import { about } from "./about.js";
import { addresses } from "./addresses.js";
import { report } from "./dialogs.js";
import { byId, fill, h } from "./dom.js";
import { downloads } from "./downloads.js";
import { Form } from "./form.js";
import { preRendering } from "./jobs.js";
import { datesOf, datesOfMembers, drawsLayers, summary, titleOf, usersOf } from "./layers.js";
import { zoomTo } from "./map.js";
import { overlaySettings } from "./overlay.js";
import { OVERLAY_SETTINGS } from "./params.js";
import { rasterStyle } from "./raster-style.js";
import { saveOverlay, saveStyle } from "./saving.js";
import { changed, findItem, isUnsaved, refresh, show, state, styleOf, subscribe } from "./state.js";
import { vectorStyle } from "./vector-style.js";
import { button, group, hint, iconButton, row } from "./widgets.js";

/** @type {import("./widgets.js").Options} */
const BLENDS = [
  ["", "Normal"],
  ["multiply", "Multiply"],
  ["screen", "Screen"],
];
const TABS = ["Style", "Addresses", "Export", "About"];
let openTab = 0;

/** @param {Form} form */
function styleActions(form) {
  const { item } = form;
  const revert = button("Revert", () => {
    item.query = {};
    changed();
  });
  // An overlay's settings say what it is, so they are no part of its look.
  const look = () => Object.keys(styleOf(item)).filter((name) => !OVERLAY_SETTINGS.includes(name));
  const reset = button("Defaults", () => form.set({}, look()));
  /** @type {(item: Item) => Promise<unknown>} */
  const saving = isUnsaved(item.key) ? saveOverlay : saveStyle;
  const label = isUnsaved(item.key) ? "Save as a layer…" : "Save style";
  const save = button(label, () => form.settled.then(() => saving(item)).catch(report), "primary");
  form.watch(
    () => [Object.keys(item.query).length, look().length],
    ([edits, total]) => {
      revert.disabled = !edits;
      reset.disabled = !total;
      save.disabled = !edits && !isUnsaved(item.key);
    },
  );
  revert.title = "Return to the saved style";
  reset.title = "Clear every setting";
  const maySave = state.writes !== "closed" && item.layer.origin !== "declared";
  return h("footer", {}, maySave && save, !isUnsaved(item.key) && revert, reset);
}

/**
 * The layers that a stack or a map draws.
 * @param {Item} item
 */
function members(item) {
  const { kind, members: ids = [] } = item.layer;
  const layers = [...new Set(ids)].flatMap((id) => state.layers.get(id) ?? []);
  const buttons = layers.map((layer) => button(layer.title, () => show(layer.id, layer), "small"));
  const how =
    kind === "map" ? "A MapLibre style draws these layers." : "It draws these layers together.";
  return group(
    "Made of",
    hint(`${how} Press one to add it to the map.`),
    h("div", { className: "buttons" }, ...buttons),
    datesOf(item).length < 2 &&
      datesOfMembers(item.layer).some((dates) => dates.length > 1) &&
      hint("Their dates differ, so they cannot be played together."),
  );
}

/** @param {Form} form */
function style(form) {
  const { layer } = form.item;
  if (layer.kind === "archive") {
    return [group("Style", hint("An archive's tiles are already drawn, so it has no style."))];
  }
  const controls = layer.bands ? rasterStyle(form) : layer.fields && vectorStyle(form);
  const opacity = form.slider(
    "Opacity",
    { min: 0, max: 100, step: 5, unit: "%" },
    () => Math.round(100 * Number(form.get("opacity") || 1)),
    (percent) => form.set({ opacity: percent === 100 ? "" : `${percent / 100}` }),
  );
  const stackNote = hint("These apply to each of its layers but the lowest.");
  return [
    layer.kind === "overlay" && overlaySettings(form),
    drawsLayers(layer) && members(form.item),
    ...(controls?.main ?? []),
    group(
      "Stacking",
      row(opacity, form.select("Blend", "blend", BLENDS)),
      layer.kind === "stack" && stackNote,
    ),
    controls?.more,
    styleActions(form),
  ];
}

/** @param {(() => import("./dom.js").Child[])[]} contents Each is built when its tab first opens. */
function tabbed(contents) {
  const panels = TABS.map((name) =>
    h("div", { className: "tab-panel", role: "tabpanel", ariaLabel: name }),
  );
  /** @param {number} chosen */
  const open = (chosen) => {
    openTab = chosen;
    if (!panels[chosen].firstChild) fill(panels[chosen], ...contents[chosen]());
    tabs.forEach((tab, index) => {
      Object.assign(tab, {
        ariaSelected: `${index === chosen}`,
        tabIndex: index === chosen ? 0 : -1,
      });
      panels[index].hidden = index !== chosen;
    });
  };
  const tabs = TABS.map((name, index) =>
    h(
      "button",
      { type: "button", role: "tab", id: `tab:${name}`, onclick: () => open(index) },
      name,
    ),
  );
  const onkeydown = (/** @type {KeyboardEvent} */ { key }) => {
    const step = { ArrowLeft: TABS.length - 1, ArrowRight: 1 }[key];
    if (!step) return;
    open((openTab + step) % TABS.length);
    tabs[openTab].focus();
  };
  open(openTab);
  return [h("div", { role: "tablist", onkeydown }, ...tabs), ...panels];
}

/** @param {Form} form */
const exports = (form) => [downloads(form), preRendering(form)];

/** @param {Form} form */
function content(form) {
  const { item } = form;
  const why = h("p", { className: "reason" });
  const retry = button("Try again", () => refresh().catch(report), "small");
  const fault = h("div", { className: "fault", role: "alert" }, why, retry);
  form.watch(
    () => item.error,
    (error = "") => {
      why.textContent = error;
      fault.hidden = !error;
    },
  );
  const title = titleOf(item);
  const heading = h("div", {}, h("h2", { title }, title), hint(summary(item.layer)));
  const zoom = iconButton("fit", "Zoom to this layer", () => zoomTo(item.layer));
  return [
    h("header", {}, heading, zoom),
    fault,
    ...tabbed([style, addresses, exports, about].map((build) => () => build(form))),
  ];
}

export function showInspector() {
  /** @type {Form | undefined} */
  let form;
  /** @type {string | undefined} */
  let described;
  let revision = "";
  subscribe(() => {
    const item = findItem(state.selected);
    if (item && item === form?.item && revision === `${state.revision} ${state.writes}`)
      return form.sync();
    revision = `${state.revision} ${state.writes}`;
    // A saved style needs no new controls, and the old ones keep their focus and scroll position.
    const description = JSON.stringify([
      { ...item?.layer, style: undefined },
      state.writes,
      item && usersOf(item.key).length,
    ]);
    if (item === form?.item && description === described) return form?.sync();
    [form, described] = [item && new Form(item), description];
    const none = hint("Put a layer on the map to style it and to copy its addresses.");
    fill(byId("inspector"), ...(form ? content(form) : [none]));
    document.body.classList.toggle("inspecting", Boolean(item));
  });
}
