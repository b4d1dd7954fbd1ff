//! Coverages: where a style may draw in a tile matrix set, and where tiles are wanted.

use std::sync::Arc;

use tilery_engine::{
    CompiledStyle, Engine, Error, FeatureSource, Footprint, MapInput, RasterSource, RenderSource,
    TileStyle, VectorSource,
};
use tilery_geo::{Bounds, Crs, TileGrid};
use tilery_rasterize::Method;
use tilery_vector::{MvtTile, PathKind, Shapes, project};

use crate::prepared_geometry::{Overlap, PreparedGeometry};

/// Extra margin in pixels, for rounding and for simplified outlines.
const SLACK: f64 = 1.0;
/// An area that overlaps a tile by less than this fraction of a pixel only touches it.
const TOUCHING: f64 = 1e-3;
/// Bounds' sides are densified, so that none is taken for a short edge across the antimeridian.
const SIDE_POINTS: u32 = 64;
/// An overlay's result is projected separately from its inputs, so their edges may diverge by this
/// fraction of an edge's length, or this many degrees: twice the projection's tolerance.
const PIECE_DRIFT: (f64, f64) = (2e-3, 1e-5);
const EXACT: (f64, f64) = (0.0, 0.0);

/// A region of the plane.
#[derive(Debug)]
pub(crate) enum Coverage {
    Everywhere,
    /// Shapes, buffered by a number of pixels plus a number of CRS units.
    Near(Box<PreparedGeometry>, f64, f64),
    Union(Vec<Coverage>),
    Intersection(Vec<Coverage>),
}

impl Coverage {
    /// How much of `bounds` the coverage fills, where pixels are `pixel` CRS units wide.
    pub(crate) fn overlap(&self, bounds: &Bounds, pixel: f64) -> Overlap {
        match self {
            Self::Everywhere => Overlap::All,
            Self::Near(geometry, pixels, units) => {
                let margin = pixels * pixel + units;
                geometry.overlap(&bounds.padded(margin, margin))
            }
            Self::Union(parts) => {
                parts.iter().map(|part| part.overlap(bounds, pixel)).max().unwrap_or(Overlap::None)
            }
            Self::Intersection(parts) => {
                parts.iter().map(|part| part.overlap(bounds, pixel)).min().unwrap_or(Overlap::All)
            }
        }
    }

    /// The coverage of a requested area: the tiles that overlap its polygons or hold its lines or points.
    pub(crate) fn of_area(shapes: &Arc<Shapes>, crs: &Crs, tms: &TileGrid) -> Self {
        let has_area = shapes.path_kinds().iter().all(|kind| kind.is_ring());
        Self::near(project(shapes, crs, tms.crs()), tms, if has_area { -TOUCHING } else { 0.0 })
    }

    fn near(shapes: Arc<Shapes>, tms: &TileGrid, pixels: f64) -> Self {
        Self::Near(Box::new(PreparedGeometry::new(shapes, tms.crs().period())), pixels, 0.0)
    }

    fn extent(&self) -> Option<Bounds> {
        match self {
            Self::Everywhere => None,
            Self::Near(geometry, ..) => geometry.extent(),
            Self::Union(parts) | Self::Intersection(parts) => {
                parts.iter().filter_map(Self::extent).reduce(|a, b| a.union(&b))
            }
        }
    }
}

/// Bounding boxes as polygons, with `steps` edges to a side.
fn polygons(boxes: impl IntoIterator<Item = Bounds>, steps: u32) -> Arc<Shapes> {
    let mut shapes = Shapes::default();
    boxes.into_iter().for_each(|bounds| shapes.push_bounds(&bounds, steps));
    Arc::new(shapes)
}

/// A bounding box in degrees as a polygon.
pub(crate) fn bounds_polygon(degrees: Bounds) -> Arc<Shapes> {
    polygons([degrees], SIDE_POINTS)
}

/// Computes the coverages of compiled styles in one tile matrix set.
pub(crate) struct CoverageBuilder<'a> {
    pub(crate) engine: &'a Engine,
    pub(crate) tms: &'a TileGrid,
    /// Whether the request names an area, which then limits a style that fills the whole world.
    pub(crate) has_area: bool,
}

