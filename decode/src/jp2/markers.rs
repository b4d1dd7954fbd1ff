//! Reads the marker segments of a codestream's main header and tile-part headers (T.800, annex A).

use std::collections::BTreeMap;

use super::reader::Cursor;
use super::rect::Rect;
use super::{damaged, unsupported};
use crate::DecodeError;

pub(super) const SOC: u16 = 0xff4f;
const SIZ: u16 = 0xff51;
pub(super) const COD: u16 = 0xff52;
pub(super) const COC: u16 = 0xff53;
const TLM: u16 = 0xff55;
const PLT: u16 = 0xff58;
pub(super) const QCD: u16 = 0xff5c;
const QCC: u16 = 0xff5d;
pub(super) const SOT: u16 = 0xff90;
pub(super) const SOP: u16 = 0xff91;
pub(super) const EPH: u16 = 0xff92;
pub(super) const SOD: u16 = 0xff93;

pub(super) const HTJ2K: &str = "high-throughput coding (HTJ2K)";
pub(super) const EXTENSIONS: &str = "the extensions of part 2 (JPX)";
const MAX_TILES: usize = 65_535;

/// The SIZ segment: where the image and its tiles lie on the reference grid.
#[derive(Debug)]
pub(super) struct Layout {
    pub(super) image: Rect,
    tile_origin: (u64, u64),
    pub(super) tile_size: (u64, u64),
    /// Never empty.
    pub(super) components: Vec<Component>,
}

/// A component, which is read as one band.
#[derive(Clone, Copy, Debug)]
pub(super) struct Component {
    pub(super) bits: u32,
    pub(super) is_signed: bool,
    /// 1 if it has every second sample in both directions, and otherwise 0.
    pub(super) halvings: u8,
}

impl Layout {
    /// Reads the start of a codestream.
    pub(super) fn read(cursor: &mut Cursor<'_>) -> Result<Self, DecodeError> {
        if !(cursor.take_marker(SOC)? && cursor.take_marker(SIZ)?) {
            return Err(damaged("its codestream does not start with SOC and SIZ markers"));
        }
        let (len, capabilities) = (cursor.number(2)?, cursor.number(2)?);
        if capabilities & 0x4000 != 0 {
            return Err(unsupported(HTJ2K));
        }
        let mut pair = || Ok::<_, DecodeError>((cursor.number(4)?, cursor.number(4)?));
        let ((x1, y1), (x0, y0), tile_size, tile_origin) = (pair()?, pair()?, pair()?, pair()?);
        let (image, count) = (Rect { x0, y0, x1, y1 }, cursor.number(2)?);
        let first_tile = Rect::cell((0, 0), tile_size).moved(tile_origin);
        let starts_in_first_tile = (first_tile.x0..first_tile.x1).contains(&x0)
            && (first_tile.y0..first_tile.y1).contains(&y0);
        if image.is_empty() || !starts_in_first_tile || count == 0 || len != 38 + 3 * count {
            return Err(damaged("the sizes in its SIZ segment contradict each other"));
        }
        let components = read_components(&cursor.bytes(3 * count)?)?;
        let layout = Self { image, tile_origin, tile_size, components };
        if layout.tile_count() > MAX_TILES {
            return Err(damaged(format_args!("it claims {} tiles", layout.tile_count())));
        }
        Ok(layout)
    }

    /// The columns and rows of the tiles that a part of the image touches.
    fn tile_cells(&self, Rect { x0, y0, x1, y1 }: Rect) -> Rect {
        let (x, y) = self.tile_origin;
        Rect { x0: x0 - x, y0: y0 - y, x1: x1 - x, y1: y1 - y }.cells(self.tile_size)
    }

    pub(super) fn tile_count(&self) -> usize {
        self.tile_cells(self.image).area()
    }

    /// The part of the image that a tile holds.
    pub(super) fn tile(&self, index: usize) -> Rect {
        let across = self.tile_cells(self.image).width();
        let position = ((index % across) as u64, (index / across) as u64);
        Rect::cell(position, self.tile_size).moved(self.tile_origin).intersection(self.image)
    }

