//! Groups a mosaic's files by the pixel grid that they share, and covers a grid with windows.

use std::collections::{BTreeMap, BTreeSet};

use tilery_geo::{Affine, Bounds, Crs, Placement, ground_metres};

use super::pixel_geometry::PixelSpace;
use crate::Error;
use crate::source::RasterSource;
use crate::tile::Viewport;

/// A file is on a grid if its corners are within this many pixels of the grid's nodes.
const TOLERANCE: f64 = 0.01;
/// A file is compared with this many of the latest grids, so that grouping takes linear time.
const RECENT_GRIDS: usize = 64;
/// Pixel sizes within this ratio count as one resolution, as in neighbouring UTM zones.
const SAME_RESOLUTION: f64 = 1.05;
const MAX_WINDOWS: i64 = 1 << 22;

/// Left, top, right and bottom, in a grid's pixels.
pub(super) type PixelRect = [i64; 4];

/// An unbounded pixel grid, and the files of a layer that are aligned with it.
#[derive(Clone, Debug)]
pub(super) struct PixelGrid {
    pub(super) crs: Crs,
    /// From pixel coordinates to the CRS.
    pub(super) transform: Affine,
    /// The placement of the grid's files, if no affine transform gives that. `transform` is then only the nearest.
    curved: Option<Placement>,
    /// The side, in metres, of a square with the area of a pixel of the first file.
    pub(super) resolution: f64,
    /// Each file's index in the layer and the pixels that it covers, highest priority first.
    pub(super) files: Vec<(usize, PixelRect)>,
    /// The bounding rectangle of all the files.
    span: PixelRect,
}

/// A rectangle of a pixel grid.
#[derive(Clone, Debug)]
pub(super) struct GridWindow {
    rect: PixelRect,
    /// The files under the window, as in [`PixelGrid::files`].
    pub(super) files: Vec<(usize, PixelRect)>,
}

impl GridWindow {
    pub(super) fn corner(&self) -> (i64, i64) {
        (self.rect[0], self.rect[1])
    }

    pub(super) fn size(&self) -> (u32, u32) {
        ((self.rect[2] - self.rect[0]) as u32, (self.rect[3] - self.rect[1]) as u32)
    }

    /// Whether each pixel, row by row, lies on one of the window's files.
    pub(super) fn covered(&self) -> Vec<bool> {
        let ((x, y), (width, height)) = (self.corner(), self.size());
        let mut covered = vec![false; width as usize * height as usize];
        for [left, top, right, bottom] in self.files.iter().map(|(_, rect)| self.clip(*rect)) {
            for start in (top..bottom).map(|row| (row - y) * i64::from(width) - x) {
                covered[(start + left) as usize..(start + right) as usize].fill(true);
            }
        }
        covered
    }

    /// The part of a rectangle that lies in the window.
    pub(super) fn clip(&self, rect: PixelRect) -> PixelRect {
        intersection(self.rect, rect)
    }
}

impl PixelGrid {
    /// Groups some of a layer's files into pixel grids, the finest first.
    pub(super) fn group(rasters: &RasterSource, files: impl Iterator<Item = usize>) -> Vec<Self> {
        let mut grids = Vec::<Self>::new();
        for index in files {
            let Some(placed) = rasters.scenes[index].placed() else { continue };
            let placement = &placed.placement;
            let mut recent = grids.iter_mut().rev().take(RECENT_GRIDS);
            match recent.find_map(|grid| Some((grid.exact_rect(placement)?, grid))) {
                Some((rect, grid)) => grid.add(index, rect),
                None => grids.push(Self::of_file(index, placement)),
            }
        }
        // Among grids of one resolution, that of the file with the highest priority comes first.
        grids.sort_by(|a, b| a.resolution.total_cmp(&b.resolution));
        let mut resolution = 0.0;
        for grid in &mut grids {
            if grid.resolution > resolution * SAME_RESOLUTION {
                resolution = grid.resolution;
            }
            grid.resolution = resolution;
        }
        grids.sort_by(|a, b| {
            a.resolution.total_cmp(&b.resolution).then(a.files[0].cmp(&b.files[0]))
        });
        grids
    }

