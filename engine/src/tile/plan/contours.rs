//! Contour lines of a raster, as an image and as features.
//!
//! Lines are traced on the raster's own pixel grid, or on one a power of two coarser, and are then
//! reprojected. So all tiles of a zoom trace the same heights, and their lines meet.

use std::sync::Arc;

use async_trait::async_trait;
use tilery_geo::{Affine, Bounds, Crs, Placement};
use tilery_rasterize::{Drawing, FeatureColours, Geometry, Method};
use tilery_render::{BlendLayer, Combine, Contours, Plan, Stage};
use tilery_vector::{Column, FeatureIds, Field, FieldType, Shapes, bounds_in, project};

use super::Planner;
use crate::Error;
use crate::features::{FeatureBatch, FeatureQuery, FeatureServices, FeatureSource, Footprint};
use crate::schedule::Latency;
use crate::source::{RasterSource, VectorSource, degrees_under, unwrapped};
use crate::style::{ContourStyle, LayerExtent, Values, painted};
use crate::tile::viewport::Viewport;

/// The fields of a line in a vector tile.
pub(crate) const CONTOUR_FIELDS: [(&str, FieldType); 2] =
    [("elevation", FieldType::Real), ("index", FieldType::Boolean)];
/// A vector tile has the lines of an image this many pixels wide.
pub(super) const VECTOR_TILE_PIXELS: f64 = 256.0;
/// The limits on heights and on vertices, for each pixel of an image. A tile's pixels are the least that count.
const MAX_HEIGHTS_PER_PIXEL: f64 = 16.0;
const MAX_POINTS_PER_PIXEL: f64 = 16.0;
const MAX_POINTS: f64 = 16e6;
/// A reprojected image's mesh has patches of this many pixels, so windows that start on one sample alike.
const MESH_PATCH: f64 = 64.0;
/// Rounding must not decide between two grids. It is in pixels, and in powers of two.
const TOLERANCE: f64 = 0.01;

/// Contour lines in the CRS of an image.
struct Lines {
    geometry: Arc<Geometry>,
    /// Each feature's level, as a multiple of `interval`.
    levels: Vec<i64>,
    interval: f64,
}

impl Lines {
    fn heights(&self) -> Vec<f64> {
        // Dividing gives 0.3 where multiplying would give 0.30000000000000004.
        let per_unit = Some(self.interval.recip()).filter(|steps| steps.fract() == 0.0);
        let height = |level: f64| per_unit.map_or(level * self.interval, |steps| level / steps);
        self.levels.iter().map(|&level| height(level as f64)).collect()
    }
}

impl Planner {
    /// Plans the lines under a viewport, each in the colour that `colours` give its height.
    pub(super) async fn plan_contours(
        &self,
        (rasters, values, style): (&Arc<RasterSource>, &Values, &ContourStyle),
        colours: &[Stage],
        viewport: &Viewport,
    ) -> Result<Plan, Error> {
        let pixel =
            viewport.lattice.pixel.0.max(viewport.lattice.pixel.1) * f64::from(viewport.scale);
        let margin = pixel * f64::from(style.width(true) + 2.0);
        let window = (viewport.bounds.padded(margin, margin), &viewport.crs);
        let lines = self.trace((rasters, values, style), window, pixel).await?;
        let (colours, mut parts) = (painted(&lines.heights(), 1, colours), Vec::new());
        for is_index in [false, true] {
            let shown = lines.levels.iter().zip(&colours).map(|(&level, &colour)| {
                (ContourStyle::is_index(level) == is_index).then_some(colour)
            });
            let drawing = Drawing::of_lines(FeatureColours::new(shown), style.width(is_index));
            let method = Method::Draw(Arc::new(drawing));
            parts.push(self.plan_geometry(Arc::clone(&lines.geometry), &method, viewport).await?);
        }
        Ok(Plan::of_parts(parts, Combine::Colours([0, 1].map(BlendLayer::of).into())))
    }

