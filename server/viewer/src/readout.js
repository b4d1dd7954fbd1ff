// The values and features under the cursor. A click, a tap or Enter pins a point.

import { request } from "./api.js";
import { reason } from "./dialogs.js";
import { byId, fill, h, onChange } from "./dom.js";
import { shortNumber, titleOf } from "./layers.js";
import { toDegrees } from "./map.js";
import { toQuery } from "./params.js";
import { pathOf, state, subscribe, visibleItems } from "./state.js";
import { hint, iconButton } from "./widgets.js";

const MAX_FEATURES = 3;
const PAUSE_MILLISECONDS = 60;

/** @param {[string, unknown][]} entries */
function table(entries) {
  const text = (/** @type {unknown} */ value) =>
    typeof value === "string" ? value : JSON.stringify(value);
  const cells = entries.flatMap(([name, value]) => [h("dt", {}, name), h("dd", {}, text(value))]);
  return h("dl", { className: "facts" }, ...cells);
}

/**
 * @param {string} title
 * @param {AtPoint} found
 * @returns {HTMLElement[]}
 */
function sections(title, { layers, values = [], band_names: names = [], features = [], more }) {
  if (layers) return Object.entries(layers).flatMap((entry) => sections(...entry));
  /** @type {HTMLElement[]} */
  const tables = features.map(({ id, properties }) => {
    const entries = Object.entries(properties ?? {});
    return table(entries.length ? entries : [["feature", id]]);
  });
  if (more) tables.push(hint(`and ${more.toLocaleString("en")} more`));
  if (values.some((value) => value !== null)) {
    const text = values.map((value) => (typeof value === "number" ? shortNumber(value) : value));
    tables.push(table(text.map((value, band) => [names[band], value ?? "no data"])));
  }
  return tables.length ? [h("h3", {}, title), ...tables] : [];
}

/**
 * @param {Item} item
 * @param {number[]} place
 */
async function look(item, place) {
  const zoom = Math.round(state.view?.zoom ?? 0);
  const query = toQuery({ ...item.query, zoom: `${zoom}`, limit: `${MAX_FEATURES}` });
  try {
    const reply = await request(`${pathOf(item.key)}/point/${place.join()}${query}`);
    return sections(titleOf(item), await reply.json());
  } catch (error) {
    return [h("h3", {}, titleOf(item)), h("p", { className: "fault" }, reason(error))];
  }
}

/** @param {import("ol/Map.js").default} map */
export function followCursor(map) {
  const card = byId("readout");
  const pin = new ol.Overlay({ element: h("div", { className: "pin" }), stopEvent: false });
  map.addOverlay(pin);
  /** @type {number[] | undefined} */
  let wanted;
  let isAsking = false;

  /** @param {number[]} place */
  async function showAt(place) {
    const items = visibleItems().filter((item) => item.layer.kind !== "archive" && !item.error);
    const found = (await Promise.all(items.reverse().map((item) => look(item, place)))).flat();
    if (!wanted) return;
    const isPinned = Boolean(pin.getPosition());
    const heading = h("span", {}, place.map((degrees) => degrees.toFixed(5)).join(", "));
    heading.title = "Longitude, latitude";
    const close = isPinned && iconButton("close", "Release the pin", release);
    const nothing = isPinned && !found.length && hint("Nothing here.");
    card.ariaLive = isPinned ? "polite" : "off";
    card.classList.toggle("pinned", isPinned);
    fill(card, h("header", {}, heading, close), ...found, nothing);
  }

  /**
   * One question at a time, and then only about the latest place.
   * @param {number[]} coordinate
   */
  async function inspect(coordinate) {
    const place = toDegrees(coordinate);
    if (!(Math.abs(place[1]) <= 90)) return;
    wanted = place;
    if (isAsking) return;
    isAsking = true;
    for (let shown; wanted && shown !== wanted;) {
      shown = wanted;
      await showAt(shown);
      await new Promise((resolve) => setTimeout(resolve, PAUSE_MILLISECONDS));
    }
    isAsking = false;
  }

  function release() {
    pin.setPosition(undefined);
    wanted = undefined;
    fill(card);
  }

  /** @param {number[] | undefined} coordinate */
  function pinAt(coordinate) {
    pin.setPosition(coordinate);
    if (coordinate) inspect(coordinate);
  }

  map.on("pointermove", ({ coordinate, dragging }) => {
    if (!dragging && !pin.getPosition()) inspect(coordinate);
  });
  map.on("singleclick", ({ coordinate }) => pinAt(coordinate));
  map.on("change:view", release);
  byId("map").onpointerleave = () => pin.getPosition() || release();
  byId("map").onkeydown = ({ key }) => {
    if (key === "Enter") pinAt(map.getView().getCenter());
    if (key === "Escape") release();
  };
  const shown = () => [state.revision, visibleItems().map(({ key, query }) => [key, query])];
  subscribe(onChange(shown, () => pinAt(pin.getPosition())));
}
