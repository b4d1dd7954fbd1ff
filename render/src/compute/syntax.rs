//! Parses band maths and filters into typed trees. The syntax is `numexpr`'s, with Python's
//! precedence.

use std::cell::Cell;

use tilery_config::Limit;
use tilery_vector::FieldType;

use super::band_names::BandNames;
use super::mistakes::{unknown_field, unknown_function};
use super::operators::{
    BITS, COMPARISON, Comparison, EITHER, FUNCTIONS, INFIX, INVERT, NEGATE, Operation, PREFIX,
    UNARY,
};
use super::tree::Node;
use crate::StyleError;

const MAX_LENGTH: usize = 4096;
/// `in` repeats its left side for each listed value, so nested ones would grow without bound.
const MAX_NODES: usize = 4 * MAX_LENGTH;

/// What the names in a text refer to.
#[derive(Clone, Copy)]
pub(super) enum Inputs<'a> {
    Fields(&'a [(&'a str, FieldType)]),
    Bands(&'a BandNames<'a>),
}

/// One or more expression trees, which the text separates with `;`.
#[derive(Clone, Debug)]
pub(super) struct Trees {
    pub(super) nodes: Vec<Node>,
    /// The bands or fields that the trees use, in rising order.
    pub(super) inputs: Vec<u32>,
    /// The type of each tree.
    pub(super) outputs: Vec<FieldType>,
    /// Whether any band is referred to by a name, and not as `b1` is.
    pub(super) uses_names: bool,
}

impl Trees {
    /// Parses text whose names are those of `schema`.
    pub(super) fn parse(
        text: &str,
        schema: Inputs<'_>,
        max_depth: Limit,
    ) -> Result<Self, StyleError> {
        if text.len() > MAX_LENGTH {
            let length = text.len();
            return Err(StyleError(format!(
                "it has {length} characters, and the limit is {MAX_LENGTH}"
            )));
        }
        let mut parser = Parser {
            rest: text,
            schema,
            uses_names: Cell::new(false),
            nodes: Vec::new(),
            depth: 0,
            max_depth,
        };
        let mut outputs = Vec::new();
        loop {
            outputs.push(parser.binary(0)?);
            let more = parser.take(";");
            if parser.rest.trim().is_empty() {
                break;
            } else if !more {
                return Err(parser.missing_operator());
            }
        }
        let input =
            |node: &Node| if let Node::Input(input) = *node { Some(input as u32) } else { None };
        let mut inputs: Vec<_> = parser.nodes.iter().filter_map(input).collect();
        inputs.sort_unstable();
        inputs.dedup();
        Ok(Self { nodes: parser.nodes, inputs, outputs, uses_names: parser.uses_names.get() })
    }
}

struct Parser<'a> {
    rest: &'a str,
    schema: Inputs<'a>,
    uses_names: Cell<bool>,
    nodes: Vec<Node>,
    depth: usize,
    max_depth: Limit,
}

/// The type of the subtree that was just parsed.
type Outcome = Result<FieldType, StyleError>;

fn starts_number(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_digit() || first == '.')
}

fn is_in_name(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '.' | '_' | ':')
}

fn result_type(operation: Operation, operands: &[FieldType]) -> Outcome {
    let advice = "text can only be compared with text, as in name == 'Oslo'; \
                  a field's name goes bare or in `backticks`";
    operation.result_type(operands).ok_or_else(|| StyleError(advice.into()))
}

impl<'a> Parser<'a> {
    /// The text after `token`, if that comes next. A keyword matches in any case, as a whole word.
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

    /// Appends an operation on the subtrees that were just parsed.
    fn push_call(&mut self, operation: Operation, operands: Vec<FieldType>) -> Outcome {
        let result = result_type(operation, &operands);
        self.nodes.push(Node::Call(operation, operands));
        result
    }

