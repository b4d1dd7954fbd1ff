//! A table's columns, and how each type becomes a field.

use tilery_vector::{Column, Field, FieldType, Texts};
use tokio_postgres::Row;

use crate::error::Result;
use crate::sql::quoted;

/// The readable columns of the relation `$1`.`$2`. A domain counts as its base type.
pub(crate) const COLUMNS: &str = "
    SELECT a.attname::text, base.typname::text, base.typcategory::text, home.nspname::text,
        greatest(a.atttypmod, t.typtypmod),
        EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisunique AND indnkeyatts = 1
            AND indkey[0] = a.attnum AND (indisprimary OR c.relkind = 'm') AND indpred IS NULL),
        a.attnotnull
    FROM pg_attribute a
    JOIN pg_class c ON c.oid = a.attrelid
    JOIN pg_namespace n ON n.oid = c.relnamespace
    JOIN pg_type t ON t.oid = a.atttypid
    JOIN pg_type base ON base.oid = coalesce(nullif(t.typbasetype, 0), t.oid)
    JOIN pg_namespace home ON home.oid = base.typnamespace
    WHERE n.nspname = $1::name AND c.relname = $2::name AND a.attnum > 0 AND NOT a.attisdropped
        AND has_column_privilege(c.oid, a.attnum, 'SELECT')
    ORDER BY a.attnum";

/// An `int8` holds every number of this many digits.
const MAX_INTEGER_DIGITS: i32 = 18;

/// A column as the database's catalog describes it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SqlColumn {
    pub(crate) name: String,
    pub(crate) type_name: String,
    category: String,
    /// The schema of the type, which for a geometry is also that of the PostGIS functions.
    pub(crate) type_schema: String,
    /// The type's modifier, or -1.
    pub(crate) modifier: i32,
    pub(crate) is_key: bool,
    pub(crate) is_not_null: bool,
}

impl SqlColumn {
    pub(crate) fn of_row(row: &Row) -> Result<Self> {
        Ok(Self {
            name: row.try_get(0)?,
            type_name: row.try_get(1)?,
            category: row.try_get(2)?,
            type_schema: row.try_get(3)?,
            modifier: row.try_get(4)?,
            is_key: row.try_get(5)?,
            is_not_null: row.try_get(6)?,
        })
    }

    /// The column in a statement, whose table is called `t`.
    pub(crate) fn reference(&self) -> String {
        format!("t.{}", quoted(&self.name))
    }

    /// How the column is read; `None` for a type that no field can hold.
    pub(crate) fn attribute(&self) -> Option<Attribute> {
        let column = self.reference();
        // A numeric's modifier is 4 more than its precision in the upper half and its scale in the lower.
        let (precision, scale) = ((self.modifier - 4) >> 16, (self.modifier - 4) & 0xffff);
        let (field_type, value) = match (&*self.type_name, &*self.category) {
            ("geometry" | "geography" | "raster" | "bytea", _) => return None,
            ("bool", _) => (FieldType::Boolean, column),
            ("int2" | "int4" | "int8", _) => (FieldType::Integer, column),
            ("numeric", _) if scale == 0 && (1..=MAX_INTEGER_DIGITS).contains(&precision) => {
                (FieldType::Integer, format!("nullif({column}, 'NaN')::int8"))
            }
            // By way of text, 0.1 stays 0.1.
            ("float4", _) => (FieldType::Real, format!("{column}::text::float8")),
            ("float8" | "numeric", _) => (FieldType::Real, format!("{column}::float8")),
            ("money", _) => (FieldType::Real, format!("{column}::numeric::float8")),
            // JSON has ISO 8601 whatever the session's date style.
            (_, "D") => (FieldType::Text, format!("(to_json({column}) #>> '{{}}')")),
            (_, "A" | "C") => (FieldType::Text, format!("to_json({column})::text")),
            _ => (FieldType::Text, format!("{column}::text")),
        };
        let is_date = matches!(&*self.type_name, "date" | "timestamp" | "timestamptz");
        Some(Attribute { name: self.name.clone(), field_type, is_date, value })
    }
}

/// A column that is read as a field.
#[derive(Clone, Debug)]
pub(crate) struct Attribute {
    pub(crate) name: String,
    pub(crate) field_type: FieldType,
    /// Whether the column is a date or a timestamp.
    pub(crate) is_date: bool,
    /// The expression of the field's value. An integer keeps its own width, so that its index applies.
    pub(crate) value: String,
}

impl Attribute {
    /// The expression that [`Self::read`] takes the result of.
    pub(crate) fn selected(&self) -> String {
        let sql_type = ["bool", "int8", "float8", "text"][self.field_type as usize];
        format!("{}::{sql_type}", self.value)
    }

    /// The field, from the value at `index` of each row.
    pub(crate) fn read(&self, rows: &[Row], index: usize) -> Result<Field> {
        let column = match self.field_type {
            FieldType::Boolean => Column::Boolean(cells(rows, index).collect::<Result<_>>()?),
            FieldType::Integer => Column::Integer(cells(rows, index).collect::<Result<_>>()?),
            FieldType::Real => {
                let reals = cells(rows, index).map(|real| Ok(real?.unwrap_or(f64::NAN)));
                Column::Real(reals.collect::<Result<_>>()?)
            }
            FieldType::Text => {
                let mut texts = Texts::default();
                cells(rows, index).try_for_each(|text| text.map(|text| texts.push(text)))?;
                Column::Text(texts)
            }
        };
        Ok(Field { name: self.name.clone(), column })
    }
}

/// The value at `index` of each row, or `None` for a null.
pub(crate) fn cells<'a, T: tokio_postgres::types::FromSql<'a>>(
    rows: &'a [Row],
    index: usize,
) -> impl Iterator<Item = Result<Option<T>>> {
    rows.iter().map(move |row| Ok(row.try_get(index)?))
}
