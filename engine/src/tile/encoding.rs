//! Ways to write an image that no [`Format`](crate::params::Format) describes. TiTiler's routes use
//! them.

use std::sync::Arc;

use tilery_render::{Output, Plan, RasterBuffer, Stage};

use super::viewport::Viewport;
use crate::Error;
use crate::cache_key::{CacheKey, KeyField};
use crate::style::CompiledStyle;

/// How an image becomes a file. All but `Host` need one or three bands of bytes, and are
/// encoded by the back end that draws the image.
#[derive(Debug)]
pub enum Encoding {
    /// A PNG that has an alpha channel even if it is opaque.
    PngWithAlpha,
    /// A JPEG if the image is opaque, and otherwise a PNG.
    JpegIfOpaque,
    /// A PNG that ignores transparency.
    UnmaskedPng,
    /// A JPEG that ignores transparency, rather than showing black through it.
    UnmaskedJpeg,
    /// The pixels are read back, and encoded on the CPU.
    Host(Arc<dyn HostEncoder>),
}

/// Writes a file that a plan's own outputs cannot express.
pub trait HostEncoder: KeyField + std::fmt::Debug + Send + Sync {
    /// Encodes the `image` that `style` has drawn of `viewport`.
    fn encode(
        &self,
        image: RasterBuffer,
        style: &CompiledStyle,
        viewport: &Viewport,
    ) -> Result<Vec<u8>, Error>;

    /// Whether encoding may take so long that it must not hold up a render thread.
    fn is_slow(&self) -> bool;
}

impl Encoding {
    /// Sets the output of a plan that ends in the style's pixels.
    pub(super) fn finish(&self, mut plan: Plan, style: &CompiledStyle) -> Plan {
        if matches!(self, Self::UnmaskedPng | Self::UnmaskedJpeg) && !plan.is_opaque() {
            plan.stages.extend(style.background_stage.iter().cloned().chain([Stage::Opaque]));
        }
        plan.output = match self {
            Self::PngWithAlpha => Output::PngWithAlpha,
            Self::JpegIfOpaque => Output::JpegIfOpaque,
            Self::UnmaskedPng => Output::Png,
            Self::UnmaskedJpeg => Output::Jpeg,
            Self::Host(_) => Output::Pixels,
        };
        plan
    }
}

impl KeyField for Encoding {
    fn write(&self, key: &mut CacheKey) {
        match self {
            Self::PngWithAlpha => key.field(0_u8),
            Self::JpegIfOpaque => key.field(1_u8),
            Self::UnmaskedPng => key.field(2_u8),
            Self::UnmaskedJpeg => key.field(3_u8),
            Self::Host(encoder) => key.field(4_u8).field(&**encoder),
        };
    }
}
