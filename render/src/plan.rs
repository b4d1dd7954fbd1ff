//! Everything that a back end needs to make one picture, as plain data.

use std::sync::Arc;

use tilery_decode::{Block, Description, SampleType};
use tilery_rasterize::Rasterization;

use crate::{Calculation, Form, GroundSizes, Paint, Picture, Selection, Warp};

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
}

impl Stage {
    /// The form of its output.
    pub fn form(&self, input: &Form) -> Form {
        match self {
            Self::Compute(calculation) => calculation.form(input.size()),
            Self::Gradient(_) => Form::new((input.width - 2, input.height - 2), 2, SampleType::F64),
            Self::Paint(paint) => Form::new(input.size(), paint.channels(), SampleType::U8),
        }
    }
}

/// What becomes of the last picture.
#[derive(Clone, Debug)]
pub enum Output {
    /// A PNG. The picture must have one or three bands of bytes.
    Png,
    /// A cloud-optimised GeoTIFF with a mask.
    Cog(Box<Description>),
    /// The compressed blocks of such a file: those of the values, then those of the mask.
    CogBlocks,
    /// Nothing: the picture itself is wanted.
    Picture,
}

/// What a plan yields.
#[derive(Debug)]
pub enum Rendered {
    /// A finished file.
    File(Vec<u8>),
    /// The answer to [`Output::CogBlocks`].
    Blocks(Vec<Vec<u8>>),
    /// The answer to [`Output::Picture`].
    Picture(Picture),
}

/// One picture's work.
#[derive(Debug)]
pub struct Plan {
    /// The form of the first picture.
    pub form: Form,
    /// The blocks that the warps read.
    pub blocks: Vec<Block>,
    /// The sources, most preferred first. Without a selection there is at most one, of the whole form.
    pub warps: Vec<Warp>,
    /// How a mosaic's sources are combined.
    pub selection: Option<Selection>,
    /// Geometry that makes the first picture, in place of any warps.
    pub rasterization: Option<Rasterization>,
    /// The steps after that.
    pub stages: Vec<Stage>,
    /// The ending.
    pub output: Output,
}

impl Plan {
    /// A plan whose result is one warp's picture.
    pub fn of_warp(warp: Warp, blocks: Vec<Block>) -> Self {
        Self {
            form: *warp.form(),
            blocks,
            warps: vec![warp],
            selection: None,
            rasterization: None,
            stages: Vec::new(),
            output: Output::Picture,
        }
    }

    /// A plan whose result is rasterized geometry.
    pub fn of_shapes(rasterization: Rasterization) -> Self {
        Self {
            form: rasterization.form(),
            blocks: Vec::new(),
            warps: Vec::new(),
            selection: None,
            rasterization: Some(rasterization),
            stages: Vec::new(),
            output: Output::Picture,
        }
    }

    /// The form of the last picture.
    pub fn last_form(&self) -> Form {
        self.stages.iter().fold(self.form, |form, stage| stage.form(&form))
    }

    /// The warp that alone makes the first picture, if no merging is needed.
    pub(crate) fn only_warp(&self) -> Option<&Warp> {
        self.warps.first().filter(|_| self.selection.is_none())
    }
}
