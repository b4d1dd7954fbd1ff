//! Reads STAC and MosaicJSON files, and makes raster sources of their items.

use std::io::Read;
use std::sync::Arc;

use parking_lot::Mutex;
use rayon::prelude::*;
use tilery_catalogs::{Catalog, CatalogError, Content, Links, Reader, Search};
use tilery_config::{Lease, written_size};
use tilery_decode::Source;

use super::search::open_search;
use super::{Document, of_link};
use crate::Error;
use crate::source::discovery::{is_catalog_name, may_hold_rasters};
use crate::source::open::unreadable;
use crate::source::remote::{Download, NamedBy, Watch, is_remote, map_concurrently, name_of};
use crate::source::{
    CatalogOptions, FileFormat, FileOpener, FileSource, LayerOptions, RasterSource, read_signature,
};

/// The `table` that reads STAC items as a vector layer.
const FOOTPRINTS: &str = "footprints";
/// Of a static catalog's local documents, this many are checked for changes.
const MAX_WATCHED_DOCUMENTS: usize = 500;
/// Bounds the memory of one batch of linked documents.
const MAX_LINKED_BYTES: u64 = 16 << 20;
/// A catalog is refused if none of this many items has an asset that may be read.
const CHECKED_ITEMS: usize = 100;

/// What a catalog's file is opened as. STAC items are also GeoJSON or GeoParquet of their footprints.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CatalogUse<'a> {
    /// The `url` of a `Mosaic`, with its `search`.
    Mosaic(Option<&'a Search>),
    /// The `url` of a `Source`, where a file of many items means their footprints.
    Source,
    /// A file that is uploaded or served in place: its rasters if they can be read, or else footprints.
    File,
}

/// A catalog as it was read, and the means to notice that it has changed.
#[derive(Debug)]
pub(crate) struct Version {
    /// A hash of all the documents' bytes.
    pub(crate) fingerprint: blake3::Hash,
    local_files: Vec<Arc<Source>>,
    pub(crate) watch: Watch,
    /// The memory of the items.
    _lease: Lease,
}

/// The files that a catalog was read from.
pub(super) struct Documents {
    /// A hash of the bytes of the catalog's own file.
    pub(super) root: blake3::Hash,
    pub(super) links: Vec<Link>,
    /// A hash of all the documents' bytes.
    pub(super) content: blake3::Hash,
}

/// A linked document's address, and its file if that is local and could be read.
type Link = (String, Option<Arc<Source>>);

/// Reads the documents that a static catalog links to.
struct LinkReader<'a> {
    /// `None` where only one file is to be read.
    opener: Option<&'a FileOpener>,
    seen: Mutex<(blake3::Hasher, Vec<Link>)>,
}

impl Version {
    /// Whether a local document has changed. Reads the disk.
    pub(crate) fn has_local_change(&self) -> bool {
        self.local_files.iter().any(|file| file.has_changed())
    }
}

impl Links for LinkReader<'_> {
    type Error = Error;

    fn read_all(&self, hrefs: &[&str]) -> Result<Vec<Result<Vec<u8>, String>>, Error> {
        let cause =
            "it is a STAC catalog or collection, where one item or a MosaicJSON is expected";
        let opener = self.opener.ok_or_else(|| Error::Unusable(cause.into()))?;
        // After one remote failure the rest are skipped, since each might wait as long to fail.
        let failure = std::sync::OnceLock::new();
        let read = |href: &&str| match failure.get() {
            Some(_) => Err(String::new()),
            None => opener.read_linked(href).map_err(|error| {
                // A broken link leaves one item out, but these would leave out more, or not always.
                if error.is_remote() || matches!(error, Error::NotAllowed(_)) {
                    failure.get_or_init(|| of_link(href, &error));
                }
                error.to_string()
            }),
        };
        let files: Vec<_> = if hrefs.iter().any(|href| is_remote(href)) {
            map_concurrently(hrefs, read)
        } else {
            hrefs.par_iter().map(read).collect()
        };
        failure.into_inner().map_or(Ok(()), Err)?;
        let (hasher, links) = &mut *self.seen.lock();
        for (&href, file) in hrefs.iter().zip(&files) {
            let source = file.as_ref().ok().and_then(|(bytes, source)| {
                hasher.update(blake3::hash(bytes).as_bytes());
                source.clone()
            });
            links.push((href.into(), source));
        }
        Ok(files.into_iter().map(|file| file.map(|(bytes, _)| bytes)).collect())
    }
}

