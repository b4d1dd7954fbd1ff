//! Downloads remote files that cannot be read by range requests: vector files, catalogs and `MBTiles`.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tempfile::TempDir;
use tilery_decode::Source;
use tilery_remote::{Allowed, Head, Object, RemoteError, block_on};

use super::open::{NamedBy, name_of};
use super::watch::Watch;
use crate::Error;
use crate::source::linked::CatalogUse;
use crate::source::open::FileOpener;
use crate::source::options::LayerOptions;
use crate::source::{FileFormat, FileSource};

const MAX_NAME_BYTES: usize = 200;

/// A remote file and its sidecars, in a folder that is removed when this is dropped.
pub(crate) struct Download {
    folder: Arc<TempDir>,
    pub(crate) path: PathBuf,
    pub(in crate::source) objects: Vec<Arc<Object>>,
    pub(in crate::source) named_by: NamedBy,
    content: blake3::Hash,
}

impl FileOpener {
    pub(crate) fn download(
        &self,
        main: &Head,
        allowed: &Allowed,
        named_by: NamedBy,
    ) -> Result<Download, Error> {
        let folder = self.folder.temporary_folder()?;
        let (location, name) = (main.0.location(), name_of(main.0.location()));
        let is_usable = |name: &&str| name.len() <= MAX_NAME_BYTES && !name.contains('\0');
        let name = name.file_name().and_then(|name| name.to_str()).filter(is_usable);
        let path = folder.path().join(name.unwrap_or("file"));
        let mut hasher = blake3::Hasher::new();
        let mut save = |head: &Head, path: &Path| -> Result<Arc<Object>, Error> {
            let object = self.save(head, path)?;
            let hash = blake3::Hasher::new().update_reader(File::open(path)?)?.finalize();
            hasher.update(hash.as_bytes());
            Ok(object)
        };
        let mut objects = vec![save(main, &path)?];
        let main_extension = path.extension().unwrap_or_default().to_string_lossy();
        for &extension in tilery_vector::companion_extensions(&path) {
            let is_capital = main_extension.starts_with(char::is_uppercase);
            let spelled = if is_capital { extension.to_uppercase() } else { extension.into() };
            match self.remote.head(location.with_extension(&spelled), allowed) {
                // Some servers answer any URL with an HTML page, or with the same file.
                Ok((_, head)) if head.trim_ascii_start().starts_with(b"<") || head == main.1 => {}
                Ok(head) => objects.push(save(&head, &path.with_extension(extension))?),
                Err(error) if error.is_refusal() => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(Download {
            folder: Arc::new(folder),
            path,
            objects,
            named_by,
            content: hasher.finalize(),
        })
    }

    /// Writes a file to `path`, and returns the version that was written.
    fn save(&self, (object, head): &Head, path: &Path) -> Result<Arc<Object>, RemoteError> {
        let (mut object, limit) = (Arc::clone(object), self.remote.max_download);
        if head.len() as u64 == object.size() && object.size() <= limit {
            std::fs::write(path, head)?;
        } else if let Err(error) = object.download(File::create(path)?, limit) {
            if !matches!(error, RemoteError::Changed | RemoteError::IgnoresRange) {
                return Err(error);
            }
            object = block_on(object.reopen_whole())?.0;
            object.download(File::create(path)?, limit)?;
        }
        Ok(object)
    }

    pub(crate) fn read_download(
        &self,
        download: &Download,
        options: &LayerOptions,
    ) -> Result<FileSource, Error> {
        let format = FileFormat::of_file(&*Source::new(&download.path)?)?;
        if format != FileFormat::Catalog || self.link_depth > 0 {
            return self.read_copy(download, options);
        }
        let usage = match download.named_by {
            NamedBy::Operator => CatalogUse::File,
            NamedBy::Client => CatalogUse::Source,
        };
        let read_vectors = |options: &_| self.read_copy(download, options);
        self.downloaded_document(download)?.catalog((usage, options), read_vectors)
    }

    fn read_copy(&self, download: &Download, options: &LayerOptions) -> Result<FileSource, Error> {
        let mut source =
            self.downloaded(&download.path, (download.content, &download.objects), options)?;
        if matches!(&source, FileSource::Table(_))
            || matches!(&source, FileSource::Raster(dataset) if dataset.is_unpacked())
        {
            return Ok(source);
        }
        if let FileSource::Scenes(rasters) = &mut source
            && let Some(rasters) = Arc::get_mut(rasters)
        {
            rasters.cube().inspect(|cube| cube.folders.lock().push(Arc::clone(&download.folder)));
            rasters.watch = Watch::of_downloads(&download.objects);
            return Ok(source);
        }
        if let FileSource::Archive(archive) = &mut source
            && let Some(archive) = Arc::get_mut(archive)
        {
            archive.fingerprint = download.content;
            archive.watch = Watch::of_downloads(&download.objects);
            archive.download = Some(Arc::clone(&download.folder));
            return Ok(source);
        }
        let vectors = if let FileSource::Vector(vectors) | FileSource::Rows(vectors) = &mut source {
            Arc::get_mut(vectors)
        } else {
            None
        };
        let Some(vectors) = vectors else {
            return Err(Error::Unusable(
                "a remote file must be a GeoTIFF, a vector file or an archive; upload this one"
                    .into(),
            ));
        };
        // The layer is identified by its content, not by its temporary path.
        vectors.fingerprint = vectors.identity(&download.content, options.encoding.as_deref());
        vectors.watch = Watch::of_downloads(&download.objects);
        Ok(source)
    }
}
