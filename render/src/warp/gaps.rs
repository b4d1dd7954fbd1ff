//! Makes a warped picture's alpha and its missing samples agree.

use tilery_buffer::vectorised;
use tilery_decode::{Sample, with_sample_type};

use crate::RasterBuffer;

/// Pixels that are tested together for needing no care.
const RUN: usize = 64;

/// Hides the pixels whose bands are all missing, and gives hidden pixels the fill value.
pub(super) fn settle(picture: &mut RasterBuffer) {
    let shape = *picture.shape();
    let bands = shape.bands as usize;
    with_sample_type!(shape.sample, T => {
        let (values, alpha) = picture.parts_mut::<T>();
        let (range, fill) = (shape.missing.range(), T::from_low_bytes(shape.missing.fill));
        vectorised(#[inline(always)] || {
            for (values, alpha) in values.chunks_mut(RUN * bands).zip(alpha.chunks_mut(RUN)) {
                settle_run(values, alpha, range, fill);
            }
        });
    });
}

#[inline(always)]
fn settle_run<T: Sample>(values: &mut [T], alpha: &mut [u8], range: (T, T), fill: T) {
    let (mut least, mut most, mut any_missing, mut all_missing) = (255, 0, false, true);
    for &alpha in &*alpha {
        (least, most) = (alpha.min(least), alpha.max(most));
    }
    for value in &*values {
        any_missing |= value.is_missing(range);
        all_missing &= value.is_missing(range);
    }
    if most == 0 || all_missing {
        values.fill(fill);
        alpha.fill(0);
    } else if least == 0 || any_missing {
        for (pixel, alpha) in values.chunks_exact_mut(values.len() / alpha.len()).zip(alpha) {
            if *alpha == 0 || pixel.iter().all(|value| value.is_missing(range)) {
                *alpha = 0;
                pixel.fill(fill);
            }
        }
    }
}
