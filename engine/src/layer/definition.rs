//! What a layer is made of, as a request defines it and as the store records it.
//!
//! A new kind of layer is registered here: as a variant of [`Content`], and by its `type` in [`read_definition`].

use std::fs::File;
use std::io::Read;
use std::path::Path;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tilery_catalogs::Search;
use tilery_config::{Encoding, decode_text, decode_utf8};

use super::computed::{JoinDefinition, SummaryDefinition};
use super::file::SourceDefinition;
use super::map::{MapDefinition, looks_like_map_style};
use super::overlay::OverlayDefinition;
use super::raster::{BandDefinition, BandsDefinition, MosaicDefinition};
use super::record::{LayerDefinition, Record};
use super::stack::StackDefinition;
use crate::Error;
use crate::params::FOR_OVERLAYS;
use crate::source::{LayerOptions, UploadedFile};

pub(crate) const MAX_DEFINITION_BYTES: u64 = 4 << 20;

/// What a stored layer is made of.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type")]
pub(crate) enum Content {
    Upload(UploadedFile),
    Source(SourceDefinition),
    Mosaic(MosaicDefinition),
    Bands(BandsDefinition),
    Stack(StackDefinition),
    Overlay(OverlayDefinition),
    Join(JoinDefinition),
    Summary(SummaryDefinition),
    Map(MapDefinition),
}

impl Content {
    pub(crate) fn definition(&self) -> &dyn LayerDefinition {
        match self {
            Self::Upload(definition) => definition,
            Self::Source(definition) => definition,
            Self::Mosaic(definition) => definition,
            Self::Bands(definition) => definition,
            Self::Stack(definition) => definition,
            Self::Map(definition) => definition,
            Self::Overlay(definition) => definition,
            Self::Join(definition) => definition,
            Self::Summary(definition) => definition,
        }
    }

    /// Tells a map which of the operator's files it is written in, so that its sprite may lie beside that.
    pub(crate) fn set_file(&mut self, path: &Path) {
        if let Self::Map(map) = self {
            map.file = Some(path.into());
        }
    }

    /// Every path and URL that the definition names.
    pub(crate) fn urls(&self) -> Vec<&str> {
        match self {
            Self::Bands(bands) => bands.urls().collect(),
            other => other.definition().url().into_iter().collect(),
        }
    }

    /// Like [`Self::urls`], to make the paths absolute.
    pub(crate) fn urls_mut(&mut self) -> Vec<&mut String> {
        match self {
            Self::Source(source) => vec![&mut source.url],
            Self::Mosaic(mosaic) => mosaic.url.iter_mut().collect(),
            Self::Bands(bands) => bands.urls_mut(),
            _ => Vec::new(),
        }
    }
}

/// A layer that is made of files or of other layers. An overlay may also have overlay parameters. A
/// MapLibre style is a definition too.
#[derive(Debug, Deserialize, utoipa::ToSchema)]
#[schema(examples(json!({"type": "Stack", "layers": ["dem", {"id": "roads", "style": {"opacity": 0.5}}]})))]
pub struct Definition {
    /// `Source`, `Bands`, `Mosaic`, `Stack`, `Overlay`, `Join` or `Summary`.
    #[serde(rename = "type")]
    kind: String,
    url: Option<String>,
    #[serde(default)]
    layers: Vec<Value>,
    /// The bands of a `Bands` layer, by name.
    #[schema(value_type = Option<HashMap<String, BandDefinition>>)]
    bands: Option<IndexMap<String, BandDefinition>>,
    /// For a `Mosaic` whose `url` is a STAC API.
    search: Option<Box<Search>>,
    op: Option<String>,
    left: Option<String>,
    right: Option<String>,
    crs: Option<String>,
    table: Option<String>,
    encoding: Option<String>,
    /// `none` for a `Source` that is a table with no geometry.
    geometry: Option<String>,
    title: Option<String>,
    attribution: Option<String>,
    #[serde(flatten)]
    #[schema(value_type = ComputedKeys)]
    rest: serde_json::Map<String, Value>,
}

