//! Band maths in `numexpr`'s syntax, with Python's precedence.

use std::f64::consts::{FRAC_PI_2, LN_2, LN_10};

use tilery_decode::SampleType;

use super::builder::{Builder, Value};
use super::{Calculation, Gaps, Op};
use crate::StyleError;

const LONGEST: usize = 4096;
const DEEPEST: usize = 32;

type Emit = for<'a> fn(&[Value<'a>]) -> Value<'a>;

/// Name, number of arguments, meaning.
const FUNCTIONS: &[(&str, usize, Emit)] = &[
    ("where", 3, |v| v[0].select(v[1], v[2])),
    ("abs", 1, |v| v[0].abs()),
    ("sqrt", 1, |v| v[0].sqrt()),
    ("exp", 1, |v| v[0].exp()),
    ("expm1", 1, |v| v[0].exp() - 1.0),
    ("log", 1, |v| v[0].ln()),
    ("log1p", 1, |v| (v[0] + 1.0).ln()),
    ("log2", 1, |v| v[0].log(LN_2)),
    ("log10", 1, |v| v[0].log(LN_10)),
    ("floor", 1, |v| v[0].floor()),
    ("ceil", 1, |v| -(-v[0]).floor()),
    ("round", 1, |v| v[0].round()),
    ("trunc", 1, |v| v[0].abs().floor().with_sign_of(v[0])),
    ("sign", 1, |v| v[0].is_above(0.0) - v[0].is_below(0.0)),
    ("minimum", 2, |v| v[0].at_most(v[1])),
    ("maximum", 2, |v| v[0].at_least(v[1])),
    ("hypot", 2, |v| (v[0] * v[0] + v[1] * v[1]).sqrt()),
    ("sin", 1, |v| v[0].sin()),
    ("cos", 1, |v| v[0].cos()),
    ("tan", 1, |v| v[0].sin() / v[0].cos()),
    ("arcsin", 1, |v| v[0].asin()),
    ("arccos", 1, |v| FRAC_PI_2 - v[0].asin()),
    ("arctan", 1, |v| v[0].atan()),
    ("arctan2", 2, |v| v[0].atan2(v[1])),
    ("sinh", 1, |v| (v[0].exp() - (-v[0]).exp()) * 0.5),
    ("cosh", 1, |v| (v[0].exp() + (-v[0]).exp()) * 0.5),
    ("tanh", 1, |v| 1.0 - 2.0 / ((v[0] * 2.0).exp() + 1.0)),
    ("arcsinh", 1, |v| (v[0].abs() + (v[0] * v[0] + 1.0).sqrt()).ln().with_sign_of(v[0])),
    ("arccosh", 1, |v| (v[0] + (v[0] * v[0] - 1.0).sqrt()).ln()),
    ("arctanh", 1, |v| ((1.0 + v[0]) / (1.0 - v[0])).ln() * 0.5),
];

const COMPARISON: u8 = 1;
const UNARY: u8 = 8;

/// Spelling, precedence, meaning. Longer spellings come before their prefixes.
const OPERATORS: &[(&str, u8, Emit)] = &[
    ("**", 9, |v| v[0].power(v[1])),
    ("//", 7, |v| (v[0] / v[1]).floor()),
    ("<<", 5, |v| v[0] * v[1].unary(Op::PowerOfTwo)),
    (">>", 5, |v| (v[0] / v[1].unary(Op::PowerOfTwo)).floor()),
    ("<=", COMPARISON, |v| v[0].binary(Op::LessOrEqual, v[1])),
    (">=", COMPARISON, |v| v[1].binary(Op::LessOrEqual, v[0])),
    ("==", COMPARISON, |v| v[0].equals(v[1])),
    ("!=", COMPARISON, |v| 1.0 - v[0].equals(v[1])),
    ("<", COMPARISON, |v| v[0].is_below(v[1])),
    (">", COMPARISON, |v| v[0].is_above(v[1])),
    ("|", 2, |v| v[0].binary(Op::Or, v[1])),
    ("^", 3, |v| v[0].binary(Op::Xor, v[1])),
    ("&", 4, |v| v[0].binary(Op::And, v[1])),
    ("+", 6, |v| v[0] + v[1]),
    ("-", 6, |v| v[0] - v[1]),
    ("*", 7, |v| v[0] * v[1]),
    ("/", 7, |v| v[0] / v[1]),
    ("%", 7, |v| v[0].modulo(v[1])),
];

