// Finds the edges along which a layer's features adjoin.
//
// Such an edge has the layer on both sides, so it bounds nothing that lies outside the layer. That
// also holds where rounding has moved a vertex just off its neighbour's edge: the sliver between
// them is dropped by `gaps.rs`, so it need not be made.
#pragma once
#include "tasks.cuh"

// The farthest that a vertex may be from its neighbour's edge, in steps. Below half of NEAR.
constexpr i64 MAX_GAP = 3;

__device__ inline bool is_beside(Edge edge, Node node) {
  const Node step = edge.to - edge.from;
  return boxes_meet(edge, {node, node}, MAX_GAP) &&
         magnitude(side(edge, node)) <= MAX_GAP * larger(magnitude(step.x), magnitude(step.y));
}

// Follows an edge from its start, along the edges of other features that run against it.
__device__ inline Seam seam_of(const Work &work, u32 feature, Edge edge) {
  // Asking for the features that cut one of the other layer gives those of this layer.
  const Task in_layer = {PAIR, feature < work.job.left_features ? work.job.features : 0, NONE};
  Seam seam = Seam::EXACT;
  u32 steps_left = MAX_STEPS;
  for (Node reached = edge.from; !(reached == edge.to);) {
    const Node start = reached;
    const Box cell = box_of({start, start});
    const auto is_at_start = [&](Box box) {
      return !(reached == edge.to) && intersects(box, cell);
    };
    bool is_exact = false;
    const auto follow = [&](u32 first, u32 end) {
      for (u32 index = first; index < end; ++index) {
        const Edge along = reversed(edge_at(work, index));
        if (progress(edge, along.from) >= progress(edge, along.to) || !is_beside(along, start))
          continue;
        const bool is_longer = progress(edge, along.to) >= progress(edge, edge.to);
        const Node end_of_seam = is_longer ? edge.to : along.to;
        if (progress(edge, end_of_seam) <= progress(edge, reached) ||
            !is_beside(is_longer ? along : edge, end_of_seam))
          continue;
        reached = end_of_seam;
        is_exact = are_collinear(edge, along);
      }
    };
    for_others(work, in_layer, steps_left, is_at_start, [&](u32 other) {
      const u32 *starts = work.job.feature_starts + other;
      if (other != feature && !(reached == edge.to))
        walk(work.trees[EDGE_TREE], starts[0], starts[1], steps_left, is_at_start, follow);
    });
    if (reached == start) return Seam::OPEN;
    if (!is_exact) seam = Seam::ROUNDED;
  }
  return seam;
}

__device__ inline bool is_outside_cut(u32 cut) {
  return cut == LEFT_OUTSIDE || cut == RIGHT_OUTSIDE;
}

// Runs for the edges of each layer that the other's features are cut by.
KERNEL(THREADS) find_seams(Work &work) {
  const Job &job = work.job;
  FOR_EACH(edge, work.trees[EDGE_TREE].count) {
    const bool is_left = edge < job.feature_starts[job.left_features];
    if (!is_wanted(job, is_left ? RIGHT_OUTSIDE : LEFT_OUTSIDE)) continue;
    const u32 feature = count_below(job.feature_starts, job.features, edge + 1) - 1;
    work.seams[edge] = seam_of(work, feature, edge_at(work, edge));
  }
}