    /// The tiles that have pixels in a non-empty window of a level.
    pub(super) fn tiles_in(&self, level: u8, window: Rect) -> impl Iterator<Item = usize> {
        let [x0, y0, x1, y1] =
            [window.x0, window.y0, window.x1 - 1, window.y1 - 1].map(|at| at << level);
        let cells = self.tile_cells(Rect { x0, y0, x1: x1 + 1, y1: y1 + 1 });
        let across = self.tile_cells(self.image).x1;
        let tiles = cells.positions().map(move |(column, row)| (row * across + column) as usize);
        tiles.filter(move |&tile| !self.tile(tile).reduced(level).is_empty())
    }

    /// Whether the second and third components are chroma at half resolution.
    pub(super) fn is_420(&self) -> bool {
        self.components.iter().any(|component| component.halvings > 0)
    }
}

fn read_components(bytes: &[u8]) -> Result<Vec<Component>, DecodeError> {
    let entries = bytes.as_chunks::<3>().0;
    let is_whole = |entry: &[u8; 3]| entry[1..] == [1, 1];
    let is_420 = matches!(
        entries,
        [[7, 1, 1], [7, 2, 2], [7, 2, 2]] | [[7, 1, 1], [7, 2, 2], [7, 2, 2], [_, 1, 1]]
    );
    if !is_420 && !entries.iter().all(is_whole) {
        return Err(unsupported("subsampled components, other than 8-bit YCbCr 4:2:0"));
    }
    let component = |&[depth, step, _]: &[u8; 3]| Component {
        bits: u32::from(depth & 0x7f) + 1,
        is_signed: depth >= 0x80,
        halvings: step - 1,
    };
    Ok(entries.iter().map(component).collect())
}

/// The segments of a header that decoding uses.
#[derive(Default)]
pub(super) struct Segments {
    /// COD, COC, QCD and QCC, by marker and component. So each default precedes its exceptions.
    pub(super) coding: BTreeMap<(u16, usize), Vec<u8>>,
    /// TLM segments in the main header, or PLT segments in a tile-part's, by their index.
    pub(super) lengths: Vec<(u8, Vec<u8>)>,
}

impl Segments {
    /// Reads up to and including the marker `last`: [`SOT`] or [`SOD`].
    pub(super) fn read(
        cursor: &mut Cursor<'_>,
        last: u16,
        layout: &Layout,
    ) -> Result<Self, DecodeError> {
        let (mut segments, lengths) = (Self::default(), if last == SOT { TLM } else { PLT });
        while !cursor.take_marker(last)? {
            let (at, marker) = (cursor.position(), cursor.number(2)? as u16);
            // These markers are reserved, and have no segment.
            if (0xff30..0xff40).contains(&marker) {
                continue;
            }
            let len = cursor.number(2)?;
            if marker < 0xff00 || len < 3 {
                return Err(damaged(format_args!("there is no marker segment at byte {at}")));
            }
            match marker {
                COD | QCD => drop(segments.coding.insert((marker, 0), cursor.bytes(len - 2)?)),
                COC | QCC => {
                    let size = if layout.components.len() > 256 { 2 } else { 1 };
                    let component = cursor.number(size)? as usize;
                    let content = cursor.bytes((len - 2).saturating_sub(size as u64))?;
                    segments.coding.insert((marker, component), content);
                }
                _ if marker == lengths => {
                    segments.lengths.push((cursor.byte()?, cursor.bytes(len - 3)?));
                }
                0xff5e => return Err(unsupported("a region of interest (RGN marker)")),
                0xff5f => return Err(unsupported("progression order changes (POC marker)")),
                0xff60 | 0xff61 => {
                    return Err(unsupported("packed packet headers (PPM or PPT marker)"));
                }
                0xff70..=0xff79 => return Err(unsupported(EXTENSIONS)),
                _ => _ = cursor.skip(len - 2)?,
            }
        }
        // The index has one byte, so writers of more segments let it wrap, and keep them in order.
        if segments.lengths.len() <= 256 {
            segments.lengths.sort_by_key(|(index, _)| *index);
        }
        Ok(segments)
    }
}
