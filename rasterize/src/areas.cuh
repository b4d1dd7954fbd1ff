// Exact area coverage of pixels by rings, in integers. `areas.rs` is the twin.
#pragma once
#include "outlines.cuh"

__device__ inline double fraction_to_the_right(double left, double right) {
  const double from = clamped(left, 0.0, 1.0);
  const double to = clamped(right, 0.0, 1.0);
  const double within = 1.0 - (from + to) * 0.5;
  if (right <= 0.0 || (left >= 0.0 && right <= 1.0) || left >= 1.0) return within;
  return ((to - from) * within - smaller(left, 0.0)) / (right - left);
}

__device__ inline i32 winding_of(const Path &path) {
  const i32 sign = path.is_clockwise == path.is_hole ? 1 : -1;
  return path.dimension == AREAS ? sign : 0;
}

template <typename Area, u32 STEPS, u32 AREA_PER_STEP, typename Change>
__device__ inline void sweep(const Cell &cell, Point from, Point to, i32 winding, Change change) {
  from.y = floor(from.y * STEPS + 0.5);
  to.y = floor(to.y * STEPS + 0.5);
  const Point a = from.y < to.y ? from : to;
  const Point b = from.y < to.y ? to : from;
  const i32 sign = from.y < to.y ? winding : -winding;
  const i32 first_row = cell.row(floor(a.y / STEPS));
  const i32 end_row = cell.row(ceil(b.y / STEPS));
  if (a.y == b.y || first_row == end_row) return;
  const double slope = (b.x - a.x) / (b.y - a.y);
  for (i32 row = first_row; row < end_row; ++row) {
    const double row_top = (cell.top + row) * STEPS;
    const double top = larger(a.y, row_top);
    const double bottom = smaller(b.y, row_top + STEPS);
    const double upper = a.x + (top - a.y) * slope;
    const double lower = a.x + (bottom - a.y) * slope;
    const double left = smaller(upper, lower);
    const double right = larger(upper, lower);
    const i32 end = larger(cell.column(floor(right) + 2.0), 1);
    Area before = 0;
    for (i32 column = cell.column(floor(left)); column < end; ++column) {
      const double x = cell.left + column;
      const double fraction = fraction_to_the_right(left - x, right - x);
      const Area area = Area(floor((bottom - top) * AREA_PER_STEP * fraction + 0.5));
      change(row, column, sign * (area - before));
      before = area;
    }
  }
}
