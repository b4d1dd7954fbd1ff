//! A cloudy summer over the island, as a satellite's archive has it: a file for each band of each
//! date, and STAC items that describe them.

use std::path::Path;

use rayon::prelude::*;
use serde_json::{Value, json};
use tilery_decode::{Description, Nodata};
use tilery_geo::{Affine, Bounds, Crs, Placement};
use tilery_render::encode_cog;

use super::island::{Island, SIDE, fractal};
use super::raster;
use crate::Error;
use crate::store::write_durably;

/// The scenes' pixels are this many times as large as the island's.
const COARSENING: usize = 4;
const SCENE_SIDE: usize = SIDE / COARSENING;
const MONTHS: [u8; 6] = [4, 5, 6, 7, 8, 9];
const BANDS: [&str; 4] = ["red", "green", "blue", "nir"];
/// Stored values are reflectances times this.
const QUANTIFICATION: f32 = 10_000.0;
/// The near-infrared reflectance of each kind of land cover, at the height of summer.
const NEAR_INFRARED: [f32; 6] = [0.02, 0.35, 0.55, 0.45, 0.22, 0.35];
/// Sentinel-2's scene classes: of each kind of land cover, and then their names and colours.
const COVER_CLASSES: [u8; 6] = [6, 5, 4, 4, 5, 11];
const CLASSES: [(u8, &str, &str); 6] = [
    (SHADOW, "cloud shadow", "643200"),
    (4, "vegetation", "00A000"),
    (5, "not vegetated", "FFE65A"),
    (6, "water", "0000FF"),
    (CLOUD, "cloud", "FFFFFF"),
    (11, "snow", "FF96FF"),
];
const SHADOW: u8 = 3;
const CLOUD: u8 = 9;

/// One pixel's stored bands and its class.
fn observe(island: &Island, month: u8, index: usize) -> ([u16; 4], u8) {
    let (column, row) = (index % SCENE_SIDE, index / SCENE_SIDE);
    let ground = (row * SIDE + column) * COARSENING;
    let density = |shift: f32| {
        let (x, y) = (column as f32 + shift, row as f32 + shift);
        fractal(x / 70.0 + 31.0 * f32::from(month), y / 55.0, 5, false)
            - 0.17
            - f32::from(month % 3) / 12.0
    };
    let (cover, growth) = (island.cover(ground), 1.0 - (f32::from(month) - 7.0).abs() / 8.0);
    let [red, green, blue] =
        island.colour(ground).map(|level| 0.35 * (f32::from(level) / 255.0).powf(1.5));
    let nir = NEAR_INFRARED[cover] * if COVER_CLASSES[cover] == 4 { growth } else { 1.0 };
    let (class, light, haze) = match (density(0.0), density(-7.0)) {
        (cloud @ 0.0.., _) => (CLOUD, 1.0, (0.3 + 8.0 * cloud).min(1.0)),
        (_, 0.0..) => (SHADOW, 0.5, 0.0),
        _ => (COVER_CLASSES[cover], 1.0, 0.0),
    };
    let stored =
        |ground: f32| (((ground * light) * (1.0 - haze) + 0.5 * haze) * QUANTIFICATION) as u16;
    ([red, green, blue, nir].map(|ground| stored(ground).max(1)), class)
}

/// Writes the item collection at `path`, and its files beside it.
pub(super) fn write(
    island: &Island,
    (crs, bounds): (&Crs, Bounds),
    path: &Path,
) -> Result<(), Error> {
    let side = SCENE_SIDE as u32;
    let transform = Affine::north_up(bounds, side, side);
    let placement = Placement::new(crs.clone(), transform, side, side);
    let Bounds { west, south, east, north } =
        placement.map_err(|error| Error::Internal(error.to_string()))?.degrees();
    let placed = Description {
        georeference: Some((transform, crs.to_geokeys())),
        nodata: Some(Nodata::Integer(0)),
        ..Description::default()
    };
    let item = |&month: &u8| -> Result<Value, Error> {
        let pixels: Vec<_> =
            (0..SCENE_SIDE.pow(2)).map(|index| observe(island, month, index)).collect();
        let (id, mut assets) = (format!("series-2024-{month:02}-15"), serde_json::Map::new());
        let mut add = |key: &str, image, band: Value| {
            let href = format!("{id}-{key}.tif");
            write_durably(&path.with_file_name(&href), &encode_cog(&placed, &[&image]))?;
            assets.insert(key.into(), json!({"href": href, "roles": ["data"], "bands": [band]}));
            Ok::<_, Error>(())
        };
        for (band, name) in BANDS.into_iter().enumerate() {
            let scale = 1.0 / f64::from(QUANTIFICATION);
            let about = json!({"eo:common_name": name, "raster:scale": scale, "data_type": "uint16", "nodata": 0});
            add(name, raster(SCENE_SIDE, |index| [pixels[index].0[band]]), about)?;
        }
        let classes = CLASSES.map(|(value, title, colour)| {
            json!({"value": value, "name": title.replace(' ', "_"), "title": title, "color_hint": colour})
        });
        let about = json!({"data_type": "uint8", "nodata": 0, "classification:classes": classes});
        add("scl", raster(SCENE_SIDE, |index| [pixels[index].1]), about)?;
        let cloudy = pixels.iter().filter(|pixel| pixel.1 == CLOUD).count();
        let ring = [[west, south], [east, south], [east, north], [west, north], [west, south]];
        Ok(json!({
            "type": "Feature",
            "stac_version": "1.1.0",
            "id": id,
            "bbox": [west, south, east, north],
            "geometry": {"type": "Polygon", "coordinates": [ring]},
            "properties": {
                "datetime": format!("2024-{month:02}-15T12:00:00Z"),
                "eo:cloud_cover": 100 * cloudy / pixels.len(),
            },
            "links": [],
            "assets": assets,
        }))
    };
    let items: Vec<_> = MONTHS.par_iter().map(item).collect::<Result<_, _>>()?;
    let collection = json!({"type": "FeatureCollection", "features": items});
    Ok(write_durably(path, format!("{collection:#}").as_bytes())?)
}
