// Resolves the matches of LZ77 within a window of the output, for Deflate, LZ4 and Zstd.
#pragma once
#include "common.cuh"

// A cell below 256 is a byte. With this bit, the others are the index of the cell to copy.
constexpr u32 LINK = 0x8000;

// Replaces each link in `values` by the byte that it leads to. Every thread calls it, with every
// `STRIDE`th cell from its own index on, and follows `HOPS` links between barriers.
//
// Links point backwards and each round at least doubles their reach, so 15 rounds suffice.
template <u32 STRIDE, u32 HOPS, u32 COUNT>
__device__ inline void follow_links(u16 *cells, u32 (&values)[COUNT]) {
  static_assert(STRIDE * COUNT <= LINK);
  for (;;) {
    u32 all = 0;
#pragma unroll
    for (u32 slot = 0; slot < COUNT; ++slot) {
      cells[slot * STRIDE + threadIdx.x] = values[slot];
      all |= values[slot];
    }
    if (__syncthreads_or(all >= LINK) == 0) return;
#pragma unroll
    for (u32 slot = 0; slot < HOPS * COUNT; ++slot) {
      u32 &value = values[slot % COUNT];
      if (value >= LINK) value = cells[value - LINK];
    }
    __syncthreads();
  }
}
