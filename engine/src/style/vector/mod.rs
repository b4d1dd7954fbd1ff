//! Vector styles. A style is parsed for a schema, and then bound to features that have that schema.

mod attribute_colours;
mod burning;
mod drawing;
mod field_values;
mod table;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use tilery_rasterize::{Merge, Method};
use tilery_render::{Blend, Rgba, Stage};
use tilery_vector::{Field, Shapes};

pub(super) use self::attribute_colours::Palette;
use self::burning::BurnParams;
pub(crate) use self::burning::coverage_burn;
use self::drawing::DrawParams;
use self::field_values::FieldValues;
pub(crate) use self::table::TableStyle;
use super::compiled::{CompiledStyle, RenderSource};
use super::label::{FieldLabels, LabelLayer};
use super::legend::{Legend, LegendSubject};
use super::raster::Colours;
use super::sizes::{Highest, SizeScale};
use super::symbolizer::FieldSymbolizer;
use crate::Error;
use crate::features::{FeatureSource, InMemoryLayer};
use crate::params::{FOR_DRAWING, Format, Parameters};
use crate::source::{FeatureFilter, FilterMask, Schema, SchemaColumn, VectorSource};

/// The rendering parameters, parsed for one schema. It holds nothing about any layer's values.
#[derive(Debug)]
pub(crate) struct VectorStyle {
    pub(super) filter: FeatureFilter,
    rendering: Rendering,
    /// How the image is blended with the layers below it in a stack.
    blend: Blend,
    pub(super) opacity: f32,
    labels: Option<FieldLabels>,
    /// The name of the attribute, or nothing.
    field_name: String,
    /// Whether a `colormap` lists rescaled levels, and not the attribute's values.
    lists_levels: bool,
}

/// What features become.
#[derive(Debug)]
enum Rendering {
    Draw(Box<DrawParams>),
    Burn(Box<BurnParams>),
}

/// What a style takes from the values of the layer that it is bound to.
pub(super) struct Fitted {
    /// `None` if features are burned.
    pub(super) symbolizer: Option<Arc<FieldSymbolizer>>,
    /// The stages that colour burned values.
    colours: Vec<Stage>,
    /// `None` if the output is values.
    legend: Option<Legend>,
    /// The opacity that the rasterizer does not apply.
    pub(super) opacity: f32,
}

impl Fitted {
    fn drawn(symbolizer: FieldSymbolizer, legend: Legend) -> Self {
        let symbolizer = Some(Arc::new(symbolizer));
        Self { symbolizer, colours: Vec::new(), legend: Some(legend), opacity: 1.0 }
    }

    fn burned(colours: Option<Colours>, opacity: f32) -> Self {
        let (stages, legend) = colours.map(|colours| (colours.stages, colours.legend)).unzip();
        Self { symbolizer: None, colours: stages.unwrap_or_default(), legend, opacity }
    }
}

impl VectorStyle {
    pub(crate) fn parse(
        parameters: &Parameters,
        schema: &Schema<'_>,
        format: Format,
    ) -> Result<Self, Error> {
        // An image has no use for a saved `fields`, but a style with a wrong one must not be saved.
        schema.shown_fields(parameters)?;
        let (attribute, filter) = (schema.attribute(parameters)?, schema.filter(parameters)?);
        let field_name = attribute.map(|column| column.name.into()).unwrap_or_default();
        let lists_levels = parameters.has_any(&["rescale"])
            && parameters.has_any(&["colormap"])
            && !attribute.is_some_and(SchemaColumn::is_only_text);
        let is_coloured = format != Format::Cog;
        let rendering = if is_coloured && parameters.one("merge").is_none() {
            Rendering::Draw(DrawParams::parse(parameters, schema, attribute, lists_levels)?.into())
        } else {
            Rendering::Burn(BurnParams::parse(parameters, attribute, is_coloured)?.into())
        };
        let (blend, opacity) =
            if is_coloured { parameters.blending()? } else { (Blend::Normal, 1.0) };
        let labels = FieldLabels::parse(parameters, schema)?.filter(|_| is_coloured);
        Ok(Self { filter, rendering, blend, opacity, labels, field_name, lists_levels })
    }

    /// The index of the column that is burned, or that colours features.
    pub(super) fn attribute(&self) -> Option<usize> {
        match &self.rendering {
            Rendering::Draw(params) => params.attribute.as_ref().map(|(index, _)| *index),
            Rendering::Burn(params) => params.attribute,
        }
    }

    /// The colour of a drawn feature that has no value.
    pub(super) fn null_colour(&self) -> Option<Rgba> {
        if let Rendering::Draw(params) = &self.rendering { Some(params.null_colour) } else { None }
    }

