// Rendering parameters, and their forms in a query and in a saved style.

export const LABEL_SETTINGS = [
  "label_size",
  "label_color",
  "label_halo",
  "label_priority",
  "label_font",
];
export const SIDE_FILTERS = ["left.filter", "right.filter"];
/** The parameters that say what an overlay is, not how it looks. */
export const OVERLAY_SETTINGS = [
  "predicate",
  "keep",
  "left_buffer",
  "right_buffer",
  "min_area",
  ...SIDE_FILTERS,
];

/**
 * @param {Params} params
 * @param {string} [prefix] Goes before each name.
 * @returns {[string, string][]}
 */
export function toPairs(params, prefix = "") {
  return Object.entries(params).flatMap(([name, value]) =>
    (/(^|\.)(rescale|sel)$/.test(name) ? value.split(";") : [value]).map(
      (part) => /** @type {[string, string]} */ ([prefix + name, part]),
    ),
  );
}

/**
 * Percent-encodes all but commas, colons and slashes, which are legal in a query and easier to read.
 * @param {[string, string][]} pairs
 */
export function encodePairs(pairs) {
  return new URLSearchParams(pairs)
    .toString()
    .replaceAll("%2C", ",")
    .replaceAll("%2F", "/")
    .replaceAll("%3A", ":");
}

/**
 * A query string with its question mark, or an empty string.
 * @param {Params} params
 */
export function toQuery(params) {
  const query = encodePairs(toPairs(params));
  return query && `?${query}`;
}

/**
 * @param {Record<string, unknown>} [saved]
 * @returns {Params}
 */
export function fromSaved(saved = {}) {
  /** @type {(name: string, value: unknown) => string} */
  const text = (name, value) => {
    if (!Array.isArray(value) || !["bidx", "rescale", "variable", "sel"].includes(name)) {
      return typeof value === "string" ? value : JSON.stringify(value);
    }
    const hasRanges = name === "rescale" && typeof value[0] !== "number";
    return value.join(hasRanges || name === "sel" ? ";" : ",");
  };
  return Object.fromEntries(
    Object.entries(saved).map(([name, value]) => [name, text(name, value)]),
  );
}

/** @param {Params} params */
export const toSaved = (params) => ({
  ...params,
  rescale: params.rescale?.split(";"),
  sel: params.sel?.split(";"),
});

/** @param {Params} params */
export const withoutEmpty = (params) =>
  Object.fromEntries(Object.entries(params).filter(([, value]) => value !== ""));

/**
 * The parameters among `names`.
 * @param {Params} params
 * @param {string[]} names
 */
export const picked = (params, names) =>
  Object.fromEntries(Object.entries(params).filter(([name]) => names.includes(name)));

/**
 * The query that gives exactly `wanted`. It names everything, since the server drops parts of a
 * saved style that a partial request would not suit.
 * @param {Params} wanted
 * @param {Params} saved
 * @returns {Params}
 */
export function queryFor(wanted, saved) {
  const names = Object.keys({ ...wanted, ...saved });
  if (names.every((name) => wanted[name] === saved[name])) return {};
  return Object.fromEntries(names.map((name) => [name, wanted[name] ?? ""]));
}
