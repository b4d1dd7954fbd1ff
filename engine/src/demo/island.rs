//! The island's terrain and land cover.

use rayon::prelude::*;

pub(super) const SIDE: usize = 2048;
pub(super) const METRES: f64 = 20.0;

/// Sea, beach, meadow, forest, rock and snow.
pub(super) const COVER_COLOURS: [[u8; 4]; 6] = [
    [48, 104, 160, 255],
    [226, 208, 160, 255],
    [150, 176, 92, 255],
    [52, 104, 58, 255],
    [140, 128, 116, 255],
    [248, 250, 252, 255],
];

pub(super) struct Island {
    pub(super) heights: Vec<f32>,
}

impl Island {
    pub(super) fn new() -> Self {
        let heights =
            (0..SIDE * SIDE).into_par_iter().map(|index| height(index % SIDE, index / SIDE));
        Self { heights: heights.collect() }
    }

    pub(super) fn elevation(&self, index: usize) -> f32 {
        if self.heights[index] > 0.0 { self.heights[index] } else { f32::NAN }
    }

    /// The rise per metre to the east and to the south.
    fn gradient(&self, index: usize) -> [f32; 2] {
        [1, SIDE].map(|step| {
            (self.heights.get(index + step).unwrap_or(&self.heights[index]) - self.heights[index])
                / METRES as f32
        })
    }

    pub(super) fn cover(&self, index: usize) -> usize {
        let ([east, south], patchiness) = (
            self.gradient(index),
            fractal((index % SIDE) as f32 / 90.0, (index / SIDE) as f32 / 90.0, 5, false),
        );
        match self.heights[index] {
            ..=0.0 => 0,
            ..12.0 => 1,
            height if height + 400.0 * patchiness > 1750.0 => 5,
            height if height + 500.0 * patchiness > 1250.0 || east.hypot(south) > 0.9 => 4,
            height if patchiness > 0.1 - height / 2500.0 => 3,
            _ => 2,
        }
    }

    pub(super) fn colour(&self, index: usize) -> [u8; 3] {
        let ([east, south], height) = (self.gradient(index), self.heights[index]);
        let light = if height > 0.0 {
            0.25 + 0.75
                * ((1.0 + east + south) / (1.0 + east * east + south * south).sqrt())
                    .clamp(0.0, 1.3)
        } else {
            0.6 + 0.9 * (height / 90.0).exp()
        };
        let (colour, grain) =
            (COVER_COLOURS[self.cover(index)], 1.0 + 0.03 * lattice(index as i32, 0));
        [0, 1, 2].map(|channel| {
            (f32::from(colour[channel]) * light * if height > 0.0 { grain } else { 1.0 }) as u8
        })
    }
}

/// The height of a pixel in metres: ridges on a dome with a ragged coast.
fn height(column: usize, row: usize) -> f32 {
    let [x, y] = [column, row].map(|pixel| 2.0 * pixel as f32 / SIDE as f32 - 1.0);
    let dome = 1.0 - 1.45 * (x + 0.25 * y).hypot(1.15 * y)
        + 0.4 * fractal(2.5 * x + 7.0, 2.5 * y + 3.0, 8, false);
    let ridges = fractal(5.0 * x + 20.0, 5.0 * y + 40.0, 8, true);
    500.0 * dome + 2300.0 * dome.max(0.0).powf(1.3) * ridges
}

/// Octaves of value noise: about -1 to 1, or 0 to 1 with sharp crests.
pub(super) fn fractal(mut x: f32, mut y: f32, octaves: u32, ridged: bool) -> f32 {
    let mut sum = 0.0;
    for octave in 1..=octaves {
        let (column, row) = (x.floor() as i32, y.floor() as i32);
        let [across, down] =
            [x - x.floor(), y - y.floor()].map(|share| share * share * (3.0 - 2.0 * share));
        let along = |row: i32| {
            lattice(column, row) + (lattice(column + 1, row) - lattice(column, row)) * across
        };
        let value = along(row) + (along(row + 1) - along(row)) * down;
        sum += if ridged { (1.0 - value.abs()).powi(2) } else { value } / (1 << octave) as f32;
        // Rotating each octave hides the lattice.
        (x, y) = (1.6 * x - 1.2 * y, 1.2 * x + 1.6 * y);
    }
    sum
}

/// A pseudo-random number from -1 to 1.
pub(super) fn lattice(column: i32, row: i32) -> f32 {
    let mixed = (column as u32).wrapping_mul(0x85eb_ca6b) ^ (row as u32).wrapping_mul(0xc2b2_ae35);
    let mixed = (mixed ^ mixed >> 15).wrapping_mul(0x2c1b_3c6d);
    (mixed ^ mixed >> 13).wrapping_mul(0x297a_2d39) as i32 as f32 / i32::MAX as f32
}
