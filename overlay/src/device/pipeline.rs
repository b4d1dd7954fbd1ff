//! Uploads two layers, queues every kernel, and downloads the pieces.

use std::collections::HashMap;
use std::sync::Arc;

use tilery_gpu::{
    Batch, BatchKind, Compiler, Device, DevicePtr, GpuError, Kernel, Lane, Module, Program,
    shared_struct,
};

use self::Step::{Boxes, Each, Once, PointerJumping, Scan, Search, Sort};
use super::DeviceRun;
use super::fallback::{DevicePieces, Piece};
use crate::{Areas, Cut, Node};

const THREADS: usize = 128;
/// This many thread blocks fill a large device.
const MAX_BLOCKS: usize = 2048;
/// Searches use more and therefore shorter thread blocks, so that a tile's kernels can start in
/// between.
const MAX_SEARCH_BLOCKS: usize = 1 << 16;
const TREE_LEVELS: u64 = 9;
/// An upper bound on the size of the kernels' `Work`, which they put at the start of the arena
/// unchecked.
const MIN_ARENA: usize = 4096;
/// A lower bound on the bytes that the kernels allocate per half-edge.
const HALF_EDGE_BYTES: usize = 96;

pub(super) const PROGRAM: Program = Program {
    name: "overlay",
    source: include_str!("overlay.cu"),
    headers: &[
        ("exact.cuh", include_str!("exact.cuh")),
        ("tree.cuh", include_str!("tree.cuh")),
        ("work.cuh", include_str!("work.cuh")),
        ("lists.cuh", include_str!("lists.cuh")),
        ("tasks.cuh", include_str!("tasks.cuh")),
        ("seams.cuh", include_str!("seams.cuh")),
        ("half_edges.cuh", include_str!("half_edges.cuh")),
        ("rings.cuh", include_str!("rings.cuh")),
        ("pieces.cuh", include_str!("pieces.cuh")),
    ],
    layouts: &[Job::layout_checks, Outcome::layout_checks, Piece::layout_checks, constant_checks],
};

fn constant_checks() -> String {
    format!(
        "static_assert(THREADS == {THREADS} && LEVELS == {TREE_LEVELS});
         static_assert(sizeof(Work) <= {MIN_ARENA} && HALF_EDGE_BYTES >= {HALF_EDGE_BYTES});\n"
    )
}

shared_struct! {
    /// The input of an overlay: both layers concatenated, the left first.
    struct Job {
        nodes: DevicePtr,
        /// The first node of each ring, followed by the node count.
        ring_starts: DevicePtr,
        /// The first node of each feature, followed by the node count.
        feature_starts: DevicePtr,
        arena_size: u64,
        rings: u32,
        features: u32,
        left_features: u32,
        /// A bit for each kind of piece that is wanted.
        cuts: u32,
    }
}

shared_struct! {
    /// Where in the arena the result lies.
    struct Outcome {
        nodes: DevicePtr,
        ring_offsets: DevicePtr,
        are_holes: DevicePtr,
        pieces: DevicePtr,
        bytes_used: u64,
        node_count: u32,
        ring_count: u32,
        piece_count: u32,
        out_of_memory: u32,
    }
}

#[derive(Clone, Copy)]
enum Tree {
    Edges,
    Features,
    HalfEdges,
}

#[derive(Clone, Copy)]
enum Keys {
    Features,
    Pairs,
    Rings,
}

