// Downloads of a layer: its file, its features, its values or its picture.

import { address, authorised, request } from "./api.js";
import { notify, report } from "./dialogs.js";
import { h } from "./dom.js";
import { hasLink, hasValues } from "./layers.js";
import { viewBounds, viewWindow } from "./map.js";
import { toQuery } from "./params.js";
import { pathOf, selectionOf, styleOf } from "./state.js";
import { token } from "./token.js";
import { field, group, hint, selectOf } from "./widgets.js";

/** How long the browser gets to start saving a file. */
const DOWNLOAD_MILLISECONDS = 60_000;
/** The default limit of the server on an image's side. */
const MAX_SIDE = 4096;
const PICTURE_SIDE = 2048;

/**
 * Downloads by `fetch`, which can report a refusal and send a token. A token in a link would stay in
 * the browser's list of downloads.
 * @param {string} path
 * @param {string} usualName
 */
async function fetchAndSave(path, usualName) {
  notify("The download is being prepared.");
  const reply = await authorised(() => request(path), "tiles");
  const name = /filename="([^"]+)"/.exec(reply.headers.get("Content-Disposition") ?? "")?.[1];
  const href = URL.createObjectURL(await reply.blob());
  h("a", { href, download: name ?? usualName }).click();
  setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_MILLISECONDS);
}

/**
 * @param {string} label
 * @param {() => string} path
 * @param {string} fileName
 * @param {boolean} [isLarge] Whether the file may not fit in memory, so that the browser streams it.
 */
export function downloadLink(label, path, fileName, isLarge = false) {
  const anchor = h(
    "a",
    { className: "button small", download: fileName, href: address(path()) },
    label,
  );
  anchor.onpointerdown = anchor.onfocus = () => (anchor.href = address(path()));
  anchor.onclick = (event) => {
    anchor.href = address(path());
    if (isLarge && !token()) return;
    event.preventDefault();
    fetchAndSave(path(), fileName).catch(report);
  };
  return anchor;
}

/** @param {import("./form.js").Form} form */
export function downloads(form) {
  const { item } = form;
  const { key, layer } = item;
  const area = selectOf([
    ["layer", "The whole layer"],
    ["view", "What is in view"],
  ]);
  const isView = () => area.value === "view";
  const features = (/** @type {string} */ label, /** @type {string} */ extension) => {
    const query = () => ({ ...selectionOf(item), ...(isView() && { bbox: `${viewBounds()}` }) });
    const path = () => `${pathOf(key)}/features.${extension}${toQuery(query())}`;
    // An overlay is computed on request, and may be refused.
    return downloadLink(label, path, `${layer.id}.${extension}`, layer.kind !== "overlay");
  };
  /** @type {(label: string, extension: string, side: number) => HTMLElement} */
  const image = (label, extension, side) => {
    const path = () => {
      const window = isView() && viewWindow();
      const route = window ? `bbox/${window.extent}/${window.size.join("x")}` : "preview";
      const frame = /** @type {Params} */ (window ? { crs: window.crs } : { max_size: `${side}` });
      return `${pathOf(key)}/${route}.${extension}${toQuery({ ...item.query, ...frame })}`;
    };
    return downloadLink(label, path, `${layer.id}.${extension}`);
  };
  const hasPixels = () => hasValues(layer) && (layer.bands || styleOf(item).merge);
  const isDrawn = layer.kind !== "archive";
  const links = [
    hasLink(layer, "features") && features("GeoJSON", "geojson"),
    hasLink(layer, "features") && features("FlatGeobuf", "fgb"),
    isDrawn && form.when(hasPixels, image("GeoTIFF", "tif", MAX_SIDE)),
    isDrawn && image("PNG", "png", PICTURE_SIDE),
    hasLink(layer, "source") &&
      downloadLink("Original file", () => `${pathOf(key)}/source`, "", true),
  ];
  const side = MAX_SIDE.toLocaleString("en");
  const note = hint(
    `A GeoTIFF has values, not colours, and is reduced to at most ${side} pixels a side.`,
  );
  const buttons = h("div", { className: "buttons" }, ...links);
  return (
    links.some(Boolean) &&
    group("Download", isDrawn && field("Area", area), buttons, form.when(hasPixels, note))
  );
}
