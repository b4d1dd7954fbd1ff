// A layer's description, its downloads, and deleting it.

import { address, authorised, request } from "./api.js";
import { notify, report } from "./dialogs.js";
import { h } from "./dom.js";
import { hasLink, shortNumber } from "./layers.js";
import { OVERLAY_SETTINGS } from "./overlay.js";
import { toQuery, withoutEmpty } from "./params.js";
import { deleteLayer } from "./saving.js";
import { isUnsaved, pathOf, state } from "./state.js";
import { token } from "./token.js";
import { button, group, hint } from "./widgets.js";

const UNITS = ["bytes", "kB", "MB", "GB", "TB"];
/** How long the browser gets to start saving a file. */
const DOWNLOAD_MILLISECONDS = 60_000;

/** @param {number} bytes */
function sizeText(bytes) {
  const power = Math.min(Math.floor(Math.log10(Math.max(bytes, 1)) / 3), UNITS.length - 1);
  return `${Number((bytes / 1000 ** power).toPrecision(3))} ${UNITS[power]}`;
}

/** @param {[string, unknown][]} entries */
function facts(entries) {
  const known = entries.filter(([, value]) => value !== undefined && value !== null);
  const cells = known.flatMap(([name, value]) => [h("dt", {}, name), h("dd", {}, `${value}`)]);
  return h("dl", { className: "facts" }, ...cells);
}

/**
 * Downloads by `fetch`: a link cannot send a header, and a token in its URL would stay in the
 * browser's list of downloads.
 * @param {string} path
 * @param {string} usualName
 */
async function downloadWithToken(path, usualName) {
  notify("The download is being prepared.");
  const reply = await authorised(() => request(path));
  const name = /filename="([^"]+)"/.exec(reply.headers.get("Content-Disposition") ?? "")?.[1];
  const href = URL.createObjectURL(await reply.blob());
  h("a", { href, download: name ?? usualName }).click();
  setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_MILLISECONDS);
}

/** @param {import("./form.js").Form} form */
function downloads(form) {
  const { key, layer } = form.item;
  /** @type {(label: string, route: string, names: string[]) => HTMLElement} */
  const link = (label, route, names) => {
    const path = () => {
      const given = Object.fromEntries(names.map((name) => [name, form.get(name)]));
      return pathOf(key) + route + toQuery(withoutEmpty(given));
    };
    const anchor = h("a", { className: "button small", download: "" }, label);
    anchor.onclick = (event) => {
      if (!token()) return;
      event.preventDefault();
      downloadWithToken(path(), layer.id + route.replace(/^[^.]*/, "")).catch(report);
    };
    form.watch(path, (current) => (anchor.href = address(current)));
    return anchor;
  };
  const choosing = ["filter", ...OVERLAY_SETTINGS];
  const links = [
    hasLink(layer, "source") && link("Original file", "/source", []),
    hasLink(layer, "features") && link("GeoJSON", "/features.geojson", choosing),
    hasLink(layer, "features") && link("FlatGeobuf", "/features.fgb", choosing),
  ];
  return links.some(Boolean) && group("Download", h("div", { className: "buttons" }, ...links));
}

/** @param {import("./form.js").Form} form */
export function about(form) {
  const { item } = form;
  const { layer } = item;
  const description = facts([
    ["Id", isUnsaved(item.key) ? null : layer.id],
    ["Overlay", layer.op && `${layer.op} of ${layer.left} and ${layer.right}`],
    ["System", layer.crs],
    ["Bounds", layer.bounds.map(shortNumber).join(", ")],
    ["Zoom", `${layer.minzoom} to ${layer.maxzoom}`],
    ["Pixels", layer.width && `${layer.width} × ${layer.height}`],
    ["No data", layer.nodata],
    ["Geometry", layer.geometry_types?.join(", ")],
    ["Format", layer.format],
    ["Size", layer.size && sizeText(layer.size)],
    ["Attribution", layer.attribution],
  ]);
  const fields = layer.fields ?? [];
  const mayDelete = state.writes !== "closed" && !isUnsaved(item.key);
  return [
    group("Description", description, ...(layer.notes ?? []).map((note) => hint(note))),
    fields.length > 0 && group("Fields", facts(fields.map(({ name, type }) => [name, type]))),
    downloads(form),
    mayDelete &&
      group(
        "Remove",
        button("Delete from the server…", () => deleteLayer(item)),
      ),
  ];
}
