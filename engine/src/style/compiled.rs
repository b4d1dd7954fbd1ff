//! A style compiled for one layer and one format, and those that a layer keeps.

use std::sync::Arc;

use parking_lot::RwLock;
use tilery_rasterize::Method;
use tilery_render::{Blend, Stage};

use super::overlay::{PerPixel, PieceStyle, VectorOverlay};
use super::params::{Parameters, Query};
use super::raster::{Legend, Values};
use super::vector::{FilterMask, Listing};
use super::{Format, vector};
use crate::Error;
use crate::engine::Engine;
use crate::layer::{Layer, LayerSource};
use crate::schedule::{Latency, blocking};
use crate::source::{RasterSource, TileArchive, VectorSource};

/// A layer forgets its recipes beyond either of these, so that clients cannot fill memory with them.
const MAX_RECIPES: usize = 64;
const MAX_FEATURE_ENTRIES: usize = 16 << 20;

/// Where a tile's content comes from.
#[derive(Debug)]
pub(crate) enum RenderSource {
    Warp(Arc<RasterSource>, Box<Values>),
    Rasterize(Arc<VectorSource>, Method),
    Features(Features, Listing),
    /// Each layer's id and recipe, from the bottom up.
    Stack(Vec<(String, Arc<CompiledStyle>)>),
    /// An overlay, from pictures of its sides.
    PerPixel(PerPixel, Arc<VectorOverlay>, PieceStyle),
    /// An overlay, from the exact pieces under the tile.
    Pieces(Arc<VectorOverlay>, PieceStyle),
    /// One tile of an archive.
    Stored(Arc<TileArchive>, tilery_archive::TileCoord),
}

#[derive(Clone, Debug)]
pub(crate) enum Features {
    Layer(Arc<VectorSource>, FilterMask),
    Overlay(Arc<VectorOverlay>),
}

/// All that every tile of one style shares.
#[derive(Debug)]
pub(crate) struct CompiledStyle {
    pub(crate) source: RenderSource,
    /// From values to colours; nothing for a COG.
    pub(crate) colours: Vec<Stage>,
    pub(crate) legend: Option<Legend>,
    /// Whether lossy compression would change what the colours mean.
    pub(crate) is_exact: bool,
    /// How its image meets those below it, and its opacity.
    pub(crate) blending: (Blend, f32),
    /// A hash of the layer's content and of the style.
    pub(crate) identity: blake3::Hash,
    pub(crate) cost: Latency,
}

impl CompiledStyle {
    pub(crate) fn new(source: RenderSource, identity: blake3::Hash) -> Self {
        let (colours, legend, is_exact, cost) = Default::default();
        Self { source, colours, legend, is_exact, blending: (Blend::Normal, 1.0), identity, cost }
    }

    /// Those of a stack's layers with their ids, or else itself.
    pub(crate) fn layers(&self) -> Vec<(&str, &Self)> {
        match &self.source {
            RenderSource::Stack(styles) => styles.iter().map(|(id, own)| (&**id, &**own)).collect(),
            _ => vec![("", self)],
        }
    }

    pub(crate) fn identify(content: &blake3::Hash, style: &impl std::fmt::Debug) -> blake3::Hash {
        // Another version may draw the same request differently.
        let style = format!("{} {style:?}", env!("CARGO_PKG_VERSION"));
        blake3::keyed_hash(content.as_bytes(), style.as_bytes())
    }
}

/// A layer's compiled styles, by format and the query's own text, so that most tiles parse nothing.
#[derive(Debug, Default)]
pub(crate) struct StyleCache {
    kept: RwLock<[foldhash::HashMap<String, Arc<CompiledStyle>>; 5]>,
    /// A vector style has an entry for each feature, so equal requests wait for one to be compiled.
    compiling: tokio::sync::Mutex<()>,
}

impl StyleCache {
    fn get(&self, format: Format, query: &str) -> Option<Arc<CompiledStyle>> {
        self.kept.read()[format as usize].get(query).cloned()
    }

    fn insert(&self, format: Format, query: &str, compiled: Arc<CompiledStyle>, features: usize) {
        let styles = &mut self.kept.write()[format as usize];
        if styles.len() >= (MAX_FEATURE_ENTRIES / features.max(1)).clamp(8, MAX_RECIPES) {
            styles.clear();
        }
        styles.insert(query.into(), compiled);
    }
}

impl Engine {
    pub(crate) async fn compiled(
        &self,
        layer: &Layer,
        format: Format,
        query: Query<'_>,
    ) -> Result<Arc<CompiledStyle>, Error> {
        match layer.styles.get(format, query.0) {
            Some(compiled) => Ok(compiled),
            None => Box::pin(self.compile(layer, format, query)).await,
        }
    }

    async fn compile(
        &self,
        layer: &Layer,
        format: Format,
        query: Query<'_>,
    ) -> Result<Arc<CompiledStyle>, Error> {
        layer.check_prefixes(query)?;
        let compiled = match &layer.data {
            LayerSource::Stack(members) => {
                Arc::new(self.compile_stack(layer, members, format, query).await?)
            }
            _ => self.compile_one(layer, &Parameters::from_query(query)?, format).await?,
        };
        layer.styles.insert(format, query.0, Arc::clone(&compiled), layer.data.feature_count());
        Ok(compiled)
    }

    /// For any layer but a stack.
    pub(crate) async fn compile_one(
        &self,
        layer: &Layer,
        given: &Parameters,
        format: Format,
    ) -> Result<Arc<CompiledStyle>, Error> {
        given.check_kind(&layer.data)?;
        if format != Format::Mvt && given.one("fields").is_some() {
            let cause =
                "an image has none; it is for vector tiles, features, /point and /statistics";
            return Err(Error::parameter("fields", cause));
        }
        let vectors = match &layer.data {
            LayerSource::Archive(_) => return Err(layer.only_tiles()),
            LayerSource::Overlay(overlay) if format != Format::Mvt || layer.has_features() => {
                return Ok(Arc::new(self.compile_overlay(layer, overlay, given, format).await?));
            }
            LayerSource::Raster(rasters) if format != Format::Mvt => {
                return Ok(Arc::new(
                    self.compile_raster(rasters, (given, &layer.style), (format, None)).await?,
                ));
            }
            _ => Arc::clone(layer.vectors(".mvt")?),
        };
        let (parameters, name) =
            (vector::merged(given, &layer.style, &vectors, format), layer.id.clone());
        // No query has a # in it.
        let key = format!("#{}", vector::identity(&parameters, &vectors, &name, format));
        let _turn = layer.styles.compiling.lock().await;
        if let Some(compiled) = layer.styles.get(format, &key) {
            return Ok(compiled);
        }
        let compiled = Arc::new(
            blocking(move || vector::compile(&parameters, &vectors, &name, format)).await?,
        );
        layer.styles.insert(format, &key, Arc::clone(&compiled), layer.data.feature_count());
        Ok(compiled)
    }
}
