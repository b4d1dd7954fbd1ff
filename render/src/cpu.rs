//! Runs a plan on the calling thread.

use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tilery_decode::{Block, DecodeError, HostBlock};

use crate::encode::{Encoder, cog, jpeg, png};
use crate::merge::Member;
use crate::{
    Output, Plan, RasterBuffer, Rendered, Selection, Stage, Start, Warp, gradient, merge, warp,
};

/// Buffers that grew past this for one large image are not kept.
const MAX_KEPT_BYTES: usize = 8 << 20;

/// A mosaic's blocks are fetched about this much at a time: enough to decode in parallel, and a
/// bound on memory however many files lie under a tile.
const GROUP_BYTES: usize = 8 << 20;

type Fetched = Result<Vec<Arc<HostBlock>>, DecodeError>;

/// One thread's buffers, reused so that a tile allocates only its result.
#[derive(Default)]
struct Buffers {
    current: RasterBuffer,
    next: RasterBuffer,
    warp: warp::Buffers,
    rasterize: tilery_rasterize::Buffers,
    registers: Vec<f64>,
    encoder: Encoder,
}

/// Renders a plan, getting decoded blocks from `fetch`. Each stage's time goes to `report`.
///
/// `fetch` is called while this thread's buffers are taken out of their slot, so it may run other
/// plans.
pub fn render_on_cpu(
    plan: &Plan,
    mut fetch: impl FnMut(&[Block]) -> Fetched,
    mut report: impl FnMut(&'static str, Duration),
) -> Result<Rendered, DecodeError> {
    thread_local!(static BUFFERS: Cell<Buffers> = Cell::default());
    let mut buffers = BUFFERS.take();
    buffers.render((plan, &plan.blocks), &mut fetch, &mut report)?;
    let started = Instant::now();
    let (image, encoder) = (&buffers.current, &mut buffers.encoder);
    let rendered = match &plan.output {
        Output::Png => Rendered::File(png::encode(image, encoder).into()),
        Output::Jpeg => Rendered::File(jpeg::encode(image, &mut encoder.planes).into()),
        Output::JpegIfOpaque if png::is_opaque(image) => {
            Rendered::File(jpeg::encode(image, &mut encoder.planes).into())
        }
        Output::PngWithAlpha | Output::JpegIfOpaque => {
            Rendered::File(png::encode_bytes(image, true, encoder).into())
        }
        Output::Cog(description) => {
            Rendered::File(cog::encode(description, &[image], encoder).into())
        }
        Output::CogBlocks => Rendered::Blocks(cog::blocks(image, encoder)),
        Output::Pixels => Rendered::Pixels(std::mem::take(&mut buffers.current)),
    };
    report("encode", started.elapsed());
    if buffers.current.capacity() + buffers.next.capacity() <= MAX_KEPT_BYTES
        && buffers.rasterize.is_worth_keeping()
    {
        BUFFERS.set(buffers);
    }
    Ok(rendered)
}

/// Applies stages to an image that is already on the host.
pub fn apply_stages(image: RasterBuffer, stages: &[Stage]) -> RasterBuffer {
    let mut buffers = Buffers { current: image, ..Buffers::default() };
    for stage in stages {
        buffers.apply(stage);
    }
    buffers.current
}

impl Buffers {
    /// Renders a plan's last image into `current`. A part takes its blocks from the whole plan's
    /// list, since only those carry the fetched bytes.
    fn render(
        &mut self,
        (plan, mut blocks): (&Plan, &[Block]),
        fetch: &mut impl FnMut(&[Block]) -> Fetched,
        report: &mut impl FnMut(&'static str, Duration),
    ) -> Result<(), DecodeError> {
        let (mut started, mut decoding) = (Instant::now(), Duration::ZERO);
        let mut timed = |blocks: &[Block]| {
            let started = Instant::now();
            fetch(blocks).inspect(|_| decoding += started.elapsed())
        };
        match &plan.start {
            Start::Warp(warp) => {
                warp.run((&timed(blocks)?, &mut |_| Vec::new()), &mut self.warp, &mut self.current);
            }
            Start::Mosaic(warps, selection) => {
                self.merge((plan, blocks), (warps, *selection), timed)?;
            }
            Start::Shapes(shapes) => shapes.run(&mut self.rasterize, &mut self.current),
            Start::Parts(parts, combine) => {
                let images = self.render_parts((parts, blocks), fetch, report)?;
                started = Instant::now();
                self.current.reshape(plan.shape);
                combine.run(&images, &mut self.current);
            }
            Start::Bands(parts, gather) => {
                let images = self.render_parts((parts, blocks), fetch, report)?;
                started = Instant::now();
                self.current.reshape(plan.shape);
                gather.run(&images, &mut self.current);
            }
            Start::Scenes(scenes, selection) => {
                let (mut merged, mut outcome) = (RasterBuffer::new(plan.shape), Ok(()));
                let members = scenes.iter().map_while(|&(corner, ref scene)| {
                    let (scene_blocks, own_start);
                    ((scene_blocks, blocks), own_start) =
                        (blocks.split_at(scene.blocks.len()), Instant::now());
                    outcome = self.render((scene, scene_blocks), fetch, report);
                    started += own_start.elapsed();
                    let image = std::mem::take(&mut self.current);
                    outcome.is_ok().then_some(Member { corner, conversion: &[], image })
                });
                merge::run(*selection, members, &mut merged);
                self.current = outcome.map(|()| merged)?;
            }
            Start::Pixels(image) => self.current.clone_from(image),
        }
        let name = match plan.start {
            Start::Shapes(_) => "rasterize",
            Start::Parts(..) | Start::Bands(..) | Start::Scenes(..) | Start::Pixels(_) => "style",
            Start::Warp(_) | Start::Mosaic(..) => {
                report("decode", decoding);
                "warp"
            }
        };
        report(name, started.elapsed().saturating_sub(decoding));
        if !plan.stages.is_empty() {
            let started = Instant::now();
            plan.stages.iter().for_each(|stage| self.apply(stage));
            report("style", started.elapsed());
        }
        Ok(())
    }

    /// Renders the last image of each of some plans, whose blocks follow one another in `blocks`.
    fn render_parts(
        &mut self,
        (parts, mut blocks): (&[Plan], &[Block]),
        fetch: &mut impl FnMut(&[Block]) -> Fetched,
        report: &mut impl FnMut(&'static str, Duration),
    ) -> Result<Vec<RasterBuffer>, DecodeError> {
        let mut images = Vec::new();
        for part in parts {
            let part_blocks;
            (part_blocks, blocks) = blocks.split_at(part.blocks.len());
            self.render((part, part_blocks), fetch, report)?;
            images.push(std::mem::take(&mut self.current));
        }
        Ok(images)
    }

    fn merge(
        &mut self,
        (plan, blocks): (&Plan, &[Block]),
        (warps, selection): (&[Warp], Selection),
        mut fetch: impl FnMut(&[Block]) -> Fetched,
    ) -> Result<(), DecodeError> {
        let (mut held, mut first_held, mut outcome) = (Vec::new(), 0, Ok(()));
        let members = warps.iter().enumerate().map_while(|(index, warp)| {
            if warp.blocks.end > first_held + held.len() {
                held.clear();
                first_held = warp.blocks.start;
                held = fetch(&blocks[first_held..group_end(blocks, &warps[index..])])
                    .map_err(|error| outcome = Err(error))
                    .ok()?;
            }
            let mut image = RasterBuffer::default();
            let warp_blocks = &held[warp.blocks.start - first_held..][..warp.blocks.len()];
            let mut neighbours = |range: Range<usize>| {
                fetch(&blocks[range]).map_err(|error| outcome = Err(error)).unwrap_or_default()
            };
            warp.run((warp_blocks, &mut neighbours), &mut self.warp, &mut image);
            Some(Member { corner: warp.corner(), conversion: &warp.conversion, image })
        });
        self.current.reshape(plan.shape);
        merge::run(selection, members, &mut self.current);
        outcome
    }

    fn apply(&mut self, stage: &Stage) {
        if let Stage::Stamp(stamps) = stage
            && self.current.shape().bands == 3
        {
            self.current.reshape(stage.shape(self.current.shape()));
            return stamps.draw(&mut self.current);
        }
        let (from, to) = (&self.current, &mut self.next);
        to.reshape(stage.shape(from.shape()));
        match stage {
            Stage::Compute(calculation) => calculation.run(from, to, &mut self.registers),
            Stage::Gradient(ground_sizes) => {
                gradient::run(ground_sizes, from, to, &mut self.registers);
            }
            Stage::Paint(paint) => paint.run(from, to),
            Stage::Stamp(stamps) => stamps.draw_over_grey(from, to),
            Stage::Opaque => return self.current.parts_mut::<u8>().1.fill(255),
            Stage::Zones(zones) => zones.run(from, to),
        }
        std::mem::swap(&mut self.current, &mut self.next);
    }
}

/// The end of the range of blocks to fetch together with the first warp's.
fn group_end(blocks: &[Block], warps: &[Warp]) -> usize {
    let mut bytes = 0;
    let last = warps.iter().find(|warp| {
        bytes += blocks[warp.blocks.clone()].iter().map(Block::decoded_len).sum::<usize>();
        bytes >= GROUP_BYTES
    });
    last.or(warps.last()).map_or(0, |warp| warp.blocks.end)
}
