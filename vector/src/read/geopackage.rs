//! GeoPackage feature tables. The file is never written to, locked or given a journal.

use std::fmt::Write;
use std::path::Path;
use std::rc::Rc;
use std::time::{Duration, Instant};

use rusqlite::limits::Limit;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, MAIN_DB, OpenFlags, OptionalExtension};
use tilery_geo::Crs;

use super::attributes::{Kind, hex};
use super::binary::Cursor;
use super::builder::{FileCrs, TableBuilder};
use super::meter::Meter;
use super::source_key::SourceKey;
use super::{ReadOptions, Table, VectorFormat, choose_table, wkb};
use crate::error::{Result, invalid, quoted};
use crate::{GeometryType, Value, VectorError};

/// A view may never end, so SQLite gets a number of steps in proportion to the file.
const STEPS_PER_BYTE: u64 = 64;
const STEPS_PER_CHECK: u16 = 10_000;
/// One step of a view or a computed column may build a long string, so those are checked more often,
/// and also given time and memory in proportion to the file.
const WATCHED_STEPS_PER_CHECK: u16 = 64;
const MIN_TIME: Duration = Duration::from_secs(20);
const BYTES_PER_SECOND: u64 = 1 << 20;
const MIN_MEMORY: i64 = 128 << 20;
const MEMORY_PER_BYTE: i64 = 4;

pub(super) struct GeoPackage(Connection);

impl From<rusqlite::Error> for VectorError {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            // SQLite's message holds the path.
            Some(rusqlite::ErrorCode::CannotOpen) => Self::Io("SQLite cannot open it".into()),
            Some(rusqlite::ErrorCode::OperationInterrupted) => {
                invalid!("a view takes too long or too much memory to compute; save it as a table")
            }
            _ => invalid!("the GeoPackage is damaged or cut short: {error}"),
        }
    }
}

impl GeoPackage {
    pub(super) fn open(path: &Path) -> Result<Self> {
        let mut uri = String::from("file:");
        for byte in path.as_os_str().as_encoded_bytes() {
            let _ = write!(uri, "%{byte:02X}");
        }
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY
            | OpenFlags::SQLITE_OPEN_URI
            | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(uri + "?immutable=1", flags)?;
        Self::confined(connection, path.metadata()?.len())
    }

    pub(super) fn from_bytes(mut bytes: Vec<u8>) -> Result<Self> {
        // A database in memory cannot be in write-ahead mode, which these two bytes declare.
        if let Some(versions) = bytes.get_mut(18..20) {
            versions.fill(1);
        }
        let mut connection = Connection::open_in_memory()?;
        connection.deserialize_read_exact(MAIN_DB, &bytes[..], bytes.len(), true)?;
        Self::confined(connection, bytes.len() as u64)
    }

