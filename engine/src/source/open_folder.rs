//! Opens a local folder or zip as a mosaic.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;
use tilery_geo::Crs;

use super::discovery::{is_raster_name, is_zarr_store, keep_allowed_folders};
use super::folders::describe_contents;
use super::format::read_signature;
use super::open::{FileOpener, Provenance, local_path, unreadable};
use super::raster::{
    ChangeCheck, Dataset, Folder, FolderRoot, PackedRasters, RasterSource, list_rasters,
};
use crate::Error;

impl FileOpener {
    /// Has a server follow the changes in a folder that a definition names, by its absolute path.
    pub(crate) fn follow_if_allowed(&self, folder: &Path) {
        let is_allowed = || folder.canonicalize().is_ok_and(|real| self.allowed.has(&real));
        if !self.is_for_command && folder.is_dir() && is_allowed() && !is_zarr_store(folder) {
            self.watcher.follow(folder);
        }
    }

    /// Opens the rasters in a local folder or zip as a mosaic, or else its cubes as one, if `--allow`
    /// allows it.
    pub(crate) fn folder_mosaic(
        &self,
        url: &str,
        crs: Option<&Crs>,
    ) -> Result<Arc<RasterSource>, Error> {
        self.permit(url)?;
        // Links stay in the path, so that listing it again follows one that was repointed.
        let folder = &std::path::absolute(local_path(url))?;
        let (listing, stamped) = list_rasters(&self.watcher, folder)
            .map_err(|error| Error::Unusable(format!("the folder cannot be listed: {error}")))?;
        let mut paths: Vec<_> = stamped.iter().map(|(path, _)| path.clone()).collect();
        keep_allowed_folders(&mut paths, &self.allowed);
        let mut allowed = paths.iter().peekable();
        let (plain, packed): (Vec<_>, Vec<_>) = (stamped.iter())
            .filter(|(path, _)| {
                allowed.next_if(|kept| kept.as_os_str() == path.as_os_str()).is_some()
            })
            .partition(|(path, _)| is_raster_name(path));
        let name = |path: &Path| path.strip_prefix(folder).unwrap_or(path).display().to_string();
        // A name that is not UTF-8 cannot be stored, so its file stays open.
        let (listed, unlisted): (Vec<&(PathBuf, u128)>, Vec<_>) =
            plain.iter().partition(|(path, _)| path.to_str().is_some());
        let open = |(path, _): &&(PathBuf, u128)| {
            let source = self.source(path, &self.allowed);
            let dataset = source.and_then(|source| self.raster_in_place(&source, crs.cloned()));
            (name(path), dataset.map_err(unreadable))
        };
        let mut others: Vec<_> = unlisted.par_iter().map(open).collect();
        let loose = plain
            .iter()
            .filter(|_| !packed.is_empty())
            .filter_map(|(path, _)| path.file_name())
            .collect();
        let members =
            |(path, _): &&(PathBuf, u128)| self.packed_members((path, &name(path)), &loose, crs);
        others.par_extend(packed.par_iter().flat_map_iter(members));
        let listed: Vec<_> =
            listed.iter().map(|(path, stamp)| (name(path), Some(*stamp))).collect();
        let root = FolderRoot::Local(folder.clone());
        let found = Folder { root, crs: crs.cloned(), is_stale: Arc::default() };
        let mut mosaic = match self.indexed_mosaic(found, &listed, others) {
            Err(_) if stamped.is_empty() && folder.is_dir() => {
                return self.folder_cube(folder, crs)?.ok_or_else(|| {
                    let contents = describe_contents(folder, &self.folder.root, &self.allowed);
                    Error::Unusable(format!(
                        "the folder holds no usable raster: {contents}. A mosaic takes finished \
                         GeoTIFF, JPEG 2000, NetCDF and GRIB files, and Zarr stores"
                    ))
                });
            }
            Err(error) => return self.folder_cube(folder, crs)?.ok_or(error),
            Ok(mosaic) => mosaic,
        };
        mosaic.changes.push(ChangeCheck(Box::new(move || listing.has_changed())));
        Ok(Arc::new(mosaic))
    }

    /// Opens the rasters in a zip or gzip file for a mosaic, each with a name for messages. Those that
    /// have a file name in `loose` are left out, since the user has unpacked them already.
    fn packed_members(
        &self,
        (path, name): (&Path, &str),
        loose: &HashSet<&OsStr>,
        crs: Option<&Crs>,
    ) -> Vec<(String, Result<Arc<Dataset>, Error>)> {
        if let Err(error) = self.watcher.check_finished(path) {
            return vec![(name.into(), Err(error))];
        }
        let list = |source| Ok(PackedRasters::open(&source, &read_signature(&source)?));
        let mut packed = match self.source(path, &self.allowed).and_then(list) {
            Ok(Some(packed)) => packed,
            Ok(None) => return Vec::new(),
            Err(error) => return vec![(name.into(), Err(unreadable(error)))],
        };
        let mut members = packed.rasters.clone();
        members.retain(|member| {
            Path::new(&member.path).file_name().is_none_or(|name| !loose.contains(name))
        });
        members
            .iter()
            .map(|member| {
                let dataset =
                    self.unpacked_raster(&mut packed, member, crs.cloned(), Provenance::InPlace);
                (Path::new(name).join(&member.path).display().to_string(), dataset)
            })
            .collect()
    }
}
