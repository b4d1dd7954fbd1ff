// A JPEG's entropy-coded scan, one thread block per image and one thread per 8 by 8 block.
// `jpeg.rs` is the twin. The steps are: DCT, sum each block's bits, OR them into place, and stuff
// bytes.
#pragma once
#include "buffer.cuh"

struct JpegTables {
  float cosines[8][8];
  float reciprocals[2][64];
  u8 zigzag[64];
  u32 codes[2][2][256];
};

constexpr u32 JPEG_THREADS = 256;
constexpr u32 JPEG_END_OF_BLOCK = 0x00;
constexpr u32 SIXTEEN_ZEROS = 0xf0;
constexpr float ROUNDER = 12582912.0F;
// The space for a block's bits. Only worst-case noise needs more.
constexpr u32 WORDS_PER_BLOCK = 16;

struct JpegCoder {
  const DeviceRasterBuffer &image;
  const JpegTables &tables;
  u32 mcu_side;   // of a minimum coded unit (MCU), in pixels
  u32 mcu_blocks; // blocks per MCU
  u32 blocks;     // in all
  // Coefficient `at` of a block is at `at * blocks + block`, so that a CUDA warp reads neighbours.
  i16 *coefficients;
  u32 *words;

  __device__ JpegCoder(const DeviceRasterBuffer &image, const JpegTables &tables, u8 *scratch)
      : image(image), tables(tables), mcu_side(image.bands == 1 ? 8 : 16),
        mcu_blocks(image.bands == 1 ? 1 : 6),
        blocks((image.width + mcu_side - 1) / mcu_side *
               ((image.height + mcu_side - 1) / mcu_side) * mcu_blocks),
        coefficients(reinterpret_cast<i16 *>(scratch)),
        words(reinterpret_cast<u32 *>(coefficients + u64(64) * blocks)) {}

  __device__ u32 component(u32 block) const { return larger(block % mcu_blocks, 3U) - 3; }

  __device__ float level(u32 x, u32 y, u32 band) const {
    const u32 pixel = smaller(y, image.height - 1) * image.width + smaller(x, image.width - 1);
    const u32 over_black =
        (u32(image.values[pixel * image.bands + band]) * image.alpha[pixel] + 127) / 255;
    return float(over_black);
  }

  __device__ float mean(u32 x, u32 y, u32 band) const {
    return (level(x, y, band) + level(x + 1, y, band) + level(x, y + 1, band) +
            level(x + 1, y + 1, band)) *
           0.25F;
  }

  // A component's sample, whose first source pixel is at `x` and `y`.
  __device__ float sample(u32 x, u32 y, u32 component) const {
    if (image.bands == 1) return level(x, y, 0) - 128.0F;
    if (component == 0)
      return level(x, y, 0) * 0.299F + level(x, y, 1) * 0.587F + level(x, y, 2) * 0.114F - 128.0F;
    const float red = mean(x, y, 0);
    const float green = mean(x, y, 1);
    const float blue = mean(x, y, 2);
    return component == 1 ? red * -0.168736F + green * -0.331264F + blue * 0.5F
                          : red * 0.5F + green * -0.418688F + blue * -0.081312F;
  }

  __device__ void transform(u32 block) const {
    const u32 plane = component(block);
    const u32 mcus_across = (image.width + mcu_side - 1) / mcu_side;
    const u32 quarter = plane == 0 ? block % mcu_blocks : 0;
    const u32 left = block / mcu_blocks % mcus_across * mcu_side + quarter % 2 * 8;
    const u32 top = block / mcu_blocks / mcus_across * mcu_side + quarter / 2 * 8;
    const u32 step = plane == 0 ? 1 : 2;
    float sums[64] = {};
    for (u32 y = 0; y < 8; ++y) {
      float across[8] = {};
      for (u32 x = 0; x < 8; ++x) {
        const float value = sample(left + x * step, top + y * step, plane);
#pragma unroll
        for (u32 frequency = 0; frequency < 8; ++frequency)
          across[frequency] += value * tables.cosines[x][frequency];
      }
#pragma unroll
      for (u32 at = 0; at < 64; ++at) sums[at] += across[at % 8] * tables.cosines[y][at / 8];
    }
#pragma unroll
    for (u32 at = 0; at < 64; ++at) {
      const float rounded = sums[at] * tables.reciprocals[smaller(plane, 1U)][at] + ROUNDER;
      memcpy(&coefficients[u64(at) * blocks + block], &rounded, sizeof(i16));
    }
  }

