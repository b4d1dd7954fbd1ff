//! A layer's features page by page, or one by its id.

use std::sync::Arc;

use tilery_geo::Crs;

use super::Layer;
use super::source::{Services, StyleRequest};
use crate::Error;
use crate::analysis::{Criteria, FeaturePage, PageRange, position_in_table, row_of_id};
use crate::features::ScanExtent;
use crate::params::{Parameters, Query};
use crate::source::FeatureTable;
use crate::threads::blocking;
use crate::tile::checked_bounds;

impl Layer {
    /// A page of the features that pass `filter`, match `datetime` and touch a bounding box.
    pub async fn feature_page(
        &self,
        services: &Services,
        (bbox, range): (Option<([f64; 4], Crs)>, PageRange),
        query: Query<'_>,
    ) -> Result<FeaturePage, Error> {
        let (request, shared) = (self.page_request(services, query)?, services.planner.features());
        let window = match bbox {
            Some((bbox, crs)) => Some((checked_bounds("bbox", bbox, &crs)?, crs)),
            None => None,
        };
        if let Some(table) = self.stored_table() {
            let source = (&**table.sample(), &table.date_fields()[..]);
            let criteria = Criteria::new(source, (&request.overrides, query), window)?;
            let page = shared.scan((&table, ScanExtent::Awaited), move |table, context| {
                criteria.page_of_table((table, &context.cancel), range)
            });
            return page.await;
        }
        // An overlay is computed whole, since its pieces' ids would otherwise depend on the bounding box.
        let features = self.source.features(&request, None).await?;
        let projected = match self.source.vectors().zip(window.as_ref()) {
            Some((vectors, (_, crs))) => Some(shared.projected.get(vectors, crs).await?),
            None => None,
        };
        let (parameters, query) = (request.overrides, query.0.to_owned());
        blocking(move || {
            Criteria::new((&features.vectors, &[]), (&parameters, Query(&query)), window)?
                .page_in_memory(features, projected, range)
        })
        .await
    }

    /// The feature that has an id, as a page of one.
    pub async fn feature(
        &self,
        services: &Services,
        id: &str,
        query: Query<'_>,
    ) -> Result<FeaturePage, Error> {
        let (request, wanted) = (self.page_request(services, query)?, id.to_owned());
        // A filter would move the page on to the next feature that passes it.
        let shown = request.overrides.clone().only(&["fields"]);
        let page = if let Some(table) = self.stored_table() {
            let criteria = Criteria::new((table.sample(), &[]), (&shown, Query("")), None)?;
            let shared = services.planner.features();
            let find = shared.scan((&table, ScanExtent::Awaited), move |table, context| {
                let table = (table, &context.cancel);
                let position = position_in_table(table, &wanted)?;
                position.map(|at| criteria.page_of_table(table, PageRange::at(at))).transpose()
            });
            find.await?
        } else {
            let features = self.source.features(&request, None).await?;
            let criteria = Criteria::new((&features.vectors, &[]), (&shown, Query("")), None)?;
            blocking(move || {
                let row = row_of_id(&features.vectors, features.vectors.shapes.len(), &wanted);
                row.map(|row| criteria.page_in_memory(features, None, PageRange::at(row as u64)))
                    .transpose()
            })
            .await?
        };
        page.filter(|page| page.count() > 0)
            .ok_or_else(|| Error::NotFound(format!("\"{}\" has no feature \"{id}\"", self.id)))
    }

    /// For features, `datetime` is no rendering parameter.
    fn page_request<'a>(
        &'a self,
        services: &'a Services,
        query: Query<'_>,
    ) -> Result<StyleRequest<'a>, Error> {
        self.style_request(services, Parameters::from_query(query)?.without(&["datetime"]))
    }

    /// The layer's table, if its features are on disk or in a database.
    fn stored_table(&self) -> Option<Arc<dyn FeatureTable>> {
        let is_in_memory = self.source.vectors().is_some() || !self.source.members().is_empty();
        self.source.table().filter(|_| !is_in_memory)
    }
}
