//! Looks up and joins the codes of 32 bytes at once, with AVX2.
//!
//! Predicted pixels are mostly near zero, so their codes fit the small tables that a byte shuffle
//! can read. A word with any other byte is coded one byte at a time.

use std::arch::x86_64::{
    __m256i, _mm256_add_epi8, _mm256_add_epi32, _mm256_add_epi64, _mm256_and_si256,
    _mm256_cmpeq_epi8, _mm256_min_epu8, _mm256_or_si256, _mm256_sad_epu8, _mm256_set1_epi8,
    _mm256_set1_epi32, _mm256_set1_epi64x, _mm256_setzero_si256, _mm256_shuffle_epi8,
    _mm256_sllv_epi32, _mm256_sllv_epi64, _mm256_srli_epi32, _mm256_srli_epi64, _mm256_sub_epi8,
    _mm256_unpackhi_epi8, _mm256_unpackhi_epi64, _mm256_unpacklo_epi8, _mm256_unpacklo_epi64,
    _mm256_xor_si256,
};

use fearless_simd::{Avx2, Level};

use super::bits::{Burst, Code, join};
use super::huffman::SYMBOLS;
use super::literals::{GROUP_WORDS, Literals};
use super::write_word;

/// A group with no more literal words than this is quicker coded one byte at a time.
pub(super) const FEW_WORDS: u32 = 4;
/// A shuffle reads 16 entries.
const TABLES: usize = 4;
/// The entry for every byte that has no entry of its own.
const OTHER: u8 = 16 * TABLES as u8 - 1;
/// The entry for the byte 0.
const MIDDLE: u8 = 8 * TABLES as u8;
/// An entry is a code of up to this many bits with its length above it, or else 0.
const CODE_BITS: u8 = 12;
/// With more than one byte in this many left out, too many words would be coded twice.
const MAX_MISS_RATIO: u32 = 24;

/// The entries' low bytes and high bytes. Each table stores its XOR with the one before it, so the
/// XOR of all tables' look-ups gives the entry without a branch.
type Planes = [[__m256i; TABLES]; 2];

pub(super) struct NearZero {
    avx2: Avx2,
    planes: Planes,
    /// The joined codes of each word of the latest group, and their lengths.
    joined: [[u64; GROUP_WORDS]; 2],
}

impl NearZero {
    /// Returns `None` without AVX2, or for a stream that this would not speed up.
    #[inline(always)]
    pub(super) fn new(counts: &[u32; SYMBOLS], code: impl Fn(usize) -> Code) -> Option<Self> {
        let avx2 = Level::new().as_avx2()?;
        let (mut entries, mut hits) = ([0_u16; 16 * TABLES], 0);
        for index in 0..OTHER {
            let byte = usize::from(index.wrapping_sub(MIDDLE));
            let (bits, len) = code(byte);
            if len <= CODE_BITS.into() {
                entries[usize::from(index)] = bits as u16 | (len as u16) << CODE_BITS;
                hits += counts[byte];
            }
        }
        let all: u32 = counts[..256].iter().sum();
        let table = |plane: usize, table: usize| {
            bytemuck::cast(std::array::from_fn::<u8, 32, _>(|lane| {
                let index = 16 * table + lane % 16;
                let before = index.checked_sub(16).map_or(0, |before| entries[before]);
                (entries[index] ^ before).to_le_bytes()[plane]
            }))
        };
        let planes = [0, 1].map(|plane| std::array::from_fn(|number| table(plane, number)));
        (all - hits <= all / MAX_MISS_RATIO).then_some(Self {
            avx2,
            planes,
            joined: [[0; GROUP_WORDS]; 2],
        })
    }

