// Builds elements. Strings only ever become text nodes, so no name or value is read as markup.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<Omit<HTMLElementTagNameMap[Tag], "style">>} [properties]
 * @param {Child[]} children
 * @returns {NoInfer<HTMLElementTagNameMap[Tag]>}
 */
export function h(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  fill(element, ...children);
  return element;
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {Node[]} children
 */
export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, `${value}`);
  element.append(...children);
  return element;
}

/**
 * Replaces an element's children. The focus passes to the new element with the same id.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  const focused = parent.contains(document.activeElement) ? document.activeElement?.id : "";
  parent.replaceChildren(...children.flatMap((child) => (child ? [child] : [])));
  if (focused) document.getElementById(focused)?.focus();
}

/** @param {string} id */
export function byId(id) {
  const element = document.getElementById(id);
  if (!element) throw new Error(`the page has no #${id}`);
  return element;
}

/**
 * A function that calls `apply` whenever `read` gives something new.
 * @template T
 * @param {() => T} read
 * @param {(value: T) => void} apply
 */
export function onChange(read, apply) {
  /** @type {string | null} */
  let last = null;
  return () => {
    const value = read();
    const text = JSON.stringify(value);
    if (text === last) return;
    last = text;
    apply(value);
  };
}

/**
 * Calls `work` at most once in a period, and always after the latest request.
 * @param {number} milliseconds
 * @param {() => void} work
 */
export function throttled(milliseconds, work) {
  let isWaiting = false;
  return () => {
    if (isWaiting) return;
    isWaiting = true;
    setTimeout(() => {
      isWaiting = false;
      work();
    }, milliseconds);
  };
}
