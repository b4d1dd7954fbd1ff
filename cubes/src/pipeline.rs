//! The filters and compressors that HDF5 and Zarr apply to a chunk, in any order.

use std::borrow::Cow;

use hdf5_reader::filters::{FilterRegistry, fletcher32};
use hdf5_reader::messages::filter_pipeline::FilterDescription;
use tilery_decode::{Codec, CodecChain, Nodata, unshuffle};

use crate::array::MAX_CHUNK_BYTES;
use crate::library::guarded;
use crate::number::NumberType;

/// As in HDF5, whose mask of skipped filters has this many bits.
pub(crate) const MAX_STEPS: usize = 32;
/// Room for the headers and checksums of the steps that are yet to be undone.
const MAX_OVERHEAD: usize = 4096;

/// One step of encoding.
#[derive(Clone, Debug)]
pub(crate) enum Step {
    Compress(Codec),
    /// Blosc, whose frames the GPU decodes only with one of those compressors.
    Blosc {
        has_lz4_or_zstd_inside: bool,
    },
    /// The bytes of elements of this size are stored in planes.
    Shuffle(usize),
    /// A CRC-32 or, with `is_castagnoli`, a CRC-32C, before or after the bytes.
    Crc {
        is_castagnoli: bool,
        is_first: bool,
    },
    Fletcher32,
    /// Each number is stored as its difference from the one before.
    Delta {
        plain: NumberType,
        stored: NumberType,
    },
    /// Each number is stored as `(number - offset) * scale`.
    Scale {
        plain: NumberType,
        stored: NumberType,
        scale: f64,
        offset: f64,
    },
    /// Szip, N-bit or scale-offset, which the HDF5 library decodes.
    Hdf5(FilterDescription),
}

/// How a variable's chunks are encoded.
#[derive(Debug)]
pub(crate) struct Pipeline {
    /// In the order of encoding.
    steps: Vec<Step>,
    /// The type of the elements, unless they are strings.
    number: Option<NumberType>,
    chain: Option<CodecChain>,
}

impl Pipeline {
    pub(crate) fn new(steps: Vec<Step>, number: Option<NumberType>) -> Self {
        let mut pipeline = Self { steps, number, chain: None };
        pipeline.chain = pipeline.codecs();
        pipeline
    }

    pub(crate) fn compression(&self) -> Codec {
        let codec = |step: &Step| match step {
            Step::Compress(codec) => Some(*codec),
            Step::Blosc { .. } => Some(Codec::Blosc),
            _ => None,
        };
        self.steps.iter().find_map(codec).unwrap_or(Codec::None)
    }

    /// The equal codec chain, if there is at most a shuffle of whole samples and then one compressor.
    pub(crate) fn codecs(&self) -> Option<CodecChain> {
        let NumberType { sample, is_big_endian, .. } =
            self.number.filter(|number| !number.is_half)?;
        let (is_shuffled, rest) = match &self.steps[..] {
            [Step::Shuffle(size), rest @ ..] if *size == sample.bytes() => (true, rest),
            steps => (false, steps),
        };
        let mut chain =
            CodecChain::of_chunks(self.compression(), sample, is_shuffled, is_big_endian);
        chain.has_lz4_or_zstd_inside =
            matches!(rest, [Step::Blosc { has_lz4_or_zstd_inside: true }]);
        matches!(rest, [] | [Step::Compress(_) | Step::Blosc { .. }]).then_some(chain)
    }

    /// Decodes a chunk, which must fill `out`. Each bit of `skipped` stands for a step that was not applied.
    pub(crate) fn decode(&self, stored: &[u8], skipped: u32, out: &mut [u8]) -> Result<(), String> {
        if let (Some(chain), Some(number), 0) = (&self.chain, self.number, skipped) {
            return chain.decode_chunk(stored, number.sample, out);
        }
        // A filter may store its numbers in a wider type.
        let widens =
            self.steps.iter().any(|step| matches!(step, Step::Delta { .. } | Step::Scale { .. }));
        let max_len = MAX_CHUNK_BYTES.min(out.len() * if widens { 8 } else { 2 }) + MAX_OVERHEAD;
        let mut bytes = self.undo(stored, skipped, max_len)?;
        if let Some(number) = self.number.filter(|number| number.is_half || number.is_big_endian) {
            bytes = NumberType::native(number.sample).write(number.read(&bytes)).into();
        }
        if bytes.len() != out.len() {
            return Err(format!("it decodes to {} bytes, not {}", bytes.len(), out.len()));
        }
        out.copy_from_slice(&bytes);
        Ok(())
    }

    /// Undoes the steps, none of which may yield over `max_len` bytes.
    pub(crate) fn undo<'a>(
        &self,
        stored: &'a [u8],
        skipped: u32,
        max_len: usize,
    ) -> Result<Cow<'a, [u8]>, String> {
        let mut applied =
            self.steps.iter().enumerate().filter(|(index, _)| skipped >> index & 1 == 0);
        applied.try_rfold(stored.into(), |bytes: Cow<'_, _>, (_, step)| {
            step.undo(&bytes, max_len).map(Cow::Owned)
        })
    }
}

impl Step {
    fn undo(&self, bytes: &[u8], max_len: usize) -> Result<Vec<u8>, String> {
        const WRONG_CHECKSUM: &str = "its checksum does not match";
        match *self {
            Self::Compress(codec) => codec.decompress(bytes, max_len),
            Self::Blosc { .. } => Codec::Blosc.decompress(bytes, max_len),
            Self::Shuffle(size) => {
                let mut out = vec![0; bytes.len()];
                unshuffle(size, bytes, &mut out);
                Ok(out)
            }
            Self::Crc { is_castagnoli, is_first } => {
                let last = || bytes.split_last_chunk().map(|(content, sum)| (sum, content));
                let parts = if is_first { bytes.split_first_chunk() } else { last() };
                let crc =
                    if is_castagnoli { crc_fast::crc32_iscsi } else { crc_fast::crc32_iso_hdlc };
                let valid =
                    parts.filter(|(sum, content)| u32::from_le_bytes(**sum) == crc(content));
                Ok(valid.ok_or(WRONG_CHECKSUM)?.1.to_vec())
            }
            Self::Fletcher32 => {
                fletcher32::verify_and_strip(bytes).map_err(|_| WRONG_CHECKSUM.into())
            }
            Self::Delta { plain, stored } | Self::Scale { plain, stored, .. }
                if bytes.len() / stored.bytes() * plain.bytes() > max_len =>
            {
                Err(format!("it decodes to over {max_len} bytes"))
            }
            Self::Delta { plain, stored } => {
                let add = |sum: &mut Nodata, step| {
                    *sum = plain.round(match (*sum, step) {
                        (Nodata::Integer(sum), Nodata::Integer(step)) => {
                            Nodata::Integer(sum + step)
                        }
                        (sum, step) => Nodata::Float(sum.to_f64() + step.to_f64()),
                    });
                    Some(*sum)
                };
                Ok(plain.write(stored.read(bytes).scan(Nodata::Integer(0), add)))
            }
            Self::Scale { plain, stored, scale, offset } => {
                let restore = |value: Nodata| match (scale, offset) {
                    (1.0, 0.0) => value,
                    _ => Nodata::Float(value.to_f64() / scale + offset),
                };
                Ok(plain.write(stored.read(bytes).map(restore)))
            }
            Self::Hdf5(ref filter) => {
                guarded(|| FilterRegistry::new().apply_with_limit(filter, bytes, 1, Some(max_len)))
                    .map_err(|error| error.to_string())
            }
        }
    }
}
