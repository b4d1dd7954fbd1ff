//! One raster file, and what the store derives from it.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use tilery_decode::{DecodeError, Raster};

use crate::schedule::blocking;
use crate::{Error, Pools};

/// Changes when the levels that we build would, so that older ones are built again.
const DERIVED_VERSION: u32 = 1;

/// A raster file that a layer shows.
#[derive(Debug)]
pub(crate) struct Dataset {
    /// The file as it is.
    pub(crate) original: Arc<Raster>,
    /// Changes whenever its pixels or its place do.
    pub(crate) fingerprint: blake3::Hash,
    derived_stem: PathBuf,
    /// The file with the levels that it lacks, or why those cannot be built.
    served: OnceLock<Result<Arc<Raster>, Error>>,
    building: Arc<tokio::sync::Mutex<()>>,
}

impl Dataset {
    /// `content` identifies the file's bytes, and `derived_stem` where what is built from them goes.
    pub(crate) fn new(raster: Raster, content: &[u8], derived_stem: PathBuf) -> Arc<Self> {
        let mut hasher = blake3::Hasher::new();
        hasher.update(content).update(raster.placement.crs().definition().as_bytes());
        let dataset = Self {
            original: Arc::new(raster),
            fingerprint: hasher.finalize(),
            derived_stem,
            served: OnceLock::new(),
            building: Arc::default(),
        };
        if !dataset.original.serves_badly() {
            dataset.served.get_or_init(|| Ok(Arc::clone(&dataset.original)));
        }
        Arc::new(dataset)
    }

    /// The raster to read, if it needs no building first.
    pub(crate) fn if_ready(&self) -> Option<&Arc<Raster>> {
        self.served.get()?.as_ref().ok()
    }

    /// The raster to read. The first caller builds what it lacks, and any others wait.
    pub(crate) async fn ready(self: &Arc<Self>, pools: &Pools) -> Result<Arc<Raster>, Error> {
        if let Some(served) = self.served.get() {
            return served.clone();
        }
        let (turn, dataset, pool) = (
            Arc::clone(&self.building).lock_owned().await,
            Arc::clone(self),
            Arc::clone(&pools.background),
        );
        blocking(move || {
            let _turn = turn;
            pool.install(|| dataset.build())
        })
        .await
    }

    /// As [`Self::ready`], for a thread that may block.
    pub(crate) fn ready_blocking(&self, pools: &Pools) -> Result<Arc<Raster>, Error> {
        let _turn = self.building.blocking_lock();
        pools.background.install(|| self.build())
    }

    fn build(&self) -> Result<Arc<Raster>, Error> {
        if let Some(served) = self.served.get() {
            return served.clone();
        }
        let started = std::time::Instant::now();
        let built = match self.original.with_pyramid(&self.derived("tif")) {
            // A full disk may pass, so that is not remembered.
            Err(error @ DecodeError::Io { .. }) => return Err(error.into()),
            built => built.map(Arc::new).map_err(Error::from),
        };
        let (file, seconds) =
            (self.original.source().path().display(), started.elapsed().as_secs_f32());
        tracing::debug!(%file, seconds, ok = built.is_ok(), "overviews and blocks are ready");
        self.served.get_or_init(|| built).clone()
    }

    /// Where the record of verified blocks is kept.
    pub(crate) fn verdicts_path(&self) -> PathBuf {
        self.derived("verified")
    }

    /// Removes an upload and what was derived from it, once no request reads them any more.
    pub(crate) fn discard(&self) {
        self.original.source().delete_when_unused();
        for image in self.if_ready().iter().flat_map(|raster| raster.images()) {
            image.source().delete_when_unused();
        }
        std::fs::remove_file(self.verdicts_path()).ok();
    }

    fn derived(&self, kind: &str) -> PathBuf {
        self.derived_stem.with_extension(format!("{DERIVED_VERSION}.{kind}"))
    }
}
