//! Arithmetic on each pixel, as one bounded program without jumps that both back ends run.
//!
//! Every operation is one that IEEE 754 rounds exactly. Logarithms, powers and trigonometry are
//! spelled out in these operations, so the back ends cannot differ.

mod algorithms;
mod band_names;
mod builder;
mod condition;
mod expression;
mod filter;
mod formula;
mod functions;
mod interpreter;
mod map_styles;
mod mistakes;
mod operators;
mod regions;
mod syntax;
mod terrain;
mod tree;

use tilery_buffer::DeviceRasterBuffer;
use tilery_decode::SampleType;
use tilery_gpu::{Batch, DevicePtr, GpuError, JobList, Program, shared_struct};

pub use self::algorithms::Algorithm;
pub use self::band_names::BandNames;
pub use self::expression::Expression;
pub use self::filter::Filter;
pub use self::formula::Formula;
pub use self::map_styles::{ColourAdjustment, Light, MapShading, ShadingMethod};
pub use self::regions::Regions;

pub use self::terrain::{Terrain, TerrainParameters};
use crate::RasterShape;
use crate::device::SharedTables;

const REGISTERS: usize = 40;

/// What an instruction does with registers `a`, `b` and `c`. `compute.cu` uses the same numbering.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Op {
    Constant,
    /// Loads the band whose index is the constant.
    Band,
    /// Stores `a` in the band whose index is the constant.
    Output,
    Add,
    Subtract,
    Multiply,
    Divide,
    Sqrt,
    Floor,
    Abs,
    Less,
    LessOrEqual,
    Equal,
    /// `b` if `a` is not zero, otherwise `c`.
    Select,
    And,
    Or,
    Xor,
    /// The binary exponent of `a`.
    Exponent,
    /// Two to the integer power `a`, clamped to the range of normal floats.
    PowerOfTwo,
}

shared_struct! {
    struct Instruction {
        constant: f64,
        op: u32,
        to: u8,
        operands: [u8; 3],
    }
}

/// What a missing input does to a pixel. `compute.cu` uses the same numbering.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum MissingInput {
    /// Any missing input hides the pixel.
    Hide,
    /// A missing input is NaN to the program, and the pixel stays if any output is a number.
    Pass,
    /// As `Pass`, and a hidden pixel becomes opaque if any output is a number.
    Fill,
}

/// A compiled program that maps the bands of a pixel to other bands.
#[derive(Debug)]
pub struct Calculation {
    ops: Vec<Op>,
    instructions: Vec<Instruction>,
    outputs: u32,
    sample: SampleType,
    missing: MissingInput,
}

impl Calculation {
    /// The program that applies each band's scale and offset.
    pub fn unscale(scaling: &[(f64, f64)], from: SampleType) -> Result<Self, crate::StyleError> {
        let builder = builder::Builder::default();
        for (band, &(scale, offset)) in scaling.iter().enumerate() {
            builder.output(builder.band(band) * scale + offset);
        }
        builder.finish(
            if from.bytes() <= 2 || from == SampleType::F32 {
                SampleType::F32
            } else {
                SampleType::F64
            },
            MissingInput::Pass,
        )
    }

    /// Gives the fully transparent pixels of an image of bytes a colour, with one level for each
    /// band.
    pub fn fill_transparent(colour: &[u8]) -> Result<Self, crate::StyleError> {
        let builder = builder::Builder::default();
        for (band, &fill) in colour.iter().enumerate() {
            let level = builder.band(band);
            builder.output(level.equals(level).select(level, f64::from(fill)));
        }
        builder.finish(SampleType::U8, MissingInput::Fill)
    }

    /// The shape of the program's output.
    pub fn shape(&self, size: (u32, u32)) -> RasterShape {
        RasterShape::new(size, self.outputs, self.sample)
    }

    pub(crate) fn add_job(
        &self,
        jobs: &mut JobList<ComputeJob>,
        batch: &mut Batch<'_>,
        tables: &mut SharedTables,
        (from, out): (DeviceRasterBuffer, DeviceRasterBuffer),
    ) -> Result<usize, GpuError> {
        let instructions = tables.send(batch, &self.instructions)?;
        jobs.push(
            batch,
            ComputeJob {
                from,
                out,
                instructions,
                count: self.instructions.len() as u32,
                missing: self.missing as u32,
            },
        )
    }
}

shared_struct! {
    pub(crate) struct ComputeJob {
        from: DeviceRasterBuffer,
        out: DeviceRasterBuffer,
        instructions: DevicePtr,
        count: u32,
        missing: u32,
    }
}

pub(crate) const PROGRAM: Program = Program {
    name: "compute",
    source: include_str!("compute.cu"),
    headers: &[tilery_buffer::HEADER],
    layouts: &[Instruction::layout_checks, ComputeJob::layout_checks],
};
