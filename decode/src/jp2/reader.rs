//! Reads scattered parts of a file in few reads, which for a remote file are parallel requests.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;

use super::damaged;
use crate::{DecodeError, Source};

/// Longer reads are split, since several connections are faster than one.
const MAX_READ: u64 = 4 << 20;
/// Of the pieces that cursors have passed through, the latest are kept up to this size.
const MAX_STREAMED_BYTES: usize = 32 << 20;
/// Threads that wait for the network: for one call, and in the whole process.
const MAX_THREADS_FOR_CALL: usize = 31;
const MAX_THREADS: usize = 256;

type Piece = (u64, Arc<Vec<u8>>);

/// A file, and the pieces of it that one task has read.
pub(crate) struct Reader<'a> {
    /// `None` if the one piece is all there is.
    source: Option<&'a Source>,
    pieces: Mutex<Pieces>,
    /// Reading this many unwanted bytes is quicker than another read.
    max_gap: u64,
}

#[derive(Default)]
struct Pieces {
    by_offset: BTreeMap<u64, Arc<Vec<u8>>>,
    /// The offset and length of each piece that was not prefetched, oldest first.
    streamed: VecDeque<(u64, usize)>,
    streamed_bytes: usize,
}

impl Pieces {
    fn holding(&self, offset: u64) -> Option<Piece> {
        let (&start, bytes) = self.by_offset.range(..=offset).next_back()?;
        (offset < start + bytes.len() as u64).then(|| (start, Arc::clone(bytes)))
    }

    /// Adds a piece in place of those that lie inside it, which would hide the rest of it.
    fn insert(&mut self, (start, bytes): &Piece) {
        let end = start + bytes.len() as u64;
        let is_inside = |&at: &u64, other: &mut Arc<Vec<u8>>| at + other.len() as u64 <= end;
        self.by_offset.extract_if(*start..end, is_inside).for_each(drop);
        self.by_offset.entry(*start).or_insert_with(|| Arc::clone(bytes));
    }
}

impl<'a> Reader<'a> {
    pub(crate) fn new(source: &'a Source) -> Self {
        let max_gap = if source.remote().is_some() { 32 << 10 } else { 8 << 10 };
        Self { source: Some(source), pieces: Mutex::default(), max_gap }
    }

    /// A reader of a codestream that is part of another file, and has been read already.
    pub(super) fn in_memory(bytes: &[u8]) -> Self {
        let mut pieces = Pieces::default();
        pieces.insert(&(0, Arc::new(bytes.to_vec())));
        Self { source: None, pieces: Mutex::new(pieces), max_gap: 0 }
    }

    pub(super) fn is_remote(&self) -> bool {
        self.source.is_some_and(|source| source.remote().is_some())
    }

    /// A cursor at the start of `range`, which must lie within the file.
    pub(super) fn cursor(&self, range: Range<u64>) -> Cursor<'_> {
        Cursor { reader: self, range, piece: Piece::default(), read_ahead: 0 }
    }

    /// Reads what is missing of `ranges`, merging those that lie close together.
    pub(super) fn prefetch(&self, mut ranges: Vec<Range<u64>>) -> Result<(), DecodeError> {
        ranges.sort_unstable_by_key(|range| range.start);
        let (mut runs, pieces) = (Vec::<Range<u64>>::new(), self.pieces.lock());
        for Range { mut start, end } in ranges {
            start = start.max(runs.last().map_or(0, |run| run.end));
            while start < end {
                if let Some((at, bytes)) = pieces.holding(start) {
                    start = at + bytes.len() as u64;
                    continue;
                }
                let stop = end.min(start + MAX_READ);
                match runs.last_mut() {
                    Some(run)
                        if start - run.end <= self.max_gap && stop - run.start <= MAX_READ =>
                    {
                        run.end = stop;
                    }
                    _ => runs.push(start..stop),
                }
                start = stop;
            }
        }
        drop(pieces);
        let fetch =
            |run: &Range<u64>| self.read(run).map(|piece| self.pieces.lock().insert(&piece));
        self.map(&runs, fetch).map(drop)
    }

    /// Applies `work` to each item: for a remote file, on several threads.
    pub(crate) fn map<I: Sync, T: Send>(
        &self,
        items: &[I],
        work: impl Fn(&I) -> Result<T, DecodeError> + Sync,
    ) -> Result<Vec<T>, DecodeError> {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        if !self.is_remote() || items.len() < 2 {
            return items.iter().map(work).collect();
        }
        let (next, results) = (AtomicUsize::new(0), Mutex::new(BTreeMap::new()));
        let run = || {
            let mut indices = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            while let Some(index) = indices.next().filter(|&index| index < items.len()) {
                let result = work(&items[index]);
                if result.is_err() {
                    next.store(items.len(), Ordering::Relaxed);
                }
                results.lock().insert(index, result);
            }
        };
        let wanted = MAX_THREADS_FOR_CALL.min(items.len() - 1);
        let room = MAX_THREADS.saturating_sub(THREADS.fetch_add(wanted, Ordering::Relaxed));
        std::thread::scope(|scope| {
            // The calling thread works too, so a thread that cannot start only costs time.
            for _ in 0..wanted.min(room) {
                std::thread::Builder::new().name("jp2-read".into()).spawn_scoped(scope, run).ok();
            }
            run();
        });
        THREADS.fetch_sub(wanted, Ordering::Relaxed);
        results.into_inner().into_values().collect()
    }

    fn read(&self, range: &Range<u64>) -> Result<Piece, DecodeError> {
        let source = self.source.ok_or_else(|| damaged("it ends too soon"))?;
        let mut bytes = vec![0; (range.end - range.start) as usize];
        source.read_at(range.start, &mut bytes)?;
        Ok((range.start, Arc::new(bytes)))
    }

    fn stream(&self, range: &Range<u64>) -> Result<Piece, DecodeError> {
        let piece = self.read(range)?;
        let mut pieces = self.pieces.lock();
        pieces.insert(&piece);
        pieces.streamed.push_back((piece.0, piece.1.len()));
        pieces.streamed_bytes += piece.1.len();
        while pieces.streamed_bytes > MAX_STREAMED_BYTES
            && let Some((offset, len)) = pieces.streamed.pop_front()
        {
            pieces.by_offset.remove(&offset);
            pieces.streamed_bytes -= len;
        }
        Ok(piece)
    }
}

