//! Tells what a JSON document is, and splits it into items that are yet to be parsed.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Map, Value as Json};

use crate::error::{CatalogError, Result};

pub(crate) enum Document<'a> {
    /// An item, an item collection, or items one to a line. A page of a search may link to the
    /// `next`.
    Items { items: Vec<&'a str>, is_single: bool, next: Option<Link> },
    /// A catalog or a collection.
    Catalog(Parent),
    /// A MosaicJSON.
    Mosaic,
}

/// A catalog or a collection.
pub(crate) struct Parent {
    pub(super) id: String,
    pub(super) links: Vec<Link>,
    /// The conformance classes, if this is the landing page of an API.
    pub(super) conforms_to: Vec<String>,
    /// What a collection says of its items' assets, by key.
    pub(super) item_assets: Option<Map<String, Json>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Link {
    pub(super) rel: Option<String>,
    pub(super) href: Option<String>,
    /// The remaining members describe a request to an API.
    pub(super) method: Option<String>,
    pub(super) body: Option<Map<String, Json>>,
    pub(super) merge: Option<bool>,
}

impl Link {
    pub(super) fn is(&self, relation: &str) -> bool {
        self.rel.as_deref() == Some(relation) && self.href.is_some()
    }
}

/// The members that tell the kinds of document apart. Another kind may give them any type.
#[derive(Deserialize)]
struct Outline<'a> {
    id: Option<Json>,
    stac_version: Option<IgnoredAny>,
    mosaicjson: Option<IgnoredAny>,
    #[serde(rename = "type")]
    kind: Option<Json>,
    assets: Option<IgnoredAny>,
    #[serde(borrow)]
    features: Option<Vec<&'a RawValue>>,
    #[serde(borrow)]
    links: Option<&'a RawValue>,
    #[serde(rename = "conformsTo")]
    conforms_to: Option<Vec<String>>,
    item_assets: Option<Map<String, Json>>,
}

impl Outline<'_> {
    fn is_item(&self) -> bool {
        self.is_feature() && self.assets.is_some()
    }

    fn is_feature(&self) -> bool {
        let kind = self.kind.as_ref().and_then(Json::as_str);
        kind.is_some_and(|kind| kind.trim().eq_ignore_ascii_case("Feature"))
    }

    fn links(&self) -> Result<Vec<Link>> {
        Ok(self.links.map_or(Ok(Vec::new()), |links| serde_json::from_str(links.get()))?)
    }
}

impl<'a> Document<'a> {
    pub(crate) fn parse(text: &'a str) -> Result<Self> {
        let mut values = serde_json::Deserializer::from_str(text).into_iter::<Outline<'_>>();
        let first = values.next().ok_or(CatalogError::Unrecognised)??;
        if first.mosaicjson.is_some() {
            Ok(Self::Mosaic)
        } else if let Some(features) = &first.features {
            let items: Vec<_> = features.iter().map(|feature| feature.get()).collect();
            let is_item =
                |item: &&str| serde_json::from_str(item).is_ok_and(|item: Outline| item.is_item());
            if !items.is_empty() && !items.iter().any(is_item) {
                return Err(CatalogError::Unrecognised);
            }
            let next = first.links()?.into_iter().find(|link| link.is("next"));
            Ok(Self::Items { items, is_single: false, next })
        } else if first.is_item() {
            let lines = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
            let items: Vec<_> = lines.map(|item| Ok(item?.get())).collect::<Result<_>>()?;
            Ok(Self::Items { is_single: items.len() == 1, items, next: None })
        } else if first.stac_version.is_some() && !first.is_feature() {
            Ok(Self::Catalog(Parent {
                id: first.id.as_ref().and_then(Json::as_str).unwrap_or_default().into(),
                links: first.links()?,
                conforms_to: first.conforms_to.unwrap_or_default(),
                item_assets: first.item_assets,
            }))
        } else {
            Err(CatalogError::Unrecognised)
        }
    }
}
