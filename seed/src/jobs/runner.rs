//! The thread that runs the jobs, one at a time.

use std::os::unix::fs::MetadataExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::time::{Duration, Instant};

use tilery_archive::{Archive, ArchiveError, Output, Shard, Tile, Writer};
use tilery_engine::{Error, Scope};

use super::job::{Job, JobState};
use super::{Jobs, OUTPUT};
use crate::Progress;
use crate::RenderContext;
use crate::Seeding;

/// Seconds between retries when a remote source fails, or is still opening after a restart.
const PAUSES: [u64; 5] = [1, 2, 4, 8, 16];
/// The unit of `st_blocks`, in bytes.
const DISK_BLOCK: u64 = 512;

/// The writer for jobs that fill the cache, which stores each tile as it is rendered.
struct NoWriter;

impl Writer for NoWriter {
    fn stored_before(&self, _: u64) -> Option<u32> {
        None
    }

    fn write(&self, _: u64, _: Vec<Tile>) -> Result<(), ArchiveError> {
        Ok(())
    }
}

impl Jobs {
    pub(super) fn run_all(&self) {
        loop {
            let mut list = self.list.lock();
            let is_queued = |job: &&Job| job.state == JobState::Queued;
            self.job_queued.wait_while(&mut list, |list| !list.iter().any(|job| is_queued(&job)));
            let next = list.iter().find(is_queued).map(|job| job.id.clone());
            drop(list);
            if let Some(job) = next.and_then(|id| self.begin(&id)) {
                let outcome = catch_unwind(AssertUnwindSafe(|| self.attempt_with_retries(&job)));
                self.end(&job.id, outcome.unwrap_or_else(|_| Err(Error::task_failed())));
            }
        }
    }

    fn begin(&self, id: &str) -> Option<Job> {
        let _guard = self.changing.lock();
        let job = self.get(id).ok().filter(Job::is_active)?;
        // If the record is not saved, a restart finds the job queued, which is as good.
        self.change(job.clone(), JobState::Running).ok();
        Some(job)
    }

    fn end(&self, id: &str, outcome: Result<(), Error>) {
        let _guard = self.changing.lock();
        let Some(job) = self.get(id).ok().filter(Job::is_active) else {
            self.discard_output(id);
            // The folder is empty only if the job has been removed meanwhile.
            std::fs::remove_dir(self.root().join(id)).ok();
            return;
        };
        let changed = match outcome {
            Ok(()) => {
                let file = self.archive_path(&job).and_then(|path| path.metadata().ok());
                tracing::info!(job = id, tiles = job.stored, "job done");
                self.change(Job { size: file.map(|file| file.len()), ..job }, JobState::Done)
            }
            Err(error) => {
                self.discard_output(id);
                tracing::warn!(job = id, "a job failed: {error}");
                self.change(Job { error: Some(error.to_string()), ..job }, JobState::Failed)
            }
        };
        if let Err(error) = changed {
            tracing::warn!(job = id, "a job's end is not recorded: {error}");
        }
    }

    fn attempt_with_retries(&self, job: &Job) -> Result<(), Error> {
        for pause in PAUSES {
            match self.attempt(job) {
                Err(error)
                    if error.is_remote() && self.get(&job.id).is_ok_and(|job| job.is_active()) =>
                {
                    std::thread::sleep(Duration::from_secs(pause));
                }
                outcome => return outcome,
            }
        }
        self.attempt(job)
    }

    /// Runs a job once. One that is cancelled meanwhile returns `Ok`, unfinished.
    fn attempt(&self, job: &Job) -> Result<(), Error> {
        // The caller's rights were checked when the job was queued.
        let catalog = self.engine.catalog().view(Scope::everything());
        let seeding =
            job.request.prepare(&self.engine, &catalog, self.settings.limits.max_job_tiles)?;
        let Some(path) = self.archive_path(job) else {
            return self.make(&job.id, &seeding, &NoWriter).map(drop);
        };
        let open = || -> Result<_, ArchiveError> {
            let output = Output::claim(&path, Shard::WHOLE)?;
            Ok((output.writer(&seeding.about, &seeding.run)?, output))
        };
        // If the layer or its style has changed since the last attempt, that attempt's tiles are useless.
        let anew = |_| {
            self.discard_output(&job.id);
            open()
        };
        match open().or_else(anew)? {
            (Some(writer), output) => {
                if self.make(&job.id, &seeding, &*writer)?.is_complete() {
                    output.finish(writer)?;
                }
            }
            (None, _) => {
                self.report(&job.id, &seeding.found_complete(Archive::open(&path)?.stored()), 0.0);
            }
        }
        self.check_storage(&job.id)
    }

    fn make(&self, id: &str, seeding: &Seeding, writer: &dyn Writer) -> Result<Progress, Error> {
        let context = RenderContext::of_job(self.engine.services().scheduler(), &self.settings);
        let (started, mut room) = (Instant::now(), Ok(()));
        let progress = seeding.run(writer, &context, |progress| {
            room = room.clone().and_then(|()| self.check_storage(id));
            self.report(id, progress, started.elapsed().as_secs_f64()) && room.is_ok()
        })?;
        self.report(id, &progress, started.elapsed().as_secs_f64());
        room.map(|()| progress)
    }

    /// Updates a job's progress, and returns whether the job is still active.
    fn report(&self, id: &str, progress: &Progress, seconds: f64) -> bool {
        let mut list = self.list.lock();
        let Some(job) = list.iter_mut().find(|job| job.id == id && job.is_active()) else {
            return false;
        };
        (job.total, job.done, job.stored) = (progress.total, progress.done(), progress.stored);
        let rate =
            Some((job.done - progress.earlier) as f64 / seconds).filter(|rate| rate.is_normal());
        job.tiles_per_second = rate.map(f64::round);
        job.seconds_left = rate.map(|rate| ((job.total - job.done) as f64 / rate).ceil());
        true
    }

    fn check_storage(&self, id: &str) -> Result<(), Error> {
        let (used, limit) =
            (bytes_in(&self.root().join(id).join(OUTPUT)), self.settings.limits.max_job_storage);
        let others: u64 = self.list.lock().iter().filter_map(|job| job.size).sum();
        if used > 0 && used + others > limit as u64 {
            return Err(Error::TooLarge(format!(
                "the jobs' archives exceed the limit of {limit} bytes (--max-job-storage); \
                 delete a job, or ask for fewer tiles"
            )));
        }
        Ok(())
    }
}

/// The disk space that a folder's files take.
fn bytes_in(folder: &Path) -> u64 {
    let size = |entry: std::fs::DirEntry| match entry.metadata() {
        Ok(metadata) if metadata.is_dir() => bytes_in(&entry.path()),
        metadata => metadata.map_or(0, |metadata| metadata.blocks() * DISK_BLOCK),
    };
    folder.read_dir().into_iter().flatten().flatten().map(size).sum()
}