    /// Writes a group's literal words, each with the run that follows it.
    #[inline(always)]
    pub(super) fn write(
        &mut self,
        burst: &mut Burst<'_>,
        (words, literals): (&[[u8; 8]; GROUP_WORDS], Literals),
        (code, runs): (impl Fn(usize) -> Code + Copy, &[Code; GROUP_WORDS + 1]),
    ) {
        let [codes, lens] = &mut self.joined;
        let outs = codes.as_chunks_mut::<4>().0.iter_mut().zip(lens.as_chunks_mut::<4>().0);
        for ((codes, lens), &four) in outs.zip(words.as_chunks::<4>().0) {
            let joined = join_words(self.avx2, &self.planes, bytemuck::cast(four));
            [*codes, *lens] = bytemuck::cast(joined);
        }
        for (at, run) in literals {
            if lens[at] + u64::from(runs[run].1) <= Burst::MAX_BITS {
                burst.put(join((codes[at], lens[at] as u32), runs[run]));
            } else {
                write_word(burst, words[at], code);
                burst.put(runs[run]);
            }
        }
    }
}

fearless_simd::kernel!(
    /// The joined codes of four words, and their lengths, which are over 64 if a byte has no entry.
    #[inline(always)]
    fn join_words(avx2: Avx2, planes: &Planes, bytes: __m256i) -> [__m256i; 2] {
        let indices = _mm256_add_epi8(bytes, _mm256_set1_epi8(MIDDLE as i8));
        let mut indices = _mm256_min_epu8(indices, _mm256_set1_epi8(OTHER as i8));
        let [mut low, mut high] = [_mm256_setzero_si256(); 2];
        for (&lows, &highs) in planes[0].iter().zip(&planes[1]) {
            // A negative index reads zero.
            low = _mm256_xor_si256(low, _mm256_shuffle_epi8(lows, indices));
            high = _mm256_xor_si256(high, _mm256_shuffle_epi8(highs, indices));
            indices = _mm256_sub_epi8(indices, _mm256_set1_epi8(16));
        }
        let zero = _mm256_setzero_si256();
        let misses = _mm256_sad_epu8(_mm256_cmpeq_epi8(high, zero), zero);
        let (even, even_lens) = join_fours(avx2, _mm256_unpacklo_epi8(low, high));
        let (odd, odd_lens) = join_fours(avx2, _mm256_unpackhi_epi8(low, high));
        let first_lens = _mm256_unpacklo_epi64(even_lens, odd_lens);
        let seconds = _mm256_sllv_epi64(_mm256_unpackhi_epi64(even, odd), first_lens);
        let lens = _mm256_add_epi64(first_lens, _mm256_unpackhi_epi64(even_lens, odd_lens));
        [_mm256_or_si256(_mm256_unpacklo_epi64(even, odd), seconds), _mm256_or_si256(lens, misses)]
    }
);

fearless_simd::kernel!(
    /// The joined codes of each four entries, and their lengths.
    #[inline(always)]
    fn join_fours(avx2: Avx2, entries: __m256i) -> (__m256i, __m256i) {
        let code = _mm256_set1_epi32((1 << CODE_BITS) - 1);
        let first_lens = _mm256_and_si256(_mm256_srli_epi32::<12>(entries), _mm256_set1_epi32(15));
        let seconds = _mm256_and_si256(_mm256_srli_epi32::<16>(entries), code);
        let pairs = _mm256_or_si256(
            _mm256_and_si256(entries, code),
            _mm256_sllv_epi32(seconds, first_lens),
        );
        let lens = _mm256_add_epi32(first_lens, _mm256_srli_epi32::<28>(entries));

        let low_half = _mm256_set1_epi64x(u32::MAX.into());
        let first_lens = _mm256_and_si256(lens, low_half);
        let seconds = _mm256_sllv_epi64(_mm256_srli_epi64::<32>(pairs), first_lens);
        (
            _mm256_or_si256(_mm256_and_si256(pairs, low_half), seconds),
            _mm256_add_epi64(first_lens, _mm256_srli_epi64::<32>(lens)),
        )
    }
);
