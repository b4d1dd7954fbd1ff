//! Pre-rendering on a running server. `docs/store.md` describes the jobs' folder.

mod job;
mod runner;

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use parking_lot::{Condvar, Mutex};
use tilery_config::{Right, Settings};
use tilery_engine::{CacheKey, CatalogView, Engine, Error, UNFINISHED, blocking, write_durably};

pub use self::job::{Job, JobRequest};
use self::job::{JobOutput, JobState};

const FOLDER: &str = "jobs";
const RECORD: &str = "job.json";
/// The subfolder of a job that holds its archive and its working files.
const OUTPUT: &str = "output";
const ID_DIGITS: usize = 16;
const POLL: Duration = Duration::from_millis(20);

/// A server's jobs, which run one at a time, oldest first.
#[derive(Debug)]
pub struct Jobs {
    engine: Arc<Engine>,
    settings: Settings,
    list: Mutex<Vec<Job>>,
    /// Held while a job changes its state, so that its record and the list agree.
    changing: Mutex<()>,
    job_queued: Condvar,
}

impl Jobs {
    /// Reads the jobs' records, and resumes the unfinished ones.
    pub fn open(engine: &Arc<Engine>, settings: &Settings) -> Result<Arc<Self>, Error> {
        let (list, changing, job_queued) = Default::default();
        let (engine, settings) = (Arc::clone(engine), settings.clone());
        let jobs = Arc::new(Self { engine, settings, list, changing, job_queued });
        let folders = jobs.root().read_dir().into_iter().flatten().flatten();
        let ids = folders.filter_map(|folder| folder.file_name().into_string().ok());
        let is_id = |id: &String| id.len() == ID_DIGITS && u64::from_str_radix(id, 16).is_ok();
        let (ids, others): (Vec<_>, Vec<_>) = ids.partition(is_id);
        for deleted in others.iter().filter(|name| name.starts_with(UNFINISHED)) {
            fs::remove_dir_all(jobs.root().join(deleted)).ok();
        }
        let mut records: Vec<_> = ids.into_iter().filter_map(|id| jobs.read(&id)).collect();
        records.sort_by(|a, b| a.created.total_cmp(&b.created));
        *jobs.list.lock() = records;
        let runner = Arc::clone(&jobs);
        std::thread::Builder::new().name("jobs".into()).spawn(move || runner.run_all())?;
        Ok(jobs)
    }

    fn read(&self, id: &str) -> Option<Job> {
        let job = match fs::read(self.root().join(id).join(RECORD)) {
            // Creating the job was interrupted. Output without a record is from a restore, and stays.
            Err(error)
                if error.kind() == std::io::ErrorKind::NotFound
                    && !self.root().join(id).join(OUTPUT).exists() =>
            {
                fs::remove_dir_all(self.root().join(id)).ok();
                return None;
            }
            json => json.and_then(|json| Ok(serde_json::from_slice::<Job>(&json)?)),
        };
        let job = job.inspect_err(|error| tracing::warn!(job = id, "a job is left out: {error}"));
        let mut job = Job { id: id.into(), ..job.ok()? };
        match job.state {
            JobState::Running => job.state = JobState::Queued,
            JobState::Failed | JobState::Cancelled => self.discard_output(id),
            JobState::Queued | JobState::Done => {}
        }
        Some(job)
    }

    /// The jobs of the layers that a caller may read, oldest first.
    pub fn list(&self, catalog: &CatalogView) -> Vec<Job> {
        let mut jobs = self.list.lock().clone();
        jobs.retain(|job| job.is_open_to(catalog, Right::Tiles));
        jobs
    }

    fn get(&self, id: &str) -> Result<Job, Error> {
        let listed = self.list.lock().iter().find(|job| job.id == id).cloned();
        listed.ok_or_else(|| unknown_job(id))
    }

    /// The job with this id, unless it reads a layer that the caller may not.
    fn find(&self, catalog: &CatalogView, id: &str) -> Result<Job, Error> {
        let job = self.get(id)?;
        job.is_open_to(catalog, Right::Tiles).then_some(job).ok_or_else(|| unknown_job(id))
    }

    /// The job once it has ended, or as it is after `timeout`.
    pub async fn watch(
        &self,
        catalog: &CatalogView,
        id: &str,
        timeout: Duration,
    ) -> Result<Job, Error> {
        let started = std::time::Instant::now();
        while self.find(catalog, id)?.is_active() && started.elapsed() < timeout {
            tokio::time::sleep(POLL).await;
        }
        self.find(catalog, id)
    }

    /// The path of a finished job's archive, and a file name for downloading it.
    pub fn archive(&self, catalog: &CatalogView, id: &str) -> Result<(PathBuf, String), Error> {
        let job = self.find(catalog, id)?;
        if !job.is_open_to(catalog, Right::Data) {
            let cause =
                "a job's archive needs the right \"data\" to its layers, which the key lacks";
            return Err(Error::NotAllowed(cause.into()));
        }
        self.archive_path(&job).zip(job.archive_name()).ok_or_else(|| match job.request.output {
            JobOutput::Cache => {
                Error::NotFound("the job fills the cache, and has no archive".into())
            }
            _ => Error::Conflict("the job's archive is there only once its state is done".into()),
        })
    }

