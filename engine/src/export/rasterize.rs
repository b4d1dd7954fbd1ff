//! Burns a vector layer into a cloud-optimised GeoTIFF of any size, a few blocks at a time.

use std::io::{Seek, Write};
use std::path::Path;
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use tilery_config::Settings;
use tilery_decode::TiffWriter;
use tilery_rasterize::{Burn, Geometry, Method};
use tilery_render::{Output, Plan, RasterShape, Rendered, cog_entries};

use super::atomic_file::AtomicFile;
use crate::Error;
use crate::catalog::open_single;
use crate::metrics::Metrics;
use crate::params::{Format, Parameters, Query, StyleUse};
use crate::schedule::{Latency, Scheduler};
use crate::source::LayerOptions;
use crate::style::{burn_of, merge_vector_parameters};
use crate::tile::{Viewport, checked_bounds, checked_size, parse_crs};

const BLOCK: u32 = 512;
/// The TIFF directories of a larger file would not fit in modest memory.
const MAX_BLOCKS: usize = 1 << 24;
const BLOCKS_PER_THREAD: usize = 4;

/// The layer to rasterize, and the raster to write.
#[derive(Debug)]
pub struct RasterizeRequest<'a> {
    /// A file, or the id of a stored layer.
    pub source: &'a Path,
    /// The options for opening the source.
    pub options: LayerOptions,
    /// The file to write, which appears whole or not at all.
    pub out: &'a Path,
    /// West, south, east and north.
    pub bounds: [f64; 4],
    /// Width and height in pixels.
    pub size: [u64; 2],
    /// The CRS of the bounds and the result; by default the source's.
    pub crs: Option<&'a str>,
    /// The rasterization parameters.
    pub query: Query<'a>,
}

/// Writes the file. `progress` is called with the number of finished blocks and the total.
pub async fn rasterize_to_file(
    settings: &Settings,
    request: RasterizeRequest<'_>,
    progress: impl FnMut(usize, usize),
) -> Result<(), Error> {
    let size = checked_size(request.size, i32::MAX as u32)?;
    let blocks = block_count(size);
    if blocks > MAX_BLOCKS {
        return Err(Error::TooLarge(format!(
            "the image has {blocks} blocks of {BLOCK} x {BLOCK} pixels, and the limit is {MAX_BLOCKS}"
        )));
    }
    let parameters = Parameters::from_strict_query(request.query, StyleUse::Burning)?;
    let layer = open_single(settings, request.source, &request.options)?;
    let vectors = layer.vectors("rasterize")?;
    layer.source.check_kind(&parameters)?;
    let burn = Arc::new(burn_of(
        &merge_vector_parameters(&parameters, &layer.style, vectors, Format::Cog),
        vectors,
    )?);
    let crs = request.crs.map_or(Ok(vectors.crs.clone()), |text| parse_crs(Some(text)))?;
    let viewport =
        Viewport::new(crs.clone(), checked_bounds("bounds", request.bounds, &crs)?, size);
    let metrics = Arc::new(Metrics::new()?);
    let (geometry, scheduler) = (vectors.geometry(&crs), Scheduler::start(settings, &metrics)?);
    let file = AtomicFile::new(request.out, &[&layer])?;
    let burner = Burner { geometry, burn, scheduler };
    burner.write(&viewport, file.writer(), progress).await?;
    file.keep()
}

fn block_count((width, height): (u32, u32)) -> usize {
    width.div_ceil(BLOCK) as usize * height.div_ceil(BLOCK) as usize
}

struct Burner {
    geometry: Geometry,
    burn: Arc<Burn>,
    scheduler: Scheduler,
}

impl Burner {
    /// Writes every level. Overviews are rasterized from the geometry, not downsampled.
    async fn write(
        &self,
        viewport: &Viewport,
        out: impl Write + Seek,
        mut progress: impl FnMut(usize, usize),
    ) -> Result<(), Error> {
        let halved = |&(width, height): &(u32, u32)| {
            (width.max(height) > BLOCK).then(|| (width.div_ceil(2), height.div_ceil(2)))
        };
        let sizes: Vec<_> = std::iter::successors(Some(viewport.size), halved).collect();
        let shape = |size| RasterShape::new(size, 1, self.burn.sample);
        let entries =
            sizes.iter().flat_map(|&size| cog_entries(&shape(size), BLOCK, size != viewport.size));
        let mut writer =
            TiffWriter::new(out, viewport.describe_burn(&shape(viewport.size)), entries)?;
        let (total, mut done) = (sizes.iter().copied().map(block_count).sum(), 0);
        let (latency, blank) = (Latency::default(), tokio::sync::OnceCell::new());
        let at_once = BLOCKS_PER_THREAD * self.scheduler.pools().foreground.current_num_threads();
        for (level, &size) in sizes.iter().enumerate().rev() {
            let lattice = Viewport::new(viewport.crs.clone(), viewport.bounds, size).lattice;
            let steps = |side: u32| (0..i64::from(side)).step_by(BLOCK as usize);
            let corners = steps(size.1).flat_map(|y| steps(size.0).map(move |x| (x, y)));
            let burn_block = async |corner| {
                let method = Method::Burn(Arc::clone(&self.burn));
                let shapes = self.geometry.plan(&lattice, corner, (BLOCK, BLOCK), method);
                let is_blank = shapes.is_blank();
                let plan = Plan { output: Output::CogBlocks, ..Plan::of_shapes(shapes) };
                let render = async || match self.scheduler.render(plan, &latency).await?.0 {
                    Rendered::Blocks(blocks) => Ok(blocks),
                    _ => Err(Error::wrong_output()),
                };
                if is_blank { blank.get_or_try_init(render).await.cloned() } else { render().await }
            };
            let mut blocks =
                std::pin::pin!(stream::iter(corners).map(burn_block).buffered(at_once));
            while let Some(values_and_mask) = blocks.next().await {
                for (index, block) in values_and_mask?.iter().enumerate() {
                    writer.append(2 * level + index, block)?;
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
