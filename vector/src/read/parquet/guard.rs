//! Checks the claims that the `parquet` crate allocates or recurses on before it sees them.
//!
//! Running out of memory or stack ends the process, where a panic can be caught.

use parquet::basic::{Encoding, Type as Physical};
use parquet::column::page::Page;
use parquet::data_type::{ByteArray, ByteArrayType};
use parquet::file::reader::RowGroupReader;
use parquet::schema::types::ColumnDescriptor;

use super::batches::Batches;
use super::damaged;
use crate::error::Result;
use crate::read::binary::{Cursor, cut_short};
use crate::read::meter::{Depth, Meter};

/// What the crate holds for each value of a list while it builds a row.
const LISTED_VALUE_BYTES: usize = 32;
/// Parquet's own metadata nests a few levels.
const MAX_METADATA_DEPTH: usize = 32;

/// What the headers of a column's pages claim.
#[derive(Default)]
struct Claims {
    largest_page: usize,
    largest_dictionary: usize,
    values: usize,
    /// Whether any page holds byte arrays with a delta encoding.
    has_deltas: bool,
}

pub(super) fn check_footer(file: &[u8], root_depth: Depth) -> Result<()> {
    const SCHEMA: i16 = 2;
    const NAME: i16 = 4;
    const CHILD_COUNT: i16 = 5;
    let (rest, [length @ .., b'P', b'A', b'R', b'1']) =
        file.split_last_chunk::<8>().ok_or_else(cut_short)?
    else {
        return Err(damaged("it has no footer, or an encrypted one"));
    };
    let start =
        rest.len().checked_sub(u32::from_le_bytes(*length) as usize).ok_or_else(cut_short)?;
    // The schema is a tree in depth-first order. This holds each open group's unmet children.
    let mut unmet: Vec<i64> = Vec::new();
    walk_struct(&mut Cursor(&rest[start..]), &mut Vec::new(), &mut |path, value| {
        match path {
            [SCHEMA, NAME] => {
                while unmet.pop_if(|left| *left <= 0).is_some() {}
                unmet.last_mut().into_iter().for_each(|left| *left -= 1);
            }
            [SCHEMA, CHILD_COUNT] => {
                root_depth.deeper_by(unmet.len()).map(|_| unmet.push(value))?;
            }
            _ => {}
        }
        Ok(())
    })
}

pub(super) fn check_group(file: &[u8], group: &dyn RowGroupReader, meter: &Meter) -> Result<()> {
    // The columns of a struct are unpacked together.
    let (schema, mut root, mut needed) = (group.metadata().schema_descr(), 0, 0_usize);
    for (leaf, chunk) in group.metadata().columns().iter().enumerate() {
        let claims = check_chunk(file, group, leaf)?;
        let is_list = chunk.column_descr().max_rep_level() > 0;
        if std::mem::replace(&mut root, schema.get_column_root_idx(leaf)) != root {
            needed = 0;
        }
        let mut need = |bytes: usize| {
            needed = needed.saturating_add(bytes);
            meter.cover(needed)
        };
        let listed =
            claims.largest_dictionary.saturating_add(if is_list { claims.values } else { 0 });
        need(claims.largest_page.saturating_add(listed.saturating_mul(LISTED_VALUE_BYTES)))?;
        if claims.has_deltas {
            for page in group.get_column_page_reader(leaf)? {
                need(repeated_bytes(&page?, chunk.column_descr())?)?;
            }
        }
        // A row of a list or a struct gets its own copy of each string, however often that repeats.
        let is_nested = is_list || schema.get_column_root(leaf).is_group();
        match chunk.column_type() {
            Physical::BYTE_ARRAY if is_nested => Batches::<ByteArrayType>::new(group, leaf)?
                .for_each(|value| need(value.map_or(0, ByteArray::len)))?,
            Physical::FIXED_LEN_BYTE_ARRAY if is_nested => {
                need(claims.values.saturating_mul(chunk.column_descr().type_length() as usize))?;
            }
            _ => {}
        }
    }
    Ok(())
}

