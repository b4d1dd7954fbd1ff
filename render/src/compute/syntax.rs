//! The syntax of expressions and filters: `numexpr`'s, with Python's precedence.

use std::f64::consts::{FRAC_PI_2, LN_2, LN_10};

use tilery_config::Limit;

use super::Op;
use super::builder::{Builder, Value};
use crate::StyleError;

const LONGEST: usize = 4096;

pub(super) type Emit = for<'a> fn(&[Value<'a>]) -> Value<'a>;

/// Name, number of arguments, meaning.
const FUNCTIONS: &[(&str, usize, Emit)] = &[
    ("where", 3, |v| v[0].select(v[1], v[2])),
    ("isnull", 1, |v| 1.0 - v[0].equals(v[0])),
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

const NOT: u8 = 2;
const COMPARISON: u8 = 3;
const UNARY: u8 = 10;

/// Spelling, precedence, meaning. Longer spellings come before their prefixes.
const OPERATORS: &[(&str, u8, Emit)] = &[
    ("**", 11, |v| v[0].power(v[1])),
    ("//", 9, |v| (v[0] / v[1]).floor()),
    ("<<", 7, |v| v[0] * v[1].unary(Op::PowerOfTwo)),
    (">>", 7, |v| (v[0] / v[1].unary(Op::PowerOfTwo)).floor()),
    ("<=", COMPARISON, |v| v[0].binary(Op::LessOrEqual, v[1])),
    (">=", COMPARISON, |v| v[1].binary(Op::LessOrEqual, v[0])),
    ("==", COMPARISON, |v| v[0].equals(v[1])),
    ("!=", COMPARISON, |v| 1.0 - v[0].equals(v[1])),
    ("<>", COMPARISON, |v| 1.0 - v[0].equals(v[1])),
    ("=", COMPARISON, |v| v[0].equals(v[1])),
    ("<", COMPARISON, |v| v[0].is_below(v[1])),
    (">", COMPARISON, |v| v[0].is_above(v[1])),
    ("|", 4, |v| v[0].binary(Op::Or, v[1])),
    ("^", 5, |v| v[0].binary(Op::Xor, v[1])),
    ("&", 6, |v| v[0].binary(Op::And, v[1])),
    ("+", 8, |v| v[0] + v[1]),
    ("-", 8, |v| v[0] - v[1]),
    ("*", 9, |v| v[0] * v[1]),
    ("/", 9, |v| v[0] / v[1]),
    ("%", 9, |v| v[0].modulo(v[1])),
    ("or", 1, |v| truth(v[0]).at_least(truth(v[1]))),
    ("and", 2, |v| truth(v[0]) * truth(v[1])),
];

/// NaN is false.
fn truth(value: Value<'_>) -> Value<'_> {
    value.abs().is_above(0.0)
}

/// What a field, or part of an expression, holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Any number.
    Number,
    /// True or false, as 1 or 0.
    Boolean,
    /// Text, which can only be compared.
    Text,
}

#[derive(Clone, Debug)]
pub(super) enum Term {
    Number(f64),
    Text(String),
    /// A whole number as it was written, which an `f64` may not hold.
    Whole(u64),
    /// A band or a field, counted from 0.
    Input(u32),
    Call(usize, Emit),
}

/// Parsed text, in postfix order, so that evaluation leaves one value for each output.
#[derive(Clone, Debug)]
pub(super) struct Parsed {
    pub(super) terms: Vec<Term>,
    /// Those that the terms use, rising.
    pub(super) inputs: Vec<u32>,
    pub(super) outputs: Vec<Kind>,
}

impl Parsed {
    /// Names stand for `fields`, or for bands if there are none.
    pub(super) fn new(
        text: &str,
        fields: Option<&[(&str, Kind)]>,
        deepest: Limit,
    ) -> Result<Self, StyleError> {
        if text.len() > LONGEST {
            return Err(StyleError(format!(
                "it has {} characters, and the limit is {LONGEST}",
                text.len()
            )));
        }
        let (mut parser, mut outputs) =
            (Parser { rest: text, fields, terms: Vec::new(), depth: 0, deepest }, Vec::new());
        loop {
            outputs.push(parser.binary(0)?);
            let more = parser.take(";");
            if parser.rest.trim().is_empty() {
                break;
            } else if !more {
                return Err(parser.expected("an operator (in a URL, write + as %2B)"));
            }
        }
        let input = |term: &Term| if let Term::Input(input) = term { Some(*input) } else { None };
        let mut inputs: Vec<_> = parser.terms.iter().filter_map(input).collect();
        inputs.sort_unstable();
        inputs.dedup();
        Ok(Self { terms: parser.terms, inputs, outputs })
    }

    /// Computes the outputs in a program. `input` takes a position among [`Self::inputs`].
    pub(super) fn emit<'a>(
        &self,
        builder: &'a Builder,
        input: impl Fn(usize) -> Value<'a>,
        (rank, whole): (impl Fn(&str) -> f64, impl Fn(u64) -> f64),
    ) -> Vec<Value<'a>> {
        let mut stack = Vec::new();
        for term in &self.terms {
            let value = match term {
                Term::Number(number) => builder.constant(*number),
                Term::Whole(number) => builder.constant(whole(*number)),
                Term::Text(text) => builder.constant(rank(text)),
                Term::Input(own) => input(self.inputs.partition_point(|other| other < own)),
                Term::Call(arguments, emit) => emit(&stack.split_off(stack.len() - arguments)),
            };
            stack.push(value);
        }
        stack
    }
}

