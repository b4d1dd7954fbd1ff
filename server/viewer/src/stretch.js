// The range of values that the colours span, chosen on a histogram for each channel.

import { reason } from "./dialogs.js";
import { fill, h, svg } from "./dom.js";
import { legendOf, legendPath, measuresOf, rangesOf, statisticsOf } from "./measures.js";
import { state } from "./state.js";
import { roundedRange } from "./text.js";
import { button, field, hint, row } from "./widgets.js";

/** @typedef {import("./form.js").Form} Form */

const STEPS = 200;
/** A number of more characters than this was computed, and is shown rounded. */
const MAX_TYPED_LENGTH = 10;
export const CHANNELS = [
  { name: "Red", colour: "#d6504a" },
  { name: "Green", colour: "#3f9d5b" },
  { name: "Blue", colour: "#4380d4" },
];

/** One channel's histogram, handles and numbers. */
class Range {
  /** @type {Statistics | undefined} */
  statistics;
  /** @type {Pair | undefined} */
  inUse;
  #colours = ["#888888"];
  #plot = h("div", { className: "plot" });
  #fault = h("p", { className: "fault", role: "alert", hidden: true });
  /** @type {HTMLInputElement | undefined} The box that someone is typing in. */
  #edited;
  #handles;
  #numbers;

