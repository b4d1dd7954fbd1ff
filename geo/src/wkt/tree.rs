//! The syntax of WKT: keywords with bracketed lists.

use crate::error::excerpt;
use crate::{GeoError, code};

/// The nesting limit. Real definitions nest about eight deep.
const MAX_DEPTH: usize = 32;

#[derive(Debug)]
pub(super) struct Node<'t> {
    keyword: &'t str,
    /// Strings, numbers and bare words, in order.
    values: Vec<&'t str>,
    pub(super) children: Vec<Node<'t>>,
}

impl<'t> Node<'t> {
    /// The first definition in the text. ESRI appends a vertical CRS as a second one.
    pub(super) fn parse(text: &'t str) -> Result<Node<'t>, GeoError> {
        let mut rest = text;
        let keyword = word(&mut rest);
        Node::read(keyword, &mut rest, 0).map_err(|expected| {
            GeoError::InvalidCrs(format!("the WKT has {}; expected {expected}", excerpt(rest)))
        })
    }

    fn read(keyword: &'t str, rest: &mut &'t str, depth: usize) -> Result<Node<'t>, &'static str> {
        if depth == MAX_DEPTH {
            return Err("less nesting");
        }
        if !eat(rest, &['[', '(']) {
            return Err("an opening bracket");
        }
        let mut node = Node { keyword, values: Vec::new(), children: Vec::new() };
        loop {
            if eat(rest, &['"']) {
                node.values.push(quoted(rest).ok_or("a closing quotation mark")?);
            } else {
                let word = word(rest);
                if rest.starts_with(['[', '(']) {
                    node.children.push(Node::read(word, rest, depth + 1)?);
                } else {
                    node.values.push(word);
                }
            }
            if eat(rest, &[']', ')']) {
                return Ok(node);
            }
            if !eat(rest, &[',']) {
                return Err("a comma or a closing bracket");
            }
        }
    }

    pub(super) fn keyword(&self) -> &'t str {
        self.keyword
    }

    pub(super) fn is(&self, keywords: &[&str]) -> bool {
        keywords.iter().any(|keyword| self.keyword.eq_ignore_ascii_case(keyword))
    }

    pub(super) fn all(&self, keywords: &[&str]) -> impl Iterator<Item = &Node<'t>> {
        self.children.iter().filter(move |child| child.is(keywords))
    }

    pub(super) fn child(&self, keywords: &[&str]) -> Option<&Node<'t>> {
        self.all(keywords).next()
    }

    /// The child with one of these keywords, or an error that names the first of them.
    pub(super) fn required(&self, keywords: &[&str]) -> Result<&Node<'t>, GeoError> {
        self.child(keywords).ok_or_else(|| {
            GeoError::InvalidCrs(format!("{} in the WKT has no {}", self.keyword, keywords[0]))
        })
    }

    pub(super) fn text(&self, index: usize) -> &'t str {
        self.values.get(index).copied().unwrap_or("")
    }

    pub(super) fn name(&self) -> &'t str {
        self.text(0)
    }

    pub(super) fn number(&self, index: usize) -> Result<f64, GeoError> {
        self.text(index).parse().map_err(|_| {
            let (keyword, found) = (self.keyword, excerpt(self.text(index)));
            GeoError::InvalidCrs(format!("{keyword} in the WKT has {found}; expected a number"))
        })
    }

    pub(super) fn numbers(&self) -> Result<Vec<f64>, GeoError> {
        (0..self.values.len()).map(|index| self.number(index)).collect()
    }

    /// The key of the node's EPSG code, or else of its ESRI code.
    pub(super) fn code(&self) -> Option<u32> {
        self.all(&["AUTHORITY", "ID"]).filter_map(|id| code::key(id.name(), id.text(1))).min()
    }
}

fn eat(rest: &mut &str, wanted: &[char]) -> bool {
    rest.trim_start().strip_prefix(wanted).map(|after| *rest = after).is_some()
}

/// Everything up to the next mark of punctuation.
fn word<'t>(rest: &mut &'t str) -> &'t str {
    let (word, after) = rest.split_at(rest.find(['[', '(', ']', ')', ',']).unwrap_or(rest.len()));
    *rest = after;
    word.trim()
}

/// The text up to the closing quotation mark. A doubled mark does not close it.
fn quoted<'t>(rest: &mut &'t str) -> Option<&'t str> {
    let mut end = rest.find('"')?;
    while rest[end + 1..].starts_with('"') {
        end += 2 + rest[end + 2..].find('"')?;
    }
    let text = &rest[..end];
    *rest = &rest[end + 1..];
    Some(text)
}
