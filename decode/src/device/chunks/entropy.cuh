// The entropy codes of Zstd (RFC 8878, section 4): finite state entropy (FSE) and Huffman.
#pragma once
#include "sequences.cuh"

__device__ inline u32 highest_bit(u32 value) { return 31 - __clz(int(value)); }

// The bytes that are still to be read. Those past the end read as zeros.
struct Bytes {
  const u8 *start;
  u32 len;

  // A little-endian integer of up to 8 bytes.
  __device__ u64 peek(u32 offset, u32 count) const {
    u64 value = 0;
    for (u32 byte = 0; byte < count; ++byte)
      value |= offset + byte < len ? u64(start[offset + byte]) << 8 * byte : 0;
    return value;
  }

  // Passes over `count` bytes, if there are as many.
  __device__ bool skip(u32 count) {
    if (count > len) return false;
    start += count;
    len -= count;
    return true;
  }

  // The length of the bit stream in these bytes, which ends below their highest one. It is negative
  // if the last byte has none.
  __device__ i32 stream_bits() const {
    return len == 0 || start[len - 1] == 0 ? -1 : i32(8 * (len - 1) + highest_bit(start[len - 1]));
  }
};

// Reads a bit stream from its end towards its start, before which lie zeros.
struct BackwardBits {
  // The bits that are left; negative once too many were read.
  i32 position;

  __device__ BackwardBits(const u8 *bytes, i32 from)
      : position((from + 7) & ~7), bytes(bytes), unread_bytes(position / 8) {
    refill();
    skip(position - from);
  }

  // `count` is below 32 in all of these.
  __device__ u32 peek(u32 count) const { return u32(window >> 32 >> (32 - count)); }

  __device__ void skip(u32 count) {
    window <<= count;
    buffered -= count;
    position -= i32(count);
    if (buffered <= 32) refill();
  }

  __device__ u32 take(u32 count) {
    const u32 value = peek(count);
    skip(count);
    return value;
  }

private:
  const u8 *bytes;
  i32 unread_bytes;
  u32 buffered = 0;
  u64 window = 0;

  __device__ void refill() {
    u32 word = 0;
#pragma unroll
    for (i32 back = 1; back <= 4; ++back)
      word = word << 8 | (unread_bytes >= back ? bytes[unread_bytes - back] : 0);
    window |= u64(word) << (32 - buffered);
    buffered += 32;
    unread_bytes -= 4;
  }
};

// A state of an FSE decoder. It stands for `value` plus `value_bits` bits of the stream, and the
// next state is `next` plus `next_bits` more.
struct alignas(8) State {
  u32 value;
  u16 next;
  u8 next_bits;
  u8 value_bits;
};

constexpr u32 MAX_FSE_SYMBOLS = 53;

// How many of the 2^`log` states each symbol has. -1 is one state, for a rarer symbol.
struct Distribution {
  i16 shares[MAX_FSE_SYMBOLS];
  u32 symbols;
  u32 log;

  // Reads a description from the start of `input`. Fails unless it is valid.
  __device__ bool read(Bytes &input, u32 max_symbols, u32 max_log) {
    u32 position = 4;
    const auto peek = [&](u32 count) {
      return u32(input.peek(position / 8, 3)) >> position % 8 & ((1U << count) - 1);
    };
    log = 5 + u32(input.peek(0, 1)) % 16;
    if (log > max_log) return false;
    symbols = 0;
    for (u32 left = 1U << log; left > 0;) {
      if (symbols == max_symbols) return false;
      // The value is at most `left + 1`, and the smallest ones take a bit less.
      const u32 short_bits = highest_bit(left + 1);
      const u32 short_values = (2U << short_bits) - (left + 2);
      u32 value = peek(short_bits);
      if (value >= short_values) {
        value = peek(short_bits + 1);
        value -= value >> short_bits != 0 ? short_values : 0;
        ++position;
      }
      position += short_bits;
      shares[symbols++] = i16(i32(value) - 1);
      left -= value == 0 ? 1 : value - 1;
      // A share of 0 is followed by counts of more zeros.
      for (u32 zeros = value == 1 ? 3 : 0; zeros == 3; position += 2) {
        zeros = peek(2);
        if (symbols + zeros > max_symbols) return false;
        for (u32 zero = 0; zero < zeros; ++zero) shares[symbols++] = 0;
      }
    }
    return input.skip((position + 7) / 8);
  }

