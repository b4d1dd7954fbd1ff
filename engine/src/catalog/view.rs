//! The catalog as one caller sees it, which is the only way to a listed layer from outside the engine.
//!
//! A right to a layer counts only if the caller has it to every layer that this is made of. So no
//! definition, whoever wrote it, shows a caller more than its members would.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tilery_config::Right;

use super::entry::{Entry, Lineage};
use super::scope::Scope;
use super::{LiveCatalog, unknown_layer};
use crate::Error;
use crate::layer::{Layer, Rank};
use crate::source::{LayerOptions, RemoteProxy};
use crate::store::{IfExists, Upload};
use crate::threads::blocking;
use crate::tile::ImageRequest;

type Entries = BTreeMap<String, Entry>;

/// The layers of one [`Scope`]. Any other layer looks as if it did not exist.
#[derive(Clone, Debug)]
pub struct CatalogView {
    /// One count for both, which a server's threads do not share.
    parts: Arc<(Arc<LiveCatalog>, Scope)>,
    /// The right that looking up a layer needs.
    need: Right,
}

impl LiveCatalog {
    /// The layers of a scope, for making pictures and documents. A route gets its view from its request.
    pub fn view(self: &Arc<Self>, scope: Scope) -> CatalogView {
        CatalogView { parts: Arc::new((Arc::clone(self), scope)), need: Right::Tiles }
    }
}

impl Scope {
    /// Whether the right covers a layer and all that it is made of.
    pub(super) fn allows(&self, right: Right, id: &str, entries: &Entries) -> bool {
        self.covers_all(right)
            || (self.covers(right, id) && self.allows_members(right, id, entries))
    }

    fn allows_members(&self, right: Right, id: &str, entries: &Entries) -> bool {
        self.covers_all(right) || each_member(entries, id, &mut |id| self.covers(right, id))
    }
}

/// Visits the members of a layer, their members and so on, until `visit` returns `false`.
fn each_member(entries: &Entries, id: &str, visit: &mut dyn FnMut(&str) -> bool) -> bool {
    let Some(entry) = entries.get(id) else { return true };
    let rank = entry.rank();
    entry.members().into_iter().all(|member| {
        // A member of no lower rank is never opened, and may lead back to this layer.
        let is_lower = entries.get(member).is_some_and(|member| member.rank() < rank);
        visit(member) && (!is_lower || each_member(entries, member, visit))
    })
}

impl CatalogView {
    fn live(&self) -> &Arc<LiveCatalog> {
        &self.parts.0
    }

    /// The caller's rights.
    pub fn scope(&self) -> &Scope {
        &self.parts.1
    }

    /// The same view, for reading values or features: a layer that gives only pictures is refused.
    pub fn for_data(self) -> Self {
        Self { need: Right::Data, ..self }
    }

    /// Equal for views that list the same layers with the same rights.
    pub fn cache_key(&self) -> u128 {
        self.scope().identity ^ self.need as u128
    }

    /// The layer with this id, or an unsaved stack for a comma-separated list of ids.
    pub async fn layer(&self, id: &str) -> Result<Arc<Layer>, Error> {
        if !id.contains(',') {
            return self.single(id).await;
        }
        let (count, limit) = (id.split(',').count(), self.live().files().limits.max_stack_layers());
        let listed = limit.check(count, format_args!("the stack has {count} layers"));
        listed.map_err(|excess| Error::BadParameter(excess.0))?;
        let mut layers = Vec::new();
        for id in id.split(',') {
            layers.push(self.single(id).await?);
        }
        self.live().catalog.unsaved(None, layers)
    }

    /// An unsaved overlay of two layers.
    pub async fn overlay(
        &self,
        operation: &str,
        [left, right]: [&str; 2],
    ) -> Result<Arc<Layer>, Error> {
        let layers = vec![self.layer(left).await?, self.layer(right).await?];
        let is_in_memory =
            |layer: &Arc<Layer>| !layer.has_features() || layer.source.vectors().is_some();
        if layers.iter().all(is_in_memory) {
            return self.live().catalog.unsaved(Some(operation), layers);
        }
        let (live, operation) = (Arc::clone(self.live()), operation.to_owned());
        blocking(move || live.catalog.unsaved(Some(&operation), layers)).await
    }

