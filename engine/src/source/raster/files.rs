//! Opens a scene's files when they are first needed, and keeps a bounded number of them open.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::UNIX_EPOCH;

use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use parking_lot::{Mutex, RwLock};
use tilery_geo::{Crs, View};

use super::RasterSource;
use super::cube::CubeSlice;
use super::dataset::Dataset;
use super::listed::ListedFile;
use crate::Error;
use crate::source::remote::{is_remote, map_concurrently};
use crate::source::{FileOpener, FileSource, LayerOptions};
use crate::threads::blocking;

/// The memory budget of the files that are open for scenes.
const MAX_BYTES: usize = 256 << 20;
/// What an open file is taken to cost: for its header and its views, and for each of its blocks.
const BYTES_PER_FILE: usize = 8 << 10;
const BYTES_PER_BLOCK: usize = 24;
/// The copy of a file that arrived whole counts at 1/N of its size, which keeps all within 16 GiB of disk.
const DISK_BYTES_PER_BYTE: u64 = 64;

/// A file of a scene.
#[derive(Clone, Debug)]
pub(crate) enum SceneFile {
    /// A file that stays open with its layer.
    Open(Arc<Dataset>),
    /// A file of a folder, whose header is stored.
    Listed(Arc<ListedFile>),
    /// A path or a URL from a catalog, which is checked against `--allow` when it is opened.
    Url(Arc<str>),
    /// A slice of a cube.
    Slice(Arc<CubeSlice>),
}

impl SceneFile {
    pub(crate) fn dataset(&self) -> Option<&Arc<Dataset>> {
        if let Self::Open(dataset) = self { Some(dataset) } else { None }
    }

    pub(super) fn listed(&self) -> Option<&ListedFile> {
        if let Self::Listed(file) = self { Some(file) } else { None }
    }

    /// Whether both are the same file.
    pub(crate) fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Open(a), Self::Open(b)) => Arc::ptr_eq(a, b),
            (Self::Listed(a), Self::Listed(b)) => Arc::ptr_eq(a, b),
            (Self::Url(a), Self::Url(b)) => a == b,
            (Self::Slice(a), Self::Slice(b)) => Arc::ptr_eq(a, b),
            _ => false,
        }
    }
}

#[derive(Debug)]
struct OpenFile {
    /// `None` once it is closed. The cache may keep an entry for long after it was removed.
    dataset: RwLock<Option<Arc<Dataset>>>,
    /// When a local file was last compared with the disk, in Unix seconds. `None` for a folder's file,
    /// whose key changes with it.
    checked: Option<AtomicU64>,
}

impl OpenFile {
    /// The dataset, unless its file has changed. A remote file knows whether a read has found it
    /// replaced. A local one is checked once a second.
    fn current(&self) -> Option<Arc<Dataset>> {
        let dataset = self.dataset.read().clone()?;
        let second = UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs());
        let is_due = dataset.remote().is_some()
            || self
                .checked
                .as_ref()
                .is_some_and(|last| last.swap(second, Ordering::Relaxed) != second);
        if is_due && dataset.has_changed() {
            self.checked.iter().for_each(|last| last.store(0, Ordering::Relaxed));
            return None;
        }
        Some(dataset)
    }
}

/// LRU cache of the files that have been opened for scenes, by path, URL or fingerprint. All layers share it.
#[derive(Clone, Debug)]
pub(crate) struct OpenFiles {
    files: Cache<Arc<str>, Arc<OpenFile>, foldhash::fast::RandomState>,
    /// The fingerprints of stored records that their files were found not to match.
    pub(super) outdated: Arc<Mutex<HashSet<blake3::Hash>>>,
    /// Where a command, which only reads the store, builds missing overviews.
    pub(super) scratch: Arc<OnceLock<PathBuf>>,
}

impl Default for OpenFiles {
    fn default() -> Self {
        let weigh = |_: &Arc<str>, file: &Arc<OpenFile>| {
            let Some(dataset) = &*file.dataset.read() else { return 0 };
            let raster = &dataset.original;
            let blocks: usize = raster.images().map(|image| image.blocks().len()).sum();
            let is_copy = dataset.remote().is_some_and(|file| file.object.is_copy());
            let copied = if is_copy { raster.source().size() / DISK_BYTES_PER_BYTE } else { 0 };
            (BYTES_PER_FILE + blocks * BYTES_PER_BLOCK + copied as usize).min(MAX_BYTES / 2) as u32
        };
        let builder = Cache::builder()
            .max_capacity(MAX_BYTES as u64)
            .weigher(weigh)
            .eviction_policy(EvictionPolicy::lru());
        let files = builder.build_with_hasher(foldhash::fast::RandomState::default());
        Self { files, outdated: Arc::default(), scratch: Arc::default() }
    }
}

impl OpenFiles {
    pub(super) fn get(&self, key: &str) -> Option<Arc<Dataset>> {
        self.files.get(key)?.current()
    }

    pub(super) fn has(&self, key: &str) -> bool {
        self.files.contains_key(key)
    }

    /// Closes a file, and returns its dataset if it was open.
    pub(super) fn close(&self, key: &str) -> Option<Arc<Dataset>> {
        self.files.remove(key)?.dataset.write().take()
    }

    /// Closes a file that has changed, and removes its derived files.
    pub(super) fn discard(&self, key: &str) {
        self.close(key).inspect(|dataset| dataset.discard_derived());
    }

