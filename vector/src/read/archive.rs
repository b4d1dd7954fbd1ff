//! Datasets in a zip. They are unpacked into memory, so no member's name reaches the file system.

use std::fmt::Display;
use std::io::{Read, Seek};

use foldhash::HashMap;
use tilery_config::{Encoding, decode_text};
use zip::ZipArchive;

use super::gzip::{self, inner_name};
use super::kmz::Documents;

use super::sidecars::{Sidecars, extension_of};
use super::sniff::{self, Format, HEAD_BYTES};
use super::{EXTENSIONS, Reading, Table, choose_table, csv, geojson, kml, nested, topojson};
use crate::VectorError;
use crate::error::{Result, invalid, listed, quoted};

/// How much of a text is unpacked to see whether it has geometry.
const PROBE_BYTES: u64 = 1 << 18;

pub(super) struct Archive<'a, R> {
    zip: ZipArchive<R>,
    /// How the members are read.
    reading: Reading<'a>,
    documents: Documents,
    /// Each member's index and path, without folders, hidden files and macOS's additions.
    members: Vec<(usize, String)>,
    /// The bytes unpacked so far, counted once for listing the tables and anew for reading one.
    unpacked: usize,
}

struct Dataset {
    name: String,
    index: usize,
    path: String,
    /// The table's name, if the member is a GeoPackage or a topology.
    table: Option<String>,
    /// Whether it is read only when it is asked for. KML, GPX, TopoJSON and gzipped members beside
    /// other data are mostly copies of it, and a table with both coordinates in one column mostly
    /// describes it.
    is_extra: bool,
}

impl Dataset {
    fn new(index: usize, path: &str, table: Option<String>) -> Self {
        let stem = || without_extension(inner_name(file_name(path))).into();
        let is_extra = match &*extension_of(path) {
            "json" => table.is_some(),
            other => matches!(other, "gpx" | "gz" | "kml" | "kmz" | "topojson"),
        };
        Self { name: table.clone().unwrap_or_else(stem), index, path: path.into(), table, is_extra }
    }
}

/// The wanted dataset, and the table to read in it. `walk/tracks` names a table of the dataset
/// `walk`, and so does `tracks` if that is the only KML or GPX.
fn choose_dataset<'a>(
    datasets: &'a [Dataset],
    wanted: Option<&'a str>,
) -> Result<(&'a Dataset, Option<&'a str>)> {
    let names: Vec<_> = datasets.iter().map(|dataset| dataset.name.clone()).collect();
    let mains = datasets.iter().filter(|dataset| !dataset.is_extra).count();
    let inner_table = |dataset: &'a Dataset| {
        let extension = extension_of(inner_name(&dataset.path));
        let wanted = wanted.filter(|_| matches!(&*extension, "gpx" | "kml" | "kmz"))?;
        let table = wanted.strip_prefix(&dataset.name).and_then(|rest| rest.strip_prefix('/'));
        Some((dataset, Some(table.or((names.len() == 1).then_some(wanted))?)))
    };
    choose_table(&names[..if wanted.is_some() { names.len() } else { mains }], wanted)
        .map(|index| (&datasets[index], datasets[index].table.as_deref()))
        .or_else(|error| datasets.iter().find_map(inner_table).ok_or(error))
}

impl<'a, R: Read + Seek> Archive<'a, R> {
    pub(super) fn open(file: R, reading: Reading<'a>) -> Result<Self> {
        let zip = ZipArchive::new(file).map_err(damaged)?;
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
        Ok(Self {
            zip,
            reading: reading.inside()?,
            documents: Documents::default(),
            members,
            unpacked: 0,
        })
    }

    pub(super) fn table_names(mut self) -> Result<Vec<String>> {
        let mains = self.datasets()?.into_iter().filter(|dataset| !dataset.is_extra);
        let names: Vec<_> = mains.map(|dataset| dataset.name).collect();
        Ok(if names.len() > 1 { names } else { Vec::new() })
    }

