//! What TiTiler tells about a file.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};
use tilery_decode::{Bands, Nodata, Raster};
use tilery_geo::{Bounds, Crs, TileGrid};
use utoipa::ToSchema;

use crate::area::transform_bounds;
use crate::format::FileType;
use crate::image::TileSize;
use crate::params::{Param, QueryParams, RequestError};
use crate::render_params::{Purpose, RenderParams};
use crate::{Family, Titiler};

/// A file's description.
#[derive(Debug, Serialize, ToSchema)]
#[schema(as = CogInfo)]
pub struct Info {
    /// In the file's CRS.
    bounds: [f64; 4],
    /// An OGC URI, or WKT.
    crs: String,
    #[schema(value_type = Vec<Vec<Value>>)]
    band_metadata: Vec<(String, BTreeMap<String, String>)>,
    /// Each band's name and description.
    pub band_descriptions: Vec<[String; 2]>,
    /// The sample type.
    pub dtype: &'static str,
    /// `Nodata`, `Alpha`, `Mask` or `None`.
    nodata_type: &'static str,
    colorinterp: Vec<&'static str>,
    scales: Vec<f64>,
    offsets: Vec<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    colormap: Option<BTreeMap<u32, [u8; 4]>>,
    driver: &'static str,
    count: usize,
    width: u32,
    height: u32,
    overviews: Vec<u32>,
    /// Null for NaN.
    #[serde(skip_serializing_if = "Option::is_none")]
    nodata_value: Option<f64>,
    /// The ranges that the file records for its bands.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub minmax: Vec<[f64; 2]>,
}

/// A description as a GeoJSON feature.
#[derive(Debug, Serialize)]
pub struct InfoFeature<P> {
    bbox: [f64; 4],
    #[serde(rename = "type")]
    kind: &'static str,
    geometry: Value,
    properties: P,
}

impl<P> InfoFeature<P> {
    pub(crate) fn new(bounds: Bounds, properties: P) -> Self {
        let bbox @ [west, south, east, north] = corners(bounds);
        let rings = |west: f64, east: f64| {
            [[[west, south], [east, south], [east, north], [west, north], [west, south]]]
        };
        let geometry = if west > east {
            json!({"type": "MultiPolygon", "coordinates": [rings(-180.0, east), rings(west, 180.0)]})
        } else {
            json!({"type": "Polygon", "coordinates": rings(west, east)})
        };
        Self { bbox, kind: "Feature", geometry, properties }
    }
}

/// What documents about a file's tiles need.
#[derive(Debug)]
pub struct Tileset {
    /// The description, if the tiles are of one file.
    pub info: Option<Info>,
    /// The file's bounds in degrees. West exceeds east across the antimeridian.
    pub bounds: Bounds,
    /// The min and max zoom.
    pub zooms: [u64; 2],
    /// The extension that `tile_format` asks for, and its format.
    pub format: Option<(String, FileType)>,
}

impl Info {
    fn of(raster: &Raster) -> Self {
        let (bands, full, crs) = (&raster.bands, raster.full(), raster.placement.crs());
        let (all, key) = (|| 0..bands.names.len() as u32, |band: u32| format!("b{}", band + 1));
        let nodata_value = bands.nodata.map(Nodata::to_f64);
        let entry = |(index, &[red, green, blue, alpha]): (u32, &[u8; 4])| {
            (index, [red, green, blue, if nodata_value == Some(index.into()) { 0 } else { alpha }])
        };
        Self {
            bounds: corners(raster.placement.bounds()),
            crs: crs_uri(crs).unwrap_or_else(|| crs.definition().into()),
            band_metadata: all().map(key).zip(bands.metadata.iter().cloned()).collect(),
            band_descriptions: all()
                .map(|band| [key(band), band_description(bands, band)])
                .collect(),
            dtype: raster.sample().name(),
            nodata_type: match () {
                () if bands.nodata.is_some() => "Nodata",
                () if bands.alpha.is_some() => "Alpha",
                () if raster.levels[0].mask.is_some() => "Mask",
                () => "None",
            },
            colorinterp: all().map(|band| bands.role(band)).collect(),
            scales: bands.scaling.iter().map(|(scale, _)| *scale).collect(),
            offsets: bands.scaling.iter().map(|(_, offset)| *offset).collect(),
            colormap: bands
                .palette
                .as_ref()
                .map(|palette| (0..).zip(palette.iter()).map(entry).collect()),
            driver: raster.format.driver,
            count: bands.names.len(),
            width: full.width,
            height: full.height,
            overviews: raster.levels[1..]
                .iter()
                .map(|level| level.reduction.0.round_ties_even() as u32)
                .collect(),
            nodata_value,
            minmax: all().filter_map(|band| recorded_range(bands, band)).collect(),
        }
    }
}

