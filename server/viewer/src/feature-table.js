// A table of a layer's features, a page at a time, under the map.

import { exactJson, request } from "./api.js";
import { reason } from "./dialogs.js";
import { byId, fill, h, onChange } from "./dom.js";
import { fieldsOf, isNumeric, titleOf } from "./layers.js";
import { highlight, viewBounds } from "./map.js";
import { toQuery } from "./params.js";
import { openSheet } from "./sheets.js";
import { changed, findItem, pathOf, selectionOf, state, subscribe } from "./state.js";
import { valueText } from "./text.js";
import { hint, iconButton } from "./widgets.js";

const PAGE_ROWS = 50;

/** @typedef {{id?: unknown, geometry: object | null, properties: Record<string, unknown>}} Row */

/** The key of the item, or the id of the table with no geometry, whose rows are shown. */
let shownKey = "";

/** @returns {Item | undefined} */
function shownItem() {
  const layer = state.tables.find(({ id }) => id === shownKey);
  return layer ? { key: shownKey, layer, query: {}, visible: false } : findItem(shownKey);
}

/** @param {{key: string}} item */
export function openTable({ key }) {
  shownKey = key;
  openSheet("table");
  changed();
  byId("table-title").focus();
}

/**
 * @param {Field[]} fields
 * @param {Row[]} rows
 * @param {number} offset
 */
function tableOf(fields, rows, offset) {
  const alignment = (/** @type {Field} */ field) => (isNumeric(field) ? "number" : "");
  const headings = fields.map((field) =>
    h("th", { scope: "col", className: alignment(field) }, field.name),
  );
  const lines = rows.map(({ geometry, properties }, at) => {
    const number = `${offset + at + 1}`;
    const cells = fields.map((field) => {
      const value = properties?.[field.name] ?? "";
      return h("td", { className: alignment(field), title: valueText(value) }, valueText(value));
    });
    const go =
      geometry && h("button", { type: "button", ariaLabel: `Zoom to row ${number}` }, number);
    const line = h("tr", {}, h("th", { scope: "row" }, go || number), ...cells);
    line.onclick = () => {
      if (!geometry) return;
      for (const other of lines) other.ariaCurrent = `${other === line}`;
      highlight(geometry);
    };
    return line;
  });
  const head = h("thead", {}, h("tr", {}, h("th", { ariaLabel: "Row" }), ...headings));
  return h("table", {}, head, h("tbody", {}, ...lines));
}

export function showTables() {
  const panel = byId("table");
  let offset = 0;
  let latest = new AbortController();
  const turn = (/** @type {number} */ pages, /** @type {HTMLElement} */ control) => {
    if (control.ariaDisabled === "true") return;
    offset += pages * PAGE_ROWS;
    load();
  };
  /** @type {HTMLElement} */
  const back = iconButton("left", "Previous rows", () => turn(-1, back));
  /** @type {HTMLElement} */
  const on = iconButton("right", "Next rows", () => turn(1, on));
  const close = () => {
    shownKey = "";
    changed();
    byId("map").focus();
  };
  const [title, count] = [h("h2", { id: "table-title", tabIndex: -1 }), hint()];
  const inView = h("input", { type: "checkbox", onchange: changed });
  const inViewLabel = h("label", { className: "check" }, inView, "In view");
  const body = h("div", { className: "rows", tabIndex: 0, role: "group", ariaLabel: "Rows" });
  const controls = [inViewLabel, back, on, iconButton("close", "Close the table", close)];
  fill(panel, h("header", {}, h("div", {}, title, count), ...controls), body);

  /** @param {Item} item */
  const queryOf = (item) => ({
    ...selectionOf(item),
    ...(inView.checked && item.layer.kind !== "table" && { bbox: `${viewBounds()}` }),
  });

  async function load() {
    latest.abort();
    const [item, { signal }] = [shownItem(), (latest = new AbortController())];
    if (!item) return;
    // One row more than a page tells whether there is another page.
    const [query, page] = [queryOf(item), { offset: `${offset}`, limit: `${PAGE_ROWS + 1}` }];
    try {
      const path = `${pathOf(item.key)}/features.geojson${toQuery({ ...query, ...page })}`;
      /** @type {Row[]} */
      const found = (await exactJson(await request(path, { signal }))).features;
      const [rows, hasMore] = [found.slice(0, PAGE_ROWS), found.length > PAGE_ROWS];
      const isWhole = !Object.values(query).some(Boolean);
      const all = isWhole ? (item.layer.feature_count ?? item.layer.row_count) : undefined;
      const total = hasMore
        ? all?.toLocaleString("en")
        : (offset + rows.length).toLocaleString("en");
      const span = [offset + 1, offset + rows.length]
        .map((row) => row.toLocaleString("en"))
        .join(" to ");
      count.textContent = rows.length ? `${span}${total ? ` of ${total}` : ""}` : "";
      [back.ariaDisabled, on.ariaDisabled] = [`${offset === 0}`, `${!hasMore}`];
      fill(body, rows.length ? tableOf(fieldsOf(item), rows, offset) : hint("No feature matches."));
      body.scrollTop = 0;
    } catch (error) {
      if (!signal.aborted) fill(body, h("p", { className: "fault reason" }, reason(error)));
    }
  }

  const wanted = (item = shownItem()) => item && [state.revision, item.key, queryOf(item)];
  const update = onChange(wanted, () => {
    const item = shownItem();
    panel.hidden = !item;
    if (item?.key !== panel.dataset.key) {
      highlight(undefined);
      fill(body, hint("Loading…"));
      fill(count);
    }
    if (!item && document.body.dataset.sheet === "table") openSheet("map");
    [shownKey, offset] = [item?.key ?? "", 0];
    panel.dataset.key = shownKey;
    title.textContent = item ? titleOf(item) : "";
    inViewLabel.hidden = item?.layer.kind === "table";
    load();
  });
  subscribe(update);
}
