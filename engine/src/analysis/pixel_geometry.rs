//! Puts a vector layer's geometry on a raster's own pixels.

use std::sync::Arc;

use tilery_geo::{Affine, Bounds, Crs, Placement};
use tilery_rasterize::{Geometry, RasterGrid};
use tilery_vector::Shapes;

use crate::Error;
use crate::source::VectorSource;
use crate::threads::blocking;
use crate::tile::Planner;

/// Where the pixels of a grid lie.
pub(super) struct PixelSpace<'a> {
    pub(super) crs: &'a Crs,
    /// From pixel coordinates to the CRS. With `curved`, it is only the nearest affine transform.
    pub(super) transform: Affine,
    /// A raster that no affine transform places, and how many of its pixels make one of the grid's.
    pub(super) curved: Option<(&'a Placement, (f64, f64))>,
    /// The bounding box of the pixels that will be read, in the CRS.
    pub(super) bounds: Bounds,
}

/// A layer's geometry, and the lattice whose pixels are those of `space`. Unless that is north-up, the
/// geometry is converted to pixel coordinates.
pub(super) async fn geometry_on_pixels(
    planner: &Planner,
    vectors: &Arc<VectorSource>,
    space: PixelSpace<'_>,
) -> Result<(Arc<Geometry>, RasterGrid), Error> {
    let PixelSpace { crs, transform, curved, bounds } = space;
    let geometry = planner.features().geometry(vectors, crs, None).await?;
    let Affine { a, b, c, d, e, f } = transform;
    if curved.is_none() && b == 0.0 && d == 0.0 && a > 0.0 && e < 0.0 {
        return Ok((geometry, RasterGrid { origin: (c, f), pixel: (a, -e) }));
    }
    let inverse = transform
        .inverse()
        .ok_or_else(|| Error::Unusable("the raster's pixels have no area".into()))?;
    let curved = curved.map(|(placement, reduction)| (placement.clone(), reduction));
    let period = crs.period();
    blocking(move || {
        let (shapes, mut transformed) = (geometry.shapes(0.0), Shapes::default());
        let on_lattice = |(column, row): (f64, f64)| [column, -row].map(|at| at.clamp(-1e30, 1e30));
        for feature in 0..shapes.len() {
            let points = shapes.paths(feature).flat_map(|(_, path)| path);
            let extent = Bounds::around(points.map(|&point| point.into()));
            for shift in world_shifts(period, extent, &bounds) {
                for (kind, path) in shapes.paths(feature) {
                    let path = path.iter().map(|&[x, y]| (x + shift, y));
                    if let Some((placement, (across, down))) = &curved {
                        let pixels = placement.trace(path, kind.is_ring()).into_iter();
                        let pixels = pixels.map(|(column, row)| (column / across, row / down));
                        transformed.push_path(kind, pixels.map(on_lattice));
                    } else {
                        let pixels = path.map(|(x, y)| inverse.apply(x, y));
                        transformed.push_path(kind, pixels.map(on_lattice));
                    }
                }
            }
            transformed.end_feature(shapes.types()[feature]);
        }
        let lattice = RasterGrid { origin: (0.0, 0.0), pixel: (1.0, 1.0) };
        Ok((Arc::new(Geometry::new(Arc::new(transformed), None)), lattice))
    })
    .await
}

/// The moves along x that bring a feature onto a raster, in a CRS that repeats. There is at least one.
fn world_shifts(period: Option<f64>, feature: Option<Bounds>, raster: &Bounds) -> Vec<f64> {
    let Some((period, feature)) = period.zip(feature) else { return vec![0.0] };
    let meets =
        |shift: &f64| feature.west + shift < raster.east && feature.east + shift > raster.west;
    let shifts: Vec<_> = [-period, 0.0, period].into_iter().filter(meets).collect();
    if shifts.is_empty() { vec![0.0] } else { shifts }
}
