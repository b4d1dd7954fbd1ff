//! A style that is compiled for one layer and one format.

use std::sync::Arc;

use tilery_decode::{Nodata, SampleType};
use tilery_rasterize::Method;
use tilery_render::{
    Blend, BlendLayer, Calculation, RasterBuffer, RasterShape, Stage, apply_stages,
};

use super::label::LabelLayer;
use super::legend::{Legend, LegendSubject};
use super::map::{MapInput, MapStyle};
use super::overlay::{PerPixel, PieceStyle};
use super::raster::{Colours, HeightEncoding, Values};
use super::symbolizer::FieldSymbolizer;
use super::vector::TableStyle;
use crate::Error;
use crate::cache_key::CacheKey;
use crate::features::{FeatureSource, TableFeatures, VectorOverlay};
use crate::params::Format;
use crate::schedule::Latency;
use crate::source::{FeatureFilter, RasterSource, ShownFields, VectorSource};

/// Where a tile's content comes from.
#[derive(Debug)]
pub enum RenderSource {
    /// A raster or a mosaic.
    Warp(Arc<RasterSource>, Box<Values>),
    /// Features, drawn or burned.
    Rasterize(Arc<VectorSource>, Method),
    /// The features of a table, which are read for each image.
    Table(Arc<TableFeatures>, Arc<TableStyle>),
    /// Each layer's id and compiled style, from the bottom up.
    Stack(Vec<(String, Arc<CompiledStyle>)>),
    /// The layers of a MapLibre style.
    Map(Arc<MapStyle>),
    /// An overlay, computed per pixel from its rasterized sides.
    PerPixel(PerPixel, Arc<VectorOverlay>, PieceStyle),
    /// An overlay, from the exact pieces under the tile.
    Pieces(Arc<VectorOverlay>, PieceStyle),
}

/// All that every tile of one style shares.
#[derive(Debug)]
pub struct CompiledStyle {
    /// What is drawn.
    pub source: RenderSource,
    /// The labels, from the bottom up. They are drawn over the whole image, and over all of a stack.
    pub labels: Vec<Arc<LabelLayer>>,
    /// The stages from values to colours. Empty for a file of values.
    pub(crate) colours: Vec<Stage>,
    pub(crate) legend: Option<Legend>,
    /// If the style shows some of a layer's scenes, the whole layer and its values. A legend describes
    /// those, so that it stays the same from date to date.
    pub(crate) whole_layer: Option<Box<(Arc<RasterSource>, Values)>>,
    /// For features that are drawn, their colours and sizes.
    pub(crate) symbolizer: Option<Arc<FieldSymbolizer>>,
    /// For features, what their colours stand for.
    pub(crate) subject: Option<LegendSubject>,
    /// The colour under transparent pixels, if they are not to keep their own.
    pub(crate) background: Option<Vec<u8>>,
    /// The stage that paints the background, unless transparent pixels have that colour anyway.
    pub(crate) background_stage: Option<Stage>,
    /// Whether lossy compression would change what the colours mean.
    pub is_exact: bool,
    /// The blend mode and the opacity.
    pub(crate) blending: (Blend, f32),
    /// A hash of the layer's content and of the style.
    pub(crate) identity: blake3::Hash,
    /// Recent render times, by which a back end is chosen.
    pub latency: Latency,
}

impl CompiledStyle {
    pub(crate) fn new(source: RenderSource, identity: blake3::Hash) -> Self {
        let (colours, legend, background, background_stage, is_exact, latency) = Default::default();
        Self {
            source,
            labels: Vec::new(),
            colours,
            legend,
            whole_layer: None,
            symbolizer: None,
            subject: None,
            background,
            background_stage,
            is_exact,
            blending: (Blend::Normal, 1.0),
            identity,
            latency,
        }
    }

    /// The style that shows a raster's values in `colours`, or as they are.
    pub fn of_raster(
        rasters: &Arc<RasterSource>,
        values: Values,
        colours: Option<Colours>,
    ) -> Self {
        let identity = CacheKey::for_style(&rasters.fingerprint)
            .field(&values)
            .field(colours.as_ref().map(|colours| colours.key))
            .finish();
        let encodes_heights = encodes_heights(&values);
        let mut style =
            Self::new(RenderSource::Warp(Arc::clone(rasters), Box::new(values)), identity);
        style.is_exact = encodes_heights;
        if let Some(Colours { stages, legend, has_classes, .. }) = colours {
            (style.colours, style.legend) = (stages, (!encodes_heights).then_some(legend));
            style.is_exact |= has_classes;
        }
        style
    }

    /// The style with one more layer of labels.
    pub(crate) fn labelled(mut self, labels: Arc<LabelLayer>) -> Self {
        self.identity = CacheKey::new(&self.identity).field(labels.identity).finish();
        self.labels.push(labels);
        self
    }

