//! Vector layers whose features are not held in memory, but read from a table for each request.

use std::sync::{Arc, Weak};

use async_trait::async_trait;
use parking_lot::Mutex;
use tilery_geo::{Bounds, Crs, TileGrid};
use tilery_overlay::Cancel;
use tilery_vector::{GeometryType, centre};

use super::source::{LayerSource, StyleRequest};
use super::vector::{accepts_for_vectors, feature_style_of, image_identity, summary_of};
use crate::Error;
use crate::analysis::{FeatureSet, Sampling, Statistics};
use crate::features::{ScanExtent, TableFeatures};
use crate::metadata::{SourceSummary, VectorLayer, vector_layer};
use crate::params::{Format, Parameters};
use crate::source::{FeatureFilter, FeatureTable, FilterMask, LonLat, SourceFiles, VectorSource};
use crate::style::{CompiledStyle, FeatureStyle, VectorStyle};

/// A layer of one [`FeatureTable`].
#[derive(Debug)]
pub(crate) struct TableLayer {
    features: Arc<TableFeatures>,
    /// The whole table in memory, while an overlay or a request holds it.
    loaded: Mutex<Weak<VectorSource>>,
}

impl TableLayer {
    pub(crate) fn new(table: Arc<dyn FeatureTable>) -> Self {
        Self { features: Arc::new(TableFeatures::new(table)), loaded: Mutex::default() }
    }

    fn sample(&self) -> &Arc<VectorSource> {
        self.features.table.sample()
    }
}

#[async_trait(?Send)]
impl LayerSource for TableLayer {
    fn kind_name(&self) -> &'static str {
        "a vector layer"
    }

    fn summary(&self, _: &TileGrid) -> SourceSummary {
        summary_of(self.sample(), &self.features.table.details())
    }

    fn accepts(&self, parameter: &str) -> bool {
        accepts_for_vectors(parameter)
    }

    fn check_style(&self, parameters: &Parameters) -> Result<(), Error> {
        let style = VectorStyle::parse(parameters, &self.sample().schema(), Format::Png)?;
        style.bind_table((&self.features, None), self.sample().fingerprint).map(drop)
    }

    fn table(&self) -> Option<Arc<dyn FeatureTable>> {
        Some(Arc::clone(&self.features.table))
    }

    fn load_vectors(&self) -> Result<Option<Arc<VectorSource>>, Error> {
        let mut loaded = self.loaded.lock();
        let load = || self.features.table.load(FeatureFilter::default(), Cancel::default());
        let vectors = match loaded.upgrade().map_or_else(load, Ok) {
            // The table has mended itself.
            Err(Error::SourceChanged(_)) => load(),
            vectors => vectors,
        }?;
        *loaded = Arc::downgrade(&vectors);
        Ok(Some(vectors))
    }

    fn files(&self) -> Option<&dyn SourceFiles> {
        self.features.table.files()
    }

    fn has_features(&self) -> bool {
        true
    }

    fn styled_centre(&self, style: &Parameters) -> Option<LonLat> {
        style.one("filter")?;
        centre(&self.sample().degrees(&FilterMask::new(style, self.sample()).ok()?)).map(Into::into)
    }

    fn vector_layers(&self, name: &str, style: &Parameters) -> Result<Vec<VectorLayer>, Error> {
        let types = self.features.table.details().geometry_types;
        let mut dimensions = types.iter().map(|geometry_type| match geometry_type {
            GeometryType::Point | GeometryType::MultiPoint => Some(0),
            GeometryType::LineString | GeometryType::MultiLineString => Some(1),
            GeometryType::Polygon | GeometryType::MultiPolygon => Some(2),
            GeometryType::Null | GeometryType::GeometryCollection => None,
        });
        let dimension = dimensions.next().filter(|&first| dimensions.all(|other| other == first));
        Ok(vec![vector_layer(name, self.sample(), style, dimension.flatten())?])
    }

    async fn image_style(
        &self,
        request: &StyleRequest<'_>,
        format: Format,
    ) -> Result<Arc<CompiledStyle>, Error> {
        let ((parameters, identity), features) =
            (image_identity(request, self.sample(), format), Arc::clone(&self.features));
        let style = VectorStyle::parse(&parameters, &self.sample().schema(), format)?;
        let bind = request
            .services
            .planner
            .features()
            .scan((&self.features.table, ScanExtent::Awaited), move |_, context| {
                style.bind_table((&features, Some(&context.cancel)), identity)
            });
        request.layer.image_styles.get_or_compile(format, identity, bind).await
    }

    async fn feature_style(&self, request: &StyleRequest<'_>) -> Result<Arc<FeatureStyle>, Error> {
        feature_style_of(request, self.sample(), Arc::clone(&self.features) as _).map(Arc::new)
    }

    /// Loads the features that pass the request's filter.
    async fn features(
        &self,
        request: &StyleRequest<'_>,
        _: Option<(Bounds, &Crs)>,
    ) -> Result<FeatureSet, Error> {
        let (table, filter) =
            (&self.features.table, self.sample().schema().filter(&request.overrides)?);
        let (services, source) = (request.services.planner.features(), Arc::clone(table));
        let load = services.scan((table, ScanExtent::Whole), move |_, context| {
            source.load(filter, context.cancel.clone())
        });
        Ok(load.await?.into())
    }

    async fn statistics(
        &self,
        request: &StyleRequest<'_>,
        sampling: Sampling,
    ) -> Result<Statistics, Error> {
        let (services, parameters) =
            (request.services.planner.features(), request.overrides.clone());
        let measure =
            services.scan((&self.features.table, ScanExtent::Whole), move |table, context| {
                Statistics::of_table((table, &context.cancel), &parameters, sampling.bins)
            });
        measure.await
    }
}
