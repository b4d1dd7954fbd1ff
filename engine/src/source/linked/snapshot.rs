//! Keeps a large catalog's items as a derived file, so that a restart does not parse them again.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use rayon::prelude::*;
use tilery_catalogs::{Catalog, Provenance, Snapshot};
use tilery_decode::Source;

use super::Document;
use super::catalog::{CatalogUse, Documents, Version};
use crate::cache_key::CacheKey;
use crate::source::remote::is_remote;

/// A catalog of fewer items is read about as quickly as its snapshot.
const MIN_ITEMS: usize = 500;
const EXTENSION: &str = "items";

impl Document {
    /// The snapshot's path without its extension. An upload's has the upload's name, and goes with it.
    pub(super) fn snapshot_stem(&self) -> PathBuf {
        let name: String = match &self.base {
            Some(base) => blake3::hash(format!("items of {base}").as_bytes()).to_hex()[..32].into(),
            None => self.source.path().file_name().unwrap_or_default().display().to_string(),
        };
        self.opener.folder.derived_stem(&name)
    }

    /// The items as they were last read, if no document has changed since. It opens no linked document.
    pub(super) fn read_snapshot(&self, usage: CatalogUse<'_>) -> Option<(Catalog, Version)> {
        let file = File::open(self.snapshot_stem().with_extension(EXTENSION)).ok()?;
        let snapshot = Snapshot::open(file)?;
        let Provenance { links, versions, content } = snapshot.provenance().clone();
        let mut root = blake3::Hasher::new();
        root.update_reader(self.source.open_local().ok()?).ok()?;
        let found = links.into_par_iter().map(|href| {
            let source = self.opener.linked_source(&href).ok();
            (href, source)
        });
        let documents =
            Documents { root: root.finalize(), links: found.collect(), content: content.into() };
        (versions_of(&documents, usage) == versions).then_some(())?;
        let lease = self.opener.vector_memory.lease();
        let catalog = snapshot.read(&self.opener.limits, &lease)?;
        Some((catalog, self.version(&documents, lease)))
    }

    /// Writes the snapshot of a large catalog. One that links to remote documents gets none, since only
    /// requesting each would tell whether it has changed.
    pub(super) fn save_snapshot(
        &self,
        catalog: &Catalog,
        documents: &Documents,
        usage: CatalogUse<'_>,
    ) {
        let hrefs = || documents.links.iter().map(|(href, _)| href);
        if catalog.items.len() < MIN_ITEMS
            || self.opener.is_for_command
            || hrefs().any(|href| is_remote(href))
        {
            return;
        }
        let provenance = Provenance {
            links: hrefs().cloned().collect(),
            versions: versions_of(documents, usage).into(),
            content: documents.content.into(),
        };
        let path = self.snapshot_stem().with_extension(EXTENSION);
        let save = || -> io::Result<()> {
            let file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
            catalog.write_snapshot(provenance, self.opener.folder.quota.meter(file.as_file()))?;
            Ok(file.persist(&path).map(drop)?)
        };
        if let Err(error) = save() {
            tracing::warn!(
                "a catalog's items are not stored, so the next start is slower: {error}"
            );
        }
    }
}

/// A hash of all that the items depend on. A `Source` does not read a file of many items as rasters.
fn versions_of(documents: &Documents, usage: CatalogUse<'_>) -> blake3::Hash {
    let identity = |source: &Arc<Source>| {
        let mut hasher = blake3::Hasher::new();
        source.identify(&mut hasher);
        hasher.finalize()
    };
    let mut key = CacheKey::for_style(&documents.root);
    key.field(usage == CatalogUse::Source && documents.links.is_empty());
    for (href, source) in &documents.links {
        key.field(&**href).field(source.as_ref().map(identity));
    }
    key.finish()
}
