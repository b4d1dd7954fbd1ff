//! Pixels on the host.

use tilery_decode::{Missing, Sample, SampleType};

/// The size and type of a [`RasterBuffer`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RasterShape {
    /// Width in pixels.
    pub width: u32,
    /// Height in pixels.
    pub height: u32,
    /// Samples in a pixel.
    pub bands: u32,
    /// The sample type.
    pub sample: SampleType,
    /// Which sample values are nodata.
    pub missing: Missing,
}

impl RasterShape {
    /// A shape whose only nodata is NaN.
    pub fn new((width, height): (u32, u32), bands: u32, sample: SampleType) -> Self {
        Self { width, height, bands, sample, missing: Missing::new(sample, None) }
    }

    /// Width and height.
    pub fn size(&self) -> (u32, u32) {
        (self.width, self.height)
    }

    /// Width times height.
    pub fn pixels(&self) -> usize {
        self.width as usize * self.height as usize
    }

    /// Bytes in one pixel's samples.
    pub fn pixel_bytes(&self) -> usize {
        self.bands as usize * self.sample.bytes()
    }

    /// Bytes in all the samples.
    pub fn value_bytes(&self) -> usize {
        self.pixels() * self.pixel_bytes()
    }
}

/// Pixels on the host. Where alpha is 0 there is no data.
#[derive(Clone, Debug)]
pub struct RasterBuffer {
    shape: RasterShape,
    /// The samples, held as words so that they are aligned for any type.
    values: Vec<u64>,
    alpha: Vec<u8>,
}

impl Default for RasterBuffer {
    fn default() -> Self {
        Self {
            shape: RasterShape::new((0, 0), 1, SampleType::U8),
            values: Vec::new(),
            alpha: Vec::new(),
        }
    }
}

impl PartialEq for RasterBuffer {
    fn eq(&self, other: &Self) -> bool {
        self.shape == other.shape
            && self.values::<u8>() == other.values::<u8>()
            && self.alpha() == other.alpha()
    }
}

impl RasterBuffer {
    /// A transparent buffer of zeros.
    pub fn new(shape: RasterShape) -> Self {
        let mut buffer = Self::default();
        buffer.reshape(shape);
        buffer
    }

    /// The buffer's size and type.
    pub fn shape(&self) -> &RasterShape {
        &self.shape
    }

    /// The samples, as their own type or as bytes.
    pub fn values<T: Sample>(&self) -> &[T] {
        &bytemuck::cast_slice(&self.values)[..self.shape.value_bytes() / size_of::<T>()]
    }

    /// Each pixel's opacity.
    pub fn alpha(&self) -> &[u8] {
        &self.alpha[..self.shape.pixels()]
    }

    /// The samples and the alpha plane, for writing.
    pub fn parts_mut<T: Sample>(&mut self) -> (&mut [T], &mut [u8]) {
        let values = &mut bytemuck::cast_slice_mut(&mut self.values)
            [..self.shape.value_bytes() / size_of::<T>()];
        (values, &mut self.alpha[..self.shape.pixels()])
    }

    /// Changes the shape, reusing the memory. The old contents are not cleared.
    pub fn reshape(&mut self, shape: RasterShape) {
        self.shape = shape;
        grow(&mut self.values, shape.value_bytes().div_ceil(8));
        grow(&mut self.alpha, shape.pixels());
    }

    /// Bytes of memory held.
    pub fn capacity(&self) -> usize {
        8 * self.values.len() + self.alpha.len()
    }
}

/// The first `len` elements of a reused vector, which grows if needed and is not cleared.
pub fn grow<T: Copy + Default>(buffer: &mut Vec<T>, len: usize) -> &mut [T] {
    if buffer.len() < len {
        buffer.resize(len, T::default());
    }
    &mut buffer[..len]
}
