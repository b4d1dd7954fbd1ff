//! The definition of a `Summary`: polygons with the statistics of another layer in each.

use std::sync::Arc;
use std::time::Instant;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tilery_config::{Budget, Lease};
use tilery_overlay::Cancel;
use tilery_vector::{Column, Field};

use super::summary_cache::SummaryCache;
use super::zonal::{feature_parameters, raster_parameters, unsuited};
use super::{ComputedLayer, malformed};
use crate::Error;
use crate::analysis::{FeatureSummary, ZonalOptions, fields_beside, zonal_statistics};
use crate::cache_key::CacheKey;
use crate::features::{InMemoryLayer, ScanExtent};
use crate::layer::record::{LayerDefinition, OpenContext, Rank};
use crate::layer::source::{Services, SharedSource};
use crate::layer::vector::VectorFileLayer;
use crate::metadata::{Computation, SummaryDetails};
use crate::params::{Parameters, Query, StyleUse};
use crate::schedule::Scheduler;
use crate::source::{FeatureTable, RasterSource, Scan, TableDetails, VectorSource, Visitor};
use crate::style::Values;

/// The stored form of a summary.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SummaryDefinition {
    pub(crate) source: String,
    pub(crate) zones: String,
    /// The statistics; if empty, the usual ones.
    pub(crate) stats: Vec<String>,
    pub(crate) categorical: bool,
    /// The other parameters of `/zonal`.
    pub(crate) settings: Value,
}

/// A summary, and its result once that is known.
#[derive(Debug)]
pub(super) struct Summary {
    question: Question,
    zones: Arc<VectorSource>,
    placeholder: Arc<VectorSource>,
    memory: Budget,
    cache: SummaryCache,
}

#[derive(Debug)]
enum Question {
    Features(FeatureSummary),
    Pixels { rasters: Arc<RasterSource>, picking: Parameters, statistics: Vec<String> },
}

impl SummaryDefinition {
    /// Reads a definition, given the members that no other kind has.
    pub(crate) fn parse(rest: Map<String, Value>) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Given {
            source: String,
            zones: String,
            #[serde(default)]
            stats: Value,
            #[serde(default)]
            categorical: bool,
            #[serde(flatten)]
            settings: Map<String, Value>,
        }
        let form = r#"{"type":"Summary","source":ID,"zones":ID,"attribute":FIELD,"stats":[NAMES]}"#;
        let Given { source, zones, stats, categorical, settings } =
            serde_json::from_value(rest.into()).map_err(|error| malformed(error, form))?;
        let stats = match stats {
            Value::Null => Vec::new(),
            Value::String(list) => vec![list],
            names => serde_json::from_value(names).map_err(|error| malformed(error, form))?,
        };
        if let Some(name) =
            Parameters::from_value(&settings)?.first_refused(|name| StyleUse::Zonal.reads(name))
        {
            return Err(malformed(format!("{name} belongs in the layer's style"), form));
        }
        Ok(Self { source, zones, stats, categorical, settings: settings.into() })
    }
}

impl LayerDefinition for SummaryDefinition {
    fn members(&self) -> Vec<&str> {
        vec![&self.source, &self.zones]
    }

    fn rank(&self) -> Rank {
        Rank::Summary
    }

    fn open(&self, context: &OpenContext<'_>) -> Result<SharedSource, Error> {
        let (source, polygons) = ((context.member)(&self.source)?, (context.member)(&self.zones)?);
        let (given, options) = (
            Parameters::from_value(&self.settings)?,
            ZonalOptions::new(&self.stats, self.categorical)?,
        );
        let shown = polygons.source.load_vectors()?.ok_or_else(|| unsuited(&source, &polygons))?;
        let (question, zones, parameters, columns, identity) = if let Some(rasters) =
            source.source.rasters()
        {
            shown.check_polygons("a summary by zone")?;
            let (picking, choosing) = raster_parameters(&source, &polygons, &given)?;
            if self.categorical
                || (picking.one("datetime").is_some() && picking.one("pixel_selection").is_none())
            {
                return Err(Error::Unusable(
                    "a raster's Summary has no classes, and merges its dates by pixel_selection; /zonal lists both".into(),
                ));
            }
            let (zones, statistics) =
                (shown.subset("filter", choosing.one("filter"))?, options.usual_or_listed());
            let blank =
                |name| Field { name, column: Column::Real(vec![f64::NAN; zones.shapes.len()]) };
            let bands =
                Values::for_statistics(&picking, &*rasters.with_variables(&picking)?)?.names;
            // Many bands make many columns, which must be known to fit before they are made.
            let bytes = bands.len() * statistics.len() * zones.shapes.len() * size_of::<f64>();
            context.files.vector_memory.lease().grow(bytes).map_err(|shortage| shortage.excess)?;
            let columns = band_columns(&bands, &statistics).map(blank).collect();
            let question = Question::Pixels {
                rasters: Arc::clone(rasters),
                picking: picking.clone(),
                statistics,
            };
            (question, zones, picking, columns, rasters.fingerprint)
        } else {
            let table = source.source.table().ok_or_else(|| unsuited(&source, &polygons))?;
            let (parameters, filter) =
                feature_parameters((&source, &*table), (&polygons, &shown), &given)?;
            let (zones, identity) =
                (shown.subset("right.filter", filter.as_deref())?, table.identity());
            let summary =
                FeatureSummary::new((table, Arc::clone(&zones)), &parameters, (options, false))?;
            let columns = summary.placeholder().columns();
            (Question::Features(summary), zones, parameters, columns, identity)
        };
        let mut key = CacheKey::new(&zones.fingerprint);
        key.field("summary")
            .field(&*self.stats.join(","))
            .field(self.categorical)
            .field(&parameters)
            .field(identity);
        let (identity, fingerprint) =
            (key.finish(), key.field(source.source.fingerprint()).finish());
        let memory = context.files.vector_memory.clone();
        let placeholder = with_columns(&zones, columns, fingerprint, memory.lease())?;
        let cache = SummaryCache::new(identity, fingerprint);
        let details = SummaryDetails {
            source: self.source.clone(),
            zones: self.zones.clone(),
            settings: given.to_json(),
        };
        Ok(Arc::new(ComputedLayer {
            known: VectorFileLayer(Arc::clone(&placeholder)),
            members: [source, polygons],
            summary: Some(Arc::new(Summary { question, zones, placeholder, memory, cache })),
            computation: Computation { join: None, summary: Some(details) },
            _shown: shown,
        }))
    }
}

