// Resampling, one thread to an output pixel. It repeats the CPU's arithmetic step for step:
// `nearest.rs`, `filter.rs` and `mode.rs` are the twins.
#include "sampling.cuh"

constexpr u32 LANES = 4;

template <typename S> struct Sums {
  S values[LANES];
  S weights[LANES];

  __device__ void add(const Sums &row, S weight) {
    for (u32 lane = 0; lane < LANES; ++lane) {
      values[lane] += row.values[lane] * weight;
      weights[lane] += row.weights[lane] * weight;
    }
  }
};

// Sums bands `first` and on; the lane after the last band gets the coverage.
template <typename T, typename S>
__device__ Sums<S> convolve(const WarpJob &job, const Axis &across, const Axis &down, u32 first) {
  Sums<S> total = {};
  for (u32 y = 0; y < down.taps; ++y) {
    const u32 row = down.first_pixel + y;
    if (row >= job.source.size[1]) continue;
    Sums<S> sum = {};
    for (u32 x = 0; x < across.taps; ++x) {
      const u32 column = across.first_pixel + x;
      if (column >= job.source.size[0]) continue;
      const PixelAddress address(job.source.grid, column, row);
      const u32 coverage = coverage_at<T>(job.source, address, column, row);
      const S weight = across.weight(x);
      for (u32 lane = 0; lane < LANES; ++lane) {
        const u32 band = first + lane;
        T value = 0;
        if (band == job.out.bands) {
          sum.values[lane] += S(coverage) * weight;
          sum.weights[lane] += S(coverage > 0 ? 1 : 0) * weight;
        } else if (band < job.out.bands &&
                   address.read(job.source, job.source.channels[band], value) &&
                   is_usable(value, job.out.missing)) {
          sum.values[lane] += S(value) * S(weight_of(coverage)) * weight;
          sum.weights[lane] += S(weight_of(coverage)) * weight;
        }
      }
    }
    total.add(sum, down.weight(y));
  }
  return total;
}

// Whether all taps lie in one block, and have no mask or alpha.
__device__ bool lie_in_block(const WarpJob &job, const Axis &across, const Axis &down) {
  const u32 left = across.first_pixel;
  const u32 top = down.first_pixel;
  return job.source.has_coverage == 0 && u64(left) + across.taps <= job.source.size[0] &&
         u64(top) + down.taps <= job.source.size[1] &&
         left % job.source.grid.block_width + across.taps <= job.source.grid.block_width &&
         top % job.source.grid.block_height + down.taps <= job.source.grid.block_height;
}

// As `convolve`, for taps that lie in one block and so need no look-up each. Returns false for
// others.
template <typename T, typename S>
__device__ bool convolve_in_block(const WarpJob &job, const Axis &across, const Axis &down,
                                  u32 first, Sums<S> &total) {
  const BlockGrid &grid = job.source.grid;
  if (!lie_in_block(job, across, down)) return false;
  const PixelAddress corner(grid, across.first_pixel, down.first_pixel);
  const u8 *starts[LANES];
  for (u32 lane = 0; lane < LANES; ++lane) {
    const Channel channel = job.source.channels[smaller(first + lane, job.out.bands - 1)];
    const u8 *block = corner.is_in_grid ? job.source.table[channel.table + corner.entry] : nullptr;
    if (block == nullptr) return false;
    starts[lane] = block + corner.offset + channel.offset;
  }
  total = {};
  for (u32 y = 0; y < down.taps; ++y) {
    Sums<S> sum = {};
    for (u32 x = 0; x < across.taps; ++x) {
      const S weight = across.weight(x);
      const u32 offset = (y * grid.block_width + x) * grid.pixel_bytes;
      for (u32 lane = 0; lane < LANES; ++lane) {
        const T value = *reinterpret_cast<const T *>(starts[lane] + offset);
        if (!is_usable(value, job.out.missing)) continue;
        sum.values[lane] += S(value) * weight;
        sum.weights[lane] += weight;
      }
    }
    total.add(sum, down.weight(y));
  }
  return true;
}

template <typename T, typename S>
__device__ void filter(const WarpJob &job, const Patch &patch, const Position &position, T *values,
                       u32 &alpha) {
  const bool by_area = job.resampling == AVERAGE;
  if (alpha == 0 && !by_area) return;
  const Axis across(job, patch, position, 0);
  const Axis down(job, patch, position, 1);
  const float threshold = min_weight(across, down);
  const S threshold_here = by_area ? threshold : threshold * weight_of(alpha);
  const Missing &missing = job.out.missing;
  const u32 lanes = job.out.bands + job.source.has_coverage;
  for (u32 first = 0; first < lanes; first += LANES) {
    Sums<S> sums;
    if (!convolve_in_block<T, S>(job, across, down, first, sums))
      sums = convolve<T, S>(job, across, down, first);
    for (u32 lane = 0; lane < LANES; ++lane) {
      const u32 band = first + lane;
      const double mean = sums.values[lane] / sums.weights[lane];
      if (band < job.out.bands) {
        const T result = from_f64<T>(mean);
        if (sums.weights[lane] > threshold_here && is_finite(result) &&
            (by_area || is_usable(values[band], missing))) {
          values[band] =
              is_missing(result, missing) ? avoid_nodata(result, mean, values[band]) : result;
        } else if (alpha == 0) {
          values[band] = from_low_bytes<T>(missing.fill);
        }
      } else if (band < lanes && sums.weights[lane] > S(threshold)) {
        alpha = larger<u32>(from_f64<u8>(mean), 1);
      }
    }
  }
}

