//! Opens local files, within what the operator allows.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use tilery_config::{AllowedPaths, Budget, Limits, Settings};
use tilery_cubes::{ChunkCache, Cube};
use tilery_decode::{DecodeError, OpenOptions, Raster, Source, describe_signature};
use tilery_geo::Crs;
use tilery_postgis::Databases;
use tilery_remote::Object;
use tilery_vector::{ReadOptions, WkbDecoder};

use super::FileSource;
use super::archive::TileArchive;
use super::data_folder::{DEMO, DERIVED, DataFolder};
use super::folders::FolderWatcher;
use super::format::{FileFormat, read_signature};
use super::linked::CatalogUse;
use super::options::LayerOptions;
use super::raster::{Dataset, OpenFiles, PackedRasters};
use super::remote::{RemoteFiles, is_remote};
use super::vector::VectorSource;
use crate::Error;

/// Opens local and remote files, detects their format, and enforces `--allow`.
#[derive(Clone, Debug)]
pub(crate) struct FileOpener {
    pub(crate) folder: DataFolder,
    pub(crate) remote: RemoteFiles,
    pub(crate) databases: Arc<Databases>,
    /// The paths that definitions and `url=` may name.
    pub(crate) allowed: AllowedPaths,
    /// The paths that files served in place may link to: `allowed`, and everything served in place.
    pub(crate) served: AllowedPaths,
    pub(crate) limits: Limits,
    pub(crate) vector_memory: Budget,
    pub(crate) open_files: OpenFiles,
    /// Decoded chunks of cubes that hold many blocks.
    pub(crate) chunks: Arc<ChunkCache>,
    /// Decodes columns of WKB, once a GPU is open.
    pub(crate) wkb_decoder: Arc<OnceLock<Arc<dyn WkbDecoder>>>,
    pub(crate) watcher: Arc<FolderWatcher>,
    /// Whether this belongs to a layer that the settings file declares.
    pub(crate) is_declared: bool,
    /// Whether this belongs to a command, which only reads the store.
    pub(crate) is_for_command: bool,
    /// How many catalogs and VRTs lie between the layer and the files that this opens.
    pub(crate) link_depth: usize,
}

/// How a local file came to be there, which decides its identity and whether it has sidecars.
#[derive(Clone, Copy)]
pub(crate) enum Provenance<'a> {
    InPlace,
    Upload(&'a UploadedFile),
    /// A copy of remote files, with the hash of its content.
    Download(blake3::Hash, &'a [Arc<Object>]),
}

impl Provenance<'_> {
    /// What identifies the file's bytes, unless its path and its times do.
    pub(super) fn content(&self) -> Option<&[u8]> {
        match self {
            Self::InPlace => None,
            Self::Upload(upload) => Some(upload.blake3.as_bytes()),
            Self::Download(content, _) => Some(content.as_bytes()),
        }
    }
}

impl FileOpener {
    pub(crate) fn new(folder: DataFolder, settings: &Settings) -> Result<Self, Error> {
        let resolve = |path: &PathBuf| {
            path.canonicalize()
                .map_err(|error| Error::Unusable(format!("--allow {}: {error}", path.display())))
        };
        let allowed: Vec<_> = settings.allow.iter().map(resolve).collect::<Result<_, _>>()?;
        let served = settings.paths.iter().filter_map(|path| path.canonicalize().ok());
        let served = AllowedPaths::new(served.chain(allowed.iter().cloned()).collect());
        let remote = RemoteFiles::for_server(settings)?;
        let databases = Databases::for_server(settings);
        let databases = databases.map_err(|error| Error::Unusable(format!("--allow: {error}")))?;
        Ok(Self { served, ..Self::with(folder, (remote, databases), allowed, settings) })
    }

    /// An opener without restrictions, since a command runs with its user's own permissions.
    pub(crate) fn for_command(folder: DataFolder, settings: &Settings) -> Result<Self, Error> {
        let remote = (RemoteFiles::for_command(settings)?, Databases::for_command(settings)?);
        Ok(Self { is_for_command: true, ..Self::with(folder, remote, vec!["/".into()], settings) })
    }

