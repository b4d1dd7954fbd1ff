//! Reading a flatbuffer's tables with every offset checked, and no generated code.

use super::binary::{Cursor, cut_short};
use crate::error::Result;

#[derive(Clone, Copy)]
pub(super) struct FlatTable<'a> {
    buffer: &'a [u8],
    start: usize,
    /// The vtable: each field's offset from `start` as a 16-bit number, or zero if it is absent.
    slots: &'a [[u8; 2]],
}

impl<'a> FlatTable<'a> {
    pub(super) fn root(buffer: &'a [u8]) -> Result<Self> {
        Self::pointed_at(buffer, 0)
    }

    fn pointed_at(buffer: &'a [u8], pointer: usize) -> Result<Self> {
        let start = follow(buffer, pointer)?;
        let back = i32::from_le_bytes(Cursor::at(buffer, start)?.array()?);
        let vtable = start.checked_sub_signed(back as isize).ok_or_else(cut_short)?;
        let mut vtable = Cursor::at(buffer, vtable)?;
        let length = vtable.u16()?;
        vtable.u16()?;
        Ok(Self { buffer, start, slots: vtable.take(length.saturating_sub(4))?.as_chunks().0 })
    }

    fn position(&self, slot: u16) -> Option<usize> {
        let offset = u16::from_le_bytes(*self.slots.get(usize::from(slot))?);
        (offset != 0).then(|| self.start + usize::from(offset))
    }

    pub(super) fn scalar<const N: usize>(&self, slot: u16) -> Result<Option<[u8; N]>> {
        self.position(slot).map(|position| Cursor::at(self.buffer, position)?.array()).transpose()
    }

    pub(super) fn byte(&self, slot: u16) -> Result<u8> {
        Ok(self.scalar(slot)?.map_or(0, u8::from_le_bytes))
    }

    pub(super) fn table(&self, slot: u16) -> Result<Option<Self>> {
        self.position(slot).map(|pointer| Self::pointed_at(self.buffer, pointer)).transpose()
    }

    /// The bytes of a vector with items of `size` bytes. An absent vector is empty.
    pub(super) fn vector(&self, slot: u16, size: usize) -> Result<&'a [u8]> {
        self.located_vector(slot, size).map(|(_, bytes)| bytes)
    }

    pub(super) fn text(&self, slot: u16) -> Result<Option<String>> {
        let bytes = self.vector(slot, 1)?;
        Ok((!bytes.is_empty()).then(|| String::from_utf8_lossy(bytes).into_owned()))
    }

    pub(super) fn tables(
        &self,
        slot: u16,
    ) -> Result<impl ExactSizeIterator<Item = Result<Self>> + use<'a>> {
        let (buffer, (first, pointers)) = (self.buffer, self.located_vector(slot, 4)?);
        Ok((0..pointers.len() / 4).map(move |index| Self::pointed_at(buffer, first + 4 * index)))
    }

    fn located_vector(&self, slot: u16, size: usize) -> Result<(usize, &'a [u8])> {
        let Some(pointer) = self.position(slot) else { return Ok((0, &[])) };
        let start = follow(self.buffer, pointer)?;
        let mut cursor = Cursor::at(self.buffer, start)?;
        let count = cursor.u32()?;
        Ok((start + 4, cursor.items(count, size)?))
    }
}

fn follow(buffer: &[u8], pointer: usize) -> Result<usize> {
    Ok(pointer.saturating_add(Cursor::at(buffer, pointer)?.u32()?))
}