impl FileOpener {
    /// A document's bytes, and its file if that is local.
    fn read_linked(&self, href: &str) -> Result<(Vec<u8>, Option<Arc<Source>>), Error> {
        if is_remote(href) {
            return match self.remote.fetch_whole(href, None, MAX_LINKED_BYTES)? {
                Ok(bytes) => Ok((bytes, None)),
                Err(refusal) => Err(Error::Unusable(refusal)),
            };
        }
        let source = self.linked_source(href)?;
        if source.size() > MAX_LINKED_BYTES {
            let limit = written_size(MAX_LINKED_BYTES as usize);
            return Err(Error::TooLarge(format!("it has over {limit}, which is the limit")));
        }
        Ok((bytes_of(&source)?, Some(source)))
    }

    /// A local document that `--allow` allows, which is not yet opened.
    pub(super) fn linked_source(&self, href: &str) -> Result<Arc<Source>, Error> {
        self.source(&self.permit(href)?, &self.allowed).map_err(unreadable)
    }
}

fn bytes_of(source: &Source) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::with_capacity(source.size() as usize);
    let read = source.open_local().and_then(|mut file| Ok(file.read_to_end(&mut bytes)?));
    read.and_then(|_| source.check()).map(|()| bytes).map_err(unreadable)
}

/// Names the file, if it is of another kind than was expected.
fn of_file(url: &str, error: Error) -> Error {
    match error {
        Error::Unrecognised(_) | Error::NotGeographic(_) => error
            .behind(format_args!("\"{}\" cannot be used", tilery_catalogs::name_for_message(url))),
        other => other,
    }
}

