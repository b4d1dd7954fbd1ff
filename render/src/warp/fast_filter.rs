//! The fast path of the filters, for a patch whose source pixels are all valid and opaque.
//!
//! The result has the same bits as that of `filter.rs`, but no weight is kept for each sample, so a
//! row of pixels is filtered at once.

use tilery_buffer::{pack_triples, vectorised};
use tilery_decode::{Sample, SampleType};

use super::filter::round;
use super::kernel::Axis;
use super::layout::Channel;
use super::reader::{Positions, ROW, Reader, fraction_of, opacity, read};
use super::texel::{Sum, is_usable};
use super::window::{WORD, Window};
use super::{Patch, Resampling};
use crate::RasterBuffer;

/// The maximum taps per axis. With more, the texels of `filter.rs` are quicker.
const MAX_TAPS: usize = 4;
/// The maximum size of a window. A larger one would not stay in the cache.
const MAX_BYTES: usize = 256 << 10;

type Row<T> = [T; ROW];

struct FastFilter<'a> {
    reader: &'a Reader<'a>,
    patch: &'a Patch,
    axes: [Axis; 2],
    window: Window,
}

/// Fills a patch's samples and alpha. Returns false if the patch needs the general filter.
pub(super) fn run(
    reader: &Reader<'_>,
    patch: &Patch,
    bytes: &mut Vec<u8>,
    out: &mut RasterBuffer,
) -> bool {
    let axes = patch.scale.map(|scale| reader.warp.resampling.axis(scale));
    let Some(window) = window(reader, patch, &axes) else { return false };
    let filter = FastFilter { reader, patch, axes, window };
    let result = match out.shape().sample {
        SampleType::U8 => filter.run::<u8, f32>(bytes, out),
        SampleType::U16 => filter.run::<u16, f32>(bytes, out),
        SampleType::I16 => filter.run::<i16, f32>(bytes, out),
        SampleType::F32 => filter.run::<f32, f64>(bytes, out),
        _ => None,
    };
    result.is_some()
}

/// The window that the patch's taps can reach, if it is small and wholly on the raster.
fn window(reader: &Reader<'_>, patch: &Patch, axes: &[Axis; 2]) -> Option<Window> {
    let (spans, layout) = (reader.warp.mesh.span_inside(patch)?, &reader.warp.layout);
    let span = |axis: usize| {
        let (kernel, [low, high]) = (&axes[axis], spans[axis]);
        let start = (low >> 32) + kernel.first_tap(0.0) as i64;
        let end = (high >> 32) + kernel.first_tap(1.0) as i64 + kernel.taps as i64;
        let is_inside = start >= 0 && end <= layout.size[axis].into();
        (is_inside && kernel.taps <= MAX_TAPS).then_some((start, (end - start) as usize))
    };
    let ((left, width), (top, height)) = (span(0)?, span(1)?);
    (width * height <= MAX_BYTES / layout.grid.pixel_bytes as usize).then_some(Window {
        left,
        top,
        width,
        height,
    })
}

