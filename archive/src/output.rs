//! Locks an output path, and opens the writer that suits it.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use tempfile::TempPath;

use crate::extension::{ExtendingWriter, check_keeps_all};
use crate::journal::open_or_create;
use crate::{About, Archive, ArchiveError, Run, Shard, TileCoord, folder, mbtiles, pmtiles};

/// The subfolder of a folder of tiles that holds its run record and journals.
const RECORDS: &str = ".tilery";
/// The suffix of the working folder in which an archive is built.
const UNFINISHED: &str = ".unfinished";
const RUN: &str = "run.json";
const NEW_RUN: &str = "new-run";
const TILES: &str = "tiles";
const REORDERED: &str = "reordered";
const JOURNAL: &str = "journal";
const LOCK: &str = "lock";
const SCRATCH: &str = "scratch";

/// A tile's coordinates and encoded bytes.
pub type Tile = (TileCoord, Vec<u8>);

/// How a tileset is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Container {
    /// One file for each tile, named z/x/y.
    Folder,
    /// An `SQLite` database.
    MbTiles,
    /// One file that is read by ranges.
    PmTiles,
}

impl Container {
    /// The container that a path's extension implies.
    pub fn of_name(path: &Path) -> Self {
        match path.extension().map(std::ffi::OsStr::to_ascii_lowercase) {
            Some(extension) if extension == "mbtiles" => Self::MbTiles,
            Some(extension) if extension == "pmtiles" => Self::PmTiles,
            _ => Self::Folder,
        }
    }

    /// The archive that a file which starts with `head` may be. Any `SQLite` database may be `MBTiles`.
    pub fn of_signature(head: &[u8]) -> Option<Self> {
        let is_pmtiles = head.starts_with(crate::pmtiles::MAGIC).then_some(Self::PmTiles);
        is_pmtiles.or(head.starts_with(crate::mbtiles::MAGIC).then_some(Self::MbTiles))
    }

    /// The container's name, which for an archive is its extension.
    pub fn name(self) -> &'static str {
        match self {
            Self::Folder => "folder",
            Self::MbTiles => "mbtiles",
            Self::PmTiles => "pmtiles",
        }
    }
}

/// Takes batches of tiles from many threads. A batch has the same number and tiles in every attempt.
pub trait Writer: Sync {
    /// If an earlier attempt wrote the batch, how many tiles it stored.
    fn stored_before(&self, batch: u64) -> Option<u32>;

    /// Writes a batch from the archive that is being extended, if that has its zoom, and returns how
    /// many tiles it stored.
    fn copy_earlier(
        &self,
        _batch: u64,
        _coords: &[TileCoord],
    ) -> Result<Option<u32>, ArchiveError> {
        Ok(None)
    }

    /// Writes all of a batch's tiles.
    fn write(&self, batch: u64, tiles: Vec<Tile>) -> Result<(), ArchiveError>;

    /// Makes the batches written so far durable, so that a later attempt skips them.
    fn checkpoint(&self) -> Result<(), ArchiveError> {
        Ok(())
    }

    /// Completes the tileset, once every batch is written.
    fn finish(&self) -> Result<(), ArchiveError> {
        self.checkpoint()
    }
}

/// An output path, locked against other runs.
#[derive(Debug)]
pub struct Output {
    path: PathBuf,
    container: Container,
    shard: Shard,
    /// The working folder: the run record, journals, and an archive while it is built.
    records: PathBuf,
    /// The version of the archive that is being extended.
    extended: Mutex<Option<[i64; 4]>>,
    _lock: File,
}

impl Output {
    /// Locks a folder for one shard, or a whole archive.
    pub fn claim(path: &Path, shard: Shard) -> Result<Self, ArchiveError> {
        let (container, path) = (Container::of_name(path), std::path::absolute(path)?);
        let is_folder = container == Container::Folder;
        if path.exists() && path.is_dir() != is_folder {
            return Err(ArchiveError::Refused(if is_folder {
                "it is a file; name a folder, or a file that ends in .mbtiles or .pmtiles".into()
            } else {
                "it is a folder, and its name asks for an archive".into()
            }));
        }
        let (records, shard) = if is_folder {
            (path.join(RECORDS), shard)
        } else {
            let mut name = path.clone().into_os_string();
            name.push(UNFINISHED);
            (name.into(), Shard::WHOLE)
        };
        fs::create_dir_all(&records)?;
        let lock = open_or_create(&shard_file(&records, shard, LOCK))?;
        match lock.try_lock() {
            Ok(()) => Ok(Self {
                path,
                container,
                shard,
                records,
                extended: Mutex::default(),
                _lock: lock,
            }),
            Err(TryLockError::Error(error)) => Err(error.into()),
            Err(TryLockError::WouldBlock) => Err(ArchiveError::Refused(
                "another run is writing to it; wait for that one, or name another output".into(),
            )),
        }
    }

