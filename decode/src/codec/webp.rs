use libwebp_sys::{WebPDecodeRGBAInto, WebPDecodeRGBInto, WebPGetInfo};

use super::{BlockShape, Decoded, Regularity};

pub(super) fn decode(stored: &[u8], shape: BlockShape, out: &mut [u8]) -> Decoded {
    let (mut width, mut height) = (0, 0);
    // SAFETY: reads within `stored`, and writes the two integers.
    if unsafe { WebPGetInfo(stored.as_ptr(), stored.len(), &raw mut width, &raw mut height) } == 0 {
        return Err("it has no WebP header".into());
    }
    shape.check_size(width as usize, height as usize)?;
    let decode = match shape.bands {
        3 => WebPDecodeRGBInto,
        4 => WebPDecodeRGBAInto,
        bands => return Err(format!("WebP holds 3 or 4 bands, not {bands}")),
    };
    let stride = shape.row_bytes();
    let mut pixels = vec![0; stride * height as usize];
    // SAFETY: both buffers are given with their lengths.
    if unsafe {
        decode(stored.as_ptr(), stored.len(), pixels.as_mut_ptr(), pixels.len(), stride as i32)
    }
    .is_null()
    {
        return Err("its WebP data does not decode".into());
    }
    out.copy_from_slice(&pixels[..out.len()]);
    Ok(Regularity::Regular)
}