    /// Validates a request, and queues it durably.
    pub async fn start(
        self: &Arc<Self>,
        catalog: CatalogView,
        request: JobRequest,
    ) -> Result<Job, Error> {
        let (jobs, Settings { tile_cache, shared_cache, .. }) = (Arc::clone(self), &self.settings);
        if request.output == JobOutput::Cache && *tile_cache == 0 && shared_cache.is_none() {
            return Err(Error::Conflict("the server has no tile cache; see --tile-cache".into()));
        }
        blocking(move || {
            request.check_write(&catalog)?;
            let limit = jobs.settings.limits.max_job_tiles;
            let total = request.prepare(&jobs.engine, &catalog, limit)?.total();
            let members = request.layer_ids().flat_map(|id| catalog.members_of(id)).collect();
            jobs.queue(request, members, total)
        })
        .await
    }

    fn queue(
        &self,
        request: JobRequest,
        members: BTreeSet<String>,
        total: u64,
    ) -> Result<Job, Error> {
        let (_guard, limit) = (self.changing.lock(), self.settings.limits.max_jobs);
        // At the limit, a job that has ended with nothing to download is dropped.
        let is_spent = |job: &&Job| !job.is_active() && job.archive_name().is_none();
        let kept = self.list.lock().clone();
        if kept.len() >= limit {
            self.remove(kept.iter().find(is_spent).ok_or_else(|| {
                Error::Conflict(format!(
                    "the server has {limit} jobs, which is its limit (--max-jobs); delete one first"
                ))
            })?)?;
        }
        let created = UNIX_EPOCH.elapsed().unwrap_or_default();
        let hash = CacheKey::new(&blake3::hash(b"job"))
            .field(created.as_nanos() as u64)
            .field(std::process::id())
            .finish();
        let (done, stored, tiles_per_second, seconds_left, size, error) = Default::default();
        let job = Job {
            id: hash.to_hex()[..ID_DIGITS].into(),
            state: JobState::Queued,
            request,
            members,
            created: created.as_secs_f64(),
            total,
            done,
            stored,
            tiles_per_second,
            seconds_left,
            size,
            error,
        };
        fs::create_dir_all(self.root().join(&job.id))?;
        self.save(&job)?;
        fs::File::open(self.root())?.sync_all()?;
        self.list.lock().push(job.clone());
        self.job_queued.notify_one();
        tracing::info!(job = job.id, tiles = total, "job queued");
        Ok(job)
    }

    /// Cancels an active job, and returns it. A job that has ended is removed, with its archive.
    pub async fn delete(
        self: &Arc<Self>,
        catalog: CatalogView,
        id: &str,
    ) -> Result<Option<Job>, Error> {
        let (jobs, id) = (Arc::clone(self), id.to_owned());
        blocking(move || {
            let _guard = jobs.changing.lock();
            let job = jobs.find(&catalog, &id)?;
            job.request.check_write(&catalog)?;
            if !job.is_active() {
                return jobs.remove(&job).map(|()| None);
            } else if job.state == JobState::Queued {
                jobs.discard_output(&id);
            }
            jobs.change(job, JobState::Cancelled).map(Some)
        })
        .await
    }

    /// Sets a job's state. The caller holds `changing`. The list changes even if saving the record fails.
    fn change(&self, job: Job, state: JobState) -> Result<Job, Error> {
        let job = Job { state, tiles_per_second: None, seconds_left: None, ..job };
        let saved = self.save(&job);
        if let Some(listed) = self.list.lock().iter_mut().find(|listed| listed.id == job.id) {
            listed.clone_from(&job);
        }
        saved.map(|()| job)
    }

    fn save(&self, job: &Job) -> Result<(), Error> {
        let json = format!("{:#}", serde_json::json!(job));
        Ok(write_durably(&self.root().join(&job.id).join(RECORD), json.as_bytes())?)
    }

    fn remove(&self, job: &Job) -> Result<(), Error> {
        let mut folder = self.root().join(format!("{UNFINISHED}{}", job.id));
        // On a full disk even a rename may fail.
        if fs::rename(self.root().join(&job.id), &folder).is_err() {
            folder = self.root().join(&job.id);
            fs::remove_file(folder.join(RECORD))?;
        }
        self.list.lock().retain(|listed| listed.id != job.id);
        fs::remove_dir_all(folder).ok();
        Ok(())
    }

    fn discard_output(&self, id: &str) {
        fs::remove_dir_all(self.root().join(id).join(OUTPUT)).ok();
    }

    fn archive_path(&self, job: &Job) -> Option<PathBuf> {
        let name = format!("tiles.{}", job.request.container()?.name());
        Some(self.root().join(&job.id).join(OUTPUT).join(name))
    }

    fn root(&self) -> PathBuf {
        self.settings.data_dir.join(FOLDER)
    }
}

fn unknown_job(id: &str) -> Error {
    Error::NotFound(format!("there is no job \"{id}\"; /jobs lists them"))
}
