//! Opens files on HTTP servers and in buckets. Rasters and `PMTiles` stay there; others are downloaded.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use bytes::Bytes;
use parking_lot::Mutex;
use rayon::ThreadPoolBuilder;
use rayon::prelude::*;
use tilery_archive::Container;
use tilery_config::{Sensitive, Settings, is_url};
use tilery_decode::DecodeError;
use tilery_geo::Crs;
use tilery_remote::{
    Allowed, Bucket, Listed, Listing, Location, Object, Remote, RemoteError, block_on,
};

use super::download::Download;
use super::file::{Ownership, RemoteFile};
use super::watch::PrefixListing;
use crate::Error;
use crate::source::FileSource;
use crate::source::archive::TileArchive;
use crate::source::discovery::{is_data_name, is_raster_name};
use crate::source::format::FileFormat;
use crate::source::open::FileOpener;
use crate::source::options::LayerOptions;
use crate::source::raster::{Dataset, RasterSource, mosaic_of_files};

const MAX_CONCURRENT_OPENS: usize = 32;
const UNUSABLE_KEY: &str = "its key has an empty, \".\" or \"..\" segment, or a control character";

/// An object and its first bytes.
pub(crate) type Head = (Arc<Object>, Bytes);

/// A remote file whose format is known.
pub(crate) enum RemoteContent {
    /// A raster or a `PMTiles` archive, which is read by range requests.
    InPlace(FileSource),
    /// Any other file, which may hold several tables.
    Downloaded(Download),
}

/// A mosaic file's location and `crs` option.
type Member = (Location, Option<String>);

#[derive(Debug)]
pub(crate) struct RemoteFiles {
    pub(crate) remote: Arc<Remote>,
    pub(crate) allowed: Allowed,
    pub(crate) max_download: u64,
    /// Open files of mosaics, so that reopening a mosaic reads only the files that have changed.
    members: Mutex<HashMap<Member, Weak<Dataset>>>,
}

pub(crate) fn is_remote(url: &str) -> bool {
    is_url(url) && !url.starts_with("file://")
}

pub(crate) fn name_of(location: &Location) -> PathBuf {
    format!("/{}", location.names().join("/")).into()
}

fn is_visible(file: &Listed) -> bool {
    !file.key.split('/').any(|name| name.starts_with('.'))
}

/// Maps network-bound work over `items` concurrently, on a temporary thread pool.
pub(crate) fn map_concurrently<T: Sync, R: Send>(
    items: &[T],
    work: impl Fn(&T) -> R + Send + Sync,
) -> Result<Vec<R>, Error> {
    let pool =
        ThreadPoolBuilder::new().num_threads(items.len().clamp(1, MAX_CONCURRENT_OPENS)).build();
    let pool = pool.map_err(std::io::Error::other)?;
    Ok(pool.install(|| items.par_iter().with_max_len(1).map(work).collect()))
}

impl RemoteFiles {
    pub(crate) fn for_server(settings: &Settings) -> Result<Self, Error> {
        let parse = |url: &Sensitive| Location::parse(url.reveal());
        let prefixes = settings.allow_urls.iter().map(parse).collect::<Result<_, _>>();
        let prefixes = prefixes.map_err(|error| Error::Unusable(format!("--allow: {error}")))?;
        let (remote, allowed) = (Remote::new(settings)?, Allowed::Within(prefixes));
        Ok(Self { remote, allowed, ..Self::for_command(settings)? })
    }

    pub(crate) fn for_command(settings: &Settings) -> Result<Self, Error> {
        let (remote, max_download) =
            (Remote::patient(settings)?, settings.limits.max_download as u64);
        Ok(Self { remote, allowed: Allowed::All, max_download, members: Mutex::default() })
    }

    /// Parses a request's URL, and checks it against `--allow`.
    pub(crate) fn permit(&self, url: &str) -> Result<Location, Error> {
        match Location::parse(url) {
            Ok(location) if self.allowed.has(&location) => Ok(location),
            Ok(location) => Err(Error::NotAllowed(format!(
                "\"{location}\" is not under a URL prefix that the server was given with --allow"
            ))),
            Err(error) => Err(Error::NotAllowed(error.to_string())),
        }
    }

    /// Where an operator's URL may redirect: below itself, and wherever `--allow` permits.
    pub(crate) fn allowed_for(&self, named: &Location) -> Allowed {
        match &self.allowed {
            Allowed::Within(prefixes) => {
                Allowed::Within(prefixes.iter().chain([named]).cloned().collect())
            }
            Allowed::All => Allowed::All,
        }
    }

    /// Whether the location is a bucket prefix, and not an object.
    pub(crate) fn is_folder(&self, location: &Location) -> bool {
        let is_file = || {
            is_data_name(&name_of(location)) || self.head(location.clone(), &self.allowed).is_ok()
        };
        location.is_in_bucket() && (location.is_prefix() || !is_file())
    }

    /// The data files under a prefix, or `None` if the location is a file.
    pub(crate) fn files_below(&self, location: &Location) -> Result<Option<Vec<Location>>, Error> {
        if !self.is_folder(location) {
            return Ok(None);
        }
        let Listing { objects: files, skipped } =
            Bucket::new(&self.remote, location.clone())?.listing("")?;
        for key in skipped.iter().filter(|key| is_data_name(Path::new(key))) {
            tracing::warn!("{location}: {key:?} is skipped: {UNUSABLE_KEY}");
        }
        if files.is_empty() {
            return Err(Error::Unusable("there is no such object, and none below it".into()));
        }
        let wanted =
            files.iter().filter(|file| is_visible(file) && is_data_name(Path::new(&file.key)));
        Ok(Some(wanted.map(|file| location.child(&file.key)).collect()))
    }

