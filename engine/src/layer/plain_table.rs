//! Plain tables: rows with no geometry, which a `Join` adds to features.

use std::sync::Arc;

use async_trait::async_trait;
use tilery_geo::{Bounds, Crs, TileGrid};
use tilery_vector::VectorFormat;

use super::source::{LayerSource, StyleRequest};
use crate::Error;
use crate::analysis::FeatureSet;
use crate::metadata::{Details, SourceSummary, described};
use crate::params::Parameters;
use crate::source::{SourceFiles, VectorSource};

/// A layer of a file that was read with `geometry=none`.
#[derive(Debug)]
pub(crate) struct PlainTableLayer(pub(crate) Arc<VectorSource>);

#[async_trait(?Send)]
impl LayerSource for PlainTableLayer {
    fn kind_name(&self) -> &'static str {
        "a table with no geometry"
    }

    fn summary(&self, _: &TileGrid) -> SourceSummary {
        let (rows, details) = (&self.0, self.0.details());
        SourceSummary {
            bounds: Bounds { west: -180.0, south: -90.0, east: 180.0, north: 90.0 },
            centre: (0.0, 0.0),
            sample: (0.0, 0.0),
            crs: None,
            zooms: (0, 0),
            details: Details::Table {
                row_count: details.feature_count,
                fields: rows.fields.iter().map(|field| described(&field.name, field)).collect(),
                format: if rows.format == Some(VectorFormat::GeoParquet) {
                    "Parquet"
                } else {
                    details.format
                },
                notes: rows.notes.clone(),
                size: details.size,
            },
        }
    }

    fn accepts(&self, parameter: &str) -> bool {
        matches!(parameter, "filter" | "fields" | "attribute")
    }

    fn check_style(&self, parameters: &Parameters) -> Result<(), Error> {
        self.0.schema().filter(parameters).map(drop)
    }

    fn rows(&self) -> Option<&Arc<VectorSource>> {
        Some(&self.0)
    }

    fn files(&self) -> Option<&dyn SourceFiles> {
        Some(&*self.0)
    }

    async fn features(
        &self,
        _: &StyleRequest<'_>,
        _: Option<(Bounds, &Crs)>,
    ) -> Result<FeatureSet, Error> {
        Ok(Arc::clone(&self.0).into())
    }
}
