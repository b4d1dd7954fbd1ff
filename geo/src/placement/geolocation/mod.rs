//! Grids that arrays of coordinates place: uneven axes, rotated poles and curvilinear grids.

mod axis;
mod curvilinear;
mod rotation;

pub use self::axis::GridAxis;
use self::curvilinear::Curvilinear;
pub use self::rotation::RotatedPole;
use crate::plane::wrap;
use crate::{Affine, Bounds};

type Point = (f64, f64);

/// Longitudes that leave no wider gap than this many degrees go round the globe.
const MAX_CLOSED_GAP: usize = 15;
/// Enough halvings to get from a line across the world to a pixel of a few centimetres.
const MAX_HALVINGS: u32 = 30;

/// The two axes of a rectilinear grid.
#[derive(Debug, Clone)]
pub struct GridAxes {
    /// The eastings or longitudes, along the image's rows.
    pub x: GridAxis,
    /// The northings or latitudes, down its columns.
    pub y: GridAxis,
    /// The pole, if the axes are rotated longitudes and latitudes.
    pub pole: Option<RotatedPole>,
}

impl GridAxes {
    /// The geotransform, if one places the grid.
    pub(super) fn as_affine(&self) -> Option<Affine> {
        let ((c, a), (f, e)) = self.x.as_even().zip(self.y.as_even())?;
        self.pole.is_none().then_some(Affine { a, b: 0.0, c, d: 0.0, e, f })
    }

    /// The image's width and height.
    pub(super) fn size(&self) -> (u32, u32) {
        (self.x.cells(), self.y.cells())
    }

    fn pixel(&self, point: Point) -> Point {
        let (x, y) = self.pole.map_or(point, |pole| {
            let ((lon, lat), (west, east)) = (pole.rotate(point), self.x.range());
            (wrap(lon, west.midpoint(east), 360.0), lat)
        });
        (self.x.position(x), self.y.position(y))
    }

    fn coordinates(&self, (column, row): Point) -> Point {
        let point = (self.x.coordinate(column), self.y.coordinate(row));
        self.pole.map_or(point, |pole| pole.unrotate(point))
    }
}

#[derive(Debug)]
enum Grid {
    Rectilinear(GridAxes),
    Curvilinear(Curvilinear),
}

/// A mapping between pixels and a CRS that arrays of coordinates give.
#[derive(Debug)]
pub(super) struct Geolocation {
    grid: Grid,
    /// The bounding box in the CRS. Its longitudes may pass 180 degrees.
    pub(super) bounds: Bounds,
    /// Whether pixel positions vary without a jump throughout `bounds`, which tracing a path needs.
    pub(super) is_continuous: bool,
}

impl Geolocation {
    pub(super) fn of_axes(axes: GridAxes) -> Option<Self> {
        let ((west, east), (south, north), size) = (axes.x.range(), axes.y.range(), axes.size());
        let (is_continuous, pole) = (!axes.x.is_rolled(), axes.pole);
        let bounds = Bounds { west, south, east, north };
        let mut located = Self { grid: Grid::Rectilinear(axes), bounds, is_continuous };
        let Some(pole) = pole else { return Some(located) };
        located.bounds = located.degrees_around(outline(size), size)?;
        // Rotated longitudes jump on the far side of the globe, between the rotated poles.
        let far = west.midpoint(east) + 180.0;
        let is_within = |lat: i32| {
            let ((lon, lat), all) = (pole.unrotate((far, lat.into())), located.bounds);
            (all.south..=all.north).contains(&lat) && wrap(lon, all.west + 180.0, 360.0) <= all.east
        };
        located.is_continuous &= !(-90..=90).any(is_within);
        Some(located)
    }

    pub(super) fn of_cells(degrees: impl Iterator<Item = Point>, size: (u32, u32)) -> Option<Self> {
        let cells = Curvilinear::new(degrees, size)?;
        let (is_continuous, has_holes) = (cells.is_nearly_affine(), cells.has_holes());
        let mut located =
            Self { grid: Grid::Curvilinear(cells), bounds: Bounds::INFINITE, is_continuous };
        let corners = (0..=size.1).flat_map(|y| (0..=size.0).map(move |x| (x.into(), y.into())));
        located.bounds = if has_holes {
            located.degrees_around(corners, size)
        } else {
            located.degrees_around(outline(size), size)
        }?;
        Some(located)
    }

    /// Whether columns follow the CRS's x alone, and rows its y.
    pub(super) fn follows_axes(&self) -> bool {
        matches!(self.grid, Grid::Rectilinear(GridAxes { pole: None, .. }))
    }