  // Fills the 2^`log` states, each with its symbol as its value. It uses up the shares.
  __device__ void build(State *states) {
    const u32 size = 1U << log;
    u32 common = size;
    for (u32 symbol = 0; symbol < symbols; ++symbol)
      if (shares[symbol] < 0) states[--common].value = symbol;
    // The step is odd, so it visits every state once.
    const u32 step = size / 2 + size / 8 + 3;
    for (u32 symbol = 0, state = 0; symbol < symbols; ++symbol) {
      for (i32 placed = 0; placed < shares[symbol]; state = (state + step) & (size - 1)) {
        if (state >= common) continue;
        states[state].value = symbol;
        ++placed;
      }
      if (shares[symbol] < 0) shares[symbol] = 1;
    }
    for (u32 index = 0; index < size; ++index) {
      const u32 symbol = states[index].value;
      const u32 rank = shares[symbol]++;
      const u32 bits = log - highest_bit(rank);
      states[index] = {symbol, u16((rank << bits) - size), u8(bits), 0};
    }
  }
};

constexpr u32 MAX_CODE_BITS = 11;
constexpr u32 MAX_WEIGHT_LOG = 6;
constexpr u32 STREAMS = 4;

// The Huffman code of a block's literals.
struct Huffman {
  // For each value of the next `max_bits` bits, a symbol and, above it, the length of its code.
  u16 table[1 << MAX_CODE_BITS];
  u32 max_bits;
  // The length of the description that `read` last took.
  u32 description_len;

  // Reads a description from the start of `input`. Every thread calls it.
  __device__ bool read(Bytes &input) {
    if (__syncthreads_or(threadIdx.x == 0 && !(read_weights(input) && place_symbols())) != 0)
      return false;
    for (u32 symbol = warp_id(); symbol < symbols; symbol += THREADS / WARP) {
      const u32 weight = weights[symbol];
      for (u32 index = lane_id(); index < (1U << weight) / 2; index += WARP)
        table[firsts[symbol] + index] = symbol | (max_bits + 1 - weight) << 8;
    }
    __syncthreads();
    return input.skip(description_len);
  }

  // Decodes exactly `len` literals from one stream or four. Every thread calls it.
  //
  // As in the inflate kernel, each thread decodes a stretch from a guessed start, and again from
  // where its neighbour stopped, until no start changes. That takes at most a round for each
  // thread.
  __device__ bool decode(Bytes input, bool is_split, u8 *to, u32 len) {
    const u32 threads = is_split ? THREADS / STREAMS : THREADS;
    const u32 stream = threadIdx.x / threads;
    const u32 rank = threadIdx.x % threads;
    const bool is_found = !is_split || select_stream(input, stream);
    const i32 bits = is_found ? input.stream_bits() : -1;
    if (__syncthreads_or(bits < 0) != 0) return false;
    const i32 stretch = bits / i32(threads) + 1;
    const i32 limit = larger(bits - i32(rank + 1) * stretch, 0);
    i32 start = larger(bits - i32(rank) * stretch, 0);
    u32 count = 0;
    for (bool has_moved = true;;) {
      if (has_moved) exits[threadIdx.x] = decode_stretch<false>(input, start, limit, to, count);
      __syncthreads();
      const i32 true_start = rank == 0 ? start : exits[threadIdx.x - 1];
      has_moved = true_start != start;
      start = true_start;
      if (__syncthreads_or(has_moved) == 0) break;
    }
    u32 total;
    const u32 offset = block_offset(count, total);
    const bool is_misplaced = rank == 0 && offset != stream * ((len + STREAMS - 1) / STREAMS);
    const bool has_overrun = rank == threads - 1 && exits[threadIdx.x] != 0;
    if (__syncthreads_or(is_misplaced || has_overrun) != 0 || total != len) return false;
    decode_stretch<true>(input, start, limit, to + offset, count);
    return true;
  }

private:
  // A symbol of weight w has 2^(w - 1) entries in the table, from its first on.
  u8 weights[256];
  u16 firsts[256];
  u32 symbols;
  u32 weight_starts[MAX_CODE_BITS + 1];
  Distribution distribution;
  State states[1 << MAX_WEIGHT_LOG];
  // The position at which each thread's stretch stopped.
  i32 exits[THREADS];