    pub(super) fn read(mut self, wanted: Option<&str>) -> Result<Table> {
        let datasets = self.datasets()?;
        let (dataset, inner_table) = choose_dataset(&datasets, wanted)?;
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
        let head = self.unpack(dataset.index, HEAD_BYTES as u64)?;
        let format = sniff::format(&head, self.reading.encoding).map_err(located)?;
        if format == Format::Zip && extension_of(&dataset.path) != "kmz" {
            return Err(located(nested()));
        }
        self.unpacked = 0;
        let (mut sidecars, path) = (Sidecars::default(), inner_name(&dataset.path));
        for extension in Sidecars::extensions(&extension_of(path)) {
            let wanted = format!("{}.{extension}", without_extension(path));
            let is_wanted = |path: &str| inner_name(path).eq_ignore_ascii_case(&wanted);
            if let Some(&(index, _)) = self.members.iter().find(|(_, path)| is_wanted(path)) {
                sidecars.set(extension, self.unpack(index, u64::MAX)?, self.reading.meter)?;
            }
        }
        let linked = self.documents.linked_from(&dataset.path);
        for index in linked.members {
            sidecars.documents.push(self.unpack(index, u64::MAX)?);
        }
        sidecars.followed = linked.followed;
        let bytes = self.unpack_with_log(dataset.index, &dataset.path)?;
        if !format.is_container() {
            self.reading.meter.unzipped_to(self.unpacked);
        }
        let mut table = self.reading.read(bytes, &sidecars, inner_table).map_err(located)?;
        if !linked.left_out.is_empty() {
            let (main, others) = (quoted(&dataset.path), listed(&linked.left_out));
            table.notes.push(format!("left out {others}, which {main} does not link to"));
        }
        let extras: Vec<_> = datasets.iter().filter(|dataset| dataset.is_extra).collect();
        if wanted.is_none() && !extras.is_empty() {
            let names = listed(extras.iter().map(|dataset| &dataset.name));
            table.notes.push(format!("the zip also holds {names}, which ?table= can pick"));
        }
        let choices = if dataset.is_extra { datasets.len() } else { datasets.len() - extras.len() };
        table.name = match (choices, &dataset.table) {
            (1, Some(_)) => None,
            (1, None) => table.name,
            _ => wanted
                .filter(|_| dataset.table.is_none() && inner_table.is_some())
                .map(Into::into)
                .or_else(|| Some(dataset.name.clone())),
        };
        Ok(table)
    }

    /// The datasets in the zip: at least one, with distinct names, and the extra ones last.
    fn datasets(&mut self) -> Result<Vec<Dataset>> {
        let (mut datasets, mut candidates, mut documents) = (Vec::new(), Vec::new(), Vec::new());
        for (index, path) in self.members.clone() {
            let dataset = |table| Dataset::new(index, &path, table);
            let extension = extension_of(inner_name(&path));
            let is_packed = inner_name(&path) != path;
            let mut probe = Vec::new();
            if matches!(&*extension, "csv" | "json" | "tsv" | "txt") {
                probe = self.unpack(index, PROBE_BYTES)?;
                if is_packed && probe.starts_with(&gzip::SIGNATURE) {
                    probe = gzip::start(&probe, PROBE_BYTES);
                    self.unpacked = self.unpacked.saturating_add(probe.len());
                }
            }
            let text = decode_text(&probe, self.reading.encoding).content;
            let is_topology = topojson::has_keywords(&text);
            match &*extension {
                "gpkg" | "topojson" | "json" if extension != "json" || is_topology => {
                    let lease = self.reading.meter.leased();
                    let bytes = self.unpack_with_log(index, &path)?;
                    let names = self.reading.table_names(bytes);
                    self.reading.meter.release_to(lease);
                    match names.unwrap_or_default() {
                        names if !names.is_empty() => {
                            datasets.extend(names.into_iter().map(Some).map(dataset));
                        }
                        _ if has_geometry(&probe, self.reading.encoding) => {
                            datasets.push(dataset(None));
                        }
                        _ => candidates.push(dataset(None)),
                    }
                }
                "kml" if !is_packed => documents.push((index, path.clone())),
                // Such files are as often a dataset's documentation.
                "csv" | "json" | "tsv" | "txt" if has_geometry(&probe, self.reading.encoding) => {
                    let mut dataset = dataset(None);
                    let is_table = sniff::format(&probe, self.reading.encoding) == Ok(Format::Text);
                    dataset.is_extra |= is_table && csv::has_combined_column(&text);
                    datasets.push(dataset);
                }
                "csv" | "json" | "tsv" | "zip" => candidates.push(dataset(None)),
                other if EXTENSIONS.contains(&other) => datasets.push(dataset(None)),
                _ => {}
            }
        }
        let may_link = documents.len() > 1;
        for (index, path) in documents {
            let links = if may_link { self.links(index)? } else { Vec::new() };
            self.documents.add(index, path, links);
        }
        let mains = self.documents.mains();
        datasets.extend(mains.iter().map(|(index, path)| Dataset::new(*index, path, None)));
        // Reading the only candidate tells best what is wrong with it.
        if datasets.is_empty() && candidates.len() == 1 {
            return Ok(candidates);
        }
        if datasets.is_empty() {
            return Err(self.without_datasets());
        }
        datasets.sort_by_key(|dataset| dataset.is_extra);
        if datasets[0].is_extra {
            datasets.iter_mut().for_each(|dataset| dataset.is_extra = false);
        }
        make_names_unique(&mut datasets);
        Ok(datasets)
    }