    fn with(
        folder: DataFolder,
        (remote, databases): (RemoteFiles, Databases),
        allowed: Vec<PathBuf>,
        settings: &Settings,
    ) -> Self {
        let limits = &settings.limits;
        let vector_memory = Budget::new(limits.max_vector_memory());
        let allowed = AllowedPaths::new(allowed);
        remote.remote.keep_copies_in(folder.root.join(DERIVED));
        Self {
            watcher: Arc::new(FolderWatcher::new(&folder.root)),
            is_declared: false,
            folder,
            remote,
            databases: Arc::new(databases),
            served: allowed.clone(),
            allowed,
            limits: *limits,
            vector_memory,
            open_files: OpenFiles::default(),
            chunks: Arc::new(ChunkCache::new(settings.block_cache / 4)),
            wkb_decoder: Arc::default(),
            is_for_command: false,
            link_depth: 0,
        }
    }

    /// Opens a file's handle. The demo and downloads lie in the store, so `allowed` does not apply to them.
    pub(crate) fn source(
        &self,
        path: &Path,
        allowed: &AllowedPaths,
    ) -> Result<Arc<Source>, DecodeError> {
        let is_in_store = path.starts_with(self.folder.derived_stem(""))
            || path.starts_with(self.folder.root.join(DEMO));
        if is_in_store { Source::new(path) } else { Source::foreign(path, allowed) }
    }

    /// Opens a local file that `--allow` allows.
    pub(crate) fn in_place(
        &self,
        path: &Path,
        options: &LayerOptions,
    ) -> Result<FileSource, Error> {
        self.local_file(path, (&self.allowed, CatalogUse::Source), options)
    }

    /// Opens the file at a path or URL from a definition or a request, if `--allow` allows it.
    pub(crate) fn open(&self, url: &str, options: &LayerOptions) -> Result<FileSource, Error> {
        if is_remote(url) {
            return self.url(url, options);
        }
        match self.permit(url)? {
            path if path.is_dir() => {
                let folder = local_path(url);
                if let Some(cube) = self.folder_cube(folder, options.given_crs()?.as_ref())? {
                    return Ok(FileSource::Scenes(cube));
                }
                self.parquet_folder(folder, options)?.ok_or_else(|| {
                    let name = file_name_for_message(url);
                    Error::Unusable(format!("{name} is a folder; its type must be Mosaic"))
                })
            }
            path => self.in_place(&path, options),
        }
    }

    /// Opens a local file that the operator serves, whose links stay within `allowed`.
    pub(crate) fn in_place_within(
        &self,
        path: &Path,
        allowed: &AllowedPaths,
        options: &LayerOptions,
    ) -> Result<FileSource, Error> {
        self.local_file(path, (allowed, CatalogUse::File), options)
    }

