//! Finds the rasters in a zip or a gzip file.

use std::collections::HashMap;
use std::fmt::Display;
use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;
use std::sync::Arc;

use flate2::read::MultiGzDecoder;
use tilery_config::Limits;
use tilery_decode::{RasterFormat, Source};
use tilery_vector::{ReadOptions, Table, VectorFormat};
use zip::ZipArchive;

use crate::Error;
use crate::source::format::{SIGNATURE_BYTES, read_signature};

/// The members that certainly hold vector data.
const VECTOR_EXTENSIONS: [&str; 6] = ["shp", "gpkg", "fgb", "geojson", "parquet", "geoparquet"];
/// The members that may hold vector data, but beside a raster more often describe it.
const TEXT_EXTENSIONS: [&str; 12] = [
    "csv", "tsv", "txt", "json", "jsonl", "ndjson", "geojsonl", "geojsons", "topojson", "gpx",
    "kml", "kmz",
];
/// A message lists at most this many of a zip's rasters.
const MAX_LISTED: usize = 20;

/// A zip or a gzip file that holds at least one raster.
#[derive(Debug)]
pub(crate) struct PackedRasters {
    pub(super) source: Arc<Source>,
    pub(crate) rasters: Vec<PackedRaster>,
    /// `None` for a gzip file.
    pub(super) zip: Option<Zip>,
}

#[derive(Debug)]
pub(super) struct Zip {
    pub(super) archive: ZipArchive<BufReader<File>>,
    /// The index of each member by its path in lower case, since sidecars may differ in case.
    pub(super) members: HashMap<String, usize>,
}

/// One raster in a zip, or the content of a gzip file.
#[derive(Clone, Debug)]
pub(crate) struct PackedRaster {
    /// The value of `table` that chooses the raster.
    pub(crate) name: String,
    /// The path in the zip; for a gzip file, its own name without `.gz`.
    pub(crate) path: String,
    pub(super) index: usize,
    pub(super) format: &'static RasterFormat,
}

impl PackedRasters {
    /// Lists a file's rasters. `None` if it is not packed, or has none. If it is damaged, the vector
    /// reader that gets it next says so.
    pub(crate) fn open(source: &Arc<Source>, head: &[u8]) -> Option<Self> {
        let (rasters, zip) = match head {
            [b'P', b'K', ..] => list_zip(source.open_local().ok()?)?,
            [0x1f, 0x8b, ..] => {
                let (mut head, content) =
                    (Vec::new(), MultiGzDecoder::new(source.open_local().ok()?));
                content.take(SIGNATURE_BYTES).read_to_end(&mut head).ok()?;
                let path = source.path().file_stem()?.to_string_lossy().into_owned();
                let format = RasterFormat::detect(&head)?;
                (vec![PackedRaster { name: stem(&path).into(), path, index: 0, format }], None)
            }
            _ => return None,
        };
        (!rasters.is_empty()).then(|| Self { source: Arc::clone(source), rasters, zip })
    }

    /// Like [`Self::open`], for a path that has passed `--allow`.
    pub(crate) fn at(path: &Path) -> Option<Self> {
        let source = Source::new(path).ok()?;
        Self::open(&source, &read_signature(&source).ok()?)
    }

    fn has_any(&self, extensions: &[&str]) -> bool {
        let mut paths = self.zip.iter().flat_map(|zip| zip.members.keys());
        paths.any(|path| path.rsplit_once('.').is_some_and(|(_, end)| extensions.contains(&end)))
    }

    /// Whether the vector readers go first. A zip with both kinds of data is a vector file, unless
    /// `table` names one of its rasters.
    pub(crate) fn may_mean_vectors(&self, table: Option<&str>) -> bool {
        let is_named = |raster: &PackedRaster| {
            table.is_some_and(|table| table == raster.path || table == file_name(&raster.path))
        };
        (self.has_any(&VECTOR_EXTENSIONS) || self.has_any(&TEXT_EXTENSIONS))
            && !self.rasters.iter().any(is_named)
    }

    /// Whether vector data of this format is only the rasters' footprint, as KML is outside a KMZ.
    pub(crate) fn is_footprint(&self, format: VectorFormat) -> bool {
        format == VectorFormat::Kml
            && !self.zip.iter().any(|zip| zip.members.contains_key("doc.kml"))
    }

