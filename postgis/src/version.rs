//! Notices that a table has changed, with no trigger and no right to write.
//!
//! | Relation | Its stamp |
//! |---|---|
//! | A table | The counts of inserted, updated and deleted rows in the database's statistics |
//! | A small table | Also the count of its rows and the sum of their transactions' ids, since statistics lag |
//! | A table with no statistics, as on a standby | The snapshot, which every commit changes |
//! | A view | The snapshot and the minute |
//!
//! A stamp must never return to an earlier value, as the rows alone do when one is added and deleted:
//! a tile that was read in between is cached under that value.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, UNIX_EPOCH};

use parking_lot::Mutex;
use tokio::sync::SetOnce;

use crate::column::{COLUMNS, SqlColumn};
use crate::database::Purpose;
use crate::error::Result;
use crate::sql::Parameters;
use crate::{Database, PostgisError, SpatialColumn};

/// How long a table is trusted without a check, and how long requests wait for one.
const INTERVAL: Duration = Duration::from_secs(1);
/// The largest table whose rows are read for its stamp.
const MAX_SMALL_BYTES: i64 = 16 << 20;
/// A view may depend on the clock, and a foreign table on another database.
const VIEW_SECONDS: u64 = 60;

/// The relation `$1`.`$2` with its partitions. A crash resets the statistics, and with them a time.
const STATE: &str = "
    WITH RECURSIVE tree(oid, is_root) AS (
        SELECT c.oid, TRUE FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE n.nspname = $1::name AND c.relname = $2::name
        UNION SELECT inhrelid, FALSE FROM pg_inherits JOIN tree ON inhparent = tree.oid)
    SELECT txid_current_snapshot()::text,
        bool_and(relkind IN ('r', 'm', 'p') AND NOT relrowsecurity),
        bool_or(is_root AND has_table_privilege(oid, 'SELECT')),
        count(*) = 1 AND bool_and(relkind IN ('r', 'm')),
        sum(pg_relation_size(oid))::int8,
        sum(greatest(reltuples, 0))::int8,
        string_agg(oid || ':' || relfilenode, ',' ORDER BY oid),
        CASE WHEN current_setting('track_counts')::bool AND NOT pg_is_in_recovery() THEN concat_ws(':',
            sum(pg_stat_get_tuples_inserted(oid)), sum(pg_stat_get_tuples_updated(oid)),
            sum(pg_stat_get_tuples_deleted(oid)), pg_stat_get_bgwriter_stat_reset_time(),
            (SELECT pg_stat_get_db_stat_reset_time(d.oid) FROM pg_database d WHERE datname = current_database()))
        END,
        current_setting('server_encoding') = 'UTF8'
    FROM tree JOIN pg_class USING (oid) HAVING count(*) > 0";

/// What the database says of a relation at one moment.
#[derive(Clone, Debug)]
pub(crate) struct State {
    pub(crate) columns: Vec<SqlColumn>,
    /// Whether each row has a `ctid` of its own that the user may read.
    pub(crate) has_row_addresses: bool,
    /// The planner's count of rows, which is 0 for a view.
    pub(crate) estimated_rows: i64,
    pub(crate) is_utf8: bool,
    /// It changes whenever the rows do.
    pub(crate) stamp: String,
    snapshot: String,
    /// The stamp of a small table's rows, which holds for as long as the snapshot does.
    row_stamp: Option<String>,
}

