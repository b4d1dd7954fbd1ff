// The legends of the layers on the map, from the top down.

import { channelsOf } from "./bands.js";
import { reason } from "./dialogs.js";
import { byId, fill, h, onChange, svg, throttled } from "./dom.js";
import { encodesHeights, hasLink, titleOf } from "./layers.js";
import { legendOf, legendPath, wholeValuesOf } from "./measures.js";
import { state, styleOf, subscribe, visibleItems } from "./state.js";
import { hint } from "./widgets.js";

const PERIOD_MILLISECONDS = 200;
/** About how many characters of tick labels fit under a ramp. */
const RAMP_CHARACTERS = 30;

/**
 * Grey ramps would say nothing about a colour image or about shading.
 * @param {Item} item
 */
const hasLegend = (item) =>
  !item.error &&
  hasLink(item.layer, "legend") &&
  !encodesHeights(item) &&
  styleOf(item).algorithm !== "hillshade" &&
  channelsOf(item).length < 2;

/**
 * @param {string} className
 * @param {string} background
 */
function painted(className, background) {
  const element = h("span", { className });
  element.style.background = background;
  return element;
}

/** @param {Ramp} ramp */
function scale({ min, max, clamped, colors, ticks }) {
  const ends = [colors[0], colors[colors.length - 1]].map((colour, end) => {
    const title = `There are values ${["before", "beyond"][end]} this end, which have its colour`;
    const point = svg("path", { d: end ? "M0 0l9 6-9 6" : "M9 0L0 6l9 6", fill: colour });
    const frame = { class: "clamped", viewBox: "0 0 9 12", role: "img", "aria-label": title };
    return clamped[end] && svg("svg", frame, svg("title", {}, new Text(title)), point);
  });
  const bar = painted("bar", `linear-gradient(to right, ${colors})`);
  const widest = Math.max(...ticks.map(([, label]) => label.length)) + 2;
  const stride = Math.ceil((ticks.length * widest) / RAMP_CHARACTERS);
  for (const [value, label] of ticks.filter((_, index) => index % stride === 0)) {
    const [tick, share] = [h("span", { className: "tick" }, label), (value - min) / (max - min)];
    tick.style.setProperty("--at", `${100 * (share || 0)}%`);
    bar.append(tick);
  }
  return h("div", { className: "ramp" }, ends[0], bar, ends[1]);
}

/**
 * @param {Legend} legend
 * @param {string} layerTitle
 * @returns {HTMLElement[]}
 */
function sections(legend, layerTitle) {
  const { title, units, ramp, entries = [], missing, has_more: hasMore, parts } = legend;
  // In a stack, three ramps are the bands of a colour image.
  if (parts?.length === 3 && parts.every((part) => part.ramp) && !layerTitle) return [];
  if (parts) {
    return parts.flatMap((part) => sections({ ...part, title: part.title || layerTitle }, ""));
  }
  if (!ramp && !entries.length) return [];
  const isNamed = !layerTitle || title === layerTitle || title.startsWith(`${layerTitle}: `);
  const heading = `${isNamed ? "" : `${layerTitle}: `}${title}${units ? ` (${units})` : ""}`;
  const rows = [...entries, ...(missing ? [missing] : [])].map(({ label, color }) =>
    h("li", {}, painted("swatch", color), label),
  );
  const content = [ramp && !entries.length && scale(ramp), rows.length > 0 && h("ul", {}, ...rows)];
  const more = hasMore && hint("and more");
  return [h("section", { ariaLabel: heading }, h("h3", {}, heading), ...content, more)];
}

/**
 * An item's legend, with an entry for each value where a ramp colours a few whole numbers. The
 * server lists those of a raster.
 * @param {Item} item
 * @returns {Promise<Legend>}
 */
async function listedLegend(item) {
  const { ramp, ...legend } = await legendOf(item);
  if (legend.entries) return legend;
  const values = ramp && (await wholeValuesOf(item, styleOf(item).filter).catch(() => undefined));
  if (!ramp || !values) return { ...legend, ramp };
  const entries = values.map((value) => {
    const share = Math.max(0, Math.min(1, (value - ramp.min) / (ramp.max - ramp.min) || 0));
    return { label: `${value}`, color: ramp.colors[Math.floor(share * (ramp.colors.length - 1))] };
  });
  return { ...legend, entries };
}

/** @param {Item} item */
async function describe(item) {
  try {
    const legend = await listedLegend(item);
    // With no subject, the server's title is the id.
    const title = legend.title === item.layer.id ? "" : legend.title;
    return sections({ ...legend, title: title || titleOf(item) }, titleOf(item));
  } catch (error) {
    return [h("section", {}, h("h3", {}, titleOf(item)), hint(reason(error)))];
  }
}

export function showLegends() {
  const card = /** @type {HTMLDetailsElement} */ (byId("legend"));
  // A phone's map is too small to share.
  card.open = !matchMedia("(width < 600px)").matches;
  const items = () => visibleItems().filter(hasLegend).reverse();
  let latest = 0;
  const update = onChange(
    () => [state.revision, items().map((item) => legendPath(item))],
    async () => {
      const turn = (latest += 1);
      const parts = (await Promise.all(items().map(describe))).flat();
      if (turn !== latest) return;
      fill(byId("legend-body"), ...parts);
      card.hidden = !parts.length;
    },
  );
  subscribe(throttled(PERIOD_MILLISECONDS, update));
}
