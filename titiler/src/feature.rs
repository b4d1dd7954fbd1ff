//! The GeoJSON features in a request's body, and the pixels that they cover.

use std::sync::Arc;

use serde_json::Value;
use tilery_decode::SampleType;
use tilery_engine::{CacheKey, KeyField, Viewport};
use tilery_geo::{Bounds, Crs};
use tilery_rasterize::{Buffers, Burn, Geometry, Merge, Method};
use tilery_render::RasterBuffer;
use tilery_vector::{GeometryType, PathKind, Point, Shapes, project};

use crate::params::RequestError;

/// The number of subpixels that are rasterized at a time.
const SUBPIXELS_AT_ONCE: u32 = 1 << 22;
const MAX_COORDINATE: f64 = 1e12;

/// One feature's geometry, which masks an image or weighs its pixels.
#[derive(Clone, Debug)]
pub(crate) struct Cutline {
    shapes: Arc<Shapes>,
    crs: Crs,
    pub(crate) bounds: Bounds,
}

pub(crate) fn parse_body(body: &[u8]) -> Result<Value, RequestError> {
    serde_json::from_slice(body)
        .map_err(|error| RequestError::of_body(format!("it is not JSON: {error}")))
}

impl Cutline {
    pub(crate) fn of_feature(feature: &Value, crs: &Crs) -> Result<Self, RequestError> {
        let properties = &feature["properties"];
        if feature["type"] != "Feature" || !(properties.is_object() || properties.is_null()) {
            return Err(RequestError::of_body("a GeoJSON Feature is expected"));
        }
        let mut shapes = Shapes::default();
        let is_valid = push_geometry(&feature["geometry"], &mut shapes).is_some();
        shapes.end_feature(GeometryType::GeometryCollection);
        let bounds = Bounds::around(shapes.points().iter().map(|&point| point.into()));
        let bounds = bounds.filter(|_| is_valid).ok_or_else(|| {
            RequestError::of_body("a feature needs a GeoJSON geometry with coordinates")
        })?;
        Ok(Self { shapes: Arc::new(shapes), crs: crs.clone(), bounds })
    }

    /// For each pixel, the share of its `scale` by `scale` subpixels that the geometry touches.
    pub(crate) fn coverage(&self, viewport: &Viewport, scale: u32) -> Vec<f64> {
        let geometry =
            Geometry::new(project(&self.shapes, &self.crs, &viewport.crs), viewport.crs.period());
        let burn = Burn {
            values: None,
            merge: Merge::Last,
            all_touched: true,
            fill: None,
            sample: SampleType::U8,
        };
        let (method, (width, height)) = (Method::Burn(Arc::new(burn)), viewport.size);
        let fine =
            Viewport::new(viewport.crs.clone(), viewport.bounds, (width * scale, height * scale));
        let rows = (SUBPIXELS_AT_ONCE / fine.size.0).max(1);
        let (mut buffers, mut image) = (Buffers::default(), RasterBuffer::default());
        let mut counts = vec![0_u32; width as usize * height as usize];
        for top in (0..fine.size.1).step_by(rows as usize) {
            let size = (fine.size.0, rows.min(fine.size.1 - top));
            let plan = geometry.plan(&fine.lattice, (0, top.into()), size, method.clone());
            plan.run(&mut buffers, &mut image);
            for (y, row) in (top..).zip(image.alpha().chunks(size.0 as usize)) {
                let counts = &mut counts[(y / scale * width) as usize..];
                for (count, parts) in counts.iter_mut().zip(row.chunks(scale as usize)) {
                    *count += parts.iter().map(|&alpha| u32::from(alpha > 0)).sum::<u32>();
                }
            }
        }
        counts.into_iter().map(|count| f64::from(count) / f64::from(scale * scale)).collect()
    }

    /// Masks the pixels that the geometry does not touch.
    pub(crate) fn cut(&self, viewport: &Viewport, image: &mut RasterBuffer) {
        let pixels = image.parts_mut::<u8>().1.iter_mut().zip(self.coverage(viewport, 1));
        pixels.filter(|(_, share)| *share == 0.0).for_each(|(alpha, _)| *alpha = 0);
    }
}

fn push_geometry(geometry: &Value, shapes: &mut Shapes) -> Option<()> {
    let (kind, coordinates) = (geometry["type"].as_str()?, &geometry["coordinates"]);
    if kind == "GeometryCollection" {
        let members = geometry["geometries"].as_array()?;
        return members.iter().try_for_each(|member| push_geometry(member, shapes));
    }
    let (kind, parts) = match kind.strip_prefix("Multi") {
        Some(kind) => (kind, &coordinates.as_array()?[..]),
        None => (kind, std::slice::from_ref(coordinates)),
    };
    for part in parts {
        match kind {
            "Point" => shapes.push_path(PathKind::Points, [point(part)?]),
            "LineString" => shapes.push_path(PathKind::Line, path(part)?),
            "Polygon" => {
                for (index, ring) in part.as_array()?.iter().enumerate() {
                    let kind = if index == 0 { PathKind::Shell } else { PathKind::Hole };
                    shapes.push_path(kind, path(ring)?);
                }
            }
            _ => return None,
        }
    }
    Some(())
}

fn path(positions: &Value) -> Option<Vec<Point>> {
    positions.as_array()?.iter().map(point).collect()
}

fn point(position: &Value) -> Option<Point> {
    let axis = |index: usize| position[index].as_f64().filter(|value| value.abs() < MAX_COORDINATE);
    Some([axis(0)?, axis(1)?])
}

impl KeyField for Cutline {
    fn write(&self, key: &mut CacheKey) {
        let kinds: Vec<_> = self.shapes.path_kinds().iter().map(|&kind| kind as u8).collect();
        key.bytes(bytemuck::cast_slice(self.shapes.points())).field(self.shapes.path_offsets());
        key.bytes(&kinds).field(self.crs.definition());
    }
}
