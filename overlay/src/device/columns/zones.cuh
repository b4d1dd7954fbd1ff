// Adds points' values to the totals of the zones that hold them. `zones/grid/` and rasterize's
// `grouped.rs` are the twins.
//
// Neighbouring points are mostly in one zone, and atomics on one address run one at a time. So each
// lane of a CUDA warp has its own copy of the totals, as far as memory allows.
#pragma once
#include "exact_sum.cuh"
#include "orient.cuh"

constexpr u32 SIDE_BITS = 4;
constexpr u32 POSITION_BITS = 40;
enum CellKind : u32 { NO_ZONE, ZONE, GRID, LIST };
// A point in a cell with a longer list of edges would hold up the device.
constexpr u32 MAX_LIST_WORDS = 1 << 16;

// A zone's words are these, and then limbs that can hold any double. All start as zero, so the
// extremes are maxima of unsigned keys, and the least value's key is inverted.
enum Word : u32 { COUNT, MIN, MAX, LIMBS };
constexpr u32 LIMB_COUNT = 67;
// The limb whose unit is one.
constexpr u32 UNIT_LIMB = 34;
constexpr u64 SIGN_BIT = 1ULL << 63;

enum Column : u32 { NO_COLUMN, INTEGERS, REALS };

struct ZoneReport {
  u32 first_limb, end_limb;
  u32 is_unsettled;
};

struct ZoneJob {
  const Point *vertices;
  const u32 *cells;
  const u32 *lists;
  // By word, then zone, then copy.
  u64 *words;
  // By zone, in the layout of `GroupedTotals`.
  u64 *packed;
  ZoneReport *report;
  Rect extent;
  double scale;
  double period;
  u32 zones;
  u32 copies;
  u32 column;
  u32 with_borders;
};

__device__ inline u32 cell_of(const ZoneJob &job, Point point) {
  // An extent too wide for a double has a scale of zero, and gives NaN.
  const auto position = [](double scaled) { return scaled > 0 ? u64(scaled) : 0; };
  const u64 x = position((point.x - job.extent.west) * job.scale);
  const u64 y = position((point.y - job.extent.south) * job.scale);
  constexpr u32 SIDE = 1 << SIDE_BITS;
  u32 word = job.cells[0];
  for (u32 bits = POSITION_BITS; word % 4 == GRID && bits > 0;) {
    bits -= SIDE_BITS;
    word = job.cells[word / 4 + (y >> bits) % SIDE * SIDE + (x >> bits) % SIDE];
  }
  return word;
}

// Whether a point is in a polygon, given the polygon's part of the list of the point's cell.
__device__ inline bool is_in_polygon(const ZoneJob &job, Point point, const u32 *polygon,
                                     bool &is_unsettled) {
  bool is_odd = polygon[0] % 2 == 1;
  for (u32 index = 0; index < polygon[1]; ++index) {
    const u32 edge = polygon[2 + index];
    const Point a = job.vertices[edge / 4];
    const Point b = job.vertices[edge / 4 + 1];
    const i32 turn = side(a, b, point, is_unsettled);
    if (turn == 0 && holds(rect_around(a, b), point)) return job.with_borders != 0;
    const bool is_a_above = a.y > point.y;
    const bool is_b_above = b.y > point.y;
    if (is_a_above != is_b_above && (turn > 0) == is_b_above) is_odd = !is_odd;
    if ((is_a_above && (edge & 1) != 0) != (is_b_above && (edge & 2) != 0)) is_odd = !is_odd;
  }
  return is_odd;
}

// Reports each zone that holds a point, once.
template <typename Found>
__device__ inline void locate(const ZoneJob &job, Point point, bool &is_unsettled, Found found) {
  if (!holds(job.extent, point)) return;
  const u32 word = cell_of(job, point);
  if (word % 4 == ZONE) found(word / 4);
  if (word % 4 != LIST) return;
  const u32 *list = job.lists + word / 4 + 1;
  if (list[-1] > MAX_LIST_WORDS) {
    is_unsettled = true;
    return;
  }
  u32 last = job.zones;
  for (u32 start = 0; start < list[-1]; start += 2 + list[start + 1]) {
    const u32 zone = list[start] / 2;
    if (zone == last || !is_in_polygon(job, point, list + start, is_unsettled)) continue;
    last = zone;
    found(zone);
  }
}

