//! Resamples a level of a raster into an output grid.
//!
//! The host reduces the projection to a mesh of fixed-point source positions, so both back ends
//! start from the same integers.

mod device;
mod filter;
mod gaps;
mod kernel;
mod layout;
mod mesh;
mod mode;
mod nearest;
mod reader;
mod solid;
mod source;
mod window;

use std::ops::Range;
use std::sync::Arc;

use tilery_decode::{Block, HostBlock, Level, Raster};
use tilery_geo::{Affine, View};
use tilery_gpu::shared_struct;

pub(crate) use self::device::{PROGRAM, WarpJobs};
pub use self::kernel::Resampling;
use self::layout::Layout;
use self::mesh::Mesh;
use self::reader::Reader;
pub use self::source::{Reading, WarpSource};
use crate::{Form, Picture};

/// The side of a patch: a square of output pixels with its own mesh density and kernel width.
const PATCH: u32 = 64;

/// Copies of the world that are drawn on each side of the main one.
const MOST_WORLDS: f64 = 4.0;

/// A source column and row, with 32 bits of fraction.
type Node = [i64; 2];

shared_struct! {
    /// Part of the output, with mesh nodes at every `1 << shift` pixel centres.
    pub(crate) struct Patch {
        /// On the device, the index of its warp.
        job: u32,
        x: u32,
        y: u32,
        width: u32,
        height: u32,
        shift: u32,
        /// The index of its first node, or `Patch::EMPTY`.
        first_node: u32,
        /// Source pixels in one output pixel along each source axis, as the kernel uses them.
        scale: [f32; 2],
    }
}

impl Patch {
    /// No source pixel lies under it.
    const EMPTY: u32 = u32::MAX;

    fn nodes_across(&self) -> usize {
        ((self.width - 1) >> self.shift) as usize + 2
    }

    fn nodes_down(&self) -> usize {
        ((self.height - 1) >> self.shift) as usize + 2
    }
}

/// A rectangle of output pixels, and where they are.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    /// From the pixels of the whole output to its coordinate system. It must be north-up.
    pub transform: Affine,
    /// The rectangle's first column and row.
    pub corner: (u32, u32),
    /// Its width and height.
    pub size: (u32, u32),
    /// The width of the world, in a system that repeats to the east and west.
    pub period: Option<f64>,
}

impl Target {
    /// The part that `view` can cover, if any.
    pub fn within(&self, view: &View) -> Option<Self> {
        let [left, top, right, bottom] =
            mesh::footprint(self, view).into_iter().reduce(mesh::union)?;
        Some(Self {
            corner: (self.corner.0 + left, self.corner.1 + top),
            size: (right - left, bottom - top),
            ..*self
        })
    }

    /// How far east lie the copies of the world that it may show.
    pub fn world_shifts(&self) -> impl Iterator<Item = f64> + use<> {
        let (west, east) = (self.apply(0.0, 0.0).0, self.apply(self.size.0.into(), 0.0).0);
        let period = self.period.unwrap_or(f64::MAX);
        let [first, last] = [west, east].map(|edge| {
            (edge / period * (1.0 - 1e-9)).round().clamp(-MOST_WORLDS, MOST_WORLDS) as i32
        });
        (first..=last).map(move |copy| f64::from(copy) * period)
    }

    /// The coordinates of a place given in the rectangle's own pixels.
    pub(crate) fn apply(&self, x: f64, y: f64) -> (f64, f64) {
        self.transform.apply(x + f64::from(self.corner.0), y + f64::from(self.corner.1))
    }
}

/// One raster's part of a plan.
#[derive(Debug)]
pub struct Warp {
    form: Form,
    corner: (u32, u32),
    resampling: Resampling,
    mesh: Mesh,
    layout: Layout,
    /// Its own among the plan's blocks.
    pub(crate) blocks: Range<usize>,
}

/// Memory that the CPU's filters reuse.
#[derive(Default)]
pub(crate) struct Buffers {
    window: Vec<u8>,
    narrow: filter::Buffers<f32>,
    wide: filter::Buffers<f64>,
}

impl Warp {
    /// Plans a warp and appends the blocks that it reads. Nothing if the raster is not under the target.
    pub fn plan(source: &WarpSource<'_>, target: &Target, blocks: &mut Vec<Block>) -> Option<Self> {
        let level = source.level(target)?;
        let warp = Self::new(
            source.raster,
            level,
            source.reading,
            Mesh::fit(source, level, target),
            target.size,
            blocks,
        )?;
        Some(Self { corner: target.corner, ..warp })
    }

    /// Plans a copy of a level's own pixels, `size` of them from `corner`.
    pub fn window(
        raster: &Raster,
        level: &Level,
        reading: &Reading,
        (corner, size): ((u32, u32), (u32, u32)),
        blocks: &mut Vec<Block>,
    ) -> Option<Self> {
        let reading = Reading { resampling: Resampling::Nearest, ..reading.clone() };
        Self::new(raster, level, &reading, Mesh::shifted(&level.image, corner, size), size, blocks)
    }

    fn new(
        raster: &Raster,
        level: &Level,
        reading: &Reading,
        mesh: Mesh,
        size: (u32, u32),
        blocks: &mut Vec<Block>,
    ) -> Option<Self> {
        let first = blocks.len();
        let layout = Layout::new(raster, level, reading, &mesh, blocks)?;
        let form = Form {
            missing: reading.missing,
            ..Form::new(size, reading.bands.len() as u32, level.image.sample)
        };
        Some(Self {
            form,
            corner: (0, 0),
            resampling: reading.resampling,
            mesh,
            layout,
            blocks: first..blocks.len(),
        })
    }

    /// Whether it certainly fills every pixel of its target.
    pub fn is_opaque(&self) -> bool {
        !self.can_have_gaps() && self.mesh.is_inside()
    }

    /// The form of its output.
    pub fn form(&self) -> &Form {
        &self.form
    }

    pub(crate) fn corner(&self) -> (u32, u32) {
        self.corner
    }

    fn can_have_gaps(&self) -> bool {
        self.layout.has_coverage() || self.form.missing.can_occur(self.form.sample)
    }

    /// `blocks` are its own, decoded.
    pub(crate) fn run(&self, blocks: &[Arc<HostBlock>], buffers: &mut Buffers, out: &mut Picture) {
        out.reshape(self.form);
        let reader = Reader { warp: self, blocks };
        let mut has_gaps = self.can_have_gaps();
        for patch in &self.mesh.patches {
            let is_filtered = !matches!(self.resampling, Resampling::Nearest | Resampling::Mode);
            if is_filtered && solid::run(&reader, patch, &mut buffers.window, out) {
                continue;
            }
            has_gaps |= !nearest::run(&reader, patch, &mut buffers.window, out);
            match self.resampling {
                _ if patch.first_node == Patch::EMPTY => {}
                Resampling::Nearest => {}
                Resampling::Mode => mode::run(&reader, patch, out),
                _ => filter::run(&reader, patch, buffers, out),
            }
        }
        if has_gaps {
            gaps::settle(out);
        }
    }
}