    /// The lines in a window of an image whose pixels have the side `pixel`.
    async fn trace(
        &self,
        (rasters, values, style): (&Arc<RasterSource>, &Values, &ContourStyle),
        (window, crs): (Bounds, &Crs),
        pixel: f64,
    ) -> Result<Lines, Error> {
        let scale = rasters.density(crs).map_or(1.0, |density| density * pixel);
        let (width, height) = rasters.placement().size();
        let side = (f64::from(width) * f64::from(height) * rasters.scenes.len() as f64).sqrt();
        let interval = style.interval_at(scale, side);
        let pixels = ((window.east - window.west) * (window.north - window.south)
            / (pixel * pixel))
            .max(VECTOR_TILE_PIXELS.powi(2));
        let sampled = sampled_grid((rasters, style), (window, crs), (pixel, scale), pixels);
        let Some(grid) = sampled else {
            let geometry = Arc::new(Geometry::new(Arc::default(), crs.period()));
            return Ok(Lines { geometry, levels: Vec::new(), interval });
        };
        // Interpolating at the very centres of pixels would still round their heights.
        let is_copy = grid.crs == *rasters.placement().crs()
            && is_on_grid(grid.transform(), grid.size, rasters.placement())
            && extent_of(rasters, style).is_some_and(|extent| extent.is_one_grid);
        let copying = is_copy.then(|| values.nearest());
        let values = copying.as_ref().unwrap_or(values);
        let plan = Box::pin(self.plan_files(rasters, (values, &[]), &grid, &|_| true)).await?;
        let (heights, _) =
            Box::pin(self.scheduler.render_pixels(plan, &Latency::default())).await?;
        let (crs, max_points) = (crs.clone(), (MAX_POINTS_PER_PIXEL * pixels).min(MAX_POINTS));
        let trace = move || {
            let traced =
                Contours::trace(&heights, &grid.transform(), interval, max_points as usize);
            let Contours { shapes, levels } = traced.ok_or_else(|| {
                Error::TooLarge(format!(
                    "contours at every {interval} have over {max_points:.0} vertices here, which is the limit; \
                     zoom in, choose a larger interval, or give nodata if the raster has an undeclared fill"
                ))
            })?;
            let shapes = project(&Arc::new(shapes), &grid.crs, &crs);
            Ok(Lines { geometry: Arc::new(Geometry::new(shapes, crs.period())), levels, interval })
        };
        self.scheduler.pools().run(trace).await?
    }
}

/// The heights that are traced for a window, or `None` if it has none. One of its pixels has the side
/// `pixel`, and spans `scale` of the layer's finest. It has about `pixels` pixels.
fn sampled_grid(
    (rasters, style): (&RasterSource, &ContourStyle),
    (window, crs): (Bounds, &Crs),
    (pixel, scale): (f64, f64),
    pixels: f64,
) -> Option<Viewport> {
    let (placement, own_density) = (rasters.placement(), rasters.view(crs).density());
    let Affine { a, b, c, d, e, f } = placement.transform();
    let is_regular = rasters.crs().is_some() && b == 0.0 && d == 0.0 && !placement.is_curved();
    let (crs, window, origin, step, own_scale) = match own_density.filter(|_| is_regular) {
        Some(density) => {
            let window = in_own_crs((rasters, style), window, crs)?;
            (placement.crs(), window, (c, f), (a.abs(), e.abs()), density * pixel)
        }
        None => (crs, window, (0.0, 0.0), (pixel / scale, pixel / scale), scale),
    };
    let finest = ((own_scale / scale).log2() + TOLERANCE).floor();
    let fitting = (own_scale.log2() - TOLERANCE).ceil().max(finest);
    let patch = if is_regular { 1.0 } else { MESH_PATCH };
    // Near a pole, a small window may span a whole turn of longitude.
    (0..64).find_map(|coarser| {
        let factor = (fitting + f64::from(coarser)).exp2();
        let (across, down) = (step.0 * factor, step.1 * factor);
        let before = |distance: f64| ((distance - 2.0) / patch).floor() * patch;
        let (left, top) =
            (before((window.west - origin.0) / across), before((origin.1 - window.north) / down));
        let right = ((window.east - origin.0) / across + 2.0).ceil();
        let bottom = ((origin.1 - window.south) / down + 2.0).ceil();
        let bounds = Bounds {
            west: origin.0 + left * across,
            south: origin.1 - bottom * down,
            east: origin.0 + right * across,
            north: origin.1 - top * down,
        };
        let size = ((right - left) as u32, (bottom - top) as u32);
        ((right - left) * (bottom - top) <= MAX_HEIGHTS_PER_PIXEL * pixels)
            .then(|| Viewport::new(crs.clone(), bounds, size))
    })
}

fn extent_of(rasters: &RasterSource, style: &ContourStyle) -> Option<LayerExtent> {
    *style.extent.get_or_init(|| {
        let (all, union) = (rasters.placements()?, |a: Bounds, b: Bounds| a.union(&b));
        let is_aligned =
            |it: &&Placement| is_on_grid(it.transform(), it.size(), rasters.placement());
        Some(LayerExtent {
            degrees: rasters.footprints().into_iter().map(unwrapped).reduce(union)?,
            bounds: all.iter().map(|placement| placement.bounds()).reduce(union)?,
            is_one_grid: rasters.crs().is_some() && all.iter().all(is_aligned),
        })
    })
}

