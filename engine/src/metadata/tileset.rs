//! What map clients are told about a layer in a style: where it is, and which tiles show it.

use std::ops::RangeInclusive;

use tilery_geo::{Bounds, Crs, TileGrid, Transformer};
use tilery_vector::{PathKind, bounds_in};

use super::description::width;
use crate::Error;
use crate::params::{Format, Parameters};
use crate::source::{ShownFields, VectorSource};

/// Clients refuse a box with no area, so a lone point's has sides of this many degrees.
const MIN_SIDE: f64 = 0.002;
/// The polar grids suit layers that reach this latitude.
const POLAR: f64 = 70.0;
/// A box that passes a tile's edge by this share of a pixel does so through rounding alone.
const ROUNDING: f64 = 1e-3;

/// A layer as tile standards describe it.
#[derive(Debug)]
pub struct TilesetMetadata {
    /// Its id.
    pub id: String,
    /// The path that its routes are under.
    pub address: String,
    /// Its title, or else its id.
    pub title: String,
    /// Its own, or else those of the layers that it is made of.
    pub attribution: Option<String>,
    /// In degrees, with west below east: all longitudes, if it crosses the antimeridian.
    pub bounds: [f64; 4],
    /// A place on the data.
    pub centre: [f64; 2],
    /// In Web Mercator.
    pub zooms: RangeInclusive<u8>,
    /// The zoom at which all of it fits a screen.
    pub overview_zoom: u8,
    /// Encoded heights have none.
    pub has_legend: bool,
    /// The layers of its vector tiles.
    pub vector_layers: Vec<VectorLayer>,
    /// The one format that it has tiles in, if it is an archive.
    pub stored_format: Option<Format>,
    /// West exceeds east across the antimeridian.
    pub(crate) degrees: Bounds,
    pub(crate) crs: Option<Crs>,
}

/// A layer in a vector tile.
#[derive(Debug)]
pub struct VectorLayer {
    /// Its name in the tile.
    pub id: String,
    /// Names, and one of `boolean`, `integer`, `real` and `text`.
    pub fields: Vec<(String, &'static str)>,
    /// 0 for points, 1 for lines and 2 for polygons, unless it has several kinds or none.
    pub dimension: Option<u8>,
}

/// The tiles of one grid that show a layer.
#[derive(Debug)]
pub struct TileRange {
    /// The grid.
    pub grid: TileGrid,
    /// The layer's box in the grid's system, within the grid.
    pub bounds: Bounds,
    /// From zoom 0 to the layer's resolution, or an archive's zooms. Never empty.
    pub limits: Vec<TileMatrixLimits>,
}

/// The tiles of one zoom that show a layer, counted as the grid counts them.
#[derive(Debug)]
pub struct TileMatrixLimits {
    /// The zoom.
    pub zoom: u8,
    /// First and last.
    pub columns: RangeInclusive<u32>,
    /// First and last.
    pub rows: RangeInclusive<u32>,
}

pub(crate) fn grid_suits(grid: &TileGrid, tileset: &TilesetMetadata) -> bool {
    let [west, south, east, north] = tileset.bounds;
    tileset.crs.as_ref() == Some(grid.crs())
        || match grid.id() {
            "WorldMercatorWGS84Quad" => false,
            "UPSArcticWGS84Quad" => north >= POLAR && south >= 0.0,
            "UPSAntarcticWGS84Quad" => south <= -POLAR && north <= 0.0,
            "EuropeanETRS89_LAEAQuad" => {
                west >= -36.0 && east <= 45.0 && south >= 24.0 && north <= 85.0
            }
            _ => true,
        }
}

/// By some degrees of latitude, and as far east and west.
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

/// A box in a grid's system that holds one in degrees.
pub(crate) fn box_on(grid: &TileGrid, degrees: Bounds) -> Option<Bounds> {
    let (crs, whole) = (grid.crs(), grid.bounds());
    let degrees = Bounds { east: degrees.west + width(&degrees), ..degrees };
    let Some(period) = crs.period() else { return bounds_in(&degrees, &Crs::wgs84(), crs) };
    let transformer = Transformer::new(&Crs::wgs84(), crs);
    // Mercator has no poles.
    let limit = if crs.is_geographic() { 90.0 } else { 89.9 };
    let place = |lat: f64| transformer.apply(degrees.west, lat.clamp(-limit, limit));
    let ((x, south), (_, north)) = (place(degrees.south)?, place(degrees.north)?);
    let rounding = period * 1e-12;
    let mut west = x - (x - whole.west + rounding).div_euclid(period) * period;
    let mut east = west + width(&degrees) / 360.0 * period;
    if east > whole.west + period + rounding {
        // It comes round again in the grid's west.
        (west, east) = (whole.west, if west < whole.east { whole.east } else { east - period });
    }
    Some(Bounds { west, south, east, north })
}

pub fn limits(grid: &TileGrid, zoom: u8, bounds: &Bounds) -> Option<TileMatrixLimits> {
    let within = bounds.intersection(&grid.bounds_at(zoom)?)?;
    let margin = ROUNDING * grid.origin_and_pixel(zoom)?.1;
    let inset = |side: f64| -margin.min(side / 4.0);
    let inner = within.padded(inset(within.east - within.west), inset(within.north - within.south));
    let first = grid.tile_at(zoom, inner.west, inner.north)?;
    let last = grid.tile_at(zoom, inner.east, inner.south)?;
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
    let shown = ShownFields::new(style, vectors)?.of(vectors).fields;
    let fields = shown.iter().map(|field| (field.name.clone(), field.type_name())).collect();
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
