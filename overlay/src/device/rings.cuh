// Links half-edges into simple rings, and assigns each hole to its exterior ring.
//
// Half-edges are linked twice. Turning to the inside at each junction gives boundaries, which
// separates polygons that touch. Then turning to the outside, within one boundary, separates an
// exterior ring from the holes that touch it and those from each other.
#pragma once
#include "work.cuh"

enum Linking : u32 { INTO_BOUNDARIES, INTO_RINGS };

__device__ inline u32 table_start(const Work &work, u32 task, Node node) {
  constexpr u64 ODD = 0x9e3779b97f4a7c15ULL;
  const auto mix = [](u64 hash, u64 value) { return (hash ^ hash >> 32 ^ value) * ODD; };
  const u64 hash = mix(mix(mix(mix(0, task), node.x), node.y), 0);
  return u32((hash >> 32) * (2 * work.half_edge_count) >> 32);
}

__device__ inline u32 table_step(const Work &work, u32 position) {
  return position + 1 == 2 * work.half_edge_count ? 0 : position + 1;
}

KERNEL(THREADS) clear_links(Work &work) {
  FOR_EACH(half_edge, work.half_edge_count) {
    work.half_edge_table[2 * half_edge] = NONE;
    work.half_edge_table[2 * half_edge + 1] = NONE;
    work.previous[half_edge] = half_edge;
    work.boundary_shells[half_edge] = NONE;
    work.western_boundaries[half_edge] = NONE;
  }
  FOR_EACH(task, work.task_count) {
    atomicMax(&work.most_half_edges_in_task,
              first_half_edge(work, task + 1) - first_half_edge(work, task));
  }
}

// Fills the hash table. Half of it stays empty, so every probe ends. Its order varies, but no
// choice depends on that.
KERNEL(THREADS) hash_half_edges(Work &work) {
  FOR_EACH(half_edge, work.half_edge_count) {
    u32 position =
        table_start(work, work.half_edge_tasks[half_edge], work.half_edges[half_edge].from);
    while (atomicCAS(work.half_edge_table + position, NONE, half_edge) != NONE)
      position = table_step(work, position);
  }
}

KERNEL(THREADS) link_half_edges(Work &work, u64 linking) {
  FOR_EACH(half_edge, work.half_edge_count) {
    const u32 task = work.half_edge_tasks[half_edge];
    const Edge incoming = work.half_edges[half_edge];
    const Chain *chains = work.chains[0];
    u32 chosen = half_edge;
    for (u32 position = table_start(work, task, incoming.to);
         work.half_edge_table[position] != NONE; position = table_step(work, position)) {
      const u32 other = work.half_edge_table[position];
      if (work.half_edge_tasks[other] != task || !(work.half_edges[other].from == incoming.to))
        continue;
      if (linking == INTO_RINGS && chains[other].min != chains[half_edge].min) continue;
      if (chosen == half_edge ||
          precedes_in_rotation(incoming.from - incoming.to, work.half_edges[other].to - incoming.to,
                               work.half_edges[chosen].to - incoming.to,
                               linking == INTO_RINGS ? 1 : -1))
        chosen = other;
    }
    if (chosen == half_edge) mark_uncertain(work, task);
    if (linking == INTO_RINGS) work.boundaries[half_edge] = chains[half_edge].min;
    work.next[half_edge] = chosen;
    atomicExch(work.previous + chosen, half_edge);
  }
}

KERNEL(THREADS) start_chains(Work &work) {
  FOR_EACH(half_edge, work.half_edge_count) {
    const u32 next = work.next[half_edge];
    // Later kernels rely on the links of a task forming cycles, unless it is marked uncertain.
    if (work.previous[next] != half_edge) mark_uncertain(work, work.half_edge_tasks[half_edge]);
    work.chains[0][half_edge] = {next, half_edge, 0};
  }
}

// Pointer jumping. Rounds run in twos, so that the last one writes the first list.
KERNEL(THREADS) double_chains(Work &work, u64 round) {
  const Chain *known = work.chains[round % 2];
  FOR_EACH(half_edge,
           1ULL << (round - round % 2) < work.most_half_edges_in_task ? work.half_edge_count : 0) {
    const Chain behind = known[half_edge];
    const Chain ahead = known[behind.to];
    Chain both = {ahead.to, behind.min, behind.steps_to_min};
    if (ahead.min != behind.min) {
      const Node here = work.half_edges[behind.min].from;
      const Node there = work.half_edges[ahead.min].from;
      if (there < here || (there == here && ahead.min < behind.min)) {
        both.min = ahead.min;
        both.steps_to_min = (1U << round) + ahead.steps_to_min;
      }
    }
    work.chains[1 - round % 2][half_edge] = both;
  }
}

__device__ inline bool is_ring_leader(const Work &work, u32 half_edge) {
  return work.chains[0][half_edge].min == half_edge;
}

KERNEL(THREADS) find_shells(Work &work) {
  FOR_EACH(half_edge, work.half_edge_count) {
    if (!is_ring_leader(work, half_edge)) continue;
    // At its minimum node a simple ring turns the way that it winds.
    const i128 turn =
        side(work.half_edges[work.previous[half_edge]], work.half_edges[half_edge].to);
    if (turn == 0 || (turn > 0 && atomicExch(work.boundary_shells + work.boundaries[half_edge],
                                             half_edge) != NONE))
      mark_uncertain(work, work.half_edge_tasks[half_edge]);
  }
}

// Casts a ray westward from each boundary that has no exterior ring. The ray passes through the
// polygon's interior and hits another of its boundaries.
KERNEL(THREADS) cast_rays_west(Work &work) {
  FOR_EACH(boundary, work.half_edge_count) {
    if (work.boundaries[boundary] != boundary || work.boundary_shells[boundary] != NONE) continue;
    const u32 task = work.half_edge_tasks[boundary];
    const Node start = work.half_edges[boundary].from;
    Box ray = {-FAR, cell_of(start.y), cell_of(start.x), cell_of(start.y)};
    u32 nearest = NONE;
    u32 steps_left = MAX_STEPS;
    walk(
        work.trees[HALF_EDGE_TREE], first_half_edge(work, task), first_half_edge(work, task + 1),
        steps_left, [&](Box box) { return intersects(box, ray); },
        [&](u32 first, u32 end) {
          for (u32 half_edge = first; half_edge < end; ++half_edge) {
            const Edge edge = upward(work.half_edges[half_edge]);
            if (!spans(edge, start.y) || side(edge, start) >= 0) continue;
            if (nearest != NONE && !is_right_of(edge, upward(work.half_edges[nearest]))) continue;
            nearest = half_edge;
            ray.west = box_of(edge).west;
          }
        });
    if (nearest != NONE && steps_left > 0)
      work.western_boundaries[boundary] = work.boundaries[nearest];
  }
}

KERNEL(THREADS) assign_holes(Work &work) {
  FOR_EACH(ring, work.half_edge_count) {
    if (!is_ring_leader(work, ring)) continue;
    u32 shell = NONE;
    u32 boundary = work.boundaries[ring];
    for (u32 step = 0; step < MAX_STEPS && shell == NONE && boundary != NONE; ++step) {
      shell = work.boundary_shells[boundary];
      boundary = work.western_boundaries[boundary];
    }
    if (shell == NONE) mark_uncertain(work, work.half_edge_tasks[ring]);
    work.ring_positions[ring] = shell;
  }
}
