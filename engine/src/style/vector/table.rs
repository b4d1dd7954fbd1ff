//! Binds a style to a feature table, whose features are coloured batch by batch.

use std::sync::Arc;

use tilery_overlay::Cancel;
use tilery_rasterize::Method;
use tilery_vector::{GeometryType, PathKind};

use super::field_values::FieldValues;
use super::{Fitted, Rendering, VectorStyle};
use crate::Error;
use crate::features::TableFeatures;
use crate::source::FeatureFilter;
use crate::style::compiled::{CompiledStyle, RenderSource};
use crate::style::symbolizer::FieldSymbolizer;

/// A style that is bound to a table. It holds nothing about single features.
#[derive(Debug)]
pub struct TableStyle {
    /// The rasterizer's method, with no colours or values for features.
    pub method: Method,
    pub(crate) filter: FeatureFilter,
    /// The column that colours features, or is burned.
    pub(crate) attribute: Option<usize>,
    /// `None` if features are burned.
    pub(crate) symbolizer: Option<Arc<FieldSymbolizer>>,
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
        let (attribute, filter) = (self.attribute(), self.filter.clone());
        let field = attribute.map(|column| values(column, FeatureFilter::default()));
        let (method, fitted) = match &self.rendering {
            Rendering::Draw(params) => {
                let types = table.table.details().geometry_types;
                let has = |kind| types.iter().any(|&of| may_have(of, kind));
                let (symbolizer, legend) = params.fit((field, &highest), has, self.opacity)?;
                let method = Method::Draw(Arc::new(symbolizer.drawing.clone()));
                (method, Fitted::drawn(symbolizer, legend))
            }
            Rendering::Burn(params) => {
                let colours = params.colours(field, || match attribute {
                    Some(column) => values(column, filter.clone()).stretch(),
                    // As in memory, where a filter gives each feature that passes the value 1.
                    None => Ok(if filter.passes_all() { [0.0, 1.0] } else { [0.5, 1.5] }),
                })?;
                (Method::Burn(Arc::new(params.burn.clone())), Fitted::burned(colours, self.opacity))
            }
        };
        let style = TableStyle { method, filter, attribute, symbolizer: fitted.symbolizer.clone() };
        let source = RenderSource::Table(Arc::clone(table), Arc::new(style));
        Ok(self.compiled((source, fitted), Arc::clone(table) as _, identity))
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
