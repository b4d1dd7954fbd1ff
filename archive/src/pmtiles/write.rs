//! Writes `PMTiles`. Tiles are appended as they come. Finishing sorts them, if necessary, and adds the
//! header and the directories.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use bytemuck::{Pod, Zeroable};
use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};
use xxhash_rust::xxh3::xxh3_128;

use super::cluster::Clustering;
use super::data::DataFile;
use super::directory::{self, Entry};
use super::{FORMATS, FRONT_BYTES, HEADER_BYTES, Header};
use crate::TileFormat;
use crate::compression::{GZIP, NONE, gzip};
use crate::extent::Extent;
use crate::journal::{Journal, open_or_create};
use crate::{About, ArchiveError, Tile, TileCoord, Writer};

/// Deduplication remembers this many distinct tiles; later ones are compared with these alone.
const MAX_REMEMBERED: usize = 3_500_000;

type Hash = [u64; 2];

/// A journal record of a tile or, with `ends_batch`, of the end of the batch `id`, which had `len` tiles.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
struct Record {
    id: u64,
    offset: u64,
    hash: Hash,
    len: u32,
    ends_batch: u32,
}

#[derive(Debug, Default)]
struct Layout {
    /// The length of the tile data that has been allocated.
    len: u64,
    offsets: HashMap<Hash, u64>,
    /// Records that are not in the journal yet.
    pending: Vec<Record>,
}

impl Layout {
    fn remember(&mut self, record: &Record) {
        self.len = self.len.max(record.offset + u64::from(record.len));
        if self.offsets.len() < MAX_REMEMBERED {
            self.offsets.insert(record.hash, record.offset);
        }
    }
}

#[derive(Debug)]
pub(crate) struct PmWriter {
    about: About,
    data: DataFile,
    /// Where the archive is finished if its tiles must be reordered. `data` is left unchanged, so a
    /// run that is stopped meanwhile loses only the copying.
    reordered: PathBuf,
    earlier: HashMap<u64, u32>,
    layout: Mutex<Layout>,
    /// Read-locked while a batch is written. A batch may point at another's bytes, so records go to
    /// the journal only at a moment when no batch is under way.
    writing: RwLock<()>,
    has_failed: AtomicBool,
    journal: Mutex<Journal>,
}

impl PmWriter {
    pub(crate) fn open(
        path: &Path,
        journal: &Path,
        reordered: PathBuf,
        about: About,
    ) -> Result<Self, ArchiveError> {
        let (mut layout, mut earlier) = (Layout::default(), HashMap::default());
        let journal = Journal::open(journal, |records: &[Record]| {
            for record in records {
                if record.ends_batch == 0 {
                    layout.remember(record);
                } else {
                    earlier.insert(record.id, record.len);
                }
            }
        })?;
        let (file, len) = (open_or_create(path)?, FRONT_BYTES as u64 + layout.len);
        if layout.len > 0 && file.metadata()?.len() < len {
            return Err(ArchiveError::Refused(
                "its unfinished file has been cut short; remove the folder that ends in .unfinished"
                    .into(),
            ));
        }
        file.set_len(len)?;
        Ok(Self {
            about,
            data: DataFile::new(file),
            reordered,
            earlier,
            layout: Mutex::new(layout),
            writing: RwLock::default(),
            has_failed: AtomicBool::new(false),
            journal: Mutex::new(journal),
        })
    }

    /// Every tile in id order, with equal neighbours as one entry, and the tiles' extent.
    fn entries(&self) -> io::Result<(Vec<Entry>, Extent)> {
        let (mut entries, mut extent) = (Vec::<Entry>::new(), Extent::default());
        let joins = |entry: &mut Entry, before: &mut Entry| {
            // `pmtiles verify` takes the last zoom from the start of the last run.
            let is_next =
                before.id + u64::from(before.run) == entry.id && !TileCoord::starts_zoom(entry.id);
            let run = before.run.checked_add(entry.run).filter(|_| is_next);
            run.filter(|_| before.offset == entry.offset).map(|run| before.run = run).is_some()
        };
        self.journal.lock().replay(|records: &[Record]| {
            for &Record { id, offset, len, .. } in
                records.iter().filter(|record| record.ends_batch == 0)
            {
                extent.add(TileCoord::of_id(id));
                let mut entry = Entry { id, offset, len, run: 1 };
                if !entries.last_mut().is_some_and(|before| joins(&mut entry, before)) {
                    entries.push(entry);
                }
            }
        })?;
        entries.sort_unstable_by_key(|entry| entry.id);
        entries.dedup_by(joins);
        Ok((entries, extent))
    }
}

