//! Blocking access to a remote raster's bytes, for parsing its header and building overviews.

use std::any::Any;
use std::collections::HashSet;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use parking_lot::{Mutex, RwLock};
use tilery_config::Limits;
use tilery_decode::{Block, BlockImage, DecodeError, OpenOptions, Raster, RemoteBytes, Source};
use tilery_geo::Crs;
use tilery_remote::{Head, Object, RemoteError, block_on};

use super::merge_ranges;
use super::sidecars::SidecarWatch;
use crate::Error;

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
    /// What was found beside a raster, and what was not.
    pub(super) sidecars: OnceLock<Arc<SidecarWatch>>,
    /// While the header is being parsed, the pieces read so far, with their offsets.
    header: Mutex<Option<Vec<(u64, Bytes)>>>,
    /// The first bytes of a cube, which are kept since its readers come back to them.
    head: Bytes,
    local_copy: RwLock<Option<LocalCopy>>,
}

/// Sorted ranges of the remote file, downloaded to the same offsets of an unnamed local file.
#[derive(Debug)]
struct LocalCopy {
    ranges: Vec<Range<u64>>,
    file: Arc<File>,
}

/// Dropping this removes the [`LocalCopy`] of each file.
pub(crate) struct LocalCopyGuard<'a>(Vec<&'a RemoteFile>);

impl RemoteFile {
    /// Parses the header of a raster that has no sidecar files. Blocks if `head` does not hold it all.
    pub(crate) fn open(
        head: &Head,
        ownership: Ownership,
        crs: Option<Crs>,
        limits: &Limits,
    ) -> Result<Raster, DecodeError> {
        let file = Self::new(head, ownership);
        let raster = Raster::open(
            &file.source(),
            &OpenOptions { crs, limits: *limits, ..OpenOptions::default() },
        );
        file.forget_header();
        raster
    }

    pub(super) fn new((object, head): &Head, ownership: Ownership) -> Arc<Self> {
        let (header, local_copy) = (Mutex::new(Some(vec![(0, head.clone())])), RwLock::default());
        let (object, sidecars) = (Arc::clone(object), OnceLock::new());
        Arc::new(Self { object, ownership, sidecars, header, head: Bytes::new(), local_copy })
    }

    /// The source of a file whose reader does its own buffering, as a cube's does.
    pub(crate) fn source_of((object, head): &Head, ownership: Ownership) -> Arc<Source> {
        let (object, head) = (Arc::clone(object), head.clone());
        let (sidecars, header, local_copy) = Default::default();
        Arc::new(Self { object, ownership, sidecars, header, head, local_copy }).source()
    }

    pub(super) fn source(self: &Arc<Self>) -> Arc<Source> {
        Source::from_remote(&self.object.location().to_string(), self.object.size(), self.clone())
    }

    /// Frees what was read for parsing the header.
    pub(super) fn forget_header(&self) {
        *self.header.lock() = None;
    }

    /// This file, and then its sidecar files.
    pub(super) fn with_sidecars(&self) -> impl Iterator<Item = &Self> {
        let sidecars = self.sidecars.get().into_iter().flat_map(|sidecars| &sidecars.found);
        std::iter::once(self).chain(sidecars.map(Arc::as_ref))
    }

    /// The remote files of a raster: its own, and for a VRT those that it names.
    pub(crate) fn all_of(raster: &Raster) -> Vec<&Self> {
        let (mut waiting, mut seen, mut files) = (vec![raster], HashSet::new(), Vec::new());
        while let Some(raster) = waiting.pop() {
            files.extend(Self::of(raster.source()));
            let members = raster.members.iter().filter(|member| seen.insert(Arc::as_ptr(member)));
            waiting.extend(members.map(Arc::as_ref));
        }
        files
    }

    pub(crate) fn of(source: &Source) -> Option<&Self> {
        (&**source.remote()? as &dyn Any).downcast_ref()
    }

    /// Downloads the blocks of `images` that lie in this file or its sidecars into the folder of `beside`. Blocks.
    pub(crate) fn download_blocks<'a>(
        &self,
        images: impl Iterator<Item = &'a Arc<BlockImage>>,
        beside: &Path,
    ) -> Result<LocalCopyGuard<'_>, Error> {
        // A cube's blocks have no known ranges, and are fetched as they are read.
        let (supplied, blocks): (Vec<_>, Vec<_>) = (images.flat_map(BlockImage::blocks))
            .filter(Block::needs_fetching)
            .partition(|block| block.image().is_supplied());
        let ranges_in = |file: &Self| {
            let is_in_file = |block: &&Block| {
                Self::of(block.source()).is_some_and(|owner| std::ptr::eq(owner, file))
            };
            let mut ranges: Vec<_> =
                blocks.iter().filter(is_in_file).map(Block::stored_range).collect();
            ranges.sort_by_key(|range| range.start);
            merge_ranges(ranges, u64::MAX).into_iter().map(|run| run.0).collect::<Vec<_>>()
        };
        let files = self.with_sidecars().filter(|file| !file.object.is_copy());
        let wanted: Vec<_> = files.map(|file| (file, ranges_in(file))).collect();
        let ranges = wanted.iter().flat_map(|(_, ranges)| ranges).cloned();
        let ranges = ranges.chain(supplied.iter().map(Block::stored_range));
        let len: u64 = ranges.map(|range| range.end - range.start).sum();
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
        let guard = LocalCopyGuard(self.with_sidecars().collect());
        for (remote, ranges) in wanted {
            let file = Arc::new(tempfile::tempfile_in(folder)?);
            remote.object.copy(&ranges, &file)?;
            *remote.local_copy.write() = Some(LocalCopy { ranges, file });
        }
        Ok(guard)
    }

    fn fetch(&self, range: Range<u64>) -> Result<Bytes, DecodeError> {
        block_on(Arc::clone(&self.object).read(range)).map_err(|error| unreadable(&error))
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

/// A failed request, as the readers of files report it.
pub(super) fn unreadable(error: &RemoteError) -> DecodeError {
    match error {
        RemoteError::Changed => DecodeError::RemoteChanged(error.to_string()),
        _ => DecodeError::Remote(error.to_string()),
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
        let of_header = match self.head.len() {
            len if offset < len as u64 => Some(Ok(self.head.slice(offset as usize..))),
            _ => self.header.lock().as_mut().map(|pieces| self.header_from(pieces, offset, wanted)),
        };
        let end = offset + wanted.min(READ_AHEAD.end);
        let bytes = of_header.unwrap_or_else(|| self.fetch(offset..end))?;
        let len = bytes.len().min(into.len());
        into[..len].copy_from_slice(&bytes[..len]);
        Ok(len)
    }

    fn has_changed(&self) -> bool {
        self.object.has_changed()
            || self.sidecars.get().is_some_and(|sidecars| sidecars.has_new_file())
    }

    fn identify(&self, hasher: &mut blake3::Hasher) {
        hasher.update(self.object.identity().as_bytes());
    }
}

impl Drop for LocalCopyGuard<'_> {
    fn drop(&mut self) {
        self.0.iter().for_each(|file| *file.local_copy.write() = None);
    }
}
