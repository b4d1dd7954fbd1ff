// Decodes Zstd frames (RFC 8878), one thread block to a frame. It stays within bounds on any input,
// and accepts only what libzstd accepts. `codec/zstd.rs` is the twin.
//
// All threads decode a block's literals, into the far end of the output. Its sequences are then
// read and written out a list at a time.
#ifndef SEQUENCE_THREADS
#define SEQUENCE_THREADS 1024
#endif
#include "zstd_sequences.cuh"

constexpr u32 MAGIC = 0xfd2fb528;
constexpr u32 MAX_BLOCK_LEN = 128 << 10;
constexpr u32 MAX_WINDOW_LOG = 31;
// Building a block's tables is serial work. A frame with far more blocks than any compressor
// writes would keep the device for too long, so it is left to the CPU.
constexpr u32 BASE_BLOCKS = 64;
constexpr u32 DECODED_BYTES_PER_BLOCK = 1024;
constexpr u32 MIN_SPLIT_LITERALS = 6;

struct Shared {
  Sequences sequences;
  Huffman huffman;
  Tables tables;
  ListBits bits;
  // The length of the block's descriptions of its tables.
  u32 tables_len;
  u64 hashes[4];
};

// One thread's view of a frame. All members but `recent`, which only the first thread uses, are
// equal across the thread block.
struct FrameDecoder {
  Shared &shared;
  u8 *to;
  u32 len;
  u32 max_block_len;
  u32 written = 0;
  bool has_huffman = false;
  bool has_tables = false;
  RecentDistances recent = {};

  // Whether the blocks at the start of `input` are well formed and fill the output exactly.
  __device__ bool decode_blocks(Bytes &input) {
    enum : u8 { RAW, REPEATED, COMPRESSED };
    for (u32 left = BASE_BLOCKS + len / DECODED_BYTES_PER_BLOCK; left > 0; --left) {
      const u32 header = u32(input.peek(0, 3));
      const u32 type = header / 2 % 4;
      const u32 size = header / 8;
      if (!input.skip(3) || size > max_block_len || type > COMPRESSED) return false;
      const Bytes block = {input.start, type == REPEATED ? 1 : size};
      if (!input.skip(block.len)) return false;
      if (type == COMPRESSED) {
        if (!decode_block(block)) return false;
      } else {
        if (size > len - written) return false;
        fill(to + written, size, block.start, type == REPEATED);
        written += size;
      }
      __syncthreads();
      if (header % 2 == 1) return written == len;
    }
    return false;
  }

private:
  __device__ static void fill(u8 *out, u32 count, const u8 *from, bool repeats) {
    for (u32 index = threadIdx.x; index < count; index += THREADS)
      out[index] = from[repeats ? 0 : index];
  }

  __device__ bool decode_block(Bytes input) {
    const u32 max_len = smaller(max_block_len, len - written);
    Bytes literals = {};
    if (!read_literals(input, max_len, literals)) return false;
    const u32 first = u32(input.peek(0, 1));
    const u32 count = first < 128    ? first
                      : first == 255 ? 0x7f00 + u32(input.peek(1, 2))
                                     : (first - 128) << 8 | u32(input.peek(1, 1));
    if (!input.skip(first < 128 ? 1 : (first == 255 ? 3 : 2))) return false;
    if (count == 0 && (first != 0 || input.len != 0)) return false;
    if (count > 0 && !read_tables(input)) return false;
    SequenceReader reader = {shared.tables, shared.bits,           shared.sequences.list,
                             input.start,   input.stream_bits(),   written,
                             literals.len,  max_len - literals.len};
    if (count > 0) reader.read_first_states();
    for (u32 done = 0; done <= count; done += LISTED) {
      u32 listed = smaller(count - done, LISTED);
      if (listed > 0 && !reader.read(listed, done + listed == count, recent)) return false;
      // One more sequence has the literals that are left.
      if (listed < LISTED) {
        if (threadIdx.x == 0)
          reader.list[listed] = {reader.written, reader.literals_used, reader.literals_left, 0};
        reader.written += reader.literals_left;
        ++listed;
      }
      shared.sequences.execute(listed, literals.start, to, written, reader.written);
      written = reader.written;
    }
    return true;
  }

  // Has the first thread build the tables, and passes over their descriptions to the bit stream.
  __device__ bool read_tables(Bytes &input) {
    Bytes rest = input;
    const bool is_valid = threadIdx.x != 0 || shared.tables.read(rest, has_tables);
    if (threadIdx.x == 0) shared.tables_len = input.len - rest.len;
    has_tables = true;
    return __syncthreads_or(!is_valid) == 0 && input.skip(shared.tables_len) &&
           input.stream_bits() >= 0;
  }

