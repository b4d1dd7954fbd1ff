//! Which local files may be read on behalf of clients.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The local paths that the operator allows. Every path in it has its links and `..` resolved.
#[derive(Clone, Debug)]
pub struct AllowedPaths {
    /// Files, and folders with everything below them.
    roots: Arc<[PathBuf]>,
    /// A served folder, with everything below it.
    found_in: Option<PathBuf>,
    /// The folders of named files, without their subfolders, for sidecar files.
    named_in: Vec<PathBuf>,
}

impl AllowedPaths {
    /// Allows these resolved paths and everything below them.
    pub fn new(roots: Vec<PathBuf>) -> Self {
        Self { roots: roots.into(), found_in: None, named_in: Vec::new() }
    }

    /// Also allows a folder or a file that the operator named, wherever its links lead now.
    pub fn and_named(&self, path: &Path) -> io::Result<Self> {
        let real = path.canonicalize()?;
        if real.is_dir() {
            return Ok(Self { found_in: Some(real), ..self.clone() });
        }
        let folders = [std::path::absolute(path)?, real];
        let named_in = folders.iter().filter_map(|file| file.parent()?.canonicalize().ok());
        Ok(Self {
            named_in: self.named_in.iter().cloned().chain(named_in).collect(),
            ..self.clone()
        })
    }

    /// Also allows a file, or a folder with everything below it, as `--allow` does.
    pub fn and_root(&self, path: &Path) -> io::Result<Self> {
        let roots = self.roots.iter().cloned().chain([path.canonicalize()?]);
        Ok(Self { roots: roots.collect(), ..self.clone() })
    }

    /// Also allows the subfolders beside a named file, where a catalog or a VRT keeps its rasters.
    pub fn and_subfolders(&self) -> Self {
        Self { roots: self.roots.iter().chain(&self.named_in).cloned().collect(), ..self.clone() }
    }

    /// Whether a resolved path is allowed.
    pub fn has(&self, real: &Path) -> bool {
        self.roots.iter().chain(&self.found_in).any(|root| real.starts_with(root))
            || self.named_in.iter().any(|folder| real.parent() == Some(folder))
    }
}
