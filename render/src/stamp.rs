//! Draws labels and icons over an image, from small bitmaps. `stamp.cu` is the twin.
//!
//! A map repeats a few hundred glyphs many times, so each is rasterized once and a batch carries it once.
//! Positions are whole pixels and all arithmetic is in integers.

use std::sync::Arc;

use tilery_buffer::DeviceRasterBuffer;
use tilery_gpu::{Batch, DevicePtr, GpuError, JobList, Program, shared_struct};

use crate::device::SharedTables;
use crate::{RasterBuffer, Rgba};

/// The pixels of a glyph or an icon.
#[derive(Debug, Default)]
pub struct Bitmap {
    /// The column and the row of its first pixel, from its origin.
    pub corner: [i32; 2],
    /// Width and height.
    pub size: [u32; 2],
    /// For a glyph, the coverage of its fill and of its halo. For an icon, red, green, blue and alpha.
    pub pixels: Vec<u8>,
}

/// What a stamp's bitmaps hold.
#[derive(Clone, Copy, Debug)]
pub enum Ink {
    /// Glyphs, which merge into one shape with one halo.
    Text {
        /// The colour of the glyphs.
        fill: Rgba,
        /// The colour around them.
        halo: Rgba,
    },
    /// One icon.
    Image,
}

/// A label's text or its icon, ready to draw.
#[derive(Debug)]
pub struct Stamp {
    ink: Ink,
    /// Each bitmap, with the position of its first pixel.
    pieces: Vec<([i32; 2], Arc<Bitmap>)>,
    /// The left, top, right and bottom of what is drawn.
    bounds: [i32; 4],
}

impl Stamp {
    /// Takes each bitmap with the position of its origin. Nothing is drawn outside `clip`, which is left,
    /// top, right and bottom.
    pub fn new(ink: Ink, mut pieces: Vec<([i32; 2], Arc<Bitmap>)>, clip: [i32; 4]) -> Self {
        let pixel_bytes = if matches!(ink, Ink::Image) { 4 } else { 2 };
        pieces.retain(|(_, bitmap)| {
            let pixels = bitmap.size[0] as usize * bitmap.size[1] as usize;
            pixels > 0 && bitmap.pixels.len() == pixels * pixel_bytes
        });
        for (at, bitmap) in &mut pieces {
            *at = [at[0] + bitmap.corner[0], at[1] + bitmap.corner[1]];
        }
        let union = |a: [i32; 4], b: [i32; 4]| {
            [a[0].min(b[0]), a[1].min(b[1]), a[2].max(b[2]), a[3].max(b[3])]
        };
        let all = pieces.iter().map(|(at, bitmap)| bounds_at(*at, bitmap.size)).reduce(union);
        Self { ink, pieces, bounds: all.and_then(|all| overlap(all, clip)).unwrap_or_default() }
    }

    fn bounds_from(&self, [x, y]: [i32; 2]) -> [i32; 4] {
        let [left, top, right, bottom] = self.bounds;
        [left + x, top + y, right + x, bottom + y]
    }
}

fn bounds_at([x, y]: [i32; 2], [width, height]: [u32; 2]) -> [i32; 4] {
    [x, y, x + width as i32, y + height as i32]
}

fn overlap(a: [i32; 4], b: [i32; 4]) -> Option<[i32; 4]> {
    let both = [a[0].max(b[0]), a[1].max(b[1]), a[2].min(b[2]), a[3].min(b[3])];
    (both[0] < both[2] && both[1] < both[3]).then_some(both)
}

/// Stamps from the bottom up, each with the column and the row of its origin in the image.
#[derive(Clone, Debug, Default)]
pub struct Stamps(pub Vec<([i32; 2], Arc<Stamp>)>);

impl Stamps {
    pub(crate) fn run(&self, from: &RasterBuffer, to: &mut RasterBuffer) {
        let (values, alpha) = to.parts_mut::<u8>();
        alpha.copy_from_slice(from.alpha());
        if from.shape().bands == 3 {
            values.copy_from_slice(from.values());
        } else {
            let greys = from.values::<u8>().iter().step_by(from.shape().bands as usize);
            values.chunks_exact_mut(3).zip(greys).for_each(|(pixel, &grey)| pixel.fill(grey));
        }
        self.draw(to);
    }

    /// Draws the stamps over an image of three bands of bytes.
    pub fn draw(&self, image: &mut RasterBuffer) {
        let (width, height) = image.shape().size();
        let (values, alpha) = image.parts_mut::<u8>();
        let (colours, mut plane) = (values.as_chunks_mut::<3>().0, Vec::new());
        for (origin, stamp) in &self.0 {
            let shown = overlap(stamp.bounds_from(*origin), bounds_at([0, 0], [width, height]));
            let Some(shown @ [left, top, right, _]) = shown else { continue };
            gather(stamp, *origin, shown, &mut plane);
            for (row, samples) in plane.chunks_exact((right - left) as usize).enumerate() {
                let first = (top as usize + row) * width as usize + left as usize;
                for (pixel, &sample) in
                    (first..).zip(samples).filter(|(_, sample)| **sample != [0; 4])
                {
                    composite(source(stamp.ink, sample), &mut colours[pixel], &mut alpha[pixel]);
                }
            }
        }
    }

