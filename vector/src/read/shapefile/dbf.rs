//! A Shapefile's attributes: a dBASE table of fixed-width rows.

use std::borrow::Cow;
use std::ops::Range;

use tilery_config::{Encoding, decode_text};

use crate::Value;
use crate::error::{Result, counted, invalid, quoted};
use crate::read::attributes::{Kind, is_long_integer};
use crate::read::binary::Cursor;
use crate::read::builder::{Notes, TableBuilder};

const DELETED: u8 = b'*';

pub(super) struct Dbf<'a> {
    language_driver: u8,
    columns: Vec<FieldDescriptor<'a>>,
    row_bytes: usize,
    rows: &'a [u8],
}

struct FieldDescriptor<'a> {
    name: &'a [u8],
    type_code: u8,
    has_decimals: bool,
    span: Range<usize>,
}

impl<'a> Dbf<'a> {
    pub(super) fn new(bytes: &'a [u8]) -> Result<Self> {
        let mut cursor = Cursor::at(bytes, 4)?;
        let (count, header_bytes, row_bytes) = (cursor.u32()?, cursor.u16()?, cursor.u16()?.max(1));
        let language_driver = cursor.take(20)?[17];
        let (descriptors, _) = cursor.take(header_bytes.saturating_sub(32))?.as_chunks::<32>();
        let descriptors = || descriptors.iter().take_while(|descriptor| descriptor[0] != b'\r');
        // A string field over 255 bytes wide keeps the high byte of its width in the decimal count.
        let wide =
            |d: &[u8; 32]| usize::from(d[16]) + usize::from(d[11] == b'C') * 256 * d[17] as usize;
        let is_wide = 1 + descriptors().map(wide).sum::<usize>() == row_bytes;
        let mut end = 1;
        let columns = descriptors().map(|descriptor| {
            let start = end;
            end += if is_wide { wide(descriptor) } else { descriptor[16].into() };
            let (type_code, has_decimals) = (descriptor[11], descriptor[17] > 0);
            FieldDescriptor {
                name: trimmed(&descriptor[..11]),
                type_code,
                has_decimals,
                span: start..end,
            }
        });
        let columns = columns.collect();
        if end > row_bytes {
            return Err(invalid!(
                "its fields take {end} bytes in rows of {row_bytes}; it is damaged"
            ));
        }
        Ok(Self { language_driver, columns, row_bytes, rows: cursor.items(count, row_bytes)? })
    }

    pub(super) fn is_deleted(&self, row: usize) -> bool {
        self.rows.get(row * self.row_bytes) == Some(&DELETED)
    }

    /// The encoding that the .cpg declares, or else the header.
    fn declared_encoding(&self, cpg: Option<&[u8]>, notes: &mut Notes) -> Option<Encoding> {
        let from_cpg = cpg.and_then(|cpg| {
            let label = decode_text(cpg, None).content;
            let encoding = Encoding::from_label(&label);
            if encoding.is_none() {
                notes.add(format!("the .cpg names no known encoding: {}", quoted(label.trim())));
            }
            encoding
        });
        from_cpg.or_else(|| Encoding::from_language_driver(self.language_driver))
    }

    /// Writers cut a string at its field's width, even inside a character. So strings that fill
    /// their field count only if all others are ASCII.
    fn guess_encoding(&self) -> Encoding {
        const NAME_BYTES: usize = 10;
        let columns = self.columns.iter().filter(|field| field.type_code == b'C');
        let rows = self.rows.chunks_exact(self.row_bytes);
        let cells = rows.flat_map(|row| {
            columns.clone().map(|field| (trimmed(&row[field.span.clone()]), field.span.len()))
        });
        let strings = cells.chain(self.columns.iter().map(|field| (field.name, NAME_BYTES)));
        let strings = strings.filter(|(string, _)| !string.is_ascii());
        let is_uncut = |(string, width): &(&[u8], usize)| string.len() < *width;
        let has_uncut = strings.clone().any(|string| is_uncut(&string));
        Encoding::guess(
            strings.filter(|string| is_uncut(string) || !has_uncut).map(|(string, _)| string),
        )
    }
}

/// Reads a [`Dbf`]'s rows into a table.
pub(super) struct DbfReader<'a> {
    dbf: &'a Dbf<'a>,
    /// Each field that is read, with its index among the table's attributes.
    columns: Vec<(usize, &'a FieldDescriptor<'a>, Kind)>,
    encoding: Encoding,
    is_declared: bool,
    any_replaced: bool,
    not_numbers: usize,
}

