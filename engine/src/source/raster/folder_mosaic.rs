//! A mosaic of the files that were found in a folder or under a prefix.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;
use tilery_decode::is_sidecar_name;

use super::band_files::scenes_of_bands;
use super::listed::{Folder, FolderFile};
use super::model::BandModel;
use super::product::undeclared_nodata;
use super::scene::{Scene, SceneContent};
use super::timeline::is_series;
use super::{RasterSource, check_member};
use crate::Error;
use crate::cache_key::CacheKey;
use crate::source::FileOpener;
use crate::source::discovery::may_hold_rasters;
use crate::source::folders::{FolderListing, FolderWatcher};

/// A layer's description lists at most this many unusable files.
const MAX_SKIPPED: usize = 100;

/// Lists a local folder, or one zip. Also returns each raster's path, and a hash of the sizes and times
/// of it and its sidecars.
pub(crate) fn list_rasters(
    watcher: &Arc<FolderWatcher>,
    folder: &Path,
) -> io::Result<(FolderListing, Vec<(PathBuf, u128)>)> {
    let is_wanted =
        |path: &Path| may_hold_rasters(path) || is_sidecar_name(&path.to_string_lossy());
    let (listing, files) = FolderListing::of(watcher, folder, is_wanted)?;
    let stamped = files.into_par_iter().with_min_len(1024).map(|(path, stamp)| {
        let hash = stamp_of(&path.to_string_lossy(), bytemuck::bytes_of(&stamp.version));
        (path, hash)
    });
    let (mut rasters, sidecars): (Vec<_>, Vec<_>) =
        stamped.partition(|(path, _)| may_hold_rasters(path));
    let mut beside = HashMap::<_, u128>::new();
    for (path, stamp) in &sidecars {
        *beside.entry(family(path)).or_default() ^= stamp;
    }
    for (path, stamp) in rasters.iter_mut().filter(|_| !beside.is_empty()) {
        *stamp ^= beside.get(&family(path)).unwrap_or(&0);
    }
    Ok((listing, rasters))
}

/// A hash of a file's name and version. Those of a raster and its sidecars are joined by exclusive or.
pub(crate) fn stamp_of(name: &str, version: &[u8]) -> u128 {
    let hash = blake3::Hasher::new().update(name.as_bytes()).update(version).finalize();
    bytemuck::pod_read_unaligned(&hash.as_bytes()[..16])
}

/// What the paths of a raster and of all its sidecars share: the folder, and the name to its first dot.
fn family(path: &Path) -> PathBuf {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    path.with_file_name(name.split('.').next().unwrap_or_default().to_lowercase())
}

/// Makes a mosaic of `files`: each one's name within `folder`, and the result of opening it.
pub(super) fn mosaic_of_files(
    opener: &FileOpener,
    folder: &Folder,
    files: &[(String, Result<FolderFile, Error>)],
) -> Result<RasterSource, Error> {
    let usable: Vec<_> = files.iter().filter_map(|(_, file)| file.as_ref().ok()).collect();
    let mut left_out = HashMap::new();
    let made = scenes_of_bands(opener, &folder.address(), &usable, &mut left_out)
        .or_else(|| scenes_of_files(opener, &usable, &mut left_out));
    let mut skipped = Vec::new();
    for (name, file) in files {
        if let Some(error) = file.as_ref().err().or(left_out.get(&**name)) {
            let folder = folder.address();
            tracing::warn!(%folder, file = name, "a file is left out of a mosaic: {error}");
            skipped.push(format!("{name}: {error}"));
        }
    }
    let Some((scenes, model)) = made else {
        let cause = skipped.first().map_or(String::new(), |first| format!(" ({first})"));
        return Err(Error::Unusable(format!("the folder holds no usable raster{cause}")));
    };
    if let Some(more) = skipped.len().checked_sub(MAX_SKIPPED + 1) {
        skipped.splice(MAX_SKIPPED.., [format!("and {} more, which the log names", more + 1)]);
    }
    Ok(RasterSource {
        skipped,
        opener: Some(Arc::new(opener.clone())),
        stale_flags: vec![Arc::clone(&folder.is_stale)],
        ..RasterSource::of_scenes(scenes.into_iter().map(Arc::new).collect(), Arc::new(model), true)
    })
}

/// A scene for each file that has the commonest band layout, so that one stray mask or preview is
/// left out.
fn scenes_of_files<'a>(
    opener: &FileOpener,
    files: &[&'a FolderFile],
    left_out: &mut HashMap<&'a str, Error>,
) -> Option<(Vec<Scene>, BandModel)> {
    let mut kinds = HashMap::<_, (usize, Reverse<usize>)>::new();
    for (index, file) in files.iter().enumerate() {
        let bands = &file.header.bands;
        kinds.entry((bands.values().len(), &bands.palette)).or_insert((0, Reverse(index))).0 += 1;
    }
    let commonest = &files[kinds.into_values().max()?.1.0].header;
    let mut kept = files.to_vec();
    kept.retain(|file| {
        let checked = check_member(&commonest.bands, &file.header.bands);
        checked.map_err(|error| left_out.insert(&file.name, error)).is_ok()
    });
    let scene = |(position, file): (usize, &&FolderFile)| {
        let nodata = undeclared_nodata(&file.name, &file.header.bands, file.header.sample);
        let fingerprint = match nodata {
            Some(_) => CacheKey::new(&file.fingerprint).field("product").finish(),
            None => file.fingerprint,
        };
        let content = SceneContent::File(file.file.clone(), nodata);
        Scene { position, ..Scene::in_folder(&file.name, file, content, fingerprint) }
    };
    let mut scenes: Vec<_> = kept.iter().enumerate().map(scene).collect();
    sort_series(&mut scenes, kept.iter().all(|file| file.stated.is_some()));
    let first = &kept[scenes[0].position].header;
    let model = BandModel::of_files(
        (&first.bands, first.bits, opener.limits),
        Arc::clone(scenes.iter().find_map(Scene::placed)?),
        scenes.iter().filter_map(Scene::file_bands),
    );
    Some((scenes, model))
}

/// Puts a series of dates latest first. The time at which a file was written does not decide that,
/// so `are_dates_stated` must hold.
pub(super) fn sort_series(scenes: &mut [Scene], are_dates_stated: bool) {
    let dated = scenes.iter().map(|scene| Some((scene.period?, scene.footprint)));
    if are_dates_stated && dated.collect::<Option<Vec<_>>>().is_some_and(|all| is_series(&all)) {
        scenes.sort_by_cached_key(|scene| Reverse(scene.period.map(|period| period.start)));
    }
}
