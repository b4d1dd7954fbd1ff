//! Reads the boxes of the JP2 container (T.800, annex I) that Tilery uses.

use std::ops::Range;

use super::markers::SOC;
use super::reader::{Cursor, Reader};
use super::{damaged, unsupported};
use crate::DecodeError;

const GEOJP2_UUID: [u8; 16] = 0xb14b_f8bd_083d_4b43_a5ae_8cd7_d5a6_ce03_u128.to_be_bytes();
const GML_LABEL: &[u8] = b"gml.root-instance";
/// GMLJP2 nests two deep.
const MAX_DEPTH: u32 = 4;
/// Each box of a remote file may cost a request.
const MAX_BOXES: usize = 1024;
const MAX_CONTENT_BYTES: u64 = 16 << 20;
const MAX_GEOTIFFS: usize = 2;

/// The contents of a file's boxes. Of each kind the first counts.
#[derive(Default)]
pub(super) struct Boxes {
    pub(super) codestream: Option<Range<u64>>,
    /// The start of `colr`: the colour space.
    pub(super) colour: Option<Vec<u8>>,
    /// `pclr`.
    pub(super) palette: Option<Vec<u8>>,
    /// `cdef`: which component is which colour, or alpha.
    pub(super) channels: Option<Vec<u8>>,
    /// The TIFFs of `GeoJP2`. Some writers add a second, better one.
    pub(super) geotiffs: Vec<Vec<u8>>,
    /// The root document of GMLJP2.
    pub(super) gml: Option<Vec<u8>>,
    count: usize,
}

impl Boxes {
    /// A raw codestream is read as a file that has no other box.
    pub(super) fn read(reader: &Reader<'_>, size: u64) -> Result<Self, DecodeError> {
        let mut boxes = Self::default();
        if reader.cursor(0..size).take_marker(SOC)? {
            boxes.codestream = Some(0..size);
        } else {
            boxes.read_list(reader, 0..size, 0)?;
        }
        Ok(boxes)
    }

    fn read_list(
        &mut self,
        reader: &Reader<'_>,
        range: Range<u64>,
        depth: u32,
    ) -> Result<(), DecodeError> {
        let (mut list, mut is_gml) = (reader.cursor(range), false);
        while list.left() >= 8 && self.count < MAX_BOXES {
            self.count += 1;
            let (kind, range) = match next_box(&mut list) {
                // Padding or other bytes after the image do not harm it.
                Err(DecodeError::Damaged(_) | DecodeError::Truncated(_))
                    if self.codestream.is_some() =>
                {
                    break;
                }
                next => next?,
            };
            let mut content = reader.cursor(range.clone());
            let mut read = |max_len: u64| content.bytes(content.left().min(max_len));
            match &kind {
                b"jp2c" if depth == 0 && self.codestream.is_none() => self.codestream = Some(range),
                b"ftbl" if self.codestream.is_none() => {
                    return Err(unsupported("a codestream in fragments (JPX)"));
                }
                b"jp2h" | b"asoc" if depth < MAX_DEPTH => {
                    self.read_list(reader, range, depth + 1)?;
                }
                b"colr" if self.colour.is_none() => self.colour = Some(read(32)?),
                b"pclr" if self.palette.is_none() => self.palette = Some(read(MAX_CONTENT_BYTES)?),
                b"cdef" if self.channels.is_none() => {
                    self.channels = Some(read(MAX_CONTENT_BYTES)?);
                }
                b"uuid" if self.geotiffs.len() < MAX_GEOTIFFS && read(16)? == GEOJP2_UUID => {
                    self.geotiffs.push(read(MAX_CONTENT_BYTES)?);
                }
                b"lbl " => is_gml = read(64)?.starts_with(GML_LABEL),
                b"xml " if is_gml && self.gml.is_none() => {
                    self.gml = Some(read(MAX_CONTENT_BYTES)?);
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// Passes over a box, and returns its type and the range of its content.
fn next_box(list: &mut Cursor<'_>) -> Result<([u8; 4], Range<u64>), DecodeError> {
    let (start, len) = (list.position(), list.number(4)?);
    let kind = (list.number(4)? as u32).to_be_bytes();
    let content = match len {
        0 => Some(list.left()),
        1 => list.number(8)?.checked_sub(16),
        _ => len.checked_sub(8),
    };
    let content =
        content.ok_or_else(|| damaged(format_args!("there is no box at byte {start}")))?;
    Ok((kind, list.skip(content)?))
}
