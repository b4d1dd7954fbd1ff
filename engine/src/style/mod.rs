//! From a request's parameters to the stages that draw it.

mod colours;
mod parameters;
mod recipe;
mod values;

use std::sync::Arc;

use parking_lot::RwLock;

pub(crate) use self::colours::{Colouring, Legend, StretchNeed};
pub(crate) use self::parameters::Parameters;
pub use self::parameters::Query;
pub(crate) use self::recipe::Recipe;
pub(crate) use self::values::Values;

/// A layer forgets its recipes when it has this many, so that clients cannot fill memory with them.
const MOST_RECIPES: usize = 64;

/// An image format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Format {
    /// PNG, of colours.
    Png,
    /// JPEG, of colours.
    Jpeg,
    /// WebP, of colours.
    WebP,
    /// A cloud-optimised GeoTIFF, of values.
    Cog,
}

impl Format {
    /// The format that a file extension names.
    pub fn from_extension(extension: &str) -> Option<Self> {
        let known = [
            ("png", Self::Png),
            ("jpg", Self::Jpeg),
            ("jpeg", Self::Jpeg),
            ("webp", Self::WebP),
            ("tif", Self::Cog),
            ("tiff", Self::Cog),
        ];
        known
            .into_iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(extension))
            .map(|(_, format)| format)
    }

    /// Its media type.
    pub fn media_type(self) -> &'static str {
        [
            "image/png",
            "image/jpeg",
            "image/webp",
            "image/tiff; application=geotiff; profile=cloud-optimized",
        ][self as usize]
    }
}

/// A layer's compiled styles, by format and the query's own text, so that most tiles parse nothing.
#[derive(Debug, Default)]
pub(crate) struct Recipes(RwLock<[foldhash::HashMap<String, Arc<Recipe>>; 4]>);

impl Recipes {
    pub(crate) fn get(&self, format: Format, query: &str) -> Option<Arc<Recipe>> {
        self.0.read()[format as usize].get(query).cloned()
    }

    pub(crate) fn insert(&self, format: Format, query: &str, recipe: Arc<Recipe>) {
        let recipes = &mut self.0.write()[format as usize];
        if recipes.len() == MOST_RECIPES {
            recipes.clear();
        }
        recipes.insert(query.into(), recipe);
    }
}
