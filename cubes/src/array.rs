//! Reading windows of a chunked array, whatever its format and the type of its elements.

use std::ops::Range;
use std::sync::Arc;

use tilery_config::{Excess, written_size};
use tilery_decode::{DecodeError, Source};

use crate::{Chunks, StoredChunk};

/// As in HDF5 and `NumPy`.
pub(crate) const MAX_DIMENSIONS: usize = 32;
/// The largest chunk, decoded or stored.
pub(crate) const MAX_CHUNK_BYTES: usize = 512 << 20;
/// No codec needs more than this many times a chunk's decoded size, plus [`MAX_HEADER_BYTES`].
const WORST_COMPRESSION: u64 = 4;
const MAX_HEADER_BYTES: u64 = 1 << 20;
/// Limits on a window that is read whole, as a coordinate is.
const MAX_WINDOW_ELEMENTS: u64 = 1 << 25;
const MAX_WINDOW_CHUNKS: u64 = 1 << 20;
const MAX_WINDOW_DECODED: u64 = 2 << 30;
const MAX_UNWRITTEN_ELEMENTS: u64 = 1 << 22;
/// About how much of such a window is read at a time.
const BATCH_BYTES: usize = 32 << 20;
const BATCH_CHUNKS: usize = 4096;
/// Longer reads are split, since several connections are faster than one.
const MAX_RUN_BYTES: u64 = 4 << 20;

/// A chunk's location, and its stored bytes.
pub(crate) type ReadChunk = (StoredChunk, Vec<u8>);

/// A grid of chunks of elements of one size.
#[derive(Debug)]
pub(crate) struct Array {
    path: String,
    pub(crate) shape: Vec<u64>,
    pub(crate) chunk_shape: Vec<u64>,
    pub(crate) chunks: Arc<dyn Chunks>,
    pub(crate) source: Arc<Source>,
    /// The element that stands in for absent chunks. Its length is that of every element.
    fill: Vec<u8>,
    pub(crate) chunk_bytes: usize,
    /// Bytes from one index to the next in a decoded chunk.
    pub(crate) strides: Vec<usize>,
}

/// Part of an array, and how it is laid out in a buffer.
#[derive(Debug)]
pub(crate) struct Window {
    pub(crate) ranges: Vec<Range<u64>>,
    /// Bytes from one index to the next.
    pub(crate) strides: Vec<usize>,
}

/// One dimension of a copy, with its strides in bytes.
#[derive(Clone, Copy)]
struct Axis {
    len: usize,
    from: usize,
    to: usize,
}

/// The product of sizes, or `u64::MAX` if it is larger.
pub(crate) fn product(sizes: impl IntoIterator<Item = u64>) -> u64 {
    sizes.into_iter().fold(1, u64::saturating_mul)
}

/// The strides of an array whose dimensions run in `order` from the slowest to the fastest.
fn strides_of(shape: &[u64], order: Option<&[usize]>, element_bytes: usize) -> Vec<usize> {
    let (mut strides, mut stride) = (vec![0; shape.len()], element_bytes);
    for rank in (0..shape.len()).rev() {
        let dimension = order.map_or(rank, |order| order[rank]);
        strides[dimension] = stride;
        stride = stride.saturating_mul(shape[dimension] as usize);
    }
    strides
}

/// Every index within `ranges`, in C order.
pub(crate) fn indices_within(ranges: Vec<Range<u64>>) -> impl Iterator<Item = Vec<u64>> {
    let is_empty = ranges.iter().any(Range::is_empty);
    let first = (!is_empty).then(|| ranges.iter().map(|range| range.start).collect());
    std::iter::successors(first, move |index: &Vec<u64>| {
        let mut next = index.clone();
        for (value, range) in next.iter_mut().zip(&ranges).rev() {
            *value += 1;
            if *value < range.end {
                return Some(next);
            }
            *value = range.start;
        }
        None
    })
}

impl Array {
    /// Checks the sizes that a file claims for the variable at `path`.
    pub(crate) fn new(
        path: &str,
        (shape, chunk_shape): (Vec<u64>, Vec<u64>),
        fill: Vec<u8>,
        chunks: &Arc<dyn Chunks>,
        source: &Arc<Source>,
    ) -> Result<Self, DecodeError> {
        let chunk_bytes = product(chunk_shape.iter().copied()).saturating_mul(fill.len() as u64);
        let is_consistent = chunk_shape.len() == shape.len() && shape.len() <= MAX_DIMENSIONS;
        let elements = product(shape.iter().map(|&len| len.max(1)));
        if !is_consistent || chunk_bytes == 0 || elements > i64::MAX as u64 {
            return Err(DecodeError::Damaged(format!(
                "variable \"{path}\" has the shape {shape:?}, in chunks of {chunk_shape:?}"
            )));
        }
        if chunk_bytes > MAX_CHUNK_BYTES as u64 {
            let [size, limit] = [chunk_bytes as usize, MAX_CHUNK_BYTES].map(written_size);
            return Err(DecodeError::TooLarge(Excess(format!(
                "a chunk of variable \"{path}\" decodes to {size}, and the limit is {limit}; \
                 rewrite it in smaller chunks"
            ))));
        }
        let strides = strides_of(&chunk_shape, chunks.order(), fill.len());
        let (path, chunks, source) = (path.into(), Arc::clone(chunks), Arc::clone(source));
        let chunk_bytes = chunk_bytes as usize;
        Ok(Self { path, shape, chunk_shape, chunks, source, fill, chunk_bytes, strides })
    }

