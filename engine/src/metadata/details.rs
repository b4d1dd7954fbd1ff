//! The part of a layer's description that depends on its kind.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

use crate::analysis::JoinReport;

/// The details that depend on a layer's `kind`.
#[derive(Debug, Serialize, ToSchema)]
#[serde(tag = "kind", rename_all = "lowercase")]
#[schema(as = LayerDetails)]
pub(crate) enum Details {
    Raster {
        width: u32,
        height: u32,
        compression: &'static str,
        /// Each overview's reduction factor.
        overviews: Vec<u32>,
        georeferencing: Georeferencing,
        /// The file's size in bytes.
        size: u64,
        #[serde(flatten)]
        samples: SampleDetails,
    },
    Mosaic {
        file_count: usize,
        /// How many scenes the files make. For a search both are those of a sample.
        scene_count: usize,
        /// The files that are left out, and why.
        skipped: Vec<String>,
        /// The dates of the files, the oldest first, if all have one and there are at most 10,000.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        #[schema(required = false)]
        datetimes: Vec<String>,
        /// The first and the last date.
        #[serde(skip_serializing_if = "Option::is_none")]
        interval: Option<[String; 2]>,
        /// The properties of a catalog's items, for `filter` and `sortby`.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        #[schema(required = false)]
        properties: Vec<String>,
        #[serde(flatten)]
        samples: SampleDetails,
    },
    /// A cube. Its size, dates and bands are those of its default variable.
    Cube {
        /// `netCDF`, `Zarr` or `GRIB`.
        format: &'static str,
        width: u32,
        height: u32,
        file_count: usize,
        /// The variables that are maps. The first is the default.
        variables: Vec<VariableDetails>,
        /// The dimensions that are not horizontal, by name.
        #[schema(value_type = HashMap<String, DimensionDetails>)]
        dimensions: IndexMap<String, DimensionDetails>,
        /// The times of the steps, the oldest first, if there are at most 10,000.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        #[schema(required = false)]
        datetimes: Vec<String>,
        /// The first and the last time.
        #[serde(skip_serializing_if = "Option::is_none")]
        interval: Option<[String; 2]>,
        /// The files and variables that are left out, and why.
        skipped: Vec<String>,
        #[serde(flatten)]
        samples: SampleDetails,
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
        /// The file's size in bytes.
        size: u64,
        #[serde(flatten)]
        computation: Box<Computation>,
    },
    /// A table with no geometry.
    Table {
        row_count: usize,
        fields: Vec<FieldDescription>,
        format: &'static str,
        /// What was assumed or left out in reading the file.
        notes: Vec<String>,
        /// The file's size in bytes.
        size: u64,
    },
    Archive {
        /// The tiles' file extension.
        format: &'static str,
        /// `mbtiles` or `pmtiles`.
        container: &'static str,
        /// The vector layers that the archive's metadata lists.
        #[serde(skip_serializing_if = "Option::is_none")]
        vector_layers: Option<Value>,
        /// The file's size in bytes.
        size: u64,
    },
    Stack {
        /// The members, from the bottom up.
        layers: Vec<StackedLayer>,
    },
    /// A MapLibre style.
    Map {
        /// The ids of the layers that its sources name.
        sources: Vec<String>,
        /// How many of its layers are drawn.
        style_layers: usize,
        /// What is not drawn as it asks.
        notes: Vec<String>,
    },
    /// An overlay, with the overlay parameters of its definition.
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
        samples: Option<SampleDetails>,
    },
}

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Variable)]
pub(crate) struct VariableDetails {
    pub(crate) name: String,
    /// The long name, or else the name.
    pub(crate) title: String,
    /// The units of the physical values; null if the file gives none.
    pub(crate) units: Option<String>,
    /// The names of the dimensions that are not horizontal.
    pub(crate) dimensions: Vec<String>,
    /// The variable's times, if they are not the layer's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) datetimes: Option<Vec<String>>,
}

#[derive(Debug, Default, Serialize, ToSchema)]
#[schema(as = Dimension)]
pub(crate) struct DimensionDetails {
    /// Numbers, names or times: the first 10,000. A dimension with no coordinate has its indices.
    pub(crate) values: Vec<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) units: Option<String>,
}

/// How a vector layer was made from other layers, if it was.
#[derive(Clone, Debug, Default, Serialize, ToSchema)]
pub(crate) struct Computation {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) join: Option<JoinDetails>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) summary: Option<SummaryDetails>,
}

/// A join's definition, and how well its keys matched.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub(crate) struct JoinDetails {
    pub(crate) layer: String,
    pub(crate) table: String,
    pub(crate) on: BTreeMap<String, String>,
    #[serde(flatten)]
    pub(crate) report: JoinReport,
}

/// A summary's layers, and the parameters of its definition.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub(crate) struct SummaryDetails {
    pub(crate) source: String,
    pub(crate) zones: String,
    #[serde(flatten)]
    #[schema(value_type = Object)]
    pub(crate) settings: Value,
}

/// How a raster's pixels are tied to its CRS.
#[derive(Debug, Serialize, ToSchema)]
#[serde(tag = "method", rename_all = "snake_case")]
pub(crate) enum Georeferencing {
    Geotransform,
    ControlPoints {
        /// What was fitted to the points: `affine`, `homography` or `quadratic`.
        model: &'static str,
        count: usize,
        /// The root mean square of the points' residuals, in pixels.
        rms_residual: f64,
        /// The largest residual, in pixels.
        max_residual: f64,
    },
}

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Samples)]
pub(crate) struct SampleDetails {
    pub(crate) dtype: &'static str,
    /// A number, null, or a string for NaN and the infinities.
    pub(crate) nodata: Value,
    pub(crate) bands: Vec<BandDetails>,
}

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Band)]
pub(crate) struct BandDetails {
    pub(crate) index: usize,
    pub(crate) name: String,
    /// The band's other names, such as `red`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    pub(crate) aliases: Vec<String>,
    /// The named bits of a quality band.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    pub(crate) bit_fields: Vec<tilery_catalogs::BitField>,
    pub(crate) dtype: &'static str,
    pub(crate) colorinterp: &'static str,
    pub(crate) scale: f64,
    pub(crate) offset: f64,
    /// The unit of the band's values, after scale and offset.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) unit: Option<String>,
}

#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct FieldDescription {
    pub(crate) name: String,
    /// `boolean`, `integer`, `real` or `text`.
    pub(crate) r#type: &'static str,
}

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Stacked)]
pub(crate) struct StackedLayer {
    pub(crate) id: String,
    #[schema(value_type = Object)]
    pub(crate) style: Value,
}
