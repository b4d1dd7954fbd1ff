/** The parts of the server's descriptions that the page reads. */
interface Layer {
  id: string;
  kind: "raster" | "mosaic" | "cube" | "vector" | "stack" | "overlay" | "archive" | "table" | "map";
  origin?: LayerOrigin;
  /** The ids of the layers that this one is made of. */
  members?: string[];
  /** A stack's layers, with the styles that it gives them. */
  layers?: { id: string; style: Record<string, unknown> }[];
  title: string;
  attribution?: string;
  bounds: Bounds;
  crs: string | null;
  minzoom: number;
  maxzoom: number;
  style?: Record<string, unknown>;
  links: { rel: string; href: string }[];
  bands?: Band[];
  variables?: { name: string; title: string; dimensions: string[]; datetimes?: string[] }[];
  dimensions?: Record<string, Dimension>;
  datetimes?: string[];
  interval?: [string, string];
  /** The properties of a catalog's items. */
  properties?: string[];
  scene_count?: number;
  skipped?: string[];
  row_count?: number;
  join?: { layer: string; table: string; matched: number };
  summary?: { source: string; zones: string };
  dtype?: string;
  nodata?: number | string | null;
  width?: number;
  height?: number;
  size?: number;
  fields?: Field[];
  feature_count?: number;
  vertex_count?: number;
  geometry_types?: string[];
  format?: string;
  notes?: string[];
  op?: string;
  left?: string;
  right?: string;
  keep?: string;
}

type LayerOrigin = "stored" | "in_place" | "declared";

interface Band {
  index: number;
  name: string;
  aliases?: string[];
  colorinterp: string;
  dtype: string;
  scale: number;
  offset: number;
  unit?: string;
}

interface Dimension {
  values: (number | string)[];
  units?: string;
}

interface BrokenLayer {
  id: string;
  error: string;
  origin?: LayerOrigin;
  members?: string[];
}

interface Field {
  name: string;
  type: string;
}

type Bounds = [west: number, south: number, east: number, north: number];
type Pair = [number, number];
type Grid = "WebMercatorQuad" | "WorldCRS84Quad";

/** Rendering parameters as strings. Repeats of `rescale` and `sel` are separated by semicolons. */
type Params = Record<string, string>;

/** A layer on the map. */
interface Item {
  /** A layer's id, or for an unsaved overlay `op/left/right`, and `/2` for a second such. */
  key: string;
  layer: Layer;
  /** Parameters that override the saved style. An empty value clears a saved one. */
  query: Params;
  visible: boolean;
  /** Why the layer's tiles fail. */
  error?: string;
}

interface Statistics {
  min: number | null;
  max: number;
  count: number;
  percentile_2: number;
  percentile_98: number;
  histogram: [counts: number[], edges: number[]];
}

interface AtPoint {
  values?: (number | bigint | string | null)[];
  band_names?: string[];
  band_descriptions?: (string | null)[];
  units?: (string | null)[];
  /** Each value after its band's scale and offset. */
  unscaled?: (number | null)[];
  classes?: (string | null)[];
  features?: { id: number | string | null; properties: Record<string, unknown> }[];
  /** How many more features there are than those listed. */
  more?: number;
  layers?: Record<string, AtPoint>;
}

interface Series {
  datetime: string[];
  values: (number | null)[][];
  band_names: string[];
}

interface Legend {
  title: string;
  units: string | null;
  entries?: LegendEntry[];
  has_more?: boolean;
  ramp?: Ramp;
  missing?: LegendEntry;
  parts?: Legend[];
}

interface LegendEntry {
  label: string;
  color: string;
  value?: number | string;
  min?: number;
  max?: number;
}

interface Ramp {
  min: number;
  max: number;
  clamped: [boolean, boolean];
  colors: string[];
  ticks: [value: number, label: string][];
}

interface Job {
  id: string;
  state: "queued" | "running" | "done" | "failed" | "cancelled";
  request: { layer: string; output: string; zoom?: number | string | Pair };
  total: number;
  done: number;
  seconds_left?: number;
  size?: number;
  error?: string;
}

/** world.json, which server/tools/make_world.py writes and explains. */
interface World {
  units_per_degree: number;
  land: number[][][];
  borders: number[][];
  places: [name: string, x: number, y: number, minZoom: number][];
}

/** OpenLayers' single-file build. */
declare const ol: typeof import("ol/dist/ol.js").default;
