//! Gives a filter's program its inputs for some features: fields, and the results of exact comparisons.

use std::borrow::Cow;
use std::ops::Range;

use tilery_vector::{Column, Field};

use super::Condition;
use crate::compute::interpreter::STRIDE;
use crate::compute::operators::{Comparison, Operation};
use crate::compute::tree::Node;

/// The features that are evaluated together.
pub(super) struct Rows<'a> {
    fields: &'a [&'a Field],
    exact: &'a [Condition],
    range: Range<usize>,
    /// The rows' values in each field that is used as strings; empty for the other fields.
    strings: Vec<Vec<Option<&'a str>>>,
}

impl<'a> Rows<'a> {
    pub(super) fn new(fields: &'a [&'a Field], exact: &'a [Condition]) -> Self {
        Self { fields, exact, range: 0..0, strings: vec![Vec::new(); fields.len()] }
    }

    /// Goes on to other rows. `string_fields` are the indices of the fields that are used as strings.
    pub(super) fn move_to(&mut self, range: Range<usize>, string_fields: &[usize]) {
        for &field in string_fields {
            if let Column::Text(strings) = &self.fields[field].column {
                self.strings[field].clear();
                self.strings[field].extend(range.clone().map(|row| strings.get(row)));
            }
        }
        self.range = range;
    }

    /// Loads a program's input: a field, or the result of a condition.
    pub(super) fn load(&self, input: usize, out: &mut [f64]) {
        match input.checked_sub(self.fields.len()) {
            Some(condition) => self.compare(&self.exact[condition], out),
            None => self.load_reals(input, out),
        }
    }

    /// Loads a field, with NaN for null. Of a string, only whether it is null remains.
    fn load_reals(&self, index: usize, out: &mut [f64]) {
        let (field, strings, range) =
            (self.fields[index], &self.strings[index], self.range.clone());
        match (&field.column, field.numeric_reading().filter(|_| strings.is_empty())) {
            (_, Some(reals)) => fill(out, &reals[range], |&real| Some(real)),
            (Column::Real(reals), _) => fill(out, &reals[range], |&real| Some(real)),
            (Column::Integer(integers), _) => {
                fill(out, &integers[range], |&value| Some(value? as f64));
            }
            (Column::Boolean(booleans), _) => {
                fill(out, &booleans[range], |value| value.map(f64::from));
            }
            (Column::Text(_), _) => fill(out, strings, |string| string.map(|_| 0.0)),
        }
    }

    fn compare(&self, exact: &Condition, out: &mut [f64]) {
        match exact {
            Condition::Strings(comparison, operands) => {
                let [left, right] = [&operands[0], &operands[1]].map(|operand| match operand {
                    Node::String(constant) => Cow::Owned(vec![Some(&**constant); STRIDE]),
                    Node::Input(field) => Cow::Borrowed(&self.strings[*field][..]),
                    _ => Cow::default(),
                });
                compare(
                    *comparison,
                    left.iter().zip(&*right).map(|(&a, &b)| Some((sort_key(a?), sort_key(b?)))),
                    out,
                );
            }
            Condition::Choice(program) => {
                let mut registers = Vec::new();
                let results =
                    program.run_on_inputs(&mut registers, |input, out| self.load(input, out));
                fill(out, results, |&result| Some(result));
            }
            Condition::Integers(comparison, operands) => {
                let sides = self.integers(operands);
                compare(*comparison, sides[0].iter().zip(&sides[1]).map(|(&a, &b)| a.zip(b)), out);
            }
        }
    }

    /// The rows' values in each of several trees of integers.
    fn integers(&self, trees: &[Node]) -> Vec<Vec<Option<i128>>> {
        let mut stack = Vec::new();
        for node in trees {
            match node {
                Node::Integer(constant) => stack.push(vec![Some(i128::from(*constant)); STRIDE]),
                Node::Input(condition) if *condition >= self.fields.len() => {
                    let mut results = vec![0.0; STRIDE];
                    self.load(*condition, &mut results);
                    stack.push(
                        results
                            .iter()
                            .map(|&result| (!result.is_nan()).then_some(result as i128))
                            .collect(),
                    );
                }
                Node::Call(Operation::Select, _) => {
                    let operands = stack.split_off(stack.len() - 3);
                    let rows = operands[0].iter().zip(operands[1].iter().zip(&operands[2]));
                    stack.push(
                        rows.map(|(&choice, (&yes, &no))| if choice? == 0 { no } else { yes })
                            .collect(),
                    );
                }
                Node::Input(field) => stack.push(match &self.fields[*field].column {
                    Column::Integer(integers) => integers[self.range.clone()]
                        .iter()
                        .map(|value| value.map(i128::from))
                        .collect(),
                    _ => vec![None; STRIDE],
                }),
                Node::Call(Operation::Integer(_, apply) | Operation::Bitwise(_, apply), types) => {
                    let operands = stack.split_off(stack.len() - types.len());
                    let pairs = operands[0].iter().zip(&operands[types.len() - 1]);
                    stack.push(pairs.map(|(&a, &b)| apply(a, b)).collect());
                }
                // No other node has the integer type.
                _ => {}
            }
        }
        stack
    }
}

/// Orders as the string does. Most strings differ in their first byte, which spares a `memcmp`.
fn sort_key(string: &str) -> (u8, &str) {
    (string.bytes().next().unwrap_or(0), string)
}

fn fill<T>(out: &mut [f64], values: &[T], real: impl Fn(&T) -> Option<f64>) {
    out.iter_mut().zip(values).for_each(|(out, value)| *out = real(value).unwrap_or(f64::NAN));
}

/// Writes 1 where a comparison holds and 0 elsewhere. `None` is a pair with a null, which passes
/// only `!=`.
fn compare<T: Ord>(
    comparison: Comparison,
    pairs: impl Iterator<Item = Option<(T, T)>>,
    out: &mut [f64],
) {
    let [less, equal, greater, null] = match comparison {
        Comparison::Equal => [0.0, 1.0, 0.0, 0.0],
        Comparison::NotEqual => [1.0, 0.0, 1.0, 1.0],
        Comparison::Less => [1.0, 0.0, 0.0, 0.0],
        Comparison::LessOrEqual => [1.0, 1.0, 0.0, 0.0],
        Comparison::Greater => [0.0, 0.0, 1.0, 0.0],
        Comparison::GreaterOrEqual => [0.0, 1.0, 1.0, 0.0],
    };
    for (out, pair) in out.iter_mut().zip(pairs) {
        *out =
            pair.map_or(null, |(a, b)| [less, equal, greater][(a.cmp(&b) as isize + 1) as usize]);
    }
}