/// Checks leaf columns that are read side by side, a batch at a time. Returns the memory that their
/// pages take meanwhile.
pub(super) fn check_leaves(
    file: &[u8],
    group: &dyn RowGroupReader,
    leaves: &[usize],
    meter: &Meter,
) -> Result<usize> {
    let (mut pages, mut longest_list) = (0_usize, 0);
    for &leaf in leaves {
        let (claims, column) = (check_chunk(file, group, leaf)?, group.metadata().column(leaf));
        let dictionary = claims.largest_dictionary.saturating_mul(LISTED_VALUE_BYTES);
        pages = pages.saturating_add(claims.largest_page).saturating_add(dictionary);
        if column.column_descr().max_rep_level() > 0 {
            longest_list = claims.values.saturating_mul(LISTED_VALUE_BYTES).max(longest_list);
        }
        meter.cover(pages.saturating_add(longest_list))?;
        if claims.has_deltas {
            for page in group.get_column_page_reader(leaf)? {
                meter
                    .cover(pages.saturating_add(repeated_bytes(&page?, column.column_descr())?))?;
            }
        }
    }
    Ok(pages)
}

fn check_chunk(file: &[u8], group: &dyn RowGroupReader, leaf: usize) -> Result<Claims> {
    let chunk = group.metadata().column(leaf);
    let start = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset());
    let pages = Cursor::at(file, start as usize)?.take(chunk.compressed_size() as usize)?;
    let claims = check_headers(Cursor(pages), chunk.uncompressed_size())?;
    let is_list = chunk.column_descr().max_rep_level() > 0;
    if !is_list && claims.values > group.metadata().num_rows() as usize {
        return Err(damaged("a column has more values than rows"));
    }
    Ok(claims)
}

fn check_headers(mut pages: Cursor<'_>, chunk_bytes: i64) -> Result<Claims> {
    const DELTA_ENCODINGS: [i64; 2] = [6, 7];
    let mut claims = Claims::default();
    while !pages.0.is_empty() {
        let (mut unpacked, mut packed, mut values, mut entries) = (0, 0, 0, 0);
        walk_struct(&mut pages, &mut Vec::new(), &mut |path, value| {
            // Fields 5, 7 and 8 are the headers of data, dictionary and version 2 data pages.
            match path {
                [2] => unpacked = value,
                [3] => packed = value,
                [5 | 8, 1] => values = value,
                [7, 1] => entries = value,
                [5, 2] | [8, 4] => claims.has_deltas |= DELTA_ENCODINGS.contains(&value),
                _ => {}
            }
            Ok(())
        })?;
        pages.take(packed as usize)?;
        if values < 0 || unpacked > chunk_bytes || !(0..=unpacked).contains(&entries) {
            return Err(damaged("a page's header claims more than the page can hold"));
        }
        claims.largest_page = claims.largest_page.max(unpacked as usize);
        claims.largest_dictionary = claims.largest_dictionary.max(entries as usize);
        claims.values = claims.values.saturating_add(values as usize);
    }
    Ok(claims)
}

/// What the byte arrays of a delta-encoded page repeat of those before them. Such a page starts with
/// lists of lengths, which state counts of their own.
fn repeated_bytes(page: &Page, column: &ColumnDescriptor) -> Result<usize> {
    let has_prefixes = match page.encoding() {
        Encoding::DELTA_LENGTH_BYTE_ARRAY => false,
        Encoding::DELTA_BYTE_ARRAY => true,
        _ => return Ok(0),
    };
    let mut cursor = Cursor(page.buffer());
    if let Page::DataPageV2 { def_levels_byte_len, rep_levels_byte_len, .. } = *page {
        cursor.take(def_levels_byte_len as usize + rep_levels_byte_len as usize)?;
    } else if let Page::DataPage { def_level_encoding, rep_level_encoding, .. } = *page {
        let levels = [
            (column.max_rep_level(), rep_level_encoding),
            (column.max_def_level(), def_level_encoding),
        ];
        for (_, encoding) in levels.into_iter().filter(|&(max, _)| max > 0) {
            if encoding != Encoding::RLE {
                return Err(damaged("a delta-encoded page has bit-packed levels"));
            }
            let length = cursor.u32()?;
            cursor.take(length)?;
        }
    }
    let max = page.num_values().into();
    let repeated = if has_prefixes { sum_deltas(&mut cursor, max)? } else { 0 };
    sum_deltas(&mut cursor, max).map(|_| repeated)
}