  /**
   * @param {string} channel Empty for the only one.
   * @param {import("./measures.js").Measure | undefined} measure
   * @param {(range: Pair) => void} choose
   */
  constructor(channel, measure, choose) {
    const names = ["minimum", "maximum"].map((end) => `${channel} ${end}`.trim());
    const labels = names.map((name) => name[0].toUpperCase() + name.slice(1));
    /** @type {(end: number, value: number) => boolean} */
    const move = (end, value) => {
      const other = this.inUse?.[1 - end] ?? this.#numbers[1 - end].valueAsNumber;
      const isRange = Number.isFinite(value + other) && value !== other;
      if (isRange) choose(end ? [other, value] : [value, other]);
      return isRange;
    };
    this.#handles = names.map((name, end) => {
      const handle = h("input", { type: "range", max: `${STEPS}`, ariaLabel: `Slide the ${name}` });
      handle.oninput = () => move(end, this.#valueAt(handle.valueAsNumber / STEPS));
      return handle;
    });
    this.#numbers = labels.map((_, end) => {
      const input = h("input", { type: "number", step: "any" });
      input.oninput = () => (this.#edited = input);
      input.onchange = () => {
        this.#edited = undefined;
        this.#fault.hidden = move(end, input.valueAsNumber);
        this.show(this.inUse, this.#colours);
      };
      return input;
    });
    this.#fault.textContent = "The minimum and the maximum must be two different numbers.";
    const numbers = row(...this.#numbers.map((input, end) => field(labels[end], input)));
    this.element = h("div", { className: "part" }, measure && this.#plot, numbers, this.#fault);
    if (measure) this.#load(measure);
  }

  /** @param {import("./measures.js").Measure} measure */
  async #load(measure) {
    fill(this.#plot, hint("Measuring…"));
    try {
      const statistics = await statisticsOf(measure);
      if (typeof statistics.min !== "number") return fill(this.#plot, hint("There are no values."));
      this.statistics = statistics;
      fill(this.#plot, svg("svg", {}), ...this.#handles);
      this.show(this.inUse, this.#colours);
    } catch (error) {
      fill(this.#plot, h("p", { className: "fault" }, reason(error)));
    }
  }

  /** @returns {Pair} */
  #span() {
    const edges = this.statistics?.histogram[1] ?? [0, 1];
    return [edges[0], edges[edges.length - 1]];
  }

  /** @param {number} share */
  #valueAt(share) {
    const [low, high] = this.#span();
    return roundedRange([low + share * (high - low), 0], high - low)[0];
  }

  /**
   * @param {Pair | undefined} range
   * @param {string[]} colours
   */
  show(range, colours) {
    [this.inUse, this.#colours] = [range, colours];
    if (!range) return;
    const [low, high] = this.#span();
    range.forEach((value, end) => {
      const text = `${`${value}`.length > MAX_TYPED_LENGTH ? roundedRange(range)[end] : value}`;
      if (this.#edited !== this.#numbers[end]) this.#numbers[end].value = text;
      this.#handles[end].value = `${((value - low) / (high - low)) * STEPS}`;
      this.#handles[end].ariaValueText = text;
    });
    this.#plot.querySelector("svg")?.replaceWith(this.#bars(range));
  }

  /** @param {Pair} range */
  #bars([from, to]) {
    const [counts, edges] = this.statistics?.histogram ?? [[], []];
    const tallest = Math.max(...counts, 1);
    const bars = counts.map((count, bin) => {
      const share = ((edges[bin] + edges[bin + 1]) / 2 - from) / (to - from);
      const colour = this.#colours[Math.round(share * (this.#colours.length - 1))] ?? "";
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
 * The ranges that a style gives, one for all channels or one for each.
 * @param {Form} form
 */
export function givenRanges(form) {
  const pairs = form.get("rescale").split(";");
  const numbers = pairs.map((text) => text.replace(/[[\]]/g, "").split(",").map(parseFloat));
  return /** @type {Pair[]} */ (numbers.filter(([low, high]) => Number.isFinite(low + high)));
}

/**
 * The boxes show the range in use. Where the style gives none, that is the one in its legend.
 * @param {Form} form
 * @param {() => unknown} applies
 */
export function stretch(form, applies) {
  const { item } = form;
  const holder = h("div", { className: "part" });
  /** @type {Range[]} */
  let ranges = [];
  /** @type {{ranges: Pair[], colours?: string[]}} */
  const none = { ranges: [] };
  /** What the server chooses by itself. */
  let automatic = none;

  /** @param {(range: Range) => Pair | undefined} pick */
  const write = (pick) => {
    const picked = ranges.map((range) => pick(range) ?? range.inUse);
    if (picked.every(Boolean)) form.set({ rescale: picked.join(";") });
  };
  const show = () => {
    const given = givenRanges(form);
    const inUse = given.length ? given : automatic.ranges;
    holder.hidden = !inUse.length || !ranges.length;
    ranges.forEach((range, index) => {
      const colours = ranges.length > 1 ? [CHANNELS[index].colour] : automatic.colours;
      range.show(inUse[index] ?? inUse[0], colours ?? ["#888888"]);
    });
  };
  /** @type {(label: string, ends: (stats: Statistics) => Pair) => HTMLElement} */
  const preset = (label, ends) => {
    const pick = (/** @type {Range} */ { statistics }) => {
      const pair = statistics && roundedRange(ends(statistics));
      return pair?.[0] === pair?.[1] ? undefined : pair;
    };
    return button(label, () => write(pick), "small");
  };

  form.watch(
    () => (applies() ? measuresOf(item) : []),
    (measures) => {
      ranges = measures.map((measure, index) => {
        const choose = (/** @type {Pair} */ pair) =>
          write((other) => (other === ranges[index] ? pair : undefined));
        return new Range(measures.length > 1 ? CHANNELS[index].name : "", measure, choose);
      });
      const presets = h(
        "div",
        { className: "buttons" },
        button("Automatic", () => form.set({ rescale: "" }), "small"),
        measures[0] && preset("2 to 98%", (stats) => [stats.percentile_2, stats.percentile_98]),
        measures[0] && preset("Full range", (stats) => [stats.min ?? 0, stats.max]),
      );
      fill(holder, ...ranges.map((range) => range.element), presets);
      show();
    },
  );
  const unstretched = { rescale: "" };
  const readAutomatic = async () => ({
    ranges: (await rangesOf(item, unstretched)).map((range) => roundedRange(range)),
    colours: (await legendOf(item, unstretched)).ramp?.colors,
  });
  form.follow(
    () => applies() && ranges.length > 0 && [state.revision, legendPath(item, unstretched)],
    // The layer's tiles report a style that has no legend.
    async (wanted) => (wanted ? readAutomatic().catch(() => none) : none),
    (found) => {
      automatic = found;
      show();
    },
  );
  form.watch(() => form.get("rescale"), show);
  return holder;
}