impl FastFilter<'_> {
    fn run<T: Sample, S: Sum>(&self, bytes: &mut Vec<u8>, out: &mut RasterBuffer) -> Option<()> {
        let (layout, shape) = (&self.reader.warp.layout, *out.shape());
        let stride = layout.grid.pixel_bytes as usize;
        if let Some((grid, channel)) = &layout.mask {
            self.window.copy(self.reader, grid, *channel, bytes)?;
            self.all::<u8>(bytes, (0, 1), |value| value != 0)?;
        }
        if let Some((channel, factor)) = layout.alpha {
            self.window.copy(self.reader, &layout.grid, channel, bytes)?;
            let position = (channel.offset as usize, stride);
            self.all::<T>(bytes, position, |alpha| opacity(alpha, factor) == 255)?;
        }
        if let Some(entry) = layout.nodata_values.first() {
            self.window.copy(self.reader, &layout.grid, entry.channel, bytes)?;
            let position = (entry.channel.offset as usize, stride);
            self.all::<T>(bytes, position, |value| value.to_f64() != entry.value)?;
        }
        let (range, mut band, mut copied) = (shape.missing.range::<T>(), 0, None);
        while let Some(&first) = layout.channels.get(band) {
            let is_next = |(index, channel): &(usize, &Channel)| {
                channel.table == first.table
                    && channel.offset == first.offset + (index * size_of::<T>()) as u32
            };
            let adjacent = layout.channels[band..].iter().take(WORD / size_of::<T>());
            let count = adjacent.enumerate().take_while(is_next).count();
            if copied.replace(first.table) != Some(first.table) {
                self.window.copy(self.reader, &layout.grid, first, bytes)?;
            }
            if shape.missing.can_occur(shape.sample) {
                for channel in &layout.channels[band..band + count] {
                    let position = (channel.offset as usize, stride);
                    self.all::<T>(bytes, position, |value| is_usable(value, range))?;
                }
            }
            let source = &bytes[first.offset as usize..];
            match count {
                1 => self.filter::<T, S, 1>(source, band, out),
                2 if size_of::<T>() <= 2 => self.filter::<T, S, 2>(source, band, out),
                3 if size_of::<T>() == 1 => self.filter::<T, S, 3>(source, band, out),
                4 if size_of::<T>() == 1 => self.filter::<T, S, 4>(source, band, out),
                _ => None,
            }?;
            band += count;
        }
        Some(())
    }

    /// Whether one sample of each pixel in the copy passes a test.
    fn all<T: Sample>(
        &self,
        bytes: &[u8],
        (offset, stride): (usize, usize),
        passes: impl Fn(T) -> bool,
    ) -> Option<()> {
        let bytes = &bytes[..self.window.width * self.window.height * stride];
        let passed = vectorised(
            #[inline(always)]
            || {
                // Testing every sample is quicker than stepping over some, and mostly says the
                // same.
                let samples = bytes.chunks_exact(size_of::<T>());
                samples.fold(true, |all, raw| all & passes(read(raw, 0)))
                    || bytes.chunks_exact(stride).all(|pixel| passes(read(pixel, offset)))
            },
        );
        passed.then_some(())
    }

    /// Filters `BANDS` bands from `first_band` on. Returns `None` if a result needs the general
    /// filter.
    fn filter<T: Sample, S: Sum, const BANDS: usize>(
        &self,
        source: &[u8],
        first_band: usize,
        out: &mut RasterBuffer,
    ) -> Option<()> {
        let (patch, shape, mut positions) = (self.patch, *out.shape(), Positions::new());
        let (range, (values, alpha)) = (shape.missing.range::<T>(), out.parts_mut::<u8>());
        let is_bilinear = self.reader.warp.resampling == Resampling::Bilinear
            && self.axes.iter().all(|axis| axis.taps == 2);
        vectorised(
            #[inline(always)]
            || {
                let mut are_usable = true;
                for y in 0..patch.height {
                    let words = if size_of::<T>() <= 2 && is_bilinear {
                        self.reader.interpolate(patch, y, &mut positions);
                        self.interpolate::<T, BANDS>(source, &positions)
                    } else {
                        self.reader.locate(patch, y, &mut positions);
                        self.convolve::<T, S, BANDS>(source, &positions)
                    };
                    let (start, width) =
                        (((patch.y + y) * shape.width + patch.x) as usize, patch.width as usize);
                    alpha[start..][..width].fill(255);
                    for band in (0..BANDS).filter(|_| shape.missing.can_occur(shape.sample)) {
                        let results = words[..width].iter().map(|&word| sample::<T>(word, band));
                        are_usable &=
                            results.fold(true, |all, result| all & is_usable(result, range));
                    }
                    let (len, pixel_bytes) = (BANDS * size_of::<T>(), shape.pixel_bytes());
                    let row = &mut values[start * pixel_bytes..][..width * pixel_bytes];
                    let put = |(out, word): (&mut [u8], &u32)| {
                        out[..len].copy_from_slice(&word.to_le_bytes()[..len]);
                    };
                    if pixel_bytes == 3 && len == 3 {
                        pack_triples(&words, row.as_chunks_mut().0);
                    } else if pixel_bytes == len {
                        row.chunks_exact_mut(len).zip(&words).for_each(put);
                    } else {
                        row[first_band * size_of::<T>()..]
                            .chunks_mut(pixel_bytes)
                            .zip(&words)
                            .for_each(put);
                    }
                }
                are_usable.then_some(())
            },
        )
    }

    /// Clamps the starts past the end of a narrow patch, so that a word can be read at every tap.
    #[inline(always)]
    fn clamp_starts(&self, source: &[u8], starts: &mut Row<u32>) {
        let [across, down] = [0, 1].map(|axis| (self.axes[axis].taps - 1) * self.strides()[axis]);
        let last = source[across + down + WORD..].len() as u32;
        starts.iter_mut().for_each(|start| *start = last.min(*start));
    }

    fn strides(&self) -> [usize; 2] {
        let pixel_bytes = self.reader.warp.layout.grid.pixel_bytes as usize;
        [pixel_bytes, pixel_bytes * self.window.width]
    }

    /// A row of results, with each pixel's bands in one word.
    #[inline(always)]
    fn convolve<T: Sample, S: Sum, const BANDS: usize>(
        &self,
        source: &[u8],
        positions: &Positions,
    ) -> Row<u32> {
        let (mut weights, mut starts) = ([[[0.0; ROW]; MAX_TAPS]; 2], [0_u32; ROW]);
        let strides = self.strides();
        for (axis, origin) in [self.window.left, self.window.top].into_iter().enumerate() {
            let (kernel, fractions) = (&self.axes[axis], positions.fractions(axis));
            for (tap, weights) in weights[axis][..kernel.taps].iter_mut().enumerate() {
                kernel.weigh(tap, &fractions, weights);
            }
            let centres = (&positions.pixels[axis], &fractions);
            kernel.add_first_taps(centres, (origin, strides[axis] as u32), &mut starts);
        }
        self.clamp_starts(source, &mut starts);
        let (across, down) = (&weights[0][..self.axes[0].taps], &weights[1][..self.axes[1].taps]);
        let (zero, mut words) = ([S::default(); ROW], [0; ROW]);
        let (mut totals, mut row_weight, mut total_weight) = ([zero; BANDS], zero, zero);
        for weights in across {
            (0..ROW).for_each(|x| row_weight[x] = row_weight[x] + S::from(weights[x]));
        }
        for (row, row_weights) in down.iter().enumerate() {
            let mut sums = [zero; BANDS];
            for (column, weights) in across.iter().enumerate() {
                let tap = &source[row * strides[1] + column * strides[0]..];
                // SAFETY: `clamp_starts` kept every start a word from the end.
                unsafe { gather([tap], &starts, std::array::from_mut(&mut words)) };
                for (band, sums) in sums.iter_mut().enumerate() {
                    for x in 0..ROW {
                        let value = S::from_f64(sample::<T>(words[x], band).to_f64());
                        sums[x] = sums[x] + value * S::from(weights[x]);
                    }
                }
            }
            for (totals, sums) in
                totals.iter_mut().zip(&sums).chain([(&mut total_weight, &row_weight)])
            {
                (0..ROW).for_each(|x| totals[x] = totals[x] + sums[x] * S::from(row_weights[x]));
            }
        }
        let mut results = [0; ROW];
        for (band, totals) in totals.iter().enumerate() {
            for x in 0..ROW {
                let result: T = round(totals[x] / total_weight[x]);
                results[x] |= (result.to_low_bytes() as u32) << (8 * size_of::<T>() * band);
            }
        }
        results
    }

    /// As [`Self::convolve`], for plain bilinear over narrow integers, whose weights add up to one.
    #[inline(always)]
    fn interpolate<T: Sample, const BANDS: usize>(
        &self,
        source: &[u8],
        Positions { fixed: [columns, rows], .. }: &Positions,
    ) -> Row<u32> {
        let [across, down] = self.strides();
        let [left, top] = [self.window.left, self.window.top].map(|edge| (edge << 32) + (1 << 31));
        let (mut starts, mut rights, mut lowers) = ([0; ROW], [0.0; ROW], [0.0; ROW]);
        for x in 0..ROW {
            let (column, row) = (columns[x].wrapping_sub(left), rows[x].wrapping_sub(top));
            let offset = |fixed: i64, stride| ((fixed >> 32) as u32).wrapping_mul(stride as u32);
            starts[x] = offset(column, across).wrapping_add(offset(row, down));
            (rights[x], lowers[x]) = (fraction_of(column), fraction_of(row));
        }
        self.clamp_starts(source, &mut starts);
        let taps = [source, &source[across..], &source[down..], &source[down + across..]];
        let (mut words, mut results) = ([[0; ROW]; 4], [0; ROW]);
        // SAFETY: `clamp_starts` kept every start a word from the end.
        unsafe { gather(taps, &starts, &mut words) };
        let bits = 8 * size_of::<T>();
        for x in 0..ROW {
            let (right, lower) = (rights[x], lowers[x]);
            for band in 0..BANDS {
                let value = |tap: usize| sample::<T>(words[tap][x], band).to_f64() as f32;
                let above = value(0) * (1.0 - right) + value(1) * right;
                let below = value(2) * (1.0 - right) + value(3) * right;
                let result = round_narrow(above * (1.0 - lower) + below * lower);
                results[x] |= (result & u32::MAX >> (32 - bits)) << (bits * band);
            }
        }
        results
    }
}