__device__ inline void add_value(const ZoneJob &job, u32 zone, u64 bits) {
  const u64 stride = u64(job.zones) * job.copies;
  u64 *words = job.words + u64(zone) * job.copies + (threadIdx.x & (job.copies - 1));
  atomicAdd(words + COUNT * stride, 1ULL);
  if (job.column == NO_COLUMN) return;
  u64 key = bits ^ SIGN_BIT;
  if (job.column == REALS) {
    // A negative zero has the key of zero.
    key = bits > SIGN_BIT ? ~bits : bits | SIGN_BIT;
    add_exactly(words + LIMBS * stride, u32(stride), -i32(UNIT_LIMB) * LIMB_BITS,
                from_low_bytes<double>(bits));
  } else {
    atomicAdd(words + (LIMBS + UNIT_LIMB) * stride, bits & LIMB_MASK);
    atomicAdd(words + (LIMBS + UNIT_LIMB + 1) * stride, u64(i64(bits) >> LIMB_BITS));
  }
  atomicMax(words + MIN * stride, ~key);
  atomicMax(words + MAX * stride, key);
}

KERNEL(THREADS) clear_totals(const ZoneJob &job) {
  if (thread_index() == 0) *job.report = {UNIT_LIMB, UNIT_LIMB + 2, 0};
  FOR_EACH(index, u64(LIMBS + LIMB_COUNT) * job.zones * job.copies) job.words[index] = 0;
}

// Takes a thread for each point. The values follow the points.
KERNEL(THREADS) add_points(const ZoneJob &uploaded, const Point *points, u64 count) {
  if (thread_index() >= count) return;
  const ZoneJob job = uploaded;
  const Point point = points[thread_index()];
  const u64 *values = reinterpret_cast<const u64 *>(points + count);
  const u64 bits = job.column == NO_COLUMN ? 0 : values[thread_index()];
  if (job.column == REALS && !is_finite(from_low_bytes<double>(bits))) return;
  // The point, and the same in the world copies to the west and the east. One that is not among the
  // zones is moved out of their extent.
  const auto in_copy = [&](u32 copy) {
    if (copy == 0) return point;
    const double x = point.x + (copy == 1 ? -job.period : job.period);
    return Point{x > job.extent.west && x < job.extent.east ? x : not_a_number(), point.y};
  };
  bool is_unsettled = false;
  for (u32 copy = 0; copy < 3; ++copy) {
    locate(job, in_copy(copy), is_unsettled, [&](u32 zone) {
      bool is_repeat = false;
      for (u32 earlier = 0; earlier < copy; ++earlier)
        locate(job, in_copy(earlier), is_unsettled, [&](u32 other) { is_repeat |= other == zone; });
      if (!is_repeat) add_value(job, zone, bits);
    });
  }
  if (is_unsettled) atomicOr(&job.report->is_unsettled, 1U);
}

// Merges the copies of each word into the first, and finds the limbs that are in use.
KERNEL(THREADS) merge_totals(const ZoneJob &job) {
  FOR_EACH(index, u64(LIMBS + LIMB_COUNT) * job.zones) {
    const u32 word = u32(index / job.zones);
    u64 *copies = job.words + index * job.copies;
    u64 merged = 0;
    for (u32 copy = 0; copy < job.copies; ++copy)
      merged = word == MIN || word == MAX ? larger(merged, copies[copy]) : merged + copies[copy];
    copies[0] = merged;
    if (word < LIMBS || merged == 0) continue;
    atomicMin(&job.report->first_limb, word - LIMBS);
    atomicMax(&job.report->end_limb, word - LIMBS + 1);
  }
}

KERNEL(THREADS) pack_totals(const ZoneJob &job) {
  const u32 first = job.report->first_limb;
  const u32 limbs = job.report->end_limb - first;
  FOR_EACH(zone, job.zones) {
    const auto word = [&](u64 index) { return job.words[(index * job.zones + zone) * job.copies]; };
    u64 *packed = job.packed + zone * (LIMBS + limbs + 1);
    packed[COUNT] = word(COUNT);
    packed[MIN] = ~word(MIN) ^ SIGN_BIT;
    packed[MAX] = word(MAX) ^ SIGN_BIT;
    for (u32 limb = 0; limb < limbs; ++limb) packed[LIMBS + limb] = word(LIMBS + first + limb);
    packed[LIMBS + limbs] = 0;
  }
}
