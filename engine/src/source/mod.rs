//! Opens the data behind layers, and notices when it changes.

mod archive;
mod dataset;
mod folder_mosaic;
mod open;
mod projected_cache;
mod raster;
mod raster_centre;
mod remote;
mod snapshot;
mod vector;

pub(crate) use self::archive::TileArchive;
pub(crate) use self::dataset::Dataset;
pub(crate) use self::open::{Opener, given_crs, is_repointed};
pub(crate) use self::projected_cache::ProjectedCache;
pub(crate) use self::raster::{RasterSource, Views};
pub use self::remote::RemoteProxy;
pub(crate) use self::remote::{
    Fetcher, Found, Ownership, RemoteFile, Watch, is_remote, is_visible, name_of, side_by_side,
};
pub(crate) use self::vector::VectorSource;