  // Reads the literals section, of at most `max_len` literals.
  __device__ bool read_literals(Bytes &input, u32 max_len, Bytes &literals) {
    enum : u8 { RAW, REPEATED, COMPRESSED, COMPRESSED_AS_BEFORE };
    const u64 header = input.peek(0, 5);
    const u32 type = header % 4;
    const u32 format = header / 4 % 4;
    const auto field = [header](u32 shift, u32 bits) {
      return u32(header >> shift) & ((1U << bits) - 1);
    };
    // Raw and repeated literals have one size of 5, 12 or 20 bits, and the others two sizes.
    const bool is_plain = type <= REPEATED;
    const u32 shift = is_plain && format % 2 == 0 ? 3 : 4;
    const u32 bits = is_plain ? (shift == 3 ? 5 : 8 + 4 * format) : 6 + 4 * larger(format, 1U);
    const u32 count = field(shift, bits);
    const u32 stored_len = is_plain ? (type == RAW ? count : 1) : field(shift + bits, bits);
    if (count > max_len || !input.skip((shift + (is_plain ? 1 : 2) * bits) / 8)) return false;
    Bytes stored = {input.start, stored_len};
    if (!input.skip(stored_len)) return false;
    u8 *far_end = to + len - count;
    literals = {type == RAW ? stored.start : far_end, count};
    if (type == REPEATED) fill(far_end, count, stored.start, true);
    if (is_plain) return true;
    if (type == COMPRESSED ? !shared.huffman.read(stored) : !has_huffman) return false;
    has_huffman = true;
    const bool is_split = format != 0;
    return count >= (is_split ? MIN_SPLIT_LITERALS : 1) &&
           shared.huffman.decode(stored, is_split, far_end, count);
  }
};

__device__ u64 rotate(u64 value, u32 by) { return value << by | value >> (64 - by); }

// The XXH64 hash of bytes that are aligned to 8. It has four serial accumulators, so four threads
// do the work. Every thread calls it.
__device__ u64 xxh64(const u8 *bytes, u32 len, u64 (&accumulators)[4]) {
  constexpr u64 P1 = 0x9e3779b185ebca87;
  constexpr u64 P2 = 0xc2b2ae3d27d4eb4f;
  constexpr u64 P3 = 0x165667b19e3779f9;
  constexpr u64 P4 = 0x85ebca77c2b2ae63;
  constexpr u64 P5 = 0x27d4eb2f165667c5;
  const auto mix = [](u64 sum, u64 word) { return rotate(sum + word * P2, 31) * P1; };
  if (threadIdx.x < 4) {
    u64 sum =
        (threadIdx.x < 2 ? P2 : 0) + (threadIdx.x == 0 ? P1 : 0) - (threadIdx.x == 3 ? P1 : 0);
#pragma unroll 8
    for (u32 stripe = 0; stripe < len / 32; ++stripe)
      sum = mix(sum, reinterpret_cast<const u64 *>(bytes)[4 * stripe + threadIdx.x]);
    accumulators[threadIdx.x] = sum;
  }
  __syncthreads();
  u64 hash = P5;
  if (len >= 32) {
    hash = rotate(accumulators[0], 1) + rotate(accumulators[1], 7) + rotate(accumulators[2], 12) +
           rotate(accumulators[3], 18);
    for (const u64 sum : accumulators) hash = (hash ^ mix(0, sum)) * P1 + P4;
  }
  hash += len;
  Bytes rest = {bytes + (len - len % 32), len % 32};
  for (; rest.len >= 8; rest.skip(8)) hash = rotate(hash ^ mix(0, rest.peek(0, 8)), 27) * P1 + P4;
  for (; rest.len >= 4; rest.skip(4)) hash = rotate(hash ^ rest.peek(0, 4) * P1, 23) * P2 + P3;
  for (; rest.len >= 1; rest.skip(1)) hash = rotate(hash ^ rest.peek(0, 1) * P5, 11) * P1;
  hash = (hash ^ hash >> 33) * P2;
  hash = (hash ^ hash >> 29) * P3;
  return hash ^ hash >> 32;
}

__device__ bool decode_frame(const StreamJob &job, Shared &shared) {
  // A reserved bit, and the size of a dictionary's number.
  constexpr u32 UNREAD_FLAGS = 0x0b;
  Bytes input = {job.stored, job.stored_len};
  const u32 flags = u32(input.peek(4, 1));
  if (job.decoded_len > MAX_LEN || input.peek(0, 4) != MAGIC || (flags & UNREAD_FLAGS) != 0)
    return false;
  const bool has_window = (flags & 0x20) == 0;
  const bool has_checksum = (flags & 0x04) != 0;
  const u32 size_offset = has_window ? 6 : 5;
  const u32 size_len = flags < 64 && has_window ? 0 : 1 << flags / 64;
  const u64 size = input.peek(size_offset, size_len) + (size_len == 2 ? 256 : 0);
  const u32 window_log = 10 + u32(input.peek(5, 1)) / 8;
  const u64 window = has_window ? (8 + input.peek(5, 1) % 8) << (window_log - 3) : size;
  if ((size_len > 0 && size != job.decoded_len) || (has_window && window_log > MAX_WINDOW_LOG))
    return false;
  FrameDecoder decoder = {shared, job.to, job.decoded_len,
                          u32(smaller<u64>(window, MAX_BLOCK_LEN))};
  if (!input.skip(size_offset + size_len) || !decoder.decode_blocks(input)) return false;
  if (!has_checksum) return input.len == 0;
  return input.len == 4 && reinterpret_cast<u64>(job.to) % 8 == 0 &&
         u32(xxh64(job.to, job.decoded_len, shared.hashes)) == input.peek(0, 4);
}

// `faults` gets 0 for each frame that has exactly its length, and the right checksum if it has one.
KERNEL(THREADS, MIN_BLOCKS) decode_zstd(const StreamJob *jobs, u32 *faults) {
  __shared__ Shared shared;
  const bool is_valid = decode_frame(jobs[blockIdx.x], shared);
  if (threadIdx.x == 0) faults[blockIdx.x] = !is_valid;
}
