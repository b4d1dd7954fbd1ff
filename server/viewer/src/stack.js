// The list of what is on the map, from the top down.

import { caption } from "./catalog.js";
import { byId, fill, h, onChange } from "./dom.js";
import { titleOf } from "./layers.js";
import { openSheet } from "./sheets.js";
import { changed, isUnsaved, keep, select, state, subscribe } from "./state.js";
import { hint, iconButton } from "./widgets.js";

/** @param {Item} item */
function status(item) {
  if (item.error) return "Tiles failed";
  if (isUnsaved(item.key)) return "Overlay, not saved";
  return Object.keys(item.query).length ? "Style not saved" : "";
}

/**
 * @param {Item} item
 * @param {number} index
 */
function stackRow(item, index) {
  const { key, visible } = item;
  const title = titleOf(item);
  const toggle = () => {
    item.visible = !visible;
    changed();
  };
  /** @type {(name: "up" | "down", step: number) => HTMLElement} */
  const mover = (name, step) => {
    const other = state.items[index + step];
    const swap = () => {
      if (other) [state.items[index], state.items[index + step]] = [other, item];
      changed();
    };
    // A disabled button would lose the focus on reaching the end.
    const properties = { id: `${name}:${key}`, ariaDisabled: `${!other}` };
    return iconButton(name, `Move ${title} ${name}`, swap, properties);
  };
  const choose = () => {
    select(key);
    openSheet("inspector");
  };
  const remove = () => {
    keep((other) => other !== item);
    byId("stack-title").focus();
  };
  const ariaCurrent = `${key === state.selected}`;
  return h(
    "li",
    { className: [item.error && "failed", !visible && "off"].filter(Boolean).join(" ") },
    iconButton(visible ? "shown" : "hidden", `${visible ? "Hide" : "Show"} ${title}`, toggle, {
      id: `toggle:${key}`,
    }),
    h(
      "button",
      { type: "button", id: `item:${key}`, className: "entry", ariaCurrent, onclick: choose },
      caption(title, status(item)),
    ),
    mover("up", 1),
    mover("down", -1),
    iconButton("close", `Take ${title} off the map`, remove),
  );
}

export function showStack() {
  const rows = () =>
    state.items.map((item) => [item.key, item.visible, titleOf(item), status(item)]);
  const draw = () => {
    fill(byId("stack"), ...state.items.map(stackRow).reverse());
    fill(byId("stack-note"), !state.items.length && hint("Nothing yet. Pick a layer below."));
  };
  // The rows hold their items, so they are also drawn anew when the address replaces those.
  let [items, generation] = [state.items, 0];
  const shown = () => {
    if (items !== state.items) [items, generation] = [state.items, generation + 1];
    return [generation, state.selected, rows()];
  };
  subscribe(onChange(shown, draw));
}
