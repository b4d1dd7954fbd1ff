//! `/mosaicjson`: each tile is a mosaic of the files that the document lists for it.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};
use tilery_catalogs::{Content, MosaicJson};
use tilery_engine::{Error, NamedDocument, checked_bounds};
use tilery_geo::{Bounds, Crs, TileGrid, Transformer};
use utoipa::ToSchema;

use crate::area::{intersects, transform_bounds};
use crate::image::{coordinates, tile_at};
use crate::info::{InfoFeature, corners, crs_uri};
use crate::params::{Param, QueryParams, RequestError};
use crate::values::BandValues;
use crate::{Cog, Titiler};

/// How morecantile prints the tile matrix set of the quadkeys.
const QUADKEY_GRID: &str = "<TileMatrixSet title='Google Maps Compatible for the World' \
    id='WebMercatorQuad' crs='http://www.opengis.net/def/crs/EPSG/0/3857>";
/// The members of the format, but for `tiles`. TiTiler leaves out any others.
const MEMBERS: &str = "mosaicjson name description version attribution minzoom maxzoom quadkey_zoom \
    bounds center tilematrixset asset_type asset_prefix data_type colormap layers";
/// A point may be read from this many files.
const MAX_FILES_AT_POINT: usize = 1024;

/// A MosaicJSON's description.
#[derive(Debug, Serialize, ToSchema)]
pub struct MosaicInfo {
    /// In degrees.
    bounds: [f64; 4],
    crs: String,
    name: String,
    /// Always empty.
    quadkeys: Vec<String>,
    mosaic_tilematrixset: &'static str,
    mosaic_minzoom: u8,
    mosaic_maxzoom: u8,
}

/// The values of a mosaic's files at one point.
#[derive(Debug, Serialize, ToSchema)]
pub struct MosaicPoint {
    coordinates: [f64; 2],
    assets: Vec<FilePoint>,
}

#[derive(Debug, Serialize, ToSchema)]
struct FilePoint {
    name: String,
    #[serde(flatten)]
    values: BandValues,
}

