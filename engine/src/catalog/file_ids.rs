//! Keeps each file that is served in place under the id that it first got.
//!
//! Styles, stacks and clients' URLs all depend on the id, so the store's `ids.json` records it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::Hash;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tilery_config::is_url;

use super::Catalog;
use super::entry::Origin;
use super::in_place::InPlace;
use super::naming::{Spelling, assign_ids};
use crate::Error;
use crate::layer::check_id;

const IDS: &str = "ids.json";
/// How many trailing path components are compared, at most, to recognise a moved file.
const MAX_COMPARED_COMPONENTS: usize = 8;

/// The content of `ids.json`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct IdRegistry {
    files: BTreeMap<String, Identity>,
    /// Ids that format 1 styles or definitions refer to, and whose files have not been served since.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    unclaimed: BTreeSet<String>,
    /// Ids under which a file shadowed a stored layer in format 1, and still does.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    hiding: BTreeSet<String>,
}

/// The files whose ids could not be written to `ids.json`, as when the disk was full.
#[derive(Debug, Default)]
pub(super) struct UnrecordedIds(Mutex<BTreeMap<String, Identity>>);

/// What identifies a file, or a table in it, from one start to the next.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Identity {
    /// A URL without its secrets, an absolute path, or a path relative to the data folder.
    path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    table: Option<String>,
    /// Whether the file has other tables.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    has_siblings: bool,
    /// A local file's size and modification time, or a hash of the whole URL.
    stamp: String,
}

impl Identity {
    fn of(file: &InPlace, store: &Path) -> Self {
        let (path, stamp) = if let Some(location) = &file.location {
            (location.to_string(), location.digest().to_hex()[..16].to_owned())
        } else if let Some(table) = &file.in_database {
            (table.0.to_string(), String::new())
        } else {
            let path = file.path.strip_prefix(store).unwrap_or(&file.path).as_os_str();
            let escaped = || path.as_encoded_bytes().escape_ascii().to_string();
            let stamp = file.path.metadata().map(|metadata| {
                format!("{} {}.{:09}", metadata.len(), metadata.mtime(), metadata.mtime_nsec())
            });
            (path.to_str().map_or_else(escaped, str::to_owned), stamp.unwrap_or_default())
        };
        let table = file.table.clone().or_else(|| file.only_table.clone());
        Self { path, table, has_siblings: file.table.is_some(), stamp }
    }

    /// The path's last `components`, if it has that many, and the table.
    fn ending(&self, components: usize) -> Option<(Vec<&str>, &Option<String>)> {
        let ending: Vec<_> = self.path.rsplit('/').take(components).collect();
        (ending.len() == components).then_some((ending, &self.table))
    }
}

/// Matches the files that are served now with recorded ones.
struct Matcher<'a> {
    served: &'a [Identity],
    /// The id of each of `served`, once it is known.
    ids: Vec<Option<String>>,
    /// Recorded files that are not matched yet.
    absent: BTreeMap<&'a String, &'a Identity>,
}

impl<'a> Matcher<'a> {
    /// Matches files whose keys are equal, among the recorded ones that pass `is_eligible`.
    fn pair<K: Eq + Hash>(
        &mut self,
        key: impl Fn(&'a Identity) -> Option<K>,
        is_eligible: impl Fn(&Identity) -> bool,
    ) {
        if self.ids.iter().all(Option::is_some) {
            return;
        }
        let mut recorded = HashMap::<K, Vec<&String>>::new();
        for (&id, &file) in self.absent.iter().rev().filter(|(_, file)| is_eligible(file)) {
            key(file).into_iter().for_each(|key| recorded.entry(key).or_default().push(id));
        }
        for (file, id) in self.served.iter().zip(&mut self.ids).filter(|(_, id)| id.is_none()) {
            *id = key(file).and_then(|key| recorded.get_mut(&key)?.pop()).cloned();
            id.as_ref().map(|id| self.absent.remove(id));
        }
    }
}

/// The ids and folders in use, which constrain the ids that files may get.
struct IdContext<'a> {
    /// The ids of stored and declared layers.
    stored: BTreeSet<String>,
    /// The ids of declared layers, which no file ever hides.
    declared: BTreeSet<String>,
    /// The ids that other files are being served under, with their paths.
    in_use: BTreeMap<String, PathBuf>,
    /// Ids that have a saved style, or that a definition refers to.
    referenced: BTreeSet<String>,
    /// The folders that are served.
    folders: Vec<PathBuf>,
    store: &'a Path,
}

