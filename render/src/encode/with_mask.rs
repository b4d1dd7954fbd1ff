//! Files whose optional mask is an extra band of the samples' type.

use std::borrow::Cow;

use tilery_decode::{Description, Sample, SampleType, with_sample_type};

use super::{Encoder, cog, png};
use crate::{RasterBuffer, RasterShape};

const NPY_START: &[u8] = b"\x93NUMPY\x01\x00";
const NPY_ALIGNMENT: usize = 64;

/// An image to encode with its mask as the last band.
#[derive(Clone, Copy, Debug)]
pub struct ImageWithMask<'a> {
    /// The image.
    pub image: &'a RasterBuffer,
    /// Whether the mask is written, even if it hides nothing.
    pub has_mask: bool,
}

impl ImageWithMask<'_> {
    /// A PNG of one or three bands of unsigned 8-bit or 16-bit samples.
    pub fn png(self) -> Vec<u8> {
        match self.image.shape().sample {
            SampleType::U8 => png::encode_bytes(self.image, self.has_mask, &mut Encoder::default()),
            _ => png::encode_words(&self.bands(), &mut Encoder::default()),
        }
    }

    /// Encodes a GeoTIFF.
    pub fn tiff(self, description: Description) -> Vec<u8> {
        cog::encode_unmasked(&Description { alpha: self.has_mask, ..description }, &self.bands())
    }

    /// A `NumPy` array of bands, rows and columns.
    pub fn npy(self) -> Vec<u8> {
        let image = self.bands();
        let RasterShape { width, height, bands, sample, .. } = *image.shape();
        let kind = match sample {
            _ if sample.is_float() => 'f',
            _ if sample.is_signed_integer() => 'i',
            _ => 'u',
        };
        let header = format!(
            "{{'descr': '<{kind}{}', 'fortran_order': False, 'shape': ({bands}, {height}, {width})}}",
            sample.bytes()
        );
        let before = NPY_START.len() + size_of::<u16>();
        let padded = (before + header.len() + 1).next_multiple_of(NPY_ALIGNMENT) - before;
        let mut file = Vec::with_capacity(before + padded + image.shape().value_bytes());
        file.extend(NPY_START);
        file.extend((padded as u16).to_le_bytes());
        file.extend(format!("{header:0$}\n", padded - 1).bytes());
        with_sample_type!(sample, T => for band in 0..bands as usize {
            let plane = image.values::<T>()[band..].iter().step_by(bands as usize);
            file.extend(plane.flat_map(|value| value.to_le_bytes()));
        });
        file
    }

    /// The image with its mask band, which runs from the type's minimum to its maximum.
    fn bands(&self) -> Cow<'_, RasterBuffer> {
        if !self.has_mask {
            return Cow::Borrowed(self.image);
        }
        let level = |alpha: u8| match self.image.shape().sample {
            SampleType::U8 => f64::from(alpha),
            SampleType::U16 => f64::from(alpha) * 257.0,
            SampleType::F32 => f64::from(if alpha == 0 { f32::MIN } else { f32::MAX }),
            _ if alpha == 0 => f64::MIN,
            _ => f64::MAX,
        };
        Cow::Owned(with_alpha_band(self.image, level))
    }
}

/// An image with one more band, which holds the `level` of each pixel's alpha.
pub fn with_alpha_band(image: &RasterBuffer, level: impl Fn(u8) -> f64) -> RasterBuffer {
    let (shape, bands) = (*image.shape(), image.shape().bands as usize);
    let mut wider = RasterBuffer::new(RasterShape { bands: shape.bands + 1, ..shape });
    with_sample_type!(shape.sample, T => {
        let levels: [T; 256] = std::array::from_fn(|alpha| T::from_f64(level(alpha as u8)));
        let (values, opacity) = wider.parts_mut::<T>();
        opacity.copy_from_slice(image.alpha());
        let pixels = image.values::<T>().chunks_exact(bands).zip(image.alpha());
        for (out, (pixel, &alpha)) in values.chunks_exact_mut(bands + 1).zip(pixels) {
            out[..bands].copy_from_slice(pixel);
            out[bands] = levels[usize::from(alpha)];
        }
    });
    wider
}
