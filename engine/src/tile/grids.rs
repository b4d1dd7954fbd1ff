//! The tile grids on offer: the standard ones, and those that the operator defines.

use std::path::PathBuf;
use std::sync::OnceLock;

use tilery_archive::TILE_SIZES;
use tilery_geo::TileGrid;

use crate::Error;
use crate::engine::Engine;

/// The grid of an archive whose images have this width: Web Mercator, with as many pixels.
pub(crate) fn archive_grid(pixels: u32) -> Option<&'static TileGrid> {
    const COUNT: usize = *TILE_SIZES.end() as usize + 1;
    static GRIDS: [OnceLock<Box<TileGrid>>; COUNT] = [const { OnceLock::new() }; COUNT];
    let mercator = &TileGrid::standard()[0];
    if mercator.tile_size(0) == Some((pixels, pixels)) {
        return Some(mercator);
    }
    let slot = TILE_SIZES.contains(&pixels).then(|| &GRIDS[pixels as usize])?;
    Some(slot.get_or_init(|| mercator.with_tile_width(pixels).into()))
}

#[derive(Debug)]
pub(crate) struct Grids(Vec<TileGrid>);

impl Grids {
    pub(crate) fn load(files: &[PathBuf]) -> Result<Self, Error> {
        let mut grids = TileGrid::standard().to_vec();
        for file in files {
            let failed = |cause: &dyn std::fmt::Display| {
                Error::Unusable(format!("the grid in {}: {cause}", file.display()))
            };
            let text = std::fs::read_to_string(file).map_err(|error| failed(&error))?;
            let grid = TileGrid::from_ogc_json(&text).map_err(|error| failed(&error))?;
            if grids.iter().any(|other| other.id() == grid.id()) {
                return Err(failed(&format_args!("its id, {}, is taken", grid.id())));
            }
            grids.push(grid);
        }
        Ok(Self(grids))
    }

    /// The grid with an id, or Web Mercator.
    pub(crate) fn get(&self, id: Option<&str>) -> Result<&TileGrid, Error> {
        let of_archives = || {
            let grid = archive_grid(id?.rsplit('-').next()?.parse().ok()?)?;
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

impl Engine {
    /// Every grid, Web Mercator first.
    pub fn grids(&self) -> &[TileGrid] {
        &self.grids.0
    }

    /// The grid with an id.
    pub fn grid(&self, id: &str) -> Result<&TileGrid, Error> {
        self.grids.get(Some(id))
    }
}
