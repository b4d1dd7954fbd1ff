//! Opens the files behind layers, and detects changes to them.

mod archive;
mod data_folder;
mod database;
mod declared;
mod discovery;
mod folders;
mod format;
mod linked;
mod open;
mod open_folder;
mod options;
mod plain_table;
mod raster;
mod remote;
mod snapshot;
mod vector;

use std::path::Path;
use std::sync::Arc;

use tilery_decode::Source;

pub(crate) use self::archive::{TileArchive, archive_tms};
pub(crate) use self::data_folder::{DEMO, DERIVED, DataFolder};
pub(crate) use self::discovery::{
    is_cube_name, is_data_name, is_raster_name, is_zarr_store, keep_allowed_folders,
};
pub(crate) use self::folders::{FolderListing, describe_contents};
pub(crate) use self::format::{FileFormat, read_signature};

pub(crate) use self::linked::{LinkReader, Version};
pub(crate) use self::open::{FileOpener, UploadedFile, is_repointed, local_path};
pub use self::options::LayerOptions;
pub(crate) use self::raster::parse_datetime;
pub(crate) use self::raster::{
    BandDescription, BandSource, BandType, Candidate, CatalogOptions, Cell, CellFiles, CellLattice,
    CubeSource, CubeVariable, Dataset, DefaultRamp, Found, MAX_OPENED_SCENES, NamedBand,
    PackedRasters, Scene, SceneBand, SceneFile, SceneSearch, check_type, conversion, degrees_under,
    float_for, of_scene, overview_stem, product_encoding, reach, rescaling, too_many, unwrapped,
};
pub use self::raster::{CubeArray, Dimension, DimensionKind, RasterSource};
pub use self::remote::RemoteProxy;
pub(crate) use self::remote::{
    ListedSidecars, NamedBy, Ownership, RemoteContent, RemoteFile, Watch, is_remote,
    map_concurrently, merge_ranges, name_of,
};
pub(crate) use self::vector::{
    Batch, Derivation, FeatureFilter, FeatureTable, ImageScan, LonLat, PendingBuffer, Scan, Schema,
    SchemaColumn, ShownFields, TableDetails, Visitor, number, numbers, rename_apart, texts,
};
pub use self::vector::{FilterMask, VectorSource};

/// One file, opened by the reader of its format.
#[derive(Clone, Debug)]
pub(crate) enum FileSource {
    /// A raster, whose blocks are read on demand.
    Raster(Arc<Dataset>),
    /// The scenes of a catalog or a cube, whose files are opened on demand.
    Scenes(Arc<RasterSource>),
    /// A vector file, read into memory.
    Vector(Arc<VectorSource>),
    /// Features that are read as they are needed.
    Table(Arc<dyn FeatureTable>),
    /// A table with no geometry, read into memory.
    Rows(Arc<VectorSource>),
    /// An archive of pre-rendered tiles.
    Archive(Arc<TileArchive>),
}

/// The files behind a source, whatever their format.
pub trait SourceFiles {
    /// The watch on the source's remote files.
    fn watch(&self) -> &Watch;

    /// Whether any file has changed since it was opened.
    fn has_changed(&self) -> bool;

    /// The path or URL of the source's single file, and its usual extension. `None` for a mosaic.
    fn main_file(&self) -> Option<(&Path, &'static str)>;

    /// The handle of the single file. `None` also for an archive that is read by range requests.
    fn main_source(&self) -> Option<&Arc<Source>>;

    /// Removes an uploaded file, once no request reads it any more.
    fn discard(&self) {
        self.main_source().inspect(|source| source.delete_when_unused());
    }
}
