// The slider under the map that steps through a layer's dates, and plays them.

import { byId, fill, h, onChange } from "./dom.js";
import { datesOf, drawsLayers, titleOf, variableOf } from "./layers.js";
import { prepareTiles } from "./map-layers.js";
import { queryWith, restyle, state, styleOf, subscribe, visibleItems } from "./state.js";
import { dateFormat } from "./text.js";
import { icon, iconButton } from "./widgets.js";

const FRAME_MILLISECONDS = 300;

/** The selected item if it has dates, or else the topmost one that has. */
function datedItem() {
  const dated = visibleItems().filter((item) => datesOf(item).length > 1);
  return dated.find(({ key }) => key === state.selected) ?? dated.at(-1);
}

/**
 * The index of the latest date that an item shows.
 * @param {Item} item
 */
function stepOf(item) {
  const [dates, end] = [datesOf(item), styleOf(item).datetime?.split("/").at(-1) ?? ""];
  const found = dates.map((date) => date.startsWith(end)).lastIndexOf(true);
  return found < 0 ? dates.length - 1 : found;
}

/** @param {Item} item */
function period(item) {
  const [dates, { datetime = "" }] = [datesOf(item), styleOf(item)];
  const format = dateFormat(dates);
  if (!datetime && drawsLayers(item.layer)) return "Default date";
  if (!datetime) return variableOf(item) ? format(dates[dates.length - 1]) : "All dates";
  const [start, end] = datetime.split("/");
  if (end === undefined) return format(start);
  const ends = [start === ".." ? dates[0] : start, end === ".." ? dates[dates.length - 1] : end];
  return ends.map(format).join(" to ");
}

export function showTimeBar() {
  const bar = byId("time");
  /** @type {Item | undefined} */
  let playing;
  let run = 0;

  /**
   * A date is shown only once all its tiles have come, and the next ones load meanwhile. So frames
   * are whole, and a slow layer plays slowly instead of flickering.
   * @param {Item} item
   */
  async function playLoop(item) {
    const turn = (run += 1);
    const isCurrent = () => turn === run && playing === item;
    const after = (/** @type {number} */ steps) => ({
      datetime: datesOf(item)[(stepOf(item) + steps) % datesOf(item).length],
    });
    const prepare = (/** @type {Params} */ frame) => prepareTiles(item, queryWith(item, frame));
    while (isCurrent()) {
      const [next, pause] = [
        after(1),
        new Promise((resolve) => setTimeout(resolve, FRAME_MILLISECONDS)),
      ];
      await prepare(next);
      if (isCurrent()) prepare(after(2));
      await pause;
      if (isCurrent()) restyle(item, next);
    }
  }

  /** @param {Item | undefined} item */
  function setPlaying(item) {
    playing = item;
    play.title = play.ariaLabel = item ? "Pause" : "Play";
    fill(play, icon(item ? "pause" : "play"));
    if (item) playLoop(item);
  }

  /** @param {string} datetime */
  const show = (datetime) => {
    const item = datedItem();
    setPlaying(undefined);
    if (item) restyle(item, { datetime });
  };
  const play = iconButton("play", "Play", () => setPlaying(playing ? undefined : datedItem()));
  const slider = h("input", { type: "range", min: "0", step: "1", ariaLabel: "Time" });
  slider.oninput = () => {
    const item = datedItem();
    if (item) show(datesOf(item)[slider.valueAsNumber]);
  };
  const [date, name] = [h("b"), h("small")];
  const clear = iconButton("close", "Clear the date", () => show(""));
  fill(bar, play, h("span", { className: "caption" }, date, name), slider, clear);

  const draw = () => {
    const item = datedItem();
    bar.hidden = !item;
    if (!item) return;
    slider.max = `${datesOf(item).length - 1}`;
    slider.value = `${stepOf(item)}`;
    date.textContent = date.title = slider.ariaValueText = period(item);
    name.textContent = titleOf(item);
    clear.hidden = Boolean(variableOf(item));
    clear.disabled = !styleOf(item).datetime;
  };
  const shown = (item = datedItem()) => [state.revision, item?.key, item?.query];
  subscribe(onChange(shown, draw));
  subscribe(() => playing && (playing !== datedItem() || playing.error) && setPlaying(undefined));
}
