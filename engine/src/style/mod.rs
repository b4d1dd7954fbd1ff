//! Typed styles: what rendering parameters mean for a source, compiled into the stages that draw it.

mod cache;
mod compiled;
mod openapi;
mod overlay;
mod raster;
mod vector;

pub(crate) use self::cache::StyleCache;
pub(crate) use self::compiled::{
    CompiledStyle, FeatureLayer, FeatureStyle, RenderSource, TileStyle,
};
pub use self::openapi::Style;
pub(crate) use self::overlay::{PerPixel, PieceStyle, compile_overlay_style, style_of_side};
pub use self::raster::HeightEncoding;
pub(crate) use self::raster::{
    AlphaUse, BYTES, Colouring, Colours, DARK, DIM, Legend, Mask, PointMeaning, StretchNeed,
    Values, byte_ranges, class_of, colour_map,
};
pub(crate) use self::vector::{
    burn_of, compile_vector_style, merge_vector_parameters, vector_style_key,
};