  // Calls `put` with the bits and length of each of a block's codes.
  template <typename Put> __device__ void emit_codes(u32 block, Put put) const {
    const u32 plane = component(block);
    const auto &codes = tables.codes[smaller(plane, 1U)];
    const auto put_value = [&](const u32 *table, u32 base, i32 value) {
      const u32 size = 32 - __clz(abs(value));
      const u32 code = table[base + size];
      put(code >> 8 << size | (u32(value < 0 ? value - 1 : value) & ((1U << size) - 1)),
          u8(code) + size);
    };
    const u32 back = plane > 0 ? mcu_blocks : block % mcu_blocks > 0 || mcu_blocks == 1 ? 1 : 3;
    put_value(codes[0], 0, coefficients[block] - (block >= back ? coefficients[block - back] : 0));
    u32 zeros = 0;
    for (u32 at = 1; at < 64; ++at) {
      const i32 value = coefficients[u64(tables.zigzag[at]) * blocks + block];
      if (value == 0) {
        ++zeros;
        continue;
      }
      for (; zeros >= 16; zeros -= 16) put_value(codes[1], SIXTEEN_ZEROS, 0);
      put_value(codes[1], zeros * 16, value);
      zeros = 0;
    }
    if (zeros > 0) put_value(codes[1], JPEG_END_OF_BLOCK, 0);
  }

  // ORs bits into `words`, most significant bit first.
  __device__ void put_bits(u32 position, u32 bits, u32 len) const {
    const u64 placed = u64(bits) << (64 - len - position % 32);
    atomicOr(words + position / 32, u32(placed >> 32));
    if (u32(placed) != 0) atomicOr(words + position / 32 + 1, u32(placed));
  }

  // Codes all blocks into `words`. Returns the number of bytes, or 0 if they do not fit.
  __device__ u32 code() const {
    // Luma blocks come first, so that a CUDA warp seldom waits for the slower chroma.
    const u32 luma_blocks = mcu_blocks == 1 ? blocks : blocks / 6 * 4;
    for (u32 index = threadIdx.x; index < blocks; index += JPEG_THREADS) {
      const u32 chroma_block = (index - luma_blocks) / 2 * 6 + 4 + index % 2;
      transform(mcu_blocks == 1       ? index
                : index < luma_blocks ? index / 4 * 6 + index % 4
                                      : chroma_block);
    }
    for (u32 index = threadIdx.x; index < blocks * WORDS_PER_BLOCK; index += JPEG_THREADS)
      words[index] = 0;
    __syncthreads();
    u32 end = 0;
    for (u32 first = 0; first < blocks; first += JPEG_THREADS) {
      const u32 block = first + threadIdx.x;
      u32 bit_count = 0;
      if (block < blocks) emit_codes(block, [&](u32, u32 len) { bit_count += len; });
      u32 total;
      u32 position = end + block_offset(bit_count, total);
      end += total;
      if (end > 32 * WORDS_PER_BLOCK * blocks) return 0;
      if (block >= blocks) continue;
      emit_codes(block, [&](u32 bits, u32 len) {
        put_bits(position, bits, len);
        position += len;
      });
    }
    if (threadIdx.x == 0 && end % 8 != 0) put_bits(end, 0xff >> end % 8, 8 - end % 8);
    __syncthreads();
    return (end + 7) / 8;
  }

  __device__ u8 byte(u32 index) const { return u8(words[index / 4] >> (24 - index % 4 * 8)); }

  // Writes `len` bytes to the space that `claim` returns, stuffing a zero after each 0xff.
  template <typename Claim> __device__ void write_stuffed(u32 len, Claim claim) const {
    const u32 per_thread = (len + JPEG_THREADS - 1) / JPEG_THREADS;
    const u32 start = smaller(len, threadIdx.x * per_thread);
    const u32 end = smaller(len, start + per_thread);
    u32 stuffed_len = end - start;
    for (u32 index = start; index < end; ++index) stuffed_len += byte(index) == 0xff ? 1 : 0;
    u32 total;
    u32 position = block_offset(stuffed_len, total);
    u8 *out = claim(total);
    for (u32 index = start; index < end && out != nullptr; ++index) {
      out[position] = byte(index);
      position += byte(index) == 0xff ? 2 : 1;
    }
  }
};
