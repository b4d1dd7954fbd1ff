//! HDF5's types, and the values of attributes.

use hdf5_reader::{ByteOrder, Datatype, RawAttribute, StringPadding, StringSize, VarLenKind};
use serde_json::Value;
use tilery_decode::DecodeError;

use super::File;
use crate::cube::MetadataBudget;
use crate::library::guarded;
use crate::memory::text_of;
use crate::number::NumberType;
use crate::{Attribute, Attributes};

/// The type of an element.
#[derive(Clone, Copy, Debug)]
pub(super) enum Element {
    Number(NumberType),
    /// A string of this many bytes, and whether spaces pad it.
    FixedText(usize, bool),
    /// A reference to a string in a heap.
    HeapText,
}

impl Element {
    /// The error describes a type that is not read.
    pub(super) fn of(datatype: &Datatype) -> Result<Self, String> {
        let (kind, size, order) = match *datatype {
            Datatype::FixedPoint { size, signed, byte_order } => {
                (if signed { 'i' } else { 'u' }, size, byte_order)
            }
            Datatype::FloatingPoint { size, byte_order } => ('f', size, byte_order),
            Datatype::Bitfield { size, byte_order } => ('u', size, byte_order),
            Datatype::Enum { ref base, .. } => return Self::of(base),
            Datatype::String { size: StringSize::Fixed(len @ 1..=0xffff), padding, .. } => {
                return Ok(Self::FixedText(len as usize, padding == StringPadding::SpacePad));
            }
            Datatype::String { size: StringSize::Variable, .. }
            | Datatype::VarLen { kind: VarLenKind::String, .. } => return Ok(Self::HeapText),
            Datatype::Compound { .. } => return Err("a compound type".into()),
            _ => return Err("a type that is neither a number nor a string".into()),
        };
        let number = NumberType::of_kind(kind, size.into(), order == ByteOrder::BigEndian);
        number.map(Self::Number).ok_or_else(|| format!("numbers of {size} bytes"))
    }

    pub(super) fn number(self) -> Option<NumberType> {
        if let Self::Number(number) = self { Some(number) } else { None }
    }
}

impl File {
    /// The size of a reference to a heap: a length, the heap's address, and an index.
    fn reference_bytes(&self) -> usize {
        8 + usize::from(self.library.superblock().offset_size)
    }

    pub(super) fn bytes_of(&self, element: Element) -> usize {
        match element {
            Element::Number(number) => number.bytes(),
            Element::FixedText(len, _) => len,
            Element::HeapText => self.reference_bytes(),
        }
    }

    /// What each reference in `stored` points to: a sequence of items of `item_bytes` each.
    fn resolve(
        &self,
        stored: &[u8],
        item_bytes: usize,
        budget: &mut MetadataBudget,
    ) -> Result<Vec<Vec<u8>>, DecodeError> {
        let resolve = |reference: &[u8]| {
            let len = reference.first_chunk().map_or(0, |len| u32::from_le_bytes(*len));
            if len == 0 {
                return Ok(Vec::new());
            }
            // Any number of references may point to one long sequence.
            budget.spend(u64::from(len) * item_bytes as u64)?;
            guarded(|| {
                self.library.root_group()?.resolve_vlen_reference_bytes(reference, item_bytes)
            })
        };
        stored.chunks_exact(self.reference_bytes()).map(resolve).collect()
    }

    /// The strings in `stored`, whose elements are no numbers.
    pub(super) fn strings(
        &self,
        element: Element,
        stored: &[u8],
        budget: &mut MetadataBudget,
    ) -> Result<Vec<String>, DecodeError> {
        Ok(match element {
            Element::FixedText(len, true) => {
                stored.chunks(len).map(|bytes| text_of(bytes.trim_ascii_end())).collect()
            }
            Element::FixedText(len, false) => stored.chunks(len).map(text_of).collect(),
            _ => self.resolve(stored, 1, budget)?.iter().map(|bytes| text_of(bytes)).collect(),
        })
    }

    /// The attributes that are numbers or strings.
    pub(super) fn attributes(
        &self,
        raw: &[RawAttribute],
        budget: &mut MetadataBudget,
    ) -> Result<Attributes, DecodeError> {
        let mut attributes = Vec::new();
        for message in raw.iter().map(RawAttribute::message) {
            budget.spend((message.name.len() + message.raw_data.len()) as u64)?;
            let attribute = match Element::of(&message.datatype) {
                Err(_) => continue,
                Ok(Element::Number(number)) => Attribute::of_numbers(number, &message.raw_data),
                Ok(text) => match self.strings(text, &message.raw_data, budget)? {
                    strings if strings.len() > 1 => Attribute::Json(Value::from(strings)),
                    mut strings => Attribute::Text(strings.pop().unwrap_or_default()),
                },
            };
            attributes.push((message.name.clone(), attribute));
        }
        Ok(Attributes(attributes))
    }

    /// For each dimension, the address of the first dimension scale that is attached to it.
    pub(super) fn scales(
        &self,
        raw: &[RawAttribute],
        budget: &mut MetadataBudget,
    ) -> Result<Vec<Option<u64>>, DecodeError> {
        let is_list = |attribute: &&RawAttribute| {
            attribute.name() == "DIMENSION_LIST"
                && matches!(attribute.message().datatype, Datatype::VarLen { .. })
        };
        let Some(list) = raw.iter().find(is_list) else { return Ok(Vec::new()) };
        let size = self.library.superblock().offset_size;
        let first = |addresses: &Vec<u8>| {
            hdf5_reader::reference::resolve_object_reference(addresses, size).ok()
        };
        Ok(self.resolve(&list.message().raw_data, size.into(), budget)?.iter().map(first).collect())
    }
}
