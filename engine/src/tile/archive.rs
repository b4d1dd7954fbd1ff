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

/// The stored tile. Where the archive has none, a transparent one, or one at sea level for encoded
/// heights.
pub(crate) async fn stored_tile(
    archive: &Arc<TileArchive>,
    coord: TileCoord,
    viewport: &Viewport,
) -> Result<Vec<u8>, Error> {
    let (archive, viewport) = (Arc::clone(archive), viewport.clone());
    let blank = move |archive: &TileArchive| {
        let zxy = [coord.z.into(), coord.x.into(), coord.y.into()];
        let viewport = Viewport::of_tile(archive.tms(), zxy, 1).unwrap_or(viewport);
        blank(archive, &viewport)
    };
    blocking(move || archive.tile(coord)?.map_or_else(|| blank(&archive), Ok)).await
}

fn blank(archive: &TileArchive, viewport: &Viewport) -> Result<Vec<u8>, Error> {
    let (colour, opacity): (&[u8], _) = match archive.height_encoding() {
        Some("mapbox") => (&[1, 134, 160], 255),
        Some("terrarium") => (&[128, 0, 0], 255),
        _ => (&[0], 0),
    };
    let shape = RasterShape::new(viewport.size, colour.len() as u32, SampleType::U8);
    let mut image = RasterBuffer::new(shape);
    let (values, alpha) = image.parts_mut::<u8>();
    values.chunks_exact_mut(colour.len()).for_each(|pixel| pixel.copy_from_slice(colour));
    alpha.fill(opacity);
    match archive.format {
        // JPEG has no transparency, and clients go by a tile's content.
        Format::Png | Format::Jpeg => Ok(encode_png(&image)),
        Format::WebP => encode_webp(&image, true).map_err(Error::Internal),
        Format::Cog => Ok(encode_cog(&viewport.describe_burn(&shape), &[&image])),
        Format::Mvt => Ok(Vec::new()),
    }
}
