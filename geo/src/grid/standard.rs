//! The built-in tile matrix sets, from the numbers that define them in the OGC register.

use std::f64::consts::PI;

use super::{Level, Metadata, TileGrid};
use crate::Crs;
use crate::datum::Ellipsoid;

const TILE_PIXELS: u32 = 256;
const HALF_EQUATOR: f64 = PI * Ellipsoid::WGS84.radius;
/// The polar sets are squares around the pole, whose coordinates are both 2,000 km.
const UPS_CORNER: (f64, f64) = (-14_440_759.350_252, 18_440_759.350_252);

pub(super) fn grids() -> Vec<TileGrid> {
    let mercator_corner = (-HALF_EQUATOR, HALF_EQUATOR);
    let ups_side = UPS_CORNER.1 - UPS_CORNER.0;
    vec![
        quad("WebMercatorQuad", 3857, mercator_corner, 2.0 * HALF_EQUATOR, 1, 30),
        quad("WorldCRS84Quad", 4326, (-180.0, 90.0), 180.0, 2, 29),
        quad("WGS1984Quad", 4326, (-180.0, 90.0), 180.0, 2, 29),
        quad("WorldMercatorWGS84Quad", 3395, mercator_corner, 2.0 * HALF_EQUATOR, 1, 30),
        quad("UPSArcticWGS84Quad", 5041, UPS_CORNER, ups_side, 1, 24),
        quad("UPSAntarcticWGS84Quad", 5042, UPS_CORNER, ups_side, 1, 24),
        quad("EuropeanETRS89_LAEAQuad", 3035, (2_000_000.0, 5_500_000.0), 4_500_000.0, 1, 24),
    ]
}

/// A quadtree set: one row of square tiles, each split in four at every level.
fn quad(
    id: &str,
    code: u32,
    origin: (f64, f64),
    side: f64,
    columns: u32,
    max_zoom: u8,
) -> TileGrid {
    let level = |z: u8| Level {
        units_per_pixel: side / f64::from(TILE_PIXELS) / f64::from(1_u32 << z),
        origin,
        rows_rise: false,
        tile_size: (TILE_PIXELS, TILE_PIXELS),
        matrix_size: (columns << z, 1_u32 << z),
    };
    TileGrid {
        id: id.into(),
        crs: Crs::built_in(code),
        levels: (0..=max_zoom).map(level).collect(),
        metadata: metadata(id).into(),
    }
}

fn metadata(id: &str) -> Metadata {
    let (title, scale_set) = match id {
        "WebMercatorQuad" => ("Web Mercator", Some("GoogleMapsCompatible")),
        "WorldCRS84Quad" => ("WGS 84, longitude first", Some("GoogleCRS84Quad")),
        "WGS1984Quad" => ("WGS 84, latitude first", Some("GoogleCRS84Quad")),
        "WorldMercatorWGS84Quad" => ("Mercator on the ellipsoid", Some("WorldMercatorWGS84")),
        "UPSArcticWGS84Quad" => ("Polar stereographic, Arctic", None),
        "UPSAntarcticWGS84Quad" => ("Polar stereographic, Antarctic", None),
        _ => ("Equal-area Europe", None),
    };
    // The register lists `WGS1984Quad` as a variant of `WorldCRS84Quad`.
    let registered = if id == "WGS1984Quad" { "WorldCRS84Quad" } else { id };
    Metadata {
        title: Some(title.into()),
        uri: Some(format!("http://www.opengis.net/def/tilematrixset/OGC/1.0/{registered}")),
        scale_set: scale_set.map(|set| format!("http://www.opengis.net/def/wkss/OGC/1.0/{set}")),
        is_crs84: id == "WorldCRS84Quad",
    }
}
