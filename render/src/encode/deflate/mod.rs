//! A zlib encoder for predicted pixels: one Huffman code fitted to the stream, and matches only for
//! runs of a byte. General match finding gains little on such data and costs many times more.
//!
//! The stream is taken in words of eight bytes. A word that only repeats the byte before it joins
//! a run, and runs end at every 32nd word. `deflate.cuh` does the same with one lane to a word.

mod bits;
mod huffman;
mod literals;
#[cfg(target_arch = "x86_64")]
mod near_zero;

use tilery_buffer::vectorised;

use self::bits::{Bits, Burst, Code, SPARE_BYTES, join};
use self::huffman::{SYMBOLS, code_lengths, codes};
use self::literals::{GROUP_WORDS, Literals};

const END_OF_BLOCK: usize = 256;
/// A busy stream's statistics come from one group in this many.
const SAMPLE_STRIDE: usize = 5;
/// With fewer symbols than this in the sample, all are counted.
const MIN_SAMPLE: u32 = 8192;

/// The maximum bytes that `compress` can touch for a stream of `len`.
pub(super) fn bound(len: usize) -> usize {
    len * 14 / 8 + 256 + SPARE_BYTES
}

/// Compresses `stream`, which is not empty, to the start of `out`, and returns the length.
pub(super) fn compress(stream: &[u8], out: &mut [u8]) -> usize {
    vectorised(
        #[inline(always)]
        || {
            let counts = count_symbols(stream);
            let lengths = code_lengths(&counts);
            let codes = codes(&lengths);
            let code = |symbol: usize| (u64::from(codes[symbol]), u32::from(lengths[symbol]));
            let runs = run_codes(code);
            #[cfg(target_arch = "x86_64")]
            let mut near_zero = near_zero::NearZero::new(&counts, code);
            let mut bits = Bits::new(out);
            bits.burst(|burst| write_header(burst, &lengths));
            let (words, tail) = stream.as_chunks::<8>();
            for (index, words) in words.chunks(GROUP_WORDS).enumerate() {
                let (first_run, literals) = Literals::of(stream, index, words);
                bits.burst(
                    #[inline(always)]
                    |burst| {
                        burst.put(runs[first_run]);
                        #[cfg(target_arch = "x86_64")]
                        if let (Some(tables), Some(words)) = (&mut near_zero, words.as_array())
                            && literals.len() > near_zero::FEW_WORDS
                        {
                            return tables.write(burst, (words, literals), (code, &runs));
                        }
                        for (at, run) in literals {
                            write_word(burst, words[at], code);
                            if run > 0 {
                                burst.put(runs[run]);
                            }
                        }
                    },
                );
            }
            bits.burst(|burst| {
                for &byte in tail {
                    burst.put(code(byte.into()));
                }
                burst.put(code(END_OF_BLOCK));
                burst.align();
                burst.put((libdeflater::adler32(stream).swap_bytes().into(), 32));
            });
            bits.written()
        },
    )
}

/// The code for a run of each number of words; empty for zero words.
fn run_codes(code: impl Fn(usize) -> Code) -> [Code; GROUP_WORDS + 1] {
    std::array::from_fn(|words| {
        let Some((symbol, extra, extra_len)) = (words > 0).then(|| length_symbol(words)) else {
            return (0, 0);
        };
        // The distance, always 1, is one zero bit.
        join(code(symbol), (extra, extra_len + 1))
    })
}

#[inline(always)]
fn write_word(burst: &mut Burst<'_>, word: [u8; 8], code: impl Fn(usize) -> Code) {
    for &[a, b, c, d] in word.as_chunks().0 {
        let pair = |first: u8, second: u8| join(code(first.into()), code(second.into()));
        burst.put(join(pair(a, b), pair(c, d)));
    }
}

#[inline(always)]
fn count_symbols(stream: &[u8]) -> [u32; SYMBOLS] {
    let (words, tail) = stream.as_chunks::<8>();
    let mut stride = SAMPLE_STRIDE;
    loop {
        // Separate tables keep equal neighbours from waiting on one counter.
        let (mut tables, mut runs) = ([[0; SYMBOLS]; 4], [0; GROUP_WORDS + 1]);
        for (index, group) in words.chunks(GROUP_WORDS).enumerate().step_by(stride) {
            let (first_run, literals) = Literals::of(stream, index, group);
            runs[first_run] += 1;
            for (at, run) in literals {
                for (position, &byte) in group[at].iter().enumerate() {
                    tables[position % 4][byte as usize] += 1;
                }
                runs[run] += 1;
            }
        }
        for (words, count) in runs.into_iter().enumerate().skip(1) {
            tables[0][length_symbol(words).0] += count;
        }
        tail.iter().for_each(|&byte| tables[0][byte as usize] += 1);
        tables[0][END_OF_BLOCK] = 1;
        let counts: [u32; SYMBOLS] =
            std::array::from_fn(|symbol| tables.iter().map(|table| table[symbol]).sum());
        match stride {
            1 => return counts,
            // A symbol that the sample missed may still occur.
            _ if counts.iter().sum::<u32>() >= MIN_SAMPLE => {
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

/// Writes the headers. Every code length is a plain four-bit code, which costs 154 bytes and no
/// search.
#[inline(always)]
fn write_header(bits: &mut Burst<'_>, lengths: &[u8; SYMBOLS]) {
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
    fn libdeflate_restores_small_differences_with_rare_large_ones() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..300 {
            let (spread, rarity) = (random.i8(1..40), 1 << random.u32(2..14));
            let len = random.usize(1..100_000);
            let byte = |_| match random.u32(..rarity) {
                0 => random.u8(..),
                _ => (random.i8(-spread..=spread) >> random.u32(..4)) as u8,
            };
            assert_round_trip(&(0..len).map(byte).collect::<Vec<_>>());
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
