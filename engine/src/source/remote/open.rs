//! Opens files on HTTP servers and in buckets. Rasters stay there; anything else is downloaded.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use bytes::Bytes;
use parking_lot::Mutex;
use rayon::ThreadPoolBuilder;
use rayon::prelude::*;
use tilery_config::{Sensitive, Settings, is_url};
use tilery_decode::DecodeError;
use tilery_geo::Crs;
use tilery_remote::{Allowed, Bucket, Listed, Location, Object, Remote, RemoteError, block_on};

use super::download::Download;
use super::file::{Ownership, RemoteFile};
use super::watch::Listing;
use crate::Error;
use crate::catalog::is_raster_name;
use crate::layer::{LayerOptions, LayerSource};
use crate::source::archive::TileArchive;
use crate::source::dataset::Dataset;
use crate::source::folder_mosaic::found_mosaic;
use crate::source::open::{Opener, given_crs, lone};
use crate::source::raster::RasterSource;

const OPENED_AT_ONCE: usize = 32;

/// An object and its first bytes.
pub(crate) type Head = (Arc<Object>, Bytes);

pub(crate) enum Found {
    Raster(Arc<Dataset>),
    /// One that is read by ranges.
    Archive(LayerSource),
    Other(Download),
}

/// A file, and the system that was given for it.
type Member = (Location, Option<String>);

#[derive(Debug)]
pub(crate) struct RemoteFiles {
    pub(crate) remote: Arc<Remote>,
    pub(crate) allowed: Allowed,
    pub(crate) max_download: u64,
    /// Mosaics' files, so that opening a mosaic again reads only what has changed.
    members: Mutex<HashMap<Member, Weak<Dataset>>>,
}

pub(crate) fn is_remote(url: &str) -> bool {
    is_url(url) && !url.starts_with("file://")
}

pub(crate) fn name_of(location: &Location) -> PathBuf {
    format!("/{}", location.names().join("/")).into()
}

pub(crate) fn is_visible(file: &Listed) -> bool {
    !file.key.split('/').any(|name| name.starts_with('.'))
}

/// Does work that mostly waits on the network for many items at once, on threads of its own.
pub(crate) fn side_by_side<T: Sync, R: Send>(
    items: &[T],
    work: impl Fn(&T) -> R + Send + Sync,
) -> Result<Vec<R>, Error> {
    let pool = ThreadPoolBuilder::new().num_threads(items.len().clamp(1, OPENED_AT_ONCE)).build();
    let pool = pool.map_err(std::io::Error::other)?;
    Ok(pool.install(|| items.par_iter().with_max_len(1).map(work).collect()))
}

impl RemoteFiles {
    pub(crate) fn for_server(settings: &Settings) -> Result<Self, Error> {
        let parse = |url: &Sensitive| Location::parse(url.reveal());
        let prefixes = settings.allow_urls.iter().map(parse).collect::<Result<_, _>>();
        let prefixes = prefixes.map_err(|error| Error::Unusable(format!("--allow: {error}")))?;
        Ok(Self { allowed: Allowed::Within(prefixes), ..Self::for_command(settings)? })
    }

    pub(crate) fn for_command(settings: &Settings) -> Result<Self, Error> {
        let (remote, max_download) = (Remote::new(settings)?, settings.limits.max_download as u64);
        Ok(Self { remote, allowed: Allowed::All, max_download, members: Mutex::default() })
    }

    /// The location that a request names, if the operator allows it.
    pub(crate) fn permit(&self, url: &str) -> Result<Location, Error> {
        match Location::parse(url) {
            Ok(location) if self.allowed.has(&location) => Ok(location),
            Ok(location) => Err(Error::NotAllowed(format!(
                "\"{location}\" is not under a URL prefix that the server was given with --allow"
            ))),
            Err(error) => Err(Error::NotAllowed(error.to_string())),
        }
    }

