//! Vector styles. A style is parsed for a schema, and then bound to features that have that schema.

mod attribute_colours;
mod burning;
mod drawing;
mod field_values;
mod table;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use tilery_rasterize::{Drawing, Merge, Method};
use tilery_render::{Blend, Stage};
use tilery_vector::{Field, Shapes};

use self::burning::BurnSymbolizer;
pub(crate) use self::burning::coverage_burn;
use self::drawing::DrawSymbolizer;
use self::field_values::FieldValues;
pub(crate) use self::table::TableStyle;
use super::compiled::{CompiledStyle, RenderSource};
use super::label::{FieldLabels, LabelLayer};
use super::legend::{Legend, LegendSubject};
use super::raster::Colours;
use super::sizes::{FieldSizes, Highest, SizeScale};
use crate::Error;
use crate::features::{FeatureSource, InMemoryLayer};
use crate::params::{FOR_DRAWING, Format, Parameters};
use crate::source::{FeatureFilter, FilterMask, Schema, SchemaColumn, VectorSource};

/// How the features of one schema become images. It holds nothing about single features.
#[derive(Debug)]
pub(crate) struct VectorStyle {
    /// Drawn in order, each over those before it.
    rules: Vec<Rule>,
    /// How the image is blended with the layers below it in a stack.
    blend: Blend,
}

/// A symbolizer, and the features that it applies to.
#[derive(Debug)]
pub(super) struct Rule {
    pub(super) filter: FeatureFilter,
    pub(super) symbolizer: Symbolizer,
    pub(super) opacity: f32,
    labels: Option<FieldLabels>,
    /// The name of the attribute, or nothing.
    field_name: String,
    /// Whether a `colormap` lists rescaled levels, and not the attribute's values.
    lists_levels: bool,
}

/// What features become.
#[derive(Debug)]
pub(super) enum Symbolizer {
    Draw(Box<DrawSymbolizer>),
    Burn(Box<BurnSymbolizer>),
}

/// What follows the rasterizing of one rule.
pub(super) struct Finish {
    /// The stages that colour burned values.
    colours: Vec<Stage>,
    /// `None` if the output is values.
    legend: Option<Legend>,
    /// The opacity that the rasterizer has not applied.
    pub(super) opacity: f32,
}

impl Finish {
    fn drawn(legend: Legend) -> Self {
        Self { colours: Vec::new(), legend: Some(legend), opacity: 1.0 }
    }

    fn burned(colours: Option<Colours>, opacity: f32) -> Self {
        let (stages, legend) = colours.map(|colours| (colours.stages, colours.legend)).unzip();
        Self { colours: stages.unwrap_or_default(), legend, opacity }
    }
}

