//! Reading a file of any format into columns.

mod archive;
mod attributes;
mod binary;
mod builder;
mod csv;

mod flatbuffer;
mod flatgeobuf;
mod geojson;
mod geometries;
mod geopackage;
mod great_circles;
mod json;
mod meter;
mod parquet;
mod shapefile;
mod sidecars;
mod sniff;
mod source_key;
mod wkb;
mod wkt;

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::Read;
use std::path::Path;
use std::rc::Rc;

use tilery_config::{Encoding, Lease, Limits, decode_text};
use tilery_geo::Crs;

use self::archive::Archive;
use self::builder::TableBuilder;

use self::geopackage::GeoPackage;
use self::meter::Meter;
use self::sidecars::Sidecars;
pub use self::sidecars::{companion_extensions, companion_files};
use self::sniff::{Format, HEAD_BYTES};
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
    "json",
    "jsonl",
    "ndjson",
    "parquet",
    "shp",
    "tsv",
    "zip",
];

/// A format that features are read from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each variant is a format's name")]
pub enum VectorFormat {
    GeoJson,
    FlatGeobuf,
    Shapefile,
    GeoPackage,
    GeoParquet,
    Csv,
}

impl VectorFormat {
    /// The format's name in a layer's description.
    pub fn name(self) -> &'static str {
        ["GeoJSON", "FlatGeobuf", "Shapefile", "GeoPackage", "GeoParquet", "CSV"][self as usize]
    }

    /// The format's usual file extension.
    pub fn extension(self) -> &'static str {
        ["geojson", "fgb", "shp", "gpkg", "parquet", "csv"][self as usize]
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
    /// The table to read: one of [`table_names`].
    pub table: Option<String>,
    /// The encoding of a Shapefile's attributes, or of text with no byte-order mark.
    pub encoding: Option<String>,
    /// Whether to read the [`companion_files`].
    pub sidecars: bool,
    /// The limits that the file is held to.
    pub limits: Limits,
    /// The memory lease, which grows before each allocation and is left at the peak.
    pub lease: Lease,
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
        let wanted = options.table.as_deref();
        let size = path.metadata()?.len();
        let meter = &Meter::new(&options.limits, &options.lease, size);
        let encoding = options.declared_encoding()?;
        match format_of(path, encoding)? {
            Format::Zip => Archive::open(path, encoding, meter)?.read(options),
            Format::GeoPackage => GeoPackage::open(path)?.read(wanted, options, meter),
            _ => {
                let sidecars = if options.sidecars {
                    Sidecars::beside(path, meter)?
                } else {
                    Sidecars::default()
                };
                meter.hold(size as usize)?;
                read_bytes(fs::read(path)?, &sidecars, wanted, options, meter)
            }
        }
    }

    /// The heap memory of the table, in bytes.
    pub fn bytes(&self) -> usize {
        self.shapes.bytes() + self.ids.bytes() + self.fields.iter().map(Field::bytes).sum::<usize>()
    }
}

/// The tables of a GeoPackage, or of a zip that has several. Other files have none.
pub fn table_names(path: &Path, limits: &Limits) -> Result<Vec<String>, VectorError> {
    let meter = &Meter::new(limits, &Lease::default(), path.metadata()?.len());
    match format_of(path, None)? {
        Format::Zip => Archive::open(path, None, meter)?.table_names(),
        Format::GeoPackage => GeoPackage::open(path)?.table_names(),
        _ => Ok(Vec::new()),
    }
}

fn format_of(path: &Path, encoding: Option<Encoding>) -> Result<Format> {
    let mut head = Vec::new();
    File::open(path)?.take(HEAD_BYTES as u64).read_to_end(&mut head)?;
    sniff::format(&head, encoding)
}

fn read_bytes(
    bytes: Vec<u8>,
    sidecars: &Sidecars,
    table: Option<&str>,
    options: &ReadOptions,
    meter: &Rc<Meter>,
) -> Result<Table> {
    let encoding = options.declared_encoding()?;
    let mut builder = TableBuilder::new(meter);
    let (format, crs) = match sniff::format(&bytes, encoding)? {
        Format::Zip => return Err(archive::nested()),
        Format::GeoPackage => {
            // SQLite takes a copy.
            meter.hold(bytes.len())?;
            return GeoPackage::from_bytes(bytes)?.read(table, options, meter);
        }
        Format::FlatGeobuf => (VectorFormat::FlatGeobuf, flatgeobuf::read(&bytes, &mut builder)?),
        Format::Parquet => (VectorFormat::GeoParquet, parquet::read(&bytes.into(), &mut builder)?),
        Format::Shapefile => {
            (VectorFormat::Shapefile, shapefile::read(&bytes, sidecars, encoding, &mut builder)?)
        }
        Format::Json => {
            let text = decoded(&bytes, encoding, &mut builder)?;
            (VectorFormat::GeoJson, geojson::read(&text, &mut builder)?)
        }
        Format::Text => {
            let text = decoded(&bytes, encoding, &mut builder)?;
            // GeoJSON in a CSV cell comes after a header with coordinates.
            if let Some(before) = geojson::preamble(&text).filter(|it| !csv::has_geometry(it)) {
                let before = quoted(before.trim());
                return Err(invalid!(
                    "found {before} before the GeoJSON; remove what is around it"
                ));
            }
            let crs = csv::read(&text, &mut builder)?;
            (VectorFormat::Csv, sidecars.crs().unwrap_or(crs))
        }
    };
    builder.finish(format, crs, options.crs.as_ref())
}

fn decoded<'a>(
    bytes: &'a [u8],
    declared: Option<Encoding>,
    builder: &mut TableBuilder,
) -> Result<Cow<'a, str>> {
    let text = decode_text(bytes, declared);
    builder.note_encoding(text.guess, text.has_errors);
    if let Cow::Owned(copy) = &text.content {
        builder.meter.hold(copy.len())?;
    }
    Ok(text.content)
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