impl IdContext<'_> {
    fn is_in_served_folder(&self, file: &Identity) -> bool {
        self.folders.iter().any(|folder| Path::new(&file.path).starts_with(folder))
    }

    /// Whether a file has vanished from a folder that is no longer served, as when a mount point changes.
    fn may_have_moved(&self, file: &Identity) -> bool {
        !is_url(&file.path)
            && !self.is_in_served_folder(file)
            && self.store.join(&file.path).try_exists().is_ok_and(|exists| !exists)
    }
}

impl IdRegistry {
    /// The recorded id of each file, if it has one.
    fn recall(&self, served: &[Identity], context: &IdContext<'_>) -> Vec<Option<String>> {
        let ids = vec![None; served.len()];
        let absent = self.files.iter().filter(|(id, _)| !context.in_use.contains_key(*id));
        let mut matcher = Matcher { served, ids, absent: absent.collect() };
        matcher.pair(|file| Some((&file.path, &file.table, &file.stamp)), |_| true);
        matcher.pair(|file| Some((&file.path, &file.table)), |_| true);
        // A file's only table may change its name.
        matcher.pair(|file| (!file.has_siblings).then_some(&file.path), |_| true);
        for components in (1..=MAX_COMPARED_COMPONENTS).rev() {
            matcher.pair(|file| Some((file.ending(components)?, &file.stamp)), |_| true);
        }
        for components in (1..=MAX_COMPARED_COMPONENTS).rev() {
            matcher.pair(|file| file.ending(components), |file| context.may_have_moved(file));
        }
        // An upload may have taken an id while its file was not served.
        let is_kept = |id: &String| !context.stored.contains(id) || self.hiding.contains(id);
        matcher.ids.into_iter().map(|id| id.filter(is_kept)).collect()
    }

    /// Gives every file an id, and records it. New ids are derived from the paths in `names`.
    fn assign(
        &mut self,
        (names, served): (&[&Path], &[Identity]),
        context: &IdContext<'_>,
        is_migrating: bool,
    ) -> Vec<String> {
        self.hiding.retain(|id| context.stored.contains(id) && !context.declared.contains(id));
        self.unclaimed.retain(|id| context.referenced.contains(id) && !context.stored.contains(id));
        let mut ids = self.recall(served, context);
        self.files.retain(|id, _| !context.stored.contains(id) || self.hiding.contains(id));
        if is_migrating {
            let unknown = context.referenced.difference(&context.stored);
            self.unclaimed = unknown.filter(|id| !self.files.contains_key(*id)).cloned().collect();
        }
        if is_migrating || !self.unclaimed.is_empty() {
            for (id, old) in
                ids.iter_mut().zip(assign_ids(names, &BTreeMap::new(), Spelling::Format1))
            {
                let is_free = id.is_none()
                    && !self.files.contains_key(&old)
                    && !context.declared.contains(&old);
                if is_free && (self.unclaimed.remove(&old) || is_migrating) {
                    self.hiding.extend(context.stored.get(&old).cloned());
                    *id = Some(old);
                }
            }
        }
        // An absent file loses its id only if it is outside the served folders and nothing refers to it.
        let reserved = self.files.iter().filter(|(id, file)| {
            context.referenced.contains(*id) || context.is_in_served_folder(file)
        });
        let taken = (context.stored.iter().map(|id| (id.clone(), PathBuf::new())))
            .chain(reserved.map(|(id, file)| (id.clone(), file.path.clone().into())))
            .chain(context.in_use.clone())
            .chain(ids.iter().zip(names).filter_map(|(id, &name)| Some((id.clone()?, name.into()))))
            .collect();
        let new: Vec<_> =
            ids.iter().zip(names).filter_map(|(id, &name)| id.is_none().then_some(name)).collect();
        let mut new_ids = assign_ids(&new, &taken, Spelling::Transliterated).into_iter();
        let ids: Vec<_> = ids.into_iter().filter_map(|id| id.or_else(|| new_ids.next())).collect();
        self.files.extend(ids.iter().cloned().zip(served.iter().cloned()));
        ids
    }
}

