// Finds the edges of a feature that can change a cell, a CUDA warp at a time.
// `outlines.rs` and `window.rs` are the twins.
#pragma once
#include "buffer.cuh"

constexpr u32 RUN_BITS = 5;
constexpr u32 RUN_LEVELS = 3;
constexpr double MAX_COORDINATE = double(1ULL << 46);
constexpr u32 POINTS = 1;
constexpr u32 LINES = 2;
constexpr u32 AREAS = 4;

struct alignas(16) Point {
  double x, y;
};

struct Extent {
  float west, south, east, north;
};

struct Path {
  Extent extent;
  u32 start;
  u32 end;
  u32 part;
  u16 dimension;
  u8 is_clockwise;
  u8 is_hole;
};

struct Feature {
  Extent extent;
  u32 first_path;
  u32 end_path;
  u32 dimensions;
};

struct DeviceOutlines {
  const Point *points;
  const Feature *features;
  const Path *paths;
  const Extent *runs[RUN_LEVELS];
};

struct Window {
  double scale[2];
  double offset[2];
  double period;
  double margin;
  double corner[2];
  u32 size[2];
  i32 first_copy;
  i32 end_copy;
};

struct Scene {
  DeviceOutlines outlines;
  Window window;
  DeviceRasterBuffer out;
  const u32 *list;
  u32 count;
  u32 first_pixel;
};

template <typename T> __device__ inline T clamped(T value, T low, T high) {
  return smaller(larger(low, value), high);
}

// Removes the lowest bit from a set of lanes, and returns its index.
__device__ inline u32 take_lane(u32 &lanes) {
  const u32 lane = __ffs(int(lanes)) - 1;
  lanes &= lanes - 1;
  return lane;
}

struct Cell {
  double left, top, right, bottom;

  __device__ bool is_empty() const { return !(left < right && top < bottom); }
  __device__ i32 column(double coordinate) const {
    return i32(clamped(coordinate, left, right) - left);
  }
  __device__ i32 row(double coordinate) const {
    return i32(clamped(coordinate, top, bottom) - top);
  }

  __device__ Cell overlap(const Cell &other) const {
    return {larger(left, other.left), larger(top, other.top), smaller(right, other.right),
            smaller(bottom, other.bottom)};
  }

  __device__ Cell united(const Cell &other) const {
    if (other.is_empty()) return *this;
    if (is_empty()) return other;
    return {smaller(left, other.left), smaller(top, other.top), larger(right, other.right),
            larger(bottom, other.bottom)};
  }
};

// The cell at (x, y) of a window, at most `side` pixels square.
__device__ inline Cell cell_at(const Window &window, u32 x, u32 y, u32 side) {
  return {window.corner[0] + x, window.corner[1] + y,
          window.corner[0] + smaller(x + side, window.size[0]),
          window.corner[1] + smaller(y + side, window.size[1])};
}

__device__ inline Point to_pixel(const Window &window, i32 copy, Point point) {
  const double across = window.offset[0] + double(copy) * window.period;
  return {clamped(across + point.x * window.scale[0], -MAX_COORDINATE, MAX_COORDINATE),
          clamped(window.offset[1] + point.y * window.scale[1], -MAX_COORDINATE, MAX_COORDINATE)};
}

__device__ inline Cell reach(const Window &window, i32 copy, Point north_west, Point south_east) {
  const Point first = to_pixel(window, copy, north_west);
  const Point last = to_pixel(window, copy, south_east);
  return {floor(first.x - window.margin), floor(first.y - window.margin),
          floor(last.x + window.margin) + 1.0, floor(last.y + window.margin) + 1.0};
}

__device__ inline Cell reach(const Window &window, i32 copy, Extent extent) {
  return reach(window, copy, {extent.west, extent.north}, {extent.east, extent.south});
}

__device__ inline u32 listed(const Scene &scene, u32 index) {
  return scene.list != nullptr ? scene.list[index] : index;
}

