//! Parses untrusted XML. The parser recurses on elements and compares attributes in pairs, so both
//! are limited first.

use roxmltree::Document;

const MAX_DEPTH: usize = 64;
const MAX_ATTRIBUTES: usize = 256;

/// Parses `text`. `None` if it is not XML, or exceeds limits that GDAL's XML never reaches.
pub(crate) fn parse(text: &str) -> Option<Document<'_>> {
    check_limits(text)?;
    Document::parse(text).ok()
}

fn check_limits(mut rest: &str) -> Option<()> {
    let mut depth = 0_usize;
    while let Some((_, tag)) = rest.split_once('<') {
        let opaque = [("!--", "-->"), ("![CDATA[", "]]>"), ("?", "?>")];
        let opaque = opaque.iter().find_map(|(start, end)| Some((tag.strip_prefix(start)?, end)));
        if let Some((inside, end)) = opaque {
            rest = inside.split_once(end)?.1;
            continue;
        }
        let end = end_of_tag(tag)?;
        if tag.starts_with('/') {
            depth = depth.checked_sub(1)?;
        } else if !tag[..end].ends_with('/') {
            depth = Some(depth + 1).filter(|&depth| depth <= MAX_DEPTH)?;
        }
        rest = &tag[end..];
    }
    Some(())
}

/// The offset of the first `>` outside quotes.
fn end_of_tag(tag: &str) -> Option<usize> {
    let mut at = 0;
    for _ in 0..=MAX_ATTRIBUTES {
        at += tag[at..].find(['>', '"', '\''])?;
        match char::from(tag.as_bytes()[at]) {
            '>' => return Some(at),
            quote => at += tag[at + 1..].find(quote)? + 2,
        }
    }
    None
}
