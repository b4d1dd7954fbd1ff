// A table of a layer's features, a page at a time, under the map.

import { exactJson, request } from "./api.js";
import { notify, reason } from "./dialogs.js";
import { byId, fill, h, onChange } from "./dom.js";
import { fieldsOf, isNumeric, titleOf } from "./layers.js";
import { highlight, viewBounds } from "./map.js";
import { toQuery } from "./params.js";
import { openSheet } from "./sheets.js";
import { changed, findItem, pathOf, selectionOf, state, subscribe } from "./state.js";
import { valueText } from "./text.js";
import { hint, iconButton } from "./widgets.js";

const PAGE_ROWS = 50;
/** The server does not sort, so sorting fetches every row with its geometry, within these limits. */
const [MAX_SORTED_ROWS, MAX_SORTED_VERTICES] = [10_000, 2_000_000];
const TOO_LARGE = "There is too much to sort. Narrow it with a filter, or with “In view”.";

/** @typedef {{id?: unknown, geometry: object | null, properties: Record<string, unknown>}} Row */
/** @typedef {{name: string, direction: "ascending" | "descending"} | undefined} Order */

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
 * @param {Item} item
 * @param {Params} query
 * @param {AbortSignal} signal
 * @returns {Promise<Row[]>}
 */
async function fetchRows(item, query, signal) {
  const path = `${pathOf(item.key)}/features.geojson${toQuery(query)}`;
  return (await exactJson(await request(path, { signal }))).features;
}

/** @param {Params} query */
const selectsAll = (query) => !Object.values(query).some(Boolean);

/** @param {Layer} layer */
const rowCount = (layer) => layer.feature_count ?? layer.row_count;

/**
 * Every row that a query selects, unless that is too much to sort.
 * @param {Item} item
 * @param {Params} query
 * @param {AbortSignal} signal
 */
async function sortableRows(item, query, signal) {
  const { layer } = item;
  const isLarge =
    (rowCount(layer) ?? 0) > MAX_SORTED_ROWS || (layer.vertex_count ?? 0) > MAX_SORTED_VERTICES;
  if (isLarge && selectsAll(query)) return undefined;
  const rows = await fetchRows(item, { ...query, limit: `${MAX_SORTED_ROWS + 1}` }, signal);
  return rows.length > MAX_SORTED_ROWS ? undefined : rows;
}

/**
 * Sorts rows by a field, with nulls last in either direction, and "A2" before "A10".
 * @param {Row[]} rows
 * @param {NonNullable<Order>} order
 */
function sorted(rows, { name, direction }) {
  const { compare } = new Intl.Collator(undefined, { numeric: true });
  /** @type {(row: Row) => any} */
  const valueOf = (row) => row.properties?.[name] ?? null;
  return [...rows].sort((first, second) => {
    const [a, b] = [valueOf(first), valueOf(second)];
    if (a === null || b === null) return Number(a === null) - Number(b === null);
    const sign = typeof a === "string" ? compare(a, b) : Number(a > b) - Number(a < b);
    return direction === "ascending" ? sign : -sign;
  });
}

/**
 * Headings that sort: ascending at the first press, then descending, then not at all.
 * @param {Field[]} fields
 * @param {Order} order
 * @param {(order: Order) => void} onSort
 */
function headingsOf(fields, order, onSort) {
  return fields.map((field, at) => {
    const { name } = field;
    const now = order?.name === name ? order.direction : null;
    const onclick = () =>
      onSort(
        now === "descending" ? undefined : { name, direction: now ? "descending" : "ascending" },
      );
    const sort = h("button", { type: "button", id: `sort-${at}`, title: "Sort", onclick }, name);
    return h("th", { scope: "col", className: alignment(field), ariaSort: now }, sort);
  });
}

/** @param {Field} field */
const alignment = (field) => (isNumeric(field) ? "number" : "");

/**
 * @param {Field[]} fields
 * @param {HTMLElement[]} headings
 * @param {Row[]} rows
 * @param {number} offset
 */
function tableOf(fields, headings, rows, offset) {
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
  /** @type {Order} */
  let order;
  /** @type {Row[] | undefined} All the selected rows, once they have been fetched for sorting. */
  let allRows;
  const sortBy = (/** @type {Order} */ chosen) => {
    [order, offset] = [chosen, 0];
    load();
  };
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
      if (order && !allRows) {
        count.textContent = "Sorting…";
        allRows = await sortableRows(item, query, signal);
        if (!allRows) {
          order = undefined;
          notify(TOO_LARGE);
        }
      }
      const found =
        order && allRows
          ? sorted(allRows, order).slice(offset)
          : await fetchRows(item, { ...query, ...page }, signal);
      const [rows, hasMore] = [found.slice(0, PAGE_ROWS), found.length > PAGE_ROWS];
      const all = allRows?.length ?? (selectsAll(query) ? rowCount(item.layer) : undefined);
      const total = hasMore
        ? all?.toLocaleString("en")
        : (offset + rows.length).toLocaleString("en");
      const span = [offset + 1, offset + rows.length]
        .map((row) => row.toLocaleString("en"))
        .join(" to ");
      count.textContent = rows.length ? `${span}${total ? ` of ${total}` : ""}` : "";
      [back.ariaDisabled, on.ariaDisabled] = [`${offset === 0}`, `${!hasMore}`];
      const fields = fieldsOf(item);
      const table = tableOf(fields, headingsOf(fields, order, sortBy), rows, offset);
      fill(body, rows.length ? table : hint("No feature matches."));
      body.scrollTop = 0;
    } catch (error) {
      if (signal.aborted) return;
      fill(count);
      fill(body, h("p", { className: "fault reason" }, reason(error)));
    }
  }

  const wanted = (item = shownItem()) => item && [state.revision, item.key, queryOf(item)];
  const update = onChange(wanted, () => {
    const item = shownItem();
    panel.hidden = !item;
    if (item?.key !== panel.dataset.key) {
      order = undefined;
      highlight(undefined);
      fill(body, hint("Loading…"));
      fill(count);
    }
    if (!item && document.body.dataset.sheet === "table") openSheet("map");
    [shownKey, offset, allRows] = [item?.key ?? "", 0, undefined];
    panel.dataset.key = shownKey;
    title.textContent = item ? titleOf(item) : "";
    inViewLabel.hidden = item?.layer.kind === "table";
    load();
  });
  subscribe(update);
}
