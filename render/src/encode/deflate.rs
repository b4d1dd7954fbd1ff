//! A zlib encoder for predicted pixels: one Huffman code fitted to the stream, and matches only for
//! runs of a byte. General match finding gains little on such data and costs many times more.
//!
//! The stream is taken in words of eight bytes. A word that only repeats the byte before it joins
//! a run, and runs end at every 32nd word. `deflate.cuh` does the same with one lane to a word.

use super::huffman::{SYMBOLS, code_lengths, codes};
use tilery_picture::vectorised;

const GROUP_WORDS: usize = 32;
const GROUP_BYTES: usize = 8 * GROUP_WORDS;
const END_OF_BLOCK: usize = 256;
/// A busy stream's statistics come from one group in this many.
const SAMPLE_STRIDE: usize = 5;
/// With fewer symbols than this in the sample, all are counted.
const SMALLEST_SAMPLE: u32 = 8192;

/// The most bytes that `compress` can touch for a stream of `len`.
pub(super) fn bound(len: usize) -> usize {
    len * 14 / 8 + 256
}

/// Compresses `stream`, which is not empty, to the start of `out`, and returns the length.
pub(super) fn compress(stream: &[u8], out: &mut [u8]) -> usize {
    vectorised(
        #[inline(always)]
        || {
            let lengths = code_lengths(&count_symbols(stream));
            let codes = codes(&lengths);
            let mut bits = Bits { out, written: 0, pending: 0, count: 0 };
            write_header(&mut bits, &lengths);
            let literal =
                |byte: u8| (u64::from(codes[byte as usize]), u32::from(lengths[byte as usize]));
            let join =
                |(a, a_len): (u64, u32), (b, b_len): (u64, u32)| (a | b << a_len, a_len + b_len);
            let (words, tail) = stream.as_chunks::<8>();
            for (index, group) in words.chunks(GROUP_WORDS).enumerate() {
                let mut pieces = Pieces::new(stream, index, group);
                while let Some((literals, run)) = pieces.advance() {
                    for &[a, b, c, d] in literals.as_flattened().as_chunks().0 {
                        bits.put(join(join(literal(a), literal(b)), join(literal(c), literal(d))));
                    }
                    if run > 0 {
                        let (symbol, extra, extra_len) = length_symbol(run);
                        // The distance, always 1, is one zero bit.
                        bits.put(join(
                            (codes[symbol].into(), lengths[symbol].into()),
                            (extra, extra_len + 1),
                        ));
                    }
                }
            }
            tail.iter().for_each(|&byte| bits.put(literal(byte)));
            bits.put((codes[END_OF_BLOCK].into(), lengths[END_OF_BLOCK].into()));
            bits.put((0, (8 - bits.count) % 8));
            bits.put((libdeflater::adler32(stream).swap_bytes().into(), 32));
            bits.written
        },
    )
}

/// Splits a group into stretches of literal words, each followed by a run of zero or more words.
struct Pieces<'a> {
    words: &'a [[u8; 8]],
    /// One bit for each word that is left, set if it repeats.
    repeats: u64,
}

impl<'a> Pieces<'a> {
    #[inline(always)]
    fn new(stream: &[u8], group: usize, words: &'a [[u8; 8]]) -> Self {
        // The stream's first word has no byte before it.
        let skipped = usize::from(group == 0);
        let shifted = stream[group * GROUP_BYTES + 8 * skipped - 1..].as_chunks::<8>().0;
        let mut repeats = 0;
        for (index, (word, shifted)) in words[skipped..].iter().zip(shifted).enumerate() {
            repeats |=
                u64::from(u64::from_ne_bytes(*word) == u64::from_ne_bytes(*shifted)) << index;
        }
        Self { words, repeats: repeats << skipped }
    }

    #[inline(always)]
    fn advance(&mut self) -> Option<(&'a [[u8; 8]], usize)> {
        if self.words.is_empty() {
            return None;
        }
        let (literals, rest) =
            self.words.split_at((self.repeats.trailing_zeros() as usize).min(self.words.len()));
        self.repeats >>= literals.len();
        let run = self.repeats.trailing_ones() as usize;
        self.repeats >>= run;
        self.words = &rest[run..];
        Some((literals, run))
    }
}

