//! Pixels on the device. `buffer.cuh` is the twin.

use tilery_decode::Missing;
use tilery_gpu::{Batch, DevicePtr, GpuError, shared_struct};

use crate::{RasterBuffer, RasterShape};

/// The name and text of the header that kernels include.
pub const HEADER: (&str, &str) = ("buffer.cuh", include_str!("buffer.cuh"));

shared_struct! {
    /// A [`RasterShape`], and where its pixels are.
    pub struct DeviceRasterBuffer {
        /// The samples.
        values: DevicePtr,
        /// The alpha plane.
        alpha: DevicePtr,
        /// Which sample values are nodata.
        missing: Missing,
        /// Width in pixels.
        width: u32,
        /// Height in pixels.
        height: u32,
        /// Samples in a pixel.
        bands: u32,
        /// The sample type.
        sample: u32,
    }
}

impl DeviceRasterBuffer {
    /// Allocates a buffer in a batch's scratch memory.
    pub fn new(batch: &mut Batch<'_>, shape: &RasterShape) -> Result<Self, GpuError> {
        let RasterShape { width, height, bands, sample, missing } = *shape;
        let (values, alpha) = (batch.scratch(shape.value_bytes())?, batch.scratch(shape.pixels())?);
        Ok(Self { values, alpha, missing, width, height, bands, sample: sample as u32 })
    }

    /// Adds a copy of pixels on the host to a batch's transfer.
    pub fn uploaded(batch: &mut Batch<'_>, image: &RasterBuffer) -> Result<Self, GpuError> {
        let RasterShape { width, height, bands, sample, missing } = *image.shape();
        let (values, alpha) = (batch.send(image.values::<u8>())?, batch.send(image.alpha())?);
        Ok(Self { values, alpha, missing, width, height, bands, sample: sample as u32 })
    }
}