// The part of `within` that a feature can change.
__device__ inline Cell locate(const Scene &scene, u32 feature, const Cell &within) {
  Point north_west;
  Point south_east;
  if (scene.outlines.features == nullptr) {
    north_west = south_east = scene.outlines.points[feature];
  } else {
    const Extent extent = scene.outlines.features[feature].extent;
    north_west = {extent.west, extent.north};
    south_east = {extent.east, extent.south};
  }
  Cell covered = {0, 0, 0, 0};
  for (i32 copy = scene.window.first_copy; copy < scene.window.end_copy; ++copy)
    covered = covered.united(reach(scene.window, copy, north_west, south_east).overlap(within));
  return covered;
}

// Walks one path's edges and passes them to a sink, one edge per lane.
template <typename Sink> struct Walk {
  const Scene &scene;
  const Cell &cell;
  Sink &sink;
  i32 copy;
  u32 step;

  __device__ Point at(u32 point) const {
    return to_pixel(scene.window, copy, scene.outlines.points[point]);
  }

  // Whether a run must be descended into. A run wholly to the left goes to the sink here.
  __device__ bool is_near(const Extent &run, u32 first, u32 end) const {
    const Cell pixels = reach(scene.window, copy, run);
    if (pixels.bottom <= cell.top || pixels.top >= cell.bottom || pixels.left >= cell.right)
      return false;
    if (pixels.right > cell.left) return true;
    if (step == 1) sink.edges_to_left(at(first).y, at(end).y);
    return false;
  }

  template <u32 LEVEL> __device__ void edges(u32 first, u32 end) const {
    if constexpr (LEVEL == 0) {
      for (u32 edge = first + lane_id(); edge < end; edge += WARP)
        sink.edge(edge, at(edge), at(edge + step));
    } else {
      constexpr u32 shift = RUN_BITS * LEVEL;
      const bool are_few = end - first <= 1U << shift;
      const u32 end_run = are_few ? (first >> shift) + 1 : ((end - 1) >> shift) + 1;
      const auto start_of = [=](u32 run) { return clamped(run << shift, first, end); };
      for (u32 base = first >> shift; base < end_run; base += WARP) {
        const u32 lane_run = base + lane_id();
        const bool wanted =
            lane_run < end_run && (are_few || is_near(scene.outlines.runs[LEVEL - 1][lane_run],
                                                      start_of(lane_run), start_of(lane_run + 1)));
        for (u32 lanes = __ballot_sync(ALL_LANES, wanted); lanes != 0;) {
          const u32 run = base + take_lane(lanes);
          edges<LEVEL - 1>(start_of(run), are_few ? end : start_of(run + 1));
        }
      }
    }
  }
};

// Passes to `sink` the edges of a feature's `dimensions` that can change `cell`. All lanes call it.
template <typename Sink>
__device__ inline void trace(const Scene &scene, const Feature &feature, u32 dimensions,
                             const Cell &cell, Sink &sink) {
  const Path *paths = scene.outlines.paths;
  for (i32 copy = scene.window.first_copy; copy < scene.window.end_copy; ++copy) {
    for (u32 base = feature.first_path; base < feature.end_path; base += WARP) {
      const u32 lane_path = base + lane_id();
      const bool wanted =
          lane_path < feature.end_path && (paths[lane_path].dimension & dimensions) != 0 &&
          !reach(scene.window, copy, paths[lane_path].extent).overlap(cell).is_empty();
      for (u32 lanes = __ballot_sync(ALL_LANES, wanted); lanes != 0;) {
        Path path = paths[base + take_lane(lanes)];
        path.part ^= u32(copy) << 28;
        sink.start_path(path);
        const u32 step = path.dimension != POINTS ? 1 : 0;
        Walk<Sink>{scene, cell, sink, copy, step}.template edges<RUN_LEVELS>(path.start,
                                                                             path.end - step);
      }
    }
  }
}