#[derive(Clone, Copy)]
enum Step {
    /// A kernel for a single thread.
    Once(&'static str),
    /// A kernel that does little for each item of a list, and its argument if it takes one.
    Each(&'static str, u64),
    /// A kernel that searches a tree for each item.
    Search(&'static str),
    /// Turns the counts that were last allocated into offsets.
    Scan,
    /// Sorts the keys that were last allocated.
    Sort(Keys),
    Boxes(Tree),
    /// Finds the minimum half-edge of each cycle.
    PointerJumping,
}

const COUNT: u64 = 0;
const WRITE: u64 = 1;
const INTO_BOUNDARIES: u64 = 0;
const INTO_RINGS: u64 = 1;

const STAGES: [(&str, &[Step]); 5] = [
    (
        "index",
        &[
            Once("allocate_features"),
            Each("close_rings", 0),
            Boxes(Tree::Edges),
            Each("box_features", 0),
            Sort(Keys::Features),
            Boxes(Tree::Features),
        ],
    ),
    (
        "pair",
        &[
            Each("find_pairs", COUNT),
            Scan,
            Once("allocate_tasks"),
            Each("find_pairs", WRITE),
            Sort(Keys::Pairs),
            Each("find_runs", COUNT),
            Scan,
            Once("allocate_runs"),
            Each("find_runs", WRITE),
        ],
    ),
    (
        "split",
        &[
            Search("find_seams"),
            Search("classify_runs"),
            Search("find_whole_half_edges"),
            Search("find_split_half_edges"),
            Each("drop_uncertain_half_edges", 0),
            Scan,
            Once("allocate_half_edges"),
            Each("write_whole_half_edges", 0),
            Each("write_split_half_edges", 0),
        ],
    ),
    (
        "link",
        &[
            Each("clear_links", 0),
            Each("hash_half_edges", 0),
            Each("link_half_edges", INTO_BOUNDARIES),
            PointerJumping,
            Each("link_half_edges", INTO_RINGS),
            PointerJumping,
        ],
    ),
    (
        "assemble",
        &[
            Each("find_shells", 0),
            Boxes(Tree::HalfEdges),
            Each("cast_rays_west", 0),
            Each("assign_holes", 0),
            Each("list_rings", 0),
            Once("allocate_rings"),
            Sort(Keys::Rings),
            Each("measure_rings", 0),
            Scan,
            Once("allocate_nodes"),
            Each("write_nodes", 0),
            Each("find_pieces", COUNT),
            Scan,
            Once("allocate_pieces"),
            Each("find_pieces", WRITE),
            Once("report"),
        ],
    ),
];

/// One launch. Every kernel takes the arena first.
struct Launch {
    kernel: &'static str,
    blocks: usize,
    arguments: [u64; 2],
}

/// What the host knows of an overlay's size, from which it bounds the rounds of each step.
#[derive(Clone, Copy)]
struct Sizes {
    nodes: usize,
    features: [usize; 2],
    arena: usize,
}

impl Step {
    /// The launches of this step. `ends` are the addresses of the job and its outcome.
    fn launches(self, Sizes { nodes, features, arena }: Sizes, ends: [u64; 2]) -> Vec<Launch> {
        let blocks = nodes.div_ceil(THREADS).max(1);
        let each = |kernel, arguments| Launch { kernel, blocks: blocks.min(MAX_BLOCKS), arguments };
        let doublings = |kernel, max: usize| {
            let rounds = 0..max.next_power_of_two().ilog2().next_multiple_of(2);
            rounds.map(move |round| each(kernel, [round.into(), 0]))
        };
        match self {
            Once(kernel) => vec![Launch { kernel, blocks: 1, arguments: ends }],
            Each(kernel, argument) => vec![each(kernel, [argument, 0])],
            Search(kernel) => {
                let blocks = (4 * blocks).min(MAX_SEARCH_BLOCKS);
                vec![Launch { kernel, blocks, arguments: [0; 2] }]
            }
            Scan => vec![each("sum_counts", [0; 2]), each("scan_counts", [0; 2])],
            Sort(keys) => {
                let max = match keys {
                    Keys::Features => features[0] + features[1],
                    Keys::Pairs => (features[0] * features[1]).min(arena / size_of::<u64>()),
                    Keys::Rings => arena / HALF_EDGE_BYTES / 3,
                };
                doublings("merge_keys", max).collect()
            }
            Boxes(tree) => {
                (0..TREE_LEVELS).map(|level| each("box_level", [tree as u64, level])).collect()
            }
            PointerJumping => {
                let jumps = doublings("double_chains", arena / HALF_EDGE_BYTES);
                [each("start_chains", [0; 2])].into_iter().chain(jumps).collect()
            }
        }
    }
}

/// The loaded kernels.
#[derive(Debug)]
pub(super) struct Pipeline {
    kernels: HashMap<&'static str, Kernel>,
    scratch: usize,
}

impl Pipeline {
    /// Loads the kernels for a lane with `scratch` bytes.
    pub(super) fn load(
        device: &Arc<Device>,
        compiler: &Compiler,
        scratch: usize,
    ) -> Result<Self, GpuError> {
        let module = Module::load(device, compiler, &PROGRAM)?;
        let any = Sizes { nodes: 1, features: [1; 2], arena: MIN_ARENA };
        let steps = STAGES.iter().flat_map(|(_, steps)| *steps);
        let kernels = steps
            .flat_map(|step| step.launches(any, [0; 2]))
            .map(|launch| Ok((launch.kernel, module.kernel(launch.kernel, THREADS as u32)?)));
        Ok(Self { kernels: kernels.collect::<Result<_, GpuError>>()?, scratch })
    }

    /// Runs one overlay. Fails with [`GpuError::Full`] if the lane has too little memory.
    pub(super) fn run(
        &self,
        lane: &mut Lane,
        layers: [&Areas; 2],
        cuts: &[Cut],
    ) -> Result<(DevicePieces, DeviceRun), GpuError> {
        let mut batch = lane.begin()?;
        let report = batch.results(size_of::<Outcome>())?;
        let (job, arena, sizes) = self.send(&mut batch, layers, cuts)?;
        for (stage, steps) in STAGES {
            let ends = [job.0, report.address.0];
            for launch in steps.iter().flat_map(|step| step.launches(sizes, ends)) {
                let arguments = [arena.0, launch.arguments[0], launch.arguments[1]];
                // SAFETY: each kernel takes these arguments or a prefix of them, and stays within
                // the batch's memory.
                unsafe {
                    batch.launch(&self.kernels[launch.kernel], (launch.blocks, 1), &arguments)
                }?;
            }
            batch.end_stage(stage)?;
        }
        batch.fetch(report.range.end, true)?;
        let outcome: Outcome = bytemuck::pod_read_unaligned(&batch.fetched()[report.range]);
        if outcome.out_of_memory != 0 {
            return Err(GpuError::Full);
        }
        let device_pieces = receive(&mut batch, &outcome)?;
        let bytes = self.scratch - sizes.arena + outcome.bytes_used as usize;
        Ok((device_pieces, DeviceRun { stages: batch.stage_times().collect(), bytes }))
    }

    /// Uploads the layers. Returns the addresses of the job and of the arena, which is all
    /// remaining memory.
    fn send(
        &self,
        batch: &mut Batch<'_>,
        [left, right]: [&Areas; 2],
        cuts: &[Cut],
    ) -> Result<(DevicePtr, DevicePtr, Sizes), GpuError> {
        let node_count = left.nodes.len() + right.nodes.len();
        let nodes = batch.scratch(node_count * size_of::<Node>())?;
        let mut starts = Vec::new();
        let layers = [(left, 0), (right, left.nodes.len() as u32)];
        for (layer, before) in layers {
            let offsets = &layer.ring_offsets[..layer.are_holes.len()];
            starts.extend(offsets.iter().map(|start| before + start));
        }
        let rings = starts.len();
        starts.push(node_count as u32);
        for (layer, before) in layers {
            let offsets = &layer.feature_offsets[..layer.len()];
            starts.extend(offsets.iter().map(|&ring| before + layer.ring_offsets[ring as usize]));
        }
        starts.push(node_count as u32);
        let ring_starts = batch.scratch(size_of_val(&starts[..]))?;
        let arena = batch.scratch(MIN_ARENA)?;
        let arena_size = self.scratch - (arena.0 - nodes.0) as usize;
        let features = left.len() + right.len();
        let job = batch.send(&[Job {
            nodes,
            ring_starts,
            feature_starts: ring_starts + (rings + 1) * size_of::<u32>(),
            arena_size: arena_size as u64,
            rings: rings as u32,
            features: features as u32,
            left_features: left.len() as u32,
            cuts: cuts.iter().fold(0, |bits, &cut| bits | 1 << cut as u32),
        }])?;
        batch.transfer(BatchKind::Overlay, features)?;
        // SAFETY: each destination was allocated above with this size.
        unsafe {
            batch.copy_in(&[
                (nodes, bytemuck::cast_slice(&left.nodes)),
                (nodes + size_of_val(&left.nodes[..]), bytemuck::cast_slice(&right.nodes)),
                (ring_starts, bytemuck::cast_slice(&starts)),
            ])
        }?;
        batch.end_stage("upload")?;
        let features = [left.len(), right.len()];
        Ok((job, arena, Sizes { nodes: node_count, features, arena: arena_size }))
    }
}

fn receive(batch: &mut Batch<'_>, outcome: &Outcome) -> Result<DevicePieces, GpuError> {
    let rings = outcome.ring_count as usize;
    // SAFETY: the kernels allocated and wrote these lists.
    let (nodes, ring_offsets, are_holes, pieces) = unsafe {
        (
            batch.copy_out(outcome.nodes, outcome.node_count as usize)?,
            batch.copy_out(outcome.ring_offsets, rings + 1)?,
            batch.copy_out::<u8>(outcome.are_holes, rings)?,
            batch.copy_out::<Piece>(outcome.pieces, outcome.piece_count as usize)?,
        )
    };
    batch.end_stage("download")?;
    // A stage has a time only once the stream has passed its end.
    batch.fetch(0, false)?;
    let are_holes = are_holes.into_iter().map(|flag| flag != 0).collect();
    let feature_offsets = pieces.iter().map(|piece| piece.first_ring).chain([rings as u32]);
    let feature_offsets = feature_offsets.collect();
    Ok(DevicePieces { areas: Areas { nodes, ring_offsets, are_holes, feature_offsets }, pieces })
}
