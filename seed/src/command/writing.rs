//! Writes the tiles that an output lacks: a new one, one of an interrupted run, or an archive of other zooms.

use std::ops::RangeInclusive;
use std::path::Path;

use tilery_archive::{Archive, Output, Run};
use tilery_config::without_secrets;
use tilery_engine::{Backend, Error, Layer};

use super::Seeder;
use crate::destination::{Destination, OutputState};
use crate::request::SeedRequest;
use crate::{Progress, Seeding};

type Watch<'a> = dyn FnMut(&Progress) + 'a;

/// One call of [`Seeder::write`], which has claimed its output.
pub(super) struct Writing<'a> {
    pub(super) seeder: &'a Seeder,
    pub(super) layer: &'a Layer,
    pub(super) request: &'a SeedRequest,
    /// The output as the user named it.
    pub(super) out: &'a Path,
    pub(super) output: Output,
    pub(super) destination: Destination,
}

impl Writing<'_> {
    pub(super) fn write(&self, watch: &mut Watch<'_>) -> Result<Progress, Error> {
        let asked = self.seeder.prepare(self.layer, self.request, self.out)?;
        match self.output.archive_to_extend(&asked.run).filter(|_| self.destination.is_local()) {
            Some((old, earlier)) => self.extend(&asked, old, &earlier, watch),
            None => self.write_parts(self.parts(asked)?, watch),
        }
    }

    /// Replaces a finished archive by one that also has the zooms that are asked for.
    fn extend(
        &self,
        asked: &Seeding,
        old: Archive,
        earlier: &Run,
        watch: &mut Watch<'_>,
    ) -> Result<Progress, Error> {
        let zooms = joined(&asked.walk.zooms, earlier).map_err(|error| self.failure(error))?;
        let (whole, stored) = (self.at_zooms(zooms)?, old.stored());
        let writer = self.output.extending_writer(old, &whole.about, &whole.run);
        let writer = writer.map_err(|error| self.failure(error))?;
        let state = writer.map_or(OutputState::Complete(stored), OutputState::Unfinished);
        self.complete(&whole, state, watch)
    }

    /// Divides a run by the zooms of those that the output has records of, so that each can be resumed.
    fn parts(&self, asked: Seeding) -> Result<Vec<Seeding>, Error> {
        let recorded = self.destination.recorded_runs(&self.output);
        let parts = asked.run.parts(&recorded.map_err(|error| self.failure(error))?);
        let zooms = asked.walk.zooms.clone();
        if parts == [zooms.clone()] {
            return Ok(vec![asked]);
        }
        // A part may have the zooms of an earlier run, of which only those asked for are rendered now.
        let part =
            |part_zooms| Ok(Seeding { wanted_zooms: zooms.clone(), ..self.at_zooms(part_zooms)? });
        parts.into_iter().map(part).collect()
    }

    /// Completes runs in turn, with the progress of all together, and publishes the output.
    fn write_parts(&self, parts: Vec<Seeding>, watch: &mut Watch<'_>) -> Result<Progress, Error> {
        let (mut before, mut after) =
            (Progress::default(), parts.iter().map(Seeding::total).sum::<u64>());
        for part in parts {
            after -= part.total();
            let state = self.destination.open(&self.output, &part.about, &part.run);
            let state = state.map_err(|error| self.failure(error))?;
            let progress = self.complete(&part, state, &mut |progress| {
                watch(&before.and(Progress { total: progress.total + after, ..*progress }));
            })?;
            before = before.and(progress);
        }
        self.destination.publish().map_err(|error| self.failure(error))?;
        Ok(before)
    }

    /// Renders the tiles that one run still lacks, and finishes its writer.
    fn complete(
        &self,
        seeding: &Seeding,
        state: OutputState,
        watch: &mut Watch<'_>,
    ) -> Result<Progress, Error> {
        let writer = match state {
            OutputState::Complete(stored) => return Ok(seeding.found_complete(stored)),
            OutputState::Unfinished(writer) => writer,
        };
        let progress = seeding.run(&*writer, &self.seeder.context, |progress| {
            watch(progress);
            true
        })?;
        let [cpu_blocks, gpu_blocks] = [Backend::Cpu, Backend::Gpu]
            .map(|backend| self.seeder.engine.metrics().blocks_decoded(backend));
        tracing::debug!(cpu_blocks, gpu_blocks, "every tile is made");
        self.output.finish(writer).map_err(|error| self.failure(error))?;
        Ok(progress)
    }

    /// The request at other zooms.
    fn at_zooms(&self, zooms: RangeInclusive<u8>) -> Result<Seeding, Error> {
        let zoom = Some(format!("{}-{}", zooms.start(), zooms.end()));
        self.seeder.prepare(self.layer, &SeedRequest { zoom, ..self.request.clone() }, self.out)
    }

    fn failure(&self, error: impl Into<Error>) -> Error {
        at_path(self.out, error)
    }
}

/// An error with the output's name before it, unless the disk is full.
pub(super) fn at_path(out: &Path, error: impl Into<Error>) -> Error {
    match error.into() {
        full @ Error::DiskFull(_) => full,
        other => other.behind(without_secrets(&out.to_string_lossy())),
    }
}

/// The zooms of an archive once those that are asked for are added.
fn joined(asked: &RangeInclusive<u8>, earlier: &Run) -> Result<RangeInclusive<u8>, Error> {
    let (first, last) = earlier.zooms().unwrap_or(asked.clone()).into_inner();
    let (start, end) = (first.min(*asked.start()), last.max(*asked.end()));
    if *asked.start() > last.saturating_add(1) || asked.end().saturating_add(1) < first {
        return Err(Error::Conflict(format!(
            "it has zooms {first}-{last}, and an archive cannot skip any; extend it with --zoom {start}-{end}"
        )));
    }
    Ok(start..=end)
}
