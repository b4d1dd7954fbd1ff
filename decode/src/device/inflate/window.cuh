// The next part of the output, in shared memory until its matches are resolved.
#pragma once
#include "links.cuh"

// A cell with this bit holds a match's distance less 1, until it becomes a link.
constexpr u32 MATCH = 0x8000;
// Marks a cell of the same match as the cell before. Never the first of 32 cells, so that a CUDA
// warp can find each match's start by itself.
constexpr u32 CONTINUED = 0x100;

constexpr u32 CELLS_PER_THREAD = INFLATE_CELLS_PER_THREAD;
constexpr u32 THREADS = INFLATE_THREADS;
constexpr u32 WINDOW = CELLS_PER_THREAD * THREADS;

constexpr u32 ADLER_MODULUS = 65521;

// One thread's view of the output. All members but the sums are equal across the thread block.
struct Output {
  u16 *cells;
  u8 *bytes;
  u32 len;
  // The output offsets of the window's start and of the last byte placed so far.
  u32 flushed = 0;
  u32 written = 0;
  // This thread's share of Adler-32: its bytes, and each times its distance from the end.
  u32 sum = 0;
  u64 weighted_sum = 0;

  __device__ void clear() const {
    for (u32 index = threadIdx.x; index < WINDOW; index += THREADS) cells[index] = CONTINUED;
    __syncthreads();
  }

  // Resolves the window's first `count` cells, and moves them to the output. Every thread calls it.
  __device__ void flush(u32 count) {
    u32 values[CELLS_PER_THREAD];
    __syncthreads();
#pragma unroll
    for (u32 slot = 0; slot < CELLS_PER_THREAD; ++slot)
      values[slot] = slot * THREADS < count ? link(slot * THREADS + threadIdx.x, count) : 0;
    follow_links<THREADS, INFLATE_HOPS>(cells, values);
    u8 *to = bytes + flushed + threadIdx.x;
#pragma unroll
    for (u32 slot = 0; slot < CELLS_PER_THREAD; ++slot) {
      const u32 index = slot * THREADS + threadIdx.x;
      if (index < count) to[slot * THREADS] = u8(values[slot]);
      sum += values[slot];
      weighted_sum += u64(len - flushed - index) * values[slot];
    }
    flushed += count;
    clear();
  }

  // The Adler-32 of the whole output, once it is flushed. Every thread calls it.
  __device__ u32 checksum() const {
    u32 low;
    u32 high;
    block_offset(sum % ADLER_MODULUS, low);
    block_offset(u32(weighted_sum % ADLER_MODULUS), high);
    return (high + len) % ADLER_MODULUS << 16 | (low + 1) % ADLER_MODULUS;
  }

private:
  // A cell's byte, or a link to the earlier cell that it copies. Whole CUDA warps call it.
  __device__ u32 link(u32 index, u32 count) const {
    const u32 cell = cells[index];
    const u32 starts = __ballot_sync(ALL_LANES, cell != CONTINUED) | 1;
    const u32 start = lane_id() - __clz(int(starts << (WARP - 1 - lane_id())));
    const u32 value = __shfl_sync(ALL_LANES, cell, start);
    if (index >= count) return 0;
    if (value < MATCH) return value;
    const u32 distance = value - MATCH + 1;
    return distance > index ? bytes[flushed + index - distance] : LINK | (index - distance);
  }
};
