// What `warp.cu` and `seam.cu` share: positions from the mesh, samples from the blocks, and the
// kernels' weights. `reader.rs` and `kernel.rs` are the twins.
#pragma once
#include "buffer.cuh"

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

struct NodataValue {
  double value;
  Channel channel;
};

struct Patch {
  u32 job;
  u32 x;
  u32 y;
  u32 width;
  u32 height;
  u32 shift[2];
  u32 first_node;
  float scale[2];
};

struct Source {
  const u8 *const *table;
  const Channel *channels;
  const NodataValue *nodata_values;
  u32 size[2];
  BlockGrid grid;
  BlockGrid mask_grid;
  Channel mask;
  Channel alpha;
  float alpha_factor;
  u32 has_alpha;
  u32 has_mask;
  u32 nodata_value_count;
  u32 has_coverage;
  u32 sample;
};

struct WarpJob {
  DeviceRasterBuffer out;
  Source source;
  const i64 (*nodes)[2];
  i64 extent[2];
  u64 resampling;
};

enum Resampling : u32 { NEAREST, BILINEAR, CUBIC, LANCZOS, AVERAGE, MODE };

constexpr u32 PATCH = 64;
constexpr u32 EMPTY_PATCH = 0xffffffffU;
constexpr float PI = 3.14159265358979323846F;

struct Position {
  u32 pixel[2];
  float fraction[2];
};

// Interpolates the mesh at a pixel. Returns false if its centre is off the raster.
__device__ inline bool locate(const WarpJob &job, const Patch &patch, u32 x, u32 y,
                              Position &position) {
  if (patch.first_node == EMPTY_PATCH) return false;
  const u32 x_shift = patch.shift[0];
  const u32 y_shift = patch.shift[1];
  const u32 across = ((patch.width - 1) >> x_shift) + 2;
  const auto *above = job.nodes + patch.first_node + (y >> y_shift) * across + (x >> x_shift);
  const auto *below = above + across;
  const u32 along = x & ((1U << x_shift) - 1);
  const u32 down = y & ((1U << y_shift) - 1);
  for (u32 axis = 0; axis < 2; ++axis) {
    const i64 left = above[0][axis] + ((below[0][axis] - above[0][axis]) >> y_shift) * down;
    const i64 right = above[1][axis] + ((below[1][axis] - above[1][axis]) >> y_shift) * down;
    const i64 fixed = left + ((right - left) >> x_shift) * along;
    if (u64(fixed) >= u64(job.extent[axis])) return false;
    position.pixel[axis] = u32(fixed >> 32);
    position.fraction[axis] = float(u32(fixed) >> 9) * (1.0F / (1 << 23));
  }
  return true;
}

// A source pixel's block and offset, in any plane of one image.
struct PixelAddress {
  u32 entry;
  u32 offset;
  bool is_in_grid;

  __device__ PixelAddress(const BlockGrid &grid, u32 column, u32 row) {
    const u32 across = column / grid.block_width;
    const u32 down = row / grid.block_height;
    const u32 x = across - grid.first_column;
    const u32 y = down - grid.first_row;
    is_in_grid = x < grid.columns && y < grid.rows;
    entry = y * grid.columns + x;
    offset =
        ((row - down * grid.block_height) * grid.block_width + column - across * grid.block_width) *
        grid.pixel_bytes;
  }

  template <typename T>
  __device__ bool read(const Source &source, Channel channel, T &value) const {
    const u8 *block = is_in_grid ? source.table[channel.table + entry] : nullptr;
    if (block != nullptr) value = *reinterpret_cast<const T *>(block + offset + channel.offset);
    return block != nullptr;
  }
};

template <typename T>
__device__ u32 coverage_at(const Source &source, const PixelAddress &address, u32 column, u32 row) {
  if (source.has_coverage == 0) return 255;
  bool is_nodata = source.nodata_value_count > 0;
  for (u32 band = 0; band < source.nodata_value_count && is_nodata; ++band) {
    const NodataValue &entry = source.nodata_values[band];
    T value = 0;
    is_nodata = address.read(source, entry.channel, value) && double(value) == entry.value;
  }
  if (is_nodata) return 0;
  u8 mask = 0;
  if (source.has_mask != 0 &&
      (!PixelAddress(source.mask_grid, column, row).read(source, source.mask, mask) || mask == 0))
    return 0;
  if (source.has_alpha == 0) return 255;
  T alpha = 0;
  address.read(source, source.alpha, alpha);
  const float scaled = ceilf(float(double(alpha)) * source.alpha_factor);
  return scaled > 0.0F ? u32(smaller(scaled, 255.0F)) : 0;
}

