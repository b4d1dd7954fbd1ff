// Resampling, one thread to an output pixel. It repeats the CPU's arithmetic step for step:
// `reader.rs`, `nearest.rs`, `kernel.rs`, `filter.rs` and `mode.rs` are the twins.
#include "picture.cuh"

struct BlockGrid {
  u32 block_width;
  u32 block_height;
  u32 first_column;
  u32 first_row;
  u32 columns;
  u32 rows;
  u32 pixel_bytes;
};

struct Channel {
  u32 table;
  u32 offset;
};

struct Patch {
  u32 job;
  u32 x;
  u32 y;
  u32 width;
  u32 height;
  u32 shift;
  u32 first_node;
  float scale[2];
};

struct WarpJob {
  DevicePicture out;
  const i64 (*nodes)[2];
  const u8 *const *table;
  const Channel *channels;
  i64 extent[2];
  u32 size[2];
  BlockGrid grid;
  BlockGrid mask_grid;
  Channel mask;
  Channel alpha;
  float alpha_factor;
  u32 has_alpha;
  u32 has_mask;
  u32 resampling;
};

enum Resampling : u32 { NEAREST, BILINEAR, CUBIC, LANCZOS, AVERAGE, MODE };

constexpr u32 PATCH = 64;
constexpr u32 EMPTY_PATCH = 0xffffffffU;
constexpr u32 LANES = 4;
constexpr float PI = 3.14159265358979323846F;

struct Position {
  u32 pixel[2];
  float fraction[2];
};

// False if the pixel's centre is off the raster.
__device__ bool locate(const WarpJob &job, const Patch &patch, u32 x, u32 y, Position &position) {
  if (patch.first_node == EMPTY_PATCH) return false;
  const u32 shift = patch.shift;
  const u32 across = ((patch.width - 1) >> shift) + 2;
  const auto *above = job.nodes + patch.first_node + (y >> shift) * across + (x >> shift);
  const auto *below = above + across;
  const u32 within = (1U << shift) - 1;
  for (u32 axis = 0; axis < 2; ++axis) {
    const i64 left = above[0][axis] + ((below[0][axis] - above[0][axis]) >> shift) * (y & within);
    const i64 right = above[1][axis] + ((below[1][axis] - above[1][axis]) >> shift) * (y & within);
    const i64 fixed = left + ((right - left) >> shift) * (x & within);
    if (u64(fixed) >= u64(job.extent[axis])) return false;
    position.pixel[axis] = u32(fixed >> 32);
    position.fraction[axis] = float(u32(fixed) >> 9) * (1.0F / (1 << 23));
  }
  return true;
}

// A source pixel's place in any plane of one image.
struct Spot {
  u32 entry;
  u32 offset;
  bool found;

  __device__ Spot(const BlockGrid &grid, u32 column, u32 row) {
    const u32 across = column / grid.block_width;
    const u32 down = row / grid.block_height;
    const u32 x = across - grid.first_column;
    const u32 y = down - grid.first_row;
    found = x < grid.columns && y < grid.rows;
    entry = y * grid.columns + x;
    offset =
        ((row - down * grid.block_height) * grid.block_width + column - across * grid.block_width) *
        grid.pixel_bytes;
  }

  template <typename T> __device__ bool read(const WarpJob &job, Channel channel, T &value) const {
    const u8 *block = found ? job.table[channel.table + entry] : nullptr;
    if (block != nullptr) value = *reinterpret_cast<const T *>(block + offset + channel.offset);
    return block != nullptr;
  }
};

template <typename T>
__device__ u32 coverage_at(const WarpJob &job, const Spot &spot, u32 column, u32 row) {
  u8 mask = 0;
  if (job.has_mask != 0 &&
      (!Spot(job.mask_grid, column, row).read(job, job.mask, mask) || mask == 0))
    return 0;
  if (job.has_alpha == 0) return 255;
  T alpha = 0;
  spot.read(job, job.alpha, alpha);
  const float scaled = ceilf(float(double(alpha)) * job.alpha_factor);
  return scaled > 0.0F ? u32(smaller(scaled, 255.0F)) : 0;
}

__device__ float sin_pi(float x) {
  const float whole = floorf(x + 0.5F);
  const float angle = (x - whole) * PI;
  const float square = angle * angle;
  const float divisors[] = {110.0F, 72.0F, 42.0F, 20.0F, 6.0F};
  float series = 1.0F;
  for (const float divisor : divisors) series = 1.0F - square * (1.0F / divisor) * series;
  return whole - 2.0F * floorf(0.5F * whole) != 0.0F ? -angle * series : angle * series;
}

// One axis of the kernel about one position.
struct Axis {
  u32 resampling;
  float scale;
  float inverse;
  float fraction;
  float first_tap;
  u32 first_pixel;
  u32 taps;

