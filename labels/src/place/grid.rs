//! The cells in which the labels of one zoom are placed.

use tilery_geo::Bounds;
use tilery_vector::Point;

/// The size of a pixel is rounded to this many steps in a doubling, so that a window at a zoom's scale has
/// that zoom's labels although its bounding box is rounded.
const SCALE_STEPS: f64 = 128.0;
/// The pixels that a label may reach from its anchor, if its text is no larger than `SMALL_TEXT`.
const REACH: f64 = 256.0;
const SMALL_TEXT: f64 = 24.0;
const MAX_REACH: f64 = 1024.0;
/// A world that is narrower than this many pixels has no labels.
const MIN_WORLD: f64 = 128.0;
/// Beyond this many pixels from the origin, coordinates are too coarse to draw.
const MAX_COORDINATE: f64 = (1_u64 << 46) as f64;

/// A cell's column, counted eastwards, and its row, counted northwards.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Cell(i64, i64);

/// Cells that are about twice as wide as a label may reach. A whole number of them goes round the world.
#[derive(Clone, Copy, Debug)]
pub struct LabelGrid {
    /// A pixel's width and height in the CRS.
    pixel: [f64; 2],
    /// A cell's width and height in the CRS.
    side: [f64; 2],
    reach: f64,
    /// The world's width in the CRS and in cells, if it repeats.
    world: Option<(f64, i64)>,
}

impl LabelGrid {
    /// The grid for pixels of a size, in a CRS that may repeat along x, and for text of up to `max_size`
    /// pixels. `None` at a scale that can have no labels within `bounds`.
    pub fn new(
        pixel: (f64, f64),
        period: Option<f64>,
        max_size: f32,
        bounds: &Bounds,
    ) -> Option<Self> {
        let pixel = [pixel.0, pixel.1]
            .map(|size| ((size.log2() * SCALE_STEPS).round() / SCALE_STEPS).exp2());
        let reach = Self::reach_of(max_size);
        let mut side = pixel.map(|size| 2.0 * reach * size);
        // With a power of two, cells line up with the tiles of the usual grids, and a tile needs the fewest.
        let columns = |period: f64| (period / side[0]).log2().round().max(0.0).exp2() as i64;
        let world = period.map(|period| (period, columns(period)));
        if let Some((period, columns)) = world {
            let width = period / columns as f64;
            side = [width, side[1] * (width / side[0]).max(0.5)];
        }
        let far =
            [bounds.west.abs().max(bounds.east.abs()), bounds.south.abs().max(bounds.north.abs())];
        let is_drawable = (0..2).all(|axis| far[axis] / pixel[axis] < MAX_COORDINATE)
            && period.is_none_or(|period| period / pixel[0] >= MIN_WORLD);
        is_drawable.then_some(Self { pixel, side, reach, world })
    }

    /// How many pixels from its anchor a label may reach, if text is up to `max_size` pixels.
    pub fn reach_of(max_size: f32) -> f64 {
        (REACH * (f64::from(max_size) / SMALL_TEXT).ceil()).clamp(REACH, MAX_REACH)
    }

    /// Numbers that tell the grid from others in its CRS.
    pub fn key(&self) -> [f64; 3] {
        [self.pixel[0], self.pixel[1], self.reach]
    }

    /// The x of the first column's west side.
    fn west(&self) -> f64 {
        self.world.map_or(0.0, |(period, _)| -period / 2.0)
    }

    /// A column within the world, and the distance to the copy of the world that `column` is in.
    fn wrapped(&self, column: i64) -> (i64, f64) {
        self.world.map_or((column, 0.0), |(period, columns)| {
            (column.rem_euclid(columns), column.div_euclid(columns) as f64 * period)
        })
    }

    fn column_and_row(&self, [x, y]: Point) -> [i64; 2] {
        [(x - self.west()) / self.side[0], y / self.side[1]].map(|cells| cells.floor() as i64)
    }

    /// The cells whose labels may reach `bounds`, each with the distance along x to the copy of the
    /// world in which they do.
    pub fn cells_reaching(&self, bounds: &Bounds) -> Vec<(Cell, f64)> {
        let near = self.within_reach(bounds);
        let [left, bottom] = self.column_and_row([near.west, near.south]);
        let [right, top] = self.column_and_row([near.east, near.north]);
        let columns = (left..=right).map(|column| self.wrapped(column));
        columns
            .flat_map(|(column, shift)| (bottom..=top).map(move |row| (Cell(column, row), shift)))
            .collect()
    }

    /// A cell's bounding box.
    pub fn bounds(&self, Cell(column, row): Cell) -> Bounds {
        let (west, south) = (self.west() + column as f64 * self.side[0], row as f64 * self.side[1]);
        Bounds { west, south, east: west + self.side[0], north: south + self.side[1] }
    }

    /// A bounding box with a margin of some pixels.
    pub fn padded(&self, bounds: &Bounds, pixels: f64) -> Bounds {
        bounds.padded(pixels * self.pixel[0], pixels * self.pixel[1])
    }

    /// Where the anchors lie of the labels that may reach `bounds`. The margin stays short of half a
    /// cell, so that rounding brings in no more cells.
    pub(super) fn within_reach(&self, bounds: &Bounds) -> Bounds {
        self.padded(bounds, self.reach * 0.99)
    }

    /// The pixels from its anchor within which all of a label lies.
    pub(super) fn reach(&self) -> f32 {
        (self.reach * 0.97) as f32
    }

    pub(super) fn pixel(&self) -> [f64; 2] {
        self.pixel
    }

    pub(super) fn period(&self) -> Option<f64> {
        self.world.map(|(period, _)| period)
    }

    /// A point moved into the first copy of the world, if it then lies in `cell`.
    pub(super) fn in_cell(&self, cell: Cell, point: Point) -> Option<Point> {
        let [column, row] = self.column_and_row(point);
        let (column, shift) = self.wrapped(column);
        (Cell(column, row) == cell).then_some([point[0] - shift, point[1]])
    }

    /// The pixels to the right and down from one point to another.
    pub(super) fn offset(&self, from: Point, to: Point) -> Point {
        [(to[0] - from[0]) / self.pixel[0], (from[1] - to[1]) / self.pixel[1]]
    }

    /// The bounding box of a rectangle of pixels around a point, with room for rounding.
    pub(super) fn around(&self, [x, y]: Point, rectangle: [f32; 4]) -> Bounds {
        let ([left, top, right, bottom], [width, height]) = (rectangle.map(f64::from), self.pixel);
        let (west, east) = (x + left * width, x + right * width);
        let bounds = Bounds { west, south: y - bottom * height, east, north: y - top * height };
        self.padded(&bounds, 1.0 + self.reach / SCALE_STEPS / 2.0)
    }
}
