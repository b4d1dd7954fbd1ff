//! Puts a scene's bands together from the images of its files. `gather.cu` is the twin.

use tilery_buffer::DeviceRasterBuffer;
use tilery_decode::Missing;
use tilery_gpu::{Batch, DevicePtr, GpuError, JobList, Program, shared_struct};

use crate::{RasterBuffer, RasterShape};

/// The pixels that the CPU takes through all bands at a time.
const CHUNK: usize = 1024;

/// Where one band of the result comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GatheredBand {
    /// The index of the part that holds the band.
    pub part: usize,
    /// The band's index in that part.
    pub band: u32,
    /// The gain and offset from the part's values to the result's.
    pub conversion: [f64; 2],
}

/// How bands of several images of one size become one image.
#[derive(Clone, Debug)]
pub struct Gather {
    /// The shape of the result.
    pub shape: RasterShape,
    /// Each band's origin. `None` is a band that is missing everywhere.
    pub bands: Vec<Option<GatheredBand>>,
    /// Whether a pixel is hidden where any band's part has no data, and not only where all have none.
    pub needs_every_part: bool,
    /// A part that hides the pixels where it has data.
    pub mask: Option<usize>,
}

impl Gather {
    pub(crate) fn run(&self, parts: &[RasterBuffer], to: &mut RasterBuffer) {
        let pixels = to.shape().pixels();
        let (mut values, mut shown) = ([0.0; CHUNK], [0; CHUNK]);
        for first in (0..pixels).step_by(CHUNK) {
            let count = CHUNK.min(pixels - first);
            let (values, shown) = (&mut values[..count], &mut shown[..count]);
            self.alpha(parts, first, shown);
            to.parts_mut::<u8>().1[first..][..count].copy_from_slice(shown);
            for (index, band) in self.bands.iter().enumerate() {
                if let &Some(GatheredBand { part, band, conversion: [gain, offset] }) = band {
                    parts[part].load_visible(first, band as usize, values);
                    tilery_buffer::vectorised(
                        #[inline(always)]
                        || {
                            for (value, &alpha) in values.iter_mut().zip(&*shown) {
                                let converted = *value * gain + offset;
                                *value = if alpha == 0 { f64::NAN } else { converted };
                            }
                        },
                    );
                } else {
                    values.fill(f64::NAN);
                }
                to.store(first, index, values);
            }
        }
    }

    /// The result's alpha, from the pixel `first` on.
    fn alpha(&self, parts: &[RasterBuffer], first: usize, shown: &mut [u8]) {
        shown.fill(if self.needs_every_part { 255 } else { 0 });
        for band in &self.bands {
            let alpha = band.map_or(&[0; CHUNK][..], |band| &parts[band.part].alpha()[first..]);
            let pairs = shown.iter_mut().zip(alpha);
            if self.needs_every_part {
                pairs.for_each(|(shown, &alpha)| *shown = alpha.min(*shown));
            } else {
                pairs.for_each(|(shown, &alpha)| *shown = alpha.max(*shown));
            }
        }
        if let Some(mask) = self.mask {
            for (shown, &masked) in shown.iter_mut().zip(&parts[mask].alpha()[first..]) {
                *shown = if masked == 0 { *shown } else { 0 };
            }
        }
    }

    pub(crate) fn add_job(
        &self,
        jobs: &mut JobList<GatherJob>,
        batch: &mut Batch<'_>,
        (parts, out): (&[DeviceRasterBuffer], DeviceRasterBuffer),
    ) -> Result<usize, GpuError> {
        let on_device = |band: &Option<GatheredBand>| match *band {
            Some(GatheredBand { part, band, conversion: [gain, offset] }) => {
                DeviceGatheredBand { image: parts[part], gain, offset, band, is_present: 1 }
            }
            None => bytemuck::Zeroable::zeroed(),
        };
        let bands: Vec<_> = self.bands.iter().map(on_device).collect();
        let job = GatherJob {
            out,
            bands: batch.send(&bands)?,
            mask: self.mask.map_or(DevicePtr::NULL, |mask| parts[mask].alpha),
            needs_every_part: self.needs_every_part.into(),
        };
        jobs.push(batch, job)
    }
}

shared_struct! {
    struct DeviceGatheredBand {
        image: DeviceRasterBuffer,
        gain: f64,
        offset: f64,
        band: u32,
        is_present: u32,
    }
}

shared_struct! {
    pub(crate) struct GatherJob {
        out: DeviceRasterBuffer,
        bands: DevicePtr,
        /// The alpha plane of the mask, or null.
        mask: DevicePtr,
        needs_every_part: u64,
    }
}

pub(crate) const PROGRAM: Program = Program {
    name: "gather",
    source: include_str!("gather.cu"),
    headers: &[tilery_buffer::HEADER],
    layouts: &[Missing::layout_checks, DeviceGatheredBand::layout_checks, GatherJob::layout_checks],
};
