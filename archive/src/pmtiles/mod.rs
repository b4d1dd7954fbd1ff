//! `PMTiles`, version 3.

mod cluster;
mod data;
mod directory;
mod read;
mod write;

use std::ops::Range;

pub(crate) use self::read::PmReader;
pub(crate) use self::write::PmWriter;
use crate::ArchiveError;

pub(crate) const MAGIC: &[u8; 7] = b"PMTiles";
const VERSION: u8 = 3;
const HEADER_BYTES: usize = 127;
/// The header and the root directory lie within this many bytes. Tilery's tile data starts there.
const FRONT_BYTES: usize = 16384;
/// Tile types, indexed by their code in the header.
const FORMATS: [&str; 7] = ["", "mvt", "png", "jpg", "webp", "AVIF", "MapLibre Tiles"];
/// The header stores degrees multiplied by this.
const DEGREE: f64 = 1e7;

#[derive(Debug)]
struct Header {
    root: Range<u64>,
    metadata: Range<u64>,
    leaves: Range<u64>,
    data: Range<u64>,
    /// The numbers of addressed tiles, tile entries and distinct tiles.
    counts: [u64; 3],
    is_clustered: bool,
    /// The compression of directories and metadata, and that of tiles.
    compression: [u8; 2],
    format: u8,
    zooms: [u8; 2],
    bounds: [f64; 4],
    centre: [f64; 2],
}

impl Header {
    fn to_bytes(&self) -> Vec<u8> {
        let degrees = |value: &f64| ((value * DEGREE).round() as i32).to_le_bytes();
        let sections = [&self.root, &self.metadata, &self.leaves, &self.data];
        let sections =
            sections.into_iter().flat_map(|section| [section.start, section.end - section.start]);
        let mut bytes = [&MAGIC[..], &[VERSION]].concat();
        bytes.extend(sections.chain(self.counts).flat_map(u64::to_le_bytes));
        bytes.push(self.is_clustered.into());
        bytes.extend(self.compression);
        bytes.push(self.format);
        bytes.extend(self.zooms);
        bytes.extend(self.bounds.iter().flat_map(degrees));
        bytes.push(self.zooms[0]);
        bytes.extend(self.centre.iter().flat_map(degrees));
        bytes
    }

    /// Parses a header. Every section must lie within the file's `size`.
    fn read(bytes: &[u8; HEADER_BYTES], size: u64) -> Result<Self, ArchiveError> {
        if bytes[7] != VERSION {
            return Err(ArchiveError::Unusable(format!(
                "it is PMTiles version {}, and version {VERSION} is read; `pmtiles convert` upgrades it",
                bytes[7]
            )));
        }
        let number = |at: usize| u64::from_le_bytes(std::array::from_fn(|byte| bytes[at + byte]));
        let degrees = |at: usize| {
            f64::from(i32::from_le_bytes(std::array::from_fn(|byte| bytes[at + byte]))) / DEGREE
        };
        let section = |at: usize| match (number(at), number(at + 8)) {
            (_, 0) => Ok(0..0),
            (start, len) if start.saturating_add(len) <= size => Ok(start..start + len),
            _ => Err(ArchiveError::damaged(format_args!(
                "its header names bytes beyond its {size}; it may be cut short"
            ))),
        };
        Ok(Self {
            root: section(8)?,
            metadata: section(24)?,
            leaves: section(40)?,
            data: section(56)?,
            counts: [72, 80, 88].map(number),
            is_clustered: bytes[96] == 1,
            compression: [bytes[97], bytes[98]],
            format: bytes[99],
            zooms: [bytes[100], bytes[101]],
            bounds: [102, 106, 110, 114].map(degrees),
            centre: [119, 123].map(degrees),
        })
    }
}
