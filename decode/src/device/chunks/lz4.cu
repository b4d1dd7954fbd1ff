// Decodes LZ4 blocks, one thread block to a stream. It stays within bounds on any input.
// `codec/lz4.rs` is the twin.
//
// Where a sequence ends depends only on where it starts. So one is read at every byte of a span of
// the input, and pointer jumping marks those that the true first one leads to. A scan of their
// lengths then places them in the output.
#ifndef SEQUENCE_THREADS
#define SEQUENCE_THREADS 256
#endif
#include "sequences.cuh"

// A sequence takes at least three bytes, but for the last.
constexpr u32 PER_THREAD = 3 * (MAX_SEQUENCES - 1) / THREADS;
constexpr u32 SPAN = PER_THREAD * THREADS;
constexpr u32 MIN_MATCH = 4;
constexpr u32 LONG_LENGTH = 15;
// Reading a run of 255s from each of its bytes would take quadratic time. So a sequence with a
// longer length than this waits to be the first of a span.
constexpr u32 MAX_GUESSED_LEN = 4096;

enum class Kind : u8 { NORMAL, LAST, TOO_LONG, INVALID };

struct Token {
  Kind kind;
  u32 literals;
  u32 literal_len;
  u32 match_len;
  u32 distance;
  // The offset of the next sequence.
  u32 end;
};

struct Shared {
  Sequences sequences;
  // The position in the span that each leads to; `SPAN` if there is none.
  u16 jumps[SPAN];
  bool is_reached[SPAN];
  // Where the next span starts, and whether the stream ended before it.
  u32 next_start;
  bool has_ended;
};

// Adds the bytes that continue a length.
__device__ Kind extend(const StreamJob &job, u32 max_len, u32 &at, u32 &len) {
  for (bool continues = len == LONG_LENGTH; continues;) {
    if (at == job.stored_len) return Kind::INVALID;
    const u32 more = job.stored[at++];
    len += more;
    continues = more == 255;
    if (len > max_len) return Kind::TOO_LONG;
  }
  return Kind::NORMAL;
}

// The sequence that would start at `position` in the span.
__device__ Token read_token(const StreamJob &job, u32 span_start, u32 position) {
  const u32 max_len = position == 0 ? job.decoded_len : MAX_GUESSED_LEN;
  u32 at = span_start + position;
  if (at >= job.stored_len) return {Kind::INVALID, 0, 0, 0, 0, 0};
  const u32 lengths = job.stored[at++];
  Token token = {Kind::NORMAL, 0, lengths / 16, lengths % 16, 0, 0};
  token.kind = extend(job, max_len, at, token.literal_len);
  if (token.kind != Kind::NORMAL) return token;
  token.literals = at;
  at += token.literal_len;
  if (at == job.stored_len) return {Kind::LAST, token.literals, token.literal_len, 0, 0, at};
  if (at + 2 > job.stored_len) return {Kind::INVALID, 0, 0, 0, 0, 0};
  token.distance = job.stored[at] | job.stored[at + 1] << 8;
  at += 2;
  token.kind = extend(job, max_len, at, token.match_len);
  token.match_len += MIN_MATCH;
  token.end = at;
  return token;
}

// Marks the positions at which the span's sequences start. After k rounds the first 2^k are marked,
// and each jump passes over as many.
__device__ void mark_sequences(const StreamJob &job, u32 start, Shared &shared) {
  for (u32 position = threadIdx.x; position < SPAN; position += THREADS) {
    const Token token = read_token(job, start, position);
    shared.jumps[position] = token.kind == Kind::NORMAL ? smaller(token.end - start, SPAN) : SPAN;
    shared.is_reached[position] = position == 0;
  }
  __syncthreads();
  while (shared.jumps[0] != SPAN) {
    u32 marks[PER_THREAD];
    u32 jumps[PER_THREAD];
#pragma unroll
    for (u32 slot = 0; slot < PER_THREAD; ++slot) {
      const u32 position = slot * THREADS + threadIdx.x;
      const u32 target = shared.jumps[position];
      marks[slot] = shared.is_reached[position] ? target : SPAN;
      jumps[slot] = target < SPAN ? shared.jumps[target] : SPAN;
    }
    __syncthreads();
#pragma unroll
    for (u32 slot = 0; slot < PER_THREAD; ++slot) {
      if (marks[slot] < SPAN) shared.is_reached[marks[slot]] = true;
      shared.jumps[slot * THREADS + threadIdx.x] = jumps[slot];
    }
    __syncthreads();
  }
}

// Decodes the sequences that start in one span, if they are valid, and adds to `written`.
__device__ bool decode_span(const StreamJob &job, u32 start, u32 &written, Shared &shared) {
  mark_sequences(job, start, shared);
  const u32 first = threadIdx.x * PER_THREAD;
  u32 count = 0;
  u32 len = 0;
  bool is_invalid = false;
  for (u32 position = first; position < first + PER_THREAD; ++position) {
    if (!shared.is_reached[position]) continue;
    const Token token = read_token(job, start, position);
    const bool is_whole = token.kind == Kind::NORMAL || token.kind == Kind::LAST;
    is_invalid |= token.kind == Kind::INVALID || (!is_whole && position == 0);
    count += is_whole ? 1 : 0;
    len += is_whole ? token.literal_len + token.match_len : 0;
    // Only the span's last sequence gets here.
    if (token.kind != Kind::NORMAL || token.end - start >= SPAN) {
      shared.next_start = is_whole ? token.end : start + position;
      shared.has_ended = token.kind == Kind::LAST;
    }
  }
  u32 total_count;
  u32 total_len;
  u32 index = block_offset(count, total_count);
  u32 offset = written + block_offset(len, total_len);
  for (u32 position = first; count > 0; ++position) {
    if (!shared.is_reached[position]) continue;
    const Token token = read_token(job, start, position);
    shared.sequences.list[index++] = {offset, token.literals, token.literal_len, token.distance};
    offset += token.literal_len;
    is_invalid |= token.match_len > 0 && (token.distance == 0 || token.distance > offset);
    offset += token.match_len;
    --count;
  }
  if (__syncthreads_or(is_invalid) != 0 || total_len > job.decoded_len - written) return false;
  shared.sequences.execute(total_count, job.stored, job.to, written, written + total_len);
  written += total_len;
  return true;
}

// `faults` gets 0 for each stream that decoded to exactly its length.
KERNEL(THREADS, MIN_BLOCKS) decode_lz4(const StreamJob *jobs, u32 *faults) {
  __shared__ Shared shared;
  const StreamJob job = jobs[blockIdx.x];
  u32 written = 0;
  bool is_valid = job.stored_len <= MAX_LEN && job.decoded_len <= MAX_LEN;
  // Each pass but the last consumes a span, or ends at or starts with thousands of bytes of output.
  for (u32 start = 0; is_valid; start = shared.next_start) {
    is_valid = decode_span(job, start, written, shared);
    if (shared.has_ended) break;
  }
  if (threadIdx.x == 0) faults[blockIdx.x] = !is_valid || written != job.decoded_len;
}
