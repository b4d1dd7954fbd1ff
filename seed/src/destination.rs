//! Where a command's tiles go: a local path, or object storage by way of one.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tilery_archive::{About, Archive, ArchiveError, Container, Output, Run, Shard, Writer};
use tilery_config::{Settings, is_url};
use tilery_engine::Error;
use tilery_remote::{Allowed, Bucket, Location, Object, Remote, block_on};

use crate::prefix::{PrefixWriter, recorded_runs};

#[derive(Debug)]
pub(crate) struct Destination {
    /// The output's path, or for object storage a staging path in the temporary folder.
    pub(crate) local: PathBuf,
    /// The bucket prefix, and the archive's name unless tiles are written as separate objects.
    remote: Option<(Bucket, Option<String>)>,
}

/// A sidecar of an archive in object storage, which identifies its run without reading it.
#[derive(Deserialize, Serialize)]
struct Sidecar {
    run: Run,
    size: u64,
}

/// The state in which a run finds its destination.
pub(crate) enum OutputState {
    Unfinished(Box<dyn Writer>),
    /// The output is complete, with this many tiles.
    Complete(u64),
}

impl Destination {
    pub(crate) fn new(out: &Path, shard: Shard, settings: &Settings) -> Result<Self, Error> {
        let Some(url) = out.to_str().filter(|text| is_url(text)) else {
            return Ok(Self { local: out.to_owned(), remote: None });
        };
        let (container, location) = (Container::of_name(out), Location::parse(url)?);
        let names = location.names();
        let name = names.last().filter(|_| container != Container::Folder && names.len() > 1);
        let prefix =
            name.and(url.trim_end_matches('/').rsplit_once('/')).map_or(url, |split| split.0);
        let bucket = Bucket::open(prefix, settings)?.for_writing();
        let key = blake3::hash(format!("{location} {}", shard.index).as_bytes()).to_hex();
        let extension = name.map_or("tiles", |_| container.name());
        let local = staging_folder()?.join(format!("{}.{extension}", &key[..32]));
        Ok(Self { local, remote: Some((bucket, name.cloned())) })
    }

    pub(crate) fn is_prefix(&self) -> bool {
        matches!(self.remote, Some((_, None)))
    }

    pub(crate) fn is_local(&self) -> bool {
        self.remote.is_none()
    }

    /// The records of the runs that have written to a folder or a prefix. An archive has none.
    pub(crate) fn recorded_runs(&self, output: &Output) -> Result<Vec<Vec<u8>>, Error> {
        match &self.remote {
            Some((bucket, None)) => recorded_runs(bucket),
            None if Container::of_name(&self.local) == Container::Folder => {
                Ok(output.recorded_runs()?)
            }
            _ => Ok(Vec::new()),
        }
    }

    pub(crate) fn open(
        &self,
        output: &Output,
        about: &About,
        run: &Run,
    ) -> Result<OutputState, Error> {
        if let Some((bucket, None)) = &self.remote {
            let writer = PrefixWriter::open(bucket.clone(), about.format.extension(), run)?;
            return Ok(OutputState::Unfinished(Box::new(writer)));
        } else if let Some(stored) = self.published(run)? {
            return Ok(OutputState::Complete(stored));
        }
        let writer = output.writer(about, run).map_err(|error| match (error, &self.remote) {
            (ArchiveError::Refused(cause), Some(_)) => {
                let local = self.local.display();
                Error::Conflict(format!("{cause} (what is not uploaded yet is in {local}*)"))
            }
            (other, _) => other.into(),
        });
        match writer? {
            Some(writer) => Ok(OutputState::Unfinished(writer)),
            None => Ok(OutputState::Complete(Archive::open(&self.local)?.stored())),
        }
    }

    /// Uploads a finished archive, and removes the staged file.
    pub(crate) fn publish(&self) -> Result<(), Error> {
        match &self.remote {
            Some((bucket, Some(name))) if self.local.exists() => {
                let run = Archive::open(&self.local)?.about().run.clone();
                let run =
                    run.ok_or_else(|| ArchiveError::occupied("there is an archive already"))?;
                if self.published(&run)?.is_none() {
                    let sidecar = Sidecar { run, size: self.local.metadata()?.len() };
                    bucket.put(&sidecar_key(name), serde_json::json!(sidecar).to_string())?;
                    bucket.upload(name, &self.local)?;
                }
                Ok(fs::remove_file(&self.local)?)
            }
            _ => Ok(()),
        }
    }

    /// The number of tiles in this run's archive, if object storage has it.
    fn published(&self, run: &Run) -> Result<Option<u64>, Error> {
        let Some((bucket, Some(name))) = &self.remote else { return Ok(None) };
        let Some(size) = bucket.size(name)? else { return Ok(None) };
        let sidecar =
            bucket.get(&sidecar_key(name))?.and_then(|json| serde_json::from_slice(&json).ok());
        let sidecar = sidecar.filter(|sidecar: &Sidecar| sidecar.size == size);
        let sidecar =
            sidecar.ok_or_else(|| ArchiveError::occupied("there is an object already"))?;
        run.check_continues(&sidecar.run)?;
        Ok(Some(sidecar.run.stored))
    }
}

impl Drop for Destination {
    fn drop(&mut self) {
        if self.is_prefix() {
            fs::remove_dir(self.local.join(".tilery")).ok();
            fs::remove_dir(&self.local).ok();
        }
    }
}

fn sidecar_key(name: &str) -> String {
    format!(".tilery/{name}.json")
}

/// A folder private to the user, with the same name every time so that a run can resume.
fn staging_folder() -> Result<PathBuf, Error> {
    // SAFETY: a plain system call.
    let user = unsafe { libc::geteuid() };
    let folder = std::env::temp_dir().join(format!("tilery-seed-{user}"));
    DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
    if folder.symlink_metadata()?.uid() != user {
        let folder = folder.display();
        return Err(Error::Conflict(format!("{folder} belongs to another user; set TMPDIR")));
    }
    Ok(folder)
}

/// Merges shards' archives, and returns the number of tiles. Inputs and output may be in object
/// storage. `progress` is called with the number of finished tiles and the total.
pub fn merge_shards(
    settings: &Settings,
    shards: &[PathBuf],
    out: &Path,
    progress: impl FnMut(usize, usize),
) -> Result<usize, Error> {
    let destination = Destination::new(out, Shard::WHOLE, settings)?;
    if destination.is_prefix() {
        let cause = "shards are merged into an archive or a local folder; they can share a prefix";
        return Err(Error::parameter("out", cause));
    }
    // A shard is as large as its tiles, whatever server it comes from.
    let mut settings = settings.clone();
    settings.limits.max_download = usize::MAX;
    let (mut downloads, mut paths) = (Vec::new(), Vec::new());
    for shard in shards {
        let Some(url) = shard.to_str().filter(|text| is_url(text)) else {
            paths.push(shard.clone());
            continue;
        };
        let (location, folder) = (Location::parse(url)?, tempfile::tempdir()?);
        let name = location.names().pop().unwrap_or_default();
        let path = folder.path().join(Path::new(&name).file_name().unwrap_or("shard".as_ref()));
        let download = || -> Result<(), Error> {
            let opening = Object::open(Remote::patient(&settings)?, location.clone(), Allowed::All);
            Ok(block_on(opening)?.0.download(fs::File::create(&path)?, u64::MAX)?)
        };
        download().map_err(|error| error.behind(&location))?;
        downloads.push(folder);
        paths.push(path);
    }
    let tiles = tilery_archive::merge(&paths, &destination.local, progress)?;
    destination.publish().map(|()| tiles)
}