/// The keys of a `Join`, which also has `table`, and of a `Summary`, which also takes the parameters of `/zonal`.
#[derive(utoipa::ToSchema)]
#[expect(dead_code, reason = "it only describes what those definitions parse")]
struct ComputedKeys {
    /// The id of a join's vector layer.
    layer: Option<String>,
    /// Each key field of a join's layer, with the table's.
    on: Option<std::collections::HashMap<String, String>>,
    /// The id of the vector layer or raster that a summary measures.
    source: Option<String>,
    /// The id of a summary's polygons.
    zones: Option<String>,
    /// The field that a summary measures.
    attribute: Option<String>,
    /// A summary's statistics, such as `count`, `sum` and `mean`.
    stats: Option<Vec<String>>,
}

/// Parses a body as a definition, or returns `None` if it is a data file. `options` override the body's.
pub(crate) fn read_definition(
    body: &Path,
    options: &LayerOptions,
) -> Result<Option<Record>, Error> {
    let mut bytes = Vec::new();
    File::open(body)?.take(MAX_DEFINITION_BYTES).read_to_end(&mut bytes)?;
    let decoded = |bytes| decode_text(bytes, Some(Encoding::UTF_8)).content;
    // The start tells a binary upload, which is not worth decoding.
    if !decoded(&bytes[..bytes.len().min(4096)]).trim_start().starts_with('{')
        || !is_definition(decoded(&bytes).trim_start().as_bytes())
    {
        return Ok(None);
    }
    let unusable = |cause: &dyn std::fmt::Display| {
        Error::Unusable(format!(
            "the body is neither GeoJSON nor a layer definition ({cause}); a definition, of up to {} MiB, is \
             {{\"type\":\"Source\",\"url\":FILE}}, {{\"type\":\"Mosaic\",\"url\":FOLDER}}, {{\"type\":\"Mosaic\",\"layers\":[IDS]}}, \
             {{\"type\":\"Bands\",\"bands\":{{NAME:{{\"url\":FILE}}}}}}, \
             {{\"type\":\"Stack\",\"layers\":[{{\"id\":ID,\"style\":{{}}}}]}}, {{\"type\":\"Overlay\",\"op\":OP,\"left\":ID,\"right\":ID}}, \
             a Join, a Summary or a MapLibre style",
            MAX_DEFINITION_BYTES >> 20
        ))
    };
    let json = decode_utf8(&bytes).map_err(|cause| unusable(&cause))?;
    parse_with(&json, options, &unusable).map(Some)
}

/// Parses JSON that is known to be meant as a definition.
pub(crate) fn parse_definition(json: &str, options: &LayerOptions) -> Result<Record, Error> {
    parse_with(json, options, &|cause| Error::Unusable(cause.to_string()))
}

