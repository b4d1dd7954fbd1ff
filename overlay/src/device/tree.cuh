// A bounding volume hierarchy over runs of 8, 64, 512... items of a list. The edges of a ring are
// spatially coherent, so they need no sorting.
#pragma once
#include "exact.cuh"

constexpr u32 FANOUT_BITS = 3;
constexpr u32 FANOUT = 1 << FANOUT_BITS;
constexpr u32 LEVELS = 9;
// Bounding boxes count cells of many grid steps, which halves their size and keeps products in 64
// bits.
constexpr u32 CELL_BITS = 22;
constexpr i32 FAR = 1 << 29;

struct alignas(16) Box {
  i32 west, south, east, north;
};

struct Tree {
  Box *levels[LEVELS];
  u32 count;
};

__device__ inline i32 cell_of(i64 coordinate) { return i32(coordinate >> CELL_BITS); }
__device__ inline Box empty_box() { return {FAR, FAR, -FAR, -FAR}; }

// A bounding box that contains every point within NEAR of the edge.
__device__ inline Box box_of(Edge edge) {
  const Node a = edge.from;
  const Node b = edge.to;
  return {cell_of(smaller(a.x, b.x) - NEAR), cell_of(smaller(a.y, b.y) - NEAR),
          cell_of(larger(a.x, b.x) + NEAR), cell_of(larger(a.y, b.y) + NEAR)};
}

__device__ inline Box box_union(Box a, Box b) {
  return {smaller(a.west, b.west), smaller(a.south, b.south), larger(a.east, b.east),
          larger(a.north, b.north)};
}

__device__ inline bool intersects(Box a, Box b) {
  return a.west <= b.east && b.west <= a.east && a.south <= b.north && b.south <= a.north;
}

__device__ inline Box box_intersection(Box a, Box b) {
  if (!intersects(a, b)) return empty_box();
  return {larger(a.west, b.west), larger(a.south, b.south), smaller(a.east, b.east),
          smaller(a.north, b.north)};
}

// False only if the edge's line misses the box. This prunes most of a long diagonal edge's bounding
// box.
__device__ inline bool line_may_cross(Edge edge, Box box) {
  const i32 x = cell_of(edge.from.x);
  const i32 y = cell_of(edge.from.y);
  const i64 across = cell_of(edge.to.x) - x;
  const i64 up = cell_of(edge.to.y) - y;
  return magnitude(across * (box.south + box.north - 2 * y) - up * (box.west + box.east - 2 * x)) <=
         magnitude(across) * (box.north - box.south + 4) +
             magnitude(up) * (box.east - box.west + 4);
}

// The base 2 logarithm of the number of items under a node at this level.
__device__ inline u32 level_bits(u32 level) { return FANOUT_BITS * (level + 1); }

__device__ inline u32 level_size(const Tree &tree, u32 level) {
  return (tree.count + (1U << level_bits(level)) - 1) >> level_bits(level);
}

// Calls `visit(first, end)`, in order, for each run of at most FANOUT items from `first` to `end`
// whose bounding box passes `test`. Each test costs a step, and the walk stops when none is left.
template <typename Test, typename Visit>
__device__ inline void walk(const Tree &tree, u32 first, u32 end, u32 &steps_left, Test test,
                            Visit visit) {
  if (first >= end) return;
  u32 top = 0;
  while (top + 1 < LEVELS && ((end - 1) >> level_bits(top)) - (first >> level_bits(top)) >= FANOUT)
    ++top;
  u32 level = top;
  u32 box = first >> level_bits(top);
  while (box << level_bits(level) < end && steps_left > 0) {
    --steps_left;
    if (test(tree.levels[level][box])) {
      if (level > 0) {
        --level;
        box = larger(box * FANOUT, first >> level_bits(level));
        continue;
      }
      visit(larger(box * FANOUT, first), smaller(box * FANOUT + FANOUT, end));
    }
    for (++box; level < top && box % FANOUT == 0; ++level) box /= FANOUT;
  }
}
