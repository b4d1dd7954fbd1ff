//! Everything that a back end needs to render one image, as plain data.

use std::sync::Arc;

use tilery_decode::{Block, Description, SampleType};
use tilery_rasterize::{Rasterization, Zones};

use crate::{
    Calculation, Combine, Gather, GroundSizes, Paint, RasterBuffer, RasterShape, Selection, Stamps,
    Warp,
};

/// Why a rendering parameter cannot be used.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct StyleError(pub String);

/// A step from one image to the next.
#[derive(Clone, Debug)]
pub enum Stage {
    /// Arithmetic on each pixel's samples.
    Compute(Arc<Calculation>),
    /// The first band's rise per metre to the east and to the north. It drops a one-pixel border.
    Gradient(GroundSizes),
    /// Values to colours.
    Paint(Arc<Paint>),
    /// Draws labels and icons over an image of one or three bands of bytes.
    Stamp(Stamps),
    /// Makes every pixel opaque, with the values that it has.
    Opaque,
    /// Zonal statistics over polygons. This must be the last stage.
    Zones(Arc<Zones>),
}

impl Stage {
    /// The shape of the stage's output.
    pub fn shape(&self, input: &RasterShape) -> RasterShape {
        match self {
            Self::Compute(calculation) => calculation.shape(input.size()),
            Self::Gradient(_) => {
                RasterShape::new((input.width - 2, input.height - 2), 2, SampleType::F64)
            }
            Self::Stamp(_) => RasterShape::new(input.size(), 3, SampleType::U8),
            Self::Opaque => *input,
            Self::Zones(zones) => zones.shape(input),
            Self::Paint(paint) => RasterShape::new(input.size(), paint.channels(), SampleType::U8),
        }
    }
}

/// How the last image is encoded.
#[derive(Clone, Debug)]
pub enum Output {
    /// A PNG. The image must have one or three bands of bytes.
    Png,
    /// A PNG that keeps its alpha channel even if every pixel is opaque.
    PngWithAlpha,
    /// A JPEG of one or three bands of bytes, composited over black.
    Jpeg,
    /// A JPEG if every pixel is opaque, and otherwise a PNG.
    JpegIfOpaque,
    /// A cloud-optimised GeoTIFF with a mask.
    Cog(Box<Description>),
    /// The compressed blocks of a cloud-optimised GeoTIFF: first the values, then the mask.
    CogBlocks,
    /// No encoding: the raster buffer itself.
    Pixels,
}

/// What a plan yields.
#[derive(Debug)]
pub enum Rendered {
    /// An encoded file. It may be a slice of a large buffer, so copy it to keep it for long.
    File(bytes::Bytes),
    /// The answer to [`Output::CogBlocks`].
    Blocks(Vec<Vec<u8>>),
    /// The answer to [`Output::Pixels`].
    Pixels(RasterBuffer),
}

/// The source of a plan's first image.
#[derive(Debug)]
pub enum Start {
    /// One raster that spans the whole image. It must [stand alone](Warp::stands_alone).
    Warp(Box<Warp>),
    /// Any number of rasters, most preferred first.
    Mosaic(Vec<Warp>, Selection),
    /// Rasterized geometry.
    Shapes(Rasterization),
    /// The last images of other plans.
    Parts(Vec<Plan>, Combine),
    /// Bands of the last images of other plans.
    Bands(Vec<Plan>, Gather),
    /// The last images of other plans, most preferred first, each at a column and row of this one's.
    Scenes(Vec<((u32, u32), Plan)>, Selection),
    /// An image that an earlier plan has made.
    Pixels(RasterBuffer),
}

/// The work of rendering one image.
#[derive(Debug)]
pub struct Plan {
    /// The shape of the first image.
    pub shape: RasterShape,
    /// The blocks that the warps read, or those of each part in turn.
    pub blocks: Vec<Block>,
    /// The source of the first image.
    pub start: Start,
    /// The stages applied to the first image, in order.
    pub stages: Vec<Stage>,
    /// The encoding of the last image.
    pub output: Output,
}

impl Plan {
    /// A plan whose result is its first image.
    pub fn new(shape: RasterShape, blocks: Vec<Block>, start: Start) -> Self {
        Self { shape, blocks, start, stages: Vec::new(), output: Output::Pixels }
    }

    /// A plan whose result is one warp's image.
    pub fn of_warp(warp: Warp, blocks: Vec<Block>) -> Self {
        Self::new(*warp.shape(), blocks, Start::Warp(Box::new(warp)))
    }

    /// A plan whose result is rasterized geometry.
    pub fn of_shapes(rasterization: Rasterization) -> Self {
        Self::new(rasterization.shape(), Vec::new(), Start::Shapes(rasterization))
    }

    /// A plan that combines the images of one or more plans, which must be of one size.
    pub fn of_parts(parts: Vec<Self>, combine: Combine) -> Self {
        let blocks = parts.iter().flat_map(|part| part.blocks.iter().cloned()).collect();
        Self::new(
            combine.shape(&parts[0].last_shape(), parts.len()),
            blocks,
            Start::Parts(parts, combine),
        )
    }

    /// A plan that takes bands from the images of other plans, which are of the size of its own.
    pub fn of_bands(parts: Vec<Self>, gather: Gather) -> Self {
        let blocks = parts.iter().flat_map(|part| part.blocks.iter().cloned()).collect();
        Self::new(gather.shape, blocks, Start::Bands(parts, gather))
    }

    /// A plan that merges the images of other plans into `shape`. Each comes with its corner there.
    pub fn of_scenes(
        shape: RasterShape,
        mut scenes: Vec<((u32, u32), Self)>,
        selection: Selection,
    ) -> Self {
        match &scenes[..] {
            [] => Self::new(shape, Vec::new(), Start::Mosaic(Vec::new(), selection)),
            [(_, only)]
                if selection == Selection::First
                    && only.shape == shape
                    && only.stages.is_empty() =>
            {
                scenes.remove(0).1
            }
            all => {
                let blocks = all.iter().flat_map(|(_, plan)| plan.blocks.iter().cloned()).collect();
                Self::new(shape, blocks, Start::Scenes(scenes, selection))
            }
        }
    }

    /// A plan whose result is an image that has been made already.
    pub fn of_pixels(image: RasterBuffer) -> Self {
        Self::new(*image.shape(), Vec::new(), Start::Pixels(image))
    }

    /// The shape of the last image.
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
