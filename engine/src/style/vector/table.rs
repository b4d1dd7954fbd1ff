//! Binds a style to a feature table, whose features are coloured batch by batch.

use std::sync::Arc;

use tilery_overlay::Cancel;
use tilery_rasterize::{Drawing, Method};
use tilery_render::Rgba;
use tilery_vector::{Field, GeometryType, PathKind};

use super::attribute_colours::Palette;
use super::field_values::FieldValues;
use super::{Finish, Symbolizer, VectorStyle};
use crate::Error;
use crate::features::TableFeatures;
use crate::source::FeatureFilter;
use crate::style::compiled::{CompiledStyle, RenderSource};
use crate::style::sizes::FieldSizes;

/// A rule that is bound to a table. It holds nothing about single features.
#[derive(Debug)]
pub struct TableStyle {
    /// The rasterizer's method, with no colours or values for features.
    pub method: Method,
    pub(crate) filter: FeatureFilter,
    /// The column that colours features, or is burned.
    pub(crate) attribute: Option<usize>,
    pub(crate) sizes: FieldSizes,
    /// For a drawn attribute, its colours and the colour of null.
    palette: Option<(Palette, Rgba)>,
}

impl TableStyle {
    /// The colour of each of `count` features with these values of the attribute, or `None` for one
    /// that is not drawn. Without an attribute, the colours have no meaning.
    pub(crate) fn colours(&self, field: Option<&Field>, count: usize) -> Vec<Option<Rgba>> {
        let Some((field, (palette, null_colour))) = field.zip(self.palette.as_ref()) else {
            return vec![Some([0; 4]); count];
        };
        let shown =
            |colour: Option<Rgba>| Some(colour.unwrap_or(*null_colour)).filter(|rgba| rgba[3] > 0);
        palette.colours(field, count).into_iter().map(shown).collect()
    }

    /// Whether some values of the attribute are not drawn.
    pub(crate) fn hides_values(&self) -> bool {
        self.palette.as_ref().is_some_and(|(palette, null)| null[3] == 0 || palette.hides_values)
    }
}

impl VectorStyle {
    /// Binds the style to a table, which is scanned for a default stretch or for categories. Without
    /// `cancel` nothing is read, and the result is good only for finding faults. Blocks.
    pub(crate) fn bind_table(
        &self,
        (table, cancel): (&Arc<TableFeatures>, Option<&Cancel>),
        identity: blake3::Hash,
    ) -> Result<CompiledStyle, Error> {
        let values = |column: usize, filter: FeatureFilter| {
            cancel.map_or(FieldValues::Unread, |cancel| {
                FieldValues::Table(table, column, filter, cancel)
            })
        };
        let highest = |column| values(column, FeatureFilter::default()).highest();
        self.bind_rules(identity, (&(Arc::clone(table) as _), &highest), |rule, sizes| {
            let (attribute, filter) = (rule.attribute(), rule.filter.clone());
            let (method, palette, finish) = match &rule.symbolizer {
                Symbolizer::Draw(symbolizer) => {
                    let (palette, legend) = if let Some((column, colours)) = &symbolizer.attribute {
                        let (palette, legend) =
                            colours.palette(&values(*column, FeatureFilter::default()))?;
                        (Some((palette, symbolizer.null_colour)), legend)
                    } else {
                        let types = table.table.details().geometry_types;
                        let has = |kind| types.iter().any(|&of| may_have(of, kind));
                        (None, symbolizer.plain_legend(has))
                    };
                    let drawing = Drawing { opacity: rule.opacity, ..symbolizer.drawing.clone() };
                    (Method::Draw(Arc::new(drawing)), palette, Finish::drawn(legend))
                }
                Symbolizer::Burn(symbolizer) => {
                    let field = attribute.map(|column| values(column, FeatureFilter::default()));
                    let colours = symbolizer.colours(field, || match attribute {
                        Some(column) => values(column, filter.clone()).stretch(),
                        // As in memory, where a filter gives each feature that passes the value 1.
                        None => Ok(if filter.passes_all() { [0.0, 1.0] } else { [0.5, 1.5] }),
                    })?;
                    let method = Method::Burn(Arc::new(symbolizer.burn.clone()));
                    (method, None, Finish::burned(colours, rule.opacity))
                }
            };
            let style =
                Arc::new(TableStyle { method, filter, attribute, sizes: sizes.clone(), palette });
            Ok((RenderSource::Table(Arc::clone(table), style), finish))
        })
    }
}

fn may_have(geometry_type: GeometryType, kind: PathKind) -> bool {
    match geometry_type {
        GeometryType::Null => false,
        GeometryType::Point | GeometryType::MultiPoint => kind == PathKind::Points,
        GeometryType::LineString | GeometryType::MultiLineString => kind == PathKind::Line,
        GeometryType::Polygon | GeometryType::MultiPolygon => kind.is_ring(),
        GeometryType::GeometryCollection => true,
    }
}
