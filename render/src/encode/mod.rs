//! Pictures to files.

mod banded;
pub(crate) mod cog;
mod deflate;
mod device;
pub(crate) mod jpeg;
mod jpeg_tables;
pub(crate) mod png;
mod webp;

use tilery_decode::Description;

pub use self::banded::Banded;
pub use self::cog::cog_entries;
pub(crate) use self::device::{EncodeJobs, PROGRAM};
pub use self::webp::encode_webp;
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

/// A PNG of a picture with one or three bands of bytes.
pub fn encode_png(picture: &RasterBuffer) -> Vec<u8> {
    png::encode(picture, &mut Encoder::default())
}

/// A JPEG of the same, laid over black.
pub fn encode_jpeg(picture: &RasterBuffer) -> Vec<u8> {
    jpeg::encode(picture, &mut Vec::new())
}

/// A cloud-optimised GeoTIFF of a picture and its overviews, finest first.
pub fn encode_cog(description: &Description, levels: &[&RasterBuffer]) -> Vec<u8> {
    cog::encode(description, levels, &mut Encoder::default())
}
