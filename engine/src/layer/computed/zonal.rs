//! Statistics of a layer by zone, as `/zonal` and a `Summary` ask for them.

use std::sync::Arc;

use super::filter_of;
use crate::Error;
use crate::analysis::{FeatureSummary, ZonalOptions, ZonalTable, zonal_statistics};
use crate::features::ScanExtent;
use crate::layer::{Layer, Services};
use crate::params::{Parameters, Query};
use crate::source::{FeatureTable, VectorSource};
use crate::threads::blocking;

/// The parameters that a vector source takes.
const FOR_FEATURES: [&str; 5] = ["attribute", "predicate", "filter", "left.filter", "right.filter"];

/// The source's parameters, with its filter as `left.filter`, and the zones' filter.
///
/// `filter` chooses zones, unless it names fields that only the source has.
pub(super) fn feature_parameters(
    (source, table): (&Layer, &dyn FeatureTable),
    (polygons, zones): (&Layer, &VectorSource),
    given: &Parameters,
) -> Result<(Parameters, Option<String>), Error> {
    if let Some(name) = given.first_refused(|name| FOR_FEATURES.contains(&name)) {
        return Err(Error::parameter(name, "it does nothing in a summary of a vector layer"));
    }
    let side = match zones.schema().filter(given) {
        Ok(_) => "right.filter",
        Err(error) => {
            table.sample().schema().filter(given).map(|_| "left.filter").map_err(|_| error)?
        }
    };
    if given.one("filter").is_some() && given.mentions(side) {
        return Err(Error::parameter("filter", format!("{side} is given too; use one of them")));
    }
    let given =
        given.over(&given.clone().only(&["filter"]).renamed("filter", side)).without(&["filter"]);
    let saved = source.style.clone().only(&["filter"]).renamed("filter", "left.filter");
    Ok((given.over(&saved), filter_of(polygons, "right.filter", &given).map(str::to_owned)))
}

/// A raster source's parameters with its saved ones, and the zones' filter.
pub(super) fn raster_parameters(
    source: &Layer,
    polygons: &Layer,
    given: &Parameters,
) -> Result<(Parameters, Parameters), Error> {
    // `filter` is for the zones, and `left.filter` for a catalog's items.
    let for_raster = given.clone().without(&["filter"]).renamed("left.filter", "filter");
    source.source.check_kind(&for_raster)?;
    Ok((source.with_saved_data(&for_raster), given.over(&polygons.style.clone().only(&["filter"]))))
}

pub(super) fn unsuited(source: &Layer, polygons: &Layer) -> Error {
    let (left, right) = (source.source.kind_name(), polygons.source.kind_name());
    Error::BadParameter(format!(
        "zonal statistics take a raster or a vector layer, and then polygons, not {left} and {right}"
    ))
}

impl Layer {
    /// The statistics of this layer's pixels, at full resolution, or of its features, in each polygon of another.
    pub async fn zonal(
        &self,
        services: &Services,
        polygons: &Self,
        query: Query<'_>,
    ) -> Result<ZonalTable, Error> {
        let (given, zones) = (Parameters::from_query(query)?, Arc::clone(&polygons.source));
        self.source.prepare(services).await?;
        polygons.source.prepare(services).await?;
        let zones = blocking(move || zones.load_vectors())
            .await?
            .ok_or_else(|| unsuited(self, polygons))?;
        if let Some(rasters) = self.source.rasters() {
            zones.check_polygons("a raster's zonal statistics")?;
            let (picking, choosing) = raster_parameters(self, polygons, &given)?;
            let table =
                zonal_statistics(&services.planner, (rasters, &picking), &zones, &choosing, query);
            return table.await.map(ZonalTable::Pixels);
        }
        let table = self.source.table().ok_or_else(|| unsuited(self, polygons))?;
        let (parameters, filter) = feature_parameters((self, &*table), (polygons, &zones), &given)?;
        let (options, source) = (ZonalOptions::from_query(query)?, Arc::clone(&table));
        let scheduler = Arc::clone(services.scheduler());
        let compute =
            services.planner.features().scan((&table, ScanExtent::Whole), move |_, context| {
                let zones = zones.subset("right.filter", filter.as_deref())?;
                FeatureSummary::new((source, zones), &parameters, (options, true))?
                    .compute(Some(&scheduler), &context.cancel)
            });
        compute.await.map(ZonalTable::Features)
    }
}