impl Document {
    /// The file's rasters, or its footprints, which `read_vectors` reads.
    pub(in crate::source) fn catalog(
        &self,
        (usage, options): (CatalogUse<'_>, &LayerOptions),
        read_vectors: impl FnOnce(&LayerOptions) -> Result<FileSource, Error>,
    ) -> Result<FileSource, Error> {
        let is_mosaic = matches!(usage, CatalogUse::Mosaic(_));
        if let Some(table) = options.table.as_ref().filter(|_| !is_mosaic) {
            let table = (table != FOOTPRINTS).then(|| table.clone());
            return read_vectors(&LayerOptions { table, ..options.clone() });
        }
        let error = match self.scenes(usage) {
            Ok(scenes) => return Ok(FileSource::Scenes(scenes)),
            Err(Error::Unrecognised(_)) if !is_mosaic => return read_vectors(options),
            Err(error) => error,
        };
        // A remote failure may pass, and must not decide the kind of the layer.
        let may_be_vectors = match error {
            Error::NotGeographic(_) => !is_mosaic,
            Error::NotAllowed(_) | Error::Unusable(_) => usage == CatalogUse::File,
            _ => false,
        };
        let Some(Ok(mut source @ (FileSource::Vector(_) | FileSource::Table(_)))) =
            may_be_vectors.then(|| read_vectors(options))
        else {
            // Unlike a stray JSON file, a damaged catalog in a folder is listed with its error.
            return Err(if let Error::NotGeographic(cause) = error {
                Error::Unusable(cause)
            } else {
                error
            });
        };
        if let FileSource::Vector(vectors) = &mut source
            && let Some(vectors) = Arc::get_mut(vectors)
        {
            vectors
                .notes
                .push(format!("these are STAC items' footprints, and not their rasters: {error}"));
        }
        Ok(source)
    }

    /// Reads the file and the documents that it links to.
    fn read(
        &self,
        reads_item_lists: bool,
        follows_links: bool,
    ) -> Result<(Content, Documents, Lease), Error> {
        let (lease, limits) = (self.opener.vector_memory.lease(), &self.opener.limits);
        // The reader leases the bytes, but by then they would be in memory.
        lease.grow(self.source.size() as usize).map_err(|shortage| shortage.excess)?;
        lease.shrink_to(0);
        let (bytes, mut hasher) = (bytes_of(&self.source)?, blake3::Hasher::new());
        let (size, root) = (bytes.len(), blake3::hash(&bytes));
        hasher.update(root.as_bytes());
        let links = LinkReader {
            opener: follows_links.then_some(&self.opener),
            seen: Mutex::new((hasher, Vec::new())),
        };
        let reader = Reader { limits, lease: &lease, reads_item_lists };
        let content = reader.read(bytes, self.base.as_deref(), &links)?;
        lease.shrink_to(lease.bytes().saturating_sub(size));
        let (hasher, links) = links.seen.into_inner();
        Ok((content, Documents { root, links, content: hasher.finalize() }, lease))
    }

    /// The version of the catalog that was read from `documents`, whose items `lease` pays for.
    pub(super) fn version(&self, documents: &Documents, lease: Lease) -> Version {
        let root = self.objects.is_empty().then_some(&self.source);
        let linked = documents.links.iter().filter_map(|(_, source)| source.as_ref());
        Version {
            fingerprint: documents.content,
            local_files: root
                .into_iter()
                .chain(linked)
                .take(MAX_WATCHED_DOCUMENTS)
                .cloned()
                .collect(),
            watch: Watch::of_downloads(&self.objects),
            _lease: lease,
        }
    }

    fn scenes(&self, usage: CatalogUse<'_>) -> Result<Arc<RasterSource>, Error> {
        let search = if let CatalogUse::Mosaic(search) = usage { search } else { None };
        if search.is_none()
            && let Some((catalog, version)) = self.read_snapshot(usage)
        {
            return self.source_of(catalog, true, version);
        }
        let (content, documents, lease) = self.read(usage != CatalogUse::Source, true)?;
        let (catalog, is_mosaic) = match content {
            Content::Api(api) => return open_search(&self.opener, api, search),
            _ if search.is_some() => {
                let cause = "\"search\" needs the url of a STAC API's landing page, and this is a \
                             static catalog; narrow that with the datetime and filter parameters";
                return Err(Error::Unusable(cause.into()));
            }
            Content::Item(catalog) => (catalog, matches!(usage, CatalogUse::Mosaic(_))),
            Content::Items(catalog) => (catalog, true),
            Content::Mosaic(mosaic) => (mosaic.into_catalog(), true),
        };
        self.save_snapshot(&catalog, &documents, usage);
        self.source_of(catalog, is_mosaic, self.version(&documents, lease))
    }

    /// The raster source of a catalog that was read from files.
    fn source_of(
        &self,
        catalog: Catalog,
        is_mosaic: bool,
        mut version: Version,
    ) -> Result<Arc<RasterSource>, Error> {
        self.opener.check_reachable(&catalog)?;
        let options = CatalogOptions {
            is_mosaic,
            is_physical: true,
            is_sorted_by_date: true,
            fingerprint: version.fingerprint,
            watch: std::mem::take(&mut version.watch),
            has_changed: Some(Box::new(move || version.has_local_change())),
            snapshot_stem: Some(self.snapshot_stem()),
            search: None,
        };
        self.opener.catalog_source(catalog, options)
    }
}

impl FileOpener {
    /// Whether the `url` of a `Mosaic` names a catalog or an API, and not a folder, a zip or a prefix.
    pub(crate) fn names_catalog(&self, url: &str) -> Result<bool, Error> {
        if is_remote(url) {
            let location = self.remote.permit(url)?;
            let is_file = !location.is_prefix() && is_catalog_name(&name_of(&location));
            return Ok(is_file || !location.is_in_bucket());
        }
        let path = self.permit(url)?;
        Ok(path.is_file() && !may_hold_rasters(&path))
    }

