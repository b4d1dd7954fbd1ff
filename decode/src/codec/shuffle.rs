//! Shuffles, which store like bytes or bits of all elements together so that they compress better.

/// Undoes the byte shuffle of HDF5 and Blosc, for elements of `size` bytes. Bytes after the last
/// whole element are not shuffled. `shuffled` and `out` must be equally long.
pub fn unshuffle(size: usize, shuffled: &[u8], out: &mut [u8]) {
    let count = shuffled.len().checked_div(size).unwrap_or(0);
    let (planes, rest) = shuffled.split_at(count * size);
    let (elements, end) = out.split_at_mut(planes.len());
    end.copy_from_slice(rest);
    match size {
        _ if count == 0 => {}
        2 => interleave::<2>(planes, elements),
        4 => interleave::<4>(planes, elements),
        8 => interleave::<8>(planes, elements),
        _ => {
            for (byte, plane) in planes.chunks_exact(count).enumerate() {
                elements[byte..]
                    .iter_mut()
                    .step_by(size)
                    .zip(plane)
                    .for_each(|(to, from)| *to = *from);
            }
        }
    }
}

/// With the size known, the compiler vectorises this.
fn interleave<const SIZE: usize>(planes: &[u8], out: &mut [u8]) {
    let elements = out.as_chunks_mut::<SIZE>().0;
    let count = elements.len();
    let planes: [&[u8]; SIZE] = std::array::from_fn(|byte| &planes[byte * count..][..count]);
    for (index, element) in elements.iter_mut().enumerate() {
        for (byte, plane) in element.iter_mut().zip(planes) {
            *byte = plane[index];
        }
    }
}

/// Undoes Blosc's bit shuffle, which leaves a block alone unless it has a multiple of 8 elements.
pub(super) fn unshuffle_bits(size: usize, shuffled: &[u8], out: &mut [u8]) {
    let count = shuffled.len() / size;
    if count == 0 || !count.is_multiple_of(8) {
        return out.copy_from_slice(shuffled);
    }
    // Each plane of bytes is stored as eight rows, one for each bit.
    let (mut planes, row_len) = (shuffled.to_vec(), count / 8);
    for (rows, plane) in shuffled.chunks_exact(count).zip(planes.chunks_exact_mut(count)).take(size)
    {
        for (column, bytes) in plane.as_chunks_mut::<8>().0.iter_mut().enumerate() {
            let bits = u64::from_le_bytes(std::array::from_fn(|bit| rows[bit * row_len + column]));
            *bytes = transpose_bits(bits).to_le_bytes();
        }
    }
    unshuffle(size, &planes, out);
}

/// Transposes a matrix of 8 by 8 bits, by swapping ever larger squares across its diagonal.
fn transpose_bits(matrix: u64) -> u64 {
    let swaps = [(7, 0x00aa_00aa_00aa_00aa), (14, 0x0000_cccc_0000_cccc), (28, 0xf0f0_f0f0)];
    swaps.into_iter().fold(matrix, |bits, (shift, mask): (u32, u64)| {
        let moved = (bits ^ (bits >> shift)) & mask;
        bits ^ moved ^ (moved << shift)
    })
}