// The fast path of `filter`: bilinear over four valid narrow integers in one block.
template <typename T>
__device__ bool interpolate(const WarpJob &job, const Patch &patch, const Position &position,
                            T *values) {
  if (job.resampling != BILINEAR) return false;
  const Axis across(job, patch, position, 0);
  const Axis down(job, patch, position, 1);
  if (across.taps != 2 || down.taps != 2 || !lie_in_block(job, across, down)) return false;
  const PixelAddress corner(job.source.grid, across.first_pixel, down.first_pixel);
  const float left = across.weight(0);
  const float right = across.weight(1);
  const float upper = down.weight(0);
  const float lower = down.weight(1);
  bool is_valid = corner.is_in_grid;
  for (u32 band = 0; band < job.out.bands && is_valid; ++band) {
    const Channel channel = job.source.channels[band];
    const u8 *block = job.source.table[channel.table + corner.entry];
    if (block == nullptr) return false;
    const auto tap = [&](u32 pixel) {
      const u32 offset = corner.offset + channel.offset + pixel * job.source.grid.pixel_bytes;
      const T value = *reinterpret_cast<const T *>(block + offset);
      is_valid &= !is_missing(value, job.out.missing);
      return float(value);
    };
    const float above = tap(0) * left + tap(1) * right;
    const float below =
        tap(job.source.grid.block_width) * left + tap(job.source.grid.block_width + 1) * right;
    const float mean = above * upper + below * lower;
    const T result = T(i32(floorf(mean)) + (mean - floorf(mean) >= 0.5F ? 1 : 0));
    is_valid &= !is_missing(result, job.out.missing);
    values[band] = result;
  }
  return is_valid;
}

template <typename T>
__device__ void mode(const WarpJob &job, const Patch &patch, const Position &position, T *values,
                     u32 &alpha) {
  const Axis across(job, patch, position, 0);
  const Axis down(job, patch, position, 1);
  alpha = 0;
  for (u32 band = 0; band < job.out.bands; ++band) {
    values[band] =
        most_frequent<T>(across, down, job.out.missing, [&](u32 column, u32 row, T &value) {
          const u32 coverage = read_tap(job.source, column, row, band, value);
          alpha = larger(alpha, coverage);
          return coverage;
        });
  }
}

template <typename T, bool FILTERED>
__device__ void warp_pixel(const WarpJob &job, const Patch &patch, u32 x, u32 y) {
  const u32 pixel = (patch.y + y) * job.out.width + patch.x + x;
  const u32 bands = job.out.bands;
  T *values = reinterpret_cast<T *>(job.out.values) + u64(pixel) * bands;
  u32 alpha = 0;
  Position position;
  if (locate(job, patch, x, y, position)) {
    if constexpr (FILTERED && sizeof(T) <= 2) {
      if (interpolate(job, patch, position, values)) {
        job.out.alpha[pixel] = 255;
        return;
      }
    }
    const PixelAddress address(job.source.grid, position.pixel[0], position.pixel[1]);
    alpha = coverage_at<T>(job.source, address, position.pixel[0], position.pixel[1]);
    for (u32 band = 0; band < bands; ++band) {
      if (!address.read(job.source, job.source.channels[band], values[band])) alpha = 0;
    }
    if constexpr (FILTERED) {
      if (job.resampling == MODE) {
        mode(job, patch, position, values, alpha);
      } else if constexpr (sizeof(T) <= 2) {
        filter<T, float>(job, patch, position, values, alpha);
      } else {
        filter<T, double>(job, patch, position, values, alpha);
      }
    }
  }
  bool hidden = true;
  for (u32 band = 0; band < bands && alpha > 0; ++band)
    hidden &= is_missing(values[band], job.out.missing);
  for (u32 band = 0; band < bands && hidden; ++band)
    values[band] = from_low_bytes<T>(job.out.missing.fill);
  job.out.alpha[pixel] = hidden ? 0 : u8(alpha);
}

template <bool FILTERED>
__device__ void warp_patch(const WarpJob *__restrict__ jobs, const Patch *__restrict__ patches) {
  const Patch patch = patches[blockIdx.x];
  const WarpJob job = jobs[patch.job];
  const u32 x = threadIdx.x % PATCH;
  const u32 y = blockIdx.y * (blockDim.x / PATCH) + threadIdx.x / PATCH;
  if (x >= patch.width || y >= patch.height) return;
  with_sample_type(job.out.sample,
                   [&](auto zero) { warp_pixel<decltype(zero), FILTERED>(job, patch, x, y); });
}

KERNEL(256) warp_nearest(const WarpJob *jobs, const Patch *patches) {
  warp_patch<false>(jobs, patches);
}
// More CUDA warps hide more load latency, which outweighs spilling some registers.
KERNEL(256, 4) warp_filtered(const WarpJob *jobs, const Patch *patches) {
  warp_patch<true>(jobs, patches);
}
