// Thumbnails of whole layers, made as they scroll into view.

import { request } from "./api.js";
import { h } from "./dom.js";
import { isVectorArchive } from "./layers.js";
import { pathOf } from "./state.js";
import { icon } from "./widgets.js";

const SIDE = 96;
/** Degrees of latitude shown around a layer that is a single point. */
const MIN_SPAN = 0.001;

/** @type {WeakMap<Element, Layer>} */
const waiting = new WeakMap();
/** @type {Map<string, {description: string, element: HTMLElement}>} */
const made = new Map();
/** Thumbnails load one at a time, which leaves the browser's connections to the map. */
let queue = Promise.resolve();

/** @param {Layer} layer */
function picturePath({ id, kind, bounds: [west, south, east, north], links }) {
  if (kind === "archive") {
    const sample = links.find((link) => link.rel === "preview")?.href ?? "";
    return pathOf(id) + sample.slice(sample.lastIndexOf("/tiles/")).replace("@2x", "");
  }
  const width = east - west + (east < west ? 360 : 0);
  const margin = Math.max(width, north - south, MIN_SPAN) * 0.04;
  const across = Math.min(margin, (360 - width) / 2);
  const [low, high] = [Math.max(south - margin, -90), Math.min(north + margin, 90)];
  const narrowing = Math.max(Math.cos(((low + high) / 360) * Math.PI), 0.2);
  const shape = ((width + 2 * across) * narrowing) / (high - low);
  const size = [Math.min(shape, 1), Math.min(1 / shape, 1)].map((share) => Math.ceil(SIDE * share));
  return `${pathOf(id)}/bbox/${[west - across, low, east + across, high]}/${size.join("x")}.png`;
}

/**
 * @param {Element} element
 * @param {Layer} layer
 */
async function load(element, layer) {
  // A search may have taken the row away while it waited.
  if (!element.isConnected) return observer.observe(element);
  try {
    const src = URL.createObjectURL(await (await request(picturePath(layer))).blob());
    const image = h("img", { src, alt: "" });
    await image.decode().finally(() => URL.revokeObjectURL(src));
    element.replaceChildren(image);
  } catch {
    // The icon stays. The reason shows when the layer is put on the map.
  }
}

/** @type {IntersectionObserver} */
const observer = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    const layer = waiting.get(target);
    if (!isIntersecting || !layer) continue;
    observer.unobserve(target);
    queue = queue.then(() => load(target, layer));
  }
});

/** @param {Layer} layer */
export function thumbnail(layer) {
  const description = JSON.stringify(layer);
  const known = made.get(layer.id);
  if (known?.description === description) return known.element;
  const element = h("span", { className: "thumbnail" }, icon("layers"));
  made.set(layer.id, { description, element });
  waiting.set(element, layer);
  if (!isVectorArchive(layer)) observer.observe(element);
  return element;
}
