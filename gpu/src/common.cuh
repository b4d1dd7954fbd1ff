// Types and CUDA warp helpers for every kernel.
#pragma once

using u8 = unsigned char;
using i8 = signed char;
using u16 = unsigned short;
using i16 = short;
using u32 = unsigned int;
using i32 = int;
using u64 = unsigned long long;
using i64 = long long;

#ifdef __CUDACC_RTC__
#define FIELD_OFFSET(type, field) __INTADDR__(&((type *)0)->field)
#else
#define FIELD_OFFSET(type, field) __builtin_offsetof(type, field)
#endif
#define CHECK_FIELD(type, field, offset, size)                                                     \
  static_assert(FIELD_OFFSET(type, field) == (offset) && sizeof(type::field) == (size))

// Declares a kernel, given its threads per block and optionally its minimum blocks per
// multiprocessor.
#define KERNEL(...) extern "C" __global__ void __launch_bounds__(__VA_ARGS__)

constexpr u32 WARP = 32;
constexpr u32 ALL_LANES = 0xffffffffU;

__device__ inline u32 lane_id() { return threadIdx.x % WARP; }
__device__ inline u32 warp_id() { return threadIdx.x / WARP; }

template <typename T> __device__ inline T smaller(T a, T b) { return b < a ? b : a; }
template <typename T> __device__ inline T larger(T a, T b) { return a < b ? b : a; }

// The sum of `value` over this lane and those before it.
template <typename T> __device__ inline T warp_scan(T value) {
  for (u32 distance = 1; distance < WARP; distance *= 2) {
    const T before = __shfl_up_sync(ALL_LANES, value, distance);
    if (lane_id() >= distance) value += before;
  }
  return value;
}

template <typename T> __device__ inline T last_lane(T value) {
  return __shfl_sync(ALL_LANES, value, WARP - 1);
}

// The sum of `value` over the threads before this one; `total` gets the whole block's.
// Every thread of the block must call it.
__device__ inline u32 block_offset(u32 value, u32 &total) {
  __shared__ u32 warp_totals[WARP];
  const u32 through = warp_scan(value);
  if (lane_id() == WARP - 1) warp_totals[warp_id()] = through;
  __syncthreads();
  const u32 warp_total = lane_id() < blockDim.x / WARP ? warp_totals[lane_id()] : 0;
  const u32 warps_through = warp_scan(warp_total);
  total = last_lane(warps_through);
  const u32 warps_before = __shfl_sync(ALL_LANES, warps_through - warp_total, warp_id());
  __syncthreads();
  return warps_before + through - value;
}
