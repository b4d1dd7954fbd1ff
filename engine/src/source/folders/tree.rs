//! The files of one followed folder: those that are finished, and those that are changing.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::io;
use std::ops::Bound;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tilery_cubes::Cube;

use super::events::{Events, Hint};
use super::listing::{FileStamp, is_companion_name, stamped, stem_path};
use super::writers::{is_being_written, is_local, store_age};
use crate::source::data_folder::{DEMO, DERIVED};
use crate::source::discovery::{has_extension, is_data_name, walk};

/// A file is finished once it is closed and has not changed for this long.
const QUIET: Duration = Duration::from_secs(1);
/// The same where no event tells that a file is closed, and for a Zarr store, which is many files.
const LONG_QUIET: Duration = Duration::from_millis(2500);
/// How long a new Shapefile waits for its `.dbf`, without which it has no fields.
const DBF_TIMEOUT: Duration = Duration::from_mins(1);
/// Whatever gives no events is compared with the disk this often, but for at most 1/N of the time.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
const POLL_SHARE: u32 = 5;
/// Events miss a few changes, such as a new mount, so every folder is compared this often.
const SWEEP_INTERVAL: Duration = Duration::from_mins(5);
/// Bounds the search for a file's sidecars, where thousands of files share a stem, as GRIB's do.
const MAX_RELATIVES: usize = 64;
/// The data folder's own subfolders, for when that is the folder that is followed.
const OF_THE_STORE: [&str; 7] = [DERIVED, DEMO, "layers", "styles", "sources", "jobs", "set-aside"];

/// A file that differs from what is listed.
#[derive(Clone, Copy, Debug)]
struct Changing {
    /// The file as it was last seen. `None` if it is gone.
    stamp: Option<FileStamp>,
    /// When that was first seen.
    since: Instant,
    /// Whether events have said that a writer has it open.
    is_open: Option<bool>,
}

#[derive(Debug)]
pub(super) struct Tree {
    root: PathBuf,
    store: PathBuf,
    events: Arc<Events>,
    /// The root's device and inode, which change if it is replaced or its link is repointed.
    identity: Option<(u64, u64)>,
    /// Why the root cannot be listed.
    failure: Option<(io::ErrorKind, String)>,
    /// Each folder, with its path after following links. Only one path to each is taken.
    folders: BTreeMap<PathBuf, PathBuf>,
    real_folders: HashSet<PathBuf>,
    finished: BTreeMap<PathBuf, FileStamp>,
    changing: BTreeMap<PathBuf, Changing>,
    /// Files that can be written under another path, which gives no event here.
    linked: BTreeSet<PathBuf>,
    /// Data files that have changed, until [`Self::take_changes`].
    changed: BTreeSet<PathBuf>,
    lacks_events: bool,
    /// When the next poll and the next sweep are due. `None` before the first scan.
    due: Option<(Instant, Instant)>,
    version: u64,
    /// How many listed files have turned out to have a writer.
    held_back: u64,
}

/// The keys of a map that are `top` or lie below it.
fn below<V>(map: &BTreeMap<PathBuf, V>, top: &Path) -> Vec<PathBuf> {
    let rest = map.range::<Path, _>((Bound::Included(top), Bound::Unbounded));
    rest.map(|(path, _)| path).take_while(|path| path.starts_with(top)).cloned().collect()
}

/// The keys of a map that are `stem` with some extension.
fn relatives<'a, V>(map: &'a BTreeMap<PathBuf, V>, stem: &Path) -> Vec<&'a PathBuf> {
    let mut start = stem.as_os_str().to_owned();
    start.push(".");
    let rest = map.range::<Path, _>((Bound::Included(Path::new(&start)), Bound::Unbounded));
    let is_relative =
        |path: &&PathBuf| path.as_os_str().as_encoded_bytes().starts_with(start.as_encoded_bytes());
    rest.map(|(path, _)| path).take_while(is_relative).take(MAX_RELATIVES).collect()
}

fn is_followed_name(path: &Path) -> bool {
    is_data_name(path) || is_companion_name(path)
}

fn identity_of(folder: &Path) -> Option<(u64, u64)> {
    folder.metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()))
}

