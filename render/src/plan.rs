//! Everything that a back end needs to make one picture, as plain data.

use std::sync::Arc;

use tilery_decode::{Block, Description, SampleType};
use tilery_rasterize::{Rasterization, Zones};

use crate::{Calculation, Combine, GroundSizes, Paint, RasterBuffer, RasterShape, Selection, Warp};

/// Why a rendering parameter cannot be used.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct StyleError(pub String);

/// A step from one picture to the next.
#[derive(Clone, Debug)]
pub enum Stage {
    /// Arithmetic on each pixel's samples.
    Compute(Arc<Calculation>),
    /// The first band's rise per metre to the east and to the north. It drops a one-pixel border.
    Gradient(GroundSizes),
    /// Values to colours.
    Paint(Arc<Paint>),
    /// Makes every pixel opaque, with the values that it has.
    Opaque,
    /// Sums over polygons. It comes last.
    Zones(Arc<Zones>),
}

impl Stage {
    /// The form of its output.
    pub fn shape(&self, input: &RasterShape) -> RasterShape {
        match self {
            Self::Compute(calculation) => calculation.shape(input.size()),
            Self::Gradient(_) => {
                RasterShape::new((input.width - 2, input.height - 2), 2, SampleType::F64)
            }
            Self::Opaque => *input,
            Self::Zones(zones) => zones.shape(input),
            Self::Paint(paint) => RasterShape::new(input.size(), paint.channels(), SampleType::U8),
        }
    }
}

/// What becomes of the last picture.
#[derive(Clone, Debug)]
pub enum Output {
    /// A PNG. The picture must have one or three bands of bytes.
    Png,
    /// A PNG that keeps its alpha channel even if every pixel is opaque.
    PngWithAlpha,
    /// A JPEG of one or three bands of bytes, laid over black.
    Jpeg,
    /// A JPEG if every pixel is opaque, and otherwise a PNG.
    JpegIfOpaque,
    /// A cloud-optimised GeoTIFF with a mask.
    Cog(Box<Description>),
    /// The compressed blocks of such a file: those of the values, then those of the mask.
    CogBlocks,
    /// Nothing: the picture itself is wanted.
    Pixels,
}

/// What a plan yields.
#[derive(Debug)]
pub enum Rendered {
    /// A finished file. It may be part of a large buffer, and should be copied to be kept for long.
    File(bytes::Bytes),
    /// The answer to [`Output::CogBlocks`].
    Blocks(Vec<Vec<u8>>),
    /// The answer to [`Output::Pixels`].
    Pixels(RasterBuffer),
}

/// What makes a plan's first picture.
#[derive(Debug)]
pub enum Start {
    /// One raster, over the whole form. It must [stand alone](Warp::stands_alone).
    Warp(Box<Warp>),
    /// Any number of rasters, most preferred first.
    Mosaic(Vec<Warp>, Selection),
    /// Geometry.
    Shapes(Rasterization),
    /// The last pictures of other plans.
    Parts(Vec<Plan>, Combine),
}

/// One picture's work.
#[derive(Debug)]
pub struct Plan {
    /// The form of the first picture.
    pub shape: RasterShape,
    /// The blocks that its warps read, or those of each of its parts in turn.
    pub blocks: Vec<Block>,
    /// What makes that picture.
    pub start: Start,
    /// The steps after that.
    pub stages: Vec<Stage>,
    /// The ending.
    pub output: Output,
}

impl Plan {
    /// A plan whose result is its first picture.
    pub fn new(shape: RasterShape, blocks: Vec<Block>, start: Start) -> Self {
        Self { shape, blocks, start, stages: Vec::new(), output: Output::Pixels }
    }

    /// A plan whose result is one warp's picture.
    pub fn of_warp(warp: Warp, blocks: Vec<Block>) -> Self {
        Self::new(*warp.shape(), blocks, Start::Warp(Box::new(warp)))
    }

    /// A plan whose result is rasterized geometry.
    pub fn of_shapes(rasterization: Rasterization) -> Self {
        Self::new(rasterization.shape(), Vec::new(), Start::Shapes(rasterization))
    }

    /// A plan that combines one or more whose results are pictures of one size.
    pub fn of_parts(parts: Vec<Self>, combine: Combine) -> Self {
        let blocks = parts.iter().flat_map(|part| part.blocks.iter().cloned()).collect();
        Self::new(
            combine.shape(&parts[0].last_shape(), parts.len()),
            blocks,
            Start::Parts(parts, combine),
        )
    }

    /// The form of the last picture.
    pub fn last_shape(&self) -> RasterShape {
        self.stages.iter().fold(self.shape, |shape, stage| stage.shape(&shape))
    }

    /// Whether every pixel of the result is opaque, as far as can be told without rendering it.
    pub fn is_opaque(&self) -> bool {
        let from_start = matches!(&self.start, Start::Warp(warp) if warp.is_opaque());
        // An opaque warp holds integers, so a colour map meets no NaN.
        self.stages.iter().fold(from_start, |is_opaque, stage| match stage {
            Stage::Opaque => true,
            Stage::Paint(paint) => is_opaque && paint.has_opaque_colours(),
            _ => false,
        })
    }
}
