//! Traces contour lines through a grid of heights, by marching squares.
//!
//! All levels are traced in one pass. Each side of a cell numbers the levels that cross it, so that a
//! cell links its crossings with no search.

use tilery_geo::Affine;
use tilery_vector::{GeometryType, PathKind, Point, Shapes};

use crate::RasterBuffer;

/// A height counts as on a level within this share of itself, so that rounding in `f32` draws no
/// lines across a lake at that very level.
const ROUNDING: f64 = 4e-7;
/// A ring that spans fewer cells than this is a summit that only touches its level.
const MIN_RING: f64 = 1e-3;
const NONE: u32 = u32::MAX;

/// Contour lines, with one feature for each level.
#[derive(Debug, Default)]
pub struct Contours {
    /// The lines of each level, lowest first.
    pub shapes: Shapes,
    /// Each feature's level, as a multiple of the interval.
    pub levels: Vec<i64>,
}

/// Where a level crosses a side of a cell.
struct Crossing {
    /// In pixels of the grid.
    point: Point,
    level: i64,
    /// The next crossing along the line.
    next: u32,
    has_previous: bool,
}

/// Heights in units of the interval, with NaN where there are none.
struct Grid {
    heights: Vec<f64>,
    width: usize,
}

impl Contours {
    /// Traces the first band of an image at each multiple of `interval`. Lines run between the centres of
    /// pixels that have data. `None` if they would have over `max_points` vertices.
    pub fn trace(
        image: &RasterBuffer,
        transform: &Affine,
        interval: f64,
        max_points: usize,
    ) -> Option<Self> {
        let grid = Grid::new(image, interval);
        let (firsts, mut crossings) = grid.crossings(max_points.min(NONE as usize))?;
        for corner in 0..grid.heights.len().saturating_sub(grid.width + 1) {
            if (corner + 1) % grid.width != 0 {
                grid.link_cell(corner, &firsts, &mut crossings);
            }
        }
        let (mut lines, mut contours) = (lines_of(&mut crossings), Self::default());
        lines.sort_by_key(|(level, _)| *level);
        for of_level in lines.chunk_by(|a, b| a.0 == b.0) {
            for (_, points) in of_level {
                let placed = points.iter().map(|&[x, y]| transform.apply(x, y).into());
                contours.shapes.push_path(PathKind::Line, placed);
            }
            contours.shapes.end_feature(GeometryType::MultiLineString);
            contours.levels.push(of_level[0].0);
        }
        Some(contours)
    }
}

impl Grid {
    fn new(image: &RasterBuffer, interval: f64) -> Self {
        let mut heights = vec![0.0; image.shape().pixels()];
        image.load_visible(0, 0, &mut heights);
        for height in &mut heights {
            let steps = (*height + height.abs() * ROUNDING) / interval;
            *height = if steps.is_finite() { steps.clamp(-1e15, 1e15) } else { f64::NAN };
        }
        Self { heights, width: image.shape().width as usize }
    }

    /// The heights at the ends of a side, if both are known. Side `2n` runs east from pixel `n`, and
    /// side `2n + 1` south.
    fn side(&self, side: usize) -> Option<[f64; 2]> {
        let (start, is_east) = (side / 2, side.is_multiple_of(2));
        let end = if is_east { start + 1 } else { start + self.width };
        let ends = [self.heights[start], *self.heights.get(end)?];
        let leaves_row = is_east && end.is_multiple_of(self.width);
        (!leaves_row && !ends[0].is_nan() && !ends[1].is_nan()).then_some(ends)
    }

    /// The index of each side's first crossing, and all crossings. Those of a side go upwards.
    fn crossings(&self, max_count: usize) -> Option<(Vec<u32>, Vec<Crossing>)> {
        let (mut firsts, mut crossings) = (vec![0; 2 * self.heights.len()], Vec::new());
        for (side, first) in firsts.iter_mut().enumerate() {
            *first = crossings.len() as u32;
            let Some([from, to]) = self.side(side) else { continue };
            let (low, high) = (from.min(to).floor() as i64, from.max(to).floor() as i64);
            if crossings.len() + (high - low) as usize > max_count {
                return None;
            }
            for level in low + 1..=high {
                let pixel = [side / 2 % self.width, side / 2 / self.width];
                let mut point = pixel.map(|index| index as f64 + 0.5);
                point[side % 2] += (level as f64 - from) / (to - from);
                crossings.push(Crossing { point, level, next: NONE, has_previous: false });
            }
        }
        Some((firsts, crossings))
    }