struct Parser<'a> {
    rest: &'a str,
    fields: Option<&'a [(&'a str, Kind)]>,
    terms: Vec<Term>,
    depth: usize,
    deepest: Limit,
}

type Outcome = Result<Kind, StyleError>;

fn is_in_name(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '.' | '_' | ':')
}

fn not_text(kind: Kind) -> Outcome {
    if kind == Kind::Text {
        let advice = "text can only be compared with text, as in name == 'Oslo'; \
                      a field's name goes bare or in `backticks`";
        return Err(StyleError(advice.into()));
    }
    Ok(kind)
}

impl<'a> Parser<'a> {
    /// What follows a token that comes next. A word matches in any case, and only whole.
    fn after(&self, token: &str) -> Option<&'a str> {
        let (start, rest) = self.rest.trim_start().split_at_checked(token.len())?;
        let runs_on = token.starts_with(char::is_alphabetic) && rest.starts_with(is_in_name);
        (start.eq_ignore_ascii_case(token) && !runs_on).then_some(rest)
    }

    fn take(&mut self, token: &str) -> bool {
        self.after(token).map(|rest| self.rest = rest).is_some()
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
    fn binary(&mut self, above: u8) -> Outcome {
        self.depth += 1;
        let depth = self.depth;
        let nested = self.deepest.check(depth, format_args!("it is nested at least {depth} deep"));
        nested.map_err(|excess| StyleError(excess.0))?;
        let (mut kind, mut compared) = (self.operand()?, false);
        while let Some(&(spelling, precedence, emit)) = OPERATORS
            .iter()
            .find(|operator| self.after(operator.0).is_some())
            .filter(|operator| operator.1 > above)
        {
            if precedence == COMPARISON && std::mem::replace(&mut compared, true) {
                return Err(StyleError(
                    "comparisons cannot be chained; write (a > 0) & (b > 0), or a > 0 and b > 0"
                        .into(),
                ));
            }
            self.take(spelling);
            // A power groups to the right.
            let sides = [kind, self.binary(precedence.min(UNARY))?];
            if precedence != COMPARISON || sides != [Kind::Text; 2] {
                sides.into_iter().try_for_each(|side| not_text(side).map(drop))?;
            }
            let joins_truths = matches!(spelling, "&" | "|" | "^") && sides == [Kind::Boolean; 2];
            kind =
                if precedence <= COMPARISON || joins_truths { Kind::Boolean } else { Kind::Number };
            self.terms.push(Term::Call(2, emit));
        }
        self.depth -= 1;
        Ok(kind)
    }

    fn operand(&mut self) -> Outcome {
        if self.take("(") {
            let kind = self.binary(0)?;
            return self.require(")").map(|()| kind);
        }
        if self.take("not") {
            not_text(self.binary(NOT)?)?;
            self.terms.push(Term::Call(1, |v| 1.0 - truth(v[0])));
            return Ok(Kind::Boolean);
        }
        if let Some(sign) = ["+", "-", "~"].into_iter().find(|sign| self.take(sign)) {
            let is_truth = not_text(self.binary(UNARY)?)? == Kind::Boolean && sign == "~";
            let emit: Emit = match sign {
                "+" => |v| v[0],
                "-" => |v| -v[0],
                _ if is_truth => |v| 1.0 - v[0],
                _ => |v| -1.0 - v[0],
            };
            self.terms.push(Term::Call(1, emit));
            return Ok(if is_truth { Kind::Boolean } else { Kind::Number });
        }
        self.rest = self.rest.trim_start();
        match self.rest.chars().next().filter(|_| self.fields.is_some()) {
            Some(quote @ ('\'' | '"' | '`')) => self.quoted(quote),
            _ => self.word(),
        }
    }

    /// Text, or in backticks a field's name. A doubled quote stands for itself.
    fn quoted(&mut self, quote: char) -> Outcome {
        let (mut text, mut rest) = (String::new(), self.rest);
        while let Some(inside) = rest.strip_prefix(quote) {
            text.extend((rest.len() < self.rest.len()).then_some(quote));
            let (piece, after) = inside
                .split_once(quote)
                .ok_or_else(|| self.expected(&format!("a closing {quote}")))?;
            text.push_str(piece);
            rest = after;
        }
        let (term, kind) = if quote == '`' {
            self.input(&text).ok_or_else(|| self.unknown_name())?
        } else {
            (Term::Text(text), Kind::Text)
        };
        self.rest = rest;
        self.terms.push(term);
        Ok(kind)
    }

    fn word(&mut self) -> Outcome {
        let is_number = self.rest.starts_with(|first: char| first.is_ascii_digit() || first == '.');
        let ends = |&(index, next): &(usize, char)| {
            let is_exponent_sign =
                is_number && matches!(next, '+' | '-') && self.rest[..index].ends_with(['e', 'E']);
            !is_in_name(next) && !is_exponent_sign
        };
        let end = self.rest.char_indices().find(ends).map_or(self.rest.len(), |(index, _)| index);
        let (word, rest) = self.rest.split_at(end);
        if rest.trim_start().starts_with('(') {
            return self.call(word);
        }
        let truth = ["false", "true"].iter().position(|name| name.eq_ignore_ascii_case(word));
        let (term, kind) = (word.parse().ok().filter(|_| is_number))
            .map(|number| (word.parse().map_or(Term::Number(number), Term::Whole), Kind::Number))
            .or_else(|| self.input(word))
            .or(truth.map(|truth| (Term::Number(truth as f64), Kind::Boolean)))
            // `nan`, `inf` and `infinity`, in any case.
            .or_else(|| Some((Term::Number(word.parse().ok()?), Kind::Number)))
            .ok_or_else(|| self.unknown_name())?;
        self.rest = rest;
        self.terms.push(term);
        Ok(kind)
    }

    fn input(&self, name: &str) -> Option<(Term, Kind)> {
        let Some(fields) = self.fields else {
            let band = name.strip_prefix(['b', 'B'])?.parse::<u32>().ok()?.checked_sub(1)?;
            return Some((Term::Input(band), Kind::Number));
        };
        let index = (fields.iter().position(|field| field.0 == name))
            .or_else(|| fields.iter().position(|field| field.0.eq_ignore_ascii_case(name)))?;
        Some((Term::Input(index as u32), fields[index].1))
    }

    fn unknown_name(&self) -> StyleError {
        let functions = FUNCTIONS.iter().map(|function| function.0).collect::<Vec<_>>().join(", ");
        let inputs = self.fields.map_or("a band such as b1".into(), |fields| {
            let names: Vec<_> = fields.iter().map(|field| field.0).collect();
            format!("text in quotes, a field ({})", names.join(", "))
        });
        self.expected(&format!("a number, {inputs}, or a function ({functions})"))
    }

    fn call(&mut self, name: &str) -> Outcome {
        let found = FUNCTIONS.iter().find(|function| function.0.eq_ignore_ascii_case(name));
        let &(name, arguments, emit) = found.ok_or_else(|| self.unknown_name())?;
        self.take(name);
        for argument in 0..arguments {
            self.require(if argument == 0 { "(" } else { "," })?;
            let kind = self.binary(0)?;
            if name != "isnull" {
                not_text(kind)?;
            }
        }
        self.terms.push(Term::Call(arguments, emit));
        self.require(")").map(|()| if name == "isnull" { Kind::Boolean } else { Kind::Number })
    }
}
