// A chart of the values at one point, date by date.

import { downloadLink } from "./downloads.js";
import { h, svg } from "./dom.js";
import { restyle, styleOf } from "./state.js";
import { CHANNELS } from "./stretch.js";
import { dateFormat, shortNumber } from "./text.js";
import { hint } from "./widgets.js";

const [WIDTH, HEIGHT, MARGIN] = [230, 72, 5];
/** With more dates than this, dots would merge. */
const MAX_DOTS = 60;

/**
 * Each date's position from 0 to 1: by its time, or evenly if its calendar is not ours.
 * @param {string[]} dates
 */
function positionsOf(dates) {
  const times = dates.map((date) => Date.parse(date.split("/")[0]));
  const isRising = times.every((time, at) => at === 0 || time > times[at - 1]);
  const along = isRising ? times : dates.map((_, at) => at);
  return along.map((value) => (value - along[0]) / (along[along.length - 1] - along[0]));
}

/**
 * One band's line, which breaks where there is no value.
 * @param {([number, number] | undefined)[]} points
 * @param {string} colour
 */
function trace(points, colour) {
  const steps = points.map((point, at) => (point ? `${points[at - 1] ? "L" : "M"}${point}` : ""));
  const isAlone = (/** @type {number} */ at) => !points[at - 1] && !points[at + 1];
  const dots = points.flatMap((point, at) =>
    point && (points.length <= MAX_DOTS || isAlone(at))
      ? svg("circle", { cx: point[0], cy: point[1], r: 2 })
      : [],
  );
  return svg("g", { color: colour }, svg("path", { d: steps.join("") }), ...dots);
}

/**
 * A click on the chart shows that date on the map.
 * @param {Item} item
 * @param {Series} series
 * @param {string | false} csvPath Where the series can be downloaded, if that is to be offered.
 */
export function seriesChart(item, { datetime: dates, values }, csvPath) {
  const rows = values.map((row) => row.slice(0, CHANNELS.length));
  const known = rows.flat().filter((value) => typeof value === "number");
  if (dates.length < 2 || !known.length) return undefined;
  const [low, high] = [Math.min, Math.max].map((pick) => known.reduce((a, b) => pick(a, b)));
  const xs = positionsOf(dates).map((share) => MARGIN + share * (WIDTH - 2 * MARGIN));
  const y = (/** @type {number} */ value) =>
    HEIGHT - MARGIN - (high > low ? (value - low) / (high - low) : 0.5) * (HEIGHT - 2 * MARGIN);
  const traces = rows[0].map((_, band) =>
    trace(
      rows.map((row, at) => (typeof row[band] === "number" ? [xs[at], y(row[band])] : undefined)),
      rows[0].length > 1 ? CHANNELS[band].colour : "var(--accent)",
    ),
  );
  const now = xs[dates.indexOf(styleOf(item).datetime)];
  const cursor = now === undefined ? [] : [svg("line", { x1: now, x2: now, y2: HEIGHT })];
  const format = dateFormat(dates);
  const [first, last] = [dates[0], dates[dates.length - 1]].map(format);
  const range = `${shortNumber(low)} to ${shortNumber(high)}`;
  const frame = { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img" };
  const label = `Values from ${first} to ${last}: ${range}`;
  const chart = svg("svg", { ...frame, "aria-label": label }, ...cursor, ...traces);
  chart.onclick = ({ clientX }) => {
    const { left, width } = chart.getBoundingClientRect();
    const distances = xs.map((x) => Math.abs(x - ((clientX - left) / width) * WIDTH));
    restyle(item, { datetime: dates[distances.indexOf(Math.min(...distances))] });
  };
  const csv = csvPath && downloadLink("CSV", () => csvPath, `${item.layer.id}.csv`);
  return h(
    "figure",
    { className: "series" },
    h("div", {}, hint(range), csv),
    chart,
    h("div", {}, hint(first), hint(last)),
  );
}
