// The card of values and features under the cursor. A click, a tap or Enter pins a point.

import { request } from "./api.js";
import { channelsOf } from "./bands.js";
import { reason } from "./dialogs.js";
import { byId, fill, h, onChange } from "./dom.js";
import { datesOf, drawsLayers, hasValues, uncut, variableOf } from "./layers.js";
import { toQuery } from "./params.js";
import { toDegrees } from "./projection.js";
import { readingsOf, valuesQuery } from "./readings.js";
import { seriesChart } from "./series.js";
import { pathOf, state, subscribe, visibleItems } from "./state.js";
import { itemsAt } from "./swipe.js";
import { hint, iconButton } from "./widgets.js";

const PAUSE_MILLISECONDS = 60;
/** A series reads every date, so it waits until the cursor rests for this long. */
const REST_MILLISECONDS = 400;
/** The pixels that are kept clear round the pin. */
const CLEARANCE = 16;

/** @type {Map<string, Series | Error | undefined>} The series of the latest point, by path. */
const allSeries = new Map();
let seriesRequests = new AbortController();

/**
 * An item's chart if its series has come. Otherwise that is fetched, and `onArrival` called.
 * @param {Item} item
 * @param {number[]} point
 * @param {boolean} isPinned
 * @param {() => void} onArrival
 */
function chartOf(item, point, isPinned, onArrival) {
  const isDated =
    datesOf(item).length > 1 || (uncut(item.layer).interval && !uncut(item.layer).datetimes);
  const hasSeries = item.layer.kind !== "overlay" && !drawsLayers(item.layer);
  if (!isDated || !hasSeries || !hasValues(item.layer)) return undefined;
  // Left to itself the server gives every band, and not only those that are shown.
  const shown = channelsOf(item).map(({ bidx }) => bidx);
  const bands = shown.every(Boolean) && !variableOf(item) && { bidx: shown.join(), bands: "" };
  const query = { ...valuesQuery(item), ...bands, datetime: "", pixel_selection: "" };
  const sorted = Object.fromEntries(Object.entries(query).sort());
  const path = (/** @type {Params} */ more) =>
    `${pathOf(item.key)}/timeseries/${point}${toQuery({ ...sorted, ...more })}`;
  const [identity, { signal }] = [`${state.revision}${path({})}`, seriesRequests];
  if (!allSeries.has(identity)) {
    allSeries.set(identity, undefined);
    const load = async () => {
      const series = await request(path({}), { signal })
        .then((reply) => reply.json())
        .catch((error) => error);
      if (signal.aborted) return;
      allSeries.set(identity, series);
      onArrival();
    };
    setTimeout(() => signal.aborted || load(), isPinned ? 0 : REST_MILLISECONDS);
  }
  const series = allSeries.get(identity);
  if (series instanceof Error) return hint(`There is no chart: ${reason(series)}`);
  return series && seriesChart(item, series, isPinned && path({ format: "csv" }));
}

function forgetSeries() {
  seriesRequests.abort();
  seriesRequests = new AbortController();
  allSeries.clear();
}

/**
 * Moves or shortens the card so that it leaves a pixel of the map in sight.
 * @param {HTMLElement} card
 * @param {number[] | undefined} pixel
 */
function keepClearOf(card, [x, y] = [Infinity, Infinity]) {
  card.style.top = card.style.maxHeight = "";
  const { offsetLeft: left, offsetTop: top, offsetWidth: width, offsetHeight: height } = card;
  if (x > left + width + CLEARANCE || y > top + height + CLEARANCE) return;
  const [above, below] = [y - CLEARANCE - top, byId("map").clientHeight - y - 2 * CLEARANCE];
  if (below > above) card.style.top = `${y + CLEARANCE}px`;
  card.style.maxHeight = `${Math.max(above, below)}px`;
}

/** @param {import("ol/Map.js").default} map */
export function followCursor(map) {
  const card = byId("readout");
  const pin = new ol.Overlay({ element: h("div", { className: "pin" }), stopEvent: false });
  map.addOverlay(pin);
  /** @type {{coordinate: number[]} | undefined} A new object for each request. */
  let wanted;
  let isAsking = false;

  const placeCard = () => {
    const position = pin.getPosition();
    keepClearOf(card, (position && map.getPixelFromCoordinate(position)) ?? undefined);
  };

  /** @param {number[]} coordinate */
  async function showAt(coordinate) {
    const point = toDegrees(coordinate);
    const share = (map.getPixelFromCoordinate(coordinate)?.[0] ?? 0) / byId("map").clientWidth;
    const items = itemsAt(share).reverse();
    const readings = await Promise.all(items.map((item) => readingsOf(item, point)));
    if (!wanted) return;
    const isPinned = Boolean(pin.getPosition());
    const isLatest = wanted.coordinate === coordinate;
    const found = items.flatMap((item, at) => {
      const chart = isLatest && chartOf(item, point, isPinned, () => inspect(coordinate));
      const lone = chart && !readings[at].length && h("h3", {}, item.layer.title);
      return [...readings[at], lone, chart].filter(Boolean);
    });
    const heading = h("span", {}, point.map((degrees) => degrees.toFixed(5)).join(", "));
    heading.title = "Longitude, latitude";
    const close = isPinned && iconButton("close", "Release the pin", release, { id: "release" });
    const nothing = isPinned && !found.length && hint("Nothing here.");
    card.ariaLive = isPinned ? "polite" : "off";
    card.classList.toggle("pinned", isPinned);
    fill(card, h("header", {}, heading, close), ...found, nothing);
    placeCard();
  }

  /**
   * One question at a time, and then only about the latest point.
   * @param {number[]} coordinate
   */
  async function inspect(coordinate) {
    if (!(Math.abs(toDegrees(coordinate)[1]) <= 90)) return;
    if (wanted?.coordinate !== coordinate) forgetSeries();
    wanted = { coordinate };
    if (isAsking) return;
    isAsking = true;
    for (let shown; wanted && shown !== wanted;) {
      shown = wanted;
      await showAt(shown.coordinate);
      await new Promise((resolve) => setTimeout(resolve, PAUSE_MILLISECONDS));
    }
    isAsking = false;
  }

  function release() {
    pin.setPosition(undefined);
    wanted = undefined;
    forgetSeries();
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
  map.on("moveend", placeCard);
  byId("map").onpointerleave = () => pin.getPosition() || release();
  byId("map").onkeydown = ({ key, target }) => {
    if (key === "Enter" && target === byId("map")) pinAt(map.getView().getCenter());
    if (key === "Escape") release();
  };
  const shown = () => [
    state.revision,
    state.swipe,
    visibleItems().map(({ key, query }) => [key, query]),
  ];
  subscribe(onChange(shown, () => wanted && inspect(wanted.coordinate)));
}
