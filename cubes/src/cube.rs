//! A multidimensional file, and the registry of its formats.

use std::path::Path;
use std::sync::Arc;

use tilery_config::{AllowedPaths, Excess, Limits, written_size};
use tilery_decode::{DecodeError, Source, describe_signature};

use crate::zarr::{self, FolderStore, ZipStore};
use crate::{Attributes, ChunkCache, Store, Variable, grib, hdf5, netcdf3};

/// The most bytes of a cube's names, attributes and other metadata.
pub(crate) const MAX_METADATA_BYTES: u64 = 32 << 20;
/// The most variables and groups of a cube.
const MAX_VARIABLES: usize = 50_000;

/// How to open a cube.
#[derive(Clone, Debug)]
pub struct CubeOptions {
    /// The limits that the file must keep to.
    pub limits: Limits,
    /// Where decoded chunks are kept.
    pub cache: Arc<ChunkCache>,
}

/// A format of multidimensional files.
#[derive(Debug)]
pub struct CubeFormat {
    /// The name of GDAL's driver for the format.
    pub driver: &'static str,
    /// File extensions in lower case, the usual one first.
    pub extensions: &'static [&'static str],
    /// Whether a file that starts with these bytes has this format.
    pub(crate) has_signature: fn(&[u8]) -> bool,
    /// Parses a file's metadata, without reading any chunk.
    pub(crate) open: fn(&Arc<Source>, &CubeOptions) -> Result<Cube, DecodeError>,
}

/// A group of variables.
#[derive(Clone, Debug, Default)]
pub struct Group {
    /// The path, such as `science/grids`. The root's is empty.
    pub path: String,
    /// The group's attributes.
    pub attributes: Attributes,
}

/// An opened file or store. Opening reads no chunks.
#[derive(Debug)]
pub struct Cube {
    /// The format.
    pub format: &'static CubeFormat,
    /// Every group, the root first.
    pub groups: Vec<Group>,
    /// The variables of all groups, in the file's order.
    pub variables: Vec<Arc<Variable>>,
    /// The file, or a store's metadata documents. The cube has changed when one of them has.
    pub sources: Vec<Arc<Source>>,
    /// The objects of a Zarr store.
    pub store: Option<Arc<dyn Store>>,
}

/// Counts the metadata that has been read of one cube.
#[derive(Debug, Default)]
pub(crate) struct MetadataBudget {
    bytes: u64,
    variables: usize,
}

impl CubeFormat {
    /// Every format that is one file with a signature.
    pub const ALL: &[Self] = &[hdf5::FORMAT, netcdf3::FORMAT, grib::FORMAT];
    /// How many of a file's first bytes [`Self::detect`] needs.
    pub const SIGNATURE_BYTES: usize = 1024;

    /// The format of a file that starts with `head`. Zarr has no signature: see [`Cube::is_zarr_zip`].
    pub fn detect(head: &[u8]) -> Option<&'static Self> {
        Self::ALL.iter().find(|format| (format.has_signature)(head))
    }

    /// The format that a path's extension suggests, Zarr included.
    pub fn of_name(path: &Path) -> Option<&'static Self> {
        let extension = path.extension()?;
        Self::ALL.iter().chain([&zarr::FORMAT]).find(|format| {
            format.extensions.iter().any(|known| extension.eq_ignore_ascii_case(known))
        })
    }
}

impl Cube {
    /// The names of the documents that make a folder part of a Zarr store.
    pub const ZARR_MARKERS: [&str; 4] = zarr::MARKERS;

    /// Detects the format of a local or remote file, which may be a zipped Zarr store, and opens it.
    pub fn open(source: &Arc<Source>, options: &CubeOptions) -> Result<Self, DecodeError> {
        let mut head = vec![0; CubeFormat::SIGNATURE_BYTES.min(source.size() as usize)];
        source.read_at(0, &mut head)?;
        let zipped = || Some(&zarr::FORMAT).filter(|format| (format.has_signature)(&head));
        let format = CubeFormat::detect(&head).or_else(zipped).ok_or_else(|| {
            DecodeError::Unsupported(match head[..] {
                [0x0e, 0x03, 0x13, 0x01, ..] => {
                    "HDF4; convert the file to NetCDF-4 or GeoTIFF".into()
                }
                _ => format!(
                    "the file is no NetCDF, GRIB or zipped Zarr: {}",
                    describe_signature(&head)
                ),
            })
        })?;
        (format.open)(source, options)
    }

