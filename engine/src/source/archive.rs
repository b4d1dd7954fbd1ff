//! A source of pre-rendered tiles: an `MBTiles` or `PMTiles` file.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use tilery_archive::{Archive, ArchiveError, ReadAt, TILE_SIZES, TileCoord, TileFormat};
use tilery_decode::Source;
use tilery_geo::TileGrid;
use tilery_remote::{Object, block_on};

use super::remote::Watch;
use super::snapshot::{Snapshot, pending_wal};
use super::{FileSource, SourceFiles};
use crate::Error;
use crate::params::Format;

#[derive(Debug)]
pub struct TileArchive {
    pub(crate) archive: Archive,
    pub(crate) format: Format,
    /// Changes whenever the tiles do.
    pub(crate) fingerprint: blake3::Hash,
    /// The file's path or URL.
    pub(crate) path: PathBuf,
    /// `None` for a remote file that is read by range requests.
    pub(crate) source: Option<Arc<Source>>,
    pub(crate) watch: Watch,
    /// The temporary folder of a remote file that had to be downloaded.
    pub(crate) download: Option<Arc<tempfile::TempDir>>,
    /// The copy that is read instead of a database with a pending write-ahead log.
    snapshot: Option<Arc<Snapshot>>,
    pub(crate) size: u64,
    /// A tile that exists, at the minimum zoom if possible.
    pub(crate) sample: Option<TileCoord>,
}

/// A remote file and its first bytes.
#[derive(Debug)]
struct Ranges(Arc<Object>, Bytes);

impl ReadAt for Ranges {
    fn size(&self) -> u64 {
        self.0.size()
    }

    fn read_at(&self, offset: u64, into: &mut [u8]) -> io::Result<()> {
        let end = offset + into.len() as u64;
        let bytes = if end <= self.1.len() as u64 {
            self.1.slice(offset as usize..end as usize)
        } else {
            block_on(Arc::clone(&self.0).read(offset..end)).map_err(io::Error::other)?
        };
        io::Read::read_exact(&mut &bytes[..], into)
    }
}