/// `unusable` makes the error for a malformed definition.
fn parse_with(
    json: &str,
    options: &LayerOptions,
    unusable: &dyn Fn(&dyn std::fmt::Display) -> Error,
) -> Result<Record, Error> {
    if let Some(map) = MapDefinition::read(json, options) {
        return map;
    }
    let Definition {
        kind,
        url,
        layers,
        bands,
        search,
        op,
        left,
        right,
        crs,
        mut table,
        encoding,
        geometry,
        title,
        attribution,
        rest,
    } = serde_json::from_str(json).map_err(|error| unusable(&error))?;
    if url.as_deref().is_some_and(is_connection_string) {
        // It may hold a password, which the error for a missing file would quote.
        return Err(Error::Unusable(
            "the url is a list of PostgreSQL's keywords; write postgresql://USER@HOST:PORT/DATABASE".into(),
        ));
    }
    let is_known = |key: &str| match &*kind {
        "Overlay" => FOR_OVERLAYS.contains(&key),
        other => matches!(other, "Join" | "Summary"),
    };
    if let Some(key) = rest.keys().find(|key| !is_known(key)) {
        return Err(unusable(&format_args!("it has the unknown field \"{key}\"")));
    }
    if bands.is_some() && kind != "Bands" {
        return Err(unusable(&"only a Bands layer has the field \"bands\""));
    }
    if search.is_some() && kind != "Mosaic" {
        return Err(unusable(&"only a Mosaic has a search"));
    }
    let content = match (kind.as_str(), url) {
        ("Source", Some(url)) if layers.is_empty() => Content::Source(SourceDefinition { url }),
        ("Source", _) => return Err(unusable(&"a Source has a url and no layers")),
        ("Mosaic", url) => Content::Mosaic(MosaicDefinition {
            layers: serde_json::from_value(layers.into()).map_err(|error| unusable(&error))?,
            url,
            search,
        }),
        ("Bands", None) if layers.is_empty() => {
            Content::Bands(BandsDefinition { bands: bands.unwrap_or_default() })
        }
        ("Bands", _) => {
            return Err(unusable(&"a Bands layer has bands, and each of those a url or a layer"));
        }
        ("Stack", _) => {
            let named = layers
                .into_iter()
                .map(|layer| if layer.is_string() { json!({"id": layer}) } else { layer });
            Content::Stack(StackDefinition {
                layers: serde_json::from_value(named.collect())
                    .map_err(|error| unusable(&error))?,
            })
        }
        ("Overlay", _) => match (op, left, right) {
            (Some(op), Some(left), Some(right)) => {
                Content::Overlay(OverlayDefinition { op, left, right, settings: rest.into() })
            }
            _ => return Err(unusable(&"an Overlay has op, left and right")),
        },
        ("Join", None) => Content::Join(JoinDefinition::parse(table.take(), rest)?),
        ("Summary", None) => Content::Summary(SummaryDefinition::parse(rest)?),
        (other, _) => return Err(unusable(&format_args!("its type is \"{other}\""))),
    };
    let overrides = options.clone();
    Ok(Record {
        content,
        options: LayerOptions {
            crs: overrides.crs.or(crs),
            table: overrides.table.or(table),
            encoding: overrides.encoding.or(encoding),
            geometry: overrides.geometry.or(geometry),
            title: overrides.title.or(title),
            attribution: overrides.attribution.or(attribution),
        },
    })
}

/// Whether a string names a database as GDAL's `PG:` or QGIS does, and not by a URL.
fn is_connection_string(text: &str) -> bool {
    let is_secret = |word: &str| word.trim_start_matches(['"', '\'']).starts_with("password=");
    text.starts_with("PG:") || text.split_whitespace().any(is_secret)
}

/// Whether a JSON object is meant as a definition, and not as GeoJSON, STAC or the like.
fn is_definition(json: &[u8]) -> bool {
    const OF_DATA: [&str; 7] = [
        "features",
        "geometry",
        "geometries",
        "coordinates",
        "objects",
        "stac_version",
        "mosaicjson",
    ];
    let Ok(members) = serde_json::from_slice::<serde_json::Map<_, _>>(json) else {
        // The JSON is malformed, cut at the size limit, or newline-delimited.
        let start = String::from_utf8_lossy(&json[..json.len().min(32)]);
        return ["Source", "Bands", "Mosaic", "Stack", "Overlay", "Join", "Summary"]
            .iter()
            .any(|kind| start.contains(&format!("\"{kind}\"")))
            || looks_like_map_style(&String::from_utf8_lossy(json));
    };
    let is_option = |key: &str, value: &Value| {
        key == "geometry"
            && value.is_string()
            && members.get("type").is_some_and(|kind| kind == "Source")
    };
    !members
        .iter()
        .any(|(key, value)| OF_DATA.contains(&&*key.to_lowercase()) && !is_option(key, value))
}
