//! Image encoders.

pub(crate) mod cog;
mod deflate;
mod device;
pub(crate) mod jpeg;
mod jpeg_tables;
pub(crate) mod png;
mod webp;
mod with_mask;

use tilery_decode::Description;

pub use self::cog::{cog_blocks, cog_entries};
pub(crate) use self::device::{EncodeJobs, PROGRAM};
pub use self::webp::encode_webp;
pub use self::with_mask::{ImageWithMask, with_alpha_band};
use crate::RasterBuffer;

/// Memory that the CPU's encoders reuse.
#[derive(Default)]
pub(crate) struct Encoder {
    rows: Vec<u8>,
    /// The bytes to compress, as words for their alignment.
    stream: Vec<u64>,
    compressed: Vec<u8>,
    pub(crate) planes: Vec<f32>,
}

/// Encodes an image of one or three bands of bytes as PNG.
pub fn encode_png(image: &RasterBuffer) -> Vec<u8> {
    png::encode(image, &mut Encoder::default())
}

/// Encodes an image of one or three bands of bytes as JPEG, composited over black.
pub fn encode_jpeg(image: &RasterBuffer) -> Vec<u8> {
    jpeg::encode(image, &mut Vec::new())
}

/// A cloud-optimised GeoTIFF of an image and its overviews, finest first.
pub fn encode_cog(description: &Description, levels: &[&RasterBuffer]) -> Vec<u8> {
    cog::encode(description, levels, &mut Encoder::default())
}