    fn local_file(
        &self,
        path: &Path,
        (allowed, usage): (&AllowedPaths, CatalogUse<'_>),
        options: &LayerOptions,
    ) -> Result<FileSource, Error> {
        if path.is_dir() {
            return self.zarr_folder(path, allowed, options.given_crs()?.as_ref());
        }
        let (crs, source) = (options.given_crs()?, self.source(path, allowed).map_err(unreadable)?);
        match FileFormat::of_file(&source).map_err(unreadable)? {
            FileFormat::Vrt => self.local_document(source, allowed).vrt(crs),
            FileFormat::Catalog if self.link_depth == 0 => {
                let document = self.local_document(Arc::clone(&source), allowed);
                document.catalog((usage, options), |options| {
                    self.read(source, crs, options, Provenance::InPlace)
                })
            }
            _ => self.read(source, crs, options, Provenance::InPlace),
        }
    }

    /// Opens the copy of a remote file.
    pub(crate) fn downloaded(
        &self,
        path: &Path,
        (content, objects): (blake3::Hash, &[Arc<Object>]),
        options: &LayerOptions,
    ) -> Result<FileSource, Error> {
        let (crs, source) = (options.given_crs()?, self.source(path, &self.allowed));
        self.read(source.map_err(unreadable)?, crs, options, Provenance::Download(content, objects))
    }

    /// Opens an upload, which has no sidecar files and is identified by the hash of its content.
    pub(crate) fn upload(
        &self,
        path: &Path,
        upload: &UploadedFile,
        options: &LayerOptions,
    ) -> Result<FileSource, Error> {
        let (crs, source) = (options.given_crs()?, Source::new(path).map_err(unreadable)?);
        match upload
            .has_links
            .then(|| FileFormat::of_file(&source))
            .transpose()
            .map_err(unreadable)?
        {
            Some(FileFormat::Vrt) => self.uploaded_document(source, &upload.blake3).vrt(crs),
            Some(FileFormat::Catalog) => {
                let document = self.uploaded_document(Arc::clone(&source), &upload.blake3);
                let read_vectors =
                    |options: &_| self.read(source, crs, options, Provenance::Upload(upload));
                document.catalog((CatalogUse::File, options), read_vectors)
            }
            _ => self.read(source, crs, options, Provenance::Upload(upload)),
        }
    }

    fn read(
        &self,
        source: Arc<Source>,
        crs: Option<Crs>,
        options: &LayerOptions,
        provenance: Provenance<'_>,
    ) -> Result<FileSource, Error> {
        if options.is_plain_table()? {
            return self.plain_table(source, options, provenance);
        }
        if let Some(table) = self.large_vector_file(&source, options, provenance)? {
            return Ok(table);
        }
        let (head, table) =
            (read_signature(&source).map_err(unreadable)?, options.table.as_deref());
        let upload = if let Provenance::Upload(upload) = provenance { Some(upload) } else { None };
        let is_zip = head.starts_with(b"PK");
        if FileFormat::detect(&head) == FileFormat::Cube || (is_zip && Cube::is_zarr_zip(&source)) {
            return self.cube_file(&source, crs.as_ref(), provenance);
        }
        let Some(mut packed) = PackedRasters::open(&source, &head) else {
            let is_packed = is_zip || head.starts_with(&[0x1f, 0x8b]);
            return match self.read_directly(
                (Arc::clone(&source), &head),
                crs.clone(),
                options,
                upload,
            ) {
                Err(error) if is_packed => {
                    self.packed_cube(&source, crs.as_ref(), provenance)?.ok_or(error)
                }
                read => read,
            };
        };
        if packed.may_mean_vectors(table) {
            match self.read_directly((source, &head), crs.clone(), options, upload) {
                Err(
                    Error::Unusable(_)
                    | Error::Unrecognised(_)
                    | Error::NotGeographic(_)
                    | Error::MissingCrs(_),
                ) => {}
                Ok(FileSource::Vector(vectors))
                    if table.is_none()
                        && vectors.format.is_some_and(|format| packed.is_footprint(format)) => {}
                Ok(FileSource::Vector(mut vectors)) => {
                    if let Some(vectors) = Arc::get_mut(&mut vectors) {
                        vectors.notes.push(packed.note());
                    }
                    return Ok(FileSource::Vector(vectors));
                }
                other => return other,
            }
        }
        let member = packed.choose(table)?;
        self.unpacked_raster(&mut packed, &member, crs, provenance).map(FileSource::Raster)
    }

    /// Gives a file that starts with `head` to the reader of its format.
    fn read_directly(
        &self,
        (source, head): (Arc<Source>, &[u8]),
        crs: Option<Crs>,
        options: &LayerOptions,
        upload: Option<&UploadedFile>,
    ) -> Result<FileSource, Error> {
        let format = FileFormat::detect(head);
        if format == FileFormat::Raster {
            let dataset = match upload {
                None => self.raster_in_place(&source, crs),
                Some(UploadedFile { file, blake3, .. }) => {
                    let options =
                        OpenOptions { crs, limits: self.limits, ..OpenOptions::default() };
                    let raster = Raster::open(&source, &options);
                    raster.map(|raster| Dataset::new(raster, blake3.as_bytes(), &self.folder, file))
                }
            };
            return dataset.map(FileSource::Raster).map_err(unreadable);
        }
        let content = upload.map(|upload| &*upload.blake3);
        let snapshot = if upload.is_none() { self.snapshot(&source)?.map(Arc::new) } else { None };
        if matches!(format, FileFormat::Archive(_))
            && let Some(archive) = TileArchive::open(&source, snapshot.as_ref(), content)?
        {
            return Ok(archive);
        }
        let options = ReadOptions {
            crs,
            table: options.table.clone(),
            encoding: options.encoding.clone(),
            is_plain_table: false,
            sidecars: upload.is_none(),
            limits: self.limits,
            lease: self.vector_memory.lease(),
            wkb_decoder: self.wkb_decoder.get().cloned(),
        };
        match VectorSource::read(source, snapshot.as_deref(), &options, content) {
            Err(Error::Unrecognised(_)) => Err(Error::Unrecognised(format!(
                "not a TIFF or a vector file: {}; expected a GeoTIFF, JPEG 2000, NetCDF, GRIB, \
                 a zipped Zarr store, a VRT, STAC, MosaicJSON, GeoJSON, FlatGeobuf, \
                 a zipped Shapefile, a GeoPackage, GeoParquet, CSV with coordinate or WKT columns, \
                 TopoJSON, KML, GPX, MBTiles or PMTiles",
                describe_signature(head)
            ))),
            vectors => Ok(FileSource::Vector(Arc::new(vectors?))),
        }
    }

    pub(super) fn raster_in_place(
        &self,
        source: &Arc<Source>,
        crs: Option<Crs>,
    ) -> Result<Arc<Dataset>, DecodeError> {
        let options = OpenOptions { crs, sidecars: true, limits: self.limits, is_in_vrt: false };
        let raster = Raster::open(source, &options)?;
        let identity = raster.file_identity();
        Ok(Dataset::new(raster, identity.as_bytes(), &self.folder, &identity.to_hex()[..32]))
    }

    /// Resolves links and `..` in a definition's path, and checks the result against `--allow`.
    pub(super) fn permit(&self, url: &str) -> Result<PathBuf, Error> {
        let path = local_path(url);
        // Whether a path exists is revealed only within the allowed folders.
        match path
            .ancestors()
            .find_map(|ancestor| Some((ancestor == path, ancestor.canonicalize().ok()?)))
        {
            Some((true, real)) if self.allowed.has(&real) => Ok(real),
            Some((false, real)) if self.allowed.has(&real) => {
                Err(Error::Unusable(format!("{} does not exist", file_name_for_message(url))))
            }
            _ => Err(Error::NotAllowed(format!(
                "{} is not in a local folder that the server was given with --allow",
                file_name_for_message(url)
            ))),
        }
    }
}

pub(crate) fn local_path(url: &str) -> &Path {
    Path::new(url.strip_prefix("file://").unwrap_or(url))
}

/// Whether a link in a definition's local `url` no longer leads to the file that was opened.
pub(crate) fn is_repointed(url: &str, opened: &Path) -> bool {
    !is_remote(url) && !local_path(url).canonicalize().is_ok_and(|real| real == opened)
}

/// Reports an I/O error as a fault of the layer, not of the server.
pub(super) fn unreadable(error: DecodeError) -> Error {
    match error {
        DecodeError::Io { .. } => Error::Unusable(error.to_string()),
        other => other.into(),
    }
}

/// The quoted file name of a path. Error messages must not reveal the server's folders.
pub(crate) fn file_name_for_message(url: &str) -> String {
    format!("\"{}\"", Path::new(url).file_name().unwrap_or_default().display())
}

/// A file in the store's `sources/` folder.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct UploadedFile {
    /// The file's name.
    pub(crate) file: String,
    /// The hash of the file's content, in hexadecimal.
    pub(crate) blake3: String,
    /// Whether the file was a VRT or a catalog when it was uploaded. STAC items that an earlier
    /// release stored were vector layers of footprints, and stay so.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) has_links: bool,
}
