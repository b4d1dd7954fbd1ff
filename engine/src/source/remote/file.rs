//! Blocking access to a remote raster's bytes, for parsing its header and building overviews.

use std::any::Any;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::{Mutex, RwLock};
use tilery_config::Limits;
use tilery_decode::{Block, BlockImage, DecodeError, OpenOptions, Raster, RemoteBytes, Source};
use tilery_geo::Crs;
use tilery_remote::{Object, RemoteError, block_on};

use super::merge_ranges;
use crate::Error;
use crate::source::format::FileFormat;

/// A read that continues the header is this many times as long as the previous one.
const GROWTH: u64 = 8;
const READ_AHEAD: Range<u64> = 64 << 10..32 << 20;

/// Who controls a remote file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ownership {
    /// Someone else, who may replace it. The value limits the bytes of one download.
    External(u64),
    /// Tilery: it is an upload in the shared store, and never changes.
    Store,
}

#[derive(Debug)]
pub(crate) struct RemoteFile {
    pub(crate) object: Arc<Object>,
    pub(crate) ownership: Ownership,
    /// While the header is being parsed, the pieces read so far, with their offsets.
    header: Mutex<Option<Vec<(u64, Bytes)>>>,
    local_copy: RwLock<Option<LocalCopy>>,
}

/// Sorted ranges of the remote file, downloaded to the same offsets of an unnamed local file.
#[derive(Debug)]
struct LocalCopy {
    ranges: Vec<Range<u64>>,
    file: Arc<File>,
}

/// Dropping this removes the file's [`LocalCopy`].
pub(crate) struct LocalCopyGuard<'a>(&'a RemoteFile);

impl RemoteFile {
    /// Parses the header, which starts with `head`. Blocks if more must be read.
    pub(crate) fn open(
        (object, head): &(Arc<Object>, Bytes),
        ownership: Ownership,
        crs: Option<Crs>,
        limits: &Limits,
    ) -> Result<Raster, DecodeError> {
        let (header, local_copy) = (Mutex::new(Some(vec![(0, head.clone())])), RwLock::default());
        let file = Arc::new(Self { object: Arc::clone(object), ownership, header, local_copy });
        let size = object.size().max(head.len() as u64);
        let source = Source::from_remote(&object.location().to_string(), size, file.clone());
        let raster = Raster::open(&source, &OpenOptions { crs, sidecars: false, limits: *limits });
        *file.header.lock() = None;
        if !object.has_ranges() && FileFormat::detect(head) == FileFormat::Raster {
            return Err(DecodeError::Remote(RemoteError::IgnoresRange.to_string()));
        }
        raster
    }

    pub(crate) fn of(source: &Source) -> Option<&Self> {
        (&**source.remote()? as &dyn Any).downcast_ref()
    }

    /// Downloads this file's blocks of `images` into the folder of `beside`. Blocks.
    pub(crate) fn download_blocks<'a>(
        &self,
        images: impl Iterator<Item = &'a Arc<BlockImage>>,
        beside: &Path,
    ) -> Result<LocalCopyGuard<'_>, Error> {
        let blocks = images.flat_map(BlockImage::blocks).filter(Block::needs_fetching);
        let mut ranges: Vec<_> = blocks.map(|block| block.stored_range()).collect();
        ranges.sort_by_key(|range| range.start);
        let ranges: Vec<_> = merge_ranges(ranges, u64::MAX).into_iter().map(|run| run.0).collect();
        let len: u64 = ranges.iter().map(|range| range.end - range.start).sum();
        if let Ownership::External(limit) = self.ownership
            && len > limit
        {
            return Err(Error::TooLarge(format!(
                "the remote file lacks overviews or tiles, and building them would download {len} bytes \
                 where --max-download is {limit}; rewrite it as a COG"
            )));
        }
        let folder = beside.parent().unwrap_or(beside);
        std::fs::create_dir_all(folder)?;
        let file = Arc::new(tempfile::tempfile_in(folder)?);
        self.object.copy(&ranges, &file)?;
        *self.local_copy.write() = Some(LocalCopy { ranges, file });
        Ok(LocalCopyGuard(self))
    }

    fn fetch(&self, range: Range<u64>) -> Result<Bytes, DecodeError> {
        block_on(Arc::clone(&self.object).read(range)).map_err(|error| match error {
            RemoteError::Changed => DecodeError::RemoteChanged(error.to_string()),
            _ => DecodeError::Remote(error.to_string()),
        })
    }

    /// The header's bytes from `offset` to the end of a piece, which is fetched if necessary.
    fn header_from(
        &self,
        pieces: &mut Vec<(u64, Bytes)>,
        offset: u64,
        wanted: u64,
    ) -> Result<Bytes, DecodeError> {
        let holds =
            |(start, piece): &&(u64, Bytes)| (*start..start + piece.len() as u64).contains(&offset);
        if let Some((start, piece)) = pieces.iter().find(holds) {
            return Ok(piece.slice((offset - start) as usize..));
        } else if !self.object.has_ranges() {
            return Err(DecodeError::Remote(RemoteError::IgnoresRange.to_string()));
        }
        // TIFF's tables are read out of order, so a miss shortly after a piece extends that piece.
        let extensions = pieces.iter().map(|(start, piece)| {
            let (end, len) = (start + piece.len() as u64, piece.len() as u64);
            end..end + (len * GROWTH).min(READ_AHEAD.end)
        });
        let extension =
            extensions.filter(|range| range.contains(&offset)).max_by_key(|range| range.start);
        let range =
            extension.unwrap_or(offset..offset + wanted.clamp(READ_AHEAD.start, READ_AHEAD.end));
        let piece = self.fetch(range.start..range.end.min(self.object.size()))?;
        pieces.push((range.start, piece.clone()));
        Ok(piece.slice((offset - range.start) as usize..))
    }
}

impl RemoteBytes for RemoteFile {
    fn read(&self, offset: u64, into: &mut [u8]) -> Result<usize, DecodeError> {
        let wanted = into.len() as u64;
        if let Some(LocalCopy { ranges, file }) = &*self.local_copy.read()
            && let Some(range) = ranges.get(ranges.partition_point(|range| range.end <= offset))
            && range.contains(&offset)
        {
            return Ok(file.read_at(&mut into[..wanted.min(range.end - offset) as usize], offset)?);
        }
        let of_header =
            self.header.lock().as_mut().map(|pieces| self.header_from(pieces, offset, wanted));
        let end = offset + wanted.min(READ_AHEAD.end);
        let bytes = of_header.unwrap_or_else(|| self.fetch(offset..end))?;
        let len = bytes.len().min(into.len());
        into[..len].copy_from_slice(&bytes[..len]);
        Ok(len)
    }

    fn has_changed(&self) -> bool {
        self.object.has_changed()
    }
}

impl Drop for LocalCopyGuard<'_> {
    fn drop(&mut self) {
        *self.0.local_copy.write() = None;
    }
}