    /// The mosaic of the catalog or the STAC API at a path or URL that `--allow` allows.
    pub(crate) fn catalog_mosaic(
        &self,
        url: &str,
        search: Option<&Search>,
    ) -> Result<Arc<RasterSource>, Error> {
        let (document, _copy) = self.document_at(url).map_err(|error| match error {
            Error::NotFound(cause) if is_remote(url) && url.ends_with('/') => Error::Unusable(format!(
                "{cause}. An HTTP folder cannot be listed; use a catalog, or an s3://, gs:// or az:// prefix"
            )),
            Error::NotFound(cause) => Error::Unusable(cause),
            other => other,
        })?;
        document.scenes(CatalogUse::Mosaic(search)).map_err(|error| of_file(url, error))
    }

    /// Reads one STAC item or MosaicJSON at a path or URL that `--allow` allows.
    pub(crate) fn read_document(&self, url: &str) -> Result<(Content, Version), Error> {
        let (document, _copy) = self.document_at(url)?;
        let (content, documents, lease) =
            document.read(false, false).map_err(|error| of_file(url, error))?;
        Ok((content, document.version(&documents, lease)))
    }

    /// The file that a client names, and for a remote one the copy that must outlive it.
    fn document_at(&self, url: &str) -> Result<(Document, Option<Download>), Error> {
        let unrecognised = || of_file(url, CatalogError::Unrecognised.into());
        if is_remote(url) {
            let head = match self.remote.head(self.remote.permit(url)?, &self.remote.allowed) {
                Err(error) if error.is_refusal() => return Err(Error::NotFound(error.to_string())),
                head => head?,
            };
            if FileFormat::detect(&head.1) != FileFormat::Vector {
                return Err(unrecognised());
            }
            let download = self.download(&head, &self.remote.allowed, NamedBy::Client)?;
            return Ok((self.downloaded_document(&download)?, Some(download)));
        }
        let path = match self.permit(url) {
            Err(Error::Unusable(absent)) => return Err(Error::NotFound(absent)),
            Ok(path) if path.is_dir() => return Err(unrecognised()),
            path => path?,
        };
        let source = self.source(&path, &self.allowed).map_err(unreadable)?;
        if FileFormat::detect(&read_signature(&source).map_err(unreadable)?) != FileFormat::Vector {
            return Err(unrecognised());
        }
        Ok((self.local_document(source, &self.allowed), None))
    }

    /// Refuses a catalog whose assets lie outside `--allow` now, and not with each tile.
    pub(super) fn check_reachable(&self, catalog: &Catalog) -> Result<(), Error> {
        let mut refusal = None;
        for href in catalog.items.iter().take(CHECKED_ITEMS).flat_map(|item| item.hrefs.iter()) {
            match if is_remote(&href) {
                self.remote.permit(&href).map(drop)
            } else {
                self.permit(&href).map(drop)
            } {
                Ok(()) => return Ok(()),
                Err(error) => drop(refusal.get_or_insert_with(|| of_link(&href, &error))),
            }
        }
        refusal.map_or(Ok(()), Err)
    }
}

impl From<CatalogError> for Error {
    fn from(error: CatalogError) -> Self {
        match error {
            CatalogError::Unrecognised => Self::Unrecognised(error.to_string()),
            CatalogError::Malformed(_) => Self::NotGeographic(error.to_string()),
            CatalogError::Invalid(cause) => Self::Unusable(cause),
            CatalogError::TooLarge(excess) => excess.into(),
        }
    }
}
