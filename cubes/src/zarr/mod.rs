//! Zarr 2 and 3: a hierarchy of JSON documents, and an object for each chunk or shard.

mod chunks;
mod codecs;
mod element;
mod folder;
mod json;
mod variable;
mod zip;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use tilery_decode::{DecodeError, Source};

pub(crate) use self::folder::FolderStore;
pub(crate) use self::zip::ZipStore;
use crate::cube::MetadataBudget;
use crate::{Cube, CubeFormat, CubeOptions, Group, Store};

pub(crate) const FORMAT: CubeFormat = CubeFormat {
    driver: "Zarr",
    extensions: &["zarr"],
    has_signature: |head| head.starts_with(b"PK\x03\x04"),
    open: |source, options| open(Arc::new(ZipStore::new(source, options)?), Some(source), options),
};

/// The documents that make a folder part of a store, in the order in which they are looked for.
pub(crate) const MARKERS: [&str; 4] = ["zarr.json", ".zmetadata", ".zgroup", ".zarray"];

/// A group or an array.
#[derive(Default)]
struct Node {
    path: String,
    metadata: Value,
    attributes: Value,
}

/// What the variables of a store share.
struct Context<'a> {
    store: &'a Arc<dyn Store>,
    source: &'a Arc<Source>,
    options: &'a CubeOptions,
}

/// Reads a store's metadata.
struct Documents<'a> {
    store: &'a dyn Store,
    budget: Mutex<MetadataBudget>,
    /// The files that have been read, by key.
    sources: Mutex<BTreeMap<String, Arc<Source>>>,
}

pub(crate) fn has_name(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("zarr"))
}

fn prefix_of(path: &str) -> String {
    if path.is_empty() { String::new() } else { format!("{path}/") }
}

/// Opens a store. `file` is the one file that holds it all, if there is one.
pub(crate) fn open(
    store: Arc<dyn Store>,
    file: Option<&Arc<Source>>,
    options: &CubeOptions,
) -> Result<Cube, DecodeError> {
    let documents =
        Documents { store: &*store, budget: Mutex::default(), sources: Mutex::default() };
    let (key, root) = documents.first()?;
    let source = file.cloned().unwrap_or_else(|| Arc::clone(&documents.sources.lock()[&key]));
    let mut nodes = documents.nodes(&key, root, &source)?;
    nodes.sort_by(|a, b| a.path.cmp(&b.path));
    let (context, mut groups, mut variables) =
        (Context { store: &store, source: &source, options }, Vec::new(), Vec::new());
    for node in nodes {
        if node.is_array() {
            variables.push(Arc::new(context.variable(node)?));
        } else {
            groups.push(Group { path: node.path, attributes: json::attributes(node.attributes) });
        }
    }
    if groups.first().is_none_or(|group| !group.path.is_empty()) {
        groups.insert(0, Group::default());
    }
    let mut sources = vec![Arc::clone(&source)];
    if file.is_none() {
        let documents = documents.sources.into_inner().into_values();
        sources.extend(documents.filter(|document| !Arc::ptr_eq(document, &source)));
    }
    Ok(Cube { format: &FORMAT, groups, variables, sources, store: Some(store) })
}

impl Node {
    fn of_version_3(path: String, mut metadata: Value) -> Self {
        let attributes = metadata.get_mut("attributes").map(Value::take).unwrap_or_default();
        Self { path, metadata, attributes }
    }

    fn is_array(&self) -> bool {
        self.metadata["node_type"] == "array" || self.metadata.get("dtype").is_some()
    }
}

