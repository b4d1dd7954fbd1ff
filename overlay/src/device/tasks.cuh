// Lists the tasks, one for each candidate piece, and the edges that matter to each.
#pragma once
#include "lists.cuh"

// Cuts `subject` by `other`, or by the whole other layer if that is NONE.
struct Task {
  u32 cut, subject, other;
};

__device__ inline bool is_wanted(const Job &job, u32 cut) { return (job.cuts >> cut & 1) != 0; }

// The number of tasks that cut a feature by the whole other layer.
__device__ inline u32 subject_count(const Job &job, u32 cut) {
  if (!is_wanted(job, cut)) return 0;
  return cut == RIGHT_OUTSIDE ? job.features - job.left_features : job.left_features;
}

__device__ inline Task task_at(const Work &work, u32 index) {
  if (index < work.pair_count) return {PAIR, u32(work.pairs[index] >> 32), u32(work.pairs[index])};
  index -= work.pair_count;
  for (u32 cut = LEFT_INSIDE; cut < RIGHT_OUTSIDE; ++cut) {
    if (index < subject_count(work.job, cut)) return {cut, index, NONE};
    index -= subject_count(work.job, cut);
  }
  return {RIGHT_OUTSIDE, work.job.left_features + index, NONE};
}

// A bounding box that holds the task's piece.
__device__ inline Box window_of(const Work &work, Task task) {
  const Box box = work.feature_boxes[task.subject];
  return task.other == NONE ? box : box_intersection(box, work.feature_boxes[task.other]);
}

// Visits the features that cut the subject, if their bounding boxes pass the test.
template <typename Test, typename Visit>
__device__ inline void for_others(const Work &work, Task task, u32 &steps_left, Test test,
                                  Visit visit) {
  const auto offer = [&](u32 feature) {
    if (test(work.feature_boxes[feature])) visit(feature);
  };
  if (task.other != NONE) {
    offer(task.other);
    return;
  }
  const u32 lefts = work.job.left_features;
  const bool is_left = task.subject < lefts;
  walk(work.trees[FEATURE_TREE], is_left ? lefts : 0, is_left ? work.job.features : lefts,
       steps_left, test, [&](u32 first, u32 end) {
         for (u32 position = first; position < end; ++position)
           offer(u32(work.feature_order[position]));
       });
}

// Calls `visit(feature, first, end)` for each run whose bounding box passes the test, of those of
// the task's features that it `wants`.
template <typename Wants, typename Test, typename Visit>
__device__ inline void for_runs(const Work &work, Task task, u32 &steps_left, Wants wants,
                                Test test, Visit visit) {
  const auto walk_feature = [&](u32 feature) {
    if (!wants(feature)) return;
    const u32 *starts = work.job.feature_starts + feature;
    walk(work.trees[EDGE_TREE], starts[0], starts[1], steps_left, test,
         [&](u32 first, u32 end) { visit(feature, first, end); });
  };
  walk_feature(task.subject);
  for_others(work, task, steps_left, test, walk_feature);
}

KERNEL(THREADS) allocate_features(Work &work, const Job &job) {
  if (thread_index() != 0) return;
  work = Work{};
  work.job = job;
  work.out.bytes_used = sizeof(Work);
  const u32 edges = job.ring_starts[job.rings];
  allocate(work, work.warp_totals, MAX_SCAN_WARPS);
  allocate(work, work.edge_ends, edges);
  allocate(work, work.seams, edges);
  allocate_tree(work, work.trees[EDGE_TREE], edges);
  allocate(work, work.feature_boxes, job.features);
  allocate_keys(work, work.feature_order, job.features);
  allocate_tree(work, work.trees[FEATURE_TREE], job.features);
  allocate_counts(work, work.pair_offsets, is_wanted(job, PAIR) ? job.left_features : 0);
}

KERNEL(THREADS) close_rings(Work &work) {
  FOR_EACH(edge, work.trees[EDGE_TREE].count) {
    const u32 *after =
        work.job.ring_starts + count_below(work.job.ring_starts, work.job.rings, edge + 1);
    work.edge_ends[edge] = edge + 1 == *after ? after[-1] : edge + 1;
  }
}

