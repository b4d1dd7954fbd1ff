// Burns features into a band of values. `mod.rs` is the twin.
//
// A CUDA warp finds the pixels of one feature in one cell, and merges them with integer atomics. A
// feature that fits a cell is one such task; larger ones are listed, and shared out by cell.
#include "cover.cuh"
#include "exact_sum.cuh"

constexpr u32 THREADS = 256;
constexpr u32 WARPS = THREADS / WARP;

enum Merge : u32 { LAST, FIRST, COUNT, MIN, MAX, SUM, MEAN };

struct BurnJob {
  Scene scene;
  const double *values;
  u32 *counters;
  u64 *wide;
  u32 *large;
  double fill;
  u32 merge;
  u32 words;
  i32 lowest_power;
  u32 all_touched;
};

__device__ inline u32 pixel_count(const BurnJob &job) {
  return job.scene.window.size[0] * job.scene.window.size[1];
}

__device__ inline double value_of(const BurnJob &job, u32 feature) {
  return job.values != nullptr ? job.values[feature] : 1.0;
}

__device__ inline u64 key_flip(const BurnJob &job) { return job.merge == MIN ? ~0ULL : 0; }

__device__ inline void add(const BurnJob &job, u32 pixel, u32 feature, double value) {
  if (job.merge == LAST || job.merge == FIRST) {
    atomicMax(job.counters + pixel, job.merge == LAST ? feature + 1 : ~feature);
    return;
  }
  atomicAdd(job.counters + pixel, 1U);
  if (job.merge == MIN || job.merge == MAX) {
    const u64 bits = u64(__double_as_longlong(value));
    atomicMax(job.wide + pixel, (bits >> 63 != 0 ? ~bits : bits | 1ULL << 63) ^ key_flip(job));
  } else if (job.merge != COUNT) {
    add_exactly(job.wide + pixel, pixel_count(job), job.lowest_power, value);
  }
}

// Burns a feature into the cell at (x, y). All lanes call it.
__device__ inline void burn_cell(const BurnJob &job, u32 feature, u32 x, u32 y, Masks &masks) {
  const Scene &scene = job.scene;
  Cover cover = {cell_at(scene.window, x, y, CELL_SIDE), job.all_touched != 0, masks, {}};
  trace(scene, Feature(scene.outlines.features[feature]), POINTS | LINES | AREAS, cover.cell,
        cover);
  const u32 row_bits = cover.take_row();
  const double value = value_of(job, feature);
  for (u32 rows = __ballot_sync(ALL_LANES, row_bits != 0); rows != 0;) {
    const u32 row = take_lane(rows);
    if ((__shfl_sync(ALL_LANES, row_bits, row) >> lane_id() & 1) != 0)
      add(job, (y + row) * scene.window.size[0] + x + lane_id(), feature, value);
  }
}

__device__ inline void burn_point(const BurnJob &job, u32 feature) {
  const Window &window = job.scene.window;
  for (i32 copy = window.first_copy; copy < window.end_copy; ++copy) {
    const Point position = to_pixel(window, copy, job.scene.outlines.points[feature]);
    const double x = floor(position.x) - window.corner[0];
    const double y = floor(position.y) - window.corner[1];
    // Where a pixel is wider than the world, it still counts a feature once.
    const bool is_repeat =
        copy > window.first_copy &&
        floor(to_pixel(window, copy - 1, job.scene.outlines.points[feature]).x) ==
            floor(position.x);
    if (x >= 0 && x < window.size[0] && y >= 0 && y < window.size[1] && !is_repeat)
      add(job, u32(y) * window.size[0] + u32(x), feature, value_of(job, feature));
  }
}

__device__ inline Masks &cleared_masks() {
  __shared__ Masks all[WARPS];
  Masks &masks = all[warp_id()];
  masks.inside[lane_id()] = masks.covered[lane_id()] = 0;
  __syncwarp();
  return masks;
}

KERNEL(THREADS) burn_clear(const BurnJob *jobs) {
  const BurnJob &job = jobs[blockIdx.x];
  const u32 pixels = pixel_count(job);
  const u32 thread = blockIdx.y * THREADS + threadIdx.x;
  if (thread == 0) job.large[0] = 0;
  for (u32 pixel = thread; pixel < pixels; pixel += gridDim.y * THREADS) {
    job.counters[pixel] = 0;
    for (u32 word = 0; word < job.words; ++word) job.wide[word * pixels + pixel] = 0;
  }
}

