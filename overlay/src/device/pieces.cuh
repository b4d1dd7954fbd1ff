// Lays the rings out as the host's `Areas` has them.
#pragma once
#include "rings.cuh"
#include "tasks.cuh"

__device__ inline bool is_settled(const Work &work, u32 dart) {
  return work.doubts[work.dart_tasks[dart]] == 0;
}

// The keys sort by task, then by shell, with each shell ahead of its holes.
KERNEL(THREADS) list_rings(Work &work) {
  FOR_EACH(ring, work.dart_count) {
    if (!names_ring(work, ring) || !is_settled(work, ring)) continue;
    const u32 shell = work.ring_places[ring];
    work.ring_order[atomicAdd(&work.out.ring_count, 1U)] =
        u64(shell) << 32 | (ring == shell ? 0 : ring + 1);
  }
}

KERNEL(THREADS) allot_rings(Work &work) {
  if (!is_allotter(work)) return;
  work.key_count = work.out.ring_count;
  allot(work, work.out.are_holes, work.out.ring_count);
  allot_counts(work, work.out.ring_offsets, work.out.ring_count);
}

KERNEL(THREADS) measure_rings(Work &work) {
  FOR_EACH(place, work.out.ring_count) {
    const u64 key = work.ring_order[place];
    const bool is_hole = u32(key) != 0;
    const u32 ring = is_hole ? u32(key) - 1 : u32(key >> 32);
    work.ring_places[ring] = place;
    work.out.are_holes[place] = is_hole ? 1 : 0;
    work.out.ring_offsets[place] = 1 + work.stretches[0][work.next[ring]].steps_to_least;
  }
}

KERNEL(THREADS) allot_nodes(Work &work) {
  if (!is_allotter(work)) return;
  // The second list of stretches is free by now, and there is at most a node for each dart.
  static_assert(sizeof(Node) == sizeof(Stretch));
  work.out.nodes = reinterpret_cast<Node *>(work.stretches[1]);
  work.out.node_count = u32(work.total);
  allot_counts(work, work.piece_offsets, work.task_count);
}

KERNEL(THREADS) write_nodes(Work &work) {
  FOR_EACH(dart, work.dart_count) {
    if (!is_settled(work, dart)) continue;
    const Stretch stretch = work.stretches[0][dart];
    const u32 *offsets = work.out.ring_offsets + work.ring_places[stretch.least];
    const u32 place = stretch.least == dart ? offsets[0] : offsets[1] - stretch.steps_to_least;
    work.out.nodes[place] = work.darts[dart].from;
  }
}

__device__ inline u32 first_ring(const Work &work, u32 task) {
  return count_below(work.ring_order, work.out.ring_count, u64(first_dart(work, task)) << 32);
}

// Runs twice: to count, and then to write.
KERNEL(THREADS) find_pieces(Work &work, u64 writes) {
  FOR_EACH(index, work.task_count) {
    const u32 ring = first_ring(work, index);
    const bool is_piece = work.doubts[index] != 0 || first_ring(work, index + 1) > ring;
    if (writes == 0) {
      work.piece_offsets[index] = is_piece ? 1 : 0;
    } else if (is_piece) {
      const Task task = task_at(work, index);
      work.out.pieces[work.piece_offsets[index]] = {task.cut, task.subject, task.other, ring,
                                                    work.doubts[index]};
    }
  }
}

KERNEL(THREADS) allot_pieces(Work &work) {
  if (!is_allotter(work)) return;
  work.out.piece_count = u32(work.total);
  allot(work, work.out.pieces, work.total);
}

KERNEL(THREADS) report(const Work &work, const Job &, Outcome &outcome) {
  if (thread_index() == 0) outcome = work.out;
}
