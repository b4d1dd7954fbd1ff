//! Resamples a level of a raster into an output grid.
//!
//! The host reduces the projection to a mesh of fixed-point source positions, so both back ends
//! start from the same integers.

mod device;
mod fast_filter;
mod filter;
mod fitter;
mod kernel;
mod layout;
mod mesh;
mod mode;
mod nearest;
mod neighbour;
mod nodata;
mod reader;
mod seam;
mod separable;
mod source;
mod texel;
mod window;

use std::ops::Range;
use std::sync::Arc;

use tilery_decode::{Block, HostBlock, Level, Raster};
use tilery_geo::{Affine, Bounds, View};
use tilery_gpu::shared_struct;

pub(crate) use self::device::{PROGRAM, SEAM_PROGRAM, WarpJobs};
pub use self::kernel::Resampling;
use self::layout::{Layout, areas_read};
use self::mesh::Mesh;
use self::neighbour::Neighbour;
use self::reader::Reader;
use self::seam::{Fetch, Seams};
pub use self::source::{Reading, WarpSource};
use crate::{RasterBuffer, RasterShape};

/// The side of a patch: a square of output pixels with its own mesh density and kernel width.
const PATCH: u32 = 64;

/// Copies of the world that are drawn on each side of the main one.
const MAX_WORLDS: f64 = 4.0;

/// A source column and row, with 32 bits of fraction.
type Node = [i64; 2];

shared_struct! {
    /// Part of the output, with a grid of mesh nodes at pixel centres.
    pub(crate) struct Patch {
        /// The index of the patch's warp job, on the device.
        job: u32,
        x: u32,
        y: u32,
        width: u32,
        height: u32,
        /// The nodes are `1 << shift` pixels apart: across, then down.
        shift: [u32; 2],
        /// The index of the first node, or `Patch::EMPTY`.
        first_node: u32,
        /// Source pixels in one output pixel along each source axis, as the kernel uses them.
        scale: [f32; 2],
    }
}

impl Patch {
    /// The `first_node` of a patch that has no source pixel under it.
    const EMPTY: u32 = u32::MAX;

    fn nodes_across(&self) -> usize {
        ((self.width - 1) >> self.shift[0]) as usize + 2
    }

    fn nodes_down(&self) -> usize {
        ((self.height - 1) >> self.shift[1]) as usize + 2
    }
}

/// A georeferenced rectangle of output pixels.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    /// The geotransform of the whole output. It must be north-up.
    pub transform: Affine,
    /// The rectangle's first column and row.
    pub corner: (u32, u32),
    /// The rectangle's width and height.
    pub size: (u32, u32),
    /// The width of the world, in a CRS that repeats to the east and west.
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

    /// The smallest rectangle that holds this one and another of the same output.
    #[must_use]
    pub fn union(&self, other: &Self) -> Self {
        let edges = |Self { corner: (x, y), size, .. }: &Self| [*x, *y, x + size.0, y + size.1];
        let [left, top, right, bottom] = mesh::union(edges(self), edges(other));
        Self { corner: (left, top), size: (right - left, bottom - top), ..*self }
    }

    /// The rectangle's bounding box.
    pub fn bounds(&self) -> Bounds {
        let (west, north) = self.apply(0.0, 0.0);
        let (east, south) = self.apply(self.size.0.into(), self.size.1.into());
        Bounds { west, south, east, north }
    }

    /// The x offsets of the world copies that the target may show.
    pub fn world_shifts(&self) -> impl Iterator<Item = f64> + use<> {
        let (west, east) = (self.apply(0.0, 0.0).0, self.apply(self.size.0.into(), 0.0).0);
        let period = self.period.unwrap_or(f64::MAX);
        let [first, last] = [west, east].map(|edge| {
            (edge / period * (1.0 - 1e-9)).round().clamp(-MAX_WORLDS, MAX_WORLDS) as i32
        });
        (first..=last).map(move |copy| f64::from(copy) * period)
    }

    /// The coordinates of a position in the rectangle's own pixels.
    pub(crate) fn apply(&self, x: f64, y: f64) -> (f64, f64) {
        self.transform.apply(x + f64::from(self.corner.0), y + f64::from(self.corner.1))
    }
}

