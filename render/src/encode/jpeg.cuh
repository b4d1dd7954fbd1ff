// A JPEG's coded blocks, one thread block to a picture and one thread to 8 by 8 samples. `jpeg.rs`
// is the twin. The steps are: transform, sum each block's bits, OR them into place, and escape.
#pragma once
#include "buffer.cuh"

struct JpegTables {
  float cosines[8][8];
  float reciprocals[2][64];
  u8 order[64];
  u32 codes[2][2][256];
};

constexpr u32 JPEG_THREADS = 256;
constexpr u32 JPEG_END_OF_BLOCK = 0x00;
constexpr u32 SIXTEEN_ZEROS = 0xf0;
constexpr float ROUNDER = 12582912.0F;
// The room for a block's bits. Only noise at its very worst needs more.
constexpr u32 WORDS_PER_BLOCK = 16;

struct JpegCoder {
  const DeviceRasterBuffer &picture;
  const JpegTables &tables;
  u32 side;   // of the square of pixels whose blocks come together
  u32 each;   // blocks in such a square
  u32 blocks; // in all
  // Coefficient `at` of a block is at `at * blocks + block`, so that a warp reads neighbours.
  i16 *coefficients;
  u32 *words;

  __device__ JpegCoder(const DeviceRasterBuffer &picture, const JpegTables &tables, u8 *scratch)
      : picture(picture), tables(tables), side(picture.bands == 1 ? 8 : 16),
        each(picture.bands == 1 ? 1 : 6),
        blocks((picture.width + side - 1) / side * ((picture.height + side - 1) / side) * each),
        coefficients(reinterpret_cast<i16 *>(scratch)),
        words(reinterpret_cast<u32 *>(coefficients + u64(64) * blocks)) {}

  __device__ u32 component(u32 block) const { return larger(block % each, 3U) - 3; }

  __device__ float level(u32 x, u32 y, u32 band) const {
    const u32 pixel =
        smaller(y, picture.height - 1) * picture.width + smaller(x, picture.width - 1);
    const u32 over_black =
        (u32(picture.values[pixel * picture.bands + band]) * picture.alpha[pixel] + 127) / 255;
    return float(over_black);
  }

  __device__ float mean(u32 x, u32 y, u32 band) const {
    return (level(x, y, band) + level(x + 1, y, band) + level(x, y + 1, band) +
            level(x + 1, y + 1, band)) *
           0.25F;
  }

  // `x` and `y` are those of the first pixel that it is made from.
  __device__ float sample(u32 x, u32 y, u32 component) const {
    if (picture.bands == 1) return level(x, y, 0) - 128.0F;
    if (component == 0)
      return level(x, y, 0) * 0.299F + level(x, y, 1) * 0.587F + level(x, y, 2) * 0.114F - 128.0F;
    const float red = mean(x, y, 0);
    const float green = mean(x, y, 1);
    const float blue = mean(x, y, 2);
    return component == 1 ? red * -0.168736F + green * -0.331264F + blue * 0.5F
                          : red * 0.5F + green * -0.418688F + blue * -0.081312F;
  }

  __device__ void transform(u32 block) const {
    const u32 own = component(block);
    const u32 squares_across = (picture.width + side - 1) / side;
    const u32 quarter = own == 0 ? block % each : 0;
    const u32 left = block / each % squares_across * side + quarter % 2 * 8;
    const u32 top = block / each / squares_across * side + quarter / 2 * 8;
    const u32 step = own == 0 ? 1 : 2;
    float sums[64] = {};
    for (u32 y = 0; y < 8; ++y) {
      float across[8] = {};
      for (u32 x = 0; x < 8; ++x) {
        const float value = sample(left + x * step, top + y * step, own);
#pragma unroll
        for (u32 wave = 0; wave < 8; ++wave) across[wave] += value * tables.cosines[x][wave];
      }
#pragma unroll
      for (u32 at = 0; at < 64; ++at) sums[at] += across[at % 8] * tables.cosines[y][at / 8];
    }
#pragma unroll
    for (u32 at = 0; at < 64; ++at) {
      const float rounded = sums[at] * tables.reciprocals[smaller(own, 1U)][at] + ROUNDER;
      memcpy(&coefficients[u64(at) * blocks + block], &rounded, sizeof(i16));
    }
  }