    /// Binds the style to a layer in memory, visiting every feature.
    pub(crate) fn bind(
        &self,
        vectors: &Arc<VectorSource>,
        identity: blake3::Hash,
    ) -> Result<CompiledStyle, Error> {
        let column = |index: usize| vectors.columns().nth(index);
        let highest =
            |index| column(index).map_or(FieldValues::Unread, FieldValues::InMemory).highest();
        let (field, passing) = (self.attribute().and_then(column), self.filter.mask(vectors));
        let (mut method, fitted) = self.method_for((&vectors.shapes, field), &passing, &highest)?;
        if let Some(symbolizer) = &fitted.symbolizer {
            method = symbolizer.sizes.applied(method, vectors);
        }
        let source = RenderSource::Rasterize(Arc::clone(vectors), method);
        Ok(self.compiled((source, fitted), Arc::new(InMemoryLayer(Arc::clone(vectors))), identity))
    }

    /// The rasterizer's method for features in memory, apart from their sizes. `field` has their values of
    /// [`Self::attribute`].
    pub(super) fn method_for(
        &self,
        (shapes, field): (&Shapes, Option<&Field>),
        passing: &FilterMask,
        highest: &Highest<'_>,
    ) -> Result<(Method, Fitted), Error> {
        Ok(match &self.rendering {
            Rendering::Draw(params) => {
                let values = (field.map(FieldValues::InMemory), highest);
                let has = |kind| shapes.path_kinds().contains(&kind);
                let (symbolizer, legend) = params.fit(values, has, self.opacity)?;
                let drawing = symbolizer.drawing_of(field, passing, shapes.len());
                (Method::Draw(Arc::new(drawing)), Fitted::drawn(symbolizer, legend))
            }
            Rendering::Burn(params) => {
                let (burn, colours) = params.bind(field, passing, shapes.len())?;
                (Method::Burn(Arc::new(burn)), Fitted::burned(colours, self.opacity))
            }
        })
    }

    /// The compiled style of a source, with the labels of its `features`.
    pub(super) fn compiled(
        &self,
        (source, Fitted { symbolizer, colours, legend, opacity }): (RenderSource, Fitted),
        features: Arc<dyn FeatureSource>,
        identity: blake3::Hash,
    ) -> CompiledStyle {
        let marker = symbolizer.as_ref().map(|it| (it.drawing.radius, it.sizes.radius.clone()));
        let style = CompiledStyle {
            colours,
            is_exact: legend.is_some(),
            legend,
            subject: Some(self.subject(symbolizer.as_deref())),
            symbolizer,
            blending: (self.blend, opacity),
            ..CompiledStyle::new(source, identity)
        };
        let Some(labels) = self.labels.clone() else { return style };
        let (radius, scale) = marker.unwrap_or_default();
        let (source, labels) = ((features, self.filter.clone()), labels.beside(radius, scale));
        style.labelled(LabelLayer::of_parameters(source, labels, &identity))
    }

    fn subject(&self, symbolizer: Option<&FieldSymbolizer>) -> LegendSubject {
        let merge = match &self.rendering {
            Rendering::Draw(_) => Merge::Last,
            Rendering::Burn(params) => params.burn.merge,
        };
        let title = match (merge, &*self.field_name) {
            (Merge::First | Merge::Last, name) => name.into(),
            (Merge::Count, _) | (_, "") => merge.name().into(),
            (_, name) => format!("{} of {name}", merge.name()),
        };
        let is_merged = matches!(merge, Merge::Sum | Merge::Count);
        let size_colour = |scale: &SizeScale| {
            let drawing = &symbolizer.filter(|it| it.colours.is_none())?.drawing;
            Some(if scale.parameter.is_area { drawing.circle_colour } else { drawing.line.0 })
        };
        let scales = symbolizer.into_iter().flat_map(|it| it.sizes.scales());
        LegendSubject {
            title,
            sizes: scales.map(|scale| (scale.clone(), size_colour(scale))).collect(),
            column: self.attribute().filter(|_| !is_merged && !self.lists_levels),
            filter: self.filter.clone(),
            null_colour: self.null_colour().filter(|colour| colour[3] > 0),
            is_merged,
            shown: tokio::sync::OnceCell::new(),
        }
    }
}

/// A request's parameters, with those of the saved style that do not conflict with them.
pub(crate) fn merge_vector_parameters(
    request: &Parameters,
    saved: &Parameters,
    vectors: &VectorSource,
    format: Format,
) -> Parameters {
    let mut dropped = Vec::new();
    let differs = |name| request.one(name).is_some_and(|value| Some(value) != saved.one(name));
    if differs("attribute") || differs("merge") {
        dropped.extend(["rescale", "colormap", "classes"]);
    }
    if format != Format::Cog && request.has_any(FOR_DRAWING) {
        dropped.push("merge");
        dropped.extend(request.one("fill_color").iter().flat_map(|_| ["attribute", "classes"]));
    }
    let is_text =
        matches!(vectors.schema().attribute(saved), Ok(Some(column)) if column.is_only_text());
    if is_text && (format == Format::Cog || request.one("merge").is_some()) {
        dropped.extend(["attribute", "colormap"]);
    }
    request.over(&saved.clone().without(&dropped))
}
