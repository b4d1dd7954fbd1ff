// Marks the layers that are too small to see at the present zoom. A click on a mark zooms in.

import { h } from "./dom.js";
import { titleOf } from "./layers.js";
import { zoomTo } from "./map.js";
import { extentOf, nearestCopy } from "./projection.js";
import { subscribe, visibleItems } from "./state.js";

/** A layer of fewer pixels a side than this is easily missed. */
const MIN_VISIBLE_PIXELS = 12;
/** A single point is never larger, so its mark goes once the map is this close. */
const LAST_ZOOM_FOR_POINTS = 10;

/** @param {import("ol/Map.js").default} map */
export function showMarks(map) {
  /** @type {Map<string, import("ol/Overlay.js").default>} By the layers' keys and titles. */
  const marks = new Map();

  /** Small layers that would share a mark, with its position. */
  function clusters() {
    const view = map.getView();
    const reach = MIN_VISIBLE_PIXELS * (view.getResolution() ?? 0);
    /** @type {{items: Item[], centre: number[]}[]} */
    const found = [];
    for (const item of visibleItems().reverse()) {
      const extent = extentOf(item.layer);
      const side = Math.max(...ol.extent.getSize(extent));
      if (side >= reach || (!side && (view.getZoom() ?? 0) > LAST_ZOOM_FOR_POINTS)) continue;
      const [x, y] = nearestCopy(ol.extent.getCenter(extent), view);
      const near = found.find(({ centre }) => Math.hypot(centre[0] - x, centre[1] - y) < 2 * reach);
      if (near) near.items.push(item);
      else found.push({ items: [item], centre: [x, y] });
    }
    return found;
  }

  /** @param {Item[]} items */
  function createMark(items) {
    const name = titleOf(items[0]) + (items.length > 1 ? ` and ${items.length - 1} more` : "");
    const onclick = () => zoomTo(...items.map(({ layer }) => layer));
    const properties = { className: "mark", ariaLabel: `Zoom to ${name}`, onclick };
    const mark = new ol.Overlay({ element: h("button", properties, h("span", {}, name)) });
    map.addOverlay(mark);
    return mark;
  }

  subscribe(() => {
    const stale = new Map(marks);
    for (const { items, centre } of clusters()) {
      const identity = JSON.stringify(
        items.map((item) => [item.key, titleOf(item), item.layer.bounds]),
      );
      const mark = marks.get(identity) ?? createMark(items);
      mark.setPosition(centre);
      marks.set(identity, mark);
      stale.delete(identity);
    }
    for (const [identity, mark] of stale) {
      map.removeOverlay(mark);
      marks.delete(identity);
    }
  });
}
