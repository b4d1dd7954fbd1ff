// Encodes images as PNG files, COG blocks and JPEG scans, one thread block to each. `png.rs` and
// `cog.rs` are the twins.
#include "buffer.cuh"
#include "crc.cuh"
#include "deflate.cuh"
#include "jpeg.cuh"

struct EncodeJob {
  DeviceRasterBuffer image;
  u8 *stream;
  u32 kind;
  u32 left;
  u32 top;
  u32 side;
  u32 predictor;
  u32 limit;
};

struct Claim {
  u32 offset;
  u32 len;
};

enum Kind : u32 { PNG, COG_VALUES, COG_MASK, RAW_VALUES, RAW_ALPHA, JPEG };
enum Predictor : u32 { NO_PREDICTOR = 1, HORIZONTAL, FLOATING_POINT };

// The signature, IHDR, and IDAT's length and name; then IDAT's CRC, and IEND.
constexpr u32 PNG_PREFIX = 8 + 25 + 8;
constexpr u32 PNG_SUFFIX = 4 + 12;

__device__ u8 paeth(i32 left, i32 up, i32 corner) {
  const i32 to_left = abs(up - corner);
  const i32 to_up = abs(left - corner);
  const i32 to_corner = abs(left + up - 2 * corner);
  if (to_left <= to_up && to_left <= to_corner) return u8(left);
  return u8(to_up <= to_corner ? up : corner);
}

template <u32 BANDS, u32 CHANNELS>
__device__ void filter_rows(const DeviceRasterBuffer &image, u8 *stream) {
  const u32 row_len = image.width * CHANNELS;
  for (u32 y = warp_id(); y < image.height; y += WARPS) {
    u8 *row = stream + u64(y) * (1 + row_len);
    if (lane_id() == 0) row[0] = 4;
    for (u32 index = lane_id(); index < row_len; index += WARP) {
      const u32 x = index / CHANNELS;
      const u32 channel = index % CHANNELS;
      const auto level = [&](u32 pixel) -> u8 {
        const u8 alpha = CHANNELS > BANDS ? image.alpha[pixel] : 255;
        return channel == BANDS || alpha == 0 ? alpha : image.values[pixel * BANDS + channel];
      };
      const u32 pixel = y * image.width + x;
      const u8 left = x > 0 ? level(pixel - 1) : 0;
      const u8 up = y > 0 ? level(pixel - image.width) : 0;
      const u8 corner = x > 0 && y > 0 ? level(pixel - image.width - 1) : 0;
      row[1 + index] = level(pixel) - paeth(left, up, corner);
    }
  }
}

// Returns the number of channels: alpha is dropped where it is all opaque.
__device__ u32 filter_png(const DeviceRasterBuffer &image, u8 *stream) {
  const u32 pixels = image.width * image.height;
  bool clear = threadIdx.x < pixels % 4 && image.alpha[pixels - 1 - threadIdx.x] != 255;
  for (u32 index = threadIdx.x; index < pixels / 4; index += THREADS) {
    clear |= reinterpret_cast<const u32 *>(image.alpha)[index] != 0xffffffffU;
  }
  const u32 channels = image.bands + (__syncthreads_or(clear) != 0 ? 1 : 0);
  switch (channels) {
  case 1: filter_rows<1, 1>(image, stream); break;
  case 2: filter_rows<1, 2>(image, stream); break;
  case 3: filter_rows<3, 3>(image, stream); break;
  default: filter_rows<3, 4>(image, stream);
  }
  return channels;
}

// `T` is the unsigned integer of the samples' size.
template <typename T> __device__ u32 predict_block(const EncodeJob &job) {
  const DeviceRasterBuffer &image = job.image;
  const u32 bands = image.bands;
  const u32 samples = job.side * bands;
  const u32 present = smaller(job.side, image.width - job.left) * bands;
  for (u32 y = warp_id(); y < job.side; y += WARPS) {
    const T *from = reinterpret_cast<const T *>(image.values) +
                    (u64(job.top + y) * image.width + job.left) * bands;
    const auto sample = [&](u32 index) {
      return job.top + y < image.height && index < present ? from[index] : T(0);
    };
    u8 *row = job.stream + u64(y) * samples * sizeof(T);
    if (job.predictor == FLOATING_POINT) {
      const auto byte = [&](u32 index) {
        return u8(sample(index % samples) >> 8 * (sizeof(T) - 1 - index / samples));
      };
      for (u32 index = lane_id(); index < samples * sizeof(T); index += WARP) {
        row[index] = byte(index) - (index >= bands ? byte(index - bands) : 0);
      }
      continue;
    }
    for (u32 index = lane_id(); index < samples; index += WARP) {
      const bool differenced = job.predictor == HORIZONTAL && index >= bands;
      reinterpret_cast<T *>(row)[index] =
          sample(index) - (differenced ? sample(index - bands) : T(0));
    }
  }
  return job.side * samples * sizeof(T);
}

__device__ u32 predict_values(const EncodeJob &job) {
  switch (sample_bytes(job.image.sample)) {
  case 1: return predict_block<u8>(job);
  case 2: return predict_block<u16>(job);
  case 4: return predict_block<u32>(job);
  default: return predict_block<u64>(job);
  }
}

__device__ u32 pack_mask(const EncodeJob &job) {
  const DeviceRasterBuffer &image = job.image;
  const u32 len = job.side * job.side / 8;
  for (u32 index = threadIdx.x; index < len; index += THREADS) {
    const u32 first = job.left + 8 * index % job.side;
    const u32 y = job.top + 8 * index / job.side;
    u32 bits = 0;
    for (u32 x = first; x < first + 8; ++x) {
      bits = bits << 1 |
             (x < image.width && y < image.height && image.alpha[y * image.width + x] > 0 ? 1 : 0);
    }
    job.stream[index] = u8(bits);
  }
  return len;
}

