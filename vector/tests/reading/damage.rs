//! Cut and corrupted copies of every format are read or refused, in bounded memory.

use std::backtrace::Backtrace;
use std::fs;

use fastrand::Rng;
use parquet::basic::{Compression, Encoding};
use parquet::file::properties::{WriterProperties, WriterVersion};
use serde_json::json;
use tilery_vector::{ReadOptions, Table};

use crate::allocator::with_peak;
use crate::files::{self, ESRI_UTM_33, GEOJSON, square};
use crate::support::{as_geojson, in_crs, read};

const COPIES: u64 = 3000;
/// The files are a few kilobytes, and decoders hold buffers of a fixed size.
const MAX_BYTES: usize = 16 << 20;

fn damaged(whole: &[u8], rng: &mut Rng) -> Vec<u8> {
    const EXTREMES: [&[u8]; 7] = [
        &[0; 4],
        &[0xff; 8],
        &[0xff, 0xff, 0xff, 0x7f],
        &[0x7f, 0xff, 0xff, 0xff],
        &[0xfe, 0xff, 0xff, 0x3f],
        &[0, 0, 0, 8],
        b"\"\n,[",
    ];
    let mut bytes = whole.to_vec();
    for _ in 0..rng.usize(1..4) {
        let at = rng.usize(..bytes.len());
        let end = bytes.len().min(at + rng.usize(1..24));
        let extreme = EXTREMES[rng.usize(..EXTREMES.len())];
        match rng.u8(..8) {
            0 => bytes.truncate(at + 1),
            1 => drop(bytes.drain(at + 1..end)),
            2 => drop(bytes.splice(at..at, bytes[at..end].to_vec())),
            3 | 4 => bytes[at..].iter_mut().zip(extreme).for_each(|(old, new)| *old = *new),
            5 => bytes[at] ^= 1 << rng.u8(..8),
            _ => bytes[at] = rng.u8(..),
        }
    }
    bytes
}

/// Damages one file at a time, and reads the first with the others beside it.
fn assert_survives(files: &[(&str, &[u8])]) {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    let options = ReadOptions { sidecars: true, ..in_crs("4326") };
    files.iter().for_each(|(name, whole)| fs::write(path(name), whole).unwrap());
    assert!(!Table::read(&path(files[0].0), &options).unwrap().shapes.is_empty());
    let mut refused = 0;
    for seed in 0..COPIES {
        let (name, whole) = files[seed as usize % files.len()];
        fs::write(path(name), damaged(whole, &mut Rng::with_seed(seed))).unwrap();
        let (result, peak) = with_peak(|| Table::read(&path(files[0].0), &options));
        assert!(peak < MAX_BYTES, "copy {seed} of {name} took {peak} bytes");
        match result {
            Ok(table) => {
                assert!(table.shapes.points().as_flattened().iter().all(|v| v.is_finite()));
                assert_eq!(as_geojson(&table).lines().count(), table.shapes.len() + 2);
                assert_eq!(read(files::flatgeobuf(&table)).shapes.len(), table.shapes.len());
            }
            Err(_) => refused += 1,
        }
        fs::write(path(name), whole).unwrap();
    }
    assert!((1..COPIES).contains(&refused), "{refused} copies were refused");
}

#[test]
fn geojson() {
    assert_survives(&[("a.geojson", GEOJSON.as_bytes())]);
}

#[test]
fn csv() {
    let pairs = "Title\nname;lon;lat;n\n\"Zü\nrich\";8,5;47°22'N;1.234,5\nBern;7;46;-\nTotal;;;9\n";
    let shapes = "id,wkt\n1,\"SRID=4326;MULTIPOLYGON Z (((0 0 1,1 0 1,1 1 1)),EMPTY)\"\n\
                  2,0104000000010000000101000000000000000000F03F0000000000000040\n";
    assert_survives(&[("a.csv", pairs.as_bytes())]);
    assert_survives(&[("a.csv", shapes.as_bytes())]);
}

#[test]
fn flatgeobuf() {
    assert_survives(&[("a.fgb", &files::flatgeobuf(&read(GEOJSON)))]);
}

#[test]
fn shapefile_in_place_and_zipped() {
    let hole = square(1.0, 2.0).into_iter().rev().collect();
    let [shp, shx] = files::shp_and_shx(&[vec![square(0.0, 9.0), hole], vec![square(0.0, 1.0)]]);
    let fields = [("t", b'C', 3, 0), ("n", b'N', 3, 1), ("d", b'D', 8, 0), ("i", b'I', 4, 0)];
    let dbf = files::dbf(0, &fields, &[" Zü1.520200131".as_bytes(), b" a"]);
    let prj = ESRI_UTM_33.as_bytes();
    let parts = [("a.shp", &shp[..]), ("a.shx", &shx), ("a.dbf", &dbf), ("a.prj", prj)];
    assert_survives(&parts);
    assert_survives(&parts[..1]);
    assert_survives(&[("a.zip", &files::zip(&parts))]);
}

#[test]
fn geopackage() {
    assert_survives(&[("a.gpkg", &files::geopackage(""))]);
}

#[test]
fn geoparquet() {
    // The reader catches its decoders' panics, and a first backtrace loads megabytes of symbols.
    drop(Backtrace::capture().to_string());
    let deltas = WriterProperties::builder()
        .set_writer_version(WriterVersion::PARQUET_2_0)
        .set_dictionary_enabled(false)
        .set_column_encoding("name".into(), Encoding::DELTA_LENGTH_BYTE_ARRAY);
    let packed = WriterProperties::builder().set_compression(Compression::SNAPPY);
    for (column, encoding, properties) in [
        ("shape", "WKB", WriterProperties::default()),
        ("shape", "WKB", deltas.build()),
        ("track", "linestring", packed.build()),
    ] {
        let geo = json!({"primary_column": column, "columns": {column: {"encoding": encoding}}});
        assert_survives(&[("a.parquet", &files::geoparquet(&geo, properties))]);
    }
}
