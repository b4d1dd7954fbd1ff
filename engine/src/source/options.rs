//! The options with which a layer is opened.

use serde::{Deserialize, Serialize};
use tilery_geo::Crs;

use crate::Error;

/// Options that supply or override what a layer's file says about itself.
#[derive(Clone, Debug, Default, Serialize, Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct LayerOptions {
    /// The CRS of a file that declares none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub crs: Option<String>,
    /// The table to read, if a vector file has several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub table: Option<String>,
    /// The character encoding of a vector file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encoding: Option<String>,
    /// A human-readable name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// Credit for the data.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attribution: Option<String>,
}

impl LayerOptions {
    /// The `crs` option, parsed.
    pub(crate) fn given_crs(&self) -> Result<Option<Crs>, Error> {
        let crs = self.crs.as_deref().map(Crs::parse).transpose();
        crs.map_err(|error| Error::parameter("crs", error))
    }
}
