//! A layer of finished tiles: an `MBTiles` or `PMTiles` file.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use tilery_archive::{Archive, ArchiveError, ReadAt, TILE_SIZES, TileCoord};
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
    /// Changes whenever its tiles do.
    pub(crate) fingerprint: blake3::Hash,
    /// Its file's, or a remote one's address.
    pub(crate) path: PathBuf,
    /// Nothing for a remote file that is read where it lies.
    pub(crate) source: Option<Arc<Source>>,
    pub(crate) watch: Watch,
    /// The folder of a remote file that had to be downloaded.
    pub(crate) download: Option<Arc<tempfile::TempDir>>,
    /// The copy that is read instead of a database with a pending log.
    snapshot: Option<Arc<Snapshot>>,
    pub(crate) size: u64,
    /// One of its tiles, from its first zoom if that has any.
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
    /// For tiles of heights, the name of their encoding.
    pub(crate) fn height_encoding(&self) -> Option<&'static str> {
        self.archive.about().encoding
    }

    /// Nothing if the file is no archive. An upload has a hash of its `content`.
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
        let own = Self::new(archive, hasher.finalize(), source.size())?;
        Ok(Some(FileSource::Archive(Arc::new(Self {
            source: Some(Arc::clone(source)),
            path: source.path().into(),
            snapshot: snapshot.cloned(),
            ..own
        }))))
    }

    /// Nothing unless it is `PMTiles` on a server that sends ranges.
    pub(crate) fn open_remote(
        object: &Arc<Object>,
        head: &Bytes,
    ) -> Result<Option<FileSource>, Error> {
        if !object.has_ranges() {
            return Ok(None);
        }
        let archive = Archive::recognise(Box::new(Ranges(Arc::clone(object), head.clone())), None);
        let Some(archive) = archive.map_err(unreadable)? else { return Ok(None) };
        let own = Self::new(archive, object.identity(), object.size())?;
        let watch = Watch::of_downloads(std::slice::from_ref(object));
        Ok(Some(FileSource::Archive(Arc::new(Self {
            watch,
            path: object.location().to_string().into(),
            ..own
        }))))
    }

    /// One tile is checked, so that an archive of something else is refused at once.
    fn new(archive: Archive, fingerprint: blake3::Hash, size: u64) -> Result<Self, Error> {
        let format = Format::from_extension(archive.about().format).unwrap_or(Format::Png);
        let sample = archive.any_at(archive.about().zooms[0]).map_err(unreadable)?;
        sample.map(|place| archive.tile(place)).transpose().map_err(unreadable)?;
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

    /// Web Mercator, with the size of its tiles.
    pub(crate) fn grid(&self) -> &'static TileGrid {
        self.archive.tile_size().and_then(archive_grid).unwrap_or(&TileGrid::standard()[0])
    }

    /// Whether a tile may be asked for on a grid. Addresses that name no size fit any.
    pub(crate) fn has_grid(&self, id: &str) -> bool {
        id == self.grid().id() || id == TileGrid::standard()[0].id()
    }

    /// Whether a tile may be asked for in a format. An image is sent in its own, whichever that is.
    pub(crate) fn has_format(&self, format: Format) -> bool {
        (format == Format::Mvt) == (self.format == Format::Mvt)
            && self.archive.formats().contains(&format.extension())
    }

    /// A vector tile may be gzipped. It blocks.
    pub(crate) fn tile(&self, place: TileCoord) -> Result<Option<Vec<u8>>, Error> {
        let found = self.archive.tile_to_send(place).map_err(unreadable);
        // What was read of a file that is being overwritten must not be cached as this version's.
        if self.source.as_ref().is_some_and(|source| source.has_changed()) {
            return Err(Error::Unusable(
                "the archive has changed since it was opened; try again".into(),
            ));
        }
        found
    }
}

/// A file that cannot be read is its layer's fault, not the server's.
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

/// The grid of an archive whose images have this width: Web Mercator, with as many pixels.
pub(crate) fn archive_grid(pixels: u32) -> Option<&'static TileGrid> {
    const COUNT: usize = *TILE_SIZES.end() as usize + 1;
    static GRIDS: [OnceLock<Box<TileGrid>>; COUNT] = [const { OnceLock::new() }; COUNT];
    let mercator = &TileGrid::standard()[0];
    if mercator.tile_size(0) == Some((pixels, pixels)) {
        return Some(mercator);
    }
    let slot = TILE_SIZES.contains(&pixels).then(|| &GRIDS[pixels as usize])?;
    Some(slot.get_or_init(|| mercator.with_tile_width(pixels).into()))
}