#[inline(always)]
fn count_symbols(stream: &[u8]) -> [u32; SYMBOLS] {
    let (words, tail) = stream.as_chunks::<8>();
    let mut stride = SAMPLE_STRIDE;
    loop {
        // Separate tables keep equal neighbours from waiting on one counter.
        let mut tables = [[0; SYMBOLS]; 4];
        for (index, group) in words.chunks(GROUP_WORDS).enumerate().step_by(stride) {
            let mut pieces = Pieces::new(stream, index, group);
            while let Some((literals, run)) = pieces.advance() {
                for bytes in literals.as_flattened().as_chunks::<4>().0 {
                    tables
                        .iter_mut()
                        .zip(bytes)
                        .for_each(|(table, &byte)| table[byte as usize] += 1);
                }
                if run > 0 {
                    tables[0][length_symbol(run).0] += 1;
                }
            }
        }
        tail.iter().for_each(|&byte| tables[0][byte as usize] += 1);
        tables[0][END_OF_BLOCK] = 1;
        let counts: [u32; SYMBOLS] =
            std::array::from_fn(|symbol| tables.iter().map(|table| table[symbol]).sum());
        match stride {
            1 => return counts,
            // A symbol that the sample missed may still occur.
            _ if counts.iter().sum::<u32>() >= SMALLEST_SAMPLE => {
                return counts.map(|count| count.max(1));
            }
            _ => stride = 1,
        }
    }
}

/// The symbol for a match of `words` words, its extra bits, and their number.
#[inline(always)]
fn length_symbol(words: usize) -> (usize, u64, u32) {
    let excess = 8 * words - 3;
    let extra_len = excess.ilog2() - 2;
    (
        257 + 4 * extra_len as usize + (excess >> extra_len),
        (excess & ((1 << extra_len) - 1)) as u64,
        extra_len,
    )
}

/// Every code length is written as a plain four-bit code, which costs 154 bytes and no search.
#[inline(always)]
fn write_header(bits: &mut Bits<'_>, lengths: &[u8; SYMBOLS]) {
    let (zlib, last_dynamic_block, two_distances, all_length_codes) =
        ((0x0178, 16), (0b101, 3), (1, 5), (15, 4));
    let repeat_codes_unused = (0, 9);
    for field in [
        zlib,
        last_dynamic_block,
        (SYMBOLS as u64 - 257, 5),
        two_distances,
        all_length_codes,
        repeat_codes_unused,
    ] {
        bits.put(field);
    }
    (0..16).for_each(|_| bits.put((4, 3)));
    lengths
        .iter()
        .chain(&[1, 1])
        .for_each(|length| bits.put(((length.reverse_bits() >> 4).into(), 4)));
}

struct Bits<'a> {
    out: &'a mut [u8],
    written: usize,
    pending: u64,
    /// Pending bits: fewer than eight between calls.
    count: u32,
}

impl Bits<'_> {
    /// Appends up to 56 bits.
    #[inline(always)]
    fn put(&mut self, (value, len): (u64, u32)) {
        self.pending |= value << self.count;
        self.count += len;
        self.out[self.written..self.written + 8].copy_from_slice(&self.pending.to_le_bytes());
        self.written += self.count as usize / 8;
        self.pending >>= self.count & !7;
        self.count %= 8;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_round_trip(stream: &[u8]) -> usize {
        let (mut compressed, mut restored) = (vec![0; bound(stream.len())], vec![0; stream.len()]);
        let len = compress(stream, &mut compressed);
        assert_eq!(
            libdeflater::Decompressor::new().zlib_decompress(&compressed[..len], &mut restored),
            Ok(stream.len())
        );
        assert!(restored == stream);
        len
    }

    #[test]
    fn libdeflate_restores_random_mixtures_of_runs_and_noise() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let longest = 1 << random.u32(1..18);
            let (len, spread, mut stream) = (random.usize(1..longest), random.u8(..), Vec::new());
            while stream.len() < len {
                let repeats = if random.u8(..16) == 0 { random.usize(1..700) } else { 1 };
                stream.extend(std::iter::repeat_n(random.u8(..=spread), repeats));
            }
            assert_round_trip(&stream[..len]);
        }
    }

    #[test]
    fn counts_that_would_make_a_deep_tree_are_flattened() {
        let (mut stream, mut counts) = (Vec::new(), (1, 1));
        for symbol in 0..24 {
            stream.extend(std::iter::repeat_n(symbol, counts.0));
            counts = (counts.1, counts.0 + counts.1);
        }
        fastrand::Rng::with_seed(2).shuffle(&mut stream);
        assert_round_trip(&stream);
    }

    #[test]
    fn a_flat_stream_costs_under_a_byte_in_two_hundred() {
        assert!(assert_round_trip(&vec![7; 200_000]) < 1000);
    }
}
