// Values to bytes and colours, one thread to a pixel. `mod.rs` is the twin.
#include "buffer.cuh"

struct PaintJob {
  DeviceRasterBuffer from;
  DeviceRasterBuffer out;
  double ranges[3][2];
  const u8 (*curves)[256];
  const u8 (*colours)[4];
  const double *edges;
  u32 edge_count;
  u32 premultiplied;
};

__device__ u32 find_level(const PaintJob &job, u32 band, double value, u32 alpha) {
  const double low = job.ranges[band][0];
  const double scaled = (value - low) / (job.ranges[band][1] - low) * 255.0;
  u32 level = scaled > 0.0 ? u32(smaller(scaled, 255.0)) : 0;
  if (job.premultiplied != 0) level = smaller((level * 255 + alpha / 2) / larger(alpha, 1U), 255U);
  return job.curves != nullptr ? job.curves[band][level] : level;
}

// The number of edges at or below the value.
__device__ u32 find_class(const PaintJob &job, double value) {
  u32 low = 0;
  for (u32 high = job.edge_count; low < high;) {
    const u32 middle = (low + high) / 2;
    if (job.edges[middle] <= value) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

KERNEL(256) paint(const PaintJob *jobs) {
  const PaintJob &job = jobs[blockIdx.x];
  const DeviceRasterBuffer from = job.from;
  const DeviceRasterBuffer out = job.out;
  FOR_EACH_PIXEL (pixel, out) {
    u32 alpha = from.alpha[pixel];
    u8 *levels = out.values + u64(pixel) * out.bands;
    if (job.colours == nullptr) {
      for (u32 band = 0; band < out.bands; ++band)
        levels[band] = u8(find_level(job, band, load(from, pixel, band), alpha));
    } else {
      const double value = load(from, pixel, 0);
      const u8 *colour = job.colours[job.edge_count > 0 ? find_class(job, value)
                                                        : find_level(job, 0, value, alpha)];
      for (u32 channel = 0; channel < 3; ++channel) levels[channel] = colour[channel];
      alpha = value != value ? 0 : (alpha * colour[3] + 127) / 255;
    }
    out.alpha[pixel] = u8(alpha);
  }
}