    /// A folder for overviews that the run builds. It lasts until the tileset is complete.
    pub fn scratch(&self) -> io::Result<PathBuf> {
        let path = self.working_file(SCRATCH);
        fs::create_dir_all(&path).map(|()| path)
    }

    /// A writer that resumes earlier attempts, or `None` if the archive is already complete.
    pub fn writer(
        &self,
        about: &About,
        run: &Run,
    ) -> Result<Option<Box<dyn Writer>>, ArchiveError> {
        let about = About { run: Some(run.clone()), ..about.clone() };
        if self.container == Container::Folder {
            // A shard records its run before it writes a tile, so tiles are looked for first.
            if folder::has_tiles(&self.path)? && !self.records.join(RUN).exists() {
                return Err(ArchiveError::occupied("it holds numbered folders"));
            }
            let prefix = run.record_prefix(&self.record(RUN, &run.shared_json())?)?;
            run.check_joins(&self.record(&format!("{prefix}{RUN}"), &run.shared_json())?)?;
            let writer = folder::FolderWriter::open(
                &self.path,
                &self.working_file(&format!("{prefix}{JOURNAL}")),
                about.format.extension(),
            )?;
            return Ok(Some(Box::new(writer)));
        }
        if self.is_occupied() {
            self.check_complete(run)?;
            // A run may have been stopped just after it moved the archive to its final path.
            return Ok(remove_if_there(&self.working_file(TILES)).map(|()| None)?);
        }
        self.archive_writer(about, run).map(Some)
    }

    /// The records of the runs that have written to a folder.
    pub fn recorded_runs(&self) -> io::Result<Vec<Vec<u8>>> {
        let mut paths: Vec<_> =
            self.records.read_dir()?.flatten().map(|file| file.path()).collect();
        paths.retain(|path| path.as_os_str().as_encoded_bytes().ends_with(RUN.as_bytes()));
        paths.sort();
        paths.iter().map(fs::read).collect()
    }

    /// The complete archive at the path and its run, if `run` makes the same tileset at other zooms.
    pub fn archive_to_extend(&self, run: &Run) -> Option<(Archive, Run)> {
        let archive = Archive::open(&self.path).ok().filter(|_| run.shard == Shard::WHOLE)?;
        let earlier = archive.about().run.clone()?;
        (run.is_of_same_tileset(&earlier) && run.zooms() != earlier.zooms())
            .then_some((archive, earlier))
    }

    /// A writer that copies the tiles of `old`, the archive at the path, which it will replace. The
    /// zooms of `run` include those. It returns `None` if they are no more than those.
    pub fn extending_writer(
        &self,
        old: Archive,
        about: &About,
        run: &Run,
    ) -> Result<Option<Box<dyn Writer>>, ArchiveError> {
        old.check_count()?;
        let recorded = fs::read(self.records.join(RUN)).ok();
        let recorded = recorded.and_then(|json| Run::from_json(&json).ok());
        if recorded.zip(old.about().run.as_ref()).is_some_and(|(a, b)| a.difference(b).is_none()) {
            // The run that made the archive was stopped just after it moved that to its final path.
            remove_if_there(&self.working_file(TILES))?;
        }
        let zooms = old.about().run.as_ref().and_then(Run::zooms);
        let Some(zooms) = zooms.filter(|zooms| Some(zooms) != run.zooms().as_ref()) else {
            return Ok(None);
        };
        *self.extended.lock() = self.version();
        let about = About { run: Some(run.clone()), ..about.clone() };
        let new = self.archive_writer(about, run).map_err(|error| match error {
            ArchiveError::Refused(_) => ArchiveError::Refused(format!(
                "another extension of it is unfinished; repeat that command, or remove {}",
                self.records.display()
            )),
            other => other,
        })?;
        Ok(Some(Box::new(ExtendingWriter { new, old, zooms })))
    }

    /// What tells the file at the path from any other, and from its later versions.
    fn version(&self) -> Option<[i64; 4]> {
        let file = self.path.metadata().ok()?;
        Some([file.ino() as i64, file.len() as i64, file.mtime(), file.mtime_nsec()])
    }

