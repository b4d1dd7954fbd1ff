// The controls that choose from a cube: its variable, its time and its other dimensions.

import { h } from "./dom.js";
import { state } from "./state.js";
import { button, field, group } from "./widgets.js";

/** @typedef {import("./form.js").Form} Form */

const STEP_MILLISECONDS = 400;
/** What was chosen for one variable and would not suit another. */
const OF_VARIABLE = ["rescale", "colormap_name", "colormap", "expression", "bands", "sel"];

/**
 * A slider through the times, with a button that plays them in a loop.
 * @param {Form} form
 * @param {() => string[]} times
 */
function timeControls(form, times) {
  const position = () => {
    const asked = form.get("datetime");
    const matches = times().map((time) => time.startsWith(asked));
    const found = matches.lastIndexOf(true);
    return found < 0 ? times().length - 1 : found;
  };
  const go = (/** @type {number} */ step) => form.set({ datetime: times()[step] ?? "" });
  const slider = h("input", { type: "range", min: "0", step: "1" });
  slider.oninput = () => go(slider.valueAsNumber);
  const shown = h("output", { className: "code" });
  form.watch(
    () => [position(), times().length, form.get("datetime") || times().at(-1)],
    () => {
      slider.max = `${times().length - 1}`;
      slider.value = `${position()}`;
      shown.textContent = form.get("datetime") || (times().at(-1) ?? "");
    },
  );

  /** @type {number | undefined} */
  let timer;
  const setPlaying = (/** @type {boolean} */ isPlaying) => {
    clearInterval(timer);
    timer = isPlaying ? setInterval(advance, STEP_MILLISECONDS) : undefined;
    play.textContent = isPlaying ? "Pause" : "Play";
  };
  const advance = () => {
    if (play.isConnected && times().length > 1) go((position() + 1) % times().length);
    else setPlaying(false);
  };
  const play = button("Play", () => setPlaying(timer === undefined), "small");
  const controls = [field("Time", slider), h("div", { className: "player" }, play, shown)];
  return form.when(() => times().length > 1, ...controls);
}

/**
 * @param {Form} form
 * @param {string} name
 * @param {Dimension} dimension
 */
function dimensionControl(form, name, { values, units }) {
  const isOwn = (/** @type {string} */ part) => part.startsWith(`${name}=`);
  const parts = () => form.get("sel").split(";").filter(Boolean);
  return form.choice(
    units ? `${name} (${units})` : name,
    () => values.map(String),
    () =>
      parts()
        .find(isOwn)
        ?.slice(name.length + 1) ?? `${values[0]}`,
    (value) => {
      const others = parts().filter((part) => !isOwn(part));
      form.set({ sel: [...others, `${name}=${value}`].join(";") }, ["rescale"]);
    },
  );
}

/**
 * The controls of a cube or of a clipped one; none for any other layer.
 * @param {Form} form
 */
export function cubeControls(form) {
  const { layer } = form.item;
  const { variables, dimensions = {}, datetimes } = state.layers.get(layer.left ?? "") ?? layer;
  if (!variables) return undefined;
  const chosen = () => variables.find(({ name }) => name === form.get("variable")) ?? variables[0];
  const times = () => chosen().datetimes ?? datetimes ?? [];
  /** @type {import("./widgets.js").Options} */
  const list = variables.map(({ name, title }) => [
    name,
    title === name ? name : `${name}: ${title}`,
  ]);
  const choose = (/** @type {string} */ variable) => {
    const own = variables.find(({ name }) => name === variable)?.datetimes ?? datetimes ?? [];
    const keepsTime = own.includes(form.get("datetime"));
    form.set({ variable }, keepsTime ? OF_VARIABLE : [...OF_VARIABLE, "datetime"]);
  };
  // A variable that has time lists that dimension first.
  const others = () => chosen().dimensions.slice(times().length ? 1 : 0);
  return group(
    "Cube",
    form.choice(
      "Variable",
      () => list,
      () => form.get("variable") || chosen().name,
      choose,
    ),
    timeControls(form, times),
    ...Object.entries(dimensions)
      .filter(([, { values }]) => values.length > 1 && values[0] !== datetimes?.[0])
      .map(([name, dimension]) =>
        form.when(() => others().includes(name), dimensionControl(form, name, dimension)),
      ),
  );
}
