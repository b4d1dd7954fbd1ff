// PNG's CRC-32 by a whole thread block. A CRC is linear, so each thread takes a piece, and pieces
// are joined in pairs by multiplying the earlier one by x to the power of the later one's bits.
#pragma once
#include "common.cuh"

constexpr u32 POLYNOMIAL = 0xedb88320U;

__device__ constexpr u32 times_x(u32 value) {
  return value >> 1 ^ ((value & 1) != 0 ? POLYNOMIAL : 0);
}

__device__ constexpr u32 multiply(u32 a, u32 b) {
  u32 product = 0;
  for (u32 bit = 1U << 31; bit != 0; bit >>= 1, b = times_x(b)) product ^= (a & bit) != 0 ? b : 0;
  return product;
}

struct CrcTables {
  u32 bytes[256] = {};
  // Entry n moves a CRC past 2^n bytes.
  u32 skips[32] = {};

  __device__ constexpr CrcTables() {
    for (u32 byte = 0; byte < 256; ++byte) {
      bytes[byte] = byte;
      for (u32 bit = 0; bit < 8; ++bit) bytes[byte] = times_x(bytes[byte]);
    }
    skips[0] = 1U << (31 - 8);
    for (u32 power = 1; power < 32; ++power)
      skips[power] = multiply(skips[power - 1], skips[power - 1]);
  }
};

__device__ constexpr CrcTables CRC_TABLES;

__device__ inline u32 crc_step(u32 crc, u8 byte) {
  return CRC_TABLES.bytes[u8(crc ^ byte)] ^ crc >> 8;
}

// Lane 0 gets the CRC of the CUDA warp's pieces, each 2^power bytes long.
__device__ inline u32 join_pieces(u32 crc, u32 power) {
  for (u32 level = 0; level < 5; ++level) {
    crc = multiply(crc, CRC_TABLES.skips[power + level]) ^
          __shfl_down_sync(ALL_LANES, crc, 1U << level);
  }
  return crc;
}

// Thread 0 gets the CRC of the `len` bytes, at least four, before `end`. `end` is aligned to 16,
// the 15 bytes before the first are readable, and the block has 1,024 threads.
__device__ inline u32 block_crc(const u8 *end, u32 len) {
  __shared__ u32 warp_crcs[WARP];
  u32 power = 4;
  while (len > blockDim.x << power) ++power;
  // Pieces are counted back from the end, because leading zeros do not change a CRC that starts at
  // 0.
  const u32 after = (blockDim.x - 1 - threadIdx.x) << power;
  u32 crc = 0;
  for (u32 back = after + (1U << power); back > after; back -= 16) {
    if (back - 16 >= len) continue;
    const uint4 loaded = *reinterpret_cast<const uint4 *>(end - back);
    const u32 words[] = {loaded.x, loaded.y, loaded.z, loaded.w};
    for (u32 index = 0; index < 16; ++index) {
      const i32 position = i32(len - back + index);
      // Inverting the first four bytes is the same as starting from all ones.
      if (position >= 0)
        crc = crc_step(crc, u8(words[index / 4] >> index % 4 * 8) ^ (position < 4 ? 0xff : 0));
    }
  }
  crc = join_pieces(crc, power);
  if (lane_id() == 0) warp_crcs[warp_id()] = crc;
  __syncthreads();
  return warp_id() == 0 ? ~join_pieces(warp_crcs[lane_id()], power + 5) : 0;
}
