//! A vector layer's features as a file.

use std::io::{self, Write};
use std::sync::Arc;

use tilery_geo::Bounds;
use tilery_rasterize::Geometry;
use tilery_vector::{GeometryType, Shapes, to_degrees, touches, write_flatgeobuf, write_geojson};

use crate::catalog::Vectors;
use crate::frame::{checked_box, parse_crs};
use crate::schedule::blocking;
use crate::style::{Chosen, Parameters};
use crate::{Engine, Error, Layer, Query};

/// A format that features are written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FeatureFormat {
    /// In WGS 84.
    GeoJson,
    /// In the layer's own system.
    FlatGeobuf,
}

impl FeatureFormat {
    /// Its media type.
    pub fn media_type(self) -> &'static str {
        ["application/geo+json", "application/flatgeobuf"][self as usize]
    }
}

/// The features that a request asks for.
#[derive(Debug)]
pub struct Export {
    vectors: Arc<Vectors>,
    name: String,
    features: Vec<usize>,
}

impl Engine {
    /// Finds the features that pass `filter` and touch `bbox`, from `offset` up to `limit`.
    pub async fn export(
        &self,
        layer: &Layer,
        bbox: Option<[f64; 4]>,
        query: Query<'_>,
    ) -> Result<Export, Error> {
        let vectors = Arc::clone(layer.vectors("features")?);
        let parameters = Parameters::from_query(query)?;
        let offset = query.whole("offset", 0.0..=1e15)?.map_or(0, |offset| offset as usize);
        let limit = query.whole("limit", 0.0..=1e15)?.map_or(usize::MAX, |limit| limit as usize);
        let mut within = None;
        if let Some(bbox) = bbox {
            let crs = parse_crs(query.get("crs").as_deref())?;
            let bounds = checked_box("bbox", bbox, &crs)?;
            within = Some((self.geometries.get(&vectors, &crs).await?, bounds));
        }
        let name = layer.id.clone();
        blocking(move || {
            let chosen = Chosen::new(&parameters, &vectors)?;
            let near = within.map_or_else(
                || (0..vectors.shapes.len()).collect(),
                |(geometry, bounds)| touching(&geometry, &bounds),
            );
            let features = near.into_iter().filter(|&feature| chosen.has(feature));
            Ok(Export { features: features.skip(offset).take(limit).collect(), vectors, name })
        })
        .await
    }
}

fn touching(geometry: &Geometry, bounds: &Bounds) -> Vec<usize> {
    let (near, shifts) = geometry.find(bounds);
    let is_there = |&feature: &usize| {
        shifts.iter().any(|shift| touches(geometry.shapes(0.0), feature, &bounds.moved(-shift)))
    };
    near.into_iter().map(|feature| feature as usize).filter(is_there).collect()
}

impl Export {
    /// Writes them in their file's order.
    pub fn write(&self, format: FeatureFormat, out: impl Write) -> io::Result<()> {
        let (Vectors { shapes, fields, crs, .. }, features) =
            (&*self.vectors, self.features.iter().copied());
        match format {
            FeatureFormat::GeoJson => {
                write_geojson(out, &to_degrees(&self.own_shapes(), crs), fields, features)
            }
            FeatureFormat::FlatGeobuf => {
                write_flatgeobuf(out, &self.name, crs, shapes, fields, features)
            }
        }
    }

    /// The layer's shapes, with those that are not wanted emptied where that spares converting them.
    fn own_shapes(&self) -> Arc<Shapes> {
        let all = &self.vectors.shapes;
        if self.features.len() > all.len() / 2 {
            return Arc::clone(all);
        }
        let mut own = Shapes::default();
        for &feature in &self.features {
            (own.len()..feature).for_each(|_| own.end_feature(GeometryType::Null));
            all.paths(feature).for_each(|(kind, path)| own.push_path(kind, path.iter().copied()));
            own.end_feature(all.types()[feature]);
        }
        Arc::new(own)
    }
}