    /// Parses operands joined by operators that bind tighter than `above`.
    fn binary(&mut self, above: u8) -> Outcome {
        self.depth += 1;
        let depth = self.depth;
        let nested =
            self.max_depth.check(depth, format_args!("it is nested at least {depth} deep"));
        nested.map_err(|excess| StyleError(excess.0))?;
        let start = self.nodes.len();
        let (mut left, mut compared) = (self.operand()?, false);
        let mut compare = || {
            let advice =
                "comparisons cannot be chained; write (a > 0) & (b > 0), or a > 0 and b > 0";
            if std::mem::replace(&mut compared, true) {
                Err(StyleError(advice.into()))
            } else {
                Ok(())
            }
        };
        loop {
            if above < COMPARISON
                && let Some(is_negated) = self.take_in()
            {
                compare()?;
                left = self.membership(start, left, is_negated)?;
                continue;
            }
            let next = INFIX.iter().find(|operator| self.after(operator.0).is_some());
            let Some(&(spelling, precedence, operation)) =
                next.filter(|operator| operator.1 > above)
            else {
                break;
            };
            if matches!(operation, Operation::Compare(_)) {
                compare()?;
            }
            self.take(spelling);
            // A power groups to the right.
            let right = self.binary(precedence.min(UNARY))?;
            left = self.push_call(operation, vec![left, right])?;
        }
        self.depth -= 1;
        Ok(left)
    }

    /// Takes `in` or `not in` if either comes next, and returns whether it was negated.
    fn take_in(&mut self) -> Option<bool> {
        let before = self.rest;
        let is_negated = self.take("not");
        if self.take("in") {
            return Some(is_negated);
        }
        self.rest = before;
        None
    }

    /// Parses the list of `x in (a, b)` as `x == a or x == b`. The nodes of `x` begin at `start`.
    fn membership(&mut self, start: usize, left: FieldType, is_negated: bool) -> Outcome {
        let close = if self.take("[") { "]" } else { self.require("(").map(|()| ")")? };
        let subject = self.nodes.split_off(start);
        self.nodes.push(Node::Real(0.0));
        while !self.take(close) {
            if self.nodes.len() + subject.len() > MAX_NODES {
                return Err(StyleError("it is too complex; shorten the lists after \"in\"".into()));
            }
            self.nodes.extend_from_slice(&subject);
            let value = self.binary(COMPARISON)?;
            self.push_call(Operation::Compare(Comparison::Equal), vec![left, value])?;
            self.push_call(EITHER, vec![FieldType::Boolean; 2])?;
            if self.after(close).is_none() && !self.take(",") {
                return Err(self.expected(&format!("\",\" or \"{close}\"")));
            }
        }
        if self.nodes.len() == start + 1 {
            return Err(StyleError("the list after \"in\" is empty".into()));
        }
        if is_negated {
            self.push_call(NEGATE, vec![FieldType::Boolean])
        } else {
            Ok(FieldType::Boolean)
        }
    }

    fn operand(&mut self) -> Outcome {
        if self.take("(") {
            let inner = self.binary(0)?;
            return self.require(")").map(|()| inner);
        }
        if let Some(&(_, precedence, operation)) =
            PREFIX.iter().find(|operator| self.take(operator.0))
        {
            let operand = self.binary(precedence)?;
            let inverts =
                matches!((operation, operand), (Operation::Bitwise(..), FieldType::Boolean));
            return self.push_call(if inverts { INVERT } else { operation }, vec![operand]);
        }
        self.rest = self.rest.trim_start();
        if let Some(outcome) = self.bit_field() {
            return outcome;
        }
        let (node, node_type) = match self
            .rest
            .chars()
            .next()
            .filter(|&quote| quote == '`' || matches!(self.schema, Inputs::Fields(_)))
        {
            Some(quote @ ('\'' | '"' | '`')) => self.quoted(quote)?,
            _ => match self.next_word() {
                (name, rest) if rest.trim_start().starts_with('(') => return self.call(name),
                (word, rest) => {
                    let leaf = self.leaf(word).ok_or_else(|| self.unknown_name(word))?;
                    self.rest = rest;
                    leaf
                }
            },
        };
        self.nodes.push(node);
        Ok(node_type)
    }

    /// Parses a band's bit field, if one comes next. A field of one bit is a boolean.
    fn bit_field(&mut self) -> Option<Outcome> {
        let Inputs::Bands(names) = self.schema else { return None };
        let quoted = self.rest.strip_prefix('`').and_then(|inside| inside.split_once('`'));
        let (word, rest) = quoted.unwrap_or_else(|| self.next_word());
        Some(names.find_bits(word)?.map(|(band, bits)| {
            self.rest = rest;
            self.uses_names.set(true);
            let [lowest, values] = [1 << bits.start, 1 << bits.len()].map(Node::Integer);
            let call = Node::Call(BITS, vec![FieldType::Real; 3]);
            self.nodes.extend([Node::Input(band as usize), lowest, values, call]);
            if bits.len() == 1 { FieldType::Boolean } else { FieldType::Real }
        }))
    }

