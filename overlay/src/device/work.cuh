// What the kernels of one overlay share. It lies at the start of an arena, from which single
// threads allot each stage's lists once their sizes are known, so the host never needs them.
#pragma once
#include "tree.cuh"

constexpr u32 THREADS = 128;
constexpr u32 NONE = 0xffffffffU;
// The boxes that one thread may test for one edge or hole, before it leaves the piece to the CPU.
constexpr u32 MAX_STEPS = 1 << 18;

enum Cut : u32 { PAIR, LEFT_INSIDE, LEFT_OUTSIDE, RIGHT_OUTSIDE };
// What becomes of an edge that may bound a piece, or of all the edges of a run alike.
enum class Fate : u8 { DROPPED, KEPT, REVERSED, SPLIT };
enum TreeName : u32 { EDGE_TREE, FEATURE_TREE, DART_TREE, TREES };

struct Job {
  const Node *nodes;
  const u32 *ring_starts;
  const u32 *feature_starts;
  u64 arena_size;
  u32 rings;
  u32 features;
  u32 left_features;
  u32 cuts;
};

struct Piece {
  u32 cut;
  u32 subject;
  u32 other;
  u32 first_ring;
  u32 is_unsettled;
};

struct Outcome {
  Node *nodes;
  u32 *ring_offsets;
  u8 *are_holes;
  Piece *pieces;
  u64 bytes_used;
  u32 node_count;
  u32 ring_count;
  u32 piece_count;
  u32 is_full;
};

// Up to FAN edges of one feature that may bound one task's piece.
struct Run {
  u32 task, feature, first, end;
};

// The dart that is the `nth` of a split edge.
struct Part {
  Edge dart;
  u32 slot, nth;
};

// What is known of the darts from one up to, but without, `to`.
struct alignas(16) Stretch {
  u32 to;
  // The one that starts furthest west, then south.
  u32 least;
  u32 steps_to_least;
};

struct Work {
  Job job;
  Outcome out;
  Tree trees[TREES];

  // What the next scan and the next sort work on.
  u32 *counts;
  u32 count_count;
  u64 *warp_totals;
  u64 total;
  u64 *keys[2];
  u32 key_count;

  // An edge has the index of its first node; this gives its second.
  u32 *edge_ends;
  Box *feature_boxes;
  // Keys whose low halves are the features: the left ones and then the right, each by place.
  u64 *feature_order;

  u32 *pair_offsets;
  u64 *pairs;
  u32 pair_count;
  u32 task_count;
  // Not zero for a task that is left to the CPU. No kernel both reads and sets these.
  u32 *doubts;
  u32 *run_offsets;
  Run *runs;
  Fate *run_fates;
  // Each run has FAN slots, one for each edge.
  u32 slot_count;
  u32 *dart_offsets;
  Fate *fates;
  // Those whose edges are split, in any order.
  u32 *split_slots;
  u32 split_count;
  // In any order. They are written to the arena's free room, and allotted once they are counted.
  Part *parts;
  u64 part_count;

  // A dart is part of a piece's boundary, with the piece on its left. They lie in order of tasks.
  u32 dart_count;
  u32 most_darts_in_task;
  Edge *darts;
  u32 *dart_tasks;
  // An open hash table of darts by task and first node, twice as long as they are many.
  u32 *dart_table;
  u32 *next;
  u32 *previous;
  Stretch *stretches[2];
  // A border is a connected part of a polygon's boundary. Borders and rings are named by their
  // least darts.
  u32 *borders;
  u32 *border_shells;
  u32 *western_borders;
  // For each ring, first its shell and later its place in the output.
  u32 *ring_places;
  u64 *ring_order;
  u32 *piece_offsets;
};

__device__ inline u32 thread_index() { return blockIdx.x * THREADS + threadIdx.x; }

// Shares indices out among all threads. Once the arena is full there are none.
#define FOR_EACH(index, count)                                                                     \
  for (u32 index = thread_index(), index##_end = work.out.is_full != 0 ? 0 : (count);              \
       (index) < index##_end; (index) += gridDim.x * THREADS)

__device__ inline bool is_allotter(const Work &work) {
  return thread_index() == 0 && work.out.is_full == 0;
}

__device__ inline u64 first_free_byte(const Work &work) {
  return (work.out.bytes_used + 15) / 16 * 16;
}

// The arena has at most 4 GiB, so a count that was allotted for fits 32 bits with room to spare.
template <typename T> __device__ inline void allot(Work &work, T *&list, u64 count) {
  const u64 start = first_free_byte(work);
  if (count > work.job.arena_size || start + count * sizeof(T) > work.job.arena_size) {
    work.out.is_full = 1;
    return;
  }
  list = reinterpret_cast<T *>(reinterpret_cast<u8 *>(&work) + start);
  work.out.bytes_used = start + count * sizeof(T);
}

// Allots counts that the next scan turns into offsets, with their total last.
__device__ inline void allot_counts(Work &work, u32 *&list, u64 count) {
  allot(work, list, count + 1);
  work.counts = list;
  work.count_count = u32(count);
}

// Allots keys for the next sort.
__device__ inline void allot_keys(Work &work, u64 *&list, u64 count) {
  allot(work, list, count);
  work.keys[0] = list;
  allot(work, work.keys[1], count);
  work.key_count = u32(count);
}

__device__ inline void allot_tree(Work &work, Tree &tree, u32 count) {
  tree.count = count;
  for (u32 level = 0; level < LEVELS; ++level)
    allot(work, tree.levels[level], level_size(tree, level));
}

__device__ inline void doubt(const Work &work, u32 task) { atomicOr(work.doubts + task, 1U); }

__device__ inline Edge edge_at(const Work &work, u32 edge) {
  return {work.job.nodes[edge], work.job.nodes[work.edge_ends[edge]]};
}

__device__ inline u32 first_dart(const Work &work, u32 task) {
  return work.dart_offsets[work.run_offsets[task] * FAN];
}

// How many of the sorted values are below `limit`.
template <typename T> __device__ inline u32 count_below(const T *values, u32 count, T limit) {
  u32 low = 0;
  while (low < count) {
    const u32 middle = low + (count - low) / 2;
    if (values[middle] < limit)
      low = middle + 1;
    else
      count = middle;
  }
  return low;
}
