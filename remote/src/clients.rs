//! Connections to remote servers, with their timeouts.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use object_store::ObjectStore;
use parking_lot::Mutex;
use tilery_config::Settings;
use tokio::sync::Semaphore;

use crate::clouds::Clouds;
use crate::copy::Copier;
use crate::headers::Headers;
use crate::retry::{Health, RetryPolicy};
use crate::{Location, RemoteError, runtime};

/// Reads in flight per host or bucket. The limits are separate, so a slow host delays no other.
const READS_AT_ONCE: usize = 64;
/// A server is silent while a body is sent to it, so the timeout of writes is this many times longer.
const WRITE_TIMEOUT_FACTOR: u32 = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Purpose {
    Reading,
    Writing,
}

/// The state that all requests to one host or bucket share.
#[derive(Clone)]
struct Origin {
    permits: Arc<Semaphore>,
    health: Arc<Health>,
}

/// Credentials and pooled connections, which are made on first use.
pub struct Remote {
    clouds: Clouds,
    pub(crate) headers: Arc<Headers>,
    pub(crate) copier: Copier,
    timeout: Duration,
    /// How long writes keep trying, and reads too if `has_patient_reads`.
    patience: Duration,
    has_patient_reads: bool,
    /// By URL scheme, since each cloud has its own proxy and certificates.
    clients: Mutex<HashMap<(String, Purpose), reqwest::Client>>,
    stores: Mutex<HashMap<(String, Purpose), Arc<dyn ObjectStore>>>,
    origins: Mutex<HashMap<String, Origin>>,
}

impl Remote {
    /// For a server, whose reads fail soon because tiles wait for them. Takes credentials from the
    /// settings and the environment.
    pub fn new(settings: &Settings) -> Result<Arc<Self>, RemoteError> {
        Self::with_reads(settings, false)
    }

    /// For a command, whose reads keep trying as long as writes do.
    pub fn patient(settings: &Settings) -> Result<Arc<Self>, RemoteError> {
        Self::with_reads(settings, true)
    }

    fn with_reads(settings: &Settings, has_patient_reads: bool) -> Result<Arc<Self>, RemoteError> {
        let (clients, stores, origins) = Default::default();
        Ok(Arc::new(Self {
            clouds: Clouds::new(settings)?,
            headers: Arc::new(Headers::parse(&settings.http_header)?),
            copier: Copier::new(settings.limits),
            timeout: Duration::from_secs(settings.remote_timeout.into()),
            patience: Duration::from_secs(settings.remote_retry.into()),
            has_patient_reads,
            clients,
            stores,
            origins,
        }))
    }

    pub(crate) fn retries(&self, location: &Location, purpose: Purpose) -> RetryPolicy {
        let is_patient = purpose == Purpose::Writing || self.has_patient_reads;
        let cloud_timeout = location.is_in_bucket().then(|| self.clouds.read_timeout(location));
        RetryPolicy {
            timeout: cloud_timeout.flatten().unwrap_or(self.timeout),
            patience: if is_patient { self.patience } else { Duration::ZERO },
            health: self.origin(location).health,
        }
    }

    pub(crate) fn client(
        &self,
        location: &Location,
        purpose: Purpose,
    ) -> Result<reqwest::Client, RemoteError> {
        let scheme = if location.is_in_bucket() { location.url().scheme() } else { "http" };
        let (mut clients, key) = (self.clients.lock(), (scheme.to_owned(), purpose));
        if let Some(client) = clients.get(&key) {
            return Ok(client.clone());
        }
        let factor = if purpose == Purpose::Writing { WRITE_TIMEOUT_FACTOR } else { 1 };
        let builder = || {
            let builder = reqwest::Client::builder()
                .user_agent(concat!("tilery/", env!("CARGO_PKG_VERSION")))
                .redirect(reqwest::redirect::Policy::none())
                .connect_timeout(self.timeout)
                .read_timeout(self.retries(location, purpose).timeout * factor);
            if location.is_in_bucket() {
                self.clouds.configure(location, builder)
            } else {
                Ok(builder)
            }
        };
        runtime::start();
        let client = match builder()?.build() {
            Ok(client) => client,
            // A machine with no certificates can still use plain HTTP.
            Err(_) => builder()?.tls_certs_only([]).build()?,
        };
        clients.insert(key, client.clone());
        Ok(client)
    }

    pub(crate) fn store(
        &self,
        location: &Location,
        purpose: Purpose,
    ) -> Result<Arc<dyn ObjectStore>, RemoteError> {
        let (mut stores, key) = (self.stores.lock(), (location.origin(), purpose));
        if let Some(store) = stores.get(&key) {
            return Ok(Arc::clone(store));
        }
        let (client, retries) = (self.client(location, purpose)?, self.retries(location, purpose));
        let store = self.clouds.connect(location, (client, Arc::clone(&self.headers)), retries)?;
        stores.insert(key, Arc::clone(&store));
        Ok(store)
    }

    pub(crate) fn permits(&self, location: &Location) -> Arc<Semaphore> {
        self.origin(location).permits
    }

    fn origin(&self, location: &Location) -> Origin {
        let new = |origin: &String| Origin {
            permits: Arc::new(Semaphore::new(READS_AT_ONCE)),
            health: Arc::new(Health::new(origin.clone())),
        };
        self.origins.lock().entry(location.origin()).or_insert_with_key(new).clone()
    }
}

impl std::fmt::Debug for Remote {
    /// Omits the fields, since the stores would print their credentials.
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Remote").finish_non_exhaustive()
    }
}
