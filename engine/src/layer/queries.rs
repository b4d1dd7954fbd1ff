//! Queries other than tiles: points, statistics, features and legends.

use std::sync::Arc;

use super::Layer;
use super::raster::raster_values;
use super::source::Services;
use super::stack::StackPart;
use crate::Error;
use crate::analysis::{
    AtPoint, Export, Ordered, PointQuery, PointResult, Sampling, Selection, Statistics,
    TableExport, TimeSeries,
};
use crate::metadata::LegendDocument;
use crate::params::{Format, Parameters, Query};
use crate::style::{CompiledStyle, HeightEncoding, ValueParams};
use crate::threads::blocking;
use crate::tile::{checked_bounds, parse_crs};

impl Layer {
    /// The values that a `.tif` would have at a point, or the features there. The point is in the
    /// query's `crs`, or else in WGS 84.
    pub async fn point(
        &self,
        services: &Services,
        point: [f64; 2],
        query: Query<'_>,
    ) -> Result<AtPoint, Error> {
        let (point, planner) = (PointQuery::new(point, query)?, &*services.planner);
        let result = if let Some(stack) = self.source.stack() {
            layers_at(services, &point, stack.parts(self, query)?).await?
        } else if let Some(map) = self.source.map() {
            let request = self.style_request(services, Parameters::from_query(query)?)?;
            layers_at(services, &point, map.parts(&request.overrides.over(&self.style))).await?
        } else if self.has_features() {
            point.features(planner, &self.feature_style(services, query).await?.layers[0]).await?
        } else {
            let style = self.image_style(services, Format::Cog, query).await?;
            self.values_at(services, &point, &style).await?
        };
        Ok(point.answer(result))
    }

    /// Whether [`Self::point`] can answer for this kind of layer.
    pub fn answers_points(&self) -> bool {
        let is_raster = |layer: &Self| layer.source.rasters().is_some();
        let members = self.source.members();
        if self.source.stack().is_some() || self.source.map().is_some() {
            return members.iter().all(|member| member.answers_points());
        }
        // Of the other kinds that have members, only a clipped raster takes `bidx`.
        self.has_features()
            || is_raster(self)
            || (members.first().is_some_and(|left| is_raster(left)) && self.source.accepts("bidx"))
    }

    /// The names, in the result of [`Self::point`], of the layers that may have points or lines. Blocks.
    pub fn point_and_line_layers(&self, query: Query<'_>) -> Result<Vec<String>, Error> {
        let mut layers = self.tileset(query)?.vector_layers;
        let parts = self.source.members().into_iter().map(|member| &**member).chain([self]);
        for map in parts.filter(|part| part.source.map().is_some()) {
            for member in map.source.members() {
                layers.extend(member.source.vector_layers(&member.id, &member.style)?);
            }
        }
        Ok(layers.into_iter().filter(|it| it.dimension != Some(2)).map(|it| it.id).collect())
    }

    async fn values_at(
        &self,
        services: &Services,
        point: &PointQuery<'_>,
        style: &CompiledStyle,
    ) -> Result<PointResult, Error> {
        let (rasters, values) = style.raster_values().ok_or_else(|| self.lacks("a point query"))?;
        point.values(&services.planner, rasters, values).await
    }

    /// The values that [`Self::point`] would give at each date. A saved `datetime` does not limit them.
    pub async fn timeseries(
        &self,
        services: &Services,
        point: [f64; 2],
        query: Query<'_>,
    ) -> Result<TimeSeries, Error> {
        let Some(rasters) = self.source.rasters() else {
            let kind = self.source.kind_name();
            return Err(Error::BadParameter(format!(
                "a time series needs a cube or a mosaic that has dates, and this is {kind}"
            )));
        };
        rasters.check_dates("timeseries")?;
        let overrides = self.style_request(services, Parameters::from_query(query)?)?.overrides;
        let parameters = overrides.over(&self.style.clone().without(&["datetime"]));
        let (all, picking) = (Arc::clone(rasters), parameters.clone());
        let picked = blocking(move || all.series(&picking)).await?;
        let (rasters, params) =
            (rasters.with_variables(&parameters)?, ValueParams::parse(&parameters, false)?);
        let values = raster_values(services, &rasters, &params).await?;
        TimeSeries::read(&services.planner, &PointQuery::new(point, query)?, &picked, &values).await
    }

