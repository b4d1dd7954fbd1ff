// Noding: splits edges where they meet, and keeps as half-edges the parts that have the piece on
// just one side.
//
// The GPU finishes a task only if each vertex and crossing is either exactly on an edge or not near
// it. Then rounding the crossings changes no topology, and the middle of a rounded part is on the
// same side of every other edge as the exact part is. The exception is the seams within
// the other layer, which play no part in what lies outside it.
#pragma once
#include "seams.cuh"

// Whether an area lies on either side of a part of an edge.
struct Cover {
  bool left, right;
};

struct Split {
  Node node;
  // The edge that crosses there. It matters only if the node was rounded.
  Edge crossing_edge;
  bool is_exact;
};

// Splits and classifies one edge for one task.
struct Tracer {
  const Work &work;
  Task task;
  Box window;
  u32 feature;
  u32 index;
  Edge edge;
  u32 steps_left;
  bool is_uncertain;
  // Set when it is known that no other feature's edge is near this one.
  bool is_isolated;

  __device__ Seam seam_at(u32 owner, u32 other) const {
    return is_outside_cut(task.cut) && owner != task.subject ? work.seams[other] : Seam::OPEN;
  }

  // Visits at least those of the task's other edges that come near `part` within the window.
  template <typename Visit> __device__ void for_neighbours(Edge part, Visit visit) {
    const Box search_box = box_intersection(box_of(part), window);
    for_runs(
        work, task, steps_left, [&](u32 owner) { return !is_isolated || owner == feature; },
        [&](Box box) { return intersects(box, search_box) && line_may_cross(edge, box); },
        [&](u32 owner, u32 first, u32 end) {
          for (u32 other = first; other < end; ++other) {
            const Edge neighbour = edge_at(work, other);
            if (other != index && boxes_meet(part, neighbour, 2 * NEAR))
              visit(neighbour, seam_at(owner, other) == Seam::ROUNDED);
          }
        });
  }

  __device__ bool touches(Edge touched, Node node) {
    const Contact contact_kind = contact(touched, node);
    if (contact_kind == Contact::NEARLY) is_uncertain = true;
    return contact_kind == Contact::ON;
  }

  // The next split after `start`. Searching afresh each time needs no list, and most edges have
  // none.
  __device__ Split split_after(Node start) {
    Split nearest = {edge.to, edge, true};
    const auto offer = [&](const Split &split) {
      const i64 position = progress(edge, split.node);
      if (position > progress(edge, start) && position < progress(edge, nearest.node))
        nearest = split;
    };
    for_neighbours({start, edge.to}, [&](Edge other, bool is_gap) {
      const bool holds_start = touches(other, edge.from);
      const bool holds_end = touches(other, edge.to);
      const bool meets_from = touches(edge, other.from);
      const bool meets_to = touches(edge, other.to);
      if (meets_from) offer({other.from, other, true});
      if (meets_to) offer({other.to, other, true});
      // A sliver that has a vertex of the subject is kept.
      if (is_gap && feature == task.subject && (holds_start || holds_end || meets_from || meets_to))
        is_uncertain = true;
      if (!is_gap && !holds_start && !holds_end &&
          are_opposite(side(edge, other.from), side(edge, other.to)) &&
          are_opposite(side(other, edge.from), side(other, edge.to))) {
        bool is_exact = false;
        const Node node = crossing(edge, other, is_exact);
        offer({node, other, is_exact});
      }
    });
    return nearest;
  }

  __device__ void check_clearance(const Split &split) {
    for_neighbours({split.node, split.node}, [&](Edge other, bool) {
      const Contact contact_kind = contact(other, split.node);
      if (contact_kind == Contact::APART) return;
      const bool passes_through =
          split.is_exact ? contact_kind == Contact::ON
                         : are_collinear(edge, other) || are_collinear(split.crossing_edge, other);
      if (!passes_through) is_uncertain = true;
    });
  }

  // Which sides of a part a feature covers; `doubled` is twice the part's midpoint. Of coincident
  // edges the first represents all, and `is_repeat` is set if that is not this one.
  __device__ Cover cover_by(u32 coverer, Node doubled, Box cell, bool &is_repeat) {
    if (coverer == feature) return {true, false};
    const Box ray = {-FAR, cell.south, cell.east, cell.north};
    bool is_inside = false;
    Cover along = {false, false};
    const u32 *starts = work.job.feature_starts + coverer;
    walk(
        work.trees[EDGE_TREE], starts[0], starts[1], steps_left,
        [=](Box box) { return intersects(box, ray); },
        [&](u32 first, u32 end) {
          for (u32 other = first; other < end; ++other) {
            const Edge candidate = edge_at(work, other);
            const Edge twice = {candidate.from + candidate.from, candidate.to + candidate.to};
            if (spans(twice, doubled.y) && side(upward(twice), doubled) < 0) is_inside = !is_inside;
            if (!boxes_meet(twice, {doubled, doubled}, NEAR)) continue;
            // The midpoint may be in a gap that the part was not split at.
            if (seam_at(coverer, other) == Seam::ROUNDED &&
                contact(twice, doubled) != Contact::APART)
              is_uncertain = true;
            if (!are_collinear(edge, candidate)) continue;
            const bool starts_before = progress(edge, twice.from) < progress(edge, doubled);
            if (starts_before == (progress(edge, twice.to) < progress(edge, doubled))) continue;
            along = {starts_before, !starts_before};
            if (other < index) is_repeat = true;
          }
        });
    return along.left || along.right ? along : Cover{is_inside, is_inside};
  }

