// Draws labels and icons over an image, from small bitmaps. `stamp.rs` is the twin.
//
// A CUDA warp takes a cell of 32 by 4 pixels, a column to each lane. Lanes share out the search for
// the stamps that touch the cell, and then for each stamp's bitmaps that do.
#include "buffer.cuh"

constexpr u32 THREADS = 256;
constexpr i32 ROWS = 4;

struct Rectangle {
  i32 left, top, right, bottom;

  __device__ bool touches(const Rectangle &other) const {
    return left < other.right && other.left < right && top < other.bottom && other.top < bottom;
  }

  __device__ bool holds(i32 x, i32 y) const {
    return left <= x && x < right && top <= y && y < bottom;
  }
};

struct DevicePiece {
  const u8 *pixels;
  Rectangle bounds;
};

struct DeviceStamp {
  Rectangle bounds;
  u32 first_piece;
  u32 end_piece;
  u32 fill;
  u32 halo;
  u32 is_image;
};

struct StampJob {
  DeviceRasterBuffer from;
  DeviceRasterBuffer out;
  const DeviceStamp *stamps;
  const DevicePiece *pieces;
  u64 count;
};

__device__ inline u32 byte_of(u32 word, u32 index) { return word >> 8 * index & 255; }
__device__ inline u32 times(u32 a, u32 b) { return (a * b + 127) / 255; }

// Calls `visit` with each item from `first` up to `end` that touches the cell. All lanes call it.
template <typename Item, typename Visit>
__device__ inline void for_each_touching(const Item *items, u32 first, u32 end,
                                         const Rectangle &cell, const Visit &visit) {
  for (u32 base = first; base < end; base += WARP) {
    const bool touches = base + lane_id() < end && items[base + lane_id()].bounds.touches(cell);
    for (u32 lanes = __ballot_sync(ALL_LANES, touches); lanes != 0; lanes &= lanes - 1)
      visit(items[base + __ffs(int(lanes)) - 1]);
  }
}

// Merges a bitmap's pixel into a stamp's sample.
__device__ inline u32 gather(u32 sample, const DevicePiece &piece, bool is_image, i32 x, i32 y) {
  const Rectangle &bounds = piece.bounds;
  if (!bounds.holds(x, y)) return sample;
  const u32 index = (y - bounds.top) * (bounds.right - bounds.left) + (x - bounds.left);
  if (is_image) return reinterpret_cast<const u32 *>(piece.pixels)[index];
  const u32 glyph = reinterpret_cast<const u16 *>(piece.pixels)[index];
  return smaller(byte_of(sample, 0) + byte_of(glyph, 0), 255U) |
         larger(byte_of(sample, 1), byte_of(glyph, 1)) << 8;
}

__device__ inline u32 composite(const DeviceStamp &stamp, u32 sample, u32 pixel) {
  const bool is_image = stamp.is_image != 0;
  const u32 fill = is_image ? sample : stamp.fill;
  const u32 filled = times(is_image ? 255 : byte_of(sample, 0), byte_of(fill, 3));
  const u32 around = times(times(byte_of(sample, 1), byte_of(stamp.halo, 3)), 255 - filled);
  const u32 alpha = filled + around;
  if (alpha == 0) return pixel;
  const u32 below = byte_of(pixel, 3) * (255 - alpha);
  const u32 total = alpha * 255 + below;
  u32 result = (total + 127) / 255 << 24;
  for (u32 channel = 0; channel < 3; ++channel) {
    const u32 added = byte_of(fill, channel) * filled + byte_of(stamp.halo, channel) * around;
    result |= (added * 255 + byte_of(pixel, channel) * below + total / 2) / total << 8 * channel;
  }
  return result;
}

__device__ inline void stamp_cell(const StampJob &job, const Rectangle &cell) {
  const Rectangle image = {0, 0, i32(job.out.width), i32(job.out.height)};
  const i32 x = cell.left + i32(lane_id());
  u32 pixels[ROWS] = {};
#pragma unroll
  for (i32 row = 0; row < ROWS; ++row) {
    if (!image.holds(x, cell.top + row)) continue;
    const u32 index = (cell.top + row) * job.out.width + x;
    pixels[row] = u32(job.from.alpha[index]) << 24;
    for (u32 channel = 0; channel < 3; ++channel) {
      const u32 band = job.from.bands == 3 ? channel : 0;
      pixels[row] |= u32(job.from.values[index * job.from.bands + band]) << 8 * channel;
    }
  }
  for_each_touching(job.stamps, 0, u32(job.count), cell, [&](const DeviceStamp &stamp) {
    u32 samples[ROWS] = {};
    const auto add_piece = [&](const DevicePiece &piece) {
#pragma unroll
      for (i32 row = 0; row < ROWS; ++row)
        samples[row] = gather(samples[row], piece, stamp.is_image != 0, x, cell.top + row);
    };
    for_each_touching(job.pieces, stamp.first_piece, stamp.end_piece, cell, add_piece);
#pragma unroll
    for (i32 row = 0; row < ROWS; ++row) {
      if (stamp.bounds.holds(x, cell.top + row))
        pixels[row] = composite(stamp, samples[row], pixels[row]);
    }
  });
#pragma unroll
  for (i32 row = 0; row < ROWS; ++row) {
    if (!image.holds(x, cell.top + row)) continue;
    const u32 index = (cell.top + row) * job.out.width + x;
    job.out.alpha[index] = u8(byte_of(pixels[row], 3));
    for (u32 channel = 0; channel < 3; ++channel)
      job.out.values[3 * index + channel] = u8(byte_of(pixels[row], channel));
  }
}

KERNEL(THREADS) stamp(const StampJob *__restrict__ jobs) {
  const StampJob &job = jobs[blockIdx.x];
  const u32 across = (job.out.width + WARP - 1) / WARP;
  const u32 cells = across * ((job.out.height + ROWS - 1) / ROWS);
  const u32 warps = THREADS / WARP;
  for (u32 cell = blockIdx.y * warps + warp_id(); cell < cells; cell += gridDim.y * warps) {
    const i32 left = i32(cell % across * WARP);
    const i32 top = i32(cell / across * ROWS);
    stamp_cell(job, {left, top, left + i32(WARP), top + ROWS});
  }
}
