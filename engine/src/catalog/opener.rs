//! Opens the source that a record describes.

use std::sync::Arc;

use tilery_decode::Source;
use tilery_geo::Crs;
use tilery_remote::{Allowed, Object, block_on};

use crate::Error;
use crate::layer::{Layer, OpenContext, Record, SharedSource};
use crate::source::{
    Dataset, FileFormat, FileOpener, FileSource, LayerOptions, Ownership, RemoteFile, UploadedFile,
};
use crate::store::{Store, has_content, shared_store_error};

/// The part of the catalog that background threads share: the store and the file opener.
#[derive(Debug)]
pub(crate) struct Opener {
    pub(crate) store: Store,
    pub(crate) files: FileOpener,
}

impl Opener {
    /// Opens a record's source, looking up its member layers with `member`. Blocks.
    pub(crate) fn open(
        &self,
        record: &Record,
        member: &dyn Fn(&str) -> Result<Arc<Layer>, Error>,
    ) -> Result<SharedSource, Error> {
        let upload = &|upload: &UploadedFile| self.upload(upload, &record.options);
        record.content.definition().open(&OpenContext {
            files: &self.files,
            options: &record.options,
            member,
            upload,
        })
    }

    fn upload(&self, upload: &UploadedFile, options: &LayerOptions) -> Result<FileSource, Error> {
        if let Some(dataset) = self.shared_upload(upload, options.given_crs()?)? {
            return Ok(FileSource::Raster(dataset));
        }
        let path = self.store.source_path(&upload.file);
        let source = self.files.upload(&path, upload, options)?;
        // A truncated text file may still parse, so the hash is checked.
        if matches!(source, FileSource::Vector(_)) && !has_content(&path, &upload.blake3)? {
            return Err(Error::Unusable("its stored file is damaged".into()));
        }
        Ok(source)
    }

    /// Opens another replica's raster upload by range requests. Any other kind of upload is downloaded
    /// to the local `sources/`, and the result is `None`, as it is for a file that is there already.
    fn shared_upload(
        &self,
        UploadedFile { file, blake3 }: &UploadedFile,
        crs: Option<Crs>,
    ) -> Result<Option<Arc<Dataset>>, Error> {
        let Some(shared) = &self.store.shared else { return Ok(None) };
        let (location, path) = (shared.source(file)?, self.store.source_path(file));
        if path.exists() {
            return Ok(None);
        }
        let open =
            || block_on(Object::open(Arc::clone(shared.remote()), location.clone(), Allowed::All));
        let head = match open() {
            Err(error) if error.is_refusal() && shared.bring_back(file).unwrap_or(false) => open(),
            head => head,
        };
        let head = head.map_err(shared_store_error)?;
        if FileFormat::detect(&head.1) == FileFormat::Raster {
            let raster = RemoteFile::open(&head, Ownership::Own, crs, &self.files.limits)?;
            return Ok(Some(Dataset::new(raster, blake3.as_bytes(), &self.store.folder, file)));
        }
        let folder = self.store.source_path("");
        std::fs::create_dir_all(&folder)?;
        let copy = tempfile::NamedTempFile::new_in(folder)?;
        head.0.download(copy.reopen()?, u64::MAX).map_err(shared_store_error)?;
        if !has_content(copy.path(), blake3)? {
            return Err(Error::Unusable("its file in the shared store is damaged".into()));
        }
        copy.as_file().sync_all()?;
        Source::keep_first(copy, &path)?;
        Ok(None)
    }
}