    fn of_file(index: usize, placement: &Placement) -> Self {
        let (crs, transform, (width, height)) =
            (placement.crs().clone(), placement.transform(), placement.size());
        let (x, y) = transform.apply(f64::from(width) / 2.0, f64::from(height) / 2.0);
        let side = |dx, dy| ground_metres(&crs, x, y, dx, dy);
        let sides = side(transform.a, transform.d).zip(side(transform.b, transform.e));
        let area = sides.map(|(across, down)| across * down).filter(|area| area.is_normal());
        let (resolution, span) =
            (area.unwrap_or(transform.pixel_area()).sqrt(), [0, 0, width.into(), height.into()]);
        let curved = placement.is_curved().then(|| placement.clone());
        Self { crs, transform, curved, resolution, files: vec![(index, span)], span }
    }

    fn add(&mut self, index: usize, rect: PixelRect) {
        self.files.push((index, rect));
        self.span = union(self.span, rect);
    }

    /// The pixels that a file covers, or `None` if it is not aligned with this grid.
    fn exact_rect(&self, placement: &Placement) -> Option<PixelRect> {
        if let Some(curved) = &self.curved
            && curved.shares_coordinates_with(placement)
        {
            return Some(self.span);
        }
        if *placement.crs() != self.crs || placement.is_curved() || self.curved.is_some() {
            return None;
        }
        let to_grid = placement.transform().then(&self.transform.inverse()?);
        let (width, height) = (f64::from(placement.size().0), f64::from(placement.size().1));
        let (left, top) = (to_grid.c.round(), to_grid.f.round());
        let is_on_grid = [(0.0, 0.0), (width, 0.0), (0.0, height)].into_iter().all(|(x, y)| {
            let (column, row) = to_grid.apply(x, y);
            (column - left - x).abs().max((row - top - y).abs()) <= TOLERANCE
        });
        let rect = [left, top, left + width, top + height].map(to_index);
        // In a CRS that wraps, a grid wider than the world would count some ground twice.
        let [west, _, east, _] = union(self.span, rect);
        let span = (east - west) as f64 - TOLERANCE;
        let fits = self.crs.period().is_none_or(|period| span * self.transform.a.abs() <= period);
        (is_on_grid && fits).then_some(rect)
    }

    /// Whether the rows and columns run in other directions than the axes of the CRS.
    pub(super) fn is_rotated(&self) -> bool {
        self.transform.b != 0.0 || self.transform.d != 0.0 || self.curved.is_some()
    }

    /// Whether polygons can be put on the grid's own pixels.
    pub(super) fn can_trace(&self) -> bool {
        self.curved.as_ref().is_none_or(Placement::can_trace)
    }

    /// Whether columns run east and rows south.
    pub(super) fn is_north_up(&self) -> bool {
        !self.is_rotated() && self.transform.a > 0.0 && self.transform.e < 0.0
    }

