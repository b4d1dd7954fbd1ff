// Splits edges where they meet, and keeps the parts that have the piece on just one side.
//
// A task is settled only if each vertex and crossing is either exactly on an edge or not near it.
// Then rounding the crossings changes no topology, and the middle of a rounded part is on the same
// side of every other edge as the exact part is.
#pragma once
#include "tasks.cuh"

// Whether an area lies on either side of a part of an edge.
struct Cover {
  bool left, right;
};

struct Split {
  Node node;
  // The edge that crosses there. It matters only if the node was rounded.
  Edge overlay_backend;
  bool is_exact;
};

// Follows one edge through one task.
struct Tracer {
  const Work &work;
  Task task;
  Box window;
  u32 feature;
  u32 index;
  Edge edge;
  u32 steps_left;
  bool is_doubtful;
  // Known to have no other feature's edge near it.
  bool is_alone;

  // Visits at least those of the task's other edges that come near `part` within the window.
  template <typename Visit> __device__ void for_neighbours(Edge part, Visit visit) {
    const Box reach = common(box_of(part), window);
    for_runs(
        work, task, steps_left, [&](u32 owner) { return !is_alone || owner == feature; },
        [&](Box box) { return meet(box, reach) && may_pass(edge, box); },
        [&](u32, u32 first, u32 end) {
          for (u32 other = first; other < end; ++other) {
            const Edge neighbour = edge_at(work, other);
            if (other != index && boxes_meet(part, neighbour, 2 * NEAR)) visit(neighbour);
          }
        });
  }

  __device__ bool touches(Edge touched, Node node) {
    const Contact found = contact(touched, node);
    if (found == Contact::NEARLY) is_doubtful = true;
    return found == Contact::ON;
  }

