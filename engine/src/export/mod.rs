//! The commands that write a file.

mod atomic_file;
mod cog;
mod overlay;
mod raster;
mod rasterize;

pub use self::overlay::{OverlayRequest, overlay_to_file};
pub use self::raster::{ExportRequest, export_to_file};
pub use self::rasterize::{RasterizeRequest, rasterize_to_file};