#[derive(Clone, Copy, Debug)]
enum Term {
    Number(f64),
    Band(u32),
    Call(usize, Emit),
}

/// Parsed band maths: one or more outputs, separated by `;`.
#[derive(Clone, Debug)]
pub struct Expression {
    /// In postfix order, so that evaluation leaves one value for each output.
    terms: Vec<Term>,
    bands: Vec<u32>,
}

impl Expression {
    /// Parses text such as `(b4-b3)/(b4+b3)`.
    pub fn parse(text: &str) -> Result<Self, StyleError> {
        if text.len() > LONGEST {
            return Err(StyleError(format!(
                "it has {} characters, and the limit is {LONGEST}",
                text.len()
            )));
        }
        let text = text.to_ascii_lowercase();
        let mut parser = Parser { rest: &text, terms: Vec::new(), depth: 0 };
        loop {
            parser.binary(0)?;
            let more = parser.take(";");
            if parser.rest.trim().is_empty() {
                break;
            } else if !more {
                return Err(parser.expected("an operator (in a URL, write + as %2B)"));
            }
        }
        let mut bands: Vec<_> = parser
            .terms
            .iter()
            .filter_map(|term| if let Term::Band(band) = term { Some(*band) } else { None })
            .collect();
        bands.sort_unstable();
        bands.dedup();
        if bands.is_empty() {
            return Err(StyleError("it uses no band; bands are b1, b2 and so on".into()));
        }
        Ok(Self { terms: parser.terms, bands })
    }

    /// The bands that it uses, counted from 0, in rising order.
    pub fn bands(&self) -> &[u32] {
        &self.bands
    }

    /// Compiles it for a picture of [`Self::bands`], which each get a scale and offset first.
    pub fn compile(&self, scaling: &[(f64, f64)]) -> Result<Calculation, StyleError> {
        let (builder, mut stack) = (Builder::default(), Vec::new());
        for term in &self.terms {
            let value = match *term {
                Term::Number(number) => builder.constant(number),
                Term::Band(band) => {
                    let index = self.bands.partition_point(|&other| other < band);
                    match scaling.get(index) {
                        None | Some((1.0, 0.0)) => builder.band(index),
                        Some(&(scale, offset)) => builder.band(index) * scale + offset,
                    }
                }
                Term::Call(arguments, emit) => emit(&stack.split_off(stack.len() - arguments)),
            };
            stack.push(value);
        }
        stack.into_iter().for_each(|value| builder.output(value));
        builder.finish(SampleType::F64, Gaps::Hide)
    }
}

struct Parser<'a> {
    rest: &'a str,
    terms: Vec<Term>,
    depth: usize,
}

/// Whether what was parsed is true or false, which decides what `~` means.
type Parsed = Result<bool, StyleError>;

