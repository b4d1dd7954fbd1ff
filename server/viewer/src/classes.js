// The controls that give ranges of values one colour each.

import { report } from "./dialogs.js";
import { legendOf, measuresOf, rangesOf } from "./measures.js";
import { roundedRange } from "./text.js";
import { row } from "./widgets.js";

const USUAL_COUNT = 5;
const COUNTS = ["2", "3", "4", "5", "6", "7", "8", "9", "10", "12"];
/** @type {import("./widgets.js").Options} The methods that need statistics. */
const METHODS = [
  ["quantile", "Quantiles"],
  ["jenks", "Natural breaks"],
  ["equal", "Equal intervals"],
];

/**
 * Breaks to start editing from: those of the present classes, or even steps over the range.
 * @param {Item} item
 */
async function startingBreaks(item) {
  const { entries = [] } = await legendOf(item);
  const ends = [...new Set(entries.flatMap(({ min, max }) => [min ?? [], max ?? []].flat()))];
  const isScaled = item.layer.bands?.some(({ scale, offset }) => scale !== 1 || offset !== 0);
  const [[low, high] = [0, 100]] = await rangesOf(item, { classes: "" });
  const even = Array.from({ length: USUAL_COUNT + 1 }, (_, at) => low + ((high - low) * at) / 5);
  const breaks = (ends.length > 2 && !isScaled ? ends : even).sort((a, b) => a - b);
  const rounded = breaks.map((value) => roundedRange([value, value], Math.abs(high - low))[0]);
  return [...new Set(rounded)].join();
}

/**
 * @param {import("./form.js").Form} form
 * @param {() => unknown} applies Whether the style colours one number.
 */
export function classControls(form, applies) {
  const parts = () => form.get("classes").split(":");
  const method = () => (/^[a-z]*$/i.test(parts()[0]) ? parts()[0] : "breaks");
  const count = () => parts()[1] ?? `${USUAL_COUNT}`;
  /** @returns {import("./widgets.js").Options} */
  const methods = () => [
    ["", "None: a smooth scale"],
    ...(measuresOf(form.item)[0] ? METHODS : []),
    ["breaks", "My own breaks"],
  ];
  const choose = async (/** @type {string} */ name) => {
    const classes = name === "breaks" ? await startingBreaks(form.item) : `${name}:${count()}`;
    form.set({ classes: name && classes }, ["rescale"]);
  };
  const number = form.choice(
    "Number",
    () => COUNTS,
    count,
    (chosen) => form.set({ classes: `${method()}:${chosen}` }),
  );
  const hasNumber = form.when(() => !["", "breaks"].includes(method()), number);
  hasNumber.classList.add("narrow");
  return form.when(
    () => applies() && !form.get("colormap"),
    row(
      form.choice("Classes", methods, method, (name) => choose(name).catch(report)),
      hasNumber,
    ),
    form.when(() => method() === "breaks", form.text("Breaks", "classes", "0, 10, 50, 100")),
  );
}
