//! Keeps a redirect's target until it fails, so that a read takes one request.

use parking_lot::Mutex;

use crate::http::Hops;
use crate::object::HEAD_BYTES;
use crate::reply::{Part, Reply};
use crate::{Location, Object, RemoteError};

/// Where a file's address leads.
#[derive(Debug)]
pub(crate) struct Target {
    /// The redirects that were last followed, each of which `--allow` allows. `None` if there were
    /// none, or if they have failed since.
    hops: Mutex<Option<Hops>>,
    /// The last address, without its query, that is known to hold this version.
    verified: Mutex<String>,
    /// Held while failed redirects are followed again, so that concurrent reads do that once.
    resolving: tokio::sync::Mutex<()>,
}

impl Target {
    pub(crate) fn new(location: &Location, hops: Option<Hops>) -> Self {
        let verified = Mutex::new(address(location, hops.as_ref()));
        Self { hops: Mutex::new(hops), verified, resolving: tokio::sync::Mutex::default() }
    }

    pub(crate) fn hops(&self) -> Option<Hops> {
        self.hops.lock().clone()
    }
}

fn address(location: &Location, hops: Option<&Hops>) -> String {
    hops.and_then(|hops| hops.last()).unwrap_or(location).to_string()
}

impl Object {
    /// Requests part of this version, from the kept target if there is one.
    pub(crate) async fn request(&self, part: &Part) -> Result<Reply, RemoteError> {
        let Some(kept) = self.target.hops() else { return self.resolve(part).await };
        if let Some(outcome) = self.request_at(&kept, part).await {
            return outcome;
        }
        let turn = self.target.resolving.lock().await;
        let renewed = self.target.hops();
        if renewed.as_ref() != Some(&kept) {
            drop(turn);
            if let Some(renewed) = renewed
                && let Some(outcome) = self.request_at(&renewed, part).await
            {
                return outcome;
            }
        }
        self.resolve(part).await
    }

    /// `None` if the target no longer gives this version, as when its signature has expired.
    async fn request_at(&self, hops: &Hops, part: &Part) -> Option<Result<Reply, RemoteError>> {
        match self.endpoint.request_at(hops.clone(), part, self.version.strong_etag()).await {
            // A page that asks to sign in may have no validator to differ in.
            Ok(reply) if reply.range.is_none() && reply.version.size != self.version.size => None,
            Ok(reply) => (!reply.version.differs_from(&self.version)).then_some(Ok(reply)),
            // The retry, after its pause, starts from the file's own address.
            Err(error) if error.is_transient() => {
                *self.target.hops.lock() = None;
                Some(Err(error))
            }
            Err(_) => None,
        }
    }

    /// Makes a conditional request to the file's own address. The response's version is checked
    /// too, as some servers ignore `If-Match`.
    async fn resolve(&self, part: &Part) -> Result<Reply, RemoteError> {
        let error = match self.endpoint.request(part, self.version.strong_etag()).await {
            Ok(reply) if !reply.version.differs_from(&self.version) => {
                let redirects = reply.redirects.clone();
                if self.retarget(redirects).await {
                    self.schedule.lock().restart();
                    return Ok(reply);
                }
                self.mark_changed()
            }
            Err(error) if !error.has_status(&[404, 410, 412, 416]) => error,
            _ => self.mark_changed(),
        };
        *self.target.hops.lock() = None;
        Err(error)
    }

    /// Keeps the redirects of a reply that has this version's validators, and returns whether they
    /// lead to the same file. An ETag holds only for its own address: nginx gives the same one to
    /// all files of one size and age. So at a new address the first bytes are compared.
    pub(crate) async fn retarget(&self, redirects: Option<Hops>) -> bool {
        let location = &self.endpoint.location;
        let address = address(location, redirects.as_ref());
        if *self.target.verified.lock() != address {
            let (len, hash) = self.head_digest;
            let hops = redirects.clone().unwrap_or_else(|| vec![location.clone()]);
            let head = async {
                let part = Part::Range(0..HEAD_BYTES);
                self.endpoint.request_at(hops, &part, None).await?.bytes(0..len).await
            };
            match head.await {
                Ok(head) if blake3::hash(&head) != hash => return false,
                Ok(_) => *self.target.verified.lock() = address,
                // An address that works only once is not worth keeping.
                Err(_) => return true,
            }
        }
        *self.target.hops.lock() = redirects;
        true
    }
}
