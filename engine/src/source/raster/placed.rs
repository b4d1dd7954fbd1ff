//! A pixel grid, with its views from the CRSs in which it has been drawn.

use std::sync::Arc;

use parking_lot::RwLock;
use tilery_geo::{Affine, Bounds, Crs, Placement, View};
use tilery_vector::extent_in;

/// How many CRSs a grid caches its views for.
const MAX_CACHED_VIEWS: usize = 12;
/// A projected grid is not extended over more degrees than this, where it might not be valid.
const MAX_EXTENDED_DEGREES: f64 = 30.0;

/// The placement of a file or a scene, with a cache of its views.
#[derive(Debug)]
pub(crate) struct Placed {
    pub(crate) placement: Placement,
    views: RwLock<Vec<(Crs, Arc<View>)>>,
}

impl Placed {
    pub(crate) fn new(placement: Placement) -> Arc<Self> {
        Arc::new(Self { placement, views: RwLock::default() })
    }

    /// The footprint and the pixel size in a CRS.
    pub(crate) fn view(&self, crs: &Crs) -> Arc<View> {
        if let Some((_, view)) = self.views.read().iter().find(|(other, _)| other == crs) {
            return Arc::clone(view);
        }
        let (view, mut kept) = (Arc::new(self.placement.view(crs)), self.views.write());
        kept.retain(|(other, _)| other != crs);
        kept.truncate(MAX_CACHED_VIEWS - 1);
        kept.push((crs.clone(), Arc::clone(&view)));
        view
    }

    /// The finest of some grids, extended to cover the others.
    pub(crate) fn covering(grids: &[Arc<Self>]) -> Option<Arc<Self>> {
        let area = |grid: &&Arc<Self>| pixel_area(grid.placement.degrees(), grid.placement.size());
        let finest = grids.iter().min_by(|a, b| area(a).total_cmp(&area(b)))?;
        let extents =
            grids.iter().map(|grid| (grid.placement.bounds(), grid.placement.crs().clone()));
        Some(finest.extended(&extents.collect::<Vec<_>>()))
    }

    /// This grid with more rows and columns, as far as it takes to cover `extents`.
    pub(crate) fn extended(self: &Arc<Self>, extents: &[(Bounds, Crs)]) -> Arc<Self> {
        let (placement, wgs84) = (&self.placement, Crs::wgs84());
        let union = |to: &Crs| {
            let each = extents.iter().filter_map(|(bounds, from)| extent_in(bounds, from, to));
            each.reduce(|a, b| a.union(&b))
        };
        let is_shared = extents.iter().all(|(_, crs)| crs == placement.crs());
        let wide = union(&wgs84).filter(|all| {
            !is_shared && (all.east - all.west).max(all.north - all.south) > MAX_EXTENDED_DEGREES
        });
        let (crs, transform, bounds) = if let Some(all) = wide {
            let degrees = placement.degrees();
            let side = (degrees.north - degrees.south) / f64::from(placement.size().1);
            (wgs84, Affine { c: all.west, f: all.north, ..Affine::scaling(side, -side) }, Some(all))
        } else if is_shared && extents.iter().all(|(bounds, _)| *bounds == placement.bounds()) {
            return Arc::clone(self);
        } else {
            (placement.crs().clone(), placement.transform(), union(placement.crs()))
        };
        bounds.and_then(|all| over(crs, transform, all)).map_or_else(|| Arc::clone(self), Self::new)
    }
}

/// The pixels of an unbounded grid that cover `bounds`.
fn over(crs: Crs, transform: Affine, bounds: Bounds) -> Option<Placement> {
    /// Bounds that pass a pixel's edge by less than this fraction of it do so only by rounding.
    const ROUNDING: f64 = 1e-3;
    let (inverse, Bounds { west, south, east, north }) = (transform.inverse()?, bounds);
    let corners = [(west, south), (west, north), (east, south), (east, north)];
    let pixels = Bounds::around(corners.map(|(x, y)| inverse.apply(x, y)))?;
    let (left, top) = ((pixels.west + ROUNDING).floor(), (pixels.south + ROUNDING).floor());
    let (c, f) = transform.apply(left, top);
    let side = |first: f64, end: f64| (end - ROUNDING - first).ceil() as u32;
    let (width, height) = (side(left, pixels.east), side(top, pixels.north));
    Placement::new(crs, Affine { c, f, ..transform }, width, height).ok()
}

/// About the area of a pixel in Web Mercator, in square degrees of the equator. It ranks grids of
/// different CRSs by their resolution.
pub(super) fn pixel_area(degrees: Bounds, (width, height): (u32, u32)) -> f64 {
    let Bounds { west, south, east, north } = unwrapped(degrees);
    let stretch = south.midpoint(north).to_radians().cos().max(0.05);
    (east - west) * (north - south) / stretch / (f64::from(width) * f64::from(height))
}

/// Bounds in degrees whose east edge lies beyond 180 if they cross the antimeridian.
pub(crate) fn unwrapped(degrees: Bounds) -> Bounds {
    let turn = if degrees.east < degrees.west { 360.0 } else { 0.0 };
    Bounds { east: degrees.east + turn, ..degrees }
}
