//! The JSON documents of OGC API - Tiles and Features.

use std::collections::BTreeMap;

use serde::Serialize;
use tilery_geo::CrsName;
use utoipa::ToSchema;

#[derive(Serialize, ToSchema)]
#[schema(as = OgcLink)]
pub(super) struct Link {
    pub(super) rel: String,
    pub(super) r#type: &'static str,
    pub(super) href: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schema(required = false)]
    pub(super) templated: bool,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Landing {
    pub(super) title: &'static str,
    pub(super) description: &'static str,
    pub(super) links: Vec<Link>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Conformance {
    pub(super) conforms_to: Vec<String>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Collections {
    pub(super) collections: Vec<Collection>,
    pub(super) links: Vec<Link>,
}

#[derive(Default, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Collection {
    pub(super) id: String,
    pub(super) title: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) attribution: Option<String>,
    /// Absent for a table with no geometry.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) extent: Option<Extent>,
    pub(super) data_type: &'static str,
    /// `feature` if the collection has items, or else `none`. Clients take its absence for `feature`.
    pub(super) item_type: &'static str,
    /// The CRSs that items are offered in. Any other that has a code is served too.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    pub(super) crs: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) storage_crs: Option<String>,
    pub(super) links: Vec<Link>,
}

/// A page of features, as GeoJSON.
#[derive(ToSchema)]
#[schema(as = OgcItems, rename_all = "camelCase")]
#[expect(dead_code, reason = "it only describes the response")]
pub(super) struct Items {
    r#type: String,
    /// How many features match on all pages; absent if counting them would take long.
    number_matched: Option<usize>,
    number_returned: usize,
    links: Vec<Link>,
    features: Vec<Item>,
}

/// A feature, as GeoJSON. Only one that is asked for by its id has links.
#[derive(ToSchema)]
#[schema(as = OgcItem)]
#[expect(dead_code, reason = "it only describes the response")]
pub(super) struct Item {
    r#type: String,
    id: Option<serde_json::Value>,
    #[schema(value_type = Object)]
    properties: (),
    #[schema(value_type = Option<Object>)]
    geometry: (),
    links: Option<Vec<Link>>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Extent {
    pub(super) spatial: SpatialExtent,
}

#[derive(Serialize, ToSchema)]
pub(super) struct SpatialExtent {
    #[schema(value_type = Vec<Vec<f64>>)]
    pub(super) bbox: [[f64; 4]; 1],
    pub(super) crs: &'static str,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Tilesets {
    pub(super) tilesets: Vec<TilesetEntry>,
    pub(super) links: Vec<Link>,
}

/// A tileset's entry in a list.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct TilesetEntry {
    pub(super) title: String,
    pub(super) data_type: &'static str,
    pub(super) crs: CrsName,
    #[serde(rename = "tileMatrixSetURI", skip_serializing_if = "Option::is_none")]
    pub(super) tile_matrix_set_uri: Option<String>,
    pub(super) links: Vec<Link>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = OgcTileset)]
pub(super) struct Tileset {
    #[serde(flatten)]
    pub(super) entry: TilesetEntry,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) attribution: Option<String>,
    pub(super) bounding_box: BoundingBox,
    pub(super) tile_matrix_set_limits: Vec<MatrixLimits>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) layers: Option<Vec<TilesetLayer>>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct BoundingBox {
    pub(super) lower_left: [f64; 2],
    pub(super) upper_right: [f64; 2],
    pub(super) crs: CrsName,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct MatrixLimits {
    pub(super) tile_matrix: String,
    pub(super) min_tile_row: u32,
    pub(super) max_tile_row: u32,
    pub(super) min_tile_col: u32,
    pub(super) max_tile_col: u32,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct TilesetLayer {
    pub(super) id: String,
    pub(super) data_type: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) geometry_dimension: Option<u8>,
    pub(super) properties_schema: PropertiesSchema,
}

#[derive(Serialize, ToSchema)]
pub(super) struct PropertiesSchema {
    pub(super) r#type: &'static str,
    pub(super) properties: BTreeMap<String, PropertyType>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct PropertyType {
    pub(super) r#type: &'static str,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct MatrixSets {
    pub(super) tile_matrix_sets: Vec<MatrixSetEntry>,
    pub(super) links: Vec<Link>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct MatrixSetEntry {
    pub(super) id: String,
    pub(super) title: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) uri: Option<String>,
    pub(super) crs: CrsName,
    pub(super) links: Vec<Link>,
}