// One band of any pixel, also beyond the raster. Returns the pixel's coverage.
template <typename T>
__device__ u32 read_tap(const Source &source, u32 column, u32 row, u32 band, T &value) {
  if (column >= source.size[0] || row >= source.size[1]) return 0;
  const PixelAddress address(source.grid, column, row);
  if (!address.read(source, source.channels[band], value)) return 0;
  return coverage_at<T>(source, address, column, row);
}

__device__ inline float sin_pi(float x) {
  const float nearest = floorf(x + 0.5F);
  const float angle = (x - nearest) * PI;
  const float square = angle * angle;
  const float divisors[] = {110.0F, 72.0F, 42.0F, 20.0F, 6.0F};
  float series = 1.0F;
  for (const float divisor : divisors) series = 1.0F - square * (1.0F / divisor) * series;
  return nearest - 2.0F * floorf(0.5F * nearest) != 0.0F ? -angle * series : angle * series;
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
      : resampling(u32(job.resampling)), scale(patch.scale[axis]), inverse(1.0F / scale),
        fraction(position.fraction[axis]) {
    const float radius = resampling >= AVERAGE ? 0.5F * scale + 0.5F : float(resampling) * scale;
    taps = u32(ceilf(2.0F * radius));
    first_tap = floorf(fraction - 0.5F - radius) + 1.0F;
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

__device__ inline float weight_of(u32 coverage) { return float(coverage) * (1.0F / 255.0F); }

// The weight below which a kernel's result is not used.
__device__ inline float min_weight(const Axis &across, const Axis &down) {
  const bool has_lobes = across.resampling == CUBIC || across.resampling == LANCZOS;
  return (has_lobes ? 0.2F : 1e-4F) * across.scale * down.scale;
}

template <typename T> __device__ T avoid_nodata(T result, double mean, T centre) {
  if (IS_FLOAT<T>) return centre;
  const T below = from_f64<T>(double(result) - 1.0);
  const T above = from_f64<T>(double(result) + 1.0);
  return above == result || (mean < double(result) && below != result) ? below : above;
}

constexpr u32 MAX_MODE_TAPS = 8;

// The value with the greatest weight. `read_sample` reads a source pixel, and returns its coverage.
template <typename T, typename ReadSample>
__device__ T most_frequent(const Axis &across, const Axis &down, const Missing &missing,
                           ReadSample read_sample) {
  const auto stride = [](const Axis &axis) {
    return (axis.taps + MAX_MODE_TAPS - 1) / MAX_MODE_TAPS;
  };
  const auto tap_weight = [](const Axis &axis, u32 tap) {
    return u32(axis.weight(tap) / smaller(axis.scale, 1.0F) * 64.0F + 0.5F);
  };
  T candidates[MAX_MODE_TAPS * MAX_MODE_TAPS];
  u32 votes[MAX_MODE_TAPS * MAX_MODE_TAPS];
  u32 count = 0;
  candidates[0] = 0; // never read, but the compiler cannot tell
  for (u32 y = 0; y < down.taps; y += stride(down)) {
    for (u32 x = 0; x < across.taps; x += stride(across)) {
      const u32 area = tap_weight(across, x) * tap_weight(down, y);
      T value = 0;
      const u32 coverage =
          area > 0 ? read_sample(across.first_pixel + x, down.first_pixel + y, value) : 0;
      if (coverage == 0 || is_missing(value, missing)) continue;
      u32 index = 0;
      while (index < count && candidates[index] != value) ++index;
      if (index == count) {
        candidates[count] = value;
        votes[count++] = 0;
      }
      votes[index] += area * coverage;
    }
  }
  T best = from_low_bytes<T>(missing.fill);
  u32 max_votes = 0;
  for (u32 index = 0; index < count; ++index) {
    if (votes[index] > max_votes) best = candidates[index];
    max_votes = larger(max_votes, votes[index]);
  }
  return best;
}
