//! Splitting text into rows and cells.
//!
//! Unlike the `csv` crate it allows spaces before a quote, and does not let a stray quote
//! swallow rows.

use std::borrow::Cow;
use std::ops::Range;

/// More fields than `--max-fields` can allow.
const MAX_FIELDS: usize = 1 << 15;

/// Iterates over the rows that are not blank.
#[derive(Clone)]
pub(super) struct Rows<'a> {
    text: &'a str,
    offset: usize,
    delimiter: u8,
    cells: Vec<Cow<'a, str>>,
    /// Whether the row has a quote that is never closed, or only by chance on a later line.
    pub has_open_quote: bool,
}

impl<'a> Rows<'a> {
    /// Starts at the byte `offset`. The delimiter must be ASCII.
    pub(super) fn new(text: &'a str, offset: usize, delimiter: u8) -> Self {
        Self { text, offset, delimiter, cells: Vec::new(), has_open_quote: false }
    }

    /// Moves to the next row, and returns its byte range in the text.
    pub(super) fn advance(&mut self) -> Option<Range<usize>> {
        while self.offset < self.text.len() {
            let start = self.offset;
            self.cells.clear();
            self.has_open_quote = false;
            loop {
                let cell = self.next_cell();
                // One cell past the limit is enough to refuse the row.
                if self.cells.len() <= MAX_FIELDS {
                    self.cells.push(cell);
                } else if !cell.trim().is_empty() {
                    self.cells[MAX_FIELDS] = cell;
                }
                let ending = self.text.as_bytes().get(self.offset);
                self.offset += usize::from(ending.is_some());
                if ending != Some(&self.delimiter) {
                    break;
                }
            }
            if self.cells().any(|cell| !cell.is_empty()) {
                return Some(start..self.offset);
            }
        }
        None
    }

    pub(super) fn cells(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(|cell| cell.trim())
    }

    /// A cell of the current row, which is empty past the end of a short row.
    pub(super) fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", |cell| cell.trim())
    }

    fn next_cell(&mut self) -> Cow<'a, str> {
        let (text, start) = (self.text, self.offset);
        let plain = self.unquoted();
        let Some(opened) = plain.trim_start().strip_prefix('"') else { return plain.into() };
        let first = self.offset - opened.len();
        let Some(length) = closing_quote(&text[first..]) else { return self.left_open(first) };
        let inside = &text[first..first + length];
        self.offset = first + length + 1;
        if !self.unquoted().trim().is_empty() {
            if inside.contains(['\n', '\r']) {
                return self.left_open(first);
            }
            // The quotes are part of the text, as in: "Big" Joe.

            return text[start..self.offset].into();
        }
        if inside.contains('"') { inside.replace("\"\"", "\"").into() } else { inside.into() }
    }

    /// Ends a cell whose quote is left open with its line, so that the rows after it are kept.
    fn left_open(&mut self, first: usize) -> Cow<'a, str> {
        let cell = self.text[first..].split(['\n', '\r']).next().unwrap_or_default();
        (self.offset, self.has_open_quote) = (first + cell.len(), true);
        cell.into()
    }

    /// Steps up to the next delimiter or the end of the line.
    fn unquoted(&mut self) -> &'a str {
        let rest = &self.text[self.offset..];
        let is_end = |byte| byte == self.delimiter || matches!(byte, b'\n' | b'\r');
        let length = rest.bytes().position(is_end).unwrap_or(rest.len());
        self.offset += length;
        &rest[..length]
    }
}

/// The offset of the first quote that is not doubled.
fn closing_quote(text: &str) -> Option<usize> {
    let mut end = text.find('"')?;
    while text[end + 1..].starts_with('"') {
        end += 2 + text[end + 2..].find('"')?;
    }
    Some(end)
}
