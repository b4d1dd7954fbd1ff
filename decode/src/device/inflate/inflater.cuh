// Inflates the blocks of a Deflate stream, with one thread block. It stays within bounds on any
// input, and accepts what libdeflate accepts.
//
// A Huffman decoder that starts at a wrong bit soon falls into step with the right one. So each
// thread decodes one stretch of a Deflate block from a guessed start, and again from where the
// thread before it stopped, until no start changes (Weissenberger and Schmidt, 2018). A scan of the
// stretches' output lengths then places their tokens in the window, which resolves the matches.
#pragma once

// The fuzzer sets smaller sizes, so that short inputs cross every boundary.
#ifndef INFLATE_THREADS
#define INFLATE_THREADS 1024
#define INFLATE_BLOCKS 1
#define INFLATE_HOPS 1
#define INFLATE_CELLS_PER_THREAD 16
#define INFLATE_STRETCH_BITS 256
#define INFLATE_TABLE_BITS 12
#endif

#include "symbols.cuh"

struct StreamJob {
  // Aligned to 4 bytes.
  const u8 *stored;
  u8 *to;
  u32 stored_len;
  u32 decoded_len;
};

enum class Status : u8 { DECODED, REFUSED, TOO_SLOW };

constexpr u32 STRETCH_BITS = INFLATE_STRETCH_BITS;
constexpr u32 ZLIB_HEADER = 2;
constexpr u32 ZLIB_TRAILER = 4;
// Positions are bits in 32-bit integers, and the sums of Adler-32 must not overflow.
constexpr u32 MAX_STORED_LEN = 1 << 28;
constexpr u32 MAX_DECODED_LEN = 1 << 29;

// Endless empty blocks, or megabytes of a code that never falls into step, would keep the device
// until it counts as hung. So a stream has a budget of steps, each of a few microseconds, which is
// many times what any compressor's output needs. The CPU decodes a stream that exceeds it.
constexpr u32 BASE_STEPS = 1 << 16;
constexpr u32 DECODED_BYTES_PER_STEP = 512;
constexpr u32 STEPS_PER_HEADER = 4;

// What a thread found in its stretch.
struct Stretch {
  u32 start;
  // The bit after its last token.
  u32 exit;
  u32 decoded_len;
  bool ends_block;
};

struct Shared {
  u16 cells[WINDOW];
  Codes codes;
  HeaderReader header_reader;
  Header header;
  // How far each thread's last token reaches into the next stretch, or `STOPPED`.
  u8 overhangs[THREADS];
  // The first thread that met the end of the block or of the input. Rounds use the two in turn.
  u32 first_stopped[2];
  Stretch last_stretch;
};

constexpr u32 STOPPED = 0xff;

struct Inflater {
  Shared &shared;
  Input input;
  Output output;
  i32 steps_left;
  u32 position = 8 * ZLIB_HEADER;
  // Whether this thread met a match that starts before the output does.
  bool reached_too_far = false;

  // Whether the blocks are well formed and fill the output exactly.
  __device__ bool inflate_blocks() {
    output.clear();
    // Each block consumes at least three bits, and no header may pass the input's end.
    for (bool is_last = false; !is_last;) {
      if (warp_id() == 0) {
        const Header header = shared.header_reader.read(input, position, shared.codes);
        if (threadIdx.x == 0) shared.header = header;
      }
      __syncthreads();
      const Header header = shared.header;
      steps_left -= STEPS_PER_HEADER;
      if (header.type == BlockType::INVALID || steps_left < 0) return false;
      position = header.data;
      is_last = header.is_last;
      if (!(header.type == BlockType::STORED ? copy_stored(header.stored_len) : decode_block()))
        return false;
      __syncthreads();
    }
    if (output.written != output.len) return false;
    if (output.flushed < output.len) output.flush(output.len - output.flushed);
    return __syncthreads_or(reached_too_far) == 0;
  }

private:
  // Adds `len` bytes to the output, if it has room. `fill(end)` sets those of their cells that
  // lie before `end`, and is called again after each flush.
  template <typename Fill> __device__ bool append(u32 len, Fill fill) {
    if (len > output.len - output.written) return false;
    output.written += len;
    for (;;) {
      fill(smaller(output.written, output.flushed + WINDOW));
      if (output.written < output.flushed + WINDOW) return true;
      output.flush(WINDOW);
    }
  }

