// The range of values that the colours span, chosen on a histogram for each channel.

import { request } from "./api.js";
import { rampColours } from "./colours.js";
import { reason } from "./dialogs.js";
import { fill, h, svg } from "./dom.js";
import { shortNumber } from "./layers.js";
import { toQuery } from "./params.js";
import { pathOf, state } from "./state.js";
import { button, field, hint, row } from "./widgets.js";

/** @typedef {import("./form.js").Form} Form */

/**
 * @typedef {object} Channel
 * @property {string} name Empty for the only one.
 * @property {{key: string, query: Params}} [measure] What gives its statistics, if anything does.
 * @property {Pair} [usual] Its range without `rescale`, if not the 2nd to the 98th percentile.
 * @property {string} ramp What colours it without a colour map: a ramp, or a CSS colour.
 */

const BINS = 56;
const STEPS = 200;
/** Plenty for a histogram, and quick on a large layer. */
const SAMPLING = { histogram_bins: `${BINS}`, max_size: "1024" };

/** @type {Map<string, Statistics>} */
const measured = new Map();

/** @param {{key: string, query: Params}} source */
async function measure({ key, query }) {
  const path = `${pathOf(key)}/statistics${toQuery({ ...query, ...SAMPLING })}`;
  const identity = `${state.revision}${path}`;
  const found = measured.get(identity) ?? Object.values(await (await request(path)).json())[0];
  measured.set(identity, found);
  return /** @type {Statistics} */ (found);
}

/** One channel's histogram, handles and numbers. */
class Range {
  /** @type {Statistics | undefined} */
  statistics;
  /** @type {Pair | undefined} */
  #given;
  #ramp = "";
  #plot = h("div", { className: "plot" });
  #handles;
  #numbers;

