// The selected layer's legend, as the server draws it.

import { request } from "./api.js";
import { reason } from "./dialogs.js";
import { byId, fill, h, onChange, throttled } from "./dom.js";
import { channelsOf, encodesHeights, hasLink, titleOf } from "./layers.js";
import { toQuery } from "./params.js";
import { findItem, pathOf, state, subscribe } from "./state.js";

const PERIOD_MILLISECONDS = 200;

function wanted() {
  const item = findItem(state.selected);
  if (!item?.visible || item.error || item.layer.kind === "archive") return null;
  // Three grey ramps would say nothing about a colour image.
  if (!hasLink(item.layer, "legend") || encodesHeights(item) || channelsOf(item).length > 1) {
    return null;
  }
  const path = `${pathOf(item.key)}/legend.png${toQuery(item.query)}`;
  return { path, title: titleOf(item), revision: state.revision };
}

export function showLegends() {
  const card = byId("legend");
  const image = h("img");
  let latest = new AbortController();
  const update = onChange(wanted, async (legend) => {
    latest.abort();
    const { signal } = (latest = new AbortController());
    if (!legend) {
      card.hidden = true;
      return;
    }
    try {
      const picture = await (await request(legend.path, { signal })).blob();
      await image.decode().catch(() => {});
      URL.revokeObjectURL(image.src);
      Object.assign(image, { src: URL.createObjectURL(picture), alt: `Legend of ${legend.title}` });
      fill(byId("legend-body"), image);
    } catch (error) {
      if (!signal.aborted) fill(byId("legend-body"), h("p", { className: "fault" }, reason(error)));
    }
    if (signal.aborted) return;
    fill(byId("legend-title"), legend.title);
    card.hidden = false;
  });
  subscribe(throttled(PERIOD_MILLISECONDS, update));
}
