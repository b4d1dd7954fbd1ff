//! Local copies of the files that cannot be read by ranges: those that arrive whole, or encoded.

use std::fs::File;
use std::io::{self, Read, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::OnceLock;

use bytes::Bytes;
use futures_util::TryStreamExt;
use tempfile::{NamedTempFile, TempPath};
use tilery_config::Limits;
use tokio::task::block_in_place;

use crate::encoding::Encoding;
use crate::object::HEAD_BYTES;
use crate::reply::Reply;
use crate::{Remote, RemoteError};

const PIECE_BYTES: usize = 256 << 10;

/// Makes copies, within the limits.
#[derive(Debug)]
pub(crate) struct Copier {
    limits: Limits,
    folder: OnceLock<PathBuf>,
}

/// A file's decoded bytes. No descriptor is kept, so that thousands of layers may have a copy.
#[derive(Debug)]
pub(crate) struct LocalCopy {
    storage: Storage,
    pub(crate) len: u64,
    pub(crate) hash: blake3::Hash,
}

#[derive(Debug)]
enum Storage {
    Memory(Bytes),
    Disk(TempPath),
}

impl Remote {
    /// Chooses the folder for copies of files. While it is missing, the system's temporary one is used.
    pub fn keep_copies_in(&self, folder: PathBuf) {
        self.copier.folder.get_or_init(|| folder);
    }
}

impl Copier {
    pub(crate) fn new(limits: Limits) -> Self {
        Self { limits, folder: OnceLock::new() }
    }

    pub(crate) fn max_bytes(&self) -> u64 {
        self.limits.max_download as u64
    }

    /// Saves and decodes a reply that holds a whole file. Also returns the file's first bytes.
    pub(crate) async fn save(
        &self,
        reply: &mut Reply,
        encodings: &[Encoding],
    ) -> Result<(LocalCopy, Bytes), RemoteError> {
        self.check_size(reply.version.size.unwrap_or(0) as usize)?;
        let (mut file, mut received) = (self.new_file()?, 0);
        while let Some(piece) = reply.body.try_next().await? {
            received += piece.len();
            self.check_size(received)?;
            // An error of the named file would show its path to clients.
            block_in_place(|| file.as_file_mut().write_all(&piece))?;
        }
        block_in_place(|| {
            for &encoding in encodings {
                file = self.decode(&file, encoding, received)?;
            }
            let hash = blake3::Hasher::new().update_reader(file.reopen()?)?.finalize();
            let len = file.as_file().metadata()?.len();
            let mut copy = LocalCopy { storage: Storage::Disk(file.into_temp_path()), len, hash };
            let head = copy.read(0..len.min(HEAD_BYTES))?;
            if len <= HEAD_BYTES {
                copy.storage = Storage::Memory(head.clone());
            }
            Ok((copy, head))
        })
    }

    fn decode(
        &self,
        encoded: &NamedTempFile,
        encoding: Encoding,
        received: usize,
    ) -> Result<NamedTempFile, RemoteError> {
        let damaged = |_| RemoteError::Answer("its compressed body is damaged or cut short");
        let mut decoder = encoding.decoder(encoded.reopen()?).map_err(damaged)?;
        let (mut file, mut piece, mut len) = (self.new_file()?, vec![0; PIECE_BYTES], 0);
        while let count @ 1.. = decoder.read(&mut piece).map_err(damaged)? {
            len += count;
            self.check_size(len)?;
            let checked = self.limits.check_expansion("the remote file", received, len);
            checked.map_err(|excess| RemoteError::TooLarge(excess.0))?;
            file.as_file_mut().write_all(&piece[..count])?;
        }
        Ok(file)
    }

    fn check_size(&self, bytes: usize) -> Result<(), RemoteError> {
        let cause = format_args!(
            "the remote file must be downloaded, because its server ignores Range requests or \
             compresses it; it has {bytes} bytes or more"
        );
        let checked = self.limits.max_download().check(bytes, cause);
        checked.map_err(|excess| RemoteError::TooLarge(excess.0))
    }

    fn new_file(&self) -> io::Result<NamedTempFile> {
        let file = match self.folder.get().map(NamedTempFile::new_in) {
            Some(Ok(file)) => Ok(file),
            _ => NamedTempFile::new(),
        };
        file.map_err(|error| error.kind().into())
    }
}

impl LocalCopy {
    /// Reads a range that lies within the file. Blocks.
    pub(crate) fn read(&self, range: Range<u64>) -> io::Result<Bytes> {
        match &self.storage {
            _ if range.end > self.len => Err(io::ErrorKind::UnexpectedEof.into()),
            Storage::Memory(bytes) => Ok(bytes.slice(range.start as usize..range.end as usize)),
            Storage::Disk(path) => {
                let mut bytes = vec![0; (range.end - range.start) as usize];
                File::open(path)?.read_exact_at(&mut bytes, range.start)?;
                Ok(bytes.into())
            }
        }
    }

    /// Writes all the bytes to a file. Blocks.
    pub(crate) fn write_to(&self, mut to: &File) -> io::Result<()> {
        match &self.storage {
            Storage::Memory(bytes) => to.write_all(bytes),
            Storage::Disk(path) => io::copy(&mut File::open(path)?, &mut to).map(drop),
        }
    }
}
