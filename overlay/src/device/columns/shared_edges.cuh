// Finds the edges that neighbours in a group share, and that a dissolve therefore drops. On the
// CPU, `i_overlay` finds the same ones by sorting.
#pragma once
#include "launch.cuh"

constexpr u32 NO_EDGE = 0xffffffffU;

struct alignas(16) GridNode {
  i64 x, y;
};

// An edge has the index of its first node.
struct EdgeLink {
  u32 end;
  u32 group;
};

struct SharedEdgeJob {
  const GridNode *nodes;
  const u32 *ring_offsets;
  const u32 *ring_groups;
  EdgeLink *links;
  // An open-addressing hash table of one edge for each group and pair of nodes, at most half full.
  u32 *table;
  // For each edge, the one in the table that stands for it.
  u32 *representatives;
  // For each edge in the table, how many more run from its lesser node than from its greater.
  u32 *balances;
  // A bit for each edge that is not cancelled.
  u32 *kept;
  u32 edges;
  u32 rings;
};

__device__ inline bool operator==(GridNode a, GridNode b) { return a.x == b.x && a.y == b.y; }

KERNEL(THREADS) link_edges(const SharedEdgeJob &job) {
  const u32 edge = thread_index();
  if (edge >= job.edges) return;
  u32 ring = 0;
  for (u32 end = job.rings; end - ring > 1;) {
    const u32 middle = ring + (end - ring) / 2;
    if (job.ring_offsets[middle] <= edge)
      ring = middle;
    else
      end = middle;
  }
  const u32 end = edge + 1 == job.ring_offsets[ring + 1] ? job.ring_offsets[ring] : edge + 1;
  job.links[edge] = {end, job.ring_groups[ring]};
  job.table[2 * edge] = job.table[2 * edge + 1] = NO_EDGE;
  job.balances[edge] = 0;
}

// Which of equal edges enters the table varies, but their balance does not.
KERNEL(THREADS) balance_edges(const SharedEdgeJob &job) {
  const u32 edge = thread_index();
  if (edge >= job.edges) return;
  const EdgeLink link = job.links[edge];
  const GridNode from = job.nodes[edge];
  const GridNode to = job.nodes[link.end];
  const bool rises = from.x != to.x ? from.x < to.x : from.y < to.y;
  const GridNode low = rises ? from : to;
  const GridNode high = rises ? to : from;
  const auto mix = [](u64 hash, u64 value) {
    return (hash ^ hash >> 32 ^ value) * 0x9e3779b97f4a7c15ULL;
  };
  const u64 hash = mix(mix(mix(mix(mix(mix(0, link.group), low.x), low.y), high.x), high.y), 0);
  const u32 size = 2 * job.edges;
  u32 representative = edge;
  for (u32 position = u32((hash >> 32) * size >> 32);; position = (position + 1) % size) {
    const u32 other = atomicCAS(job.table + position, NO_EDGE, edge);
    if (other == NO_EDGE) break;
    const GridNode start = job.nodes[other];
    const GridNode end = job.nodes[job.links[other].end];
    if (job.links[other].group == link.group &&
        ((start == low && end == high) || (start == high && end == low))) {
      representative = other;
      break;
    }
  }
  job.representatives[edge] = representative;
  atomicAdd(job.balances + representative, rises ? 1U : 0U - 1U);
}

KERNEL(THREADS) flag_kept_edges(const SharedEdgeJob &job) {
  const u32 edge = thread_index();
  const bool is_kept = edge < job.edges && job.balances[job.representatives[edge]] != 0;
  const u32 bits = __ballot_sync(ALL_LANES, is_kept);
  if (lane_id() == 0 && edge < job.edges) job.kept[edge / WARP] = bits;
}
