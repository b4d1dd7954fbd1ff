//! Walks the elements of an XML document, one at a time and to a limited depth.
//!
//! Namespaces are ignored, since real files often leave them undeclared. Entities that a document
//! defines are never expanded or fetched: a reference to one stays as it is typed.

use std::borrow::Cow;

use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};
use tilery_config::Encoding;

use super::meter::Depth;
use crate::VectorError;
use crate::error::{Result, invalid, line_at, quoted};

/// A start tag.
pub(super) struct Element<'a> {
    tag: BytesStart<'a>,
    /// The byte offset of the tag's end in the document.
    pub offset: usize,
}

impl Element<'_> {
    /// The name with its prefix, if it has one.
    pub(super) fn full_name(&self) -> &str {
        str::from_utf8(self.tag.name().into_inner()).unwrap_or_default()
    }

    /// The name without a prefix.
    pub(super) fn name(&self) -> &str {
        str::from_utf8(self.tag.local_name().into_inner()).unwrap_or_default()
    }

    pub(super) fn attribute(&self, name: &str) -> Option<Cow<'_, str>> {
        let attribute = self.tag.try_get_attribute(name).ok()??;
        let as_typed = || String::from_utf8_lossy(&attribute.value).into_owned().into();
        Some(attribute.normalized_value(XmlVersion::Implicit1_0).unwrap_or_else(|_| as_typed()))
    }
}

pub(super) struct Xml<'a> {
    reader: Reader<&'a [u8]>,
    text: &'a str,
    /// The start tags of the elements that are open.
    open: Vec<BytesStart<'a>>,
    root_depth: Depth,
    /// Whether the document defines entities.
    pub has_entities: bool,
}

fn reader(text: &str) -> Reader<&[u8]> {
    let mut reader = Reader::from_str(text);
    let config = reader.config_mut();
    config.allow_dangling_amp = true;
    config.expand_empty_elements = true;
    // Tags are matched by `Xml`, which lets a description hold HTML such as a lone <br>.
    (config.check_end_names, config.allow_unmatched_ends) = (false, true);
    reader
}

/// The name of the first element in the start of a document, without a prefix.
pub(super) fn root_name(head: &str) -> Option<String> {
    let mut reader = reader(head);
    loop {
        match reader.read_event().ok()? {
            Event::Start(tag) => return Some(Element { tag, offset: 0 }.name().into()),
            Event::Eof => return None,
            _ => {}
        }
    }
}

/// The encoding that a document's declaration names.
pub(super) fn declared_encoding(bytes: &[u8]) -> Option<Encoding> {
    let mut reader = Reader::from_reader(bytes.trim_ascii_start());
    let Event::Decl(declaration) = reader.read_event().ok()? else { return None };
    let label = declaration.encoding()?.ok()?;
    // The declaration was just read as ASCII, so a claim of UTF-16 is false. .NET often makes it.
    Encoding::from_label(str::from_utf8(&label).ok()?)
        .filter(|encoding| !encoding.name().starts_with("UTF-16"))
}

impl<'a> Xml<'a> {
    pub(super) fn new(text: &'a str, root_depth: Depth) -> Self {
        Self { reader: reader(text), text, open: Vec::new(), root_depth, has_entities: false }
    }

    /// Calls `child` at the root element, and adds the line to an error.
    pub(super) fn document(
        &mut self,
        child: impl FnMut(&mut Self, &Element<'a>) -> Result<()>,
    ) -> Result<()> {
        self.children(child).map_err(|error| error.at(self.line(self.offset())))
    }

    /// The line of a byte offset, for a message.
    pub(super) fn line(&self, offset: usize) -> String {
        format!("line {}", line_at(self.text, offset))
    }

    /// Calls `child` at each child of the element just opened. What it leaves unread is skipped.
    pub(super) fn children(
        &mut self,
        mut child: impl FnMut(&mut Self, &Element<'a>) -> Result<()>,
    ) -> Result<()> {
        let level = self.open.len();
        while self.open.len() >= level {
            match self.event()? {
                Event::Start(tag) => {
                    self.root_depth.deeper_by(self.open.len() + 1)?;
                    self.open.push(tag.clone());
                    if self.open.len() == level + 1 {
                        child(self, &Element { tag, offset: self.offset() })?;
                    }
                }
                Event::End(end) => {
                    // It also closes the elements that were left open inside it.
                    let start = self.open.iter().rposition(|start| start.name() == end.name());
                    let name = || quoted(&String::from_utf8_lossy(&end));
                    self.open.truncate(start.ok_or_else(|| {
                        invalid!("found the end of the element {}, which is not open", name())
                    })?);
                }
                Event::DocType(text) => {
                    self.has_entities |= String::from_utf8_lossy(&text).contains("<!ENTITY");
                }
                Event::Eof => break,
                _ => {}
            }
        }
        Ok(())
    }

    /// Reads the element just opened. If it has child elements, its text is its markup.
    pub(super) fn text(&mut self) -> Result<Cow<'a, str>> {
        let (start, mut text, mut has_markup) = (self.offset(), Cow::default(), false);
        let Some(tag) = self.open.last().cloned() else { return Ok(text) };
        let mut namesakes = 0_usize;
        loop {
            let end = self.offset();
            text += match self.event()? {
                Event::Text(piece) => piece.xml10_content().map_err(malformed)?,
                Event::CData(piece) => piece.xml10_content().map_err(malformed)?,
                Event::GeneralRef(reference) => {
                    let name = reference.decode().map_err(malformed)?;
                    match (reference.resolve_char_ref(), resolve_xml_entity(&name)) {
                        (Ok(Some(letter)), _) => letter.to_string().into(),
                        (_, Some(letter)) => letter.into(),
                        _ => format!("&{name};").into(),
                    }
                }
                Event::Start(inner) => {
                    has_markup = true;
                    namesakes += usize::from(inner.name() == tag.name());
                    continue;
                }
                Event::End(inner) if inner.name() == tag.name() => {
                    if let Some(fewer) = namesakes.checked_sub(1) {
                        namesakes = fewer;
                        continue;
                    }
                    self.open.pop();
                    let markup = self.text.get(start..end).filter(|_| has_markup);
                    return Ok(markup.map_or(text, |markup| markup.trim().into()));
                }
                _ => continue,
            };
        }
    }

    fn event(&mut self) -> Result<Event<'a>> {
        match (self.reader.read_event().map_err(malformed)?, self.open.last()) {
            (Event::Eof, Some(tag)) => Err(invalid!(
                "the file ends inside the element {}; it may be cut short",
                quoted(&String::from_utf8_lossy(tag.name().into_inner()))
            )),
            (event, _) => Ok(event),
        }
    }

    fn offset(&self) -> usize {
        self.reader.buffer_position() as usize
    }
}

fn malformed(cause: impl std::fmt::Display) -> VectorError {
    invalid!("the XML is damaged or cut short: {cause}")
}

/// The note for a document that defines entities.
pub(super) const ENTITIES_NOTE: &str =
    "the file defines XML entities, which are not expanded; references to them stay as typed";
