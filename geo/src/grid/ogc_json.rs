//! The JSON encoding of OGC tile matrix sets, versions 2.0 and 1.0.

use serde::Deserialize;
use serde_json::Value;

use super::published::{Corner, Metadata, STANDARD_PIXEL, metres_per_unit};
use super::{Level, TileGrid};
use crate::code::key_in;
use crate::error::excerpt;
use crate::{Crs, GeoError, epsg};

const MAX_TILE_PIXELS: u32 = 1024;
const MAX_LEVELS: usize = 256;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct MatrixSet {
    id: Option<String>,
    identifier: Option<String>,
    #[serde(default)]
    title: Value,
    #[serde(default)]
    uri: Value,
    #[serde(alias = "supportedCRS")]
    crs: Value,
    #[serde(default)]
    ordered_axes: Vec<String>,
    #[serde(alias = "tileMatrix")]
    tile_matrices: Vec<Matrix>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Matrix {
    #[serde(default)]
    id: Value,
    cell_size: Option<f64>,
    scale_denominator: Option<f64>,
    corner_of_origin: Option<Corner>,
    #[serde(alias = "topLeftCorner")]
    point_of_origin: (f64, f64),
    tile_width: u32,
    tile_height: u32,
    #[serde(rename = "matrixWidth")]
    columns: u32,
    #[serde(rename = "matrixHeight")]
    rows: u32,
    #[serde(alias = "variableMatrixWidth")]
    variable_matrix_widths: Option<Vec<Value>>,
}

pub(super) fn read(text: &str) -> Result<TileGrid, GeoError> {
    let set: MatrixSet =
        serde_json::from_str(text).map_err(|error| GeoError::InvalidGrid(error.to_string()))?;
    let id = set.id.or(set.identifier).unwrap_or_default();
    if id.is_empty() || !id.chars().all(|c| c.is_ascii_alphanumeric() || "_-.:".contains(c)) {
        return Err(GeoError::InvalidGrid(format!(
            "the id is {}; expected letters, digits and _ - . : only, since it goes into addresses",
            excerpt(&id)
        )));
    }
    let name = crs_name(&set.crs).ok_or_else(|| {
        GeoError::InvalidGrid("crs has no code; expected a URI, WKT, or PROJJSON with an id".into())
    })?;
    let crs = Crs::parse(&name)?;
    if !(1..=MAX_LEVELS).contains(&set.tile_matrices.len()) {
        let count = set.tile_matrices.len();
        return Err(GeoError::InvalidGrid(format!("found {count} matrices; expected 1 to 256")));
    }
    let swapped = northing_comes_first(&name, set.ordered_axes.first());
    let mut levels = Vec::new();
    for (index, matrix) in set.tile_matrices.iter().enumerate() {
        let in_matrix = |problem| GeoError::InvalidGrid(format!("matrix {index} {problem}"));
        levels.push(matrix.level(&crs, swapped).map_err(in_matrix)?);
    }
    levels.sort_by(|a, b| b.units_per_pixel.total_cmp(&a.units_per_pixel));
    // Matrices are published with their zoom as id, so a set numbered otherwise loses its
    // registered URI.
    let mut matrices = set.tile_matrices.iter().enumerate();
    let keeps_ids = matrices.all(|(z, matrix)| matrix.id.as_str() == Some(&z.to_string()));
    let metadata = Metadata {
        title: set.title.as_str().map(str::to_owned),
        uri: set.uri.as_str().filter(|_| keeps_ids).map(str::to_owned),
        scale_set: None,
        is_crs84: crs == Crs::wgs84() && !name.to_ascii_lowercase().contains("epsg"),
    };
    Ok(TileGrid { id: id.into(), crs, levels: levels.into(), metadata: metadata.into() })
}

fn crs_name(crs: &Value) -> Option<String> {
    if let Some(text) = crs.as_str().or(crs["uri"].as_str()).or(crs["wkt"].as_str()) {
        return Some(text.into());
    }
    let id = crs["wkt"].get("id")?;
    Some(format!("{}:{}", id["authority"].as_str()?, id["code"].to_string().trim_matches('"')))
}

/// Whether points are northing first: by `orderedAxes`, or else by the CRS's official axis order.
fn northing_comes_first(crs_name: &str, first_label: Option<&String>) -> bool {
    let has_authority =
        ["epsg", "esri"].iter().any(|name| crs_name.to_ascii_lowercase().contains(name));
    let official = key_in(crs_name).filter(|_| has_authority).and_then(epsg::first_axis);
    let (is_northing, official_label) = official.unwrap_or((false, ""));
    let official_label = official_label.to_ascii_uppercase();
    match first_label.map(|label| label.to_ascii_uppercase()).as_deref() {
        None => is_northing,
        // In many national CRSs X is the northing.
        Some(label @ ("X" | "Y")) if matches!(official_label.as_str(), "X" | "Y") => {
            is_northing == (label == official_label)
        }
        Some(label) => label == "Y" || label.starts_with("LAT") || label.starts_with('N'),
    }
}

impl Matrix {
    fn level(&self, crs: &Crs, swapped: bool) -> Result<Level, String> {
        if self.variable_matrix_widths.as_ref().is_some_and(|widths| !widths.is_empty()) {
            return Err("has variableMatrixWidths; every row must have the same tiles".into());
        }
        let (width, height) = (self.tile_width, self.tile_height);
        if width.min(height) == 0 || width.max(height) > MAX_TILE_PIXELS {
            return Err(format!(
                "has tiles of {width} x {height}; expected 1 to 1024 pixels a side"
            ));
        }
        if self.columns == 0 || self.rows == 0 {
            return Err("has no tiles; expected a matrixWidth and matrixHeight above 0".into());
        }
        let metres = metres_per_unit(crs);
        let from_scale = self.scale_denominator.map(|scale| scale * STANDARD_PIXEL / metres);
        let units_per_pixel = (self.cell_size.or(from_scale))
            .filter(|size| (1e-30..1e30).contains(size))
            .ok_or("has no pixel size; expected a cellSize or scaleDenominator above 0")?;
        let (first, second) = self.point_of_origin;
        Ok(Level {
            units_per_pixel,
            origin: if swapped { (second, first) } else { (first, second) },
            rows_rise: self.corner_of_origin == Some(Corner::BottomLeft),
            tile_size: (width, height),
            matrix_size: (self.columns, self.rows),
        })
    }
}
