//! Draws a message in place of a map, for WMS clients that can show only images.

use tilery_render::{encode_jpeg, encode_png, encode_webp};

use super::image::draw_paragraph;
use crate::Error;
use crate::params::Format;
use crate::tile::solid_image;

/// An image of a background colour, or a transparent one, with any text in its top left corner. Blocks.
pub fn notice_image(
    text: Option<&str>,
    (size, background): ((u32, u32), Option<[u8; 3]>),
    format: Format,
) -> Result<Vec<u8>, Error> {
    let (mut image, width) = (solid_image(size, background), size.0 as usize);
    if let Some(paragraph) = text.map(|text| draw_paragraph(text, width)) {
        let stride = paragraph.shape().width as usize;
        let ((values, alpha), shown) = (image.parts_mut::<u8>(), stride.min(width));
        let rows = values.chunks_mut(3 * width).zip(alpha.chunks_mut(width));
        for ((values, alpha), row) in rows.zip(paragraph.values::<u8>().chunks(3 * stride)) {
            values[..3 * shown].copy_from_slice(&row[..3 * shown]);
            alpha[..shown].fill(255);
        }
    }
    match format {
        Format::Jpeg => Ok(encode_jpeg(&image)),
        Format::WebP => encode_webp(&image, true).map_err(Error::Internal),
        _ => Ok(encode_png(&image)),
    }
}