  /**
   * @param {Channel} channel
   * @param {(range: Pair) => void} choose
   */
  constructor(channel, choose) {
    this.channel = channel;
    const names = ["minimum", "maximum"].map((end) => `${channel.name} ${end}`.trim());
    const labels = names.map((name) => name[0].toUpperCase() + name.slice(1));
    /** @type {(end: number, value: number) => void} */
    const move = (end, value) => {
      const other = this.range()?.[1 - end] ?? this.#numbers[1 - end].valueAsNumber;
      if (!Number.isFinite(value + other) || value === other) return;
      choose(end ? [other, value] : [value, other]);
    };
    this.#handles = names.map((name, end) => {
      const handle = h("input", { type: "range", max: `${STEPS}`, ariaLabel: `Slide the ${name}` });
      handle.oninput = () => move(end, this.#valueAt(handle.valueAsNumber / STEPS));
      return handle;
    });
    this.#numbers = labels.map((_, end) => {
      const input = h("input", { type: "number", step: "any" });
      input.onchange = () => move(end, input.valueAsNumber);
      return input;
    });
    const numbers = row(...this.#numbers.map((input, end) => field(labels[end], input)));
    this.element = h("div", { className: "part" }, channel.measure && this.#plot, numbers);
    if (channel.measure) this.#load(channel.measure);
  }

  /** @param {{key: string, query: Params}} source */
  async #load(source) {
    fill(this.#plot, hint("Measuring…"));
    try {
      const statistics = await measure(source);
      if (typeof statistics.min !== "number") return fill(this.#plot, hint("There are no values."));
      this.statistics = statistics;
      fill(this.#plot, svg("svg", {}), ...this.#handles);
      this.show(this.#given, this.#ramp);
    } catch (error) {
      fill(this.#plot, h("p", { className: "fault" }, reason(error)));
    }
  }

  /** @returns {Pair | undefined} */
  range() {
    const stats = this.statistics;
    return (
      this.#given ?? this.channel.usual ?? (stats && [stats.percentile_2, stats.percentile_98])
    );
  }

  /** @returns {Pair} */
  #span() {
    const edges = this.statistics?.histogram[1] ?? [0, 1];
    return [edges[0], edges[edges.length - 1]];
  }

  /**
   * Rounded to about a thousandth of the span.
   * @param {number} share
   */
  #valueAt(share) {
    const [low, high] = this.#span();
    const unit = 10 ** (Math.floor(Math.log10(high - low)) - 3);
    return Number((Math.round((low + share * (high - low)) / unit) * unit).toPrecision(12));
  }

  /**
   * @param {Pair | undefined} given
   * @param {string} ramp
   */
  show(given, ramp) {
    [this.#given, this.#ramp] = [given, ramp];
    const range = this.range();
    if (!range) return;
    const [low, high] = this.#span();
    range.forEach((value, end) => {
      const text = given ? `${value}` : shortNumber(value);
      // Someone may be typing there while the histogram arrives.
      if (given || document.activeElement !== this.#numbers[end]) this.#numbers[end].value = text;
      this.#handles[end].value = `${((value - low) / (high - low)) * STEPS}`;
      this.#handles[end].ariaValueText = text;
    });
    this.#plot.querySelector("svg")?.replaceWith(this.#bars(range));
  }

  /** @param {Pair} range */
  #bars([from, to]) {
    const [counts, edges] = this.statistics?.histogram ?? [[], []];
    const colours = rampColours(this.#ramp || this.channel.ramp);
    const tallest = Math.max(...counts, 1);
    const bars = counts.map((count, bin) => {
      const share = ((edges[bin] + edges[bin + 1]) / 2 - from) / (to - from);
      const colour = colours[Math.round(share * (colours.length - 1))] ?? this.channel.ramp;
      // A square root keeps rare values visible beside a common one.
      const height = Math.sqrt(count / tallest);
      const look = { fill: colour, class: share >= 0 && share <= 1 ? "" : "outside" };
      return svg("rect", { x: bin, y: 1 - height, width: 0.86, height, ...look });
    });
    const frame = { viewBox: `0 0 ${counts.length} 1`, preserveAspectRatio: "none" };
    return svg("svg", { ...frame, role: "img", "aria-label": "Histogram" }, ...bars);
  }
}

/**
 * @param {Form} form
 * @param {() => Channel[]} channels
 */
export function stretch(form, channels) {
  const holder = h("div", { className: "part" });
  /** @type {Range[]} */
  let ranges = [];

  /** @param {(range: Range) => Pair | undefined} pick */
  const write = (pick) => {
    const picked = ranges.map(pick);
    const any = picked.find(Boolean);
    if (any) form.set({ rescale: picked.map((pair) => (pair ?? any).join()).join(";") });
  };
  const show = () => {
    const pairs = form
      .get("rescale")
      .split(";")
      .map((text) => text.split(",").map(parseFloat));
    ranges.forEach((range, index) => {
      const [low, high] = pairs[index] ?? pairs[0];
      range.show(Number.isFinite(low + high) ? [low, high] : undefined, form.get("colormap_name"));
    });
  };
  /** @type {(label: string, ends: (stats: Statistics) => number[]) => HTMLElement} */
  const preset = (label, ends) => {
    const pick = (/** @type {Range} */ { statistics }) => {
      const [low, high] = statistics ? ends(statistics).map((end) => +shortNumber(end)) : [];
      return low === high ? undefined : /** @type {Pair} */ ([low, high]);
    };
    return button(label, () => write(pick), "small");
  };

  form.watch(channels, (list) => {
    ranges = list.map((channel, index) => {
      const choose = (/** @type {Pair} */ pair) =>
        write((other) => (other === ranges[index] ? pair : other.range()));
      return new Range(channel, choose);
    });
    const isMeasured = list.some((channel) => channel.measure);
    const presets = h(
      "div",
      { className: "buttons" },
      button("Automatic", () => form.set({ rescale: "" }), "small"),
      isMeasured && preset("2 to 98%", (stats) => [stats.percentile_2, stats.percentile_98]),
      isMeasured && preset("Full range", (stats) => [stats.min ?? 0, stats.max]),
    );
    fill(holder, ...ranges.map((range) => range.element), list.length > 0 && presets);
    show();
  });
  form.watch(() => [form.get("rescale"), form.get("colormap_name")], show);
  return holder;
}
