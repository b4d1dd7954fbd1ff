//! Reads tiles from an untrusted `MBTiles` database.

use std::fmt::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rusqlite::limits::Limit;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags, OptionalExtension, params};
use serde_json::{Map, Value};

use crate::TileFormat;
use crate::reader::{MAX_METADATA, MAX_TILE};
use crate::{About, ArchiveError, TileCoord};

/// `tiles` may be a view of any query, so a query that takes longer than this is interrupted.
const QUERY_TIMEOUT: Duration = Duration::from_secs(5);
const STEPS_BETWEEN_CHECKS: i32 = 1000;
const MAX_METADATA_ROWS: usize = 1000;
const MAX_IDLE_CONNECTIONS: usize = 16;

#[derive(Debug)]
pub(crate) struct MbReader {
    uri: String,
    idle: Mutex<Vec<Connection>>,
}

impl MbReader {
    /// Opens a database, or returns `None` if it has no `tiles`.
    pub(crate) fn open(path: &Path) -> Result<Option<(Self, About)>, ArchiveError> {
        // With `immutable`, the file is never locked or written, and no journal appears beside it.
        let mut uri = String::from("file:");
        for byte in path.as_os_str().as_encoded_bytes() {
            write!(uri, "%{byte:02x}").ok();
        }
        let reader = Self { uri: uri + "?immutable=1", idle: Mutex::default() };
        let about = reader.query(Some(QUERY_TIMEOUT), describe)?;
        Ok(about.map(|about| (reader, about)))
    }

    /// A tile's bytes as they are stored.
    pub(crate) fn tile(&self, coord: TileCoord) -> Result<Option<Vec<u8>>, ArchiveError> {
        const FIND: &str = "SELECT CAST(tile_data AS BLOB) FROM tiles \
                            WHERE zoom_level = ? AND tile_column = ? AND tile_row = ?";
        self.query(Some(QUERY_TIMEOUT), |database| {
            let coord = params![coord.z, coord.x, coord.flipped_row()];
            let result = database.prepare(FIND)?.query_row(coord, |row| row.get(0));
            Ok(result.optional()?.flatten())
        })
    }

    pub(crate) fn count(&self) -> Result<u64, ArchiveError> {
        self.query(None, |database| {
            Ok(database.query_row("SELECT count(*) FROM tiles", [], |row| row.get::<_, i64>(0))?
                as u64)
        })
    }

    /// The ids of up to `limit` tiles, in no particular order.
    pub(crate) fn ids(&self, limit: usize) -> Result<Vec<u64>, ArchiveError> {
        self.query(None, |database| {
            let mut all =
                database.prepare("SELECT zoom_level, tile_column, tile_row FROM tiles")?;
            let coords = all.query_map([], coord_of)?.take(limit).filter_map(Result::transpose);
            Ok(coords.map(|coord| coord.map(TileCoord::id)).collect::<Result<_, _>>()?)
        })
    }

    /// The coordinates of any one tile at a zoom.
    pub(crate) fn any_at(&self, z: u8) -> Result<Option<TileCoord>, ArchiveError> {
        const FIND: &str =
            "SELECT zoom_level, tile_column, tile_row FROM tiles WHERE zoom_level = ?";
        self.query(Some(QUERY_TIMEOUT), |database| {
            Ok(database.query_row(FIND, [z], coord_of).optional()?.flatten())
        })
    }

    fn query<T>(
        &self,
        timeout: Option<Duration>,
        work: impl FnOnce(&Connection) -> Result<T, ArchiveError>,
    ) -> Result<T, ArchiveError> {
        let idle = self.idle.lock().pop();
        let (mut database, started) = (idle.map_or_else(|| self.connect(), Ok)?, Instant::now());
        let is_late = move || timeout.is_some_and(|timeout| started.elapsed() > timeout);
        database.progress_handler(STEPS_BETWEEN_CHECKS, Some(is_late))?;
        let result = work(&database);
        let mut idle = self.idle.lock();
        if idle.len() < MAX_IDLE_CONNECTIONS {
            idle.push(database);
        }
        result
    }

    fn connect(&self) -> rusqlite::Result<Connection> {
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY
            | OpenFlags::SQLITE_OPEN_URI
            | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let database = Connection::open_with_flags(&self.uri, flags)?;
        database.set_limit(Limit::SQLITE_LIMIT_LENGTH, MAX_TILE as i32)?;
        database.execute_batch("PRAGMA trusted_schema = OFF; PRAGMA cell_size_check = ON")?;
        Ok(database)
    }
}

/// A row's XYZ coordinates, or `None` if they are out of range.
fn coord_of(row: &rusqlite::Row<'_>) -> rusqlite::Result<Option<TileCoord>> {
    let stored = TileCoord { z: row.get(0)?, x: row.get(1)?, y: row.get(2)? };
    Ok(stored.is_in_pyramid().then(|| TileCoord { y: stored.flipped_row(), ..stored }))
}

fn describe(database: &Connection) -> Result<Option<About>, ArchiveError> {
    let has = |table: &str| {
        database
            .prepare("SELECT 1 FROM sqlite_schema WHERE name = ? COLLATE NOCASE")?
            .exists([table])
    };
    // A GeoPackage may have a table called `tiles` too.
    if !has("tiles")? || has("gpkg_contents")? {
        return Ok(None);
    }
    let metadata = if has("metadata")? { read_metadata(database)? } else { Map::new() };
    let zoom = |order: &str| {
        let find = format!(
            "SELECT zoom_level FROM tiles WHERE zoom_level BETWEEN 0 AND {} \
             ORDER BY zoom_level {order} LIMIT 1",
            TileCoord::MAX_ZOOM
        );
        database.query_row(&find, [], |row| row.get(0)).optional().map(Option::unwrap_or_default)
    };
    let [first, last] = [zoom("ASC")?, zoom("DESC")?];
    if first > last || last > TileCoord::MAX_ZOOM {
        return Err(ArchiveError::damaged(format_args!("its zooms are {first} to {last}")));
    }
    let sample = "SELECT CAST(tile_data AS BLOB) FROM tiles LIMIT 1";
    let sample: Option<Vec<u8>> =
        database.query_row(sample, [], |row| row.get(0)).optional()?.flatten();
    let name = metadata.get("format").and_then(Value::as_str);
    let format = name.map(TileFormat::of_name).or(sample.as_deref().map(TileFormat::of_tile));
    Ok(Some(About::read(&metadata, format.unwrap_or(TileFormat::Png), None, [first, last])))
}

fn read_metadata(database: &Connection) -> rusqlite::Result<Map<String, Value>> {
    let mut all = database.prepare("SELECT name, CAST(value AS TEXT) FROM metadata")?;
    let (mut rows, mut metadata, mut bytes) = (all.query([])?, Map::new(), 0);
    while let Some(row) = rows.next()?.filter(|_| metadata.len() < MAX_METADATA_ROWS) {
        let (ValueRef::Text(name), ValueRef::Text(value)) = (row.get_ref(0)?, row.get_ref(1)?)
        else {
            continue;
        };
        bytes += name.len() + value.len();
        let json = || serde_json::from_slice::<Value>(value).unwrap_or_default();
        let (name, value) = match &*String::from_utf8_lossy(name) {
            _ if bytes > MAX_METADATA => break,
            "json" => ("vector_layers".into(), json()["vector_layers"].clone()),
            "tilery" => ("tilery".into(), json()),
            other => (other.into(), String::from_utf8_lossy(value).into()),
        };
        metadata.insert(name, value);
    }
    Ok(metadata)
}
