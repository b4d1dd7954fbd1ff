//! The title and the attribution that a client has given a layer, in place of those that it came with.
//!
//! They are a document of their own: rewriting a record would undo another replica's upload.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize};

use super::entry::Origin;
use super::{Catalog, LiveCatalog, unknown_layer};
use crate::Error;
use crate::layer::Layer;
use crate::source::LayerOptions;
use crate::store::IfExists;
use crate::threads::blocking;

/// The longest title or attribution, which every listing repeats.
const MAX_BYTES: usize = 16 << 10;

/// A change to a layer's title and attribution. A key that is absent changes nothing, and null removes it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"title": "Elevation", "attribution": "USGS"})))]
#[expect(clippy::option_option, reason = "a JSON merge patch tells null from absent")]
pub struct LayerPatch {
    /// A human-readable name. Without one, the title is the layer's id, or the name of a file in place.
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    title: Option<Option<String>>,
    /// Credit for the data.
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    attribution: Option<Option<String>>,
}

/// Reads a key that is present. An empty text removes the value, as a cleared form field should.
#[expect(clippy::option_option, reason = "a JSON merge patch tells null from absent")]
fn present<'de, D: Deserializer<'de>>(reader: D) -> Result<Option<Option<String>>, D::Error> {
    Ok(Some(Option::<String>::deserialize(reader)?.filter(|text| !text.trim().is_empty())))
}

impl LayerPatch {
    fn parse(json: &[u8]) -> Result<Self, Error> {
        let invalid = |cause: &dyn std::fmt::Display| {
            Error::BadParameter(format!(
                "the body must be a JSON object with a title, an attribution or both: {cause}"
            ))
        };
        let json = tilery_config::decode_utf8(json).map_err(|cause| invalid(&cause))?;
        // Serde would also take an array for the fields in order.
        let object: serde_json::Map<_, _> =
            serde_json::from_str(&json).map_err(|error| invalid(&error))?;
        let patch: Self = serde_json::from_value(object.into()).map_err(|error| invalid(&error))?;
        let texts = patch.title.iter().chain(&patch.attribution).flatten();
        if texts.map(String::len).max() > Some(MAX_BYTES) {
            return Err(invalid(&format_args!("each may have up to {} KiB", MAX_BYTES >> 10)));
        }
        Ok(patch)
    }

    pub(super) fn apply(self, options: LayerOptions) -> LayerOptions {
        let title = self.title.unwrap_or(options.title);
        let attribution = self.attribution.unwrap_or(options.attribution);
        LayerOptions { title, attribution, ..options }
    }
}

impl Catalog {
    pub(super) fn saved_patch(&self, id: &str) -> LayerPatch {
        let json = self.store().read_titles(id);
        json.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default()
    }

    fn save_patch(&self, id: &str, patch: &LayerPatch) -> Result<(), Error> {
        let json = serde_json::to_vec_pretty(patch).map_err(std::io::Error::other)?;
        self.store().write_titles(id, (*patch != LayerPatch::default()).then_some(json))
    }

    /// Makes way for the title and the attribution of a layer's replacement, where it has its own.
    /// Returns whether any had been changed.
    ///
    /// A title or an attribution from PATCH is first copied into the old record, and only then removed
    /// from the file of patches. So a crash between these writes leaves the old layer as it was.
    pub(super) fn unpatch(&self, id: &str, options: &LayerOptions) -> Result<bool, Error> {
        let mut kept = self.saved_patch(id);
        let superseded = LayerPatch {
            title: kept.title.take_if(|_| options.title.is_some()),
            attribution: kept.attribution.take_if(|_| options.attribution.is_some()),
        };
        if superseded == LayerPatch::default() {
            return Ok(false);
        }
        if let Some(Origin::Stored(Some(mut old))) = self.entry(id).map(|entry| entry.origin) {
            old.options = superseded.apply(old.options);
            self.store().write_record(id, &old, IfExists::Replace)?;
            self.entries.write().entry(id.into()).and_modify(|entry| {
                entry.origin = Origin::Stored(Some(old));
            });
        }
        self.save_patch(id, &kept).map(|()| true)
    }

    fn patch(&self, id: &str, change: LayerPatch) -> Result<Arc<Layer>, Error> {
        let _guard = self.begin_write()?;
        self.check_undeclared(id)?;
        let (origin, old) =
            (self.entry(id).ok_or_else(|| unknown_layer(id))?.origin, self.get(id)?);
        let (saved, original) = (self.saved_patch(id), origin.options());
        // A removal needs recording only where it hides something.
        let hides_title = original.title.is_some() && !matches!(origin, Origin::InPlace(_));
        let patch = LayerPatch {
            title: change.title.or(saved.title).filter(|title| title.is_some() || hides_title),
            attribution: (change.attribution.or(saved.attribution))
                .filter(|credit| credit.is_some() || original.attribution.is_some()),
        };
        self.record_ids_of(&[id])?;
        self.save_patch(id, &patch)?;
        let layer = self.layer(id, original, old.source.clone());
        self.entries.write().entry(id.into()).and_modify(|entry| {
            entry.layer = Ok(Arc::clone(&layer));
        });
        self.rebuild_from(Some(id));
        Ok(layer)
    }
}

impl LiveCatalog {
    /// Changes a layer's title and attribution, durably, by a JSON merge patch.
    pub(super) async fn patch(
        self: &Arc<Self>,
        id: &str,
        json: &[u8],
    ) -> Result<Arc<Layer>, Error> {
        self.current(id).await?;
        let (live, id, change) = (Arc::clone(self), id.to_owned(), LayerPatch::parse(json)?);
        let layer = blocking(move || live.catalog.patch(&id, change)).await?;
        // A build of overviews stops when its layer is replaced.
        self.overviews.add(&layer);
        Ok(layer)
    }
}
