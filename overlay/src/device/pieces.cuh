// Writes the rings in the layout of the host's `Areas`.
#pragma once
#include "rings.cuh"
#include "tasks.cuh"

__device__ inline bool is_certain(const Work &work, u32 half_edge) {
  return work.uncertain[work.half_edge_tasks[half_edge]] == 0;
}

// The keys sort by task, then by exterior ring, with each exterior ring ahead of its holes.
KERNEL(THREADS) list_rings(Work &work) {
  FOR_EACH(ring, work.half_edge_count) {
    if (!is_ring_leader(work, ring) || !is_certain(work, ring)) continue;
    const u32 shell = work.ring_positions[ring];
    work.ring_order[atomicAdd(&work.out.ring_count, 1U)] =
        u64(shell) << 32 | (ring == shell ? 0 : ring + 1);
  }
}

KERNEL(THREADS) allocate_rings(Work &work) {
  if (!is_allocator(work)) return;
  work.key_count = work.out.ring_count;
  allocate(work, work.out.are_holes, work.out.ring_count);
  allocate_counts(work, work.out.ring_offsets, work.out.ring_count);
}

KERNEL(THREADS) measure_rings(Work &work) {
  FOR_EACH(position, work.out.ring_count) {
    const u64 key = work.ring_order[position];
    const bool is_hole = u32(key) != 0;
    const u32 ring = is_hole ? u32(key) - 1 : u32(key >> 32);
    work.ring_positions[ring] = position;
    work.out.are_holes[position] = is_hole ? 1 : 0;
    work.out.ring_offsets[position] = 1 + work.chains[0][work.next[ring]].steps_to_min;
  }
}

KERNEL(THREADS) allocate_nodes(Work &work) {
  if (!is_allocator(work)) return;
  // The second list of chains is free by now, and there is at most one node per half-edge.
  static_assert(sizeof(Node) == sizeof(Chain));
  work.out.nodes = reinterpret_cast<Node *>(work.chains[1]);
  work.out.node_count = u32(work.total);
  allocate_counts(work, work.piece_offsets, work.task_count);
}

KERNEL(THREADS) write_nodes(Work &work) {
  FOR_EACH(half_edge, work.half_edge_count) {
    if (!is_certain(work, half_edge)) continue;
    const Chain chain = work.chains[0][half_edge];
    const u32 *offsets = work.out.ring_offsets + work.ring_positions[chain.min];
    const u32 position = chain.min == half_edge ? offsets[0] : offsets[1] - chain.steps_to_min;
    work.out.nodes[position] = work.half_edges[half_edge].from;
  }
}

__device__ inline u32 first_ring(const Work &work, u32 task) {
  return count_below(work.ring_order, work.out.ring_count, u64(first_half_edge(work, task)) << 32);
}

// Lists the non-empty pieces. It runs twice: to count, and then to write.
KERNEL(THREADS) find_pieces(Work &work, u64 writes) {
  FOR_EACH(index, work.task_count) {
    const u32 ring = first_ring(work, index);
    const bool is_piece = work.uncertain[index] != 0 || first_ring(work, index + 1) > ring;
    if (writes == 0) {
      work.piece_offsets[index] = is_piece ? 1 : 0;
    } else if (is_piece) {
      const Task task = task_at(work, index);
      work.out.pieces[work.piece_offsets[index]] = {task.cut, task.subject, task.other, ring,
                                                    work.uncertain[index]};
    }
  }
}

KERNEL(THREADS) allocate_pieces(Work &work) {
  if (!is_allocator(work)) return;
  work.out.piece_count = u32(work.total);
  allocate(work, work.out.pieces, work.total);
}

KERNEL(THREADS) report(const Work &work, const Job &, Outcome &outcome) {
  if (thread_index() == 0) outcome = work.out;
}
