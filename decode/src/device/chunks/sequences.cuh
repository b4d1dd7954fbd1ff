// Writes the output of LZ77 sequences with a whole thread block. LZ4 and Zstd both come to these.
#pragma once
#include "links.cuh"

// Each kernel sets its thread block's size. The fuzzer sets smaller sizes, so that short inputs
// cross every boundary.
#ifndef SEQUENCE_CELLS_PER_THREAD
#define SEQUENCE_CELLS_PER_THREAD (4096 / SEQUENCE_THREADS)
#define SEQUENCE_LIST_LEN 688
#endif

struct StreamJob {
  const u8 *stored;
  u8 *to;
  u32 stored_len;
  u32 decoded_len;
};

constexpr u32 THREADS = SEQUENCE_THREADS;
constexpr u32 MIN_BLOCKS = 1024 / THREADS;
constexpr u32 CELLS_PER_THREAD = SEQUENCE_CELLS_PER_THREAD;
constexpr u32 WINDOW = CELLS_PER_THREAD * THREADS;
constexpr u32 MAX_SEQUENCES = SEQUENCE_LIST_LEN;
// Lengths and positions can be added without overflow.
constexpr u32 MAX_LEN = 1 << 29;

// Literals, and then a match that runs to the next sequence's start.
struct Sequence {
  // Its offset in the output.
  u32 start;
  // Its offset among the literals.
  u32 literals;
  u32 literal_len;
  // From 1 to the match's offset in the output, unless the match is empty.
  u32 distance;
};

struct Sequences {
  Sequence list[MAX_SEQUENCES];
  // The next part of the output, until its matches are resolved.
  u16 cells[WINDOW];

  // Writes the output from `start` to `end`, which the first `count` of the list must cover. Every
  // thread calls it. Literals may lie in the output, if none lies before the byte that it becomes.
  __device__ void execute(u32 count, const u8 *literals, u8 *to, u32 start, u32 end) {
    __syncthreads();
    for (u32 base = start; base < end; base += WINDOW) {
      u32 values[CELLS_PER_THREAD];
#pragma unroll
      for (u32 slot = 0; slot < CELLS_PER_THREAD; ++slot) {
        const u32 offset = base + slot * THREADS + threadIdx.x;
        values[slot] = offset < end ? cell(find(count, offset), literals, to, base, offset) : 0;
      }
      follow_links<THREADS, 1>(cells, values);
#pragma unroll
      for (u32 slot = 0; slot < CELLS_PER_THREAD; ++slot) {
        const u32 offset = base + slot * THREADS + threadIdx.x;
        if (offset < end) to[offset] = u8(values[slot]);
      }
      __syncthreads();
    }
  }

private:
  // The last sequence that starts at or before `offset`.
  __device__ Sequence find(u32 count, u32 offset) const {
    u32 first = 0;
    for (; count > 1; count -= count / 2)
      if (list[first + count / 2].start <= offset) first += count / 2;
    return list[first];
  }

  // The byte at `offset`, or a link to the earlier cell that it copies.
  __device__ static u32 cell(Sequence sequence, const u8 *literals, const u8 *to, u32 base,
                             u32 offset) {
    const u32 index = offset - sequence.start;
    if (index < sequence.literal_len) return literals[sequence.literals + index];
    // A match that overlaps itself repeats the bytes before it.
    const u32 into_match = index - sequence.literal_len;
    const u32 phase = into_match < sequence.distance ? into_match : into_match % sequence.distance;
    const u32 source = offset - into_match - sequence.distance + phase;
    return source < base ? to[source] : LINK | (source - base);
  }
};
