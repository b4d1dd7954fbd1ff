//! Opens files on HTTP servers and in buckets. Rasters and `PMTiles` stay there; others are downloaded.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tilery_archive::Container;
use tilery_config::{Sensitive, Settings, is_url};
use tilery_cubes::Cube;
use tilery_decode::{DecodeError, OpenOptions, is_sidecar_name};
use tilery_geo::Crs;
use tilery_postgis::is_database_url;
use tilery_remote::{
    Allowed, Bucket, Head, Listed, Listing, Location, Object, Remote, RemoteError, block_on,
};

use super::download::Download;
use super::file::{Ownership, RemoteFile};
use super::sidecars::{ListedSidecars, SidecarSearch};
use super::watch::{PrefixListing, Watch};
use super::zarr::{StoresBelow, is_store_marker, may_be_zipped_store, named_store};
use crate::Error;
use crate::source::FileSource;
use crate::source::archive::TileArchive;
use crate::source::discovery::{is_cube_name, is_data_name, is_raster_name, may_hold_rasters};
use crate::source::format::FileFormat;
use crate::source::linked::Document;
use crate::source::open::FileOpener;
use crate::source::options::LayerOptions;
use crate::source::raster::{Dataset, Folder, FolderRoot, RasterSource, stamp_of};

const PACKED: &str = "a mosaic does not read zip or gzip files in a bucket; unpack it there";
const UNUSABLE_KEY: &str = "its key has an empty, \".\" or \"..\" segment, or a control character";

/// Who gave a URL, which decides what may be read with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NamedBy {
    /// The command line. The file and its sidecars need no `--allow`, but where they redirect to does.
    Operator,
    /// A definition or a request, which may name only what `--allow` allows.
    Client,
}

/// A remote file whose format is known.
pub(crate) enum RemoteContent {
    /// A raster or a `PMTiles` archive, which is read by range requests.
    InPlace(FileSource),
    /// Any other file, which may hold several tables.
    Downloaded(Download),
}

/// The data files under a prefix, and the sidecar files there.
type FilesBelow = (Vec<Location>, Arc<ListedSidecars>);

#[derive(Clone, Debug)]
pub(crate) struct RemoteFiles {
    pub(crate) remote: Arc<Remote>,
    pub(crate) allowed: Allowed,
    pub(crate) max_download: u64,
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

impl RemoteFiles {
    pub(crate) fn for_server(settings: &Settings) -> Result<Self, Error> {
        let parse = |url: &Sensitive| Location::parse(url.reveal());
        let urls = settings.allow_urls.iter().filter(|url| !is_database_url(url.reveal()));
        let prefixes = urls.map(parse).collect::<Result<_, _>>();
        let prefixes = prefixes.map_err(|error| Error::Unusable(format!("--allow: {error}")))?;
        Ok(Self::new(Remote::new(settings)?, Allowed::Within(prefixes), settings))
    }

    pub(crate) fn for_command(settings: &Settings) -> Result<Self, Error> {
        Ok(Self::new(Remote::patient(settings)?, Allowed::All, settings))
    }

