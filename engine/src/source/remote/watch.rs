//! Detects changes to a layer's remote files, even while all its tiles come from caches.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant, SystemTime};

use futures_util::future::join_all;
use parking_lot::Mutex;
use tilery_postgis::Version;
use tilery_remote::{Bucket, Listed, Listing, Object};
use tokio::sync::oneshot;

use super::file::{Ownership, RemoteFile};
use super::sidecars::SidecarWatch;

/// How long a file, and a prefix's listing or a sidecar's absence, is trusted without revalidation.
const FILE_INTERVAL: Duration = Duration::from_secs(5);
const LISTING_INTERVAL: Duration = Duration::from_secs(30);
/// The request that triggers a check waits this long for it. A later answer benefits later requests.
const CHECK_TIMEOUT: Duration = Duration::from_millis(500);
const CHECKS_AT_ONCE: usize = 16;

/// Watches a layer's remote files. It is empty for a local layer.
#[derive(Debug, Default)]
pub struct Watch {
    files: Vec<(Arc<Object>, Ownership)>,
    /// Looks for the sidecar files that the rasters lacked.
    sidecars: Vec<Arc<SidecarWatch>>,
    /// When the results of a search count as changed.
    expiry: Option<SystemTime>,
    /// For a prefix's mosaic, one listing replaces the checks of each file.
    listings: Vec<Arc<PrefixListing>>,
    /// The version of a database's table that was opened.
    table: Option<Arc<Version>>,
}

/// The files that were under a prefix when its mosaic was opened.
#[derive(Debug)]
pub(crate) struct PrefixListing {
    bucket: Bucket,
    is_wanted: fn(&Listed) -> bool,
    pub(crate) files: Vec<Listed>,
    /// The keys that no request can name.
    pub(crate) skipped: Vec<String>,
    checked: Mutex<Instant>,
    pub(super) changed: Arc<AtomicBool>,
    /// The files that are open, a read of which may find that they have been replaced.
    open: Mutex<Vec<Weak<Object>>>,
}

