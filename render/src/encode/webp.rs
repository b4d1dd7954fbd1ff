//! WebP, which only the CPU encodes.

use libwebp_sys as webp;

use super::png::{add_alpha_to_colours, add_alpha_to_greys};
use crate::RasterBuffer;

const WEBP_QUALITY: f32 = 75.0;
/// libwebp's effort, from 0 to 6. This takes under half the default's time, for a few percent more
/// bytes.
const WEBP_METHOD: i32 = 2;

/// Encodes an image of one or three bands of bytes as WebP. Alpha is always lossless.
pub fn encode_webp(image: &RasterBuffer, lossless: bool) -> Result<Vec<u8>, String> {
    let shape = image.shape();
    let mut rgba = vec![0; 4 * shape.pixels()];
    let interleave = if shape.bands == 1 { add_alpha_to_greys::<4> } else { add_alpha_to_colours };
    interleave(image.values(), image.alpha(), &mut rgba);
    let (Ok(mut config), Ok(mut frame)) = (webp::WebPConfig::new(), webp::WebPPicture::new())
    else {
        return Err("libwebp did not initialise".into());
    };
    (config.quality, config.method, config.lossless) = (WEBP_QUALITY, WEBP_METHOD, lossless.into());
    (frame.width, frame.height, frame.use_argb) =
        (shape.width as i32, shape.height as i32, lossless.into());
    let mut file = Vec::<u8>::new();
    frame.writer = Some(append);
    frame.custom_ptr = (&raw mut file).cast();
    // SAFETY: `rgba` holds the frame's pixels at that stride, and `file` outlives the encoding.
    let done = unsafe {
        let done = webp::WebPPictureImportRGBA(&raw mut frame, rgba.as_ptr(), 4 * frame.width) != 0
            && webp::WebPEncode(&raw const config, &raw mut frame) != 0;
        webp::WebPPictureFree(&raw mut frame);
        done
    };
    if done { Ok(file) } else { Err(format!("libwebp returned {:?}", frame.error_code)) }
}

unsafe extern "C" fn append(data: *const u8, len: usize, frame: *const webp::WebPPicture) -> i32 {
    if len > 0 {
        // SAFETY: libwebp passes `len` readable bytes, and the frame whose pointer `encode_webp`
        // set.
        unsafe {
            (*(*frame).custom_ptr.cast::<Vec<u8>>())
                .extend_from_slice(std::slice::from_raw_parts(data, len));
        };
    }
    1
}