    /// Links the crossings of the cell whose north-west corner is a pixel.
    ///
    /// Going clockwise, a line enters where the ground rises through its level and leaves where it
    /// falls. The next cell goes along their common side the other way, so lines continue.
    fn link_cell(&self, corner: usize, firsts: &[u32], crossings: &mut [Crossing]) {
        let corners = [corner, corner + 1, corner + self.width + 1, corner + self.width];
        let heights = corners.map(|pixel| self.heights[pixel]);
        let centre = heights.iter().sum::<f64>() / 4.0;
        if centre.is_nan() {
            return;
        }
        let floors = heights.map(|height| height.floor() as i64);
        let sides = [2 * corners[0], 2 * corners[1] + 1, 2 * corners[3], 2 * corners[0] + 1];
        let ends = |side: usize| (floors[side % 4], floors[(side + 1) % 4]);
        let index = |side: usize, level: i64| {
            let (from, to) = ends(side);
            firsts[sides[side % 4]] as usize + (level - from.min(to) - 1) as usize
        };
        for entry in 0..4 {
            let (from, to) = ends(entry);
            for level in from + 1..=to {
                // At a saddle two sides fall, and the centre decides which corners are joined.
                let turns = if centre < level as f64 { [1, 2, 3] } else { [3, 2, 1] };
                let falls = |side: &usize| ends(*side).0 >= level && ends(*side).1 < level;
                let Some(exit) = turns.map(|turn| entry + turn).into_iter().find(falls) else {
                    continue;
                };
                crossings[index(entry, level)].next = index(exit, level) as u32;
                crossings[index(exit, level)].has_previous = true;
            }
        }
    }
}

/// Follows the links: first the lines that have ends, and then the rings that are left.
fn lines_of(crossings: &mut [Crossing]) -> Vec<(i64, Vec<Point>)> {
    let mut lines = Vec::new();
    for is_ring in [false, true] {
        for start in 0..crossings.len() {
            if crossings[start].next == NONE || crossings[start].has_previous != is_ring {
                continue;
            }
            let (mut points, mut at) = (Vec::new(), start as u32);
            while let Some(crossing) = crossings.get_mut(at as usize) {
                points.push(crossing.point);
                at = std::mem::replace(&mut crossing.next, NONE);
            }
            let [x, y] = points[0];
            let is_away = |point: &Point| (point[0] - x).abs().max((point[1] - y).abs()) > MIN_RING;
            if !is_ring || points.iter().any(is_away) {
                points.dedup();
                lines.push((crossings[start].level, points));
            }
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use tilery_decode::SampleType;

    use super::*;
    use crate::RasterShape;

    fn trace<const N: usize>(rows: &[[f64; N]], max_points: usize) -> Option<Contours> {
        let shape = RasterShape::new((N as u32, rows.len() as u32), 1, SampleType::F64);
        let mut image = RasterBuffer::new(shape);
        image.parts_mut::<f64>().0.copy_from_slice(rows.as_flattened());
        image.parts_mut::<f64>().1.fill(255);
        let transform = Affine { a: 1.0, b: 0.0, c: 0.0, d: 0.0, e: 1.0, f: 0.0 };
        Contours::trace(&image, &transform, 10.0, max_points)
    }

    #[test]
    fn a_summit_has_a_closed_ring_at_each_level_that_it_rises_above() {
        let summit = [[1.0; 3], [1.0, 30.0, 1.0], [1.0; 3]];
        let contours = trace(&summit, 12).unwrap();
        assert_eq!(contours.levels, [1, 2]);
        for (_, ring) in contours.shapes.paths(0).chain(contours.shapes.paths(1)) {
            assert_eq!((ring.len(), ring[0]), (5, ring[4]));
        }
        assert!(trace(&summit, 11).is_none());
    }

    #[test]
    fn the_centre_of_a_saddle_decides_which_corners_are_joined() {
        for (low, cuts_off_high_corners) in [(0.5, true), (9.0, false)] {
            let contours = trace(&[[15.0, low], [low, 15.0]], 4).unwrap();
            let near_high = |(_, line): (_, &[Point])| {
                let ([x, y], [u, v]) = (line[0], line[1]);
                (x + u - 2.0) * (y + v - 2.0) > 0.0
            };
            let found: Vec<_> = contours.shapes.paths(0).map(near_high).collect();
            assert_eq!(found, [cuts_off_high_corners; 2]);
        }
    }
}
