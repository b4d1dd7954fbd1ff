// Combines several images of one size, one thread per pixel. `combine.rs` is the twin.
#include "buffer.cuh"

constexpr float BYTE = 1.0F / 255.0F;

enum Kind : u32 { COLOURS, MASKED, BANDS };

struct DeviceBlendLayer {
  DeviceRasterBuffer image;
  const u8 *inside;
  const u8 *outside;
  float weights[3];
  float opacity;
};

struct CombineJob {
  DeviceRasterBuffer out;
  const DeviceBlendLayer *blend_layers;
  u32 count;
  u32 kind;
};

__device__ inline void composite(const CombineJob &job, u32 pixel) {
  float below[4] = {};
  for (u32 index = 0; index < job.count; ++index) {
    const DeviceBlendLayer &blend_layer = job.blend_layers[index];
    const u32 bands = blend_layer.image.bands;
    float alpha = blend_layer.opacity * (float(blend_layer.image.alpha[pixel]) * BYTE);
    if (blend_layer.inside != nullptr) alpha *= float(blend_layer.inside[pixel]) * BYTE;
    if (blend_layer.outside != nullptr) alpha *= float(255 - blend_layer.outside[pixel]) * BYTE;
#pragma unroll
    for (u32 channel = 0; channel < 4; ++channel) {
      float source = alpha;
      if (channel < 3)
        source *=
            float(blend_layer.image.values[pixel * bands + smaller(channel, bands - 1)]) * BYTE;
      const float backdrop = below[channel];
      below[channel] = source * (1.0F - blend_layer.weights[0] * below[3]) +
                       backdrop * (1.0F - blend_layer.weights[1] * alpha) +
                       blend_layer.weights[2] * source * backdrop;
    }
  }
  const auto byte = [](float fraction) {
    return u8(smaller(larger(fraction * 255.0F + 0.5F, 0.0F), 255.0F));
  };
  const u8 alpha = byte(below[3]);
  job.out.alpha[pixel] = alpha;
  for (u32 channel = 0; channel < 3; ++channel)
    job.out.values[3 * pixel + channel] = alpha == 0 ? 0 : byte(below[channel] / below[3]);
}

__device__ inline void mask(const DeviceBlendLayer &blend_layer, const DeviceRasterBuffer &out,
                            u32 pixel) {
  const bool is_kept = blend_layer.inside != nullptr ? blend_layer.inside[pixel] != 0
                                                     : blend_layer.outside[pixel] == 0;
  out.alpha[pixel] = is_kept ? blend_layer.image.alpha[pixel] : 0;
  const u32 size = sample_bytes(out.sample);
  const u64 first = u64(pixel) * out.bands * size;
  for (u32 at = 0; at < out.bands * size; ++at)
    out.values[first + at] =
        is_kept ? blend_layer.image.values[first + at] : u8(out.missing.fill >> 8 * (at % size));
}

KERNEL(256) combine(const CombineJob *jobs) {
  const CombineJob job = jobs[blockIdx.x];
  FOR_EACH_PIXEL (pixel, job.out) {
    if (job.kind == COLOURS) {
      composite(job, pixel);
    } else if (job.kind == MASKED) {
      mask(job.blend_layers[0], job.out, pixel);
    } else {
      job.out.alpha[pixel] = 255;
      for (u32 band = 0; band < job.count; ++band) {
        const DeviceRasterBuffer &part = job.blend_layers[band].image;
        store(job.out, pixel, band, part.alpha[pixel] == 0 ? not_a_number() : load(part, pixel, 0));
      }
    }
  }
}
