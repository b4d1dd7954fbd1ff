//! Follows local folders: which files they hold, and which of those are still being written.
//!
//! The kernel's events say which paths to look at, so a change costs a look at that path alone. A
//! folder that gives no events is compared with the disk at intervals.

mod events;
mod listing;
mod tree;
mod writers;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::{Mutex, RwLock};

use self::events::{Events, Hint};
pub(crate) use self::listing::{FolderListing, describe_contents};
use self::tree::Tree;
use crate::Error;

/// The folders that are followed, by their absolute paths.
type Roots = RwLock<HashMap<PathBuf, Arc<WatchedFolder>>>;

/// Follows the folders that a server's layers come from. A command's follows none.
#[derive(Debug)]
pub(crate) struct FolderWatcher {
    roots: Arc<Roots>,
    events: Arc<Events>,
    /// The data folder, which may lie within a folder that is followed.
    store: PathBuf,
}

/// A folder that is followed, with its subfolders.
#[derive(Debug)]
struct WatchedFolder {
    tree: Mutex<Tree>,
    /// The paths that events have named, until the tree takes them.
    inbox: Mutex<HashMap<PathBuf, Hint>>,
    /// The tree's version, which a request can read while a slow scan holds the tree.
    version: AtomicU64,
}

impl WatchedFolder {
    /// Brings the tree up to date with the events so far, and lets `work` use it. Blocks.
    fn with_tree<T>(&self, work: impl FnOnce(&mut Tree) -> T) -> T {
        let mut tree = self.tree.lock();
        let hints = std::mem::take(&mut *self.inbox.lock());
        tree.catch_up(hints);
        let result = work(&mut tree);
        self.version.store(tree.version(), Ordering::Relaxed);
        result
    }
}

impl FolderWatcher {
    pub(crate) fn new(store: &Path) -> Self {
        let roots = Arc::default();
        let store = store.canonicalize().unwrap_or_else(|_| store.to_owned());
        Self { events: Arc::new(Events::new(Arc::downgrade(&roots))), roots, store }
    }

    fn get(&self, folder: &Path) -> Option<Arc<WatchedFolder>> {
        self.roots.read().get(folder).cloned()
    }

    /// Starts following a folder, given by its absolute path, unless it is followed already.
    pub(crate) fn follow(&self, folder: &Path) {
        self.roots.write().entry(folder.to_owned()).or_insert_with(|| {
            let tree = Tree::new(folder.to_owned(), self.store.clone(), Arc::clone(&self.events));
            let (inbox, version) = Default::default();
            Arc::new(WatchedFolder { tree: Mutex::new(tree), inbox, version })
        });
    }

    /// Compares a followed folder with the disk, and takes its closed files at once. A new
    /// definition must show the files that were written just before it. Blocks.
    pub(crate) fn look_again(&self, folder: &Path) {
        self.get(folder).inspect(|watched| watched.with_tree(Tree::look_again));
    }

    /// Stops following the folders that are not in `wanted`.
    pub(crate) fn keep_only(&self, wanted: &HashSet<PathBuf>) {
        let dropped: Vec<_> =
            self.roots.write().extract_if(|root, _| !wanted.contains(root)).collect();
        for (_, watched) in dropped {
            let folders = watched.tree.lock().folders();
            let unused = folders.iter().filter(|folder| self.above(folder).is_empty());
            unused.for_each(|folder| self.events.unwatch(folder));
        }
    }

    /// The followed folders that hold a path.
    fn above(&self, path: &Path) -> Vec<Arc<WatchedFolder>> {
        let roots = self.roots.read();
        path.ancestors().filter_map(|folder| roots.get(folder).cloned()).collect()
    }

    /// Each folder that has changed since the last call, with the data files that have been finished,
    /// removed or opened for writing, or whose sidecars have. Call it several times a second. Blocks.
    pub(crate) fn take_changes(&self) -> Vec<(PathBuf, Vec<PathBuf>)> {
        let roots: Vec<_> =
            self.roots.read().iter().map(|(root, tree)| (root.clone(), Arc::clone(tree))).collect();
        let changes = roots.into_iter().map(|(root, watched)| {
            let changed = watched.with_tree(Tree::take_changes);
            (root, changed)
        });
        changes.filter(|(_, changed)| !changed.is_empty()).collect()
    }

    /// Whether a file is among the finished ones of a followed folder.
    pub(crate) fn is_listed(&self, file: &Path) -> bool {
        self.above(file).iter().any(|watched| watched.with_tree(|tree| tree.is_listed(file)))
    }

    /// Whether a file in a followed folder, or a sidecar of it, is changing.
    pub(crate) fn is_changing(&self, file: &Path) -> bool {
        self.above(file).iter().any(|watched| watched.with_tree(|tree| tree.is_changing(file)))
    }

    /// Refuses a file in a followed folder while it is being written. [`Self::take_changes`] reports
    /// it once it is finished. Call this after reading the file's header, to cover that time too.
    pub(crate) fn check_finished(&self, file: &Path) -> Result<(), Error> {
        let above = self.above(file);
        // A writer that began before its folder was followed has caused no event.
        let has_writer = !above.is_empty() && writers::is_being_written(file, None);
        if has_writer {
            above.iter().for_each(|watched| watched.with_tree(|tree| tree.hold_back(file)));
        }
        if has_writer || self.is_changing(file) {
            return Err(Error::Unusable("it is still being written".into()));
        }
        Ok(())
    }
}
