//! A pull parser for JSON.
//!
//! Unlike a strict parser it takes what GDAL takes and Python writes: `NaN`, `Infinity`, and a
//! comma before a closing bracket. To look ahead, copy the parser.

use std::borrow::Cow;

use super::attributes::is_long_integer;
use super::meter::Depth;
use crate::error::{Result, invalid, line_at, quoted};
use crate::{Value, VectorError};

#[derive(Clone, Copy)]
pub(super) struct Json<'a> {
    text: &'a str,
    offset: usize,
    /// The depth at which a skipped value starts.
    root_depth: Depth,
}

impl<'a> Json<'a> {
    pub(super) fn new(text: &'a str, root_depth: Depth) -> Self {
        Self { text, offset: 0, root_depth }
    }

    pub(super) fn line(&self) -> usize {
        line_at(self.text, self.offset)
    }

    /// The next byte that is not white space, a record separator or DOS's end-of-file mark.
    pub(super) fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.text.as_bytes().get(self.offset)? {
                b' ' | b'\t' | b'\n' | b'\r' | 0x1a | 0x1e => self.offset += 1,
                byte => return Some(byte),
            }
        }
    }

    /// Steps over a byte if it is next.
    pub(super) fn eat(&mut self, byte: u8) -> bool {
        let is_next = self.peek() == Some(byte);
        self.offset += usize::from(is_next);
        is_next
    }

    /// Steps over a null if it is next.
    pub(super) fn null(&mut self) -> bool {
        let is_next = self.peek() == Some(b'n') && self.rest().starts_with("null");
        self.offset += if is_next { 4 } else { 0 };
        is_next
    }

    pub(super) fn unexpected(&mut self, wanted: &str) -> VectorError {
        if self.peek().is_none() {
            return invalid!("the file ends where {wanted} should be; it may be cut short");
        }
        // The whole file may be one line, with many bad features.
        let start = &self.rest()[..self.rest().floor_char_boundary(256)];
        let line = start.lines().next().unwrap_or_default();
        invalid!("found {}; expected {wanted}", quoted(line))
    }

    /// Calls `item` at each item of an array, which it must step over.
    pub(super) fn array(&mut self, item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        if !self.eat(b'[') {
            return Err(self.unexpected("an array"));
        }
        self.items_until(b']', item)
    }

    /// Calls `member` with each name at its value, which it must step over.
    pub(super) fn object(
        &mut self,
        mut member: impl FnMut(&mut Self, &str) -> Result<()>,
    ) -> Result<()> {
        if !self.eat(b'{') {
            return Err(self.unexpected("an object"));
        }
        self.items_until(b'}', |json| {
            let name = json.name()?;
            member(json, &name)
        })
    }

    /// A parser at the value of a member of the next object. `self` moves only to a syntax error.
    pub(super) fn find(&mut self, wanted: &str) -> Result<Option<Self>> {
        let start = *self;
        if !self.eat(b'{') {
            return Err(self.unexpected("an object"));
        }
        while !self.eat(b'}') {
            if self.name()? == wanted {
                return Ok(Some(std::mem::replace(self, start)));
            }
            self.skip()?;
            self.separator(b'}')?;
        }
        *self = start;
        Ok(None)
    }

    pub(super) fn string(&mut self) -> Result<Cow<'a, str>> {
        let token = self.string_token()?;
        if !token.contains('\\') {
            return Ok(token[1..token.len() - 1].into());
        }
        let unescaped = serde_json::from_str::<String>(token);
        unescaped.map(Cow::Owned).map_err(|_| invalid!("found a bad escape in {}", quoted(token)))
    }

    pub(super) fn number(&mut self) -> Result<f64> {
        let word = self.word();
        let number = word.parse().map_err(|_| self.unexpected("a number"))?;
        self.offset += word.len();
        Ok(number)
    }

    /// Reads any value. Arrays and objects become their JSON, with no white space.
    pub(super) fn value<'b>(&mut self, text: &'b mut Cow<'a, str>) -> Result<Value<'b>> {
        match self.peek() {
            Some(b'"') => *text = self.string()?,
            Some(b'[' | b'{') => {
                let start = self.offset;
                self.skip()?;
                *text =
                    Self::new(&self.text[start..self.offset], self.root_depth).compacted()?.into();
            }
            _ => return self.scalar(),
        }
        Ok(Value::Text(text))
    }

    /// Reads a value. If it is valid JSON but not what `read` expects, it is stepped over, and the
    /// inner result says why.
    pub(super) fn recover<T>(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Result<T>> {
        let start = *self;
        match read(self) {
            Err(fault @ VectorError::Invalid(_)) => {
                *self = start;
                self.skip().map(|()| Err(fault))
            }
            outcome => outcome.map(Ok),
        }
    }

    /// Steps over the rest of the line, and returns it. A last line with no line break is left.
    pub(super) fn take_line(&mut self) -> Option<&'a str> {
        let (line, _) = self.rest().split_once('\n')?;
        self.offset += line.len() + 1;
        Some(line)
    }

    /// Whether an object starts here, with no indentation.
    pub(super) fn is_at_record(&self) -> bool {
        self.rest().trim_start_matches(['\r', '\n']).starts_with(['{', '\x1e'])
    }

    pub(super) fn skip(&mut self) -> Result<()> {
        self.skip_at(self.root_depth)
    }

    fn skip_at(&mut self, depth: Depth) -> Result<()> {
        match self.peek() {
            Some(b'"') => self.string_token().map(drop),
            Some(b'[') => self.array(|json| json.skip_at(depth.deeper()?)),
            Some(b'{') => self.object(|json, _| json.skip_at(depth.deeper()?)),
            // Numbers that are only passed over need not be parsed.
            Some(b'-' | b'0'..=b'9') => {
                self.offset += self.word().len();
                Ok(())
            }
            _ => self.scalar().map(drop),
        }
    }

    fn compacted(mut self) -> Result<String> {
        let mut compact = String::new();
        while let Some(byte) = self.peek() {
            if byte == b'"' {
                compact.push_str(&serde_json::Value::from(self.string()?).to_string());
            } else {
                compact.push(byte.into());
                self.offset += 1;
            }
        }
        Ok(compact)
    }

    fn scalar(&mut self) -> Result<Value<'a>> {
        let word = self.word();
        let value = match word {
            "null" => Value::Null,
            "true" => Value::Boolean(true),
            "false" => Value::Boolean(false),
            _ if is_long_integer(word) => word.parse().map_or(Value::Text(word), Value::Integer),
            _ => (word.parse().map(Value::Integer))
                .or_else(|_| word.parse().map(Value::Real))
                .map_err(|_| self.unexpected("a JSON value"))?,
        };
        self.offset += word.len();
        Ok(value)
    }

    fn items_until(
        &mut self,
        close: u8,
        mut item: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        while !self.eat(close) {
            item(self)?;
            self.separator(close)?;
        }
        Ok(())
    }

    fn separator(&mut self, close: u8) -> Result<()> {
        if self.eat(b',') || self.peek() == Some(close) {
            return Ok(());
        }
        Err(self.unexpected(&format!("a comma or {}", char::from(close))))
    }

    fn name(&mut self) -> Result<Cow<'a, str>> {
        let name = self.string()?;
        if self.eat(b':') { Ok(name) } else { Err(self.unexpected("a colon")) }
    }

    /// A string with its quotes and escapes.
    fn string_token(&mut self) -> Result<&'a str> {
        if self.peek() != Some(b'"') {
            return Err(self.unexpected("text in double quotes"));
        }
        let rest = self.rest();
        let mut end = 1;
        loop {
            match rest.as_bytes().get(end) {
                Some(b'"') => break,
                Some(b'\\') => end += 2,
                Some(_) => end += 1,
                None => return Err(invalid!("the file ends inside quotes; it may be cut short")),
            }
        }
        self.offset += end + 1;
        Ok(&rest[..=end])
    }

    /// The number or keyword that is next, without stepping over it.
    fn word(&mut self) -> &'a str {
        self.peek();
        let rest = self.rest();
        let is_part =
            |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'-' | b'+');
        &rest[..rest.bytes().take_while(is_part).count()]
    }

    fn rest(&self) -> &'a str {
        &self.text[self.offset..]
    }
}