    fn new(remote: Arc<Remote>, allowed: Allowed, settings: &Settings) -> Self {
        let max_download = settings.limits.max_download as u64;
        Self { remote, allowed, max_download }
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

    /// Whether the location is a bucket prefix, and not an object.
    pub(crate) fn is_folder(&self, location: &Location) -> bool {
        let is_file = || {
            is_data_name(&name_of(location)) || self.head(location.clone(), &self.allowed).is_ok()
        };
        location.is_in_bucket() && (location.is_prefix() || !is_file())
    }

    /// The files under a prefix, or `None` if the location is a file. A Zarr store counts as one.
    pub(crate) fn files_below(&self, location: &Location) -> Result<Option<FilesBelow>, Error> {
        if !self.is_folder(location) || self.find_store(location)?.is_some() {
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
        let stores = StoresBelow::new(&files);
        let wanted = wanted.map(|file| file.key.as_str()).filter(|key| !stores.hold(key));
        let wanted = wanted.chain(stores.roots()).map(|key| location.child(key)).collect();
        Ok(Some((wanted, ListedSidecars::new(location, &files))))
    }

    /// Opens a file, and looks for its sidecar files.
    pub(in crate::source) fn search(
        &self,
        location: &Location,
        named_by: NamedBy,
    ) -> Result<SidecarSearch, RemoteError> {
        SidecarSearch::start(self, location, named_by, None)
    }

    /// The whole answer from a URL that `--allow` allows, to a GET or to a POST of JSON; or else the
    /// cause, if the server refuses the request itself. Blocks.
    pub(in crate::source) fn fetch_whole(
        &self,
        url: &str,
        body: Option<Vec<u8>>,
        max_bytes: u64,
    ) -> Result<Result<Vec<u8>, String>, Error> {
        let request = (body.map(Into::into), max_bytes);
        match self.remote.fetch_whole(self.permit(url)?, self.allowed.clone(), request) {
            Ok(bytes) => Ok(Ok(bytes.into())),
            Err(error) if error.is_refusal() => Ok(Err(error.to_string())),
            Err(error) => Err(error.into()),
        }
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
                if let Ok(cube) = self.cube_or_listing(&location, options.given_crs()?.as_ref())? {
                    return Ok(FileSource::Scenes(cube));
                }
                self.parquet_prefix(&location, options)?.ok_or_else(|| {
                    Error::Unusable(format!("\"{location}\" is a prefix; its type must be Mosaic"))
                })
            }
            location => self.remote_file(&location, NamedBy::Client, options),
        }
    }

    pub(crate) fn remote_file(
        &self,
        location: &Location,
        named_by: NamedBy,
        options: &LayerOptions,
    ) -> Result<FileSource, Error> {
        self.open_content(&self.fetch_content(location, named_by, None, options)?, options)
    }

    /// `listed` spares the requests for sidecar files that do not exist.
    pub(crate) fn fetch_content(
        &self,
        location: &Location,
        named_by: NamedBy,
        listed: Option<&Arc<ListedSidecars>>,
        options: &LayerOptions,
    ) -> Result<RemoteContent, Error> {
        let crs = options.given_crs()?;
        let open_store = |root: Location| {
            let store = self.remote_store(&root, crs.as_ref())?;
            Ok(RemoteContent::InPlace(FileSource::Scenes(store)))
        };
        if let Some(root) = named_store(location) {
            return open_store(root);
        }
        let search = SidecarSearch::start(&self.remote, location, named_by, listed);
        // A store's own URL gives an error, or a page that lists it.
        let is_page = |search: &SidecarSearch| {
            let start = search.head.1.trim_ascii_start();
            start.is_empty()
                || [&b"<!doctype html"[..], b"<html"].iter().any(|tag| {
                    start.get(..tag.len()).is_some_and(|start| start.eq_ignore_ascii_case(tag))
                })
        };
        if search.as_ref().map_or_else(RemoteError::is_refusal, is_page)
            && let Some(root) = self.remote.find_store(location)?
        {
            return open_store(root);
        }
        let search = search?;
        let head = &search.head;
        let is_zipped_store = || {
            let ownership = Ownership::External(self.remote.max_download);
            may_be_zipped_store(head) && Cube::is_zarr_zip(&RemoteFile::source_of(head, ownership))
        };
        let format = FileFormat::detect(&head.1);
        if format == FileFormat::Archive(Container::PmTiles)
            && let Some(archive) = TileArchive::open_remote(&head.0, &head.1)?
        {
            Ok(RemoteContent::InPlace(archive))
        } else if format == FileFormat::Cube || is_zipped_store() {
            self.remote_cube(head, crs.as_ref()).map(RemoteContent::InPlace)
        } else if format == FileFormat::Vrt {
            self.vrt_at(head, named_by).vrt(crs).map(RemoteContent::InPlace)
        } else if format == FileFormat::Raster || is_raster_name(&name_of(location)) {
            // A non-raster with a raster's extension is refused by the raster reader, not downloaded.
            Ok(RemoteContent::InPlace(FileSource::Raster(self.remote_raster(search, crs)?)))
        } else if !options.is_plain_table()?
            && let Some(table) = self.ranged_vector_file(head, options)?
        {
            Ok(RemoteContent::InPlace(table))
        } else {
            self.download(head, &self.remote.allowed.and(location), named_by)
                .map(RemoteContent::Downloaded)
        }
    }