    /// The ranges of the whole array.
    pub(crate) fn everything(&self) -> Vec<Range<u64>> {
        self.shape.iter().map(|&len| 0..len).collect()
    }

    /// The positions of the chunks that hold part of `ranges`, along each dimension.
    pub(crate) fn chunks_under(&self, ranges: &[Range<u64>]) -> Vec<Range<u64>> {
        let positions =
            |(range, &len): (&Range<u64>, _)| range.start / len..range.end.div_ceil(len);
        ranges.iter().zip(&self.chunk_shape).map(positions).collect()
    }

    /// A chunk's number, in C order.
    pub(crate) fn number_of(&self, position: &[u64]) -> u64 {
        let counts =
            self.shape.iter().zip(&self.chunk_shape).map(|(len, &chunk)| len.div_ceil(chunk));
        counts.zip(position).fold(0, |number, (count, index)| number * count + index)
    }

    /// Where a chunk is stored, checked against its file and its decoded size.
    pub(crate) fn locate(&self, position: &[u64]) -> Result<Option<StoredChunk>, DecodeError> {
        let Some(chunk) = self.chunks.locate(position)? else { return Ok(None) };
        let (Range { start, end }, size) = (chunk.range.clone(), chunk.source.size());
        if end > size || start > end {
            return Err(DecodeError::Truncated(format!(
                "chunk {position:?} of variable \"{}\" ends at byte {end}, but its file has {size}",
                self.path
            )));
        }
        if chunk.len() > self.chunk_bytes as u64 * WORST_COMPRESSION + MAX_HEADER_BYTES {
            let cause =
                format!("it has {} bytes, and decodes to {}", chunk.len(), self.chunk_bytes);
            return Err(self.damaged(position, &cause));
        }
        Ok(Some(chunk))
    }

    /// Reads chunks. Those that lie close together take one read, and remote reads run concurrently.
    pub(crate) fn read_chunks(
        &self,
        positions: &[Vec<u64>],
    ) -> Result<Vec<Option<ReadChunk>>, DecodeError> {
        let located = self.source.map(positions, |position| self.locate(position))?;
        // Reading this many unwanted bytes is quicker than another read.
        let max_gap = if self.source.remote().is_some() { 32 << 10 } else { 4 << 10 };
        let present =
            located.iter().enumerate().filter_map(|(at, chunk)| Some((at, chunk.as_ref()?)));
        let mut present: Vec<_> = present.collect();
        present.sort_by_key(|(_, chunk)| (Arc::as_ptr(&chunk.source), chunk.range.start));
        let mut runs = Vec::<(StoredChunk, Vec<(usize, &StoredChunk)>)>::new();
        for (at, chunk) in present {
            match runs.last_mut() {
                Some((run, members))
                    if Arc::ptr_eq(&run.source, &chunk.source)
                        && chunk.range.start <= run.range.end + max_gap
                        && chunk.range.end - run.range.start <= MAX_RUN_BYTES =>
                {
                    run.range.end = run.range.end.max(chunk.range.end);
                    members.push((at, chunk));
                }
                _ => runs.push((chunk.clone(), vec![(at, chunk)])),
            }
        }
        let split = self.source.map(&runs, |(run, members)| {
            let bytes = run.read()?;
            let part = |(_, chunk): &(_, &StoredChunk)| {
                let start = (chunk.range.start - run.range.start) as usize;
                bytes[start..][..chunk.len() as usize].to_vec()
            };
            Ok(if members.len() == 1 { vec![bytes] } else { members.iter().map(part).collect() })
        })?;
        let (mut read, members) = (vec![None; positions.len()], runs.iter().flat_map(|run| &run.1));
        for (&(at, chunk), bytes) in members.zip(split.into_iter().flatten()) {
            read[at] = Some((chunk.clone(), bytes));
        }
        Ok(read)
    }

    /// All the elements of a chunk.
    pub(crate) fn decode(
        &self,
        position: &[u64],
        (chunk, stored): &ReadChunk,
    ) -> Result<Vec<u8>, DecodeError> {
        // Untouched pages take no memory, so a chunk that only claims to be large costs nothing.
        let mut decoded = vec![0; self.chunk_bytes];
        let outcome = self.chunks.decode(chunk, stored, &mut decoded);
        outcome.map(|()| decoded).map_err(|cause| self.damaged(position, &cause))
    }

    pub(crate) fn damaged(&self, position: &[u64], cause: &str) -> DecodeError {
        let path = &self.path;
        DecodeError::Damaged(format!(
            "chunk {position:?} of variable \"{path}\" is corrupt: {cause}"
        ))
    }

