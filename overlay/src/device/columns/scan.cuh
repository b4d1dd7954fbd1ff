// Turns counts into offsets, in place. The first and the last kernel take a thread for each count.
#pragma once
#include "launch.cuh"

KERNEL(THREADS) scan_blocks(u32 *counts, u64 length, u32 *block_totals) {
  const u32 index = thread_index();
  u32 total = 0;
  const u32 offset = block_offset(index < length ? counts[index] : 0, total);
  if (index < length) counts[index] = offset;
  if (threadIdx.x == 0) block_totals[blockIdx.x] = total;
}

// For one thread block.
KERNEL(THREADS) scan_block_totals(u32 *block_totals, u64 blocks) {
  u32 before = 0;
  for (u32 first = 0; first < blocks; first += THREADS) {
    const u32 index = first + threadIdx.x;
    u32 total = 0;
    const u32 offset = block_offset(index < blocks ? block_totals[index] : 0, total);
    if (index < blocks) block_totals[index] = before + offset;
    before += total;
  }
}

KERNEL(THREADS) add_block_offsets(u32 *counts, u64 length, const u32 *block_offsets) {
  if (thread_index() < length) counts[thread_index()] += block_offsets[blockIdx.x];
}
