//! The commands that write a file.

mod atomic_file;
mod overlay;
mod rasterize;

pub use self::overlay::{OverlayOrder, overlay_to_file};
pub use self::rasterize::{BurnOrder, burn_to_file};