    async fn single(&self, id: &str) -> Result<Arc<Layer>, Error> {
        let scope = self.scope();
        if !scope.covers(Right::Tiles, id) {
            return Err(self.hidden(id));
        }
        let found = self.live().current(id).await;
        if scope.covers_all(self.need) {
            return found;
        }
        // The definition is checked only now, since it may just have come from another replica.
        let entries = self.live().catalog.entries.read();
        let entry = entries.get(id).filter(|_| scope.allows_members(Right::Tiles, id, &entries));
        let (entry, found) = (entry.ok_or_else(|| unknown_layer(id))?, found?);
        if self.need == Right::Data && !scope.allows(Right::Data, id, &entries) {
            return Err(lacks_right("data", id));
        }
        // If the layer was replaced meanwhile, the new one is what has been checked.
        Ok(entry.layer.as_ref().map_or(found, Arc::clone))
    }

    /// The error for an id outside the scope, whether or not there is such a layer.
    fn hidden(&self, id: &str) -> Error {
        if self.scope().lacks_token {
            Error::NeedsToken(format!(
                "there is no public layer \"{id}\"; any other needs a token, as ?access_token=TOKEN \
                 or in the header \"Authorization: Bearer TOKEN\""
            ))
        } else {
            unknown_layer(id)
        }
    }

    /// Every id in order, with its layer or the reason why that cannot be served.
    pub fn layers(&self) -> Vec<(String, Result<Arc<Layer>, Error>)> {
        let entries = self.live().catalog.entries.read();
        let listed = entries.iter().filter(|(id, _)| self.scope().allows(self.need, id, &entries));
        listed.map(|(id, entry)| (id.clone(), entry.layer.clone())).collect()
    }

    /// The layers that the scope covers, but that are hidden because of one of their members.
    pub fn hidden_by_members(&self) -> Vec<String> {
        let (scope, entries) = (self.scope(), self.live().catalog.entries.read());
        let is_hidden = |id: &&String| {
            scope.covers(Right::Tiles, id) && !scope.allows_members(Right::Tiles, id, &entries)
        };
        entries.keys().filter(is_hidden).cloned().collect()
    }

    /// The ids of the layers that a layer is made of, however indirectly.
    pub fn members_of(&self, id: &str) -> BTreeSet<String> {
        let (mut members, entries) = (BTreeSet::new(), self.live().catalog.entries.read());
        if self.scope().allows(Right::Tiles, id, &entries) {
            each_member(&entries, id, &mut |member| {
                members.insert(member.to_owned());
                true
            });
        }
        members
    }

    /// Whether the caller has a right to the layer with this id, or would if there were one.
    pub fn allows(&self, right: Right, id: &str) -> bool {
        self.scope().covers_all(right)
            || self.scope().allows(right, id, &self.live().catalog.entries.read())
    }

    /// Whether the caller may read a layer's values, features, statistics and file.
    pub fn gives_data(&self, layer: &Layer) -> bool {
        let is_listed = || layer.address.starts_with("/layers/") && !layer.id.contains(',');
        if self.scope().covers_all(Right::Data) {
            true
        } else if is_listed() {
            self.allows(Right::Data, &layer.id)
        } else {
            layer.source.members().into_iter().all(|member| self.gives_data(member))
        }
    }

    /// Refuses an image that holds values or features, unless the caller may read those.
    pub fn check_image(&self, layer: &Layer, image: &ImageRequest) -> Result<(), Error> {
        if !image.holds_data() || self.gives_data(layer) {
            return Ok(());
        }
        Err(lacks_right("data", &layer.id))
    }

