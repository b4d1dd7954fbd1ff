//! Reads a finished `MBTiles` or `PMTiles` archive.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use crate::TileFormat;
use crate::compression::{is_gzipped, unpack_tile};
use crate::mbtiles::{self, MbReader};
use crate::pmtiles::{self, PmReader};
use crate::{About, ArchiveError, Container, TileCoord};

pub(crate) const MAX_TILE: usize = 64 << 20;
pub(crate) const MAX_METADATA: usize = 8 << 20;

/// The protobuf tag of a layer, with which a vector tile starts.
const MVT_LAYER: u8 = 0x1a;
/// The plausible widths of image tiles, in pixels.
pub const TILE_SIZES: std::ops::RangeInclusive<u32> = 16..=4096;

/// Bytes that are read by range.
pub trait ReadAt: std::fmt::Debug + Send + Sync {
    /// The total number of bytes.
    fn size(&self) -> u64;

    /// Fills `into` with the bytes at an offset.
    fn read_at(&self, offset: u64, into: &mut [u8]) -> io::Result<()>;
}

impl ReadAt for File {
    fn size(&self) -> u64 {
        self.metadata().map_or(0, |file| file.len())
    }

    fn read_at(&self, offset: u64, into: &mut [u8]) -> io::Result<()> {
        self.read_exact_at(into, offset)
    }
}

#[derive(Debug)]
enum Reader {
    Mb(MbReader),
    Pm(Box<PmReader>),
}

/// An open `MBTiles` or `PMTiles` file.
#[derive(Debug)]
pub struct Archive {
    reader: Reader,
    about: About,
    /// The formats of the sampled tiles, and the one that the metadata declares.
    formats: Vec<TileFormat>,
    /// The width of image tiles in pixels.
    tile_size: Option<u32>,
}

impl Archive {
    /// Opens a local archive. Any other file is an error.
    pub fn open(path: &Path) -> Result<Self, ArchiveError> {
        Self::recognise(Box::new(File::open(path)?), Some(path))?
            .ok_or_else(|| ArchiveError::Unusable("it is neither MBTiles nor PMTiles".into()))
    }

    /// Opens an archive by its content, or returns `None` for another file. `MBTiles` needs a `path`.
    pub fn recognise(
        file: Box<dyn ReadAt>,
        path: Option<&Path>,
    ) -> Result<Option<Self>, ArchiveError> {
        let mut start = [0; 16];
        let start = &mut start[..file.size().min(16) as usize];
        file.read_at(0, start)?;
        let opened = match path {
            _ if start.starts_with(pmtiles::MAGIC) => {
                let (reader, about) = PmReader::open(file)?;
                Some((Reader::Pm(Box::new(reader)), about))
            }
            Some(path) if start == mbtiles::MAGIC => match MbReader::open(path) {
                // The file may be a GeoPackage, whose reader reports the problem better.
                Err(_) if is_geopackage(&*file) => None,
                opened => opened?.map(|(reader, about)| (Reader::Mb(reader), about)),
            },
            _ => None,
        };
        opened.map(|(reader, about)| Self::sampled(reader, about)).transpose()
    }

    /// Takes the format and the size from a tile of the first zoom and one of the last, since
    /// metadata is often wrong or missing.
    fn sampled(reader: Reader, about: About) -> Result<Self, ArchiveError> {
        let mut archive = Self { reader, formats: Vec::new(), about, tile_size: None };
        let mut zooms = archive.about.zooms.to_vec();
        zooms.dedup();
        let mut formats = Vec::new();
        for zoom in zooms {
            let stored = archive.any_at(zoom)?.map(|coord| archive.stored_tile(coord));
            let Some(stored) = stored.transpose()?.flatten() else { continue };
            let tile = unpack_tile(stored)?;
            let (format, size) = (TileFormat::of_tile(&tile), imagesize::blob_size(&tile).ok());
            formats.extend(
                (format != TileFormat::Mvt || tile.first() == Some(&MVT_LAYER)).then_some(format),
            );
            // Some writers store a blank tile as one pixel.
            let size = size.map(|size| size.width as u32).filter(|size| TILE_SIZES.contains(size));
            archive.tile_size = archive.tile_size.max(size);
        }
        let declared = archive.about.format;
        if !formats.contains(&declared) {
            archive.about.format = *formats.first().unwrap_or(&declared);
        }
        archive.formats = formats.into_iter().chain([declared]).collect();
        if archive.about.format == TileFormat::Unknown {
            return Err(ArchiveError::Unusable(
                "its tiles are of an unknown format, such as AVIF; PNG, JPEG, WebP, TIFF and MVT are read"
                    .into(),
            ));
        }
        Ok(archive)
    }

