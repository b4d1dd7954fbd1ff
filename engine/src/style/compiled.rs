//! A style that is compiled for one layer and one format.

use std::sync::Arc;

use tilery_rasterize::Method;
use tilery_render::{Blend, BlendLayer, Stage};

use super::overlay::{PerPixel, PieceStyle};
use super::raster::{HeightEncoding, Legend, Values};
use crate::features::{FeatureSource, VectorOverlay};
use crate::params::Format;
use crate::schedule::Latency;
use crate::source::{FeatureFilter, RasterSource, ShownFields, VectorSource};

/// Where a tile's content comes from.
#[derive(Debug)]
pub enum RenderSource {
    Warp(Arc<RasterSource>, Box<Values>),
    Rasterize(Arc<VectorSource>, Method),

    /// Each layer's id and recipe, from the bottom up.
    Stack(Vec<(String, Arc<CompiledStyle>)>),
    /// An overlay, from pictures of its sides.
    PerPixel(PerPixel, Arc<VectorOverlay>, PieceStyle),
    /// An overlay, from the exact pieces under the tile.
    Pieces(Arc<VectorOverlay>, PieceStyle),
}

/// All that every tile of one style shares.
#[derive(Debug)]
pub struct CompiledStyle {
    pub source: RenderSource,
    /// From values to colours; nothing for a COG.
    pub(crate) colours: Vec<Stage>,
    pub(crate) legend: Option<Legend>,
    /// Whether lossy compression would change what the colours mean.
    pub is_exact: bool,
    /// How its image meets those below it, and its opacity.
    pub(crate) blending: (Blend, f32),
    /// A hash of the layer's content and of the style.
    pub(crate) identity: blake3::Hash,
    pub latency: Latency,
}

impl CompiledStyle {
    pub(crate) fn new(source: RenderSource, identity: blake3::Hash) -> Self {
        let (colours, legend, is_exact, latency) = Default::default();
        Self {
            source,
            colours,
            legend,
            is_exact,
            blending: (Blend::Normal, 1.0),
            identity,
            latency,
        }
    }

    /// How the image is laid on those below it, when it is this part of a plan.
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

    /// Those of a stack's layers with their ids, or else itself.
    pub(crate) fn layers(&self) -> Vec<(&str, &Self)> {
        match &self.source {
            RenderSource::Stack(styles) => styles.iter().map(|(id, own)| (&**id, &**own)).collect(),
            _ => vec![("", self)],
        }
    }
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
    /// Where its features come from.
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
    /// How its colours stand for heights, if they do.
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
