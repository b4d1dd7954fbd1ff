//! Adds zooms to a tileset that is there already.
//!
//! In a folder the new zooms are a run of their own, with its own record and journals. An archive is
//! built anew beside the old one, from its tiles and the new ones, and replaces it only when complete.

use std::ops::RangeInclusive;

use crate::{Archive, ArchiveError, Run, Tile, TileCoord, Writer};

/// The parameters that follow from a run's zooms, or from how its archive was put together.
const OF_ZOOMS: [&str; 3] = ["zoom", "number of tiles", "being merged"];

impl Run {
    /// The zooms that the run makes.
    pub fn zooms(&self) -> Option<RangeInclusive<u8>> {
        let (first, last) = self.parameters.get("zoom")?.split_once('-')?;
        Some(first.parse().ok()?..=last.parse().ok()?)
    }

    /// Whether `other` makes the same tileset, at whatever zooms.
    pub fn is_of_same_tileset(&self, other: &Self) -> bool {
        let without_zooms = |run: &Self| {
            let mut run = run.clone();
            run.parameters.retain(|name, _| !OF_ZOOMS.contains(&name.as_str()));
            run
        };
        without_zooms(self).difference(&without_zooms(other)).is_none()
    }

    /// What the names of this run's record and journals start with, in a folder or a prefix whose first
    /// run is recorded as `first`. It is empty unless this run adds zooms to that one.
    pub fn record_prefix(&self, first: &[u8]) -> Result<String, ArchiveError> {
        let first = Self::from_json(first)?;
        let zooms = self.zooms().filter(|zooms| {
            self.is_of_same_tileset(&first) && Some(zooms) != first.zooms().as_ref()
        });
        Ok(zooms
            .map_or_else(String::new, |zooms| format!("zoom-{}-{}.", zooms.start(), zooms.end())))
    }

    /// Splits this run's zooms into the runs that make them in a folder or a prefix: those of the
    /// `recorded` runs that it meets, and new ones for the gaps.
    pub fn parts(&self, recorded: &[Vec<u8>]) -> Vec<RangeInclusive<u8>> {
        let recorded = recorded.iter().filter_map(|json| Self::from_json(json).ok());
        let same = recorded.filter(|run| self.is_of_same_tileset(run));
        let earlier: Vec<_> = same.filter_map(|run| run.zooms()).collect();
        let (mut parts, mut is_new) = (Vec::<RangeInclusive<u8>>::new(), false);
        for zoom in self.zooms().into_iter().flatten() {
            match (earlier.iter().find(|zooms| zooms.contains(&zoom)), parts.last_mut()) {
                (_, Some(last)) if last.contains(&zoom) => {}
                (None, Some(last)) if is_new => *last = *last.start()..=zoom,
                (found, _) => {
                    is_new = found.is_none();
                    parts.push(found.cloned().unwrap_or(zoom..=zoom));
                }
            }
        }
        parts
    }
}

/// Writes a new archive, and takes the tiles of some zooms from an old one.
pub(crate) struct ExtendingWriter {
    pub(crate) new: Box<dyn Writer>,
    pub(crate) old: Archive,
    pub(crate) zooms: RangeInclusive<u8>,
}

impl Writer for ExtendingWriter {
    fn stored_before(&self, batch: u64) -> Option<u32> {
        self.new.stored_before(batch)
    }

    fn copy_earlier(&self, batch: u64, coords: &[TileCoord]) -> Result<Option<u32>, ArchiveError> {
        if !coords.iter().all(|coord| self.zooms.contains(&coord.z)) {
            return Ok(None);
        }
        let mut tiles = Vec::new();
        for &coord in coords {
            tiles.extend(self.old.tile(coord)?.map(|bytes| (coord, bytes)));
        }
        let stored = tiles.len() as u32;
        self.new.write(batch, tiles).map(|()| Some(stored))
    }

    fn write(&self, batch: u64, tiles: Vec<Tile>) -> Result<(), ArchiveError> {
        self.new.write(batch, tiles)
    }

    fn checkpoint(&self) -> Result<(), ArchiveError> {
        self.new.checkpoint()
    }

    fn finish(&self) -> Result<(), ArchiveError> {
        self.new.finish()
    }
}

/// Checks that a finished archive has every tile of the one that it is about to replace.
pub(crate) fn check_keeps_all(new: &Archive, old: &Archive) -> Result<(), ArchiveError> {
    let mut kept = new.ids()?;
    kept.sort_unstable();
    if old.ids()?.iter().all(|id| kept.binary_search(id).is_ok()) {
        return Ok(());
    }
    Err(ArchiveError::Refused(
        "the extended archive would lack some of its tiles, so it is left as it was; name another output"
            .into(),
    ))
}
