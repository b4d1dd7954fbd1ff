//! MapLibre styles: rules whose filters, colours and sizes are expressions of the zoom and the feature.
//!
//! A rule is evaluated for each image, on the features under it, so a style holds nothing for single
//! features however many rules and zooms it has.

mod document;
mod export;
mod expression;
mod keys;
mod property;
mod pushdown;
mod rasters;
mod shapes;
mod sprite;
mod symbolizer;
mod symbols;

use std::sync::Arc;

use tilery_label::{Label, LabelGrid};
use tilery_vector::{Dimension, GeometryType, PathKind, Shapes};

pub(crate) use self::document::{MapRule, MapRules, MapSymbolizer, ResolvedSource, SourceUse};
pub(crate) use self::export::StyleExport;
pub(crate) use self::expression::{Context, Feature};
pub(crate) use self::keys::{KeyColours, RuleKey};
pub(crate) use self::property::rgba;
use self::pushdown::{joined, looser_filter};
pub(crate) use self::shapes::{ShapeKind, ShapeStyle, ShapeSymbolizer, THIN_LINE};
pub(crate) use self::sprite::{Sprite, SpriteImage};
pub(crate) use self::symbolizer::RuleSymbolizer;
use super::compiled::CompiledStyle;
use super::label::{LabelLayer, Labeller};
use crate::cache_key::CacheKey;
use crate::features::FeatureSource;
use crate::source::{FeatureFilter, VectorSource};

const MAX_TILE_ZOOM: u8 = 30;

/// A MapLibre style, with the layers that it draws.
#[derive(Debug)]
pub struct MapStyle {
    pub(crate) rules: Arc<MapRules>,
    /// What the rules draw.
    pub inputs: Vec<MapInput>,
    /// The sprite for each pixel ratio, 1 and 2.
    pub(crate) sprites: Option<[Arc<Sprite>; 2]>,
    pub(crate) identity: blake3::Hash,
}

/// One of Tilery's layers, as some rules of a map need it.
#[derive(Debug)]
pub enum MapInput {
    /// Features.
    Features(FeatureInput),
    /// An image, or heights.
    Raster(RasterInput),
}

/// The features that some rules of a map draw.
#[derive(Debug)]
pub struct FeatureInput {
    /// Where the features come from.
    pub source: Arc<dyn FeatureSource>,
    /// The filter in the source's address or in the layer's saved style, and its text.
    pub(crate) filter: FeatureFilter,
    pub(crate) filter_text: Option<String>,
    pub(crate) fields: Vec<String>,
}

/// The raster that some rules of a map draw.
#[derive(Debug)]
pub struct RasterInput {
    /// The style that gives its colours, heights or slopes.
    pub style: Arc<CompiledStyle>,
    /// How far the zoom of the source's tiles exceeds the map's, and their highest zoom.
    pub(crate) tile_zooms: (f64, f64),
}

impl MapStyle {
    /// How many pixels beyond their geometry the features of an input may show, at any of the tiles' zooms.
    pub fn reach(&self, input: usize) -> f64 {
        let rules = self.rules.rules.iter().filter(|rule| rule.input == Some(input));
        let at_zooms =
            rules.flat_map(|rule| (0..=MAX_TILE_ZOOM).map(move |zoom| (rule, f64::from(zoom))));
        let reach = |(rule, zoom): (&MapRule, f64)| match &rule.symbolizer {
            // Tiles of other tile matrix sets lie between whole zooms.
            _ if zoom + 1.0 < rule.zooms.start || zoom - 1.0 > rule.zooms.end => 0.0,
            MapSymbolizer::Shapes(shapes) => shapes.reach(&Context::at(zoom)).into(),
            MapSymbolizer::Symbols(symbols) => {
                LabelGrid::reach_of(symbols.max_size(&Context::at(zoom)))
            }
            _ => 0.0,
        };
        at_zooms.map(reach).fold(0.0, f64::max)
    }

    /// Whether a background layer fills every image.
    pub fn has_background(&self) -> bool {
        self.rules.rules.iter().any(|rule| matches!(rule.symbolizer, MapSymbolizer::Background(..)))
    }

