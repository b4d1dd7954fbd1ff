//! Map labels: from a feature's text to stamps that either back end draws.
//!
//! The plane of each zoom is divided into square cells, by a [`LabelGrid`]. A [`Gatherer`] finds a layer's
//! [`Candidates`] in one cell, and [`PlacedCell`] chooses among those of all layers in and around it. So a
//! label depends only on the data, the style and the zoom, and never on the image that shows it.
//!
//! Internal to Tilery: this crate's API may change in any release.

mod icon;
mod memo;
mod place;
mod style;
mod text;

pub use icon::IconImage;
pub use place::{
    Candidates, Cell, Gatherer, KeptLayer, LabelGrid, Nearby, PlacedCell, PlacedLabel,
};
pub use style::{Anchor, Icon, Justify, Label, Placement};
pub use text::{TextLine, fonts_identity, has_font, use_fonts};
