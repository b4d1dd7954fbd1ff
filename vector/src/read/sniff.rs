//! Detects a vector format from a file's first bytes.

use tilery_config::{Encoding, decode_text};

use super::{gzip, kml, xml};
use crate::VectorError;
use crate::error::{Result, invalid};

/// How much of a file is looked at.
pub(super) const HEAD_BYTES: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Format {
    FlatGeobuf,
    GeoPackage,
    Gzip,
    Json,
    Parquet,
    Shapefile,
    /// Any other text, which may be CSV.
    Text,
    /// KML or GPX, or XML whose first element comes late.
    Xml,
    Zip,
}

impl Format {
    /// Whether the format holds other files.
    pub(super) fn is_container(self) -> bool {
        matches!(self, Self::Gzip | Self::Zip)
    }
}

pub(super) fn format(bytes: &[u8], encoding: Option<Encoding>) -> Result<Format> {
    let head = &bytes[..bytes.len().min(HEAD_BYTES)];
    let packed = |name| Err(invalid!("found {name}; unpack it, or send a zip"));
    match head {
        [b'f', b'g', b'b', _, b'f', b'g', b'b', ..] => Ok(Format::FlatGeobuf),
        [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Ok(Format::Zip),
        [b'P', b'A', b'R', b'1', ..] => Ok(Format::Parquet),
        [0, 0, 0x27, 0x0a, ..] => Ok(Format::Shapefile),
        _ if head.starts_with(b"SQLite format 3\0") => Ok(Format::GeoPackage),
        _ if head.starts_with(&gzip::SIGNATURE) => Ok(Format::Gzip),
        _ if head.get(257..262) == Some(b"ustar") && head.contains(&0) => packed("a tar archive"),
        [b'7', b'z', 0xbc, 0xaf, ..] => packed("a 7z archive"),
        [b'R', b'a', b'r', b'!', 0x1a, ..] => packed("a RAR archive"),
        [0xd0, 0xcf, 0x11, 0xe0, ..] => Err(spreadsheet()),
        _ if head.starts_with(b"ARROW1\0") => Err(unread("an Arrow file")),
        [3, _, 1..=12, 1..=31, ..] => {
            Err(invalid!("found a Shapefile's .dbf; send the .shp, .dbf and .prj in one zip"))
        }
        _ => match decode_text(head, encoding).content {
            text if head.len() < HEAD_BYTES && text.trim().is_empty() => {
                Err(invalid!("the file is empty"))
            }
            text => text_format(&text),
        },
    }
}

/// The error for a vector format that has no reader.
pub(super) fn unread(name: &str) -> VectorError {
    invalid!(
        "found {name}, which is not read; convert it to GeoJSON, FlatGeobuf or a GeoPackage, \
         for example with ogr2ogr"
    )
}

pub(super) fn spreadsheet() -> VectorError {
    invalid!("found a spreadsheet or another office document; save the sheet as CSV")
}

/// Text may have a stray control character, but not where other formats have their signature.
fn is_binary(head: &str) -> bool {
    const SIGNATURE_LENGTH: usize = 8;
    /// Random bytes have one control character in ten.
    const BYTES_PER_STRAY: usize = 20;
    let is_control = |byte: &u8| *byte < b' ' && !matches!(byte, b'\t'..=b'\r' | 0x1a | 0x1e);
    head.bytes().take(SIGNATURE_LENGTH).any(|byte| is_control(&byte))
        || head.bytes().filter(is_control).count() > head.len() / BYTES_PER_STRAY
}

fn text_format(head: &str) -> Result<Format> {
    if is_binary(head) {
        return Err(VectorError::Unrecognised);
    }
    let start = head.trim_start_matches(|c: char| c.is_whitespace() || c == '\x1e');
    let in_array = start.strip_prefix('[').unwrap_or(start).trim_start();
    if in_array.starts_with('{') {
        Ok(Format::Json)
    } else if !start.starts_with('<') {
        Ok(Format::Text)
    } else {
        xml_format(start)
    }
}

/// Accepts XML that is KML or GPX, or may still turn out to be.
fn xml_format(head: &str) -> Result<Format> {
    match xml::root_name(head).as_deref() {
        Some(root) if root == "gpx" || kml::ROOTS.contains(&root) => Ok(Format::Xml),
        Some("osm") => Err(unread("OSM XML")),
        _ if head.contains("opengis.net/gml") => Err(unread("GML")),
        None if ["<?xml", "<!", "<kml", "<gpx"].iter().any(|start| head.starts_with(start)) => {
            Ok(Format::Xml)
        }
        _ => Err(VectorError::Unrecognised),
    }
}
