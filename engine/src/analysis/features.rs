//! The features of a vector layer or an overlay: near a place, or as a file.

use std::io::{self, Write};
use std::sync::Arc;

use tilery_geo::{Bounds, Crs};
use tilery_rasterize::Geometry;
use tilery_vector::{Shapes, to_degrees, touches, write_flatgeobuf, write_geojson};

use super::overlay::OverlayExecutor;
use crate::Error;
use crate::engine::Engine;
use crate::layer::{Layer, LayerSource};
use crate::schedule::{Backend, blocking};
use crate::source::VectorSource;
use crate::style::{
    FOR_OVERLAYS, Features, FilterMask, Parameters, Query, ShownFields, field_index,
};
use crate::tile::{bounds_in, checked_bounds, parse_crs};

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
    pub(crate) vectors: Arc<VectorSource>,
    pub(crate) name: String,
    pub(crate) features: Vec<usize>,
    fields: ShownFields,
    /// For an overlay or a dissolve, how many features of each side had invalid polygons.
    pub repaired: Option<[usize; 2]>,
    /// What cut an overlay's polygons.
    pub backend: Backend,
}

/// Features that include all those near some place.
#[derive(Debug)]
pub(crate) struct Near {
    pub(crate) vectors: Arc<VectorSource>,
    pub(crate) geometry: Arc<Geometry>,
    pub(crate) chosen: FilterMask,
    /// For an overlay, the features that each came from.
    pub(crate) sources: Vec<[Option<u32>; 2]>,
}

impl Features {
    pub(crate) fn crs(&self) -> &Crs {
        match self {
            Self::Layer(vectors, _) => &vectors.crs,
            Self::Overlay(exact) => &exact.sides[0].crs,
        }
    }
}

impl Engine {
    /// `within` gives the place as a box in a system, and `crs` is that of the geometry.
    pub(crate) async fn near(
        &self,
        features: &Features,
        within: impl FnOnce(&Crs) -> Option<Bounds>,
        crs: &Crs,
    ) -> Result<Near, Error> {
        let exact = match features.clone() {
            Features::Overlay(exact) => exact,
            Features::Layer(vectors, chosen) => {
                let geometry = self.geometries.get(&vectors, crs).await?;
                return Ok(Near { vectors, geometry, chosen, sources: Vec::new() });
            }
        };
        let (vectors, sources) = match within(features.crs()) {
            Some(within) => exact.result(self.overlays.overlay_near(&exact, within).await?)?,
            None => (exact.blank(), Vec::new()),
        };
        let crs = crs.clone();
        blocking(move || {
            let (geometry, chosen) =
                (Arc::new(vectors.geometry(&crs)), FilterMask::new(&exact.parameters, &vectors)?);
            Ok(Near { vectors, geometry, chosen, sources })
        })
        .await
    }

    /// Finds the features that pass `filter`, perhaps dissolves them, and of those that touch `bbox`
    /// takes the ones from `offset` up to `limit`.
    pub async fn export(
        &self,
        layer: &Layer,
        bbox: Option<[f64; 4]>,
        query: Query<'_>,
    ) -> Result<Export, Error> {
        let (parameters, crs) =
            (Parameters::from_query(query)?, parse_crs(query.get("crs").as_deref())?);
        parameters.check_kind(&layer.data)?;
        let offset = query.whole("offset", 0.0..=1e15)?.map_or(0, |offset| offset as usize);
        let limit = query.whole("limit", 0.0..=1e15)?.map_or(usize::MAX, |limit| limit as usize);
        let bounds = bbox.map(|bbox| checked_bounds("bbox", bbox, &crs)).transpose()?;
        let dissolve = query.get("dissolve");
        // A group that touches the box may have members anywhere.
        let near = bounds.filter(|_| dissolve.is_none()).map(|own| (own, &crs));
        let mut export = self.overlays.select(layer, parameters.clone(), near).await?;
        if let Some(name) = &dissolve {
            let field = field_index(&export.vectors, "dissolve", name)?;
            let (vectors, repaired) =
                self.overlays.dissolve(export.vectors, export.features, field).await?;
            let (features, repaired) =
                ((0..vectors.shapes.len()).collect(), export.repaired.or(Some([repaired, 0])));
            let fields = ShownFields::new(&parameters, &vectors)?;
            export = Export { vectors, features, fields, repaired, ..export };
        }
        if let Some(bounds) = bounds {
            let known = match layer.data.vectors().filter(|_| dissolve.is_none()) {
                Some(vectors) => Some(self.geometries.get(vectors, &crs).await?),
                None => None,
            };
            export = blocking(move || {
                let geometry = known.unwrap_or_else(|| Arc::new(export.vectors.geometry(&crs)));
                let near = touching(&geometry, &bounds);
                export.features.retain(|feature| near.binary_search(feature).is_ok());
                Ok(export)
            })
            .await?;
        }
        export.features = export.features.into_iter().skip(offset).take(limit).collect();
        Ok(export)
    }
}

