//! Datasets in a zip. They are unpacked into memory, so no member's name reaches the file system.

use std::fmt::Display;
use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;
use std::rc::Rc;

use foldhash::HashMap;
use tilery_config::{Encoding, decode_text, written_size};
use zip::ZipArchive;

use super::geopackage::GeoPackage;
use super::meter::Meter;
use super::sidecars::{Sidecars, extension_of};
use super::sniff::{self, Format, HEAD_BYTES};
use super::{EXTENSIONS, ReadOptions, Table, choose_table, csv, geojson, read_bytes};
use crate::VectorError;
use crate::error::{Result, invalid, listed, quoted};

/// How much of a text is unpacked to see whether it has geometry.
const PROBE_BYTES: u64 = 1 << 18;

pub(super) struct Archive {
    zip: ZipArchive<BufReader<File>>,
    /// The encoding that the user declared, without which UTF-16 is not seen to be text.
    encoding: Option<Encoding>,
    /// Each member's index and path, without folders, hidden files and macOS's additions.
    members: Vec<(usize, String)>,
    /// The bytes unpacked so far, counted once for listing the tables and anew for reading one.
    unpacked: usize,
    meter: Rc<Meter>,
}

struct Dataset {
    name: String,
    index: usize,
    path: String,
    /// The table's name, if the member is a GeoPackage.
    table: Option<String>,
}

impl Archive {
    pub(super) fn open(file: &Path, encoding: Option<Encoding>, meter: &Rc<Meter>) -> Result<Self> {
        let zip = ZipArchive::new(BufReader::new(File::open(file)?)).map_err(damaged)?;
        let is_ignored = |path: &str| {
            let name = file_name(path);
            name.is_empty() || name.starts_with('.') || path.contains("__MACOSX/")
        };
        let path_of = |(index, raw)| {
            // macOS and Linux write UTF-8 without saying so.
            let path = str::from_utf8(raw)
                .map(Into::into)
                .or_else(|_| zip.name_for_index(index).and_then(Result::ok).ok_or(()));
            Some((index, path.ok()?.replace('\\', "/")))
        };
        let paths = zip.file_names_raw().enumerate().filter_map(path_of);
        let members = paths.filter(|(_, path)| !is_ignored(path)).collect();
        Ok(Self { zip, encoding, members, unpacked: 0, meter: Rc::clone(meter) })
    }

    pub(super) fn table_names(mut self) -> Result<Vec<String>> {
        let names: Vec<_> = self.datasets()?.into_iter().map(|dataset| dataset.name).collect();
        Ok(if names.len() > 1 { names } else { Vec::new() })
    }

    pub(super) fn read(mut self, options: &ReadOptions) -> Result<Table> {
        let datasets = self.datasets()?;
        let names: Vec<_> = datasets.iter().map(|dataset| dataset.name.clone()).collect();
        let dataset = &datasets[choose_table(&names, options.table.as_deref())?];
        self.unpacked = 0;
        let located = |error| {
            match error {
                VectorError::Unrecognised => invalid!("{error}"),
                other => other,
            }
            .at(quoted(&dataset.path))
        };
        self.check_size(dataset.index)?;
        // What cannot be read is not worth unpacking.
        if sniff::format(&self.unpack(dataset.index, HEAD_BYTES as u64)?, self.encoding)
            .map_err(located)?
            == Format::Zip
        {
            return Err(located(nested()));
        }
        self.unpacked = 0;
        let mut sidecars = Sidecars::default();
        for extension in Sidecars::extensions(&extension_of(&dataset.path)) {
            let wanted = format!("{}.{extension}", without_extension(&dataset.path));
            let sidecar = self.members.iter().find(|(_, path)| path.eq_ignore_ascii_case(&wanted));
            if let Some(&(index, _)) = sidecar {
                sidecars.set(extension, self.unpack(index, u64::MAX)?);
            }
        }
        let bytes = self.unpack_with_log(dataset.index, &dataset.path)?;
        self.meter.unzipped_to(self.unpacked);
        let table = read_bytes(bytes, &sidecars, dataset.table.as_deref(), options, &self.meter)
            .map_err(located)?;
        Ok(Table { name: (names.len() > 1).then(|| dataset.name.clone()), ..table })
    }

    /// The datasets in the zip: at least one, with distinct names.
    fn datasets(&mut self) -> Result<Vec<Dataset>> {
        let (mut datasets, mut candidates) = (Vec::new(), Vec::new());
        for (index, path) in self.members.clone() {
            let dataset = |table: Option<String>| Dataset {
                name: table.clone().unwrap_or_else(|| without_extension(file_name(&path)).into()),
                index,
                path: path.clone(),
                table,
            };
            match extension_of(&path).as_str() {
                "gpkg" => {
                    let bytes = self.unpack_with_log(index, &path)?;
                    // SQLite takes a copy.
                    let held = 2 * bytes.len();
                    self.meter.hold(bytes.len())?;
                    let names =
                        GeoPackage::from_bytes(bytes).and_then(|package| package.table_names());
                    self.meter.release(held);
                    match names {
                        Ok(names) => datasets.extend(names.into_iter().map(Some).map(dataset)),
                        Err(_) => candidates.push(dataset(None)),
                    }
                }
                // Such files are as often a dataset's documentation.
                "csv" | "json" | "tsv" | "txt"
                    if has_geometry(&self.unpack(index, PROBE_BYTES)?, self.encoding) =>
                {
                    datasets.push(dataset(None));
                }
                "csv" | "json" | "tsv" | "zip" => candidates.push(dataset(None)),
                other if EXTENSIONS.contains(&other) => datasets.push(dataset(None)),
                _ => {}
            }
        }
        // Reading the only candidate tells best what is wrong with it.
        if datasets.is_empty() && candidates.len() == 1 {
            return Ok(candidates);
        }
        if datasets.is_empty() {
            return Err(self.without_datasets());
        }
        make_names_unique(&mut datasets);
        Ok(datasets)
    }

