//! Clusters tile data: puts it in id order, which lets clients read neighbours in one range.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::FRONT_BYTES;
use super::data::DataFile;
use super::directory::Entry;

/// Each thread copies about this much at a time.
const PIECE_BYTES: u64 = 4 << 20;
const MAX_THREADS: usize = 16;

/// A contiguous range of tile data to copy.
#[derive(Debug)]
struct Move {
    from: u64,
    to: u64,
    len: u64,
}

/// A plan for moving each distinct tile's bytes to where the first entry that uses them belongs.
#[derive(Debug)]
pub(super) struct Clustering {
    /// The copies, in the order of their destinations, which leave no gap.
    moves: Vec<Move>,
    /// The number of distinct tiles.
    pub(super) contents: u64,
    /// The length of the tile data.
    pub(super) len: u64,
}

impl Clustering {
    /// Gives the entries, which are sorted by id, their new offsets.
    pub(super) fn plan(entries: &mut [Entry]) -> Self {
        let mut old: Vec<_> = entries.iter().map(|entry| entry.offset).collect();
        old.sort_unstable();
        old.dedup();
        let (mut new, mut moves, mut end) = (vec![u64::MAX; old.len()], Vec::<Move>::new(), 0);
        for entry in entries {
            let offset = &mut new[old.partition_point(|&offset| offset < entry.offset)];
            if *offset == u64::MAX {
                let len = u64::from(entry.len);
                match moves.last_mut() {
                    Some(last)
                        if last.from + last.len == entry.offset && last.len < PIECE_BYTES =>
                    {
                        last.len += len;
                    }
                    _ => moves.push(Move { from: entry.offset, to: end, len }),
                }
                (*offset, end) = (end, end + len);
            }
            entry.offset = *offset;
        }
        Self { moves, contents: old.len() as u64, len: end }
    }

    /// Whether the data is in order already, as a merge writes it.
    pub(super) fn changes_nothing(&self) -> bool {
        self.moves.iter().all(|step| step.from == step.to)
    }

    pub(super) fn copy(&self, from: &File, to: &DataFile) -> io::Result<()> {
        let pieces: Vec<_> =
            self.moves.chunk_by(|a, b| a.to / PIECE_BYTES == b.to / PIECE_BYTES).collect();
        let next = AtomicUsize::new(0);
        let work = || {
            let mut bytes = Vec::new();
            while let Some(piece) = pieces.get(next.fetch_add(1, Ordering::Relaxed)) {
                bytes.resize(piece.iter().map(|step| step.len as usize).sum(), 0);
                for step in *piece {
                    let into = &mut bytes[(step.to - piece[0].to) as usize..][..step.len as usize];
                    from.read_exact_at(into, FRONT_BYTES as u64 + step.from)?;
                }
                let offset = FRONT_BYTES as u64 + piece[0].to;
                to.write(offset, &[&bytes])?;
                to.start_saving(offset, bytes.len() as u64);
            }
            Ok(())
        };
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        std::thread::scope(|scope| {
            let count = cores.min(MAX_THREADS).min(pieces.len());
            let threads: Vec<_> = (0..count).map(|_| scope.spawn(work)).collect();
            threads.into_iter().try_for_each(|thread| {
                thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            })
        })
    }
}
