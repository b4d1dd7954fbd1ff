// Inputs that are bound to an item's style. They are built once and then kept in step, so that a
// change never takes the focus or a drag away.

import { Refusal, request } from "./api.js";
import { fill, h, onChange } from "./dom.js";
import { toQuery } from "./params.js";
import { pathOf, queryWith, restyle, styleOf } from "./state.js";
import { aboutControl } from "./text.js";
import { field, options, textInput } from "./widgets.js";

/** A tile in the corner of the world, which tries a style at almost no cost. */
const TRIAL_TILE = "/tiles/22/0/0.png";

/** @param {string[]} names */
const emptied = (names) => Object.fromEntries(names.map((name) => [name, ""]));

/** @typedef {import("./widgets.js").Options} Options */

export class Form {
  /** @type {(() => void)[]} */
  #watchers = [];
  /** @type {Promise<unknown>} Ends when all that was typed has been applied or refused. */
  settled = Promise.resolve();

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
    restyle(this.item, { ...emptied(cleared), ...changes });
  }

  /**
   * Applies changes unless the server refuses them, and then returns its reason.
   * @param {Params} changes
   */
  async #propose(changes) {
    // A style that is broken already may need several repairs.
    if (!this.item.error) {
      try {
        await request(pathOf(this.item.key) + TRIAL_TILE + toQuery(queryWith(this.item, changes)));
      } catch (error) {
        const isBad = error instanceof Refusal && [400, 404, 422].includes(error.status);
        if (isBad) return aboutControl(error.detail);
      }
    }
    this.set(changes);
    return "";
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

  /**
   * As `watch`, for what must first be fetched. An answer that is overtaken is dropped.
   * @template T, Found
   * @param {() => T} read
   * @param {(value: T) => Promise<Found>} load
   * @param {(found: Found) => void} apply
   */
  follow(read, load, apply) {
    let latest = 0;
    this.watch(read, async (value) => {
      const turn = (latest += 1);
      const found = await load(value);
      if (turn === latest) apply(found);
    });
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
    // An address may hold what the list does not offer.
    const offered = () => {
      const [known, value] = [list(), read()];
      return known.some((option) => [option].flat()[0] === value) ? known : [...known, value];
    };
    const refill = onChange(offered, (all) => fill(select, ...options(all)));
    this.watch(
      () => [offered(), read()],
      () => {
        refill();
        select.value = read();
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
   * A text box. What the server refuses stays only while it is being corrected, so that the box
   * shows the value in use.
   * @param {string} label
   * @param {() => string} read
   * @param {(text: string) => Params} toChanges
   * @param {Parameters<typeof textInput>[0]} properties
   * @param {import("./dom.js").Child[]} beside
   */
  typed(label, read, toChanges, properties, ...beside) {
    const input = textInput(properties);
    const fault = h("p", { className: "fault", role: "alert", hidden: true });
    let isEdited = false;
    const showValue = () => isEdited || Object.assign(input, { value: read(), ariaInvalid: null });
    input.oninput = () => (isEdited = true);
    input.onchange = () => {
      const text = input.value.trim();
      isEdited = false;
      this.settled = this.settled.then(async () => {
        const refusal = await this.#propose(toChanges(text));
        const subject = text ? `“${text}”` : "An empty value";
        fault.textContent = refusal && `${subject} was not applied. ${refusal}`;
        fault.hidden = !refusal;
        if (refusal) fault.scrollIntoView({ block: "nearest" });
        if (refusal && document.activeElement === input) input.ariaInvalid = "true";
        else showValue();
      });
    };
    input.onblur = () => {
      isEdited = false;
      this.settled.then(showValue);
    };
    this.watch(read, () => {
      showValue();
      fault.hidden = true;
    });
    const labelled = field(label, input, ...beside);
    labelled.append(fault);
    return labelled;
  }

  /**
   * @param {string} label
   * @param {string} name
   * @param {string} placeholder
   * @param {string[]} [cleared]
   */
  text(label, name, placeholder, cleared = []) {
    const toChanges = (/** @type {string} */ text) => ({ ...emptied(cleared), [name]: text });
    return this.typed(label, () => this.get(name), toChanges, { placeholder, className: "code" });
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
