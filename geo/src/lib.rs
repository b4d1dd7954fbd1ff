//! Coordinate reference systems (CRS), affine transforms and tile matrix sets.
//!
//! Geographic coordinates are always longitude then latitude, in the CRS's own angular unit.
//! Projected ones are in the order that GDAL uses for a GeoTIFF's geotransform.
//!
//! ```
//! use tilery_geo::{Affine, Crs, Placement, TileGrid};
//!
//! let transform = Affine { a: 30.0, b: 0.0, c: 500_000.0, d: 0.0, e: -30.0, f: 5_000_000.0 };
//! let scene = Placement::new(Crs::parse("EPSG:32633")?, transform, 1000, 1000)?;
//! let grid = &TileGrid::standard()[0];
//! let view = scene.view(grid.crs());
//! assert_eq!(view.density().map(|density| grid.zoom_for(1.0 / density)), Some(12));
//! # Ok::<(), tilery_geo::GeoError>(())
//! ```

mod arcinfo;
mod code;
mod crs;
mod datum;
mod epsg;
mod error;
mod geokeys;
mod grid;
mod layout;
mod mapinfo;
mod placement;
mod plane;
mod proj_string;
mod projection;
mod projjson;
mod shift_grids;
mod spec;
mod table;
mod transformer;
mod wkt;

pub use crs::Crs;
pub use error::GeoError;
pub use geokeys::GeoKeys;
pub use grid::{Corner, CrsName, TileGrid, TileMatrix, TileMatrixSet};
pub use layout::Layout;
pub use placement::{ControlFit, ControlPoint, GridAxes, GridAxis, Placement, RotatedPole, View};
pub use plane::{Affine, Bounds};
pub use shift_grids::{
    BetterShift, Lattice, NodeReader, ShiftDescription, ShiftGrid, ShiftKind, ShiftMethod, Subgrid,
    install_shift_grids, is_published_grid,
};
pub use transformer::{Transformer, ground_metres};