    /// Whether the file opens as vector data when no table is named.
    fn has_vector_dataset(&self, limits: &Limits) -> bool {
        // Only reading a text tells whether it has features.
        let read = || {
            let options = ReadOptions { limits: *limits, ..ReadOptions::default() };
            Table::read(self.source.path(), &options)
        };
        self.has_any(&VECTOR_EXTENSIONS)
            || (self.has_any(&TEXT_EXTENSIONS)
                && read().is_ok_and(|table| !self.is_footprint(table.format)))
    }

    /// The note for a vector layer that was read from the same zip.
    pub(crate) fn note(&self) -> String {
        let first = &self.rasters[0].path;
        format!(
            "the zip also holds rasters, which ?table= opens by their paths, such as \"{first}\""
        )
    }

    /// The `table` option of each layer that the file gives when it is served in place, from the names
    /// that the vector readers list. `None` is the file's only dataset, or its only vector one.
    pub(crate) fn tables(&self, vectors: Vec<String>, limits: &Limits) -> Vec<Option<String>> {
        let mut tables: Vec<_> = vectors.into_iter().map(Some).collect();
        if tables.is_empty() && self.has_vector_dataset(limits) {
            tables.push(None);
        } else if tables.is_empty() && self.rasters.len() == 1 {
            return vec![None];
        }
        // A vector table may have the same name as a raster, but not its extension.
        let is_mixed = !tables.is_empty();
        let name =
            |raster: &PackedRaster| if is_mixed { &raster.path } else { &raster.name }.clone();
        tables.extend(self.rasters.iter().map(name).map(Some));
        tables
    }

    /// The raster that `table` names, or the only one.
    pub(crate) fn choose(&self, table: Option<&str>) -> Result<PackedRaster, Error> {
        let find = |is_equal: fn(&str, &str) -> bool| {
            let table = table?;
            let by = |name: fn(&PackedRaster) -> &str| {
                self.rasters.iter().find(|raster| is_equal(name(raster), table))
            };
            by(|raster| &raster.name)
                .or(by(|raster| &raster.path))
                .or_else(|| by(|raster| file_name(&raster.path)))
        };
        let only = self.rasters.first().filter(|_| table.is_none() && self.rasters.len() == 1);
        let chosen = only.or(find(str::eq)).or_else(|| find(str::eq_ignore_ascii_case));
        chosen.cloned().ok_or_else(|| {
            let names = self.rasters.iter().take(MAX_LISTED);
            let names: Vec<_> = names.map(|raster| format!("\"{}\"", raster.name)).collect();
            let (count, names) = (self.rasters.len(), names.join(", "));
            let more = if count > MAX_LISTED { ", ..." } else { "" };
            Error::Unusable(match table {
                Some(table) => {
                    format!("the file has no table \"{table}\"; ?table= takes {names}{more}")
                }
                None => {
                    format!("the file has {count} rasters: {names}{more}; pick one with ?table=")
                }
            })
        })
    }
}

fn list_zip(file: File) -> Option<(Vec<PackedRaster>, Option<Zip>)> {
    let archive = ZipArchive::new(BufReader::new(file)).ok()?;
    let (mut rasters, mut members) = (Vec::new(), HashMap::new());
    for (index, raw) in archive.file_names_raw().enumerate() {
        // macOS and Linux write UTF-8 without saying so.
        let path = match str::from_utf8(raw) {
            Ok(path) => path.replace('\\', "/"),
            Err(_) => archive.name_for_index(index)?.ok()?.replace('\\', "/"),
        };
        if file_name(&path).starts_with('.') || path.contains("__MACOSX/") {
            continue;
        }
        members.insert(path.to_lowercase(), index);
        if let Some(format) = RasterFormat::of_name(Path::new(&path)) {
            rasters.push(PackedRaster { name: stem(file_name(&path)).into(), path, index, format });
        }
    }
    rasters.sort_by(|a, b| (&a.name, &a.path).cmp(&(&b.name, &b.path)));
    for clashing in rasters.chunk_by_mut(|a, b| a.name == b.name).filter(|same| same.len() > 1) {
        clashing.iter_mut().for_each(|raster| raster.name.clone_from(&raster.path));
    }
    Some((rasters, Some(Zip { archive, members })))
}

pub(super) fn damaged(cause: impl Display) -> Error {
    Error::Unusable(format!(
        "the file cannot be unpacked ({cause}); expected a whole zip or gzip file with no password"
    ))
}

fn file_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

pub(super) fn stem(path: &str) -> &str {
    path.rsplit_once('.').map_or(path, |(stem, _)| stem)
}
