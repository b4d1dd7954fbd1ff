//! Widens samples whose size is not that of a machine type.

use super::{BlockShape, CodecChain};
use crate::{HostBlock, SampleType};

/// Turns stored rows of narrow samples into rows of the image's sample type.
pub(super) fn unpack_rows(codecs: &CodecChain, shape: BlockShape, packed: &[u8], out: &mut [u8]) {
    let (bits, size) = (codecs.bits, shape.sample.bytes());
    // Floats follow the file's byte order, and integers are one stream of bits. GDAL writes 24-bit
    // integers as such a stream too, but with each one's bytes swapped in a big-endian file.
    let whole_bytes = shape.sample.is_float() || bits == 24;
    let restored = whole_bytes.then(|| {
        let mut copy = HostBlock::zeroed(packed.len());
        copy.bytes_mut().copy_from_slice(packed);
        codecs.restore_rows(shape, copy.bytes_mut());
        copy
    });
    let packed = restored.as_ref().map_or(packed, HostBlock::bytes);
    for (row, out) in
        packed.chunks_exact(shape.stored_row_bytes).zip(out.chunks_exact_mut(shape.row_bytes()))
    {
        if bits == 1 && shape.sample == SampleType::U8 {
            let set = if codecs.bilevel.as_grey { 255 } else { 1 };
            out.iter_mut()
                .enumerate()
                .for_each(|(index, bit)| *bit = set * (row[index / 8] >> (7 - index % 8) & 1));
            continue;
        }
        for (index, sample) in out.chunks_exact_mut(size).enumerate() {
            let field = if shape.sample.is_float() {
                little_endian_field(row, index, bits)
            } else {
                bit_field(row, index, bits)
            };
            sample.copy_from_slice(&widen(field, bits, shape.sample).to_le_bytes()[..size]);
        }
    }
}

fn little_endian_field(row: &[u8], index: usize, bits: u32) -> u64 {
    let size = bits as usize / 8;
    row[index * size..][..size].iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

fn bit_field(row: &[u8], index: usize, bits: u32) -> u64 {
    let (start, end) = (index * bits as usize, (index + 1) * bits as usize);
    let window = row[start / 8..end.div_ceil(8)]
        .iter()
        .fold(0, |value, &byte| value << 8 | u128::from(byte));
    (window >> (end.next_multiple_of(8) - end)) as u64 & u64::MAX >> (64 - bits)
}

fn widen(field: u64, bits: u32, sample: SampleType) -> u64 {
    match bits {
        16 if sample.is_float() => half::f16::from_bits(field as u16).to_f32().to_bits().into(),
        _ if sample.is_float() => float24(field as u32).to_bits().into(),
        _ if sample.is_signed_integer() => ((field << (64 - bits)) as i64 >> (64 - bits)) as u64,
        _ => field,
    }
}

/// Converts a 24-bit float: one sign bit, seven of exponent and sixteen of fraction.
fn float24(field: u32) -> f32 {
    let (sign, exponent, fraction) = (field >> 23 << 31, field >> 16 & 0x7f, field & 0xffff);
    let magnitude = match exponent {
        0 => (fraction as f32 * 2_f32.powi(-78)).to_bits(),
        0x7f => 0xff << 23 | fraction << 7,
        _ => (exponent + 64) << 23 | fraction << 7,
    };
    f32::from_bits(sign | magnitude)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_run_from_the_highest_bit_and_keep_their_sign() {
        let row = [0xab, 0xcd, 0xef];
        assert_eq!([0, 1].map(|index| bit_field(&row, index, 12)), [0xabc, 0xdef]);
        assert_eq!([0, 1, 2].map(|index| bit_field(&row, index, 3)), [0b101, 0b010, 0b111]);
        assert_eq!(widen(0xfff, 12, SampleType::I16) as i16, -1);
        assert_eq!(widen(0x7ff, 12, SampleType::I16), 2047);
    }

    #[test]
    fn narrow_floats_widen_exactly() {
        assert_eq!([0x3f_0000, 0xc0_8000, 0x7f_0000].map(float24), [1.0, -3.0, f32::INFINITY]);
        assert_eq!(widen(0x3e00, 16, SampleType::F32), u64::from(1.5_f32.to_bits()));
    }
}
