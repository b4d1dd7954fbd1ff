//! The small features in one cell of a crowded image, which are drawn as one shape.

use tilery_render::Rgba;
use tilery_vector::{Dimension, GeometryType, ImageWindow, Mark, PathKind, Shapes};

/// Sizes are summed in this many parts of a pixel.
const SIZE_UNITS: f64 = (1_u64 << 32) as f64;
/// A cell's polygons become up to this many squares, whose outlines darken as theirs would.
const MAX_SQUARES: u32 = 3;

/// The small features of one kind in one cell.
#[derive(Clone, Copy)]
pub(crate) struct Cell<T> {
    /// The feature that stands for them all, and how it is drawn.
    pub(crate) top: Mark,
    pub(crate) look: T,
    pub(super) count: u32,
    size: u64,
}

impl<T> Cell<T> {
    /// Whether a mark is near enough to an image to show in it.
    pub(crate) fn shows(mark: &Mark, window: &ImageWindow) -> bool {
        let reach = (window.margin + Mark::MAX_PIXELS) as f32;
        let is_near = |at: f32, side: u32| (-reach..side as f32 + reach).contains(&at);
        is_near(mark.pixel[0], window.size.0) && is_near(mark.pixel[1], window.size.1)
    }

    /// The cell of a mark, which is yet to be added.
    pub(crate) fn new(top: &Mark, look: T) -> Self {
        Self { top: *top, look, count: 0, size: 0 }
    }

    /// Adds a mark's features to the totals.
    pub(crate) fn add(&mut self, mark: &Mark) {
        self.count = self.count.saturating_add(mark.count);
        self.size = self.size.saturating_add((f64::from(mark.size) * SIZE_UNITS) as u64);
    }

    /// The colour of the cell's points or lines, one over another. Polygons add up by their area.
    pub(crate) fn stacked(&self, [red, green, blue, alpha]: Rgba) -> Rgba {
        if self.top.dimension == Dimension::Polygons {
            return [red, green, blue, alpha];
        }
        let clear = (1.0 - f64::from(alpha) / 255.0).powi(self.count.min(1 << 16) as i32);
        [red, green, blue, (255.0 * (1.0 - clear)).round() as u8]
    }

    /// Adds the features that stand for the cell's.
    pub(crate) fn push_shapes(&self, window: &ImageWindow, darkens: bool, shapes: &mut Shapes) {
        // Features that overlap cover no more than the pixel, unless one alone does.
        let size = (self.size as f64 / SIZE_UNITS)
            .min(f64::from(self.top.size / self.top.count as f32).max(1.0));
        let [x, y] = self.top.pixel.map(f64::from);
        let mut push = |kind, geometry_type, pixels: &[[f64; 2]]| {
            shapes.push_path(kind, pixels.iter().map(|&pixel| window.to_point(pixel)));
            shapes.end_feature(geometry_type);
        };
        match self.top.dimension {
            Dimension::Points => push(PathKind::Points, GeometryType::Point, &[[x, y]]),
            Dimension::Lines => {
                let half = size.clamp(1e-3, Mark::MAX_PIXELS) / 2.0;
                push(PathKind::Line, GeometryType::LineString, &[[x - half, y], [x + half, y]]);
            }
            Dimension::Polygons => {
                let squares = if darkens { (1 + self.count.ilog2()).min(MAX_SQUARES) } else { 1 };
                let half = (size / f64::from(squares)).sqrt().max(1e-4) / 2.0;
                let (left, top, right, bottom) = (x - half, y - half, x + half, y + half);
                for _ in 0..squares {
                    let ring = [[left, top], [left, bottom], [right, bottom], [right, top]];
                    push(PathKind::Shell, GeometryType::Polygon, &ring);
                }
            }
        }
    }
}