// Where the batch's outputs go.
struct Outputs {
  Claim *claims;
  u8 *bytes;
  u32 *cursor;

  // Claims zeroed space, aligned to 16, for `len` bytes after `lead` unused ones. Returns null past
  // the limit.
  __device__ u8 *claim(u32 lead, u32 len, u32 limit) const {
    __shared__ u32 start;
    const u32 size = (lead + len + 15) / 16 * 16;
    if (threadIdx.x == 0) {
      start = size <= limit ? atomicAdd(cursor, size) : 0;
      claims[blockIdx.x] = size <= limit ? Claim{start + lead, len} : Claim{0, 0};
    }
    __syncthreads();
    if (size > limit) return nullptr;
    for (u32 index = threadIdx.x; index < size / 16; index += blockDim.x) {
      reinterpret_cast<uint4 *>(bytes + start)[index] = uint4{0, 0, 0, 0};
    }
    __syncthreads();
    return bytes + start;
  }
};

__device__ void put_words(u8 *to, const u32 *words, u32 count) {
  for (u32 index = 0; index < 4 * count; ++index)
    to[index] = u8(words[index / 4] >> (24 - index % 4 * 8));
}

constexpr u32 IHDR = 0x49484452;
constexpr u32 IDAT = 0x49444154;
constexpr u32 IEND = 0x49454e44;
constexpr u32 IEND_CRC = 0xae426082;

__device__ void frame_png(u8 *file, const DeviceRasterBuffer &image, u32 channels, u32 data_len) {
  if (threadIdx.x == 0) {
    const u32 colour_type = (channels >= 3 ? 2 : 0) + (channels % 2 == 0 ? 4 : 0);
    const u32 head[] = {
        0x89504e47, 0x0d0a1a0a, 13, IHDR, image.width, image.height, 8U << 24 | colour_type << 16};
    put_words(file, head, 7);
    u32 crc = ~0U;
    for (u32 index = 12; index < 29; ++index) crc = crc_step(crc, file[index]);
    const u32 middle[] = {~crc, data_len, IDAT};
    put_words(file + 29, middle, 3);
  }
  __syncthreads();
  u8 *end = file + PNG_PREFIX + data_len;
  const u32 tail[] = {block_crc(end, 4 + data_len), 0, IEND, IEND_CRC};
  if (threadIdx.x == 0) put_words(end, tail, 4);
}

__device__ void copy_out(const EncodeJob &job, const Outputs &outputs) {
  const DeviceRasterBuffer &image = job.image;
  const u8 *from = job.kind == RAW_ALPHA ? image.alpha : image.values;
  const u32 len = image.width * image.height *
                  (job.kind == RAW_ALPHA ? 1 : image.bands * sample_bytes(image.sample));
  u8 *to = outputs.claim(0, len, job.limit);
  if (to == nullptr) return;
  for (u32 index = threadIdx.x; index < len / 16; index += THREADS) {
    reinterpret_cast<uint4 *>(to)[index] = reinterpret_cast<const uint4 *>(from)[index];
  }
  if (threadIdx.x < len % 16) to[len - 1 - threadIdx.x] = from[len - 1 - threadIdx.x];
}

KERNEL(THREADS) encode(const EncodeJob *jobs, Claim *claims, u8 *bytes, u32 *cursor) {
  __shared__ Deflater deflater;
  const EncodeJob job = jobs[blockIdx.x];
  const Outputs outputs = {claims, bytes, cursor};
  if (job.kind == JPEG) return;
  if (job.kind >= RAW_VALUES) {
    copy_out(job, outputs);
    return;
  }
  const bool is_png = job.kind == PNG;
  const u32 channels = is_png ? filter_png(job.image, job.stream) : 0;
  Stream stream = {job.stream, job.image.height * (1 + job.image.width * channels)};
  if (!is_png) stream.len = job.kind == COG_MASK ? pack_mask(job) : predict_values(job);
  __syncthreads();
  const StreamLayout layout = build_code(stream, deflater);
  const u32 prefix = is_png ? PNG_PREFIX : 0;
  // The data ends on a multiple of 16, so that the CRC can read it in wide loads.
  const u32 lead = (16 - (prefix + layout.len) % 16) % 16;
  u8 *space = outputs.claim(lead, prefix + layout.len + (is_png ? PNG_SUFFIX : 0), job.limit);
  if (space == nullptr) return;
  write_stream(stream, deflater, layout, reinterpret_cast<u32 *>(space), lead + prefix);
  if (is_png) frame_png(space + lead, job.image, channels, layout.len);
}

// JPEG has a separate kernel, since it needs more registers than the others can spare.
KERNEL(JPEG_THREADS)
encode_jpeg(const EncodeJob *jobs, Claim *claims, u8 *bytes, u32 *cursor, const u32 *table_words) {
  __shared__ JpegTables tables;
  const EncodeJob job = jobs[blockIdx.x];
  if (job.kind != JPEG) return;
  for (u32 index = threadIdx.x; index < sizeof tables / 4; index += JPEG_THREADS)
    memcpy(reinterpret_cast<u32 *>(&tables) + index, table_words + index, 4);
  __syncthreads();
  const JpegCoder coder(job.image, tables, job.stream);
  const Outputs outputs = {claims, bytes, cursor};
  coder.write_stuffed(coder.code(), [&](u32 len) { return outputs.claim(0, len, job.limit); });
}
