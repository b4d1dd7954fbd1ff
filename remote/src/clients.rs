//! Connections to remote servers, with their timeouts and retries.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use object_store::{BackoffConfig, ObjectStore, RetryConfig};
use parking_lot::Mutex;
use tilery_config::Settings;
use tokio::sync::Semaphore;

use crate::clouds::Clouds;
use crate::{Location, RemoteError, runtime};

/// Reads in flight per host or bucket. The limits are separate, so a slow host delays no other.
const READS_AT_ONCE: usize = 64;
const RETRIES: usize = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
/// A server is silent while a body is sent to it, so the timeout of writes is this many times longer.
const WRITE_TIMEOUT_FACTOR: u32 = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Purpose {
    Reading,
    Writing,
}

type Stores = HashMap<(String, Purpose), Arc<dyn ObjectStore>>;

/// Credentials and pooled connections, which are made on first use.
pub struct Remote {
    clouds: Clouds,
    pub(crate) timeout: Duration,
    reader: OnceLock<Result<reqwest::Client, RemoteError>>,
    writer: OnceLock<Result<reqwest::Client, RemoteError>>,
    stores: Mutex<Stores>,
    permits: Mutex<HashMap<String, Arc<Semaphore>>>,
}

impl Remote {
    /// Takes credentials from the settings and the environment.
    pub fn new(settings: &Settings) -> Result<Arc<Self>, RemoteError> {
        let (reader, writer, stores, permits) = Default::default();
        let timeout = Duration::from_secs(settings.remote_timeout.into());
        Ok(Arc::new(Self {
            clouds: Clouds::new(settings)?,
            timeout,
            reader,
            writer,
            stores,
            permits,
        }))
    }

    fn read_timeout(&self, purpose: Purpose) -> Duration {
        self.timeout * if purpose == Purpose::Writing { WRITE_TIMEOUT_FACTOR } else { 1 }
    }

    /// The retry policy: one more attempt after a timeout, and several after quick failures.
    pub(crate) fn retries(&self, purpose: Purpose) -> RetryConfig {
        RetryConfig {
            backoff: BackoffConfig {
                init_backoff: FIRST_PAUSE,
                max_backoff: FIRST_PAUSE * 20,
                base: 2.0,
            },
            max_retries: RETRIES,
            retry_timeout: self.read_timeout(purpose) * 3 / 2,
        }
    }

    pub(crate) fn client(&self, purpose: Purpose) -> Result<reqwest::Client, RemoteError> {
        let builder = || {
            reqwest::Client::builder()
                .user_agent(concat!("tilery/", env!("CARGO_PKG_VERSION")))
                .redirect(reqwest::redirect::Policy::none())
                .connect_timeout(self.timeout)
                .read_timeout(self.read_timeout(purpose))
        };
        let build = || {
            runtime::start();
            // A machine with no certificates can still use plain HTTP.
            Ok(builder().build().or_else(|_| builder().tls_certs_only([]).build())?)
        };
        let client = if purpose == Purpose::Writing { &self.writer } else { &self.reader };
        client.get_or_init(build).clone()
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
        let store = self.clouds.connect(location, self.client(purpose)?, self.retries(purpose))?;
        stores.insert(key, Arc::clone(&store));
        Ok(store)
    }

    pub(crate) fn permits(&self, location: &Location) -> Arc<Semaphore> {
        let new = || Arc::new(Semaphore::new(READS_AT_ONCE));
        Arc::clone(self.permits.lock().entry(location.origin()).or_insert_with(new))
    }
}

impl std::fmt::Debug for Remote {
    /// Omits the fields, since the stores would print their credentials.
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Remote").finish_non_exhaustive()
    }
}
