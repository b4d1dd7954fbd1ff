//! The operators and functions of expressions and filters: their types and what they compute.

use std::f64::consts::{FRAC_PI_2, LN_2, LN_10};

pub(super) use tilery_vector::Comparison;
use tilery_vector::FieldType;

use self::Operation::{Bitwise, Compare, Integer, IsNull, Logic, Real, Select};
use super::Op;
use super::builder::Value;

/// Appends an operation to a program, where NaN is null and a boolean is 1 or 0.
type Emit = for<'a> fn(&[Value<'a>]) -> Value<'a>;
/// Computes an operation on integers, where `None` is null. A unary one ignores its second
/// argument.
///
/// None of them multiplies, so no text within the length limit overflows 128 bits.
type Exact = fn(Option<i128>, Option<i128>) -> Option<i128>;

/// What an operator or a function computes.
#[derive(Clone, Copy, Debug)]
pub(super) enum Operation {
    /// Arithmetic whose result is always real.
    Real(Emit),
    /// Arithmetic that gives an integer if its operands are integers.
    Integer(Emit, Exact),
    /// As `Integer`, and it gives a boolean if its operands are booleans.
    Bitwise(Emit, Exact),
    /// `where`, which gives an integer if both its choices are integers.
    Select,
    /// `and`, `or` and `not`.
    Logic(Emit),
    /// A comparison of two numbers or of two strings.
    Compare(Comparison),
    /// Whether a value of any type is null.
    IsNull,
}

impl Operation {
    /// The type of the result, or `None` if a string is among operands that must be numbers.
    pub(super) fn result_type(self, operands: &[FieldType]) -> Option<FieldType> {
        let are_all = |wanted| operands.iter().all(|&operand| operand == wanted);
        Some(match self {
            IsNull => FieldType::Boolean,
            Compare(_) if are_all(FieldType::Text) => FieldType::Boolean,
            _ if operands.contains(&FieldType::Text) => return None,
            Compare(_) | Logic(_) => FieldType::Boolean,
            Bitwise(..) if are_all(FieldType::Boolean) => FieldType::Boolean,
            Integer(..) | Bitwise(..) if are_all(FieldType::Integer) => FieldType::Integer,
            Select if operands.ends_with(&[FieldType::Integer; 2]) => FieldType::Integer,
            _ => FieldType::Real,
        })
    }

    /// Appends the operation to the program that its operands are in.
    pub(super) fn emit<'a>(self, v: &[Value<'a>]) -> Value<'a> {
        match self {
            Real(emit) | Integer(emit, _) | Bitwise(emit, _) | Logic(emit) => emit(v),
            Select => v[0].select(v[1], v[2]),
            IsNull => 1.0 - v[0].equals(v[0]),
            Compare(Comparison::Equal) => v[0].equals(v[1]),
            Compare(Comparison::NotEqual) => 1.0 - v[0].equals(v[1]),
            Compare(Comparison::Less) => v[0].is_below(v[1]),
            Compare(Comparison::LessOrEqual) => v[0].binary(Op::LessOrEqual, v[1]),
            Compare(Comparison::Greater) => v[0].is_above(v[1]),
            Compare(Comparison::GreaterOrEqual) => v[1].binary(Op::LessOrEqual, v[0]),
        }
    }
}

/// Each function's name, number of arguments and operation.
pub(super) const FUNCTIONS: &[(&str, usize, Operation)] = &[
    ("where", 3, Select),
    ("isnull", 1, IsNull),
    ("abs", 1, Integer(|v| v[0].abs(), |a, _| Some(a?.abs()))),
    ("sqrt", 1, Real(|v| v[0].sqrt())),
    ("exp", 1, Real(|v| v[0].exp())),
    ("expm1", 1, Real(|v| v[0].exp() - 1.0)),
    ("log", 1, Real(|v| v[0].ln())),
    ("log1p", 1, Real(|v| (v[0] + 1.0).ln())),
    ("log2", 1, Real(|v| v[0].log(LN_2))),
    ("log10", 1, Real(|v| v[0].log(LN_10))),
    ("floor", 1, Real(|v| v[0].floor())),
    ("ceil", 1, Real(|v| -(-v[0]).floor())),
    ("round", 1, Real(|v| v[0].round())),
    ("trunc", 1, Real(|v| v[0].abs().floor().with_sign_of(v[0]))),
    ("sign", 1, Real(|v| v[0].is_above(0.0) - v[0].is_below(0.0))),
    ("minimum", 2, Integer(|v| v[0].at_most(v[1]), |a, b| a.min(b.or(a)))),
    ("maximum", 2, Integer(|v| v[0].at_least(v[1]), |a, b| a.and(a.max(b)))),
    ("hypot", 2, Real(|v| (v[0] * v[0] + v[1] * v[1]).sqrt())),
    ("sin", 1, Real(|v| v[0].sin())),
    ("cos", 1, Real(|v| v[0].cos())),
    ("tan", 1, Real(|v| v[0].sin() / v[0].cos())),
    ("arcsin", 1, Real(|v| v[0].asin())),
    ("arccos", 1, Real(|v| FRAC_PI_2 - v[0].asin())),
    ("arctan", 1, Real(|v| v[0].atan())),
    ("arctan2", 2, Real(|v| v[0].atan2(v[1]))),
    ("sinh", 1, Real(|v| (v[0].exp() - (-v[0]).exp()) * 0.5)),
    ("cosh", 1, Real(|v| (v[0].exp() + (-v[0]).exp()) * 0.5)),
    ("tanh", 1, Real(|v| 1.0 - 2.0 / ((v[0] * 2.0).exp() + 1.0))),
    ("arcsinh", 1, Real(|v| (v[0].abs() + (v[0] * v[0] + 1.0).sqrt()).ln().with_sign_of(v[0]))),
    ("arccosh", 1, Real(|v| (v[0] + (v[0] * v[0] - 1.0).sqrt()).ln())),
    ("arctanh", 1, Real(|v| ((1.0 + v[0]) / (1.0 - v[0])).ln() * 0.5)),
];

