//! The sections of a chunk that hold its geometry and its columns. Any row can be read by itself.
//!
//! A section starts at a multiple of eight bytes, and has its widest numbers first.

use bytemuck::{Pod, cast_slice};

use super::layout::{GEOMETRY_TYPES, PATH_KINDS};
use crate::{Column, Point, Shapes};

/// Whether a value is null, and for an id in a column of strings whether its file gave it as a number.
const NULL: u8 = 0;
const PRESENT: u8 = 1;
const NUMBER: u8 = 2;

pub(super) fn write_shapes(out: &mut Vec<u8>, shapes: &Shapes) {
    let counts = [shapes.points().len() as u32, shapes.path_kinds().len() as u32];
    out.extend_from_slice(cast_slice(&counts));
    out.extend_from_slice(cast_slice(shapes.points()));
    out.extend_from_slice(cast_slice(shapes.feature_offsets()));
    out.extend_from_slice(cast_slice(shapes.path_offsets()));
    out.extend(shapes.path_kinds().iter().map(|&kind| kind as u8));
    out.extend(shapes.types().iter().map(|&of| of as u8));
}

/// Appends some of the `count` features of a section.
pub(super) fn read_shapes((mut section, count): (&[u8], usize), rows: &[u16], out: &mut Shapes) {
    let counts: &[u32] = take(&mut section, 2);
    let points: &[Point] = take(&mut section, counts[0] as usize);
    let features: &[u32] = take(&mut section, count + 1);
    let paths: &[u32] = take(&mut section, counts[1] as usize + 1);
    let (kinds, types) = section.split_at(counts[1] as usize);
    for row in rows.iter().map(|&row| usize::from(row)) {
        for path in features[row] as usize..features[row + 1] as usize {
            let points = &points[paths[path] as usize..paths[path + 1] as usize];
            out.push_path(PATH_KINDS[usize::from(kinds[path])], points.iter().copied());
        }
        out.end_feature(GEOMETRY_TYPES[usize::from(types[row])]);
    }
}

/// `is_number` has the strings that are ids which their file gave as numbers, and may be short.
pub(super) fn write_column(out: &mut Vec<u8>, column: &Column, is_number: &[bool]) {
    match column {
        Column::Boolean(values) => {
            out.extend(
                values.iter().map(|value| value.map_or(NULL, |value| PRESENT + u8::from(value))),
            );
        }
        Column::Integer(values) => {
            values
                .iter()
                .for_each(|value| out.extend_from_slice(&value.unwrap_or(0).to_ne_bytes()));
            out.extend(values.iter().map(|value| u8::from(value.is_some())));
        }
        Column::Real(values) => out.extend_from_slice(cast_slice(values)),
        Column::Text(texts) => {
            out.extend_from_slice(cast_slice(texts.numbers.as_deref().unwrap_or_default()));
            let mut end = 0_u64;
            out.extend_from_slice(&end.to_ne_bytes());
            for text in texts.iter() {
                end += text.unwrap_or_default().len() as u64;
                out.extend_from_slice(&end.to_ne_bytes());
            }
            out.extend(texts.iter().enumerate().map(|(row, text)| match is_number.get(row) {
                Some(true) => NUMBER,
                _ => u8::from(text.is_some()),
            }));
            texts.iter().flatten().for_each(|text| out.extend_from_slice(text.as_bytes()));
        }
    }
}

/// Appends some of the `count` values of a section to a column of their type.
pub(super) fn read_column(
    (mut section, count): (&[u8], usize),
    rows: &[u16],
    (column, is_number): (&mut Column, Option<&mut Vec<bool>>),
) {
    let rows = rows.iter().map(|&row| usize::from(row));
    match column {
        Column::Boolean(out) => {
            out.extend(rows.map(|row| (section[row] != NULL).then_some(section[row] > PRESENT)));
        }
        Column::Integer(out) => {
            let values: &[i64] = take(&mut section, count);
            out.extend(rows.map(|row| (section[row] != NULL).then_some(values[row])));
        }
        Column::Real(out) => {
            let values: &[f64] = take(&mut section, count);
            out.extend(rows.map(|row| values[row]));
        }
        Column::Text(out) => {
            if let Some(numbers) = &mut out.numbers {
                let values: &[f64] = take(&mut section, count);
                numbers.extend(rows.clone().map(|row| values[row]));
            }
            let offsets: &[u64] = take(&mut section, count + 1);
            let (states, joined) = section.split_at(count);
            is_number
                .into_iter()
                .for_each(|out| out.extend(rows.clone().map(|row| states[row] == NUMBER)));
            for row in rows {
                let text = &joined[offsets[row] as usize..offsets[row + 1] as usize];
                out.push(str::from_utf8(text).ok().filter(|_| states[row] != NULL));
            }
        }
    }
}

fn take<'a, T: Pod>(section: &mut &'a [u8], count: usize) -> &'a [T] {
    let (bytes, rest) = section.split_at(count * size_of::<T>());
    *section = rest;
    cast_slice(bytes)
}