impl Watch {
    pub(crate) fn of<'a>(files: impl Iterator<Item = &'a RemoteFile>) -> Self {
        let mut watch = Self::default();
        for file in files.flat_map(RemoteFile::with_sidecars) {
            watch.files.push((Arc::clone(&file.object), file.ownership));
            watch.sidecars.extend(file.sidecars.get().cloned());
        }
        watch
    }

    /// Watches nothing but the clock.
    pub(crate) fn until(expiry: SystemTime) -> Self {
        Self { expiry: Some(expiry), ..Self::default() }
    }

    /// Watches files that were downloaded whole.
    pub(crate) fn of_downloads(objects: &[Arc<Object>]) -> Self {
        let files =
            objects.iter().map(|object| (Arc::clone(object), Ownership::External(0))).collect();
        Self { files, ..Self::default() }
    }

    /// Also watches files that were downloaded whole.
    pub(crate) fn and_downloads<'a>(
        mut self,
        objects: impl Iterator<Item = &'a Arc<Object>>,
    ) -> Self {
        self.files.extend(Self::of_downloads(&objects.cloned().collect::<Vec<_>>()).files);
        self
    }

    pub(crate) fn of_table(version: Arc<Version>) -> Self {
        Self { table: Some(version), ..Self::default() }
    }

    pub(crate) fn of_listing(listing: Arc<PrefixListing>) -> Self {
        Self { listings: vec![listing], ..Self::default() }
    }

    /// Also watches what other layers' watches do.
    pub(crate) fn add<'a>(&mut self, others: impl Iterator<Item = &'a Self>) {
        let mut known: HashSet<_> =
            self.files.iter().map(|(object, _)| Arc::as_ptr(object)).collect();
        for other in others {
            let is_new = |(object, _): &&(Arc<Object>, _)| known.insert(Arc::as_ptr(object));
            self.files.extend(other.files.iter().filter(is_new).cloned());
            self.listings.extend_from_slice(&other.listings);
            self.expiry = self.expiry.into_iter().chain(other.expiry).min();
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.expiry.is_none()
            && self.files.is_empty()
            && self.listings.is_empty()
            && self.table.is_none()
    }

    /// The size of the files that are read from local copies.
    pub(crate) fn copied_bytes(&self) -> u64 {
        self.files
            .iter()
            .filter(|(object, _)| object.is_copy())
            .map(|(object, _)| object.size())
            .sum()
    }

    /// The first file, which is no sidecar.
    pub(super) fn main_object(&self) -> Option<&Arc<Object>> {
        Some(&self.files.first()?.0)
    }

    /// The host or bucket of the first file.
    pub(crate) fn origin(&self) -> Option<String> {
        Some(self.main_object()?.location().origin())
    }

    /// Whether an earlier request or check has seen a change. It makes no request itself.
    pub(crate) fn has_changed(&self) -> bool {
        self.files.iter().any(|(object, _)| object.has_changed())
            || self.expiry.is_some_and(|expiry| expiry <= SystemTime::now())
            || self.table.as_ref().is_some_and(|table| table.has_changed())
            || self.sidecars.iter().any(|sidecars| sidecars.has_new_file())
            || self.listings.iter().any(|listing| listing.has_changed())
    }

    /// Revalidates the files or the listing, if their interval has passed.
    pub(crate) async fn check(&self) {
        if let Some(table) = &self.table {
            return table.check().await;
        }
        let (answer, answered) = oneshot::channel::<()>();
        let listings_due = self.listings.iter().filter(|listing| listing.claim_check());
        let listings: Vec<_> = listings_due.cloned().collect();
        let searches_due =
            self.sidecars.iter().filter_map(|sidecars| sidecars.check(LISTING_INTERVAL));
        searches_due.take(CHECKS_AT_ONCE).for_each(tilery_remote::spawn);
        let external = self.files.iter().filter(|(_, ownership)| *ownership != Ownership::Store);
        let checks_due = external.filter_map(|(object, _)| object.check(FILE_INTERVAL));
        let checks: Vec<_> = checks_due.take(CHECKS_AT_ONCE).collect();
        if checks.is_empty() && listings.is_empty() {
            return;
        }
        // The answer comes once every holder has dropped it.
        let answer = Arc::new(answer);
        for listing in listings {
            let answer = Arc::clone(&answer);
            tilery_remote::spawn_blocking(move || {
                listing.compare();
                drop(answer);
            });
        }
        tilery_remote::spawn(async move {
            join_all(checks).await;
            drop(answer);
        });
        tokio::time::timeout(CHECK_TIMEOUT, answered).await.ok();
    }
}

impl PrefixListing {
    /// Lists the prefix. Blocks.
    pub(crate) fn new(
        bucket: Bucket,
        is_wanted: fn(&Listed) -> bool,
    ) -> Result<Self, tilery_remote::RemoteError> {
        let Listing { objects, skipped } = bucket.listing("")?;
        let files = objects.into_iter().filter(is_wanted).collect();
        let (checked, changed) = (Mutex::new(Instant::now()), Arc::default());
        Ok(Self { bucket, is_wanted, files, skipped, checked, changed, open: Mutex::default() })
    }

    /// Has the listing count as changed once a read finds that this file or a sidecar of it has.
    pub(crate) fn watch(&self, file: &RemoteFile) {
        self.open.lock().extend(file.with_sidecars().map(|file| Arc::downgrade(&file.object)));
    }

    fn has_changed(&self) -> bool {
        self.open.lock().retain(|object| {
            let object = object.upgrade();
            if object.as_ref().is_some_and(|object| object.has_changed()) {
                self.changed.store(true, Ordering::Relaxed);
            }
            object.is_some()
        });
        self.changed.load(Ordering::Relaxed)
    }

    fn claim_check(&self) -> bool {
        let mut checked = self.checked.lock();
        let is_due = checked.elapsed() >= LISTING_INTERVAL;
        if is_due {
            *checked = Instant::now();
        }
        is_due
    }

    fn compare(&self) {
        if Self::new(self.bucket.clone(), self.is_wanted).is_ok_and(|now| now.files != self.files) {
            self.changed.store(true, Ordering::Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_layer_made_of_searches_expires_with_the_earliest() {
        let later = Watch::until(SystemTime::now() + std::time::Duration::from_secs(1000));
        let mut watch = Watch::default();
        watch.add([&later].into_iter());
        assert!(!watch.is_empty() && !watch.has_changed());
        watch.add([&Watch::until(SystemTime::UNIX_EPOCH), &later].into_iter());
        assert!(watch.has_changed());
    }
}