#[inline(always)]
fn sample<T: Sample>(word: u32, band: usize) -> T {
    T::from_low_bytes((word >> (8 * size_of::<T>() * band)).into())
}

/// As [`round`], for a mean of narrow integers, with no detour through `f64`. Only the low bits
/// count.
#[inline(always)]
fn round_narrow(mean: f32) -> u32 {
    let floor = mean.floor();
    // Adding this leaves a small integer in the low bits.
    (floor + 12_582_912.0).to_bits() + u32::from(mean - floor >= 0.5)
}

/// # Safety
///
/// A word must lie within each of the `sources` at each offset.
#[inline(always)]
unsafe fn gather<const N: usize>(sources: [&[u8]; N], offsets: &Row<u32>, out: &mut [Row<u32>; N]) {
    for (x, offset) in offsets.iter().enumerate() {
        // SAFETY: the caller's promise. Volatile accesses stay plain moves, which are quicker than
        // the compiler's way of taking vectors apart and putting them together.
        unsafe {
            let offset = std::ptr::read_volatile(offset) as usize;
            for (source, words) in sources.iter().zip(&mut *out) {
                let word = source.as_ptr().add(offset).cast::<u32>().read_unaligned();
                std::ptr::write_volatile(&raw mut words[x], word);
            }
        }
    }
}
