//! The sidecar files of a Shapefile or a CSV.

use std::fs;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use foldhash::HashSet;
use tilery_config::decode_text;

use super::builder::FileCrs;
use super::gzip;
use super::meter::Meter;
use crate::error::Result;

#[derive(Default)]
pub(super) struct Sidecars {
    pub dbf: Option<Bytes>,
    pub shx: Option<Vec<u8>>,
    pub prj: Option<Vec<u8>>,
    pub cpg: Option<Vec<u8>>,
    /// The documents that a KML links to inside its zip.
    pub documents: Vec<Vec<u8>>,
    /// The addresses of those links.
    pub followed: HashSet<String>,
}

impl Sidecars {
    /// The extensions of the sidecar files that go with a file of this extension.
    pub(super) fn extensions(extension: &str) -> &'static [&'static str] {
        match extension {
            "shp" => &["dbf", "shx", "prj", "cpg"],
            "csv" | "tsv" | "txt" => &["prj"],
            _ => &[],
        }
    }

    pub(super) fn beside(path: &Path, meter: &Meter) -> Result<Self> {
        let mut sidecars = Self::default();
        for sidecar in companion_files(path) {
            if let Some(streaming) =
                meter.streaming.as_ref().filter(|_| extension_of(&sidecar) == "dbf")
            {
                let bytes = streaming.map(&sidecar)?;
                if !bytes.starts_with(&gzip::SIGNATURE) {
                    meter.count_beside(bytes.len());
                    sidecars.dbf = Some(bytes);
                    continue;
                }
            }
            meter.hold_beside(sidecar.metadata()?.len() as usize)?;
            sidecars.set(&extension_of(without_gz(&sidecar)), fs::read(&sidecar)?, meter)?;
        }
        Ok(sidecars)
    }

    pub(super) fn set(&mut self, extension: &str, mut bytes: Vec<u8>, meter: &Meter) -> Result<()> {
        if bytes.starts_with(&gzip::SIGNATURE) {
            bytes = gzip::unpack(bytes, meter)?;
        }
        match extension {
            "dbf" => self.dbf = Some(bytes.into()),
            "shx" => self.shx = Some(bytes),
            "prj" => self.prj = Some(bytes),
            "cpg" => self.cpg = Some(bytes),
            _ => {}
        }
        Ok(())
    }

    /// The CRS in the .prj; `None` if that is absent or blank.
    pub(super) fn crs(&self) -> Option<FileCrs> {
        let text = decode_text(self.prj.as_ref()?, None).content;
        (!text.trim().is_empty()).then(|| FileCrs::parse(&text))
    }
}

/// The extensions of the sidecar files that a file in place may have.
pub fn companion_extensions(path: &Path) -> &'static [&'static str] {
    Sidecars::extensions(&extension_of(path))
}

/// The existing sidecar files that a file in place is read with, in any letter case.
///
/// The sidecar files of a gzipped file may be gzipped too.
pub fn companion_files(path: &Path) -> Vec<PathBuf> {
    let (is_packed, path) = (extension_of(path) == "gz", &without_gz(path));
    let find = |extension: &str| {
        // Trying the usual spellings first spares listing a large folder.
        let usual = [extension.to_owned(), extension.to_uppercase()];
        let mut usual = usual.iter().map(|extension| path.with_extension(extension));
        usual
            .find(|sidecar| sidecar.is_file())
            .or_else(|| in_any_case(&path.with_extension(extension)))
    };
    let packed = |extension| is_packed.then(|| find(&format!("{extension}.gz"))).flatten();
    companion_extensions(path)
        .iter()
        .filter_map(|&extension| find(extension).or_else(|| packed(extension)))
        .collect()
}

/// A path without a last `.gz`, so that `roads.csv.gz` has the stem and the extension of `roads.csv`.
pub fn without_gz(path: &Path) -> PathBuf {
    if extension_of(path) == "gz" { path.with_extension("") } else { path.to_owned() }
}

fn in_any_case(path: &Path) -> Option<PathBuf> {
    let wanted = path.file_name()?;
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
    let entries = fs::read_dir(folder.unwrap_or(Path::new("."))).ok()?;
    let names = entries.flatten().map(|entry| entry.file_name());
    let matches = names.filter(|name| name.eq_ignore_ascii_case(wanted));
    matches.map(|name| path.with_file_name(name)).filter(|sidecar| sidecar.is_file()).min()
}

/// A path's extension in lower case, or an empty string.
pub(super) fn extension_of(path: impl AsRef<Path>) -> String {
    path.as_ref().extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}