    pub(crate) fn head(&self, location: Location, allowed: &Allowed) -> Result<Head, RemoteError> {
        block_on(Object::open(Arc::clone(&self.remote), location, allowed.clone()))
    }
}

impl FileOpener {
    /// Opens the remote file that a request names, if `--allow` allows it.
    pub(crate) fn url(&self, url: &str, options: &LayerOptions) -> Result<FileSource, Error> {
        match self.remote.permit(url)? {
            location if location.is_in_bucket() && location.is_prefix() => {
                Err(Error::Unusable(format!("\"{location}\" is a prefix; its type must be Mosaic")))
            }
            location => self.remote_file(location, &self.remote.allowed, options),
        }
    }

    pub(crate) fn remote_file(
        &self,
        location: Location,
        allowed: &Allowed,
        options: &LayerOptions,
    ) -> Result<FileSource, Error> {
        let crs = options.given_crs()?;
        let head = self.remote.head(location, allowed)?;
        self.open_content(&self.fetch_content(head, allowed, crs)?, options)
    }

    pub(crate) fn fetch_content(
        &self,
        head: Head,
        allowed: &Allowed,
        crs: Option<Crs>,
    ) -> Result<RemoteContent, Error> {
        let format = FileFormat::detect(&head.1);
        if format == FileFormat::Archive(Container::PmTiles)
            && let Some(archive) = TileArchive::open_remote(&head.0, &head.1)?
        {
            Ok(RemoteContent::InPlace(archive))
        } else if format == FileFormat::Raster || is_raster_name(&name_of(head.0.location())) {
            // A non-raster with a raster's extension is refused by the raster reader, not downloaded.
            Ok(RemoteContent::InPlace(FileSource::Raster(self.remote_raster(&head, crs)?)))
        } else {
            self.download(head.0, allowed).map(RemoteContent::Downloaded)
        }
    }

    pub(crate) fn open_content(
        &self,
        content: &RemoteContent,
        options: &LayerOptions,
    ) -> Result<FileSource, Error> {
        match content {
            RemoteContent::InPlace(source) => Ok(source.clone()),
            RemoteContent::Downloaded(download) => self.read_download(download, options),
        }
    }

    fn remote_raster(&self, head: &Head, crs: Option<Crs>) -> Result<Arc<Dataset>, DecodeError> {
        let ownership = Ownership::External(self.remote.max_download);
        let raster = RemoteFile::open(head, ownership, crs, &self.limits)?;
        let identity = head.0.identity();
        Ok(Dataset::new(raster, identity.as_bytes(), &self.folder, &identity.to_hex()[..32]))
    }

    pub(crate) fn prefix_mosaic(
        &self,
        url: &str,
        crs: Option<&Crs>,
    ) -> Result<Arc<RasterSource>, Error> {
        let prefix = self.remote.permit(url)?;
        let is_wanted = |file: &Listed| is_visible(file) && is_raster_name(Path::new(&file.key));
        let listing =
            PrefixListing::new(Bucket::new(&self.remote.remote, prefix.clone())?, is_wanted)?;
        self.remote.members.lock().retain(|_, dataset| dataset.strong_count() > 0);
        // After one remote failure the other files are skipped, since each would wait as long to fail.
        let failure = std::sync::OnceLock::new();
        let open = |file: &Listed| match failure.get() {
            Some(error) => Err(Error::clone(error)),
            None => {
                self.mosaic_member(prefix.child(&file.key), &file.etag, crs).inspect_err(|error| {
                    if error.is_remote() {
                        failure.get_or_init(|| error.behind(&file.key));
                    }
                })
            }
        };
        let opened = map_concurrently(&listing.files, open)?;
        // Leaving the file out would make a hole that other replicas do not have.
        if let Some(error) = failure.into_inner() {
            return Err(error);
        }
        let names = listing.files.iter().map(|file| file.key.clone());
        let skipped = listing.skipped.iter().filter(|key| is_raster_name(Path::new(key)));
        let skipped = skipped.map(|key| (key.clone(), Err(Error::Unusable(UNUSABLE_KEY.into()))));
        let mosaic = mosaic_of_files(&prefix, names.zip(opened).chain(skipped).collect())?;
        mosaic.watch.listing.get_or_init(|| Arc::new(listing));
        Ok(mosaic)
    }

    fn mosaic_member(
        &self,
        location: Location,
        etag: &str,
        crs: Option<&Crs>,
    ) -> Result<Arc<Dataset>, Error> {
        let key = (location.clone(), crs.map(|crs| crs.definition().to_string()));
        let is_current = |dataset: &Arc<Dataset>| {
            dataset
                .remote()
                .is_some_and(|file| file.object.has_etag(etag) && !file.object.has_changed())
        };
        let known = self.remote.members.lock().get(&key).and_then(Weak::upgrade);
        if let Some(dataset) = known.filter(is_current) {
            return Ok(dataset);
        }
        let head =
            self.remote.head(location, &self.remote.allowed).map_err(|error| match error {
                refusal if refusal.is_refusal() => Error::Unusable(refusal.to_string()),
                other => other.into(),
            })?;
        let dataset = self.remote_raster(&head, crs.cloned())?;
        self.remote.members.lock().insert(key, Arc::downgrade(&dataset));
        Ok(dataset)
    }
}
