//! Finds the messages of a file, and reads only their headers.
//!
//! GRIB has no table of contents: each message gives its length, and the next one follows.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;
use tilery_config::Excess;
use tilery_decode::{DecodeError, Source};

use super::field::Field;
use super::grid::{Grid, MAX_POINTS};
use super::{damaged, edition1, edition2};

/// The most fields of a file.
const MAX_FIELDS: usize = 1 << 20;
/// The most different grids of a file. Their coordinates take memory that no bytes account for.
const MAX_GRIDS: usize = 64;
/// No section that is read whole is longer. The longest lists the rows of a reduced grid.
const MAX_HEADER_BYTES: u64 = 1 << 20;
/// Between messages lie zeros that pad records, and the headers of bulletins. More than this of
/// either means that a message has lost its start.
const MAX_PADDING: u64 = 1 << 20;
const MAX_BULLETIN_BYTES: usize = 1024;
const MAX_READ: u64 = 4 << 20;
/// A walk through a remote file starts from up to this many points at once.
const MAX_WALKERS: u64 = 32;
/// Each walker takes at least this many messages, since it reads half of one to find its start.
const MIN_MESSAGES_FOR_WALKER: u64 = 8;
const MIN_BYTES_FOR_WALKER: u64 = 2 << 20;

/// The fields of a message, and the offset of its end.
pub(super) type Message = (Vec<Field>, u64);

/// The edition of the message that starts with these bytes, if one does.
pub(super) fn edition(bytes: &[u8]) -> Option<u8> {
    match bytes {
        [b'G', b'R', b'I', b'B', _, _, _, edition @ (1 | 2), ..] => Some(*edition),
        _ => None,
    }
}

/// Every field of a file, in order.
pub(super) fn read_fields(source: &Source) -> Result<Vec<Field>, DecodeError> {
    let grids = Grids::default();
    let (mut window, mut scouted) = (Window::new(source), HashMap::new());
    let (mut fields, mut at) = (Vec::new(), 0);
    loop {
        let next = match scouted.remove(&at) {
            Some(message) => Some(message),
            None => next_message(&mut window, at, &grids)?,
        };
        let Some((more, end)) = next else { return Ok(fields) };
        fields.extend(more);
        check_count(fields.len())?;
        if at == 0 && source.remote().is_some() {
            scouted = scout(source, end, &grids)?;
        }
        at = end;
    }
}

pub(super) fn check_count(fields: usize) -> Result<(), DecodeError> {
    if fields <= MAX_FIELDS {
        return Ok(());
    }
    Err(Excess(format!("it has more than {MAX_FIELDS} GRIB fields; split it with grib_copy"))
        .into())
}

/// The first message at or after `from`, or `None` at the end of the file.
fn next_message(
    window: &mut Window<'_>,
    from: u64,
    grids: &Grids,
) -> Result<Option<Message>, DecodeError> {
    let mut foreign_bytes = 0;
    for at in from..window.size() {
        let bytes = window.get(at, 8.min(window.size() - at))?;
        match edition(bytes) {
            Some(1) => return edition1::read_message(window, at, grids).map(Some),
            Some(_) => return edition2::read_message(window, at, grids).map(Some),
            None if bytes.len() < 8 && bytes.starts_with(b"GRIB") => return Err(cut_short(at)),
            None => foreign_bytes += usize::from(bytes[0] != 0),
        }
        if foreign_bytes > MAX_BULLETIN_BYTES || at - from > MAX_PADDING {
            return Err(damaged(format_args!("no message starts at or soon after byte {from}")));
        }
    }
    Ok(None)
}

/// Reads the messages after the first, which ends at `start`, from several points at once, since a
/// walk costs a round trip for each. They are keyed by where the search for each began.
///
/// Data may contain `GRIB` too. That does no harm: a message is used only if the walk from the
/// first one arrives at it.
fn scout(source: &Source, start: u64, grids: &Grids) -> Result<HashMap<u64, Message>, DecodeError> {
    let left = source.size() - start;
    let min_share = MIN_BYTES_FOR_WALKER.max(start.saturating_mul(MIN_MESSAGES_FOR_WALKER));
    let walkers = MAX_WALKERS.min(left / min_share);
    if walkers < 2 {
        return Ok(HashMap::new());
    }
    let (share, count) = (left.div_ceil(walkers), AtomicUsize::new(0));
    let starts: Vec<_> = (0..walkers).map(|walker| start + walker * share).collect();
    let walk = |&from: &u64| {
        let (mut window, mut messages) = (Window::new(source), Vec::new());
        let stop = source.size().min(from + share);
        let mut run = || {
            let Some(mut at) = window.search(from, stop.min(from + MAX_READ))? else {
                return Ok(());
            };
            while at < stop
                && let Some((fields, end)) = next_message(&mut window, at, grids)?
            {
                check_count(count.fetch_add(fields.len(), Ordering::Relaxed))?;
                messages.push((at, (fields, end)));
                at = end;
            }
            Ok(())
        };
        match run() {
            Err(error @ (DecodeError::Remote(_) | DecodeError::RemoteChanged(_))) => Err(error),
            // Any other failure shows again in the walk proper, if it matters.
            _ => Ok(messages),
        }
    };
    Ok(source.map(&starts, walk)?.into_iter().flatten().collect())
}

fn cut_short(at: u64) -> DecodeError {
    DecodeError::Truncated(format!("the GRIB data at byte {at} runs past its end"))
}

