//! Opens the source that a record describes.

use std::borrow::Cow;
use std::sync::Arc;

use tilery_decode::Source;
use tilery_geo::Crs;
use tilery_postgis::is_database_url;
use tilery_remote::{Allowed, Object, block_on};

use super::entry::{Entry, Origin, local_path_of};
use super::in_place::InPlace;
use super::unknown_layer;
use crate::Error;
use crate::layer::{
    Content, Layer, OpenContext, Record, SharedSource, SourceDefinition, layer_source,
};
use crate::source::{
    Dataset, FileFormat, FileOpener, FileSource, LayerOptions, NamedBy, Ownership, RemoteFile,
    RemoteProxy, UploadedFile,
};
use crate::store::{Store, has_content, shared_store_error};

/// The part of the catalog that background threads share: the store and the file opener.
#[derive(Debug)]
pub(super) struct Opener {
    pub(super) store: Store,
    pub(super) files: FileOpener,
}

impl Opener {
    /// Opens a source, looking up its member layers with `member`. Blocks.
    pub(super) fn open(
        &self,
        origin: &Origin,
        member: &dyn Fn(&str) -> Result<Arc<Layer>, Error>,
    ) -> Result<SharedSource, Error> {
        let Some(record) = origin.record() else {
            return match origin {
                Origin::InPlace(file) => self.open_in_place(file),
                _ => Err(Error::Unusable("its stored record is damaged".into())),
            };
        };
        let files = &*self.files_for(origin)?;
        if let Some(folder) = local_path_of(record) {
            files.follow_if_allowed(&folder);
        }
        let upload = &|upload: &UploadedFile| self.upload(upload, &record.options);
        let context = OpenContext { files, options: &record.options, member, upload };
        record.content.definition().open(&context)
    }

    /// Opens a source that has no member layers.
    pub(super) fn open_origin(&self, origin: &Origin) -> Result<SharedSource, Error> {
        self.open(origin, &|id| Err(unknown_layer(id)))
    }

    /// The opener that may read what an origin names.
    fn files_for(&self, origin: &Origin) -> Result<Cow<'_, FileOpener>, Error> {
        let Origin::Declared(declaration) = origin else { return Ok(Cow::Borrowed(&self.files)) };
        let urls = declaration.record.content.urls();
        self.files.for_declared(&urls, &declaration.allow).map(Cow::Owned)
    }

    /// Makes a new definition see its folder as that is now, even if it is followed already. Blocks.
    pub(super) fn look_again(&self, record: &Record) {
        local_path_of(record).inspect(|folder| self.files.watcher.look_again(folder));
    }

    /// Opens a local or remote file that is served in place.
    pub(super) fn open_in_place(&self, file: &InPlace) -> Result<SharedSource, Error> {
        if let Some(style) = &file.style {
            let waiting = || Error::Unusable("the layers that it names are not open yet".into());
            return Err(style.record.as_ref().err().cloned().unwrap_or_else(waiting));
        }
        if let Some(table) = &file.in_database {
            return self.files.database_table(&table.0, table.1.clone(), None).map(layer_source);
        }
        if let Some(location) = &file.location {
            return self
                .files
                .remote_file(location, NamedBy::Operator, &file.options())
                .map(layer_source);
        }
        let allowed = self.files.served.and_named(&file.argument);
        let allowed = allowed.map_err(|error| Error::Unusable(error.to_string()))?;
        match self.files.in_place_within(&file.path, &allowed, &file.options()) {
            Err(Error::MissingCrs(cause)) => Err(Error::MissingCrs(format!(
                "{cause}, when uploading it or defining it as a Source; a GeoTIFF, Shapefile or CSV may have a .prj instead"
            ))),
            source => source.map(layer_source),
        }
    }

    /// Opens the current version of a layer's file, if that is remote or in the shared store.
    pub(crate) async fn proxy(&self, entry: &Entry) -> Result<Option<RemoteProxy>, Error> {
        let opener = self.files_for(&entry.origin)?;
        let files = &opener.remote;
        let (remote, location, allowed) = match (&entry.origin, entry.content()) {
            (Origin::InPlace(file), _) if let Some(location) = &file.location => {
                (&files.remote, location.clone(), files.allowed.and(location))
            }
            (origin, Some(Content::Source(SourceDefinition { url })))
                if origin.has_url() && !is_database_url(url) =>
            {
                (&files.remote, files.permit(url)?, files.allowed.clone())
            }
            (_, Some(Content::Upload(upload))) if let Some(shared) = &self.store.shared => {
                (shared.remote(), shared.source(&upload.file)?, Allowed::All)
            }
            _ => return Ok(None),
        };
        let opened = entry.layer.as_ref().ok().and_then(|layer| layer.source.files());
        if let Some(copy) = opened.and_then(|files| RemoteProxy::of_copy(files.watch())) {
            return Ok(Some(copy));
        }
        RemoteProxy::open(Arc::clone(remote), location, allowed).await.map(Some)
    }

    /// The migration's step for uploads, which needs their files.
    pub(super) fn record_encodings(&self) -> Result<(), Error> {
        self.store.record_encodings(&self.files.limits, |upload, options| {
            self.shared_upload(upload, options.given_crs()?).map(drop)
        })
    }

    fn upload(&self, upload: &UploadedFile, options: &LayerOptions) -> Result<FileSource, Error> {
        if let Some(dataset) = self.shared_upload(upload, options.given_crs()?)? {
            return Ok(FileSource::Raster(dataset));
        }
        let path = self.store.source_path(&upload.file);
        let source = self.files.upload(&path, upload, options)?;
        // A truncated text file may still parse, so the hash is checked.
        if matches!(source, FileSource::Vector(_) | FileSource::Rows(_))
            && !has_content(&path, &upload.blake3)?
        {
            return Err(Error::Unusable("its stored file is damaged".into()));
        }
        Ok(source)
    }

    /// Opens another replica's raster upload by range requests. Any other kind of upload is downloaded
    /// to the local `sources/`, and the result is `None`, as it is for a file that is there already.
    fn shared_upload(
        &self,
        UploadedFile { file, blake3, .. }: &UploadedFile,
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
            Err(error) if error.is_refusal() && shared.restore(file).unwrap_or(false) => open(),
            head => head,
        };
        let head = head.map_err(shared_store_error)?;
        if FileFormat::detect(&head.1) == FileFormat::Raster {
            let raster = RemoteFile::open(&head, Ownership::Store, crs, &self.files.limits)?;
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