    fn confined(mut connection: Connection, size: u64) -> Result<Self> {
        connection
            .progress_handler(STEPS_PER_CHECK.into(), Some(out_of_steps(size, STEPS_PER_CHECK)))?;
        connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, size.clamp(1 << 16, 1 << 30) as i32)?;
        connection.execute_batch(
            "PRAGMA trusted_schema = OFF; PRAGMA cell_size_check = ON; PRAGMA temp_store = MEMORY",
        )?;
        let computing = "SELECT 1 FROM sqlite_schema AS entry WHERE type = 'view' OR (type = 'table' \
            AND rootpage > 0 AND EXISTS (SELECT 1 FROM pragma_table_xinfo(entry.name) WHERE hidden = 2))";
        if connection.prepare(computing)?.exists([]).unwrap_or(true) {
            let mut is_spent = out_of_steps(size, WATCHED_STEPS_PER_CHECK);
            let deadline = Instant::now() + MIN_TIME + Duration::from_secs(size / BYTES_PER_SECOND);
            let max_memory = memory_used() + MIN_MEMORY + MEMORY_PER_BYTE * size as i64;
            let must_stop =
                move || is_spent() || memory_used() > max_memory || Instant::now() > deadline;
            connection.progress_handler(WATCHED_STEPS_PER_CHECK.into(), Some(must_stop))?;
        }
        Ok(Self(connection))
    }

    pub(super) fn table_names(&self) -> Result<Vec<String>> {
        let has = |table: &str| {
            self.0.prepare("SELECT 1 FROM sqlite_schema WHERE name = ?")?.exists([table])
        };
        if !has("gpkg_contents")? {
            return Err(invalid!(
                "found an SQLite database that is not a GeoPackage, such as MBTiles or SpatiaLite; \
                 convert it with ogr2ogr -f GPKG"
            ));
        }
        let mut names = Vec::new();
        if has("gpkg_geometry_columns")? {
            let query = "SELECT substr(table_name, 1, 1024) FROM gpkg_geometry_columns ORDER BY rowid LIMIT 65536";
            let mut query = self.0.prepare(query)?;
            names = query.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
        }
        if names.is_empty() {
            return Err(invalid!(
                "the GeoPackage has no table with geometry; if it holds a raster, convert that to \
                 a GeoTIFF"
            ));
        }
        Ok(names)
    }

    pub(super) fn read(
        &self,
        wanted: Option<&str>,
        options: &ReadOptions,
        meter: &Rc<Meter>,
    ) -> Result<Table> {
        let names = self.table_names()?;
        let name = &names[choose_table(&names, wanted)?];
        let (geometry, srs_id): (String, i64) = self.0.query_row(
            "SELECT column_name, srs_id FROM gpkg_geometry_columns WHERE table_name = ?",
            [name],
            |row| Ok((row.get(0)?, row.get(1)?)),
        )?;
        let mut builder = TableBuilder::new(meter);
        self.read_rows((name, &geometry), srs_id, &mut builder)
            .map_err(|error| error.at(format_args!("table {}", quoted(name))))?;
        let table =
            builder.finish(VectorFormat::GeoPackage, self.crs(srs_id)?, options.crs.as_ref())?;
        Ok(Table { name: (names.len() > 1).then(|| name.clone()), ..table })
    }

    fn crs(&self, srs_id: i64) -> Result<FileCrs> {
        let query = "SELECT * FROM gpkg_spatial_ref_sys WHERE srs_id = ? AND srs_id > 0";
        let row = self.0.query_row(query, [srs_id], |row| {
            // Only the extension for WKT 2 adds `definition_12_063`.
            let texts = ["organization", "definition_12_063", "definition"];
            Ok((texts.map(|name| row.get(name).ok()), row.get("organization_coordsys_id").ok()))
        });
        let ([authority, wkt2, wkt1], number): ([Option<String>; 3], Option<i64>) =
            row.optional()?.unwrap_or_default();
        let code = |wanted: &str| {
            let is_wanted = authority.as_ref()?.trim().eq_ignore_ascii_case(wanted);
            Some(format!("{wanted}:{}", number.filter(|_| is_wanted)?))
        };
        let is_defined = |wkt: &String| {
            !matches!(&*wkt.trim().to_ascii_lowercase(), "" | "undefined")
                && !wkt.contains("Undefined SRS")
        };
        // As in GDAL, only EPSG's code goes before the definitions.
        let texts = [code("EPSG"), wkt2.filter(is_defined), wkt1.filter(is_defined), code("ESRI")];
        let parsed =
            texts.iter().flatten().map(|text| Crs::parse(text)).reduce(std::result::Result::or);
        let missing = FileCrs::Missing("the table's CRS is undefined");
        Ok(parsed.map_or(missing, FileCrs::from))
    }

    fn read_rows(
        &self,
        (table, geometry): (&str, &str),
        srs_id: i64,
        builder: &mut TableBuilder,
    ) -> Result<()> {
        let identifier = |name: &str| format!("\"{}\"", name.replace('"', "\"\""));
        let keys =
            "SELECT name, type LIKE 'INTEGER' FROM pragma_table_info(?) WHERE pk > 0 ORDER BY pk";
        let mut keys = self.0.prepare(keys)?;
        let keys = keys.query_map([table], |row| <(String, bool)>::try_from(row))?;
        let keys: Vec<_> = keys.collect::<Result<_, _>>()?;
        let key = keys.first().filter(|key| key.1).map(|key| key.0.clone());
        let order =
            key.as_ref().map_or(String::new(), |key| format!("ORDER BY {}", identifier(key)));
        // Any other key, and each part of a key of several columns, is a field.
        let key = key.filter(|_| keys.len() == 1);
        // rusqlite panics on a column's name or type that is not UTF-8; as values they are errors.
        let mut described =
            self.0.prepare("SELECT name, type FROM pragma_table_xinfo(?) WHERE hidden != 1")?;
        let described = described.query_map([table], |row| <(String, String)>::try_from(row))?;
        let (mut selected, mut columns) = (Vec::new(), Vec::new());
        let mut has_geometry = false;
        for column in described {
            let (name, declared) = column?;
            if name.eq_ignore_ascii_case(geometry) {
                has_geometry = true;
            } else if key.as_ref() != Some(&name) {
                let kind = kind(&declared);
                match &keys[..] {
                    [(only, false)] if *only == name => {
                        builder.key = SourceKey::Field(name.clone());
                    }
                    // A view has no primary key, and the standard lets its first column act as one.
                    [] if columns.is_empty() && !has_geometry => {
                        builder.key = SourceKey::UniqueInteger(name.clone());
                    }
                    _ => {}
                }
                columns.push((builder.attributes.add(&name, kind)?, kind));
                selected.push(identifier(&name));
            }
        }
        if !has_geometry {
            return Err(invalid!("it is missing, or lacks its column {}", quoted(geometry)));
        }
        selected.push(identifier(geometry));
        selected.extend(key.as_deref().map(identifier));
        let query = format!("SELECT {} FROM {} {order}", selected.join(","), identifier(table));
        let mut query = self.0.prepare(&query)?;
        let mut rows = query.query([])?;
        while let Some(row) = rows.next()? {
            let index = builder.row();
            for (position, &(column, kind)) in columns.iter().enumerate() {
                set(builder, column, kind, row.get_ref(position)?)?;
            }
            if key.is_some() {
                let id = row.get_ref(columns.len() + 1)?.as_i64();
                builder.ids.set(index, id.map_or(Value::Null, Value::Integer), &builder.meter)?;
            }
            let read = read_geometry(row.get_ref(columns.len())?, builder);
            builder.geometries.end_or_reject(read, || format!("row {}", index + 1))?;
            if builder.meter.is_part_full() {
                builder.end_part(self.crs(srs_id)?, None)?;
            }
        }
        if let Some(name) = key {
            builder.key = SourceKey::Column(name);
        }
        Ok(())
    }
}

