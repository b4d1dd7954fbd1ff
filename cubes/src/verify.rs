//! Decodes all of an uploaded cube, so that damage is found before the upload is accepted.

use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;
use tilery_config::written_size;
use tilery_decode::DecodeError;

use crate::array::indices_within;
use crate::{Cube, Variable};

/// A variable may claim any number of chunks and store none. So only this many are looked for, and
/// one more for every few bytes of the file. Any others are checked when they are first read.
const FREE_POSITIONS: usize = 1 << 16;
const BYTES_PER_POSITION: usize = 16;
/// No byte codec compresses better than this. What a file yields beyond it counts as inflated.
const MAX_PLAUSIBLE_COMPRESSION: usize = 1 << 17;
const BATCH_CHUNKS: usize = 4096;

impl Cube {
    /// Decodes every stored chunk of the numeric variables, in parallel and within the limits.
    pub fn verify(&self) -> Result<(), DecodeError> {
        let size: usize = self.sources.iter().map(|source| source.size() as usize).sum();
        let (mut room, decoded) = (FREE_POSITIONS + size / BYTES_PER_POSITION, AtomicUsize::new(0));
        for variable in self.variables.iter().filter(|variable| variable.sample().is_some()) {
            let (array, Variable { options, .. }) = (variable.numeric_array()?.0, &**variable);
            let verify = |position: &Vec<u64>| {
                let Some(chunk) = array.locate(position)? else { return Ok(()) };
                let total =
                    decoded.fetch_add(array.chunk_bytes, Ordering::Relaxed) + array.chunk_bytes;
                let inflated = total.saturating_sub(size.saturating_mul(MAX_PLAUSIBLE_COMPRESSION));
                let found = format_args!("it decodes to {} or more", written_size(total));
                options.limits.max_decoded().check(total, found)?;
                options.limits.max_inflated().check(inflated, found)?;
                let stored = chunk.read()?;
                array.decode(position, &(chunk, stored)).map(drop)
            };
            let mut positions = indices_within(array.chunks_under(&array.everything()));
            loop {
                let batch: Vec<_> = positions.by_ref().take(room.min(BATCH_CHUNKS)).collect();
                if batch.is_empty() {
                    break;
                }
                room -= batch.len();
                batch.par_iter().try_for_each(verify)?;
            }
        }
        Ok(())
    }
}