impl Tree {
    pub(super) fn new(root: PathBuf, store: PathBuf, events: Arc<Events>) -> Self {
        let (folders, real_folders, finished, changing, linked, changed) = Default::default();
        Self {
            root,
            store,
            events,
            identity: None,
            failure: None,
            folders,
            real_folders,
            finished,
            changing,
            linked,
            changed,
            lacks_events: false,
            due: None,
            version: 0,
            held_back: 0,
        }
    }

    /// Rises whenever the listing may have changed.
    pub(super) fn version(&self) -> u64 {
        self.version
    }

    pub(super) fn held_back(&self) -> u64 {
        self.held_back
    }

    pub(super) fn folders(&self) -> Vec<PathBuf> {
        self.folders.keys().cloned().collect()
    }

    /// The finished files that are wanted, in order. A sidecar that is changing is listed as it was,
    /// so that its raster stays.
    pub(super) fn list(
        &self,
        is_wanted: fn(&Path) -> bool,
    ) -> io::Result<Vec<(PathBuf, FileStamp)>> {
        if let Some((kind, cause)) = &self.failure {
            return Err(io::Error::new(*kind, cause.clone()));
        }
        let wants_stores = is_wanted(Path::new("any.zarr"));
        let listed = self.finished.iter().filter(|(path, stamp)| {
            (if stamp.is_store { wants_stores } else { is_wanted(path) })
                && (!self.changing.contains_key(*path) || is_companion_name(path))
        });
        Ok(listed.map(|(path, stamp)| (path.clone(), *stamp)).collect())
    }

    pub(super) fn is_listed(&self, file: &Path) -> bool {
        self.finished.contains_key(file)
    }

    pub(super) fn is_changing(&self, file: &Path) -> bool {
        self.changing.contains_key(file) || self.has_changing_sidecar(file)
    }

    fn has_changing_sidecar(&self, file: &Path) -> bool {
        relatives(&self.changing, &stem_path(file)).into_iter().any(|path| is_companion_name(path))
    }

    /// Takes a file off the listing until its writer has closed it.
    pub(super) fn hold_back(&mut self, file: &Path) {
        let (stamp, since) = (FileStamp::of(file), Instant::now());
        self.changing.entry(file.into()).or_insert(Changing { stamp, since, is_open: None });
        self.held_back += 1;
    }

    /// Looks at the paths that events have named. The first call lists the folder.
    pub(super) fn catch_up(&mut self, hints: HashMap<PathBuf, Hint>) {
        if self.due.is_none() {
            self.scan_root(true);
            // Asking each file for a writer would open them all, so that waits until one is read.
            let found = std::mem::take(&mut self.changing).into_iter();
            self.finished = found.filter_map(|(path, file)| Some((path, file.stamp?))).collect();
        }
        for (path, hint) in hints {
            self.look_at(&path, hint);
        }
    }

    pub(super) fn look_again(&mut self) {
        self.scan_root(self.failure.is_some() || self.identity != identity_of(&self.root));
        self.settle(Duration::ZERO);
    }

    /// Polls what is due, and returns the data files that have changed since the last call.
    pub(super) fn take_changes(&mut self) -> Vec<PathBuf> {
        let now = Instant::now();
        if let Some((poll, sweep)) = self.due.filter(|(poll, _)| *poll <= now) {
            let is_replaced = self.identity != identity_of(&self.root);
            if is_replaced || self.lacks_events || self.failure.is_some() || sweep <= now {
                self.scan_root(is_replaced || self.failure.is_some());
            } else {
                for (path, stamp) in stamped(self.linked.iter().cloned().collect()) {
                    self.note(&path, stamp, None);
                }
                let pause = POLL_INTERVAL.max(now.elapsed() * POLL_SHARE);
                self.due = Some((poll.max(now) + pause, sweep));
            }
        }
        self.settle(if self.lacks_events { LONG_QUIET } else { QUIET });
        std::mem::take(&mut self.changed).into_iter().collect()
    }

    fn scan_root(&mut self, renews_watches: bool) {
        let (root, started) = (self.root.clone(), Instant::now());
        self.identity = identity_of(&root);
        self.scan(&root, renews_watches);
        let pause = POLL_INTERVAL.max(started.elapsed() * POLL_SHARE);
        self.due = Some((started + pause, started + pause.max(SWEEP_INTERVAL)));
    }

