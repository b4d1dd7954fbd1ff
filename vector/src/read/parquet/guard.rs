//! Checks the claims that the `parquet` crate allocates or recurses on before it sees them.
//!
//! Running out of memory or stack ends the process, where a panic can be caught.

use parquet::basic::Encoding;
use parquet::column::page::Page;
use parquet::file::reader::RowGroupReader;
use parquet::schema::types::ColumnDescriptor;

use super::damaged;
use crate::Shapes;
use crate::error::{Result, invalid};
use crate::read::binary::{Cursor, cut_short};
use crate::read::geometries::deeper;

/// The most that one column of one row group may unpack to.
const MOST_CHUNK_BYTES: i64 = 1 << 31;

pub(super) fn check_footer(file: &[u8]) -> Result<()> {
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
            [SCHEMA, CHILD_COUNT] => deeper(unmet.len()).map(|_| unmet.push(value))?,
            _ => {}
        }
        Ok(())
    })
}

pub(super) fn check_group(file: &[u8], group: &dyn RowGroupReader) -> Result<()> {
    for (leaf, chunk) in group.metadata().columns().iter().enumerate() {
        let start = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset());
        let pages = Cursor::at(file, start as usize)?.take(chunk.compressed_size() as usize)?;
        if check_headers(Cursor(pages), chunk.uncompressed_size())? {
            for page in group.get_column_page_reader(leaf)? {
                check_delta_counts(&page?, chunk.column_descr())?;
            }
        }
    }
    Ok(())
}

/// Whether any page holds byte arrays with a delta encoding.
fn check_headers(mut pages: Cursor<'_>, chunk_bytes: i64) -> Result<bool> {
    const DELTA_ENCODINGS: [i64; 2] = [6, 7];
    let (mut all_bytes, mut all_values, mut has_deltas) = (0_i64, 0_i64, false);
    while !pages.0.is_empty() {
        let (mut unpacked, mut packed, mut values, mut entries) = (0, 0, 0, 0);
        walk_struct(&mut pages, &mut Vec::new(), &mut |path, value| {
            // Fields 5, 7 and 8 are the headers of data, dictionary and version 2 data pages.
            match path {
                [2] => unpacked = value,
                [3] => packed = value,
                [5 | 8, 1] => values = value,
                [7, 1] => entries = value,
                [5, 2] | [8, 4] => has_deltas |= DELTA_ENCODINGS.contains(&value),
                _ => {}
            }
            Ok(())
        })?;
        pages.take(packed as usize)?;
        if values < 0 || unpacked > chunk_bytes || !(0..=unpacked).contains(&entries) {
            return Err(damaged("a page's header claims more than the page can hold"));
        }
        all_bytes = all_bytes.saturating_add(unpacked);
        all_values = all_values.saturating_add(values).saturating_add(entries);
        if all_bytes > MOST_CHUNK_BYTES || all_values > Shapes::MOST_POINTS as i64 {
            return Err(invalid!("a row group is too large to unpack; write smaller ones"));
        }
    }
    Ok(has_deltas)
}

/// Delta-encoded byte arrays start with lists of lengths, which state counts of their own.
fn check_delta_counts(page: &Page, column: &ColumnDescriptor) -> Result<()> {
    let lists = match page.encoding() {
        Encoding::DELTA_LENGTH_BYTE_ARRAY => 1,
        Encoding::DELTA_BYTE_ARRAY => 2,
        _ => return Ok(()),
    };
    let mut cursor = Cursor(page.buffer());
    if let Page::DataPageV2 { def_levels_byte_len, rep_levels_byte_len, .. } = *page {
        cursor.take(def_levels_byte_len as usize + rep_levels_byte_len as usize)?;
    } else if let Page::DataPage { def_level_encoding, rep_level_encoding, .. } = *page {
        let levels = [
            (column.max_rep_level(), rep_level_encoding),
            (column.max_def_level(), def_level_encoding),
        ];
        for (_, encoding) in levels.into_iter().filter(|&(most, _)| most > 0) {
            if encoding != Encoding::RLE {
                return Err(damaged("a delta-encoded page has bit-packed levels"));
            }
            let length = cursor.u32()?;
            cursor.take(length)?;
        }
    }
    (0..lists).try_for_each(|_| skip_deltas(&mut cursor, page.num_values().into()))
}

fn skip_deltas(cursor: &mut Cursor<'_>, most: u64) -> Result<()> {
    if cursor.0.is_empty() {
        return Ok(());
    }
    let (block, parts, count) = (varint(cursor)?, varint(cursor)?, varint(cursor)?);
    let per_part = block.checked_div(parts).unwrap_or(0);
    if count > most || per_part == 0 {
        return Err(damaged("a page has more lengths than values"));
    }
    varint(cursor)?;
    let mut left = count.saturating_sub(1);
    while left > 0 {
        varint(cursor)?;
        for &bits in cursor.take(parts as usize)? {
            if left > 0 {
                cursor.items(per_part as usize / 8, bits.into())?;
                left = left.saturating_sub(per_part);
            }
        }
    }
    Ok(())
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

/// Is given each integer, and each text's length, with the field numbers that lead to it.
type Visit<'a> = &'a mut dyn FnMut(&[i16], i64) -> Result<()>;

/// Steps over a struct in Thrift's compact protocol.
fn walk_struct(cursor: &mut Cursor<'_>, path: &mut Vec<i16>, visit: Visit<'_>) -> Result<()> {
    deeper(path.len())?;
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
