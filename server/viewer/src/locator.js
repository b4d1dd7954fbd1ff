// A small world map that says where the view is, once it is too close for coastlines.

import { byId, fill, h, onChange, svg } from "./dom.js";
import { state, subscribe } from "./state.js";
import { LAST_OUTLINE_ZOOM, loadWorld } from "./world.js";

/** Every this many vertices are enough for a picture of this size. */
const STRIDE = 8;
const WIDER_ZOOM = 5;
/** Within this many kilometres, the view is at a place. */
const NEAR = 15;

/** @param {import("ol/Map.js").default} map */
export async function showLocator(map) {
  const { land, places } = await loadWorld();
  const rings = land.map(([ring]) => ring.filter((_, at) => at % STRIDE === 0));
  const outline = rings.flatMap((ring) => (ring.length > 3 ? `M${ring.join("L")}Z` : []));
  const dot = svg("circle", { r: 7 });
  const picture = svg("g", { transform: "scale(1 -1)" }, svg("path", { d: outline.join("") }), dot);
  const caption = h("span");
  const card = byId("locator");
  fill(card, svg("svg", { viewBox: "-180 -90 360 180", "aria-hidden": "true" }, picture), caption);
  card.onclick = () => map.getView().animate({ zoom: WIDER_ZOOM, duration: 400 });
  const wanted = () => state.base === "world" && state.view;
  const update = onChange(wanted, (view) => {
    card.hidden = !view || view.zoom <= LAST_OUTLINE_ZOOM;
    if (!view || card.hidden) return;
    const metres = places.map(({ lon, lat }) =>
      ol.sphere.getDistance([lon, lat], [view.lon, view.lat]),
    );
    const least = Math.min(...metres);
    const [{ name }, kilometres] = [places[metres.indexOf(least)], least / 1000];
    const distance = Number(kilometres.toPrecision(2)).toLocaleString("en");
    caption.textContent = kilometres < NEAR ? name : `${distance} km from ${name}`;
    dot.setAttribute("transform", `translate(${view.lon} ${view.lat})`);
  });
  subscribe(update);
}
