//! A catalog in a form that loads many times faster than its documents are parsed.
//!
//! A snapshot is one Zstandard frame with a checksum. It holds records, each after its length in four
//! bytes: a [`Header`], and then a [`Row`] for each item.

use std::io::{self, BufReader, BufWriter, Read, Write};
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use tilery_config::{Lease, Limits};
use tilery_decode::{Class, SampleType};
use tilery_geo::{Affine, Bounds};
use tilery_vector::Value;

use crate::builder::{Builder, Digested};
use crate::{Asset, Band, BitField, Catalog, Hrefs, Item, Projection};

/// Raise this when the records change, or what is read from a catalog's documents does.
const VERSION: u32 = 1;
const COMPRESSION_LEVEL: i32 = 1;

/// What a snapshot was made from, by which its user tells whether it is current.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Provenance {
    /// The paths of the documents that the catalog links to.
    pub links: Vec<String>,
    /// A hash of the versions of the catalog's own file and of `links`.
    pub versions: [u8; 32],
    /// A hash of the bytes of all those documents.
    pub content: [u8; 32],
}

#[derive(Serialize, Deserialize)]
struct Header {
    version: u32,
    provenance: Provenance,
    item_count: usize,
    properties: Vec<String>,
    skipped: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct Row<'a> {
    id: &'a str,
    bounds: [f64; 4],
    time: Option<Range<i64>>,
    hrefs: &'a str,
    assets: SharedList<AssetRecord>,
    projections: SharedList<ProjectionRecord>,
    /// Each property that is not null, with the index of its name in the header.
    properties: Vec<(usize, Property<'a>)>,
}

/// A list that items share is written the first time, and numbered in that order.
#[derive(Serialize, Deserialize)]
enum SharedList<T> {
    New(Vec<T>),
    Earlier(usize),
}

#[derive(Serialize, Deserialize)]
enum Property<'a> {
    Boolean(bool),
    Integer(i64),
    Real(f64),
    Text(&'a str),
}

#[derive(Serialize, Deserialize)]
struct AssetRecord {
    key: String,
    is_visual: bool,
    bands: Vec<BandRecord>,
    common: BandRecord,
    projection: Option<usize>,
}

#[derive(Serialize, Deserialize)]
struct BandRecord {
    name: Option<String>,
    common_name: Option<String>,
    scaling: Option<(f64, f64)>,
    nodata: Option<String>,
    sample: Option<String>,
    unit: Option<String>,
    classes: Option<Vec<ClassRecord>>,
    bit_fields: Vec<BitField>,
}

type ClassRecord = ([f64; 2], String, Option<[u8; 4]>);
type ProjectionRecord = (Option<String>, Option<[f64; 6]>, Option<(u32, u32)>);

/// A snapshot whose header has been read.
pub struct Snapshot<R> {
    header: Header,
    records: BufReader<zstd::Decoder<'static, BufReader<R>>>,
}

impl Catalog {
    /// Writes the catalog as a snapshot.
    pub fn write_snapshot(&self, provenance: Provenance, file: impl Write) -> io::Result<()> {
        let mut encoder = zstd::Encoder::new(file, COMPRESSION_LEVEL)?;
        encoder.include_checksum(true)?;
        let mut records = BufWriter::new(encoder);
        let header = Header {
            version: VERSION,
            provenance,
            item_count: self.items.len(),
            properties: self.properties.iter().map(|field| field.name.clone()).collect(),
            skipped: self.skipped.clone(),
        };
        write_record(&header, &mut records)?;
        let (mut assets, mut projections) = (HashMap::default(), HashMap::default());
        for (index, item) in self.items.iter().enumerate() {
            let Bounds { west, south, east, north } = item.bounds;
            let values = self.properties.iter().map(|field| field.value(index)).enumerate();
            let row = Row {
                id: &item.id,
                bounds: [west, south, east, north],
                time: item.time.clone(),
                hrefs: item.hrefs.packed(),
                assets: SharedList::of(&item.assets, &mut assets, AssetRecord::of),
                projections: SharedList::of(&item.projections, &mut projections, projection_record),
                properties: values.filter_map(|(at, value)| Some((at, property(value)?))).collect(),
            };
            write_record(&row, &mut records)?;
        }
        records.into_inner()?.finish().map(drop)
    }
}

impl<R: Read> Snapshot<R> {
    /// Reads the header. `None` if the file is damaged or of another version.
    pub fn open(file: R) -> Option<Self> {
        let mut records = BufReader::new(zstd::Decoder::new(file).ok()?);
        let header: Header = read_record(&mut records, &mut Vec::new())?;
        (header.version == VERSION).then_some(Self { header, records })
    }

    /// What the snapshot was made from.
    pub fn provenance(&self) -> &Provenance {
        &self.header.provenance
    }

