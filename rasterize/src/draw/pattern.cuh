// Dashes and line caps. `pattern.rs` is the twin.
#pragma once
#include "outlines.cuh"

constexpr u32 MAX_LENGTHS = 8;
constexpr u32 SOLID = 0xffffffffU;
constexpr double END_OVERLAP = 0.5;

enum LineCap : u32 { ROUND, BUTT, SQUARE };

struct Pattern {
  float ends[MAX_LENGTHS];
  u32 count;
  u32 cap;
  u32 is_in_widths;
};

__device__ inline double infinity() { return from_low_bytes<double>(0x7ff0000000000000ULL); }

__device__ inline double squared_distance(Point offset, Point edge, double along) {
  const double across = offset.x - along * edge.x;
  const double down = offset.y - along * edge.y;
  return across * across + down * down;
}

// A pattern on one path.
struct Stroke {
  const Pattern &pattern;
  double half_width;
  double radius;
  bool is_open;
  double total;

  __device__ double gap_at(double position) const {
    const double unit = pattern.is_in_widths == 0 ? 1.0 : 2.0 * half_width;
    const auto end = [&](u32 index) { return double(pattern.ends[index]) * unit; };
    const double period = end(pattern.count - 1);
    const double phase = position - floor(position / period) * period;
    double gap = smaller(period - phase, phase + period - end(pattern.count - 2));
    for (u32 dash = 0; dash < pattern.count; dash += 2) {
      const double start = dash == 0 ? 0.0 : end(dash - 1);
      gap = smaller(gap, larger(start - phase, phase - end(dash)));
    }
    return gap;
  }

  __device__ double measure(double start, double end, Point offset, Point edge,
                            double along) const {
    if (end <= start) return infinity();
    const bool is_square = pattern.cap == SQUARE;
    const bool is_beyond_end = (start == 0.0 && along < 0.0) || (end == total && along > 1.0);
    const bool is_extended = is_square && is_open && is_beyond_end;
    const double square =
        squared_distance(offset, edge, is_extended ? along : clamped(along, 0.0, 1.0));
    const double position = start + along * (end - start);
    const double gap = pattern.count == 0
                           ? -infinity()
                           : gap_at(is_open ? clamped(position, 0.0, total) : position);
    const double past_end = larger(-position, position - total) - END_OVERLAP;
    const double outside = is_open ? larger(gap, past_end) : gap;
    if (radius > 0.0) return outside > 0.0 ? infinity() : square;
    if (pattern.cap == ROUND) return square + larger(gap, 0.0) * larger(gap, 0.0);
    const double least = larger(is_square ? outside : outside + half_width, 0.0);
    return larger(square, least * least);
  }
};
