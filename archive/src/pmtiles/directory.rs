//! Directories, which say where each tile's bytes are.

use std::io;

use super::{FRONT_BYTES, HEADER_BYTES};
use crate::ArchiveError;
use crate::compression::gzip;

/// Entries in a leaf, unless the root would then be too large.
const LEAF_ENTRIES: usize = 4096;

/// `run` equal tiles with consecutive ids or, if `run` is 0, a leaf directory.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Entry {
    pub(super) id: u64,
    pub(super) offset: u64,
    pub(super) len: u32,
    pub(super) run: u32,
}

impl Entry {
    pub(super) fn end(&self) -> u64 {
        self.offset.saturating_add(self.len.into())
    }
}

/// The compressed root and leaf directories of sorted entries.
pub(super) fn build(entries: &[Entry]) -> io::Result<(Vec<u8>, Vec<u8>)> {
    let fits = |root: &[u8]| HEADER_BYTES + root.len() <= FRONT_BYTES;
    if entries.len() <= 4 * LEAF_ENTRIES {
        let root = encode(entries)?;
        if fits(&root) {
            return Ok((root, Vec::new()));
        }
    }
    let mut per_leaf = LEAF_ENTRIES.max(entries.len() / LEAF_ENTRIES);
    loop {
        let (mut pointers, mut leaves) = (Vec::new(), Vec::new());
        for chunk in entries.chunks(per_leaf) {
            let (leaf, offset) = (encode(chunk)?, leaves.len() as u64);
            pointers.push(Entry { id: chunk[0].id, offset, len: leaf.len() as u32, run: 0 });
            leaves.extend(leaf);
        }
        let root = encode(&pointers)?;
        if fits(&root) {
            return Ok((root, leaves));
        }
        per_leaf *= 2;
    }
}

fn encode(entries: &[Entry]) -> io::Result<Vec<u8>> {
    let pairs = || std::iter::once(None).chain(entries.iter().map(Some)).zip(entries);
    let steps = pairs().map(|(before, entry)| entry.id - before.map_or(0, |before| before.id));
    let offsets = pairs().map(|(before, entry)| match before {
        Some(before) if before.end() == entry.offset => 0,
        _ => entry.offset + 1,
    });
    let numbers = std::iter::once(entries.len() as u64)
        .chain(steps)
        .chain(entries.iter().map(|entry| entry.run.into()))
        .chain(entries.iter().map(|entry| entry.len.into()))
        .chain(offsets);
    let mut bytes = Vec::new();
    for mut number in numbers {
        while number >= 0x80 {
            bytes.push(number as u8 | 0x80);
            number >>= 7;
        }
        bytes.push(number as u8);
    }
    gzip(&bytes)
}

/// Parses a decompressed directory.
pub(super) fn decode(bytes: &[u8]) -> Result<Vec<Entry>, ArchiveError> {
    try_decode(bytes).ok_or_else(|| ArchiveError::damaged("a directory is malformed"))
}

fn try_decode(bytes: &[u8]) -> Option<Vec<Entry>> {
    let mut rest = bytes.iter();
    let mut next = || {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let byte = rest.next()?;
            number |= u64::from(byte & 0x7f) << shift;
            if *byte < 0x80 {
                return Some(number);
            }
        }
        None
    };
    // An entry takes at least four bytes.
    let count = next().filter(|&count| count <= bytes.len() as u64 / 4)?;
    let (mut entries, mut id) = (vec![Entry::default(); count as usize], 0_u64);
    for entry in &mut entries {
        id = id.checked_add(next()?)?;
        entry.id = id;
    }
    for entry in &mut entries {
        entry.run = next()?.try_into().ok()?;
    }
    for entry in &mut entries {
        entry.len = next()?.try_into().ok()?;
    }
    let mut end = None;
    for entry in &mut entries {
        entry.offset = next()?.checked_sub(1).or(end)?;
        end = Some(entry.end());
    }
    Some(entries)
}