    /// The addresses of the network links in a KML member.
    fn links(&mut self, index: usize) -> Result<Vec<String>> {
        let (bytes, meter) = (self.unpack(index, u64::MAX)?, self.reading.meter);
        let text = decode_text(&bytes, self.reading.xml_encoding(&bytes)).content;
        let links = kml::links(&text, meter.root_depth());
        meter.hold(links.iter().map(|link| size_of::<String>() + link.len()).sum())?;
        meter.release(bytes.len());
        Ok(links)
    }

    fn without_datasets(&self) -> VectorError {
        let paths = || self.members.iter().map(|(_, path)| path);
        if paths().any(|path| path == "[Content_Types].xml" || path == "content.xml") {
            sniff::spreadsheet()
        } else if paths().any(|path| extension_of(path) == "gdbtable") {
            sniff::unread("an Esri file geodatabase")
        } else {
            let held = if self.members.is_empty() { "nothing".into() } else { listed(paths()) };
            invalid!(
                "the zip holds {held}; expected a .shp with its side files, or a .geojson, .fgb, \
                 .gpkg, .parquet, .topojson, .kml, .gpx or .csv with geometry"
            )
        }
    }

    /// Checks the size that a member states against the limits.
    fn check_size(&mut self, index: usize) -> Result<()> {
        let size = self.zip.by_index(index).map_err(damaged)?.size();
        self.reading.meter.check_unpacked("the zip", size as usize)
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
        self.reading.meter.release(held);
        self.reading.meter.hold(size)?;
        Ok(std::fs::read(copy)?)
    }

    /// Unpacks up to `max_bytes` of a member. Memory is leased only for a whole member.
    fn unpack(&mut self, index: usize, max_bytes: u64) -> Result<Vec<u8>> {
        let member = self.zip.by_index(index).map_err(damaged)?;
        let length = member.size().min(max_bytes);
        self.unpacked = self.unpacked.saturating_add(length as usize);
        self.reading.meter.check_unpacked("the zip", self.unpacked)?;
        if max_bytes == u64::MAX {
            self.reading.meter.hold(length as usize)?;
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

/// Replaces names that clash, and those of extra datasets, by full paths.
fn make_names_unique(datasets: &mut [Dataset]) {
    let mut uses = HashMap::<String, usize>::default();
    for dataset in datasets.iter().filter(|dataset| !dataset.is_extra) {
        *uses.entry(dataset.name.clone()).or_default() += 1;
    }
    for dataset in datasets.iter_mut().filter(|dataset| dataset.is_extra || uses[&dataset.name] > 1)
    {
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
