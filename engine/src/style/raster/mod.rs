//! The parameters that decide a raster's values and colours.

mod bands;
mod classes;
mod colours;
mod composite;
mod contours;
mod mask;
mod meaning;
mod overviews;
mod params;
mod reading;
mod stretch;
mod terrain;
#[cfg(test)]
mod tests;
mod values;

pub(crate) use self::classes::ColouredBreaks;
pub(crate) use self::colours::painted;
pub use self::colours::{Colouring, Colours, StretchNeed};
pub(crate) use self::composite::{Composite, SceneCalculation};
pub(crate) use self::contours::{ContourStyle, LayerExtent};
pub(crate) use self::mask::Mask;
pub(crate) use self::meaning::{PointMeaning, class_of};
pub(crate) use self::overviews::Overviews;
pub use self::params::{AlphaUse, ColourParams, ValueParams};
pub(crate) use self::params::{colour_parameter, json_colour, named_ramp, parse_colour};
pub(crate) use self::stretch::{BYTES, DARK, DIM, byte_ranges};
pub use self::terrain::{HeightEncoding, TerrainProduct};
pub use self::values::{PixelAlgorithm, Values};
