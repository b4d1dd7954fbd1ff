//! Builds a [`Calculation`] from arithmetic on [`Value`]s, folding constants and assigning
//! registers.

use std::cell::{Cell, RefCell};
use std::ops::{Add, Div, Mul, Neg, Sub};

use tilery_decode::SampleType;

use super::{Calculation, Instruction, MissingInput, Op, REGISTERS};
use crate::StyleError;

const MAX_INSTRUCTIONS: usize = 4096;

/// An operation before registers are assigned. Its operands are indices of earlier steps.
#[derive(Debug)]
struct Step {
    op: Op,
    operands: Vec<usize>,
    constant: f64,
}

/// A program under construction.
#[derive(Debug, Default)]
pub(super) struct Builder {
    steps: RefCell<Vec<Step>>,
    outputs: Cell<u32>,
}

/// The result of one step of a program, which differs from pixel to pixel.
#[derive(Clone, Copy, Debug)]
pub(super) struct Value<'a> {
    builder: &'a Builder,
    step: usize,
}

/// A [`Value`] or a constant.
pub(super) trait Operand<'a>: Copy {
    fn within(self, builder: &'a Builder) -> Value<'a>;
}

impl<'a> Operand<'a> for Value<'a> {
    fn within(self, _: &'a Builder) -> Value<'a> {
        self
    }
}

impl<'a> Operand<'a> for f64 {
    fn within(self, builder: &'a Builder) -> Value<'a> {
        builder.constant(self)
    }
}

impl Builder {
    pub(super) fn constant(&self, constant: f64) -> Value<'_> {
        self.push(Step { op: Op::Constant, operands: Vec::new(), constant })
    }

    pub(super) fn band(&self, band: usize) -> Value<'_> {
        self.push(Step { op: Op::Band, operands: Vec::new(), constant: band as f64 })
    }

    /// Makes `value` the next band of the result.
    pub(super) fn output(&self, value: Value<'_>) {
        let band = self.outputs.replace(self.outputs.get() + 1);
        self.push(Step { op: Op::Output, operands: vec![value.step], constant: band.into() });
    }

    fn push(&self, step: Step) -> Value<'_> {
        let mut steps = self.steps.borrow_mut();
        steps.push(step);
        Value { builder: self, step: steps.len() - 1 }
    }

    /// Drops unused steps and assigns registers. A program beyond the limits is an error.
    pub(super) fn finish(
        &self,
        sample: SampleType,
        missing: MissingInput,
    ) -> Result<Calculation, StyleError> {
        let steps = self.steps.borrow();
        // Loads stay even when unused, because a missing band hides the pixel.
        let mut last_use: Vec<_> = (0..)
            .zip(&*steps)
            .map(|(index, step)| matches!(step.op, Op::Output | Op::Band).then_some(index))
            .collect();
        for (index, step) in steps.iter().enumerate().rev() {
            if last_use[index].is_some() {
                step.operands
                    .iter()
                    .for_each(|&operand| last_use[operand] = last_use[operand].max(Some(index)));
            }
        }
        let too_complex =
            |what| StyleError(format!("the calculation is too complex: it needs more than {what}"));
        let mut calculation = Calculation {
            ops: Vec::new(),
            instructions: Vec::new(),
            outputs: self.outputs.get(),
            sample,
            missing,
        };
        let (mut registers, mut busy_until) = (vec![0; steps.len()], [0; REGISTERS]);
        for (index, step) in steps.iter().enumerate() {
            let Some(until) = last_use[index] else { continue };
            let to = busy_until
                .iter()
                .position(|&busy| busy <= index)
                .ok_or_else(|| too_complex(format!("{REGISTERS} values at once")))?;
            (busy_until[to], registers[index]) = (until, to as u8);
            let operands = std::array::from_fn(|operand| {
                step.operands.get(operand).map_or(0, |&step| registers[step])
            });
            calculation.ops.push(step.op);
            calculation.instructions.push(Instruction {
                constant: step.constant,
                op: step.op as u32,
                to: to as u8,
                operands,
            });
        }
        if calculation.ops.len() > MAX_INSTRUCTIONS {
            return Err(too_complex(format!("{MAX_INSTRUCTIONS} operations")));
        }
        Ok(calculation)
    }
}

impl<'a> Value<'a> {
    /// The constant that this value is for every pixel, if it is one.
    pub(super) fn as_constant(self) -> Option<f64> {
        let step = &self.builder.steps.borrow()[self.step];
        (step.op == Op::Constant).then_some(step.constant)
    }

    /// A constant in the same program.
    pub(super) fn constant(self, constant: f64) -> Self {
        self.builder.constant(constant)
    }

    pub(super) fn unary(self, op: Op) -> Self {
        Self::operation(op, &[self])
    }

    pub(super) fn binary(self, op: Op, other: impl Operand<'a>) -> Self {
        Self::operation(op, &[self, other.within(self.builder)])
    }

    pub(super) fn select(self, then: impl Operand<'a>, otherwise: impl Operand<'a>) -> Self {
        Self::operation(
            Op::Select,
            &[self, then.within(self.builder), otherwise.within(self.builder)],
        )
    }

    pub(super) fn is_below(self, other: impl Operand<'a>) -> Self {
        self.binary(Op::Less, other)
    }

    pub(super) fn is_above(self, other: impl Operand<'a>) -> Self {
        other.within(self.builder).binary(Op::Less, self)
    }

    pub(super) fn equals(self, other: impl Operand<'a>) -> Self {
        self.binary(Op::Equal, other)
    }

    fn operation(op: Op, operands: &[Self]) -> Self {
        let builder = operands[0].builder;
        match operands.iter().map(|operand| operand.as_constant()).collect::<Option<Vec<_>>>() {
            Some(constants) => {
                builder.constant(op.apply(std::array::from_fn(|index| {
                    constants.get(index).copied().unwrap_or(0.0)
                })))
            }
            None => builder.push(Step {
                op,
                operands: operands.iter().map(|operand| operand.step).collect(),
                constant: 0.0,
            }),
        }
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $op:ident),*) => {$(
        impl<'a, Other: Operand<'a>> $trait<Other> for Value<'a> {
            type Output = Self;

            fn $method(self, other: Other) -> Self {
                self.binary(Op::$op, other)
            }
        }

        impl<'a> $trait<Value<'a>> for f64 {
            type Output = Value<'a>;

            fn $method(self, other: Value<'a>) -> Value<'a> {
                other.constant(self).binary(Op::$op, other)
            }
        }
    )*};
}

operators!(Add add Add, Sub sub Subtract, Mul mul Multiply, Div div Divide);

impl Neg for Value<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self * -1.0
    }
}
