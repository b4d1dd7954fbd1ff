//! What the store says of one layer.

use serde::{Deserialize, Serialize};

use crate::Error;

/// What a stored layer is made of.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type")]
pub(crate) enum Content {
    /// A file in the store.
    Upload { file: String, blake3: String },
    /// A file elsewhere.
    Source { url: String },
    /// Other layers, or the files in a folder.
    Mosaic {
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        layers: Vec<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        url: Option<String>,
    },
    /// Other layers, from the bottom up.
    Stack { layers: Vec<Stacked> },
    /// Two other layers, and the overlay's parameters.
    Overlay { op: String, left: String, right: String, settings: serde_json::Value },
}

/// A layer in a stack.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Stacked {
    pub(crate) id: String,
    #[serde(default)]
    pub(crate) style: serde_json::Map<String, serde_json::Value>,
}

/// What a user says about a layer beside its content.
#[derive(Clone, Debug, Default, Serialize, Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct LayerOptions {
    /// The coordinate system of a file that names none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub crs: Option<String>,
    /// The table to read, of a vector file that has several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub table: Option<String>,
    /// The encoding of a vector file's text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encoding: Option<String>,
    /// A name for people.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// Credit for the data.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attribution: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Record {
    #[serde(flatten)]
    pub(crate) content: Content,
    #[serde(flatten)]
    pub(crate) options: LayerOptions,
}

impl Record {
    /// The name of its file in `sources/`, if it is an upload.
    pub(crate) fn upload(&self) -> Option<&str> {
        if let Content::Upload { file, .. } = &self.content { Some(file) } else { None }
    }
}

pub(crate) fn parse_record(json: &[u8]) -> Result<Record, Error> {
    serde_json::from_slice(json)
        .map_err(|error| Error::Unusable(format!("its stored record is damaged: {error}")))
}
