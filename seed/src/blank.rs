//! Detects rendered tiles that are blank.

use std::io::Read;

use tilery_render::RasterBuffer;

/// Offsets, in a PNG that Tilery encoded, of the width, the colour type and the zlib stream.
const WIDTH: usize = 16;
const COLOUR_TYPE: usize = 25;
const STREAM: usize = 41;
/// A blank tile compresses to far less than 1/N of its samples, plus its headers.
const SMALL_SHARE: usize = 16;
const HEADER_BYTES: usize = 4096;

pub(crate) fn is_blank_buffer(buffer: &RasterBuffer) -> bool {
    buffer.alpha().iter().all(|&alpha| alpha == 0)
}

/// Whether a file is small enough to be blank.
pub(crate) fn may_be_blank(file: &[u8], sample_bytes: usize) -> bool {
    file.len() < sample_bytes / SMALL_SHARE + HEADER_BYTES
}

/// Both back ends make hidden pixels black, so a blank PNG's rows are zeros under any filter.
pub(crate) fn is_blank_png(file: &[u8]) -> bool {
    let number =
        |at: usize| u32::from_be_bytes(std::array::from_fn(|byte| file[at + byte])) as usize;
    let channels = match file.get(..STREAM).map(|header| header[COLOUR_TYPE]) {
        Some(4) => 2,
        Some(6) => 4,
        _ => return false,
    };
    let (row_bytes, height) = (channels * number(WIDTH), number(WIDTH + 4));
    may_be_blank(file, row_bytes * height) && {
        let mut rows = flate2::bufread::ZlibDecoder::new(&file[STREAM..]);
        let mut row = vec![0; 1 + row_bytes];
        (0..height).all(|_| {
            rows.read_exact(&mut row).is_ok()
                && row[1..].iter().fold(0, |all, byte| all | byte) == 0
        })
    }
}

/// Whether a JPEG is as small as one of a single colour: its tables, and 32 bits per 256 pixels.
pub(crate) fn may_be_black(file: &[u8], pixels: usize) -> bool {
    file.len() <= 1024 + pixels / 32
}
