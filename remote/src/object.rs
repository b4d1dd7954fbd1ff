//! One version of a remote file. Every byte that is read of it belongs to that version.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::task::block_in_place;

use crate::clients::Purpose;
use crate::copy::LocalCopy;
use crate::http::Hops;
use crate::redirect::Target;
use crate::reply::{Part, Reply, Version};
use crate::revalidation::Schedule;
use crate::runtime::{interruptible, run};
use crate::{Allowed, Location, Remote, RemoteError, block_on, http};

/// The size of the first read, which holds the whole header of a COG with up to about 6,000 blocks.
pub(crate) const HEAD_BYTES: u64 = 64 << 10;
/// A server with ranges may still send a whole file, as some caches do on a miss. A range that
/// starts within this many bytes is then taken from that.
const MAX_SKIPPED_BYTES: u64 = 64 << 20;
const DOWNLOAD_PIECE: u64 = 8 << 20;
const PIECES_AT_ONCE: usize = 4;
/// A transfer that is slower than this many bytes per second times out.
const MIN_BYTES_PER_SECOND: u64 = 32 << 10;

/// An object's location, and the connections to it.
#[derive(Clone, Debug)]
pub(crate) struct Endpoint {
    pub(crate) remote: Arc<Remote>,
    pub(crate) location: Location,
    allowed: Allowed,
    permits: Arc<Semaphore>,
}

/// A remote file, as it was when it was opened.
#[derive(Debug)]
pub struct Object {
    pub(crate) endpoint: Endpoint,
    pub(crate) version: Version,
    /// What is read in place of a file that cannot be read by ranges.
    local_copy: Option<LocalCopy>,
    /// The length and hash of the file's first bytes.
    pub(crate) head_digest: (u64, blake3::Hash),
    identity: blake3::Hash,
    changed: AtomicBool,
    pub(crate) target: Target,
    pub(crate) schedule: Mutex<Schedule>,
}

impl Endpoint {
    pub(crate) fn new(remote: Arc<Remote>, location: Location, allowed: Allowed) -> Self {
        Self { permits: remote.permits(&location), remote, location, allowed }
    }

    /// Sends a request to the object's own address.
    pub(crate) async fn request(
        &self,
        part: &Part,
        if_match: Option<&str>,
    ) -> Result<Reply, RemoteError> {
        if self.location.is_in_bucket() {
            let store = self.remote.store(&self.location, Purpose::Reading)?;
            Reply::from_store(&*store, &self.location, part, if_match).await
        } else {
            self.request_at(vec![self.location.clone()], part, if_match).await
        }
    }

    /// Sends a request to the last of `hops`.
    pub(crate) async fn request_at(
        &self,
        hops: Hops,
        part: &Part,
        if_match: Option<&str>,
    ) -> Result<Reply, RemoteError> {
        let client = self.remote.client(&self.location, Purpose::Reading)?;
        http::request((&client, &self.remote.headers), (hops, &self.allowed), part, if_match).await
    }

    /// Runs `attempt` with retries, within a deadline that allows for `len` bytes.
    pub(crate) async fn with_retries<T, F: Future<Output = Result<T, RemoteError>>>(
        &self,
        len: u64,
        attempt: impl Fn() -> F,
    ) -> Result<T, RemoteError> {
        let policy = self.remote.retries(&self.location, Purpose::Reading);
        let attempts = async {
            let _permit = self.permits.acquire().await;
            // A bucket's client makes its own retries.
            if self.location.is_in_bucket() { attempt().await } else { policy.run(attempt).await }
        };
        let deadline =
            policy.timeout * 3 + policy.patience + Duration::from_secs(len / MIN_BYTES_PER_SECOND);
        tokio::time::timeout(deadline, interruptible(attempts))
            .await
            .unwrap_or(Err(RemoteError::TimedOut))
    }
}