const NOT: u8 = 2;
pub(super) const COMPARISON: u8 = 3;
/// The precedence of `+`, `-` and `~` before an operand.
pub(super) const UNARY: u8 = 10;

/// Each infix operator's spelling, precedence and operation. A spelling comes before its prefixes.
pub(super) const INFIX: &[(&str, u8, Operation)] = &[
    ("**", 11, Real(|v| v[0].power(v[1]))),
    ("//", 9, Real(|v| (v[0] / v[1]).floor())),
    ("<<", 7, Real(|v| v[0] * v[1].unary(Op::PowerOfTwo))),
    (">>", 7, Real(|v| (v[0] / v[1].unary(Op::PowerOfTwo)).floor())),
    ("<=", COMPARISON, Compare(Comparison::LessOrEqual)),
    (">=", COMPARISON, Compare(Comparison::GreaterOrEqual)),
    ("==", COMPARISON, Compare(Comparison::Equal)),
    ("!=", COMPARISON, Compare(Comparison::NotEqual)),
    ("<>", COMPARISON, Compare(Comparison::NotEqual)),
    ("=", COMPARISON, Compare(Comparison::Equal)),
    ("<", COMPARISON, Compare(Comparison::Less)),
    (">", COMPARISON, Compare(Comparison::Greater)),
    ("|", 4, Bitwise(|v| v[0].binary(Op::Or, v[1]), |a, b| Some(bits(a) | bits(b)))),
    ("^", 5, Bitwise(|v| v[0].binary(Op::Xor, v[1]), |a, b| Some(bits(a) ^ bits(b)))),
    ("&", 6, Bitwise(|v| v[0].binary(Op::And, v[1]), |a, b| Some(bits(a) & bits(b)))),
    ("+", 8, Integer(|v| v[0] + v[1], |a, b| Some(a? + b?))),
    ("-", 8, Integer(|v| v[0] - v[1], |a, b| Some(a? - b?))),
    ("*", 9, Real(|v| v[0] * v[1])),
    ("/", 9, Real(|v| v[0] / v[1])),
    ("%", 9, Integer(|v| v[0].modulo(v[1]), |a, b| modulo(a?, b?))),
    ("or", 1, Logic(|v| is_true(v[0]).at_least(is_true(v[1])))),
    ("and", 2, Logic(|v| is_true(v[0]) * is_true(v[1]))),
];

/// Each prefix operator's spelling, precedence and operation.
pub(super) const PREFIX: &[(&str, u8, Operation)] = &[
    ("not", NOT, NEGATE),
    ("+", UNARY, Integer(|v| v[0], |a, _| a)),
    ("-", UNARY, Integer(|v| -v[0], |a, _| Some(-a?))),
    ("~", UNARY, Bitwise(|v| -1.0 - v[0], |a, _| Some(!a?))),
];

/// `or` for operands that are 0 or 1, in one operation.
pub(super) const EITHER: Operation = Logic(|v| v[0].at_least(v[1]));
/// `not`, for which a null is false.
pub(super) const NEGATE: Operation = Logic(|v| 1.0 - is_true(v[0]));

/// What `~` does to a boolean. Unlike `not`, it leaves a null as it is.
pub(super) const INVERT: Operation = Logic(|v| 1.0 - v[0]);

/// Some bits of an integer, from the value of the lowest and the number of values that they can have.
pub(super) const BITS: Operation = Real(|v| (v[0] / v[1]).floor().modulo(v[2]));

/// Whether a number is neither zero nor NaN.
fn is_true(value: Value<'_>) -> Value<'_> {
    value.abs().is_above(0.0)
}

/// A null has no bit set.
fn bits(integer: Option<i128>) -> i128 {
    integer.unwrap_or(0)
}

/// The remainder with the divisor's sign, or `None` if the divisor is zero.
fn modulo(dividend: i128, divisor: i128) -> Option<i128> {
    let remainder = dividend.checked_rem(divisor)?;
    Some(if remainder != 0 && remainder ^ divisor < 0 { remainder + divisor } else { remainder })
}