  // Which sides of a part the piece covers; neither if a coincident edge represents the part.
  __device__ Cover cover_of(Edge part) {
    const Node doubled = part.from + part.to;
    const i32 x = cell_of(doubled.x / 2);
    const i32 y = cell_of(doubled.y / 2);
    const Box cell = {x, y, x, y};
    if (!intersects(cell, window)) return {false, false};
    bool is_repeat = false;
    const Cover subject = cover_by(task.subject, doubled, cell, is_repeat);
    if (is_repeat || (!subject.left && !subject.right)) return {false, false};
    Cover others = {false, false};
    for_others(
        work, task, steps_left, [=](Box box) { return intersects(box, cell); },
        [&](u32 other) {
          const Cover cover = cover_by(other, doubled, cell, is_repeat);
          others = {others.left || cover.left, others.right || cover.right};
        });
    if (is_repeat) return {false, false};
    const bool keeps_inside = task.cut == PAIR || task.cut == LEFT_INSIDE;
    return {subject.left && others.left == keeps_inside,
            subject.right && others.right == keeps_inside};
  }

  __device__ EdgeAction action_if_unsplit() {
    const Cover cover = cover_of(edge);
    if (cover.left == cover.right) return EdgeAction::DROPPED;
    return cover.left ? EdgeAction::KEPT : EdgeAction::REVERSED;
  }

  // The action for all edges of a run: the first edge's, unless another feature's edge enters their
  // bounding box.
  __device__ EdgeAction action_of_run(Run run) {
    Box run_box = empty_box();
    for (u32 member = run.first; member < run.end; ++member)
      run_box = box_union(run_box, box_of(edge_at(work, member)));
    const Box search_box = box_intersection(run_box, window);
    for_runs(
        work, task, steps_left, [&](u32 owner) { return owner != feature; },
        [=](Box box) { return intersects(box, search_box); },
        [&](u32, u32 first, u32 end) {
          for (u32 other = first; other < end; ++other) {
            const Edge neighbour = edge_at(work, other);
            if (intersects(box_of(neighbour), run_box) && line_may_cross(neighbour, run_box))
              steps_left = 0;
          }
        });
    const EdgeAction shared = steps_left == 0 ? EdgeAction::SPLIT : action_if_unsplit();
    return steps_left == 0 ? EdgeAction::SPLIT : shared;
  }

  // The action for this edge. Even an isolated edge is split where a vertex of its own feature
  // touches it.
  __device__ EdgeAction action(EdgeAction of_run) {
    if (!intersects(box_of(edge), window) || seam_at(feature, index) != Seam::OPEN)
      return EdgeAction::DROPPED;
    is_uncertain = edge.from == edge.to;
    if (is_uncertain) return EdgeAction::DROPPED;
    is_isolated = of_run != EdgeAction::SPLIT;
    if (!(split_after(edge.from).node == edge.to)) return EdgeAction::SPLIT;
    const EdgeAction whole = is_isolated ? of_run : action_if_unsplit();
    if (steps_left == 0) is_uncertain = true;
    return whole;
  }

  // Calls `keep` with each half-edge of the edge. Each part costs steps, so the loop ends.
  template <typename Keep> __device__ void trace(Keep keep) {
    for (Node start = edge.from; !is_uncertain && !(start == edge.to);) {
      const Split split = split_after(start);
      if (!(split.node == edge.to)) check_clearance(split);
      const Edge part = {start, split.node};
      const Cover cover = cover_of(part);
      if (cover.left != cover.right) keep(cover.left ? part : reversed(part));
      if (steps_left == 0) is_uncertain = true;
      start = split.node;
    }
  }
};

__device__ inline Tracer tracer_of(const Work &work, Run run, u32 index) {
  const Task task = task_at(work, run.task);
  const Box window = window_of(work, task);
  return {work, task, window, run.feature, index, edge_at(work, index), MAX_STEPS, false, false};
}

