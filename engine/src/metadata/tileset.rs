//! Tileset metadata: a styled layer's extent, and the tiles that show it.

use std::ops::RangeInclusive;

use tilery_geo::{Bounds, Crs, TileGrid, Transformer};
use tilery_vector::{FieldType, PathKind, bounds_in};

use super::description::width;
use crate::Error;
use crate::params::{Format, Parameters};
use crate::source::VectorSource;

/// Clients refuse bounds with no area, so a single point's get sides of this many degrees.
const MIN_SIDE: f64 = 0.002;
/// The polar tile matrix sets suit layers that extend to this latitude.
const POLAR: f64 = 70.0;
/// Bounds that pass a tile's edge by less than this fraction of a pixel do so only by rounding.
const ROUNDING: f64 = 1e-3;

/// A layer as TileJSON, WMTS and OGC API Tiles describe it.
#[derive(Debug)]
pub struct TilesetMetadata {
    /// The layer's id.
    pub id: String,
    /// The URL path under which the layer's routes lie.
    pub address: String,
    /// The layer's title, or else its id.
    pub title: String,
    /// The layer's attribution, or else those of its members.
    pub attribution: Option<String>,
    /// Bounds in degrees, with west below east: all longitudes, if the layer crosses the antimeridian.
    pub bounds: [f64; 4],
    /// Longitude and latitude of a point with data.
    pub centre: [f64; 2],
    /// The zoom range in Web Mercator.
    pub zooms: RangeInclusive<u8>,
    /// The zoom at which the whole layer fits a screen.
    pub overview_zoom: u8,
    /// Whether there is a legend. Archives and encoded heights have none.
    pub has_legend: bool,
    /// The layers in the vector tiles.
    pub vector_layers: Vec<VectorLayer>,
    /// The format of the stored tiles, if the layer is an archive.
    pub stored_format: Option<Format>,
    /// The times that `datetime` may pick, if the layer shows one step of a cube.
    pub time: Option<TimeDimension>,
    /// The true bounds in degrees. West exceeds east across the antimeridian.
    pub(crate) degrees: Bounds,
    /// The layer's CRS, unless its parts have several.
    pub crs: Option<Crs>,
}

/// The steps of a cube, in RFC 3339.
#[derive(Debug)]
pub struct TimeDimension {
    /// The times, the oldest first. Of over 10,000, these are the latest.
    pub values: Vec<String>,
    /// The time that the tiles show unless they are asked for another.
    pub default: String,
}

/// A layer in a vector tile.
#[derive(Debug)]
pub struct VectorLayer {
    /// The layer's name in the tile.
    pub id: String,
    /// Each field's name and type.
    pub fields: Vec<(String, FieldType)>,
    /// 0 for points, 1 for lines and 2 for polygons; `None` for mixed or no geometry.
    pub dimension: Option<u8>,
}

/// The tiles of one tile matrix set that show a layer.
#[derive(Debug)]
pub struct TileRange {
    /// The tile matrix set.
    pub grid: TileGrid,
    /// The layer's bounds in the tile matrix set's CRS, clipped to its extent.
    pub bounds: Bounds,
    /// The limits from zoom 0 to the layer's resolution, or at an archive's zooms. Never empty.
    pub limits: Vec<TileMatrixLimits>,
}

/// The tiles of one zoom that show a layer, numbered as in the tile matrix set.
#[derive(Debug)]
pub struct TileMatrixLimits {
    /// The zoom.
    pub zoom: u8,
    /// The first and last column.
    pub columns: RangeInclusive<u32>,
    /// The first and last row.
    pub rows: RangeInclusive<u32>,
}

pub(crate) fn tms_suits(tms: &TileGrid, tileset: &TilesetMetadata) -> bool {
    let [west, south, east, north] = tileset.bounds;
    tileset.crs.as_ref() == Some(tms.crs())
        || match tms.id() {
            "WorldMercatorWGS84Quad" => false,
            "UPSArcticWGS84Quad" => north >= POLAR && south >= 0.0,
            "UPSAntarcticWGS84Quad" => south <= -POLAR && north <= 0.0,
            "EuropeanETRS89_LAEAQuad" => {
                west >= -36.0 && east <= 45.0 && south >= 24.0 && north <= 85.0
            }
            _ => true,
        }
}