    /// Parses a string, or a field's name in backticks. A doubled quote stands for itself.
    fn quoted(&mut self, quote: char) -> Result<(Node, FieldType), StyleError> {
        let (mut text, mut rest) = (String::new(), self.rest);
        while let Some(inside) = rest.strip_prefix(quote) {
            text.extend((rest.len() < self.rest.len()).then_some(quote));
            let (piece, after) = inside
                .split_once(quote)
                .ok_or_else(|| self.expected(&format!("a closing {quote}")))?;
            text.push_str(piece);
            rest = after;
        }
        let leaf = if quote == '`' {
            self.input(&text).ok_or_else(|| self.unknown_name(&text))?
        } else {
            (Node::String(text), FieldType::Text)
        };
        self.rest = rest;
        Ok(leaf)
    }

    /// The name or number that comes next, and the text after it.
    fn next_word(&self) -> (&'a str, &'a str) {
        let is_number = starts_number(self.rest);
        let ends = |&(index, next): &(usize, char)| {
            let is_exponent_sign =
                is_number && matches!(next, '+' | '-') && self.rest[..index].ends_with(['e', 'E']);
            !is_in_name(next) && !is_exponent_sign
        };
        let end = self.rest.char_indices().find(ends).map_or(self.rest.len(), |(index, _)| index);
        self.rest.split_at(end)
    }

    /// The constant, band or field that a word stands for. A field may be called `true` or `nan`.
    fn leaf(&self, word: &str) -> Option<(Node, FieldType)> {
        let integer = word.parse().ok().map(|integer| (Node::Integer(integer), FieldType::Integer));
        // This also reads `nan`, `inf` and `infinity`, in any case.
        let real = || word.parse().ok().map(|real| (Node::Real(real), FieldType::Real));
        let boolean = ["false", "true"].iter().position(|name| name.eq_ignore_ascii_case(word));
        integer
            .or_else(|| real().filter(|_| starts_number(word)))
            .or_else(|| self.input(word))
            .or(boolean.map(|boolean| (Node::Real(boolean as f64), FieldType::Boolean)))
            .or_else(real)
    }

    fn input(&self, name: &str) -> Option<(Node, FieldType)> {
        let fields = match self.schema {
            Inputs::Fields(fields) => fields,
            Inputs::Bands(names) => {
                let band = names.find(name)?;
                self.uses_names
                    .update(|earlier| earlier || BandNames::default().find(name) != Some(band));
                return Some((Node::Input(band as usize), FieldType::Real));
            }
        };
        let index = (fields.iter().position(|field| field.0 == name))
            .or_else(|| fields.iter().position(|field| field.0.eq_ignore_ascii_case(name)))?;
        Some((Node::Input(index), fields[index].1))
    }

    /// The error for text that follows a whole expression.
    fn missing_operator(&self) -> StyleError {
        let rest = self.rest.trim_start();
        let word = rest.split(|next: char| !is_in_name(next)).next().unwrap_or_default();
        // A query's bare `+` arrives as a space between two operands.
        let may_be_sum =
            self.rest.starts_with(' ') && (rest.starts_with('(') || self.leaf(word).is_some());
        let advice = if rest.starts_with(',') {
            "; write numbers with no commas, as 1000000 or 2.5"
        } else if may_be_sum {
            " (in a URL, write + as %2B)"
        } else {
            ", such as ==, <, in, and, or"
        };
        StyleError(format!("{}{advice}", self.expected("an operator").0))
    }

    /// The error for a `name` that is no band or field. It is empty if a symbol came instead.
    fn unknown_name(&self, name: &str) -> StyleError {
        match self.schema {
            Inputs::Bands(bands) if name.is_empty() => {
                self.expected(&format!("a number or {bands}"))
            }
            Inputs::Bands(bands) => StyleError(format!("there is no band \"{name}\"; use {bands}")),
            Inputs::Fields(_) if name.is_empty() => {
                self.expected("a number, a field or text in quotes")
            }
            Inputs::Fields(fields) => unknown_field(name, fields),
        }
    }

    fn call(&mut self, name: &str) -> Outcome {
        let function = FUNCTIONS.iter().find(|function| function.0.eq_ignore_ascii_case(name));
        let &(name, arguments, operation) = function.ok_or_else(|| unknown_function(name))?;
        self.take(name);
        let mut operands = Vec::new();
        for argument in 0..arguments {
            self.require(if argument == 0 { "(" } else { "," })?;
            operands.push(self.binary(0)?);
            result_type(operation, &operands)?;
        }
        self.require(")")?;
        self.push_call(operation, operands)
    }
}
