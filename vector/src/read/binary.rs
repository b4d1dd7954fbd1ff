//! Reads numbers from a byte slice, with every length checked.

use crate::error::{Result, invalid};
use crate::{Point, VectorError};

/// The bytes not yet read. Numbers are little-endian.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    pub(super) fn at(bytes: &'a [u8], offset: usize) -> Result<Self> {
        bytes.get(offset..).map(Self).ok_or_else(cut_short)
    }

    pub(super) fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        self.0.split_off(..length).ok_or_else(cut_short)
    }

    /// The bytes of `count` items.
    pub(super) fn items(&mut self, count: usize, size: usize) -> Result<&'a [u8]> {
        self.take(count.saturating_mul(size))
    }

    pub(super) fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (first, rest) = self.0.split_first_chunk().ok_or_else(cut_short)?;
        self.0 = rest;
        Ok(*first)
    }

    pub(super) fn u8(&mut self) -> Result<u8> {
        self.array().map(u8::from_le_bytes)
    }

    pub(super) fn u16(&mut self) -> Result<usize> {
        self.array().map(|bytes| u16::from_le_bytes(bytes).into())
    }

    pub(super) fn u32(&mut self) -> Result<usize> {
        self.array().map(|bytes| u32::from_le_bytes(bytes) as usize)
    }
}

pub(super) fn cut_short() -> VectorError {
    invalid!("the data ends before it should; the file is cut short or damaged")
}

/// A point as two little-endian doubles.
pub(super) type PointBytes = [u8; 16];

pub(super) fn points(raw: &[PointBytes]) -> impl ExactSizeIterator<Item = Point> {
    raw.iter().map(|bytes| {
        let both = u128::from_le_bytes(*bytes);
        [f64::from_bits(both as u64), f64::from_bits((both >> 64) as u64)]
    })
}

/// Little-endian 32-bit counts or offsets.
pub(super) fn counts(bytes: &[u8]) -> impl Iterator<Item = usize> + Clone {
    bytes.as_chunks().0.iter().map(|bytes| u32::from_le_bytes(*bytes) as usize)
}
