// Undoes the shuffles of HDF5 and Blosc. `codec/shuffle.rs` is the twin.
#include "common.cuh"

struct StreamJob {
  const u8 *stored;
  u8 *to;
  u32 stored_len;
  u32 decoded_len;
};

struct ShuffleJob {
  const u8 *from;
  // Aligned to 4 bytes.
  u8 *to;
  u32 len;
  u32 block_bytes;
  u32 element_bytes;
  u32 shuffle;
};

constexpr u32 NONE = 0;
constexpr u32 BITS = 2;

// The byte at `offset` of the output.
__device__ u32 unshuffled(const ShuffleJob &job, u32 offset) {
  const u32 within = offset % job.block_bytes;
  const u8 *block = job.from + (offset - within);
  const u32 count = smaller(job.block_bytes, job.len - (offset - within)) / job.element_bytes;
  const u32 element = within / job.element_bytes;
  // Bytes after the last whole element stay, and bits are shuffled only in whole bytes.
  if (job.shuffle == NONE || element >= count || (job.shuffle == BITS && count % 8 != 0))
    return block[within];
  const u8 *plane = block + within % job.element_bytes * count;
  if (job.shuffle != BITS) return plane[element];
  u32 byte = 0;
  for (u32 bit = 0; bit < 8; ++bit)
    byte |= (plane[bit * (count / 8) + element / 8] >> element % 8 & 1) << bit;
  return byte;
}

// Each thread writes whole words, so that a CUDA warp writes, and reads of each plane, one run.
KERNEL(256) unshuffle(const ShuffleJob *jobs) {
  const ShuffleJob job = jobs[blockIdx.x];
  const u32 thread = blockIdx.y * blockDim.x + threadIdx.x;
  for (u32 index = thread; index < job.len / 4; index += gridDim.y * blockDim.x) {
    u32 word = 0;
#pragma unroll
    for (u32 byte = 0; byte < 4; ++byte) word |= unshuffled(job, 4 * index + byte) << 8 * byte;
    reinterpret_cast<u32 *>(job.to)[index] = word;
  }
  if (thread < job.len % 4) job.to[job.len - 1 - thread] = unshuffled(job, job.len - 1 - thread);
}

// Copies the streams of Blosc frames that are not compressed, which have no alignment.
KERNEL(1024) copy_streams(const StreamJob *jobs, u32 *faults) {
  const StreamJob job = jobs[blockIdx.x];
  const u32 len = smaller(job.stored_len, job.decoded_len);
#pragma unroll 8
  for (u32 index = threadIdx.x; index < len; index += blockDim.x)
    job.to[index] = __ldg(job.stored + index);
  if (threadIdx.x == 0) faults[blockIdx.x] = job.stored_len != job.decoded_len;
}
