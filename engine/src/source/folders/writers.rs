//! Tells whether another process is still writing a file.

use std::ffi::CString;
use std::fs::{File, Metadata};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use crate::source::discovery::has_extension;

/// A file that is open for writing counts as finished once it has not changed for this long.
const MAX_PAUSE: Duration = Duration::from_mins(10);
/// The `fcntl` command that chooses the signal for a lease, which the `libc` crate lacks.
const F_SETSIG: libc::c_int = 10;

/// The file systems that only this kernel writes to, by the numbers that `statfs` gives them: ext2
/// to ext4, XFS, Btrfs, tmpfs, ZFS, F2FS, overlayfs, bcachefs, FAT and exFAT.
const LOCAL_FILE_SYSTEMS: [u32; 10] = [
    0xef53,
    0x5846_5342,
    0x9123_683e,
    0x0102_1994,
    0x2fc1_2fc1,
    0xf2f5_2010,
    0x794c_7630,
    0xca45_1a4e,
    0x4d44,
    0x2011_bab0,
];

/// Whether the kernel sees every change under a path. On NFS, SMB or FUSE it sees only this machine's.
pub(super) fn is_local(path: &Path) -> bool {
    let Ok(path) = CString::new(path.as_os_str().as_bytes()) else { return false };
    let mut found = std::mem::MaybeUninit::<libc::statfs>::uninit();
    // SAFETY: the path ends in a zero, and the structure is read only if the call has filled it.
    unsafe {
        libc::statfs(path.as_ptr(), found.as_mut_ptr()) == 0
            && LOCAL_FILE_SYSTEMS.contains(&(found.assume_init().f_type as u32))
    }
}

/// How long ago a file last changed.
fn age(metadata: &Metadata) -> Duration {
    let changed = Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32);
    UNIX_EPOCH.elapsed().unwrap_or_default().abs_diff(changed)
}

/// Whether a writer has a file open. `is_open` is what events have said, if any came.
pub(super) fn is_being_written(path: &Path, is_open: Option<bool>) -> bool {
    let is_recent = |file: &Metadata| file.is_file() && age(file) < MAX_PAUSE;
    let Some(file) = path.metadata().ok().filter(is_recent) else { return false };
    // Programs keep an SQLite database open for as long as they show it. It is whole between transactions.
    if has_extension(path, &["gpkg", "mbtiles"]) {
        let mut journal = path.as_os_str().to_owned();
        journal.push("-journal");
        if !Path::new(&journal).metadata().is_ok_and(|journal| journal.len() > 0) {
            return false;
        }
    }
    // A file that has been created but not yet written has caused no event that says so.
    has_writer(path).or(is_open).unwrap_or(file.len() == 0)
}

/// Asks the kernel whether any process has a file open for writing, since it then refuses a read lease.
/// The kernel grants a lease only to the file's owner and to root, so other users get `None`.
fn has_writer(path: &Path) -> Option<bool> {
    if !is_local(path) {
        return None;
    }
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path).ok()?;
    let descriptor = file.as_raw_fd();
    // SAFETY: plain system calls on an open descriptor. A writer that comes while the lease is held
    // causes SIGURG, which is ignored, and closing the file ends the lease.
    let is_granted = unsafe {
        libc::fcntl(descriptor, F_SETSIG, libc::SIGURG) == 0
            && libc::fcntl(descriptor, libc::F_SETLEASE, libc::F_RDLCK) == 0
    };
    let is_busy = || std::io::Error::last_os_error().raw_os_error() == Some(libc::EAGAIN);
    if is_granted { Some(false) } else { is_busy().then_some(true) }
}

/// How long ago anything in a Zarr store last changed. `None` if it holds no file.
pub(super) fn store_age(folder: &Path) -> Option<Duration> {
    let ages = folder.read_dir().ok()?.flatten().filter_map(|entry| {
        let metadata = entry.metadata().ok()?;
        if metadata.is_dir() { store_age(&entry.path()) } else { Some(age(&metadata)) }
    });
    ages.min()
}