KERNEL(THREADS) burn_small(const BurnJob *__restrict__ jobs) {
  const BurnJob &job = jobs[blockIdx.x];
  const Scene &scene = job.scene;
  if (scene.outlines.features == nullptr) {
    for (u32 index = blockIdx.y * THREADS + threadIdx.x; index < scene.count;
         index += gridDim.y * THREADS) {
      const u32 feature = listed(scene, index);
      if (is_finite(value_of(job, feature))) burn_point(job, feature);
    }
    return;
  }
  Masks &masks = cleared_masks();
  const Cell window_cell = cell_at(scene.window, 0, 0, ~0U);
  const u32 warps = gridDim.y * WARPS;
  // Neighbours in the list go to different CUDA warps, so that a short list still spreads.
  for (u32 base = blockIdx.y * WARPS + warp_id(); base < scene.count; base += warps * WARP) {
    const u32 index = base + lane_id() * warps;
    const u32 feature = index < scene.count ? listed(scene, index) : 0;
    const bool counts = index < scene.count && is_finite(value_of(job, feature));
    const Cell cell = counts ? locate(scene, feature, window_cell) : Cell{0, 0, 0, 0};
    const bool fits = larger(cell.right - cell.left, cell.bottom - cell.top) <= CELL_SIDE;
    if (!cell.is_empty() && !fits) job.large[1 + atomicAdd(job.large, 1U)] = feature;
    const u32 packed_corner = window_cell.row(cell.top) << 16 | window_cell.column(cell.left);
    for (u32 lanes = __ballot_sync(ALL_LANES, !cell.is_empty() && fits); lanes != 0;) {
      const u32 lane = take_lane(lanes);
      const u32 corner = __shfl_sync(ALL_LANES, packed_corner, lane);
      burn_cell(job, __shfl_sync(ALL_LANES, feature, lane), corner & 0xffff, corner >> 16, masks);
    }
  }
}

// Burns the features larger than a cell. Each cell has at least one CUDA warp; several share its
// features.
KERNEL(THREADS) burn_large(const BurnJob *__restrict__ jobs) {
  const BurnJob &job = jobs[blockIdx.x];
  const Window &window = job.scene.window;
  const u32 across = (window.size[0] + CELL_SIDE - 1) / CELL_SIDE;
  const u32 cells = across * ((window.size[1] + CELL_SIDE - 1) / CELL_SIDE);
  const u32 warp = blockIdx.y * WARPS + warp_id();
  const u32 warps_per_cell = gridDim.y * WARPS / cells;
  if (warp >= warps_per_cell * cells) return;
  Masks &masks = cleared_masks();
  const u32 x = warp % cells % across * CELL_SIDE;
  const u32 y = warp % cells / across * CELL_SIDE;
  const Cell cell = cell_at(window, x, y, CELL_SIDE);
  for (u32 base = warp / cells, count = job.large[0]; base < count; base += warps_per_cell * WARP) {
    const u32 index = base + lane_id() * warps_per_cell;
    const u32 feature = index < count ? job.large[1 + index] : 0;
    const bool is_near = index < count && !locate(job.scene, feature, cell).is_empty();
    for (u32 lanes = __ballot_sync(ALL_LANES, is_near); lanes != 0;)
      burn_cell(job, __shfl_sync(ALL_LANES, feature, take_lane(lanes)), x, y, masks);
  }
}

__device__ inline double merged(const BurnJob &job, u32 pixel, u32 counter) {
  if (job.merge == LAST) return value_of(job, counter - 1);
  if (job.merge == FIRST) return value_of(job, ~counter);
  if (job.merge == COUNT) return counter;
  if (job.merge == MIN || job.merge == MAX) {
    const u64 key = job.wide[pixel] ^ key_flip(job);
    return from_low_bytes<double>(key >> 63 == 0 ? ~key : key ^ 1ULL << 63);
  }
  const double sum = round_sum(job.wide + pixel, pixel_count(job), job.words, job.lowest_power);
  return job.merge == SUM ? sum : sum / counter;
}

KERNEL(THREADS) burn_resolve(const BurnJob *__restrict__ jobs) {
  const BurnJob &job = jobs[blockIdx.x];
  const DeviceRasterBuffer out = job.scene.out;
  const u32 width = job.scene.window.size[0];
  for (u32 pixel = blockIdx.y * THREADS + threadIdx.x; pixel < pixel_count(job);
       pixel += gridDim.y * THREADS) {
    const u32 counter = job.counters[pixel];
    const double value = counter != 0 ? merged(job, pixel, counter) : job.fill;
    const u32 out_pixel = job.scene.first_pixel + pixel / width * out.width + pixel % width;
    store(out, out_pixel, 0, value);
    out.alpha[out_pixel] = value == value ? 255 : 0;
  }
}
