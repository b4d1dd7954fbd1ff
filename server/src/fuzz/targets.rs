//! The fuzz targets. Each gives one parser some bytes, and then uses what it accepted.

use std::fmt::Write;
use std::path::Path;

use actix_web::rt::{System, SystemRunner};
use actix_web::test::TestRequest;
use actix_web::{FromRequest, web};
use tempfile::{NamedTempFile, TempDir};
use tilery_config::{BackendChoice, Limits, Settings};
use tilery_decode::{
    Codec, Description, Encoding, ImageEntry, OpenOptions, Predictor, Raster, Role, SampleType,
    Source, open_shift_grid, write_cog,
};
use tilery_geo::{Affine, Bounds, Crs, GeoKeys, Placement};
use tilery_render::{
    Calculation, Expression, Filter, Formula, RasterBuffer, RasterShape, Stage, apply_stages,
};
use tilery_vector::{Column, Field, Properties, ReadOptions, Table, Texts, write_geojson};

use super::seeds;
use crate::routes;
use crate::routes::State;

pub(super) const SIDE: u32 = 32;
/// Larger or more blocks would only slow each run.
const MAX_BLOCK: usize = 1 << 20;
const MAX_BLOCKS: usize = 8;

pub(super) fn geotransform() -> Affine {
    Affine::north_up(Bounds { west: 10.0, south: 40.0, east: 12.0, north: 42.0 }, SIDE, SIDE)
}

pub(super) fn as_file<T>(bytes: &[u8], read: impl FnOnce(&Path) -> T) -> T {
    let file = NamedTempFile::new().expect("a temporary file");
    std::fs::write(&file, bytes).expect("room for it");
    read(file.path())
}

pub(super) fn raster(bytes: &[u8]) -> bool {
    as_file(bytes, |path| {
        let opened =
            Source::new(path).and_then(|source| Raster::open(&source, &OpenOptions::default()));
        opened.is_ok_and(|raster| decodes(&raster))
    })
}

/// Whether the first blocks of each of a raster's arrays decode.
pub(super) fn decodes(raster: &Raster) -> bool {
    let blocks = raster.images().flat_map(|image| image.blocks().take(MAX_BLOCKS));
    blocks.filter(|block| block.decoded_len() <= MAX_BLOCK).all(|block| {
        let decoded = block.decode();
        decoded.inspect(|pixels| assert_eq!(pixels.bytes().len(), block.decoded_len())).is_ok()
    })
}

/// Reads the bytes as both the `.aux.xml` and the `.tab` of a TIFF that has no georeferencing.
pub(super) fn sidecars(bytes: &[u8]) -> bool {
    let pixels = RasterBuffer::new(RasterShape::new((SIDE, SIDE), 1, SampleType::U8));
    let image = tilery_render::encode_cog(&Description::default(), &[&pixels]);
    let folder = tempfile::tempdir().expect("a temporary folder");
    for (name, content) in [("x.tif", &image[..]), ("x.tif.aux.xml", bytes), ("x.tab", bytes)] {
        std::fs::write(folder.path().join(name), content).expect("room for it");
    }
    let options = OpenOptions { sidecars: true, ..OpenOptions::default() };
    let source = Source::new(&folder.path().join("x.tif"));
    let Ok(raster) = source.and_then(|source| Raster::open(&source, &options)) else {
        return false;
    };
    let Bounds { west, south, east, north } = raster.placement.degrees();
    assert!([west, south, east, north].iter().all(|side| side.is_finite()));
    raster.placement.view(&Crs::web_mercator());
    true
}

/// Parses GeoKeys. Two bytes count the directory's entries and the doubles; the ASCII part comes last.
pub(super) fn geokeys(bytes: &[u8]) -> bool {
    let [entries, doubles, rest @ ..] = bytes else { return false };
    let (directory, rest) = rest.split_at(rest.len().min(8 * usize::from(*entries)));
    let (doubles, text) = rest.split_at(rest.len().min(8 * usize::from(*doubles)));
    let keys = GeoKeys {
        directory: directory.as_chunks().0.iter().map(|&short| u16::from_le_bytes(short)).collect(),
        doubles: doubles.as_chunks().0.iter().map(|&double| f64::from_le_bytes(double)).collect(),
        ascii: String::from_utf8_lossy(text).into(),
    };
    Crs::from_geokeys(&keys).ok().flatten().map(use_crs).is_some()
}

pub(super) fn crs(bytes: &[u8]) -> bool {
    Crs::parse(&String::from_utf8_lossy(bytes)).map(use_crs).is_ok()
}

fn use_crs(crs: Crs) {
    Crs::from_geokeys(&crs.to_geokeys()).ok();
    if let Ok(placement) = Placement::new(crs, geotransform(), SIDE, SIDE) {
        let Bounds { west, south, east, north } = placement.degrees();
        assert!([west, south, east, north].iter().all(|side| side.is_finite()));
    }
}

/// Opens the bytes as a datum shift grid, and interpolates in each of its smaller subgrids.
pub(super) fn shift_grid(bytes: &[u8]) -> bool {
    as_file(bytes, |path| {
        let opened =
            Source::new(path).and_then(|source| open_shift_grid(&source, &Limits::default()));
        let Ok(grid) = opened else { return false };
        let lattices = || grid.subgrids.iter().map(|subgrid| subgrid.lattice);
        lattices().all(|lattice| lattice.size[0] * lattice.size[1] <= MAX_BLOCK)
            && lattices().all(|lattice| grid.values_at(lattice.origin.into()).is_some())
    })
}