impl Catalog {
    /// The id of each file. New ids are derived from the path that comes with the file. Call it once
    /// the stored layers have their entries. While the server runs, `vacated` has the ids of the entries
    /// that the files replace. At the start it is `None`, and this completes the migration from format 1.
    pub(super) fn file_ids(
        &self,
        files: &[(&Path, &InPlace)],
        vacated: Option<&HashSet<String>>,
    ) -> Result<Vec<String>, Error> {
        let (store, is_start) = (self.store(), vacated.is_none());
        let is_migrating = is_start && store.is_migrating();
        if files.is_empty() && !is_migrating {
            return Ok(Vec::new());
        }
        let recorded = self.read_ids()?;
        let mut context = self.id_context(vacated)?;
        context
            .stored
            .extend(recorded.hiding.iter().filter(|id| store.record(id).is_some()).cloned());
        let (names, served): (Vec<_>, Vec<_>) =
            files.iter().map(|&(name, file)| (name, Identity::of(file, store.root()))).unzip();
        let mut registry = recorded.clone();
        let mut unrecorded = self.unrecorded_ids.0.lock();
        registry.files.append(&mut unrecorded);
        registry.files.retain(|id, _| check_id(id).is_ok());
        let ids = registry.assign((&names, &served), &context, is_migrating);
        let save = || {
            if registry != recorded {
                self.write_ids(&registry)?;
            }
            if is_start { store.finish_migration() } else { Ok(()) }
        };
        // A full disk or a read-only bucket must not stop reads. A write that needs an id tries again.
        if !self.files().is_for_command
            && let Err(error) = save()
        {
            tracing::warn!("the ids of the files in place cannot be recorded: {error}");
            registry
                .files
                .retain(|id, file| recorded.files.get(id).is_none_or(|old| old.path != file.path));
            *unrecorded = registry.files;
        }
        Ok(ids)
    }

    /// Records the files' ids if that has failed for one of `ids`. A style or a definition that named
    /// such an id might belong to another file after a restart.
    pub(super) fn record_ids_of(&self, ids: &[&str]) -> Result<(), Error> {
        let mut unrecorded = self.unrecorded_ids.0.lock();
        if ids.iter().any(|&id| unrecorded.contains_key(id)) {
            let mut registry = self.read_ids()?;
            registry.files.extend(unrecorded.clone());
            self.write_ids(&registry)?;
            unrecorded.clear();
        }
        Ok(())
    }

    fn read_ids(&self) -> Result<IdRegistry, Error> {
        let json = self.store().read_top_level(IDS)?;
        json.map_or(Ok(IdRegistry::default()), |json| {
            serde_json::from_slice(&json).map_err(|error| {
                Error::Unusable(format!(
                    "the store's {IDS} is damaged ({error}); restore it, or remove it to give the \
                     files in place new ids"
                ))
            })
        })
    }

    fn write_ids(&self, registry: &IdRegistry) -> Result<(), Error> {
        let json = serde_json::to_vec_pretty(registry).map_err(std::io::Error::other)?;
        self.store().write_top_level(IDS, json)
    }

    fn id_context(&self, vacated: Option<&HashSet<String>>) -> Result<IdContext<'_>, Error> {
        let (store, is_for_command) = (self.store(), self.files().is_for_command);
        // A command may have no data folder.
        let styled =
            store.styled_ids().or_else(|error| is_for_command.then(Vec::new).ok_or(error))?;
        let mut context = IdContext {
            stored: BTreeSet::new(),
            declared: BTreeSet::new(),
            in_use: BTreeMap::new(),
            referenced: styled.into_iter().collect(),
            folders: self.arguments.iter().cloned().collect(),
            store: store.root(),
        };
        let mut add = |id: &String, origin: &Origin| {
            let members = origin.record().map(|record| record.content.definition().members());
            context.referenced.extend(members.into_iter().flatten().map(str::to_owned));
            match origin {
                Origin::InPlace(_) if vacated.is_some_and(|ids| ids.contains(id)) => {}
                Origin::InPlace(file) => _ = context.in_use.insert(id.clone(), file.path.clone()),
                Origin::Stored(_) => _ = context.stored.insert(id.clone()),
                Origin::Declared(_) => {
                    context.stored.insert(id.clone());
                    context.declared.insert(id.clone());
                }
            }
        };
        self.entries.read().iter().for_each(|(id, entry)| add(id, &entry.origin));
        // A command has entries only for the layers that it needs.
        if is_for_command {
            for (id, record) in store.records().unwrap_or_default() {
                add(&id, &Origin::Stored(record.ok()));
            }
            for (id, declaration) in &self.unloaded.declared {
                add(id, &Origin::Declared(declaration.clone()));
            }
        }
        Ok(context)
    }
}
