// The state that the kernels of one overlay share. It lies at the start of an arena, from which
// single threads allocate each stage's lists once their sizes are known, so the host never needs
// the sizes.
#pragma once
#include "tree.cuh"

constexpr u32 THREADS = 128;
constexpr u32 NONE = 0xffffffffU;
// The bounding boxes that one thread may test for one edge or hole, before it leaves the piece to
// the CPU.
constexpr u32 MAX_STEPS = 1 << 18;

enum Cut : u32 { PAIR, LEFT_INSIDE, LEFT_OUTSIDE, RIGHT_OUTSIDE };
// What to do with an edge that may bound a piece, or with all the edges of a run.
enum class EdgeAction : u8 { DROPPED, KEPT, REVERSED, SPLIT };
// Whether other features of an edge's layer adjoin all of it: exactly, or to within a few steps.
enum class Seam : u8 { OPEN, EXACT, ROUNDED };
enum TreeName : u32 { EDGE_TREE, FEATURE_TREE, HALF_EDGE_TREE, TREES };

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
  u32 needs_cpu;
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
  u32 out_of_memory;
};

// Up to FANOUT edges of one feature that may bound one task's piece.
struct Run {
  u32 task, feature, first, end;
};

// The `nth` half-edge of a split edge.
struct Part {
  Edge half_edge;
  u32 slot, nth;
};

// Pointer-jumping state: a chain of half-edges from one up to, but excluding, `to`.
struct alignas(16) Chain {
  u32 to;
  // The half-edge of the chain that starts furthest west, then south.
  u32 min;
  u32 steps_to_min;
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
  Seam *seams;
  Box *feature_boxes;
  // Sort keys with the feature in the low half: the left layer and then the right, each in Morton
  // order.
  u64 *feature_order;

  u32 *pair_offsets;
  u64 *pairs;
  u32 pair_count;
  u32 task_count;
  // Not zero for a task that is left to the CPU. No kernel both reads and sets these.
  u32 *uncertain;
  u32 *run_offsets;
  Run *runs;
  EdgeAction *run_actions;
  // Each run has FANOUT slots, one for each edge.
  u32 slot_count;
  u32 *half_edge_offsets;
  EdgeAction *actions;
  // The slots whose edges are split, in any order.
  u32 *split_slots;
  u32 split_count;
  // The half-edges of split edges, in any order. They are written to the arena's free space, and
  // allocated once they are counted.
  Part *parts;
  u64 part_count;

  // A half-edge is part of a piece's boundary, with the piece on its left. They are sorted by task.
  u32 half_edge_count;
  u32 most_half_edges_in_task;
  Edge *half_edges;
  u32 *half_edge_tasks;
  // An open-addressing hash table of half-edges by task and first node, half full.
  u32 *half_edge_table;
  u32 *next;
  u32 *previous;
  Chain *chains[2];
  // A boundary is a connected component of a polygon's outline. Boundaries and rings are identified
  // by their minimum half-edge.
  u32 *boundaries;
  u32 *boundary_shells;
  u32 *western_boundaries;
  // For each ring, first its exterior ring and later its index in the output.
  u32 *ring_positions;
  u64 *ring_order;
  u32 *piece_offsets;
};

__device__ inline u32 thread_index() { return blockIdx.x * THREADS + threadIdx.x; }

// A grid-stride loop, which is empty once the arena is out of memory.
#define FOR_EACH(index, count)                                                                     \
  for (u32 index = thread_index(), index##_end = work.out.out_of_memory != 0 ? 0 : (count);        \
       (index) < index##_end; (index) += gridDim.x * THREADS)

__device__ inline bool is_allocator(const Work &work) {
  return thread_index() == 0 && work.out.out_of_memory == 0;
}

__device__ inline u64 first_free_byte(const Work &work) {
  return (work.out.bytes_used + 15) / 16 * 16;
}

// Allocates a list. The arena has at most 4 GiB, so a count that succeeds fits 32 bits easily.
template <typename T> __device__ inline void allocate(Work &work, T *&list, u64 count) {
  const u64 start = first_free_byte(work);
  if (count > work.job.arena_size || start + count * sizeof(T) > work.job.arena_size) {
    work.out.out_of_memory = 1;
    return;
  }
  list = reinterpret_cast<T *>(reinterpret_cast<u8 *>(&work) + start);
  work.out.bytes_used = start + count * sizeof(T);
}

// Allocates counts that the next scan turns into offsets, with their total last.
__device__ inline void allocate_counts(Work &work, u32 *&list, u64 count) {
  allocate(work, list, count + 1);
  work.counts = list;
  work.count_count = u32(count);
}

// Allocates keys for the next sort.
__device__ inline void allocate_keys(Work &work, u64 *&list, u64 count) {
  allocate(work, list, count);
  work.keys[0] = list;
  allocate(work, work.keys[1], count);
  work.key_count = u32(count);
}

__device__ inline void allocate_tree(Work &work, Tree &tree, u32 count) {
  tree.count = count;
  for (u32 level = 0; level < LEVELS; ++level)
    allocate(work, tree.levels[level], level_size(tree, level));
}

__device__ inline void mark_uncertain(const Work &work, u32 task) {
  atomicOr(work.uncertain + task, 1U);
}

__device__ inline Edge edge_at(const Work &work, u32 edge) {
  return {work.job.nodes[edge], work.job.nodes[work.edge_ends[edge]]};
}

__device__ inline u32 first_half_edge(const Work &work, u32 task) {
  return work.half_edge_offsets[work.run_offsets[task] * FANOUT];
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
