// Compares two layers, or two dates of one, on either side of a divider.

import { byId, fill, h, onChange } from "./dom.js";
import { datesOf, titleOf } from "./layers.js";
import { changed, findItem, queryWith, state, subscribe, visibleItems } from "./state.js";
import { dateFormat } from "./text.js";
import { iconButton, refill } from "./widgets.js";

/** @type {Item | undefined} The left item at another date. */
let twin;
/** The divider's position, as a share of the map's width. */
let split = 0.5;

/** The items to draw: those of the state, and a copy of one if two of its dates are compared. */
export function shownItems() {
  const [key = "", right = ""] = state.swipe ?? [];
  const left = findItem(key);
  if (!left || !right.startsWith("@")) return state.items;
  if (twin?.key !== key) twin = { ...left };
  return [
    ...state.items,
    Object.assign(twin, left, { query: queryWith(left, { datetime: right.slice(1) }) }),
  ];
}

/**
 * The side of the divider that an item is kept to, if any.
 * @param {Item} item
 */
export function sideOf(item) {
  if (item === twin || item.key === state.swipe?.[1]) return "right";
  return item.key === state.swipe?.[0] ? "left" : "";
}

/**
 * The items that show at a share of the map's width.
 * @param {number} share
 */
export const itemsAt = (share) =>
  shownItems().filter(
    (item) => item.visible && sideOf(item) !== (share < split ? "right" : "left"),
  );

/**
 * What the item on the left can be compared with: the others from the top down, and its own dates.
 * @param {Item} left
 * @returns {[string, string][]}
 */
function counterparts(left) {
  const others = visibleItems().filter((item) => item !== left);
  const dates = datesOf(left).length > 1 ? datesOf(left) : [];
  const format = dateFormat(dates);
  return [
    ...others.reverse().map((item) => /** @type {[string, string]} */ ([item.key, titleOf(item)])),
    ...dates.map((date) => /** @type {[string, string]} */ ([`@${date}`, format(date)])),
  ];
}

const comparable = () =>
  visibleItems().filter((item) => visibleItems().length > 1 || datesOf(item).length > 1);

/** @param {Item | undefined} left */
function compare(left) {
  state.swipe = left && [left.key, counterparts(left)[0][0]];
  changed();
}

/** The button that starts and ends a comparison. */
export function swipeButton() {
  const toggle = iconButton("swipe", "Compare by swiping", () => {
    const left = comparable().find(({ key }) => key === state.selected) ?? comparable().at(-1);
    compare(state.swipe ? undefined : left);
  });
  subscribe(() =>
    Object.assign(toggle, { hidden: !comparable().length, ariaPressed: `${Boolean(state.swipe)}` }),
  );
  return toggle;
}

export function offerSwipe() {
  const holder = byId("swipe");
  const [left, right] = ["Left", "Right"].map((side) => h("select", { ariaLabel: `${side} side` }));
  const divider = h("input", { type: "range", step: "0.5", value: "50", ariaLabel: "Divider" });
  divider.oninput = () => {
    split = divider.valueAsNumber / 100;
    holder.parentElement?.style.setProperty("--split", `${divider.value}%`);
  };
  left.onchange = () => compare(findItem(left.value));
  right.onchange = () => {
    state.swipe = [left.value, right.value];
    changed();
  };
  fill(holder, divider, h("div", { className: "sides" }, left, right));
  const lists = () => {
    const item = comparable().find(({ key }) => key === state.swipe?.[0]);
    const rights = item ? counterparts(item) : [];
    // A side may have been hidden or taken off the map.
    if (!rights.some(([value]) => value === state.swipe?.[1])) state.swipe = undefined;
    return { sides: state.swipe, lefts: comparable().reverse(), rights };
  };
  const draw = onChange(
    () => {
      const { sides, lefts, rights } = lists();
      return {
        sides,
        rights,
        lefts: lefts.map((item) => /** @type {[string, string]} */ ([item.key, titleOf(item)])),
      };
    },
    ({ sides, lefts, rights }) => {
      holder.hidden = !sides;
      refill(left, lefts, sides?.[0]);
      refill(right, rights, sides?.[1]);
    },
  );
  subscribe(draw);
}