    /// The formats that clients may request: some archives mix PNG and JPEG, or declare the wrong one.
    pub fn formats(&self) -> &[TileFormat] {
        &self.formats
    }

    /// The width and height of image tiles in pixels, or `None` for vector tiles.
    pub fn tile_size(&self) -> Option<u32> {
        self.tile_size
    }

    /// The archive's metadata, with the format and zoom range taken from the stored tiles.
    pub fn about(&self) -> &About {
        &self.about
    }

    /// The kind of archive.
    pub fn container(&self) -> Container {
        if matches!(self.reader, Reader::Mb(_)) { Container::MbTiles } else { Container::PmTiles }
    }

    /// A tile's bytes, decompressed.
    pub fn tile(&self, coord: TileCoord) -> Result<Option<Vec<u8>>, ArchiveError> {
        self.stored_tile(coord)?.map(|stored| self.unpack_checked(stored, coord)).transpose()
    }

    /// Like [`Self::tile`], except that a gzipped vector tile is validated and left compressed.
    pub fn tile_to_send(&self, coord: TileCoord) -> Result<Option<Vec<u8>>, ArchiveError> {
        let Some(stored) = self.stored_tile(coord)? else { return Ok(None) };
        let gzipped =
            (self.about.format == TileFormat::Mvt && is_gzipped(&stored)).then(|| stored.clone());
        let file = self.unpack_checked(stored, coord)?;
        Ok(Some(gzipped.unwrap_or(file)))
    }

    fn stored_tile(&self, coord: TileCoord) -> Result<Option<Vec<u8>>, ArchiveError> {
        let stored = match &self.reader {
            _ if !coord.is_in_pyramid() => None,
            Reader::Mb(reader) => reader.tile(coord)?,
            Reader::Pm(reader) => reader.tile(coord)?,
        };
        Ok(stored.filter(|bytes| !bytes.is_empty()))
    }

    /// Decompresses and checks a tile. An image may have any format, since some archives mix PNG and JPEG.
    fn unpack_checked(&self, stored: Vec<u8>, coord: TileCoord) -> Result<Vec<u8>, ArchiveError> {
        let bytes = unpack_tile(stored)?;
        match TileFormat::of_tile(&bytes) {
            actual if (actual == TileFormat::Mvt) == (self.about.format == TileFormat::Mvt) => {
                Ok(bytes)
            }
            _ => Err(ArchiveError::damaged(format_args!(
                "the tile {}/{}/{} is not {}",
                coord.z,
                coord.x,
                coord.y,
                self.about.format.extension()
            ))),
        }
    }

    /// The coordinates of some tile, at this zoom if it has any.
    pub fn any_at(&self, z: u8) -> Result<Option<TileCoord>, ArchiveError> {
        match &self.reader {
            Reader::Mb(reader) => reader.any_at(z),
            Reader::Pm(reader) => reader.first_from(z),
        }
    }

    /// Checks that an archive written by Tilery still has all its tiles.
    pub(crate) fn check_count(&self) -> Result<(), ArchiveError> {
        self.check_is_all(match &self.reader {
            Reader::Mb(reader) => reader.count()?,
            Reader::Pm(reader) => reader.count(),
        })
    }

    /// The ids of all the tiles in an archive written by Tilery.
    pub(crate) fn ids(&self) -> Result<Vec<u64>, ArchiveError> {
        let limit = (self.stored() as usize).saturating_add(1);
        let ids = match &self.reader {
            Reader::Mb(reader) => reader.ids(limit)?,
            Reader::Pm(reader) => reader.ids(limit)?,
        };
        self.check_is_all(ids.len() as u64).map(|()| ids)
    }

    fn check_is_all(&self, actual: u64) -> Result<(), ArchiveError> {
        match self.stored() {
            expected if expected == actual => Ok(()),
            expected => {
                Err(ArchiveError::damaged(format_args!("it has {actual} of its {expected} tiles")))
            }
        }
    }

    /// How many tiles Tilery wrote to the archive, or 0 for another program's.
    pub fn stored(&self) -> u64 {
        self.about.run.as_ref().map_or(0, |run| run.stored)
    }
}

fn is_geopackage(file: &dyn ReadAt) -> bool {
    const APPLICATION_ID: u64 = 68;
    let mut id = [0; 2];
    file.read_at(APPLICATION_ID, &mut id).is_ok() && id == *b"GP"
}
