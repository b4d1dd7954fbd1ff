//! The filters for a patch under which every source pixel counts in full, as most do.
//!
//! It makes the bits that `filter.rs` does, but keeps no weight for each sample, and so can work on
//! a row of pixels at once.

use tilery_decode::{Sample, SampleType};
use tilery_picture::{grow, vectorised};

use super::Patch;
use super::filter::{Sum, Window, is_usable, parts, round};
use super::kernel::Axis;
use super::layout::{BlockGrid, Channel};
use super::reader::{Positions, ROW, Reader, opacity, read};
use crate::Picture;

/// Bands that lie within this many bytes of a pixel are fetched together.
const WORD: usize = 4;
/// With more taps across, the texels of `filter.rs` are quicker.
const MOST_TAPS: usize = 4;
/// A larger window would not stay in the cache.
const MOST_BYTES: usize = 256 << 10;
/// More than interpolating the mesh rounds down by, in its fixed point.
const ROUNDING: i64 = 1 << 10;

type Row<T> = [T; ROW];

struct Solid<'a> {
    reader: &'a Reader<'a>,
    patch: &'a Patch,
    axes: [Axis; 2],
    window: Window,
}

/// Fills a patch's samples and alpha. False if it is not solid, and must be made the general way.
pub(super) fn run(
    reader: &Reader<'_>,
    patch: &Patch,
    bytes: &mut Vec<u8>,
    out: &mut Picture,
) -> bool {
    let axes = patch.scale.map(|scale| reader.warp.resampling.axis(scale));
    let Some(window) = window(reader, patch, &axes) else { return false };
    let solid = Solid { reader, patch, axes, window };
    let made = match out.form().sample {
        SampleType::U8 => solid.run::<u8, f32>(bytes, out),
        SampleType::U16 => solid.run::<u16, f32>(bytes, out),
        SampleType::I16 => solid.run::<i16, f32>(bytes, out),
        SampleType::F32 => solid.run::<f32, f64>(bytes, out),
        _ => None,
    };
    made.is_some()
}

/// All that the patch's taps can reach, if that is small and wholly on the raster.
fn window(reader: &Reader<'_>, patch: &Patch, axes: &[Axis; 2]) -> Option<Window> {
    let (mesh, layout) = (&reader.warp.mesh, &reader.warp.layout);
    let span = |axis: usize| {
        let (kernel, nodes) = (&axes[axis], mesh.nodes_of(patch).iter().map(|node| node[axis]));
        let (low, high) = (nodes.clone().min()? - ROUNDING, nodes.max()?);
        let start = (low >> 32) + kernel.first_tap(0.0) as i64;
        let end = (high >> 32) + kernel.first_tap(1.0) as i64 + kernel.taps as i64;
        let is_inside =
            start.min(low) >= 0 && end <= layout.size[axis].into() && high < mesh.extent[axis];
        (is_inside && kernel.taps <= MOST_TAPS).then_some((start, (end - start) as usize))
    };
    let ((left, width), (top, height)) = (span(0)?, span(1)?);
    (width * height <= MOST_BYTES / layout.grid.pixel_bytes as usize).then_some(Window {
        left,
        top,
        width,
        height,
    })
}

