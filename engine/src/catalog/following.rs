//! Adds, reopens and removes layers as the folders that they come from change.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::LiveCatalog;
use super::entry::Entry;
use crate::Error;

const TICK: Duration = Duration::from_millis(200);
/// How often the watcher is told which folders are still in use.
const PRUNE_INTERVAL: Duration = Duration::from_mins(1);
/// How long work that has failed, as when the shared store is down, waits to be tried again.
const RETRY_PAUSE: Duration = Duration::from_secs(5);
/// A file of this size may take long to read, so other files do not wait for it.
const LARGE_FILE_BYTES: u64 = 32 << 20;
const MAX_TASKS: usize = 16;

/// Something that must be brought up to date.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Outdated {
    /// A file of a served folder, by its path.
    File(PathBuf),
    /// A layer that is defined by a folder, by its id.
    Layer(String),
}

/// What is outdated, with the folder that reported it.
type Work = BTreeMap<Outdated, PathBuf>;

impl LiveCatalog {
    pub(crate) fn start_following(self: &Arc<Self>) -> Result<(), Error> {
        let live = Arc::downgrade(self);
        std::thread::Builder::new().name("folders".into()).spawn(move || follow(&live))?;
        Ok(())
    }

    /// Turns the watcher's changes into work.
    fn outdated(&self) -> Work {
        let (catalog, mut work) = (&self.catalog, Work::new());
        let changes = catalog.files().watcher.take_changes();
        if changes.is_empty() {
            return work;
        }
        let roots: HashSet<_> = changes.iter().map(|(root, _)| root).collect();
        for (id, entry) in catalog.entries.read().iter() {
            let root = entry.local_path().filter(|path| roots.contains(path));
            work.extend(root.map(|root| (Outdated::Layer(id.clone()), root)));
        }
        for (root, files) in changes.iter().filter(|(root, _)| catalog.arguments.contains(root)) {
            // A file that is named on the command line is served whatever becomes of it.
            let found = files.iter().filter(|file| !catalog.arguments.contains(*file));
            work.extend(found.map(|file| (Outdated::File(file.clone()), root.clone())));
        }
        work
    }

    /// Does the work, and returns it if it must be done again. Blocks.
    fn bring_up_to_date(&self, work: Work) -> Work {
        let mut files = BTreeMap::new();
        for (outdated, root) in &work {
            match outdated {
                Outdated::File(path) => drop(files.insert(path.clone(), root.clone())),
                Outdated::Layer(id) => {
                    self.catalog.refresh_now(id).inspect(|change| self.update_caches(change));
                }
            }
        }
        match self.catalog.update_files(files) {
            Ok(changes) => {
                changes.iter().for_each(|change| self.update_caches(change));
                Work::new()
            }
            Err(error) => {
                tracing::warn!("a folder's changes are not served yet: {error}");
                std::thread::sleep(RETRY_PAUSE);
                work
            }
        }
    }

    fn folders_in_use(&self) -> HashSet<PathBuf> {
        let entries = self.catalog.entries.read();
        let defined = entries.values().filter_map(Entry::local_path);
        defined.chain(self.catalog.arguments.iter().cloned()).collect()
    }
}

/// Splits work into tasks. Small files go together, so that those with equal names get their ids together.
fn tasks_of(work: Work) -> Vec<Work> {
    let is_small = |(outdated, _): &(Outdated, PathBuf)| match outdated {
        Outdated::File(path) => !path.metadata().is_ok_and(|file| file.len() > LARGE_FILE_BYTES),
        Outdated::Layer(_) => false,
    };
    let (small, large): (Work, Work) = work.into_iter().partition(is_small);
    let large = large.into_iter().map(|item| Work::from([item]));
    Some(small).filter(|small| !small.is_empty()).into_iter().chain(large).collect()
}

/// Runs each task on a thread of its own, and never two for one file or layer at once.
fn follow(live: &Weak<LiveCatalog>) {
    let (mut waiting, mut pruned) = (Work::new(), Instant::now());
    let mut running = Vec::<(HashSet<Outdated>, JoinHandle<Work>)>::new();
    loop {
        std::thread::sleep(TICK);
        let Some(live) = live.upgrade() else { return };
        for (_, thread) in running.extract_if(.., |(_, thread)| thread.is_finished()) {
            waiting.extend(thread.join().unwrap_or_default());
        }
        waiting.extend(live.outdated());
        let is_busy = |(outdated, _): &(Outdated, PathBuf)| {
            running.iter().any(|task| task.0.contains(outdated))
        };
        let (busy, free): (Work, Work) =
            std::mem::take(&mut waiting).into_iter().partition(is_busy);
        waiting = busy;
        for task in tasks_of(free) {
            let (live, work) = (Arc::clone(&live), task.clone());
            let thread = std::thread::Builder::new().name("folder-change".into());
            let start = || thread.spawn(move || live.bring_up_to_date(work)).ok();
            match (running.len() < MAX_TASKS).then(start).flatten() {
                Some(thread) => running.push((task.into_keys().collect(), thread)),
                None => waiting.extend(task),
            }
        }
        if pruned.elapsed() >= PRUNE_INTERVAL {
            live.catalog.files().watcher.keep_only(&live.folders_in_use());
            pruned = Instant::now();
        }
    }
}