    /// A remote VRT, which is read through its object so that the object is watched.
    pub(in crate::source) fn vrt_at(&self, head: &Head, named_by: NamedBy) -> Document {
        let file = RemoteFile::new(head, Ownership::External(self.remote.max_download));
        self.remote_document((file.source(), head.0.identity()), head.0.location(), named_by)
    }

    fn remote_raster(
        &self,
        search: SidecarSearch,
        crs: Option<Crs>,
    ) -> Result<Arc<Dataset>, DecodeError> {
        let options = OpenOptions { crs, limits: self.limits, ..OpenOptions::default() };
        let (raster, identity) = search.open_raster(&options)?;
        Ok(Dataset::new(raster, identity.as_bytes(), &self.folder, &identity.to_hex()[..32]))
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

    /// The cube that a prefix is or holds, or else the prefix's listing.
    fn cube_or_listing(
        &self,
        prefix: &Location,
        crs: Option<&Crs>,
    ) -> Result<Result<Arc<RasterSource>, Arc<PrefixListing>>, Error> {
        // A store may have millions of objects, so it is not listed.
        if let Some(root) = self.remote.find_store(prefix)? {
            return self.remote_store(&root, crs).map(Ok);
        }
        let is_wanted = |file: &Listed| {
            let path = Path::new(&file.key);
            let is_data =
                may_hold_rasters(path) || is_cube_name(path) || is_sidecar_name(&file.key);
            (is_visible(file) && is_data) || is_store_marker(&file.key)
        };
        let bucket = Bucket::new(&self.remote.remote, prefix.clone())?;
        let listing = Arc::new(PrefixListing::new(bucket, is_wanted)?);
        Ok(self.prefix_cube(prefix, &listing, crs)?.map(Arc::new).ok_or(listing))
    }

    pub(crate) fn prefix_mosaic(
        &self,
        url: &str,
        crs: Option<&Crs>,
    ) -> Result<Arc<RasterSource>, Error> {
        let prefix = self.remote.permit(url)?;
        let listing = match self.cube_or_listing(&prefix, crs)? {
            Ok(cube) => return Ok(cube),
            Err(listing) => listing,
        };
        let sidecars = ListedSidecars::new(&prefix, &listing.files);
        let stamped = |file: &Listed| {
            let location = prefix.child(&file.key);
            let stamp = |file: &Listed| {
                stamp_of(&file.key, format!("{} {}", file.size, file.etag).as_bytes())
            };
            let all = sidecars.beside(&location).map(stamp).fold(stamp(file), |a, b| a ^ b);
            (file.key.clone(), (!file.etag.is_empty()).then_some(all))
        };
        let rasters = listing.files.iter().filter(|file| is_raster_name(Path::new(&file.key)));
        let rasters: Vec<_> = rasters.map(stamped).collect();
        let skipped = listing.skipped.iter().filter(|key| is_raster_name(Path::new(key)));
        let skipped = skipped.map(|key| (key.clone(), Err(Error::Unusable(UNUSABLE_KEY.into()))));
        let is_packed = |key: &Path| may_hold_rasters(key) && !is_raster_name(key);
        let packed = listing.files.iter().filter(|file| is_packed(Path::new(&file.key)));
        let packed = packed.map(|file| (file.key.clone(), Err(Error::Unusable(PACKED.into()))));
        let (others, origin) = (skipped.chain(packed).collect(), Some(prefix.origin()));
        let root = FolderRoot::Remote(prefix.clone(), sidecars, Arc::clone(&listing));
        let found = Folder { root, crs: crs.cloned(), is_stale: Arc::clone(&listing.changed) };
        let mut mosaic = self.indexed_mosaic(found, &rasters, others)?;
        (mosaic.watch, mosaic.origin) = (Watch::of_listing(listing), origin);
        Ok(Arc::new(mosaic))
    }

    /// Opens a raster that a listing found. Blocks.
    pub(crate) fn mosaic_member(
        &self,
        location: &Location,
        sidecars: &Arc<ListedSidecars>,
        crs: Option<&Crs>,
    ) -> Result<Arc<Dataset>, Error> {
        let search = SidecarSearch::start(&self.remote, location, NamedBy::Client, Some(sidecars));
        let search = search.map_err(|error| match error {
            refusal if refusal.is_refusal() => Error::Unusable(refusal.to_string()),
            other => other.into(),
        })?;
        Ok(self.remote_raster(search, crs.cloned())?)
    }
}
