//! Writes `MBTiles`, in one transaction from each checkpoint to the next.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use foldhash::HashMap;
use parking_lot::Mutex;
use rusqlite::{Connection, params};
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_128;

use crate::TileFormat;
use crate::compression::gzip;
use crate::extent::Extent;
use crate::{About, ArchiveError, Tile, TileCoord, Writer};

/// The usual deduplicated layout. The application id is the one registered for the format.
const SCHEMA: &str = "
    PRAGMA page_size = 16384;
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA synchronous = NORMAL;
    PRAGMA cache_size = -16384;
    BEGIN;
    PRAGMA application_id = 0x4d504258;
    CREATE TABLE IF NOT EXISTS metadata (name TEXT NOT NULL PRIMARY KEY, value TEXT);
    CREATE TABLE IF NOT EXISTS images (tile_id TEXT NOT NULL PRIMARY KEY, tile_data BLOB);
    CREATE TABLE IF NOT EXISTS map (
        zoom_level INTEGER NOT NULL, tile_column INTEGER NOT NULL, tile_row INTEGER NOT NULL,
        tile_id TEXT, PRIMARY KEY (zoom_level, tile_column, tile_row)
    ) WITHOUT ROWID;
    CREATE VIEW IF NOT EXISTS tiles AS
        SELECT zoom_level, tile_column, tile_row, tile_data FROM map JOIN images USING (tile_id);
    CREATE TABLE IF NOT EXISTS batches (batch INTEGER PRIMARY KEY, stored INTEGER NOT NULL);
";

const CORNERS: &str = "SELECT zoom_level, min(tile_column), min(tile_row), max(tile_column), \
                       max(tile_row) FROM map GROUP BY zoom_level";

#[derive(Debug)]
pub(crate) struct MbWriter {
    about: About,
    earlier: HashMap<u64, u32>,
    /// A transaction is always open, unless one has failed.
    database: Mutex<Connection>,
    has_failed: AtomicBool,
}

impl MbWriter {
    pub(crate) fn open(path: &Path, about: About) -> Result<Self, ArchiveError> {
        let database = Connection::open(path)?;
        database.execute_batch(SCHEMA)?;
        let earlier = database
            .prepare("SELECT batch, stored FROM batches")?
            .query_map([], |row| Ok((row.get::<_, i64>(0)? as u64, row.get(1)?)))?
            .collect::<Result<_, _>>()?;
        Ok(Self { about, earlier, database: Mutex::new(database), has_failed: false.into() })
    }

    /// Runs `work`, unless an earlier change failed and may have half undone the transaction. The
    /// thread that met that failure reports it.
    fn change(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<()>,
    ) -> Result<(), ArchiveError> {
        let database = self.database.lock();
        if self.has_failed.load(Ordering::Relaxed) {
            return Ok(());
        }
        Ok(work(&database).inspect_err(|_| self.has_failed.store(true, Ordering::Relaxed))?)
    }
}

impl Writer for MbWriter {
    fn stored_before(&self, batch: u64) -> Option<u32> {
        self.earlier.get(&batch).copied()
    }

    fn write(&self, batch: u64, mut tiles: Vec<Tile>) -> Result<(), ArchiveError> {
        for (_, bytes) in tiles.iter_mut().filter(|_| self.about.format == TileFormat::Mvt) {
            *bytes = gzip(bytes)?;
        }
        let hashes: Vec<_> =
            tiles.iter().map(|tile| format!("{:032x}", xxh3_128(&tile.1))).collect();
        self.change(|database| {
            let mut image = database.prepare("INSERT OR IGNORE INTO images VALUES (?, ?)")?;
            let mut map = database.prepare("REPLACE INTO map VALUES (?, ?, ?, ?)")?;
            for ((coord, bytes), hash) in tiles.iter().zip(&hashes) {
                image.execute(params![hash, bytes])?;
                map.execute(params![coord.z, coord.x, coord.flipped_row(), hash])?;
            }
            let mut done = database.prepare("REPLACE INTO batches VALUES (?, ?)")?;
            done.execute([batch as i64, tiles.len() as i64]).map(drop)
        })
    }

    fn checkpoint(&self) -> Result<(), ArchiveError> {
        self.change(|database| database.execute_batch("COMMIT; BEGIN"))
    }

    /// The table of batches stays, so that a kill just after this loses nothing.
    fn finish(&self) -> Result<(), ArchiveError> {
        self.change(|database| {
            let stored: i64 =
                database.query_row("SELECT count(*) FROM map", [], |row| row.get(0))?;
            let (mut extent, mut corners) = (Extent::default(), database.prepare(CORNERS)?);
            let mut zooms = corners.query([])?;
            while let Some(row) = zooms.next()? {
                for at in [1, 3] {
                    let coord = TileCoord { z: row.get(0)?, x: row.get(at)?, y: row.get(at + 1)? };
                    extent.add(TileCoord { y: coord.flipped_row(), ..coord });
                }
            }
            for (name, value) in extent.narrow(&self.about).metadata(stored as u64) {
                let (name, value) = match (name.as_str(), value) {
                    ("vector_layers", layers) => {
                        ("json", json!({"vector_layers": layers}).to_string())
                    }
                    (name, Value::String(text)) => (name, text),
                    (name, other) => (name, other.to_string()),
                };
                database.execute("REPLACE INTO metadata VALUES (?, ?)", [name, &value])?;
            }
            database.execute_batch("COMMIT")
        })
    }
}
