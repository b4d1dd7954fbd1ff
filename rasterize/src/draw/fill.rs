//! Adds up the area that a feature's rings cover in each pixel, as [`Precision::sweep`] does.
//!
//! A simplified outline's edges are a few pixels long, so sweeping them one by one mispredicts most
//! branches. Here they are first cut into rows and queued, and the queue is then swept four at a time.

use fearless_simd::prelude::*;
use fearless_simd::{f64x4, i32x8};
use tilery_vector::Point;

use super::planes::Planes;
use crate::areas::{Crossing, Precision};
use crate::window::{Cell, larger, smaller};

const PRECISION: Precision = Precision { steps: 4096.0, area_per_step: 16.0 };
pub(super) const FULL_AREA: f32 = (PRECISION.steps * PRECISION.area_per_step) as f32;
const LANES: usize = 4;
const QUEUED: usize = 128;

/// Crossings of rows that have yet to be swept, as columns.
#[derive(Debug)]
pub(super) struct CrossingQueue {
    len: usize,
    lefts: [f64; QUEUED + LANES],
    rights: [f64; QUEUED + LANES],
    /// The area that each adds to the pixels on its right, with its sign.
    areas: [f64; QUEUED + LANES],
    rows: [u32; QUEUED + LANES],
}

impl Default for CrossingQueue {
    fn default() -> Self {
        let zeros = [0.0; QUEUED + LANES];
        Self { len: 0, lefts: zeros, rights: zeros, areas: zeros, rows: [0; QUEUED + LANES] }
    }
}

impl CrossingQueue {
    /// Queues an edge of a ring whose area has the sign of `winding`.
    #[inline(always)]
    pub(super) fn add<S: Simd>(
        &mut self,
        (simd, cell, planes): (S, &Cell, &mut Planes),
        (from, to, winding): (Point, Point, f64),
    ) {
        let Precision { steps, area_per_step } = PRECISION;
        let [start, end] = [(from[1] * steps + 0.5).floor(), (to[1] * steps + 0.5).floor()];
        if start == end {
            return;
        }
        let (y0, y1, slope) =
            (smaller(start, end), larger(start, end), (to[0] - from[0]) / (end - start));
        let x0 = [to[0], from[0]][usize::from(start < end)];
        let area_per_step = area_per_step.copysign(end - start) * winding;
        let mut rows = cell.rows((y0 / steps).floor(), (y1 / steps).ceil());
        while !rows.is_empty() {
            if self.len >= QUEUED {
                self.flush((simd, cell, planes));
            }
            let (first, at) = (rows.start as u32, self.len..self.len + LANES);
            let offsets = f64x4::simd_from(simd, [0.0, 1.0, 2.0, 3.0]);
            let row_top = (offsets + (cell.top + f64::from(first))) * steps;
            let (top, bottom) = (row_top.max(y0), (row_top + steps).min(y1));
            let ends = [x0 + (top - y0) * slope, x0 + (bottom - y0) * slope];
            ends[0].min(ends[1]).store_slice(&mut self.lefts[at.clone()]);
            ends[0].max(ends[1]).store_slice(&mut self.rights[at.clone()]);
            ((bottom - top) * area_per_step).store_slice(&mut self.areas[at.clone()]);
            self.rows[at].copy_from_slice(&[first, first + 1, first + 2, first + 3]);
            self.len += rows.len().min(LANES);
            rows.start += LANES;
        }
    }

    /// Sweeps all that is queued.
    #[inline(always)]
    pub(super) fn flush<S: Simd>(&mut self, (simd, cell, planes): (S, &Cell, &mut Planes)) {
        let len = std::mem::take(&mut self.len);
        let (mut wide, mut wide_len) = ([0_u8; QUEUED + LANES], 0);
        for first in (0..len).step_by(LANES) {
            let load = |column: &[f64]| f64x4::from_slice(simd, &column[first..first + LANES]);
            let (left, right, signed) = (load(&self.lefts), load(&self.rights), load(&self.areas));
            let crossings = Crossing { left, right, full_area: signed.abs() };
            // Nearly every crossing lies within two columns, and so changes three.
            let x = left.floor().max(cell.left).min(cell.right - 3.0);
            let is_narrow = right.simd_lt(x + 2.0);
            let (one, two) =
                (crossings.areas(x).copysign(signed), crossings.areas(x + 1.0).copysign(signed));
            let zero = f64x4::splat(simd, 0.0);
            let if_narrow = |change: f64x4<S>| is_narrow.select(change, zero);
            // All are whole numbers that single precision holds exactly.
            let integers = |low: f64x4<S>, high: f64x4<S>| low.narrow(high).to_int::<i32x8<S>>();
            let columns_and_firsts = integers(x - cell.left, if_narrow(one)).to_array();
            let seconds_and_thirds =
                integers(if_narrow(two - one), if_narrow(signed - two)).to_array();
            let narrow_lanes = is_narrow.to_bitmask();
            for lane in 0..LANES.min(len - first) {
                let changes = [
                    columns_and_firsts[LANES + lane],
                    seconds_and_thirds[lane],
                    seconds_and_thirds[LANES + lane],
                ];
                let (row, column) = (self.rows[first + lane], columns_and_firsts[lane]);
                planes.add_changes(row as usize, column as usize, changes);
                wide[wide_len] = (first + lane) as u8;
                wide_len += usize::from(narrow_lanes >> lane & 1 == 0);
            }
        }
        for at in wide[..wide_len].iter().map(|&at| usize::from(at)) {
            let (left, right, signed) = (self.lefts[at], self.rights[at], self.areas[at]);
            let (row, sign) = (self.rows[at] as usize, if signed < 0.0 { -1 } else { 1 });
            Crossing { left, right, full_area: signed.abs() }.sweep(
                cell,
                #[inline(always)]
                |column, change| planes.add_changes(row, column, [sign * change as i32]),
            );
        }
    }
}
