//! Gives a file's bytes to the reader of its format, through any gzip or zip around them.

use std::borrow::Cow;
use std::io::Cursor;
use std::rc::Rc;

use bytes::Bytes;
use tilery_config::{Encoding, decode_text};

use super::archive::Archive;
use super::builder::TableBuilder;
use super::geopackage::GeoPackage;
use super::meter::Meter;
use super::sidecars::Sidecars;
use super::sniff::{self, Format};
use super::{
    ReadOptions, Table, VectorFormat, csv, flatgeobuf, geojson, gpx, gzip, kml, nested, parquet,
    shapefile, topojson, xml,
};
use crate::VectorError;
use crate::error::{Result, invalid, line_at, quoted};

/// Enough for a KMZ in a zip, or a gzipped zip. A file can be made to unpack to itself.
const MAX_CONTAINERS: usize = 2;

/// What stays the same while a file, and the files in it, are read.
#[derive(Clone, Copy)]
pub(super) struct Reading<'a> {
    options: &'a ReadOptions,
    pub meter: &'a Rc<Meter>,
    /// The encoding that the user declared, without which UTF-16 is not seen to be text.
    pub encoding: Option<Encoding>,
    /// The number of zip and gzip files around the bytes in hand.
    containers: usize,
}

impl<'a> Reading<'a> {
    pub(super) fn new(options: &'a ReadOptions, meter: &'a Rc<Meter>) -> Result<Self> {
        Ok(Self { options, meter, encoding: options.declared_encoding()?, containers: 0 })
    }

    /// The reading of what a zip or a gzip file holds.
    pub(super) fn inside(self) -> Result<Self> {
        let containers = self.containers + 1;
        if containers > MAX_CONTAINERS { Err(nested()) } else { Ok(Self { containers, ..self }) }
    }

    pub(super) fn xml_encoding(self, bytes: &[u8]) -> Option<Encoding> {
        self.encoding.or_else(|| xml::declared_encoding(bytes))
    }

    /// Whether a file's first bytes leave it possible that it has tables.
    pub(super) fn may_have_tables(self, head: &[u8]) -> bool {
        match sniff::format(head, self.encoding) {
            Ok(Format::GeoPackage | Format::Zip) => true,
            Ok(Format::Json) => topojson::has_keywords(&decode_text(head, self.encoding).content),
            _ => false,
        }
    }

    pub(super) fn table_names(self, bytes: Vec<u8>) -> Result<Vec<String>> {
        match sniff::format(&bytes, self.encoding)? {
            Format::Gzip => self.inside()?.table_names(gzip::unpack(bytes, self.meter)?),
            Format::Zip => Archive::open(Cursor::new(bytes), self)?.table_names(),
            Format::GeoPackage => self.geopackage(bytes)?.table_names(),
            Format::Json => match decode_text(&bytes, self.encoding).content {
                text if topojson::is_topology(&text, self.meter.root_depth()) => {
                    topojson::table_names(&text, self.meter)
                }
                _ => Ok(Vec::new()),
            },
            _ => Ok(Vec::new()),
        }
    }

    pub(super) fn read(
        self,
        bytes: impl Into<Bytes>,
        sidecars: &Sidecars,
        table: Option<&str>,
    ) -> Result<Table> {
        self.read_bytes(bytes.into(), sidecars, table)
    }