// The Morton code of the bounding box's centre, in 30 bits.
__device__ inline u32 morton_code(Box box) {
  const u32 x = u32(larger(box.west + box.east, 0)) >> 14;
  const u32 y = u32(larger(box.south + box.north, 0)) >> 14;
  u32 position = 0;
  for (u32 bit = 0; bit < 15; ++bit) position |= ((x >> bit & 1) | (y >> bit & 1) << 1) << 2 * bit;
  return position;
}

KERNEL(THREADS) box_features(Work &work) {
  FOR_EACH(feature, work.job.features) {
    const u32 end = work.job.feature_starts[feature + 1];
    Box box = empty_box();
    for (u32 edge = work.job.feature_starts[feature]; edge < end;) {
      // The largest bounding box of the tree that starts here and stays within the feature.
      u32 levels = 0;
      u32 length = 1;
      for (; levels < LEVELS && edge % (length * FANOUT) == 0 && edge + length * FANOUT <= end;
           ++levels)
        length *= FANOUT;
      box = box_union(box, levels == 0 ? box_of(edge_at(work, edge))
                                       : work.trees[EDGE_TREE].levels[levels - 1][edge / length]);
      edge += length;
    }
    work.feature_boxes[feature] = box;
    const u64 layer = feature < work.job.left_features ? 0 : 1;
    work.feature_order[feature] = layer << 63 | u64(morton_code(box)) << 32 | feature;
  }
}

// Lists the feature pairs whose bounding boxes intersect. It runs twice: to count, and then to
// write.
KERNEL(THREADS) find_pairs(Work &work, u64 writes) {
  FOR_EACH(left, is_wanted(work.job, PAIR) ? work.job.left_features : 0) {
    const Box left_box = work.feature_boxes[left];
    u32 count = 0;
    u32 steps_left = NONE;
    for_others(
        work, {PAIR, left, NONE}, steps_left, [=](Box box) { return intersects(box, left_box); },
        [&](u32 right) {
          if (writes != 0) work.pairs[work.pair_offsets[left] + count] = u64(left) << 32 | right;
          ++count;
        });
    if (writes == 0) work.pair_offsets[left] = count;
  }
}

KERNEL(THREADS) allocate_tasks(Work &work) {
  if (!is_allocator(work)) return;
  u64 tasks = work.total;
  for (u32 cut = LEFT_INSIDE; cut <= RIGHT_OUTSIDE; ++cut) tasks += subject_count(work.job, cut);
  work.pair_count = u32(work.total);
  work.task_count = u32(tasks);
  allocate_keys(work, work.pairs, work.total);
  allocate(work, work.uncertain, tasks);
  allocate_counts(work, work.run_offsets, tasks);
}

// Lists the runs of edges in each task's window. It runs twice: to count, and then to write.
KERNEL(THREADS) find_runs(Work &work, u64 writes) {
  FOR_EACH(index, work.task_count) {
    const Task task = task_at(work, index);
    const Box window = window_of(work, task);
    u32 count = 0;
    u32 steps_left = NONE;
    for_runs(
        work, task, steps_left, [](u32) { return true; },
        [=](Box box) { return intersects(box, window); },
        [&](u32 feature, u32 first, u32 end) {
          if (writes != 0)
            work.runs[work.run_offsets[index] + count] = {index, feature, first, end};
          ++count;
        });
    if (writes == 0) work.run_offsets[index] = count;
    work.uncertain[index] = 0;
  }
}

KERNEL(THREADS) allocate_runs(Work &work) {
  if (!is_allocator(work)) return;
  work.slot_count = u32(work.total * FANOUT);
  allocate(work, work.runs, work.total);
  allocate(work, work.run_actions, work.total);
  allocate(work, work.actions, work.total * FANOUT);
  allocate(work, work.split_slots, work.total * FANOUT);
  allocate_counts(work, work.half_edge_offsets, work.total * FANOUT);
}