    /// The context of expressions in an image at a zoom. `pixel_ratio` is 2 for `@2x`.
    pub(crate) fn context(&self, zoom: f64, pixel_ratio: u32) -> Context<'_> {
        let sprite = self.sprites.as_ref().map(|sprites| &*sprites[usize::from(pixel_ratio > 1)]);
        Context { sprite, ..Context::at(zoom) }
    }

    pub(crate) fn features_of(&self, rule: &MapRule) -> Option<&FeatureInput> {
        if let MapInput::Features(input) = &self.inputs[rule.input?] { Some(input) } else { None }
    }

    pub(crate) fn raster_of(&self, rule: &MapRule) -> Option<&RasterInput> {
        if let MapInput::Raster(input) = &self.inputs[rule.input?] { Some(input) } else { None }
    }

    pub(crate) fn rasters(&self) -> impl Iterator<Item = &RasterInput> {
        self.rules.rules.iter().filter_map(|rule| self.raster_of(rule))
    }

    /// The legend's part for each rule that has one, from the top down.
    pub(crate) fn keys(&self) -> impl Iterator<Item = (&MapRule, RuleKey)> {
        self.rules.rules.iter().rev().filter_map(|rule| {
            let fields = self.features_of(rule).map_or(&[][..], |input| &input.fields);
            Some((rule, rule.key(fields)?))
        })
    }

    /// The labels of the symbol layers that show at a zoom, and of the layers that are shown as
    /// images, from the bottom up.
    pub(crate) fn label_layers(
        self: &Arc<Self>,
        zoom: f64,
        pixel_ratio: u32,
    ) -> Vec<Arc<LabelLayer>> {
        let (mut layers, context) = (Vec::new(), self.context(zoom, pixel_ratio));
        let shown = self.rules.rules.iter().enumerate().filter(|(_, rule)| rule.shows_at(zoom));
        for (index, rule) in shown {
            layers
                .extend(self.raster_of(rule).iter().flat_map(|it| it.style.labels.iter().cloned()));
            let (MapSymbolizer::Symbols(symbols), Some(input)) =
                (&rule.symbolizer, self.features_of(rule))
            else {
                continue;
            };
            let mut key = CacheKey::new(&self.identity);
            layers.push(Arc::new(LabelLayer {
                source: Arc::clone(&input.source),
                filter: input.filter_for(&[rule]),
                placement: symbols.placement(&context),
                labeller: Arc::new(RuleLabeller {
                    style: Arc::clone(self),
                    index,
                    zoom,
                    pixel_ratio,
                }),
                allows_overlap: symbols.allows_overlap(&context),
                max_size: symbols.max_size(&context),
                identity: key.field(index as u64).field((zoom, pixel_ratio)).finish(),
            }));
        }
        layers
    }
}

impl FeatureInput {
    /// The input's filter. For a table it also leaves out features that none of `rules` can keep.
    pub(crate) fn filter_for(&self, rules: &[&MapRule]) -> FeatureFilter {
        let narrowed = || {
            let sample = self.source.table()?.sample();
            let each =
                rules.iter().map(|rule| looser_filter(rule.filter.as_ref()?, &sample.fields));
            let mut each = each.collect::<Option<Vec<_>>>()?;
            each.sort_unstable();
            each.dedup();
            let text =
                joined(self.filter_text.iter().cloned().chain([joined(each, "or")?]), "and")?;
            // One that is over the limits on filters would only have saved time.
            sample.schema().parse_filter("filter", Some(&text)).ok()
        };
        narrowed().unwrap_or_else(|| self.filter.clone())
    }
}

/// The kind of geometry that `geometry-type` gives for a feature: of a collection, the highest.
pub(crate) fn dimension_of(shapes: &Shapes, row: usize) -> Option<Dimension> {
    let of_path = |kind: PathKind| match kind {
        PathKind::Points => Dimension::Points,
        PathKind::Line => Dimension::Lines,
        PathKind::Shell | PathKind::Hole => Dimension::Polygons,
    };
    let kinds = &shapes.path_kinds()[shapes.path_range(row)];
    let is_mixed = shapes.types()[row] == GeometryType::GeometryCollection;
    kinds.iter().take(if is_mixed { usize::MAX } else { 1 }).copied().map(of_path).max()
}

/// One symbol layer at one zoom.
#[derive(Debug)]
struct RuleLabeller {
    style: Arc<MapStyle>,
    index: usize,
    zoom: f64,
    pixel_ratio: u32,
}

impl RuleLabeller {
    fn rule(&self) -> &MapRule {
        &self.style.rules.rules[self.index]
    }

    fn context<'a>(&'a self, vectors: &'a VectorSource, row: usize) -> Context<'a> {
        // The geometry of contours is not kept with their fields.
        let dimension = (row < vectors.shapes.len()).then(|| dimension_of(&vectors.shapes, row));
        let dimension = dimension.flatten().unwrap_or(Dimension::Lines);
        let feature = Feature { fields: &vectors.fields, ids: &vectors.ids, row, dimension };
        Context { feature: Some(feature), ..self.style.context(self.zoom, self.pixel_ratio) }
    }
}

impl Labeller for RuleLabeller {
    fn columns(&self) -> Vec<usize> {
        let rule = self.rule();
        let sample =
            self.style.features_of(rule).and_then(|input| Some(input.source.table()?.sample()));
        let key = sample.filter(|sample| rule.reads_ids && sample.key().is_some());
        rule.columns.iter().copied().chain(key.map(|sample| sample.fields.len())).collect()
    }

    fn priority(&self, vectors: &VectorSource, row: usize) -> f64 {
        let MapSymbolizer::Symbols(symbols) = &self.rule().symbolizer else { return 0.0 };
        -symbols.sort_key.at(&self.context(vectors, row).at_whole_zoom())
    }

    fn label(&self, vectors: &VectorSource, row: usize) -> Option<Label> {
        let (rule, context) = (self.rule(), self.context(vectors, row));
        let MapSymbolizer::Symbols(symbols) = &rule.symbolizer else { return None };
        rule.keeps(&context).then(|| symbols.label(&context))?
    }
}
