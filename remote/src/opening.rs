//! The first request for a file, which decides whether it is read by ranges or from a local copy.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

use crate::encoding::{Encoding, decode_start};
use crate::object::{Endpoint, HEAD_BYTES};
use crate::reply::{Part, Reply};
use crate::runtime::run;
use crate::{Allowed, Location, Object, Remote, RemoteError};

/// An object and its first bytes.
pub type Head = (Arc<Object>, Bytes);

/// A reply whose first bytes have been looked at.
struct Start {
    reply: Reply,
    /// The first bytes of the file. If it is encoded, there may be few or none.
    head: Bytes,
    /// The encodings that the body really has.
    encodings: Vec<Encoding>,
}

/// Two addresses beside a file, whose answers tell what a server's crash on that file means.
#[derive(Debug)]
pub struct Neighbours {
    /// A file that exists.
    pub present: Location,
    /// A file of the same kind that does not.
    pub absent: Location,
}

impl Object {
    /// Opens a file, usually with one request. Redirects must stay within `allowed`. A file that
    /// arrives whole or encoded is read to its end, and kept.
    pub async fn open(
        remote: Arc<Remote>,
        location: Location,
        allowed: Allowed,
    ) -> Result<Head, RemoteError> {
        Endpoint::new(remote, location, allowed).open(Part::Range(0..HEAD_BYTES)).await
    }

    /// Opens the file again, and keeps a copy of it from one response. This is for a file that is
    /// made anew for each request, so that its ranges do not fit together.
    pub async fn reopen_whole(self: Arc<Self>) -> Result<Head, RemoteError> {
        self.endpoint.clone().open(Part::Whole).await
    }

    /// Opens a file that may not exist. For a missing one, servers send all sorts of errors,
    /// redirects and pages, so `is_plausible` must accept the file's first bytes. Without
    /// `neighbours`, a server's crash is always an error.
    pub async fn open_if_present(
        remote: Arc<Remote>,
        location: Location,
        allowed: Allowed,
        neighbours: Option<Neighbours>,
        is_plausible: impl Fn(&[u8]) -> bool + Send + Sync + 'static,
    ) -> Result<Option<Head>, RemoteError> {
        let neighbours = neighbours.filter(|_| !location.is_in_bucket());
        let endpoint = Endpoint::new(remote, location, allowed);
        run(async move {
            let probe = || endpoint.probe(neighbours.as_ref());
            let start = match endpoint.with_retries(HEAD_BYTES, probe).await {
                Ok(start) => start,
                // A server that is busy or silent has not said whether the file exists, and nor has
                // one that was not asked, for want of credentials.
                Err(error) if error.is_transient() || matches!(error, RemoteError::Invalid(_)) => {
                    return Err(error);
                }
                Err(error) => {
                    tracing::debug!(file = %endpoint.location, "taken to be absent: {error}");
                    return Ok(None);
                }
            };
            if !start.head.is_empty() && !is_plausible(&start.head) {
                return Ok(None);
            }
            Ok(Some(endpoint.finish(start).await?).filter(|(_, head)| is_plausible(head)))
        })
        .await
    }
}

impl Endpoint {
    async fn open(self, part: Part) -> Result<Head, RemoteError> {
        run(async move {
            let start = self.with_retries(HEAD_BYTES, || self.start(&part)).await?;
            self.finish(start).await
        })
        .await
    }

    async fn start(&self, part: &Part) -> Result<Start, RemoteError> {
        let mut reply = match self.request(part, None).await {
            // An empty file has no range.
            Err(error) if error.has_status(&[416]) => self.request(&Part::Whole, None).await?,
            reply => reply?,
        };
        let head = reply.peek(HEAD_BYTES as usize).await?;
        let labels = &reply.version.encodings;
        let decoded = (!labels.is_empty()).then(|| decode_start(labels, &head, HEAD_BYTES));
        match (decoded.flatten(), &reply.range) {
            (_, Some(range)) if range.start != 0 => Err(RemoteError::another_range()),
            (Some(head), _) => Ok(Start { encodings: labels.clone(), head: head.into(), reply }),
            (None, Some(range)) if (head.len() as u64) < range.end.min(HEAD_BYTES) => {
                Err(RemoteError::cut_short())
            }
            (None, _) => Ok(Start { reply, head, encodings: Vec::new() }),
        }
    }

    /// Like [`Self::start`], but allows for the servers that crash on every missing file. A crash
    /// means that the file is missing only if the server does the same for the absent neighbour,
    /// and meanwhile sends the present one. Any other crash is a transient error.
    async fn probe(&self, neighbours: Option<&Neighbours>) -> Result<Start, RemoteError> {
        let is_crash = |error: &RemoteError| {
            matches!(error, RemoteError::Connection(_)) || error.has_status(&[500])
        };
        let (head, byte) = (Part::Range(0..HEAD_BYTES), Part::Range(0..1));
        let (crash, neighbours) = match (self.start(&head).await, neighbours) {
            (Err(error), Some(neighbours)) if is_crash(&error) => (error, neighbours),
            (start, _) => return start,
        };
        let ask = |location: &Location| self.request_at(vec![location.clone()], &byte, None);
        let crashes_on_missing = ask(&neighbours.absent).await.is_err_and(|error| is_crash(&error));
        if !crashes_on_missing || ask(&neighbours.present).await.is_err() {
            return Err(crash);
        }
        match self.start(&head).await {
            Err(error) if is_crash(&error) => {
                Err(RemoteError::Answer("it fails for this file as for a missing one"))
            }
            start => start,
        }
    }

    async fn finish(self, start: Start) -> Result<Head, RemoteError> {
        let Start { reply, encodings, .. } = &start;
        if reply.range.is_some() && reply.version.size.is_some() && encodings.is_empty() {
            return Ok((Object::new(self, start.reply, &start.head, None), start.head));
        }
        let copier = &self.remote.copier;
        let len = reply.version.size.unwrap_or(u64::MAX).min(copier.max_bytes());
        // A range of an encoded file is of use only if it is all of the file.
        let is_whole =
            reply.range.as_ref().is_none_or(|range| Some(range.end) == reply.version.size);
        let in_hand = Mutex::new(is_whole.then_some(start));
        let attempt = || async {
            let start = in_hand.lock().take();
            let mut start = match start {
                Some(start) => start,
                None => self.start(&Part::Whole).await?,
            };
            let reply = &mut start.reply;
            if reply.range.as_ref().is_some_and(|range| Some(range.end) != reply.version.size) {
                return Err(RemoteError::another_range());
            }
            let (copy, head) = copier.save(reply, &start.encodings).await?;
            Ok((start.reply, copy, head))
        };
        let (reply, copy, head) = self.with_retries(len, attempt).await?;
        Ok((Object::new(self, reply, &head, Some(copy)), head))
    }
}
