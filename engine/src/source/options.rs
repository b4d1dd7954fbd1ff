//! The options with which a layer is opened.

use serde::{Deserialize, Serialize};
use tilery_geo::Crs;

use crate::Error;

/// Options that supply or override what a layer's file says about itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct LayerOptions {
    /// The CRS of a file that declares none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub crs: Option<String>,
    /// The table to read, if a vector file or a database has several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub table: Option<String>,
    /// The character encoding of a vector file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encoding: Option<String>,
    /// `none` reads a CSV or Parquet file as a table with no geometry, for a `Join`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[param(pattern = "^none$")]
    pub geometry: Option<String>,
    /// A human-readable name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// Credit for the data.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attribution: Option<String>,
}

impl LayerOptions {
    /// Whether the `geometry` option asks for a table with no geometry.
    pub(crate) fn is_plain_table(&self) -> Result<bool, Error> {
        match self.geometry.as_deref() {
            None => Ok(false),
            Some(none) if none.eq_ignore_ascii_case("none") => Ok(true),
            Some(other) => {
                Err(Error::parameter("geometry", format!("found {other:?}; its one value is none")))
            }
        }
    }

    /// The `crs` option, parsed.
    pub(crate) fn given_crs(&self) -> Result<Option<Crs>, Error> {
        let crs = self.crs.as_deref().map(Crs::parse).transpose();
        crs.map_err(|error| Error::parameter("crs", error))
    }
}
