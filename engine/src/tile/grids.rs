//! The tile matrix sets on offer: the standard ones, and those that the operator defines.

use std::path::PathBuf;

use tilery_geo::TileGrid;

use crate::Error;
use crate::source::archive_tms;

#[derive(Debug)]
pub(crate) struct Grids(Vec<TileGrid>);

impl Grids {
    pub(crate) fn load(files: &[PathBuf]) -> Result<Self, Error> {
        let mut grids = TileGrid::standard().to_vec();
        for file in files {
            let failed = |cause: &dyn std::fmt::Display| {
                Error::Unusable(format!("the grid in {}: {cause}", file.display()))
            };
            let bytes = std::fs::read(file).map_err(|error| failed(&error))?;
            let text = tilery_config::decode_utf8(&bytes).map_err(|cause| failed(&cause))?;
            let grid = TileGrid::from_ogc_json(&text).map_err(|error| failed(&error))?;
            if grids.iter().any(|other| other.id() == grid.id()) {
                return Err(failed(&format_args!("its id, {}, is taken", grid.id())));
            }
            grids.push(grid);
        }
        Ok(Self(grids))
    }

    /// Every tile matrix set, Web Mercator first.
    pub(crate) fn all(&self) -> &[TileGrid] {
        &self.0
    }

    /// The tile matrix set with an id, or Web Mercator for `None`.
    pub(crate) fn get(&self, id: Option<&str>) -> Result<&TileGrid, Error> {
        let of_archives = || {
            let grid = archive_tms(id?.rsplit('-').next()?.parse().ok()?)?;
            (Some(grid.id()) == id).then_some(grid)
        };
        let listed = self.0.iter().find(|grid| id.is_none_or(|id| grid.id() == id));
        listed.or_else(of_archives).ok_or_else(|| {
            let known = self.0.iter().map(TileGrid::id).collect::<Vec<_>>().join(", ");
            Error::NotFound(format!(
                "there is no grid \"{}\"; the grids are {known}",
                id.unwrap_or_default()
            ))
        })
    }
}
