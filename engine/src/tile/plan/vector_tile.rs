//! Makes Mapbox Vector Tiles, which need no back end.

use tilery_vector::{MvtLayer, MvtTile, Thinning, encode_bounded_mvt};

use super::Planner;
use crate::Error;
use crate::features::{FeatureBatch, FeatureQuery};
use crate::style::{FeatureLayer, FeatureStyle};
use crate::tile::viewport::Viewport;

/// Outlines in a vector tile may move by this share of its width: two of its cells.
const TOLERANCE: f64 = 2.0 / MvtTile::EXTENT as f64;

impl Planner {
    /// Encodes the style's layers as one tile, and says whether it was thinned to fit.
    pub async fn vector_tile(
        &self,
        style: &FeatureStyle,
        viewport: &Viewport,
    ) -> Result<(Vec<u8>, Thinning), Error> {
        let (mut batches, bounds, crs) = (Vec::new(), viewport.bounds, &viewport.crs);
        let (buffered, tolerance) =
            (MvtTile::buffered(&bounds), (bounds.east - bounds.west) * TOLERANCE);
        for FeatureLayer { name, source, fields, filter } in style.layers.iter().cloned() {
            let (window, tile) = ((buffered, crs), Some(bounds));
            let query = FeatureQuery { window, crs, tolerance, fields, filter: &filter, tile };
            batches.push((name, source.features(&self.features, &query).await?));
        }
        let encode = move || {
            let find = |(_, batch): &(String, FeatureBatch)| {
                let (mut features, shifts) = batch.geometry.find(&buffered);
                features.retain(|&feature| batch.passing.has(feature as usize));
                let ranks: Vec<_> =
                    features.iter().map(|&feature| batch.rank(feature as usize)).collect();
                (features, shifts, ranks)
            };
            let found: Vec<_> = batches.iter().map(find).collect();
            let properties: Vec<_> = batches.iter().map(|(_, batch)| batch.properties()).collect();
            let simplifiers: Vec<_> =
                batches.iter().map(|(_, batch)| move |step: u32| &**batch.shapes(step)).collect();
            let layer = |index: usize| {
                let ((name, batch), (features, shifts, ranks)) = (&batches[index], &found[index]);
                let (shapes, properties) = (batch.shapes(1), &properties[index]);
                let tile = MvtTile { name, shapes, properties, features, bounds, shifts };
                MvtLayer { tile, ranks, min_rank: batch.min_rank, simplified: &simplifiers[index] }
            };
            encode_bounded_mvt(&(0..batches.len()).map(layer).collect::<Vec<_>>())
        };
        self.scheduler.encode(encode).await
    }
}
