//! One raster file, with the overviews that are built for it.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use rayon::ThreadPool;
use tilery_config::Quota;
use tilery_decode::{DecodeError, OverviewMethod, Pyramid, Raster, ReaderSlot, SampleType, Source};

use super::placed::Placed;
use super::unpack::Packing;
use crate::Error;
use crate::source::data_folder::DataFolder;
use crate::source::remote::RemoteFile;
use crate::threads::{Pools, blocking};

/// Raise this when the output of building overviews changes, so that older files are rebuilt.
const DERIVED_VERSION: u32 = 2;

/// A slice of a cube with no more cells than this is read whole at low zooms. Building overviews for
/// each step would take longer than that, and fill the disk.
const MAX_CELLS_WITHOUT_OVERVIEWS: u64 = 8 << 20;

type Built = Result<Arc<Raster>, Error>;

/// A raster file that a layer shows.
#[derive(Debug)]
pub(crate) struct Dataset {
    /// The raster as its file has it, without built overviews.
    pub(crate) original: Arc<Raster>,
    /// The raster's placement, with its cached views.
    pub(crate) placed: Arc<Placed>,
    /// Changes whenever the pixels or the georeferencing do.
    pub(crate) fingerprint: blake3::Hash,
    derived_stem: PathBuf,
    is_discarded: AtomicBool,
    quota: Quota,
    /// Where a command, which only reads the store, builds missing overviews.
    pub(crate) scratch: Arc<OnceLock<PathBuf>>,
    /// The zip or gzip file that the raster was unpacked from.
    pub(super) packing: Option<Packing>,
    /// A black and white scan again as 8-bit grey, from which its default picture is made.
    pub(crate) grey: Option<Arc<Dataset>>,
    /// Whether this is another dataset's `grey`.
    pub(crate) is_grey: bool,
    /// The cached result of [`Self::of_classes`].
    classes: OnceLock<Arc<Dataset>>,
    /// Whether this is another dataset's `classes`.
    is_classes: bool,
    /// For each [`Pyramid`], the raster with those overviews, or the error from building them.
    built: [OnceLock<Built>; 2 * OverviewMethod::ALL.len()],
    building: Arc<tokio::sync::Mutex<()>>,
}

impl Dataset {
    /// `content` identifies the file's bytes, and `name` is the stem of its derived files.
    pub(crate) fn new(
        raster: Raster,
        content: &[u8],
        folder: &DataFolder,
        name: &str,
    ) -> Arc<Self> {
        Arc::new(Self::with_grey(raster, content, (folder, name)))
    }

    /// A slice of a cube, which shares `placed` with the other steps.
    pub(super) fn of_slice(
        raster: Raster,
        placed: &Arc<Placed>,
        content: blake3::Hash,
        folder: &DataFolder,
    ) -> Arc<Self> {
        let cells = u64::from(raster.full().width) * u64::from(raster.full().height);
        let mut slice =
            Self::of_raster(raster, content.as_bytes(), (folder, &content.to_hex()[..32]));
        slice.placed = Arc::clone(placed);
        for slot in slice.built.iter().filter(|_| cells <= MAX_CELLS_WITHOUT_OVERVIEWS) {
            slot.get_or_init(|| Ok(Arc::clone(&slice.original)));
        }
        Arc::new(slice)
    }

    /// Like [`Self::new`], for a raster whose files were unpacked.
    pub(super) fn unpacked(
        raster: Raster,
        content: &[u8],
        derived: (&DataFolder, &str),
        packing: Packing,
    ) -> Arc<Self> {
        let mut dataset = Self::with_grey(raster, content, derived);
        dataset.packing = Some(packing);
        Arc::new(dataset)
    }

    fn with_grey(raster: Raster, content: &[u8], derived: (&DataFolder, &str)) -> Self {
        let mut dataset = Self::of_raster(raster, content, derived);
        dataset.grey = dataset.original.as_grey().map(|raster| {
            let mut grey = Self::of_raster(raster, &[content, b"grey"].concat(), derived);
            (grey.is_grey, grey.scratch) = (true, Arc::clone(&dataset.scratch));
            Arc::new(grey)
        });
        dataset
    }

    /// The file for reading class codes or flags. The lower resolutions of JPEG 2000 are averages,
    /// which would invent classes, so overviews are built in their place.
    pub(crate) fn of_classes(self: Arc<Self>) -> Arc<Self> {
        if self.original.levels.len() == 1 || !self.original.format.extensions.contains(&"jp2") {
            return self;
        }
        let make = || {
            let mut raster = Raster::clone(&self.original);
            raster.levels.truncate(1);
            let derived = (self.derived_stem.clone(), self.quota.clone());
            let mut dataset = Self::with_stem(raster, self.fingerprint.as_bytes(), derived);
            (dataset.is_classes, dataset.scratch) = (true, Arc::clone(&self.scratch));
            Arc::new(dataset)
        };
        Arc::clone(self.classes.get_or_init(make))
    }