    /// Requests for one file share one opening. A failure is not kept, since it may be transient.
    pub(super) fn get_or_open(
        &self,
        key: &str,
        is_checked: bool,
        open: impl FnOnce() -> Result<Arc<Dataset>, Error>,
    ) -> Result<Arc<Dataset>, Error> {
        match self.files.get(key).map(|file| file.current()) {
            Some(Some(dataset)) => return Ok(dataset),
            Some(None) => self.discard(key),
            None => {}
        }
        let opened = self.files.try_get_with(key.into(), || {
            let dataset = open()?;
            self.scratch.get().map(|folder| dataset.scratch.get_or_init(|| folder.clone()));
            let dataset = RwLock::new(Some(dataset));
            Ok(Arc::new(OpenFile { dataset, checked: is_checked.then(AtomicU64::default) }))
        });
        let dataset = opened.map_err(|error| Error::clone(&error))?.dataset.read().clone();
        dataset.ok_or_else(|| Error::SourceChanged("the file has just changed; try again".into()))
    }
}

impl FileOpener {
    /// The raster at a path or URL that `--allow` allows, from the cache of open files. Blocks.
    pub(crate) fn cached_raster(&self, url: &str) -> Result<Arc<Dataset>, Error> {
        let open = || match self.open(url, &LayerOptions::default())? {
            FileSource::Raster(dataset) => Ok(dataset),
            _ => Err(Error::Unusable("its file is not a raster".into())),
        };
        // An opener that is allowed more may have filled the cache.
        self.check_allowed(url)?;
        self.open_files.get_or_open(url, true, open)
    }

    fn check_allowed(&self, url: &str) -> Result<(), Error> {
        if is_remote(url) { self.remote.permit(url).map(drop) } else { self.permit(url).map(drop) }
    }

    /// Like [`Self::cached_raster`], if the file is open now.
    fn open_raster(&self, url: &str) -> Option<Arc<Dataset>> {
        let is_allowed = |dataset: &Arc<Dataset>| {
            let is_local = !is_remote(url) && self.allowed.has(dataset.main_file().0.path());
            is_local || self.remote.permit(url).is_ok()
        };
        self.open_files.get(url).filter(is_allowed)
    }

    /// A scene's file. Blocks.
    pub(super) fn scene_file(&self, file: &SceneFile) -> Result<Arc<Dataset>, Error> {
        match file {
            SceneFile::Open(dataset) => Ok(Arc::clone(dataset)),
            SceneFile::Listed(file) => {
                self.open_files.get_or_open(&file.fingerprint.to_hex(), false, || file.open(self))
            }
            SceneFile::Url(url) => self.cached_raster(url),
            SceneFile::Slice(slice) => {
                self.open_files.get_or_open(&slice.fingerprint.to_hex(), false, || slice.open(self))
            }
        }
    }
}

impl RasterSource {
    fn opener_of(&self, scene: usize) -> Option<&Arc<FileOpener>> {
        self.scenes[scene].opener.as_ref().or(self.opener.as_ref())
    }

    /// A scene's file, if it is open now.
    fn if_open(&self, scene: usize, file: &SceneFile) -> Option<Arc<Dataset>> {
        match file {
            SceneFile::Open(dataset) => Some(Arc::clone(dataset)),
            SceneFile::Listed(file) => {
                self.opener_of(scene)?.open_files.get(&file.fingerprint.to_hex())
            }
            SceneFile::Url(url) => self.opener_of(scene)?.open_raster(url),
            // Opening a slice reads nothing.
            SceneFile::Slice(_) => self.opener_of(scene)?.scene_file(file).ok(),
        }
    }

    /// A scene's file as seen from a CRS, and its size in pixels. The scene must be one file.
    pub async fn view_of_scene(
        &self,
        index: usize,
        crs: &Crs,
    ) -> Result<(Arc<View>, (u32, u32)), Error> {
        let (file, _) = self.scenes[index].file().ok_or_else(Error::task_failed)?;
        let placed = Arc::clone(&self.open(&[(index, file)]).await?[0].placed);
        Ok((placed.view(crs), placed.placement.size()))
    }

    /// Opens files concurrently. Each comes with the index of its scene, which an error names.
    pub(crate) async fn open(
        &self,
        files: &[(usize, &SceneFile)],
    ) -> Result<Vec<Arc<Dataset>>, Error> {
        if let Some(open) = files.iter().map(|&(scene, file)| self.if_open(scene, file)).collect() {
            return Ok(open);
        }
        let owned = |&(scene, file): &(usize, &SceneFile)| {
            Some((
                Arc::clone(self.opener_of(scene)?),
                Arc::clone(&self.scenes[scene]),
                file.clone(),
            ))
        };
        let files: Vec<_> =
            files.iter().map(owned).collect::<Option<_>>().ok_or_else(Error::task_failed)?;
        blocking(move || {
            // After one failure the other files are skipped, since each might wait as long to fail.
            let failure = OnceLock::<Error>::new();
            let opened = map_concurrently(&files, |(opener, scene, file)| match failure.get() {
                Some(error) => Err(error.clone()),
                None => opener
                    .scene_file(file)
                    .map_err(|error| failure.get_or_init(|| of_scene(&scene.id, &error)).clone()),
            });
            opened.into_iter().collect()
        })
        .await
    }
}

/// The error of a scene's file, with the scene's name. A query string may hold a signature.
pub(crate) fn of_scene(id: &str, error: &Error) -> Error {
    let name = id.split('?').next().unwrap_or(id);
    let what = format!("the scene \"{name}\" cannot be read");
    match error {
        Error::NotAllowed(cause) => Error::NotAllowed(format!("{what}: {cause}")),
        other => other.behind(what),
    }
}
