//! Converts between 3-byte pixels and 32-bit words, in which arithmetic on a band vectorises.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x16};

const PACKED: [u8; 16] = [0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, 0, 0, 0, 0];
/// An index beyond the vector reads zero.
const SPREAD: [u8; 16] = [0, 1, 2, 16, 3, 4, 5, 16, 6, 7, 8, 16, 9, 10, 11, 16];

/// How many groups of four pixels can be accessed as a whole vector within `pixels`.
fn whole_groups(pixels: usize) -> usize {
    pixels.saturating_sub(2) / 4
}

/// Makes each pixel from the low three bytes of its word.
pub fn pack_triples(words: &[u32], pixels: &mut [[u8; 3]]) {
    let (words, groups) = (&words[..pixels.len()], whole_groups(pixels.len()));
    let (fours, bytes) = (&words.as_chunks::<4>().0[..groups], pixels.as_flattened_mut());
    dispatch!(Level::new(), simd => for (index, &four) in fours.iter().enumerate() {
        let four: u8x16<_> = bytemuck::cast::<_, [u8; 16]>(four).simd_into(simd);
        four.swizzle_dyn(u8x16::simd_from(simd, PACKED)).store_slice(&mut bytes[12 * index..][..16]);
    });
    for (pixel, word) in pixels.iter_mut().zip(words).skip(4 * groups) {
        pixel.copy_from_slice(&word.to_le_bytes()[..3]);
    }
}

/// The inverse of [`pack_triples`]. Each word's high byte is zero.
pub fn unpack_triples(pixels: &[[u8; 3]], words: &mut [u32]) {
    let (words, groups) = (&mut words[..pixels.len()], whole_groups(pixels.len()));
    let (fours, bytes) = (&mut words.as_chunks_mut::<4>().0[..groups], pixels.as_flattened());
    dispatch!(Level::new(), simd => for (index, four) in fours.iter_mut().enumerate() {
        let packed = u8x16::from_slice(simd, &bytes[12 * index..][..16]);
        let spread = packed.swizzle_dyn_precise(u8x16::simd_from(simd, SPREAD));
        *four = bytemuck::cast::<[u8; 16], _>(spread.into());
    });
    for (word, &[red, green, blue]) in words.iter_mut().zip(pixels).skip(4 * groups) {
        *word = u32::from_le_bytes([red, green, blue, 0]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_of_every_length_keep_their_bytes() {
        for len in 0..40 {
            let pixels: Vec<_> = (0..len).map(|at| [at, at + 100, at + 200]).collect();
            let expected: Vec<_> =
                (0..u32::from(len)).map(|at| 0xc8_6400 + at * 0x01_0101).collect();
            let (mut words, mut packed) = (vec![1; pixels.len()], vec![[0; 3]; pixels.len()]);
            unpack_triples(&pixels, &mut words);
            assert_eq!(words, expected);
            words.iter_mut().for_each(|word| *word |= 0xff << 24);
            pack_triples(&words, &mut packed);
            assert_eq!(packed, pixels);
        }
    }
}
