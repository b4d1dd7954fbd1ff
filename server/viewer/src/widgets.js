// Icons, buttons and labelled inputs.

import { h, svg } from "./dom.js";

const ICONS = {
  up: "M6 14l6-6 6 6",
  down: "M6 10l6 6 6-6",
  close: "M6 6l12 12M18 6L6 18",
  plus: "M12 5v14M5 12h14",
  minus: "M5 12h14",
  check: "M5 13l4 4L19 7",
  fit: "M4 9V4h5M15 4h5v5M20 15v5h-5M9 20H4v-5",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  shown: "M2 12q10-13 20 0q-10 13-20 0zM12 9.5a2.5 2.5 0 1 0 .01 0",
  hidden: "M3 10q9 10 18 0M6 13l-2 3M12 15v3M18 13l2 3",
  alert: "M12 4l9 16H3zM12 10v4M12 17v.1",
  left: "M14 6l-6 6 6 6",
  right: "M10 6l6 6-6 6",
  play: "M8 5l11 7-11 7z",
  pause: "M9 5v14M15 5v14",
  swipe: "M12 3v18M8 9l-3 3 3 3M16 9l3 3-3 3",
  table: "M4 5h16v14H4zM4 10h16M10 5v14",
  download: "M12 4v11M7 11l5 5 5-5M5 20h14",
  layers: "M12 4l9 5-9 5-9-5zM3 14l9 5 9-5",
};

/** @param {keyof typeof ICONS} name */
export function icon(name) {
  const attributes = { viewBox: "0 0 24 24", class: "icon", "aria-hidden": "true" };
  return svg("svg", attributes, svg("path", { d: ICONS[name] }));
}

/**
 * @param {keyof typeof ICONS} name
 * @param {string} label
 * @param {() => void} onclick
 * @param {{id?: string, ariaDisabled?: string}} [properties]
 */
export function iconButton(name, label, onclick, properties = {}) {
  const defaults = { className: "icon-button", title: label, ariaLabel: label, onclick };
  return h("button", { type: "button", ...defaults, ...properties }, icon(name));
}

/**
 * @param {string} label
 * @param {() => void} onclick
 * @param {"" | "primary" | "danger" | "small"} [className]
 */
export function button(label, onclick, className = "") {
  return h("button", { type: "button", className: `button ${className}`, onclick }, label);
}

let labelled = 0;

/**
 * @param {string} label
 * @param {HTMLElement} input
 * @param {import("./dom.js").Child[]} beside
 */
export function field(label, input, ...beside) {
  input.id ||= `field-${(labelled += 1)}`;
  return h(
    "div",
    { className: "field" },
    h("label", { htmlFor: input.id }, label),
    h("div", { className: "inputs" }, input, ...beside),
  );
}

/** @typedef {(string | [value: string, label: string])[]} Options */

/** @param {Options} list */
export function options(list) {
  return list.map((option) => {
    const [value, label] = typeof option === "string" ? [option, option] : option;
    return h("option", { value }, label);
  });
}

/**
 * @param {Options} list
 * @param {string} [chosen] By default, the first.
 */
export function selectOf(list, chosen) {
  const select = h("select");
  refill(select, list, chosen);
  return select;
}

/**
 * Gives a list other options. It keeps its value if that is still among them.
 * @param {HTMLSelectElement} select
 * @param {Options} list
 * @param {string} [chosen]
 */
export function refill(select, list, chosen = select.value) {
  select.replaceChildren(...options(list));
  if ([...select.options].some(({ value }) => value === chosen)) select.value = chosen;
}

/**
 * @param {Layer[]} layers
 * @returns {Options}
 */
export const layerOptions = (layers) =>
  layers.map(({ id, title }) => [id, title === id ? id : `${title} (${id})`]);

/** @param {[string, string][]} entries */
export const facts = (entries) =>
  h(
    "dl",
    { className: "facts" },
    ...entries.flatMap(([name, text]) => [h("dt", {}, name), h("dd", {}, text)]),
  );

/** @param {Partial<Omit<HTMLInputElement, "style">>} [properties] */
export function textInput(properties) {
  return h("input", { type: "text", spellcheck: false, autocomplete: "off", ...properties });
}

/** @param {import("./dom.js").Child[]} children */
export const row = (...children) => h("div", { className: "row" }, ...children);

/** @param {import("./dom.js").Child[]} children */
export const hint = (...children) => h("p", { className: "hint" }, ...children);

/**
 * @param {string} title
 * @param {import("./dom.js").Child[]} children
 */
export const group = (title, ...children) =>
  h("section", { className: "group" }, h("h3", {}, title), ...children);

/**
 * @param {string} title
 * @param {import("./dom.js").Child[]} children
 */
export const folded = (title, ...children) =>
  h("details", { className: "group" }, h("summary", {}, title), ...children);
