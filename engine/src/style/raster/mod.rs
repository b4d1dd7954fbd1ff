//! The parameters that decide a raster's values and colours.

mod colours;
mod mask;
mod meaning;
mod stretch;
mod terrain;
mod values;

pub use self::colours::{Colouring, Colours, StretchNeed, colour_map};
pub(crate) use self::colours::{Legend, json_colour, named_ramp, parse_colour};
pub(crate) use self::mask::Mask;
pub(crate) use self::meaning::{PointMeaning, class_of};
pub(crate) use self::stretch::{BYTES, DARK, DIM, byte_ranges};
pub use self::terrain::HeightEncoding;
pub(crate) use self::values::AlphaUse;
pub use self::values::Values;
