/** The parts of the server's descriptions that the page reads. */
interface Layer {
  id: string;
  kind: "raster" | "mosaic" | "cube" | "vector" | "stack" | "overlay" | "archive" | "table";
  title: string;
  attribution?: string;
  bounds: Bounds;
  crs: string | null;
  minzoom: number;
  maxzoom: number;
  style?: Record<string, unknown>;
  links: { rel: string; href: string }[];
  bands?: { index: number; name: string; colorinterp: string }[];
  variables?: { name: string; title: string; dimensions: string[]; datetimes?: string[] }[];
  dimensions?: Record<string, Dimension>;
  datetimes?: string[];
  dtype?: string;
  nodata?: number | string | null;
  width?: number;
  height?: number;
  size?: number;
  fields?: Field[];
  feature_count?: number;
  geometry_types?: string[];
  format?: string;
  notes?: string[];
  op?: string;
  left?: string;
  right?: string;
}

interface Dimension {
  values: (number | string)[];
  units?: string;
}

interface BrokenLayer {
  id: string;
  error: string;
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
  /** A layer's id, or `op/left/right` for an overlay that is not saved. */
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
  percentile_2: number;
  percentile_98: number;
  histogram: [counts: number[], edges: number[]];
}

interface AtPoint {
  values?: (number | string | null)[];
  band_names?: string[];
  features?: { id: number | string | null; properties: Record<string, unknown> }[];
  /** How many more features there are than those listed. */
  more?: number;
  layers?: Record<string, AtPoint>;
}

/** OpenLayers' single-file build. */
declare const ol: typeof import("ol/dist/ol.js").default;
