//! Reads directories and the bytes of their tags, in memory that the file's size bounds.
//!
//! The `tiff` crate reserves room for the counts that a file claims, so it is not used.

use std::io::{BufReader, Read, Seek};

use crate::codec::ByteOrder;
use crate::source::Reader;
use crate::{DecodeError, Source};

const READ_AHEAD: usize = 16 << 10;
/// Tags may share their bytes, so all that are read are held to this many times the file's size.
const TAG_BYTES_PER_BYTE: u64 = 4;
const SPARE_TAG_BYTES: u64 = 1 << 20;

/// A tag, and where its values are.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub(super) tag: u16,
    pub(super) kind: u16,
    pub(super) count: u64,
    /// The values if they fit, or else their offset.
    field: [u8; 8],
}

pub(super) struct Directory {
    pub(super) entries: Vec<Entry>,
    /// The offset of the next directory; zero after the last.
    pub(super) next: u64,
}

pub(super) struct Structure {
    reader: BufReader<Box<dyn Reader>>,
    size: u64,
    pub(super) byte_order: ByteOrder,
    /// Bytes in a count or an offset: 4, or 8 in BigTIFF.
    word: usize,
    pub(super) first: u64,
    bytes_left: u64,
}

impl Entry {
    /// The bytes of one value, unless the type is unknown.
    pub(super) fn value_size(self) -> Option<usize> {
        match self.kind {
            1 | 2 | 6 | 7 => Some(1),
            3 | 8 => Some(2),
            4 | 9 | 11 | 13 => Some(4),
            5 | 10 | 12 | 16..=18 => Some(8),
            _ => None,
        }
    }
}

impl Structure {
    pub(super) fn open(source: &Source) -> Result<Self, DecodeError> {
        let (mut reader, mut start) =
            (BufReader::with_capacity(READ_AHEAD, source.open()?), vec![]);
        reader.by_ref().take(8).read_to_end(&mut start)?;
        let (byte_order, word) = match start[..] {
            [b'I', b'I', 42, 0, ..] => (ByteOrder::Little, 4),
            [b'I', b'I', 43, 0, ..] => (ByteOrder::Little, 8),
            [b'M', b'M', 0, 42, ..] => (ByteOrder::Big, 4),
            [b'M', b'M', 0, 43, ..] => (ByteOrder::Big, 8),
            _ => return Err(DecodeError::UnknownFormat(crate::describe_signature(&start))),
        };
        let size = source.size();
        let bytes_left = size.saturating_mul(TAG_BYTES_PER_BYTE).saturating_add(SPARE_TAG_BYTES);
        let mut structure = Self { reader, size, byte_order, word, first: 0, bytes_left };
        let first = structure.read(word as u64, word as u64)?;
        structure.first = structure.number(&first);
        Ok(structure)
    }

    pub(super) fn directory(&mut self, offset: u64) -> Result<Directory, DecodeError> {
        let (word, count_size) = (self.word, if self.word == 8 { 8 } else { 2 });
        let count = self.read(offset, count_size)?;
        let (count, entry_size) = (self.number(&count), 4 + 2 * word);
        if !(1..=u16::MAX.into()).contains(&count) {
            return Err(DecodeError::Damaged(format!("a TIFF directory claims {count} tags")));
        }
        let bytes = self.read(offset + count_size, count * entry_size as u64 + word as u64)?;
        self.spend(bytes.len() as u64)?;
        let (entries, next) = bytes.split_at(bytes.len() - word);
        let entry = |bytes: &[u8]| {
            let mut field = [0; 8];
            field[..word].copy_from_slice(&bytes[4 + word..]);
            let [tag, kind, count] = [0..2, 2..4, 4..4 + word].map(|at| self.number(&bytes[at]));
            Entry { tag: tag as u16, kind: kind as u16, count, field }
        };
        let known = entries.chunks_exact(entry_size).map(entry);
        let entries = known.filter(|entry| entry.value_size().is_some()).collect();
        Ok(Directory { entries, next: self.number(next) })
    }

    /// A tag's values as they are stored. Each will be kept in `kept_size` bytes.
    pub(super) fn values(&mut self, entry: Entry, kept_size: u64) -> Result<Vec<u8>, DecodeError> {
        let len = entry.count.saturating_mul(entry.value_size().unwrap_or(1) as u64);
        if len <= self.word as u64 {
            return Ok(entry.field[..len as usize].to_vec());
        } else if len > self.size {
            let (tag, size) = (entry.tag, self.size);
            return Err(DecodeError::Truncated(format!(
                "tag {tag} claims {len} bytes of a file of {size}"
            )));
        }
        self.spend(len.max(entry.count * kept_size))?;
        self.read(self.number(&entry.field[..self.word]), len)
    }

    pub(super) fn number(&self, bytes: &[u8]) -> u64 {
        let add = |word: u64, &byte: &u8| word << 8 | u64::from(byte);
        match self.byte_order {
            ByteOrder::Big => bytes.iter().fold(0, add),
            ByteOrder::Little => bytes.iter().rfold(0, add),
        }
    }

    fn spend(&mut self, bytes: u64) -> Result<(), DecodeError> {
        let shared =
            || DecodeError::Damaged("its tags claim the same bytes many times over".into());
        self.bytes_left = self.bytes_left.checked_sub(bytes).ok_or_else(shared)?;
        Ok(())
    }

    fn read(&mut self, offset: u64, len: u64) -> Result<Vec<u8>, DecodeError> {
        if offset.saturating_add(len) > self.size {
            return Err(DecodeError::Truncated("a directory or a tag lies past its end".into()));
        }
        // A relative step keeps what was read ahead.
        let position = self.reader.stream_position()?;
        self.reader.seek_relative(offset as i64 - position as i64)?;
        // A remote file's size is itself a claim, so this grows only as bytes arrive.
        let mut bytes = Vec::with_capacity(READ_AHEAD.min(len as usize));
        self.reader.by_ref().take(len).read_to_end(&mut bytes)?;
        if bytes.len() as u64 == len { Ok(bytes) } else { Err(DecodeError::Changed) }
    }
}