impl Writer for PmWriter {
    fn stored_before(&self, batch: u64) -> Option<u32> {
        self.earlier.get(&batch).copied()
    }

    fn write(&self, batch: u64, mut tiles: Vec<Tile>) -> Result<(), ArchiveError> {
        for (_, bytes) in tiles.iter_mut().filter(|_| self.about.format == TileFormat::Mvt) {
            *bytes = gzip(bytes)?;
        }
        let record = |(coord, bytes): &Tile| Record {
            id: coord.id(),
            hash: bytemuck::cast(xxh3_128(bytes)),
            len: bytes.len() as u32,
            ..Record::zeroed()
        };
        let mut records: Vec<_> = tiles.iter().map(record).collect();
        let (writing, mut new) = (self.writing.read(), Vec::new());
        let mut layout = self.layout.lock();
        let start = layout.len;
        for (record, (_, bytes)) in records.iter_mut().zip(&tiles) {
            record.offset = layout.offsets.get(&record.hash).copied().unwrap_or(layout.len);
            if record.offset == layout.len {
                layout.remember(record);
                new.push(&bytes[..]);
            }
        }
        let last = Record { id: batch, len: tiles.len() as u32, ends_batch: 1, ..Record::zeroed() };
        layout.pending.extend(records.into_iter().chain([last]));
        let (offset, len) = (FRONT_BYTES as u64 + start, layout.len - start);
        drop(layout);
        let written = self.data.write(offset, &new);
        self.has_failed.fetch_or(written.is_err(), Ordering::Relaxed);
        drop(writing);
        self.data.start_saving(offset, len);
        Ok(written?)
    }

    fn checkpoint(&self) -> Result<(), ArchiveError> {
        let mut journal = self.journal.lock();
        let pause = self.writing.write();
        let records = std::mem::take(&mut self.layout.lock().pending);
        // The thread whose write failed reports that.
        if records.is_empty() || self.has_failed.load(Ordering::Relaxed) {
            return Ok(());
        }
        drop(pause);
        let saved = self.data.file.sync_data().and_then(|()| journal.append(&records));
        self.has_failed.fetch_or(saved.is_err(), Ordering::Relaxed);
        Ok(saved?)
    }

    fn finish(&self) -> Result<(), ArchiveError> {
        self.checkpoint()?;
        let (mut entries, extent) = self.entries()?;
        let (about, clustering) = (extent.narrow(&self.about), Clustering::plan(&mut entries));
        let reordered = (!clustering.changes_nothing()).then(|| {
            let options = File::options().read(true).write(true).create_new(true).clone();
            let copy = DataFile::new(options.open(&self.reordered)?);
            clustering.copy(&self.data.file, &copy).map(|()| copy)
        });
        let reordered = reordered.transpose()?;
        let stored = entries.iter().map(|entry| u64::from(entry.run)).sum();
        let (root, leaves) = directory::build(&entries)?;
        let metadata =
            gzip(serde_json::Value::from(about.metadata(stored)).to_string().as_bytes())?;
        let after = |start: u64, bytes: &[u8]| start..start + bytes.len() as u64;
        let data = FRONT_BYTES as u64..FRONT_BYTES as u64 + clustering.len;
        let header = Header {
            root: after(HEADER_BYTES as u64, &root),
            metadata: after(data.end, &metadata),
            leaves: after(data.end + metadata.len() as u64, &leaves),
            data,
            counts: [stored, entries.len() as u64, clustering.contents],
            is_clustered: true,
            compression: [GZIP, if about.format == TileFormat::Mvt { GZIP } else { NONE }],
            format: FORMATS.iter().position(|name| *name == about.format.extension()).unwrap_or(0)
                as u8,
            zooms: about.zooms,
            bounds: about.plain_bounds(),
            centre: about.centre(),
        };
        let file = &reordered.as_ref().unwrap_or(&self.data).file;
        file.write_all_at(&[metadata, leaves].concat(), header.metadata.start)?;
        file.write_all_at(&[header.to_bytes(), root].concat(), 0)?;
        file.set_len(header.leaves.end)?;
        Ok(file.sync_all()?)
    }
}
