//! Vector layers whose fields are computed from two other layers: joins and summaries.

mod join;
mod summary;
mod summary_cache;
mod zonal;

use std::sync::Arc;

use async_trait::async_trait;
use tilery_geo::{Bounds, Crs, TileGrid};

pub(crate) use self::join::JoinDefinition;
use self::summary::Summary;
pub(crate) use self::summary::SummaryDefinition;
use super::Layer;
use super::source::{LayerSource, Services, StyleRequest};
use super::vector::VectorFileLayer;
use crate::Error;
use crate::analysis::FeatureSet;
use crate::metadata::{Computation, Details, SourceSummary, VectorLayer};
use crate::params::{Format, Parameters};
use crate::source::{FeatureTable, LonLat, VectorSource};
use crate::style::{CompiledStyle, FeatureStyle};

/// A join or a summary, which is served as a vector layer in memory.
#[derive(Debug)]
struct ComputedLayer {
    members: [Arc<Layer>; 2],
    /// A join's features. For a summary, the zones with the right fields but not yet their values.
    known: VectorFileLayer,
    /// A summary may take long, and so is computed by the first request for its values.
    summary: Option<Arc<Summary>>,
    computation: Computation,
    /// The member whose geometry is shown, which keeps its share of the memory budget.
    _shown: Arc<VectorSource>,
}

impl ComputedLayer {
    async fn computed(&self, services: &Services) -> Result<VectorFileLayer, Error> {
        Ok(VectorFileLayer(match &self.summary {
            Some(summary) => summary.result(services).await?,
            None => Arc::clone(&self.known.0),
        }))
    }
}

/// A member's filter: the parameter `name` if that is given, even empty, and otherwise its saved one.
fn filter_of<'a>(member: &'a Layer, name: &str, parameters: &'a Parameters) -> Option<&'a str> {
    if parameters.mentions(name) { parameters.one(name) } else { member.style.one("filter") }
}

/// The error for a definition that does not have the right `form`.
fn malformed(cause: impl std::fmt::Display, form: &str) -> Error {
    Error::Unusable(format!("the definition cannot be used ({cause}); expected {form}"))
}

#[async_trait(?Send)]
impl LayerSource for ComputedLayer {
    fn kind_name(&self) -> &'static str {
        self.known.kind_name()
    }

    fn summary(&self, tms: &TileGrid) -> SourceSummary {
        let mut summary = self.known.summary(tms);
        if let Details::Vector { format, computation, .. } = &mut summary.details {
            *format = if self.summary.is_some() { "Summary" } else { "Join" };
            **computation = self.computation.clone();
        }
        summary
    }

    fn accepts(&self, parameter: &str) -> bool {
        self.known.accepts(parameter)
    }

    fn check_style(&self, parameters: &Parameters) -> Result<(), Error> {
        self.known.check_style(parameters)
    }

    fn vectors(&self) -> Option<&Arc<VectorSource>> {
        self.summary.is_none().then_some(&self.known.0)
    }

    fn table(&self) -> Option<Arc<dyn FeatureTable>> {
        self.summary
            .as_ref()
            .map_or_else(|| self.known.table(), |summary| Some(Arc::clone(summary) as _))
    }

    fn load_vectors(&self) -> Result<Option<Arc<VectorSource>>, Error> {
        self.summary
            .as_ref()
            .map_or(Ok(Arc::clone(&self.known.0)), |summary| summary.load())
            .map(Some)
    }

    async fn prepare(&self, services: &Services) -> Result<(), Error> {
        self.computed(services).await.map(drop)
    }

    fn members(&self) -> Vec<&Arc<Layer>> {
        self.members.iter().collect()
    }

    fn has_features(&self) -> bool {
        true
    }

    fn styled_centre(&self, style: &Parameters) -> Option<LonLat> {
        self.known.styled_centre(style)
    }

    fn vector_layers(&self, name: &str, style: &Parameters) -> Result<Vec<VectorLayer>, Error> {
        self.known.vector_layers(name, style)
    }

    async fn image_style(
        &self,
        request: &StyleRequest<'_>,
        format: Format,
    ) -> Result<Arc<CompiledStyle>, Error> {
        self.computed(request.services).await?.image_style(request, format).await
    }

    async fn feature_style(&self, request: &StyleRequest<'_>) -> Result<Arc<FeatureStyle>, Error> {
        self.computed(request.services).await?.feature_style(request).await
    }

    async fn features(
        &self,
        request: &StyleRequest<'_>,
        near: Option<(Bounds, &Crs)>,
    ) -> Result<FeatureSet, Error> {
        self.computed(request.services).await?.features(request, near).await
    }
}
