//! The pixels of an image, and marks that stand for features too small to need their outlines.

use tilery_geo::{Bounds, Crs};

use crate::plane::{bounds_of, doubled_area, edges};
use crate::{PathKind, Point, Shapes};

/// An image shows at most this many copies of the world to either side of the central one.
const MAX_COPIES: f64 = 4.0;
/// Up to this many features are drawn one by one in a tile. A larger image may have more.
const EXACT_FEATURES: [usize; 2] = [100_000, 1_000_000];

/// The kind of a feature's geometry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[expect(missing_docs, reason = "they are the kinds of geometry")]
pub enum Dimension {
    Points,
    Lines,
    Polygons,
}

impl Dimension {
    /// The kind of all a feature's paths. `None` if they differ, or if one is a line or ring with no edge.
    pub fn of(shapes: &Shapes, feature: usize) -> Option<Self> {
        let mut kinds = shapes.paths(feature).map(|(kind, points)| match kind {
            PathKind::Points => Some(Self::Points),
            _ if points.len() < 2 => None,
            PathKind::Line => Some(Self::Lines),
            PathKind::Shell | PathKind::Hole => Some(Self::Polygons),
        });
        kinds.next()?.filter(|&first| kinds.all(|other| other == Some(first)))
    }
}

/// The area of a feature's polygons, or else the length of its lines.
pub(crate) fn area_or_length(shapes: &Shapes, feature: usize) -> f64 {
    let of_path = |(kind, points): (PathKind, &[Point])| match kind {
        PathKind::Points => 0.0,
        PathKind::Line => edges(points).map(|(a, b)| (b[0] - a[0]).hypot(b[1] - a[1])).sum(),
        PathKind::Shell => doubled_area(points).abs() / 2.0,
        PathKind::Hole => -doubled_area(points).abs() / 2.0,
    };
    shapes.paths(feature).map(of_path).sum::<f64>().max(0.0)
}

/// One or more small features of one kind at one point of an image.
#[derive(Clone, Copy, Debug)]
pub struct Mark {
    /// The column and row, counted from the image's top left corner.
    pub pixel: [f32; 2],
    /// The number of features.
    pub count: u32,
    /// The position in the layer of the last feature, which is drawn on top.
    pub position: u64,
    /// The total area of polygons or length of lines, in pixels.
    pub size: f32,
    /// The kind of geometry.
    pub dimension: Dimension,
}

impl Mark {
    /// A drawn feature may become a mark if it is at most this many pixels across.
    pub const MAX_PIXELS: f64 = 2.0;
    /// Drawn marks are merged in cells, of which a pixel has this many along each side.
    pub const CELLS_PER_PIXEL: f32 = 2.0;

    /// The column and row of the cell that the mark is merged in.
    #[inline]
    pub fn cell(&self) -> [i32; 2] {
        self.pixel.map(|pixel| (pixel * Self::CELLS_PER_PIXEL).floor() as i32)
    }
}

/// What an image does with features, which decides what may become a [`Mark`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MarkUse {
    /// They are drawn. In a crowded image, any small feature may be a mark.
    Drawing,
    /// They are burned. A mark's features are certain to burn its pixel and no other.
    Burning {
        /// Whether a polygon also burns the pixels that its outline touches.
        all_touched: bool,
    },
}

/// The pixel grid of an image that features are read for.
#[derive(Clone, Debug)]
pub struct ImageWindow {
    /// The image's CRS.
    pub crs: Crs,
    /// The image's north-west corner.
    pub origin: (f64, f64),
    /// A pixel's width and height.
    pub pixel: (f64, f64),
    /// The image's width and height in pixels.
    pub size: (u32, u32),
    /// How many pixels beyond its geometry a feature may show.
    pub margin: f64,
    /// How many pixels an outline may move by simplifying.
    pub tolerance: f64,
    /// Whether features are drawn or burned.
    pub mark_use: MarkUse,
    /// Whether one mark may stand for several features, of which only the last one's attribute counts.
    pub may_merge: bool,
}

impl ImageWindow {
    /// The number of features beyond which a drawn image is crowded, and is made from marks.
    pub fn max_exact_features(&self) -> usize {
        (self.size.0 as usize * self.size.1 as usize).clamp(EXACT_FEATURES[0], EXACT_FEATURES[1])
    }

    /// A point's column and row.
    #[inline]
    pub fn to_pixel(&self, [x, y]: Point) -> Point {
        [(x - self.origin.0) / self.pixel.0, (self.origin.1 - y) / self.pixel.1]
    }

    /// The point at a column and row.
    #[inline]
    pub fn to_point(&self, [column, row]: Point) -> Point {
        [self.origin.0 + column * self.pixel.0, self.origin.1 - row * self.pixel.1]
    }

    /// The offsets in columns of the world copies in which a rectangle of pixels may show.
    pub(crate) fn copies(&self, [left, top]: Point, [right, bottom]: Point) -> Vec<f64> {
        let (width, height) = (f64::from(self.size.0), f64::from(self.size.1));
        if bottom < -self.margin || top > height + self.margin {
            return Vec::new();
        }
        let Some(world) = self.crs.period() else {
            let shows = right >= -self.margin && left <= width + self.margin;
            return Vec::from_iter(shows.then_some(0.0));
        };
        let period = world / self.pixel.0;
        let central = ((self.origin.0 + width / 2.0 * self.pixel.0) / world).round();
        let first = ((-self.margin - right) / period).ceil().max(central - MAX_COPIES);
        let last = ((width + self.margin - left) / period).floor().min(central + MAX_COPIES);
        (first as i64..=last as i64).map(|copy| copy as f64 * period).collect()
    }

    /// The mark for drawing a feature that is in the image's CRS, if the feature is small enough.
    pub fn mark_of(&self, shapes: &Shapes, feature: usize, position: u64) -> Option<Mark> {
        let dimension = Dimension::of(shapes, feature)?;
        let bounds @ Bounds { west, south, east, north } =
            bounds_of(&shapes.points()[shapes.point_span(feature..feature + 1)]);
        let side = ((east - west) / self.pixel.0).max((north - south) / self.pixel.1);
        let pixel_area = self.pixel.0 * self.pixel.1;
        let unit = if dimension == Dimension::Polygons { pixel_area } else { pixel_area.sqrt() };
        (side <= Mark::MAX_PIXELS).then(|| Mark {
            pixel: self.drawn_pixel(self.to_pixel(bounds.centre().into())),
            count: 1,
            position,
            size: (area_or_length(shapes, feature) / unit) as f32,
            dimension,
        })
    }

    /// A column and row on the first copy of the world that may show. Drawing repeats it on the others.
    #[inline]
    pub(crate) fn drawn_pixel(&self, [column, row]: Point) -> [f32; 2] {
        let first = -self.margin - Mark::MAX_PIXELS;
        let column = match self.crs.period().map(|world| world / self.pixel.0) {
            Some(period) if !(first..first + period).contains(&column) => {
                (column - first).rem_euclid(period) + first
            }
            _ => column,
        };
        [column as f32, row as f32]
    }
}
