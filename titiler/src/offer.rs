//! A file as the one layer of a WMTS document.

use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::Arc;

use tilery_engine::{
    Error, Format, Layer, LayerOptions, Query, RasterLayer, TileRange, TilesetMetadata, blocking,
    limits,
};

use crate::Titiler;
use crate::file::FileType;
use crate::params::{Param, QueryParams, RequestError};

/// What a capabilities document says about a file.
#[derive(Debug)]
pub struct FileOffer {
    /// It is named after the file.
    pub tileset: TilesetMetadata,
    /// In the grids that suit it, and those that `zooms` names.
    pub coverages: Vec<TileRange>,
    /// That of its tiles.
    pub format: Format,
    /// Their extension.
    pub extension: String,
    /// Whether systems are to be named `EPSG:3857`, and not by a URN.
    pub uses_epsg: bool,
}

impl Titiler {
    /// Describes the file for WMTS, and checks the parameters that are passed on to its tiles.
    pub async fn offer(&self, params: &QueryParams<'_>) -> Result<FileOffer, RequestError> {
        let uses_epsg = params.get("use_epsg", Param::switch)?.unwrap_or(false);
        let zooms = params.all("zooms").map(zoom_range).collect::<Result<Vec<_>, _>>()?;
        for (grid, _) in zooms.iter().filter(|(grid, _)| grid != "*") {
            self.engine.grid(grid).map_err(|error| Error::parameter("zooms", error))?;
        }
        let tileset = self.tileset(params, &self.engine.grids()[0]).await?;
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
        let url = params.url()?;
        let data = Arc::new(RasterLayer(Arc::clone(&self.by_url(url).await?.rasters)));
        let (layer, engine) =
            (Layer::new(&name(url), LayerOptions::default(), data), Arc::clone(&self.engine));
        let describe = move || {
            let tileset = layer.tileset(Query(""))?;
            let mut coverages = layer.coverages(&tileset, engine.grids());
            let wanted =
                |grid: &str| zooms.iter().rfind(|(own, _)| own == grid).map(|own| own.1.clone());
            for grid in engine.grids().iter().filter(|grid| wanted(grid.id()).is_some()) {
                if coverages.iter().all(|own| own.grid.id() != grid.id()) {
                    coverages.extend(layer.coverage(&tileset, grid));
                }
            }
            for own in &mut coverages {
                if let Some(zooms) = wanted(own.grid.id()).or(wanted("*")) {
                    own.limits =
                        zooms.filter_map(|zoom| limits(&own.grid, zoom, &own.bounds)).collect();
                }
            }
            Ok(FileOffer { tileset, coverages, format, extension, uses_epsg })
        };
        Ok(blocking(describe).await?)
    }
}

fn zoom_range(given: Param<'_>) -> Result<(String, RangeInclusive<u8>), RequestError> {
    let read = || {
        let (grid, zooms) = given.text.split_once("::")?;
        let (first, last) = zooms.split_once(',')?;
        Some((grid.into(), first.parse().ok()?..=last.parse().ok()?))
    };
    read().filter(|(_, zooms)| !zooms.is_empty()).ok_or_else(|| given.unlike("GRID::MIN,MAX"))
}

/// The stem of the file's name, which stays the same when a signed address is renewed.
fn name(url: &str) -> String {
    let path = Path::new(url.split('?').next().unwrap_or(url));
    path.file_stem().map_or("default".into(), |stem| stem.to_string_lossy().into())
}
