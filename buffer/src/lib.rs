//! The raster buffer that passes between render stages: interleaved samples and an alpha plane.
//!
//! Internal to Tilery: this crate's API may change in any release.

mod device;
mod host;
mod numbers;
mod simd;
mod triples;

pub use device::{DeviceRasterBuffer, HEADER};
pub use host::{RasterBuffer, RasterShape, grow};
pub use simd::{prefetch, vectorised};
pub use triples::{pack_triples, unpack_triples};
