//! A mosaic of the files that were found in a folder or under a prefix.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fmt::Display;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::dataset::Dataset;
use super::timeline::is_series;
use super::{RasterSource, timeline_of};
use crate::Error;
use crate::source::discovery::{find_files, may_hold_rasters};

/// A layer's description lists at most this many unusable files.
const MAX_SKIPPED: usize = 100;

/// A hash of the names, sizes and times of a local folder's rasters, to detect changes.
#[derive(Debug)]
pub(crate) struct FolderListing {
    folder: PathBuf,
    skipped: PathBuf,
    state: blake3::Hash,
}

impl FolderListing {
    /// Lists a folder except the subfolder `skipped`, or one zip. Also returns the files' paths.
    pub(crate) fn of(folder: &Path, skipped: &Path) -> io::Result<(Self, Vec<PathBuf>)> {
        let is_zip = folder.is_file()
            && folder.extension().is_some_and(|end| end.eq_ignore_ascii_case("zip"));
        let paths = if is_zip {
            vec![folder.to_owned()]
        } else {
            find_files(folder, skipped, may_hold_rasters)?
        };
        let mut hasher = blake3::Hasher::new();
        for path in &paths {
            let stamp =
                path.metadata().map(|file| [file.len() as i64, file.ctime(), file.ctime_nsec()]);
            hasher.update(path.as_os_str().as_encoded_bytes());
            hasher.update(bytemuck::bytes_of(&stamp.unwrap_or_default()));
        }
        let (folder, skipped) = (folder.to_owned(), skipped.to_owned());
        Ok((Self { folder, skipped, state: hasher.finalize() }, paths))
    }

    pub(crate) fn has_changed(&self) -> bool {
        !Self::of(&self.folder, &self.skipped).is_ok_and(|(now, _)| now.state == self.state)
    }
}

/// Makes a mosaic of `files`: each one's name within `folder`, and the result of opening it.
pub(crate) fn mosaic_of_files(
    folder: &dyn Display,
    files: Vec<(String, Result<Arc<Dataset>, Error>)>,
) -> Result<Arc<RasterSource>, Error> {
    // The commonest band layout is the model, so that one stray mask or preview is left out.
    let mut kinds = HashMap::<_, (usize, Reverse<usize>)>::new();
    for (index, (_, dataset)) in files.iter().enumerate() {
        if let Ok(dataset) = dataset {
            let bands = &dataset.original.bands;
            kinds.entry((bands.values().len(), &bands.palette)).or_insert((0, Reverse(index))).0 +=
                1;
        }
    }
    let model = kinds.into_values().max().and_then(|(_, index)| files[index.0].1.clone().ok());
    let (mut datasets, mut names, mut skipped) = (Vec::new(), Vec::new(), Vec::new());
    for (name, dataset) in files {
        let fits = |dataset: Arc<Dataset>| {
            let check = |model: &Arc<Dataset>| {
                RasterSource::check_member(&model.original, &dataset.original)
            };
            model.iter().try_for_each(check).map(|()| dataset)
        };
        match dataset.and_then(fits) {
            Ok(dataset) => {
                datasets.push(dataset);
                names.push(name);
            }
            Err(error) => {
                tracing::warn!(%folder, file = name, "a file is left out of a mosaic: {error}");
                skipped.push(format!("{name}: {error}"));
            }
        }
    }
    if datasets.is_empty() {
        let cause = skipped.first().map_or(String::new(), |first| format!(" ({first})"));
        return Err(Error::Unusable(format!("the folder holds no usable raster{cause}")));
    }
    if let Some(more) = skipped.len().checked_sub(MAX_SKIPPED + 1) {
        skipped.splice(MAX_SKIPPED.., [format!("and {} more, which the log names", more + 1)]);
    }
    let timeline = timeline_of(
        names.iter().zip(&datasets).map(|(name, dataset)| (&**name, dataset.period(name))),
    );
    let is_series = is_series(&names, &datasets);
    Ok(RasterSource::of_folder(datasets, timeline, is_series, skipped))
}
