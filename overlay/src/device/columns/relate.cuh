// Spatial predicates between the features of two layers. `relate.rs`, `indexed.rs` and vector's
// `index.rs` are the twins.
//
// An R-tree gives the candidate pairs. Each pair's outlines are tested against each other, and
// where they do not meet, one point of each path decides.
#pragma once
#include "buffer.cuh"
#include "orient.cuh"

constexpr u32 RUN_BITS = 3;
constexpr u32 RUN = 1 << RUN_BITS;
constexpr u32 RUN_LEVELS = 9;
constexpr u32 NODE_SIZE = 16;
constexpr u32 NODE_LEVELS = 7;
// The bounding boxes and paths that one thread may visit, before it leaves its work to the CPU.
constexpr u32 MAX_STEPS = 1 << 16;

enum Relation : u32 { INTERSECTS, WITHIN, CONTAINS, COVERED };
enum Verdict : u32 { FAILS, HOLDS, UNSETTLED };
// Two edges cross if they share one point that is an end of neither, and otherwise touch.
enum Contact : u32 { CROSSES = 1, TOUCHES = 2, IS_UNKNOWN = 4 };

struct FeatureColumns {
  const Point *points;
  const u32 *path_offsets;
  const u8 *path_kinds;
  const u32 *feature_offsets;
  const Rect *rects;
  // The levels of an `EdgeTree`.
  const Rect *runs[RUN_LEVELS];
  u32 run_levels;
  u32 count;
};

struct alignas(16) PackedBounds {
  float west, south, minus_east, minus_north;
};

struct Candidate {
  u32 left, right;
  // First the contacts between the outlines, and then the verdict.
  u32 state;
  // Its position among the matches of its left feature.
  u32 rank;
};

struct RelateReport {
  u32 candidates;
  u32 is_unsettled;
  u32 matches;
};

struct RelateJob {
  FeatureColumns sides[2];
  // The R-tree of one side.
  const PackedBounds *nodes[NODE_LEVELS];
  const u32 *leaves;
  Candidate *candidates;
  // For each left feature, the count and then the offset of its matches.
  u32 *offsets;
  // Twice the right feature, plus one if the pair is unsettled.
  u32 *partners;
  RelateReport *report;
  u32 node_counts[NODE_LEVELS];
  u32 node_levels;
  u32 indexed_side;
  u32 relation;
  u32 capacity;
  u32 slices;
};

// One feature, with the state of the thread that searches it.
struct Feature {
  const FeatureColumns &layer;
  u32 index;
  u32 &steps_left;
  bool &is_unsettled;

  __device__ Rect rect() const { return layer.rects[index]; }
  __device__ u32 first_path() const { return layer.feature_offsets[index]; }
  __device__ u32 end_path() const { return layer.feature_offsets[index + 1]; }
  __device__ u32 first_point() const { return layer.path_offsets[first_path()]; }
  __device__ u32 point_count() const { return layer.path_offsets[end_path()] - first_point(); }

  __device__ bool step() const {
    if (steps_left == 0) is_unsettled = true;
    if (is_unsettled) return false;
    --steps_left;
    return true;
  }

  // Whether any path is a ring or, with `is_ring` false, whether any is not.
  __device__ bool has_path(bool is_ring) const {
    for (u32 path = first_path(); path < end_path() && step(); ++path)
      if ((layer.path_kinds[path] >= SHELL) == is_ring) return true;
    return false;
  }

  // The end of the longest run from `start` that misses a window.
  __device__ u32 skip(u32 start, Rect window) const {
    u32 end = start;
    for (u32 level = 0; level < layer.run_levels; ++level) {
      const u32 shift = RUN_BITS * (level + 1);
      if (start % (1U << shift) != 0 || intersects(layer.runs[level][start >> shift], window))
        break;
      end = start + (1U << shift);
    }
    return end;
  }

  // The path that has a point, which is not before `path`.
  __device__ u32 path_of(u32 point, u32 path) const {
    for (u32 end = end_path(); point >= layer.path_offsets[path + 1];) {
      const u32 middle = path + (end - path) / 2;
      if (layer.path_offsets[middle] <= point)
        path = middle;
      else
        end = middle;
    }
    return path;
  }

