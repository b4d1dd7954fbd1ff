// Inflates zlib streams, one thread block to a stream.
#include "inflater.cuh"

__device__ Status inflate_stream(const StreamJob &job, Shared &shared) {
  if (job.stored_len > MAX_STORED_LEN || job.decoded_len > MAX_DECODED_LEN) return Status::TOO_SLOW;
  if (job.stored_len < ZLIB_HEADER + ZLIB_TRAILER) return Status::REFUSED;
  const u32 trailer = job.stored_len - ZLIB_TRAILER;
  const Input input = {reinterpret_cast<const u32 *>(job.stored), job.stored_len / 4 - 1,
                       8 * trailer};
  const u32 method = input.byte(0);
  const u32 flags = input.byte(1);
  const bool has_dictionary = (flags & 0x20) != 0;
  if (method % 16 != 8 || (method << 8 | flags) % 31 != 0 || has_dictionary) return Status::REFUSED;
  Inflater inflater = {shared,
                       input,
                       {shared.cells, job.to, job.decoded_len},
                       i32(BASE_STEPS + job.decoded_len / DECODED_BYTES_PER_STEP)};
  if (!inflater.inflate_blocks())
    return inflater.steps_left < 0 ? Status::TOO_SLOW : Status::REFUSED;
  u32 expected = 0;
  for (u32 index = trailer; index < job.stored_len; ++index)
    expected = expected << 8 | input.byte(index);
  return inflater.output.checksum() == expected ? Status::DECODED : Status::REFUSED;
}

// `statuses` gets 0 for each stream that has exactly its length and the right checksum.
KERNEL(THREADS, INFLATE_BLOCKS) inflate_streams(const StreamJob *jobs, u32 *statuses) {
  __shared__ Shared shared;
  const Status status = inflate_stream(jobs[blockIdx.x], shared);
  if (threadIdx.x == 0) statuses[blockIdx.x] = u32(status);
}
