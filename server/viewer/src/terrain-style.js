// The controls that draw one band as terrain.

import { colourField } from "./colours.js";
import { LABEL_SETTINGS } from "./params.js";
import { row } from "./widgets.js";

/** @typedef {import("./form.js").Form} Form */
/** @typedef {import("./widgets.js").Options} Options */

/** @type {Options} */
const PRODUCTS = [
  ["", "None"],
  ["hillshade", "Hillshade"],
  ["relief", "Shaded relief"],
  ["contours", "Contours"],
  ["slope", "Slope"],
  ["aspect", "Aspect"],
  ["terrainrgb", "Terrain-RGB, for 3D clients"],
  ["terrarium", "Terrarium, for 3D clients"],
];
/** @type {Options} */
const EXAGGERATIONS = ["0.5", "1", "1.5", "2", "3", "5", "10"].map((times) => [times, `${times}×`]);
/** The parameters that only a terrain product takes. */
export const TERRAIN_SETTINGS = [
  "algorithm_params",
  "z_exaggeration",
  "interval",
  "stroke_color",
  "stroke_width",
  "label",
  ...LABEL_SETTINGS,
];

/**
 * @param {Form} form
 * @param {string[]} cleared What another product makes meaningless.
 */
export function terrainControls(form, cleared) {
  const settings = () => {
    try {
      return { ...JSON.parse(form.get("algorithm_params")) };
    } catch {
      return {};
    }
  };
  /** @type {(name: string, value: unknown) => Params} */
  const withSetting = (name, value) => {
    const json = JSON.stringify({ ...settings(), [name]: value });
    return { algorithm_params: json === "{}" ? "" : json };
  };
  /** @type {(label: string, name: string, usual: number, min: number, max: number) => HTMLElement} */
  const angle = (label, name, usual, min, max) =>
    form.slider(
      label,
      { min, max, step: 5, unit: "°" },
      () => Number(settings()[name] ?? usual),
      (value) => form.set(withSetting(name, value)),
    );
  // These two may be parameters of their own, or among the settings.
  const either = (/** @type {string} */ name) => form.get(name) || `${settings()[name] ?? ""}`;
  const only = (/** @type {string} */ name, /** @type {string} */ value) => ({
    ...withSetting(name, undefined),
    [name]: value,
  });
  const is = (/** @type {string[]} */ ...names) => names.includes(form.get("algorithm"));
  return [
    form.select("Terrain", "algorithm", PRODUCTS, [...TERRAIN_SETTINGS, ...cleared]),
    form.when(
      () => is("hillshade", "relief"),
      form.toggle(
        "Light from several sides",
        () => Boolean(settings().multidirectional),
        (isOn) => form.set(withSetting("multidirectional", isOn || undefined)),
      ),
      form.when(() => !settings().multidirectional, angle("Sun direction", "azimuth", 315, 0, 360)),
      angle("Sun height", "angle_altitude", 45, 5, 90),
    ),
    form.when(
      () => is("hillshade", "relief", "slope"),
      form.choice(
        "Exaggeration",
        () => [
          ...(is("slope") ? [] : [/** @type {Options[0]} */ (["auto", "By zoom"])]),
          ...EXAGGERATIONS,
        ],
        () => either("z_exaggeration") || (is("slope") ? "1" : "auto"),
        (value) => form.set(only("z_exaggeration", value)),
      ),
    ),
    form.when(
      () => is("contours"),
      row(
        form.typed(
          "Interval",
          () => either("interval"),
          (value) => only("interval", value),
          { placeholder: "By zoom" },
        ),
        colourField(form, "Line colour", "stroke_color", () => "8b5a2b"),
      ),
      form.toggle(
        "Write the heights",
        () => Boolean(form.get("label")),
        (isOn) => form.set({ label: isOn ? "elevation" : "" }, LABEL_SETTINGS),
      ),
    ),
  ];
}
