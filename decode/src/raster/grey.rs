//! A black and white scan as 8-bit grey, whose means can show a line that is thinner than a pixel.

use std::sync::Arc;

use crate::array::BlockTable;
use crate::codec::{BilevelParams, JpegParams};
use crate::{BlockImage, CodecChain, Level, Raster, SampleType};

const BLACK: [u8; 4] = [0, 0, 0, 255];
const WHITE: [u8; 4] = [255; 4];

impl Raster {
    /// The same blocks, decoded to 0 and 255. `None` unless the raster is one band of one bit, whose
    /// values mean only black and white.
    pub fn as_grey(&self) -> Option<Self> {
        let bands = &self.bands;
        let is_scan = (self.bits, self.sample(), self.full().bands) == (1, SampleType::U8, 1)
            && bands.nodata.is_none()
            && bands.nodata_values.is_empty()
            && bands.classes.is_empty();
        let min_is_white = match bands.palette.as_deref() {
            _ if !is_scan => return None,
            None => bands.min_is_white,
            Some([BLACK, WHITE, ..]) => false,
            Some([WHITE, BLACK, ..]) => true,
            Some(_) => return None,
        };
        // Overviews of more bits may hold either 0 and 1 or shades, so they are built anew.
        let levels = self.levels.iter().filter(|level| level.image.codecs.bits == 1);
        let grey = |level: &Level| {
            Some(Level { image: Arc::new(grey_image(&level.image)?), ..level.clone() })
        };
        let mut raster =
            Self { levels: levels.map(grey).collect::<Option<_>>()?, bits: 8, ..self.clone() };
        (raster.bands.palette, raster.bands.min_is_white) = (None, min_is_white);
        Some(raster)
    }
}

fn grey_image(image: &BlockImage) -> Option<BlockImage> {
    let bilevel = BilevelParams { as_grey: true, ..image.codecs.bilevel };
    let mut grey = BlockImage {
        codecs: CodecChain { bilevel, jpeg: JpegParams::default(), ..image.codecs },
        table: BlockTable::new(&image.table.source),
        ..*image
    };
    let ranges = (0..image.table.len() as u32).map(|index| image.table.locate(index).1);
    grey.set_block_ranges(ranges.collect()).ok()?;
    Some(grey)
}
