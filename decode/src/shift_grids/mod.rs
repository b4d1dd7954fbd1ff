//! Reads the folder of datum shift grids. Only headers are kept, until a point falls in a grid.

mod binary;

use std::fs;
use std::io::Read;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use tilery_config::{Excess, Limits};
use tilery_geo::{Lattice, ShiftGrid, ShiftKind, Subgrid, install_shift_grids, is_published_grid};
use xxhash_rust::xxh3::xxh3_64;

use crate::{DecodeError, Source, tiff};

/// The most nodes in a subgrid, which then takes 512 MiB. Baden-Württemberg's has 24 million.
const MAX_NODES: usize = 1 << 26;
/// The most subgrids in a file. Canada's has 114.
const MAX_SUBGRIDS: usize = 4096;

/// The hash of the installed files' names and contents.
static CONTENTS: OnceLock<blake3::Hash> = OnceLock::new();
/// The sum of the hashes of the subgrids that could not be read when they were needed.
static FAILURES: AtomicU64 = AtomicU64::new(0);

/// What identifies the datum shift grids in use, for cache keys. `None` if there are none.
pub fn shift_grids_identity() -> Option<(blake3::Hash, u64)> {
    CONTENTS.get().map(|contents| (*contents, FAILURES.load(Ordering::Relaxed)))
}

/// Makes every CRS of this process use the grids in `folder`. The error is a message for the operator.
///
/// PROJ's own data folder holds much else, so other files are only logged. A damaged grid is an
/// error, since going on without it would move data.
pub fn use_shift_grids(folder: &Path, limits: &Limits) -> Result<(), String> {
    let listed = fs::read_dir(folder)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>, _>>());
    let mut paths = listed.map_err(|error| {
        format!("the folder of datum grids, {}, cannot be read: {error}", folder.display())
    })?;
    paths.sort();
    let (mut grids, mut ignored, mut contents) = (Vec::new(), Vec::new(), blake3::Hasher::new());
    for path in paths {
        let name = path.file_name().unwrap_or_default().display().to_string();
        if name.starts_with('.') {
            continue;
        }
        let is_published = is_published_grid(&name);
        match open_and_hash(&path, limits) {
            Ok((grid, hash)) => {
                if !is_published {
                    tracing::warn!(
                        file = name,
                        "no EPSG or ESRI datum shift has a grid of this name, so only a CRS that \
                         names it in +nadgrids uses it; keep PROJ's file names"
                    );
                }
                contents.update(name.as_bytes()).update(&[0]).update(hash.as_bytes());
                grids.push(grid);
            }
            Err(DecodeError::Unsupported(reason)) if is_published => {
                tracing::warn!(file = name, "a datum grid is ignored, as it has {reason}");
            }
            Err(error) if is_published || path.extension().is_some_and(|end| end == "gsb") => {
                let path = path.display();
                return Err(format!(
                    "the datum grid {path} cannot be read: {error}; replace it or remove it"
                ));
            }
            Err(_) => ignored.push(name),
        }
    }
    if !ignored.is_empty() {
        let files = ignored.join(", ");
        tracing::warn!(files, "these are not readable horizontal datum grids, and are ignored");
    }
    tracing::info!(folder = %folder.display(), count = grids.len(), "found datum grids");
    if !grids.is_empty() {
        CONTENTS.get_or_init(|| contents.finalize());
        install_shift_grids(grids);
    }
    Ok(())
}

/// The bytes are hashed, and not the file's time, so that replicas with copies agree on their keys.
fn open_and_hash(path: &Path, limits: &Limits) -> Result<(ShiftGrid, blake3::Hash), DecodeError> {
    if !fs::metadata(path)?.is_file() {
        return Err(DecodeError::Damaged("it is not a regular file".into()));
    }
    let source = Source::new(path)?;
    let grid = open_shift_grid(&source, limits)?;
    Ok((grid, blake3::Hasher::new().update_reader(source.open_local()?)?.finalize()))
}

/// Reads the headers of a grid in NTv2, CTable2 or PROJ's GeoTIFF format.
pub fn open_shift_grid(source: &Arc<Source>, limits: &Limits) -> Result<ShiftGrid, DecodeError> {
    let mut head = Vec::new();
    source.open_local()?.take(16).read_to_end(&mut head)?;
    let (kind, subgrids) = if head.starts_with(b"NUM_OREC") {
        (ShiftKind::Offsets, binary::read_ntv2(source)?)
    } else if head.starts_with(b"CTABLE V2") {
        (ShiftKind::Offsets, vec![binary::read_ctable2(source)?])
    } else if (tiff::FORMAT.has_signature)(&head) {
        tiff::read_shift_grid(source, limits)?
    } else if head.starts_with(b"HEADER") || head.starts_with(b"CTABLE") {
        return Err(DecodeError::Unsupported("an obsolete format; get its GeoTIFF".into()));
    } else {
        return Err(DecodeError::Damaged("it is not NTv2, CTable2 or GeoTIFF".into()));
    };
    let name = source.path().file_name().unwrap_or_default().display().to_string();
    Ok(ShiftGrid { name, kind, subgrids })
}

pub(crate) fn check_subgrid_count(count: usize) -> Result<(), DecodeError> {
    if count > MAX_SUBGRIDS {
        return Err(
            Excess(format!("it has over {MAX_SUBGRIDS} subgrids, which is the limit")).into()
        );
    }
    Ok(())
}

/// Checks a subgrid's header. `read` gives its nodes when they are first needed.
pub(crate) fn lazy_subgrid(
    source: &Source,
    lattice: Lattice,
    read: impl Fn() -> Result<Vec<f32>, DecodeError> + Send + Sync + 'static,
) -> Result<Subgrid, DecodeError> {
    let Lattice { origin: [west, south], spacing, size: [columns, rows] } = lattice;
    let is_valid = west.abs() <= 720.0
        && south.abs() <= 180.0
        && spacing.iter().all(|degrees| (1e-9..=360.0).contains(degrees))
        && columns.min(rows) >= 2;
    if !is_valid {
        return Err(DecodeError::Damaged(format!(
            "a subgrid has {columns} x {rows} nodes, {spacing:?} degrees apart, from longitude \
             {west} and latitude {south}"
        )));
    }
    if columns.saturating_mul(rows) > MAX_NODES {
        let message = format!("a subgrid has {columns} x {rows} nodes; the limit is {MAX_NODES}");
        return Err(Excess(message).into());
    }
    let file = source.path().file_name().unwrap_or_default().display().to_string();
    let logged = move || match read() {
        Ok(nodes) => {
            tracing::debug!(file, columns, rows, "loaded a subgrid of a datum grid");
            Some(nodes)
        }
        Err(error) => {
            // Later results differ from those with the whole grid, so they must get other keys.
            let subgrid = xxh3_64(format!("{file} {west} {south} {columns} {rows}").as_bytes());
            FAILURES.fetch_add(subgrid, Ordering::Relaxed);
            tracing::error!(
                file,
                "a datum grid cannot be read, so the next best shift is used until a restart: {error}"
            );
            None
        }
    };
    Ok(Subgrid::new(lattice, Box::new(logged)))
}