/// Pads bounds in degrees by `by` degrees of latitude, and by the same distance east and west.
pub(crate) fn widened(degrees: Bounds, by: f64) -> Bounds {
    let latitude = (degrees.south.abs().max(degrees.north.abs()) + by).min(89.9);
    let margin = |side: f64, by: f64| by.max(if side < 1e-9 { MIN_SIDE / 2.0 } else { 0.0 });
    let across = margin(width(&degrees), by / latitude.to_radians().cos());
    let wide = degrees.padded(across, margin(degrees.north - degrees.south, by));
    let wrap = |lon: f64| if lon.abs() > 180.0 { lon - 360.0_f64.copysign(lon) } else { lon };
    let is_whole = width(&degrees) + 2.0 * across >= 360.0;
    let (west, east) = if is_whole { (-180.0, 180.0) } else { (wrap(wide.west), wrap(wide.east)) };
    Bounds { west, east, south: wide.south.max(-90.0), north: wide.north.min(90.0) }
}

/// Bounds in a tile matrix set's CRS that hold the bounds `degrees`.
pub(crate) fn bounds_in_tms(tms: &TileGrid, degrees: Bounds) -> Option<Bounds> {
    let (crs, extent) = (tms.crs(), tms.bounds());
    let degrees = Bounds { east: degrees.west + width(&degrees), ..degrees };
    let Some(period) = crs.period() else { return bounds_in(&degrees, &Crs::wgs84(), crs) };
    let transformer = Transformer::new(&Crs::wgs84(), crs);
    // Mercator cannot project the poles.
    let limit = if crs.is_geographic() { 90.0 } else { 89.9 };
    let project = |lat: f64| transformer.apply(degrees.west, lat.clamp(-limit, limit));
    let ((x, south), (_, north)) = (project(degrees.south)?, project(degrees.north)?);
    let rounding = period * 1e-12;
    let mut west = x - (x - extent.west + rounding).div_euclid(period) * period;
    let mut east = west + width(&degrees) / 360.0 * period;
    if east > extent.west + period + rounding {
        // The bounds wrap around to the west of the tile matrix set.
        (west, east) = (extent.west, if west < extent.east { extent.east } else { east - period });
    }
    Some(Bounds { west, south, east, north })
}

/// The tiles of one zoom that overlap `bounds`, which are in the tile matrix set's CRS.
pub fn limits(tms: &TileGrid, zoom: u8, bounds: &Bounds) -> Option<TileMatrixLimits> {
    let within = bounds.intersection(&tms.bounds_at(zoom)?)?;
    let margin = ROUNDING * tms.origin_and_pixel(zoom)?.1;
    let inset = |side: f64| -margin.min(side / 4.0);
    let inner = within.padded(inset(within.east - within.west), inset(within.north - within.south));
    let first = tms.tile_at(zoom, inner.west, inner.north)?;
    let last = tms.tile_at(zoom, inner.east, inner.south)?;
    Some(TileMatrixLimits {
        zoom,
        columns: first.0..=last.0,
        rows: first.1.min(last.1)..=first.1.max(last.1),
    })
}

pub(crate) fn vector_layer(
    id: &str,
    vectors: &VectorSource,
    style: &Parameters,
    dimension: Option<u8>,
) -> Result<VectorLayer, Error> {
    let shown = vectors.schema().shown_fields(style)?.of(vectors).fields;
    let fields = shown.iter().map(|field| (field.name.clone(), field.field_type())).collect();
    Ok(VectorLayer { id: id.into(), fields, dimension })
}

pub(crate) fn dimension(vectors: &VectorSource) -> Option<u8> {
    let mut dimensions = vectors.shapes.path_kinds().iter().map(|kind| match kind {
        PathKind::Points => 0,
        PathKind::Line => 1,
        PathKind::Shell | PathKind::Hole => 2,
    });
    dimensions.next().filter(|&first| dimensions.all(|other| other == first))
}