impl Object {
    pub(crate) fn new(
        endpoint: Endpoint,
        reply: Reply,
        head: &[u8],
        local_copy: Option<LocalCopy>,
    ) -> Arc<Self> {
        let (Reply { version, redirects, .. }, location) = (reply, &endpoint.location);
        let mut hasher = blake3::Hasher::new();
        // Neither a URL nor a header value can hold a zero byte.
        hasher.update(location.url().as_str().as_bytes()).update(&[0]);
        if let Some(copy) = &local_copy {
            hasher.update(copy.hash.as_bytes());
        } else {
            let validator = version.etag.as_ref().or(version.modified.as_ref());
            hasher.update(validator.map_or("", String::as_str).as_bytes()).update(&[0]);
            hasher.update(&version.size.unwrap_or(0).to_le_bytes()).update(head);
        }
        Arc::new(Self {
            head_digest: (head.len() as u64, blake3::hash(head)),
            identity: hasher.finalize(),
            changed: AtomicBool::new(false),
            target: Target::new(location, redirects),
            schedule: Mutex::new(Schedule::new(
                &version,
                location.has_query(),
                local_copy.is_some(),
            )),
            endpoint,
            version,
            local_copy,
        })
    }

    /// The file's URL.
    pub fn location(&self) -> &Location {
        &self.endpoint.location
    }

    /// The size in bytes, after any decoding.
    pub fn size(&self) -> u64 {
        self.local_copy.as_ref().map(|copy| copy.len).or(self.version.size).unwrap_or(0)
    }

    /// Whether the file is read from a local copy, because it arrived whole or encoded.
    pub fn is_copy(&self) -> bool {
        self.local_copy.is_some()
    }

    /// A hash that identifies this version of this file, equal on every machine.
    pub fn identity(&self) -> blake3::Hash {
        self.identity
    }

    /// Whether any request has found the file replaced or gone.
    pub fn has_changed(&self) -> bool {
        self.changed.load(Ordering::Relaxed)
    }

    pub(crate) fn mark_changed(&self) -> RemoteError {
        self.changed.store(true, Ordering::Relaxed);
        RemoteError::Changed
    }

    /// Reads bytes that lie within the file.
    pub async fn read(self: Arc<Self>, range: Range<u64>) -> Result<Bytes, RemoteError> {
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        run(async move {
            if let Some(copy) = &self.local_copy {
                let _permit = self.endpoint.permits.acquire().await;
                return Ok(block_in_place(|| copy.read(range))?);
            }
            let len = range.end - range.start;
            let attempt = || async {
                let mut reply = self.request(&Part::Range(range.clone())).await?;
                let is_same = reply.version.size == self.version.size
                    && reply.version.encodings == self.version.encodings;
                match &reply.range {
                    Some(received) if *received == range => reply.bytes(0..len).await,
                    Some(_) => Err(RemoteError::another_range()),
                    None if is_same && range.start <= MAX_SKIPPED_BYTES => {
                        reply.bytes(range.clone()).await
                    }
                    None => Err(RemoteError::IgnoresRange),
                }
            };
            self.endpoint.with_retries(len, attempt).await
        })
        .await
    }

    /// Copies ranges to the same offsets of a local file, several at a time. Blocks.
    pub fn copy(
        self: &Arc<Self>,
        ranges: &[Range<u64>],
        to: &Arc<File>,
    ) -> Result<(), RemoteError> {
        let pieces = ranges.iter().flat_map(|range| {
            let starts = range.clone().step_by(DOWNLOAD_PIECE as usize);
            starts.map(|start| start..range.end.min(start + DOWNLOAD_PIECE))
        });
        let copy = |piece: Range<u64>| {
            let (object, to) = (Arc::clone(self), Arc::clone(to));
            async move {
                let bytes = object.read(piece.clone()).await?;
                Ok(block_in_place(|| to.write_all_at(&bytes, piece.start))?)
            }
        };
        let copies: Vec<_> = pieces.map(copy).collect();
        block_on(stream::iter(copies).buffer_unordered(PIECES_AT_ONCE).try_collect())
    }

    /// Copies the whole file, unless it has over `limit` bytes. Blocks.
    pub fn download(self: &Arc<Self>, to: File, limit: u64) -> Result<(), RemoteError> {
        match &self.local_copy {
            _ if self.size() > limit => Err(RemoteError::TooLarge(format!(
                "the remote file must be downloaded, and has over {limit} bytes; see --max-download"
            ))),
            Some(copy) => Ok(copy.write_to(&to)?),
            None => self.copy(std::slice::from_ref(&(0..self.size())), &Arc::new(to)),
        }
    }
}
