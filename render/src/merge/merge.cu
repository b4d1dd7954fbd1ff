// Combines a mosaic's members, one thread to a pixel. The Rust files beside it are the twins.
#include "buffer.cuh"

struct MergeMember {
  DeviceRasterBuffer image;
  const double (*conversion)[2];
  u32 left;
  u32 top;

  // A sample on the mosaic's scale, or NaN if it is missing.
  __device__ double value(u32 pixel, u32 band) const {
    const double stored = load(image, pixel, band);
    return conversion != nullptr ? stored * conversion[band][0] + conversion[band][1] : stored;
  }
};

struct MergeJob {
  DeviceRasterBuffer out;
  const MergeMember *members;
  u32 count;
  u16 selection;
  u16 percent;
};

enum Selection : u8 {
  FIRST,
  LAST_BAND_LOW,
  LAST_BAND_HIGH,
  HIGHEST,
  LOWEST,
  MEAN,
  MEDIAN,
  STDEV,
  COUNT
};

// Calls `visit` with each member that has data at a pixel, and the pixel's index in that member.
template <typename Visit>
__device__ void for_each_member(const MergeJob &job, u32 pixel, Visit visit) {
  const u32 column = pixel % job.out.width;
  const u32 row = pixel / job.out.width;
  for (u32 index = 0; index < job.count; ++index) {
    const MergeMember &member = job.members[index];
    const DeviceRasterBuffer &image = member.image;
    const u32 x = column - member.left;
    const u32 y = row - member.top;
    if (x < image.width && y < image.height && image.alpha[y * image.width + x] > 0) {
      visit(member, y * image.width + x);
    }
  }
}

template <typename Visit>
__device__ void for_each_value(const MergeJob &job, u32 pixel, u32 band, Visit visit) {
  for_each_member(job, pixel, [&](const MergeMember &member, u32 member_pixel) {
    const double value = member.value(member_pixel, band);
    if (value == value) visit(value);
  });
}

__device__ void choose_pixel(const MergeJob &job, u32 pixel) {
  const MergeMember *winner = nullptr;
  u32 winner_pixel = 0;
  double best = 0.0;
  for_each_member(job, pixel, [&](const MergeMember &member, u32 member_pixel) {
    const double last =
        job.selection == FIRST ? 0.0 : member.value(member_pixel, job.out.bands - 1);
    const double score = job.selection == LAST_BAND_LOW ? -last : last;
    if (winner != nullptr && !(score > best || (best != best && score == score))) return;
    winner = &member;
    winner_pixel = member_pixel;
    best = score;
  });
  for (u32 band = 0; band < job.out.bands; ++band) {
    store(job.out, pixel, band,
          winner != nullptr ? winner->value(winner_pixel, band) : not_a_number());
  }
  job.out.alpha[pixel] = winner != nullptr ? winner->image.alpha[winner_pixel] : 0;
}

constexpr u64 SIGN = 1ULL << 63;
// The values of up to this many files are kept for a percentile. More are read again in each pass.
constexpr u32 MAX_CACHED_VALUES = 32;

// Keys sort as the numbers do, with -0 before 0.
__device__ u64 key_of(double value) {
  const u64 bits = u64(__double_as_longlong(value));
  return (bits & SIGN) != 0 ? ~bits : bits | SIGN;
}

__device__ double value_of(u64 key) {
  return from_low_bytes<double>((key & SIGN) != 0 ? key & ~SIGN : ~key);
}

// How keys fall on the two sides of a pivot: how many do not exceed it, and the nearest on each
// side.
struct Split {
  u32 count = 0;
  u64 below = 0;
  u64 above = ~0ULL;

  template <typename Keys> __device__ Split(Keys for_each_key, u64 pivot) {
    for_each_key([&](u64 key) {
      count += key <= pivot ? 1 : 0;
      below = key <= pivot ? larger(below, key) : below;
      above = key <= pivot ? above : smaller(above, key);
    });
  }
};

// A percentile by bisection, which needs no sorting. Both ends move to keys that occur, so it takes
// about as many passes as `count` has bits, and never more than 64.
template <typename Keys> __device__ double percentile(Keys for_each_key, u32 count, u32 percent) {
  const u32 rank = (count - 1) * percent / 100;
  const u32 fraction = (count - 1) * percent % 100;
  u64 low = Split(for_each_key, 0).above;
  u64 high = Split(for_each_key, ~0ULL).below;
  u64 next = high;
  u32 through_high = count;
  while (low < high) {
    const Split split(for_each_key, low + (high - low) / 2);
    if (split.count > rank) {
      high = split.below;
      next = split.above;
      through_high = split.count;
    } else {
      low = split.above;
    }
  }
  if (fraction == 0) return value_of(high);
  const double weight = fraction * 0.01;
  return value_of(high) * (1.0 - weight) + value_of(through_high > rank + 1 ? high : next) * weight;
}

__device__ double percentile_of_band(const MergeJob &job, u32 pixel, u32 band) {
  u64 keys[MAX_CACHED_VALUES];
  u32 count = 0;
  keys[0] = 0; // never read, but the compiler cannot tell
  for_each_value(job, pixel, band,
                 [&](double value) { keys[count++ % MAX_CACHED_VALUES] = key_of(value); });
  if (count == 0) return not_a_number();
  const auto kept = [&](auto visit) {
    for (u32 index = 0; index < count; ++index) visit(keys[index]);
  };
  const auto read_again = [&](auto visit) {
    for_each_value(job, pixel, band, [&](double value) { visit(key_of(value)); });
  };
  return count <= MAX_CACHED_VALUES ? percentile(kept, count, job.percent)
                                    : percentile(read_again, count, job.percent);
}

__device__ double reduce_band(const MergeJob &job, u32 pixel, u32 band) {
  if (job.selection == MEDIAN) return percentile_of_band(job, pixel, band);
  u32 count = 0;
  double sum = 0.0;
  double highest = 0.0;
  double lowest = 0.0;
  for_each_value(job, pixel, band, [&](double value) {
    highest = count == 0 ? value : larger(highest, value);
    lowest = count == 0 ? value : smaller(lowest, value);
    sum += value;
    ++count;
  });
  if (job.selection == COUNT) return count;
  if (count == 0) return not_a_number();
  const double mean = sum / count;
  double squares = 0.0;
  switch (job.selection) {
  case HIGHEST: return highest;
  case LOWEST: return lowest;
  case STDEV:
    for_each_value(job, pixel, band,
                   [&](double value) { squares += (value - mean) * (value - mean); });
    return sqrt(squares / count);
  default: return mean;
  }
}

KERNEL(256) merge(const MergeJob *jobs) {
  const MergeJob job = jobs[blockIdx.x];
  FOR_EACH_PIXEL (pixel, job.out) {
    if (job.selection <= LAST_BAND_HIGH) {
      choose_pixel(job, pixel);
      continue;
    }
    u8 alpha = 0;
    for_each_member(job, pixel, [&](const MergeMember &member, u32 member_pixel) {
      alpha = larger(alpha, member.image.alpha[member_pixel]);
    });
    job.out.alpha[pixel] = alpha;
    for (u32 band = 0; band < job.out.bands; ++band)
      store(job.out, pixel, band, reduce_band(job, pixel, band));
  }
}
