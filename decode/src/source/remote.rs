//! Files on other machines. Their blocks are fetched before a tile is drawn, and travel with its plan.

use std::any::Any;
use std::io::{self, Read, Seek, SeekFrom};

use std::sync::Arc;

use crate::{Block, DecodeError, HostBlock};

/// One version of a remote file.
pub trait RemoteBytes: Any + std::fmt::Debug + Send + Sync {
    /// Fills some of `into`, which lies within the file, and says how much. It may wait on the network.
    fn read(&self, offset: u64, into: &mut [u8]) -> Result<usize, DecodeError>;

    /// Whether it is known to have been replaced. This makes no request.
    fn has_changed(&self) -> bool;
}

/// What spares a block of a remote file the network.
#[derive(Debug)]
pub enum Fetched {
    /// Its bytes in the file.
    Stored(Box<[u8]>),
    /// Its samples, from the cache.
    Decoded(Arc<HostBlock>),
}

impl Block {
    /// Whether decoding it would wait on the network.
    pub fn needs_fetching(&self) -> bool {
        self.source().remote().is_some() && self.fetched.is_none() && !self.is_absent()
    }

    /// Gives this handle, and its copies, what was fetched for it.
    pub fn supply(&mut self, fetched: Arc<Fetched>) {
        self.fetched = Some(fetched);
    }

    pub(crate) fn fetched_bytes(&self) -> Option<&[u8]> {
        match self.fetched.as_deref()? {
            Fetched::Stored(bytes) => Some(bytes),
            Fetched::Decoded(_) => None,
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
