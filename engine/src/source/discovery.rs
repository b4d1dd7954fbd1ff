//! Finds the files in folders.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use tilery_config::AllowedPaths;
use tilery_cubes::{Cube, CubeFormat};
use tilery_decode::{RasterFormat, Vrt};
use tilery_vector::without_gz;

pub(super) fn has_extension(path: &Path, known: &[&str]) -> bool {
    path.extension()
        .is_some_and(|extension| known.iter().any(|known| extension.eq_ignore_ascii_case(known)))
}

pub(crate) fn is_raster_name(path: &Path) -> bool {
    RasterFormat::of_name(path).is_some()
}

/// Whether a path is named as a cube's. Weather centres often put the format in the middle of a name, as
/// in `gfs.t12z.pgrb2.0p25.f023`.
pub(crate) fn is_cube_name(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    let is_step = extension.is_empty()
        || extension == "anl"
        || extension.ends_with(|last: char| last.is_ascii_digit());
    CubeFormat::of_name(path).is_some()
        || (is_step
            && !is_raster_name(path)
            && (name.contains("grb") || name.starts_with("wrfout_")))
}

/// Whether a folder is a Zarr store. One that has no root group is known by its name.
pub(crate) fn is_zarr_store(folder: &Path) -> bool {
    has_extension(folder, &["zarr"]) || Cube::is_zarr_folder(folder)
}

/// Whether the path is that of a raster, a gzipped one, or a zip, which may hold some.
pub(crate) fn may_hold_rasters(path: &Path) -> bool {
    has_extension(path, &["zip"]) || is_raster_name(&without_gz(path))
}

/// Whether a path has an extension that STAC or MosaicJSON files have.
pub(crate) fn is_catalog_name(path: &Path) -> bool {
    has_extension(
        &without_gz(path),
        &["json", "geojson", "jsonl", "ndjson", "parquet", "geoparquet"],
    )
}

pub(crate) fn is_data_name(path: &Path) -> bool {
    may_hold_rasters(path)
        || is_cube_name(&without_gz(path))
        || Vrt::has_name(path)
        || has_extension(path, &["mbtiles", "pmtiles"])
        || has_extension(&without_gz(path), tilery_vector::EXTENSIONS)
}

/// The wanted files in and below a folder, sorted, except hidden ones and those in `skipped`.
/// A Zarr store counts as one file, and is not searched.
pub(crate) fn find_files(
    folder: &Path,
    skipped: &Path,
    is_wanted: fn(&Path) -> bool,
) -> io::Result<Vec<PathBuf>> {
    // Symbolic links may form a cycle.
    let mut seen: HashSet<_> = skipped.canonicalize().into_iter().collect();
    seen.remove(&folder.canonicalize()?);
    walk(folder, is_wanted, &mut |_, real| seen.insert(real.to_owned()))
}

/// Like [`find_files`], for the folders that `enters` accepts by their paths without and with links resolved.
pub(super) fn walk(
    folder: &Path,
    is_wanted: fn(&Path) -> bool,
    enters: &mut dyn FnMut(&Path, &Path) -> bool,
) -> io::Result<Vec<PathBuf>> {
    let (mut files, mut waiting) = (Vec::new(), vec![folder.to_owned()]);
    let wants_stores = is_wanted(Path::new("any.zarr"));
    while let Some(current) = waiting.pop() {
        let entries = match current
            .canonicalize()
            .and_then(|real| enters(&current, &real).then(|| current.read_dir()).transpose())
        {
            Ok(entries) => entries,
            Err(error) if current == folder => return Err(error),
            Err(error) => {
                tracing::warn!(folder = %current.display(), "a folder is left out: {error}");
                continue;
            }
        };
        let (first_new, first_file) = (waiting.len(), files.len());
        for entry in entries.into_iter().flatten().flatten() {
            let (name, path) = (entry.file_name(), entry.path());
            if Cube::is_zarr_marker(&name) {
                waiting.truncate(first_new);
                files.truncate(first_file);
                files.extend(wants_stores.then_some(current));
                break;
            } else if name.as_encoded_bytes().starts_with(b".") {
                continue;
            }
            // The entry's own type costs no system call, but does not follow a link.
            let is_folder = !entry.file_type().is_ok_and(|kind| kind.is_file()) && path.is_dir();
            if is_folder && !(wants_stores && has_extension(&path, &["zarr"])) {
                waiting.push(path);
            } else if is_wanted(&path) {
                files.push(path);
            }
        }
        waiting[first_new..].sort();
    }
    files.sort_unstable();
    Ok(files)
}

/// Drops the files that were found through a link to a folder that is not allowed, since even
/// their names must not be shown.
pub(crate) fn keep_allowed_folders(paths: &mut Vec<PathBuf>, allowed: &AllowedPaths) {
    let mut decisions = HashMap::new();
    paths.retain(|path| {
        let folder = path.parent().unwrap_or(path);
        *decisions.entry(folder.to_owned()).or_insert_with(|| {
            let is_allowed = folder.canonicalize().is_ok_and(|real| allowed.has(&real));
            if !is_allowed {
                let folder = folder.display();
                tracing::warn!(%folder, "a folder is left out: it links to a place outside --allow");
            }
            is_allowed
        })
    });
}