  // Calls `visit(a, b, kind)`, until it returns true, for each edge whose bounding box meets a
  // window and which starts at one of a range of points. A lone point is an edge of no length.
  template <typename Visit>
  __device__ bool any_edge(u32 first, u32 end, Rect window, Visit visit) const {
    u32 path = first_path();
    for (u32 start = first / RUN * RUN; start < end && step();) {
      const u32 skipped_to = end - first > RUN ? skip(start, window) : start;
      if (skipped_to > start) {
        start = skipped_to;
        continue;
      }
      for (u32 point = larger(start, first); point < smaller(start + RUN, end); ++point) {
        path = path_of(point, path);
        const u8 kind = layer.path_kinds[path];
        const u32 next = kind == POINTS ? point : point + 1;
        if (next == layer.path_offsets[path + 1]) continue;
        const Point a = layer.points[point];
        const Point b = layer.points[next];
        if (intersects(rect_around(a, b), window) && visit(a, b, kind)) return true;
      }
      start += RUN;
    }
    return false;
  }

  template <typename Visit> __device__ bool any_edge(Rect window, Visit visit) const {
    return any_edge(first_point(), first_point() + point_count(), window, visit);
  }

  // Whether a point that is on no edge is in the polygons.
  __device__ bool covers(Point point) const {
    if (!holds(rect(), point)) return false;
    bool is_inside = false;
    any_edge({point.x, point.y, rect().east, point.y}, [&](Point a, Point b, u8 kind) {
      if (kind >= SHELL && (a.y > point.y) != (b.y > point.y) &&
          (side(a, b, point, is_unsettled) > 0) == (b.y > a.y))
        is_inside = !is_inside;
      return false;
    });
    return is_inside;
  }
};

// How the lone points and the paths of a feature lie in polygons whose outlines they do not meet.
struct Starts {
  bool has_inside, has_outside, has_ring_inside;
};

__device__ inline Starts starts_in(const Feature &feature, const Feature &polygons) {
  if (!polygons.has_path(true)) return {false, true, false};
  Starts starts = {};
  const FeatureColumns &layer = feature.layer;
  for (u32 path = feature.first_path(); path < feature.end_path() && !feature.is_unsettled;
       ++path) {
    const u8 kind = layer.path_kinds[path];
    const u32 first = layer.path_offsets[path];
    const u32 end = kind == POINTS ? layer.path_offsets[path + 1] : first + 1;
    for (u32 point = first; point < end && feature.step(); ++point) {
      const bool is_inside = polygons.covers(layer.points[point]);
      starts.has_inside |= is_inside;
      starts.has_outside |= !is_inside;
      starts.has_ring_inside |= is_inside && kind >= SHELL;
    }
  }
  return starts;
}

// `inner` is the left feature, except for CONTAINS.
__device__ inline Verdict verdict_of(u32 relation, const Feature &inner, const Feature &outer,
                                     u32 contacts) {
  if ((contacts & IS_UNKNOWN) != 0) return UNSETTLED;
  if (contacts != 0) {
    if (relation == INTERSECTS) return HOLDS;
    if (outer.has_path(false)) return UNSETTLED;
    if (inner.point_count() == 1) return relation == COVERED ? HOLDS : FAILS;
    return relation != COVERED && contacts == CROSSES ? FAILS : UNSETTLED;
  }
  const Starts starts = starts_in(inner, outer);
  if (relation == COVERED)
    return !starts.has_inside ? FAILS : starts.has_outside ? UNSETTLED : HOLDS;
  if (relation == INTERSECTS && starts.has_inside) return HOLDS;
  if (relation != INTERSECTS && starts.has_outside) return FAILS;
  const Starts back = starts_in(outer, inner);
  return (relation == INTERSECTS ? back.has_inside : !back.has_ring_inside) ? HOLDS : FAILS;
}

__device__ inline bool may_relate(u32 relation, Rect left, Rect right) {
  if (relation != WITHIN && relation != CONTAINS) return intersects(left, right);
  const Rect inner = relation == WITHIN ? left : right;
  const Rect outer = relation == WITHIN ? right : left;
  return holds(outer, {inner.west, inner.south}) && holds(outer, {inner.east, inner.north});
}

KERNEL(THREADS) clear_matches(const RelateJob &job) {
  if (thread_index() == 0) *job.report = {};
  FOR_EACH(left, job.sides[0].count + 1) job.offsets[left] = 0;
}