impl VectorStyle {
    /// The rendering parameters as a style of one rule.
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
        let symbolizer = if is_coloured && parameters.one("merge").is_none() {
            Symbolizer::Draw(Box::new(DrawSymbolizer::parse(parameters, schema, attribute)?))
        } else {
            Symbolizer::Burn(Box::new(BurnSymbolizer::parse(parameters, attribute, is_coloured)?))
        };
        let (blend, opacity) =
            if is_coloured { parameters.blending()? } else { (Blend::Normal, 1.0) };
        let labels = FieldLabels::parse(parameters, schema)?.filter(|_| is_coloured);
        Ok(Self {
            rules: vec![Rule { filter, symbolizer, opacity, labels, field_name, lists_levels }],
            blend,
        })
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
        let features = Arc::new(InMemoryLayer(Arc::clone(vectors))) as _;
        self.bind_rules(identity, (&features, &highest), |rule, sizes| {
            let field = rule.attribute().and_then(column);
            let (method, finish) = rule.bind(&vectors.shapes, field, &rule.filter.mask(vectors))?;
            Ok((
                RenderSource::Rasterize(Arc::clone(vectors), sizes.applied(method, vectors)),
                finish,
            ))
        })
    }

    /// Binds each rule with `bind`, which also gets the rule's sizes for `features`. Several rules are
    /// rendered as the layers of a stack are.
    pub(super) fn bind_rules(
        &self,
        identity: blake3::Hash,
        (features, highest): (&Arc<dyn FeatureSource>, &Highest<'_>),
        bind: impl Fn(&Rule, &FieldSizes) -> Result<(RenderSource, Finish), Error>,
    ) -> Result<CompiledStyle, Error> {
        let compile = |rule: &Rule, blend| {
            let (sizes, radius) = match &rule.symbolizer {
                Symbolizer::Draw(symbolizer) => {
                    (symbolizer.sizes.measured(highest)?, symbolizer.drawing.radius)
                }
                Symbolizer::Burn(_) => Default::default(),
            };
            let (source, Finish { colours, legend, opacity }) = bind(rule, &sizes)?;
            let (is_exact, blending) = (legend.is_some(), (blend, opacity));
            let style = CompiledStyle {
                colours,
                legend,
                subject: Some(rule.subject(&sizes)),
                is_exact,
                blending,
                ..CompiledStyle::new(source, identity)
            };
            let Some(labels) = rule.labels.clone() else { return Ok(style) };
            let (source, labels) =
                ((Arc::clone(features), rule.filter.clone()), labels.beside(radius, sizes.radius));
            Ok(style.labelled(LabelLayer::of_parameters(source, labels, &identity)))
        };
        if let [rule] = &self.rules[..] {
            return compile(rule, self.blend);
        }
        let images = self
            .rules
            .iter()
            .map(|rule| Ok((String::new(), Arc::new(compile(rule, Blend::Normal)?))));
        let images: Vec<_> = images.collect::<Result<_, Error>>()?;
        if images.is_empty() || images.iter().any(|(_, image)| image.legend.is_none()) {
            return Err(Error::BadParameter(
                "a style needs one rule, or several that give colours".into(),
            ));
        }
        let stack = CompiledStyle::new(RenderSource::Stack(images), identity);
        Ok(CompiledStyle { is_exact: true, blending: (self.blend, 1.0), ..stack })
    }
}

impl Rule {
    fn subject(&self, sizes: &FieldSizes) -> LegendSubject {
        let (merge, null_colour) = match &self.symbolizer {
            Symbolizer::Draw(symbolizer) => (Merge::Last, Some(symbolizer.null_colour)),
            Symbolizer::Burn(symbolizer) => (symbolizer.burn.merge, None),
        };
        let title = match (merge, &*self.field_name) {
            (Merge::First | Merge::Last, name) => name.into(),
            (Merge::Count, _) | (_, "") => merge.name().into(),
            (_, name) => format!("{} of {name}", merge.name()),
        };
        let is_merged = matches!(merge, Merge::Sum | Merge::Count);
        let size_colour = |scale: &SizeScale| match &self.symbolizer {
            Symbolizer::Draw(symbolizer) if symbolizer.attribute.is_none() => {
                let drawing = &symbolizer.drawing;
                Some(if scale.parameter.is_area { drawing.circle_colour } else { drawing.line.0 })
            }
            _ => None,
        };
        LegendSubject {
            title,
            sizes: sizes.scales().map(|scale| (scale.clone(), size_colour(scale))).collect(),
            column: self.attribute().filter(|_| !is_merged && !self.lists_levels),
            filter: self.filter.clone(),
            null_colour: null_colour.filter(|colour| colour[3] > 0),
            is_merged,
            shown: tokio::sync::OnceCell::new(),
        }
    }

    /// The index of the column that is burned, or that colours features.
    pub(super) fn attribute(&self) -> Option<usize> {
        match &self.symbolizer {
            Symbolizer::Draw(symbolizer) => symbolizer.attribute.as_ref().map(|(index, _)| *index),
            Symbolizer::Burn(symbolizer) => symbolizer.attribute,
        }
    }

    /// The rasterizer's method for a batch of features. `field` has their values of
    /// [`Self::attribute`].
    pub(super) fn bind(
        &self,
        shapes: &Shapes,
        field: Option<&Field>,
        passing: &FilterMask,
    ) -> Result<(Method, Finish), Error> {
        Ok(match &self.symbolizer {
            Symbolizer::Draw(symbolizer) => {
                let (drawing, legend) = symbolizer.bind(field, passing, shapes)?;
                let finish = Finish::drawn(legend);
                (Method::Draw(Arc::new(Drawing { opacity: self.opacity, ..drawing })), finish)
            }
            Symbolizer::Burn(symbolizer) => {
                let (burn, colours) = symbolizer.bind(field, passing, shapes.len())?;
                (Method::Burn(Arc::new(burn)), Finish::burned(colours, self.opacity))
            }
        })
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