    /// Reads the items. `None` if the file is damaged or exceeds a limit, which reading the catalog's
    /// own documents then reports.
    pub fn read(mut self, limits: &Limits, lease: &Lease) -> Option<Catalog> {
        // The limit on expansion compares the items with their documents, which they have passed.
        let limits = Limits { max_expansion: usize::MAX, ..*limits };
        let (mut builder, mut bytes) = (Builder::new(&limits, lease), Vec::new());
        let names = self.header.properties.iter();
        let columns: Vec<_> =
            names.map(|name| builder.records.column(name).ok()).collect::<Option<_>>()?;
        let (mut assets, mut projections) = (Vec::new(), Vec::new());
        for _ in 0..self.header.item_count {
            let row: Row<'_> = read_record(&mut self.records, &mut bytes)?;
            let [west, south, east, north] = row.bounds;
            let item = Item {
                id: row.id.into(),
                bounds: Bounds { west, south, east, north },
                time: row.time,
                hrefs: Hrefs::from_packed(row.hrefs),
                assets: row.assets.resolve(&mut assets, |list| {
                    let list = list.into_iter().map(AssetRecord::into_asset).collect();
                    builder.share_assets(Digested::new(list)).ok()
                })?,
                projections: row.projections.resolve(&mut projections, |list| {
                    let list = list.into_iter().map(projection).collect();
                    builder.share_projections(Digested::new(list)).ok()
                })?,
            };
            builder.push(item).ok()?;
            for (column, property) in row.properties {
                builder.set(*columns.get(column)?, value(&property)).ok()?;
            }
        }
        // The checksum is verified at the end of the frame.
        self.records.read(&mut [0]).ok().filter(|&count| count == 0)?;
        Some(Catalog { skipped: self.header.skipped, ..builder.finish().ok()? })
    }
}

fn write_record(record: &impl Serialize, file: &mut impl Write) -> io::Result<()> {
    let bytes = postcard::to_extend(record, Vec::new()).map_err(io::Error::other)?;
    file.write_all(&u32::try_from(bytes.len()).map_err(io::Error::other)?.to_le_bytes())?;
    file.write_all(&bytes)
}

fn read_record<'a, T: Deserialize<'a>>(file: &mut impl Read, bytes: &'a mut Vec<u8>) -> Option<T> {
    let mut length = [0; 4];
    file.read_exact(&mut length).ok()?;
    bytes.clear();
    file.take(u32::from_le_bytes(length).into()).read_to_end(bytes).ok()?;
    postcard::from_bytes(bytes).ok()
}

impl<T> SharedList<T> {
    /// `numbers` has the number of each list that was written, by its address.
    fn of<U>(list: &Arc<[U]>, numbers: &mut HashMap<usize, usize>, record: fn(&U) -> T) -> Self {
        let next = numbers.len();
        match *numbers.entry(Arc::as_ptr(list).addr()).or_insert(next) {
            number if number == next => Self::New(list.iter().map(record).collect()),
            number => Self::Earlier(number),
        }
    }

    fn resolve<U>(
        self,
        earlier: &mut Vec<Arc<[U]>>,
        share: impl FnOnce(Vec<T>) -> Option<Arc<[U]>>,
    ) -> Option<Arc<[U]>> {
        match self {
            Self::Earlier(number) => earlier.get(number).cloned(),
            Self::New(list) => share(list).inspect(|list| earlier.push(Arc::clone(list))),
        }
    }
}

impl AssetRecord {
    fn of(asset: &Asset) -> Self {
        let Asset { key, is_visual, bands, common, projection } = asset.clone();
        let bands = bands.into_iter().map(BandRecord::of).collect();
        Self { key, is_visual, bands, common: BandRecord::of(common), projection }
    }

    fn into_asset(self) -> Asset {
        let Self { key, is_visual, bands, common, projection } = self;
        let bands = bands.into_iter().map(BandRecord::into_band).collect();
        Asset { key, is_visual, bands, common: common.into_band(), projection }
    }
}

impl BandRecord {
    fn of(band: Band) -> Self {
        let Band { name, common_name, scaling, nodata, sample, unit, classes, bit_fields } = band;
        let class = |class: &Class| (class.values, class.name.clone(), class.colour);
        let nodata = nodata.map(|nodata| nodata.to_string());
        let sample = sample.map(|sample| sample.name().into());
        let classes = classes.map(|classes| classes.iter().map(class).collect());
        Self { name, common_name, scaling, nodata, sample, unit, classes, bit_fields }
    }

    fn into_band(self) -> Band {
        let Self { name, common_name, scaling, nodata, sample, unit, classes, bit_fields } = self;
        let class = |(values, name, colour)| Class { values, name, colour };
        let nodata = nodata.and_then(|text| text.parse().ok());
        let sample = SampleType::ALL.into_iter().find(|it| Some(it.name()) == sample.as_deref());
        let classes = classes.map(|classes| classes.into_iter().map(class).collect());
        Band { name, common_name, scaling, nodata, sample, unit, classes, bit_fields }
    }
}

fn projection_record(Projection { crs, transform, size }: &Projection) -> ProjectionRecord {
    let terms = transform.map(|Affine { a, b, c, d, e, f }| [a, b, c, d, e, f]);
    (crs.as_deref().map(Into::into), terms, *size)
}

fn projection((crs, terms, size): ProjectionRecord) -> Projection {
    let transform = terms.map(|[a, b, c, d, e, f]| Affine { a, b, c, d, e, f });
    Projection { crs: crs.map(Into::into), transform, size }
}

fn property(value: Value<'_>) -> Option<Property<'_>> {
    Some(match value {
        Value::Null => return None,
        Value::Boolean(value) => Property::Boolean(value),
        Value::Integer(value) => Property::Integer(value),
        Value::Real(value) => Property::Real(value),
        Value::Text(text) => Property::Text(text),
    })
}

fn value<'a>(property: &Property<'a>) -> Value<'a> {
    match *property {
        Property::Boolean(value) => Value::Boolean(value),
        Property::Integer(value) => Value::Integer(value),
        Property::Real(value) => Value::Real(value),
        Property::Text(text) => Value::Text(text),
    }
}
