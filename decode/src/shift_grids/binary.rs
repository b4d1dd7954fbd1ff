//! Datum shift grids in the two plain binary formats: NTv2, and CTable2, which PROJ 4 shipped.
//!
//! Both count longitude offsets westward, and store rows from south to north.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use tilery_geo::{Lattice, Subgrid};

use super::{check_subgrid_count, lazy_subgrid};
use crate::{DecodeError, Source};

/// An NTv2 record: a label and a value in a header, or a node's two offsets and their accuracies.
const RECORD: usize = 16;
const NTV2_HEADER: usize = 11 * RECORD;
const CTABLE2_HEADER: usize = 160;

/// Bytes of a file, with its byte order.
struct Fields {
    bytes: Vec<u8>,
    is_big_endian: bool,
}

impl Fields {
    fn read(file: &File, at: u64, len: usize, is_big_endian: bool) -> Result<Self, DecodeError> {
        check_length(file.metadata()?.len(), at + len as u64)?;
        let mut bytes = vec![0; len];
        file.read_exact_at(&mut bytes, at)?;
        Ok(Self { bytes, is_big_endian })
    }

    fn little_endian<const N: usize>(&self, at: usize) -> [u8; N] {
        std::array::from_fn(|byte| {
            self.bytes[at + if self.is_big_endian { N - 1 - byte } else { byte }]
        })
    }

    fn count(&self, at: usize) -> usize {
        u32::from_le_bytes(self.little_endian(at)) as usize
    }

    fn float(&self, at: usize) -> f32 {
        f32::from_le_bytes(self.little_endian(at))
    }

    fn double(&self, at: usize) -> f64 {
        f64::from_le_bytes(self.little_endian(at))
    }

    fn label(&self, at: usize) -> String {
        String::from_utf8_lossy(&self.bytes[at..at + 8]).trim_end_matches([' ', '\0']).into()
    }
}

fn check_length(len: u64, needed: u64) -> Result<(), DecodeError> {
    if needed > len {
        return Err(DecodeError::Truncated(format!("it has {len} bytes, and needs {needed}")));
    }
    Ok(())
}

/// The offset of the value in an NTv2 header's record.
const fn value(record: usize) -> usize {
    record * RECORD + 8
}

pub(super) fn read_ntv2(source: &Arc<Source>) -> Result<Vec<Subgrid>, DecodeError> {
    let file = source.open_local()?;
    let mut overview = Fields::read(&file, 0, NTV2_HEADER, false)?;
    // The first value is the number of records, 11, which shows the byte order.
    overview.is_big_endian = overview.count(value(0)) != 11;
    let (count, unit) = (overview.count(value(2)), overview.label(value(3)));
    if overview.count(value(0)) != 11 || count == 0 || unit != "SECONDS" {
        return Err(DecodeError::Damaged(format!(
            "its NTv2 header gives {count} subgrids in {unit:?}; expected a binary file in SECONDS"
        )));
    }
    check_subgrid_count(count)?;
    let (mut subgrids, mut names, mut at) = (Vec::new(), Vec::new(), NTV2_HEADER as u64);
    for _ in 0..count {
        let header = Fields::read(&file, at, NTV2_HEADER, overview.is_big_endian)?;
        let name = header.label(value(0));
        let [south, north, east, west, step_north, step_west] =
            [4, 5, 6, 7, 8, 9].map(|record| header.double(value(record)) / 3600.0);
        let size = [(west - east) / step_west, (north - south) / step_north]
            .map(|cells| (cells.round() + 1.0) as usize);
        let nodes = header.count(value(10));
        if header.label(0) != "SUB_NAME" || size[0].checked_mul(size[1]) != Some(nodes) {
            return Err(DecodeError::Damaged(format!(
                "the subgrid {name:?} has {nodes} nodes, which do not fit its extent"
            )));
        }
        let start = at + NTV2_HEADER as u64;
        at = start + (nodes * RECORD) as u64;
        check_length(source.size(), at)?;
        let lattice = Lattice { origin: [-west, south], spacing: [step_west, step_north], size };
        // Each row runs from east to west.
        let node = move |row: &Fields, column: usize| {
            let at = (size[0] - 1 - column) * RECORD;
            [-row.float(at + 4), row.float(at)]
        };
        let rows = Rows { start, node_bytes: RECORD, is_big_endian: header.is_big_endian };
        let mut subgrid = rows.subgrid(source, lattice, node)?;
        let parent = header.label(value(1));
        subgrid.parent = names.iter().rposition(|earlier| *earlier == parent);
        subgrids.push(subgrid);
        names.push(name);
    }
    Ok(subgrids)
}

pub(super) fn read_ctable2(source: &Arc<Source>) -> Result<Subgrid, DecodeError> {
    const NODE_BYTES: usize = 8;
    let header = Fields::read(&source.open_local()?, 0, CTABLE2_HEADER, false)?;
    let [origin, spacing] =
        [[96, 104], [112, 120]].map(|pair| pair.map(|at| header.double(at).to_degrees()));
    let size = [128, 132].map(|at| header.count(at));
    let node = |row: &Fields, column: usize| {
        let seconds = |at| (f64::from(row.float(at)).to_degrees() * 3600.0) as f32;
        [-seconds(column * NODE_BYTES), seconds(column * NODE_BYTES + 4)]
    };
    let rows = Rows { start: CTABLE2_HEADER as u64, node_bytes: NODE_BYTES, is_big_endian: false };
    let subgrid = rows.subgrid(source, Lattice { origin, spacing, size }, node)?;
    check_length(source.size(), (CTABLE2_HEADER + size[0] * size[1] * NODE_BYTES) as u64)?;
    Ok(subgrid)
}

/// Where and how a subgrid's rows are stored.
#[derive(Clone, Copy)]
struct Rows {
    start: u64,
    node_bytes: usize,
    is_big_endian: bool,
}

impl Rows {
    /// `node` gives the arc seconds east and north in a row's column, counted from the west.
    fn subgrid(
        self,
        source: &Arc<Source>,
        lattice: Lattice,
        node: impl Fn(&Fields, usize) -> [f32; 2] + Send + Sync + 'static,
    ) -> Result<Subgrid, DecodeError> {
        let (kept, [columns, rows]) = (Arc::clone(source), lattice.size);
        lazy_subgrid(source, lattice, move || {
            let (file, row_bytes) = (kept.open_local()?, columns * self.node_bytes);
            // The file is known to be long enough for this many.
            let mut nodes = Vec::with_capacity(2 * columns * rows);
            for index in 0..rows {
                let at = self.start + (index * row_bytes) as u64;
                let row = Fields::read(&file, at, row_bytes, self.is_big_endian)?;
                nodes.extend((0..columns).flat_map(|column| node(&row, column)));
            }
            Ok(nodes)
        })
    }
}
