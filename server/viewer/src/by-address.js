// Adding a layer that the server reads from an address, with nothing uploaded.

import { ask } from "./dialogs.js";
import { h } from "./dom.js";
import { withoutEmpty } from "./params.js";
import { defineLayer } from "./saving.js";
import { field, folded, hint, row, selectOf, textInput } from "./widgets.js";

/** @type {import("./widgets.js").Options} */
const KINDS = [
  ["source", "A file, a store or a table"],
  ["mosaic", "A folder or a catalog of rasters"],
  ["search", "A search of a STAC API"],
];

/**
 * The last part of an address's path. Its query and its host are left out, as they may hold secrets.
 * @param {string} address
 */
function nameIn(address) {
  const path = address.replace(/[?#].*/s, "").replace(/^[a-z\d]+:\/\/[^/]*/i, "");
  const name = path.split("/").filter(Boolean).at(-1) ?? "";
  return new URLSearchParams(`name=${name}`).get("name")?.replace(/\.[^.]*(\.gz)?$/, "") || "layer";
}

export function addByAddress() {
  const url = textInput({
    required: true,
    placeholder: "https:, s3:, postgresql: or a path",
  });
  const [kind, name] = [selectOf(KINDS), textInput()];
  const [collections, period] = [
    textInput({ placeholder: "sentinel-2-l2a" }),
    textInput({ placeholder: "2024-06/2024-08" }),
  ];
  const [table, crs] = [textInput(), textInput({ placeholder: "The file's own" })];
  const isTable = h("input", { type: "checkbox" });
  const search = row(field("Collections", collections), field("Dates", period));
  const more = folded(
    "More options",
    row(field("Table", table), field("Coordinate system", crs)),
    h("label", { className: "check" }, isTable, "Table with no geometry"),
  );
  const suggestion = () =>
    table.value.trim() ||
    (kind.value === "search" && collections.value.trim()) ||
    nameIn(url.value.trim());
  const update = () => {
    [search.hidden, more.hidden] = [kind.value !== "search", kind.value === "search"];
    name.placeholder = url.value ? suggestion() : "";
    more.open ||= /^postgres/i.test(url.value.trim());
  };
  url.oninput = table.oninput = collections.oninput = kind.onchange = update;
  update();
  const accept = () => {
    const listed = collections.value.split(/[\s,]+/).filter(Boolean);
    const options = {
      table: table.value.trim(),
      crs: crs.value.trim(),
      geometry: isTable.checked ? "none" : "",
    };
    const query = {
      ...(listed.length && { collections: listed }),
      datetime: period.value.trim() || undefined,
    };
    const definition = {
      type: kind.value === "source" ? "Source" : "Mosaic",
      url: url.value.trim(),
      ...(kind.value === "search" ? { search: query } : withoutEmpty(options)),
    };
    return defineLayer(name.value.trim() || suggestion(), definition);
  };
  return ask(
    { title: "Add a layer by its address", action: "Add", accept },
    field("Address", url),
    field("It is", kind),
    search,
    field("Name", name),
    more,
    hint(
      "The server reads it in place. Whoever runs the server decides which addresses it may read.",
    ),
  );
}
