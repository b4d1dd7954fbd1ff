//! An imaginary island, as elevation, imagery, land cover, districts, roads, towns, a cloudy
//! series of scenes, a day's weather and a map.

mod island;
mod series;
mod settlement;
mod weather;

use std::path::{Path, PathBuf};

use rayon::prelude::*;
use tilery_decode::{Description, Nodata, Sample};
use tilery_geo::{Affine, Bounds, Crs};
use tilery_render::{RasterBuffer, RasterShape, encode_cog};

use self::island::{COVER_COLOURS, Island, METRES, SIDE};
use crate::Error;
use crate::store::write_durably;

/// UTM zone 26 north, in the open Atlantic south of the Azores.
const EPSG: u32 = 32626;
const NORTH_WEST: (f64, f64) = (400_000.0, 3_900_000.0);

/// A topographic map of the other layers, as a MapLibre style.
const ATLAS: &str = include_str!("atlas.json");

const FILES: [&str; 9] = [
    "terrain.tif",
    "imagery.tif",
    "landcover.tif",
    "districts.fgb",
    "roads.fgb",
    "towns.fgb",
    "atlas.json",
    "weather.nc",
    "series.json",
];

/// Whether a folder holds all the demo's files.
pub(crate) fn has_demo_files(folder: &Path) -> bool {
    FILES.iter().all(|name| folder.join(name).exists())
}

/// Writes the demo's files unless they exist, and returns their paths.
pub(crate) fn write_demo(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let paths = FILES.map(|name| folder.join(name));
    if has_demo_files(folder) {
        return Ok(paths.into());
    }
    std::fs::create_dir_all(folder)?;
    let (west, north, span) = (NORTH_WEST.0, NORTH_WEST.1, SIDE as f64 * METRES);
    let bounds = Bounds { west, south: north - span, east: west + span, north };
    let transform = Affine::north_up(bounds, SIDE as u32, SIDE as u32);
    let crs = Crs::from_epsg(EPSG).map_err(|error| Error::Internal(error.to_string()))?;
    let placed =
        Description { georeference: Some((transform, crs.to_geokeys())), ..Description::default() };
    let island = Island::new();
    let files = [
        (
            Description { nodata: Some(Nodata::Float(f64::NAN)), ..placed.clone() },
            raster(SIDE, |index| [island.elevation(index)]),
        ),
        (Description { rgb: true, ..placed.clone() }, raster(SIDE, |index| island.colour(index))),
        (
            Description { palette: Some(COVER_COLOURS.into()), ..placed },
            raster(SIDE, |index| [island.cover(index) as u8]),
        ),
    ];
    paths.par_iter().zip(&files).try_for_each(|(path, (description, raster))| {
        write_durably(path, &encode_cog(description, &[raster]))
    })?;
    for (path, (shapes, fields)) in paths[files.len()..].iter().zip(settlement::layers(&island)) {
        let (mut file, name) = (Vec::new(), path.file_stem().unwrap_or_default().to_string_lossy());
        let (properties, all) = (fields[..].into(), 0..shapes.len());
        tilery_vector::write_flatgeobuf(&mut file, &name, &crs, &shapes, &properties, all)?;
        write_durably(path, &file)?;
    }
    write_durably(&paths[paths.len() - 3], ATLAS.as_bytes())?;
    write_durably(&paths[paths.len() - 2], &weather::netcdf(&island, (&crs, bounds)))?;
    series::write(&island, (&crs, bounds), &paths[paths.len() - 1])?;
    Ok(paths.into())
}

fn raster<T: Sample, const BANDS: usize>(
    side: usize,
    pixel: impl Fn(usize) -> [T; BANDS] + Sync,
) -> RasterBuffer {
    let mut raster =
        RasterBuffer::new(RasterShape::new((side as u32, side as u32), BANDS as u32, T::TYPE));
    let (values, alpha) = raster.parts_mut::<T>();
    let pixels = values.as_chunks_mut().0.par_iter_mut();
    pixels.enumerate().for_each(|(index, values)| *values = pixel(index));
    alpha.fill(255);
    raster
}
