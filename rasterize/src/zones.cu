// Zonal statistics of an image over polygons, by exact coverage. `zones.rs` is the twin.
//
// A CUDA warp takes one feature and one band, cell by cell. Lanes share out the edges, and then
// each sums a row, so the order of additions is fixed.
#include "areas.cuh"

constexpr u32 THREADS = 256;
constexpr u32 WARPS = THREADS / WARP;
constexpr u32 CELL_WIDTH = 16;
constexpr u32 STEPS = 1 << 24;
constexpr u32 AREA_PER_STEP = 1 << 16;

struct ZonesJob {
  Scene scene;
  DeviceRasterBuffer from;
};

struct Total {
  double count, sum, minimum, maximum;

  __device__ static Total empty() {
    const double infinity = from_low_bytes<double>(0x7ff0000000000000ULL);
    return {0.0, 0.0, infinity, -infinity};
  }

  __device__ void add(const Total &other) {
    *this = {count + other.count, sum + other.sum, smaller(minimum, other.minimum),
             larger(maximum, other.maximum)};
  }

  __device__ Total of_lane(u32 lane) const {
    return {__shfl_sync(ALL_LANES, count, lane), __shfl_sync(ALL_LANES, sum, lane),
            __shfl_sync(ALL_LANES, minimum, lane), __shfl_sync(ALL_LANES, maximum, lane)};
  }
};

struct Sweep {
  Cell cell;
  u64 *changes;
  i32 winding;

  __device__ void start_path(const Path &path) { winding = winding_of(path); }

  __device__ void edge(u32 /*index*/, Point from, Point to) const {
    sweep<i64, STEPS, AREA_PER_STEP>(cell, from, to, winding,
                                     [this](i32 row, i32 column, i64 change) {
                                       atomicAdd(changes + column * WARP + row, u64(change));
                                     });
  }

  __device__ void edges_to_left(double from, double to) const {
    edge(0, {cell.left - 1.0, from}, {cell.left - 1.0, to});
  }
};

// Adds this lane's row of a cell. All lanes call it.
__device__ inline void add_cell(const ZonesJob &job, const Feature &feature, u32 band, Sweep sink,
                                Total &total) {
  for (u32 column = 0; column < CELL_WIDTH; ++column) sink.changes[column * WARP + lane_id()] = 0;
  __syncwarp();
  const Cell &cell = sink.cell;
  trace(job.scene, feature, AREAS, cell, sink);
  __syncwarp();
  if (i32(lane_id()) >= cell.row(cell.bottom)) return;
  const double *corner = job.scene.window.corner;
  const u32 first =
      (u32(cell.top - corner[1]) + lane_id()) * job.from.width + u32(cell.left - corner[0]);
  u64 area = 0;
  for (u32 column = 0; i32(column) < cell.column(cell.right); ++column) {
    area += sink.changes[column * WARP + lane_id()];
    if (area == 0 || job.from.alpha[first + column] == 0) continue;
    const double value = load(job.from, first + column, band);
    const double fraction = smaller(fabs(double(i64(area))) / (double(STEPS) * AREA_PER_STEP), 1.0);
    if (is_finite(value)) total.add({fraction, fraction * value, value, value});
  }
}

KERNEL(THREADS) zones(const ZonesJob *__restrict__ jobs) {
  __shared__ u64 changes[WARPS][CELL_WIDTH * WARP];
  const ZonesJob &job = jobs[blockIdx.x];
  const Scene &scene = job.scene;
  for (u32 task = blockIdx.y * WARPS + warp_id(); task < scene.count * job.from.bands;
       task += gridDim.y * WARPS) {
    const u32 index = listed(scene, task % scene.count);
    const Feature feature = scene.outlines.features[index];
    const Cell feature_cell = locate(scene, index, cell_at(scene.window, 0, 0, ~0U));
    Total lane_total = Total::empty();
    for (i32 y = 0; y < feature_cell.row(feature_cell.bottom); y += WARP) {
      for (i32 x = 0; x < feature_cell.column(feature_cell.right); x += CELL_WIDTH) {
        const double left = feature_cell.left + x;
        const double top = feature_cell.top + y;
        const Cell cell = feature_cell.overlap({left, top, left + CELL_WIDTH, top + WARP});
        add_cell(job, feature, task / scene.count, {cell, changes[warp_id()], 0}, lane_total);
      }
    }
    Total all = Total::empty();
    for (u32 lane = 0; lane < WARP; ++lane) all.add(lane_total.of_lane(lane));
    if (lane_id() == 0) {
      reinterpret_cast<Total *>(scene.out.values)[task] = all;
      scene.out.alpha[task] = 255;
    }
  }
}
