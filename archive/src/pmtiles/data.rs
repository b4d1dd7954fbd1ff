//! A file that many threads write to at once, each in a range of its own.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;

use parking_lot::Mutex;

/// A file on tmpfs is lengthened by this much at a time, which takes no memory until it is written.
const GROWTH: u64 = 256 << 20;
/// A multiple of any page size.
const MAP_ALIGNMENT: u64 = 64 << 10;
/// Below this many bytes, mapping costs more than it saves.
const MIN_MAPPED: usize = 256 << 10;
/// Pieces are gathered into writes of about this size, which stay in the processor's cache.
const WRITE_BYTES: usize = 256 << 10;

#[derive(Debug)]
pub(super) struct DataFile {
    pub(super) file: File,
    is_in_memory: bool,
    /// The length that the file has been extended to, for mapping.
    len: Mutex<u64>,
    writing: Mutex<()>,
}

impl DataFile {
    pub(super) fn new(file: File) -> Self {
        // SAFETY: the descriptor is open, and `statfs` is plain data that the call fills.
        let is_in_memory = unsafe {
            let mut stats: libc::statfs = std::mem::zeroed();
            libc::fstatfs(file.as_raw_fd(), &raw mut stats) == 0
                && i128::from(stats.f_type) == i128::from(libc::TMPFS_MAGIC)
        };
        Self { file, is_in_memory, len: Mutex::new(0), writing: Mutex::new(()) }
    }

    /// Writes pieces back to back.
    ///
    /// The kernel lets one thread at a time write to a file, and the others spin, so here they sleep
    /// instead. On tmpfs one thread is slower than a GPU renders tiles, so the others map their ranges.
    pub(super) fn write(&self, mut offset: u64, pieces: &[&[u8]]) -> io::Result<()> {
        let len: usize = pieces.iter().map(|piece| piece.len()).sum();
        let guard = self.writing.try_lock();
        if self.is_in_memory {
            self.lengthen(offset + len as u64)?;
            if guard.is_none() && len >= MIN_MAPPED && self.write_mapped(offset, len, pieces) {
                return Ok(());
            }
        }
        let _guard = guard.unwrap_or_else(|| self.writing.lock());
        if let [whole] = pieces {
            return self.file.write_all_at(whole, offset);
        }
        let mut gathered = Vec::new();
        for (index, piece) in pieces.iter().enumerate() {
            gathered.extend_from_slice(piece);
            if gathered.len() >= WRITE_BYTES || index + 1 == pieces.len() {
                self.file.write_all_at(&gathered, offset)?;
                offset += gathered.len() as u64;
                gathered.clear();
            }
        }
        Ok(())
    }

    fn lengthen(&self, end: u64) -> io::Result<()> {
        let mut len = self.len.lock();
        if *len < end {
            self.file.set_len(end + GROWTH)?;
            *len = end + GROWTH;
        }
        Ok(())
    }

    /// Writes through a mapping, and returns whether that worked. If not, an ordinary write will tell why.
    fn write_mapped(&self, offset: u64, len: usize, pieces: &[&[u8]]) -> bool {
        let mut at = (offset % MAP_ALIGNMENT) as usize;
        let (start, size) = ((offset - at as u64) as libc::off_t, at + len);
        let (access, descriptor) = (libc::PROT_READ | libc::PROT_WRITE, self.file.as_raw_fd());
        // SAFETY: the mapping lies within the file, and the pieces fill the part of it that no other
        // thread writes. Its pages are populated first, so that a full disk raises no SIGBUS.
        unsafe {
            let map =
                libc::mmap(std::ptr::null_mut(), size, access, libc::MAP_SHARED, descriptor, start);
            if map == libc::MAP_FAILED {
                return false;
            }
            let has_room = libc::madvise(map, size, libc::MADV_POPULATE_WRITE) == 0;
            for piece in pieces.iter().filter(|_| has_room) {
                map.cast::<u8>().add(at).copy_from_nonoverlapping(piece.as_ptr(), piece.len());
                at += piece.len();
            }
            libc::munmap(map, size);
            has_room
        }
    }

    /// Starts write-back of a range, so that a later sync takes little time.
    pub(super) fn start_saving(&self, offset: u64, len: u64) {
        if !self.is_in_memory && len >= WRITE_BYTES as u64 {
            let (descriptor, flags) = (self.file.as_raw_fd(), libc::SYNC_FILE_RANGE_WRITE);
            // SAFETY: a plain system call on an open descriptor.
            unsafe { libc::sync_file_range(descriptor, offset as i64, len as i64, flags) };
        }
    }
}
