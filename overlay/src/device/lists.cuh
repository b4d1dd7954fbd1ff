// Prefix sums, sorting and tree building over lists whose lengths only the device knows.
#pragma once
#include "work.cuh"

constexpr u32 MAX_SCAN_WARPS = 4096;

__device__ inline u32 scan_warps() { return smaller(gridDim.x * THREADS / WARP, MAX_SCAN_WARPS); }

// The index of the first count that a CUDA warp scans.
__device__ inline u32 warp_start(const Work &work, u32 warp) {
  const u32 rows = work.count_count / (scan_warps() * WARP) + 1;
  return smaller(warp * rows * WARP, work.count_count);
}

template <typename T> __device__ inline u64 warp_sum(const T *values, u32 first, u32 end) {
  u64 sum = 0;
  for (u32 index = first + lane_id(); index < end; index += WARP) sum += values[index];
  return last_lane(warp_scan(sum));
}

KERNEL(THREADS) sum_counts(Work &work) {
  const u32 warp = thread_index() / WARP;
  if (work.out.out_of_memory != 0 || warp >= scan_warps()) return;
  const u64 sum = warp_sum(work.counts, warp_start(work, warp), warp_start(work, warp + 1));
  if (lane_id() == 0) work.warp_totals[warp] = sum;
}

// Offsets may wrap but the total does not, and a total that large fails to allocate.
KERNEL(THREADS) scan_counts(Work &work) {
  const u32 warp = thread_index() / WARP;
  if (work.out.out_of_memory != 0 || warp >= scan_warps()) return;
  u64 before = warp_sum(work.warp_totals, 0, warp);
  const u32 end = warp_start(work, warp + 1);
  for (u32 row = warp_start(work, warp); row < end; row += WARP) {
    const u32 index = row + lane_id();
    const u64 count = index < end ? work.counts[index] : 0;
    const u64 through = warp_scan(count);
    if (index < end) work.counts[index] = u32(before + through - count);
    before += last_lane(through);
  }
  if (warp + 1 == scan_warps() && lane_id() == 0) {
    work.counts[work.count_count] = u32(before);
    work.total = before;
  }
}

// One round of a merge sort of distinct keys. Rounds run in twos, so that the last one writes the
// first list.
KERNEL(THREADS) merge_keys(Work &work, u64 round) {
  const u64 *keys = work.keys[round % 2];
  const u32 length = 1U << round;
  FOR_EACH(index, 1ULL << (round - round % 2) < work.key_count ? work.key_count : 0) {
    const u32 block_start = index & ~(length - 1);
    const u32 partner = smaller(block_start ^ length, work.key_count);
    const u32 below =
        count_below(keys + partner, smaller(length, work.key_count - partner), keys[index]);
    work.keys[1 - round % 2][(block_start & ~length) + (index - block_start) + below] = keys[index];
  }
}

__device__ inline Box item_box(const Work &work, u64 name, u32 item) {
  if (name == FEATURE_TREE) return work.feature_boxes[u32(work.feature_order[item])];
  return box_of(name == EDGE_TREE ? edge_at(work, item) : work.half_edges[item]);
}

KERNEL(THREADS) box_level(Work &work, u64 name, u64 level) {
  const Tree &tree = work.trees[name];
  FOR_EACH(index, level_size(tree, u32(level))) {
    const u32 below = level == 0 ? tree.count : level_size(tree, u32(level) - 1);
    Box box = empty_box();
    for (u32 part = index * FANOUT; part < smaller(index * FANOUT + FANOUT, below); ++part)
      box = box_union(box, level == 0 ? item_box(work, name, part) : tree.levels[level - 1][part]);
    tree.levels[level][index] = box;
  }
}