impl Parser<'_> {
    fn take(&mut self, token: &str) -> bool {
        self.rest.trim_start().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn expected(&self, what: &str) -> StyleError {
        match self.rest.trim() {
            "" => StyleError(format!("expected {what} at its end")),
            rest => StyleError(format!(
                "expected {what} at \"{}\"",
                rest.chars().take(20).collect::<String>()
            )),
        }
    }

    fn require(&mut self, token: &str) -> Result<(), StyleError> {
        if self.take(token) { Ok(()) } else { Err(self.expected(&format!("\"{token}\""))) }
    }

    /// Parses operands joined by operators that bind tighter than `above`.
    fn binary(&mut self, above: u8) -> Parsed {
        self.depth += 1;
        if self.depth > DEEPEST {
            return Err(StyleError(format!("it is nested more than {DEEPEST} deep")));
        }
        let (mut is_truth, mut compared) = (self.operand()?, false);
        while let Some(&(spelling, precedence, emit)) = OPERATORS
            .iter()
            .find(|operator| self.rest.trim_start().starts_with(operator.0))
            .filter(|operator| operator.1 > above)
        {
            if precedence == COMPARISON && std::mem::replace(&mut compared, true) {
                return Err(StyleError(
                    "comparisons cannot be chained; write (b1 > 0) & (b2 > 0)".into(),
                ));
            }
            self.take(spelling);
            // A power groups to the right.
            let right_is_truth = self.binary(precedence.min(UNARY))?;
            is_truth = precedence == COMPARISON
                || (matches!(spelling, "&" | "|" | "^") && is_truth && right_is_truth);
            self.terms.push(Term::Call(2, emit));
        }
        self.depth -= 1;
        Ok(is_truth)
    }

    fn operand(&mut self) -> Parsed {
        if self.take("(") {
            let is_truth = self.binary(0)?;
            return self.require(")").map(|()| is_truth);
        }
        if let Some(sign) = ["+", "-", "~"].into_iter().find(|sign| self.take(sign)) {
            let is_truth = self.binary(UNARY)? && sign == "~";
            let emit: Emit = match sign {
                "+" => |v| v[0],
                "-" => |v| -v[0],
                _ if is_truth => |v| 1.0 - v[0],
                _ => |v| -1.0 - v[0],
            };
            self.terms.push(Term::Call(1, emit));
            return Ok(is_truth);
        }
        self.rest = self.rest.trim_start();
        let is_number = self.rest.starts_with(|first: char| first.is_ascii_digit() || first == '.');
        let continues = |&(index, next): &(usize, char)| {
            next.is_ascii_alphanumeric()
                || matches!(next, '.' | '_')
                || (is_number && matches!(next, '+' | '-') && self.rest[..index].ends_with('e'))
        };
        let (word, rest) =
            self.rest.split_at(self.rest.char_indices().take_while(continues).count());
        let band =
            word.strip_prefix('b').and_then(|number| number.parse::<u32>().ok()?.checked_sub(1));
        let term = match (band, word.parse().ok().filter(|_| is_number)) {
            (Some(band), _) => Term::Band(band),
            (_, Some(number)) => Term::Number(number),
            _ => return self.call(word),
        };
        self.rest = rest;
        self.terms.push(term);
        Ok(false)
    }

    fn call(&mut self, name: &str) -> Parsed {
        let Some(&(_, arguments, emit)) = FUNCTIONS.iter().find(|function| function.0 == name)
        else {
            let names = FUNCTIONS.iter().map(|function| function.0).collect::<Vec<_>>().join(", ");
            return Err(
                self.expected(&format!("a number, a band such as b1, or a function ({names})"))
            );
        };
        self.take(name);
        for argument in 0..arguments {
            self.require(if argument == 0 { "(" } else { "," })?;
            self.binary(0)?;
        }
        self.terms.push(Term::Call(arguments, emit));
        self.require(")").map(|()| false)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Form, Picture};

    /// The first output for each pair of `b1` and `b2`; NaN where the pixel is hidden.
    fn evaluate(text: &str, inputs: &[[f64; 2]]) -> Vec<f64> {
        let calculation =
            Expression::parse(&format!("{text}; b1*0; b2*0")).unwrap().compile(&[]).unwrap();
        let mut from = Picture::new(Form::new((inputs.len() as u32, 1), 2, SampleType::F64));
        from.parts_mut::<f64>().0.copy_from_slice(inputs.as_flattened());
        from.parts_mut::<f64>().1.fill(255);
        let mut to = Picture::new(calculation.form(from.form().size()));
        calculation.run(&from, &mut to, &mut Vec::new());
        to.values::<f64>().iter().step_by(3).copied().collect()
    }

    #[test]
    fn operators_follow_python() {
        let cases = [
            ("B1 - b2 - 1", 4.0),
            ("-b2**2", -4.0),
            ("b2**3**2", 512.0),
            ("b2**-1", 0.5),
            ("-b1 // b2", -4.0),
            ("-b1 % 3", 2.0),
            ("b1 & 6 == 6", 1.0),
            ("~b1", -8.0),
            ("~(b1 > b2)", 0.0),
            ("(b1 >> 1) | (1 << 3)", 11.0),
            ("1e-1*10 + .5", 1.5),
            ("where((b1 > 5) & (b2 != 2), 1, 2)", 2.0),
            ("round(b1 / b2) + round(2.5)", 6.0),
            ("(-b2)**b1", -128.0),
            ("floor(log10(b1 + 993))", 3.0),
        ];
        for (text, expected) in cases {
            assert_eq!(evaluate(text, &[[7.0, 2.0]]), [expected], "{text}");
        }
    }

    #[test]
    fn functions_agree_with_the_standard_library() {
        type Reference = fn(f64, f64) -> f64;
        let cases: [(&str, Reference); 15] = [
            ("exp(b1)", |a, _| a.exp()),
            ("log(b1)", |a, _| a.ln()),
            ("log2(b1)", |a, _| a.log2()),
            ("b1**b2", f64::powf),
            ("sin(b1)", |a, _| a.sin()),
            ("cos(b1)", |a, _| a.cos()),
            ("arctan(b1)", |a, _| a.atan()),
            ("arctan2(b1, b2)", f64::atan2),
            ("arcsin(b1)", |a, _| a.asin()),
            ("arccos(b1)", |a, _| a.acos()),
            ("sinh(b1)", |a, _| a.sinh()),
            ("tanh(b1)", |a, _| a.tanh()),
            ("arcsinh(b1)", |a, _| a.asinh()),
            ("ceil(b1)", |a, _| a.ceil()),
            ("trunc(b1)", |a, _| a.trunc()),
        ];
        let mut random = fastrand::Rng::with_seed(4);
        let inputs: Vec<_> = (0..3000)
            .map(|_| {
                [(random.f64() - 0.4) * 10_f64.powi(random.i32(-4..4)), random.f64() * 8.0 - 4.0]
            })
            .collect();
        for (text, reference) in cases {
            for (&[a, b], found) in inputs.iter().zip(evaluate(text, &inputs)) {
                let due = reference(a, b);
                let agrees = if due.is_finite() {
                    (found - due).abs() <= 1e-13 * due.abs().max(1.0)
                } else {
                    found.is_nan()
                };
                assert!(agrees, "{text} of {a}, {b}: {found}, not {due}");
            }
        }
    }

    #[test]
    fn a_missing_input_hides_the_pixel_even_through_a_comparison() {
        let found =
            evaluate("where(b1 > 0, 1, 2) / b2", &[[f64::NAN, 1.0], [1.0, 0.0], [1.0, 1.0]]);
        assert!(found[0].is_nan() && found[1].is_nan() && found[2] == 1.0);
    }

    #[test]
    fn errors_say_what_was_expected() {
        let deep = format!("{}b1{}", "(".repeat(40), ")".repeat(40));
        let cases = [
            ("b1 b2", "%2B"),
            ("b0", "a band such as b1"),
            ("sqrt(b1, 2)", "\")\""),
            ("1+2", "no band"),
            ("", "at its end"),
            ("b1>0 & b2>0", "chained"),
            ("b1+é", "é"),
            (&deep, "nested"),
        ];
        for (text, message) in cases {
            let error = Expression::parse(text).unwrap_err().0;
            assert!(error.contains(message), "{text}: {error}");
        }
    }
}