  __device__ Axis(const WarpJob &job, const Patch &patch, const Position &position, u32 axis)
      : resampling(job.resampling), scale(patch.scale[axis]), inverse(1.0F / scale),
        fraction(position.fraction[axis]) {
    const float reach = resampling >= AVERAGE ? 0.5F * scale + 0.5F : float(resampling) * scale;
    taps = u32(ceilf(2.0F * reach));
    first_tap = floorf(fraction - 0.5F - reach) + 1.0F;
    first_pixel = position.pixel[axis] + i32(first_tap);
  }

  __device__ float weight(u32 tap) const {
    const float distance = first_tap + float(tap) + 0.5F - fraction;
    const float x = fabsf(distance * inverse);
    switch (resampling) {
    case BILINEAR: return larger(0.0F, 1.0F - x);
    case CUBIC:
      if (x < 1.0F) return (1.5F * x - 2.5F) * x * x + 1.0F;
      return x < 2.0F ? ((-0.5F * x + 2.5F) * x - 4.0F) * x + 2.0F : 0.0F;
    case LANCZOS:
      if (x < 1e-4F) return 1.0F;
      return x < 3.0F ? 3.0F * sin_pi(x) * sin_pi(x / 3.0F) / (PI * PI * x * x) : 0.0F;
    default:
      return larger(0.0F, smaller(distance + 0.5F, 0.5F * scale) -
                              larger(distance - 0.5F, -0.5F * scale));
    }
  }
};

template <typename T> __device__ bool is_usable(T value, const Missing &missing) {
  return !is_missing(value, missing) && is_finite(value);
}

