//! Writes tiles as objects named z/x/y under a prefix in object storage.

use std::time::{Duration, Instant};

use bytes::Bytes;
use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use tilery_archive::{ArchiveError, Run, Tile, TileCoord, Writer};
use tilery_engine::Error;
use tilery_remote::{Bucket, RemoteError};

const RECORDS: &str = ".tilery";
const RUN: &str = ".tilery/run.json";
/// Each checkpoint writes an object, so they are at least this far apart.
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(2);

/// A batch's number, and each of its tiles' zoom, column, row and length.
type Record = (u64, Vec<[u32; 4]>);

#[derive(Debug)]
pub(crate) struct PrefixWriter {
    bucket: Bucket,
    extension: &'static str,
    /// The folder of this shard's checkpoints.
    journal: String,
    earlier: HashMap<u64, u32>,
    /// The batches that no checkpoint has recorded yet, and the time of the last checkpoint.
    pending: Mutex<(Vec<Record>, Instant)>,
}

impl PrefixWriter {
    pub(crate) fn open(bucket: Bucket, extension: &'static str, run: &Run) -> Result<Self, Error> {
        if bucket.get(RUN)?.is_none() {
            let is_tile =
                |key: &str| key.split_once('/').is_some_and(|split| split.0.parse::<u8>().is_ok());
            let has_tiles = bucket.list("")?.iter().any(|object| is_tile(&object.key));
            // A shard records its run before it writes a tile, and one may have started meanwhile.
            match bucket.get(RUN)? {
                None if has_tiles => {
                    return Err(ArchiveError::occupied("it holds numbered folders").into());
                }
                None => bucket.put(RUN, run.shared_json())?,
                Some(_) => {}
            }
        }
        let prefix = run.record_prefix(&bucket.get(RUN)?.unwrap_or_default())?;
        let record = format!("{RECORDS}/{prefix}run.json");
        match bucket.get(&record)? {
            Some(json) => run.check_joins(&json)?,
            None => bucket.put(&record, run.shared_json())?,
        }
        let journal = format!("{RECORDS}/{prefix}{}-of-{}", run.shard.index, run.shard.count);
        let earlier = intact_batches(&bucket, &journal, extension)?;
        let pending = Mutex::new((Vec::new(), Instant::now()));
        Ok(Self { bucket, extension, journal, earlier, pending })
    }

    fn save(&self, pause: Duration) -> Result<(), ArchiveError> {
        let mut pending = self.pending.lock();
        if pending.0.is_empty() || pending.1.elapsed() < pause {
            return Ok(());
        }
        let (records, _) = std::mem::replace(&mut *pending, (Vec::new(), Instant::now()));
        drop(pending);
        let json = serde_json::json!(records).to_string();
        let name = &blake3::hash(json.as_bytes()).to_hex()[..32];
        self.bucket
            .put(&format!("{}/{name}.json", self.journal), json)
            .map_err(|error| failed(&error))
    }
}

impl Writer for PrefixWriter {
    fn stored_before(&self, batch: u64) -> Option<u32> {
        self.earlier.get(&batch).copied()
    }

    fn write(&self, batch: u64, tiles: Vec<Tile>) -> Result<(), ArchiveError> {
        let listed =
            |(TileCoord { z, x, y }, file): &Tile| [(*z).into(), *x, *y, file.len() as u32];
        let record = (batch, tiles.iter().map(listed).collect());
        let object = |(TileCoord { z, x, y }, file): Tile| {
            (format!("{z}/{x}/{y}.{}", self.extension), Bytes::from(file))
        };
        self.bucket.put_all(tiles.into_iter().map(object)).map_err(|error| failed(&error))?;
        self.pending.lock().0.push(record);
        Ok(())
    }

    fn checkpoint(&self) -> Result<(), ArchiveError> {
        self.save(CHECKPOINT_INTERVAL)
    }

    fn finish(&self) -> Result<(), ArchiveError> {
        self.save(Duration::ZERO)
    }
}

/// The records of the runs that have written to a prefix.
pub(crate) fn recorded_runs(bucket: &Bucket) -> Result<Vec<Vec<u8>>, Error> {
    let keys = bucket.list(RECORDS)?.into_iter().map(|object| object.key);
    let records = bucket.get_all(keys.filter(|key| key.ends_with("run.json")))?;
    Ok(records.into_iter().flatten().map(|(json, _)| json.into()).collect())
}

/// The recorded batches whose tiles all still exist, with the number of tiles in each.
fn intact_batches(
    bucket: &Bucket,
    journal: &str,
    extension: &str,
) -> Result<HashMap<u64, u32>, Error> {
    let (mut batches, mut columns) = (HashMap::default(), HashMap::<_, Vec<_>>::default());
    let keys = bucket.list(journal)?.into_iter().map(|object| object.key);
    for (json, _) in bucket.get_all(keys)?.into_iter().flatten() {
        for (batch, tiles) in serde_json::from_slice::<Vec<Record>>(&json).unwrap_or_default() {
            batches.insert(batch, tiles.len() as u32);
            for [z, x, y, len] in tiles {
                columns.entry((z, x)).or_default().push((batch, y, len));
            }
        }
    }
    for ((z, x), tiles) in columns {
        let objects = bucket.list(&format!("{z}/{x}"))?;
        let objects: HashSet<_> =
            objects.into_iter().map(|object| (object.key, object.size)).collect();
        for (batch, y, len) in tiles {
            if !objects.contains(&(format!("{z}/{x}/{y}.{extension}"), len.into())) {
                batches.remove(&batch);
            }
        }
    }
    Ok(batches)
}

fn failed(error: &RemoteError) -> ArchiveError {
    ArchiveError::Refused(format!("tiles cannot be stored: {error}"))
}
