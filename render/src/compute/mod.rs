//! Arithmetic on each pixel, as one bounded program without jumps that both back ends run.
//!
//! Every operation is one that IEEE 754 rounds exactly. Logarithms, powers and trigonometry are
//! spelled out in these operations, so the back ends cannot differ.

mod algorithms;
mod builder;
mod expression;
mod filter;
mod formula;
mod functions;
mod regions;
mod syntax;
mod terrain;

use tilery_decode::SampleType;
use tilery_gpu::{Batch, DevicePtr, GpuError, JobList, Program, shared_struct};

pub use self::algorithms::Algorithm;
pub use self::expression::Expression;
pub use self::filter::Filter;
pub use self::formula::Formula;
pub use self::regions::Regions;
pub use self::syntax::Kind;
pub use self::terrain::{Terrain, TerrainParameters};
use crate::device::SharedTables;
use crate::{Form, Picture};
use tilery_picture::vectorised;
use tilery_picture::{DevicePicture, grow};

const REGISTERS: usize = 40;
/// Pixels that the CPU takes through the program together.
const STRIDE: usize = 128;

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
    /// Two to the whole power `a`, held to the normal range.
    PowerOfTwo,
}

/// Expands `$then!(|a, b, c| ...)` with an operation's arithmetic.
macro_rules! with_arithmetic {
    ($op:expr, $then:ident) => {
        match $op {
            Op::Constant | Op::Band | Op::Output => $then!(|a, _, _| a),
            Op::Add => $then!(|a, b, _| a + b),
            Op::Subtract => $then!(|a, b, _| a - b),
            Op::Multiply => $then!(|a, b, _| a * b),
            Op::Divide => $then!(|a, b, _| a / b),
            Op::Sqrt => $then!(|a, _, _| f64::sqrt(a)),
            Op::Floor => $then!(|a, _, _| f64::floor(a)),
            Op::Abs => $then!(|a, _, _| f64::abs(a)),
            Op::Less => $then!(|a, b, _| if a < b { 1.0 } else { 0.0 }),
            Op::LessOrEqual => $then!(|a, b, _| if a <= b { 1.0 } else { 0.0 }),
            Op::Equal => $then!(|a, b, _| if a == b { 1.0 } else { 0.0 }),
            Op::Select => $then!(|a, b, c| if a == 0.0 { c } else { b }),
            Op::And => $then!(|a, b, _| (a as i64 & b as i64) as f64),
            Op::Or => $then!(|a, b, _| (a as i64 | b as i64) as f64),
            Op::Xor => $then!(|a, b, _| (a as i64 ^ b as i64) as f64),
            Op::Exponent => $then!(|a, _, _| exponent(a)),
            Op::PowerOfTwo => $then!(|a, _, _| power_of_two(a)),
        }
    };
}

impl Op {
    fn apply(self, [a, b, c]: [f64; 3]) -> f64 {
        macro_rules! once {
            ($arithmetic:expr) => {
                (as_arithmetic($arithmetic))(a, b, c)
            };
        }
        with_arithmetic!(self, once)
    }
}

#[inline(always)]
fn as_arithmetic(arithmetic: impl Fn(f64, f64, f64) -> f64) -> impl Fn(f64, f64, f64) -> f64 {
    arithmetic
}

#[inline(always)]
fn exponent(value: f64) -> f64 {
    f64::from((value.to_bits() >> 52) as i32 & 0x7ff) - 1023.0
}