/// The part of a file that was read last. Reads grow while little is skipped between headers.
pub(super) struct Window<'a> {
    source: &'a Source,
    start: u64,
    bytes: Vec<u8>,
    /// The end of what was last asked for.
    position: u64,
    /// The length of the next read.
    read_ahead: u64,
    min_read: u64,
    /// Reading this many unwanted bytes is quicker than another read.
    max_gap: u64,
}

impl<'a> Window<'a> {
    pub(super) fn new(source: &'a Source) -> Self {
        let (min_read, max_gap) =
            if source.remote().is_some() { (8 << 10, 64 << 10) } else { (2 << 10, 8 << 10) };
        let (bytes, read_ahead) = (Vec::new(), min_read);
        Self { source, start: 0, bytes, position: 0, read_ahead, min_read, max_gap }
    }

    fn size(&self) -> u64 {
        self.source.size()
    }

    /// The end of a message of `len` bytes at `start`, which must lie within the file.
    pub(super) fn end_of(&self, start: u64, len: u64) -> Result<u64, DecodeError> {
        start.checked_add(len).filter(|&end| end <= self.size()).ok_or_else(|| cut_short(start))
    }

    /// A section that holds no data.
    pub(super) fn header(&mut self, offset: u64, len: u64) -> Result<&[u8], DecodeError> {
        if len > MAX_HEADER_BYTES {
            return Err(damaged(format_args!("the section at byte {offset} claims {len} bytes")));
        }
        self.get(offset, len)
    }

    /// A copy of a bitmap, which leaves the window where it is.
    pub(super) fn bitmap(&self, range: Range<u64>) -> Result<Arc<[u8]>, DecodeError> {
        let mut bytes = vec![0; (range.end - range.start).min(MAX_POINTS / 8) as usize];
        self.source.read_at(range.start, &mut bytes)?;
        Ok(bytes.into())
    }

    /// Fails unless a message ends at `end`.
    pub(super) fn expect_end(&mut self, start: u64, end: u64) -> Result<(), DecodeError> {
        if self.get(end - 4, 4)? == b"7777" {
            return Ok(());
        }
        Err(damaged(format_args!("the message at byte {start} does not end where it says")))
    }

    pub(super) fn get(&mut self, offset: u64, len: u64) -> Result<&[u8], DecodeError> {
        let end = self.end_of(offset, len)?;
        if offset.abs_diff(self.position) > self.max_gap {
            self.read_ahead = self.min_read;
        }
        self.position = end;
        if offset < self.start || end > self.start + self.bytes.len() as u64 {
            self.bytes.resize(len.max(self.read_ahead).min(self.size() - offset) as usize, 0);
            (self.start, self.read_ahead) = (offset, MAX_READ.min(4 * self.read_ahead));
            self.source.read_at(offset, &mut self.bytes)?;
        }
        Ok(&self.bytes[(offset - self.start) as usize..][..len as usize])
    }

    /// The first offset from `from` to `stop` that looks like the start of a message.
    fn search(&mut self, from: u64, stop: u64) -> Result<Option<u64>, DecodeError> {
        /// One read, which is longer than the window's first and does not grow.
        const STEP: u64 = 256 << 10;
        for at in (from..stop).step_by(STEP as usize) {
            self.read_ahead = self.min_read;
            let bytes = self.get(at, (STEP + 7).min(self.size() - at))?;
            if let Some(found) = bytes.windows(8).position(|head| edition(head).is_some()) {
                return Ok(Some(at + found as u64));
            }
        }
        Ok(None)
    }
}

/// A field's grid, or the feature for which it is not read.
pub(super) type GridOrRefusal = Result<Arc<Grid>, Arc<str>>;

/// The grids of a file. Equal grids are one `Arc`, however their sections are spelt.
#[derive(Default)]
pub(super) struct Grids {
    by_section: Mutex<HashMap<Vec<u8>, GridOrRefusal>>,
    distinct: Mutex<Vec<Arc<Grid>>>,
}

impl Grids {
    /// The grid of a section, which `parse` reads unless it has been seen before.
    pub(super) fn get(
        &self,
        section: &[u8],
        parse: impl FnOnce() -> Result<Grid, DecodeError>,
    ) -> Result<GridOrRefusal, DecodeError> {
        let mut by_section = self.by_section.lock();
        if let Some(known) = by_section.get(section) {
            return Ok(known.clone());
        }
        let grid = match refusal(parse())? {
            Ok(grid) => Ok(self.intern(grid)?),
            Err(feature) => Err(feature),
        };
        if by_section.len() < MAX_GRIDS {
            by_section.insert(section.to_vec(), grid.clone());
        }
        Ok(grid)
    }

    fn intern(&self, grid: Grid) -> Result<Arc<Grid>, DecodeError> {
        let mut distinct = self.distinct.lock();
        if let Some(equal) = distinct.iter().find(|known| ***known == grid) {
            return Ok(Arc::clone(equal));
        } else if distinct.len() == MAX_GRIDS {
            let excess =
                format!("it has more than {MAX_GRIDS} GRIB grids; split it with grib_copy");
            return Err(Excess(excess).into());
        }
        let grid = Arc::new(grid);
        distinct.push(Arc::clone(&grid));
        Ok(grid)
    }
}

/// Tells an unsupported feature, which refuses only its own field, from damage to the file.
pub(super) fn refusal<T>(
    outcome: Result<T, DecodeError>,
) -> Result<Result<T, Arc<str>>, DecodeError> {
    match outcome {
        Err(DecodeError::Unsupported(feature)) => Ok(Err(feature.into())),
        outcome => outcome.map(Ok),
    }
}
