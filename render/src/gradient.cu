// The slope of a surface by Horn's method, one thread to a pixel. `gradient.rs` is the twin.
#include "buffer.cuh"

struct GradientJob {
  DeviceRasterBuffer from;
  DeviceRasterBuffer out;
  const double (*sizes)[2];
  u64 across;
};

constexpr u32 STEP_ACROSS = 128;
constexpr u32 STEP_DOWN = 16;

__device__ double mix(double from, double to, double fraction) {
  return from + (to - from) * fraction;
}

__device__ double ground_size(const GradientJob &job, u32 x, u32 y, u32 axis) {
  const auto *above = job.sizes + y / STEP_DOWN * job.across + x / STEP_ACROSS;
  const auto *below = above + job.across;
  const double down = double(y % STEP_DOWN) / STEP_DOWN;
  const double left = mix(above[0][axis], below[0][axis], down);
  const double right = mix(above[1][axis], below[1][axis], down);
  return mix(left, right, double(x % STEP_ACROSS) / STEP_ACROSS);
}

KERNEL(256) gradient(const GradientJob *jobs) {
  const GradientJob job = jobs[blockIdx.x];
  FOR_EACH_PIXEL (pixel, job.out) {
    const u32 x = pixel % job.out.width;
    const u32 y = pixel / job.out.width;
    const auto pixel_at = [&](u32 index) {
      return (y + index / 3) * job.from.width + x + index % 3;
    };
    const auto height = [&](u32 index) {
      return job.from.alpha[pixel_at(index)] == 0 ? not_a_number()
                                                  : load(job.from, pixel_at(index), 0);
    };
    const double centre = height(4);
    double z[9];
    for (u32 index = 0; index < 9; ++index) {
      const double neighbour = height(index);
      z[index] = neighbour != neighbour ? centre : neighbour;
    }
    const double east = ((z[2] + z[5] + z[5] + z[8]) - (z[0] + z[3] + z[3] + z[6])) /
                        (8.0 * ground_size(job, x, y, 0));
    const double north = ((z[0] + z[1] + z[1] + z[2]) - (z[6] + z[7] + z[7] + z[8])) /
                         (8.0 * ground_size(job, x, y, 1));
    const bool known = is_finite(centre + east + north);
    store(job.out, pixel, 0, known ? east : not_a_number());
    store(job.out, pixel, 1, known ? north : not_a_number());
    job.out.alpha[pixel] = known ? job.from.alpha[pixel_at(4)] : 0;
  }
}