KERNEL(THREADS) classify_runs(Work &work) {
  FOR_EACH(index, work.slot_count / FANOUT) {
    const Run run = work.runs[index];
    work.run_actions[index] = tracer_of(work, run, run.first).action_of_run(run);
  }
}

// Few edges are split. They are listed for later, so that they do not hold up their CUDA warps.
KERNEL(THREADS) find_whole_half_edges(Work &work) {
  FOR_EACH(slot, work.slot_count) {
    const Run run = work.runs[slot / FANOUT];
    const u32 index = run.first + slot % FANOUT;
    EdgeAction action = EdgeAction::DROPPED;
    const EdgeAction of_run = work.run_actions[slot / FANOUT];
    if (index < run.end && of_run != EdgeAction::DROPPED) {
      Tracer tracer = tracer_of(work, run, index);
      action = tracer.action(of_run);
      if (tracer.is_uncertain) mark_uncertain(work, run.task);
    }
    if (action == EdgeAction::SPLIT) work.split_slots[atomicAdd(&work.split_count, 1U)] = slot;
    work.actions[slot] = action;
    work.half_edge_offsets[slot] = action == EdgeAction::DROPPED ? 0 : 1;
  }
}

KERNEL(THREADS) write_whole_half_edges(Work &work) {
  FOR_EACH(slot, work.slot_count) {
    const u32 half_edge = work.half_edge_offsets[slot];
    if (work.actions[slot] == EdgeAction::SPLIT || work.half_edge_offsets[slot + 1] == half_edge)
      continue;
    const Run run = work.runs[slot / FANOUT];
    const Edge edge = edge_at(work, run.first + slot % FANOUT);
    work.half_edges[half_edge] = work.actions[slot] == EdgeAction::KEPT ? edge : reversed(edge);
    work.half_edge_tasks[half_edge] = run.task;
  }
}

KERNEL(THREADS) find_split_half_edges(Work &work) {
  const u64 start = first_free_byte(work);
  Part *parts = reinterpret_cast<Part *>(reinterpret_cast<u8 *>(&work) + start);
  FOR_EACH(position, work.split_count) {
    const u32 slot = work.split_slots[position];
    const Run run = work.runs[slot / FANOUT];
    Tracer tracer = tracer_of(work, run, run.first + slot % FANOUT);
    u32 count = 0;
    tracer.trace([&](Edge half_edge) {
      const u64 part = atomicAdd(&work.part_count, 1ULL);
      if (start + (part + 1) * sizeof(Part) <= work.job.arena_size)
        parts[part] = {half_edge, slot, count};
      ++count;
    });
    if (tracer.is_uncertain) mark_uncertain(work, run.task);
    work.half_edge_offsets[slot] = count;
  }
}

KERNEL(THREADS) write_split_half_edges(Work &work) {
  FOR_EACH(index, u32(work.part_count)) {
    const Part part = work.parts[index];
    const u32 first = work.half_edge_offsets[part.slot];
    if (work.half_edge_offsets[part.slot + 1] == first) continue;
    work.half_edges[first + part.nth] = part.half_edge;
    work.half_edge_tasks[first + part.nth] = work.runs[part.slot / FANOUT].task;
  }
}

KERNEL(THREADS) drop_uncertain_half_edges(Work &work) {
  FOR_EACH(slot, work.slot_count) {
    if (work.uncertain[work.runs[slot / FANOUT].task] != 0) work.half_edge_offsets[slot] = 0;
  }
}

// The minimum bytes that `allocate_half_edges` takes per half-edge. The host bounds the counts of
// half-edges and rings by it.
constexpr u64 HALF_EDGE_BYTES = sizeof(Edge) + 2 * sizeof(Chain) + 9 * sizeof(u32);

KERNEL(THREADS) allocate_half_edges(Work &work) {
  if (!is_allocator(work)) return;
  const u64 half_edges = work.total;
  work.half_edge_count = u32(half_edges);
  // The parts are allocated first, since they are already written there.
  allocate(work, work.parts, work.part_count);
  allocate(work, work.half_edges, half_edges);
  allocate(work, work.half_edge_tasks, half_edges);
  allocate(work, work.half_edge_table, 2 * half_edges);
  allocate(work, work.next, half_edges);
  allocate(work, work.previous, half_edges);
  allocate(work, work.chains[0], half_edges);
  allocate(work, work.chains[1], half_edges);
  allocate(work, work.boundaries, half_edges);
  allocate(work, work.boundary_shells, half_edges);
  allocate(work, work.western_boundaries, half_edges);
  allocate(work, work.ring_positions, half_edges);
  // A ring has at least three half-edges.
  allocate_keys(work, work.ring_order, half_edges / 3);
  allocate_tree(work, work.trees[HALF_EDGE_TREE], work.half_edge_count);
}
