//! A Shapefile's attributes: a dBASE table of fixed-width rows.

use std::borrow::Cow;
use std::ops::Range;

use encoding_rs::{UTF_8, WINDOWS_1252};

use crate::Value;
use crate::error::{Result, counted, invalid, quoted};
use crate::read::attributes::{Kind, is_long_integer};
use crate::read::binary::Cursor;
use crate::read::draft::{Draft, Notes};
use crate::read::encoding::{Encoding, GUESSED, REPLACED};

const DELETED: u8 = b'*';

pub(super) struct Dbf<'a> {
    language_driver: u8,
    columns: Vec<Stored<'a>>,
    row_bytes: usize,
    rows: &'a [u8],
}

struct Stored<'a> {
    name: &'a [u8],
    letter: u8,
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
        // Text over 255 bytes wide keeps the rest of its width where decimals would be.
        let wide =
            |d: &[u8; 32]| usize::from(d[16]) + usize::from(d[11] == b'C') * 256 * d[17] as usize;
        let is_wide = 1 + descriptors().map(wide).sum::<usize>() == row_bytes;
        let mut end = 1;
        let columns = descriptors().map(|descriptor| {
            let start = end;
            end += if is_wide { wide(descriptor) } else { descriptor[16].into() };
            let (letter, has_decimals) = (descriptor[11], descriptor[17] > 0);
            Stored { name: trimmed(&descriptor[..11]), letter, has_decimals, span: start..end }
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

    /// Reads the rows that go with the first `shapes` records.
    pub(super) fn read(
        &self,
        shapes: usize,
        given: Option<Encoding>,
        cpg: Option<&[u8]>,
        draft: &mut Draft,
    ) -> Result<()> {
        let rows = self.rows.chunks_exact(self.row_bytes);
        if rows.len() != shapes {
            let (shapes, rows) = (counted(shapes, "shape"), counted(rows.len(), "row"));
            draft.notes.add(format!("the .shp has {shapes} but the .dbf {rows}; the .shp counts"));
        }
        let encoding = given.unwrap_or_else(|| self.encoding(cpg, &mut draft.notes));
        let mut columns = Vec::new();
        for stored in &self.columns {
            let name = encoding.decode(stored.name).0;
            match stored.kind() {
                Some(kind) => {
                    columns.push((draft.attributes.add(&name, Some(kind))?, stored, kind));
                }
                None => {
                    draft.notes.add(format!("left out the binary or memo field {}", quoted(&name)));
                }
            }
        }
        let (mut any_replaced, mut not_numbers) = (false, 0);
        for (row, bytes) in rows.take(shapes).filter(|row| row[0] != DELETED).enumerate() {
            for &(column, stored, kind) in &columns {
                let raw = &bytes[stored.span.clone()];
                let (text, replaced);
                let value = match (kind, trimmed(raw)) {
                    _ if stored.letter == b'I' => {
                        Value::Integer(i32::from_le_bytes(Cursor(raw).array()?).into())
                    }
                    (Kind::Boolean, [b'T' | b't' | b'Y' | b'y', ..]) => Value::Boolean(true),
                    (Kind::Boolean, [b'F' | b'f' | b'N' | b'n', ..]) => Value::Boolean(false),
                    (_, []) | (Kind::Boolean, _) | (Kind::Integer | Kind::Real, [b'*', ..]) => {
                        Value::Null
                    }
                    (Kind::Integer | Kind::Real, cell) => number(cell).unwrap_or_else(|| {
                        not_numbers += 1;
                        Value::Null
                    }),
                    (Kind::Text, b"00000000" | b"0") if stored.letter == b'D' => Value::Null,
                    (Kind::Text, cell) => {
                        (text, replaced) = stored.text(cell, encoding);
                        any_replaced |= replaced;
                        Value::Text(&text)
                    }
                };
                draft.attributes.set(row, column, value)?;
            }
        }
        if any_replaced {
            draft.notes.add(REPLACED);
        }
        if not_numbers > 0 {
            let values = counted(not_numbers, "value");
            draft.notes.add(format!("left out {values} in number fields that could not be read"));
        }
        Ok(())
    }

    fn encoding(&self, cpg: Option<&[u8]>, notes: &mut Notes) -> Encoding {
        if let Some(label) = cpg.map(|cpg| UTF_8.decode(cpg).0) {
            match Encoding::named(&label) {
                Some(named) => return named,
                None => {
                    notes
                        .add(format!("the .cpg names no known encoding: {}", quoted(label.trim())));
                }
            }
        }
        if let Some(named) = code_page(self.language_driver).and_then(Encoding::code_page) {
            return named;
        }
        if self.is_utf8() {
            return Encoding::Web(UTF_8);
        }
        if self.language_driver != SYSTEM_CODE_PAGE {
            notes.add(GUESSED);
        }
        Encoding::Web(WINDOWS_1252)
    }

    fn is_utf8(&self) -> bool {
        let texts = || self.columns.iter().filter(|stored| stored.letter == b'C');
        let rows = self.rows.chunks_exact(self.row_bytes);
        let cells = rows.flat_map(|row| texts().map(|stored| &row[stored.span.clone()]));
        let (mut has_whole, mut has_cut) = (false, false);
        for cell in cells.chain(self.columns.iter().map(|stored| stored.name)) {
            match str::from_utf8(cell) {
                Ok(text) => has_whole |= !text.is_ascii(),
                // Writers cut text at the field's width, even inside a character.
                Err(error) if error.error_len().is_none() => has_cut = true,
                Err(_) => return false,
            }
        }
        has_whole || !has_cut
    }
}

impl Stored<'_> {
    fn kind(&self) -> Option<Kind> {
        match self.letter {
            b'C' | b'D' => Some(Kind::Text),
            b'L' => Some(Kind::Boolean),
            b'N' | b'F' if self.has_decimals => Some(Kind::Real),
            b'N' | b'F' | b'I' => Some(Kind::Integer),
            _ => None,
        }
    }

    fn text<'a>(&self, cell: &'a [u8], encoding: Encoding) -> (Cow<'a, str>, bool) {
        let (text, replaced) = encoding.decode(cell);
        if self.letter == b'D'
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

/// The language driver that means whatever the writing machine used.
const SYSTEM_CODE_PAGE: u8 = 0x57;

fn code_page(language_driver: u8) -> Option<u16> {
    Some(match language_driver {
        0x01 | 0x0b | 0x0d | 0x0f | 0x11 | 0x15 | 0x18 | 0x19 | 0x1b => 437,
        0x02 | 0x0a | 0x0e | 0x10 | 0x12 | 0x14 | 0x16 | 0x1a | 0x1d | 0x25 | 0x37 => 850,
        0x03 | 0x58 | 0x59 => 1252,
        0x04 => 10000,
        0x08 | 0x17 | 0x66 => 865,
        0x13 | 0x7b => 932,
        0x1c | 0x6c => 863,
        0x1f | 0x22 | 0x23 | 0x40 | 0x64 | 0x87 => 852,
        0x24 => 860,
        0x26 | 0x65 => 866,
        0x4d | 0x7a => 936,
        0x4e | 0x79 => 949,
        0x4f | 0x78 => 950,
        0x50 | 0x7c => 874,
        0x67 => 861,
        0x6a | 0x86 => 737,
        0x6b | 0x88 => 857,
        0x7d => 1255,
        0x7e => 1256,
        0x96 => 10007,
        0xc8 => 1250,
        0xc9 => 1251,
        0xca => 1254,
        0xcb => 1253,
        0xcc => 1257,
        _ => return None,
    })
}