/// Reads forwards through a range of the file. It reads further ahead while it skips little.
pub(super) struct Cursor<'a> {
    reader: &'a Reader<'a>,
    /// What is left to read.
    range: Range<u64>,
    piece: Piece,
    /// The length of the next read, if that is more than the minimum.
    read_ahead: u64,
}

impl Cursor<'_> {
    pub(super) fn position(&self) -> u64 {
        self.range.start
    }

    pub(super) fn left(&self) -> u64 {
        self.range.end.saturating_sub(self.range.start)
    }

    /// Passes over `len` bytes without reading them, and returns their range.
    pub(super) fn skip(&mut self, len: u64) -> Result<Range<u64>, DecodeError> {
        if len > self.left() {
            return Err(self.overrun());
        } else if len > 2 * self.reader.max_gap {
            self.read_ahead = 0;
        }
        self.range.start += len;
        Ok(self.range.start - len..self.range.start)
    }

    pub(super) fn byte(&mut self) -> Result<u8, DecodeError> {
        let byte = self.available()?[0];
        self.range.start += 1;
        Ok(byte)
    }

    /// A big-endian integer of `len` bytes.
    pub(super) fn number(&mut self, len: usize) -> Result<u64, DecodeError> {
        (0..len).try_fold(0, |number, _| Ok(number << 8 | u64::from(self.byte()?)))
    }

    /// Passes over a two-byte marker if it comes next, and says whether it did.
    pub(super) fn take_marker(&mut self, marker: u16) -> Result<bool, DecodeError> {
        let start = self.range.start;
        let is_next = self.left() >= 2 && self.number(2)? == u64::from(marker);
        self.range.start = start + 2 * u64::from(is_next);
        Ok(is_next)
    }

    pub(super) fn bytes(&mut self, len: u64) -> Result<Vec<u8>, DecodeError> {
        let mut bytes = Vec::new();
        self.append(len, &mut bytes).map(|()| bytes)
    }

    /// Adds the next `len` bytes to `out`, which grows only as they arrive.
    pub(super) fn append(&mut self, len: u64, out: &mut Vec<u8>) -> Result<(), DecodeError> {
        if len > self.left() {
            return Err(self.overrun());
        }
        let end = self.range.start + len;
        while self.range.start < end {
            let wanted = (end - self.range.start) as usize;
            let available = self.available()?;
            let count = available.len().min(wanted);
            out.extend_from_slice(&available[..count]);
            self.range.start += count as u64;
        }
        Ok(())
    }

    /// The bytes from here to the end of a piece, which is read if necessary. Never empty.
    fn available(&mut self) -> Result<&[u8], DecodeError> {
        let at = self.range.start;
        if self.left() == 0 {
            return Err(self.overrun());
        }
        if at.wrapping_sub(self.piece.0) >= self.piece.1.len() as u64 {
            let held = self.reader.pieces.lock().holding(at);
            self.piece = if let Some(piece) = held {
                piece
            } else {
                let len = self.read_ahead.clamp(self.reader.max_gap / 2, MAX_READ);
                self.read_ahead = 2 * len;
                self.reader.stream(&(at..self.range.end.min(at + len)))?
            };
        }
        Ok(&self.piece.1[(at - self.piece.0) as usize..])
    }

    fn overrun(&self) -> DecodeError {
        let at = self.range.start;
        if self.reader.source.is_some_and(|source| self.range.end == source.size()) {
            DecodeError::Truncated(format!("what starts at byte {at} runs past its end"))
        } else {
            damaged(format_args!("what starts at byte {at} runs past the part that holds it"))
        }
    }
}
