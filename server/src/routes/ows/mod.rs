//! What OGC's web services share: keys and values, exceptions, XML, feature information, and the cache of
//! the documents that list every layer.

mod exception;
mod info;
mod keys;
mod listings;
mod markup;
pub(super) mod openapi;

use tilery_engine::Format;
use tilery_geo::Crs;

pub(super) use self::exception::Exception;
pub(super) use self::info::{InfoFormat, PixelInfo};
pub(super) use self::keys::{CLIENT_OPTIONS, Keys};
pub(super) use self::listings::Listings;
pub(super) use self::markup::Markup;

/// The XML namespace of WMTS, whose form of feature information WMS has too.
pub(super) const WMTS: &str = "http://www.opengis.net/wmts/1.0";
pub(super) const XLINK: &str = "http://www.w3.org/1999/xlink";

/// A format's media type without parameters, which clients would have to escape in a query.
pub(super) fn media_type(format: Format) -> &'static str {
    let full = format.media_type();
    full.split_once(';').map_or(full, |(plain, _)| plain)
}

/// Whether coordinates in a CRS have the northing first. That depends on its name too: CRS84 is
/// EPSG:4326 with the longitude first.
pub(super) fn is_northing_first(name: &str, crs: &Crs) -> bool {
    crs.is_northing_first() && name.to_ascii_lowercase().contains("epsg")
}

/// Converts a bounding box between the order west, south, east, north and that of a CRS's axes.
pub(super) fn in_axis_order(bounds @ [a, b, c, d]: [f64; 4], is_northing_first: bool) -> [f64; 4] {
    if is_northing_first { [b, a, d, c] } else { bounds }
}