    fn read_bytes(self, bytes: Bytes, sidecars: &Sidecars, table: Option<&str>) -> Result<Table> {
        let (mut builder, user_crs) = (TableBuilder::new(self.meter), self.options.crs.as_ref());
        builder.is_plain_table = self.options.is_plain_table;
        builder.geometries.wkb_decoder.clone_from(&self.options.wkb_decoder);
        let (format, crs) = match sniff::format(&bytes, self.encoding)? {
            Format::Gzip => return self.gzip(bytes.into(), sidecars, table),
            Format::Zip => return Archive::open(Cursor::new(bytes), self)?.read(table),
            Format::GeoPackage => {
                return self.geopackage(bytes.into())?.read(table, self.options, self.meter);
            }
            Format::Text => return self.csv(&bytes, sidecars, builder),
            Format::Xml => return self.xml(&bytes, sidecars, table, builder),
            Format::FlatGeobuf => {
                (VectorFormat::FlatGeobuf, flatgeobuf::read(&bytes, &mut builder)?)
            }
            Format::Parquet => (VectorFormat::GeoParquet, parquet::read(&bytes, &mut builder)?),
            Format::Shapefile => (
                VectorFormat::Shapefile,
                shapefile::read(&bytes, sidecars, self.encoding, &mut builder)?,
            ),
            Format::Json => {
                let text = decoded(&bytes, self.encoding, &mut builder)?;
                if topojson::is_topology(&text, self.meter.root_depth()) {
                    let (crs, name) = topojson::read(&text, table, &mut builder)?;
                    return Ok(Table {
                        name,
                        ..builder.finish(VectorFormat::TopoJson, crs, user_crs)?
                    });
                }
                (VectorFormat::GeoJson, geojson::read(&text, &mut builder)?)
            }
        };
        builder.finish(format, crs, user_crs)
    }

    fn geopackage(self, bytes: Vec<u8>) -> Result<GeoPackage> {
        // SQLite takes a copy.
        self.meter.hold(bytes.len())?;
        GeoPackage::from_bytes(bytes)
    }

    fn gzip(self, packed: Vec<u8>, sidecars: &Sidecars, table: Option<&str>) -> Result<Table> {
        // What cannot be read is not worth unpacking.
        let (inside, format) =
            (self.inside()?, sniff::format(&gzip::head(&packed[..])?, self.encoding)?);
        let bytes = gzip::unpack(packed, self.meter)?;
        if !format.is_container() {
            self.meter.unzipped_to(bytes.len() + sidecars.dbf.as_ref().map_or(0, Bytes::len));
        }
        inside.read(bytes, sidecars, table)
    }

    fn csv(self, bytes: &[u8], sidecars: &Sidecars, mut builder: TableBuilder) -> Result<Table> {
        let text = decoded(bytes, self.encoding, &mut builder)?;
        // GeoJSON in a CSV cell comes after a header with coordinates.
        if let Some(before) = geojson::preamble(&text).filter(|it| !csv::has_geometry(it)) {
            let before = quoted(before.trim());
            return Err(invalid!("found {before} before the GeoJSON; remove what is around it"));
        }
        let (crs, starts) = csv::read(&text, sidecars.crs().as_ref(), &mut builder)?;
        let line = |row: usize| format!("line {}", line_at(&text, starts[row]));
        builder.finish_with(VectorFormat::Csv, crs, self.options.crs.as_ref(), Some(&line))
    }

    fn xml(
        self,
        bytes: &[u8],
        sidecars: &Sidecars,
        table: Option<&str>,
        mut builder: TableBuilder,
    ) -> Result<Table> {
        let mut decode = |bytes| decoded(bytes, self.xml_encoding(bytes), &mut builder);
        let all = [bytes].into_iter().chain(sidecars.documents.iter().map(Vec::as_slice));
        let texts: Vec<_> = all.map(&mut decode).collect::<Result<_>>()?;
        let texts: Vec<&str> = texts.iter().map(AsRef::as_ref).collect();
        let (format, crs) = match xml::root_name(texts[0]).as_deref() {
            Some("gpx") => (VectorFormat::Gpx, gpx::read(texts[0], table, &mut builder)?),
            Some(root) if kml::ROOTS.contains(&root) => {
                (VectorFormat::Kml, kml::read(&texts, &sidecars.followed, table, &mut builder)?)
            }
            _ => return Err(VectorError::Unrecognised),
        };
        let whole = builder.finish(format, crs, self.options.crs.as_ref())?;
        Ok(Table { name: table.map(Into::into), ..whole })
    }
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