    fn look_at(&mut self, path: &Path, hint: Hint) {
        let (name, parent) = (path.file_name().unwrap_or_default(), path.parent().unwrap_or(path));
        let is_replaced = hint.is_new || hint.was_renamed;
        if path == self.root {
            if is_replaced {
                self.scan_root(true);
            }
        } else if Cube::is_zarr_marker(name) {
            // The folder has become a Zarr store, or is one no longer.
            let is_store = self.finished.contains_key(parent) || self.changing.contains_key(parent);
            if is_store || self.folders.contains_key(parent) {
                self.scan(parent, true);
            }
        } else if name.as_encoded_bytes().starts_with(b".") || !self.folders.contains_key(parent) {
            // The path is hidden, or lies in a Zarr store or in a folder that is left out.
        } else if self.folders.contains_key(path) || path.is_dir() {
            // A folder that was left out may have become readable.
            if is_replaced || !self.folders.contains_key(path) {
                self.scan(path, true);
            }
        } else if is_followed_name(path) || self.finished.contains_key(path) {
            self.note(path, FileStamp::of(path), Some(hint));
        }
    }

    /// Compares a folder and all below it with the disk.
    fn scan(&mut self, top: &Path, renews_watches: bool) {
        let mut known = HashMap::new();
        for folder in below(&self.folders, top) {
            if let Some(real) = self.folders.remove(&folder) {
                self.real_folders.remove(&real);
                known.insert(folder, real);
            }
        }
        let mut enters = |folder: &Path, real: &Path| {
            let is_watched = !renews_watches && known.get(folder).is_some_and(|old| old == real);
            // Such a folder has no watch, and a poll must not log it again.
            if let Some(Err(error)) =
                (!is_watched && folder != self.root).then(|| folder.read_dir())
            {
                if renews_watches {
                    tracing::warn!(folder = %folder.display(), "a folder is left out: {error}");
                }
                return false;
            }
            self.enter(folder, real, is_watched)
        };
        let walked = if top.is_dir() && has_extension(top, &["zarr"]) {
            Ok(vec![top.to_owned()])
        } else {
            walk(top, is_followed_name, &mut enters)
        };
        if top == self.root {
            let failure = walked.as_ref().err().map(|error| (error.kind(), error.to_string()));
            self.version += u64::from(failure != self.failure);
            self.failure = failure;
        }
        let found = match walked {
            Ok(found) => found,
            // The folder is gone, or a file has taken its name.
            Err(_) if !top.is_dir() => {
                Vec::from_iter(is_followed_name(top).then(|| top.to_owned()))
            }
            // A network file system may answer again soon.
            Err(_) => return,
        };
        let earlier = below(&self.finished, top).into_iter().chain(below(&self.changing, top));
        for path in earlier.filter(|path| found.binary_search(path).is_err()) {
            self.note(&path, None, None);
        }
        for (path, stamp) in stamped(found) {
            if let Some(real) = self.folders.remove(&path) {
                // A Zarr store counts as one file.
                self.real_folders.remove(&real);
            }
            self.note(&path, stamp, None);
        }
    }

    /// Whether a scan goes into a folder. Its watch starts before it is read, so that nothing is missed.
    fn enter(&mut self, folder: &Path, real: &Path, is_watched: bool) -> bool {
        let is_of_store =
            real == self.store || OF_THE_STORE.iter().any(|name| real == self.store.join(name));
        if (is_of_store && folder != self.root) || !self.real_folders.insert(real.to_owned()) {
            return false;
        }
        self.folders.insert(folder.to_owned(), real.to_owned());
        if is_watched {
            return true;
        }
        let watched = self.events.watch(folder).and_then(|()| {
            let cause = "its file system may be changed without this kernel's knowledge";
            is_local(folder).then_some(()).ok_or_else(|| cause.to_owned())
        });
        if let Err(cause) = watched
            && !std::mem::replace(&mut self.lacks_events, true)
        {
            let folder = self.root.display();
            tracing::warn!(%folder, "a folder is polled for changes, since events are lacking: {cause}");
        }
        true
    }

