// Undoes byte order and predictors, one CUDA warp to a row. `codec/predictor.rs` and
// `codec/chain.rs` are the twins.
#include "common.cuh"

struct RestoreJob {
  u8 *from;
  u8 *to;
  u32 row_bytes;
  u32 rows;
  u32 sample_bytes;
  u32 bands;
  u32 predictor;
  u32 big_endian;
};

constexpr u32 NO_PREDICTOR = 1;
constexpr u32 HORIZONTAL = 2;

template <typename T> __device__ T swap_bytes(T value) {
  T swapped = 0;
  for (u32 byte = 0; byte < sizeof(T); ++byte)
    swapped = T(u64(swapped) << 8 | u8(value >> 8 * byte));
  return swapped;
}

// Each lane reads and writes the same samples, so `from` may equal `to`.
template <typename T>
__device__ void restore_row(const u8 *from, u8 *to, const RestoreJob &job, bool swap, bool sum) {
  const u32 pixels = job.row_bytes / sizeof(T) / job.bands;
  for (u32 band = 0; band < job.bands; ++band) {
    u64 carry = 0;
    for (u32 first = 0; first < pixels; first += WARP) {
      const u32 pixel = first + lane_id();
      const u32 index = pixel * job.bands + band;
      T value = pixel < pixels ? reinterpret_cast<const T *>(from)[index] : 0;
      if (swap) value = swap_bytes(value);
      if (sum) {
        value = T(carry + (sizeof(T) == 8 ? warp_scan(u64(value)) : warp_scan(u32(value))));
        carry = last_lane(u64(value));
      }
      if (pixel < pixels) reinterpret_cast<T *>(to)[index] = value;
    }
  }
}

__device__ void restore_float_row(u8 *from, u8 *to, const RestoreJob &job) {
  restore_row<u8>(from, from, job, false, true);
  __syncwarp();
  const u32 samples = job.row_bytes / job.sample_bytes;
  for (u32 index = lane_id(); index < job.row_bytes; index += WARP) {
    const u32 plane = job.sample_bytes - 1 - index % job.sample_bytes;
    to[index] = from[plane * samples + index / job.sample_bytes];
  }
}

// Both ends are aligned to 16 bytes.
__device__ void copy_block(const RestoreJob &job) {
  const u32 len = job.row_bytes * job.rows;
  const u32 thread = blockIdx.y * blockDim.x + threadIdx.x;
  for (u32 index = thread; index < len / 16; index += gridDim.y * blockDim.x) {
    reinterpret_cast<uint4 *>(job.to)[index] = reinterpret_cast<const uint4 *>(job.from)[index];
  }
  if (thread < len % 16) job.to[len - 1 - thread] = job.from[len - 1 - thread];
}

KERNEL(256) restore_rows(const RestoreJob *jobs) {
  const RestoreJob job = jobs[blockIdx.x];
  const bool swap = job.big_endian != 0;
  if (job.predictor == NO_PREDICTOR && !swap) {
    copy_block(job);
    return;
  }
  const bool sum = job.predictor == HORIZONTAL;
  const u32 warps = blockDim.x / WARP;
  for (u32 row = blockIdx.y * warps + warp_id(); row < job.rows; row += gridDim.y * warps) {
    u8 *from = job.from + u64(row) * job.row_bytes;
    u8 *to = job.to + u64(row) * job.row_bytes;
    if (job.predictor > HORIZONTAL) {
      restore_float_row(from, to, job);
    } else if (job.sample_bytes == 1) {
      restore_row<u8>(from, to, job, false, sum);
    } else if (job.sample_bytes == 2) {
      restore_row<u16>(from, to, job, swap, sum);
    } else if (job.sample_bytes == 4) {
      restore_row<u32>(from, to, job, swap, sum);
    } else {
      restore_row<u64>(from, to, job, swap, sum);
    }
  }
}
