//! One version of a remote file. Every byte that is read of it belongs to that version.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::task::block_in_place;

use crate::clients::Purpose;
use crate::reply::{Part, Reply, Version};
use crate::runtime::run;
use crate::{Allowed, Location, Remote, RemoteError, block_on, http};

/// The size of the first read, which holds the whole header of a COG with up to about 6,000 blocks.
const HEAD_BYTES: u64 = 64 << 10;
const DOWNLOAD_PIECE: u64 = 8 << 20;
const PIECES_AT_ONCE: usize = 4;
/// A transfer that is slower than this many bytes per second times out.
const MIN_BYTES_PER_SECOND: u64 = 32 << 10;

/// An object's location, and the connections to it.
#[derive(Debug)]
struct Endpoint {
    remote: Arc<Remote>,
    location: Location,
    allowed: Allowed,
    permits: Arc<Semaphore>,
}

/// A remote file, as it was when it was opened.
#[derive(Debug)]
pub struct Object {
    endpoint: Endpoint,
    version: Version,
    has_ranges: bool,
    identity: blake3::Hash,
    changed: AtomicBool,
    /// When the version was last validated with the server.
    checked: Mutex<Instant>,
}

impl Endpoint {
    async fn request(&self, part: &Part, if_match: Option<&str>) -> Result<Reply, RemoteError> {
        let Self { remote, location, allowed, .. } = self;
        if location.is_in_bucket() {
            let store = remote.store(location, Purpose::Reading)?;
            Reply::from_store(&*store, location, part, if_match).await
        } else {
            http::request(
                &remote.client(location, Purpose::Reading)?,
                (location, allowed),
                part,
                if_match,
            )
            .await
        }
    }

    /// Runs `attempt` with retries, within a deadline that allows for `len` bytes.
    async fn with_retries<T, F: Future<Output = Result<T, RemoteError>>>(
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
        tokio::time::timeout(deadline, attempts).await.unwrap_or(Err(RemoteError::TimedOut))
    }

    async fn head(&self) -> Result<(Version, bool, Bytes), RemoteError> {
        let mut reply = match self.request(&Part::Range(0..HEAD_BYTES), None).await {
            // An empty file has no range.
            Err(error) if error.has_status(&[416]) => self.request(&Part::Whole, None).await?,
            reply => reply?,
        };
        if reply.range.as_ref().is_some_and(|range| range.start != 0) {
            return Err(RemoteError::Answer("it holds another range than was asked for"));
        }
        let head = reply.bytes(HEAD_BYTES as usize).await?;
        Ok((reply.version, reply.range.is_some(), head))
    }
}

impl Object {
    /// Opens a file with one request, and also returns its first bytes. Redirects must stay within
    /// `allowed`.
    pub async fn open(
        remote: Arc<Remote>,
        location: Location,
        allowed: Allowed,
    ) -> Result<(Arc<Self>, Bytes), RemoteError> {
        let endpoint = Endpoint { permits: remote.permits(&location), remote, location, allowed };
        run(async move {
            let (version, has_ranges, head) =
                endpoint.with_retries(HEAD_BYTES, || endpoint.head()).await?;
            let mut hasher = blake3::Hasher::new();
            let validator = version.etag.as_ref().or(version.modified.as_ref());
            let size = version.size.unwrap_or(u64::MAX).to_le_bytes();
            // Neither a URL nor a header value can hold a zero byte.
            for field in [endpoint.location.url().as_str(), validator.map_or("", String::as_str)] {
                hasher.update(field.as_bytes()).update(&[0]);
            }
            let identity = hasher.update(&size).update(&head).finalize();
            let (changed, checked) = (AtomicBool::new(false), Mutex::new(Instant::now()));
            Ok((Arc::new(Self { endpoint, version, has_ranges, identity, changed, checked }), head))
        })
        .await
    }

