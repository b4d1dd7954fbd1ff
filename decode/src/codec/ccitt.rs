//! The fax codes of black and white scans: modified Huffman, Group 3 (T.4) and Group 4 (T.6).

use std::io::{self, Cursor, Read};
use std::sync::mpsc::{Receiver, sync_channel};

use hayro_ccitt::{DecodeSettings, Decoder, EncodingMode};

use super::{BlockShape, Decoded, Regularity};

/// About how many bytes of rows a [`Stream`] hands over at a time.
const BATCH_BYTES: usize = 256 << 10;

/// Which of the fax codes a block is in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum FaxCode {
    /// One-dimensional codes with no end-of-line marks. Each row starts on a byte.
    Huffman,
    Group3,
    Group3TwoDimensional,
    #[default]
    Group4,
}

/// How one-bit samples are stored, and what they decode to.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct BilevelParams {
    /// Used only by [`super::Codec::Ccitt`], as is `is_lowest_bit_first`.
    pub(crate) code: FaxCode,
    pub(crate) is_lowest_bit_first: bool,
    /// Whether a set bit decodes to 255 instead of 1.
    pub(crate) as_grey: bool,
}

/// Decodes a block into rows of bits. A "black" run is set bits, whatever colour those stand for.
pub(super) fn decode(
    params: BilevelParams,
    stored: &[u8],
    shape: BlockShape,
    out: &mut [u8],
) -> Decoded {
    let mut rows = out.chunks_exact_mut(shape.stored_row_bytes);
    for_each_row(params, stored.to_vec(), shape, |changes| {
        rows.next().into_iter().for_each(|row| paint(changes, shape.width, row));
    })?;
    Ok(Regularity::Regular)
}

/// A strip's rows of bits, a few at a time. Scans are often one strip of a gigapixel.
///
/// The decoder cannot be paused, so it runs on a thread that waits until its rows are read.
pub(super) struct Stream {
    batches: Receiver<Result<Vec<u8>, String>>,
    batch: Cursor<Vec<u8>>,
}

impl Stream {
    pub(super) fn new(
        params: BilevelParams,
        mut stored: impl Read,
        shape: BlockShape,
    ) -> io::Result<Self> {
        let (mut bytes, (sender, batches)) = (Vec::new(), sync_channel(1));
        stored.read_to_end(&mut bytes)?;
        std::thread::Builder::new().name("ccitt".into()).spawn(move || {
            let (mut batch, mut is_wanted) = (Vec::new(), true);
            let outcome = for_each_row(params, bytes, shape, |changes| {
                if is_wanted {
                    let start = batch.len();
                    batch.resize(start + shape.stored_row_bytes, 0);
                    paint(changes, shape.width, &mut batch[start..]);
                    is_wanted = batch.len() < BATCH_BYTES
                        || sender.send(Ok(std::mem::take(&mut batch))).is_ok();
                }
            });
            sender.send(outcome.map(|()| batch)).ok();
        })?;
        Ok(Self { batches, batch: Cursor::default() })
    }
}

impl Read for Stream {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.batch.position() == self.batch.get_ref().len() as u64
            && let Ok(batch) = self.batches.recv()
        {
            self.batch = Cursor::new(batch.map_err(io::Error::other)?);
        }
        self.batch.read(into)
    }
}

/// Calls `visit` for each row of the block, with the columns at which its colour changes.
fn for_each_row(
    params: BilevelParams,
    mut stored: Vec<u8>,
    shape: BlockShape,
    visit: impl FnMut(&[u32]),
) -> Result<(), String> {
    struct Rows<F>(F, usize);
    impl<F: FnMut(&[u32])> Decoder for Rows<F> {
        fn push_row(&mut self, changes: &[u32]) {
            self.0(changes);
            self.1 += 1;
        }
    }
    if params.is_lowest_bit_first {
        stored.iter_mut().for_each(|byte| *byte = byte.reverse_bits());
    }
    let settings = DecodeSettings {
        columns: shape.width as u32,
        rows: shape.rows as u32,
        end_of_block: true,
        // The decoder finds end-of-line marks, and the fill bits before them, by itself.
        end_of_line: false,
        rows_are_byte_aligned: params.code == FaxCode::Huffman,
        encoding: match params.code {
            FaxCode::Huffman | FaxCode::Group3 => EncodingMode::Group3_1D,
            FaxCode::Group3TwoDimensional => EncodingMode::Group3_2D,
            FaxCode::Group4 => EncodingMode::Group4,
        },
        strict: true,
        cancel: None,
    };
    let mut rows = Rows(visit, 0);
    let outcome = hayro_ccitt::decode(&stored, &mut rows, &settings);
    match outcome {
        _ if rows.1 == shape.rows => Ok(()),
        Ok(_) => Err(format!("it holds {} rows, not {}", rows.1, shape.rows)),
        Err(error) => Err(format!("{error} in row {}", rows.1)),
    }
}

/// Writes a row's bits, highest first. The row starts with clear bits, and flips at each change.
fn paint(changes: &[u32], width: usize, row: &mut [u8]) {
    row.fill(0);
    for run in changes.chunks(2) {
        let (start, end) = (run[0] as usize, run.get(1).map_or(width, |&end| end as usize));
        if start >= end || end > width {
            continue;
        }
        let (first, last) = (start / 8, (end - 1) / 8);
        let (head, tail) = (0xff >> (start % 8), 0xff << (7 - (end - 1) % 8));
        if first == last {
            row[first] |= head & tail;
        } else {
            row[first] |= head;
            row[first + 1..last].fill(0xff);
            row[last] |= tail;
        }
    }
}
