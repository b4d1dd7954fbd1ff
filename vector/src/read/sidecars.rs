//! The files that lie beside a Shapefile or a CSV.

use std::fs;
use std::path::{Path, PathBuf};

use tilery_config::decode_text;

use super::draft::FileCrs;
use super::meter::Meter;
use crate::error::Result;

#[derive(Default)]
pub(super) struct Sidecars {
    pub dbf: Option<Vec<u8>>,
    pub shx: Option<Vec<u8>>,
    pub prj: Option<Vec<u8>>,
    pub cpg: Option<Vec<u8>>,
}

impl Sidecars {
    /// The extensions of the side files that go with a file of this extension.
    pub(super) fn extensions(extension: &str) -> &'static [&'static str] {
        match extension {
            "shp" => &["dbf", "shx", "prj", "cpg"],
            "csv" | "tsv" | "txt" => &["prj"],
            _ => &[],
        }
    }

    pub(super) fn beside(path: &Path, meter: &Meter) -> Result<Self> {
        let mut sides = Self::default();
        for side in companion_files(path) {
            meter.hold_beside(side.metadata()?.len() as usize)?;
            sides.set(&extension_of(&side), fs::read(&side)?);
        }
        Ok(sides)
    }

    pub(super) fn set(&mut self, extension: &str, bytes: Vec<u8>) {
        match extension {
            "dbf" => self.dbf = Some(bytes),
            "shx" => self.shx = Some(bytes),
            "prj" => self.prj = Some(bytes),
            "cpg" => self.cpg = Some(bytes),
            _ => {}
        }
    }

    /// What the .prj says, if there is one with anything in it.
    pub(super) fn crs(&self) -> Option<FileCrs> {
        let text = decode_text(self.prj.as_ref()?, None).content;
        (!text.trim().is_empty()).then(|| FileCrs::parse(&text))
    }
}

/// The extensions of the side files that a file in place may have.
pub fn companion_extensions(path: &Path) -> &'static [&'static str] {
    Sidecars::extensions(&extension_of(path))
}

/// The existing side files that a file in place is read with, in any letter case.
pub fn companion_files(path: &Path) -> Vec<PathBuf> {
    let find = |extension: &&str| {
        // Trying the usual spellings first spares listing a large folder.
        let usual = [(*extension).to_owned(), extension.to_uppercase()];
        let mut usual = usual.iter().map(|extension| path.with_extension(extension));
        usual.find(|side| side.is_file()).or_else(|| in_any_case(&path.with_extension(extension)))
    };
    companion_extensions(path).iter().filter_map(find).collect()
}

fn in_any_case(path: &Path) -> Option<PathBuf> {
    let wanted = path.file_name()?;
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
    let entries = fs::read_dir(folder.unwrap_or(Path::new("."))).ok()?;
    let names = entries.flatten().map(|entry| entry.file_name());
    let matches = names.filter(|name| name.eq_ignore_ascii_case(wanted));
    matches.map(|name| path.with_file_name(name)).filter(|side| side.is_file()).min()
}

/// In lower case, and empty if there is none.
pub(super) fn extension_of(path: impl AsRef<Path>) -> String {
    path.as_ref().extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}
