//! Opens large local vector files, and folders of GeoParquet files, as tables on disk.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tilery_archive::Container;
use tilery_decode::Source;
use tilery_vector::{ImportedFile, ReadOptions, companion_files};

use super::derived::{AddFiles, DerivedFile, DerivedName};
use super::{DiskTable, TableFiles};
use crate::Error;
use crate::source::open::{Provenance, unreadable};
use crate::source::snapshot::pending_wal;
use crate::source::vector::{extension, read_error};
use crate::source::{
    FileFormat, FileOpener, FileSource, FolderListing, LayerOptions, PackedRasters, TileArchive,
    Watch, keep_allowed_folders, read_signature,
};

/// A file may take this many times its size while it is read into memory. One that might then pass the
/// budget goes to disk, unless it is under the minimum size.
const MEMORY_PER_BYTE: usize = 16;
const MIN_BYTES_FOR_BUDGET: usize = 16 << 20;

impl FileOpener {
    /// The size of the largest vector file that is held in memory.
    pub(super) fn max_in_memory_bytes(&self) -> u64 {
        let for_budget =
            (self.limits.max_vector_memory / MEMORY_PER_BYTE).max(MIN_BYTES_FOR_BUDGET);
        self.limits.max_in_memory_file.min(for_budget) as u64
    }

    pub(super) fn read_options(
        &self,
        options: &LayerOptions,
        sidecars: bool,
    ) -> Result<ReadOptions, Error> {
        if options.is_plain_table()? {
            return Err(Error::parameter("geometry", "a table with no geometry is one file"));
        }
        Ok(ReadOptions {
            crs: options.given_crs()?,
            table: options.table.clone(),
            encoding: options.encoding.clone(),
            is_plain_table: false,
            sidecars,
            limits: self.limits,
            lease: self.vector_memory.lease(),
            wkb_decoder: self.wkb_decoder.get().cloned(),
        })
    }

    /// Opens a vector file as a table on disk. `None` if it is small enough for memory, or may be
    /// something else. Blocks.
    pub(in crate::source) fn large_vector_file(
        &self,
        source: &Arc<Source>,
        options: &LayerOptions,
        provenance: Provenance<'_>,
    ) -> Result<Option<FileSource>, Error> {
        let (head, is_upload) = (
            read_signature(source).map_err(unreadable)?,
            matches!(provenance, Provenance::Upload(_)),
        );
        let format = FileFormat::detect(&head);
        if !matches!(format, FileFormat::Vector | FileFormat::Archive(Container::MbTiles)) {
            return Ok(None);
        }
        let sidecars = if is_upload { Vec::new() } else { sidecars_of(source.path()) };
        let sidecars: Vec<_> =
            sidecars.iter().map(|path| source.beside(path)).collect::<Result<_, _>>()?;
        let sources: Arc<[_]> = std::iter::once(Arc::clone(source)).chain(sidecars).collect();
        let size = sources.iter().map(|source| source.size()).sum();
        if size <= self.max_in_memory_bytes()
            || PackedRasters::open(source, &head).is_some()
            || (format != FileFormat::Vector
                && !matches!(TileArchive::open(source, None, None), Ok(None)))
        {
            return Ok(None);
        }
        let (mut version, mut watch) = (blake3::Hasher::new(), Watch::default());
        let url: String;
        let name = match provenance {
            Provenance::InPlace => {
                sources.iter().for_each(|source| source.identify(&mut version));
                DerivedName::Location(source.path().as_os_str().as_encoded_bytes())
            }
            Provenance::Upload(upload) => {
                version.update(upload.blake3.as_bytes());
                DerivedName::Upload(&upload.file)
            }
            Provenance::Download(content, objects) => {
                version.update(content.as_bytes());
                watch = Watch::of_downloads(objects);
                url = objects.iter().take(1).map(|object| object.location().to_string()).collect();
                DerivedName::Location(url.as_bytes())
            }
        };
        let add_files = self.file_reader(&sources, options, provenance)?;
        let derived =
            DerivedFile::new(self, (name, options), (&version.finalize(), size), add_files);
        let mut table = match DiskTable::open(self, &Arc::new(derived)) {
            // A zip or a gzip file may hold something else.
            Err(Error::Unusable(_) | Error::NotGeographic(_)) if is_packed(&head) => {
                return Ok(None);
            }
            Err(Error::Unrecognised(_)) => return Ok(None),
            table => table?,
        };
        let is_in_place = matches!(provenance, Provenance::InPlace);
        let has_changed = Box::new(move || {
            is_in_place
                && (sources.iter().any(|source| source.has_changed())
                    || sidecars_of(sources[0].path()).len() != sources.len() - 1)
        });
        let main =
            table.sample.format.map(|format| (Arc::clone(source), extension(source, format)));
        table.details.size = source.size();
        table.files = Some(TableFiles { main, has_changed, watch });
        Ok(Some(FileSource::Table(Arc::new(table))))
    }

