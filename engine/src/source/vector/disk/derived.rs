//! The indexed file that is derived from a vector source: finding it, and building it.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Instant;

use rayon::ThreadPoolBuilder;
use tempfile::NamedTempFile;
use tilery_config::{Limits, Quota};
use tilery_vector::{Import, IndexedFile};

use crate::Error;
use crate::cache_key::CacheKey;
use crate::source::{FileOpener, LayerOptions};

/// Reads a source's files into an import.
pub(super) type AddFiles = Box<dyn Fn(&mut Import) -> Result<(), Error> + Send + Sync>;

/// Where a source's indexed file is, and how to build it.
pub(super) struct DerivedFile {
    /// The path without its extension. It is the same for all versions of the source, so that each
    /// replaces the last.
    pub(super) stem: PathBuf,
    /// A hash of the source's version, of the options that it is read with, and of Tilery's version.
    pub(super) identity: blake3::Hash,
    /// The size of the source.
    pub(super) source_bytes: u64,
    quota: Quota,
    limits: Limits,
    /// Whether the file is kept in the store. A command only reads the store.
    is_kept: bool,
    add_files: AddFiles,
}

impl std::fmt::Debug for DerivedFile {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("DerivedFile").field("stem", &self.stem).finish_non_exhaustive()
    }
}

/// What names a derived file.
pub(super) enum DerivedName<'a> {
    /// An upload's own name, by which the store knows when to remove the file.
    Upload(&'a str),
    /// A path or a URL.
    Location(&'a [u8]),
}

impl DerivedFile {
    /// `version` changes whenever the source's bytes do.
    pub(super) fn new(
        opener: &FileOpener,
        (name, options): (DerivedName<'_>, &LayerOptions),
        (version, source_bytes): (&blake3::Hash, u64),
        add_files: AddFiles,
    ) -> Self {
        let with_options = |mut key: CacheKey| {
            let LayerOptions { crs, table, encoding, .. } = options;
            key.field(crs.as_deref()).field(table.as_deref()).field(encoding.as_deref()).finish()
        };
        let name = match name {
            DerivedName::Upload(name) => name.into(),
            DerivedName::Location(bytes) => {
                with_options(CacheKey::new(&blake3::hash(bytes))).to_hex()[..32].to_owned()
            }
        };
        Self {
            stem: opener.folder.derived_stem(&name),
            identity: with_options(CacheKey::for_style(version)),
            source_bytes,
            quota: opener.folder.quota.clone(),
            limits: opener.limits,
            is_kept: !opener.is_for_command,
            add_files,
        }
    }

    fn path(&self) -> PathBuf {
        self.stem.with_extension("features")
    }

    /// The file from an earlier run, unless it is missing, damaged or of another version of the source.
    pub(super) fn open(&self) -> Option<IndexedFile> {
        IndexedFile::open(&File::open(self.path()).ok()?, &self.identity.to_hex())
    }

    /// Reads the source and writes the file, which gets its name only once it is whole. Blocks.
    pub(super) fn build(&self) -> Result<IndexedFile, Error> {
        tracing::info!(bytes = self.source_bytes, "importing a large vector layer");
        // The threads of a shared pool may be waiting for this file, or take up work that does.
        let pool = ThreadPoolBuilder::new()
            .num_threads(rayon::current_num_threads())
            .thread_name(|_| "import".into())
            .build()
            .map_err(|error| Error::Internal(format!("threads could not be started: {error}")))?;
        std::thread::scope(|scope| scope.spawn(|| pool.install(|| self.write())).join())
            .unwrap_or_else(|_| Err(Error::task_failed()))
    }

    fn write(&self) -> Result<IndexedFile, Error> {
        let (started, identity) = (Instant::now(), self.identity.to_hex());
        let derived = self.stem.parent().unwrap_or(Path::new(""));
        let file = match NamedTempFile::new_in(derived) {
            // A command may have no data folder.
            Err(_) if !self.is_kept => NamedTempFile::new()?,
            file => file?,
        };
        let mut import =
            Import::new(file.path().parent().unwrap_or(derived), self.source_bytes, &self.limits)?;
        (self.add_files)(&mut import)?;
        // The file of an earlier version is of no more use, and would count against the quota.
        self.remove();
        import.finish(&mut self.quota.meter(file.as_file()), &identity)?;
        let indexed = IndexedFile::open(file.as_file(), &identity).ok_or_else(|| {
            Error::Internal("the layer's indexed file cannot be read back".into())
        })?;
        if self.is_kept {
            file.persist(self.path()).map_err(std::io::Error::from)?;
        }
        let (features, seconds) = (indexed.layer().feature_count, started.elapsed().as_secs_f32());
        tracing::info!(file = %self.path().display(), features, seconds, "indexed a vector layer on disk");
        Ok(indexed)
    }

    pub(super) fn remove(&self) {
        if self.is_kept {
            std::fs::remove_file(self.path()).ok();
        }
    }
}
