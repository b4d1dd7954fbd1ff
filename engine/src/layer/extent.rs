//! The pixel grid that holds a whole layer, for previews and exports.

use tilery_geo::{Affine, Bounds, Crs, Placement, TileGrid, Transformer};
use tilery_vector::extent_in;

use super::Layer;
use crate::Error;
use crate::metadata::{TilesetMetadata, width};
use crate::params::{Parameters, Query};
use crate::source::RasterSource;
use crate::tile::Viewport;

/// A vector layer's preview is this much wider on each side, so that strokes and markers are whole.
const MARGIN: f64 = 0.02;
/// Bounds that pass a pixel's edge by less than this fraction of it do so only by rounding.
const ROUNDING: f64 = 1e-3;

/// Where a layer lies in one CRS, and how fine it is there.
#[derive(Clone, Debug)]
pub(crate) struct Extent {
    pub(crate) crs: Crs,
    pub(crate) bounds: Bounds,
    /// The width and height of the finest pixels. `None` if the layer has no raster.
    pub(crate) pixel: Option<(f64, f64)>,
    /// A corner of a pixel of the finest file, if the files need no warping to `crs`.
    pub(crate) anchor: Option<(f64, f64)>,
}

impl Layer {
    /// The layer's extent in `crs`, or else in its own CRS, or else in Web Mercator. Blocks.
    pub(crate) fn extent(&self, crs: Option<Crs>, query: Query<'_>) -> Result<Extent, Error> {
        if self.source.archive().is_some() {
            return Err(self.lacks("an image"));
        }
        let tileset = self.tileset(query)?;
        let crs =
            crs.or(tileset.crs.clone()).unwrap_or_else(|| TileGrid::standard()[0].crs().clone());
        // A cube's variables may lie on different grids.
        let cube = self.source.rasters().filter(|rasters| rasters.is_cube());
        let chosen =
            cube.map(|cube| cube.narrowed(&Parameters::from_query(query)?.over(&self.style)));
        let chosen = chosen.transpose()?;
        let rasters = chosen.as_ref().or(self.source.rasters());
        let bounds = match rasters {
            Some(rasters) => raster_bounds(rasters, &crs, tileset.degrees),
            None => degrees_in(tileset.degrees, &crs),
        };
        // Mercator has no top, so data that is warped to it ends where web maps do, at the square's edge.
        let is_warped = tileset.crs.as_ref() != Some(&crs);
        let limit = crs.period().filter(|_| is_warped).map_or(f64::INFINITY, |period| period / 2.0);
        let bounds = bounds.map(|all| Bounds {
            south: all.south.max(-limit),
            north: all.north.min(limit),
            ..all
        });
        let bounds =
            bounds.filter(|bounds| bounds.west < bounds.east && bounds.south < bounds.north);
        let bounds = bounds.ok_or_else(|| Error::parameter("crs", "it cannot show the layer"))?;
        let grid = rasters.and_then(|rasters| finest_grid(rasters, &crs));
        let pixel = grid.map(|grid| (grid.a.abs(), grid.e.abs())).or_else(|| {
            let side = self.densest(&crs)?.recip();
            Some((side, side))
        });
        Ok(Extent { crs, bounds, pixel, anchor: grid.map(|grid| (grid.c, grid.f)) })
    }

    /// The layer's bounds in a CRS, which in Mercator end where web maps do.
    pub fn bounds_in(&self, tileset: &TilesetMetadata, crs: &Crs) -> Option<Bounds> {
        let bounds = match self.source.rasters().filter(|rasters| rasters.crs() == Some(crs)) {
            Some(rasters) => raster_bounds(rasters, crs, tileset.degrees),
            None => degrees_in(tileset.degrees, crs),
        }?;
        let limit = crs.period().map_or(f64::INFINITY, |period| period / 2.0);
        Some(Bounds { south: bounds.south.max(-limit), north: bounds.north.min(limit), ..bounds })
            .filter(|bounds| bounds.west < bounds.east && bounds.south < bounds.north)
    }

    /// The most pixels for each unit of `crs` among the layer's rasters and its members'.
    fn densest(&self, crs: &Crs) -> Option<f64> {
        let own = self.source.rasters().and_then(|rasters| rasters.density(crs));
        let members = self.source.members().into_iter().filter_map(|member| member.densest(crs));
        members.chain(own).reduce(f64::max)
    }