    /// The file's URL.
    pub fn location(&self) -> &Location {
        &self.endpoint.location
    }

    /// The size in bytes; 0 if a server without ranges did not say.
    pub fn size(&self) -> u64 {
        self.version.size.unwrap_or(0)
    }

    /// Whether the server honours `Range`.
    pub fn has_ranges(&self) -> bool {
        self.has_ranges
    }

    /// A hash that identifies this version of this file, equal on every machine.
    pub fn identity(&self) -> blake3::Hash {
        self.identity
    }

    /// Whether a listing's ETag is this version's.
    pub fn has_etag(&self, listed: &str) -> bool {
        !listed.is_empty() && crate::bucket::bare(self.version.etag.as_deref()) == listed
    }

    /// Whether any request has found the file replaced or gone.
    pub fn has_changed(&self) -> bool {
        self.changed.load(Ordering::Relaxed)
    }

    /// Reads bytes that lie within the file.
    pub async fn read(self: Arc<Self>, range: Range<u64>) -> Result<Bytes, RemoteError> {
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        run(async move {
            let len = range.end - range.start;
            let attempt = || async {
                let mut reply = self.request(&Part::Range(range.clone())).await?;
                match &reply.range {
                    Some(received) if *received == range => reply.bytes(len as usize).await,
                    Some(_) => {
                        Err(RemoteError::Answer("it holds another range than was asked for"))
                    }
                    None => Err(RemoteError::IgnoresRange),
                }
            };
            self.endpoint.with_retries(len, attempt).await
        })
        .await
    }

    /// Revalidates the version, unless that was done within `interval`. A failing server counts as
    /// unchanged, so that cached tiles are still served.
    pub fn check(self: &Arc<Self>, interval: Duration) -> Option<impl Future<Output = ()> + use<>> {
        let mut checked = self.checked.lock();
        if checked.elapsed() < interval {
            return None;
        }
        *checked = Instant::now();
        let object = Arc::clone(self);
        Some(run(async move {
            // A URL that is signed for GET is refused for HEAD, and some servers do not support HEAD.
            let is_signed = object.location().url().query().is_some();
            let knows = |error: &RemoteError| !error.has_status(&[400, 401, 403, 405, 501]);
            if is_signed || object.request(&Part::Headers).await.is_err_and(|error| !knows(&error))
            {
                object.request(&Part::Range(0..1)).await.ok();
            }
        }))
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
        let too_large = move || {
            RemoteError::TooLarge(format!(
                "the remote file must be downloaded, and has over {limit} bytes; see --max-download"
            ))
        };
        if self.size() > limit {
            return Err(too_large());
        } else if self.has_ranges {
            return self.copy(std::slice::from_ref(&(0..self.size())), &Arc::new(to));
        }
        let object = Arc::clone(self);
        block_on(async move {
            let attempt = || async {
                let (mut reply, mut len) = (object.request(&Part::Whole).await?, 0);
                while let Some(piece) = reply.body.try_next().await? {
                    block_in_place(|| to.write_all_at(&piece, len))?;
                    len += piece.len() as u64;
                    if len > limit {
                        return Err(too_large());
                    }
                }
                Ok(to.set_len(len)?)
            };
            object.endpoint.with_retries(object.version.size.unwrap_or(limit), attempt).await
        })
    }

    /// Makes a conditional request. The response's version is checked too, as some servers ignore
    /// `If-Match`.
    async fn request(&self, part: &Part) -> Result<Reply, RemoteError> {
        match self.endpoint.request(part, self.version.strong_etag()).await {
            Ok(reply) if !reply.version.differs_from(&self.version) => {
                *self.checked.lock() = Instant::now();
                Ok(reply)
            }
            Err(error) if !error.has_status(&[404, 410, 412, 416]) => Err(error),
            _ => {
                self.changed.store(true, Ordering::Relaxed);
                Err(RemoteError::Changed)
            }
        }
    }
}
