//! A file as the one layer of a WMTS document.

use std::ops::RangeInclusive;

use std::sync::Arc;

use tilery_engine::{Error, Format, Query, TileRange, TilesetMetadata, blocking, limits};

use crate::Titiler;
use crate::format::FileType;
use crate::params::{Param, QueryParams, RequestError};

/// What a capabilities document says about a file.
#[derive(Debug)]
pub struct FileOffer {
    /// The layer, which is named after the file.
    pub tileset: TilesetMetadata,
    /// Tile ranges in the tile matrix sets that suit the file, and in those that `zooms` names.
    pub coverages: Vec<TileRange>,
    /// The tiles' format.
    pub format: Format,
    /// The tiles' file extension.
    pub extension: String,
    /// Whether a CRS is named like `EPSG:3857`, and not by a URN.
    pub uses_epsg: bool,
}

impl Titiler {
    /// Describes the file for WMTS, and checks the parameters that are passed on to its tiles.
    pub async fn offer(&self, params: &QueryParams<'_>) -> Result<FileOffer, RequestError> {
        let uses_epsg = params.get("use_epsg", Param::boolean)?.unwrap_or(false);
        let zooms = params.all("zooms").map(zoom_range).collect::<Result<Vec<_>, _>>()?;
        for (grid, _) in zooms.iter().filter(|(grid, _)| grid != "*") {
            self.engine.tile_matrix_set(grid).map_err(|error| Error::parameter("zooms", error))?;
        }
        let tileset = self.tileset(params, &self.engine.tile_matrix_sets()[0]).await?;
        let (extension, file_type) = tileset.format.unwrap_or(("png".into(), FileType::Png));
        let format = match file_type {
            FileType::Png | FileType::Automatic => Format::Png,
            FileType::Jpeg | FileType::Jpg => Format::Jpeg,
            FileType::WebP => Format::WebP,
            FileType::Tiff => Format::Cog,
            FileType::Npy => {
                return Err(Error::parameter("tile_format", "WMTS cannot offer npy").into());
            }
        };
        let (layer, engine) = (self.open(params).await?.layer, Arc::clone(&self.engine));
        let describe = move || {
            let tileset = layer.tileset(Query(""))?;
            let mut coverages = layer.coverages(&tileset, engine.tile_matrix_sets());
            let zooms_for = |grid: &str| {
                zooms.iter().rfind(|(id, _)| id == grid).map(|(_, range)| range.clone())
            };
            for grid in
                engine.tile_matrix_sets().iter().filter(|grid| zooms_for(grid.id()).is_some())
            {
                if coverages.iter().all(|coverage| coverage.grid.id() != grid.id()) {
                    coverages.extend(layer.coverage(&tileset, grid));
                }
            }
            for coverage in &mut coverages {
                if let Some(zooms) = zooms_for(coverage.grid.id()).or(zooms_for("*")) {
                    coverage.limits = zooms
                        .filter_map(|zoom| limits(&coverage.grid, zoom, &coverage.bounds))
                        .collect();
                }
            }
            Ok(FileOffer { tileset, coverages, format, extension, uses_epsg })
        };
        Ok(blocking(describe).await?)
    }
}

fn zoom_range(param: Param<'_>) -> Result<(String, RangeInclusive<u8>), RequestError> {
    let read = || {
        let (grid, zooms) = param.text.split_once("::")?;
        let (first, last) = zooms.split_once(',')?;
        Some((grid.into(), first.parse().ok()?..=last.parse().ok()?))
    };
    read().filter(|(_, zooms)| !zooms.is_empty()).ok_or_else(|| param.mismatch("GRID::MIN,MAX"))
}