impl State {
    pub(crate) fn read(
        database: &Arc<Database>,
        source: &SpatialColumn,
        (purpose, before): (Purpose, Option<&Self>),
    ) -> Result<Self> {
        let ask = |text: &str| {
            let mut parameters = Parameters::default();
            parameters.text(&source.schema);
            parameters.text(&source.table);
            database.rows(parameters.finish(text), purpose)
        };
        let gone = || PostgisError::Changed(format!("the table {} is gone", source.name()));
        let row = ask(STATE)?.pop().ok_or_else(gone)?;
        let (snapshot, is_stored, is_readable): (String, bool, bool) =
            (row.try_get(0)?, row.try_get(1)?, row.try_get(2)?);
        let (bytes, files, counts): (i64, &str, Option<&str>) =
            (row.try_get(4)?, row.try_get(6)?, row.try_get(7)?);
        let before = before.filter(|before| before.snapshot == snapshot);
        let row_stamp = match before {
            Some(before) => before.row_stamp.clone(),
            None if is_stored && is_readable && counts.is_some() && bytes <= MAX_SMALL_BYTES => {
                let text = format!(
                    "SELECT concat(count(*), ':', sum(xmin::text::int8)) FROM {}",
                    source.relation()
                );
                Some(
                    database
                        .rows(Parameters::default().finish(text), purpose)?
                        .pop()
                        .ok_or_else(gone)?
                        .try_get(0)?,
                )
            }
            None => None,
        };
        let minute = UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs() / VIEW_SECONDS);
        let stamp = match counts {
            _ if !is_stored => format!("{snapshot} {minute}"),
            Some(counts) => {
                format!("{files} {counts} {}", row_stamp.as_deref().unwrap_or_default())
            }
            None => snapshot.clone(),
        };
        let columns = match before {
            Some(before) => before.columns.clone(),
            None => ask(COLUMNS)?.iter().map(SqlColumn::of_row).collect::<Result<_>>()?,
        };
        Ok(Self {
            has_row_addresses: is_readable && row.try_get(3)?,
            estimated_rows: row.try_get(5)?,
            is_utf8: row.try_get(8)?,
            columns,
            stamp,
            snapshot,
            row_stamp,
        })
    }
}

/// The state in which a table was opened, and whether it is still in it.
#[derive(Debug)]
pub struct Version {
    database: Arc<Database>,
    source: SpatialColumn,
    state: Mutex<State>,
    /// When the last check started, and its end.
    last_check: Mutex<(Instant, Arc<SetOnce<()>>)>,
    /// When an earlier version's survey is due to be replaced.
    expiry: Option<Instant>,
    has_changed: AtomicBool,
}

impl Version {
    /// `state` was read at `checked`.
    pub(crate) fn new(
        (database, source): (Arc<Database>, SpatialColumn),
        (state, checked): (State, Instant),
        expiry: Option<Instant>,
    ) -> Arc<Self> {
        let last_check = Mutex::new((checked, Arc::new(SetOnce::new_with(Some(())))));
        let (state, has_changed) = (Mutex::new(state), AtomicBool::new(false));
        Arc::new(Self { database, source, state, last_check, expiry, has_changed })
    }

    /// Whether a check or a read has found that the table must be opened again. It asks the database nothing.
    pub fn has_changed(&self) -> bool {
        self.has_changed.load(Ordering::Relaxed)
            || self.expiry.is_some_and(|expiry| expiry <= Instant::now())
    }

    pub(crate) fn mark_changed(&self) {
        self.has_changed.store(true, Ordering::Relaxed);
    }

    /// Compares the table with this version, at most once a second, and waits a while for the result.
    pub async fn check(self: &Arc<Self>) {
        let (started, end) = {
            let mut last = self.last_check.lock();
            if last.1.initialized() && last.0.elapsed() >= INTERVAL && !self.has_changed() {
                *last = (Instant::now(), Arc::default());
                let (version, end) = (Arc::clone(self), Arc::clone(&last.1));
                tilery_remote::spawn_blocking(move || {
                    version.compare();
                    end.set(()).ok();
                });
            }
            last.clone()
        };
        if !end.initialized() {
            tokio::time::timeout_at((started + INTERVAL).into(), end.wait()).await.ok();
        }
    }

    fn compare(&self) {
        let before = self.state.lock().clone();
        match State::read(&self.database, &self.source, (Purpose::Check, Some(&before))) {
            Ok(now) if (&now.stamp, &now.columns) == (&before.stamp, &before.columns) => {
                *self.state.lock() = now;
            }
            // A table that is locked has not changed yet.
            Err(PostgisError::TimedOut(_) | PostgisError::Busy(_)) => {}
            // Opening it again gives the new rows, or else the error that requests should get.
            _ => self.mark_changed(),
        }
    }
}