    /// Records what a path holds now. `hint` is `None` where a scan has found it.
    fn note(&mut self, path: &Path, stamp: Option<FileStamp>, hint: Option<Hint>) {
        if stamp.is_some_and(|stamp| stamp.is_linked) {
            self.linked.insert(path.to_owned());
        } else {
            self.linked.remove(path);
        }
        let (listed, since) = (self.finished.get(path).copied(), Instant::now());
        let is_open = hint.and_then(|hint| hint.is_open);
        if let Some(changing) = self.changing.get_mut(path) {
            let is_replaced = hint.is_some_and(|hint| hint.is_new || hint.was_renamed);
            changing.is_open = is_open.or(changing.is_open.filter(|_| !is_replaced));
            if changing.stamp != stamp {
                (changing.stamp, changing.since) = (stamp, since);
            }
        } else if listed != stamp {
            // A rename or a change of owner replaces a file at once, so its layer has no gap. The
            // parts of a Shapefile must wait for each other.
            let is_atomic = hint.is_some_and(|hint| is_open.is_none() && !hint.is_new);
            let is_part = is_companion_name(path) || has_extension(path, &["shp"]);
            if is_atomic && !is_part && listed.is_some() && stamp.is_some() {
                self.finish(path, stamp);
            } else {
                self.changing.insert(path.to_owned(), Changing { stamp, since, is_open });
            }
        }
    }

    /// Lists the changing files that have been left alone for `quiet`, and are closed.
    fn settle(&mut self, quiet: Duration) {
        let mut due: Vec<_> = (self.changing.iter())
            .filter(|(_, file)| file.since.elapsed() >= quiet)
            .map(|(path, file)| (path.clone(), *file))
            .collect();
        // A file waits for its sidecars, so those come first.
        due.sort_by_cached_key(|(path, _)| !is_companion_name(path));
        for (path, file) in due {
            // A scan may have left out what is still there, such as a folder that is no store any more.
            let stamp = file.stamp.and_then(|_| FileStamp::of(&path));
            if stamp != file.stamp {
                self.note(&path, stamp, None);
            } else if stamp.is_none() || self.is_finished(&path, file, quiet) {
                self.changing.remove(&path);
                self.finish(&path, stamp);
            } else {
                // Another look before it is quiet again would be wasted.
                if !has_extension(&path, &["shp"]) {
                    self.changing.insert(path.clone(), Changing { since: Instant::now(), ..file });
                }
                // A mosaic drops a file that is being overwritten, in place of failing to read it.
                if self.finished.get(&path).is_some_and(|_| !is_companion_name(&path)) {
                    self.finish(&path, None);
                }
            }
        }
    }

    fn is_finished(&self, path: &Path, file: Changing, quiet: Duration) -> bool {
        if file.stamp.is_some_and(|stamp| stamp.is_store) {
            let is_quiet = || store_age(path).is_some_and(|age| age >= LONG_QUIET);
            return quiet.is_zero() || self.finished.contains_key(path) || is_quiet();
        }
        let awaits_dbf = || {
            let parts = relatives(&self.finished, &stem_path(path));
            file.since.elapsed() < DBF_TIMEOUT
                && !parts.into_iter().any(|part| has_extension(part, &["dbf"]))
        };
        let awaits_parts = (!is_companion_name(path) && self.has_changing_sidecar(path))
            || (has_extension(path, &["shp"]) && awaits_dbf());
        !awaits_parts && !is_being_written(path, file.is_open)
    }

    /// Lists a file as it is, or for `None` takes it off the listing.
    fn finish(&mut self, path: &Path, stamp: Option<FileStamp>) {
        match stamp {
            Some(stamp) => self.finished.insert(path.to_owned(), stamp),
            None => self.finished.remove(path),
        };
        self.version += 1;
        if !is_companion_name(path) {
            self.changed.insert(path.to_owned());
            return;
        }
        // `a.b.tif.aux.xml` may belong to any file that its name starts like.
        let shorter = |stem: &PathBuf| stem.extension().map(|_| stem.with_extension(""));
        for stem in std::iter::successors(Some(path.to_owned()), shorter).skip(1) {
            let owners = relatives(&self.finished, &stem).into_iter();
            let owners = owners.filter(|file| !is_companion_name(file) && stem_path(file) == stem);
            self.changed.extend(owners.cloned());
        }
    }
}