/// Decodes the bytes as the only block of an LZW TIFF.
pub(super) fn lzw(bytes: &[u8]) -> bool {
    let encoding = Encoding {
        block: (SIDE, SIDE),
        bands: 1,
        sample: SampleType::U8,
        bits: 8,
        codec: Codec::Lzw,
        predictor: Predictor::best_for(SampleType::U8),
    };
    let image = ImageEntry { role: Role::Full, size: (SIDE, SIDE), encoding };
    let georeference = Some((geotransform(), Crs::wgs84().to_geokeys()));
    raster(&write_cog(
        &Description { georeference, ..Description::default() },
        &[(image, vec![bytes])],
    ))
}

/// Parses the bytes as hex WKB in the only cell of a CSV file.
pub(super) fn wkb(bytes: &[u8]) -> bool {
    let mut table = String::from("geometry\n");
    bytes.iter().for_each(|byte| write!(table, "{byte:02X}").unwrap_or_default());
    vector_file(table.as_bytes())
}

pub(super) fn vector_file(bytes: &[u8]) -> bool {
    let options = ReadOptions { crs: Some(Crs::wgs84()), ..ReadOptions::default() };
    let Ok(Table { shapes, fields, ids, .. }) = as_file(bytes, |path| Table::read(path, &options))
    else {
        return false;
    };
    assert!(shapes.points().as_flattened().iter().all(|value| value.is_finite()));
    let mut json = Vec::new();
    write_geojson(&mut json, &shapes, &Properties::new(&fields, &ids), 0..shapes.len())
        .expect("writing to memory");
    serde_json::from_slice::<serde::de::IgnoredAny>(&json).expect("valid JSON");
    true
}

/// Parses the bytes as band maths, as a filter and as a colour formula.
pub(super) fn expression(bytes: &[u8]) -> bool {
    let (text, limits) = (String::from_utf8_lossy(bytes), Limits::default());
    let run = |calculation: Calculation, inputs: usize| {
        let mut buffer =
            RasterBuffer::new(RasterShape::new((3, 1), inputs as u32, SampleType::F64));
        let (values, alpha) = buffer.parts_mut::<f64>();
        values
            .iter_mut()
            .zip([7.0, 0.0, -2.5, f64::NAN, 1e300])
            .for_each(|(to, value)| *to = value);
        alpha.fill(255);
        apply_stages(buffer, &[Stage::Compute(calculation.into())]);
    };
    let names = tilery_render::BandNames {
        bands: vec![("red", 0), ("B8", 1)],
        bit_fields: vec![(1, "cloud", 3..4), (1, "all", 0..32)],
        prefers_names: false,
    };
    let maths = Expression::parse(&text, &names, &limits).and_then(|parsed| {
        parsed.compile(&[], true).map(|compiled| run(compiled, parsed.bands().len()))
    });
    let mut strings = Texts::default();
    [Some("a"), Some(""), None].into_iter().for_each(|string| strings.push(string));
    let fields = [
        ("n", Column::Integer(vec![Some(7), Some(i64::MIN), None])),
        ("x", Column::Real(vec![-2.5, 1e300, f64::NAN])),
        ("is", Column::Boolean(vec![Some(true), Some(false), None])),
        ("a name", Column::Text(strings)),
    ]
    .map(|(name, column)| Field { name: name.into(), column });
    let schema = fields.each_ref().map(|field| (&*field.name, field.field_type()));
    let filter =
        Filter::parse(&text, &schema, &limits).map(|filter| filter.evaluate(&fields.each_ref(), 3));
    maths.is_ok() | filter.is_ok() | Formula::parse(&text).is_ok()
}

/// Answers a GET of `/wmts` followed by the bytes, without a socket.
pub(super) fn wmts(bytes: &[u8]) -> bool {
    thread_local! {
        static SERVER: (SystemRunner, State, TempDir) = server();
    }
    let Ok(address) = actix_web::http::Uri::try_from([b"/wmts", bytes].concat()) else {
        return false;
    };
    let mut request = TestRequest::get().uri(&address.to_string()).to_srv_request();
    let status = SERVER.with(|(system, state, _)| {
        let caller = state.access.identify(&mut request);
        let (request, mut body) = request.into_parts();
        let body = web::Payload::from_request(&request, &mut body).into_inner().expect("a body");
        system.block_on(routes::handle(&request, body, state, caller)).status()
    });
    assert_ne!(status.as_u16(), 500);
    status.is_success()
}

fn server() -> (SystemRunner, State, TempDir) {
    let folder = TempDir::new().expect("a temporary folder");
    let files = [("r.tif", seeds::tiffs()), ("v.csv", seeds::csv())].map(|(name, seeds)| {
        let path = folder.path().join(name);
        std::fs::write(&path, &seeds[0]).expect("room for a layer");
        path
    });
    let settings = Settings {
        paths: files.into(),
        data_dir: folder.path().join("data"),
        backend: BackendChoice::Cpu,
        tile_cache: 1 << 20,
        ..Settings::default()
    };
    (System::new(), State::open(&settings).expect("a server"), folder)
}