    /// The narrowest bounding box in degrees of some pixel positions, and of a pole within the image.
    fn degrees_around(
        &self,
        pixels: impl Iterator<Item = Point>,
        size: (u32, u32),
    ) -> Option<Bounds> {
        let points = pixels.map(|pixel| self.unwrapped(pixel));
        let points: Vec<_> = points.filter(|(lon, lat)| (lon + lat).is_finite()).collect();
        let mut is_used = [false; 360];
        points.iter().for_each(|(lon, _)| is_used[(lon + 360.0) as usize % 360] = true);
        let gap_from =
            |start: usize| (0..360).take_while(|at| !is_used[(start + at) % 360]).count();
        let (gap, start) = (0..360).map(|start| (gap_from(start), start)).max()?;
        let middle = wrap(start as f64 + gap as f64 / 2.0 + 180.0, 0.0, 360.0);
        let mut bounds =
            Bounds::around(points.iter().map(|&(lon, lat)| (wrap(lon, middle, 360.0), lat)))?;
        let mut encircles = gap <= MAX_CLOSED_GAP;
        for pole in [-90.0, 90.0] {
            let (column, row) = self.pixel((0.0, pole));
            let is_near = |at: f64, side: u32| (-0.5..=f64::from(side) + 0.5).contains(&at);
            if is_near(column, size.0) && is_near(row, size.1) {
                (bounds, encircles) = (bounds.union(&Bounds::point((middle, pole))), true);
            }
        }
        Some(if encircles { Bounds { west: -180.0, east: 180.0, ..bounds } } else { bounds })
    }

    /// The pixel position at coordinates. It may be outside the image, or else NaN there.
    pub(super) fn pixel(&self, point: Point) -> Point {
        match &self.grid {
            Grid::Rectilinear(axes) => axes.pixel(point),
            Grid::Curvilinear(cells) => cells.pixel(point).unwrap_or((f64::NAN, f64::NAN)),
        }
    }

    fn unwrapped(&self, pixel: Point) -> Point {
        match &self.grid {
            Grid::Rectilinear(axes) => axes.coordinates(pixel),
            Grid::Curvilinear(cells) => cells.degrees(pixel),
        }
    }

    /// The coordinates of a pixel position, or NaN where the grid has none.
    pub(super) fn coordinates(&self, pixel: Point) -> Point {
        let (x, y) = self.unwrapped(pixel);
        (if self.follows_axes() { x } else { wrap(x, self.bounds.centre().0, 360.0) }, y)
    }

    /// The pixel position of the nearest point within the bounds. A ring that is moved so still
    /// encloses the same cells.
    pub(super) fn clamped_pixel(&self, (x, y): Point) -> Point {
        let Bounds { west, south, east, north } = self.bounds;
        let point = (x.max(west).min(east), y.max(south).min(north));
        match &self.grid {
            Grid::Rectilinear(axes) => axes.pixel(point),
            Grid::Curvilinear(cells) => cells.extended_pixel(point).unwrap_or((-1.0, -1.0)),
        }
    }

    /// Appends the pixels that a straight line in the CRS passes between its ends.
    pub(super) fn trace(&self, from: Point, to: Point, halvings: u32, pixels: &mut Vec<Point>) {
        /// The longest step, in pixels. Lines bend where they pass from one cell to the next.
        const STEP: f64 = 0.25;
        let (a, b, all) = (self.clamped_pixel(from), self.clamped_pixel(to), &self.bounds);
        let line = Bounds::point(from).union(&Bounds::point(to));
        let is_apart = line.east <= all.west
            || line.west >= all.east
            || line.north <= all.south
            || line.south >= all.north;
        // The ends of a line round a pole are one pixel.
        let is_long = 4.0 * (line.east - line.west) > all.east - all.west
            && (!is_apart || (line.east > all.west && line.west < all.east));
        if halvings < MAX_HALVINGS && (is_long || (a.0 - b.0).hypot(a.1 - b.1) > STEP) {
            let middle = (from.0.midpoint(to.0), from.1.midpoint(to.1));
            self.trace(from, middle, halvings + 1, pixels);
            pixels.push(self.clamped_pixel(middle));
            self.trace(middle, to, halvings + 1, pixels);
        }
    }
}

/// Pixel positions all round an image, half a pixel apart.
fn outline((width, height): (u32, u32)) -> impl Iterator<Item = Point> {
    let halves = |side: u32| (0..=2 * u64::from(side)).map(|half| half as f64 / 2.0);
    let across = halves(width).flat_map(move |x| [(x, 0.0), (x, height.into())]);
    across.chain(halves(height).flat_map(move |y| [(0.0, y), (width.into(), y)]))
}