    pub(crate) fn add_job(
        &self,
        jobs: &mut JobList<StampJob>,
        batch: &mut Batch<'_>,
        tables: &mut SharedTables,
        (from, out): (DeviceRasterBuffer, DeviceRasterBuffer),
    ) -> Result<usize, GpuError> {
        let mut stamps = Vec::with_capacity(self.0.len());
        let mut pieces =
            Vec::with_capacity(self.0.iter().map(|(_, stamp)| stamp.pieces.len()).sum());
        for (origin, stamp) in &self.0 {
            let first_piece = pieces.len() as u32;
            for ([x, y], bitmap) in &stamp.pieces {
                let bounds = bounds_at([origin[0] + x, origin[1] + y], bitmap.size);
                pieces.push(DevicePiece { pixels: tables.send(batch, &bitmap.pixels)?, bounds });
            }
            let (is_image, [fill, halo]) = match stamp.ink {
                Ink::Text { fill, halo } => (0, [fill, halo].map(u32::from_le_bytes)),
                Ink::Image => (1, [0; 2]),
            };
            let (bounds, end_piece) = (stamp.bounds_from(*origin), pieces.len() as u32);
            stamps.push(DeviceStamp { bounds, first_piece, end_piece, fill, halo, is_image });
        }
        let (count, stamps, pieces) =
            (stamps.len() as u64, batch.send(&stamps)?, batch.send(&pieces)?);
        jobs.push(batch, StampJob { from, out, stamps, pieces, count })
    }
}

/// Merges a stamp's bitmaps within a rectangle of the image. Fills add up, so joined letters have no seam.
fn gather(stamp: &Stamp, origin: [i32; 2], shown: [i32; 4], plane: &mut Vec<[u8; 4]>) {
    let width = (shown[2] - shown[0]) as usize;
    plane.clear();
    plane.resize(width * (shown[3] - shown[1]) as usize, [0; 4]);
    for ([x, y], bitmap) in &stamp.pieces {
        let corner = [origin[0] + x, origin[1] + y];
        let Some([left, top, right, bottom]) = overlap(bounds_at(corner, bitmap.size), shown)
        else {
            continue;
        };
        for row in top..bottom {
            let first =
                (row - corner[1]) as usize * bitmap.size[0] as usize + (left - corner[0]) as usize;
            let start = (row - shown[1]) as usize * width + (left - shown[0]) as usize;
            let samples = &mut plane[start..][..(right - left) as usize];
            if matches!(stamp.ink, Ink::Image) {
                samples.copy_from_slice(&bitmap.pixels.as_chunks().0[first..][..samples.len()]);
                continue;
            }
            for (sample, &[fill, halo]) in
                samples.iter_mut().zip(&bitmap.pixels.as_chunks().0[first..])
            {
                (sample[0], sample[1]) = (sample[0].saturating_add(fill), sample[1].max(halo));
            }
        }
    }
}

/// The product of two fractions of 255.
fn times(a: u32, b: u32) -> u32 {
    (a * b + 127) / 255
}

/// A sample's red, green and blue, each multiplied by its alpha, and that alpha.
fn source(ink: Ink, sample: [u8; 4]) -> [u32; 4] {
    let sample = sample.map(u32::from);
    let Ink::Text { fill, halo } = ink else {
        return [sample[0] * sample[3], sample[1] * sample[3], sample[2] * sample[3], sample[3]];
    };
    let [fill, halo] = [fill, halo].map(|colour| colour.map(u32::from));
    let filled = times(sample[0], fill[3]);
    let around = times(times(sample[1], halo[3]), 255 - filled);
    let level = |channel: usize| fill[channel] * filled + halo[channel] * around;
    [level(0), level(1), level(2), filled + around]
}

fn composite(source: [u32; 4], colour: &mut [u8; 3], alpha: &mut u8) {
    if source[3] == 0 {
        return;
    }
    let below = u32::from(*alpha) * (255 - source[3]);
    let total = source[3] * 255 + below;
    for (level, added) in colour.iter_mut().zip(source) {
        *level = ((added * 255 + u32::from(*level) * below + total / 2) / total) as u8;
    }
    *alpha = ((total + 127) / 255) as u8;
}

shared_struct! {
    struct DevicePiece {
        pixels: DevicePtr,
        bounds: [i32; 4],
    }
}

shared_struct! {
    struct DeviceStamp {
        bounds: [i32; 4],
        first_piece: u32,
        end_piece: u32,
        fill: u32,
        halo: u32,
        is_image: u32,
    }
}

shared_struct! {
    pub(crate) struct StampJob {
        from: DeviceRasterBuffer,
        out: DeviceRasterBuffer,
        stamps: DevicePtr,
        pieces: DevicePtr,
        count: u64,
    }
}

pub(crate) const PROGRAM: Program = Program {
    name: "stamp",
    source: include_str!("stamp.cu"),
    headers: &[tilery_buffer::HEADER],
    layouts: &[DevicePiece::layout_checks, DeviceStamp::layout_checks, StampJob::layout_checks],
};
