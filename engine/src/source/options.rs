//! What a user says about a file beside its content.

use serde::{Deserialize, Serialize};
use tilery_geo::Crs;

use crate::Error;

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

impl LayerOptions {
    /// The CRS that the user gave, parsed.
    pub(crate) fn given_crs(&self) -> Result<Option<Crs>, Error> {
        let crs = self.crs.as_deref().map(Crs::parse).transpose();
        crs.map_err(|error| Error::parameter("crs", error))
    }
}
