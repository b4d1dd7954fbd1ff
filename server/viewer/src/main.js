// Starts the page.

import { followAddressBar, restore } from "./address-bar.js";
import { read } from "./api.js";
import { askForJoin, askForSummary, canJoin, canSummarise } from "./attaching.js";
import { showBaseMap } from "./base-map.js";
import { addByAddress } from "./by-address.js";
import { showCatalog } from "./catalog.js";
import { loadRamps } from "./colours.js";
import { reason, report } from "./dialogs.js";
import { byId, fill, h, onChange } from "./dom.js";
import { showTables } from "./feature-table.js";
import { showInspector } from "./inspector.js";
import { showLegends } from "./legend.js";
import { loadLibrary } from "./library.js";
import { showLocator } from "./locator.js";
import { showItems } from "./map-layers.js";
import { createMap } from "./map.js";
import { showMarks } from "./marks.js";
import { askForOverlay, canOverlay } from "./overlay.js";
import { followCursor } from "./readout.js";
import { offerSheets } from "./sheets.js";
import { showStack } from "./stack.js";
import { catchUp, changed, refresh, show, state, subscribe } from "./state.js";
import { offerSwipe } from "./swipe.js";
import { showTimeBar } from "./time-bar.js";
import { restoreToken, showAccount, token } from "./token.js";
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
  if (!state.isLoaded || state.items.length || state.base !== "world") return [];
  if (state.writes === "closed") {
    const next = state.layers.size ? "Pick one from the list." : "This server has none.";
    return [h("h2", {}, "No layer is on the map"), hint(next)];
  }
  return [
    h("h2", {}, "Drop a file here"),
    hint(
      "GeoTIFF, JPEG 2000, NetCDF, GRIB, GeoJSON, shapefile, GeoPackage, FlatGeobuf, GeoParquet, CSV, KML, GPX, TopoJSON, MBTiles, PMTiles or a MapLibre style",
    ),
    button("Choose files", pickFiles, "primary"),
    state.layers.size > 0 && hint("Or pick a layer from the list."),
  ];
}

function showMessages() {
  const situation = () => [
    state.failure,
    state.isLoaded,
    state.items.length,
    state.layers.size,
    state.base,
  ];
  const draw = () => {
    const parts = message();
    fill(
      byId("map-message"),
      parts.length > 0 && h("div", { className: "card message" }, ...parts),
    );
  };
  subscribe(onChange(situation, draw));
}

/** Shows each way to make a layer only where it can work. */
function offerNewLayers() {
  const mayWrite = () => state.writes !== "closed";
  const draw = () => {
    byId("by-address").hidden = !mayWrite();
    fill(
      byId("new-layers"),
      canOverlay() && button("New overlay", askForOverlay, "small"),
      mayWrite() && canJoin() && button("New join", askForJoin, "small"),
      mayWrite() && canSummarise() && button("New summary", askForSummary, "small"),
    );
  };
  byId("by-address").onclick = addByAddress;
  const offered = onChange(() => [mayWrite(), canOverlay(), canJoin(), canSummarise()], draw);
  subscribe(onChange(() => [state.revision, state.writes], offered));
}

async function readRights() {
  const { writes, rights, key, keys } = await read("/");
  state.writes = key && !rights.includes("write") ? "closed" : writes;
  showAccount(keys ? "tiles" : writes === "token" ? "write" : undefined);
}

async function load() {
  await Promise.all([refresh(), loadRamps()]);
  const listedWith = token();
  const hasChoice = await restore(location.href);
  // The address may have named a layer that needed a token, which also shows others.
  if (token() !== listedWith) await refresh();
  await readRights();
  const layers = [...state.layers.values()];
  const first =
    layers.find(({ kind }) => kind === "map") ?? layers.find(({ bands }) => bands) ?? layers[0];
  if (!hasChoice && first) show(first.id, first);
  state.isLoaded = true;
  followAddressBar();
  // The user may be back from uploading in a terminal. A failure here needs no notice.
  addEventListener("focus", () => catchUp().catch(() => {}));
}

const library = loadLibrary();
restoreToken();
showAccount();
offerSheets();
showCatalog();
showStack();
showInspector();
showLegends();
showMessages();
showTimeBar();
showTables();
offerNewLayers();
acceptFiles();
await load().catch((error) => (state.failure = reason(error)));
changed();
if (await library) {
  offerSwipe();
  const map = createMap();
  showBaseMap(map);
  showItems(map);
  showMarks(map);
  followCursor(map);
  showLocator(map).catch(report);
}