/// Whether the pixels of an image are those of `grid`, in either order of rows.
fn is_on_grid(transform: Affine, (width, height): (u32, u32), grid: &Placement) -> bool {
    let Some(to_grid) = grid.transform().inverse().filter(|_| !grid.is_curved()) else {
        return false;
    };
    let to_grid = transform.then(&to_grid);
    let (left, top) = (to_grid.c.round(), to_grid.f.round());
    [(0, 0), (width, 0), (0, height)].into_iter().all(|(x, y)| {
        let (column, row) = to_grid.apply(x.into(), y.into());
        let misses = [(column - left).abs() - f64::from(x), (row - top).abs() - f64::from(y)];
        misses.iter().all(|miss| miss.abs() <= TOLERANCE)
    })
}

/// A bounding box, in the layer's own CRS, of the part of a window that the layer may cover.
fn in_own_crs(
    (rasters, style): (&RasterSource, &ContourStyle),
    window: Bounds,
    crs: &Crs,
) -> Option<Bounds> {
    let layer_crs = rasters.placement().crs();
    let LayerExtent { degrees, bounds: extent, .. } = extent_of(rasters, style)?;
    let mut window = window;
    if layer_crs != crs {
        let under = degrees_under(&window, crs);
        // A CRS that repeats can show the whole world, and any other perhaps only the layer's part.
        let parts = [0.0, 360.0, -360.0].map(|turn| under.moved(turn).intersection(&degrees));
        let covered = parts.into_iter().flatten().reduce(|a, b| a.union(&b))?;
        window = bounds_in(
            if layer_crs.period().is_some() { &under } else { &covered },
            &Crs::wgs84(),
            layer_crs,
        )?;
    }
    let Some(period) = layer_crs.period() else { return window.intersection(&extent) };
    let offset = (extent.west + extent.east - window.west - window.east) / 2.0;
    let window = window.moved((offset / period).round() * period);
    let (south, north) = (window.south.max(extent.south), window.north.min(extent.north));
    let east = window.east.min(window.west + period);
    (south < north).then_some(Bounds { south, east, north, ..window })
}

/// A raster's contour lines, with one feature for each height.
#[derive(Debug)]
pub(crate) struct ContourFeatures {
    planner: Arc<Planner>,
    rasters: Arc<RasterSource>,
    values: Values,
    /// The scenes' footprints as polygons.
    footprints: Arc<VectorSource>,
}

impl ContourFeatures {
    /// `values` are those of `algorithm=contours`.
    pub(crate) fn new(planner: Arc<Planner>, rasters: Arc<RasterSource>, values: Values) -> Self {
        let (mut shapes, mut all) = (Shapes::default(), rasters.footprints());
        all.dedup();
        all.into_iter().for_each(|degrees| shapes.push_bounds(&unwrapped(degrees), 4));
        let footprints = features_of(&rasters, shapes, Vec::new());
        Self { planner, rasters, values, footprints }
    }
}

fn features_of(rasters: &RasterSource, shapes: Shapes, fields: Vec<Field>) -> Arc<VectorSource> {
    let (ids, limits) = (FeatureIds::default(), rasters.model.limits);
    Arc::new(VectorSource::of_columns(
        shapes,
        fields,
        ids,
        Crs::wgs84(),
        rasters.fingerprint,
        limits,
    ))
}

#[async_trait(?Send)]
impl FeatureSource for ContourFeatures {
    fn crs(&self) -> &Crs {
        self.rasters.placement().crs()
    }

    fn footprint(&self) -> Footprint<'_> {
        let layers = std::slice::from_ref(&self.footprints);
        Footprint { layers, is_intersection: false, is_cut: false }
    }

    fn depends_on_scale(&self) -> bool {
        true
    }

    async fn features(
        &self,
        _: &FeatureServices,
        query: &FeatureQuery<'_>,
    ) -> Result<FeatureBatch, Error> {
        let (style, tile) =
            self.values.contours().zip(query.tile).ok_or_else(Error::task_failed)?;
        let pixel = (tile.east - tile.west) / VECTOR_TILE_PIXELS;
        let lines =
            self.planner.trace((&self.rasters, &self.values, style), query.window, pixel).await?;
        let are_index = lines.levels.iter().map(|&level| Some(ContourStyle::is_index(level)));
        let columns = [Column::Real(lines.heights()), Column::Boolean(are_index.collect())];
        let fields = CONTOUR_FIELDS.iter().zip(columns);
        let fields = fields.map(|((name, _), column)| Field { name: (*name).into(), column });
        // A full tile keeps its index contours, and then every second of those, and so on.
        let rank = |&level: &i64| {
            if ContourStyle::is_index(level) { 1 + level.trailing_zeros() as u8 } else { 0 }
        };
        let vectors = features_of(&self.rasters, Shapes::default(), fields.collect());
        Ok(FeatureBatch::ranked(vectors, lines.geometry, lines.levels.iter().map(rank).collect()))
    }
}
