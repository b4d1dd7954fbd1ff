// Decodes WKB into columns, a thread for each geometry: one pass counts, and a second writes.
// vector's `wkb.rs` is the twin.
//
// Any bytes are safe: each read is checked against the geometry's length, and each turn of a loop
// consumes some of it. Curves, collections, infinities and damage are skipped, for the CPU to read.
#pragma once
#include "buffer.cuh"
#include "orient.cuh"

constexpr u8 NULL_TYPE = 0;
constexpr u8 SKIPPED_TYPE = 0xff;
enum WkbType : u32 { WKB_POINT = 1, WKB_LINE, WKB_POLYGON, WKB_MULTIPOINT, WKB_MULTIPOLYGON = 6 };
// A multiple type's code is this much above that of its members.
constexpr u32 WKB_MULTI = WKB_MULTIPOINT - WKB_POINT;

struct Span {
  u32 start, length;
};

struct WkbReport {
  u32 paths, points;
};

struct WkbJob {
  const u8 *input;
  // Where in the input each geometry is.
  Span *spans;
  // Counts, and then offsets. Each list has one more entry, for the total.
  u32 *path_offsets;
  u32 *point_offsets;
  // Each geometry's `WkbType`, or one of the two above.
  u8 *types;
  WkbReport *report;
  u64 count;
};

// The eight bytes at any address. The host pads the input, since this reads on to a multiple of
// eight.
__device__ inline u64 load_unaligned(const u8 *address) {
  const u32 misaligned = u32(reinterpret_cast<u64>(address) % 8);
  const u64 *words = reinterpret_cast<const u64 *>(address - misaligned);
  if (misaligned == 0) return words[0];
  return words[0] >> 8 * misaligned | words[1] << (64 - 8 * misaligned);
}

__device__ inline u32 swap_bytes(u32 value) { return __byte_perm(value, 0, 0x0123); }

// Reads one geometry. It only counts if `points` is null.
struct WkbReader {
  const u8 *next;
  u32 left;
  Point *points;
  u32 *path_ends;
  u8 *path_kinds;
  u32 path_count, point_count;
  u32 point_bytes;
  bool is_big_endian;
  bool is_skipped;

  __device__ u64 take(u32 length) {
    if (length > left) is_skipped = true;
    if (is_skipped) return 0;
    const u64 bits = load_unaligned(next);
    next += length;
    left -= length;
    return bits;
  }

  __device__ u32 integer() {
    const u32 bits = u32(take(4));
    return is_big_endian ? swap_bytes(bits) : bits;
  }

  __device__ double number(u64 bits) const {
    if (is_big_endian) bits = u64(swap_bytes(u32(bits))) << 32 | swap_bytes(u32(bits >> 32));
    return from_low_bytes<double>(bits);
  }

  __device__ Point point() {
    const double x = number(take(8));
    return {x, number(take(point_bytes - 8))};
  }

  // Reads ISO's header or that of PostGIS, and returns the type without its dimensions.
  __device__ u32 header() {
    const u8 order = u8(take(1));
    is_big_endian = order == 0;
    const u32 word = integer();
    const u32 code = word & 0x1fffffffU;
    const bool has_z = word >> 31 != 0 || code / 1000 % 2 == 1;
    const bool has_m = (word >> 30 & 1) != 0 || code / 1000 >= 2;
    point_bytes = 8 * (2 + u32(has_z) + u32(has_m));
    if ((word >> 29 & 1) != 0) integer();
    if (order > 1 || code >= 4000 || code % 1000 == 0 || code % 1000 > WKB_MULTIPOLYGON)
      is_skipped = true;
    return code % 1000;
  }

  __device__ void push(Point vertex) {
    if (!is_finite(vertex.x) || !is_finite(vertex.y)) is_skipped = true;
    if (points != nullptr) points[point_count] = vertex;
    ++point_count;
  }

  // Ends the path that began at point `first`. Returns whether it has any points.
  __device__ bool end_path(u32 first, PathKind kind) {
    if (point_count == first) return false;
    if (points != nullptr) {
      path_ends[path_count] = point_count;
      path_kinds[path_count] = kind;
    }
    ++path_count;
    return true;
  }

  __device__ bool path(PathKind kind) {
    const u32 first = point_count;
    Point start = {};
    Point last = {};
    for (u32 count = integer(); count > 0 && !is_skipped; --count) {
      last = point();
      if (point_count == first) start = last;
      push(last);
    }
    if (kind != LINE && !(last == start)) push(start);
    return end_path(first, kind);
  }

  __device__ void member(u32 type) {
    if (type == WKB_POINT) {
      // An empty point is spelled as two NaNs.
      const Point lone = point();
      if (lone.x == lone.x || lone.y == lone.y) push(lone);
      return;
    }
    PathKind kind = type == WKB_LINE ? LINE : SHELL;
    for (u32 paths = type == WKB_LINE ? 1 : integer(); paths > 0 && !is_skipped; --paths)
      kind = path(kind) ? HOLE : kind;
  }

  __device__ u8 geometry() {
    if (left == 0) return NULL_TYPE;
    const u32 first = point_count;
    const u32 type = header();
    const bool is_multi = type >= WKB_MULTIPOINT;
    const u32 member_type = is_multi ? type - WKB_MULTI : type;
    for (u32 members = is_multi ? integer() : 1; members > 0 && !is_skipped; --members) {
      if (is_multi && header() != member_type) is_skipped = true;
      member(member_type);
    }
    if (member_type == WKB_POINT) end_path(first, POINTS);
    return is_skipped ? SKIPPED_TYPE : u8(type);
  }
};

// Takes the geometries from `first` on that one upload has brought: where each ends, and their
// bytes.
KERNEL(THREADS) count_wkb(const WkbJob &job, u64 upload, u64 first, u64 count) {
  const u32 index = thread_index();
  if (index >= count) return;
  const u32 *ends = reinterpret_cast<const u32 *>(job.input + upload);
  const u32 start = index == 0 ? u32(count * sizeof(u32)) : ends[index - 1];
  const Span span = {u32(upload + start), ends[index] - start};
  WkbReader reader = {};
  reader.next = job.input + span.start;
  reader.left = span.length;
  job.types[first + index] = reader.geometry();
  job.spans[first + index] = span;
  job.path_offsets[first + index] = reader.is_skipped ? 0 : reader.path_count;
  job.point_offsets[first + index] = reader.is_skipped ? 0 : reader.point_count;
  if (first + index + 1 == job.count)
    job.path_offsets[job.count] = job.point_offsets[job.count] = 0;
}

// Writes the points, the paths' offsets and their kinds one after the other, if they fit.
KERNEL(THREADS) write_wkb(const WkbJob &job, Point *out, u64 room) {
  const u32 index = thread_index();
  const WkbReport totals = {job.path_offsets[job.count], job.point_offsets[job.count]};
  if (index == 0) *job.report = totals;
  const u64 bytes = totals.points * sizeof(Point) + (totals.paths + 1ULL) * (sizeof(u32) + 1);
  if (index >= job.count || bytes > room) return;
  u32 *offsets = reinterpret_cast<u32 *>(out + totals.points);
  if (index == 0) offsets[0] = 0;
  if (job.types[index] == SKIPPED_TYPE) return;
  WkbReader reader = {};
  reader.next = job.input + job.spans[index].start;
  reader.left = job.spans[index].length;
  reader.points = out;
  reader.path_ends = offsets + 1;
  reader.path_kinds = reinterpret_cast<u8 *>(offsets + totals.paths + 1);
  reader.path_count = job.path_offsets[index];
  reader.point_count = job.point_offsets[index];
  reader.geometry();
}
