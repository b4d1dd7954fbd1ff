// Which pixels of a cell one feature covers, by GDAL's rules. `cover.rs` is the twin.
#pragma once
#include "outlines.cuh"

constexpr u32 CELL_SIDE = 32;
constexpr double THIN = 0.01;
constexpr double ON_BORDER = 0.0001;

// One CUDA warp's rows of bits, all clear between features.
struct Masks {
  u32 inside[CELL_SIDE];
  u32 covered[CELL_SIDE];
};

__device__ inline u32 bits_from(i32 column) { return column < 32 ? ALL_LANES << column : 0; }

struct Cover {
  Cell cell;
  bool all_touched;
  Masks &masks;
  Path path;

  // Each lane closes its own row.
  __device__ void end_polygon() const {
    __syncwarp();
    masks.covered[lane_id()] |= masks.inside[lane_id()];
    masks.inside[lane_id()] = 0;
    __syncwarp();
  }

  // Returns and clears the covered pixels of this lane's row.
  __device__ u32 take_row() const {
    __syncwarp();
    const u32 bits = masks.covered[lane_id()] | masks.inside[lane_id()];
    masks.covered[lane_id()] = masks.inside[lane_id()] = 0;
    __syncwarp();
    return bits & ~bits_from(cell.column(cell.right));
  }

  __device__ void mark(double left, double right, double top, double bottom) const {
    const u32 bits = bits_from(cell.column(left)) & ~bits_from(cell.column(right));
    if (bits == 0) return;
    for (i32 row = cell.row(top), end = cell.row(bottom); row < end; ++row)
      atomicOr(&masks.covered[row], bits);
  }

  __device__ void fill_edge(Point from, Point to) const {
    const Point a = from.y < to.y ? from : to;
    const Point b = from.y < to.y ? to : from;
    const bool runs_west = path.is_clockwise == 0 ? from.x < to.x : to.x < from.x;
    if (a.y == b.y && a.y == floor(a.y) + 0.5 && runs_west)
      mark(floor(smaller(a.x, b.x) + 0.5), floor(larger(a.x, b.x) + 0.5), a.y - 0.5, a.y + 0.5);
    for (i32 row = cell.row(ceil(a.y - 0.5)), end = cell.row(ceil(b.y - 0.5)); row < end; ++row) {
      const double x = (cell.top + row + 0.5 - a.y) * (b.x - a.x) / (b.y - a.y) + a.x;
      atomicXor(&masks.inside[row], bits_from(cell.column(floor(x + 0.5))));
    }
  }

  __device__ void bresenham(Point from, Point to) const {
    struct Axis {
      i64 start, change, size;
    };
    const Axis x = {i64(floor(from.x) - cell.left), i64(floor(to.x) - floor(from.x)),
                    cell.column(cell.right)};
    const Axis y = {i64(floor(from.y) - cell.top), i64(floor(to.y) - floor(from.y)),
                    cell.row(cell.bottom)};
    const auto length = [](const Axis &axis) { return larger(axis.change, -axis.change); };
    const bool is_steep = length(x) < length(y);
    const Axis major = is_steep ? y : x;
    const Axis minor = is_steep ? x : y;
    const i64 rise = length(minor);
    const i64 denominator = 2 * larger(length(major), 1LL);
    const bool advances = major.change >= 0;
    const i64 first = larger(advances ? -major.start : major.start - major.size + 1, 0LL);
    const i64 last = smaller(advances ? major.size - 1 - major.start : major.start, length(major));
    if (first > last) return;
    // The product can exceed 64 bits, but the remainder after a close guess cannot.
    i64 risen = i64(2.0 * double(first) * double(rise) / double(denominator));
    i64 error =
        i64(2 * u64(first) * u64(rise) - u64(risen) * u64(denominator)) + denominator / 2 - 1;
    if (error < 0) risen -= 1, error += denominator;
    for (i64 step = first; step <= last; ++step, error += 2 * rise) {
      if (error >= denominator) risen += 1, error -= denominator;
      const i64 along = major.start + (advances ? step : -step);
      const i64 across = minor.start + (minor.change >= 0 ? risen : -risen);
      if (across >= 0 && across < minor.size)
        atomicOr(&masks.covered[is_steep ? along : across], 1U << (is_steep ? across : along));
    }
  }

  __device__ void mark_touched(Point from, Point to, bool is_ring) const {
    const Point a = to.x < from.x ? to : from;
    const Point b = to.x < from.x ? from : to;
    const double top = smaller(a.y, b.y);
    const double bottom = larger(a.y, b.y);
    const auto is_dropped = [=](double one, double other) {
      return is_ring && fabs(one - floor(one + 0.5)) < ON_BORDER &&
             fabs(other - floor(other + 0.5)) < ON_BORDER;
    };
    if (b.x - a.x < THIN) {
      if (!is_dropped(a.x, b.x))
        mark(floor(b.x), floor(b.x) + 1.0, floor(top), floor(bottom - ON_BORDER) + 1.0);
    } else if (bottom - top < THIN) {
      if (!is_dropped(a.y, b.y))
        mark(floor(a.x), floor(b.x - ON_BORDER) + 1.0, floor(a.y), floor(a.y) + 1.0);
    } else {
      mark_touched_slanted(a, b);
    }
  }

  // Marks the pixels that a slanted edge touches. `a` is its left end.
  __device__ void mark_touched_slanted(Point a, Point b) const {
    const auto x_at = [=](double y) { return a.x + (y - a.y) * (b.x - a.x) / (b.y - a.y); };
    const bool descends = a.y < b.y;
    const i32 end_row = cell.row(descends ? ceil(b.y) : floor(a.y) + 1.0);
    for (i32 row = cell.row(floor(smaller(a.y, b.y))); row < end_row; ++row) {
      const double y = cell.top + row;
      double first = 0;
      double end = 0;
      if (descends) {
        first = y <= a.y ? a.x : x_at(y);
        end = ceil(y + 1.0 >= b.y ? b.x : x_at(y + 1.0));
      } else {
        first = y + 1.0 > a.y ? a.x : x_at(y + 1.0);
        end = y <= b.y ? ceil(b.x) : floor(x_at(y)) + 1.0;
      }
      mark(floor(first), larger(end, floor(first) + 1.0), y, y + 1.0);
    }
  }

  __device__ void start_path(const Path &next) {
    if (next.part != path.part && path.dimension == AREAS) end_polygon();
    path = next;
  }

  __device__ void edge(u32 /*index*/, Point from, Point to) const {
    if (path.dimension == POINTS) {
      mark(floor(to.x), floor(to.x) + 1.0, floor(to.y), floor(to.y) + 1.0);
      return;
    }
    if (path.dimension == AREAS) fill_edge(from, to);
    if (all_touched) {
      mark_touched(from, to, path.dimension == AREAS);
    } else if (path.dimension == LINES) {
      bresenham(to, from);
    }
  }

  __device__ void edges_to_left(double from, double to) const {
    if (path.dimension != AREAS) return;
    const i32 end = cell.row(ceil(larger(from, to) - 0.5));
    for (i32 row = cell.row(ceil(smaller(from, to) - 0.5)); row < end; ++row)
      atomicXor(&masks.inside[row], ALL_LANES);
  }
};