    pub(super) fn space(&self) -> PixelSpace<'_> {
        let curved = self.curved.as_ref().map(|placement| (placement, (1.0, 1.0)));
        PixelSpace {
            crs: &self.crs,
            transform: self.transform,
            curved,
            bounds: self.bounds(self.span),
        }
    }

    /// The bounding box, in the CRS, of one file's pixels or of several.
    fn bounds(&self, [left, top, right, bottom]: PixelRect) -> Bounds {
        let corner = |column: i64, row: i64| {
            let (x, y) = self.transform.apply(column as f64, row as f64);
            Bounds { west: x, south: y, east: x, north: y }
        };
        self.curved.as_ref().map_or_else(
            || {
                corner(left, top)
                    .union(&corner(right, top))
                    .union(&corner(left, bottom))
                    .union(&corner(right, bottom))
            },
            Placement::bounds,
        )
    }

    /// An upper bound on the pixels that the files cover, counting overlaps once.
    pub(super) fn covered_pixels(&self) -> f64 {
        self.stored_pixels().min(area(self.span))
    }

    /// How many pixels the files hold together.
    pub(super) fn stored_pixels(&self) -> f64 {
        self.files.iter().map(|(_, rect)| area(*rect)).sum()
    }

    /// A north-up grid over the same files, whose pixels are `factor` times as wide.
    pub(super) fn resampled(&self, factor: f64) -> Self {
        let Affine { a, c, e, f, .. } = self.transform;
        let side = self.transform.pixel_area().sqrt();
        let (width, height) = if self.is_rotated() { (side, side) } else { (a.abs(), e.abs()) };
        let transform = Affine { a: width * factor, b: 0.0, c, d: 0.0, e: -height * factor, f };
        let mut grid =
            Self { transform, curved: None, resolution: self.resolution * factor, ..self.clone() };
        let moved = |rect: PixelRect| rect_over(&transform, &self.bounds(rect));
        grid.files.iter_mut().for_each(|(_, rect)| *rect = moved(*rect));
        grid.span = moved(self.span);
        grid
    }

    /// This north-up grid with all of a layer's files on it, clipped to `bounds`.
    pub(super) fn over_all(&self, rasters: &RasterSource, mut bounds: Bounds) -> Self {
        let period = self.crs.period();
        bounds.east = period.map_or(bounds.east, |period| bounds.east.min(bounds.west + period));
        let shifts = period.map_or(vec![0.0], |period| vec![-period, 0.0, period]);
        let mut grid = Self { files: Vec::new(), ..self.clone() };
        for (index, scene) in rasters.scenes.iter().enumerate() {
            let Some(view) = scene.placed().map(|placed| placed.view(&self.crs)) else { continue };
            let copies =
                view.footprint().iter().flat_map(|all| shifts.iter().map(|&by| all.moved(by)));
            for part in copies.filter_map(|footprint| footprint.intersection(&bounds)) {
                grid.add(index, rect_over(&self.transform, &part));
            }
        }
        grid
    }

    /// The viewport of a window of a north-up grid.
    pub(super) fn viewport(&self, window: &GridWindow) -> Viewport {
        let [left, top, right, bottom] = window.rect.map(|edge| edge as f64);
        let ((west, north), (east, south)) =
            (self.transform.apply(left, top), self.transform.apply(right, bottom));
        Viewport::new(self.crs.clone(), Bounds { west, south, east, north }, window.size())
    }

    /// Windows of up to `side` pixels that cover the files, row by row. Areas with no file are skipped.
    pub(super) fn windows(
        &self,
        side: u32,
    ) -> Result<impl Iterator<Item = GridWindow> + Send, Error> {
        let side = i64::from(side);
        let cells =
            move |from: i64, to: i64| from.div_euclid(side)..(to + side - 1).div_euclid(side);
        let count = |[left, top, right, bottom]: PixelRect| {
            (cells(left, right).count() as i64).saturating_mul(cells(top, bottom).count() as i64)
        };
        if self.files.iter().fold(0, |sum, (_, rect)| count(*rect).saturating_add(sum))
            > MAX_WINDOWS
        {
            let pixels = self.stored_pixels();
            return Err(Error::TooLarge(format!("{pixels:.2e} pixels are too many to sum")));
        }
        let rows: BTreeSet<_> =
            self.files.iter().flat_map(|(_, rect)| cells(rect[1], rect[3])).collect();
        Ok(rows.into_iter().flat_map(move |row| {
            let mut windows = BTreeMap::<_, GridWindow>::new();
            for &(index, rect) in
                self.files.iter().filter(|(_, rect)| cells(rect[1], rect[3]).contains(&row))
            {
                for column in cells(rect[0], rect[2]) {
                    let part = intersection(
                        [column, row, column + 1, row + 1].map(|edge| edge * side),
                        rect,
                    );
                    let window = windows
                        .entry(column)
                        .or_insert(GridWindow { rect: part, files: Vec::new() });
                    window.rect = union(window.rect, part);
                    window.files.push((index, rect));
                }
            }
            windows.into_values().filter(|window| area(window.rect) > 0.0)
        }))
    }
}

/// The pixels of a north-up grid that a bounding box touches.
fn rect_over(transform: &Affine, bounds: &Bounds) -> PixelRect {
    let [left, right] = [bounds.west, bounds.east].map(|x| (x - transform.c) / transform.a);
    let [top, bottom] = [bounds.north, bounds.south].map(|y| (y - transform.f) / transform.e);
    let (start, end) = (|edge: f64| (edge + 1e-6).floor(), |edge: f64| (edge - 1e-6).ceil());
    [start(left), start(top), end(right), end(bottom)].map(to_index)
}

/// Clamps to a range that holds any raster, and in which a few sums and products do not overflow.
fn to_index(edge: f64) -> i64 {
    edge.clamp(-1e12, 1e12) as i64
}

fn union(a: PixelRect, b: PixelRect) -> PixelRect {
    [a[0].min(b[0]), a[1].min(b[1]), a[2].max(b[2]), a[3].max(b[3])]
}

fn intersection(a: PixelRect, b: PixelRect) -> PixelRect {
    [a[0].max(b[0]), a[1].max(b[1]), a[2].min(b[2]), a[3].min(b[3])]
}

fn area([left, top, right, bottom]: PixelRect) -> f64 {
    (right - left).max(0) as f64 * (bottom - top).max(0) as f64
}
