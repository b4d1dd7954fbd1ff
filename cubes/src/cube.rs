//! A multidimensional file, and the registry of its formats.

use std::path::Path;
use std::sync::Arc;

use tilery_config::{AllowedPaths, Limits};
use tilery_decode::{DecodeError, Source};

use crate::{Attributes, ChunkCache, Store, Variable};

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
}

impl CubeFormat {
    /// Every format that is one file with a signature.
    pub const ALL: &[Self] = &[];
    /// How many of a file's first bytes [`Self::detect`] needs.
    pub const SIGNATURE_BYTES: usize = 1024;

    /// The format of a file that starts with `head`. Zarr has no signature: see [`Cube::is_zarr_zip`].
    pub fn detect(head: &[u8]) -> Option<&'static Self> {
        Self::ALL.iter().find(|format| (format.has_signature)(head))
    }

    /// The format that a path's extension suggests, Zarr included.
    pub fn of_name(path: &Path) -> Option<&'static Self> {
        let extension = path.extension()?;
        Self::ALL.iter().find(|format| {
            format.extensions.iter().any(|known| extension.eq_ignore_ascii_case(known))
        })
    }
}

impl Cube {
    /// Detects the format of a local or remote file, which may be a zipped Zarr store, and opens it.
    pub fn open(source: &Arc<Source>, options: &CubeOptions) -> Result<Self, DecodeError> {
        let mut head = vec![0; CubeFormat::SIGNATURE_BYTES.min(source.size() as usize)];
        source.read_at(0, &mut head)?;
        let format = CubeFormat::detect(&head).ok_or_else(unfinished)?;
        (format.open)(source, options)
    }

    /// Opens the Zarr store in a folder. With `allowed`, links in it must stay within those paths.
    pub fn open_folder(
        _folder: &Path,
        _allowed: Option<&AllowedPaths>,
        _options: &CubeOptions,
    ) -> Result<Self, DecodeError> {
        Err(unfinished())
    }

    /// Opens a Zarr store.
    pub fn open_store(_store: Arc<dyn Store>, _options: &CubeOptions) -> Result<Self, DecodeError> {
        Err(unfinished())
    }

    /// Whether a folder is the root, a group or an array of a Zarr store.
    pub fn is_zarr_folder(folder: &Path) -> bool {
        ["zarr.json", ".zgroup", ".zmetadata", ".zarray"].iter().any(|key| folder.join(key).is_file())
    }

    /// Whether a file is a zip that holds a Zarr store.
    pub fn is_zarr_zip(_source: &Arc<Source>) -> bool {
        false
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
        self.sources.iter().for_each(|source| source.identify(&mut hasher));
        hasher.finalize()
    }

    /// Whether any file that was read has since changed.
    pub fn has_changed(&self) -> bool {
        self.sources.iter().any(|source| source.has_changed())
    }
}

fn unfinished() -> DecodeError {
    DecodeError::Unsupported("this format of cube".into())
}
