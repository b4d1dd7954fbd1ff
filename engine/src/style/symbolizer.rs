//! Symbolizers: what gives each feature its colours and sizes.
//!
//! Rendering parameters and the fill, line and circle layers of a map both compile to a [`Symbolizer`], as
//! their labels do to a [`Labeller`](super::label::Labeller).

use std::sync::Arc;

use tilery_rasterize::{Drawing, FeatureColours};
use tilery_render::Rgba;
use tilery_vector::{Field, Mark};

use super::sizes::FieldSizes;
use super::vector::Palette;
use crate::source::{FilterMask, VectorSource};

/// One or more rules that draw the features of one source.
pub(crate) trait Symbolizer: Sync {
    /// The colours and sizes in which features differ.
    type Look: Copy + Send;

    /// The number of rules.
    fn rule_count(&self) -> usize;

    /// What is drawn of the features that pass a filter, in the order of their rows.
    fn of_features(
        &self,
        vectors: &VectorSource,
        passing: &FilterMask,
    ) -> Vec<Symbolized<Self::Look>>;

    /// What is drawn of marks. `field` has their values in the one column that the rules read.
    fn of_marks(
        &self,
        marks: &[Mark],
        field: Option<&Field>,
    ) -> impl Iterator<Item = Symbolized<Self::Look>>;

    /// Features that are merged take the look with the highest rank, and among equals that of the last.
    fn rank(look: &Self::Look) -> impl PartialOrd;
}

/// One feature as one rule draws it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Symbolized<Look> {
    pub(crate) row: u32,
    /// The rule's index among those of its symbolizer.
    pub(crate) rule: u32,
    pub(crate) look: Look,
}

/// The rule of the rendering parameters: one symbol for each kind of geometry, which fields may colour and
/// size. It is fitted to a layer's values, and holds nothing about single features.
#[derive(Debug)]
pub(crate) struct FieldSymbolizer {
    /// The symbols, with no colours or sizes for single features.
    pub(crate) drawing: Drawing,
    /// The pixels of the dashes and gaps in `drawing`. Empty for solid lines.
    pub(super) dashes: Vec<f32>,
    pub(crate) colours: Option<FieldColours>,
    pub(crate) sizes: FieldSizes,
}

/// How a field's values become colours.
#[derive(Debug)]
pub(crate) struct FieldColours {
    /// An index into [`VectorSource::columns`].
    pub(crate) column: usize,
    pub(super) palette: Palette,
    pub(super) null_colour: Rgba,
    /// Whether the colours are those of a `colormap`.
    pub(super) are_listed: bool,
    /// If that lists the levels from 0 to 255 that `rescale` makes, the values at their ends.
    pub(super) level_range: Option<[f64; 2]>,
}

/// How a [`FieldSymbolizer`] draws one feature.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FieldLook {
    /// The colour of the feature's value. It has no meaning unless a field colours features.
    pub(crate) colour: Rgba,
    /// The radius and the width, as fractions of the largest.
    pub(crate) sizes: [f32; 2],
}

impl FieldSymbolizer {
    /// Whether some values of the field are not drawn.
    pub(crate) fn hides_values(&self) -> bool {
        self.colours.as_ref().is_some_and(|it| it.null_colour[3] == 0 || it.palette.hides_values)
    }

    /// The colour of each of `count` features with these values of the field, or `None` for one that is not
    /// drawn.
    fn colours_of(&self, field: Option<&Field>, count: usize) -> Vec<Option<Rgba>> {
        let Some((field, by_field)) = field.zip(self.colours.as_ref()) else {
            return vec![Some([0; 4]); count];
        };
        // A value that a colour map leaves out is not drawn, as in a raster.
        let shown = |colour: Option<Rgba>| {
            Some(colour.unwrap_or(by_field.null_colour)).filter(|colour| colour[3] > 0)
        };
        by_field.palette.colours(field, count).into_iter().map(shown).collect()
    }

    /// The drawing of all `count` features of a layer in memory, whose colours a GPU can keep from tile to
    /// tile. `field` has their values.
    pub(super) fn drawing_of(
        &self,
        field: Option<&Field>,
        passing: &FilterMask,
        count: usize,
    ) -> Drawing {
        let colours = if field.is_some() {
            let colours = self.colours_of(field, count).into_iter().enumerate();
            Some(FeatureColours::new(colours.map(|(row, it)| it.filter(|_| passing.has(row)))))
        } else {
            passing.flags().map(|flags| FeatureColours::from_filter(flags.iter().copied()))
        };
        Drawing { colours: colours.map(Arc::new), ..self.drawing.clone() }
    }
}

impl Symbolizer for FieldSymbolizer {
    type Look = FieldLook;

    fn rule_count(&self) -> usize {
        1
    }

    fn of_features(
        &self,
        vectors: &VectorSource,
        passing: &FilterMask,
    ) -> Vec<Symbolized<FieldLook>> {
        let field = self.colours.as_ref().and_then(|it| vectors.columns().nth(it.column));
        let colours = self.colours_of(field, vectors.shapes.len()).into_iter().enumerate();
        let symbolized = |(row, colour): (usize, Option<Rgba>)| {
            let look = FieldLook { colour: colour?, sizes: self.sizes.of_row(vectors, row) };
            Some(Symbolized { row: row as u32, rule: 0, look })
        };
        passing.among(colours).filter_map(symbolized).collect()
    }

    fn of_marks(
        &self,
        marks: &[Mark],
        field: Option<&Field>,
    ) -> impl Iterator<Item = Symbolized<FieldLook>> {
        (0..).zip(self.colours_of(field, marks.len())).filter_map(|(row, colour)| {
            Some(Symbolized { row, rule: 0, look: FieldLook { colour: colour?, sizes: [1.0; 2] } })
        })
    }

    fn rank(look: &FieldLook) -> impl PartialOrd {
        look.sizes
    }
}
