//! A MapLibre style as the definition of a layer.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

use super::MapLayer;
use super::sources::Address;
use crate::Error;
use crate::layer::record::{LayerDefinition, OpenContext, Rank, Record};
use crate::layer::{Content, SharedSource};
use crate::source::LayerOptions;

/// The stored form of a map.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct MapDefinition {
    pub(super) style: Json,
    /// The style's file, if the operator serves it. Its sprite may lie beside it.
    #[serde(skip)]
    pub(crate) file: Option<PathBuf>,
}

/// Whether a JSON object is meant as a MapLibre style.
fn is_map_style(members: &Map<String, Json>) -> bool {
    !members.contains_key("type")
        && members.contains_key("layers")
        && (members.contains_key("sources") || members.get("version").is_some_and(|it| *it == 8))
}

/// Whether text that is not valid JSON seems to be meant as a MapLibre style.
pub(crate) fn looks_like_map_style(text: &str) -> bool {
    let start = &text[..text.floor_char_boundary(1 << 16)];
    let is_data = ["\"coordinates\"", "\"stac_version\""].iter().any(|key| start.contains(key));
    start.contains("tilery://") && !is_data
}

pub(super) fn unusable(cause: impl std::fmt::Display) -> Error {
    Error::Unusable(format!("the MapLibre style cannot be used: {cause}"))
}

impl MapDefinition {
    /// The record of some JSON, if that is meant as a style. `options` override its `name`.
    pub(crate) fn read(json: &str, options: &LayerOptions) -> Option<Result<Record, Error>> {
        match serde_json::from_str(json) {
            Ok(members) => is_map_style(&members).then(|| Self::record(members, options)),
            Err(error) => looks_like_map_style(json).then(|| {
                let hint = if error.is_eof() { "; is it cut short, or over 4 MiB?" } else { "" };
                Err(unusable(format_args!("it is not valid JSON: {error}{hint}")))
            }),
        }
    }

    fn record(members: Map<String, Json>, options: &LayerOptions) -> Result<Record, Error> {
        let mut style = Json::Object(members);
        if style["version"].as_f64() != Some(8.0) {
            return Err(unusable(format_args!(
                "its \"version\" is {}, and must be 8",
                style["version"]
            )));
        } else if !style["sources"].is_object() && !style["sources"].is_null() {
            return Err(unusable("\"sources\" must be an object"));
        }
        restore_addresses(&mut style);
        let text =
            |key: &str| style[key].as_str().filter(|it| !it.trim().is_empty()).map(str::to_owned);
        let options = LayerOptions {
            title: options.title.clone().or_else(|| text("title")).or_else(|| text("name")),
            attribution: options
                .attribution
                .clone()
                .or_else(|| text("attribution"))
                .or_else(|| credits(&style)),
            ..LayerOptions::default()
        };
        Ok(Record { content: Content::Map(Self { style, file: None }), options })
    }

    pub(super) fn sources(&self) -> impl Iterator<Item = (&String, &Json)> {
        self.style["sources"].as_object().into_iter().flatten()
    }
}

/// The attributions of a style's sources, without their markup.
fn credits(style: &Json) -> Option<String> {
    let mut all = Vec::new();
    for source in style["sources"].as_object()?.values() {
        let pieces = source["attribution"].as_str().unwrap_or_default().split('<').enumerate();
        let text = pieces
            .map(|(at, piece)| piece.split_once('>').filter(|_| at > 0).map_or(piece, |it| it.1));
        let credit = text.collect::<String>().replace("&copy;", "©").replace("&amp;", "&");
        all.extend(Some(credit).filter(|credit| !credit.is_empty() && !all.contains(credit)));
    }
    Some(all.join("; ")).filter(|all| !all.is_empty())
}

/// Gives the sources of a `style.json` that Tilery wrote their `tilery://` addresses again, so that it
/// can be edited elsewhere and sent back.
fn restore_addresses(style: &mut Json) {
    let recorded =
        style.get_mut("metadata").and_then(|it| it.as_object_mut()?.remove("tilery:sources"));
    for (name, original) in recorded.iter().filter_map(Json::as_object).flatten() {
        let Some((address, source)) = Address::of(original).zip(style["sources"].get_mut(name))
        else {
            continue;
        };
        let route = format!("/layers/{}/tiles/", address.ids);
        if source["tiles"][0].as_str().is_some_and(|url| url.contains(&route)) {
            source.clone_from(original);
        }
    }
}

impl LayerDefinition for MapDefinition {
    fn members(&self) -> Vec<&str> {
        let addresses = self.sources().filter_map(|(_, source)| Address::of(source));
        let mut ids: Vec<_> = addresses.flat_map(Address::ids).collect();
        ids.sort_unstable();
        ids.dedup();
        ids
    }

    fn names_files(&self) -> bool {
        let layers = self.style["layers"].as_array().into_iter().flatten();
        let groups = layers.flat_map(|layer| [&layer["layout"], &layer["paint"]]);
        let mut names = groups.filter_map(Json::as_object).flat_map(Map::keys);
        !self.style["sprite"].is_null()
            && names.any(|name| name == "icon-image" || name.ends_with("-pattern"))
    }

    fn rank(&self) -> Rank {
        Rank::Map
    }

    fn open(&self, context: &OpenContext<'_>) -> Result<SharedSource, Error> {
        Ok(Arc::new(MapLayer::open(self, context)?))
    }
}
