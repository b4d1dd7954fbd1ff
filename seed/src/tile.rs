//! Renders one tile, with the plan that would serve it.

use std::sync::Arc;
use std::time::Duration;

use tilery_archive::TileCoord;
use tilery_decode::{Block, DecodeError};
use tilery_engine::{
    Backend, CompiledStyle, Error, FeatureStyle, Format, ImageRequest, Scheduler, TileContent,
    TileStyle, Viewport,
};
use tilery_render::{Output, Plan, Rendered, Start, encode_webp, render_on_cpu};

use crate::Seeding;
use crate::blank::{is_blank_buffer, is_blank_png, may_be_black, may_be_blank};

const OVERLOAD_PAUSE: Duration = Duration::from_millis(500);

/// A tile's encoded bytes, or `None` if it is blank, and the back end that rendered it.
pub(crate) type RenderedTile = (Option<Vec<u8>>, Backend);

/// A tile that is planned and ready to render.
#[derive(Debug)]
pub(crate) enum Planned {
    Image(Plan, Arc<CompiledStyle>, Format),
    Features(Viewport, Arc<FeatureStyle>),
    /// A tile for the cache, which may have it already.
    Request(ImageRequest),
    /// No file lies under the tile.
    Blank,
}

impl Planned {
    /// The plan's blocks, if any of them must be fetched from a remote file.
    pub(crate) fn remote_blocks(&mut self) -> Option<&mut [Block]> {
        let Self::Image(plan, ..) = self else { return None };
        plan.blocks.iter().any(Block::needs_fetching).then_some(&mut plan.blocks)
    }

    pub(crate) fn blocks(&self) -> &[Block] {
        if let Self::Image(plan, ..) = self { &plan.blocks } else { &[] }
    }
}

impl Seeding {
    pub(crate) fn viewport(&self, TileCoord { z, x, y }: TileCoord) -> Result<Viewport, Error> {
        Viewport::of_tile(&self.walk.tms, [z.into(), x.into(), y.into()], self.scale)
    }

    pub(crate) async fn plan(&self, coord: TileCoord) -> Result<Planned, Error> {
        let viewport = self.viewport(coord)?;
        if self.is_for_cache {
            let content = TileContent::Rendered(self.style.clone());
            return Ok(Planned::Request(ImageRequest::new(content, viewport)));
        }
        let (style, format) = match self.style.clone() {
            TileStyle::Image(style, format) => (style, format),
            TileStyle::Features(style) => return Ok(Planned::Features(viewport, style)),
        };
        let plan = self.engine.services().planner.plan_image(&style, &viewport, format).await;
        let plan = plan.map_err(|error| at(coord, error))?;
        let is_blank = matches!(&plan.start, Start::Mosaic(warps, _) if warps.is_empty());
        Ok(if is_blank { Planned::Blank } else { Planned::Image(plan, style, format) })
    }

    /// Renders a tile through the scheduler `device`, or without one on the calling thread.
    pub(crate) async fn make(
        &self,
        coord: TileCoord,
        planned: Planned,
        device: Option<&Scheduler>,
    ) -> Result<RenderedTile, Error> {
        let made = match planned {
            Planned::Request(request) => {
                return self.cache(&request).await.map_err(|error| at(coord, error));
            }
            Planned::Blank => Ok((None, Backend::Cpu)),
            Planned::Image(plan, style, format) => {
                self.make_image(coord, plan, (&style, format), device).await
            }
            Planned::Features(viewport, style) => {
                let file = self.engine.services().planner.vector_tile(&style, &viewport).await;
                file.map(|(file, _)| ((!file.is_empty()).then_some(file), Backend::Cpu))
            }
        };
        made.inspect(|made| self.engine.metrics().count_tile(made.1))
            .map_err(|error| at(coord, error))
    }

    /// Renders into the cache. The result is an empty placeholder, so that the tile counts as stored.
    async fn cache(&self, request: &ImageRequest) -> Result<RenderedTile, Error> {
        loop {
            match self.engine.tiles().image(request).await {
                Err(Error::Overloaded(_)) => tokio::time::sleep(OVERLOAD_PAUSE).await,
                image => return Ok((Some(Vec::new()), image?.backend)),
            }
        }
    }

    async fn make_image(
        &self,
        coord: TileCoord,
        plan: Plan,
        (style, format): (&CompiledStyle, Format),
        device: Option<&Scheduler>,
    ) -> Result<RenderedTile, Error> {
        let (sample_bytes, pixels) = (plan.last_shape().value_bytes(), plan.last_shape().pixels());
        let (rendered, backend) = match device {
            Some(scheduler) => scheduler.render(plan, &style.latency).await?,
            None => (self.render_here(&plan)?, Backend::Cpu),
        };
        let file = match (rendered, format) {
            (Rendered::File(file), Format::Png) => (!is_blank_png(&file)).then(|| file.into()),
            (Rendered::File(file), Format::Jpeg) => (!may_be_black(&file, pixels)
                || self.has_values(coord, style, format).await?)
                .then(|| file.into()),
            (Rendered::File(file), _) => (!may_be_blank(&file, sample_bytes)
                || self.has_values(coord, style, format).await?)
                .then(|| file.into()),
            (Rendered::Pixels(buffer), _) if is_blank_buffer(&buffer) => None,
            (Rendered::Pixels(buffer), _) => {
                Some(encode_webp(&buffer, style.is_exact).map_err(Error::Internal)?)
            }
            (Rendered::Blocks(_), _) => return Err(Error::wrong_output()),
        };
        Ok((file, backend))
    }

    async fn has_values(
        &self,
        coord: TileCoord,
        style: &CompiledStyle,
        format: Format,
    ) -> Result<bool, Error> {
        let planner = &self.engine.services().planner;
        let plan = planner.plan_image(style, &self.viewport(coord)?, format).await?;
        let rendered = self.render_here(&Plan { output: Output::Pixels, ..plan })?;
        Ok(!matches!(rendered, Rendered::Pixels(buffer) if is_blank_buffer(&buffer)))
    }

    /// Every core has a batch of its own, so blocks are decoded one by one.
    fn render_here(&self, plan: &Plan) -> Result<Rendered, DecodeError> {
        let cache = &self.engine.services().scheduler().pools().blocks;
        let fetch = |blocks: &[Block]| -> Result<Vec<Arc<_>>, _> {
            blocks.iter().map(|block| cache.get(block)).collect()
        };
        render_on_cpu(plan, fetch, |_, _| {})
    }
}

fn at(TileCoord { z, x, y }: TileCoord, error: Error) -> Error {
    match error {
        Error::DiskFull(_) => error,
        other => other.behind(format_args!("the tile {z}/{x}/{y} cannot be made")),
    }
}
