// On a narrow screen, one panel at a time shows below the map.

import { byId } from "./dom.js";

const buttons = () => [...byId("sheets").querySelectorAll("button")];

/** @param {string} name A panel's id, or "map" for none. */
export function openSheet(name) {
  document.body.dataset.sheet = name;
  for (const button of buttons()) button.ariaPressed = `${button.value === name}`;
}

export function offerSheets() {
  for (const button of buttons()) button.onclick = () => openSheet(button.value);
  openSheet("sidebar");
}
