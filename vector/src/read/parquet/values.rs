//! The attribute columns of a row group.

use std::borrow::Cow;
use std::ops::Range;

use chrono::{DateTime, Utc};
use parquet::basic::{ConvertedType as Converted, LogicalType, TimeUnit, Type as Physical};
use parquet::data_type as stored;
use parquet::file::reader::RowGroupReader;
use parquet::record::Field;
use parquet::schema::types::{ColumnDescriptor, Type};
use serde_json::{Value as Json, json};

use super::batches::Batches;
use super::damaged;
use super::metadata::Attribute;
use crate::Value;
use crate::error::Result;
use crate::read::attributes::{Attributes, Kind, hex, wide_integer};

/// What the stored numbers or bytes stand for.
#[derive(Clone, Copy, PartialEq)]
enum Meaning {
    Plain,
    Unsigned,
    /// With this many digits after the point.
    Decimal(i32),
    Half,
    Text,
    Uuid,
    /// Time since 1970 in units of some nanoseconds, and how it is written.
    Time(i64, &'static str),
}

const MICROSECOND: i64 = 1000;
const MILLISECOND: i64 = 1000 * MICROSECOND;
const SECOND: i64 = 1000 * MILLISECOND;
const DATE: Meaning = Meaning::Time(86_400 * SECOND, "%F");
const TIME: &str = "%T%.f";
const LOCAL: &str = "%FT%T%.f";
const UTC: &str = "%FT%T%.fZ";

fn meaning(column: &ColumnDescriptor) -> Meaning {
    let nanoseconds = |unit: &TimeUnit| match unit {
        TimeUnit::MILLIS => MILLISECOND,
        TimeUnit::MICROS => MICROSECOND,
        TimeUnit::NANOS => 1,
    };
    match (column.logical_type_ref(), column.converted_type()) {
        (Some(LogicalType::Timestamp(stamp)), _) => Meaning::Time(
            nanoseconds(&stamp.unit),
            if stamp.is_adjusted_to_u_t_c { UTC } else { LOCAL },
        ),
        (Some(LogicalType::Time(time)), _) => Meaning::Time(nanoseconds(&time.unit), TIME),
        (Some(LogicalType::Float16), _) => Meaning::Half,
        (Some(LogicalType::Uuid), _) => Meaning::Uuid,
        (_, Converted::TIMESTAMP_MILLIS) => Meaning::Time(MILLISECOND, UTC),
        (_, Converted::TIMESTAMP_MICROS) => Meaning::Time(MICROSECOND, UTC),
        (_, Converted::TIME_MILLIS) => Meaning::Time(MILLISECOND, TIME),
        (_, Converted::TIME_MICROS) => Meaning::Time(MICROSECOND, TIME),
        (_, Converted::DATE) => DATE,
        (_, Converted::DECIMAL) => Meaning::Decimal(column.type_scale()),
        (_, Converted::UINT_32 | Converted::UINT_64) => Meaning::Unsigned,
        (_, Converted::UTF8 | Converted::JSON | Converted::ENUM) => Meaning::Text,
        _ => Meaning::Plain,
    }
}

pub(super) fn kind(column: &ColumnDescriptor) -> Kind {
    match (meaning(column), column.physical_type()) {
        (Meaning::Time(..), _) => Kind::Text,
        (Meaning::Decimal(0), _) => Kind::Integer,
        (Meaning::Decimal(_) | Meaning::Half, _) | (_, Physical::FLOAT | Physical::DOUBLE) => {
            Kind::Real
        }
        (_, Physical::BOOLEAN) => Kind::Boolean,
        (_, Physical::INT32 | Physical::INT64) => Kind::Integer,
        _ => Kind::Text,
    }
}

pub(super) fn read(
    group: &dyn RowGroupReader,
    attribute: &Attribute,
    mut rows: Range<usize>,
    out: &mut Attributes,
) -> Result<()> {
    let mut put = |value: Value<'_>| {
        let row = rows.next().ok_or_else(|| damaged("it has more values than rows"))?;
        out.set(row, attribute.column, value)
    };
    match attribute.leaf {
        Some(leaf) => read_flat(group, leaf, &mut put)?,
        None => read_nested(group, attribute, &mut put)?,
    }
    if rows.is_empty() { Ok(()) } else { Err(damaged("it has fewer values than rows")) }
}