fn out_of_steps(size: u64, steps_per_check: u16) -> impl FnMut() -> bool + use<> {
    let mut checks_left = size.max(1 << 20) * STEPS_PER_BYTE / u64::from(steps_per_check);
    move || {
        checks_left = checks_left.saturating_sub(1);
        checks_left == 0
    }
}

/// The memory in use by all connections, since SQLite does not count each one's.
fn memory_used() -> i64 {
    // SAFETY: it only reads a counter, under SQLite's own lock.
    unsafe { rusqlite::ffi::sqlite3_memory_used() }
}

fn kind(declared: &str) -> Option<Kind> {
    match declared.to_ascii_uppercase().as_str() {
        "BOOLEAN" => Some(Kind::Boolean),
        "TINYINT" | "SMALLINT" | "MEDIUMINT" | "INT" | "INTEGER" => Some(Kind::Integer),
        "FLOAT" | "DOUBLE" | "REAL" => Some(Kind::Real),
        _ => None,
    }
}

fn set(
    builder: &mut TableBuilder,
    column: usize,
    kind: Option<Kind>,
    stored: ValueRef<'_>,
) -> Result<()> {
    let text;
    let value = match stored {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(value) if kind == Some(Kind::Boolean) => Value::Boolean(value != 0),
        ValueRef::Integer(value) => Value::Integer(value),
        ValueRef::Real(value) => Value::Real(value),
        ValueRef::Text(bytes) => {
            text = String::from_utf8_lossy(bytes);
            Value::Text(&text)
        }
        ValueRef::Blob(bytes) => {
            text = hex(bytes).into();
            Value::Text(&text)
        }
    };
    builder.attributes.set(builder.row(), column, value)
}

fn read_geometry(stored: ValueRef<'_>, builder: &mut TableBuilder) -> Result<GeometryType> {
    match stored {
        ValueRef::Null | ValueRef::Blob([]) => Ok(GeometryType::Null),
        ValueRef::Blob(blob @ [b'G', b'P', _, flags, ..]) => {
            let envelope = match flags >> 1 & 7 {
                0 => 0,
                1 => 32,
                2 | 3 => 48,
                _ => 64,
            };
            wkb::read(Cursor::at(blob, 8 + envelope)?.0, &mut builder.geometries).map(|read| read.0)
        }
        _ => Err(invalid!("found a geometry that is not in GeoPackage's binary form")),
    }
}