    /// Opens the Zarr store in a folder. With `allowed`, links in it must stay within those paths.
    pub fn open_folder(
        folder: &Path,
        allowed: Option<&AllowedPaths>,
        options: &CubeOptions,
    ) -> Result<Self, DecodeError> {
        Self::open_store(Arc::new(FolderStore::new(folder, allowed)?), options)
    }

    /// Opens a Zarr store.
    pub fn open_store(store: Arc<dyn Store>, options: &CubeOptions) -> Result<Self, DecodeError> {
        zarr::open(store, None, options)
    }

    /// Whether a folder is the root, a group or an array of a Zarr store.
    pub fn is_zarr_folder(folder: &Path) -> bool {
        let has_marker = |folder: &Path| zarr::MARKERS.iter().any(|key| folder.join(key).is_file());
        // Some writers leave the root group out, and then only the name tells a store from a folder of them.
        let has_nodes = || {
            folder.read_dir().into_iter().flatten().flatten().any(|entry| has_marker(&entry.path()))
        };
        has_marker(folder) || (zarr::has_name(folder) && has_nodes())
    }

    /// Whether a file of this name makes its folder part of a Zarr store.
    pub fn is_zarr_marker(name: &std::ffi::OsStr) -> bool {
        zarr::MARKERS.iter().any(|key| name == *key)
    }

    /// Whether a file is a zip that holds a Zarr store.
    pub fn is_zarr_zip(source: &Arc<Source>) -> bool {
        ZipStore::is_in(source)
    }

    /// The variable at a path, such as `science/grids/temp`.
    pub fn variable(&self, path: &str) -> Option<&Arc<Variable>> {
        self.variables.iter().find(|variable| variable.path == path)
    }

    /// The group at a path.
    pub fn group(&self, path: &str) -> Option<&Group> {
        self.groups.iter().find(|group| group.path == path)
    }

    /// A hash that tells this cube from others, and from its earlier versions.
    pub fn identity(&self) -> blake3::Hash {
        let mut hasher = blake3::Hasher::new();
        for source in &self.sources {
            source.identify(&mut hasher);
            source.remote().inspect(|remote| remote.identify(&mut hasher));
        }
        self.store.iter().for_each(|store| store.identify(&mut hasher));
        hasher.finalize()
    }

    /// Whether any file that was read has since changed.
    pub fn has_changed(&self) -> bool {
        self.sources.iter().any(|source| source.has_changed())
            || self.store.as_ref().is_some_and(|store| store.has_changed())
    }
}

impl MetadataBudget {
    pub(crate) fn spend(&mut self, bytes: u64) -> Result<(), DecodeError> {
        self.bytes = self.bytes.saturating_add(bytes);
        if self.bytes > MAX_METADATA_BYTES {
            let limit = written_size(MAX_METADATA_BYTES as usize);
            return Err(Excess(format!("its metadata has over {limit}, which is the limit")).into());
        }
        Ok(())
    }

    pub(crate) fn add_variable(&mut self) -> Result<(), DecodeError> {
        self.variables += 1;
        if self.variables > MAX_VARIABLES {
            let cause =
                format!("it has over {MAX_VARIABLES} variables and groups, which is the limit");
            return Err(Excess(cause).into());
        }
        Ok(())
    }

    /// Counts a variable or a group, and returns its path.
    pub(crate) fn add_path(&mut self, group: &str, name: &str) -> Result<String, DecodeError> {
        self.add_variable()?;
        self.spend((group.len() + name.len()) as u64)?;
        Ok(if group.is_empty() { name.into() } else { format!("{group}/{name}") })
    }
}