    /// The elements within `ranges`, in C order. They must lie within the array.
    pub(crate) fn read(&self, ranges: Vec<Range<u64>>) -> Result<Vec<u8>, DecodeError> {
        self.read_with(ranges, |position, chunk| self.decode(position, chunk))
    }

    /// Like [`Self::read`], with `decode` in place of [`Self::decode`].
    pub(crate) fn read_with(
        &self,
        ranges: Vec<Range<u64>>,
        mut decode: impl FnMut(&[u64], &ReadChunk) -> Result<Vec<u8>, DecodeError>,
    ) -> Result<Vec<u8>, DecodeError> {
        let lengths =
            |ranges: &[Range<u64>]| ranges.iter().map(|range| range.end - range.start).collect();
        let under = self.chunks_under(&ranges);
        let (shape, grid): (Vec<_>, Vec<_>) = (lengths(&ranges), lengths(&under));
        let (elements, count) = (product(shape.iter().copied()), product(grid));
        if elements == 0 {
            return Ok(Vec::new());
        }
        let words = elements.saturating_mul(self.fill.len().div_ceil(8) as u64);
        let decoded = count.saturating_mul(self.chunk_bytes as u64);
        if words > MAX_WINDOW_ELEMENTS || count > MAX_WINDOW_CHUNKS || decoded > MAX_WINDOW_DECODED
        {
            return Err(DecodeError::TooLarge(Excess(format!(
                "variable \"{}\" has {elements} values in {count} chunks, and the limit for one that is \
                 read whole is {MAX_WINDOW_ELEMENTS} values in {MAX_WINDOW_CHUNKS} chunks of {} in all",
                self.path,
                written_size(MAX_WINDOW_DECODED as usize)
            ))));
        }
        let window = Window { strides: strides_of(&shape, None, self.fill.len()), ranges };
        let (mut out, mut unwritten) = (vec![0; elements as usize * self.fill.len()], 0);
        let (mut positions, per_batch) = (indices_within(under), BATCH_BYTES / self.chunk_bytes);
        loop {
            let batch: Vec<_> = positions.by_ref().take(per_batch.clamp(1, BATCH_CHUNKS)).collect();
            if batch.is_empty() {
                return Ok(out);
            }
            for (position, chunk) in batch.iter().zip(self.read_chunks(&batch)?) {
                let decoded = chunk.map(|chunk| decode(position, &chunk)).transpose()?;
                if decoded.is_none() {
                    unwritten += elements.min((self.chunk_bytes / self.fill.len()) as u64);
                }
                if unwritten > MAX_UNWRITTEN_ELEMENTS {
                    return Err(DecodeError::Damaged(format!(
                        "millions of the values of variable \"{}\" were never written",
                        self.path
                    )));
                }
                self.copy(position, decoded.as_deref(), &window, &mut out);
            }
        }
    }

    /// Copies the part of a decoded chunk that lies in `window` to `out`. `None` is an absent chunk.
    pub(crate) fn copy(
        &self,
        position: &[u64],
        chunk: Option<&[u8]>,
        window: &Window,
        out: &mut [u8],
    ) {
        let (mut axes, mut from_start, mut to_start) = (Vec::new(), 0, 0);
        for (dimension, range) in window.ranges.iter().enumerate() {
            let origin = position[dimension] * self.chunk_shape[dimension];
            let (start, end) =
                (range.start.max(origin), range.end.min(origin + self.chunk_shape[dimension]));
            let from = if chunk.is_some() { self.strides[dimension] } else { 0 };
            let to = window.strides[dimension];
            from_start += (start - origin) as usize * from;
            to_start += (start - range.start) as usize * to;
            if end - start > 1 {
                axes.push(Axis { len: (end - start) as usize, from, to });
            }
        }
        axes.sort_by_key(|axis| std::cmp::Reverse(axis.to));
        let from = &chunk.unwrap_or(&self.fill)[from_start..];
        copy_along(&axes, self.fill.len(), from, &mut out[to_start..]);
    }
}

/// Copies elements of `size` bytes. The last of `axes` is the innermost loop.
fn copy_along(axes: &[Axis], size: usize, from: &[u8], to: &mut [u8]) {
    match (axes, size) {
        ([], _) => to[..size].copy_from_slice(&from[..size]),
        ([row], _) if row.from == size && row.to == size => {
            copy_along(&[], size * row.len, from, to);
        }
        (&[row], 2) => copy_strided::<2>(row, from, to),
        (&[row], 4) => copy_strided::<4>(row, from, to),
        (&[row], 8) => copy_strided::<8>(row, from, to),
        ([outer, inner @ ..], _) => {
            for index in 0..outer.len {
                copy_along(inner, size, &from[index * outer.from..], &mut to[index * outer.to..]);
            }
        }
    }
}

fn copy_strided<const SIZE: usize>(row: Axis, from: &[u8], to: &mut [u8]) {
    for index in 0..row.len {
        to[index * row.to..][..SIZE].copy_from_slice(&from[index * row.from..][..SIZE]);
    }
}