    pub(crate) fn head(&self, location: Location, allowed: &Allowed) -> Result<Head, RemoteError> {
        block_on(Object::open(Arc::clone(&self.remote), location, allowed.clone()))
    }
}

impl Opener {
    /// The file that a request names.
    pub(crate) fn url(&self, url: &str, options: &LayerOptions) -> Result<LayerSource, Error> {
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
    ) -> Result<LayerSource, Error> {
        let crs = given_crs(options)?;
        let head = self.remote.head(location, allowed)?;
        self.read_found(&self.examine(head, allowed, crs)?, options)
    }

    pub(crate) fn examine(
        &self,
        head: Head,
        allowed: &Allowed,
        crs: Option<Crs>,
    ) -> Result<Found, Error> {
        if let Some(archive) = TileArchive::open_remote(&head.0, &head.1)? {
            return Ok(Found::Archive(archive));
        }
        match self.remote_raster(&head, crs) {
            Err(DecodeError::NotTiff(_)) if !is_raster_name(&name_of(head.0.location())) => {
                self.download(head.0, allowed).map(Found::Other)
            }
            dataset => Ok(Found::Raster(dataset?)),
        }
    }

    pub(crate) fn read_found(
        &self,
        found: &Found,
        options: &LayerOptions,
    ) -> Result<LayerSource, Error> {
        match found {
            Found::Raster(dataset) => Ok(lone(Arc::clone(dataset))),
            Found::Archive(archive) => Ok(archive.clone()),
            Found::Other(download) => self.read_download(download, options),
        }
    }

    fn remote_raster(&self, head: &Head, crs: Option<Crs>) -> Result<Arc<Dataset>, DecodeError> {
        let raster = RemoteFile::open(
            head,
            Ownership::Foreign(self.remote.max_download),
            crs,
            &self.limits,
        )?;
        let identity = head.0.identity();
        Ok(Dataset::new(raster, identity.as_bytes(), &self.store, &identity.to_hex()[..32]))
    }

    pub(crate) fn prefix_mosaic(
        &self,
        url: &str,
        crs: Option<&Crs>,
    ) -> Result<Arc<RasterSource>, Error> {
        let prefix = self.remote.permit(url)?;
        let is_wanted = |file: &Listed| is_visible(file) && is_raster_name(Path::new(&file.key));
        let listing = Listing::new(Bucket::new(&self.remote.remote, prefix.clone())?, is_wanted)?;
        self.remote.members.lock().retain(|_, dataset| dataset.strong_count() > 0);
        // Once the server has failed, the other files would only take as long to fail.
        let failure = std::sync::OnceLock::new();
        let open = |file: &Listed| match failure.get() {
            Some(error) => Err(Error::clone(error)),
            None => {
                self.mosaic_member(prefix.child(&file.key), &file.etag, crs).inspect_err(|error| {
                    if matches!(error, Error::Remote(_)) {
                        failure.get_or_init(|| error.behind(&file.key));
                    }
                })
            }
        };
        let opened = side_by_side(&listing.files, open)?;
        // Leaving that file out would make a hole that other replicas do not have.
        if let Some(error) = failure.into_inner() {
            return Err(error);
        }
        let names = listing.files.iter().map(|file| file.key.clone());
        let mosaic = found_mosaic(&prefix, names.zip(opened).collect())?;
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
                .is_some_and(|own| own.object.has_etag(etag) && !own.object.has_changed())
        };
        let known = self.remote.members.lock().get(&key).and_then(Weak::upgrade);
        if let Some(dataset) = known.filter(is_current) {
            return Ok(dataset);
        }
        let head =
            self.remote.head(location, &self.remote.allowed).map_err(|error| match error {
                lasting if lasting.is_refusal() => Error::Unusable(lasting.to_string()),
                other => other.into(),
            })?;
        let dataset = self.remote_raster(&head, crs.cloned())?;
        self.remote.members.lock().insert(key, Arc::downgrade(&dataset));
        Ok(dataset)
    }
}
