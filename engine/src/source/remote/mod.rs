//! Reads files on HTTP servers and in buckets.

mod concurrency;
mod download;
mod file;
mod open;
mod proxy;
mod range_cache;
mod sidecars;
mod watch;
mod zarr;

use std::ops::Range;

pub(crate) use self::concurrency::map_concurrently;
pub(super) use self::download::Download;
pub(crate) use self::file::{Ownership, RemoteFile};
pub(crate) use self::open::{NamedBy, RemoteContent, RemoteFiles, is_remote, name_of};
pub use self::proxy::RemoteProxy;
pub(crate) use self::range_cache::RangeCache;
pub(crate) use self::sidecars::ListedSidecars;
pub(crate) use self::watch::{PrefixListing, Watch};
pub(crate) use self::zarr::StoresBelow;

/// Reading this many unwanted bytes is quicker than another request.
const MAX_GAP: u64 = 128 << 10;

/// Merges sorted ranges that lie close together into runs of up to `max_len` bytes, and counts each run's.
pub(crate) fn merge_ranges(
    sorted: impl IntoIterator<Item = Range<u64>>,
    max_len: u64,
) -> Vec<(Range<u64>, usize)> {
    let mut runs: Vec<(Range<u64>, usize)> = Vec::new();
    for range in sorted {
        match runs.last_mut() {
            Some((run, count))
                if range.start.saturating_sub(run.end) <= MAX_GAP
                    && range.end - run.start <= max_len =>
            {
                run.end = run.end.max(range.end);
                *count += 1;
            }
            _ => runs.push((range, 1)),
        }
    }
    runs
}
