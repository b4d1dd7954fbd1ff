// LZW as TIFF writes it, one thread block to a stream. The kernel stays within bounds on any input.
//
// Between two clear codes, a code's width depends only on its position, so all are read at once.
// Code 258 + k stands for the output of the k-th code plus the first byte of the next one's.
// Following those links gives each code's length and first byte, a scan gives its offset, and each
// thread then writes its codes' bytes from last to first.
#include "common.cuh"

struct StreamJob {
  const u8 *stored;
  u8 *to;
  u32 stored_len;
  u32 decoded_len;
};

constexpr u32 THREADS = 1024;
constexpr u32 PER_THREAD = 4;
constexpr u32 SEGMENT = THREADS * PER_THREAD;
constexpr u32 CLEAR = 256;
constexpr u32 END = 257;
constexpr u32 FIRST_ENTRY = 258;
// Endless clear codes would keep the device until it counts as hung, so a stream with far more of
// them than any compressor writes is left to the CPU.
constexpr u32 BASE_SEGMENTS = 1 << 12;
constexpr u32 DECODED_BYTES_PER_SEGMENT = 2048;

// Where a segment's code starts: 9 bits each at first, and one more after 254, 766 and 1,790 codes.
__device__ u32 bit_offset(u32 index) {
  const auto past = [index](u32 count) { return index > count ? index - count : 0; };
  return 9 * index + past(254) + past(766) + past(1790);
}

// The input's end reads as the end code.
__device__ u32 read_code(const StreamJob &job, u64 segment_start, u32 index) {
  const u64 start = segment_start + bit_offset(index);
  const u32 width = bit_offset(index + 1) - bit_offset(index);
  if (start + width > u64(job.stored_len) * 8) return END;
  u32 window = 0;
  for (u32 byte = start / 8; byte < start / 8 + 3; ++byte) {
    window = window << 8 | (byte < job.stored_len ? job.stored[byte] : 0);
  }
  return window >> (24 - start % 8 - width) & ((1U << width) - 1);
}

struct Segment {
  u16 codes[SEGMENT];
  // An earlier code that this one's output starts with; itself for a literal.
  u16 links[SEGMENT];
  // How much longer this code's output is than its link's.
  u16 gains[SEGMENT];
  // The index of the first code that is a clear, an end, or invalid.
  u32 count;
};

__device__ void read_segment(const StreamJob &job, u64 start, Segment &segment) {
  if (threadIdx.x == 0) segment.count = SEGMENT - 1;
  __syncthreads();
  for (u32 index = threadIdx.x; index < SEGMENT; index += THREADS) {
    const u32 code = read_code(job, start, index);
    const bool is_entry = code >= FIRST_ENTRY && code - FIRST_ENTRY < index;
    segment.codes[index] = code;
    segment.links[index] = is_entry ? code - FIRST_ENTRY : index;
    segment.gains[index] = is_entry ? 1 : 0;
    if (code >= CLEAR && !is_entry) atomicMin(&segment.count, index);
  }
  __syncthreads();
}

// Doubles every link's reach until it ends at a literal. Links point backwards, so 12 rounds
// suffice.
__device__ void follow_links(Segment &segment, u32 count) {
  for (bool moved = true; moved;) {
    u16 links[PER_THREAD];
    u16 gains[PER_THREAD];
    bool moving = false;
    for (u32 slot = 0; slot < PER_THREAD; ++slot) {
      const u32 index = slot * THREADS + threadIdx.x;
      const u32 link = index < count ? segment.links[index] : 0;
      links[slot] = segment.links[link];
      gains[slot] = segment.gains[link];
      moving |= links[slot] != link;
    }
    moved = __syncthreads_or(moving) != 0;
    for (u32 slot = 0; slot < PER_THREAD; ++slot) {
      const u32 index = slot * THREADS + threadIdx.x;
      if (index >= count) continue;
      segment.links[index] = links[slot];
      segment.gains[index] += gains[slot];
    }
    __syncthreads();
  }
}

__device__ void write_code(const Segment &segment, u32 index, u8 *start) {
  u32 code = segment.codes[index];
  for (u32 left = segment.gains[index]; left > 0; --left) {
    const u32 prefix = code - FIRST_ENTRY;
    start[left] = u8(segment.codes[segment.links[prefix + 1]]);
    code = segment.codes[prefix];
  }
  start[0] = u8(code);
}

// `faults` gets 0 for each block that decoded to exactly its length.
KERNEL(THREADS) decode_lzw(const StreamJob *jobs, u32 *faults) {
  __shared__ Segment segment;
  const StreamJob job = jobs[blockIdx.x];
  u64 start = 0;
  u32 written = 0;
  // A stream that starts otherwise may be of the old style, which only the CPU reads.
  u32 closing = read_code(job, 0, 0) == CLEAR ? CLEAR : 0;
  const u32 max_segments = BASE_SEGMENTS + job.decoded_len / DECODED_BYTES_PER_SEGMENT;
  for (u32 round = 0; closing == CLEAR && round < max_segments; ++round) {
    read_segment(job, start, segment);
    const u32 count = segment.count;
    closing = segment.codes[count];
    follow_links(segment, count);
    const u32 first = threadIdx.x * PER_THREAD;
    const u32 last = smaller(first + PER_THREAD, count);
    u32 thread_len = 0;
    for (u32 index = first; index < last; ++index) thread_len += segment.gains[index] + 1;
    u32 total;
    u32 offset = written + block_offset(thread_len, total);
    if (total > job.decoded_len - written) {
      closing = 0;
      break;
    }
    for (u32 index = first; index < last; ++index) {
      write_code(segment, index, job.to + offset);
      offset += segment.gains[index] + 1;
    }
    written += total;
    start += bit_offset(count + 1);
  }
  if (threadIdx.x == 0) faults[blockIdx.x] = closing != END || written != job.decoded_len;
}
