//! Blosc 1 frames: a table of blocks, each shuffled and then compressed as one or more streams.

use std::ops::Range;

use super::shuffle::{unshuffle, unshuffle_bits};
use super::{deflate, lz4, zstd};

const HEADER_BYTES: usize = 16;
const BYTE_SHUFFLE: u8 = 1;
const UNCOMPRESSED: u8 = 2;
const BIT_SHUFFLE: u8 = 4;
const NOT_SPLIT: u8 = 0x10;
/// A block has one stream for each byte of an element only within these bounds.
const MAX_STREAMS: usize = 16;
const MIN_STREAM_BYTES: usize = 128;
const ENDS_TOO_SOON: &str = "its data ends too soon";

/// What compresses a frame's streams.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Compressor {
    BloscLz,
    Lz4,
    Snappy,
    Zlib,
    Zstd,
}

/// How each block of a frame is shuffled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shuffle {
    None,
    Bytes,
    Bits,
}

/// A frame's header and table.
#[derive(Debug)]
pub(crate) struct Frame<'a> {
    stored: &'a [u8],
    flags: u8,
    pub(crate) compressor: Compressor,
    pub(crate) shuffle: Shuffle,
    /// The size of the elements that are shuffled, which need not be that of a sample.
    pub(crate) element_bytes: usize,
    pub(crate) decoded_len: usize,
    /// The decoded size of each block but the last.
    pub(crate) block_bytes: usize,
}

/// One stream of a block. It is not compressed if both its ranges are equally long.
#[derive(Clone, Debug)]
pub(crate) struct Stream {
    /// The stream's byte range in the Blosc frame.
    pub(crate) stored: Range<usize>,
    /// The range of its block that the stream decodes to, before the shuffle is undone.
    pub(crate) decoded: Range<usize>,
}

impl<'a> Frame<'a> {
    pub(crate) fn parse(stored: &'a [u8]) -> Result<Self, String> {
        let &[version, _, flags, element_bytes, ..] = stored else {
            return Err(ENDS_TOO_SOON.into());
        };
        if !matches!(version, 1 | 2) {
            return Err(format!("it has version {version} of Blosc's format, and only 2 is read"));
        }
        let (decoded_len, block_bytes) = (length_at(stored, 4)?, length_at(stored, 8)?);
        let stored = stored.get(..length_at(stored, 12)?).ok_or(ENDS_TOO_SOON)?;
        let compressor = match flags >> 5 {
            0 => Compressor::BloscLz,
            1 => Compressor::Lz4,
            2 => Compressor::Snappy,
            3 => Compressor::Zlib,
            4 => Compressor::Zstd,
            other => return Err(format!("it names the unknown compressor {other}")),
        };
        let shuffle = match flags {
            _ if flags & UNCOMPRESSED != 0 => Shuffle::None,
            _ if flags & BYTE_SHUFFLE != 0 && element_bytes > 1 => Shuffle::Bytes,
            _ if flags & BIT_SHUFFLE != 0 => Shuffle::Bits,
            _ => Shuffle::None,
        };
        let block_bytes = if flags & UNCOMPRESSED == 0 { block_bytes } else { decoded_len.max(1) };
        if block_bytes == 0 || element_bytes == 0 {
            return Err("its header has a size of zero".into());
        }
        let element_bytes = element_bytes.into();
        Ok(Self { stored, flags, compressor, shuffle, element_bytes, decoded_len, block_bytes })
    }

    /// The streams of a block, which lie within the frame and cover the block exactly.
    pub(crate) fn streams(&self, block: usize) -> Result<Vec<Stream>, String> {
        let len = self.block_bytes.min(self.decoded_len - block * self.block_bytes);
        let stream = |stored: Range<usize>, decoded| match stored.end {
            end if end <= self.stored.len() => Ok(Stream { stored, decoded }),
            _ => Err(String::from(ENDS_TOO_SOON)),
        };
        if self.flags & UNCOMPRESSED != 0 {
            return Ok(vec![stream(HEADER_BYTES..HEADER_BYTES + len, 0..len)?]);
        }
        let is_split = self.flags & NOT_SPLIT == 0
            && len == self.block_bytes
            && self.element_bytes <= MAX_STREAMS
            && len / self.element_bytes >= MIN_STREAM_BYTES;
        let count = if is_split { self.element_bytes } else { 1 };
        if !len.is_multiple_of(count) {
            return Err("its blocks hold no whole number of elements".into());
        }
        let mut end = length_at(self.stored, HEADER_BYTES + 4 * block)?;
        let next = |index: usize| {
            let start = end + 4;
            end = start + length_at(self.stored, end)?;
            stream(start..end, index * (len / count)..(index + 1) * (len / count))
        };
        (0..count).map(next).collect()
    }