#[inline(always)]
fn power_of_two(power: f64) -> f64 {
    let power = if power > -1022.0 { power } else { -1022.0 };
    let power = if power < 1023.0 { power } else { 1023.0 };
    // Adding 2^52 leaves the biased exponent in the low bits, with no slow conversion.
    f64::from_bits((power + 1023.0 + (1_u64 << 52) as f64).to_bits() << 52)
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
enum Gaps {
    /// Any hides the pixel.
    Hide,
    /// It is NaN to the program, and the pixel stays while any output is a number.
    Pass,
    /// As `Pass`, and a hidden pixel becomes opaque if any output is a number.
    Fill,
}

/// A compiled program.
#[derive(Debug)]
pub struct Calculation {
    ops: Vec<Op>,
    instructions: Vec<Instruction>,
    outputs: u32,
    sample: SampleType,
    gaps: Gaps,
}

impl Calculation {
    /// Applies each band's scale and offset.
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
            Gaps::Pass,
        )
    }

    /// The form of its output.
    pub fn form(&self, size: (u32, u32)) -> Form {
        Form::new(size, self.outputs, self.sample)
    }

    pub(crate) fn run(&self, from: &Picture, to: &mut Picture, registers: &mut Vec<f64>) {
        let registers = grow(registers, REGISTERS * STRIDE).as_chunks_mut::<STRIDE>().0;
        vectorised(
            #[inline(always)]
            || {
                for (index, alpha) in from.alpha().chunks(STRIDE).enumerate() {
                    let shown = self.run_stride(from, to, index * STRIDE, alpha, registers);
                    for ((out, &alpha), shown) in
                        to.parts_mut::<u8>().1[index * STRIDE..].iter_mut().zip(alpha).zip(shown)
                    {
                        *out = if !shown {
                            0
                        } else if alpha == 0 {
                            255
                        } else {
                            alpha
                        };
                    }
                }
            },
        );
    }

    /// Returns which pixels have an output that is a number. Every band is loaded before any is stored.
    #[inline(always)]
    fn run_stride(
        &self,
        from: &Picture,
        to: &mut Picture,
        first: usize,
        alpha: &[u8],
        registers: &mut [[f64; STRIDE]],
    ) -> [bool; STRIDE] {
        let (mut hidden, mut shown, mut result) = ([false; STRIDE], [false; STRIDE], [0.0; STRIDE]);
        hidden
            .iter_mut()
            .zip(alpha)
            .for_each(|(hidden, &alpha)| *hidden = alpha == 0 && self.gaps != Gaps::Fill);
        for (&op, instruction) in self.ops.iter().zip(&self.instructions) {
            let [a, b, c] = instruction.operands.map(|register| &registers[register as usize]);
            macro_rules! each {
                ($arithmetic:expr) => {{
                    let arithmetic = as_arithmetic($arithmetic);
                    for index in 0..STRIDE {
                        result[index] = arithmetic(a[index], b[index], c[index]);
                    }
                }};
            }
            match op {
                Op::Constant => result.fill(instruction.constant),
                Op::Band => {
                    from.load(first, instruction.constant as usize, &mut result[..alpha.len()]);
                    for ((value, hidden), &alpha) in result.iter_mut().zip(&mut hidden).zip(alpha) {
                        *value = if alpha == 0 { f64::NAN } else { *value };
                        *hidden |= value.is_nan() & (self.gaps == Gaps::Hide);
                    }
                }
                Op::Output => {
                    let largest =
                        if self.sample == SampleType::F32 { f32::MAX.into() } else { f64::MAX };
                    for index in 0..STRIDE {
                        let is_number = !hidden[index] & (a[index].abs() <= largest);
                        result[index] = if is_number { a[index] } else { f64::NAN };
                        shown[index] |= is_number;
                    }
                    to.store(first, instruction.constant as usize, &result[..alpha.len()]);
                    continue;
                }
                _ => with_arithmetic!(op, each),
            }
            registers[instruction.to as usize] = result;
        }
        shown
    }

    pub(crate) fn add_job(
        &self,
        jobs: &mut JobList<ComputeJob>,
        batch: &mut Batch<'_>,
        tables: &mut SharedTables,
        (from, out): (DevicePicture, DevicePicture),
    ) -> Result<usize, GpuError> {
        let instructions = tables.send(batch, &self.instructions)?;
        jobs.push(
            batch,
            ComputeJob {
                from,
                out,
                instructions,
                count: self.instructions.len() as u32,
                gaps: self.gaps as u32,
            },
        )
    }
}

shared_struct! {
    pub(crate) struct ComputeJob {
        from: DevicePicture,
        out: DevicePicture,
        instructions: DevicePtr,
        count: u32,
        gaps: u32,
    }
}

pub(crate) const PROGRAM: Program = Program {
    name: "compute",
    source: include_str!("compute.cu"),
    headers: &[tilery_picture::HEADER],
    layouts: &[Instruction::layout_checks, ComputeJob::layout_checks],
};
