//! The grids that a definition names itself, as `+nadgrids` does.

use std::fmt;

use super::grid::offset_from_edge;
use super::{ShiftGrid, ShiftKind, published};
use crate::GeoError;
use crate::error::excerpt;

const MAX_FILES: usize = 8;

/// Grids of offsets from a datum to WGS 84. The first that contains a point is used.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct StatedGrids {
    files: [Option<&'static ShiftGrid>; MAX_FILES],
    outside: Outside,
}

/// The shift of a point that no grid contains.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Outside {
    /// None, as the list ends in PROJ's `null` grid.
    Unshifted,
    /// The datum's Helmert shift.
    Helmert,
    /// That of the grids' nearest edge. PROJ has no answer there, but a map may show such points.
    NearestEdge,
}

impl StatedGrids {
    /// The installed ones among comma-separated names, or `None` if there are none. A missing grid
    /// is an error, unless it is marked with `@` or the datum `has_helmert` shifts to use instead.
    pub(crate) fn parse(list: &str, has_helmert: bool) -> Result<Option<StatedGrids>, GeoError> {
        let outside = if has_helmert { Outside::Helmert } else { Outside::NearestEdge };
        let mut grids = StatedGrids { files: [None; MAX_FILES], outside };
        let mut free = grids.files.iter_mut();
        for entry in list.split(',') {
            // Another machine's folder means nothing here, and only the installed files are read.
            let name = entry.trim_start_matches('@').rsplit(['/', '\\']).next().unwrap_or("");
            if name == "null" {
                grids.outside = Outside::Unshifted;
                break;
            }
            if let Some(file) = published(name, ShiftKind::Offsets) {
                let too_many =
                    || GeoError::Unsupported(format!("a list of over {MAX_FILES} grids"));
                *free.next().ok_or_else(too_many)? = Some(file);
            } else if !entry.starts_with('@') && !has_helmert {
                return Err(GeoError::MissingGrid(excerpt(name)));
            }
        }
        Ok(grids.files[0].map(|_| grids))
    }

    pub(super) fn files(&self) -> impl Iterator<Item = &'static ShiftGrid> {
        self.files.into_iter().flatten()
    }

    pub(super) fn shift(&self, point: (f64, f64), is_to_wgs84: bool) -> Option<(f64, f64)> {
        let inside = self.files().find_map(|file| file.offset(point, !is_to_wgs84, false));
        inside.or_else(|| match self.outside {
            Outside::Unshifted => Some(point),
            Outside::Helmert => None,
            Outside::NearestEdge => offset_from_edge(self.files(), point, !is_to_wgs84),
        })
    }
}

impl fmt::Display for StatedGrids {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let null = (self.outside == Outside::Unshifted).then_some("null");
        let names: Vec<_> = self.files().map(|file| &*file.name).chain(null).collect();
        formatter.write_str(&names.join(","))
    }
}
