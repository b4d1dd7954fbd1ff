//! An output file that appears complete or not at all.

use std::fs::{File, Permissions};
use std::io::{self, BufWriter};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tempfile::{NamedTempFile, TempDir};

use crate::Error;
use crate::layer::Layer;

/// A temporary file that [`Self::keep`] renames to `path`. Dropping it instead removes it.
pub(crate) struct AtomicFile<'a> {
    path: &'a Path,
    file: NamedTempFile,
}

impl<'a> AtomicFile<'a> {
    pub(crate) fn new(path: &'a Path, sources: &[&Layer]) -> Result<Self, Error> {
        if path
            .canonicalize()
            .is_ok_and(|out| sources.iter().any(|source| is_read_by(source, &out)))
        {
            return Err(Error::parameter("out", "it is the source; name another file"));
        }
        let file = tempfile::Builder::new()
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(path.parent().unwrap_or(path));
        Ok(Self { path, file: file.map_err(|error| unwritable(path, &error))? })
    }

    /// A temporary folder beside the file, where there is likelier to be room than in `/tmp`.
    pub(crate) fn scratch_folder(&self) -> Result<TempDir, Error> {
        tempfile::tempdir_in(self.path.parent().unwrap_or(self.path))
            .map_err(|error| unwritable(self.path, &error))
    }

    pub(crate) fn writer(&self) -> BufWriter<&File> {
        BufWriter::with_capacity(1 << 20, self.file.as_file())
    }

    pub(crate) fn keep(self) -> Result<(), Error> {
        self.file.persist(self.path).map(drop).map_err(|error| unwritable(self.path, &error.error))
    }
}

/// Whether a canonical path is a layer's file, a file of its mosaic, or one of its members'.
fn is_read_by(layer: &Layer, path: &Path) -> bool {
    let paths = layer.source.rasters().map(|rasters| rasters.paths()).unwrap_or_default();
    let mut files = paths.iter().map(|path| &**path).chain(layer.source_path().ok());
    files.any(|file| file.canonicalize().is_ok_and(|file| file == path))
        || layer.source.members().iter().any(|member| is_read_by(member, path))
}

fn unwritable(path: &Path, error: &io::Error) -> Error {
    let cause = match error.kind() {
        io::ErrorKind::NotFound => "its folder does not exist".into(),
        kind => kind.to_string(),
    };
    Error::Unusable(format!("{} cannot be written: {cause}", path.display()))
}
