//! Limits how many remote layers are opened at once, since each takes a thread and its heap.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::{Arc, LazyLock};

use futures_util::future::select;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SetOnce};

/// An open makes up to four requests at once, so this many fill a host's connections.
const OPENS_PER_HOST: usize = 16;
/// Two hosts that are silent still leave room for the others.
const OPENS_IN_ALL: usize = 3 * OPENS_PER_HOST;

static ALL: LazyLock<Arc<Semaphore>> = LazyLock::new(|| Arc::new(Semaphore::new(OPENS_IN_ALL)));
static HOSTS: LazyLock<Mutex<HashMap<Option<String>, Host>>> = LazyLock::new(Mutex::default);

#[derive(Clone)]
struct Host {
    in_order: Arc<Semaphore>,
    /// For the layers that a request waits for, which no queue of other layers may hold up.
    wanted: Arc<Semaphore>,
}

/// Waits until a layer on `host` (`None` is the shared store) may be opened. Dropping the result ends its turn.
pub(super) async fn turn(
    host: Option<String>,
    wanted: &SetOnce<()>,
) -> [Option<OwnedSemaphorePermit>; 2] {
    let permits = || Arc::new(Semaphore::new(OPENS_PER_HOST));
    let new = || Host { in_order: permits(), wanted: permits() };
    let host = HOSTS.lock().entry(host).or_insert_with(new).clone();
    let in_order = pin!(async {
        [host.in_order.acquire_owned().await.ok(), Arc::clone(&ALL).acquire_owned().await.ok()]
    });
    let ahead = pin!(async {
        wanted.wait().await;
        [host.wanted.acquire_owned().await.ok(), None]
    });
    select(ahead, in_order).await.factor_first().0
}