    /// Gives the transparent pixels of a rescaled raster the colour of level 0.
    pub fn with_lowest_as_background(mut self) -> Result<Self, Error> {
        let Some((rasters, values)) = self.raster_values() else { return Ok(self) };
        let shape = values.shape(rasters, (1, 1));
        let paint = |value: f64, alpha: u8| {
            let mut pixel =
                RasterBuffer::new(RasterShape::new((1, 1), shape.bands, SampleType::F64));
            pixel.parts_mut::<f64>().0.fill(value);
            pixel.parts_mut::<f64>().1.fill(alpha);
            match self.colours[..] {
                [] => vec![value as u8; shape.bands as usize],
                _ => apply_stages(pixel, &self.colours).values::<u8>().to_vec(),
            }
        };
        let (lowest, nodata) =
            (paint(f64::MIN, 255), shape.missing.nodata(shape.sample).map_or(0.0, Nodata::to_f64));
        // Classes can make any value transparent. Images have at most three bands.
        if (self.is_exact || paint(nodata, 0) != lowest) && lowest.len() <= 3 {
            let fill =
                Calculation::fill_transparent(&lowest).map_err(|error| Error::Internal(error.0))?;
            self.background_stage = Some(Stage::Compute(Arc::new(fill)));
        }
        self.identity = CacheKey::new(&self.identity).bytes(&lowest).finish();
        Ok(Self { background: Some(lowest), ..self })
    }

    /// The colour that [`Self::with_lowest_as_background`] has set, with one level for each band.
    pub fn background(&self) -> Option<&[u8]> {
        self.background.as_deref()
    }

    /// The sample type of a raster's result, after any colours.
    pub fn sample_type(&self) -> SampleType {
        let uncoloured = self.raster_values().filter(|_| self.colours.is_empty());
        uncoloured.map_or(SampleType::U8, |(rasters, values)| values.shape(rasters, (1, 1)).sample)
    }

    /// Whether the colours are meant to be decoded into values.
    pub(crate) fn holds_values(&self) -> bool {
        match &self.source {
            RenderSource::Stack(styles) => styles.iter().any(|(_, style)| style.holds_values()),
            RenderSource::Map(map) => (map.inputs.iter())
                .any(|input| matches!(input, MapInput::Raster(it) if it.style.holds_values())),
            _ => self.raster_values().is_some_and(|(_, values)| encodes_heights(values)),
        }
    }

    /// GDAL's XML for the bands' names, units and scales, unless colours or an algorithm replace
    /// the values.
    pub fn gdal_metadata(&self) -> Option<Arc<str>> {
        let (rasters, values) = self.raster_values()?;
        let keeps_values = self.colours.is_empty() && values.algorithm.is_none();
        values.tiff_description(rasters).metadata.clone().filter(|_| keeps_values)
    }

    /// How the image is blended with those below it, when it is this part of a plan.
    pub(crate) fn blend_layer(&self, part: usize) -> BlendLayer {
        BlendLayer { blend: self.blending.0, opacity: self.blending.1, ..BlendLayer::of(part) }
    }

    /// The source and the bands of a style that shows one raster.
    pub fn raster_values(&self) -> Option<(&Arc<RasterSource>, &Values)> {
        if let RenderSource::Warp(rasters, values) = &self.source {
            Some((rasters, values))
        } else {
            None
        }
    }

    /// The id and the style of each layer of a stack. Any other style is its own single layer.
    pub(crate) fn layers(&self) -> Vec<(&str, &Self)> {
        match &self.source {
            RenderSource::Stack(styles) => {
                styles.iter().map(|(id, style)| (&**id, &**style)).collect()
            }
            _ => vec![("", self)],
        }
    }
}

fn encodes_heights(values: &Values) -> bool {
    values.encodes_heights()
        || values.algorithm.as_ref().is_some_and(|algorithm| algorithm.is_exact)
}

/// The layers of a vector tile, from the bottom up.
#[derive(Debug)]
pub struct FeatureStyle {
    /// One layer, or one for each vector layer of a stack.
    pub layers: Vec<FeatureLayer>,
    /// A hash of the layers' content, names, filters and fields.
    pub(crate) identity: blake3::Hash,
}

/// One layer of a vector tile.
#[derive(Clone, Debug)]
pub struct FeatureLayer {
    /// The layer's name in the tile.
    pub(crate) name: String,
    /// Where the layer's features come from.
    pub source: Arc<dyn FeatureSource>,
    /// The fields that the tile lists.
    pub(crate) fields: ShownFields,
    /// The filter that its features pass.
    pub(crate) filter: FeatureFilter,
}

/// A style for tiles of any format.
#[derive(Clone, Debug)]
pub enum TileStyle {
    /// For PNG, JPEG, WebP and GeoTIFF.
    Image(Arc<CompiledStyle>, Format),
    /// For vector tiles.
    Features(Arc<FeatureStyle>),
}

impl TileStyle {
    /// How the tiles' colours encode heights, if they do.
    pub fn height_encoding(&self) -> Option<HeightEncoding> {
        let Self::Image(style, _) = self else { return None };
        style.raster_values()?.1.terrain.as_ref()?.height_encoding()
    }

    /// A hash of the layer's content and of the style.
    pub fn identity(&self) -> &blake3::Hash {
        match self {
            Self::Image(style, _) => &style.identity,
            Self::Features(style) => &style.identity,
        }
    }
}
