//! Vector layers: the features of one file, in memory.

use std::sync::Arc;

use async_trait::async_trait;
use tilery_geo::{Bounds, Crs, TileGrid};
use tilery_vector::centre;

use super::source::{LayerSource, StyleRequest};
use crate::Error;
use crate::analysis::FeatureSet;
use crate::cache_key::CacheKey;
use crate::features::{FeatureSource, InMemoryLayer};
use crate::metadata::{
    Details, SourceSummary, VectorLayer, described, dimension, fitting_zoom, vector_layer,
};
use crate::params::{FOR_ALL_RENDERED, FOR_DRAWING, FOR_LABELS, FOR_VECTORS, Format, Parameters};
use crate::source::{FilterMask, LonLat, SourceFiles, TableDetails, VectorSource};
use crate::style::{
    CompiledStyle, FeatureLayer, FeatureStyle, VectorStyle, merge_vector_parameters,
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
        summary_of(&self.0, &self.0.details())
    }

    fn accepts(&self, parameter: &str) -> bool {
        accepts_for_vectors(parameter)
    }

    fn check_style(&self, parameters: &Parameters) -> Result<(), Error> {
        // Some faults show only with the data. The result is dropped, so any identity will do.
        let style = VectorStyle::parse(parameters, &self.0.schema(), Format::Png)?;
        style.bind(&self.0, self.0.fingerprint).map(drop)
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
        let ((parameters, identity), vectors) =
            (image_identity(request, &self.0, format), Arc::clone(&self.0));
        let compile = move || {
            VectorStyle::parse(&parameters, &vectors.schema(), format)?.bind(&vectors, identity)
        };
        request.layer.image_styles.compile_once(format, identity, compile).await
    }

    async fn feature_style(&self, request: &StyleRequest<'_>) -> Result<Arc<FeatureStyle>, Error> {
        let style =
            feature_style_of(request, &self.0, Arc::new(InMemoryLayer(Arc::clone(&self.0))))?;
        // Equal styles share one filter, and so its mask.
        let identity = style.identity;
        request
            .layer
            .feature_styles
            .get_or_compile(Format::Mvt, identity, async { Ok(style) })
            .await
    }

    async fn features(
        &self,
        _: &StyleRequest<'_>,
        _: Option<(Bounds, &Crs)>,
    ) -> Result<FeatureSet, Error> {
        Ok(Arc::clone(&self.0).into())
    }
}

pub(super) fn accepts_for_vectors(parameter: &str) -> bool {
    [FOR_ALL_RENDERED, FOR_VECTORS, FOR_DRAWING, FOR_LABELS]
        .iter()
        .any(|names| names.contains(&parameter))
}

/// A request's parameters over the saved style, and the identity of the image style that they make.
pub(super) fn image_identity(
    request: &StyleRequest<'_>,
    vectors: &VectorSource,
    format: Format,
) -> (Parameters, blake3::Hash) {
    let parameters =
        merge_vector_parameters(&request.overrides, &request.layer.style, vectors, format);
    let mut key = CacheKey::for_style(&vectors.fingerprint);
    let identity = key.field(&parameters).field(format.extension()).finish();
    (parameters, identity)
}

/// The vector tile style for a source whose features have the schema and the fingerprint of `vectors`.
pub(super) fn feature_style_of(
    request: &StyleRequest<'_>,
    vectors: &VectorSource,
    source: Arc<dyn FeatureSource>,
) -> Result<FeatureStyle, Error> {
    let (name, schema) = (request.layer.id.clone(), vectors.schema());
    let parameters = request.overrides.over(&request.layer.style);
    let identity = CacheKey::for_style(&vectors.fingerprint)
        .field(parameters.one("filter"))
        .field(parameters.one("fields"))
        .field(&*name)
        .finish();
    let (fields, filter) = (schema.shown_fields(&parameters)?, schema.filter(&parameters)?);
    Ok(FeatureStyle { layers: vec![FeatureLayer { name, source, fields, filter }], identity })
}

const WORLD: Bounds = Bounds { west: -180.0, south: -90.0, east: 180.0, north: 90.0 };

/// The range of a vector layer's maximum zoom. Features have no resolution, so it is at least
/// street level.
const VECTOR_ZOOMS: [u8; 2] = [14, 22];

pub(super) fn summary_of(vectors: &VectorSource, details: &TableDetails) -> SourceSummary {
    let (bounds, centre) = vectors.extent.unwrap_or((WORLD, (0.0, 0.0)));
    SourceSummary {
        bounds,
        centre,
        sample: centre,
        crs: Some(vectors.crs.clone()),
        zooms: (0, fitting_zoom(&bounds).saturating_add(4).clamp(VECTOR_ZOOMS[0], VECTOR_ZOOMS[1])),
        details: Details::Vector {
            feature_count: details.feature_count,
            vertex_count: details.vertex_count,
            geometry_types: details.geometry_types.iter().map(|kind| format!("{kind:?}")).collect(),
            fields: vectors.fields.iter().map(|field| described(&field.name, field)).collect(),
            format: details.format,
            table: vectors.table.clone(),
            notes: vectors.notes.clone(),
            size: details.size,
            computation: Box::default(),
        },
    }
}
