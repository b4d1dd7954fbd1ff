//! Writes XML and HTML, in which whatever is given as text stays text.

use std::fmt::{Display, Write};

use quick_xml::escape::escape;

type Attributes<'a> = &'a [(&'a str, &'a str)];

pub(in crate::routes) struct Markup(String);

impl Markup {
    pub(in crate::routes) fn xml() -> Self {
        Self("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n".into())
    }

    /// An XML document whose `root` element is defined by the DTD at a URL.
    pub(in crate::routes) fn xml_with_dtd(root: &str, url: &str) -> Self {
        Self(format!("{}<!DOCTYPE {root} SYSTEM \"{url}\">\n", Self::xml().0))
    }

    pub(in crate::routes) fn html() -> Self {
        Self("<!DOCTYPE html>\n".into())
    }

    pub(in crate::routes) fn element(&mut self, name: &str, content: impl FnOnce(&mut Self)) {
        self.element_with(name, &[], content);
    }

    pub(in crate::routes) fn element_with(
        &mut self,
        name: &str,
        attributes: Attributes<'_>,
        content: impl FnOnce(&mut Self),
    ) {
        self.start(name, attributes, ">");
        content(self);
        writeln!(self.0, "</{name}>").ok();
    }

    pub(in crate::routes) fn empty(&mut self, name: &str, attributes: Attributes<'_>) {
        self.start(name, attributes, "/>\n");
    }

    pub(in crate::routes) fn text(&mut self, name: &str, text: impl Display) {
        self.text_with(name, &[], text);
    }

    pub(in crate::routes) fn text_with(
        &mut self,
        name: &str,
        attributes: Attributes<'_>,
        text: impl Display,
    ) {
        self.start(name, attributes, ">");
        write!(self.0, "{}</{name}>", escaped(&text.to_string())).ok();
    }

    pub(in crate::routes) fn finish(self) -> String {
        self.0
    }

    fn start(&mut self, name: &str, attributes: Attributes<'_>, end: &str) {
        write!(self.0, "<{name}").ok();
        for (key, value) in attributes {
            write!(self.0, " {key}=\"{}\"", escaped(value)).ok();
        }
        self.0.push_str(end);
    }
}

/// XML 1.0 has no way to write most control characters, not even as references.
fn escaped(text: &str) -> String {
    let is_forbidden = |letter: char| {
        matches!(letter, '\0'..='\u{1f}' | '\u{fffe}' | '\u{ffff}')
            && !matches!(letter, '\t' | '\n' | '\r')
    };
    escape(text).replace(is_forbidden, "\u{fffd}")
}
