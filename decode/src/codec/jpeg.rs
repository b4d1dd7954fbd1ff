use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

use super::{BlockShape, Decoded, Regularity};

/// What a container may store once for all its JPEG blocks.
#[derive(Debug, Default)]
pub(crate) struct JpegParams {
    /// An abbreviated JPEG stream of quantisation and Huffman tables; empty if blocks have their own.
    pub(crate) tables: Vec<u8>,
    /// Whether the components are luma and chroma. This overrides the JPEG's markers.
    pub(crate) is_ycbcr: bool,
}

pub(super) fn decode(
    params: &JpegParams,
    stored: &[u8],
    shape: BlockShape,
    out: &mut [u8],
) -> Decoded {
    // The shared tables are a JPEG of their own: join the two without the inner end and start markers.
    let joined;
    let stream = match (params.tables.split_last_chunk::<2>(), stored.split_first_chunk::<2>()) {
        (Some((tables, _)), Some((_, scan))) => {
            joined = [tables, scan].concat();
            &joined
        }
        _ => stored,
    };
    let side = usize::from(u16::MAX);
    // The strict mode knows no JPEG of two components.
    let strict = shape.bands != 2;
    let options =
        DecoderOptions::default().set_strict_mode(strict).set_max_width(side).set_max_height(side);
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(stream), options);
    decoder.decode_headers().map_err(|error| error.to_string())?;
    let (info, stored_space) =
        decoder.info().zip(decoder.input_colorspace()).ok_or("it has no frame header")?;
    shape.check_size(info.width.into(), info.height.into())?;
    if usize::from(info.components) != shape.bands {
        return Err(format!("it has {} components, not {}", info.components, shape.bands));
    }
    let space = if params.is_ycbcr { ColorSpace::RGB } else { stored_space };
    decoder.set_options(options.jpeg_set_out_colorspace(space));
    let pixels = decoder.decode().map_err(|error| error.to_string())?;
    out.copy_from_slice(pixels.get(..out.len()).ok_or("it has too few samples")?);
    Ok(Regularity::Regular)
}
