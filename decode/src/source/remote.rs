//! Files on other machines. Their blocks are fetched before a tile is drawn, and travel with its plan.

use std::any::Any;
use std::io::{self, Read, Seek, SeekFrom};

use std::sync::Arc;

use crate::{Block, DecodeError, Gathered, HostBlock, jp2};

/// One version of a remote file.
pub trait RemoteBytes: Any + std::fmt::Debug + Send + Sync {
    /// Reads into a buffer that lies within the file, and returns the bytes read. May wait on the
    /// network.
    fn read(&self, offset: u64, into: &mut [u8]) -> Result<usize, DecodeError>;

    /// Whether the file is known to have been replaced. Makes no request.
    fn has_changed(&self) -> bool;

    /// Hashes what tells this version of the file from others.
    fn identify(&self, _hasher: &mut blake3::Hasher) {}
}

/// What has been fetched for a block of a remote file.
#[derive(Debug)]
pub enum Fetched {
    /// The block's stored bytes.
    Stored(Box<[u8]>),
    /// The stored bytes of a block that [is scattered](Block::is_scattered).
    Gathered(Gathered),
    /// The block's samples, from the cache or composed from a VRT's files.
    Decoded(Arc<HostBlock>),
}

impl Block {
    /// Whether decoding the block would wait on the network.
    pub fn needs_fetching(&self) -> bool {
        self.source().remote().is_some() && self.fetched.is_none() && !self.is_absent()
    }

    /// Whether the block's bytes lie in many ranges or files, which only [`Self::gather`] finds.
    pub fn is_scattered(&self) -> bool {
        let table = &self.image().table;
        table.resolution.is_some() || table.composition.is_some() || table.supplied.is_some()
    }

    /// Fetches each of `blocks`, which must be scattered and of one file. This waits for the
    /// network, where requests are made in parallel.
    pub fn gather(blocks: &[Self]) -> Result<Vec<Fetched>, DecodeError> {
        match blocks.first() {
            Some(first) if first.image().table.composition.is_some() => Self::fetch_decoded(blocks),
            Some(first) if first.image().is_supplied() => Self::fetch_supplied(blocks),
            _ => Ok(jp2::gather(blocks)?.into_iter().map(Fetched::Gathered).collect()),
        }
    }

    /// Attaches fetched data to this handle and its later clones.
    pub fn supply(&mut self, fetched: Arc<Fetched>) {
        self.fetched = Some(fetched);
    }

    pub(crate) fn fetched_bytes(&self) -> Option<&[u8]> {
        match self.fetched.as_deref()? {
            Fetched::Stored(bytes) => Some(bytes),
            Fetched::Gathered(_) | Fetched::Decoded(_) => None,
        }
    }
}

pub(crate) struct RemoteReader {
    bytes: Arc<dyn RemoteBytes>,
    size: u64,
    position: u64,
}

impl RemoteReader {
    pub(crate) fn new(bytes: &Arc<dyn RemoteBytes>, size: u64, position: u64) -> Self {
        Self { bytes: Arc::clone(bytes), size, position }
    }
}

impl Read for RemoteReader {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let len = self.size.saturating_sub(self.position).min(into.len() as u64) as usize;
        if len == 0 {
            return Ok(0);
        }
        let read = self.bytes.read(self.position, &mut into[..len]).map_err(io::Error::other)?;
        self.position += read as u64;
        Ok(read)
    }
}

impl Seek for RemoteReader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(step) => self.position.checked_add_signed(step),
            SeekFrom::End(step) => self.size.checked_add_signed(step),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
