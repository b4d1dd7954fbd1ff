//! The fill, line and circle layers of a map as a [`Symbolizer`].

use tilery_vector::{FeatureIds, Field, Mark};

use super::{Feature, ShapeStyle, dimension_of};
use crate::source::{FilterMask, VectorSource};
use crate::style::symbolizer::{Symbolized, Symbolizer};

/// The rules that draw one source, at one zoom.
pub(crate) struct RuleSymbolizer<'a, Styler> {
    /// For each rule, the function that gives a feature's style, or `None` if the rule does not draw it.
    pub(crate) stylers: Vec<Styler>,
    /// The source's fields, of which only the types matter.
    pub(crate) fields: &'a [Field],
    /// The column whose values come with marks.
    pub(crate) mark_column: Option<usize>,
}

impl<Styler: Fn(Feature<'_>) -> Option<ShapeStyle>> RuleSymbolizer<'_, Styler> {
    fn symbolize<'a>(
        &self,
        features: impl Iterator<Item = Feature<'a>>,
    ) -> Vec<Symbolized<ShapeStyle>> {
        let mut drawn = Vec::new();
        for feature in features {
            drawn.extend((0..).zip(&self.stylers).filter_map(|(rule, styler)| {
                Some(Symbolized { row: feature.row as u32, rule, look: styler(feature)? })
            }));
        }
        drawn
    }
}

impl<Styler: Fn(Feature<'_>) -> Option<ShapeStyle> + Sync> Symbolizer
    for RuleSymbolizer<'_, Styler>
{
    type Look = ShapeStyle;

    fn rule_count(&self) -> usize {
        self.stylers.len()
    }

    fn of_features(
        &self,
        vectors: &VectorSource,
        passing: &FilterMask,
    ) -> Vec<Symbolized<ShapeStyle>> {
        let VectorSource { shapes, fields, ids, .. } = vectors;
        self.symbolize(passing.among(0..shapes.len()).filter_map(|row| {
            Some(Feature { fields, ids, row, dimension: dimension_of(shapes, row)? })
        }))
    }

    fn of_marks(
        &self,
        marks: &[Mark],
        field: Option<&Field>,
    ) -> impl Iterator<Item = Symbolized<ShapeStyle>> {
        let read = |(index, unread): (usize, &Field)| {
            let field = field.filter(|_| Some(index) == self.mark_column).cloned();
            field.unwrap_or_else(|| Field { name: String::new(), column: unread.column.emptied() })
        };
        let fields: Vec<_> = self.fields.iter().enumerate().map(read).collect();
        let (fields, ids) = (&fields[..], &FeatureIds::default());
        let features = marks.iter().enumerate();
        let features =
            features.map(|(row, mark)| Feature { fields, ids, row, dimension: mark.dimension });
        self.symbolize(features).into_iter()
    }

    fn rank(look: &ShapeStyle) -> impl PartialOrd {
        look.sort_key
    }
}
