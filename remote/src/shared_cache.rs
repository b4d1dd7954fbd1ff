//! The tile cache in Valkey or Redis. Any failure counts as a miss, and delays a tile only briefly.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::RwLock;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, RedisError};
use tilery_config::without_secrets;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use crate::{RemoteError, block_on, runtime, spawn};

/// Keys include the version, since another release may render other pixels.
const KEY_PREFIX: &str = concat!("tilery:", env!("CARGO_PKG_VERSION"), ":");
/// How long a tile waits for the cache.
const READ_TIMEOUT: Duration = Duration::from_millis(100);
/// After this many timeouts in a row, the cache is bypassed until it answers quickly again.
const MAX_LATE: u32 = 3;
/// The timeout for connecting and for writing, which no tile waits on.
const BACKGROUND_TIMEOUT: Duration = Duration::from_secs(2);
const RECONNECT_PAUSE: Duration = Duration::from_secs(1);
const MAX_ENTRY: usize = 4 << 20;
/// Writes beyond this many unanswered bytes are dropped.
const MAX_UNSENT: usize = 32 << 20;
const CHECKSUM_BYTES: usize = 16;

/// The cache that replicas share.
pub struct SharedCache {
    client: Client,
    /// The server's URL, without its password.
    address: String,
    seconds: u32,
    connection: RwLock<Option<MultiplexedConnection>>,
    late: AtomicU32,
    unsent: Arc<Semaphore>,
}

impl SharedCache {
    /// Connects, or keeps trying in the background. Entries expire after `seconds`.
    pub fn open(url: &str, seconds: u32) -> Result<Arc<Self>, RemoteError> {
        runtime::start();
        let client = Client::open(url).map_err(|_| {
            RemoteError::Invalid(
                "--shared-cache must be redis://[USER:PASSWORD@]HOST[:PORT][/DATABASE], or rediss:// \
                 for TLS, with the password percent-encoded"
                    .into(),
            )
        })?;
        let cache = Arc::new(Self {
            client,
            address: without_secrets(url),
            seconds,
            connection: RwLock::default(),
            late: AtomicU32::new(0),
            unsent: Arc::new(Semaphore::new(MAX_UNSENT)),
        });
        let first = Arc::clone(&cache);
        if let Err(cause) = block_on(async move { first.connect().await }) {
            cache.warn(&cause);
        }
        spawn(Self::reconnect(Arc::downgrade(&cache)));
        Ok(cache)
    }

    /// The entry, if the cache returns it in time and with a valid checksum.
    pub async fn get(self: &Arc<Self>, key: u128) -> Option<Bytes> {
        let (mut connection, cache) = (self.connection.read().clone()?, Arc::clone(self));
        let get = async move {
            let mut command = redis::cmd("GET");
            let asking = command.arg(name(key)).query_async::<Option<Vec<u8>>>(&mut connection);
            let Ok(answer) = timeout(READ_TIMEOUT, asking).await else {
                if cache.late.fetch_add(1, Ordering::Relaxed) + 1 >= MAX_LATE {
                    cache.disconnect("it answers too slowly");
                }
                return None;
            };
            cache.late.store(0, Ordering::Relaxed);
            answer.inspect_err(|error| cache.failed(error)).ok()?
        };
        let entry = Bytes::from(runtime::run(get).await?);
        let (sum, value) = entry.split_at_checked(CHECKSUM_BYTES)?;
        (sum == checksum(key, value)).then(|| entry.slice(CHECKSUM_BYTES..))
    }

    /// Stores the parts as one entry, in the background. It is dropped if the cache cannot take it.
    pub fn set(self: &Arc<Self>, key: u128, parts: &[&[u8]]) {
        let len = parts.iter().map(|part| part.len()).sum::<usize>();
        let connection = self.connection.read().clone().filter(|_| len <= MAX_ENTRY);
        let Some(mut connection) = connection else { return };
        let Ok(room) = Arc::clone(&self.unsent).try_acquire_many_owned(len as u32) else { return };
        let (cache, value) = (Arc::clone(self), parts.concat());
        spawn(async move {
            let mut command = redis::cmd("SET");
            let entry = [&checksum(key, &value)[..], &value].concat();
            command.arg(name(key)).arg(entry).arg("EX").arg(cache.seconds);
            match timeout(BACKGROUND_TIMEOUT, command.exec_async(&mut connection)).await {
                Ok(Ok(())) => {}
                Ok(Err(error)) => cache.failed(&error),
                Err(_) => cache.disconnect("it answers too slowly"),
            }
            drop(room);
        });
    }

    async fn connect(&self) -> Result<(), String> {
        let config =
            AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        let connecting = self.client.get_multiplexed_async_connection_with_config(&config);
        let connected =
            timeout(BACKGROUND_TIMEOUT, connecting).await.map_err(|_| "it does not answer")?;
        let mut connection = connected.map_err(|error| describe(&error))?;
        let answer = timeout(READ_TIMEOUT, redis::cmd("PING").exec_async(&mut connection)).await;
        answer.map_err(|_| "it answers too slowly")?.map_err(|error| describe(&error))?;
        self.late.store(0, Ordering::Relaxed);
        *self.connection.write() = Some(connection);
        tracing::info!(address = self.address, "using the shared cache");
        Ok(())
    }

    async fn reconnect(cache: Weak<Self>) {
        loop {
            sleep(RECONNECT_PAUSE).await;
            let Some(cache) = cache.upgrade() else { return };
            if cache.connection.read().is_none() {
                cache.connect().await.ok();
            }
        }
    }

    /// Disconnects after an error, such as a failover, unless it is about one key's type or a full cache.
    fn failed(&self, error: &RedisError) {
        if !matches!(error.code(), Some("WRONGTYPE" | "OOM")) {
            self.disconnect(&describe(error));
        }
    }

    fn disconnect(&self, cause: &str) {
        if self.connection.write().take().is_some() {
            self.warn(cause);
        }
    }

    fn warn(&self, cause: &str) {
        tracing::warn!(
            address = self.address,
            "tiles are served without the shared cache: {cause}"
        );
    }
}

impl std::fmt::Debug for SharedCache {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter
            .debug_struct("SharedCache")
            .field("address", &self.address)
            .finish_non_exhaustive()
    }
}

fn name(key: u128) -> String {
    format!("{KEY_PREFIX}{key:032x}")
}

/// The checksum covers the key, so a valid entry under another key is refused too.
fn checksum(key: u128, value: &[u8]) -> [u8; CHECKSUM_BYTES] {
    let hash = blake3::Hasher::new().update(&key.to_le_bytes()).update(value).finalize();
    std::array::from_fn(|index| hash.as_bytes()[index])
}

/// Describes an error without the server's message, which may quote the command and so the password.
fn describe(error: &RedisError) -> String {
    match error.code() {
        _ if error.is_io_error() => error.to_string(),
        Some(code) => format!("it answered {code}"),
        None => error.category().into(),
    }
}