  // Gives `put` each of a block's codes, as bits and their number.
  template <typename Put> __device__ void spell(u32 block, Put put) const {
    const u32 own = component(block);
    const auto &codes = tables.codes[smaller(own, 1U)];
    const auto put_value = [&](const u32 *table, u32 base, i32 value) {
      const u32 size = 32 - __clz(abs(value));
      const u32 code = table[base + size];
      put(code >> 8 << size | (u32(value < 0 ? value - 1 : value) & ((1U << size) - 1)),
          u8(code) + size);
    };
    const u32 back = own > 0 ? each : block % each > 0 || each == 1 ? 1 : 3;
    put_value(codes[0], 0, coefficients[block] - (block >= back ? coefficients[block - back] : 0));
    u32 zeros = 0;
    for (u32 at = 1; at < 64; ++at) {
      const i32 value = coefficients[u64(tables.order[at]) * blocks + block];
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

  // A word's first bit is its highest.
  __device__ void put_bits(u32 position, u32 bits, u32 len) const {
    const u64 placed = u64(bits) << (64 - len - position % 32);
    atomicOr(words + position / 32, u32(placed >> 32));
    if (u32(placed) != 0) atomicOr(words + position / 32 + 1, u32(placed));
  }

  // Returns the number of bytes that it leaves in `words`, or 0 if they do not fit.
  __device__ u32 code() const {
    // Brightness comes first, so that a warp seldom waits for the dearer colour.
    const u32 bright = each == 1 ? blocks : blocks / 6 * 4;
    for (u32 index = threadIdx.x; index < blocks; index += JPEG_THREADS) {
      const u32 coloured = (index - bright) / 2 * 6 + 4 + index % 2;
      transform(each == 1 ? index : index < bright ? index / 4 * 6 + index % 4 : coloured);
    }
    for (u32 index = threadIdx.x; index < blocks * WORDS_PER_BLOCK; index += JPEG_THREADS)
      words[index] = 0;
    __syncthreads();
    u32 end = 0;
    for (u32 first = 0; first < blocks; first += JPEG_THREADS) {
      const u32 block = first + threadIdx.x;
      u32 own = 0;
      if (block < blocks) spell(block, [&](u32, u32 len) { own += len; });
      u32 total;
      u32 position = end + block_offset(own, total);
      end += total;
      if (end > 32 * WORDS_PER_BLOCK * blocks) return 0;
      if (block >= blocks) continue;
      spell(block, [&](u32 bits, u32 len) {
        put_bits(position, bits, len);
        position += len;
      });
    }
    if (threadIdx.x == 0 && end % 8 != 0) put_bits(end, 0xff >> end % 8, 8 - end % 8);
    __syncthreads();
    return (end + 7) / 8;
  }

  __device__ u8 byte(u32 index) const { return u8(words[index / 4] >> (24 - index % 4 * 8)); }

  // Writes `len` bytes to what `claim` gives, with a zero after each full one.
  template <typename Claim> __device__ void write_escaped(u32 len, Claim claim) const {
    const u32 share = (len + JPEG_THREADS - 1) / JPEG_THREADS;
    const u32 start = smaller(len, threadIdx.x * share);
    const u32 end = smaller(len, start + share);
    u32 own = end - start;
    for (u32 index = start; index < end; ++index) own += byte(index) == 0xff ? 1 : 0;
    u32 total;
    u32 place = block_offset(own, total);
    u8 *out = claim(total);
    for (u32 index = start; index < end && out != nullptr; ++index) {
      out[place] = byte(index);
      place += byte(index) == 0xff ? 2 : 1;
    }
  }
};
