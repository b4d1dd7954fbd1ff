//! A style compiled for one layer and one format, and those that a layer keeps.

use std::sync::Arc;

use parking_lot::RwLock;
use tilery_rasterize::Method;
use tilery_render::Stage;

use super::{Chosen, Format, Legend, Parameters, Query, Values, vector};
use crate::catalog::{Data, Rasters, Vectors};
use crate::schedule::{Cost, blocking};
use crate::{Engine, Error, Layer};

/// A layer forgets its recipes beyond either of these, so that clients cannot fill memory with them.
const MOST_RECIPES: usize = 64;
const MOST_FEATURE_ENTRIES: usize = 16 << 20;

/// Where a tile's content comes from.
#[derive(Debug)]
pub(crate) enum Making {
    Warp(Arc<Rasters>, Box<Values>),
    Rasterize(Arc<Vectors>, Method),
    Features { vectors: Arc<Vectors>, name: String, chosen: Chosen },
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
    /// A hash of the layer's content and of the style.
    pub(crate) identity: blake3::Hash,
    pub(crate) cost: Arc<Cost>,
}

impl Recipe {
    pub(super) fn new(making: Making, identity: blake3::Hash) -> Self {
        let (colours, legend, is_exact, cost) = Default::default();
        Self { making, colours, legend, is_exact, identity, cost }
    }

    pub(super) fn identify(content: &blake3::Hash, style: &impl std::fmt::Debug) -> blake3::Hash {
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

    fn find(&self, format: Format, identity: &blake3::Hash) -> Option<Arc<Recipe>> {
        self.kept.read()[format as usize].values().find(|own| own.identity == *identity).cloned()
    }

    fn insert(&self, format: Format, query: &str, recipe: Arc<Recipe>, features: usize) {
        let recipes = &mut self.kept.write()[format as usize];
        if recipes.len() >= (MOST_FEATURE_ENTRIES / features.max(1)).clamp(4, MOST_RECIPES) {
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
        let (given, recipes) = (Parameters::from_query(query)?, &layer.recipes);
        given.check_kind(&layer.data)?;
        if let Data::Rasters(rasters) = &layer.data
            && format != Format::Mvt
        {
            let recipe =
                Arc::new(self.compile_raster(rasters, (&given, &layer.style), format).await?);
            recipes.insert(format, query.0, Arc::clone(&recipe), 0);
            return Ok(recipe);
        }
        let (vectors, name) = (Arc::clone(layer.vectors(".mvt")?), layer.id.clone());
        let (parameters, features) =
            (vector::merged(&given, &layer.style, &vectors, format), vectors.shapes.len());
        let _turn = recipes.compiling.lock().await;
        let known = recipes.find(format, &vector::identity(&parameters, &vectors, &name, format));
        let recipe = match known {
            Some(recipe) => recipe,
            None => Arc::new(
                blocking(move || vector::compile(&parameters, &vectors, &name, format)).await?,
            ),
        };
        recipes.insert(format, query.0, Arc::clone(&recipe), features);
        Ok(recipe)
    }
}
