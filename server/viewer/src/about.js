// A layer's description, and renaming, replacing and deleting it.

import { bandLabel } from "./bands.js";
import { ask } from "./dialogs.js";
import { h } from "./dom.js";
import { openTable } from "./feature-table.js";
import { hasLink, usersOf } from "./layers.js";
import { deleteLayer, renameLayer } from "./saving.js";
import { isUnsaved, state } from "./state.js";
import { dateFormat, inPageTerms, shortNumber, sizeText, spoken } from "./text.js";
import { replaceLayer } from "./upload.js";
import { button, facts, folded, group, hint } from "./widgets.js";

const MAX_LISTED = 200;
const UNCHANGEABLE = {
  stored: "",
  in_place: "It is served from where it lies, so change or remove it there.",
  declared: "It is declared in the server's settings file, so change or remove it there.",
};

/**
 * A range, or its one value if the ends are equal.
 * @param {unknown[]} ends
 */
const span = (ends) => [...new Set(ends)].join(" to ");

/** @param {Layer} layer */
function description(layer) {
  const { op, join, summary, interval } = layer;
  const entries = Object.entries({
    Overlay: op && `${spoken(op)} of ${layer.left} and ${layer.right}`,
    Join: join && `${join.layer} with ${join.table}`,
    Summary: summary && `${summary.source} by ${summary.zones}`,
    "Made of": !op && !join && !summary && layer.members?.join(", "),
    CRS: layer.crs,
    Bounds: layer.kind !== "table" && layer.bounds.map(shortNumber).join(", "),
    Zoom: layer.kind !== "table" && span([layer.minzoom, layer.maxzoom]),
    Dates: interval && span(interval.map(dateFormat(interval))),
    Scenes: layer.scene_count?.toLocaleString("en"),
    Rows: layer.row_count?.toLocaleString("en"),
    Pixels: layer.width && `${layer.width} × ${layer.height}`,
    Nodata: layer.nodata?.toString(),
    Geometry: layer.geometry_types?.join(", "),
    Format: layer.format,
    Size: layer.size && sizeText(layer.size),
    Credit: layer.attribution,
  });
  return /** @type {[string, string][]} */ (entries.filter(([, text]) => text));
}

/** @param {Layer} layer */
const notesOf = ({ notes = [] }) =>
  notes.map((note) => h("p", { className: "hint reason" }, inPageTerms(note)));

/**
 * The changes that the server would accept, and the reason for any that it would not.
 * @param {Layer | BrokenLayer} layer
 * @param {() => void} [before] Is called before any change begins.
 */
function changes(layer, before) {
  if (state.writes === "closed") return [];
  const { origin = "stored" } = layer;
  const users = usersOf(layer.id).map((user) => ("title" in user ? user.title : user.id));
  /** @type {(label: string, change: () => unknown) => HTMLElement} */
  const offer = (label, change) =>
    button(
      label,
      () => {
        before?.();
        change();
      },
      "small",
    );
  const isFile =
    "error" in layer || layer.kind === "map" || (!layer.members?.length && layer.kind !== "mosaic");
  const buttons = [
    origin !== "declared" && "title" in layer && offer("Rename…", () => renameLayer(layer)),
    origin === "stored" && isFile && offer("Replace…", () => replaceLayer(layer)),
    origin === "stored" && !users.length && offer("Delete…", () => deleteLayer(layer)),
  ];
  const inUse = users.length > 0 && `It cannot be deleted while it is part of ${users.join(", ")}.`;
  const obstacle = UNCHANGEABLE[origin] || inUse;
  return [
    buttons.some(Boolean) && h("div", { className: "buttons" }, ...buttons),
    obstacle && hint(obstacle),
  ];
}

/** @param {import("./form.js").Form} form */
export function about({ item: { key, layer } }) {
  const { fields = [], bands = [], variables, skipped = [] } = layer;
  const actions = isUnsaved(key) ? [] : changes(layer);
  /** @type {[string, string][]} */
  const id = isUnsaved(key) ? [] : [["Id", layer.id]];
  /** @type {(title: string, rows: [string, string][]) => import("./dom.js").Child} */
  const listed = (title, rows) => rows.length > 0 && group(title, facts(rows.slice(0, MAX_LISTED)));
  return [
    group("Description", facts([...id, ...description(layer)]), ...notesOf(layer), ...actions),
    listed(
      "Fields",
      fields.map(({ name, type }) => [name, type]),
    ),
    variables
      ? listed(
          "Variables",
          variables.map(({ name, title }) => [name, title]),
        )
      : listed(
          "Bands",
          bands.map((band) => [bandLabel(band), [band.dtype, band.unit ?? []].flat().join(", ")]),
        ),
    skipped.length > 0 &&
      folded(
        `Left out (${skipped.length})`,
        ...skipped.slice(0, MAX_LISTED).map((cause) => hint(cause)),
      ),
  ];
}

/**
 * Describes what cannot go on the map: a table with no geometry, or a layer that is broken.
 * @param {Layer | BrokenLayer} layer
 */
export function openAbout(layer) {
  const close = () => document.querySelector("dialog")?.close();
  if ("error" in layer) {
    const fault = h("p", { className: "fault reason" }, inPageTerms(layer.error));
    return ask({ title: `${layer.id} cannot be shown` }, fault, ...changes(layer, close));
  }
  const showRows = () => {
    close();
    openTable({ key: layer.id });
  };
  return ask(
    { title: layer.title },
    hint("It has no geometry. New join puts its columns on a layer that has."),
    facts([["Id", layer.id], ...description(layer)]),
    ...notesOf(layer),
    hasLink(layer, "features") && h("div", {}, button("Show the table", showRows, "small")),
    ...changes(layer, close),
  );
}
