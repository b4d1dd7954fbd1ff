// The addresses that other programs need, for one layer and for the whole map.

import { publicAddress } from "./api.js";
import { notify } from "./dialogs.js";
import { fill, h } from "./dom.js";
import { hasLink } from "./layers.js";
import { toQuery } from "./params.js";
import { saveStack } from "./saving.js";
import { isUnsaved, pathOf, state, visibleItems } from "./state.js";
import { token } from "./token.js";
import { button, field, group, hint, iconButton, options } from "./widgets.js";

const FORMATS = ["png", "webp", "jpg"];
const MAX_STACKED = 32;

/**
 * @param {string} label
 * @param {string} path
 */
function copyable(label, path) {
  const value = publicAddress(path);
  const box = h("textarea", { value, readOnly: true, rows: 2, className: "code" });
  box.onfocus = () => box.select();
  const copy = async () => {
    box.select();
    try {
      // Browsers offer the clipboard only on HTTPS and localhost.
      if (navigator.clipboard) await navigator.clipboard.writeText(value);
      else if (!document.execCommand("copy")) throw new Error("refused");
      notify(`The ${label} address is copied.`);
    } catch {
      notify("The browser refused to copy. The address is selected, so copy it by hand.");
    }
  };
  return field(label, box, iconButton("copy", `Copy the ${label} address`, copy));
}

/**
 * @param {string} path
 * @param {Params} query
 * @param {string} format
 * @param {Layer[]} layers
 */
function addressesOf(path, query, format, layers) {
  const isArchive = layers[0].kind === "archive";
  const described = toQuery(
    format === FORMATS[0] || isArchive ? query : { tile_format: format, ...query },
  );
  const hasWms = format !== "mvt" && layers.every((layer) => hasLink(layer, "wms"));
  const hasStyle = layers.length === 1 && hasLink(layers[0], "style");
  return [
    copyable("XYZ", `${path}/tiles/{z}/{x}/{y}.${format}${toQuery(query)}`),
    copyable("TileJSON", `${path}/tilejson.json${described}`),
    copyable("WMTS", `${path}/WMTSCapabilities.xml${described}`),
    hasWms && copyable("WMS", `${path}/wms${toQuery(query)}`),
    hasStyle && copyable("MapLibre style", `${path}/style.json${toQuery(query)}`),
  ];
}

/**
 * @param {Item} item
 * @param {string} format
 */
function ofItem({ key, layer, query }, format) {
  return [
    ...addressesOf(pathOf(key), query, format, [layer]),
    hasLink(layer, "items") && copyable("OGC API - Features", `/ogc/collections/${key}/items`),
  ];
}

/** @param {string} format */
function ofMap(format) {
  const items = visibleItems();
  const obstacle =
    (items.some(({ key }) => isUnsaved(key)) && "Save its overlays as layers first.") ||
    (items.some(({ layer }) => ["stack", "archive"].includes(layer.kind)) &&
      "Hide its saved stacks and archives first.") ||
    (items.length > MAX_STACKED && `It may have up to ${MAX_STACKED} layers.`);
  if (obstacle) return [hint(`The server can draw the map as one layer. ${obstacle}`)];
  const pairs = items.flatMap(({ key, query }) =>
    Object.entries(query).map(([name, value]) => [`${key}.${name}`, value]),
  );
  const path = `/layers/${items.map(({ key }) => key).join()}`;
  return [
    ...addressesOf(
      path,
      Object.fromEntries(pairs),
      format,
      items.map(({ layer }) => layer),
    ),
    state.writes !== "closed" && button("Save the map as a layer…", () => saveStack(items)),
  ];
}

/** @param {import("./form.js").Form} form */
export function addresses(form) {
  const { item } = form;
  const [scope, format, list] = [h("select"), h("select"), h("div", { className: "part" })];
  const draw = () => {
    const isMap = scope.value === "map";
    const items = isMap ? visibleItems() : [item];
    const hasFeatures = items.some(({ layer }) => hasLink(layer, "vector-tiles"));
    const formats = [...FORMATS, ...(hasFeatures ? ["mvt"] : [])];
    const chosen = formats.includes(format.value) ? format.value : FORMATS[0];
    const stored = !isMap && item.layer.kind === "archive" && item.layer.format;
    fill(format, ...options(stored ? [stored] : formats));
    format.value = stored || chosen;
    const note =
      token() &&
      hint("They hold no token. If reading needs one, give it to the other program too.");
    fill(list, ...(isMap ? ofMap(format.value) : ofItem(item, format.value)), note);
  };
  scope.onchange = format.onchange = draw;
  fill(
    scope,
    ...options([
      ["layer", "This layer"],
      ["map", "The whole map"],
    ]),
  );
  form.watch(
    () => [item.query, visibleItems().map(({ key, query }) => [key, query])],
    () => {
      scope.options[1].disabled = visibleItems().length < 2;
      if (scope.options[1].disabled) scope.value = "layer";
      draw();
    },
  );
  const choices = h("div", { className: "row" }, field("Of", scope), field("Format", format));
  return [group("Addresses", hint("They carry the style as you see it now."), choices, list)];
}
