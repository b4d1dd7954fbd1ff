//! A Huffman code for one stream's literals and lengths.

/// Literals, the end of the block, and lengths.
pub(super) const SYMBOLS: usize = 286;
/// Four codes of this length fit a 64-bit word beside the bits left over from the last write.
const MAX_CODE_BITS: u8 = 14;

/// Each symbol's code length, or 0 if it does not occur. At least two symbols must occur.
pub(super) fn code_lengths(counts: &[u32; SYMBOLS]) -> [u8; SYMBOLS] {
    let mut leaves: Vec<_> = counts
        .iter()
        .zip(0_u16..)
        .filter(|(count, _)| **count > 0)
        .map(|(&count, symbol)| (count, symbol))
        .collect();
    leaves.sort_unstable();
    // Raising the rarest counts flattens the tree, at a negligible cost in bytes.
    let mut floor = (counts.iter().sum::<u32>() >> 13).max(1);
    loop {
        let depths = leaf_depths(leaves.iter().map(|leaf| leaf.0.max(floor)));
        if depths[0] <= MAX_CODE_BITS {
            let mut lengths = [0; SYMBOLS];
            leaves.iter().zip(depths).for_each(|(leaf, depth)| lengths[leaf.1 as usize] = depth);
            return lengths;
        }
        floor *= 2;
    }
}

/// Each leaf's depth in the Huffman tree. Joined nodes come out in rising order too, so the
/// lightest node heads one of two queues.
fn leaf_depths(rising: impl ExactSizeIterator<Item = u32>) -> [u8; 2 * SYMBOLS] {
    let leaves = rising.len();
    let (mut weights, mut parents) = ([0; 2 * SYMBOLS], [0; 2 * SYMBOLS]);
    weights.iter_mut().zip(rising).for_each(|(slot, weight)| *slot = weight);
    let (mut leaf, mut joined) = (0, leaves);
    for parent in leaves..2 * leaves - 1 {
        for _ in 0..2 {
            let queue = if leaf < leaves && (joined == parent || weights[leaf] <= weights[joined]) {
                &mut leaf
            } else {
                &mut joined
            };
            weights[parent] += weights[*queue];
            parents[*queue] = parent;
            *queue += 1;
        }
    }
    let mut depths = [0; 2 * SYMBOLS];
    for node in (0..2 * leaves - 2).rev() {
        depths[node] = depths[parents[node]] + 1;
    }
    depths
}

/// The canonical codes, reversed because Deflate packs bits from the lowest.
pub(super) fn codes(lengths: &[u8; SYMBOLS]) -> [u16; SYMBOLS] {
    let mut next = [0_u32; MAX_CODE_BITS as usize + 2];
    lengths.iter().filter(|&&length| length > 0).for_each(|&length| next[length as usize + 1] += 1);
    for length in 1..next.len() {
        next[length] = 2 * (next[length] + next[length - 1]);
    }
    lengths.map(|length| {
        let code = next[length as usize];
        next[length as usize] += 1;
        (u64::from(code.reverse_bits()) >> (32 - length)) as u16
    })
}
