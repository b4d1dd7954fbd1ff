// Puts a scene's bands together from the images of its files, one thread to a pixel. `gather.rs` is
// the twin.
#include "buffer.cuh"

struct DeviceGatheredBand {
  DeviceRasterBuffer image;
  double gain;
  double offset;
  u32 band;
  u32 is_present;

  __device__ u8 alpha(u32 pixel) const { return is_present != 0 ? image.alpha[pixel] : u8(0); }
};

struct GatherJob {
  DeviceRasterBuffer out;
  const DeviceGatheredBand *bands;
  const u8 *mask;
  u64 needs_every_part;
};

KERNEL(256) gather(const GatherJob *jobs) {
  const GatherJob job = jobs[blockIdx.x];
  FOR_EACH_PIXEL (pixel, job.out) {
    u8 shown = job.needs_every_part != 0 ? 255 : 0;
    for (u32 index = 0; index < job.out.bands; ++index) {
      const u8 alpha = job.bands[index].alpha(pixel);
      shown = job.needs_every_part != 0 ? smaller(shown, alpha) : larger(shown, alpha);
    }
    if (job.mask != nullptr && job.mask[pixel] != 0) shown = 0;
    job.out.alpha[pixel] = shown;
    for (u32 index = 0; index < job.out.bands; ++index) {
      const DeviceGatheredBand &band = job.bands[index];
      const bool is_visible = shown != 0 && band.alpha(pixel) != 0;
      store(job.out, pixel, index,
            is_visible ? load(band.image, pixel, band.band) * band.gain + band.offset
                       : not_a_number());
    }
  }
}
