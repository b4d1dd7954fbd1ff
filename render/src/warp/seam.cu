// Filters a warp's pixels again, with the taps that its file lacks taken from the neighbouring
// files of a mosaic. `seam.rs` is the twin.
#include "sampling.cuh"

struct NeighbourJob {
  Source source;
  Missing missing;
  const double (*conversion)[2];
  double mapping[2][3];
  i64 extent[2];
};

struct SeamJob {
  WarpJob warp;
  const NeighbourJob *neighbours;
  i64 extent[2];
  u32 count;
  u32 fills_nodata;
};

constexpr i64 STEPS = 1024;

__device__ i64 overlap(i64 pixel, i64 start, i64 extent) {
  const i64 end = smaller(smaller(start + STEPS, (pixel + 1) * STEPS), extent);
  return larger<i64>(end - larger<i64>(larger(start, pixel * STEPS), 0), 0);
}

// The fraction of a pixel of the warp's level that lies on its file.
__device__ double fraction_on_file(const SeamJob &job, i64 column, i64 row) {
  const i64 area =
      overlap(column, column * STEPS, job.extent[0]) * overlap(row, row * STEPS, job.extent[1]);
  return double(area) / double(STEPS * STEPS);
}

__device__ i64 centre_in(const NeighbourJob &neighbour, u32 axis, i64 column, i64 row) {
  const double *terms = neighbour.mapping[axis];
  const double position =
      terms[0] * (double(column) + 0.5) + terms[1] * (double(row) + 0.5) + terms[2];
  return i64(floor(position * double(STEPS) + 0.5));
}

// One sample of a neighbour, on the scale of the warp's file. Returns its coverage.
__device__ u32 read_neighbour(const NeighbourJob &neighbour, u32 column, u32 row, u32 band,
                              double &value) {
  return with_sample_type(neighbour.source.sample, [&](auto stored) {
    const u32 coverage = read_tap(neighbour.source, column, row, band, stored);
    value = double(stored) * neighbour.conversion[band][0] + neighbour.conversion[band][1];
    return is_usable(stored, neighbour.missing) ? coverage : 0;
  });
}

// Adds neighbours to a weighted sum until its weight is 1.
__device__ __attribute__((noinline)) void add_neighbours(const SeamJob &job, i64 column, i64 row,
                                                         u32 band, double &sum, double &weight) {
  for (u32 index = 0; index < job.count && weight < 1.0; ++index) {
    const NeighbourJob &neighbour = job.neighbours[index];
    const i64 left = centre_in(neighbour, 0, column, row) - STEPS / 2;
    const i64 top = centre_in(neighbour, 1, column, row) - STEPS / 2;
    double tap_sum = 0.0;
    double tap_weight = 0.0;
    for (u32 tap = 0; tap < 4; ++tap) {
      // Masking rounds down, where dividing alone would round towards zero.
      const i64 x = (left & -STEPS) / STEPS + tap % 2;
      const i64 y = (top & -STEPS) / STEPS + tap / 2;
      const i64 area = overlap(x, left, neighbour.extent[0]) * overlap(y, top, neighbour.extent[1]);
      double value = 0.0;
      const u32 coverage = area > 0 ? read_neighbour(neighbour, u32(x), u32(y), band, value) : 0;
      if (coverage == 0) continue;
      const double fraction = double(area) / double(STEPS * STEPS) * double(weight_of(coverage));
      tap_sum += value * fraction;
      tap_weight += fraction;
    }
    if (tap_weight > 0.0) {
      const double taken = smaller(tap_weight, 1.0 - weight);
      sum += tap_sum / tap_weight * taken;
      weight += taken;
    }
  }
}

// Finds a tap's value and weight. Returns true if neighbours added to it.
template <typename T>
__device__ bool blend(const SeamJob &job, i32 column, i32 row, u32 band, double &value,
                      float &weight) {
  T sample = 0;
  const u32 coverage = read_tap(job.warp.source, u32(column), u32(row), band, sample);
  const bool has_sample = coverage > 0 && is_usable(sample, job.warp.out.missing);
  value = has_sample ? double(sample) : 0.0;
  weight = has_sample ? weight_of(coverage) : 0.0F;
  const double fraction = fraction_on_file(job, column, row);
  if (fraction == 1.0 && (has_sample || job.fills_nodata == 0)) return false;
  const double file_fraction = has_sample ? fraction : 0.0;
  double sum = value * file_fraction;
  double total = file_fraction;
  add_neighbours(job, column, row, band, sum, total);
  if (total <= file_fraction) return false;
  value = sum / total;
  weight = has_sample ? weight : float(total);
  return true;
}

