//! Keeps the catalog in sync with other replicas and with remote files.

use std::sync::{Arc, Weak};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};
use futures_util::future::join_all;
use tokio::sync::oneshot;

use super::live::LiveCatalog;
use crate::Error;
use crate::layer::Layer;
use crate::threads::blocking;

/// The shared store is listed this often, and when a request names an unknown layer.
const INTERVAL: Duration = Duration::from_secs(1);
/// The minimum time between listings, however many requests name unknown layers.
const MIN_PAUSE: Duration = Duration::from_millis(100);
/// How long a request for an unknown layer waits for the listing.
const LISTING_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_WAITING: usize = 4096;

/// Dropping this wakes a request that waits for the next listing.
type Waiter = oneshot::Sender<()>;

#[derive(Debug)]
pub(super) struct CatalogSync(Sender<Waiter>, Receiver<Waiter>);

impl CatalogSync {
    pub(super) fn new() -> Self {
        let (sender, receiver) = crossbeam_channel::bounded(MAX_WAITING);
        Self(sender, receiver)
    }
}

impl LiveCatalog {
    pub(crate) fn start_sync(self: &Arc<Self>) -> Result<(), Error> {
        let (live, waiters) = (Arc::downgrade(self), self.sync.1.clone());
        std::thread::Builder::new()
            .name("catalog-sync".into())
            .spawn(move || sync_loop(&live, &waiters))?;
        Ok(())
    }

    /// Brings a layer that is unknown, broken or remote up to date, and returns it.
    pub(super) async fn revalidated(
        self: &Arc<Self>,
        id: &str,
        current: Option<Arc<Layer>>,
    ) -> Result<Arc<Layer>, Error> {
        if let Some(layer) = current {
            let watches = layer.source.watches();
            join_all(watches.iter().map(|watch| watch.check())).await;
            if !watches.iter().any(|watch| watch.has_changed()) {
                return Ok(Arc::clone(&layer));
            }
        }
        // Another replica may just have created or replaced the layer.
        if self.catalog.may_be_outdated(id) {
            let (waiter, listed) = oneshot::channel();
            self.sync.0.try_send(waiter).ok();
            tokio::time::timeout(LISTING_TIMEOUT, listed).await.ok();
        }
        let openings = self.catalog.reopen_remote(id);
        if !openings.is_empty() {
            join_all(openings.iter().map(|opening| opening.wait())).await;
            let live = Arc::clone(self);
            let install_opened = move || {
                live.install_opened();
                Ok(())
            };
            blocking(install_opened).await?;
        }
        self.catalog.get(id)
    }

    /// Installs finished background opens, warms up the new sources and evicts the old ones.
    fn install_opened(&self) {
        self.catalog.install_opened();
        let changes = self.catalog.take_changes();
        changes.retired.iter().for_each(|source| self.forget(source));
        changes.added.iter().for_each(|source| self.warmup.add(source));
    }
}

fn sync_loop(live: &Weak<LiveCatalog>, waiters: &Receiver<Waiter>) {
    let mut is_failing = false;
    loop {
        std::thread::sleep(MIN_PAUSE);
        let first = waiters.recv_timeout(INTERVAL.saturating_sub(MIN_PAUSE));
        let waiting: Vec<_> = first.into_iter().chain(waiters.try_iter()).collect();
        let Some(live) = live.upgrade() else { return };
        let listed = live.catalog.sync_with_replicas();
        live.install_opened();
        drop(waiting);
        match (&listed, is_failing) {
            (Err(error), false) => tracing::warn!("the layers are served as last seen: {error}"),
            (Ok(()), true) => tracing::info!("the shared store answers again"),
            _ => {}
        }
        is_failing = listed.is_err();
        if !is_failing {
            live.catalog.clean_up();
        }
    }
}
