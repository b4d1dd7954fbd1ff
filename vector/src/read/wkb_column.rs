//! Reads whole columns of WKB, such as a database's.

use tilery_config::{Lease, Limits};

use super::geometries::{Geometries, type_code, type_with_code};
use super::meter::Meter;
use super::{great_circles, wkb};
use crate::error::Result;
use crate::{GeometryType, Shapes};

/// A back end that decodes many cells of WKB at once.
pub trait WkbDecoder: std::fmt::Debug + Send + Sync {
    /// About how many bytes of cells one call should get.
    fn batch_bytes(&self) -> usize;

    /// The geometry of the cells, of which an empty one is null. `None` leaves all to the caller.
    fn decode(&self, cells: &[&[u8]]) -> Option<DecodedWkb>;
}

/// What a [`WkbDecoder`] made of some cells.
#[derive(Debug)]
pub struct DecodedWkb {
    /// A feature for each cell.
    pub shapes: Shapes,
    /// The cells that are left to the caller, in ascending order. Their features are null.
    pub skipped: Vec<usize>,
}

/// The geometry of cells of WKB or of nulls. If `is_spherical`, edges are great circles in degrees.
pub fn read_wkb_column<'a>(
    cells: impl Iterator<Item = Option<&'a [u8]>> + Clone,
    is_spherical: bool,
    limits: &Limits,
) -> Result<Shapes> {
    let bytes: usize = cells.clone().flatten().map(<[u8]>::len).sum();
    let meter = Meter::new(limits, &Lease::default(), bytes as u64);
    let mut geometries = Geometries::new(&meter);
    for cell in cells {
        let read = cell.map(|cell| wkb::read(cell, &mut geometries)).transpose()?;
        geometries
            .end_feature(read.map_or(GeometryType::Null, |(geometry_type, _)| geometry_type))?;
    }
    let shapes = geometries.drain();
    if is_spherical { great_circles::densified(&shapes, &meter) } else { Ok(shapes) }
}

impl GeometryType {
    /// What a type is read as, given its name in any case, such as `CURVEPOLYGON` or `POINTM`.
    pub fn named(name: &str) -> Option<Self> {
        type_with_code(type_code(name).or_else(|| type_code(name.strip_suffix('M')?))?).ok()
    }
}