/// Where files are looked for, in the words of a path.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "the variants say what their fields are")]
pub enum Area<'a> {
    /// A tile of a tile matrix set, by zoom, column and row.
    Tile { grid: &'a str, coord: [&'a str; 3] },
    /// Two numbers with a comma between them.
    Point(&'a str),
    /// Four numbers with commas between them.
    Bbox(&'a str),
}

fn mosaic_of(document: &NamedDocument) -> Result<&MosaicJson, Error> {
    match &document.content {
        Content::Mosaic(mosaic) => Ok(mosaic),
        _ => Err(Error::Unusable("url: it names STAC, not a MosaicJSON".into())),
    }
}

/// The files that are listed for a window in degrees. TiTiler goes round the quadkeys of a tile
/// clockwise, and through those of any other window column by column.
fn files_in(mosaic: &MosaicJson, window: Bounds, is_quadtree_tile: bool) -> Vec<usize> {
    let clockwise = |column: u64, row: u64| {
        (0..32)
            .map(|bit| ((column ^ row) >> bit & 1) << (2 * bit) | (row >> bit & 1) << (2 * bit + 1))
            .sum()
    };
    let (mut tiles, mut seen) = (mosaic.tiles_in(window), HashSet::new());
    tiles.sort_by_key(
        |&(column, row, _)| {
            if is_quadtree_tile { (clockwise(column, row), 0) } else { (column, row) }
        },
    );
    let files = tiles.into_iter().flat_map(|tile| tile.2).filter(|&file| seen.insert(file));
    files.map(|&file| file as usize).collect()
}

/// The files of a tile whose bounds are in its grid's CRS.
fn files_of_tile(mosaic: &MosaicJson, grid: &TileGrid, bounds: Option<Bounds>) -> Vec<usize> {
    let degrees =
        bounds.and_then(|bounds| transform_bounds(bounds, [grid.crs(), &Crs::wgs84()], "").ok());
    degrees
        .map_or_else(Vec::new, |degrees| files_in(mosaic, degrees, grid.id() == "WebMercatorQuad"))
}

impl MosaicInfo {
    fn of(mosaic: &MosaicJson) -> Self {
        let name =
            mosaic.metadata.get("name").and_then(Value::as_str).filter(|name| !name.is_empty());
        Self {
            bounds: corners(mosaic.bounds),
            crs: crs_uri(&Crs::wgs84()).unwrap_or_default(),
            name: name.unwrap_or("mosaic").into(),
            quadkeys: Vec::new(),
            mosaic_tilematrixset: QUADKEY_GRID,
            mosaic_minzoom: mosaic.zooms.0,
            mosaic_maxzoom: mosaic.zooms.1,
        }
    }
}

impl Titiler {
    async fn mosaic_document(
        &self,
        params: &QueryParams<'_>,
    ) -> Result<Arc<NamedDocument>, RequestError> {
        let document = self.engine.catalog().document_at(params.url()?).await?;
        mosaic_of(&document)?;
        Ok(document)
    }

    /// All the mosaic's files, as one raster.
    pub(crate) async fn open_mosaic(&self, params: &QueryParams<'_>) -> Result<Cog, RequestError> {
        let document = self.mosaic_document(params).await?;
        Ok(Cog::of(self.engine.catalog().mosaic_of(&document).await?)?)
    }

    /// The files that are listed for a tile, as one raster, unless none of them reaches the tile.
    pub(crate) async fn open_mosaic_tile(
        &self,
        params: &QueryParams<'_>,
        (grid, bounds): (&TileGrid, Option<Bounds>),
    ) -> Result<Cog, RequestError> {
        let document = self.mosaic_document(params).await?;
        let files = files_of_tile(mosaic_of(&document)?, grid, bounds);
        let bounds = bounds.filter(|_| !files.is_empty()).ok_or(RequestError::NoContent)?;
        let whole = Cog::of(self.engine.catalog().mosaic_of(&document).await?)?;
        for &file in &files {
            let (view, size) = whole.rasters.view_of_scene(file, grid.crs()).await?;
            if intersects(&view, size, &bounds) {
                return Ok(Cog { files: Some(files), ..whole });
            }
        }
        Err(RequestError::NoContent)
    }

    /// The document, with the defaults of the format.
    pub async fn mosaic_definition(&self, params: &QueryParams<'_>) -> Result<Value, RequestError> {
        let document = self.mosaic_document(params).await?;
        let build = move || {
            let mosaic = mosaic_of(&document)?;
            let ((lon, lat), (minzoom, maxzoom)) = (mosaic.bounds.centre(), mosaic.zooms);
            let mut all = json!({"version": "1.0.0", "minzoom": minzoom, "maxzoom": maxzoom, "center": [lon, lat, minzoom]});
            let members: BTreeSet<_> = MEMBERS.split(' ').collect();
            for (key, value) in mosaic
                .metadata
                .iter()
                .filter(|(key, value)| members.contains(key.as_str()) && !value.is_null())
            {
                all[key] = value.clone();
            }
            all["bounds"] = json!(corners(mosaic.bounds));
            let prefix = all["asset_prefix"].as_str().map_or(0, str::len);
            let names = |files: &[u32]| {
                files
                    .iter()
                    .map(|&file| &mosaic.catalog.items[file as usize].id[prefix..])
                    .collect::<Value>()
            };
            let world = Bounds { west: -180.0, south: -90.0, east: 180.0, north: 90.0 };
            let lists = mosaic.tiles_in(world).into_iter().map(|tile| names(tile.2));
            all["tiles"] = mosaic.quadkeys().zip(lists).collect();
            Ok(all)
        };
        Ok(tilery_engine::blocking(build).await?)
    }

    /// Describes the mosaic.
    pub async fn mosaic_info(&self, params: &QueryParams<'_>) -> Result<MosaicInfo, RequestError> {
        Ok(MosaicInfo::of(mosaic_of(&*self.mosaic_document(params).await?)?))
    }

    /// Describes the mosaic, with its bounding box in `crs` as a geometry.
    pub async fn mosaic_info_feature(
        &self,
        params: &QueryParams<'_>,
    ) -> Result<InfoFeature<MosaicInfo>, RequestError> {
        let crs = params.get("crs", Param::crs)?.unwrap_or_else(Crs::wgs84);
        let document = self.mosaic_document(params).await?;
        let mosaic = mosaic_of(&document)?;
        let bounds = transform_bounds(mosaic.bounds, [&Crs::wgs84(), &crs], "crs")?;
        Ok(InfoFeature::new(bounds, MosaicInfo::of(mosaic)))
    }

    /// The mosaic's bounds in degrees, and its zooms if they are those of `grid`.
    pub(crate) async fn mosaic_extent(
        &self,
        params: &QueryParams<'_>,
        grid: &TileGrid,
    ) -> Result<(Bounds, Option<[u8; 2]>), RequestError> {
        let document = self.mosaic_document(params).await?;
        let mosaic = mosaic_of(&document)?;
        Ok((mosaic.bounds, (grid.id() == "WebMercatorQuad").then(|| mosaic.zooms.into())))
    }

    fn files_at(
        &self,
        mosaic: &MosaicJson,
        params: &QueryParams<'_>,
        area: Area<'_>,
    ) -> Result<Vec<usize>, RequestError> {
        let (crs, degrees) =
            (params.get("coord_crs", Param::crs)?.unwrap_or_else(Crs::wgs84), Crs::wgs84());
        let window = match area {
            Area::Tile { grid, coord } => {
                let grid = self.grid(grid)?;
                return Ok(files_of_tile(mosaic, grid, tile_at(grid, coord)?.bounds));
            }
            Area::Point(point) => {
                let [x, y] = coordinates(point, ["lon", "lat"])?;
                Bounds::around(Transformer::new(&crs, &degrees).apply(x, y))
            }
            Area::Bbox(bounds) => {
                let bounds = checked_bounds(
                    "bbox",
                    coordinates(bounds, ["minx", "miny", "maxx", "maxy"])?,
                    &crs,
                )?;
                Some(transform_bounds(bounds, [&crs, &degrees], "coord_crs")?)
            }
        };
        Ok(window.map_or_else(Vec::new, |window| files_in(mosaic, window, false)))
    }

    /// The files that the document lists for an area, as it names them.
    pub async fn mosaic_assets(
        &self,
        params: &QueryParams<'_>,
        area: Area<'_>,
    ) -> Result<Vec<String>, RequestError> {
        let document = self.mosaic_document(params).await?;
        let mosaic = mosaic_of(&document)?;
        let files = self.files_at(mosaic, params, area)?;
        Ok(files.into_iter().map(|file| mosaic.catalog.items[file].id.to_string()).collect())
    }

    /// The values of each file that holds a point, which is written as `x,y`.
    pub async fn mosaic_point(
        &self,
        params: &QueryParams<'_>,
        point: &str,
    ) -> Result<MosaicPoint, RequestError> {
        let document = self.mosaic_document(params).await?;
        let mosaic = mosaic_of(&document)?;
        let files = self.files_at(mosaic, params, Area::Point(point))?;
        if files.is_empty() {
            return Err(RequestError::NoContent);
        } else if files.len() > MAX_FILES_AT_POINT {
            let cause = format!(
                "{} files are listed for the point, and the limit is {MAX_FILES_AT_POINT}",
                files.len()
            );
            return Err(Error::TooLarge(cause).into());
        }
        let read = async |file: usize| {
            let item = &mosaic.catalog.items[file];
            match self.point(&params.for_file(item.hrefs.get(0)), point).await {
                Ok(found) => {
                    Ok(Some(FilePoint { name: item.id.to_string(), values: found.values }))
                }
                Err(RequestError::Failed(Error::NotFound(_))) => Ok(None),
                Err(error) => Err(error),
            }
        };
        let assets = futures_util::future::try_join_all(files.into_iter().map(read)).await?;
        let coordinates = coordinates(point, ["lon", "lat"])?;
        Ok(MosaicPoint { coordinates, assets: assets.into_iter().flatten().collect() })
    }
}
