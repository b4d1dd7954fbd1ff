//! Serves an archive's tiles as they are stored.

use std::sync::Arc;

use tilery_archive::TileCoord;
use tilery_decode::SampleType;
use tilery_geo::TileGrid;
use tilery_render::{RasterBuffer, RasterShape, encode_cog, encode_png, encode_webp};

use super::viewport::{Region, Viewport};
use crate::Error;
use crate::layer::{Layer, LayerSource};
use crate::schedule::blocking;
use crate::source::TileArchive;
use crate::style::{CompiledStyle, Format, Parameters, Query, RenderSource};

impl Layer {
    /// The one format that it has tiles in, if it is an archive.
    pub fn stored_format(&self) -> Option<Format> {
        if let LayerSource::Archive(archive) = &self.data { Some(archive.format) } else { None }
    }

    /// The grid that its tiles are on, if it is an archive.
    pub fn stored_grid(&self) -> Option<&'static TileGrid> {
        if let LayerSource::Archive(archive) = &self.data { Some(archive.grid()) } else { None }
    }

    /// The format of its tiles where none is asked for.
    pub fn usual_format(&self) -> Format {
        self.stored_format().unwrap_or(Format::Png)
    }

    /// Why an archive cannot do what other layers do.
    pub(crate) fn only_tiles(&self) -> Error {
        let (id, extension) = (&self.id, self.usual_format().extension());
        Error::BadParameter(format!(
            "\"{id}\" is an archive of finished tiles, and has only those: \
             /tiles/{{z}}/{{x}}/{{y}}.{extension} in WebMercatorQuad, with no style"
        ))
    }

    /// For one tile of its archive, which `region` has been checked to be on some grid.
    pub(crate) fn stored_recipe(
        &self,
        archive: &Arc<TileArchive>,
        region: Region<'_>,
        (format, query): (Format, Query<'_>),
    ) -> Result<Arc<CompiledStyle>, Error> {
        Parameters::from_query(query)?.check_kind(&self.data)?;
        match region {
            Region::Tile { grid, place: [z, x, y], .. }
                if archive.has_format(format) && grid.is_none_or(|id| archive.has_grid(id)) =>
            {
                let place = TileCoord { z: z as u8, x: x as u32, y: y as u32 };
                let source = RenderSource::Stored(Arc::clone(archive), place);
                Ok(Arc::new(CompiledStyle::new(source, archive.fingerprint)))
            }
            _ => Err(self.only_tiles()),
        }
    }
}

/// The tile, or where the archive has none, one with nothing visible; of heights, one at sea level.
pub(crate) async fn read(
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
    let form = RasterShape::new(viewport.size, colour.len() as u32, SampleType::U8);
    let mut picture = RasterBuffer::new(form);
    let (values, alpha) = picture.parts_mut::<u8>();
    values.chunks_exact_mut(colour.len()).for_each(|pixel| pixel.copy_from_slice(colour));
    alpha.fill(opacity);
    match archive.format {
        // JPEG has no transparency, and clients go by a tile's content.
        Format::Png | Format::Jpeg => Ok(encode_png(&picture)),
        Format::WebP => encode_webp(&picture, true).map_err(Error::Internal),
        Format::Cog => Ok(encode_cog(&viewport.describe_burn(&form), &[&picture])),
        Format::Mvt => Ok(Vec::new()),
    }
}
