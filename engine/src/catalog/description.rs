//! What clients are told about a layer.

use serde::Serialize;
use serde_json::{Value, json};
use tilery_decode::{Nodata, Raster};
use tilery_geo::{Bounds, TileGrid};

use super::{Layer, Rasters};

/// A layer's description.
#[derive(Debug, Serialize)]
pub struct LayerDescription {
    /// Its id.
    pub id: String,
    kind: &'static str,
    title: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    attribution: Option<String>,
    bounds: [f64; 4],
    center: [f64; 2],
    /// Nothing for a mosaic of several systems.
    crs: Option<String>,
    minzoom: u8,
    maxzoom: u8,
    dtype: &'static str,
    nodata: Value,
    bands: Vec<Band>,
    #[serde(flatten)]
    details: Value,
    style: Value,
    /// A tile at the centre, as zoom, column and row.
    #[serde(skip)]
    pub sample_tile: (u8, u32, u32),
}

#[derive(Debug, Serialize)]
struct Band {
    index: usize,
    name: String,
    dtype: &'static str,
    colorinterp: &'static str,
    scale: f64,
    offset: f64,
}

impl Layer {
    /// Describes it. Zooms are those of Web Mercator.
    pub fn describe(&self) -> LayerDescription {
        let (rasters, grid) = (&self.rasters, &TileGrid::standard()[0]);
        let (first, bounds) = (rasters.first(), degrees(rasters));
        let width = bounds.east - bounds.west + if bounds.east < bounds.west { 360.0 } else { 0.0 };
        // A mosaic's middle may be empty, but its middle file is not.
        let (lon, lat) = rasters.datasets[rasters.datasets.len() / 2].original.placement.centre();
        let views = rasters.views(grid.crs());
        let maxzoom = views
            .each
            .iter()
            .filter_map(tilery_geo::View::density)
            .reduce(f64::max)
            .map_or(0, |density| grid.zoom_for(1.0 / density));
        let minzoom = ((360.0 / width.max(bounds.north - bounds.south)).log2() as u8).min(maxzoom);
        let zoom = (minzoom + 2).min(maxzoom);
        let centre = tilery_geo::Transformer::new(&tilery_geo::Crs::wgs84(), grid.crs())
            .apply(lon, lat.clamp(-85.0, 85.0));
        let (column, row) = centre.and_then(|(x, y)| grid.tile_at(zoom, x, y)).unwrap_or_default();
        let crs = first.placement.crs();
        LayerDescription {
            id: self.id.clone(),
            kind: if rasters.is_mosaic { "mosaic" } else { "raster" },
            title: self.options.title.clone().unwrap_or_else(|| self.id.clone()),
            attribution: self.options.attribution.clone(),
            bounds: [bounds.west, bounds.south, bounds.east, bounds.north],
            center: [lon, lat],
            crs: rasters
                .datasets
                .iter()
                .all(|dataset| dataset.original.placement.crs() == crs)
                .then(|| crs.definition().to_owned()),
            minzoom,
            maxzoom,
            dtype: rasters.sample.name(),
            nodata: rasters.nodata.map_or(Value::Null, nodata_json),
            bands: bands(rasters),
            details: if rasters.is_mosaic {
                json!({"file_count": rasters.datasets.len(), "skipped": rasters.skipped})
            } else {
                file_details(first)
            },
            style: self.style(),
            sample_tile: (zoom, column, row),
        }
    }
}

/// JSON has no NaN or infinity, so those are text.
fn nodata_json(nodata: Nodata) -> Value {
    serde_json::from_str(&nodata.to_string()).unwrap_or_else(|_| nodata.to_string().into())
}

fn file_details(raster: &Raster) -> Value {
    let full = raster.full();
    json!({
        "width": full.width,
        "height": full.height,
        "compression": full.codec.name(),
        "overviews": raster.levels[1..].iter().map(|level| level.reduction.0.round() as u32).collect::<Vec<_>>(),
        "size": raster.source().size(),
    })
}

fn bands(rasters: &Rasters) -> Vec<Band> {
    let bands = rasters.bands();
    let role = |band: u32| match bands
        .colour
        .and_then(|colour| colour.iter().position(|&own| own == band))
    {
        Some(channel) => ["red", "green", "blue"][channel],
        None if bands.alpha == Some(band) => "alpha",
        None if band > 0 => "undefined",
        None if bands.palette.is_some() => "palette",
        None => "gray",
    };
    let described = bands.names.iter().zip(&bands.scaling).enumerate().map(
        |(band, (name, &(scale, offset)))| {
            let name = if name.is_empty() { format!("b{}", band + 1) } else { name.clone() };
            Band {
                index: band + 1,
                name,
                dtype: rasters.sample.name(),
                colorinterp: role(band as u32),
                scale,
                offset,
            }
        },
    );
    described.collect()
}

/// The narrowest box in degrees that holds every file. West exceeds east across the antimeridian.
fn degrees(rasters: &Rasters) -> Bounds {
    let boxes: Vec<_> =
        rasters.datasets.iter().map(|dataset| dataset.original.placement.degrees()).collect();
    let split = |own: &Bounds| {
        if own.west <= own.east {
            vec![(own.west, own.east)]
        } else {
            vec![(own.west, 180.0), (-180.0, own.east)]
        }
    };
    let mut spans: Vec<_> = boxes.iter().flat_map(split).collect();
    spans.sort_by(|a, b| a.0.total_cmp(&b.0));
    let easternmost = spans.iter().map(|span| span.1).fold(-180.0, f64::max);
    // The box is everything but the widest gap, which to begin with is the one round the back.
    let (mut west, mut east, mut widest, mut reached) =
        (spans[0].0, easternmost, spans[0].0 + 360.0 - easternmost, spans[0].1);
    for &(start, end) in &spans[1..] {
        if start - reached > widest.max(1e-6) {
            (west, east, widest) = (start, reached, start - reached);
        }
        reached = reached.max(end);
    }
    Bounds { west, east, ..boxes.iter().fold(boxes[0], |all, own| all.union(own)) }
}