impl Documents<'_> {
    fn read(&self, key: &str) -> Result<Option<Value>, DecodeError> {
        let Some(object) = self.store.document(key)? else { return Ok(None) };
        self.budget.lock().spend(object.len())?;
        let document = json::parse(key, &object.read()?)?;
        self.sources.lock().insert(key.into(), object.source);
        Ok(Some(document))
    }

    /// Checks a path that a document or a listing names, so that no key leads out of the store.
    fn path(&self, group: &str, name: &str) -> Result<String, DecodeError> {
        let path = self.budget.lock().add_path(group, name)?;
        let is_valid =
            |part: &str| !matches!(part, "" | "." | "..") && !part.contains(['\\', '\0']);
        if path.is_empty() || path.split('/').all(is_valid) {
            return Ok(path);
        }
        Err(DecodeError::Damaged(format!("its metadata names the invalid path {path:?}")))
    }

    /// The root's document with its key. Some writers leave the root group out, and then it is a child's.
    fn first(&self) -> Result<(String, Value), DecodeError> {
        let find = |prefix: &str| {
            let keys = MARKERS.iter().map(|marker| format!("{prefix}{marker}"));
            keys.map(|key| Ok(self.read(&key)?.map(|root| (key, root)))).find_map(Result::transpose)
        };
        if let Some(root) = find("") {
            return root;
        }
        let children = self.store.folders("")?.unwrap_or_default();
        let mut visible = children.iter().filter(|name| !name.starts_with('.'));
        visible.find_map(|name| find(&prefix_of(name))).unwrap_or_else(|| {
            Err(DecodeError::Unsupported(format!(
                "it is no Zarr store, since none of {} can be read in it",
                MARKERS.join(", ")
            )))
        })
    }

    /// Every node, given what [`Self::first`] has found.
    fn nodes(&self, key: &str, mut root: Value, source: &Source) -> Result<Vec<Node>, DecodeError> {
        let pointer =
            if key == ".zmetadata" { "/metadata" } else { "/consolidated_metadata/metadata" };
        match (key, root.pointer_mut(pointer).map(Value::take)) {
            ("zarr.json", Some(Value::Object(all))) => {
                let node = |(path, metadata): (String, _)| {
                    Ok(Node::of_version_3(self.path("", &path)?, metadata))
                };
                [(String::new(), root)].into_iter().chain(all).map(node).collect()
            }
            (".zmetadata", Some(Value::Object(all))) => {
                let mut nodes = BTreeMap::<String, Node>::new();
                for (key, document) in all {
                    let (path, name) = key.rsplit_once('/').unwrap_or(("", &key));
                    let node = nodes.entry(path.trim_start_matches('/').into()).or_default();
                    match name {
                        ".zattrs" => node.attributes = document,
                        ".zarray" => node.metadata = document,
                        _ => {}
                    }
                }
                nodes
                    .into_iter()
                    .map(|(path, node)| Ok(Node { path: self.path("", &path)?, ..node }))
                    .collect()
            }
            (".zmetadata", _) => {
                Err(DecodeError::Damaged("its \".zmetadata\" has no \"metadata\"".into()))
            }
            ("zarr.json", _) => self.walk(Node::of_version_3(String::new(), root), true, source),
            _ if key.contains('/') => {
                self.walk(Node::default(), key.ends_with("/zarr.json"), source)
            }
            _ => self.walk(self.with_attributes(String::new(), root)?, false, source),
        }
    }

    /// A node of Zarr 2, whose attributes are a document of their own.
    fn with_attributes(&self, path: String, metadata: Value) -> Result<Node, DecodeError> {
        let attributes = self.read(&format!("{}.zattrs", prefix_of(&path)))?.unwrap_or_default();
        Ok(Node { path, metadata, attributes })
    }

    /// Finds the nodes of a store without consolidated metadata, by listing each group.
    fn walk(
        &self,
        root: Node,
        is_version_3: bool,
        source: &Source,
    ) -> Result<Vec<Node>, DecodeError> {
        let node = |path: &String| {
            let read = |name: &str| self.read(&format!("{path}/{name}"));
            if is_version_3 {
                return Ok(
                    read("zarr.json")?.map(|metadata| Node::of_version_3(path.clone(), metadata))
                );
            }
            let metadata =
                read(".zarray")?.map_or_else(|| read(".zgroup"), |array| Ok(Some(array)))?;
            metadata.map(|metadata| self.with_attributes(path.clone(), metadata)).transpose()
        };
        let (mut nodes, mut next) = (vec![root], 0);
        while let Some(parent) = nodes.get(next) {
            next += 1;
            if parent.is_array() {
                continue;
            }
            let mut names = self.store.folders(&prefix_of(&parent.path))?.ok_or_else(|| {
                DecodeError::Unsupported(
                    "a Zarr store without consolidated metadata on an HTTP server, which cannot list it; \
                     run zarr.consolidate_metadata on it, or name it as s3://, gs:// or az://".into(),
                )
            })?;
            names.retain(|name| !name.starts_with('.'));
            let paths = names.iter().map(|name| self.path(&parent.path, name));
            let paths: Vec<_> = paths.collect::<Result<_, _>>()?;
            nodes.extend(source.map(&paths, node)?.into_iter().flatten());
        }
        Ok(nodes)
    }
}