impl Solid<'_> {
    fn run<T: Sample, S: Sum>(&self, bytes: &mut Vec<u8>, out: &mut Picture) -> Option<()> {
        let (layout, form) = (&self.reader.warp.layout, *out.form());
        let stride = layout.grid.pixel_bytes as usize;
        if let Some((grid, channel)) = &layout.mask {
            self.copy(grid, *channel, bytes)?;
            self.all::<u8>(bytes, (0, 1), |value| value != 0)?;
        }
        if let Some((channel, factor)) = layout.alpha {
            self.copy(&layout.grid, channel, bytes)?;
            let place = (channel.offset as usize, stride);
            self.all::<T>(bytes, place, |alpha| opacity(alpha, factor) == 255)?;
        }
        let (range, mut band, mut copied) = (form.missing.range::<T>(), 0, None);
        while let Some(&first) = layout.channels.get(band) {
            let is_next = |(index, own): &(usize, &Channel)| {
                own.table == first.table
                    && own.offset == first.offset + (index * size_of::<T>()) as u32
            };
            let neighbours = layout.channels[band..].iter().take(WORD / size_of::<T>());
            let count = neighbours.enumerate().take_while(is_next).count();
            if copied.replace(first.table) != Some(first.table) {
                self.copy(&layout.grid, first, bytes)?;
            }
            if form.missing.can_occur(form.sample) {
                for own in &layout.channels[band..band + count] {
                    let place = (own.offset as usize, stride);
                    self.all::<T>(bytes, place, |value| is_usable(value, range))?;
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

    /// Copies the window from the plane that a channel is in, with room to read a word past it.
    fn copy(&self, grid: &BlockGrid, channel: Channel, bytes: &mut Vec<u8>) -> Option<()> {
        let (Window { left, top, width, height }, stride) =
            (self.window, grid.pixel_bytes as usize);
        let rows = grow(bytes, width * height * stride + WORD).chunks_mut(width * stride);
        for (row, out) in (top as u32..).zip(rows.take(height)) {
            for (part, cell) in parts(grid, left as u32..left as u32 + width as u32, row) {
                let (cell, offset) = cell?;
                let block = self.reader.bytes(&cell, Channel { offset: 0, ..channel })?;
                let out = &mut out[part.start * stride..part.end * stride];
                out.copy_from_slice(&block[offset..offset + out.len()]);
            }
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
                // Testing every sample is quicker than stepping over some, and mostly says the same.
                let samples = bytes.chunks_exact(size_of::<T>());
                samples.fold(true, |all, own| all & passes(read(own, 0)))
                    || bytes.chunks_exact(stride).all(|pixel| passes(read(pixel, offset)))
            },
        );
        passed.then_some(())
    }

    /// Makes `BANDS` bands from `first_band` on. Nothing if a result needs the general way's care.
    fn filter<T: Sample, S: Sum, const BANDS: usize>(
        &self,
        source: &[u8],
        first_band: usize,
        out: &mut Picture,
    ) -> Option<()> {
        let (patch, form, mut positions) = (self.patch, *out.form(), Positions::new());
        let (bands, range) = (form.bands as usize, form.missing.range::<T>());
        let (values, alpha) = out.parts_mut::<T>();
        vectorised(
            #[inline(always)]
            || {
                let mut are_usable = true;
                for y in 0..patch.height {
                    self.reader.locate(patch, y, &mut positions);
                    let results = self.convolve::<T, S, BANDS>(source, &positions);
                    let (start, width) =
                        (((patch.y + y) * form.width + patch.x) as usize, patch.width as usize);
                    alpha[start..][..width].fill(255);
                    let values = &mut values[start * bands..][..width * bands];
                    for results in &results {
                        let results = results[..width].iter();
                        are_usable &= results.fold(true, |all, &own| all & is_usable(own, range));
                    }
                    if bands == BANDS {
                        for (x, pixel) in
                            values.as_chunks_mut::<BANDS>().0.iter_mut().enumerate().take(ROW)
                        {
                            *pixel = std::array::from_fn(|band| results[band][x]);
                        }
                    } else {
                        for (x, pixel) in values.chunks_exact_mut(bands).enumerate().take(ROW) {
                            (0..BANDS).for_each(|band| pixel[first_band + band] = results[band][x]);
                        }
                    }
                }
                are_usable.then_some(())
            },
        )
    }

    #[inline(always)]
    fn convolve<T: Sample, S: Sum, const BANDS: usize>(
        &self,
        source: &[u8],
        positions: &Positions,
    ) -> [Row<T>; BANDS] {
        let pixel_bytes = self.reader.warp.layout.grid.pixel_bytes as usize;
        let strides = [pixel_bytes, pixel_bytes * self.window.width];
        let (mut weights, mut starts) = ([[[0.0; ROW]; MOST_TAPS]; 2], [0_u32; ROW]);
        for (axis, origin) in [self.window.left, self.window.top].into_iter().enumerate() {
            let (kernel, fractions) = (&self.axes[axis], positions.fractions(axis));
            for (tap, weights) in weights[axis][..kernel.taps].iter_mut().enumerate() {
                kernel.weigh(tap, &fractions, weights);
            }
            let place = (&positions.pixels[axis], &fractions);
            kernel.add_first_taps(place, (origin, strides[axis] as u32), &mut starts);
        }
        let (across, down) = (&weights[0][..self.axes[0].taps], &weights[1][..self.axes[1].taps]);
        let zero = [S::default(); ROW];
        let (mut totals, mut row_weight, mut total_weight) = ([zero; BANDS], zero, zero);
        for weights in across {
            (0..ROW).for_each(|x| row_weight[x] = row_weight[x] + S::from(weights[x]));
        }
        for (row, row_weights) in down.iter().enumerate() {
            let mut sums = [zero; BANDS];
            for (column, weights) in across.iter().enumerate() {
                let words = gather(&source[row * strides[1] + column * strides[0]..], &starts);
                for (band, sums) in sums.iter_mut().enumerate() {
                    for x in 0..ROW {
                        let value =
                            T::from_low_bytes((words[x] >> (8 * size_of::<T>() * band)).into());
                        sums[x] = sums[x] + S::from_f64(value.to_f64()) * S::from(weights[x]);
                    }
                }
            }
            for (totals, sums) in
                totals.iter_mut().zip(&sums).chain([(&mut total_weight, &row_weight)])
            {
                (0..ROW).for_each(|x| totals[x] = totals[x] + sums[x] * S::from(row_weights[x]));
            }
        }
        let mut results = [[T::from_low_bytes(0); ROW]; BANDS];
        for (results, totals) in results.iter_mut().zip(&totals) {
            (0..ROW).for_each(|x| results[x] = round(totals[x] / total_weight[x]));
        }
        results
    }
}

/// Places past the end, as those past the end of a narrow patch may be, read the last word.
#[inline(always)]
fn gather(bytes: &[u8], places: &Row<u32>) -> Row<u32> {
    let (last, mut words) = (bytes[WORD..].len(), [0; ROW]);
    let mut within = [0; ROW];
    (0..ROW).for_each(|x| within[x] = places[x].min(last as u32));
    for (word, &place) in words.iter_mut().zip(&within) {
        // SAFETY: the place is at most `last`, so the word lies within `bytes`.
        *word = unsafe { bytes.as_ptr().add(place as usize).cast::<u32>().read_unaligned() };
    }
    words
}
