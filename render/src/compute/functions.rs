//! Mathematical functions as series in the program's exact operations. Each maps NaN to NaN.

use std::f64::consts::{FRAC_PI_2, LN_2, PI, SQRT_2};

use super::Op;
use super::builder::{Operand, Value};

/// Constants in two parts: the first has so few bits that its integer multiples are exact.
const LN_2_PARTS: [f64; 2] = [0.693_147_180_369_123_8, 1.908_214_929_270_587_7e-10];
const PI_PARTS: [f64; 2] = [3.141_592_653_468_251_2, 1.215_420_101_301_238_4e-10];

impl<'a> Value<'a> {
    pub(super) fn floor(self) -> Self {
        self.unary(Op::Floor)
    }

    pub(super) fn abs(self) -> Self {
        self.unary(Op::Abs)
    }

    pub(super) fn sqrt(self) -> Self {
        self.unary(Op::Sqrt)
    }

    /// Halves go to the even neighbour, as in `NumPy`.
    pub(super) fn round(self) -> Self {
        let shift = 1.5 * (1_u64 << 52) as f64;
        self.abs().is_below(shift / 4.0).select(self + shift - shift, self)
    }

    pub(super) fn at_least(self, low: impl Operand<'a>) -> Self {
        self.is_below(low).select(low, self)
    }

    pub(super) fn at_most(self, high: impl Operand<'a>) -> Self {
        self.is_above(high).select(high, self)
    }

    /// The remainder with the divisor's sign.
    pub(super) fn modulo(self, divisor: impl Operand<'a>) -> Self {
        self - (self / divisor).floor() * divisor
    }

    pub(super) fn with_sign_of(self, other: Self) -> Self {
        other.is_below(0.0).select(-self, self)
    }

    /// The polynomial whose n-th coefficient is `coefficient(n)`.
    fn series(self, terms: i32, coefficient: impl Fn(i32) -> f64) -> Self {
        (0..terms - 1)
            .rev()
            .fold(self.constant(coefficient(terms - 1)), |sum, n| sum * self + coefficient(n))
    }

    pub(super) fn exp(self) -> Self {
        let x = self.at_least(-746.0).at_most(710.0);
        let doublings = (x / LN_2 + 0.5).floor();
        let rest = x - doublings * LN_2_PARTS[0] - doublings * LN_2_PARTS[1];
        // In two halves, because the full power may lie outside the normal range.
        let half = (doublings * 0.5).floor();
        rest.series(14, |n| 1.0 / factorial(n))
            * half.unary(Op::PowerOfTwo)
            * (doublings - half).unary(Op::PowerOfTwo)
    }

    pub(super) fn ln(self) -> Self {
        let exponent = (self * SQRT_2).unary(Op::Exponent).at_least(-1021.0);
        let mantissa = self * 0.5 / (exponent - 1.0).unary(Op::PowerOfTwo);
        let ratio = (mantissa - 1.0) / (mantissa + 1.0);
        let series = (ratio * ratio).series(11, |n| 2.0 / f64::from(2 * n + 1));
        let edge = self.equals(0.0).select(f64::NEG_INFINITY, f64::NAN);
        self.is_above(0.0).select(ratio * series + exponent * LN_2, edge)
    }

    /// Exact powers of the base give integers, which `floor(log10(x))` relies on.
    pub(super) fn log(self, ln_base: f64) -> Self {
        let logarithm = self.ln() / ln_base;
        let rounded = logarithm.round();
        (logarithm - rounded).abs().is_below(rounded.abs() * 5e-16).select(rounded, logarithm)
    }

    pub(super) fn power(self, exponent: Self) -> Self {
        match exponent.as_constant() {
            Some(0.5) => return self.sqrt(),
            Some(power) if power.fract() == 0.0 && power.abs() <= 64.0 => {
                let bits = (0..7).rev().map(|bit| power.abs() as u32 >> bit & 1 == 1);
                let product = bits.fold(self.constant(1.0), |product, set| {
                    if set { product * product * self } else { product * product }
                });
                return if power < 0.0 { 1.0 / product } else { product };
            }
            _ => {}
        }
        let size = (self.abs().ln() * exponent).exp();
        let is_integer = exponent.floor().equals(exponent);
        let size = (is_integer * exponent.is_above(0.0) * self.floor().equals(self))
            .select(size.round(), size);
        let of_negative = is_integer.select(exponent.modulo(2.0).select(-size, size), f64::NAN);
        exponent.equals(0.0).select(1.0, self.is_below(0.0).select(of_negative, size))
    }

    /// The sine of this angle plus `lead` half turns.
    fn sine_ahead(self, lead: f64) -> Self {
        let half_turns = (self / PI + (lead + 0.5)).floor();
        let rest = self - (half_turns - lead) * PI_PARTS[0] - (half_turns - lead) * PI_PARTS[1];
        let sine = rest * (-rest * rest).series(11, |n| 1.0 / factorial(2 * n + 1));
        half_turns.modulo(2.0).select(-sine, sine)
    }

    pub(super) fn sin(self) -> Self {
        self.sine_ahead(0.0)
    }

    pub(super) fn cos(self) -> Self {
        self.sine_ahead(0.5)
    }

    pub(super) fn atan(self) -> Self {
        let (size, halve) =
            (self.abs(), |tangent: Self| tangent / ((tangent * tangent + 1.0).sqrt() + 1.0));
        let is_steep = size.is_above(1.0);
        let quarter = halve(halve(is_steep.select(1.0 / size, size)));
        let angle = quarter * (-quarter * quarter).series(11, |n| 4.0 / f64::from(2 * n + 1));
        is_steep.select(FRAC_PI_2 - angle, angle).with_sign_of(self)
    }

    pub(super) fn atan2(self, x: Self) -> Self {
        let angle = self.equals(0.0).select(0.0, (self / x).abs().atan());
        x.is_below(0.0).select(PI - angle, angle).with_sign_of(self)
    }

    pub(super) fn asin(self) -> Self {
        (self / ((1.0 - self) * (1.0 + self)).sqrt()).atan()
    }
}

fn factorial(n: i32) -> f64 {
    (1..=n).map(f64::from).product()
}
