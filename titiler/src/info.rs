//! What TiTiler tells about a file.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};
use tilery_decode::{Bands, Nodata, Raster, SampleType};
use tilery_geo::{Bounds, Crs, TileGrid};
use utoipa::ToSchema;

use crate::area::transform_bounds;
use crate::format::FileType;
use crate::image::TileSize;
use crate::params::{Param, QueryParams, RequestError};
use crate::render_params::{Purpose, RenderParams};
use crate::zarr::{ArrayInfo, band_descriptions};
use crate::{Cog, Family, Titiler};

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
    /// Like the scales, the offsets, the driver and the overviews, absent for a cube's variable.
    #[serde(skip_serializing_if = "Option::is_none")]
    colorinterp: Option<Vec<&'static str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    scales: Option<Vec<f64>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    offsets: Option<Vec<f64>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    colormap: Option<BTreeMap<u32, [u8; 4]>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    driver: Option<&'static str>,
    count: usize,
    width: u32,
    height: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    overviews: Option<Vec<u32>>,
    /// Null for NaN.
    #[serde(skip_serializing_if = "Option::is_none")]
    nodata_value: Option<f64>,
    /// The ranges that the file records for its bands.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub minmax: Vec<[f64; 2]>,
    #[serde(flatten)]
    array: Option<ArrayInfo>,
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
            colorinterp: Some(all().map(|band| bands.role(band)).collect()),
            scales: Some(bands.scaling.iter().map(|(scale, _)| *scale).collect()),
            offsets: Some(bands.scaling.iter().map(|(_, offset)| *offset).collect()),
            colormap: bands
                .palette
                .as_ref()
                .map(|palette| (0..).zip(palette.iter()).map(entry).collect()),
            driver: Some(raster.format.driver),
            count: bands.names.len(),
            width: full.width,
            height: full.height,
            overviews: Some(
                raster.levels[1..]
                    .iter()
                    .map(|level| level.reduction.0.round_ties_even() as u32)
                    .collect(),
            ),
            nodata_value,
            minmax: all().filter_map(|band| recorded_range(bands, band)).collect(),
            array: None,
        }
    }

    fn of_opened(cog: &Cog, params: &QueryParams<'_>) -> Result<Self, RequestError> {
        let Some(named) = &cog.array else { return Ok(Self::of(cog.raster()?)) };
        let shows_times = params.get("show_times", Param::boolean)?.unwrap_or(false);
        let (array, placement) =
            (ArrayInfo::of(&named.array, shows_times), cog.rasters.placement());
        let (encoding, crs, (width, height)) =
            (&named.array.map.encoding, placement.crs(), placement.size());
        let described =
            (1_u32..).map(|number| format!("b{number}")).zip(band_descriptions(&named.array));
        let band_descriptions: Vec<_> = described.map(<[_; 2]>::from).collect();
        let sample = if encoding.is_packed() {
            encoding.sample.wider(SampleType::F32)
        } else {
            encoding.sample
        };
        let is_filled = named.array.map.variable.attributes.get("_FillValue").is_some();
        Ok(Self {
            bounds: corners(placement.bounds()),
            crs: crs_uri(crs).unwrap_or_else(|| crs.definition().into()),
            band_metadata: band_descriptions
                .iter()
                .map(|[key, _]| (key.clone(), BTreeMap::new()))
                .collect(),
            dtype: sample.name(),
            nodata_type: if is_filled || encoding.nodata.is_some() { "Nodata" } else { "None" },
            count: band_descriptions.len(),
            minmax: array
                .valid_range()
                .map_or(Vec::new(), |range| vec![range; band_descriptions.len()]),
            array: Some(array),
            band_descriptions,
            width,
            height,
            colorinterp: None,
            scales: None,
            offsets: None,
            colormap: None,
            driver: None,
            overviews: None,
            nodata_value: None,
        })
    }
}

impl Titiler {
    /// Describes the file.
    pub async fn info(&self, params: &QueryParams<'_>) -> Result<Info, RequestError> {
        Info::of_opened(&self.open(params).await?, params)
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
        Ok(InfoFeature::new(bounds, Info::of_opened(&cog, params)?))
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
            Family::Cog | Family::Zarr => {
                let cog = self.open(params).await?;
                let zooms =
                    self.pixel_grid(&cog.rasters, grid.crs()).ok().map(|pixels| pixels.zooms(grid));
                (Some(Info::of_opened(&cog, params)?), (cog.rasters.placement().degrees(), zooms))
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
