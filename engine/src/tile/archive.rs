//! Serves an archive's tiles as they are stored.

use std::sync::Arc;

use tilery_archive::TileCoord;
use tilery_decode::SampleType;
use tilery_render::{RasterBuffer, RasterShape, encode_cog, encode_png, encode_webp};

use super::viewport::Viewport;
use crate::Error;
use crate::params::Format;
use crate::source::TileArchive;
use crate::threads::blocking;

/// The tile, or where the archive has none, one with nothing visible; of heights, one at sea level.
pub(crate) async fn stored_tile(
    archive: &Arc<TileArchive>,
    place: TileCoord,
    viewport: &Viewport,
) -> Result<Vec<u8>, Error> {
    let (archive, viewport) = (Arc::clone(archive), viewport.clone());
    let blank = move |archive: &TileArchive| {
        let place_on_grid = [place.z.into(), place.x.into(), place.y.into()];
        let viewport = Viewport::of_tile(archive.grid(), place_on_grid, 1).unwrap_or(viewport);
        blank(archive, &viewport)
    };
    blocking(move || archive.tile(place)?.map_or_else(|| blank(&archive), Ok)).await
}

fn blank(archive: &TileArchive, viewport: &Viewport) -> Result<Vec<u8>, Error> {
    let (colour, opacity): (&[u8], _) = match archive.height_encoding() {
        Some("mapbox") => (&[1, 134, 160], 255),
        Some("terrarium") => (&[128, 0, 0], 255),
        _ => (&[0], 0),
    };
    let shape = RasterShape::new(viewport.size, colour.len() as u32, SampleType::U8);
    let mut picture = RasterBuffer::new(shape);
    let (values, alpha) = picture.parts_mut::<u8>();
    values.chunks_exact_mut(colour.len()).for_each(|pixel| pixel.copy_from_slice(colour));
    alpha.fill(opacity);
    match archive.format {
        // JPEG has no transparency, and clients go by a tile's content.
        Format::Png | Format::Jpeg => Ok(encode_png(&picture)),
        Format::WebP => encode_webp(&picture, true).map_err(Error::Internal),
        Format::Cog => Ok(encode_cog(&viewport.describe_burn(&shape), &[&picture])),
        Format::Mvt => Ok(Vec::new()),
    }
}
