//! The commands that write a file.

mod atomic_file;
mod overlay;
mod rasterize;

pub use self::overlay::{OverlayRequest, overlay_to_file};
pub use self::rasterize::{RasterizeRequest, rasterize_to_file};
