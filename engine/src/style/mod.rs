//! From a request's parameters to the stages that draw it.

mod accepted;
mod alpha;
mod burning;
mod chosen;
mod colours;
mod drawing;
mod foreign;
mod listed;
mod mask;
mod meaning;
mod overlay;
mod overlay_fields;
mod parameters;
mod per_pixel;
mod pieces;
mod query;
mod raster;
mod recipe;
mod shown_fields;
mod side_filters;
mod stack;
mod stretch;
mod terrain;
mod values;
mod vector;

pub use self::accepted::{Accepted, StyleUse};
pub(crate) use self::burning::burn_of;
pub(crate) use self::chosen::{Chosen, attribute, field_index, numbers, texts};
pub(crate) use self::colours::{Colouring, Legend, StretchNeed, colour_map};
pub use self::listed::Style;
pub(crate) use self::mask::Mask;
pub(crate) use self::meaning::{PointMeaning, class_of};
pub(crate) use self::overlay::Exact;
pub(crate) use self::overlay_fields::overlay_result_fields;
pub(crate) use self::parameters::{FOR_OVERLAYS, Parameters};
pub(crate) use self::per_pixel::PerPixel;
pub(crate) use self::pieces::PieceStyle;
pub use self::query::Query;
pub(crate) use self::recipe::{Features, Making, Recipe, Recipes};
pub(crate) use self::shown_fields::{Listing, ShownFields};
pub(crate) use self::side_filters::SideFilter;
pub(crate) use self::stack::{member_names, members_parameters};
pub use self::terrain::HeightEncoding;
pub(crate) use self::values::Values;
pub(crate) use self::vector::merged;

/// The format of a tile or a window.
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
    /// A Mapbox Vector Tile, of features.
    Mvt,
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
            ("mvt", Self::Mvt),
            ("pbf", Self::Mvt),
        ];
        known
            .into_iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(extension))
            .map(|(_, format)| format)
    }

    /// Its usual file extension.
    pub fn extension(self) -> &'static str {
        ["png", "jpg", "webp", "tif", "mvt"][self as usize]
    }

    /// Its media type.
    pub fn media_type(self) -> &'static str {
        [
            "image/png",
            "image/jpeg",
            "image/webp",
            "image/tiff; application=geotiff; profile=cloud-optimized",
            "application/vnd.mapbox-vector-tile",
        ][self as usize]
    }
}
