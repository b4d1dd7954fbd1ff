//! Passes the kernel's file events to the folders that they concern.

use std::path::Path;
use std::sync::{OnceLock, Weak};

use notify::event::{AccessKind, AccessMode, ModifyKind};
use notify::{Config, ErrorKind, Event, EventKind, EventKindMask, RecommendedWatcher};
use notify::{RecursiveMode, Watcher};
use parking_lot::Mutex;

use super::Roots;

/// What the events for one path have said since it was last looked at.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Hint {
    /// Whether a writer has the file open. `None` if it was neither written nor closed.
    pub(super) is_open: Option<bool>,
    /// Whether the path was created or removed.
    pub(super) is_new: bool,
    /// Whether the path was either end of a rename.
    pub(super) was_renamed: bool,
}

impl Hint {
    fn add(&mut self, kind: EventKind) {
        match kind {
            EventKind::Access(AccessKind::Close(AccessMode::Write)) => self.is_open = Some(false),
            EventKind::Modify(ModifyKind::Data(_)) => self.is_open = Some(true),
            EventKind::Modify(ModifyKind::Name(_)) => self.was_renamed = true,
            EventKind::Create(_) | EventKind::Remove(_) | EventKind::Other => self.is_new = true,
            _ => {}
        }
    }
}

/// The process's one source of file events, which starts with the first folder.
#[derive(Debug)]
pub(super) struct Events {
    roots: Weak<Roots>,
    watcher: OnceLock<Result<Mutex<RecommendedWatcher>, String>>,
}

impl Events {
    pub(super) fn new(roots: Weak<Roots>) -> Self {
        Self { roots, watcher: OnceLock::new() }
    }

    /// Asks for the events of a folder's own entries. An error says why there will be none.
    pub(super) fn watch(&self, folder: &Path) -> Result<(), String> {
        let start = || {
            let roots = self.roots.clone();
            let handler = move |event: notify::Result<Event>| {
                if let (Some(roots), Ok(event)) = (roots.upgrade(), event) {
                    deliver(&roots, &event);
                }
            };
            let kinds = EventKindMask::CORE | EventKindMask::ACCESS_CLOSE;
            let watcher =
                RecommendedWatcher::new(handler, Config::default().with_event_kinds(kinds));
            watcher.map(Mutex::new).map_err(|error| {
                format!("{error}; raise the kernel's fs.inotify.max_user_instances")
            })
        };
        let watcher = self.watcher.get_or_init(start).as_ref().map_err(Clone::clone)?;
        let watched = watcher.lock().watch(folder, RecursiveMode::NonRecursive);
        match watched.map_err(|error| error.kind) {
            Err(ErrorKind::MaxFilesWatch) => {
                Err("the kernel's limit is reached; raise fs.inotify.max_user_watches".into())
            }
            Err(ErrorKind::Io(error)) if folder.read_dir().is_ok() => Err(error.to_string()),
            // Otherwise the folder has just been removed, or cannot be read anyway.
            _ => Ok(()),
        }
    }

    pub(super) fn unwatch(&self, folder: &Path) {
        if let Some(Ok(watcher)) = self.watcher.get() {
            watcher.lock().unwatch(folder).ok();
        }
    }
}

/// Runs on the watcher's thread, which a scan waits for, so it must not wait for a tree.
fn deliver(roots: &Roots, event: &Event) {
    let roots = roots.read();
    if event.need_rescan() {
        // The kernel's queue has overflowed, so anything may have changed.
        for (root, watched) in roots.iter() {
            watched.inbox.lock().entry(root.clone()).or_default().add(EventKind::Other);
        }
    }
    for path in &event.paths {
        for watched in path.ancestors().filter_map(|folder| roots.get(folder)) {
            watched.inbox.lock().entry(path.clone()).or_default().add(event.kind);
        }
    }
}