    fn without_datasets(&self) -> VectorError {
        let paths = || self.members.iter().map(|(_, path)| path);
        if paths().any(|path| path == "[Content_Types].xml" || path == "content.xml") {
            sniff::spreadsheet()
        } else if paths().any(|path| extension_of(path) == "kml") {
            sniff::unread("zipped KML (KMZ)")
        } else if paths().any(|path| extension_of(path) == "gdbtable") {
            sniff::unread("an Esri file geodatabase")
        } else {
            let held = if self.members.is_empty() { "nothing".into() } else { listed(paths()) };
            invalid!(
                "the zip holds {held}; expected a .shp with its side files, or a .geojson, .fgb, \
                 .gpkg, .parquet or .csv with geometry"
            )
        }
    }

    /// Checks the size that a member states against the limits.
    fn check_size(&mut self, index: usize) -> Result<()> {
        let size = self.zip.by_index(index).map_err(damaged)?.size();
        check_unpacked(&self.meter, size as usize)
    }

    /// A whole member, with what its write-ahead log has committed. A GeoPackage has such a log if
    /// it was zipped while another program had it open.
    fn unpack_with_log(&mut self, index: usize, path: &str) -> Result<Vec<u8>> {
        let (bytes, log_path) = (self.unpack(index, u64::MAX)?, format!("{path}-wal"));
        let Some(&(log, _)) = self.members.iter().find(|(_, path)| *path == log_path) else {
            return Ok(bytes);
        };
        let (log, folder) = (self.unpack(log, u64::MAX)?, tempfile::tempdir()?);
        let (copy, held) = (folder.path().join("copy"), bytes.len() + log.len());
        std::fs::write(&copy, bytes)?;
        std::fs::write(tilery_archive::wal_path(&copy), log)?;
        tilery_archive::checkpoint(&copy)
            .map_err(|error| invalid!("{} cannot be applied: {error}", quoted(&log_path)))?;
        let size = copy.metadata()?.len() as usize;
        self.meter.release(held);
        self.meter.hold(size)?;
        Ok(std::fs::read(copy)?)
    }

    /// Unpacks up to `max_bytes` of a member. Memory is leased only for a whole member.
    fn unpack(&mut self, index: usize, max_bytes: u64) -> Result<Vec<u8>> {
        let member = self.zip.by_index(index).map_err(damaged)?;
        let length = member.size().min(max_bytes);
        self.unpacked = self.unpacked.saturating_add(length as usize);
        check_unpacked(&self.meter, self.unpacked)?;
        if max_bytes == u64::MAX {
            self.meter.hold(length as usize)?;
        }
        let mut bytes = Vec::new();
        // Asking for one byte more reaches the end, where the checksum is tested.
        member.take(length + 1).read_to_end(&mut bytes).map_err(damaged)?;
        if length < max_bytes && bytes.len() as u64 != length {
            return Err(damaged("a file in it is not of the size that it states"));
        }
        Ok(bytes)
    }
}

fn check_unpacked(meter: &Meter, bytes: usize) -> Result<()> {
    let cause = format_args!("the zip unpacks to {} or more", written_size(bytes));
    meter.limits.max_unzipped().check(bytes, cause)?;
    meter.check_expansion(bytes)
}

pub(super) fn nested() -> VectorError {
    invalid!("found a zip inside a zip; send the inner one")
}

fn damaged(cause: impl Display) -> VectorError {
    invalid!("the zip cannot be unpacked ({cause}); expected a whole zip with no password")
}

fn has_geometry(head: &[u8], encoding: Option<Encoding>) -> bool {
    let text = decode_text(head, encoding).content;
    match sniff::format(head, encoding) {
        Ok(Format::Json) => geojson::has_keywords(&text),
        Ok(Format::Text) => csv::has_geometry(&text),
        _ => false,
    }
}

/// Replaces names that clash by full paths.
fn make_names_unique(datasets: &mut [Dataset]) {
    let mut uses = HashMap::<String, usize>::default();
    for dataset in &*datasets {
        *uses.entry(dataset.name.clone()).or_default() += 1;
    }
    for dataset in datasets.iter_mut().filter(|dataset| uses[&dataset.name] > 1) {
        dataset.name = match &dataset.table {
            Some(table) => format!("{}/{table}", dataset.path),
            None => dataset.path.clone(),
        };
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

fn without_extension(path: &str) -> &str {
    path.rsplit_once('.').map_or(path, |(stem, _)| stem)
}
