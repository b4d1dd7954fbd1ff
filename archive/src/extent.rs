//! The zooms and the bounding box of the tiles that an archive really holds.

use std::collections::BTreeMap;
use std::f64::consts::PI;

use crate::{About, TileCoord};

/// Readers refuse bounds with no area, so a single point's get sides of this many degrees.
const MIN_SIDE: f64 = 1e-5;

/// For each zoom, the first column and row, and those just past the last.
#[derive(Debug, Default)]
pub(crate) struct Extent(BTreeMap<u8, [[u64; 2]; 2]>);

impl Extent {
    pub(crate) fn add(&mut self, TileCoord { z, x, y }: TileCoord) {
        let start = [x, y].map(u64::from);
        let [first, end] = self.0.entry(z).or_insert([start; 2]);
        for axis in 0..2 {
            first[axis] = first[axis].min(start[axis]);
            end[axis] = end[axis].max(start[axis] + 1);
        }
    }

    /// Narrows the metadata's zooms and bounds to these tiles, if there are any.
    pub(crate) fn narrow(&self, about: &About) -> About {
        let (Some(&first), Some(&last)) = (self.0.keys().next(), self.0.keys().last()) else {
            return about.clone();
        };
        let (requested, stored) = (about.plain_bounds(), self.bounds(last));
        let overlap = |low: usize, high: usize| {
            let (start, end) = (requested[low].max(stored[low]), requested[high].min(stored[high]));
            if start > end {
                (stored[low], stored[high])
            } else if end - start < MIN_SIDE {
                ((start - MIN_SIDE).max(stored[low]), (end + MIN_SIDE).min(stored[high]))
            } else {
                (start, end)
            }
        };
        let ((mut west, mut east), (south, north)) = (overlap(0, 2), overlap(1, 3));
        // Bounds across the antimeridian are kept, so that their centre stays right.
        if about.bounds[0] > about.bounds[2] && east - west >= 360.0 {
            (west, east) = (about.bounds[0], about.bounds[2]);
        }
        About { zooms: [first, last], bounds: [west, south, east, north], ..about.clone() }
    }

    /// The bounds of the tiles at `max_zoom`, widened to any coarser tile that lies wholly beyond them.
    fn bounds(&self, max_zoom: u8) -> [f64; 4] {
        let [mut start, mut end] = self.0[&max_zoom];
        for (zoom, [first, past]) in self.0.iter().rev() {
            let shift = max_zoom - zoom;
            for axis in 0..2 {
                if (first[axis] + 1) << shift <= start[axis] {
                    start[axis] = first[axis] << shift;
                }
                if (past[axis] - 1) << shift >= end[axis] {
                    end[axis] = past[axis] << shift;
                }
            }
        }
        let share = |index: u64| index as f64 / f64::from(max_zoom).exp2();
        let lon = |column| share(column) * 360.0 - 180.0;
        let lat = |row| (PI * (1.0 - 2.0 * share(row))).sinh().atan().to_degrees();
        [lon(start[0]), lat(end[1]), lon(end[0]), lat(start[1])]
    }
}
