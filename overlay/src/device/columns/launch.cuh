// How the kernels of `columns.cu` share out their items.
#pragma once
#include "common.cuh"

constexpr u32 THREADS = 256;

__device__ inline u32 thread_index() { return blockIdx.x * THREADS + threadIdx.x; }

// A grid-stride loop.
#define FOR_EACH(index, count)                                                                     \
  for (u64 index = thread_index(), index##_end = (count); (index) < index##_end;                   \
       (index) += u64(gridDim.x) * THREADS)