impl TileArchive {
    /// The name of the height encoding, for terrain tiles.
    pub(crate) fn height_encoding(&self) -> Option<&'static str> {
        self.archive.about().encoding
    }

    /// Opens a local file, or returns `None` if it is no archive. `content` is an upload's hash.
    pub(crate) fn open(
        source: &Arc<Source>,
        snapshot: Option<&Arc<Snapshot>>,
        content: Option<&str>,
    ) -> Result<Option<FileSource>, Error> {
        let path = snapshot.map_or(source.path(), |snapshot| &snapshot.path);
        let file = File::open(path).map_err(|error| unreadable(error.into()))?;
        let archive = Archive::recognise(Box::new(file), Some(path));
        source.check()?;
        let Some(archive) = archive.map_err(unreadable)? else { return Ok(None) };
        let mut hasher = blake3::Hasher::new();
        match content {
            Some(content) => drop(hasher.update(content.as_bytes())),
            None => source.identify(&mut hasher),
        }
        snapshot.iter().for_each(|snapshot| snapshot.wal.identify(&mut hasher));
        let mut archive = Self::new(archive, hasher.finalize(), source.size())?;
        (archive.source, archive.path) = (Some(Arc::clone(source)), source.path().into());
        archive.snapshot = snapshot.cloned();
        Ok(Some(FileSource::Archive(Arc::new(archive))))
    }

    /// Opens a remote file, or returns `None` unless it is `PMTiles` .
    pub(crate) fn open_remote(
        object: &Arc<Object>,
        head: &Bytes,
    ) -> Result<Option<FileSource>, Error> {
        let archive = Archive::recognise(Box::new(Ranges(Arc::clone(object), head.clone())), None);
        let Some(archive) = archive.map_err(unreadable)? else { return Ok(None) };
        let mut archive = Self::new(archive, object.identity(), object.size())?;
        archive.watch = Watch::of_downloads(std::slice::from_ref(object));
        archive.path = object.location().to_string().into();
        Ok(Some(FileSource::Archive(Arc::new(archive))))
    }

    /// One tile is read, so that an archive with unusable tiles is refused at once.
    fn new(archive: Archive, fingerprint: blake3::Hash, size: u64) -> Result<Self, Error> {
        let format =
            Format::from_extension(archive.about().format.extension()).unwrap_or(Format::Png);
        let sample = archive.any_at(archive.about().zooms[0]).map_err(unreadable)?;
        sample.map(|coord| archive.tile(coord)).transpose().map_err(unreadable)?;
        let (path, source, watch, download, snapshot) = Default::default();
        Ok(Self {
            archive,
            format,
            fingerprint,
            path,
            source,
            watch,
            download,
            snapshot,
            size,
            sample,
        })
    }

    /// The archive's tile matrix set: Web Mercator, with its tile size.
    pub(crate) fn tms(&self) -> &'static TileGrid {
        self.archive.tile_size().and_then(archive_tms).unwrap_or(&TileGrid::standard()[0])
    }

    /// Whether tiles may be requested in a tile matrix set. `WebMercatorQuad` suits any tile size.
    pub(crate) fn has_tms(&self, id: &str) -> bool {
        id == self.tms().id() || id == TileGrid::standard()[0].id()
    }

    /// Whether tiles may be requested in a format. An image is always sent as it is stored.
    pub(crate) fn has_format(&self, format: Format) -> bool {
        (format == Format::Mvt) == (self.format == Format::Mvt)
            && self.archive.formats().contains(&TileFormat::of_name(format.extension()))
    }

    /// Reads a tile, which may be gzipped if it is a vector tile. Blocks.
    pub(crate) fn tile(&self, coord: TileCoord) -> Result<Option<Vec<u8>>, Error> {
        let tile = self.archive.tile_to_send(coord).map_err(unreadable);
        // Bytes of a file that is being overwritten must not be cached as this version's.
        if self.source.as_ref().is_some_and(|source| source.has_changed()) {
            return Err(Error::Unusable(
                "the archive has changed since it was opened; try again".into(),
            ));
        }
        tile
    }
}

/// Reports an I/O error as a fault of the layer, not of the server.
fn unreadable(error: ArchiveError) -> Error {
    match error {
        ArchiveError::Io(error) => match error.downcast::<tilery_remote::RemoteError>() {
            Ok(remote) => remote.into(),
            Err(error) => Error::Unusable(format!("the archive cannot be read: {error}")),
        },
        other => other.into(),
    }
}

impl SourceFiles for TileArchive {
    fn watch(&self) -> &Watch {
        &self.watch
    }

    fn has_changed(&self) -> bool {
        let wal_has_changed = || match &self.snapshot {
            Some(snapshot) => snapshot.wal.has_changed(),
            None => pending_wal(&self.path).is_some(),
        };
        self.source.as_ref().is_some_and(|source| source.has_changed() || wal_has_changed())
    }

    fn main_file(&self) -> Option<(&Path, &'static str)> {
        Some((&self.path, self.archive.container().name()))
    }

    fn main_source(&self) -> Option<&Arc<Source>> {
        self.source.as_ref()
    }
}

/// The Web Mercator tile matrix set whose tiles are `pixels` wide.
pub(crate) fn archive_tms(pixels: u32) -> Option<&'static TileGrid> {
    const COUNT: usize = *TILE_SIZES.end() as usize + 1;
    static GRIDS: [OnceLock<Box<TileGrid>>; COUNT] = [const { OnceLock::new() }; COUNT];
    let mercator = &TileGrid::standard()[0];
    if mercator.tile_size(0) == Some((pixels, pixels)) {
        return Some(mercator);
    }
    let slot = TILE_SIZES.contains(&pixels).then(|| &GRIDS[pixels as usize])?;
    Some(slot.get_or_init(|| mercator.with_tile_width(pixels).into()))
}
