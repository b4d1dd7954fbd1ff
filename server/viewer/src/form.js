// Inputs that are bound to an item's style. They are built once and then kept in step, so that a
// change never takes the focus or a drag away.

import { fill, h, onChange } from "./dom.js";
import { restyle, styleOf } from "./state.js";
import { field, options, textInput } from "./widgets.js";

/** @typedef {import("./widgets.js").Options} Options */

export class Form {
  /** @type {(() => void)[]} */
  #watchers = [];

  /** @param {Item} item */
  constructor(item) {
    this.item = item;
  }

  /** @param {string} name */
  get(name) {
    return styleOf(this.item)[name] ?? "";
  }

  /**
   * @param {Params} changes
   * @param {string[]} [cleared] Parameters that the change makes meaningless.
   */
  set(changes, cleared = []) {
    restyle(this.item, { ...Object.fromEntries(cleared.map((name) => [name, ""])), ...changes });
  }

  /**
   * @template T
   * @param {() => T} read
   * @param {(value: T) => void} apply
   */
  watch(read, apply) {
    const watcher = onChange(read, apply);
    this.#watchers.push(watcher);
    watcher();
  }

  sync() {
    this.#watchers.forEach((watcher) => watcher());
  }

  /**
   * @param {() => unknown} condition
   * @param {import("./dom.js").Child[]} children
   */
  when(condition, ...children) {
    const holder = h("div", { className: "part" }, ...children);
    this.watch(
      () => !condition(),
      (isHidden) => (holder.hidden = isHidden),
    );
    return holder;
  }

  /**
   * A list whose value is worked out from the style.
   * @param {string} label
   * @param {() => Options} list
   * @param {() => string} read
   * @param {(value: string) => void} write
   */
  choice(label, list, read, write) {
    const select = h("select", { onchange: () => write(select.value) });
    this.watch(
      () => /** @type {const} */ ([list(), read()]),
      ([known, value]) => {
        const all = options(known);
        // An address may hold what the list does not offer.
        fill(
          select,
          ...all,
          ...options(all.some((option) => option.value === value) ? [] : [value]),
        );
        select.value = value;
      },
    );
    return field(label, select);
  }

  /**
   * @param {string} label
   * @param {string} name
   * @param {Options} list
   * @param {string[]} [cleared]
   */
  select(label, name, list, cleared) {
    const write = (/** @type {string} */ value) => this.set({ [name]: value }, cleared);
    return this.choice(
      label,
      () => list,
      () => this.get(name),
      write,
    );
  }

  /**
   * @param {HTMLInputElement} input
   * @param {string} name
   * @param {string[]} [cleared]
   */
  bind(input, name, cleared) {
    input.onchange = () => this.set({ [name]: input.value.trim() }, cleared);
    this.watch(
      () => this.get(name),
      (value) => (input.value = value),
    );
    return input;
  }

  /**
   * @param {string} label
   * @param {string} name
   * @param {string} placeholder
   * @param {string[]} [cleared]
   */
  text(label, name, placeholder, cleared) {
    return field(label, this.bind(textInput({ placeholder, className: "code" }), name, cleared));
  }

  /**
   * @param {string} label
   * @param {string} name
   * @param {string} placeholder
   */
  number(label, name, placeholder) {
    return field(label, this.bind(h("input", { type: "number", step: "any", placeholder }), name));
  }

  /**
   * @param {string} label
   * @param {() => boolean} read
   * @param {(isOn: boolean) => void} write
   */
  toggle(label, read, write) {
    const box = h("input", { type: "checkbox", onchange: () => write(box.checked) });
    this.watch(read, (isOn) => (box.checked = isOn));
    return h("label", { className: "check" }, box, label);
  }

  /**
   * @param {string} label
   * @param {string} name
   * @param {string[]} [cleared]
   */
  check(label, name, cleared) {
    return this.toggle(
      label,
      () => ["true", "1"].includes(this.get(name)),
      (isOn) => this.set({ [name]: isOn ? "true" : "" }, cleared),
    );
  }

  /**
   * @param {string} label
   * @param {{min: number, max: number, step: number, unit?: string}} scale
   * @param {() => number} read
   * @param {(value: number) => void} write
   */
  slider(label, { min, max, step, unit = "" }, read, write) {
    const input = h("input", { type: "range", min: `${min}`, max: `${max}`, step: `${step}` });
    const shown = h("span", { className: "value", ariaHidden: "true" });
    input.oninput = () => write(input.valueAsNumber);
    this.watch(read, (value) => {
      input.value = `${value}`;
      shown.textContent = `${value}${unit}`;
    });
    return field(label, input, shown);
  }
}
