// Starts the page.

import { followAddressBar, restore } from "./address-bar.js";
import { read } from "./api.js";
import { showCatalog } from "./catalog.js";
import { loadRamps } from "./colours.js";
import { reason } from "./dialogs.js";
import { byId, fill, h, onChange } from "./dom.js";
import { showInspector } from "./inspector.js";
import { showLegends } from "./legend.js";
import { loadLibrary } from "./library.js";
import { createMap } from "./map.js";
import { offerOverlays } from "./overlay.js";
import { followCursor } from "./readout.js";
import { offerSheets } from "./sheets.js";
import { showStack } from "./stack.js";
import { catchUp, changed, refresh, show, state, subscribe } from "./state.js";
import { restoreToken } from "./token.js";
import { acceptFiles, pickFiles } from "./upload.js";
import { button, hint } from "./widgets.js";

function message() {
  if (state.failure) {
    return [
      h("h2", {}, "The layers could not be listed"),
      h("p", { className: "reason" }, state.failure),
      button("Try again", () => location.reload(), "primary"),
    ];
  }
  if (!state.isLoaded || state.items.length) return [];
  if (state.writes === "closed") {
    const next = state.layers.size ? "Pick one from the list." : "This server has none.";
    return [h("h2", {}, "No layer is on the map"), hint(next)];
  }
  return [
    h("h2", {}, "Drop a file here"),
    hint(
      "GeoTIFF, JPEG 2000, GeoJSON, shapefile, GeoPackage, FlatGeobuf, GeoParquet, CSV, KML, GPX, TopoJSON, MBTiles or PMTiles",
    ),
    button("Choose files", pickFiles, "primary"),
    state.layers.size > 0 && hint("Or pick a layer from the list."),
  ];
}

function showMessages() {
  const situation = () => [state.failure, state.isLoaded, state.items.length, state.layers.size];
  const draw = () => {
    const parts = message();
    fill(
      byId("map-message"),
      parts.length > 0 && h("div", { className: "card message" }, ...parts),
    );
  };
  subscribe(onChange(situation, draw));
}

async function load() {
  const index = await read("/");
  state.writes = index.writes ?? "open";
  await Promise.all([refresh(), loadRamps()]);
  const hasChoice = await restore(location.href);
  const layers = [...state.layers.values()];
  const first = layers.find((layer) => layer.bands) ?? layers[0];
  if (!hasChoice && first) show(first.id, first);
  state.isLoaded = true;
  followAddressBar();
  // The user may be back from uploading in a terminal. A failure here needs no notice.
  addEventListener("focus", () => catchUp().catch(() => {}));
}

const library = loadLibrary();
restoreToken();
offerSheets();
showCatalog();
showStack();
showInspector();
showLegends();
showMessages();
offerOverlays();
acceptFiles();
await load().catch((error) => (state.failure = reason(error)));
changed();
if (await library) followCursor(createMap());