template <typename T, typename S>
__device__ void refilter(const SeamJob &job, const Axis &across, const Axis &down, u32 band,
                         T &result) {
  const Missing &missing = job.warp.out.missing;
  if (!is_usable(result, missing)) return;
  S total = 0;
  S total_weight = 0;
  bool has_blended = false;
  for (u32 y = 0; y < down.taps; ++y) {
    S sum = 0;
    S sum_weight = 0;
    for (u32 x = 0; x < across.taps; ++x) {
      double value = 0.0;
      float weight = 0.0F;
      has_blended |= blend<T>(job, i32(across.first_pixel + x), i32(down.first_pixel + y), band,
                              value, weight);
      sum += S(value) * S(weight) * S(across.weight(x));
      sum_weight += S(weight) * S(across.weight(x));
    }
    total += sum * S(down.weight(y));
    total_weight += sum_weight * S(down.weight(y));
  }
  const double mean = total / total_weight;
  const T rounded = from_f64<T>(mean);
  if (has_blended && total_weight > S(min_weight(across, down)) && is_finite(rounded))
    result = is_missing(rounded, missing) ? avoid_nodata(rounded, mean, result) : rounded;
}

// The coverage and value, in the first neighbour with data there, of a tap that the file lacks.
__device__ __attribute__((noinline)) u32 nearest(const SeamJob &job, i64 column, i64 row, u32 band,
                                                 double &value) {
  if (job.fills_nodata == 0 && fraction_on_file(job, column, row) == 1.0) return 0;
  u32 coverage = 0;
  for (u32 index = 0; index < job.count && coverage == 0; ++index) {
    const NeighbourJob &neighbour = job.neighbours[index];
    const i64 x = centre_in(neighbour, 0, column, row);
    const i64 y = centre_in(neighbour, 1, column, row);
    if (x >= 0 && y >= 0 && x < neighbour.extent[0] && y < neighbour.extent[1])
      coverage = read_neighbour(neighbour, u32(x / STEPS), u32(y / STEPS), band, value);
  }
  return coverage;
}

template <typename T>
__device__ void redo_mode(const SeamJob &job, const Axis &across, const Axis &down, u32 band,
                          T &result) {
  const Missing &missing = job.warp.out.missing;
  if (is_missing(result, missing)) return;
  result = most_frequent<T>(across, down, missing, [&](u32 column, u32 row, T &value) {
    const u32 file_coverage = read_tap(job.warp.source, column, row, band, value);
    if (file_coverage > 0 && !is_missing(value, missing)) return file_coverage;
    double neighbour_value = 0.0;
    const u32 coverage = nearest(job, i32(column), i32(row), band, neighbour_value);
    value = from_f64<T>(neighbour_value);
    return coverage;
  });
}

template <typename T>
__device__ void blend_pixel(const SeamJob &job, const Patch &patch, u32 x, u32 y) {
  const WarpJob &warp = job.warp;
  const u32 pixel = (patch.y + y) * warp.out.width + patch.x + x;
  Position position;
  if (warp.out.alpha[pixel] == 0 || !locate(warp, patch, x, y, position)) return;
  const Axis across(warp, patch, position, 0);
  const Axis down(warp, patch, position, 1);
  T *values = reinterpret_cast<T *>(warp.out.values) + u64(pixel) * warp.out.bands;
  for (u32 band = 0; band < warp.out.bands; ++band) {
    if (warp.resampling == MODE) {
      redo_mode(job, across, down, band, values[band]);
    } else if constexpr (sizeof(T) <= 2) {
      refilter<T, float>(job, across, down, band, values[band]);
    } else {
      refilter<T, double>(job, across, down, band, values[band]);
    }
  }
}

KERNEL(256) blend_seams(const SeamJob *jobs, const Patch *patches) {
  const Patch patch = patches[blockIdx.x];
  const SeamJob &job = jobs[patch.job];
  const u32 x = threadIdx.x % PATCH;
  const u32 y = blockIdx.y * (blockDim.x / PATCH) + threadIdx.x / PATCH;
  if (x >= patch.width || y >= patch.height) return;
  with_sample_type(job.warp.out.sample,
                   [&](auto zero) { blend_pixel<decltype(zero)>(job, patch, x, y); });
}
