//! Vector layers: the features of one file.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use tilery_geo::{Bounds, Crs, TileGrid};
use tilery_vector::{GeometryType, centre};

use super::source::{LayerSource, StyleRequest};
use crate::Error;
use crate::analysis::FeatureSet;
use crate::cache_key::CacheKey;
use crate::features::FilteredLayer;
use crate::metadata::{
    Details, SourceSummary, VectorLayer, described, dimension, fitting_zoom, vector_layer,
};
use crate::params::{FOR_ALL_RENDERED, FOR_DRAWING, FOR_VECTORS, Format, Parameters};
use crate::source::{FilterMask, LonLat, ShownFields, SourceFiles, VectorSource};
use crate::style::{
    CompiledStyle, FeatureLayer, FeatureStyle, compile_vector_style, merge_vector_parameters,
    vector_style_key,
};

/// A layer of one [`VectorSource`].
#[derive(Debug)]
pub(crate) struct VectorFileLayer(pub(crate) Arc<VectorSource>);

#[async_trait(?Send)]
impl LayerSource for VectorFileLayer {
    fn kind_name(&self) -> &'static str {
        "a vector layer"
    }

    fn summary(&self, _: &TileGrid) -> SourceSummary {
        of_vectors(&self.0)
    }

    fn accepts(&self, parameter: &str) -> bool {
        [FOR_ALL_RENDERED, FOR_VECTORS, FOR_DRAWING].iter().any(|names| names.contains(&parameter))
    }

    fn check_style(&self, parameters: &Parameters) -> Result<(), Error> {
        compile_vector_style(parameters, &self.0, Format::Png).map(drop)
    }

    fn vectors(&self) -> Option<&Arc<VectorSource>> {
        Some(&self.0)
    }

    fn files(&self) -> Option<&dyn SourceFiles> {
        Some(&*self.0)
    }

    fn has_features(&self) -> bool {
        true
    }

    fn styled_centre(&self, style: &Parameters) -> Option<LonLat> {
        self.0.centres.get(blake3::hash(style.one("filter")?.as_bytes()), || {
            centre(&self.0.degrees(&FilterMask::new(style, &self.0).ok()?)).map(Into::into)
        })
    }

    fn vector_layers(&self, name: &str, style: &Parameters) -> Result<Vec<VectorLayer>, Error> {
        Ok(vec![vector_layer(name, &self.0, style, dimension(&self.0))?])
    }

    async fn image_style(
        &self,
        request: &StyleRequest<'_>,
        format: Format,
    ) -> Result<Arc<CompiledStyle>, Error> {
        let (layer, vectors) = (request.layer, Arc::clone(&self.0));
        let parameters = merge_vector_parameters(&request.given, &layer.style, &vectors, format);
        let identity = vector_style_key(&parameters, &vectors, format);
        layer
            .image_styles
            .compile_once(format, identity, move || {
                compile_vector_style(&parameters, &vectors, format)
            })
            .await
    }

    async fn feature_style(&self, request: &StyleRequest<'_>) -> Result<Arc<FeatureStyle>, Error> {
        let (name, vectors) = (request.layer.id.clone(), Arc::clone(&self.0));
        let parameters = request.given.over(&request.layer.style);
        let identity = CacheKey::for_style(&vectors.fingerprint)
            .field(parameters.one("filter"))
            .field(parameters.one("fields"))
            .field(&*name)
            .finish();
        let compile = move || {
            let (fields, passing) =
                (ShownFields::new(&parameters, &vectors)?, FilterMask::new(&parameters, &vectors)?);
            let source = Arc::new(FilteredLayer { vectors, passing });
            Ok(FeatureStyle { layers: vec![FeatureLayer { name, source, fields }], identity })
        };
        request.layer.feature_styles.compile_once(Format::Mvt, identity, compile).await
    }

    async fn features(
        &self,
        _: &StyleRequest<'_>,
        _: Option<(Bounds, &Crs)>,
    ) -> Result<FeatureSet, Error> {
        Ok(Arc::clone(&self.0).into())
    }
}

const WORLD: Bounds = Bounds { west: -180.0, south: -90.0, east: 180.0, north: 90.0 };

/// Features have no resolution, so a vector layer's last zoom is one at which streets show.
const VECTOR_ZOOMS: [u8; 2] = [14, 22];

fn of_vectors(vectors: &VectorSource) -> SourceSummary {
    let (bounds, centre) = vectors.place.unwrap_or((WORLD, (0.0, 0.0)));
    let runs = vectors.shapes.types().chunk_by(|a, b| a == b);
    let types: BTreeSet<_> =
        runs.map(|run| run[0]).filter(|&own| own != GeometryType::Null).collect();
    SourceSummary {
        bounds,
        centre,
        sample: centre,
        crs: Some(vectors.crs.clone()),
        zooms: (0, fitting_zoom(&bounds).saturating_add(4).clamp(VECTOR_ZOOMS[0], VECTOR_ZOOMS[1])),
        details: Details::Vector {
            feature_count: vectors.shapes.len(),
            vertex_count: vectors.shapes.points().len(),
            geometry_types: types.iter().map(|own| format!("{own:?}")).collect(),
            fields: described(fields(vectors)),
            format: vectors.format,
            table: vectors.table.clone(),
            notes: vectors.notes.clone(),
            size: vectors.sources[0].size(),
        },
    }
}

fn fields(vectors: &VectorSource) -> Vec<(String, &'static str)> {
    vectors.fields.iter().map(|own| (own.name.clone(), own.type_name())).collect()
}
