//! The adaptive Rice coding of CCSDS 121.0-B, as libaec writes it (template 5.42).

use super::bits::Bits;
use crate::grib::section::Section;

const SIGNED: u8 = 1;
const PREPROCESSED: u8 = 8;
const RESTRICTED: u8 = 16;
const PADDED_INTERVALS: u8 = 32;
/// A run of zero blocks of this length stands for the rest of a segment of 64 blocks.
const REST_OF_SEGMENT: usize = 5;
const SEGMENT_BLOCKS: usize = 64;
const MAX_INTERVAL_BLOCKS: usize = 4096;

/// Decodes integers of `width` bits, from 1 to 32.
pub(super) fn decode(
    section: Section<'_>,
    width: u32,
    data: &[u8],
    out: &mut [u32],
) -> Result<(), String> {
    let (flags, block_len) = (section.byte(22), usize::from(section.byte(23)));
    let blocks = section.unsigned(24, 2) as usize;
    if flags & SIGNED != 0
        || block_len == 0
        || block_len % 2 == 1
        || !(1..=MAX_INTERVAL_BLOCKS).contains(&blocks)
    {
        return Err(format!(
            "its CCSDS coding has flags {flags}, and {blocks} blocks of {block_len}"
        ));
    }
    let option_width = match width {
        ..=2 if flags & RESTRICTED != 0 => 1,
        ..=4 if flags & RESTRICTED != 0 => 2,
        ..=8 => 3,
        9..=16 => 4,
        _ => 5,
    };
    let is_preprocessed = flags & PREPROCESSED != 0;
    let coding = Coding { width, option_width, block_len, blocks, is_preprocessed };
    let (mut bits, mut interval) = (Bits::new(data), Vec::new());
    for out in out.chunks_mut(blocks * block_len) {
        interval.resize(out.len().next_multiple_of(block_len), 0);
        bits = coding.read_interval(bits, &mut interval)?;
        if is_preprocessed {
            undo_prediction(&interval, u32::MAX >> (32 - width), out);
        } else {
            out.copy_from_slice(&interval[..out.len()]);
        }
        if flags & PADDED_INTERVALS != 0 {
            bits.align();
        }
    }
    Ok(())
}

struct Coding {
    width: u32,
    /// The bits that name a block's coding option.
    option_width: u32,
    block_len: usize,
    /// The blocks from one reference sample to the next.
    blocks: usize,
    /// Whether an interval is a reference sample and then prediction errors.
    is_preprocessed: bool,
}

impl Coding {
    fn read_interval<'a>(&self, mut bits: Bits<'a>, out: &mut [u32]) -> Result<Bits<'a>, String> {
        let (mut index, count) = (0, out.len() / self.block_len);
        while index < count {
            let option = bits.read(self.option_width);
            let is_raw = option == (1 << self.option_width) - 1;
            let is_zero_run = option == 0 && bits.read(1) == 0;
            let mut rest = &mut out[index * self.block_len..];
            let has_reference = self.is_preprocessed && index == 0;
            if has_reference {
                rest[0] = bits.read(self.width);
                rest = &mut rest[1..];
            }
            let (len, mut run) = (self.block_len - usize::from(has_reference), 1);
            if is_zero_run {
                run = match bits.unary() as usize + 1 {
                    REST_OF_SEGMENT => {
                        (self.blocks - index).min(SEGMENT_BLOCKS - index % SEGMENT_BLOCKS)
                    }
                    run => run - usize::from(run > REST_OF_SEGMENT),
                };
                if index + run > self.blocks {
                    return Err("a run of zeros in its CCSDS coding is too long".into());
                }
                rest[..len + (run.min(count - index) - 1) * self.block_len].fill(0);
            } else if is_raw {
                bits.read_all(self.width, &mut rest[..len]);
            } else if option == 0 {
                read_pairs(&mut bits, &mut rest[..len]);
            } else {
                // The high parts of all samples come first, and then their low bits.
                let (block, low) = (&mut rest[..len], option - 1);
                block.iter_mut().for_each(|sample| *sample = bits.unary());
                if low > 0 {
                    block.iter_mut().for_each(|sample| *sample = *sample << low | bits.read(low));
                }
            }
            bits.check()?;
            index += run;
        }
        Ok(bits)
    }
}

/// The second extension option, in which one code numbers a pair of samples along the diagonals of
/// their table. A reference sample takes the place of the first pair's first.
fn read_pairs(bits: &mut Bits<'_>, out: &mut [u32]) {
    let mut pair = || {
        let code = u64::from(bits.unary());
        let sum = ((8 * code + 1).isqrt() - 1) / 2;
        let second = code - sum * (sum + 1) / 2;
        [(sum - second) as u32, second as u32]
    };
    let (odd, pairs) = out.as_rchunks_mut::<2>();
    odd.iter_mut().for_each(|sample| *sample = pair()[1]);
    pairs.fill_with(pair);
}

/// Each sample is predicted by the last. Errors are numbered 0, -1, 1, -2, ... for as long as both
/// signs are possible, and then run on in the one direction that is left.
fn undo_prediction(errors: &[u32], max: u32, out: &mut [u32]) {
    let mut last = errors[0];
    out[0] = last;
    for (sample, &error) in out[1..].iter_mut().zip(&errors[1..]) {
        let (room, size) = (last.min(max.wrapping_sub(last)), error.div_ceil(2));
        last = if size <= room {
            // An odd error e means -(e + 1) / 2, which is !(e / 2).
            last.wrapping_add((error / 2) ^ (error & 1).wrapping_neg())
        } else if room == last {
            error
        } else {
            max.wrapping_sub(error)
        };
        *sample = last;
    }
}