impl Titiler {
    /// Describes the file.
    pub async fn info(&self, params: &QueryParams<'_>) -> Result<Info, RequestError> {
        Ok(Info::of(self.open(params).await?.raster()?))
    }

    /// Describes the file, with its bounding box in `crs` as a geometry.
    pub async fn info_feature(
        &self,
        params: &QueryParams<'_>,
    ) -> Result<InfoFeature<Info>, RequestError> {
        let crs = params.get("crs", Param::crs)?.filter(|crs| *crs != Crs::wgs84());
        let cog = self.open(params).await?;
        let placement = cog.rasters.placement();
        let bounds = match crs {
            Some(crs) => transform_bounds(placement.bounds(), [placement.crs(), &crs], "crs")?,
            None => placement.degrees(),
        };
        Ok(InfoFeature::new(bounds, Info::of(cog.raster()?)))
    }

    /// Describes the file's tiles in a tile matrix set, and checks the parameters that are passed
    /// on to them.
    pub async fn tileset(
        &self,
        params: &QueryParams<'_>,
        grid: &TileGrid,
    ) -> Result<Tileset, RequestError> {
        let format =
            params.get("tile_format", |param| Ok((param.text.into(), FileType::read(param)?)))?;
        let zoom = |name| params.get(name, |param| param.within(0..=u8::MAX.into()));
        let (first, last) = (zoom("minzoom")?, zoom("maxzoom")?);
        TileSize::read(params)?;
        params.get("return_mask", Param::boolean)?;
        RenderParams::read(params, Purpose::Display, true)?;
        let (info, (bounds, native)) = match params.family {
            Family::Stac => (None, self.item_extent(params, grid).await?),
            Family::Mosaic => (None, self.mosaic_extent(params, grid).await?),
            Family::Cog => {
                let cog = self.open(params).await?;
                let zooms =
                    self.pixel_grid(&cog.rasters, grid.crs()).ok().map(|pixels| pixels.zooms(grid));
                (Some(Info::of(cog.raster()?)), (cog.rasters.placement().degrees(), zooms))
            }
        };
        let native = native.unwrap_or([0, last_zoom(grid)]).map(u64::from);
        let zooms = [first.unwrap_or(native[0]), last.unwrap_or(native[1])];
        Ok(Tileset { info, bounds, zooms, format })
    }
}

/// A tile matrix set's last zoom in TiTiler, whose standard sets end sooner than ours.
fn last_zoom(grid: &TileGrid) -> u8 {
    match grid.id() {
        "WebMercatorQuad" | "WorldMercatorWGS84Quad" => 24,
        "WorldCRS84Quad" | "WGS1984Quad" => 23,
        "EuropeanETRS89_LAEAQuad" => 15,
        _ => grid.max_zoom(),
    }
}

pub(crate) fn corners(Bounds { west, south, east, north }: Bounds) -> [f64; 4] {
    [west, south, east, north]
}

pub(crate) fn crs_uri(crs: &Crs) -> Option<String> {
    let (authority, code) = crs.authority_code()?;
    Some(format!("http://www.opengis.net/def/crs/{authority}/0/{code}"))
}

pub(crate) fn band_description(bands: &Bands, band: u32) -> String {
    let name = bands.names.get(band as usize).filter(|name| !name.is_empty());
    name.cloned().unwrap_or_else(|| format!("b{}", band + 1))
}

/// A band's min and max, if the file records them.
pub(crate) fn recorded_range(bands: &Bands, band: u32) -> Option<[f64; 2]> {
    let item = |name: &str| {
        let text = bands.metadata.get(band as usize)?.get(name)?;
        text.trim().parse().ok().filter(|value: &f64| value.is_finite())
    };
    Some([item("STATISTICS_MINIMUM")?, item("STATISTICS_MAXIMUM")?])
}
