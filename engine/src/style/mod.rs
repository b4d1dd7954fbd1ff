//! Typed styles: what rendering parameters mean for a source, compiled into the stages that draw it.

mod cache;
mod compiled;
mod label;
mod legend;
pub(crate) mod map;
mod openapi;
mod overlay;
mod raster;
mod sizes;
mod symbolizer;
mod vector;

pub(crate) use self::cache::StyleCache;
pub(crate) use self::compiled::FeatureLayer;
pub use self::compiled::{CompiledStyle, FeatureStyle, RenderSource, TileStyle};
pub(crate) use self::label::FieldLabels;
pub use self::label::LabelLayer;
pub(crate) use self::legend::{Legend, LegendSubject, ShownValues};
pub use self::map::{MapInput, MapStyle};
pub use self::openapi::Style;
pub(crate) use self::overlay::{PerPixel, PieceStyle, compile_overlay_style};
pub use self::raster::{
    AlphaUse, ColourParams, Colouring, Colours, HeightEncoding, PixelAlgorithm, StretchNeed,
    TerrainProduct, ValueParams, Values,
};
pub(crate) use self::raster::{
    BYTES, ColouredBreaks, Composite, ContourStyle, DARK, DIM, LayerExtent, Mask, Overviews,
    PointMeaning, SceneCalculation, byte_ranges, class_of, painted,
};
pub(crate) use self::sizes::SizeScale;
pub(crate) use self::symbolizer::{FieldLook, FieldSymbolizer, Symbolized, Symbolizer};
pub(crate) use self::vector::{TableStyle, VectorStyle, merge_vector_parameters};