    /// The whole layer in at most `max_size` pixels a side. A raster is not magnified. Blocks.
    pub(crate) fn preview_viewport(
        &self,
        crs: Option<Crs>,
        max_size: u32,
        query: Query<'_>,
    ) -> Result<Viewport, Error> {
        let Extent { crs, mut bounds, pixel, .. } = self.extent(crs, query)?;
        let sides = |bounds: &Bounds| (bounds.east - bounds.west, bounds.north - bounds.south);
        let pixel = pixel.filter(|_| self.source.rasters().is_some());
        if pixel.is_none() {
            let (width, height) = sides(&bounds);
            let margin = MARGIN * width.max(height);
            // A wider margin would show the far side of the world again.
            let room = crs.period().map_or(margin, |period| (period - width).max(0.0) / 2.0);
            bounds = bounds.padded(margin.min(room), margin);
        }
        let (across, down) = pixel.unwrap_or((1.0, 1.0));
        let (columns, rows) = (sides(&bounds).0 / across, sides(&bounds).1 / down);
        let scale = f64::from(max_size) / columns.max(rows);
        let scale = if pixel.is_some() { scale.min(1.0) } else { scale };
        let side = |pixels: f64| ((pixels * scale).round() as u32).max(1);
        Ok(Viewport::new(crs, bounds, (side(columns), side(rows))))
    }
}

impl Extent {
    /// The fewest pixels of the given size that cover `bounds`, and their outer edges. They line up
    /// with `anchor`, or else with the north-west corner.
    pub(crate) fn covering(&self, (across, down): (f64, f64)) -> (Bounds, [f64; 2]) {
        let Bounds { west, south, east, north } = self.bounds;
        let (x, y) = self.anchor.unwrap_or((west, north));
        let span = |from: f64, to: f64| {
            let first = (from + ROUNDING).floor();
            (first, (to - ROUNDING).ceil().max(first + 1.0))
        };
        let (left, right) = span((west - x) / across, (east - x) / across);
        let (top, bottom) = span((y - north) / down, (y - south) / down);
        let (west, east) = (x + left * across, x + right * across);
        let bounds = Bounds { west, east, north: y - top * down, south: y - bottom * down };
        (bounds, [right - left, bottom - top])
    }
}

/// The geotransform of the finest file, if all are in `crs` and that one's axes are those of `crs`.
fn finest_grid(rasters: &RasterSource, crs: &Crs) -> Option<Affine> {
    let area = |placement: &Placement| placement.transform().pixel_area();
    let finest = rasters.placements()?.into_iter().min_by(|a, b| area(a).total_cmp(&area(b)))?;
    let Affine { b, d, .. } = finest.transform();
    let is_shared = rasters.crs() == Some(crs);
    (is_shared && b == 0.0 && d == 0.0 && !finest.is_curved()).then(|| finest.transform())
}

fn raster_bounds(rasters: &RasterSource, crs: &Crs, degrees: Bounds) -> Option<Bounds> {
    let is_shared = rasters.crs() == Some(crs);
    let in_crs = |placement: &Placement| extent_in(&placement.bounds(), placement.crs(), crs);
    let Some(placements) = rasters.placements() else { return degrees_in(degrees, crs) };
    let union = placements.into_iter().filter_map(in_crs).reduce(|a, b| a.union(&b))?;
    // On a map that repeats, files on both sides of its edge would seem to span the world.
    let spans_the_edge = crs.period().is_some_and(|period| {
        let is_one_file = is_shared && (rasters.scenes.len() == 1 || rasters.is_cube());
        !is_one_file && union.east - union.west > period * (width(&degrees) + 1.0) / 360.0
    });
    if spans_the_edge { degrees_in(degrees, crs) } else { Some(union) }
}

/// Bounds in degrees, in `crs`. On a map that repeats, they may run past its east edge.
fn degrees_in(degrees: Bounds, crs: &Crs) -> Option<Bounds> {
    let (wgs84, span) = (Crs::wgs84(), width(&degrees));
    let bounds = extent_in(&Bounds { east: degrees.west + span, ..degrees }, &wgs84, crs)?;
    let Some(period) = crs.period().filter(|_| span < 360.0) else { return Some(bounds) };
    let (west, _) = Transformer::new(&wgs84, crs).apply(degrees.west, degrees.centre().1)?;
    Some(Bounds { west, east: west + period * span / 360.0, ..bounds })
}
