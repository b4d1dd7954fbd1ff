// Pre-rendering a layer's tiles on the server, with the progress of each such job.

import { request, write } from "./api.js";
import { reason, report } from "./dialogs.js";
import { fill, h } from "./dom.js";
import { downloadLink } from "./downloads.js";
import { hasLink } from "./layers.js";
import { viewBounds } from "./map.js";
import { toQuery } from "./params.js";
import { isUnsaved, state } from "./state.js";
import { counted, sizeText } from "./text.js";
import { field, group, hint, iconButton, row, selectOf } from "./widgets.js";

const POLL_MILLISECONDS = 700;
const DEEPEST_ZOOM = 22;
/** Each zoom has four times the tiles of the one before, so only a few below the view are suggested. */
const SUGGESTED_LEVELS = 2;
/** @type {[string, string][]} */
const OUTPUTS = [
  ["pmtiles", "PMTiles"],
  ["mbtiles", "MBTiles"],
  ["cache", "The server's cache"],
];

/** @param {Job} job */
const isActive = ({ state }) => state === "queued" || state === "running";

/** @param {Job} job */
function status({ state, total, done, seconds_left: seconds, size, error }) {
  if (state === "queued") return "Waiting for another job";
  if (state === "failed") return `Failed: ${error}`;
  if (state === "cancelled") return "Cancelled";
  if (state === "done")
    return `Done: ${counted(total, "tile")}${size ? `, ${sizeText(size)}` : ""}`;
  const minutes = Math.round((seconds ?? 0) / 60);
  const left =
    minutes > 1 ? counted(minutes, "minute") : counted(Math.ceil(seconds ?? 0), "second");
  return `${done.toLocaleString("en")} of ${counted(total, "tile")}${seconds ? `, ${left} left` : ""}`;
}

/**
 * @param {Job} job
 * @param {() => void} onChange
 */
function jobRow(job, onChange) {
  const { id, total, done, request } = job;
  const output = OUTPUTS.find(([name]) => name === request.output)?.[1];
  const name = `${output}${request.zoom === undefined ? "" : `, zoom ${[request.zoom].flat().join(" to ")}`}`;
  const bar =
    isActive(job) && h("progress", { ariaLabel: `Progress of ${name}`, max: total, value: done });
  const remove = () => write("DELETE", `/jobs/${id}`).then(onChange, report);
  const hasArchive = job.state === "done" && request.output !== "cache";
  return h(
    "li",
    { className: "entry job" },
    h("div", { className: "caption" }, h("b", {}, name), bar, h("small", {}, status(job))),
    hasArchive && downloadLink("Download", () => `/jobs/${id}/archive`, "", true),
    iconButton("close", `${isActive(job) ? "Cancel" : "Remove"} ${name}`, remove, {
      id: `job:${id}`,
    }),
  );
}

/**
 * The list of a layer's jobs, which follows them for as long as it is on the page.
 * @param {string} id
 */
function jobList(id) {
  const list = h("ul", { className: "part" });
  /** @type {number | undefined} */
  let timer;
  async function update() {
    /** @type {Job[]} */
    const all = (await (await request("/jobs")).json()).jobs;
    const jobs = all.filter((job) => job.request.layer === id).reverse();
    fill(list, ...jobs.map((job) => jobRow(job, refresh)));
    clearTimeout(timer);
    if (jobs.some(isActive))
      timer = setTimeout(() => list.isConnected && refresh(), POLL_MILLISECONDS);
  }
  const refresh = () =>
    update().catch((error) => fill(list, h("li", { className: "hint reason" }, reason(error))));
  refresh();
  return { list, refresh };
}

/** @param {import("./form.js").Form} form */
export function preRendering({ item }) {
  const { key, layer } = item;
  if (layer.kind === "archive" || state.writes === "closed") return undefined;
  if (isUnsaved(key)) return group("Pre-render", hint("Save the overlay as a layer first."));
  const zoomInput = (/** @type {number} */ zoom) =>
    h("input", {
      type: "number",
      min: "0",
      max: `${DEEPEST_ZOOM}`,
      value: `${zoom}`,
      required: true,
    });
  const closer = Math.round(state.view?.zoom ?? layer.minzoom) + SUGGESTED_LEVELS;
  const deepest = Math.min(closer, layer.bands ? layer.maxzoom : DEEPEST_ZOOM, DEEPEST_ZOOM);
  const [first, last] = [Math.min(layer.minzoom, deepest), deepest].map(zoomInput);
  const output = selectOf(OUTPUTS);
  const format = selectOf([
    "png",
    "webp",
    "jpg",
    ...(hasLink(layer, "vector-tiles") ? ["mvt"] : []),
  ]);
  const inView = h("input", { type: "checkbox" });
  const { list, refresh } = jobList(key);
  const start = h("button", { className: "button" }, "Start");
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    const job = {
      layer: key,
      output: output.value,
      format: format.value,
      zoom: [first.valueAsNumber, last.valueAsNumber].sort((a, b) => a - b),
      query: toQuery(item.query).slice(1),
      bbox: inView.checked ? viewBounds() : undefined,
    };
    start.disabled = true;
    write("POST", "/jobs", job)
      .then(refresh)
      .then(() => list.firstElementChild?.scrollIntoView({ block: "nearest" }), report)
      .finally(() => (start.disabled = false));
  };
  const controls = h(
    "form",
    { className: "part", onsubmit },
    row(field("From zoom", first), field("To zoom", last)),
    row(field("Into", output), field("Tiles", format)),
    h(
      "div",
      { className: "spread" },
      h("label", { className: "check" }, inView, "Only what is in view"),
      start,
    ),
  );
  return group(
    "Pre-render",
    hint("The server draws the tiles ahead of time, in this style."),
    controls,
    list,
  );
}
