//! The journal of finished batches: a file of checksummed frames, each valid whole or not at all.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;

use bytemuck::Pod;
use xxhash_rust::xxh3::xxh3_64;

/// The size of a frame's header: its length and its checksum.
const HEAD: usize = 16;

#[derive(Debug)]
pub(crate) struct Journal {
    file: File,
    len: u64,
}

impl Journal {
    /// Opens or creates a journal, passes each frame's records to `read`, and drops a torn last frame.
    pub(crate) fn open<T: Pod>(path: &Path, read: impl FnMut(&[T])) -> io::Result<Self> {
        let mut journal = Self { file: open_or_create(path)?, len: 0 };
        journal.len = journal.replay(read)?;
        journal.file.set_len(journal.len)?;
        Ok(journal)
    }

    /// Passes each valid frame's records to `read`, and returns those frames' total length.
    pub(crate) fn replay<T: Pod>(&self, mut read: impl FnMut(&[T])) -> io::Result<u64> {
        io::Seek::rewind(&mut &self.file)?;
        let (size, mut reader) = (self.file.metadata()?.len(), BufReader::new(&self.file));
        let mut valid = 0;
        while let Some(left) = size.checked_sub(valid + HEAD as u64) {
            let mut head = [0_u64; 2];
            reader.read_exact(bytemuck::cast_slice_mut(&mut head))?;
            let [len, checksum] = head;
            if len > left {
                break;
            }
            let mut records = vec![T::zeroed(); len as usize / size_of::<T>()];
            reader.read_exact(bytemuck::cast_slice_mut(&mut records))?;
            if xxh3_64(bytemuck::cast_slice(&records)) != checksum {
                break;
            }
            read(&records);
            valid += HEAD as u64 + len;
        }
        Ok(valid)
    }

    pub(crate) fn append<T: Pod>(&mut self, records: &[T]) -> io::Result<()> {
        let frame = frame(records);
        self.file.write_all_at(&frame, self.len)?;
        self.len += frame.len() as u64;
        Ok(())
    }
}

fn frame<T: Pod>(records: &[T]) -> Vec<u8> {
    let bytes: &[u8] = bytemuck::cast_slice(records);
    [bytemuck::cast_slice(&[bytes.len() as u64, xxh3_64(bytes)]), bytes].concat()
}

pub(crate) fn open_or_create(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).create(true).truncate(false).open(path)
}