    /// What reads one file into an import, now or if its indexed file is later found damaged.
    fn file_reader(
        &self,
        sources: &Arc<[Arc<Source>]>,
        options: &LayerOptions,
        provenance: Provenance<'_>,
    ) -> Result<AddFiles, Error> {
        let (opener, options, sources) = (self.clone(), options.clone(), Arc::clone(sources));
        Ok(match provenance {
            Provenance::InPlace => Box::new(move |import| {
                let snapshot = opener.snapshot(&sources[0])?;
                let path = snapshot.as_ref().map_or(sources[0].path(), |snapshot| &snapshot.path);
                let added = import
                    .add(&ImportedFile::alone(path, false), &opener.read_options(&options, true)?);
                // A file that changed during the read may have given a mix of versions, even if it parsed.
                sources.iter().try_for_each(|source| source.check())?;
                added.map_err(read_error)
            }),
            Provenance::Upload(upload) => {
                let content = upload.blake3.clone();
                Box::new(move |import| {
                    // A truncated text file may still parse, so the hash is checked.
                    let path = sources[0].path();
                    if *blake3::Hasher::new().update_reader(File::open(path)?)?.finalize().to_hex()
                        != *content
                    {
                        return Err(Error::Unusable("its stored file is damaged".into()));
                    }
                    let added = import.add(
                        &ImportedFile::alone(path, true),
                        &opener.read_options(&options, false)?,
                    );
                    added.map_err(read_error)
                })
            }
            Provenance::Download(..) => {
                // The download's folder goes once the layer is open, so its files get links that stay.
                let folder = self.folder.temporary_folder()?;
                let link = |source: &Source| {
                    folder.path().join(source.path().file_name().unwrap_or_default())
                };
                sources.iter().try_for_each(|source| fs::hard_link(source.path(), link(source)))?;
                let name = PathBuf::from(sources[0].path().file_name().unwrap_or_default());
                Box::new(move |import| {
                    let (path, options) =
                        (folder.path().join(&name), opener.read_options(&options, true)?);
                    import.add(&ImportedFile::alone(&path, true), &options).map_err(read_error)
                })
            }
        })
    }

    /// Opens the GeoParquet files in and below a folder as one layer. `None` if it has none. Blocks.
    pub(in crate::source) fn parquet_folder(
        &self,
        folder: &Path,
        options: &LayerOptions,
    ) -> Result<Option<FileSource>, Error> {
        // Links stay in the path, so that listing it again follows one that was repointed.
        let (folder, opener) = (std::path::absolute(folder)?, self.clone());
        let list = move |folder: &Path| -> Result<_, Error> {
            let (_, files) =
                FolderListing::of(&opener.watcher, folder, is_parquet_name).map_err(|error| {
                    Error::Unusable(format!("the folder cannot be listed: {error}"))
                })?;
            let mut paths: Vec<_> = files.into_iter().map(|(path, _)| path).collect();
            paths.retain(|path| is_data_path(path.strip_prefix(folder).unwrap_or(path)));
            keep_allowed_folders(&mut paths, &opener.allowed);
            let sources =
                paths.iter().map(|path| opener.source(path, &opener.allowed).map_err(unreadable));
            let (sources, mut version) =
                (sources.collect::<Result<Vec<_>, _>>()?, blake3::Hasher::new());
            sources.iter().for_each(|source| source.identify(&mut version));
            Ok((sources, version.finalize()))
        };
        let (sources, version) = list(&folder)?;
        if sources.is_empty() {
            return Ok(None);
        }
        let size = sources.iter().map(|source| source.size()).sum();
        let (opener, root, read_as) = (self.clone(), folder.clone(), options.clone());
        let add_files: AddFiles = Box::new(move |import| {
            sources.iter().try_for_each(|source| {
                let name =
                    source.path().strip_prefix(&root).unwrap_or(source.path()).to_string_lossy();
                let file = ImportedFile::among_others(source.path(), false, &name);
                let added = import.add(&file, &opener.read_options(&read_as, false)?);
                source.check()?;
                added.map_err(|error| of_member(&name, error.into()))
            })
        });
        let name = DerivedName::Location(folder.as_os_str().as_encoded_bytes());
        let mut table = DiskTable::open(
            self,
            &Arc::new(DerivedFile::new(self, (name, options), (&version, size), add_files)),
        )?;
        let has_changed = Box::new(move || !list(&folder).is_ok_and(|now| now.1 == version));
        table.files = Some(TableFiles { main: None, has_changed, watch: Watch::default() });
        Ok(Some(FileSource::Table(Arc::new(table))))
    }
}

fn sidecars_of(path: &Path) -> Vec<PathBuf> {
    companion_files(path).into_iter().chain(pending_wal(path)).collect()
}

fn is_packed(head: &[u8]) -> bool {
    head.starts_with(b"PK") || head.starts_with(&[0x1f, 0x8b])
}

pub(super) fn is_parquet_name(path: &Path) -> bool {
    path.extension().is_some_and(|end| {
        ["parquet", "geoparquet"].iter().any(|known| end.eq_ignore_ascii_case(known))
    })
}

/// Whether a path within a data set is one of its parts. Spark, Delta Lake and others keep their own
/// files under names that start with a dot or an underscore.
pub(super) fn is_data_path(path: &Path) -> bool {
    !path.iter().any(|name| matches!(name.as_encoded_bytes(), [b'.' | b'_', ..]))
}

/// Names the file of a data set that an error is about.
pub(super) fn of_member(name: &str, error: Error) -> Error {
    match error {
        Error::MissingCrs(cause) => Error::MissingCrs(format!("\"{name}\": {cause}")),
        Error::TooLarge(cause) => Error::TooLarge(format!("\"{name}\": {cause}")),
        Error::DiskFull(_) | Error::Internal(_) => error,
        other => other.behind(format_args!("\"{name}\"")),
    }
}