  __device__ bool copy_stored(u32 len) {
    u32 from = position / 8 + threadIdx.x;
    u32 to = output.written + threadIdx.x;
    position += 8 * len;
    return append(len, [&](u32 end) {
      for (; to < end; to += THREADS, from += THREADS)
        shared.cells[to - output.flushed] = input.byte(from);
    });
  }

  __device__ bool decode_block() {
    shared.codes.literals.fill(threadIdx.x, THREADS);
    shared.codes.distances.fill(threadIdx.x, THREADS);
    // Each pass consumes a stretch for every thread, or meets the end of the block or the input.
    for (;;) {
      const Stretch stretch = synchronise();
      u32 total;
      const u32 offset = block_offset(stretch.decoded_len, total);
      const Stretch last = shared.last_stretch;
      position = last.exit;
      if (steps_left < 0 || position + (last.ends_block ? 0 : 1) > input.end) return false;
      if (!place_tokens(stretch, output.written + offset, total)) return false;
      if (last.ends_block) return true;
    }
  }

  // Decodes from `start` to the first token at or after `limit`, and only counts the output.
  __device__ Stretch measure(u32 start, u32 limit) const {
    BitReader reader(input, start);
    u32 decoded_len = 0;
    while (reader.position < limit) {
      const u32 length = shared.codes.read(input, reader).length;
      if (length == 0) return {start, reader.position, decoded_len, true};
      decoded_len += length;
    }
    return {start, reader.position, decoded_len, false};
  }

  // Finds this thread's true stretch after `position`; it is empty if the block ends before it.
  // Each round settles at least one more thread, so a code that never falls into step takes
  // `THREADS` rounds, and is in effect decoded serially.
  __device__ Stretch synchronise() {
    const u32 boundary = position + threadIdx.x * STRETCH_BITS;
    const u32 limit = smaller(boundary + STRETCH_BITS, input.end);
    if (threadIdx.x == 0) shared.first_stopped[0] = THREADS - 1;
    __syncthreads();
    Stretch stretch = {};
    u32 start = boundary;
    for (u32 round = 0;; ++round) {
      if (start != stretch.start) stretch = measure(start, limit);
      const bool has_stopped = stretch.ends_block || stretch.exit >= input.end;
      shared.overhangs[threadIdx.x] = has_stopped ? STOPPED : stretch.exit - limit;
      const u32 stopped_lanes = __ballot_sync(ALL_LANES, has_stopped);
      if (has_stopped && low_bits(stopped_lanes, lane_id()) == 0)
        atomicMin(&shared.first_stopped[round % 2], threadIdx.x);
      __syncthreads();
      const u32 last = shared.first_stopped[round % 2];
      if (threadIdx.x == 0) {
        shared.first_stopped[1 - round % 2] = THREADS - 1;
      } else if (shared.overhangs[threadIdx.x - 1] != STOPPED) {
        start = boundary + shared.overhangs[threadIdx.x - 1];
      }
      if (threadIdx.x == last) shared.last_stretch = stretch;
      --steps_left;
      if (__syncthreads_or(start != stretch.start && threadIdx.x <= last) == 0) {
        if (threadIdx.x > last) stretch.decoded_len = 0;
        return stretch;
      }
    }
  }

  // Decodes the stretch once more, into the window from `to` on. `total` is all threads' length.
  __device__ bool place_tokens(const Stretch &stretch, u32 to, u32 total) {
    const u32 stretch_end = to + stretch.decoded_len;
    BitReader reader(input, stretch.start);
    Token token = {};
    return append(total, [&](u32 window_end) {
      while (to < smaller(stretch_end, window_end)) {
        if (token.length == 0) {
          token = shared.codes.read(input, reader);
          if (token.cell >= MATCH + to) {
            reached_too_far = true;
            token.cell = 0;
          }
        }
        const u32 step = smaller(token.length, WARP - to % WARP);
        shared.cells[to - output.flushed] = token.cell;
        to += step;
        token.length -= step;
      }
    });
  }
};
