//! Opens cubes: a file, a Zarr store, a zip of files, or a folder of files that differ in time.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;
use tilery_config::AllowedPaths;
use tilery_cubes::{Cube, CubeOptions, Maps, SharedGrids, Timestamp};
use tilery_decode::{DecodeError, Source};
use tilery_geo::Crs;
use tilery_remote::Head;

use super::super::{ChangeCheck, RasterSource};
use super::CubeSource;
use super::variable::{CubeVariable, FileMaps};
use crate::Error;
use crate::cache_key::CacheKey;
use crate::period::Period;
use crate::source::discovery::{is_cube_name, is_raster_name, is_zarr_store, keep_allowed_folders};
use crate::source::open::{Provenance, unreadable};
use crate::source::remote::{Ownership, RemoteFile, Watch};
use crate::source::{FileOpener, FileSource, FolderListing};

/// A layer's description lists at most this many unusable files.
const MAX_SKIPPED: usize = 100;

/// A file of a cube that has been read.
pub(in crate::source) struct CubeFile {
    cube: Arc<Cube>,
    maps: Maps,
    fingerprint: blake3::Hash,
}

/// The name of each of a cube's files, and the result of reading it.
pub(in crate::source) type CubeFiles = Vec<(String, Result<CubeFile, Error>)>;

impl CubeFile {
    /// Reads the coordinates. `content` identifies the bytes of a file whose path does not.
    pub(in crate::source) fn read(
        cube: Result<Cube, DecodeError>,
        content: Option<&[u8]>,
        (crs, grids): (Option<&Crs>, &SharedGrids),
    ) -> Result<Self, Error> {
        let cube = cube.map_err(unreadable)?;
        let maps = Maps::of(&cube, crs, grids).map_err(unreadable)?;
        let fingerprint = content.map_or_else(|| cube.identity(), blake3::hash);
        Ok(Self { cube: Arc::new(cube), maps, fingerprint })
    }

    /// The date of the variables that have no time: in the file's name, or else in its attributes.
    fn date(&self, name: &str) -> Option<Timestamp> {
        let stated =
            || Period::parse(self.cube.groups.first()?.attributes.text("time_coverage_start")?);
        Some(Timestamp::from_unix(Period::in_path(name).or_else(stated)?.start))
    }
}

impl FileOpener {
    pub(in crate::source) fn cube_options(&self) -> CubeOptions {
        CubeOptions { limits: self.limits, cache: Arc::clone(&self.chunks) }
    }

