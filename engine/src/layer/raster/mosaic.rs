//! The definition of a mosaic.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tilery_catalogs::Search;
use tilery_config::Excess;

use super::RasterLayer;
use crate::Error;
use crate::layer::record::{LayerDefinition, OpenContext, Rank};
use crate::layer::source::SharedSource;
use crate::source::{RasterSource, is_remote};

/// Bounds a mosaic of layers, whose short list can name a large folder's mosaic many times.
const MAX_MOSAIC_FILES: usize = 1 << 20;

/// A mosaic of other layers, of the files in a folder or under a bucket prefix, or of a catalog's items.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct MosaicDefinition {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) layers: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) url: Option<String>,
    /// What to ask the STAC API at `url` for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) search: Option<Box<Search>>,
}

impl LayerDefinition for MosaicDefinition {
    fn url(&self) -> Option<&str> {
        self.url.as_deref()
    }

    fn members(&self) -> Vec<&str> {
        self.layers.iter().map(String::as_str).collect()
    }

    fn rank(&self) -> Rank {
        if self.layers.is_empty() { Rank::File } else { Rank::Mosaic }
    }

    fn open(&self, context: &OpenContext<'_>) -> Result<SharedSource, Error> {
        let (files, crs) = (context.files, || context.options.given_crs());
        let rasters = match (self.url(), &self.layers[..]) {
            (Some(url), []) if files.names_catalog(url)? => files.catalog_mosaic(url, self.search.as_deref()),
            _ if self.search.is_some() => Err(Error::Unusable("\"search\" needs the \"url\" of a STAC API".into())),
            (Some(url), []) if is_remote(url) => files.prefix_mosaic(url, crs()?.as_ref()),
            (Some(url), []) => files.folder_mosaic(url, crs()?.as_ref()),
            (None, ids @ [_, ..]) => layer_mosaic(ids, context),
            _ => Err(Error::Unusable(
                "a Mosaic needs either \"layers\", a list of ids, or \"url\", a folder or a catalog".into(),
            )),
        };
        Ok(Arc::new(RasterLayer(rasters?)))
    }
}

fn layer_mosaic(ids: &[String], context: &OpenContext<'_>) -> Result<Arc<RasterSource>, Error> {
    let (mut layers, mut scenes) = (Vec::<Arc<RasterSource>>::new(), Vec::new());
    for id in ids {
        let unusable = |error: Error| {
            Error::Unusable(format!("the layer \"{id}\" cannot be in the mosaic: {error}"))
        };
        let member = (context.member)(id)?;
        let nodata = member.style.one("nodata").and_then(|text| text.parse().ok());
        let member = member.source.rasters().ok_or_else(|| {
            unusable(Error::Unusable(format!("it is {}", member.source.kind_name())))
        })?;
        layers.first().unwrap_or(member).check_layer(member).map_err(unusable)?;
        layers.push(Arc::clone(member));
        for scene in &member.scenes {
            scenes.push(Arc::new(scene.of_layer((id, member), scenes.len(), nodata)));
        }
        if scenes.len() > MAX_MOSAIC_FILES {
            return Err(Excess(format!(
                "the mosaic's layers have over {MAX_MOSAIC_FILES} files, which is the limit"
            ))
            .into());
        }
    }
    Ok(RasterSource::of_layers(&layers, scenes, context.files))
}