    fn decompress_block(&self, block: usize, out: &mut [u8]) -> Result<(), String> {
        for Stream { stored, decoded } in self.streams(block)? {
            let (stored, out) = (&self.stored[stored], &mut out[decoded]);
            let is_valid = match self.compressor {
                _ if stored.len() == out.len() => {
                    out.copy_from_slice(stored);
                    true
                }
                Compressor::BloscLz => decode_blosclz(stored, out).is_some(),
                Compressor::Lz4 => lz4::decode_block(stored, out).is_ok(),
                Compressor::Snappy => {
                    snap::raw::Decoder::new().decompress(stored, out) == Ok(out.len())
                }
                Compressor::Zlib => deflate::decode_regular(stored, out),
                Compressor::Zstd => zstd::decode_regular(stored, out),
            };
            if !is_valid {
                return Err(format!("one of its {:?} streams does not decode", self.compressor));
            }
        }
        Ok(())
    }
}

fn length_at(stored: &[u8], offset: usize) -> Result<usize, String> {
    let bytes = stored.get(offset..).and_then(<[u8]>::first_chunk).ok_or(ENDS_TOO_SOON)?;
    Ok(u32::from_le_bytes(*bytes) as usize)
}

pub(super) fn decode(stored: &[u8], out: &mut [u8]) -> Result<(), String> {
    let frame = Frame::parse(stored)?;
    if frame.decoded_len != out.len() {
        return Err(format!("it decodes to {} bytes, not {}", frame.decoded_len, out.len()));
    }
    let mut shuffled = Vec::new();
    for (index, block) in out.chunks_mut(frame.block_bytes).enumerate() {
        let undo = match frame.shuffle {
            Shuffle::None => {
                frame.decompress_block(index, block)?;
                continue;
            }
            Shuffle::Bytes => unshuffle,
            Shuffle::Bits => unshuffle_bits,
        };
        // Unlike `resize`, this touches no memory that a damaged stream does not fill.
        if shuffled.len() != block.len() {
            shuffled = vec![0; block.len()];
        }
        frame.decompress_block(index, &mut shuffled)?;
        undo(frame.element_bytes, &shuffled, block);
    }
    Ok(())
}

/// Decodes Blosc's own LZ77 code. A control byte is a count of literals, or else has three bits of a
/// match's length and five of its distance.
fn decode_blosclz(stored: &[u8], out: &mut [u8]) -> Option<()> {
    const LONG_MATCH: usize = 7;
    const FAR_MATCH: usize = (1 << 13) - 1;
    let (mut input, mut written) = (stored, 0);
    let byte = |input: &mut &[u8]| input.split_off_first().map(|&byte| usize::from(byte));
    let mut next = byte(&mut input).map(|first| first & 31);
    while let Some(control) = next {
        let mut len = control >> 5;
        if len == 0 {
            len = control + 1;
            out.get_mut(written..written + len)?.copy_from_slice(input.split_off(..len)?);
        } else {
            let mut continues = len == LONG_MATCH;
            while continues {
                let more = byte(&mut input)?;
                (len, continues) = (len + more, more == 255);
            }
            len += 2;
            let mut distance = (control & 31) << 8 | byte(&mut input)?;
            if distance == FAR_MATCH {
                distance += byte(&mut input)? << 8 | byte(&mut input)?;
            }
            let (from, end) = (written.checked_sub(distance + 1)?, written + len);
            let (out, mut to) = (out.get_mut(..end)?, written);
            // A match may overlap itself, and then each copy doubles what can be copied next.
            while to < end {
                let count = (to - from).min(end - to);
                out.copy_within(from..from + count, to);
                to += count;
            }
        }
        written += len;
        next = byte(&mut input);
    }
    (written == out.len()).then_some(())
}