  // Narrows `input` to one of its four streams, the first three of whose lengths come first.
  __device__ static bool select_stream(Bytes &input, u32 stream) {
    const u64 lengths = input.peek(0, 2 * (STREAMS - 1));
    u32 start = 2 * (STREAMS - 1);
    for (u32 before = 0; before < stream; ++before) start += u16(lengths >> 16 * before);
    if (!input.skip(start)) return false;
    const u32 len = stream == STREAMS - 1 ? input.len : u16(lengths >> 16 * stream);
    const bool fits = len <= input.len;
    input.len = smaller(len, input.len);
    return fits;
  }

  // Returns where the last code that starts above `limit` ends.
  template <bool WRITES>
  __device__ i32 decode_stretch(Bytes input, i32 start, i32 limit, u8 *to, u32 &count) const {
    count = 0;
    if (start <= limit) return start;
    const u32 width = max_bits;
    BackwardBits bits(input.start, start);
    for (; bits.position > limit; ++count) {
      const u32 entry = table[bits.peek(width)];
      if (WRITES) to[count] = u8(entry);
      bits.skip(entry >> 8);
    }
    return bits.position;
  }

  // Reads all weights but the last: four bits each, or by FSE with two states that take turns.
  __device__ bool read_weights(Bytes input) {
    const u32 header = u32(input.peek(0, 1));
    symbols = header < 128 ? 0 : header - 127;
    description_len = 1 + (header < 128 ? header : (symbols + 1) / 2);
    if (description_len > input.len) return false;
    input = {input.start + 1, description_len - 1};
    for (u32 index = 0; index < symbols; ++index)
      weights[index] = index % 2 == 0 ? input.start[index / 2] / 16 : input.start[index / 2] % 16;
    if (header >= 128) return true;
    if (!distribution.read(input, MAX_CODE_BITS + 1, MAX_WEIGHT_LOG)) return false;
    distribution.build(states);
    if (input.stream_bits() < i32(2 * distribution.log)) return false;
    BackwardBits bits(input.start, input.stream_bits());
    u32 current = bits.take(distribution.log);
    u32 other = bits.take(distribution.log);
    while (bits.position >= 0) {
      if (symbols == 254) return false;
      const State state = states[current];
      weights[symbols++] = state.value;
      current = other;
      other = state.next + bits.take(state.next_bits);
    }
    weights[symbols++] = states[current].value;
    return true;
  }

  // Adds the weight that completes the code, and gives the longest codes the first entries.
  __device__ bool place_symbols() {
    for (u32 &start : weight_starts) start = 0;
    u32 total = 0;
    for (u32 symbol = 0; symbol < symbols; ++symbol) {
      if (weights[symbol] > MAX_CODE_BITS) return false;
      total += (1U << weights[symbol]) / 2;
      weight_starts[weights[symbol]] += (1U << weights[symbol]) / 2;
    }
    if (total == 0 || total >= 1 << MAX_CODE_BITS) return false;
    max_bits = highest_bit(total) + 1;
    const u32 rest = (1U << max_bits) - total;
    weights[symbols++] = highest_bit(rest) + 1;
    weight_starts[highest_bit(rest) + 1] += rest;
    if (__popc(rest) != 1 || weight_starts[1] == 0) return false;
    u32 sum = 0;
    for (u32 &start : weight_starts) {
      sum += start;
      start = sum - start;
    }
    for (u32 symbol = 0; symbol < symbols; ++symbol) {
      firsts[symbol] = weight_starts[weights[symbol]];
      weight_starts[weights[symbol]] += (1U << weights[symbol]) / 2;
    }
    return true;
  }
};