    /// A proxy for the layer's file, if that is remote or in the shared store.
    pub async fn remote_source(&self, layer: &Layer) -> Result<Option<RemoteProxy>, Error> {
        self.live().remote_source(layer).await
    }

    /// Refuses to change or delete a layer that the caller may not write.
    pub fn check_write(&self, id: &str) -> Result<(), Error> {
        let (scope, entries) = (self.scope(), self.live().catalog.entries.read());
        let is_writable = scope.covers(Right::Write, id);
        if !(is_writable || scope.covers(Right::Tiles, id))
            || !scope.allows_members(Right::Tiles, id, &entries)
        {
            return Err(unknown_layer(id));
        }
        is_writable.then_some(()).ok_or_else(|| lacks_right("write", id))
    }

    /// Refuses to store a layer under an id that is not the caller's to take.
    fn check_put(&self, id: &str) -> Result<(), Error> {
        if !self.scope().covers(Right::Write, id) {
            return Err(lacks_right("write", id));
        }
        self.check_write(id)
            .map_err(|_| Error::Conflict(format!("the id \"{id}\" cannot be used; take another")))
    }

    /// Starts an upload of at least `size` bytes for the layer `id`. Blocks on the disk.
    pub fn begin_upload(
        &self,
        id: &str,
        size: usize,
        if_exists: IfExists,
    ) -> Result<Upload, Error> {
        self.check_put(id)?;
        self.live().begin_upload(id, size, if_exists)
    }

    /// Stores an upload as a layer, atomically and durably. Also returns whether the id is new.
    pub async fn put(
        &self,
        id: &str,
        upload: Upload,
        options: LayerOptions,
        if_exists: IfExists,
    ) -> Result<(Arc<Layer>, bool), Error> {
        self.check_put(id)?;
        let stored = self.live().put(id, upload, options, (if_exists, self.scope().clone())).await;
        stored.map_err(|error| self.without_hidden_dependents(id, error))
    }

    /// Removes a stored layer.
    pub async fn delete(&self, id: &str) -> Result<(), Error> {
        self.check_write(id)?;
        self.live().delete(id).await.map_err(|error| self.without_hidden_dependents(id, error))
    }

    /// Saves a JSON object of rendering parameters as a layer's style.
    pub async fn set_style(
        &self,
        id: &str,
        json: &[u8],
        if_exists: IfExists,
    ) -> Result<Arc<Layer>, Error> {
        self.check_write(id)?;
        self.live().set_style(id, json, if_exists).await
    }

    /// Changes a layer's title and attribution, durably, by a JSON merge patch.
    pub async fn patch(&self, id: &str, json: &[u8]) -> Result<Arc<Layer>, Error> {
        self.check_write(id)?;
        self.live().patch(id, json).await
    }

    /// Where the layer with this id comes from.
    pub fn lineage(&self, id: &str) -> Lineage {
        let entries = self.live().catalog.entries.read();
        let entry = entries.get(id).filter(|_| self.scope().allows(Right::Tiles, id, &entries));
        entry.map(Entry::lineage).unwrap_or_default()
    }

    /// Replaces the message of a conflict that may name a hidden layer which is made of `id`.
    fn without_hidden_dependents(&self, id: &str, error: Error) -> Error {
        let entries = self.live().catalog.entries.read();
        let is_hidden_dependent = |(other, entry): (&String, &Entry)| {
            entry.rank() != Rank::File
                && !self.scope().allows(Right::Tiles, other, &entries)
                && !each_member(&entries, other, &mut |member| member != id)
        };
        match error {
            Error::Conflict(_) if entries.iter().any(is_hidden_dependent) => Error::Conflict(
                format!("\"{id}\" is in use as it is, and this key cannot change that"),
            ),
            other => other,
        }
    }
}

fn lacks_right(right: &str, id: &str) -> Error {
    Error::NotAllowed(format!("this needs the right \"{right}\" to \"{id}\", which the key lacks"))
}
