//! The part of a layer's description that depends on its kind.

use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

/// What a layer has, by its `kind`.
#[derive(Debug, Serialize, ToSchema)]
#[serde(tag = "kind", rename_all = "lowercase")]
#[schema(as = LayerDetails)]
pub(super) enum Details {
    Raster {
        width: u32,
        height: u32,
        compression: &'static str,
        /// How many times smaller each is.
        overviews: Vec<u32>,
        /// In bytes.
        size: u64,
        #[serde(flatten)]
        samples: Samples,
    },
    Mosaic {
        file_count: usize,
        /// The files that are left out, and why.
        skipped: Vec<String>,
        #[serde(flatten)]
        samples: Samples,
    },
    Vector {
        feature_count: usize,
        vertex_count: usize,
        geometry_types: Vec<String>,
        fields: Vec<FieldDescription>,
        format: &'static str,
        table: Option<String>,
        /// What was assumed or left out in reading the file.
        notes: Vec<String>,
        /// In bytes.
        size: u64,
    },
    Archive {
        /// Its tiles' extension.
        format: &'static str,
        /// `mbtiles` or `pmtiles`.
        container: &'static str,
        /// As in its metadata.
        #[serde(skip_serializing_if = "Option::is_none")]
        vector_layers: Option<Value>,
        /// In bytes.
        size: u64,
    },
    Stack {
        /// From the bottom up.
        layers: Vec<Stacked>,
    },
    /// It also has the overlay parameters that it is saved with.
    Overlay {
        op: &'static str,
        left: String,
        right: String,
        #[serde(flatten)]
        #[schema(value_type = Object)]
        settings: Value,
        #[serde(skip_serializing_if = "Option::is_none")]
        fields: Option<Vec<FieldDescription>>,
        #[serde(flatten)]
        samples: Option<Samples>,
    },
}

#[derive(Debug, Serialize, ToSchema)]
pub(super) struct Samples {
    pub(super) dtype: &'static str,
    /// A number, null, or text for NaN and the infinities.
    pub(super) nodata: Value,
    pub(super) bands: Vec<Band>,
}

#[derive(Debug, Serialize, ToSchema)]
pub(super) struct Band {
    pub(super) index: usize,
    pub(super) name: String,
    pub(super) dtype: &'static str,
    pub(super) colorinterp: &'static str,
    pub(super) scale: f64,
    pub(super) offset: f64,
    /// The unit of its values, after scale and offset.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) unit: Option<String>,
}

#[derive(Debug, Serialize, ToSchema)]
pub(super) struct FieldDescription {
    pub(super) name: String,
    /// `boolean`, `integer`, `real` or `text`.
    pub(super) r#type: &'static str,
}

#[derive(Debug, Serialize, ToSchema)]
pub(super) struct Stacked {
    pub(super) id: String,
    #[schema(value_type = Object)]
    pub(super) style: Value,
}
