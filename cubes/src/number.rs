//! Numbers as files store them: in either byte order, and as half floats.

use half::f16;
use tilery_decode::{Nodata, Sample, SampleType, with_sample_type};

/// How a number is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct NumberType {
    /// The type once decoded.
    pub(crate) sample: SampleType,
    /// Whether a float has 16 bits, and is widened to `F32`.
    pub(crate) is_half: bool,
    pub(crate) is_big_endian: bool,
}

/// A value as a sample in the low bytes. Integers wrap, and fractions are cut off, as in `NumPy`.
pub(crate) fn bits_of(sample: SampleType, value: Nodata) -> u64 {
    let integer = match (sample, value) {
        (SampleType::F32, _) => return (value.to_f64() as f32).to_low_bytes(),
        (SampleType::F64, _) => return value.to_f64().to_bits(),
        (_, Nodata::Integer(integer)) => integer,
        (_, Nodata::Float(float)) => float as i128,
    };
    integer as u64 & u64::MAX >> (64 - 8 * sample.bytes())
}

/// The inverse of [`bits_of`].
fn value_of(sample: SampleType, bits: u64) -> Nodata {
    let value = with_sample_type!(sample, T => T::from_low_bytes(bits).to_f64());
    match sample {
        SampleType::F32 | SampleType::F64 => Nodata::Float(value),
        SampleType::U64 => Nodata::Integer(bits.into()),
        SampleType::I64 => Nodata::Integer((bits as i64).into()),
        _ => Nodata::Integer(value as i128),
    }
}

impl NumberType {
    /// A sample in the machine's byte order.
    pub(crate) fn native(sample: SampleType) -> Self {
        Self { sample, is_half: false, is_big_endian: false }
    }

    /// The type of `NumPy`'s kind `i`, `u` or `f`, and of a size in bytes.
    pub(crate) fn of_kind(kind: char, bytes: usize, is_big_endian: bool) -> Option<Self> {
        let is_half = (kind, bytes) == ('f', 2);
        let matches = |sample: &SampleType| {
            sample.name().starts_with(kind) && sample.bytes() == if is_half { 4 } else { bytes }
        };
        Some(Self { sample: SampleType::ALL.into_iter().find(matches)?, is_half, is_big_endian })
    }

    /// The size of a stored number.
    pub(crate) fn bytes(self) -> usize {
        if self.is_half { 2 } else { self.sample.bytes() }
    }

    /// The numbers in `stored`.
    pub(crate) fn read(self, stored: &[u8]) -> impl Iterator<Item = Nodata> {
        stored.chunks_exact(self.bytes()).map(move |bytes| {
            let append = |bits: u64, &byte: &u8| bits << 8 | u64::from(byte);
            let bytes = bytes.iter();
            let bits =
                if self.is_big_endian { bytes.fold(0, append) } else { bytes.rfold(0, append) };
            if self.is_half {
                Nodata::Float(f16::from_bits(bits as u16).to_f64())
            } else {
                value_of(self.sample, bits)
            }
        })
    }

    /// The nearest value that the type holds.
    pub(crate) fn round(self, value: Nodata) -> Nodata {
        if self.is_half {
            return Nodata::Float(f16::from_f64(value.to_f64()).to_f64());
        }
        value_of(self.sample, bits_of(self.sample, value))
    }

    /// The inverse of [`Self::read`].
    pub(crate) fn write(self, values: impl Iterator<Item = Nodata>) -> Vec<u8> {
        let mut stored = Vec::new();
        for value in values {
            let half = || f16::from_f64(value.to_f64()).to_bits().into();
            let mut bytes =
                if self.is_half { half() } else { bits_of(self.sample, value) }.to_le_bytes();
            let bytes = &mut bytes[..self.bytes()];
            if self.is_big_endian {
                bytes.reverse();
            }
            stored.extend_from_slice(bytes);
        }
        stored
    }
}
