//! What decoding all of a raster would cost, known from its tables before any block is read.

use std::sync::Arc;

use tilery_config::{Limits, written_size};

use crate::{Block, BlockImage, DecodeError, Raster};

/// No byte codec compresses better than this. What a block yields beyond it counts as inflated.
const MAX_PLAUSIBLE_COMPRESSION: usize = 1 << 17;

/// Sums of decoded bytes. Blocks that a sparse file leaves out cost nothing.
#[derive(Default)]
struct Cost {
    decoded: usize,
    inflated: usize,
}

impl Cost {
    fn of(mut blocks: Vec<Block>) -> Self {
        let file = |block: &Block| std::ptr::from_ref(block.source());
        blocks.sort_by_key(|block| (file(block), block.stored_offset()));
        let mut cost = Self::default();
        for blocks in blocks.chunk_by(|a, b| file(a) == file(b)) {
            let mut used = 0;
            for block in blocks {
                let (start, len) = (block.stored_offset(), block.stored_len());
                let end = start + len as u64;
                let unshared = end.saturating_sub(start.max(used)) as usize;
                let inflated = if 2 * unshared < len {
                    block.decoded_len().max(len)
                } else {
                    block
                        .decoded_len()
                        .saturating_sub(unshared.saturating_mul(MAX_PLAUSIBLE_COMPRESSION))
                };
                cost.add(block.decoded_len(), inflated);
                used = used.max(end);
            }
        }
        cost
    }

    fn add(&mut self, decoded: usize, inflated: usize) {
        self.decoded = self.decoded.saturating_add(decoded);
        self.inflated = self.inflated.saturating_add(inflated);
    }

    fn check(&self, limits: &Limits) -> Result<(), DecodeError> {
        let [decoded, inflated] = [self.decoded, self.inflated].map(written_size);
        limits.max_decoded().check(self.decoded, format_args!("it decodes to {decoded}"))?;
        let message =
            format_args!("its blocks make {inflated} out of next to no bytes of their own");
        Ok(limits.max_inflated().check(self.inflated, message)?)
    }
}

impl Raster {
    /// Fails if decoding every block would exceed the raster's limits.
    pub fn check_decoded_size(&self) -> Result<(), DecodeError> {
        let distinct = |image: &Arc<BlockImage>| {
            let mut blocks: Vec<_> = image.present_blocks().collect();
            if !image.is_streamed() {
                blocks.sort_by_key(Block::content);
                blocks.dedup_by_key(|block| block.content());
            }
            blocks
        };
        Cost::of(self.images().flat_map(distinct).collect()).check(&self.limits)
    }

    /// Fails if building levels from `inputs` would exceed the raster's limits.
    pub(crate) fn check_building(&self, inputs: &[&Arc<BlockImage>]) -> Result<(), DecodeError> {
        let mut cost = Cost::of(inputs.iter().flat_map(|image| image.present_blocks()).collect());
        // Built pixels have every band, also where the file has only some.
        for image in inputs.iter().filter(|image| image.planar) {
            let mut positions: Vec<_> = image
                .present_blocks()
                .map(|block| (block.position().1, block.position().2))
                .collect();
            let present = positions.len();
            positions.sort_unstable();
            positions.dedup();
            let absent = positions.len() * image.planes() as usize - present;
            cost.add(0, absent.saturating_mul(image.block_bytes()));
        }
        cost.check(&self.limits)
    }
}