impl<'a> DbfReader<'a> {
    /// Adds the fields to the table. `shapes` is the number of records in the .shp.
    pub(super) fn new(
        dbf: &'a Dbf<'a>,
        shapes: usize,
        (declared, cpg): (Option<Encoding>, Option<&[u8]>),
        builder: &mut TableBuilder,
    ) -> Result<Self> {
        let rows = dbf.rows.len() / dbf.row_bytes;
        if rows != shapes {
            let (shapes, rows) = (counted(shapes, "shape"), counted(rows, "row"));
            builder
                .notes
                .add(format!("the .shp has {shapes} but the .dbf {rows}; the .shp counts"));
        }
        let declared = declared.or_else(|| dbf.declared_encoding(cpg, &mut builder.notes));
        let encoding = declared.unwrap_or_else(|| dbf.guess_encoding());
        let mut columns = Vec::new();
        for field in &dbf.columns {
            let name = encoding.decode(field.name).0;
            match field.kind() {
                Some(kind) => {
                    columns.push((builder.attributes.add(&name, Some(kind))?, field, kind));
                }
                None => builder
                    .notes
                    .add(format!("left out the binary or memo field {}", quoted(&name))),
            }
        }
        Ok(Self {
            dbf,
            columns,
            encoding,
            is_declared: declared.is_some(),
            any_replaced: false,
            not_numbers: 0,
        })
    }

    /// Gives the feature in progress the values of a record, if the .dbf has one.
    pub(super) fn read_row(&mut self, record: usize, builder: &mut TableBuilder) -> Result<()> {
        let start = record * self.dbf.row_bytes;
        let Some(bytes) = self.dbf.rows.get(start..start + self.dbf.row_bytes) else {
            return Ok(());
        };
        for &(column, field, kind) in &self.columns {
            let raw = &bytes[field.span.clone()];
            let (text, replaced);
            let value = match (kind, trimmed(raw)) {
                _ if field.type_code == b'I' => {
                    Value::Integer(i32::from_le_bytes(Cursor(raw).array()?).into())
                }
                (Kind::Boolean, [b'T' | b't' | b'Y' | b'y', ..]) => Value::Boolean(true),
                (Kind::Boolean, [b'F' | b'f' | b'N' | b'n', ..]) => Value::Boolean(false),
                (_, []) | (Kind::Boolean, _) | (Kind::Integer | Kind::Real, [b'*', ..]) => {
                    Value::Null
                }
                (Kind::Integer | Kind::Real, cell) => number(cell).unwrap_or_else(|| {
                    self.not_numbers += 1;
                    Value::Null
                }),
                (Kind::Text, b"00000000" | b"0") if field.type_code == b'D' => Value::Null,
                (Kind::Text, cell) => {
                    (text, replaced) = field.text(cell, self.encoding);
                    self.any_replaced |= replaced;
                    Value::Text(&text)
                }
            };
            builder.attributes.set(builder.row(), column, value)?;
        }
        Ok(())
    }

    /// Notes what was guessed or left out.
    pub(super) fn finish(self, builder: &mut TableBuilder) {
        builder.note_encoding((!self.is_declared).then_some(self.encoding), self.any_replaced);
        if self.not_numbers > 0 {
            let values = counted(self.not_numbers, "value");
            builder.notes.add(format!("left out {values} in number fields that could not be read"));
        }
    }
}

impl FieldDescriptor<'_> {
    fn kind(&self) -> Option<Kind> {
        match self.type_code {
            b'C' | b'D' => Some(Kind::Text),
            b'L' => Some(Kind::Boolean),
            b'N' | b'F' if self.has_decimals => Some(Kind::Real),
            b'N' | b'F' | b'I' => Some(Kind::Integer),
            _ => None,
        }
    }

    fn text<'a>(&self, cell: &'a [u8], encoding: Encoding) -> (Cow<'a, str>, bool) {
        let (text, replaced) = encoding.decode(cell);
        if self.type_code == b'D'
            && cell.len() == 8
            && cell.iter().all(u8::is_ascii_digit)
            && !replaced
            && let (Some(year), Some(month), Some(day)) =
                (text.get(..4), text.get(4..6), text.get(6..))
        {
            return (format!("{year}-{month}-{day}").into(), false);
        }
        (text, replaced)
    }
}

fn trimmed(cell: &[u8]) -> &[u8] {
    let cell = cell.trim_ascii();
    cell.split(|&byte| byte == 0).next().unwrap_or(cell).trim_ascii_end()
}

fn number(cell: &[u8]) -> Option<Value<'_>> {
    let text = str::from_utf8(cell).ok()?;
    let real = || text.parse().or_else(|_| text.replace(',', ".").parse()).ok();
    let long = || is_long_integer(text).then_some(Value::Text(text));
    text.parse().ok().map(Value::Integer).or_else(long).or_else(|| real().map(Value::Real))
}