    fn of_raster(raster: Raster, content: &[u8], (folder, name): (&DataFolder, &str)) -> Self {
        Self::with_stem(raster, content, (folder.derived_stem(name), folder.quota.clone()))
    }

    fn with_stem(raster: Raster, content: &[u8], (derived_stem, quota): (PathBuf, Quota)) -> Self {
        let mut hasher = blake3::Hasher::new();
        hasher.update(content).update(raster.placement.crs().definition().as_bytes());
        let dataset = Self {
            placed: Placed::new(raster.placement.clone()),
            original: Arc::new(raster),
            fingerprint: hasher.finalize(),
            is_discarded: AtomicBool::new(false),
            derived_stem,
            quota,
            scratch: Arc::default(),
            packing: None,
            grey: None,
            is_grey: false,
            classes: OnceLock::new(),
            is_classes: false,
            built: Default::default(),
            building: Arc::default(),
        };
        for pyramid in OverviewMethod::ALL.map(|method| Pyramid { method, thumbnails: false }) {
            if !dataset.original.needs_pyramid(pyramid) {
                dataset.slot(pyramid).get_or_init(|| Ok(Arc::clone(&dataset.original)));
            }
        }
        dataset
    }

    /// The pyramid that warm-up builds. Pictures are averaged, since sampled pixels look noisy.
    /// Anything else may hold classes or measurements, which nearest resampling must preserve.
    pub(crate) fn usual(&self) -> Pyramid {
        let is_photograph =
            self.original.sample() == SampleType::U8 && self.original.bands.colour.is_some();
        let method = if is_photograph || self.is_grey {
            OverviewMethod::Mean
        } else {
            OverviewMethod::Sample
        };
        Pyramid { method, thumbnails: false }
    }

    /// The remote file, or `None` for a local one.
    pub(crate) fn remote(&self) -> Option<&RemoteFile> {
        RemoteFile::of(self.original.source())
    }

    /// The file that the user gave, and its usual extension.
    pub(crate) fn main_file(&self) -> (&Arc<Source>, &'static str) {
        match &self.packing {
            Some(packing) => (&packing.files[0], packing.extension),
            None => (self.original.source(), self.original.format.extensions[0]),
        }
    }

    /// Whether the raster came out of a zip or gzip file.
    pub(crate) fn is_unpacked(&self) -> bool {
        self.packing.is_some()
    }

    /// Whether any file has changed since it was opened.
    pub(crate) fn has_changed(&self) -> bool {
        self.original.has_changed() || self.packing.as_ref().is_some_and(Packing::has_changed)
    }

    /// The variants of the raster that have been built so far.
    pub(crate) fn rasters(&self) -> impl Iterator<Item = &Arc<Raster>> {
        let variants = self.grey.iter().chain(self.classes.get());
        let slots = self.built.iter().chain(variants.flat_map(|variant| &variant.built));
        slots.filter_map(|slot| slot.get()?.as_ref().ok())
    }

    /// The raster with `pyramid`, or for `None` just with a usable block layout, if no build is needed.
    pub(crate) fn if_ready(&self, pyramid: Option<Pyramid>) -> Option<Built> {
        match pyramid {
            None if !self.original.needs_retiling() => Some(Ok(Arc::clone(&self.original))),
            _ => self.slot(pyramid.unwrap_or(self.usual())).get().cloned(),
        }
    }

    /// Like [`Self::if_ready`], but the first caller builds what is missing while others wait.
    pub(crate) async fn ready(self: &Arc<Self>, pyramid: Option<Pyramid>, pools: &Pools) -> Built {
        if let Some(built) = self.if_ready(pyramid) {
            return built;
        }
        let guard = Arc::clone(&self.building).lock_owned().await;
        let (dataset, pool) = (Arc::clone(self), Arc::clone(&pools.preparation));
        let device = Arc::clone(&pools.device);
        blocking(move || {
            let _guard = guard;
            dataset.build(pyramid.unwrap_or(dataset.usual()), &pool, &device)
        })
        .await
    }

    /// The raster with its default pyramid, built if necessary. Blocks.
    pub(crate) fn ready_blocking(&self, pools: &Pools) -> Built {
        let _guard = self.building.blocking_lock();
        self.build(self.usual(), &pools.background, &pools.device)
    }

    fn slot(&self, pyramid: Pyramid) -> &OnceLock<Built> {
        &self.built[2 * pyramid.method as usize + usize::from(pyramid.thumbnails)]
    }