// Lists the candidates, in any order. Takes a thread for each feature of the side with no R-tree.
KERNEL(THREADS) find_candidates(const RelateJob &job) {
  const u32 probe = thread_index();
  const bool probes_left = job.indexed_side == 1;
  if (probe >= job.sides[1 - job.indexed_side].count) return;
  const Rect window = job.sides[1 - job.indexed_side].rects[probe];
  const u32 top = job.node_levels - 1;
  u32 level = top;
  u32 node = 0;
  for (u32 step = 0; level < top || node < job.node_counts[top]; ++step) {
    if (step == MAX_STEPS) {
      atomicOr(&job.report->is_unsettled, 1U);
      return;
    }
    const PackedBounds box = job.nodes[level][node];
    if (window.west <= window.east &&
        intersects({box.west, box.south, -box.minus_east, -box.minus_north}, window)) {
      if (level > 0) {
        --level;
        node *= NODE_SIZE;
        continue;
      }
      const u32 found = job.leaves[node];
      const Rect rect = job.sides[job.indexed_side].rects[found];
      if (may_relate(job.relation, probes_left ? window : rect, probes_left ? rect : window)) {
        const u32 position = atomicAdd(&job.report->candidates, 1U);
        if (position >= job.capacity) return;
        job.candidates[position] = {probes_left ? probe : found, probes_left ? found : probe, 0, 0};
      }
    }
    for (++node; level < top && (node % NODE_SIZE == 0 || node >= job.node_counts[level]); ++level)
      node = (node - 1) / NODE_SIZE + 1;
  }
}

// None, if they did not all fit.
__device__ inline u32 candidate_count(const RelateJob &job) {
  return job.report->candidates > job.capacity ? 0 : job.report->candidates;
}

// Finds the contacts of each pair. Several threads each take a slice of the smaller feature's
// edges.
KERNEL(THREADS) find_contacts(const RelateJob &job) {
  FOR_EACH(item, u64(candidate_count(job)) * job.slices) {
    Candidate &candidate = job.candidates[item / job.slices];
    u32 steps_left = MAX_STEPS;
    bool is_unsettled = false;
    const Feature left = {job.sides[0], candidate.left, steps_left, is_unsettled};
    const Feature right = {job.sides[1], candidate.right, steps_left, is_unsettled};
    const bool is_left_smaller = left.point_count() <= right.point_count();
    const Feature small = is_left_smaller ? left : right;
    const Feature large = is_left_smaller ? right : left;
    const auto slice_start = [&](u64 slice) {
      return small.first_point() + u32(small.point_count() * slice / job.slices);
    };
    // A crossing decides `within` only if nothing touches.
    const u32 decisive = job.relation == WITHIN || job.relation == CONTAINS ? u32(TOUCHES) : ~0U;
    u32 contacts = 0;
    const auto meets_large = [&](Point a, Point b, u8) {
      return large.any_edge(rect_around(a, b), [&](Point c, Point d, u8) {
        const i32 across = side(a, b, c, is_unsettled) * side(a, b, d, is_unsettled);
        const i32 back = across > 0 ? 1 : side(c, d, a, is_unsettled) * side(c, d, b, is_unsettled);
        if (back <= 0) contacts |= across < 0 && back < 0 ? CROSSES : TOUCHES;
        return (contacts & decisive) != 0;
      });
    };
    const u64 slice = item % job.slices;
    small.any_edge(slice_start(slice), slice_start(slice + 1), large.rect(), meets_large);
    if (is_unsettled) contacts |= IS_UNKNOWN;
    if (contacts != 0) atomicOr(&candidate.state, contacts);
  }
}

KERNEL(THREADS) decide_candidates(const RelateJob &job) {
  FOR_EACH(index, candidate_count(job)) {
    Candidate &candidate = job.candidates[index];
    u32 steps_left = MAX_STEPS;
    bool is_unsettled = false;
    const Feature left = {job.sides[0], candidate.left, steps_left, is_unsettled};
    const Feature right = {job.sides[1], candidate.right, steps_left, is_unsettled};
    const bool is_swapped = job.relation == CONTAINS;
    const Verdict verdict = verdict_of(job.relation, is_swapped ? right : left,
                                       is_swapped ? left : right, candidate.state);
    candidate.state = is_unsettled ? UNSETTLED : verdict;
    if (candidate.state != FAILS) candidate.rank = atomicAdd(job.offsets + candidate.left, 1U);
  }
}

// Groups the matches by left feature. Within a group their order varies, so the host sorts each.
KERNEL(THREADS) write_matches(const RelateJob &job) {
  if (thread_index() == 0) job.report->matches = job.offsets[job.sides[0].count];
  FOR_EACH(index, candidate_count(job)) {
    const Candidate candidate = job.candidates[index];
    if (candidate.state == FAILS) continue;
    job.partners[job.offsets[candidate.left] + candidate.rank] =
        2 * candidate.right + u32(candidate.state == UNSETTLED);
  }
}