    /// The source of some files, of which those that cannot be read are left out.
    pub(in crate::source) fn cube_source(
        &self,
        files: CubeFiles,
        main_file: Option<(Arc<Source>, &'static str)>,
    ) -> Result<RasterSource, Error> {
        let (mut cubes, mut all_maps, mut skipped, mut unusable) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let (is_lone, mut key) = (files.len() == 1, CacheKey::new(&blake3::hash(b"cube")));
        for (name, file) in files {
            let file = match file {
                Err(error) if is_lone || error.is_remote() => return Err(error),
                Err(error) => {
                    tracing::warn!(file = name, "a file is left out of a cube: {error}");
                    skipped.push(format!("{name}: {error}"));
                    continue;
                }
                Ok(file) => file,
            };
            let (date, CubeFile { cube, maps, fingerprint }) = (file.date(&name), file);
            unusable
                .extend(maps.skipped.into_iter().map(|(path, cause)| (path, cause.to_string())));
            key.field(fingerprint).field(date.map(|date| date.0 as u64));
            maps.variables.iter().for_each(|map| _ = key.field(map.grid.identity));
            all_maps.push(FileMaps { name, maps: maps.variables, fingerprint, date });
            cubes.push(cube);
        }
        let variables = CubeVariable::join(&all_maps, &mut skipped);
        if variables.is_empty() {
            let cause = skipped.first().map_or(String::new(), |first| format!(" ({first})"));
            return Err(Error::Unusable(format!("the folder holds no usable cube{cause}")));
        }
        unusable.sort_unstable();
        unusable.dedup_by(|a, b| a.0 == b.0);
        skipped.extend(unusable.iter().map(|(path, cause)| format!("{path}: {cause}")));
        if let Some(more) = skipped.len().checked_sub(MAX_SKIPPED + 1) {
            skipped.splice(MAX_SKIPPED.., [format!("and {} more", more + 1)]);
        }
        let sources = cubes.iter().flat_map(|cube| &cube.sources);
        let watch = Watch::of(sources.filter_map(|source| RemoteFile::of(source)));
        let (fingerprint, folders) = (key.finish(), parking_lot::Mutex::default());
        let cube =
            CubeSource { variables, unusable, files: cubes, main_file, folders, fingerprint };
        Ok(RasterSource {
            skipped,
            origin: watch.origin(),
            watch,
            ..RasterSource::of_cube(cube, self)?
        })
    }

    /// The source of one file or store. `main_file` is the file that clients may download.
    pub(in crate::source) fn lone_cube(
        &self,
        cube: Result<Cube, DecodeError>,
        (main_file, content): (Option<&Arc<Source>>, Option<&[u8]>),
        crs: Option<&Crs>,
    ) -> Result<FileSource, Error> {
        let file = CubeFile::read(cube, content, (crs, &SharedGrids::default()))?;
        let extension = match file.cube.format.extensions[0] {
            "zarr" => "zarr.zip",
            usual => usual,
        };
        let main_file = main_file.map(|source| (Arc::clone(source), extension));
        Ok(FileSource::Scenes(Arc::new(
            self.cube_source(vec![(String::new(), Ok(file))], main_file)?,
        )))
    }

    /// Opens a local NetCDF or GRIB file, or a zipped Zarr store.
    pub(in crate::source) fn cube_file(
        &self,
        source: &Arc<Source>,
        crs: Option<&Crs>,
        provenance: Provenance<'_>,
    ) -> Result<FileSource, Error> {
        let (cube, content) = (Cube::open(source, &self.cube_options()), provenance.content());
        self.lone_cube(cube, (Some(source), content), crs)
    }

    /// Opens a local Zarr store, whose links stay within `allowed`.
    pub(in crate::source) fn zarr_folder(
        &self,
        folder: &Path,
        allowed: &AllowedPaths,
        crs: Option<&Crs>,
    ) -> Result<FileSource, Error> {
        self.lone_cube(
            Cube::open_folder(folder, Some(allowed), &self.cube_options()),
            (None, None),
            crs,
        )
    }

    /// Opens a remote NetCDF or GRIB file, or a zipped Zarr store, which is read by range requests.
    pub(in crate::source) fn remote_cube(
        &self,
        head: &Head,
        crs: Option<&Crs>,
    ) -> Result<FileSource, Error> {
        let source = RemoteFile::source_of(head, Ownership::External(self.remote.max_download));
        self.lone_cube(Cube::open(&source, &self.cube_options()), (Some(&source), None), crs)
    }

    /// Opens the cubes that a zip or a gzip file holds as one. `None` if it holds none.
    pub(in crate::source) fn packed_cube(
        &self,
        source: &Arc<Source>,
        crs: Option<&Crs>,
        provenance: Provenance<'_>,
    ) -> Result<Option<FileSource>, Error> {
        let Some((folder, members, extension)) = self.unpack_cubes(source)? else {
            return Ok(None);
        };
        let (mut hasher, grids) = (blake3::Hasher::new(), SharedGrids::default());
        match provenance.content() {
            Some(content) => _ = hasher.update(content),
            None => source.identify(&mut hasher),
        }
        let read = |(index, (name, path)): (usize, (String, PathBuf))| {
            let cube = Source::new(&path).and_then(|file| Cube::open(&file, &self.cube_options()));
            let content = hasher.clone().update(&index.to_le_bytes()).finalize();
            (name, CubeFile::read(cube, Some(content.as_bytes()), (crs, &grids)))
        };
        let files = members.into_iter().enumerate().map(read).collect();
        let rasters = self.cube_source(files, Some((Arc::clone(source), extension)))?;
        rasters.cube().inspect(|cube| cube.folders.lock().push(Arc::new(folder)));
        Ok(Some(FileSource::Scenes(Arc::new(rasters))))
    }

    /// Opens the cubes in a local folder as one, if `--allow` allows it. `None` if the folder holds no
    /// cube, or holds rasters, of which it is then a mosaic.
    pub(crate) fn folder_cube(
        &self,
        folder: &Path,
        crs: Option<&Crs>,
    ) -> Result<Option<Arc<RasterSource>>, Error> {
        let (folder, grids) = (std::path::absolute(folder)?, SharedGrids::default());
        let Some((listing, mut paths)) = self.list_cubes(&folder) else { return Ok(None) };
        keep_allowed_folders(&mut paths, &self.allowed);
        let read = |path: &PathBuf| {
            let cube = if path.is_dir() {
                Cube::open_folder(path, Some(&self.allowed), &self.cube_options())
            } else {
                self.source(path, &self.allowed)
                    .and_then(|file| Cube::open(&file, &self.cube_options()))
            };
            let name = path.strip_prefix(&folder).unwrap_or(path).display().to_string();
            let file = CubeFile::read(cube, None, (crs, &grids));
            (name, self.watcher.check_finished(path).and(file))
        };
        let mut rasters = self.cube_source(paths.par_iter().map(read).collect(), None)?;
        // A file that was left out, such as one still being written, may have become usable.
        let check = |listing: FolderListing| ChangeCheck(Box::new(move || listing.has_changed()));
        rasters.changes.extend(listing.map(check));
        Ok(Some(Arc::new(rasters)))
    }

    /// The cubes in a folder, unless it has none or has rasters. A Zarr store is not listed.
    fn list_cubes(&self, folder: &Path) -> Option<(Option<FolderListing>, Vec<PathBuf>)> {
        if is_zarr_store(folder) {
            return Some((None, vec![folder.to_owned()]));
        }
        let is_wanted = |path: &Path| is_cube_name(path) || is_raster_name(path);
        let (listing, files) = FolderListing::of(&self.watcher, folder, is_wanted).ok()?;
        let paths: Vec<_> = files.into_iter().map(|(path, _)| path).collect();
        let has_only_cubes =
            !paths.is_empty() && !paths.iter().any(|path| is_raster_name(path) || path == folder);
        has_only_cubes.then_some((Some(listing), paths))
    }
}
