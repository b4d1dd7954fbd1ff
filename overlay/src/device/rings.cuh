// Links darts into simple rings, and finds each hole's shell.
//
// Darts are linked twice. Keeping to the inside at each junction gives borders, which parts
// polygons that touch. Then keeping to the outside, within one border, parts a shell from the holes
// that touch it and those from each other.
#pragma once
#include "work.cuh"

enum Linking : u32 { INTO_BORDERS, INTO_RINGS };

__device__ inline u32 table_start(const Work &work, u32 task, Node node) {
  constexpr u64 ODD = 0x9e3779b97f4a7c15ULL;
  const auto mix = [](u64 hash, u64 value) { return (hash ^ hash >> 32 ^ value) * ODD; };
  const u64 hash = mix(mix(mix(mix(0, task), node.x), node.y), 0);
  return u32((hash >> 32) * (2 * work.dart_count) >> 32);
}

__device__ inline u32 table_step(const Work &work, u32 place) {
  return place + 1 == 2 * work.dart_count ? 0 : place + 1;
}

KERNEL(THREADS) clear_links(Work &work) {
  FOR_EACH(dart, work.dart_count) {
    work.dart_table[2 * dart] = NONE;
    work.dart_table[2 * dart + 1] = NONE;
    work.previous[dart] = dart;
    work.border_shells[dart] = NONE;
    work.western_borders[dart] = NONE;
  }
  FOR_EACH(task, work.task_count) {
    atomicMax(&work.most_darts_in_task, first_dart(work, task + 1) - first_dart(work, task));
  }
}

// Half the table stays empty, so every probe ends. Its order varies, but no choice depends on that.
KERNEL(THREADS) hash_darts(Work &work) {
  FOR_EACH(dart, work.dart_count) {
    u32 place = table_start(work, work.dart_tasks[dart], work.darts[dart].from);
    while (atomicCAS(work.dart_table + place, NONE, dart) != NONE) place = table_step(work, place);
  }
}

KERNEL(THREADS) link_darts(Work &work, u64 linking) {
  FOR_EACH(dart, work.dart_count) {
    const u32 task = work.dart_tasks[dart];
    const Edge own = work.darts[dart];
    const Stretch *stretches = work.stretches[0];
    u32 chosen = dart;
    for (u32 place = table_start(work, task, own.to); work.dart_table[place] != NONE;
         place = table_step(work, place)) {
      const u32 other = work.dart_table[place];
      if (work.dart_tasks[other] != task || !(work.darts[other].from == own.to)) continue;
      if (linking == INTO_RINGS && stretches[other].least != stretches[dart].least) continue;
      if (chosen == dart ||
          is_met_sooner(own.from - own.to, work.darts[other].to - own.to,
                        work.darts[chosen].to - own.to, linking == INTO_RINGS ? 1 : -1))
        chosen = other;
    }
    if (chosen == dart) doubt(work, task);
    if (linking == INTO_RINGS) work.borders[dart] = stretches[dart].least;
    work.next[dart] = chosen;
    atomicExch(work.previous + chosen, dart);
  }
}

KERNEL(THREADS) start_stretches(Work &work) {
  FOR_EACH(dart, work.dart_count) {
    const u32 next = work.next[dart];
    // What follows relies on the links of a settled task forming cycles.
    if (work.previous[next] != dart) doubt(work, work.dart_tasks[dart]);
    work.stretches[0][dart] = {next, dart, 0};
  }
}

// Pointer jumping. Rounds run in twos, so that the last one writes the first list.
KERNEL(THREADS) double_stretches(Work &work, u64 round) {
  const Stretch *known = work.stretches[round % 2];
  FOR_EACH(dart, 1ULL << (round - round % 2) < work.most_darts_in_task ? work.dart_count : 0) {
    const Stretch own = known[dart];
    const Stretch ahead = known[own.to];
    Stretch both = {ahead.to, own.least, own.steps_to_least};
    if (ahead.least != own.least) {
      const Node here = work.darts[own.least].from;
      const Node there = work.darts[ahead.least].from;
      if (there < here || (there == here && ahead.least < own.least)) {
        both.least = ahead.least;
        both.steps_to_least = (1U << round) + ahead.steps_to_least;
      }
    }
    work.stretches[1 - round % 2][dart] = both;
  }
}

__device__ inline bool names_ring(const Work &work, u32 dart) {
  return work.stretches[0][dart].least == dart;
}

KERNEL(THREADS) find_shells(Work &work) {
  FOR_EACH(dart, work.dart_count) {
    if (!names_ring(work, dart)) continue;
    // At its least node a simple ring turns the way that it winds.
    const i128 turn = side(work.darts[work.previous[dart]], work.darts[dart].to);
    if (turn == 0 ||
        (turn > 0 && atomicExch(work.border_shells + work.borders[dart], dart) != NONE))
      doubt(work, work.dart_tasks[dart]);
  }
}

// West of a border without a shell lies its polygon's inside, and then another of its borders.
KERNEL(THREADS) look_west(Work &work) {
  FOR_EACH(border, work.dart_count) {
    if (work.borders[border] != border || work.border_shells[border] != NONE) continue;
    const u32 task = work.dart_tasks[border];
    const Node start = work.darts[border].from;
    Box ray = {-FAR, cell_of(start.y), cell_of(start.x), cell_of(start.y)};
    u32 nearest = NONE;
    u32 steps_left = MAX_STEPS;
    walk(
        work.trees[DART_TREE], first_dart(work, task), first_dart(work, task + 1), steps_left,
        [&](Box box) { return meet(box, ray); },
        [&](u32 first, u32 end) {
          for (u32 dart = first; dart < end; ++dart) {
            const Edge edge = upward(work.darts[dart]);
            if (!spans(edge, start.y) || side(edge, start) >= 0) continue;
            if (nearest != NONE && !is_right_of(edge, upward(work.darts[nearest]))) continue;
            nearest = dart;
            ray.west = box_of(edge).west;
          }
        });
    if (nearest != NONE && steps_left > 0) work.western_borders[border] = work.borders[nearest];
  }
}

KERNEL(THREADS) give_rings_to_shells(Work &work) {
  FOR_EACH(ring, work.dart_count) {
    if (!names_ring(work, ring)) continue;
    u32 shell = NONE;
    u32 border = work.borders[ring];
    for (u32 step = 0; step < MAX_STEPS && shell == NONE && border != NONE; ++step) {
      shell = work.border_shells[border];
      border = work.western_borders[border];
    }
    if (shell == NONE) doubt(work, work.dart_tasks[ring]);
    work.ring_places[ring] = shell;
  }
}
