//! Makes a warped image's alpha and its nodata samples agree.

use tilery_buffer::vectorised;
use tilery_decode::{Sample, with_sample_type};

use crate::RasterBuffer;

/// The pixels that are tested together for the fast path.
const RUN: usize = 64;

/// Hides the pixels whose bands are all missing, and gives hidden pixels the fill value.
pub(super) fn reconcile(image: &mut RasterBuffer) {
    let shape = *image.shape();
    let bands = shape.bands as usize;
    with_sample_type!(shape.sample, T => {
        let (values, alpha) = image.parts_mut::<T>();
        let (range, fill) = (shape.missing.range(), T::from_low_bytes(shape.missing.fill));
        vectorised(#[inline(always)] || {
            for (values, alpha) in values.chunks_mut(RUN * bands).zip(alpha.chunks_mut(RUN)) {
                reconcile_run(values, alpha, range, fill);
            }
        });
    });
}

#[inline(always)]
fn reconcile_run<T: Sample>(values: &mut [T], alpha: &mut [u8], range: (T, T), fill: T) {
    let (mut min_alpha, mut max_alpha, mut any_missing, mut all_missing) = (255, 0, false, true);
    for &alpha in &*alpha {
        (min_alpha, max_alpha) = (alpha.min(min_alpha), alpha.max(max_alpha));
    }
    for value in &*values {
        any_missing |= value.is_missing(range);
        all_missing &= value.is_missing(range);
    }
    if max_alpha == 0 || all_missing {
        values.fill(fill);
        alpha.fill(0);
    } else if min_alpha == 0 || any_missing {
        for (pixel, alpha) in values.chunks_exact_mut(values.len() / alpha.len()).zip(alpha) {
            if *alpha == 0 || pixel.iter().all(|value| value.is_missing(range)) {
                *alpha = 0;
                pixel.fill(fill);
            }
        }
    }
}
