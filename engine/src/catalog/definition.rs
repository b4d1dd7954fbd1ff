//! A JSON body that defines a layer instead of being one.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::Deserialize;

use super::store::{Content, Record, UploadOptions};
use crate::Error;

const LARGEST: u64 = 4 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Definition {
    #[serde(rename = "type")]
    kind: String,
    url: Option<String>,
    #[serde(default)]
    layers: Vec<String>,
    crs: Option<String>,
    table: Option<String>,
    encoding: Option<String>,
    title: Option<String>,
    attribution: Option<String>,
}

/// The record that a body defines; nothing if the body is a file. The query's options win over the body's.
pub(super) fn read(body: &Path, options: &UploadOptions) -> Result<Option<Record>, Error> {
    let mut bytes = Vec::new();
    File::open(body)?.take(LARGEST).read_to_end(&mut bytes)?;
    let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii_start();
    if !json.starts_with(b"{") || !is_definition(json) {
        return Ok(None);
    }
    let unusable = |cause: &dyn std::fmt::Display| {
        Error::Unusable(format!(
            "the body is neither GeoJSON nor a layer definition ({cause}); a definition, of up to {} MiB, is \
             {{\"type\":\"Source\",\"url\":FILE}}, {{\"type\":\"Mosaic\",\"url\":FOLDER}} or {{\"type\":\"Mosaic\",\"layers\":[IDS]}}",
            LARGEST >> 20
        ))
    };
    let Definition { kind, url, layers, crs, table, encoding, title, attribution } =
        serde_json::from_slice(json).map_err(|error| unusable(&error))?;
    let content = match (kind.as_str(), url) {
        ("Source", Some(url)) if layers.is_empty() => Content::Source { url },
        ("Source", _) => return Err(unusable(&"a Source has a url and no layers")),
        ("Mosaic", url) => Content::Mosaic { layers, url },
        (other, _) => return Err(unusable(&format_args!("its type is \"{other}\""))),
    };
    let given = options.clone();
    Ok(Some(Record {
        content,
        options: UploadOptions {
            crs: given.crs.or(crs),
            table: given.table.or(table),
            encoding: given.encoding.or(encoding),
            title: given.title.or(title),
            attribution: given.attribution.or(attribution),
        },
    }))
}

/// Whether a JSON object is meant as a definition, and not as features.
fn is_definition(json: &[u8]) -> bool {
    const GEOMETRIC: [&str; 5] = ["features", "geometry", "geometries", "coordinates", "objects"];
    let Ok(members) = serde_json::from_slice::<serde_json::Map<_, _>>(json) else {
        // It is broken, cut at the limit, or one of many lines.
        let start = String::from_utf8_lossy(&json[..json.len().min(32)]);
        return start.contains("\"Source\"") || start.contains("\"Mosaic\"");
    };
    !members.keys().any(|key| GEOMETRIC.contains(&&*key.to_lowercase()))
}