/// Steps over a delta-encoded list of up to `max` lengths, and adds them up.
fn sum_deltas(cursor: &mut Cursor<'_>, max: u64) -> Result<usize> {
    if cursor.0.is_empty() {
        return Ok(0);
    }
    let (block, parts, count) = (varint(cursor)?, varint(cursor)?, varint(cursor)?);
    let per_part = block.checked_div(parts).unwrap_or(0);
    if count > max || per_part == 0 || per_part % 8 != 0 {
        return Err(damaged("a page has more lengths than values"));
    }
    let mut length = signed(cursor)? as u32;
    let (mut sum, mut left) = (length as usize, count.saturating_sub(1));
    while left > 0 {
        let min_delta = signed(cursor)? as u32;
        for &bits in cursor.take(parts as usize)? {
            let (bits, count) = (usize::from(bits), left.min(per_part) as usize);
            let packed = cursor.items(if count > 0 { per_part as usize / 8 } else { 0 }, bits)?;
            for start in (0..count).map(|index| index * bits) {
                let bit = |at: usize| u32::from(packed[at / 8] >> (at % 8) & 1);
                let delta = (start..start + bits).rfold(0, |delta, at| delta << 1 | bit(at));
                length = length.wrapping_add(min_delta).wrapping_add(delta);
                sum = sum.saturating_add(length as usize);
            }
            left -= count as u64;
        }
    }
    Ok(sum)
}

fn varint(cursor: &mut Cursor<'_>) -> Result<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = cursor.u8()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(value);
        }
    }
    Err(damaged("a number is too long"))
}

fn signed(cursor: &mut Cursor<'_>) -> Result<i64> {
    varint(cursor).map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
}

/// A callback for each integer and each string's length, with the field numbers that lead to it.
type Visit<'a> = &'a mut dyn FnMut(&[i16], i64) -> Result<()>;

/// Steps over a struct in Thrift's compact protocol.
fn walk_struct(cursor: &mut Cursor<'_>, path: &mut Vec<i16>, visit: Visit<'_>) -> Result<()> {
    if path.len() > MAX_METADATA_DEPTH {
        return Err(damaged("its metadata nests too deeply"));
    }
    let mut field = 0_i16;
    loop {
        let head = cursor.u8()?;
        field = match (head >> 4, head & 15) {
            (_, 0) => return Ok(()),
            (0, _) => signed(cursor)? as i16,
            (step, _) => field.wrapping_add(step.into()),
        };
        path.push(field);
        match head & 15 {
            // A boolean field's value is in its type.
            1 | 2 => {}
            9 => {
                let list = cursor.u8()?;
                let count = if list >> 4 == 15 { varint(cursor)? } else { (list >> 4).into() };
                (0..count).try_for_each(|_| walk_value(cursor, list & 15, path, visit))?;
            }
            wire_type => walk_value(cursor, wire_type, path, visit)?,
        }
        path.pop();
    }
}

fn walk_value(
    cursor: &mut Cursor<'_>,
    wire_type: u8,
    path: &mut Vec<i16>,
    visit: Visit<'_>,
) -> Result<()> {
    match wire_type {
        1..=3 => cursor.take(1).map(drop),
        4..=6 => visit(path, signed(cursor)?),
        7 => cursor.take(8).map(drop),
        8 => {
            let length = varint(cursor)?;
            cursor.take(length as usize)?;
            visit(path, length as i64)
        }
        12 => walk_struct(cursor, path, visit),
        _ => Err(damaged("its metadata has a type that Parquet does not use")),
    }
}
