//! The rasterizing of one image as plain data, and its execution on the CPU.

use std::sync::Arc;

use tilery_buffer::{RasterBuffer, RasterShape};
use tilery_decode::SampleType;

use crate::draw::{Listed, ListedSymbol};
use crate::outlines::Outlines;
use crate::window::Window;
use crate::{Burn, Drawing, burn, draw};

/// An image is made in parts of up to this many pixels a side, each from its own features.
pub(crate) const PART_SIDE: u32 = 512;

/// How features become pixels.
#[derive(Clone, Debug)]
pub enum Method {
    /// One band of values.
    Burn(Arc<Burn>),
    /// Antialiased colours.
    Draw(Arc<Drawing>),
}

#[derive(Debug)]
pub(crate) struct Part {
    pub(crate) window: Window,
    /// The index of the part's first pixel in the image.
    pub(crate) first_pixel: usize,
    /// The features that may show, in order, or `None` for all.
    pub(crate) features: Option<Vec<u32>>,
}

/// A [`Method`], as it is run.
#[derive(Debug)]
pub(crate) enum Work {
    Burn(Arc<Burn>),
    Draw(Arc<Drawing>),
    /// Features with symbols of their own, which are listed for each part in place of its features.
    Listed(Listed, Vec<Vec<ListedSymbol>>),
}

impl Part {
    pub(crate) fn count(&self, outlines: &Outlines) -> usize {
        self.features.as_ref().map_or(outlines.shapes.len(), Vec::len)
    }

    #[inline(always)]
    pub(crate) fn feature(&self, index: usize) -> usize {
        self.features.as_ref().map_or(index, |features| features[index] as usize)
    }
}

/// One image's geometry, window and method.
#[derive(Debug)]
pub struct Rasterization {
    pub(crate) outlines: Arc<Outlines>,
    pub(crate) parts: Vec<Part>,
    pub(crate) size: (u32, u32),
    pub(crate) work: Work,
}

/// Memory that one thread reuses.
#[derive(Debug, Default)]
pub struct Buffers {
    burn: burn::Buffers,
    draw: draw::Buffers,
}

impl Buffers {
    /// Whether the buffers are small enough to keep: an exact sum of widely ranging values makes
    /// them very large.
    pub fn is_worth_keeping(&self) -> bool {
        self.burn.wide.len() <= 4 * (PART_SIDE * PART_SIDE) as usize
    }
}

impl Rasterization {
    /// The shape of the output image.
    pub fn shape(&self) -> RasterShape {
        match &self.work {
            Work::Burn(burn) => RasterShape::new(self.size, 1, burn.sample),
            Work::Draw(_) | Work::Listed(..) => RasterShape::new(self.size, 3, SampleType::U8),
        }
    }

    /// Whether it is already known that no feature shows.
    pub fn is_blank(&self) -> bool {
        match &self.work {
            Work::Listed(_, lists) => lists.iter().all(Vec::is_empty),
            _ => self.parts.iter().all(|part| part.count(&self.outlines) == 0),
        }
    }

    /// Rasterizes the image on the calling thread.
    pub fn run(&self, buffers: &mut Buffers, image: &mut RasterBuffer) {
        image.reshape(self.shape());
        for (index, part) in self.parts.iter().enumerate() {
            match &self.work {
                Work::Burn(burn) => burn.run(&self.outlines, part, &mut buffers.burn, image),
                Work::Draw(drawing) => drawing.run(&self.outlines, part, &mut buffers.draw, image),
                Work::Listed(listed, lists) => {
                    listed.run(&self.outlines, (part, &lists[index]), &mut buffers.draw, image);
                }
            }
        }
    }
}
