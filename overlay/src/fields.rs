//! The attributes of a result.

use foldhash::HashSet;
use rayon::prelude::*;
use tilery_vector::{Column, Field};

use crate::{Cancel, Options, OverlayError};

/// Each field of the result: its name, its side (0 for left) and its index there.
///
/// Names on both sides get `_1` and `_2`, repeatedly if another field already has that name.
pub fn result_fields(
    left: &[Field],
    right: &[Field],
    options: &Options,
) -> Vec<(String, usize, usize)> {
    let sides = [left, if options.is_left_only() { &[] } else { right }];
    let names: [HashSet<&str>; 2] =
        sides.map(|fields| fields.iter().map(|field| field.name.as_str()).collect());
    let mut taken: HashSet<String> = names.iter().flatten().map(|&name| name.into()).collect();
    let mut result = Vec::new();
    for (side, suffix) in ["_1", "_2"].into_iter().enumerate() {
        for (index, field) in sides[side].iter().enumerate() {
            let mut name = field.name.clone();
            if names[1 - side].contains(name.as_str()) {
                while !taken.insert(name.clone()) {
                    name += suffix;
                }
            }
            result.push((name, side, index));
        }
    }
    result
}

/// The fields of the features that come from `sources`.
pub(crate) fn of_sources(
    sides: [&[Field]; 2],
    options: &Options,
    sources: &[[Option<u32>; 2]],
    cancel: &Cancel,
) -> Result<Vec<Field>, OverlayError> {
    let fields = result_fields(sides[0], sides[1], options).into_par_iter();
    let gathered = fields.map(|(name, side, index)| {
        let rows = sources.iter().map(|pair| pair[side].map(|row| row as usize));
        let column = &sides[side][index].column;
        let text: usize = match column {
            Column::Text(texts) => {
                rows.clone().filter_map(|row| texts.get(row?)).map(str::len).sum()
            }
            _ => 0,
        };
        cancel.take(sources.len() * column.row_bytes() + text)?;
        Ok(Field { name, column: column.gather(rows) })
    });
    gathered.collect()
}