/// One raster's part of a plan.
#[derive(Debug)]
pub struct Warp {
    shape: RasterShape,
    corner: (u32, u32),
    resampling: Resampling,
    mesh: Mesh,
    layout: Layout,
    /// The range of this warp's blocks among the plan's.
    pub(crate) blocks: Range<usize>,
    /// Full-resolution pixels per pixel of the chosen level, across and down.
    reduction: (f64, f64),
    /// The warp's [`Reading::conversion`], which is applied when files are merged.
    pub(crate) conversion: Vec<[f64; 2]>,
    neighbours: Vec<Neighbour>,
    /// Whether neighbours also stand in for the file's missing samples.
    fills_nodata: bool,
}

/// Memory that the CPU's filters reuse.
#[derive(Default)]
pub(crate) struct Buffers {
    window: Vec<u8>,
    narrow: filter::Buffers<f32>,
    wide: filter::Buffers<f64>,
}

impl Warp {
    /// Plans a warp and appends the blocks that it reads. Returns `None` if the raster misses the
    /// target.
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
        Some(warp.at(target.corner))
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

    /// Places the warp's first pixel at a column and row of a mosaic's image.
    pub fn at(self, corner: (u32, u32)) -> Self {
        Self { corner, ..self }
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
        let areas = areas_read(&mesh, reading.resampling);
        let layout = Layout::new(raster, level, reading, &areas, blocks)?;
        let shape = RasterShape {
            missing: reading.missing,
            ..RasterShape::new(size, reading.bands.len() as u32, level.image.sample)
        };
        Some(Self {
            shape,
            corner: (0, 0),
            resampling: reading.resampling,
            mesh,
            layout,
            blocks: first..blocks.len(),
            reduction: level.reduction,
            conversion: reading.conversion.clone(),
            neighbours: Vec::new(),
            fills_nodata: false,
        })
    }

    /// Whether the warp is certain to fill every pixel of its target.
    pub fn is_opaque(&self) -> bool {
        !self.can_have_nodata() && self.mesh.is_inside()
    }

    /// Whether the output needs neither a conversion to a mosaic's scale nor neighbouring files.
    pub fn stands_alone(&self) -> bool {
        self.conversion.is_empty() && self.neighbours.is_empty()
    }

    /// The shape of the output.
    pub fn shape(&self) -> &RasterShape {
        &self.shape
    }

    pub(crate) fn corner(&self) -> (u32, u32) {
        self.corner
    }

    fn can_have_nodata(&self) -> bool {
        self.layout.has_coverage() || self.shape.missing.can_occur(self.shape.sample)
    }

    /// Runs the warp on the CPU. `blocks` are its decoded blocks, and `fetch` gets those of its
    /// neighbours.
    pub(crate) fn run(
        &self,
        (blocks, fetch): (&[Arc<HostBlock>], Fetch<'_>),
        buffers: &mut Buffers,
        out: &mut RasterBuffer,
    ) {
        out.reshape(self.shape);
        let reader = Reader::new(self, blocks);
        let mut seams = Seams::new(&reader, fetch);
        let mut has_nodata = self.can_have_nodata();
        for patch in &self.mesh.patches {
            let is_filtered = !matches!(self.resampling, Resampling::Nearest | Resampling::Mode);
            if is_filtered && fast_filter::run(&reader, patch, &mut buffers.window, out) {
                continue;
            }
            has_nodata |= !nearest::run(&reader, patch, &mut buffers.window, out);
            match self.resampling {
                _ if patch.first_node == Patch::EMPTY => {}
                Resampling::Nearest => {}
                Resampling::Mode => mode::run(&reader, patch, seams.as_mut(), out),
                _ => filter::run(&reader, patch, seams.as_mut(), buffers, out),
            }
        }
        if has_nodata {
            nodata::reconcile(out);
        }
    }
}
