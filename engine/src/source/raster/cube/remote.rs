//! Opens cubes that are many remote objects: a Zarr store, or the files under a bucket's prefix.

use std::path::Path;
use std::sync::Arc;

use tilery_cubes::{Cube, SharedGrids};
use tilery_decode::DecodeError;
use tilery_geo::Crs;
use tilery_remote::{Allowed, Location};

use super::super::RasterSource;
use super::open::CubeFile;
use crate::Error;
use crate::source::FileOpener;
use crate::source::discovery::{is_cube_name, is_raster_name};
use crate::source::remote::{
    Ownership, PrefixListing, RemoteFile, StoresBelow, Watch, map_concurrently,
};

impl FileOpener {
    /// Opens the Zarr store at a location that the operator named, or that `--allow` allows.
    pub(in crate::source) fn remote_store(
        &self,
        root: &Location,
        crs: Option<&Crs>,
    ) -> Result<Arc<RasterSource>, Error> {
        let cube = self.store_at(root, &self.remote.allowed.and(root));
        let file = CubeFile::read(cube, None, (crs, &SharedGrids::default()));
        self.cube_source(vec![(String::new(), file)], None).map(Arc::new)
    }

    fn store_at(&self, root: &Location, allowed: &Allowed) -> Result<Cube, DecodeError> {
        Cube::open_store(self.remote.zarr_store(root, allowed), &self.cube_options())
    }

    /// Opens the cubes under a prefix as one. `None` if it holds no cube, or holds rasters, of which it
    /// is then a mosaic.
    pub(in crate::source) fn prefix_cube(
        &self,
        prefix: &Location,
        listing: &Arc<PrefixListing>,
        crs: Option<&Crs>,
    ) -> Result<Option<RasterSource>, Error> {
        let stores = StoresBelow::new(&listing.files);
        let keys =
            listing.files.iter().map(|file| file.key.as_str()).filter(|key| !stores.hold(key));
        let files = keys.clone().filter(|key| is_cube_name(Path::new(key))).map(|key| (key, false));
        let members: Vec<_> = files.chain(stores.roots().map(|key| (key, true))).collect();
        if members.is_empty() || keys.map(Path::new).any(is_raster_name) {
            return Ok(None);
        }
        let (allowed, grids) = (&self.remote.allowed, SharedGrids::default());
        let read = |&(key, is_store): &(&str, bool)| {
            let location = prefix.child(key);
            let cube = if is_store {
                self.store_at(&location, allowed)
            } else {
                let head = self.remote.head(location, allowed)?;
                let ownership = Ownership::External(self.remote.max_download);
                Cube::open(&RemoteFile::source_of(&head, ownership), &self.cube_options())
            };
            CubeFile::read(cube, None, (crs, &grids))
        };
        let files = map_concurrently(&members, |member| (member.0.to_owned(), read(member)));
        let watch = Watch::of_listing(Arc::clone(listing));
        Ok(Some(RasterSource { watch, ..self.cube_source(files, None)? }))
    }
}