  // Searching afresh for each split needs no list of them, and most edges have none.
  __device__ Split split_after(Node start) {
    Split nearest = {edge.to, edge, true};
    const auto offer = [&](const Split &split) {
      const i64 place = progress(edge, split.node);
      if (place > progress(edge, start) && place < progress(edge, nearest.node)) nearest = split;
    };
    for_neighbours({start, edge.to}, [&](Edge other) {
      const bool holds_start = touches(other, edge.from);
      const bool holds_end = touches(other, edge.to);
      if (touches(edge, other.from)) offer({other.from, other, true});
      if (touches(edge, other.to)) offer({other.to, other, true});
      if (!holds_start && !holds_end &&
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
    for_neighbours({split.node, split.node}, [&](Edge other) {
      const Contact found = contact(other, split.node);
      if (found == Contact::APART) return;
      const bool passes_through =
          split.is_exact ? found == Contact::ON
                         : are_collinear(edge, other) || are_collinear(split.overlay_backend, other);
      if (!passes_through) is_doubtful = true;
    });
  }

  // How a feature covers the part whose middle is half of `doubled`. Of edges that run along
  // each other the first speaks for all; `is_repeat` is set if that is not this one.
  __device__ Cover cover_by(u32 coverer, Node doubled, Box spot, bool &is_repeat) {
    if (coverer == feature) return {true, false};
    const Box ray = {-FAR, spot.south, spot.east, spot.north};
    bool is_inside = false;
    Cover along = {false, false};
    const u32 *starts = work.job.feature_starts + coverer;
    walk(
        work.trees[EDGE_TREE], starts[0], starts[1], steps_left,
        [=](Box box) { return meet(box, ray); },
        [&](u32 first, u32 end) {
          for (u32 other = first; other < end; ++other) {
            const Edge plain = edge_at(work, other);
            const Edge twice = {plain.from + plain.from, plain.to + plain.to};
            if (spans(twice, doubled.y) && side(upward(twice), doubled) < 0) is_inside = !is_inside;
            if (!boxes_meet(twice, {doubled, doubled}, NEAR) || !are_collinear(edge, plain))
              continue;
            const bool starts_before = progress(edge, twice.from) < progress(edge, doubled);
            if (starts_before == (progress(edge, twice.to) < progress(edge, doubled))) continue;
            along = {starts_before, !starts_before};
            if (other < index) is_repeat = true;
          }
        });
    return along.left || along.right ? along : Cover{is_inside, is_inside};
  }

  // How the piece covers a part, or not at all if another edge speaks for it.
  __device__ Cover cover_of(Edge part) {
    const Node doubled = part.from + part.to;
    const i32 x = cell_of(doubled.x / 2);
    const i32 y = cell_of(doubled.y / 2);
    const Box spot = {x, y, x, y};
    if (!meet(spot, window)) return {false, false};
    bool is_repeat = false;
    const Cover subject = cover_by(task.subject, doubled, spot, is_repeat);
    if (is_repeat || (!subject.left && !subject.right)) return {false, false};
    Cover others = {false, false};
    for_others(
        work, task, steps_left, [=](Box box) { return meet(box, spot); },
        [&](u32 other) {
          const Cover cover = cover_by(other, doubled, spot, is_repeat);
          others = {others.left || cover.left, others.right || cover.right};
        });
    if (is_repeat) return {false, false};
    const bool keeps_inside = task.cut == PAIR || task.cut == LEFT_INSIDE;
    return {subject.left && others.left == keeps_inside,
            subject.right && others.right == keeps_inside};
  }

  __device__ Fate fate_if_whole() {
    const Cover cover = cover_of(edge);
    if (cover.left == cover.right) return Fate::DROPPED;
    return cover.left ? Fate::KEPT : Fate::REVERSED;
  }

  // The edges of a run share the first one's fate, unless another feature's edge enters their box.
  __device__ Fate fate_of_run(Run run) {
    Box own = no_box();
    for (u32 member = run.first; member < run.end; ++member)
      own = around(own, box_of(edge_at(work, member)));
    const Box reach = common(own, window);
    for_runs(
        work, task, steps_left, [&](u32 owner) { return owner != feature; },
        [=](Box box) { return meet(box, reach); },
        [&](u32, u32 first, u32 end) {
          for (u32 other = first; other < end; ++other) {
            const Edge neighbour = edge_at(work, other);
            if (meet(box_of(neighbour), own) && may_pass(neighbour, own)) steps_left = 0;
          }
        });
    const Fate shared = steps_left == 0 ? Fate::SPLIT : fate_if_whole();
    return steps_left == 0 ? Fate::SPLIT : shared;
  }

  // Even an edge that is alone is split where a vertex of its own feature touches it.
  __device__ Fate fate(Fate of_run) {
    if (!meet(box_of(edge), window)) return Fate::DROPPED;
    is_doubtful = edge.from == edge.to;
    if (is_doubtful) return Fate::DROPPED;
    is_alone = of_run != Fate::SPLIT;
    if (!(split_after(edge.from).node == edge.to)) return Fate::SPLIT;
    const Fate whole = is_alone ? of_run : fate_if_whole();
    if (steps_left == 0) is_doubtful = true;
    return whole;
  }

  // Each part costs steps, so this ends.
  template <typename Keep> __device__ void trace(Keep keep) {
    for (Node start = edge.from; !is_doubtful && !(start == edge.to);) {
      const Split split = split_after(start);
      if (!(split.node == edge.to)) check_clearance(split);
      const Edge part = {start, split.node};
      const Cover cover = cover_of(part);
      if (cover.left != cover.right) keep(cover.left ? part : reversed(part));
      if (steps_left == 0) is_doubtful = true;
      start = split.node;
    }
  }
};

__device__ inline Tracer tracer_of(const Work &work, Run run, u32 index) {
  const Task task = task_at(work, run.task);
  const Box window = window_of(work, task);
  return {work, task, window, run.feature, index, edge_at(work, index), MAX_STEPS, false, false};
}

KERNEL(THREADS) judge_runs(Work &work) {
  FOR_EACH(index, work.slot_count / FAN) {
    const Run run = work.runs[index];
    work.run_fates[index] = tracer_of(work, run, run.first).fate_of_run(run);
  }
}

// Few edges are split. They are listed for later, so that they do not hold up their warps.
KERNEL(THREADS) find_whole_darts(Work &work) {
  FOR_EACH(slot, work.slot_count) {
    const Run run = work.runs[slot / FAN];
    const u32 index = run.first + slot % FAN;
    Fate fate = Fate::DROPPED;
    const Fate of_run = work.run_fates[slot / FAN];
    if (index < run.end && of_run != Fate::DROPPED) {
      Tracer tracer = tracer_of(work, run, index);
      fate = tracer.fate(of_run);
      if (tracer.is_doubtful) doubt(work, run.task);
    }
    if (fate == Fate::SPLIT) work.split_slots[atomicAdd(&work.split_count, 1U)] = slot;
    work.fates[slot] = fate;
    work.dart_offsets[slot] = fate == Fate::DROPPED ? 0 : 1;
  }
}

KERNEL(THREADS) write_whole_darts(Work &work) {
  FOR_EACH(slot, work.slot_count) {
    const u32 dart = work.dart_offsets[slot];
    if (work.fates[slot] == Fate::SPLIT || work.dart_offsets[slot + 1] == dart) continue;
    const Run run = work.runs[slot / FAN];
    const Edge edge = edge_at(work, run.first + slot % FAN);
    work.darts[dart] = work.fates[slot] == Fate::KEPT ? edge : reversed(edge);
    work.dart_tasks[dart] = run.task;
  }
}

KERNEL(THREADS) find_split_darts(Work &work) {
  const u64 start = first_free_byte(work);
  Part *parts = reinterpret_cast<Part *>(reinterpret_cast<u8 *>(&work) + start);
  FOR_EACH(place, work.split_count) {
    const u32 slot = work.split_slots[place];
    const Run run = work.runs[slot / FAN];
    Tracer tracer = tracer_of(work, run, run.first + slot % FAN);
    u32 count = 0;
    tracer.trace([&](Edge dart) {
      const u64 part = atomicAdd(&work.part_count, 1ULL);
      if (start + (part + 1) * sizeof(Part) <= work.job.arena_size)
        parts[part] = {dart, slot, count};
      ++count;
    });
    if (tracer.is_doubtful) doubt(work, run.task);
    work.dart_offsets[slot] = count;
  }
}

KERNEL(THREADS) write_split_darts(Work &work) {
  FOR_EACH(index, u32(work.part_count)) {
    const Part part = work.parts[index];
    const u32 first = work.dart_offsets[part.slot];
    if (work.dart_offsets[part.slot + 1] == first) continue;
    work.darts[first + part.nth] = part.dart;
    work.dart_tasks[first + part.nth] = work.runs[part.slot / FAN].task;
  }
}

KERNEL(THREADS) drop_doubtful_darts(Work &work) {
  FOR_EACH(slot, work.slot_count) {
    if (work.doubts[work.runs[slot / FAN].task] != 0) work.dart_offsets[slot] = 0;
  }
}

// What `allot_darts` takes for each, at least. From it the host bounds the darts and rings.
constexpr u64 DART_BYTES = sizeof(Edge) + 2 * sizeof(Stretch) + 9 * sizeof(u32);

KERNEL(THREADS) allot_darts(Work &work) {
  if (!is_allotter(work)) return;
  const u64 darts = work.total;
  work.dart_count = u32(darts);
  // These come first, since they already lie there.
  allot(work, work.parts, work.part_count);
  allot(work, work.darts, darts);
  allot(work, work.dart_tasks, darts);
  allot(work, work.dart_table, 2 * darts);
  allot(work, work.next, darts);
  allot(work, work.previous, darts);
  allot(work, work.stretches[0], darts);
  allot(work, work.stretches[1], darts);
  allot(work, work.borders, darts);
  allot(work, work.border_shells, darts);
  allot(work, work.western_borders, darts);
  allot(work, work.ring_places, darts);
  // A ring has at least three darts.
  allot_keys(work, work.ring_order, darts / 3);
  allot_tree(work, work.trees[DART_TREE], work.dart_count);
}