impl OverlayExecutor {
    /// A layer's features that pass `filter`. An overlay may leave out those that are far from a box.
    pub(crate) async fn select(
        &self,
        layer: &Layer,
        parameters: Parameters,
        near: Option<(Bounds, &Crs)>,
    ) -> Result<Export, Error> {
        let (vectors, repaired, backend) = self.unfiltered(layer, &parameters, near).await?;
        let name = layer.id.clone();
        blocking(move || {
            let features =
                FilterMask::new(&parameters, &vectors)?.among(0..vectors.shapes.len()).collect();
            let fields = ShownFields::new(&parameters, &vectors)?;
            Ok(Export { vectors, name, features, fields, repaired, backend })
        })
        .await
    }

    /// The same before `filter` is applied, with an overlay's repairs and back end.
    pub(crate) async fn unfiltered(
        &self,
        layer: &Layer,
        parameters: &Parameters,
        near: Option<(Bounds, &Crs)>,
    ) -> Result<(Arc<VectorSource>, Option<[usize; 2]>, Backend), Error> {
        let (mut repaired, mut backend) = (None, Backend::Cpu);
        let vectors = match &layer.data {
            LayerSource::Overlay(overlay) if layer.has_features() => {
                let saved = layer.style.clone().only(FOR_OVERLAYS);
                let exact = self.exact(overlay, parameters.over(&saved)).await?;
                FilterMask::new(parameters, &exact.blank())?;
                ShownFields::new(parameters, &exact.blank())?;
                match near.map(|(bounds, crs)| bounds_in(&bounds, crs, &exact.sides[0].crs)) {
                    Some(None) => exact.blank(),
                    within => {
                        let outcome = self.overlay(&exact, within.flatten()).await?;
                        repaired = Some(outcome.repaired);
                        backend = if outcome.on_device { Backend::Gpu } else { Backend::Cpu };
                        blocking(move || exact.result(outcome)).await?.0
                    }
                }
            }
            _ => Arc::clone(layer.vectors("features")?),
        };
        Ok((vectors, repaired, backend))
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
        let (VectorSource { shapes, crs, .. }, features) =
            (&*self.vectors, self.features.iter().copied());
        let mut properties = self.fields.of(&self.vectors);
        match format {
            FeatureFormat::GeoJson => {
                let mut degrees = to_degrees(&self.own_shapes(), crs);
                // Edges that were straight in another system may now cross.
                if self.repaired.is_some() && *crs != Crs::wgs84() {
                    degrees = tilery_overlay::repair(degrees);
                }
                write_geojson(out, &degrees, &properties, features)
            }
            FeatureFormat::FlatGeobuf => {
                // The format has no ids, so the key becomes a column.
                properties.fields.extend(self.vectors.key().filter(|_| self.fields.is_all()));
                write_flatgeobuf(out, &self.name, crs, shapes, &properties, features)
            }
        }
    }

    /// The layer's shapes, with those that are not wanted emptied where that spares converting them.
    fn own_shapes(&self) -> Arc<Shapes> {
        let all = &self.vectors.shapes;
        if self.features.len() > all.len() / 2 {
            return Arc::clone(all);
        }
        Arc::new(all.only(self.features.iter().copied()))
    }
}
