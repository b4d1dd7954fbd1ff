//! One feature as bytes, in which form features are sorted on their way into an indexed file.

use bytemuck::{Pod, Zeroable, bytes_of, cast_slice, pod_read_unaligned};

use super::layout::{Flags, GEOMETRY_TYPES, PATH_KINDS};
use crate::{Point, Shapes, Value};

/// The start of a record. Its paths follow, each as a kind, a count and points, and then its values.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Header {
    /// The feature's place on a Z-order curve.
    pub(super) key: u64,
    /// The length of the whole record.
    pub(super) length: u64,
    /// West, south, east and north in degrees.
    pub(super) bounds: [f64; 4],
    pub(super) position: u32,
    /// The area or the length in degrees.
    pub(super) size: f32,
    pub(super) paths: u32,
    pub(super) geometry_type: u16,
    pub(super) rank: u8,
    pub(super) flags: Flags,
}

pub(super) const HEADER_BYTES: usize = size_of::<Header>();

/// A value, and for a string the number that the file gave it.
pub(super) type StoredValue<'a> = (Value<'a>, Option<f64>);

mod tag {
    pub(super) const NULL: u8 = 0;
    pub(super) const FALSE: u8 = 1;
    pub(super) const TRUE: u8 = 2;
    pub(super) const INTEGER: u8 = 3;
    pub(super) const REAL: u8 = 4;
    pub(super) const TEXT: u8 = 5;
    pub(super) const NUMERIC_TEXT: u8 = 6;
}

/// Appends a feature's record. The header's length, paths and type are filled in here.
pub(super) fn encode<'a>(
    out: &mut Vec<u8>,
    header: Header,
    (shapes, feature): (&Shapes, usize),
    values: impl Iterator<Item = StoredValue<'a>>,
) {
    let start = out.len();
    out.resize(start + HEADER_BYTES, 0);
    for (kind, points) in shapes.paths(feature) {
        out.push(kind as u8);
        out.extend_from_slice(&(points.len() as u32).to_ne_bytes());
        out.extend_from_slice(cast_slice(points));
    }
    for (value, number) in values {
        let mut put = |tag: u8, bytes: &[u8]| {
            out.push(tag);
            out.extend_from_slice(bytes);
        };
        match value {
            Value::Null => put(tag::NULL, &[]),
            Value::Boolean(value) => put(if value { tag::TRUE } else { tag::FALSE }, &[]),
            Value::Integer(value) => put(tag::INTEGER, &value.to_ne_bytes()),
            Value::Real(value) => put(tag::REAL, &value.to_ne_bytes()),
            Value::Text(text) => {
                match number {
                    Some(number) => put(tag::NUMERIC_TEXT, &number.to_ne_bytes()),
                    None => put(tag::TEXT, &[]),
                }
                out.extend_from_slice(&(text.len() as u64).to_ne_bytes());
                out.extend_from_slice(text.as_bytes());
            }
        }
    }
    let header = Header {
        length: (out.len() - start) as u64,
        paths: shapes.path_range(feature).len() as u32,
        geometry_type: shapes.types()[feature] as u16,
        ..header
    };
    out[start..start + HEADER_BYTES].copy_from_slice(bytes_of(&header));
}

/// A record that has been read back.
#[derive(Clone, Debug)]
pub(super) struct Record {
    pub(super) header: Header,
    pub(super) body: Vec<u8>,
}

impl Record {
    /// Appends the feature to `shapes`, and puts its values in `values`.
    pub(super) fn decode<'a>(&'a self, shapes: &mut Shapes, values: &mut Vec<StoredValue<'a>>) {
        let mut rest = &self.body[..];
        for _ in 0..self.header.paths {
            let (kind, count) = (take::<u8>(&mut rest), take::<u32>(&mut rest) as usize);
            let points = take_bytes(&mut rest, count * size_of::<Point>());
            let points = points.chunks_exact(size_of::<Point>()).map(pod_read_unaligned);
            shapes.push_path(PATH_KINDS[usize::from(kind)], points);
        }
        shapes.end_feature(GEOMETRY_TYPES[usize::from(self.header.geometry_type)]);
        values.clear();
        while !rest.is_empty() {
            values.push(match take::<u8>(&mut rest) {
                tag::NULL => (Value::Null, None),
                tag @ (tag::FALSE | tag::TRUE) => (Value::Boolean(tag == tag::TRUE), None),
                tag::INTEGER => (Value::Integer(take(&mut rest)), None),
                tag::REAL => (Value::Real(take(&mut rest)), None),
                tag => {
                    let number = (tag == tag::NUMERIC_TEXT).then(|| take(&mut rest));
                    let length = take::<u64>(&mut rest) as usize;
                    let text = str::from_utf8(take_bytes(&mut rest, length)).unwrap_or_default();
                    (Value::Text(text), number)
                }
            });
        }
    }
}

fn take_bytes<'a>(rest: &mut &'a [u8], length: usize) -> &'a [u8] {
    let (bytes, after) = rest.split_at(length);
    *rest = after;
    bytes
}

fn take<T: Pod>(rest: &mut &[u8]) -> T {
    pod_read_unaligned(take_bytes(rest, size_of::<T>()))
}
