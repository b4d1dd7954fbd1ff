//! Merges the archives of a run's shards.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::{About, Archive, ArchiveError, Output, Run, Shard, TileCoord};

const BATCH_TILES: usize = 64;
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(1);
/// An error message lists at most this many missing shards.
const MAX_NAMED: usize = 10;

/// Writes all the shards' tiles in order, and returns how many. `progress` is called with the number
/// of finished tiles and the total.
pub fn merge(
    shards: &[PathBuf],
    out: &Path,
    mut progress: impl FnMut(usize, usize),
) -> Result<usize, ArchiveError> {
    let parts: Vec<_> = shards.iter().map(|path| Part::open(path)).collect::<Result<_, _>>()?;
    let (about, run) = merged_metadata(&parts)?;
    let mut tiles = Vec::new();
    for (index, part) in parts.iter().enumerate() {
        let ids = part.archive.ids().map_err(at(part.path))?;
        tiles.extend(ids.into_iter().map(|id| (id, index)));
    }
    tiles.sort_unstable();
    if let Some(pair) = tiles.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        let [first, second] = [0, 1].map(|which| parts[pair[which].1].path.display());
        return Err(ArchiveError::Refused(format!("{first} and {second} have a tile in common")));
    }
    let output = Output::claim(out, Shard::WHOLE).map_err(at(out))?;
    let Some(writer) = output.writer(&about, &run).map_err(at(out))? else {
        return Ok(tiles.len());
    };
    let read = |&(id, index): &(u64, usize)| {
        let (coord, part) = (TileCoord::of_id(id), &parts[index]);
        let tile = part.archive.tile(coord).transpose();
        let tile = tile.unwrap_or_else(|| Err(ArchiveError::damaged("a listed tile is missing")));
        Ok((coord, tile.map_err(at(part.path))?))
    };
    let mut saved = Instant::now();
    for (batch, chunk) in tiles.chunks(BATCH_TILES).enumerate() {
        if writer.stored_before(batch as u64).is_none() {
            let files = chunk.iter().map(read).collect::<Result<_, ArchiveError>>()?;
            writer.write(batch as u64, files)?;
        }
        if saved.elapsed() > CHECKPOINT_INTERVAL {
            writer.checkpoint()?;
            saved = Instant::now();
        }
        progress(batch * BATCH_TILES + chunk.len(), tiles.len());
    }
    output.finish(writer).map_err(at(out)).map(|()| tiles.len())
}

struct Part<'a> {
    path: &'a Path,
    archive: Archive,
    run: Run,
}

impl<'a> Part<'a> {
    fn open(path: &'a Path) -> Result<Self, ArchiveError> {
        let refused = |cause: &str| at(path)(ArchiveError::Refused(cause.into()));
        if !path.is_file() {
            return Err(refused("there is no such archive; one appears when its run has finished"));
        }
        let archive = Archive::open(path).map_err(at(path))?;
        let run = archive.about().run.clone();
        Ok(Self {
            path,
            archive,
            run: run.ok_or_else(|| refused("`tilery seed` did not make it"))?,
        })
    }
}

/// The metadata and run of the merged archive. The parts must be every shard of one run, once each.
fn merged_metadata(parts: &[Part<'_>]) -> Result<(About, Run), ArchiveError> {
    let refused = |cause: String| Err(ArchiveError::Refused(cause));
    let Some(first) = parts.first() else { return refused("there is nothing to merge".into()) };
    let mut by_shard = foldhash::HashMap::default();
    for Part { path, run, .. } in parts {
        if let Some(what) = first.run.difference(run) {
            let (first, second) = (first.path.display(), path.display());
            return refused(format!(
                "{first} and {second} are of different runs, which differ in: {what}"
            ));
        } else if let Some(other) = by_shard.insert(run.shard.index, path.display()) {
            return refused(format!("{other} and {} are both shard {}", path.display(), run.shard));
        }
    }
    let count = first.run.shard.count;
    let missing = (0..count).filter(|index| !by_shard.contains_key(index)).take(MAX_NAMED);
    let missing: Vec<_> = missing.map(|index| Shard { index, count }.to_string()).collect();
    if !missing.is_empty() {
        let (have, missing) = (parts.len(), missing.join(", "));
        return refused(format!("these are {have} of {count} shards; missing: {missing}"));
    }
    let mut parameters = first.run.parameters.clone();
    // A merge numbers its batches differently, so it and a run must not resume each other's output.
    parameters.insert("being merged".into(), "yes".into());
    // Each shard has the bounds of its own tiles. The writer finds the zooms.
    let mut about = first.archive.about().clone();
    for Part { archive, .. } in parts {
        let (all, part) = (about.bounds, archive.about().bounds);
        about.bounds =
            [all[0].min(part[0]), all[1].min(part[1]), all[2].max(part[2]), all[3].max(part[3])];
    }
    Ok((about, Run { parameters, shard: Shard::WHOLE, stored: 0 }))
}

/// Prefixes an error with the file that it is about.
fn at(path: &Path) -> impl Fn(ArchiveError) -> ArchiveError {
    move |error| match error {
        ArchiveError::Io(cause) if cause.kind() == std::io::ErrorKind::StorageFull => cause.into(),
        other => ArchiveError::Refused(format!("{}: {other}", path.display())),
    }
}