pub(super) type Put<'a> = &'a mut dyn FnMut(Value<'_>) -> Result<()>;

/// Passes the next batch of a leaf column to a [`Put`], and the entries' repetition levels to a
/// list. Returns false at the column's end.
pub(super) type LeafReader = Box<dyn FnMut(Put<'_>, &mut Vec<i16>) -> Result<bool>>;

fn read_flat(group: &dyn RowGroupReader, leaf: usize, put: Put<'_>) -> Result<()> {
    let mut next_batch = leaf_reader(group, leaf)?;
    while next_batch(put, &mut Vec::new())? {}
    Ok(())
}

pub(super) fn leaf_reader(group: &dyn RowGroupReader, leaf: usize) -> Result<LeafReader> {
    fn each<T: stored::DataType>(
        (group, leaf): (&dyn RowGroupReader, usize),
        convert: impl Fn(&T::T, Put<'_>) -> Result<()> + 'static,
    ) -> Result<LeafReader> {
        let mut batches = Batches::<T>::new(group, leaf)?;
        Ok(Box::new(move |put, repetitions| {
            let has_more = batches.advance()?;
            batches.repetitions.clone_into(repetitions);
            batches.slots().try_for_each(|slot| match slot.value {
                Some(index) => convert(&batches.values[index], put),
                None => put(Value::Null),
            })?;
            Ok(has_more)
        }))
    }
    let column = group.metadata().column(leaf).column_descr();
    let (meaning, source) = (meaning(column), (group, leaf));
    match column.physical_type() {
        Physical::BOOLEAN => each::<stored::BoolType>(source, |&v, put| put(Value::Boolean(v))),
        Physical::FLOAT => each::<stored::FloatType>(source, |&v, put| put(Value::Real(v.into()))),
        Physical::DOUBLE => each::<stored::DoubleType>(source, |&v, put| put(Value::Real(v))),
        Physical::INT32 => each::<stored::Int32Type>(source, move |&v, put| {
            let wide = if meaning == Meaning::Unsigned { (v as u32).into() } else { v.into() };
            put_integer(wide, meaning, put)
        }),
        Physical::INT64 => {
            each::<stored::Int64Type>(source, move |&v, put| put_integer(v, meaning, put))
        }
        Physical::INT96 => each::<stored::Int96Type>(source, |v, put| {
            put_integer(v.to_micros(), Meaning::Time(MICROSECOND, LOCAL), put)
        }),
        Physical::BYTE_ARRAY => {
            each::<stored::ByteArrayType>(source, move |v, put| put_bytes(v.data(), meaning, put))
        }
        Physical::FIXED_LEN_BYTE_ARRAY => {
            each::<stored::FixedLenByteArrayType>(source, move |v, put| {
                put_bytes(v.data(), meaning, put)
            })
        }
    }
}

fn put_integer(value: i64, meaning: Meaning, put: Put<'_>) -> Result<()> {
    match meaning {
        Meaning::Unsigned => put(wide_integer((value as u64).into(), &mut Cow::default())),
        Meaning::Decimal(scale) => put(decimal(&value.to_be_bytes(), scale, &mut Cow::default())),
        Meaning::Time(..) => put(time(value, meaning).as_deref().map_or(Value::Null, Value::Text)),
        _ => put(Value::Integer(value)),
    }
}

fn put_bytes(bytes: &[u8], meaning: Meaning, put: Put<'_>) -> Result<()> {
    let text: Cow<'_, str> = match (meaning, bytes) {
        (Meaning::Decimal(scale), _) => return put(decimal(bytes, scale, &mut Cow::default())),
        (Meaning::Half, &[low, high]) => {
            return put(Value::Real(half::f16::from_le_bytes([low, high]).into()));
        }
        (Meaning::Text, _) => String::from_utf8_lossy(bytes),
        (Meaning::Uuid, _) if bytes.len() == 16 => {
            let groups = [0..4, 4..6, 6..8, 8..10, 10..16].map(|group| hex(&bytes[group]));
            groups.join("-").to_ascii_lowercase().into()
        }
        _ => hex(bytes).into(),
    };
    put(Value::Text(&text))
}

/// Reads a decimal from big-endian two's complement.
fn decimal<'a>(bytes: &[u8], scale: i32, text: &'a mut Cow<'_, str>) -> Value<'a> {
    let sign = bytes.first().map_or(0, |&first| first as i8 >> 7);
    let exact = bytes.iter().try_fold(i128::from(sign), |sum, &byte| {
        sum.checked_mul(256).map(|sum| sum + i128::from(byte))
    });
    let rough = || bytes.iter().fold(f64::from(sign), |sum, &byte| sum * 256.0 + f64::from(byte));
    match exact {
        Some(integer) if scale == 0 => wide_integer(integer, text),
        // Parsing the digits rounds only once.
        _ => {
            let digits = exact.map_or_else(|| rough().to_string(), |exact| exact.to_string());
            format!("{digits}e{}", -i64::from(scale)).parse().map_or(Value::Null, Value::Real)
        }
    }
}

fn time(count: i64, meaning: Meaning) -> Option<String> {
    let Meaning::Time(unit, format) = meaning else { return None };
    let (total, second) = (i128::from(count) * i128::from(unit), i128::from(SECOND));
    let seconds = total.div_euclid(second).try_into().ok()?;
    let time = DateTime::<Utc>::from_timestamp(seconds, total.rem_euclid(second) as u32)?;
    Some(time.format(format).to_string())
}

fn read_nested(group: &dyn RowGroupReader, attribute: &Attribute, put: Put<'_>) -> Result<()> {
    let root = Type::group_type_builder(group.metadata().schema_descr().name());
    let projection = root.with_fields(vec![attribute.schema.clone()]).build()?;
    for row in group.get_row_iter(Some(projection))? {
        match row?.get_column_iter().next() {
            None | Some((_, Field::Null)) => put(Value::Null)?,
            Some((_, field)) => put(Value::Text(&to_json(field)))?,
        }
    }
    Ok(())
}

fn to_json(field: &Field) -> String {
    let object = |members: Vec<(String, &Field)>| {
        let member = |(name, value)| format!("{}:{}", Json::String(name), to_json(value));
        format!("{{{}}}", members.into_iter().map(member).collect::<Vec<_>>().join(","))
    };
    let scalar = match field {
        Field::Group(row) => {
            return object(
                row.get_column_iter().map(|(name, value)| (name.clone(), value)).collect(),
            );
        }
        Field::MapInternal(map) => {
            let name =
                |key: &Field| if let Field::Str(key) = key { key.clone() } else { to_json(key) };
            return object(map.entries().iter().map(|(key, value)| (name(key), value)).collect());
        }
        Field::ListInternal(list) => {
            return format!(
                "[{}]",
                list.elements().iter().map(to_json).collect::<Vec<_>>().join(",")
            );
        }
        Field::Str(text) => json!(text),
        Field::Bytes(bytes) => json!(hex(bytes.data())),
        Field::Float16(real) => json!(real.to_f32()),
        Field::Float(real) => json!(real),
        Field::Double(real) => json!(real),
        Field::Decimal(number) => {
            json!(decimal(number.data(), number.scale(), &mut Cow::default()))
        }
        Field::Date(days) => json!(time((*days).into(), DATE)),
        Field::TimeMillis(count) => json!(time((*count).into(), Meaning::Time(MILLISECOND, TIME))),
        Field::TimeMicros(count) => json!(time(*count, Meaning::Time(MICROSECOND, TIME))),
        Field::TimestampMillis(count) => json!(time(*count, Meaning::Time(MILLISECOND, LOCAL))),
        Field::TimestampMicros(count) => json!(time(*count, Meaning::Time(MICROSECOND, LOCAL))),
        // Nulls, booleans and integers print as JSON.
        other => return other.to_string(),
    };
    scalar.to_string()
}