impl CoverageBuilder<'_> {
    /// Where a style may draw something.
    pub(crate) async fn of_style(&self, style: &TileStyle) -> Result<Coverage, Error> {
        let layers = match style {
            TileStyle::Image(style, _) => return self.of_image(style).await,
            TileStyle::Features(style) => &style.layers,
        };
        let tile_side = self.tms.tile_size(0).map_or(0, |size| size.0.max(size.1));
        let buffer = f64::from(tile_side) * f64::from(MvtTile::BUFFER) / f64::from(MvtTile::EXTENT);
        let mut parts = Vec::new();
        for layer in layers {
            parts.push(self.of_features(&*layer.source, buffer).await?);
        }
        Ok(Coverage::Union(parts))
    }

    /// Where a style draws its layer, or labels that reach beyond that.
    async fn of_image(&self, compiled: &CompiledStyle) -> Result<Coverage, Error> {
        let drawn = self.of_source(compiled).await?;
        if compiled.labels.is_empty() {
            return Ok(drawn);
        }
        let mut parts = vec![drawn];
        for labels in &compiled.labels {
            parts.push(self.of_features(&*labels.source, labels.reach()).await?);
        }
        Ok(Coverage::Union(parts))
    }

    async fn of_source(&self, compiled: &CompiledStyle) -> Result<Coverage, Error> {
        Ok(match &compiled.source {
            RenderSource::Warp(rasters, values) => {
                let mut parts = vec![self.of_rasters(rasters)];
                if let Some(mask) = values.mask.as_ref().filter(|mask| !mask.outside) {
                    parts.push(self.of_vectors(&mask.vectors, 1.0, EXACT).await?);
                }
                Coverage::Intersection(parts)
            }
            RenderSource::Rasterize(vectors, method) => {
                self.filled(self.of_vectors(vectors, margin(method), EXACT).await?, method)
            }
            RenderSource::Table(table, style) => {
                self.filled(self.of_features(&**table, margin(&style.method)).await?, &style.method)
            }
            RenderSource::PerPixel(_, exact, style) | RenderSource::Pieces(exact, style) => {
                self.filled(self.of_features(&**exact, margin(&style.method)).await?, &style.method)
            }
            RenderSource::Map(map) if map.has_background() && self.has_area => Coverage::Everywhere,
            RenderSource::Map(map) => {
                let mut parts = Vec::new();
                for (index, input) in map.inputs.iter().enumerate() {
                    parts.push(match input {
                        MapInput::Features(it) => {
                            self.of_features(&*it.source, map.reach(index)).await?
                        }
                        MapInput::Raster(it) => Box::pin(self.of_image(&it.style)).await?,
                    });
                }
                let drawn = Coverage::Union(parts);
                // Without an area, a background is limited to the bounds of what lies on it.
                match drawn.extent().filter(|_| map.has_background()) {
                    Some(extent) => Coverage::near(polygons([extent], 1), self.tms, SLACK),
                    None if map.has_background() => Coverage::Everywhere,
                    None => drawn,
                }
            }
            RenderSource::Stack(styles) => {
                let mut parts = Vec::new();
                for (_, compiled) in styles {
                    parts.push(Box::pin(self.of_image(compiled)).await?);
                }
                Coverage::Union(parts)
            }
        })
    }

    fn of_rasters(&self, rasters: &RasterSource) -> Coverage {
        let extent = self.tms.bounds();
        // A footprint's sides may be infinite.
        let finite = extent.padded(2.0 * (extent.east - extent.west), extent.north - extent.south);
        let footprints = rasters.footprints_in(self.tms.crs());
        let boxes = footprints.iter().filter_map(|footprint| footprint.intersection(&finite));
        Coverage::near(polygons(boxes, 1), self.tms, SLACK)
    }

    async fn of_vectors(
        &self,
        vectors: &Arc<VectorSource>,
        pixels: f64,
        drift: (f64, f64),
    ) -> Result<Coverage, Error> {
        let (crs, features) = (self.tms.crs(), self.engine.services().planner.features());
        let shapes = Arc::clone(features.geometry(vectors, crs, None).await?.shapes(0.0));
        let edges = (0..shapes.path_kinds().len())
            .filter(|&path| drift != EXACT && shapes.path_kinds()[path] != PathKind::Points)
            .flat_map(|path| shapes.points()[shapes.point_range(path)].windows(2));
        let lengths = edges.map(|edge| (edge[1][0] - edge[0][0]).hypot(edge[1][1] - edge[0][1]));
        let units = drift.0 * lengths.fold(0.0, f64::max) + drift.1 * crs.degree();
        let geometry = Box::new(PreparedGeometry::new(shapes, crs.period()));
        Ok(Coverage::Near(geometry, pixels + SLACK, units))
    }

    async fn of_features(
        &self,
        source: &dyn FeatureSource,
        pixels: f64,
    ) -> Result<Coverage, Error> {
        let (Footprint { layers, is_intersection, is_cut }, mut parts) =
            (source.footprint(), Vec::new());
        let drift = if is_cut { PIECE_DRIFT } else { EXACT };
        for layer in layers {
            parts.push(self.of_vectors(layer, pixels, drift).await?);
        }
        Ok(if is_intersection { Coverage::Intersection(parts) } else { Coverage::Union(parts) })
    }

    /// A burn with `fill` draws everywhere, so without an area it is limited to the features' bounds.
    fn filled(&self, coverage: Coverage, method: &Method) -> Coverage {
        match method {
            Method::Burn(burn) if burn.fill.is_some() && self.has_area => Coverage::Everywhere,
            Method::Burn(burn) if burn.fill.is_some() => {
                Coverage::near(polygons(coverage.extent(), 1), self.tms, SLACK)
            }
            _ => coverage,
        }
    }
}

fn margin(method: &Method) -> f64 {
    if let Method::Draw(drawing) = method { drawing.margin() } else { 1.0 }
}
