//! Runs a [`Calculation`] on the CPU. `compute.cu` is the twin.

use tilery_buffer::{grow, vectorised};
use tilery_decode::SampleType;

use super::{Calculation, MissingInput, Op, REGISTERS};
use crate::RasterBuffer;

/// Pixels or features that go through the program together.
pub(super) const STRIDE: usize = 128;

type Register = [f64; STRIDE];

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
    pub(super) fn apply(self, [a, b, c]: [f64; 3]) -> f64 {
        macro_rules! once {
            ($arithmetic:expr) => {
                (as_arithmetic($arithmetic))(a, b, c)
            };
        }
        with_arithmetic!(self, once)
    }

    #[inline(always)]
    fn apply_to_each(self, operands: [&Register; 3], result: &mut Register) {
        macro_rules! each {
            ($arithmetic:expr) => {
                for_each_pixel(operands, result, $arithmetic)
            };
        }
        with_arithmetic!(self, each);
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

impl Calculation {
    pub(crate) fn run(&self, from: &RasterBuffer, to: &mut RasterBuffer, buffer: &mut Vec<f64>) {
        let registers = grow(buffer, (REGISTERS + 1) * STRIDE).as_chunks_mut::<STRIDE>().0;
        let mut registers: Vec<_> = registers.iter_mut().collect();
        for (index, alpha) in from.alpha().chunks(STRIDE).enumerate() {
            let first = index * STRIDE;
            vectorised(
                #[inline(always)]
                || {
                    let shown = self.run_stride(from, to, (first, alpha), &mut registers);
                    let out = &mut to.parts_mut::<u8>().1[first..];
                    for ((out, &alpha), &shown) in out.iter_mut().zip(alpha).zip(&shown) {
                        let alpha = if alpha == 0 { 255 } else { alpha };
                        *out = if shown == 0 { 0 } else { alpha };
                    }
                },
            );
        }
    }

    /// Runs one stride as far as the first output, and returns that. `load` fills in an input.
    pub(super) fn run_on_inputs<'a>(
        &self,
        buffer: &'a mut Vec<f64>,
        load: impl Fn(usize, &mut [f64]),
    ) -> &'a [f64] {
        let registers = grow(buffer, (REGISTERS + 1) * STRIDE).as_chunks_mut::<STRIDE>().0;
        let mut registers: Vec<_> = registers.iter_mut().collect();
        let output = vectorised(
            #[inline(always)]
            || {
                let (registers, spare) = registers.split_at_mut(REGISTERS);
                for (&op, instruction) in self.ops.iter().zip(&self.instructions) {
                    let operand = |index: usize| &*registers[instruction.operands[index] as usize];
                    match op {
                        Op::Output => return instruction.operands[0],
                        Op::Band => load(instruction.constant as usize, spare[0]),
                        Op::Constant => spare[0].fill(instruction.constant),
                        _ => op.apply_to_each([operand(0), operand(1), operand(2)], spare[0]),
                    }
                    std::mem::swap(&mut registers[instruction.to as usize], &mut spare[0]);
                }
                0
            },
        );
        registers.swap_remove(output.into())
    }

    /// Returns how many of each pixel's outputs are numbers. Every band is loaded before any is
    /// stored. A result goes to the spare register, which is then swapped with the target register.
    #[inline(always)]
    fn run_stride(
        &self,
        from: &RasterBuffer,
        to: &mut RasterBuffer,
        (first, alpha): (usize, &[u8]),
        registers: &mut [&mut Register],
    ) -> [u64; STRIDE] {
        // Counts, since setting flags becomes masked stores, which some processors do very slowly.
        let (mut hidden, mut shown) = ([0; STRIDE], [0; STRIDE]);
        for (hidden, &alpha) in hidden.iter_mut().zip(alpha) {
            *hidden = u64::from((alpha == 0) & (self.missing != MissingInput::Fill));
        }
        let (registers, spare) = registers.split_at_mut(REGISTERS);
        for (&op, instruction) in self.ops.iter().zip(&self.instructions) {
            let operand = |index: usize| &*registers[instruction.operands[index] as usize];
            let (a, b, c, result) = (operand(0), operand(1), operand(2), &mut *spare[0]);

            match op {
                Op::Constant => result.fill(instruction.constant),
                Op::Band => {
                    let band = instruction.constant as usize;
                    from.load_visible(first, band, &mut result[..alpha.len()]);
                    for (hidden, value) in hidden.iter_mut().zip(&*result) {
                        *hidden += u64::from(value.is_nan() & (self.missing == MissingInput::Hide));
                    }
                }
                Op::Output => {
                    let largest =
                        if self.sample == SampleType::F32 { f32::MAX.into() } else { f64::MAX };
                    for index in 0..STRIDE {
                        let is_number = (hidden[index] == 0) & (a[index].abs() <= largest);
                        result[index] = if is_number { a[index] } else { f64::NAN };
                        shown[index] += u64::from(is_number);
                    }
                    to.store(first, instruction.constant as usize, &result[..alpha.len()]);
                    continue;
                }
                _ => op.apply_to_each([a, b, c], result),
            }
            std::mem::swap(&mut registers[instruction.to as usize], &mut spare[0]);
        }
        shown
    }
}

/// A function of its own, so that the compiler knows that the operands do not alias the result.
#[inline(always)]
fn for_each_pixel(
    [a, b, c]: [&Register; 3],
    result: &mut Register,
    arithmetic: impl Fn(f64, f64, f64) -> f64,
) {
    for index in 0..STRIDE {
        result[index] = arithmetic(a[index], b[index], c[index]);
    }
}
