// Raster buffers and sample types. `host.rs`, `device.rs` and decode's `sample.rs` are the twins.
#pragma once
#include "common.cuh"

struct Missing {
  u64 low;
  u64 high;
  u64 fill;
};

struct DeviceRasterBuffer {
  u8 *values;
  u8 *alpha;
  Missing missing;
  u32 width;
  u32 height;
  u32 bands;
  u32 sample;
};

enum SampleType : u32 { U8, I8, U16, I16, U32, I32, U64, I64, F32, F64 };

// Calls `work` with a zero of the type.
template <typename Work> __device__ inline auto with_sample_type(u32 sample, Work work) {
  switch (sample) {
  case U8: return work(u8());
  case I8: return work(i8());
  case U16: return work(u16());
  case I16: return work(i16());
  case U32: return work(u32());
  case I32: return work(i32());
  case U64: return work(u64());
  case I64: return work(i64());
  case F32: return work(float());
  default: return work(double());
  }
}

template <typename T> constexpr bool IS_FLOAT = T(0.5) != T(0);

template <typename T> __device__ inline T from_low_bytes(u64 bits) {
  T value;
  memcpy(&value, &bits, sizeof(T));
  return value;
}

__device__ inline double not_a_number() { return from_low_bytes<double>(0x7ff8000000000000ULL); }
template <typename T> __device__ inline bool is_finite(T value) { return value - value == 0; }

template <typename T> __device__ inline bool is_missing(T value, const Missing &missing) {
  return !(value < from_low_bytes<T>(missing.low) || value > from_low_bytes<T>(missing.high));
}

// Integers round half up and saturate; NaN gives 0.
template <typename T> __device__ inline T from_f64(double value) {
  if constexpr (IS_FLOAT<T>) {
    return T(value);
  } else {
    constexpr T highest = T(-1) < T(0) ? T((1ULL << (8 * sizeof(T) - 1)) - 1) : T(-1);
    constexpr T lowest = T(~highest);
    const double rounded = floor(value + 0.5);
    if (rounded != rounded) return 0;
    if (rounded <= double(lowest)) return lowest;
    return rounded >= double(highest) ? highest : T(rounded);
  }
}

__device__ inline u32 sample_bytes(u32 sample) {
  return with_sample_type(sample, [](auto zero) { return u32(sizeof(zero)); });
}

// A sample as a double, or NaN if it is missing.
__device__ inline double load(const DeviceRasterBuffer &buffer, u32 pixel, u32 band) {
  return with_sample_type(buffer.sample, [&](auto zero) {
    using T = decltype(zero);
    const T value = reinterpret_cast<const T *>(buffer.values)[u64(pixel) * buffer.bands + band];
    return is_missing(value, buffer.missing) ? not_a_number() : double(value);
  });
}

// The inverse of `load`.
__device__ inline void store(const DeviceRasterBuffer &buffer, u32 pixel, u32 band, double value) {
  with_sample_type(buffer.sample, [&](auto zero) {
    using T = decltype(zero);
    reinterpret_cast<T *>(buffer.values)[u64(pixel) * buffer.bands + band] =
        value != value ? from_low_bytes<T>(buffer.missing.fill) : from_f64<T>(value);
  });
}

// Per-pixel stages run on a grid of (jobs, slices), each slice taking every so many pixels.
#define FOR_EACH_PIXEL(pixel, buffer)                                                              \
  for (u32 pixel = blockIdx.y * blockDim.x + threadIdx.x;                                          \
       (pixel) < (buffer).width * (buffer).height; (pixel) += gridDim.y * blockDim.x)
