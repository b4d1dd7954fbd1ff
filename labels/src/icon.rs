//! Icons: a sprite's images, resampled to the size and the angle at which they are drawn.

use std::f32::consts::TAU;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};

use tilery_render::{Bitmap, Rgba};

use crate::Icon;
use crate::memo::Memo;
use crate::place::turned;

const CACHE_BYTES: usize = 16 << 20;
/// Angles are rounded to this many steps in a turn, and scales to this many steps in 1.
const ANGLE_STEPS: f32 = 256.0;
const SCALE_STEPS: f32 = 256.0;
/// A pixel of a reduced icon is the mean of up to this many samples along each side.
const MAX_SAMPLES: f32 = 8.0;
/// In a signed distance field, the alpha at the outline, and the pixels over which alpha rises by 1.
const SDF_EDGE: f32 = 0.75;
const SDF_PIXELS: f32 = 8.0;

/// An image's id, its scale and angle in steps, its colour and its opacity.
type Key = (u64, u32, u32, Rgba, u8);

/// One image of a sprite.
#[derive(Debug)]
pub struct IconImage {
    id: u64,
    size: (u32, u32),
    rgba: Vec<u8>,
    pixel_ratio: f32,
    is_sdf: bool,
}

impl IconImage {
    /// Takes rows of red, green, blue and straight alpha. `pixel_ratio` is 2 for an image made for `@2x`.
    pub fn new(size: (u32, u32), rgba: Vec<u8>, pixel_ratio: f32, is_sdf: bool) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self { id: NEXT.fetch_add(1, Ordering::Relaxed), size, rgba, pixel_ratio, is_sdf }
    }

    /// The premultiplied colour at a position in pixels, interpolated between their centres.
    fn sample(&self, [x, y]: [f32; 2]) -> [f32; 4] {
        let (left, top, mut sum) = ((x - 0.5).floor(), (y - 0.5).floor(), [0.0; 4]);
        for [column, row] in
            [[left, top], [left + 1.0, top], [left, top + 1.0], [left + 1.0, top + 1.0]]
        {
            let is_inside = (0.0..self.size.0 as f32).contains(&column) && row >= 0.0;
            let index = is_inside.then(|| row as usize * self.size.0 as usize + column as usize);
            let Some(pixel) = index.and_then(|index| self.rgba.as_chunks::<4>().0.get(index))
            else {
                continue;
            };
            let [red, green, blue, alpha] = pixel.map(f32::from);
            let weight =
                (1.0 - (x - 0.5 - column).abs()) * (1.0 - (y - 0.5 - row).abs()) * alpha / 255.0;
            sum.iter_mut()
                .zip([red, green, blue, 1.0])
                .for_each(|(sum, level)| *sum += level * weight);
        }
        sum
    }

    /// The image around its centre, `scale` times its size and turned by `angle`.
    fn resampled(&self, (scale, angle): (f32, f32), colour: Rgba, opacity: f32) -> Bitmap {
        let half = [self.size.0, self.size.1].map(|side| side as f32 / 2.0);
        let (sin, cos) = (angle.sin().abs(), angle.cos().abs());
        // Rounding must not add a pixel, which would put the others half a pixel off their samples.
        let size = [half[0] * cos + half[1] * sin, half[0] * sin + half[1] * cos]
            .map(|reach| (2.0 * reach * scale - 0.01).ceil().max(0.0) as u32);
        let samples = (scale.recip() - 0.01).ceil().clamp(1.0, MAX_SAMPLES) as u32;
        let pixel = |(column, row): (u32, u32)| {
            let mut mean = [0.0_f32; 4];
            for index in 0..samples * samples {
                let along = |pixel: u32, sample: u32, side: u32| {
                    (pixel as f32 + (sample as f32 + 0.5) / samples as f32 - side as f32 / 2.0)
                        / scale
                };
                let at =
                    [along(column, index % samples, size[0]), along(row, index / samples, size[1])];
                let [x, y] = turned(at, -angle);
                for (mean, level) in mean.iter_mut().zip(self.sample([x + half[0], y + half[1]])) {
                    *mean += level / (samples * samples) as f32;
                }
            }
            let [red, green, blue, alpha] = if self.is_sdf {
                let cover = ((mean[3] - SDF_EDGE) * SDF_PIXELS * scale + 0.5).clamp(0.0, 1.0);
                let [red, green, blue, alpha] = colour.map(f32::from);
                [red, green, blue, alpha * cover * f32::from(mean[3] > 0.0)]
            } else {
                [mean[0] / mean[3], mean[1] / mean[3], mean[2] / mean[3], mean[3] * 255.0]
            };
            [red, green, blue, alpha * opacity].map(|level| level.round() as u8)
        };
        let all = (0..size[1]).flat_map(|row| (0..size[0]).map(move |column| (column, row)));
        let corner = size.map(|side| -(side as i32 / 2));
        Bitmap { corner, size, pixels: all.flat_map(pixel).collect() }
    }
}

impl Icon {
    /// The width and the height in pixels.
    pub(crate) fn extent(&self) -> [f32; 2] {
        let IconImage { size, pixel_ratio, .. } = *self.image;
        [size.0, size.1].map(|side| side as f32 * self.size / pixel_ratio)
    }

    /// The pixels around the icon's centre. `angle` is in radians clockwise.
    pub(crate) fn bitmap(&self, angle: f32, pixel_ratio: f32) -> Arc<Bitmap> {
        static BITMAPS: LazyLock<Memo<Key, Arc<Bitmap>>> = LazyLock::new(|| Memo::new(CACHE_BYTES));
        let scale = (self.size * pixel_ratio / self.image.pixel_ratio * SCALE_STEPS).round();
        let angle = (angle / TAU * ANGLE_STEPS).round().rem_euclid(ANGLE_STEPS);
        let opacity = (self.opacity * 255.0).round() as u8;
        BITMAPS.get((self.image.id, scale as u32, angle as u32, self.colour, opacity), || {
            let pose = (scale / SCALE_STEPS, angle * TAU / ANGLE_STEPS);
            let bitmap = self.image.resampled(pose, self.colour, f32::from(opacity) / 255.0);
            let bytes = bitmap.pixels.len() + size_of::<Bitmap>();
            (Arc::new(bitmap), bytes)
        })
    }
}