__device__ float weight_of(u32 coverage) { return float(coverage) * (1.0F / 255.0F); }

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
    if (row >= job.size[1]) continue;
    Sums<S> sum = {};
    for (u32 x = 0; x < across.taps; ++x) {
      const u32 column = across.first_pixel + x;
      if (column >= job.size[0]) continue;
      const Spot spot(job.grid, column, row);
      const u32 coverage = coverage_at<T>(job, spot, column, row);
      const S weight = across.weight(x);
      for (u32 lane = 0; lane < LANES; ++lane) {
        const u32 band = first + lane;
        T value = 0;
        if (band == job.out.bands) {
          sum.values[lane] += S(coverage) * weight;
          sum.weights[lane] += S(coverage > 0 ? 1 : 0) * weight;
        } else if (band < job.out.bands && spot.read(job, job.channels[band], value) &&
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
  return (job.has_alpha | job.has_mask) == 0 && u64(left) + across.taps <= job.size[0] &&
         u64(top) + down.taps <= job.size[1] &&
         left % job.grid.block_width + across.taps <= job.grid.block_width &&
         top % job.grid.block_height + down.taps <= job.grid.block_height;
}

// The same sums for such taps, which spares finding each. False for others.
template <typename T, typename S>
__device__ bool convolve_in_block(const WarpJob &job, const Axis &across, const Axis &down,
                                  u32 first, Sums<S> &total) {
  const BlockGrid &grid = job.grid;
  if (!lie_in_block(job, across, down)) return false;
  const Spot corner(grid, across.first_pixel, down.first_pixel);
  const u8 *starts[LANES];
  for (u32 lane = 0; lane < LANES; ++lane) {
    const Channel channel = job.channels[smaller(first + lane, job.out.bands - 1)];
    const u8 *block = corner.found ? job.table[channel.table + corner.entry] : nullptr;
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

template <typename T> __device__ T nudge(T result, double mean, T centre) {
  if (IS_FLOAT<T>) return centre;
  const T below = from_f64<T>(double(result) - 1.0);
  const T above = from_f64<T>(double(result) + 1.0);
  return above == result || (mean < double(result) && below != result) ? below : above;
}

template <typename T, typename S>
__device__ void filter(const WarpJob &job, const Patch &patch, const Position &position, T *values,
                       u32 &alpha) {
  const bool by_area = job.resampling == AVERAGE;
  if (alpha == 0 && !by_area) return;
  const Axis across(job, patch, position, 0);
  const Axis down(job, patch, position, 1);
  const bool has_lobes = job.resampling == CUBIC || job.resampling == LANCZOS;
  const float least = (has_lobes ? 0.2F : 1e-4F) * patch.scale[0] * patch.scale[1];
  const S least_here = by_area ? least : least * weight_of(alpha);
  const Missing &missing = job.out.missing;
  const u32 lanes = job.out.bands + (job.has_alpha | job.has_mask);
  for (u32 first = 0; first < lanes; first += LANES) {
    Sums<S> sums;
    if (!convolve_in_block<T, S>(job, across, down, first, sums))
      sums = convolve<T, S>(job, across, down, first);
    for (u32 lane = 0; lane < LANES; ++lane) {
      const u32 band = first + lane;
      const double mean = sums.values[lane] / sums.weights[lane];
      if (band < job.out.bands) {
        const T result = from_f64<T>(mean);
        if (sums.weights[lane] > least_here && is_finite(result) &&
            (by_area || is_usable(values[band], missing))) {
          values[band] = is_missing(result, missing) ? nudge(result, mean, values[band]) : result;
        } else if (alpha == 0) {
          values[band] = from_low_bytes<T>(missing.fill);
        }
      } else if (band < lanes && sums.weights[lane] > S(least)) {
        alpha = larger<u32>(from_f64<u8>(mean), 1);
      }
    }
  }
}

// The whole of `filter` for its commonest case: four usable narrow integers in one block.
template <typename T>
__device__ bool interpolate(const WarpJob &job, const Patch &patch, const Position &position,
                            T *values) {
  if (job.resampling != BILINEAR) return false;
  const Axis across(job, patch, position, 0);
  const Axis down(job, patch, position, 1);
  if (across.taps != 2 || down.taps != 2 || !lie_in_block(job, across, down)) return false;
  const Spot corner(job.grid, across.first_pixel, down.first_pixel);
  const float left = across.weight(0);
  const float right = across.weight(1);
  const float upper = down.weight(0);
  const float lower = down.weight(1);
  bool is_whole = corner.found;
  for (u32 band = 0; band < job.out.bands && is_whole; ++band) {
    const Channel channel = job.channels[band];
    const u8 *block = job.table[channel.table + corner.entry];
    if (block == nullptr) return false;
    const auto tap = [&](u32 pixel) {
      const u32 offset = corner.offset + channel.offset + pixel * job.grid.pixel_bytes;
      const T value = *reinterpret_cast<const T *>(block + offset);
      is_whole &= !is_missing(value, job.out.missing);
      return float(value);
    };
    const float above = tap(0) * left + tap(1) * right;
    const float below = tap(job.grid.block_width) * left + tap(job.grid.block_width + 1) * right;
    const float mean = above * upper + below * lower;
    const T result = T(i32(floorf(mean)) + (mean - floorf(mean) >= 0.5F ? 1 : 0));
    is_whole &= !is_missing(result, job.out.missing);
    values[band] = result;
  }
  return is_whole;
}

constexpr u32 MOST_MODE_TAPS = 8;

// Calls `visit` with each source pixel that has a vote, its coverage and the vote's weight.
template <typename T, typename Visit>
__device__ void for_each_voter(const WarpJob &job, const Axis &across, const Axis &down,
                               Visit visit) {
  const auto stride = [](const Axis &axis) {
    return (axis.taps + MOST_MODE_TAPS - 1) / MOST_MODE_TAPS;
  };
  const auto share = [](const Axis &axis, u32 tap) {
    return u32(axis.weight(tap) / smaller(axis.scale, 1.0F) * 64.0F + 0.5F);
  };
  for (u32 y = 0; y < down.taps; y += stride(down)) {
    for (u32 x = 0; x < across.taps; x += stride(across)) {
      const u32 column = across.first_pixel + x;
      const u32 row = down.first_pixel + y;
      const u32 area = share(across, x) * share(down, y);
      if (area == 0 || column >= job.size[0] || row >= job.size[1]) continue;
      const Spot spot(job.grid, column, row);
      const u32 coverage = coverage_at<T>(job, spot, column, row);
      if (coverage > 0) visit(spot, coverage, area * coverage);
    }
  }
}

template <typename T>
__device__ void mode(const WarpJob &job, const Patch &patch, const Position &position, T *values,
                     u32 &alpha) {
  const Axis across(job, patch, position, 0);
  const Axis down(job, patch, position, 1);
  alpha = 0;
  for (u32 band = 0; band < job.out.bands; ++band) {
    T candidates[MOST_MODE_TAPS * MOST_MODE_TAPS];
    u32 votes[MOST_MODE_TAPS * MOST_MODE_TAPS];
    u32 count = 0;
    candidates[0] = 0; // never read, but the compiler cannot tell
    for_each_voter<T>(job, across, down, [&](const Spot &spot, u32 coverage, u32 weight) {
      alpha = larger(alpha, coverage);
      T value = 0;
      if (!spot.read(job, job.channels[band], value) || is_missing(value, job.out.missing)) return;
      u32 index = 0;
      while (index < count && candidates[index] != value) ++index;
      if (index == count) {
        candidates[count] = value;
        votes[count++] = 0;
      }
      votes[index] += weight;
    });
    T best = from_low_bytes<T>(job.out.missing.fill);
    u32 most = 0;
    for (u32 index = 0; index < count; ++index) {
      if (votes[index] > most) best = candidates[index];
      most = larger(most, votes[index]);
    }
    values[band] = best;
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
    const Spot spot(job.grid, position.pixel[0], position.pixel[1]);
    alpha = coverage_at<T>(job, spot, position.pixel[0], position.pixel[1]);
    for (u32 band = 0; band < bands; ++band) {
      if (!spot.read(job, job.channels[band], values[band])) alpha = 0;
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
// More warps hide more of the loads, which outweighs spilling some registers.
KERNEL(256, 4) warp_filtered(const WarpJob *jobs, const Patch *patches) {
  warp_patch<true>(jobs, patches);
}
