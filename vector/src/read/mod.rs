//! Reading a file of any format into columns.

mod archive;
mod attributes;
mod binary;
mod builder;
mod csv;
mod curves;
mod faults;
mod flatbuffer;
mod flatgeobuf;
mod flatgeobuf_index;
mod geojson;
mod geometries;
mod geopackage;
mod gpx;
mod great_circles;
mod gzip;
mod json;
mod kml;
mod kmz;
mod meter;
mod parquet;
mod range_check;
mod ranged;
mod reading;
mod records;
mod shapefile;
mod sidecars;
mod sniff;
mod source_key;
mod stream;
mod topojson;
mod wkb;
mod wkb_column;
mod wkt;
mod xml;

use std::fs::{self, File};
use std::io::{BufReader, Read};
use std::path::Path;
use std::rc::Rc;

use tilery_config::{Encoding, Lease, Limits};
use tilery_geo::Crs;

use self::archive::Archive;

pub(crate) use self::attributes::{fits_real, push_value};
use self::geopackage::GeoPackage;
use self::meter::Meter;
pub use self::parquet::{NestedRow, ParquetRows, PathStep};
pub use self::ranged::{Fetch, FilePiece, FileWindow, RangedFacts, RangedFile};
use self::reading::Reading;
pub use self::records::Records;
use self::sidecars::Sidecars;
pub use self::sidecars::{companion_extensions, companion_files, without_gz};
use self::sniff::{Format, HEAD_BYTES};
pub(crate) use self::stream::Stream;
use self::stream::Streaming;
pub use self::wkb_column::{DecodedWkb, WkbDecoder, read_wkb_column};
use crate::error::{Result, invalid, listed, quoted};
use crate::{FeatureIds, Field, Shapes, VectorError};

/// The extensions, in lower case, that are worth opening when a folder is searched.
pub const EXTENSIONS: &[&str] = &[
    "csv",
    "fgb",
    "geojson",
    "geojsonl",
    "geojsons",
    "geoparquet",
    "gpkg",
    "gpx",
    "json",
    "jsonl",
    "kml",
    "kmz",
    "ndjson",
    "parquet",
    "shp",
    "topojson",
    "tsv",
    "zip",
];

/// A format that features are read from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[expect(missing_docs, reason = "each variant is a format's name")]
pub enum VectorFormat {
    GeoJson,
    FlatGeobuf,
    Shapefile,
    GeoPackage,
    GeoParquet,
    Csv,
    TopoJson,
    Kml,
    Gpx,
}

impl VectorFormat {
    /// The format's name in a layer's description.
    pub fn name(self) -> &'static str {
        [
            "GeoJSON",
            "FlatGeobuf",
            "Shapefile",
            "GeoPackage",
            "GeoParquet",
            "CSV",
            "TopoJSON",
            "KML",
            "GPX",
        ][self as usize]
    }

    /// The format's usual file extension.
    pub fn extension(self) -> &'static str {
        self.gzipped_extension().trim_end_matches(".gz")
    }

    /// The format's usual file extension, followed by gzip's.
    pub fn gzipped_extension(self) -> &'static str {
        [
            "geojson.gz",
            "fgb.gz",
            "shp.gz",
            "gpkg.gz",
            "parquet.gz",
            "csv.gz",
            "topojson.gz",
            "kml.gz",
            "gpx.gz",
        ][self as usize]
    }
}

/// A file's features, in the file's order.
#[derive(Clone, Debug)]
pub struct Table {
    /// The geometry of each feature.
    pub shapes: Shapes,
    /// The attributes, each with a value for every feature.
    pub fields: Vec<Field>,
    /// The id of each feature.
    pub ids: FeatureIds,
    /// The CRS of the coordinates.
    pub crs: Crs,
    /// The file's format.
    pub format: VectorFormat,
    /// The table that was read, where the file has several.
    pub name: Option<String>,
    /// A few things that the user should know, such as a guessed encoding.
    pub notes: Vec<String>,
    /// The name of the text's encoding, if nothing declared one and it was guessed.
    pub guessed_encoding: Option<&'static str>,
}

/// What the user says about a file, and the limits on reading it.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// The CRS to use unless the file states one.
    pub crs: Option<Crs>,
    /// The table to read: one of [`table_names`], a KML folder, or a kind of GPX feature.
    pub table: Option<String>,
    /// The encoding of a Shapefile's attributes, or of text with no byte-order mark.
    pub encoding: Option<String>,
    /// Whether the file is a plain table, whose rows get no geometry.
    pub is_plain_table: bool,
    /// Whether to read the [`companion_files`].
    pub sidecars: bool,
    /// The limits that the file is held to.
    pub limits: Limits,
    /// The memory lease, which grows before each allocation and is left at the peak.
    pub lease: Lease,
    /// Decodes a Parquet file's WKB instead of the reading thread.
    pub wkb_decoder: Option<std::sync::Arc<dyn WkbDecoder>>,
}

