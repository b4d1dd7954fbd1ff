//! Finds the literal words of a stream: those that do not just repeat the byte before them.

/// The words in a group. No run extends past the end of its group.
pub(super) const GROUP_WORDS: usize = 32;
const GROUP_BYTES: usize = 8 * GROUP_WORDS;

/// An iterator over a group's literal words. It yields each one's index and the run that follows
/// it.
pub(super) struct Literals {
    next: usize,
    /// One bit for each literal word after the next, and one for the group's end.
    later: u64,
}

impl Literals {
    /// Returns the length of the run before the first literal word, and the iterator.
    #[inline(always)]
    pub(super) fn of(stream: &[u8], group: usize, words: &[[u8; 8]]) -> (usize, Self) {
        // The stream's first word has no byte before it.
        let skipped = usize::from(group == 0);
        let shifted = stream[group * GROUP_BYTES + 8 * skipped - 1..].as_chunks::<8>().0;
        let repeats = match (words.as_array::<GROUP_WORDS>(), shifted.first_chunk::<GROUP_WORDS>())
        {
            (Some(words), Some(shifted)) if skipped == 0 => equal_words(words, shifted),
            _ => equal_words(&words[skipped..], shifted) << skipped,
        };
        let marks = !repeats & ((2 << words.len()) - 1);
        let next = marks.trailing_zeros() as usize;
        (next, Self { next, later: marks & (marks - 1) })
    }

    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    pub(super) fn len(&self) -> u32 {
        self.later.count_ones()
    }
}

impl Iterator for Literals {
    type Item = (usize, usize);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        if self.later == 0 {
            return None;
        }
        let at = std::mem::replace(&mut self.next, self.later.trailing_zeros() as usize);
        self.later &= self.later - 1;
        // The modulo changes nothing, but lets the compiler drop bounds checks.
        Some((at % GROUP_WORDS, (self.next - at - 1) % GROUP_WORDS))
    }
}

#[inline(always)]
fn equal_words(words: &[[u8; 8]], others: &[[u8; 8]]) -> u64 {
    let mut equal = 0;
    for (index, (word, other)) in words.iter().zip(others).enumerate() {
        equal |= u64::from(u64::from_ne_bytes(*word) == u64::from_ne_bytes(*other)) << index;
    }
    equal
}