    fn build(&self, pyramid: Pyramid, pool: &ThreadPool, device: &ReaderSlot) -> Built {
        if let Some(built) = self.slot(pyramid).get() {
            return built.clone();
        }
        // Each pyramid starts from the most similar one, so blocks are rewritten only once.
        let base = if pyramid.thumbnails {
            Raster::clone(&*self.build(Pyramid { thumbnails: false, ..pyramid }, pool, device)?)
        } else if pyramid == self.usual() {
            Raster::clone(&self.original)
        } else {
            let mut usual = Raster::clone(&*self.build(self.usual(), pool, device)?);
            usual.levels.retain(|level| !level.is_built);
            usual
        };
        let built = if base.needs_pyramid(pyramid) {
            let path = self.pyramid_path(pyramid);
            // Remote inputs are downloaded first, so that the pool never waits for the network.
            let remote = self.remote().filter(|_| !path.exists());
            let local_copy =
                remote.map(|file| file.download_blocks(base.pyramid_inputs(pyramid), &path));
            let _guard = local_copy.transpose()?;
            pool.install(|| base.with_pyramid(pyramid, &path, &self.quota, Some(device)))
        } else {
            Ok(base)
        };
        let built = match built {
            // A full disk or a remote failure may be transient, so the error is not cached.
            Err(
                error @ (DecodeError::Io { .. }
                | DecodeError::Remote(_)
                | DecodeError::RemoteChanged(_)),
            ) => {
                return Err(error.into());
            }
            built => built.map(Arc::new).map_err(Error::from),
        };
        self.slot(pyramid).get_or_init(|| built).clone()
    }

    /// The file that records which blocks have been verified.
    pub(crate) fn verifications_path(&self) -> PathBuf {
        self.derived("verified")
    }

    /// Saves which blocks of one of the dataset's rasters have been verified.
    pub(crate) fn save_verifications(&self, raster: &Raster) -> Result<(), Error> {
        Ok(raster.save_verifications(&self.verifications_path(), &self.quota)?)
    }

    /// The path, without extension, of the dataset's derived files.
    pub(crate) fn derived_stem(&self) -> &Path {
        &self.derived_stem
    }

    /// The files of the overviews that have been built.
    pub(super) fn overview_files(&self) -> impl Iterator<Item = &Source> {
        let sources = self.rasters().flat_map(|raster| raster.images()).map(|image| image.source());
        let own = self.original.sources();
        sources
            .filter(|source| source.path().parent() == self.derived_stem.parent())
            .filter(|source| own.iter().all(|file| file.path() != source.path()))
    }

    /// Removes the derived files, once no request reads them any more.
    pub(crate) fn discard_derived(&self) {
        self.overview_files().for_each(Source::delete_when_unused);
        // While the packed file is unchanged, its next dataset unpacks to the same paths.
        if self.packing.as_ref().is_some_and(Packing::has_changed) {
            self.original.sources().iter().for_each(|file| file.delete_when_unused());
        }
        std::fs::remove_file(self.verifications_path()).ok();
    }

    /// Removes an upload and its derived files, once no request reads them any more.
    pub(crate) fn discard(&self) {
        let files = self.original.sources().iter().chain([self.main_file().0]);
        files.for_each(|file| file.delete_when_unused());
        for dataset in std::iter::once(self).chain(self.grey.as_deref()) {
            dataset.is_discarded.store(true, Ordering::Relaxed);
        }
        self.discard_derived();
    }

    fn pyramid_path(&self, pyramid: Pyramid) -> PathBuf {
        let size = if pyramid.thumbnails { "-small" } else { "" };
        let grey = if self.is_grey { "grey-" } else { "" };
        let classes = if self.is_classes { "classes-" } else { "" };
        self.derived(&format!("{grey}{classes}{}{size}.tif", pyramid.method.name()))
    }

    fn derived(&self, kind: &str) -> PathBuf {
        let path = self.derived_stem.with_extension(format!("{DERIVED_VERSION}.{kind}"));
        match self.scratch.get().zip(path.file_name()) {
            Some((folder, name)) if !path.exists() => folder.join(name),
            _ => path,
        }
    }
}

impl Drop for Dataset {
    /// Removes derived files that were built after [`Dataset::discard`], or by an earlier process.
    fn drop(&mut self) {
        if !*self.is_discarded.get_mut() {
            return;
        }
        self.discard_derived();
        let both = |method| [false, true].map(|thumbnails| Pyramid { method, thumbnails });
        for pyramid in OverviewMethod::ALL.into_iter().flat_map(both) {
            if self.slot(pyramid).get().is_none() {
                std::fs::remove_file(self.pyramid_path(pyramid)).ok();
            }
        }
    }
}
