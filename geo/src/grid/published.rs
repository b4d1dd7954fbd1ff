//! Writes the JSON encoding of OGC tile matrix sets, version 2.0.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Level, TileGrid};
use crate::{Crs, epsg};

/// The size in metres of the pixel that scale denominators refer to.
pub(super) const STANDARD_PIXEL: f64 = 0.000_28;
const CRS84: &str = "http://www.opengis.net/def/crs/OGC/1.3/CRS84";

/// The descriptive metadata of a tile matrix set.
#[derive(Debug, Default)]
pub(super) struct Metadata {
    pub(super) title: Option<String>,
    pub(super) uri: Option<String>,
    pub(super) scale_set: Option<String>,
    /// Whether the CRS is named as CRS84: WGS 84 with longitude first.
    pub(super) is_crs84: bool,
}

/// An OGC tile matrix set.
#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct TileMatrixSet {
    /// The identifier used in URLs.
    pub id: String,
    /// A human-readable title.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// The URI of the set in a register.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uri: Option<String>,
    /// The CRS that tiles are drawn in.
    pub crs: CrsName,
    /// The axis order of coordinates.
    #[schema(value_type = Vec<String>)]
    pub ordered_axes: [&'static str; 2],
    /// The URI of the well-known scale set that the levels follow.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub well_known_scale_set: Option<String>,
    /// The levels, coarsest first.
    pub tile_matrices: Vec<TileMatrix>,
}

/// A CRS in OGC documents.
#[derive(Debug, Serialize, ToSchema)]
#[serde(untagged)]
pub enum CrsName {
    /// The URI of a CRS that has a code.
    Uri(String),
    /// A CRS without a code.
    Defined {
        /// The definition as WKT.
        wkt: String,
    },
}

/// One level of a tile matrix set.
#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct TileMatrix {
    /// The zoom.
    pub id: String,
    /// The scale at which a pixel is 0.28 mm.
    pub scale_denominator: f64,
    /// A pixel's size in the CRS's unit.
    pub cell_size: f64,
    /// Where rows and columns count from.
    pub corner_of_origin: Corner,
    /// The origin's coordinates, in the set's axis order.
    pub point_of_origin: [f64; 2],
    /// Tile width in pixels.
    pub tile_width: u32,
    /// Tile height in pixels.
    pub tile_height: u32,
    /// The number of tile columns.
    pub matrix_width: u32,
    /// The number of tile rows.
    pub matrix_height: u32,
}

/// The corner of a matrix that holds its first tile.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum Corner {
    /// Rows count downwards.
    TopLeft,
    /// Rows count upwards.
    BottomLeft,
}

impl TileGrid {
    /// The document to serialise as an OGC tile matrix set, version 2.0.
    pub fn to_ogc_json(&self) -> TileMatrixSet {
        let matrix = |(z, level): (usize, &Level)| TileMatrix {
            id: z.to_string(),
            scale_denominator: level.units_per_pixel * metres_per_unit(&self.crs) / STANDARD_PIXEL,
            cell_size: level.units_per_pixel,
            corner_of_origin: if level.rows_rise { Corner::BottomLeft } else { Corner::TopLeft },
            point_of_origin: self.in_axis_order(level.origin),
            tile_width: level.tile_size.0,
            tile_height: level.tile_size.1,
            matrix_width: level.matrix_size.0,
            matrix_height: level.matrix_size.1,
        };
        TileMatrixSet {
            id: self.id().to_owned(),
            title: self.metadata.title.clone(),
            uri: self.metadata.uri.clone(),
            crs: self.crs_name(),
            ordered_axes: self.axes(),
            well_known_scale_set: self.metadata.scale_set.clone(),
            tile_matrices: self.levels.iter().enumerate().map(matrix).collect(),
        }
    }

    /// A human-readable title, or else the id.
    pub fn title(&self) -> &str {
        self.metadata.title.as_deref().unwrap_or(self.id())
    }

    /// The URI of the set in a register.
    pub fn uri(&self) -> Option<&str> {
        self.metadata.uri.as_deref()
    }

    /// The CRS as JSON documents name it.
    pub fn crs_name(&self) -> CrsName {
        match self.crs.authority_code() {
            _ if self.metadata.is_crs84 => CrsName::Uri(CRS84.into()),
            Some((authority, code)) => {
                CrsName::Uri(format!("http://www.opengis.net/def/crs/{authority}/0/{code}"))
            }
            None => CrsName::Defined { wkt: self.crs.definition().into() },
        }
    }

    /// The CRS's URN for XML documents, if it has a code.
    pub fn crs_urn(&self) -> Option<String> {
        if self.metadata.is_crs84 {
            return Some("urn:ogc:def:crs:OGC:1.3:CRS84".into());
        }
        self.crs
            .authority_code()
            .map(|(authority, code)| format!("urn:ogc:def:crs:{authority}::{code}"))
    }

    /// A point's coordinates in the CRS's official axis order.
    pub fn in_axis_order(&self, (x, y): (f64, f64)) -> [f64; 2] {
        if self.first_axis().0 { [y, x] } else { [x, y] }
    }

    /// Whether the first axis is the northing, and that axis's label.
    fn first_axis(&self) -> (bool, &'static str) {
        let code = self.crs.key().filter(|_| !self.metadata.is_crs84);
        code.and_then(epsg::first_axis).unwrap_or((false, ""))
    }

    fn axes(&self) -> [&'static str; 2] {
        match self.first_axis() {
            (true, _) if self.crs.is_geographic() => ["Lat", "Lon"],
            _ if self.crs.is_geographic() => ["Lon", "Lat"],
            (_, "X") => ["X", "Y"],
            (_, "Y") => ["Y", "X"],
            (true, _) => ["N", "E"],
            (false, _) => ["E", "N"],
        }
    }
}

/// Metres per CRS unit, measured along the equator for a geographic CRS.
pub(super) fn metres_per_unit(crs: &Crs) -> f64 {
    let per_degree = crs.datum().ellipsoid.radius.to_radians();
    crs.spec().unit * if crs.is_geographic() { per_degree } else { 1.0 }
}