    /// The layer's statistics. Of the saved style, only what decides which pixels are data applies.
    pub async fn statistics(
        &self,
        services: &Services,
        query: Query<'_>,
        sampling: Sampling,
    ) -> Result<Statistics, Error> {
        let request = self.style_request(services, Parameters::from_query(query)?)?;
        let Some(stack) = self.source.stack() else {
            return self.source.statistics(&request, sampling).await;
        };
        let mut layers = Vec::new();
        for part in stack.parts(self, query)? {
            let query = part.statistics_query(query);
            let measured = Box::pin(part.layer.statistics(services, Query(&query), sampling)).await;
            layers.push((part.layer.id.clone(), measured?));
        }
        Ok(Statistics::of_layers(layers))
    }

    /// Selects features to export: applies `filter`, `dissolve`, `bbox`, `offset` and `limit`, in that
    /// order.
    pub async fn export(
        &self,
        services: &Services,
        bbox: Option<[f64; 4]>,
        query: Query<'_>,
    ) -> Result<Export, Error> {
        let (overrides, crs) =
            (Parameters::from_query(query)?, parse_crs(query.get("crs").as_deref())?);
        let (request, shared) =
            (self.style_request(services, overrides)?, services.planner.features());
        let offset = query.integer("offset", 0.0..=1e15)?.map_or(0, |offset| offset as usize);
        let limit = query.integer("limit", 0.0..=1e15)?.map_or(usize::MAX, |limit| limit as usize);
        let bounds = bbox.map(|bbox| checked_bounds("bbox", bbox, &crs)).transpose()?;
        let dissolve = query.get("dissolve");
        self.source.prepare(services).await?;
        if let (None, None, Some(table)) = (&dissolve, self.source.vectors(), self.source.table()) {
            let (table, window) = ((table, self.id.clone()), bounds.map(|bounds| (bounds, crs)));
            let export = TableExport::select(table, &request.overrides, window, (offset, limit));
            return export.map(Export::Streamed);
        }
        // A dissolved group that touches the bounding box may have members anywhere.
        let near = bounds.filter(|_| dissolve.is_none()).map(|bounds| (bounds, &crs));
        let features = self.source.features(&request, near).await?;
        let mut export =
            Selection::select(features, self.id.clone(), request.overrides.clone()).await?;
        if let Some(field) = &dissolve {
            export = export.dissolved(&shared.overlays, field, &request.overrides).await?;
        }
        if let Some(bounds) = bounds {
            let projected = match self.source.vectors().filter(|_| dissolve.is_none()) {
                Some(vectors) => Some(shared.projected.get(vectors, &crs).await?),
                None => None,
            };
            export = export.within(bounds, crs, projected).await?;
        }
        export.features = export.features.into_iter().skip(offset).take(limit).collect();
        Ok(Export::Selected(export))
    }

    /// The legend of the PNG tiles with the same query, whose `title` and `units` replace the layer's.
    pub async fn legend(
        &self,
        services: &Services,
        query: Query<'_>,
    ) -> Result<LegendDocument, Error> {
        let style = self.image_style(services, Format::Png, query).await?;
        let title_of = |id: &str| {
            let mut layers =
                self.source.members().into_iter().map(|member| &**member).chain([self]);
            layers.find(|layer| layer.id == id)?.options.title.clone()
        };
        let readers = (&services.statistics, services.planner.features());
        let mut legend = LegendDocument::of(readers, (&self.id, &style), &title_of).await?;
        legend.title = query.get("title").unwrap_or(legend.title);
        legend.units = query.get("units").or(legend.units);
        Ok(legend)
    }

    /// How the layer's tiles encode heights in this style, if they do.
    pub async fn height_encoding(
        &self,
        services: &Services,
        format: Format,
        query: Query<'_>,
    ) -> Result<Option<HeightEncoding>, Error> {
        match self.source.archive() {
            Some(archive) => Ok(archive.height_encoding().map(HeightEncoding::named)),
            None => Ok(self.tile_style(services, format, query).await?.height_encoding()),
        }
    }
}

/// What each layer of a stack or a map has at a point.
async fn layers_at(
    services: &Services,
    point: &PointQuery<'_>,
    parts: Vec<StackPart<'_>>,
) -> Result<PointResult, Error> {
    let mut layers = Vec::new();
    for StackPart { layer, name, overrides } in parts {
        let result = if let Some(map) = layer.source.map() {
            Box::pin(layers_at(services, point, map.parts(&overrides.over(&layer.style)))).await
        } else if layer.has_features() {
            let style = layer.compile_features(services, overrides).await?;
            point.features(&services.planner, &style.layers[0]).await
        } else {
            let style = layer.compile_image(services, overrides, Format::Cog).await?;
            layer.values_at(services, point, &style).await
        };
        layers.push((name, result?));
    }
    Ok(PointResult::Layers { layers: Ordered(layers) })
}
