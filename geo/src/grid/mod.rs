//! Tile matrix sets: how an output CRS is cut into tiles at each zoom level.

mod ogc_json;
mod published;
mod standard;

use std::sync::{Arc, LazyLock};

use self::published::Metadata;
pub use self::published::{Corner, CrsName, TileMatrix, TileMatrixSet};
use crate::{Bounds, Crs, GeoError};

/// A tile matrix set. Zoom levels count its matrices from the coarsest, starting at 0.
#[derive(Debug, Clone)]
pub struct TileGrid {
    id: Arc<str>,
    crs: Crs,
    /// The levels, coarsest first: never empty, and at most 256.
    levels: Arc<[Level]>,
    metadata: Arc<Metadata>,
}

#[derive(Debug, Clone, Copy)]
struct Level {
    units_per_pixel: f64,
    /// The outer corner of tile (0, 0).
    origin: (f64, f64),
    /// Whether the origin is at the bottom, so that rows count upwards.
    rows_rise: bool,
    tile_size: (u32, u32),
    matrix_size: (u32, u32),
}

impl Level {
    /// The change of coordinates from one column, and one row, to the next.
    fn stride(&self) -> (f64, f64) {
        let height = self.units_per_pixel * f64::from(self.tile_size.1);
        let width = self.units_per_pixel * f64::from(self.tile_size.0);
        (width, if self.rows_rise { height } else { -height })
    }

    fn bounds(&self) -> Bounds {
        let ((across, down), (columns, rows)) = (self.stride(), self.matrix_size);
        let (x, y) = self.origin;
        let far = (x + f64::from(columns) * across, y + f64::from(rows) * down);
        Bounds::point(self.origin).union(&Bounds::point(far))
    }
}

impl TileGrid {
    /// The built-in tile matrix sets of the OGC register, `WebMercatorQuad` first.
    pub fn standard() -> &'static [TileGrid] {
        static GRIDS: LazyLock<Vec<TileGrid>> = LazyLock::new(standard::grids);
        &GRIDS
    }

    /// Reads the JSON encoding of an OGC tile matrix set, version 2.0 or 1.0.
    pub fn from_ogc_json(text: &str) -> Result<TileGrid, GeoError> {
        ogc_json::read(text)
    }

    /// A copy with the same tiles at another pixel width, under the id `{id}-{pixels}`.
    pub fn with_tile_width(&self, pixels: u32) -> TileGrid {
        let resized = |level: &Level| Level {
            units_per_pixel: level.stride().0 / f64::from(pixels),
            tile_size: (pixels, pixels * level.tile_size.1 / level.tile_size.0),
            ..*level
        };
        let title = Some(format!("{}, in tiles of {pixels} pixels", self.title()));
        TileGrid {
            id: format!("{}-{pixels}", self.id).into(),
            crs: self.crs.clone(),
            levels: self.levels.iter().map(resized).collect(),
            metadata: Metadata { title, is_crs84: self.metadata.is_crs84, ..Metadata::default() }
                .into(),
        }
    }

    /// The identifier used in URLs.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The CRS that tiles are drawn in.
    pub fn crs(&self) -> &Crs {
        &self.crs
    }

    /// The highest zoom level.
    pub fn max_zoom(&self) -> u8 {
        (self.levels.len() - 1) as u8
    }

    /// A tile's width and height in pixels.
    pub fn tile_size(&self, z: u8) -> Option<(u32, u32)> {
        Some(self.level(z)?.tile_size)
    }

    /// The number of columns and rows.
    pub fn matrix_size(&self, z: u8) -> Option<(u32, u32)> {
        Some(self.level(z)?.matrix_size)
    }

    /// The bounds of the coarsest level.
    pub fn bounds(&self) -> Bounds {
        self.levels[0].bounds()
    }

    /// The bounds of a level.
    pub fn bounds_at(&self, z: u8) -> Option<Bounds> {
        self.level(z).map(Level::bounds)
    }

    /// Whether a level's rows count upwards, from the south.
    pub fn rows_rise(&self, z: u8) -> bool {
        self.level(z).is_some_and(|level| level.rows_rise)
    }

    /// A tile's bounds, or `None` outside the matrix. Neighbours share their edges exactly.
    pub fn tile_bounds(&self, z: u8, x: u32, y: u32) -> Option<Bounds> {
        let level = self.level(z).filter(|l| x < l.matrix_size.0 && y < l.matrix_size.1)?;
        let (across, down) = level.stride();
        let corner = |x: u32, y: u32| {
            (level.origin.0 + f64::from(x) * across, level.origin.1 + f64::from(y) * down)
        };
        Bounds::around([corner(x, y), corner(x + 1, y + 1)])
    }

    /// The outer corner of a level's tile (0, 0), and the size of its pixels.
    pub fn origin_and_pixel(&self, z: u8) -> Option<((f64, f64), f64)> {
        self.level(z).map(|level| (level.origin, level.units_per_pixel))
    }

    /// The column and row of the tile that contains a point. The matrix's far edges belong to its
    /// last tiles.
    pub fn tile_at(&self, z: u8, x: f64, y: f64) -> Option<(u32, u32)> {
        let level = self.level(z)?;
        let index = |tiles: f64, count: u32| {
            let rounding = f64::from(count) * 1e-12;
            let within = (-rounding..=f64::from(count) + rounding).contains(&tiles);
            within.then(|| (tiles as u32).min(count - 1))
        };
        let (across, down) = level.stride();
        index((x - level.origin.0) / across, level.matrix_size.0)
            .zip(index((y - level.origin.1) / down, level.matrix_size.1))
    }

    /// The level whose pixel size is closest, by ratio, to the one given.
    pub fn zoom_for(&self, units_per_pixel: f64) -> u8 {
        let boundary = |pair: &[Level]| (pair[0].units_per_pixel * pair[1].units_per_pixel).sqrt();
        self.levels.windows(2).take_while(|pair| units_per_pixel < boundary(pair)).count() as u8
    }

    fn level(&self, z: u8) -> Option<&Level> {
        self.levels.get(usize::from(z))
    }
}
