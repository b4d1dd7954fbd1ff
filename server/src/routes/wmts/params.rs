//! A request's parameters, from its query or its path.

use tilery_engine::{Engine, Format, Query};
use tilery_geo::TileGrid;

use super::capabilities::{SECTIONS, flipped_row};
use super::exception::{no_common_version, unsupported};
use super::{STYLE, TIME, VERSION};
use crate::routes::ows::{Exception, InfoFormat, Keys, media_type};

/// The standard's keys. All other parameters are the layer's style.
pub(super) const KEYS: &[&str] = &[
    "Service",
    "Request",
    "Version",
    "AcceptVersions",
    "Sections",
    "UpdateSequence",
    "AcceptFormats",
    "Layer",
    "Style",
    "Format",
    "TileMatrixSet",
    "TileMatrix",
    "TileRow",
    "TileCol",
    "I",
    "J",
    "InfoFormat",
    "tile_format",
];
/// Keys that clients add and that are no style: WMS keys and dimensions.
pub(super) const CLIENT_KEYS: &[&str] = &[
    "bbox",
    "crs",
    "srs",
    "width",
    "height",
    "layers",
    "styles",
    "transparent",
    "feature_count",
    "time",
    "elevation",
];
pub(super) const FORMATS: [Format; 5] =
    [Format::Png, Format::Jpeg, Format::WebP, Format::Cog, Format::Mvt];

#[derive(Clone, Copy)]
pub(super) enum Operation {
    Capabilities,
    Tile(Format),
    FeatureInfo(InfoFormat),
}

/// A valid tile, with its row counted from the tile matrix set's origin.
pub(super) struct Tile<'a> {
    pub(super) grid: &'a TileGrid,
    pub(super) zoom: u8,
    pub(super) column: u32,
    pub(super) row: u32,
}

pub(super) struct WmtsParams<'a>(pub(super) Keys<'a>);

impl<'a> WmtsParams<'a> {
    pub(super) fn of_query(query: Query<'a>) -> Self {
        Self(Keys::of_query(query))
    }

    /// Parses a resource path: style, tile matrix set, zoom, row and column, then optionally a pixel's
    /// row and column. The last part has an extension.
    pub(super) fn of_path(
        layer: Option<&'a str>,
        mut parts: Vec<&'a str>,
    ) -> Result<(Self, Operation), Exception> {
        let name = parts.pop().unwrap_or_default();
        let (last, extension) = name.rsplit_once('.').unwrap_or((name, ""));
        parts.push(last);
        let operation = if parts.len() > 5 {
            let known = InfoFormat::ALL.map(InfoFormat::extension);
            (InfoFormat::ALL.into_iter().find(|format| format.extension() == extension))
                .map(Operation::FeatureInfo)
                .ok_or_else(|| Exception::not_among("InfoFormat", extension, &known))?
        } else {
            let known = ["png", "jpg", "webp", "tif", "mvt"];
            (Format::from_extension(extension).map(Operation::Tile))
                .ok_or_else(|| Exception::not_among("Format", extension, &known))?
        };
        let keys = ["Style", "TileMatrixSet", "TileMatrix", "TileRow", "TileCol", "J", "I"];
        let pairs = keys.into_iter().zip(parts).chain(layer.map(|id| ("Layer", id)));
        Ok((Self(Keys(pairs.map(|(key, value)| (key.into(), value.into())).collect())), operation))
    }

    /// The value of the time dimension, unless it asks for the default or a client has left the template.
    pub(super) fn time(&self) -> Option<&str> {
        let is_default = |time: &str| {
            ["default", "current", TIME].iter().any(|it| it.eq_ignore_ascii_case(time))
        };
        self.0.get("time").filter(|time| !is_default(time))
    }

    pub(super) fn operation(&self) -> Result<Operation, Exception> {
        self.0.expect("service", "WMTS")?;
        let operation = match self.0.needed("request")? {
            "GetCapabilities" => return Ok(Operation::Capabilities),
            known @ ("GetTile" | "GetFeatureInfo") => known,
            other => return Err(unsupported(other)),
        };
        self.0.expect("version", VERSION)?;
        if operation == "GetTile" {
            return self.0.among("Format", FORMATS, media_type).map(Operation::Tile);
        }
        // GDAL leaves out the tile's format, which makes no difference here.
        if self.0.get("Format").is_some() {
            self.0.among("Format", FORMATS, media_type)?;
        }
        self.0
            .among("InfoFormat", InfoFormat::ALL, InfoFormat::media_type)
            .map(Operation::FeatureInfo)
    }

    /// The sections of the capabilities that are wanted, if the client accepts this version.
    pub(super) fn sections(&self) -> Result<Vec<&'static str>, Exception> {
        let lacks_ours = |list: &&str| !list.split(',').any(|version| version.trim() == VERSION);
        if let Some(accepted) = self.0.get("AcceptVersions").filter(lacks_ours) {
            return Err(no_common_version(accepted));
        }
        let mut sections = Vec::new();
        for name in self.0.get("Sections").unwrap_or("All").split(',').map(str::trim) {
            match SECTIONS.into_iter().find(|&section| section == name) {
                Some(section) => sections.push(section),
                None if name == "All" => sections.extend(SECTIONS),
                None => return Err(Exception::not_among("Sections", name, &SECTIONS)),
            }
        }
        Ok(sections)
    }

    pub(super) fn tile<'e>(&self, engine: &'e Engine) -> Result<Tile<'e>, Exception> {
        // The standard demands a style, but some clients send none.
        if self.0.get("Style").is_some() {
            self.0.expect("Style", STYLE)?;
        }
        let grid = engine.tile_matrix_set(self.0.needed("TileMatrixSet")?);
        let grid = grid.map_err(|error| Exception::finding("TileMatrixSet", error))?;
        let matrix = self.0.needed("TileMatrix")?;
        let level = matrix.parse().ok().and_then(|zoom| Some((zoom, grid.matrix_size(zoom)?)));
        let (zoom, (columns, rows)) = level.ok_or_else(|| {
            let known = format!("0 to {} in {}", grid.max_zoom(), grid.id());
            Exception::not_among("TileMatrix", matrix, &[&known])
        })?;
        let row = flipped_row(grid, zoom, self.0.index("TileRow", rows, "TileOutOfRange")?);
        Ok(Tile { grid, zoom, column: self.0.index("TileCol", columns, "TileOutOfRange")?, row })
    }
}
