// Combines a mosaic's members, one thread to a pixel. `merge.rs` is the twin.
#include "picture.cuh"

struct MergeMember {
  DevicePicture picture;
  u32 left;
  u32 top;
};

struct MergeJob {
  DevicePicture out;
  const MergeMember *members;
  u32 count;
  u32 selection;
};

enum Selection : u32 {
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

// Calls `visit` with each member that shows data at a pixel, and the member's own index for it.
template <typename Visit>
__device__ void for_each_member(const MergeJob &job, u32 pixel, Visit visit) {
  const u32 column = pixel % job.out.width;
  const u32 row = pixel / job.out.width;
  for (u32 index = 0; index < job.count; ++index) {
    const MergeMember &member = job.members[index];
    const DevicePicture &picture = member.picture;
    const u32 x = column - member.left;
    const u32 y = row - member.top;
    if (x < picture.width && y < picture.height && picture.alpha[y * picture.width + x] > 0) {
      visit(picture, y * picture.width + x);
    }
  }
}

template <typename Visit>
__device__ void for_each_value(const MergeJob &job, u32 pixel, u32 band, Visit visit) {
  for_each_member(job, pixel, [&](const DevicePicture &picture, u32 own) {
    const double value = load(picture, own, band);
    if (value == value) visit(value);
  });
}

__device__ void choose_pixel(const MergeJob &job, u32 pixel) {
  const DevicePicture *winner = nullptr;
  u32 place = 0;
  double best = 0.0;
  for_each_member(job, pixel, [&](const DevicePicture &picture, u32 own) {
    const double last = job.selection == FIRST ? 0.0 : load(picture, own, picture.bands - 1);
    const double score = job.selection == LAST_BAND_LOW ? -last : last;
    if (winner != nullptr && !(score > best || (best != best && score == score))) return;
    winner = &picture;
    place = own;
    best = score;
  });
  for (u32 band = 0; band < job.out.bands; ++band) {
    store(job.out, pixel, band, winner != nullptr ? load(*winner, place, band) : not_a_number());
  }
  job.out.alpha[pixel] = winner != nullptr ? winner->alpha[place] : 0;
}

constexpr u64 SIGN = 1ULL << 63;

// The value of a rank, found bit by bit on keys that sort as the numbers do, so it needs no memory.
__device__ double ranked(const MergeJob &job, u32 pixel, u32 band, u32 rank) {
  u64 found = 0;
  for (u64 bit = SIGN; bit != 0; bit >>= 1) {
    u32 below = 0;
    for_each_value(job, pixel, band, [&](double value) {
      const u64 bits = u64(__double_as_longlong(value));
      below += ((bits & SIGN) != 0 ? ~bits : bits | SIGN) < (found | bit) ? 1 : 0;
    });
    if (below <= rank) found |= bit;
  }
  return from_low_bytes<double>((found & SIGN) != 0 ? found & ~SIGN : ~found);
}

__device__ double reduce_band(const MergeJob &job, u32 pixel, u32 band) {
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
  case MEDIAN:
    return ranked(job, pixel, band, (count - 1) / 2) * 0.5 +
           ranked(job, pixel, band, count / 2) * 0.5;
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
    for_each_member(job, pixel, [&](const DevicePicture &picture, u32 own) {
      alpha = larger(alpha, picture.alpha[own]);
    });
    job.out.alpha[pixel] = alpha;
    for (u32 band = 0; band < job.out.bands; ++band)
      store(job.out, pixel, band, reduce_band(job, pixel, band));
  }
}
