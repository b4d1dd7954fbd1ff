// Reads a Deflate stream's bits, lowest first, from any position.
#pragma once
#include "common.cuh"

// A stream's words. Reading past them repeats the last, so no position is out of bounds; a
// stream that uses a bit at or after `end` is refused.
struct Input {
  const u32 *words;
  u32 last_word;
  u32 end;

  __device__ u32 word(u32 index) const { return __ldg(words + smaller(index, last_word)); }
  __device__ u32 byte(u32 index) const {
    return __ldg(reinterpret_cast<const u8 *>(words) + index);
  }
};

__device__ inline u32 low_bits(u32 value, u32 count) { return value & ((1U << count) - 1); }

struct BitReader {
  u32 position;
  u32 low;
  u32 high;
  // Loaded one word early, so that decoding seldom waits for memory.
  u32 ahead;

  __device__ BitReader(const Input &input, u32 start)
      : position(start), low(input.word(start / 32)), high(input.word(start / 32 + 1)),
        ahead(input.word(start / 32 + 2)) {}

  // The next 32 bits.
  __device__ u32 peek() const { return __funnelshift_r(low, high, position); }

  // `count` is below 32.
  __device__ void skip(const Input &input, u32 count) {
    const u32 before = position;
    position += count;
    if (((before ^ position) & 32) != 0) {
      low = high;
      high = ahead;
      ahead = input.word(position / 32 + 2);
    }
  }

  __device__ u32 take(const Input &input, u32 count) {
    const u32 value = low_bits(peek(), count);
    skip(input, count);
    return value;
  }
};
