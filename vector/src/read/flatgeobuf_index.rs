//! Searches a FlatGeobuf file's packed R-tree, fetching only the nodes on the way.

use std::ops::Range;

use tilery_geo::Bounds;

use super::binary::{Cursor, cut_short};
use super::builder::{FileCrs, TableBuilder};
use super::flatgeobuf::Header;
use super::geometries::type_with_code;
use super::ranged::{Fetch, FilePiece, FileWindow, RangedFacts};
use crate::VectorError;
use crate::error::Result;

/// A node is four doubles and an offset.
const NODE_BYTES: u64 = 40;
/// The signature and the header's length.
const PREFIX_BYTES: u64 = 12;
const MAX_HEADER_BYTES: u64 = 16 << 20;

#[derive(Debug)]
pub(super) struct FlatGeobufIndex {
    /// The byte offset and the node count of each level, from the root down to the features' own nodes.
    levels: Vec<(u64, u64)>,
    node_size: u64,
    /// The bytes of all features.
    features: Range<u64>,
}

impl FlatGeobufIndex {
    /// Reads the header and the root. `None` if the file has no index.
    pub(super) fn open<E: From<VectorError>>(
        head: &[u8],
        fetch: &Fetch<'_, E>,
        builder: &mut TableBuilder,
    ) -> Result<Option<(Self, RangedFacts, FileCrs)>, E> {
        let start = PREFIX_BYTES + Cursor::at(head, 8)?.u32()? as u64;
        if start > MAX_HEADER_BYTES {
            return Ok(None);
        }
        let file = fetch(std::slice::from_ref(&(0..start + NODE_BYTES)))?;
        let mut cursor = Cursor(&file);
        let header = Header::read(&mut cursor, builder)?;
        if header.node_size == 0 || header.count == 0 {
            return Ok(None);
        }
        let (node_size, mut counts) = (header.node_size.max(2).into(), vec![header.count as u64]);
        while counts.len() == 1 || counts[counts.len() - 1] > 1 {
            counts.push(counts[counts.len() - 1].div_ceil(node_size));
        }
        let place = |offset: &mut u64, &count: &u64| {
            Some((std::mem::replace(offset, *offset + count * NODE_BYTES), count))
        };
        let facts = RangedFacts {
            feature_count: header.count,
            geometry_types: type_with_code(header.geometry_type.into()).into_iter().collect(),
            bounds: node(&file, start)?.0,
            metadata: 0..start,
        };
        let features = (file.len() - cursor.0.len()) as u64..file.len() as u64;
        let levels = counts.iter().rev().scan(start, place).collect();
        Ok(Some((Self { levels, node_size, features }, facts, header.crs)))
    }

    /// The features that may touch a window. `None` if they must have over about `max_bytes`, or if the
    /// index does not list them in the file's order.
    pub(super) fn search<E: From<VectorError>>(
        &self,
        window: &FileWindow,
        max_bytes: u64,
        fetch: &Fetch<'_, E>,
    ) -> Result<Option<Vec<FilePiece>>, E> {
        let feature_count = self.levels[self.levels.len() - 1].1;
        let (mut parents, mut pieces) = (vec![0], Vec::new());
        for (depth, &(start, count)) in self.levels.iter().enumerate().skip(1) {
            let children =
                |parent: &u64| parent * self.node_size..count.min((parent + 1) * self.node_size);
            // A feature ends where the next begins, so one more node is read.
            let bytes = |nodes: Range<u64>| {
                start + nodes.start * NODE_BYTES..start + count.min(nodes.end + 1) * NODE_BYTES
            };
            // Many nodes of a level stand for too many features, which need not be found to know that.
            let share = (parents.len() as u64 * self.node_size) as f64 / count as f64;
            if parents.len() > 64
                && share * (self.features.end - self.features.start) as f64 > 4.0 * max_bytes as f64
            {
                return Ok(None);
            }
            let file = fetch(&parents.iter().map(children).map(bytes).collect::<Vec<_>>())?;
            let mut found = Vec::new();
            for index in parents.iter().flat_map(children) {
                let (bounds, offset) = node(&file, start + index * NODE_BYTES)?;
                if !window.touches(&bounds) {
                    continue;
                }
                found.push(index);
                if depth + 1 == self.levels.len() {
                    let next = (index + 1 < feature_count)
                        .then(|| node(&file, start + (index + 1) * NODE_BYTES));
                    let end = next.transpose()?.map_or(self.features.end, |next| {
                        self.features.start.saturating_add(next.1)
                    });
                    let bytes = self.features.start.saturating_add(offset)..end;
                    if bytes.is_empty() || end > self.features.end {
                        return Ok(None);
                    }
                    pieces.push(FilePiece { bytes, positions: index..index + 1, group: 0 });
                }
            }
            parents = found;
        }
        Ok(Some(pieces))
    }
}

/// The bounding box and the offset in a node.
fn node(file: &[u8], offset: u64) -> Result<(Bounds, u64)> {
    let bytes = Cursor::at(file, offset as usize)?.take(NODE_BYTES as usize)?;
    let &[west, south, east, north, offset] = bytes.as_chunks::<8>().0 else {
        return Err(cut_short());
    };
    let [west, south, east, north] = [west, south, east, north].map(f64::from_le_bytes);
    Ok((Bounds { west, south, east, north }, u64::from_le_bytes(offset)))
}
