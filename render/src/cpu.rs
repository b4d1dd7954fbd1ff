//! Runs a plan on the calling thread.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tilery_decode::HostBlock;

use crate::encode::{Encoder, cog, png};
use crate::{Output, Picture, Plan, Rendered, Selection, Stage, gradient, merge, warp};

/// Buffers that grew past this for one large picture are not kept.
const KEPT_BYTES: usize = 8 << 20;

/// One thread's buffers, reused so that a tile allocates only its result.
#[derive(Default)]
struct Buffers {
    current: Picture,
    next: Picture,
    warp: warp::Buffers,
    registers: Vec<f64>,
    encoder: Encoder,
}

/// Renders from `blocks`, which are the plan's own, decoded. Each stage's time goes to `report`.
pub fn render_on_cpu(
    plan: &Plan,
    blocks: &[Arc<HostBlock>],
    mut report: impl FnMut(&'static str, Duration),
) -> Rendered {
    thread_local!(static BUFFERS: RefCell<Buffers> = RefCell::default());
    let mut started = Instant::now();
    let mut end_stage =
        |name| report(name, std::mem::replace(&mut started, Instant::now()).elapsed());
    BUFFERS.with_borrow_mut(|buffers| {
        buffers.warp(plan, blocks);
        end_stage("warp");
        if !plan.stages.is_empty() {
            plan.stages.iter().for_each(|stage| buffers.apply(stage));
            end_stage("style");
        }
        let rendered = match &plan.output {
            Output::Png => Rendered::File(png::encode(&buffers.current, &mut buffers.encoder)),
            Output::Cog(description) => {
                Rendered::File(cog::encode(description, &[&buffers.current], &mut buffers.encoder))
            }
            Output::Picture => Rendered::Picture(std::mem::take(&mut buffers.current)),
        };
        end_stage("encode");
        if buffers.current.capacity() + buffers.next.capacity() > KEPT_BYTES {
            *buffers = Buffers::default();
        }
        rendered
    })
}

/// Takes a picture that is already on the host through some stages.
pub fn apply_stages(picture: Picture, stages: &[Stage]) -> Picture {
    let mut buffers = Buffers { current: picture, ..Buffers::default() };
    for stage in stages {
        buffers.apply(stage);
    }
    buffers.current
}

impl Buffers {
    fn warp(&mut self, plan: &Plan, blocks: &[Arc<HostBlock>]) {
        if let Some(warp) = plan.only_warp() {
            return warp.run(blocks, &mut self.warp, &mut self.current);
        }
        let members = plan.warps.iter().map(|warp| {
            let mut picture = Picture::default();
            warp.run(blocks, &mut self.warp, &mut picture);
            (warp.corner(), picture)
        });
        self.current.reshape(plan.form);
        merge::run(plan.selection.unwrap_or(Selection::First), members, &mut self.current);
    }

    fn apply(&mut self, stage: &Stage) {
        let (from, to) = (&self.current, &mut self.next);
        to.reshape(stage.form(from.form()));
        match stage {
            Stage::Compute(calculation) => calculation.run(from, to, &mut self.registers),
            Stage::Gradient(ground) => gradient::run(ground, from, to, &mut self.registers),
            Stage::Paint(paint) => paint.run(from, to),
        }
        std::mem::swap(&mut self.current, &mut self.next);
    }
}