/// The names of a raster's statistics, band by band. With several bands, each starts with its band's.
fn band_columns<'a>(bands: &'a [String], statistics: &'a [String]) -> impl Iterator<Item = String> {
    bands.iter().flat_map(move |band| {
        statistics
            .iter()
            .map(move |name| if bands.len() > 1 { format!("{band}_{name}") } else { name.clone() })
    })
}

fn with_columns(
    zones: &VectorSource,
    columns: Vec<Field>,
    fingerprint: blake3::Hash,
    lease: Lease,
) -> Result<Arc<VectorSource>, Error> {
    let fields = fields_beside(zones, &columns).into_iter().chain(columns).collect();
    zones.with_fields(fields, fingerprint, lease).map(Arc::new)
}

impl Summary {
    /// The zones with their statistics. Requests share one computation.
    pub(super) async fn result(
        self: &Arc<Self>,
        services: &Services,
    ) -> Result<Arc<VectorSource>, Error> {
        let turn = match self.cache.result_or_turn().await {
            Ok(turn) => turn,
            Err(known) => return known,
        };
        match &self.question {
            Question::Features(question) => {
                // It runs to its end even if this request leaves, or a map that is panned would never get it.
                let (summary, scheduler) = (Arc::clone(self), Arc::clone(services.scheduler()));
                let compute = move |_: &dyn FeatureTable, _: &_| {
                    let _turn = turn;
                    summary.load_with(Some(&scheduler))
                };
                services
                    .planner
                    .features()
                    .scan((&question.table, ScanExtent::Awaited), compute)
                    .await
            }
            Question::Pixels { rasters, picking, statistics } => {
                let (started, query, all) = (
                    Instant::now(),
                    format!("stats={}", statistics.join(",")),
                    Parameters::default(),
                );
                let table = zonal_statistics(
                    &services.planner,
                    (rasters, picking),
                    &self.zones,
                    &all,
                    Query(&query),
                )
                .await;
                let columns = table.map(|table| {
                    let names = band_columns(table.bands(), statistics);
                    names
                        .zip(table.columns(statistics))
                        .map(|(name, column)| Field { name, column })
                        .collect()
                });
                self.finish(started, columns)
            }
        }
    }

    /// The same for a caller that blocks, and has no renderer to read a raster with.
    pub(super) fn load(&self) -> Result<Arc<VectorSource>, Error> {
        self.load_with(None)
    }

    fn load_with(&self, scheduler: Option<&Scheduler>) -> Result<Arc<VectorSource>, Error> {
        match (self.cache.result(), &self.question) {
            (Some(known), _) => known,
            (None, Question::Features(question)) => {
                let (started, table) = (Instant::now(), question.compute(scheduler, &Cancel::default()));
                self.finish(started, table.map(|table| table.columns()))
            }
            (None, Question::Pixels { .. }) => Err(Error::BadParameter(
                "the Summary of a raster cannot be an input here; export its features, and upload those".into(),
            )),
        }
    }

    fn finish(
        &self,
        started: Instant,
        columns: Result<Vec<Field>, Error>,
    ) -> Result<Arc<VectorSource>, Error> {
        let (fingerprint, lease) = (self.placeholder.fingerprint, self.memory.lease());
        self.cache.store(
            started,
            columns.and_then(|columns| with_columns(&self.zones, columns, fingerprint, lease)),
        )
    }
}

impl FeatureTable for Summary {
    fn sample(&self) -> &Arc<VectorSource> {
        &self.placeholder
    }

    fn details(&self) -> TableDetails {
        self.placeholder.details()
    }

    fn lease(&self) -> Lease {
        self.memory.lease()
    }

    fn scan(&self, scan: &Scan, visit: &Visitor<'_>) -> Result<(), Error> {
        InMemoryLayer(self.load()?).scan(scan, visit)
    }
}