impl ReadOptions {
    fn declared_encoding(&self) -> Result<Option<Encoding>> {
        let parse = |label| {
            Encoding::from_label(label).ok_or_else(|| {
                invalid!(
                    "found the encoding {}; ?encoding= takes a name such as utf-8, windows-1251, \
                 iso-8859-2, shift_jis or cp850",
                    quoted(label)
                )
            })
        };
        self.encoding.as_deref().map(parse).transpose()
    }
}

impl Table {
    /// Reads a file, whose format is recognised by its content.
    pub fn read(path: &Path, options: &ReadOptions) -> Result<Table, VectorError> {
        Self::read_into(path, options, None)
    }

    /// Reads a file. Given a stream, and whether the file is private, it passes a large file's features
    /// on in parts, and returns a table with no rows.
    pub(crate) fn read_into(
        path: &Path,
        options: &ReadOptions,
        stream: Option<(&Rc<Stream>, bool)>,
    ) -> Result<Table, VectorError> {
        let wanted = options.table.as_deref();
        let size = path.metadata()?.len();
        let streaming = stream.map(|stream| Streaming::new(stream, options.crs.clone()));
        let meter = &Meter::streaming(&options.limits, &options.lease, size, streaming);
        let reading = Reading::new(options, meter)?;
        match sniff::format(&head_of(path)?, reading.encoding)? {
            Format::Zip => Archive::open(BufReader::new(File::open(path)?), reading)?.read(wanted),
            Format::GeoPackage => GeoPackage::open(path)?.read(wanted, options, meter),
            format => {
                let sidecars = if options.sidecars {
                    Sidecars::beside(path, meter)?
                } else {
                    Sidecars::default()
                };
                if let Some(streaming) = meter.streaming.as_ref().filter(|_| !format.is_container())
                {
                    return reading.read(streaming.map(path)?, &sidecars, wanted);
                }
                meter.hold(size as usize)?;
                reading.read(fs::read(path)?, &sidecars, wanted)
            }
        }
    }

    /// The heap memory of the table, in bytes.
    pub fn bytes(&self) -> usize {
        self.shapes.bytes() + self.ids.bytes() + self.fields.iter().map(Field::bytes).sum::<usize>()
    }
}

/// The tables of a GeoPackage or a topology, or of a zip that has several. Other files have none.
pub fn table_names(path: &Path, limits: &Limits) -> Result<Vec<String>, VectorError> {
    let options = &ReadOptions { limits: *limits, ..ReadOptions::default() };
    let meter = &Meter::new(limits, &options.lease, path.metadata()?.len());
    let (reading, head) = (Reading::new(options, meter)?, head_of(path)?);
    let file = BufReader::new(File::open(path)?);
    let content_head = match sniff::format(&head, None)? {
        Format::Zip => return Archive::open(file, reading)?.table_names(),
        Format::GeoPackage => return GeoPackage::open(path)?.table_names(),
        Format::Gzip => gzip::head(file)?,
        _ => head,
    };
    // Most files can be seen to have no tables without reading them whole.
    if reading.may_have_tables(&content_head) {
        reading.table_names(fs::read(path)?)
    } else {
        Ok(Vec::new())
    }
}

fn head_of(path: &Path) -> Result<Vec<u8>> {
    let mut head = Vec::new();
    File::open(path)?.take(HEAD_BYTES as u64).read_to_end(&mut head)?;
    Ok(head)
}

fn nested() -> VectorError {
    invalid!("found a zip inside a zip, or a file that is packed three times; send the inner one")
}

/// The index of the wanted table, or of the only one.
fn choose_table(names: &[String], wanted: Option<&str>) -> Result<usize> {
    let Some(wanted) = wanted else {
        return match names.len() {
            1 => Ok(0),
            count => Err(invalid!(
                "the file has {count} tables: {}; pick one with ?table=",
                listed(names)
            )),
        };
    };
    let exact = names.iter().position(|name| name == wanted);
    exact.or_else(|| names.iter().position(|name| name.eq_ignore_ascii_case(wanted))).ok_or_else(
        || invalid!("the file has no table {}; ?table= takes {}", quoted(wanted), listed(names)),
    )
}
