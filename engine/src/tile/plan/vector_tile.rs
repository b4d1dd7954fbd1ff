//! Makes Mapbox Vector Tiles, which need no back end.

use tilery_vector::{MvtTile, encode_mvt};

use super::Planner;
use crate::Error;
use crate::features::FeatureQuery;
use crate::style::{FeatureLayer, FeatureStyle};
use crate::tile::viewport::Viewport;

/// Outlines in a vector tile may move by this share of its width: two of its cells.
const TOLERANCE: f64 = 2.0 / MvtTile::EXTENT as f64;

impl Planner {
    /// Encodes the style's layers one after another, which is how a tile holds several.
    pub async fn vector_tile(
        &self,
        style: &FeatureStyle,
        viewport: &Viewport,
    ) -> Result<Vec<u8>, Error> {
        let (mut tile, bounds, crs) = (Vec::new(), viewport.bounds, &viewport.crs);
        let (buffered, tolerance) =
            (MvtTile::buffered(&bounds), (bounds.east - bounds.west) * TOLERANCE);
        for FeatureLayer { name, source, fields, filter } in style.layers.iter().cloned() {
            let query =
                FeatureQuery { window: (buffered, crs), crs, tolerance, fields, filter: &filter };
            let batch = source.features(&self.features, &query).await?;
            let encode = move || {
                let (mut features, shifts) = batch.geometry.find(&buffered);
                features.retain(|&feature| batch.passing.has(feature as usize));
                encode_mvt(&MvtTile {
                    name: &name,
                    shapes: batch.shapes(),
                    properties: &batch.properties(),
                    features: &features,
                    bounds,
                    shifts: &shifts,
                })
            };
            tile.extend(self.scheduler.encode(encode).await?);
        }
        Ok(tile)
    }
}