    fn archive_writer(&self, about: About, run: &Run) -> Result<Box<dyn Writer>, ArchiveError> {
        remove_if_there(&self.working_file(REORDERED))?;
        let (tiles, journal) = (self.working_file(TILES), self.working_file(JOURNAL));
        if !tiles.exists() {
            // Any records are of an archive that has been finished, and moved away or not.
            remove_if_there(&journal)?;
            remove_if_there(&self.records.join(RUN))?;
        }
        let recorded = self.record(RUN, &serde_json::json!(run).to_string())?;
        run.check_continues(&Run::from_json(&recorded)?)?;
        Ok(match self.container {
            Container::MbTiles => Box::new(mbtiles::MbWriter::open(&tiles, about)?),
            _ => Box::new(pmtiles::PmWriter::open(
                &tiles,
                &journal,
                self.working_file(REORDERED),
                about,
            )?),
        })
    }

    /// Finishes the writer's work, and moves an archive to its final path.
    pub fn finish(&self, writer: Box<dyn Writer>) -> Result<(), ArchiveError> {
        writer.finish()?;
        drop(writer);
        if self.container != Container::Folder {
            let finished = if self.working_file(REORDERED).exists() { REORDERED } else { TILES };
            let extended = *self.extended.lock();
            if extended.is_some() && extended == self.version() {
                let new = Archive::open(&self.working_file(finished))?;
                check_keeps_all(&new, &Archive::open(&self.path)?)?;
                fs::set_permissions(
                    self.working_file(finished),
                    self.path.metadata()?.permissions(),
                )?;
            } else if self.is_occupied() {
                return Err(ArchiveError::occupied("a file has appeared there"));
            }
            fs::rename(self.working_file(finished), &self.path)?;
            File::open(self.path.parent().unwrap_or(&self.path))
                .and_then(|folder| folder.sync_all())
                .ok();
            remove_if_there(&self.working_file(TILES))?;
        }
        fs::remove_dir_all(self.working_file(SCRATCH)).ok();
        Ok(())
    }

    /// Whether the path holds data. An empty file, as `mktemp` leaves, may be overwritten.
    fn is_occupied(&self) -> bool {
        self.path.metadata().is_ok_and(|file| file.len() > 0)
    }

    fn check_complete(&self, run: &Run) -> Result<(), ArchiveError> {
        let archive = Archive::open(&self.path).map_err(|error| {
            ArchiveError::occupied(&format!("there is a file already ({error})"))
        })?;
        let earlier = archive.about().run.as_ref();
        run.check_continues(
            earlier.ok_or_else(|| ArchiveError::occupied("there is an archive already"))?,
        )?;
        archive.check_count()
    }

    /// Records a run under a name unless one is recorded there, and returns the record.
    fn record(&self, name: &str, json: &str) -> io::Result<Vec<u8>> {
        let path = self.records.join(name);
        if !path.exists() {
            let mut file = File::create(self.working_file(NEW_RUN))?;
            file.write_all(json.as_bytes())?;
            file.sync_all()?;
            match TempPath::try_from_path(self.working_file(NEW_RUN))?
                .persist_noclobber(&path)
                .map_err(|failure| failure.error)
            {
                Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
                _ => {}
            }
        }
        fs::read(path)
    }

    fn working_file(&self, name: &str) -> PathBuf {
        shard_file(&self.records, self.shard, name)
    }
}

/// Removes the working files, unless there is work to resume.
impl Drop for Output {
    fn drop(&mut self) {
        let is_folder = self.container == Container::Folder;
        fs::remove_file(self.working_file(REORDERED)).ok();
        if self.working_file(if is_folder { JOURNAL } else { TILES }).exists() {
            fs::remove_dir(self.working_file(SCRATCH)).ok();
            return;
        }
        fs::remove_dir_all(self.working_file(SCRATCH)).ok();
        if !is_folder {
            for file in
                [self.working_file(JOURNAL), self.working_file(NEW_RUN), self.records.join(RUN)]
            {
                fs::remove_file(file).ok();
            }
        }
        fs::remove_file(self.working_file(LOCK)).ok();
        // Another shard may be about to use the folder.
        if self.shard == Shard::WHOLE {
            fs::remove_dir(&self.records).ok();
        }
    }
}

fn shard_file(records: &Path, shard: Shard, name: &str) -> PathBuf {
    records.join(format!("{}-of-{}.{name}", shard.index, shard.count))
}

fn remove_if_there(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}
