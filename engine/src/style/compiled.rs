//! A style compiled for one layer and one format, and those that a layer keeps.

use std::sync::Arc;

use parking_lot::RwLock;
use tilery_rasterize::Method;
use tilery_render::{Blend, Stage};

use super::overlay::{Exact, PerPixel, PieceStyle};
use super::params::{Parameters, Query};
use super::raster::{Legend, Values};
use super::vector::{Chosen, Listing};
use super::{Format, vector};
use crate::Error;
use crate::engine::Engine;
use crate::layer::{Data, Layer};
use crate::schedule::{Cost, blocking};
use crate::source::{Rasters, TileArchive, Vectors};

/// A layer forgets its recipes beyond either of these, so that clients cannot fill memory with them.
const MOST_RECIPES: usize = 64;
const MOST_FEATURE_ENTRIES: usize = 16 << 20;

/// Where a tile's content comes from.
#[derive(Debug)]
pub(crate) enum Making {
    Warp(Arc<Rasters>, Box<Values>),
    Rasterize(Arc<Vectors>, Method),
    Features(Features, Listing),
    /// Each layer's id and recipe, from the bottom up.
    Stack(Vec<(String, Arc<Recipe>)>),
    /// An overlay, from pictures of its sides.
    PerPixel(PerPixel, Arc<Exact>, PieceStyle),
    /// An overlay, from the exact pieces under the tile.
    Pieces(Arc<Exact>, PieceStyle),
    /// One tile of an archive.
    Stored(Arc<TileArchive>, tilery_archive::Place),
}

#[derive(Clone, Debug)]
pub(crate) enum Features {
    Layer(Arc<Vectors>, Chosen),
    Overlay(Arc<Exact>),
}

/// All that every tile of one style shares.
#[derive(Debug)]
pub(crate) struct Recipe {
    pub(crate) making: Making,
    /// From values to colours; nothing for a COG.
    pub(crate) colours: Vec<Stage>,
    pub(crate) legend: Option<Legend>,
    /// Whether lossy compression would change what the colours mean.
    pub(crate) is_exact: bool,
    /// How its image meets those below it, and its opacity.
    pub(crate) coat: (Blend, f32),
    /// A hash of the layer's content and of the style.
    pub(crate) identity: blake3::Hash,
    pub(crate) cost: Cost,
}

impl Recipe {
    pub(crate) fn new(making: Making, identity: blake3::Hash) -> Self {
        let (colours, legend, is_exact, cost) = Default::default();
        Self { making, colours, legend, is_exact, coat: (Blend::Normal, 1.0), identity, cost }
    }

    /// Those of a stack's layers with their ids, or else itself.
    pub(crate) fn layers(&self) -> Vec<(&str, &Self)> {
        match &self.making {
            Making::Stack(recipes) => recipes.iter().map(|(id, own)| (&**id, &**own)).collect(),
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
pub(crate) struct Recipes {
    kept: RwLock<[foldhash::HashMap<String, Arc<Recipe>>; 5]>,
    /// A vector style has an entry for each feature, so equal requests wait for one to be compiled.
    compiling: tokio::sync::Mutex<()>,
}

impl Recipes {
    fn get(&self, format: Format, query: &str) -> Option<Arc<Recipe>> {
        self.kept.read()[format as usize].get(query).cloned()
    }

    fn insert(&self, format: Format, query: &str, recipe: Arc<Recipe>, features: usize) {
        let recipes = &mut self.kept.write()[format as usize];
        if recipes.len() >= (MOST_FEATURE_ENTRIES / features.max(1)).clamp(8, MOST_RECIPES) {
            recipes.clear();
        }
        recipes.insert(query.into(), recipe);
    }
}

impl Engine {
    pub(crate) async fn recipe(
        &self,
        layer: &Layer,
        format: Format,
        query: Query<'_>,
    ) -> Result<Arc<Recipe>, Error> {
        match layer.recipes.get(format, query.0) {
            Some(recipe) => Ok(recipe),
            None => Box::pin(self.compile(layer, format, query)).await,
        }
    }

    async fn compile(
        &self,
        layer: &Layer,
        format: Format,
        query: Query<'_>,
    ) -> Result<Arc<Recipe>, Error> {
        layer.check_prefixes(query)?;
        let recipe = match &layer.data {
            Data::Stack(members) => {
                Arc::new(self.compile_stack(layer, members, format, query).await?)
            }
            _ => self.compile_one(layer, &Parameters::from_query(query)?, format).await?,
        };
        layer.recipes.insert(format, query.0, Arc::clone(&recipe), layer.data.feature_count());
        Ok(recipe)
    }

    /// For any layer but a stack.
    pub(crate) async fn compile_one(
        &self,
        layer: &Layer,
        given: &Parameters,
        format: Format,
    ) -> Result<Arc<Recipe>, Error> {
        given.check_kind(&layer.data)?;
        if format != Format::Mvt && given.one("fields").is_some() {
            let cause =
                "an image has none; it is for vector tiles, features, /point and /statistics";
            return Err(Error::parameter("fields", cause));
        }
        let vectors = match &layer.data {
            Data::Archive(_) => return Err(layer.only_tiles()),
            Data::Overlay(overlay) if format != Format::Mvt || layer.has_features() => {
                return Ok(Arc::new(self.compile_overlay(layer, overlay, given, format).await?));
            }
            Data::Rasters(rasters) if format != Format::Mvt => {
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
        let _turn = layer.recipes.compiling.lock().await;
        if let Some(recipe) = layer.recipes.get(format, &key) {
            return Ok(recipe);
        }
        let recipe = Arc::new(
            blocking(move || vector::compile(&parameters, &vectors, &name, format)).await?,
        );
        layer.recipes.insert(format, &key, Arc::clone(&recipe), layer.data.feature_count());
        Ok(recipe)
    }
}
