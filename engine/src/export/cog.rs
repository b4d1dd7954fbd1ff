//! Writes a cloud-optimised GeoTIFF of any size, a few blocks at a time.

use std::io::{Seek, Write};

use futures_util::{StreamExt, stream};
use tilery_decode::{Description, SampleType, TiffWriter};
use tilery_render::{
    Output, Plan, RasterShape, Rendered, cog_blocks, cog_entries, with_alpha_band,
};

use crate::Error;
use crate::schedule::{Latency, Scheduler};
use crate::tile::Viewport;

const BLOCK: u32 = 512;
/// The TIFF directories of a larger file would not fit in modest memory.
const MAX_BLOCKS: usize = 1 << 24;
const BLOCKS_PER_THREAD: usize = 4;

fn block_count((width, height): (u32, u32)) -> usize {
    width.div_ceil(BLOCK) as usize * height.div_ceil(BLOCK) as usize
}

pub(super) fn check_block_count(size: (u32, u32)) -> Result<(), Error> {
    match block_count(size) {
        ..=MAX_BLOCKS => Ok(()),
        blocks => Err(Error::TooLarge(format!(
            "the image has {blocks} blocks of {BLOCK} x {BLOCK} pixels, and the limit is {MAX_BLOCKS}"
        ))),
    }
}

/// The file to write. Each overview is rendered from the source, and not from the level above it.
pub(super) struct CogFile<'a> {
    pub(super) viewport: &'a Viewport,
    /// The bands and the sample type; its size is not used.
    pub(super) shape: RasterShape,
    /// With `alpha`, the pixels' opacity is written as one more band.
    pub(super) description: Description,
}

impl CogFile<'_> {
    /// `plan` plans one block, and says whether it is blank. `progress` is called with the number of
    /// finished blocks and the total.
    pub(super) async fn write(
        self,
        (scheduler, out): (&Scheduler, impl Write + Seek),
        plan: impl AsyncFn(Viewport) -> Result<(Plan, bool), Error>,
        mut progress: impl FnMut(usize, usize),
    ) -> Result<(), Error> {
        let Self { viewport, shape, description } = self;
        let halved = |&(width, height): &(u32, u32)| {
            (width.max(height) > BLOCK).then(|| (width.div_ceil(2), height.div_ceil(2)))
        };
        let sizes: Vec<_> = std::iter::successors(Some(viewport.size), halved).collect();
        let has_alpha = description.alpha;
        let bands = shape.bands + u32::from(has_alpha);
        // GDAL takes only such an alpha band for the mask, and would prefer a mask of one bit to it.
        let is_alpha_the_mask =
            has_alpha && matches!((bands, shape.sample), (2 | 4, SampleType::U8 | SampleType::U16));
        let arrays = if is_alpha_the_mask { 1 } else { 2 };
        let entries = sizes.iter().flat_map(|&size| {
            let shape = RasterShape::new(size, bands, shape.sample);
            cog_entries(&shape, BLOCK, size != viewport.size).into_iter().take(arrays)
        });
        let mut writer = TiffWriter::new(out, description, entries)?;
        let (total, mut done) = (sizes.iter().copied().map(block_count).sum(), 0);
        let (latency, blank) = (Latency::default(), tokio::sync::OnceCell::new());
        let at_once = BLOCKS_PER_THREAD * scheduler.pools().foreground.current_num_threads();
        for (level, &size) in sizes.iter().enumerate().rev() {
            let whole = Viewport::new(viewport.crs.clone(), viewport.bounds, size);
            let steps = |side: u32| (0..side).step_by(BLOCK as usize);
            let corners = steps(size.1).flat_map(|y| steps(size.0).map(move |x| (x, y)));
            let render_block = async |(x, y): (u32, u32)| {
                let size = (BLOCK.min(size.0 - x), BLOCK.min(size.1 - y));
                let (plan, is_blank) = plan(whole.part((x, y), size)).await?;
                // A back end fits its blocks to the image, so the corner's is padded here.
                let output = if has_alpha || size.0.max(size.1) < BLOCK {
                    Output::Pixels
                } else {
                    Output::CogBlocks
                };
                let render =
                    async || match scheduler.render(Plan { output, ..plan }, &latency).await?.0 {
                        Rendered::Blocks(blocks) => Ok(blocks),
                        Rendered::Pixels(pixels) if has_alpha => {
                            // As in GDAL, alpha ends at 65,535 in `uint16` and otherwise at 255.
                            let factor = if shape.sample == SampleType::U16 { 257.0 } else { 1.0 };
                            let level = |alpha| f64::from(alpha) * factor;
                            Ok(cog_blocks(&with_alpha_band(&pixels, level), BLOCK))
                        }
                        Rendered::Pixels(pixels) => Ok(cog_blocks(&pixels, BLOCK)),
                        Rendered::File(_) => Err(Error::wrong_output()),
                    };
                if is_blank && size == (BLOCK, BLOCK) {
                    blank.get_or_try_init(render).await.cloned()
                } else {
                    render().await
                }
            };
            let mut blocks =
                std::pin::pin!(stream::iter(corners).map(render_block).buffered(at_once));
            while let Some(values_and_mask) = blocks.next().await {
                for (index, block) in values_and_mask?.iter().take(arrays).enumerate() {
                    writer.append(arrays * level + index, block)?;
                }
                done += 1;
                progress(done, total);
                // Blank blocks never await, and the caller must be able to cancel.
                if done % at_once == 0 {
                    tokio::task::yield_now().await;
                }
            }
        }
        Ok(writer.finish().map(drop)?)
    }
}
