//! The fuzz targets of NetCDF and Zarr, and the small files from which they start.

use std::io::{Cursor, Write};
use std::sync::Arc;

use tilery_config::Limits;
use tilery_cubes::{ChunkCache, Cube, CubeOptions, DataType, Slice, Store, StoredChunk, Variable};
use tilery_decode::{DecodeError, Source};
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use super::targets::as_file;

/// Larger variables or chunks, or more blocks, would only slow each run.
const MAX_ELEMENTS: u64 = 1 << 12;
const MAX_BLOCKS: usize = 2;

/// A store of one array, all of whose chunks are the same object.
#[derive(Debug)]
struct OneArray {
    metadata: Vec<u8>,
    chunk: Vec<u8>,
}

impl Store for OneArray {
    fn open(&self, key: &str) -> Result<Option<StoredChunk>, DecodeError> {
        Ok(match key {
            "zarr.json" => Some(StoredChunk::in_memory(self.metadata.clone())),
            _ if key.ends_with('0') => Some(StoredChunk::in_memory(self.chunk.clone())),
            _ => None,
        })
    }

    fn folders(&self, _: &str) -> Result<Option<Vec<String>>, DecodeError> {
        Ok(None)
    }
}

fn options() -> CubeOptions {
    CubeOptions { limits: Limits::default(), cache: Arc::new(ChunkCache::new(1 << 20)) }
}

/// Reads a NetCDF file, a GRIB file or a zipped Zarr store.
pub(super) fn file(bytes: &[u8]) -> bool {
    as_file(bytes, |path| is_read(Source::new(path).and_then(|file| Cube::open(&file, &options()))))
}

/// Reads a line of metadata, and then a chunk or a shard.
pub(super) fn store(bytes: &[u8]) -> bool {
    let Some(end) = bytes.iter().position(|&byte| byte == b'\n') else { return false };
    let store = OneArray { metadata: bytes[..end].to_vec(), chunk: bytes[end + 1..].to_vec() };
    is_read(Cube::open_store(Arc::new(store), &options()))
}

fn is_read(cube: Result<Cube, DecodeError>) -> bool {
    let reads = |variable: &Arc<Variable>| read(variable).is_ok();
    cube.is_ok_and(|cube| !cube.variables.is_empty() && cube.variables.iter().all(reads))
}

fn read(variable: &Arc<Variable>) -> Result<(), DecodeError> {
    let size = |shape: &[u64]| shape.iter().copied().fold(1, u64::saturating_mul);
    let (count, rank) = (size(&variable.shape()), variable.dimensions.len());
    let is_small = count.max(size(&variable.chunk_shape)) <= MAX_ELEMENTS;
    if variable.data_type == DataType::Text {
        return if is_small { variable.read_strings().map(drop) } else { Ok(()) };
    }
    if is_small {
        assert_eq!(variable.read_numbers()?.len() as u64, count);
    }
    for (x, y) in [(1, 0), (0, rank.saturating_sub(1))].into_iter().filter(|_| rank > 1) {
        let slice = Slice { x, y, indices: vec![0; rank], reinterpret: None, mask: None };
        let image = Arc::new(variable.slice(&slice)?);
        for block in image.blocks().take(if is_small { MAX_BLOCKS } else { 0 }) {
            assert_eq!(block.decode()?.bytes().len(), block.decoded_len());
        }
    }
    Ok(())
}

pub(super) fn files() -> Vec<Vec<u8>> {
    vec![classic(1), classic(5), hdf5(), zipped()]
}

/// A classic file with two records of a 2 by 3 field, and of a string.
fn classic(version: u8) -> Vec<u8> {
    let count = |value: u64| value.to_be_bytes()[if version == 5 { 0 } else { 4 }..].to_vec();
    let tag = |value: u32| value.to_be_bytes().to_vec();
    let name = |letter: u8| [count(1), vec![letter, 0, 0, 0]].concat();
    let attributes = [tag(12), count(1), name(b'a'), tag(3), count(2), vec![0, 1, 0, 2]].concat();
    let header = |start: u64| {
        let variable = |letter, dimensions: &[u64], code, offset| {
            let ids = dimensions.iter().flat_map(|&id| count(id)).collect();
            let rest = [attributes.clone(), tag(code), count(0), count(start + offset)].concat();
            [name(letter), count(dimensions.len() as u64), ids, rest].concat()
        };
        [
            [b"CDF".to_vec(), vec![version], count(2), tag(10), count(3)].concat(),
            [name(b't'), count(0), name(b'y'), count(2), name(b'x'), count(3)].concat(),
            [attributes.clone(), tag(11), count(2)].concat(),
            variable(b'v', &[0, 1, 2], 3, 0),
            variable(b's', &[0, 2], 2, 12),
        ]
        .concat()
    };
    [header(header(0).len() as u64), vec![b'A'; 32]].concat()
}

/// An HDF5 file of the first version, which has no checksums: a 4 by 4 dataset in two shuffled chunks.
fn hdf5() -> Vec<u8> {
    const UNDEFINED: u64 = u64::MAX;
    let [root, dataset, tree, chunks, end]: [u64; 5] = [96, 192, 384, 576, 608];
    let words =
        |values: &[u64]| -> Vec<u8> { values.iter().flat_map(|it| it.to_le_bytes()).collect() };
    let object = |messages: &[(u8, Vec<u8>)]| {
        let mut body = Vec::new();
        for (kind, content) in messages {
            let len = content.len().next_multiple_of(8);
            body.extend([*kind, 0, len as u8, 0, 0, 0, 0, 0]);
            body.extend(content.iter().copied().chain([0; 8]).take(len));
        }
        [vec![1, 0, messages.len() as u8, 0, 1, 0, 0, 0], words(&[body.len() as u64]), body]
            .concat()
    };
    let superblock = b"\x89HDF\r\n\x1a\n\0\0\0\0\0\x08\x08\0\x04\0\x10\0\0\0\0\0";
    let link_info = [vec![0, 0], words(&[UNDEFINED, UNDEFINED])].concat();
    let link = [vec![1, 0, 1, b'v'], words(&[dataset])].concat();
    let messages = [
        (1, words(&[0x0201, 4, 4])),
        (3, vec![0x10, 8, 0, 0, 2, 0, 0, 0, 0, 0, 16, 0]),
        (8, [vec![3, 2, 3], words(&[tree, 2 | 4 << 32, 2])].concat()),
        (11, words(&[0x0101, 2 | 1 << 48, 2])),
    ];
    let entries = words(&[UNDEFINED, UNDEFINED, 16, 0, 0, 0, chunks, 16, 2, 0, 0, chunks + 16]);
    let mut file = [superblock.to_vec(), words(&[0, UNDEFINED, end, UNDEFINED, 0, root])].concat();
    for (address, part) in [
        (root, object(&[(2, link_info), (6, link)])),
        (dataset, object(&messages)),
        (tree, [b"TREE\x01\0\x02\0".to_vec(), entries, words(&[0, 4, 0, 0])].concat()),
        (chunks, (0..32).collect()),
    ] {
        file.resize(address as usize, 0);
        file.extend(part);
    }
    file
}

fn zipped() -> Vec<u8> {
    let array = br#"{"shape":[3,4],"chunks":[2,2],"dtype":">u2","order":"F","fill_value":7}"#;
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in [("a/.zgroup", &b"{}"[..]), ("a/v/.zarray", array), ("a/v/0.0", &[1; 8])]
    {
        zip.start_file(name, SimpleFileOptions::default()).expect("a new name");
        zip.write_all(content).expect("memory");
    }
    zip.finish().expect("memory").into_inner()
}

/// A Blosc frame of one block of 32 bytes, in one stream.
fn blosc(flags: u8, stream: &[u8]) -> Vec<u8> {
    let sizes = [32, 32, 24 + stream.len() as u32, 20, stream.len() as u32];
    [&[2, 1, flags, 2], &sizes.map(u32::to_le_bytes).concat()[..], stream].concat()
}

pub(super) fn stores() -> Vec<Vec<u8>> {
    let version_2 = |dtype: &str, filters: &str, chunk: &[u8]| {
        let shapes = r#""node_type":"array","shape":[6,4],"chunks":[4,4],"fill_value":NaN"#;
        [
            format!(r#"{{{shapes},"dtype":"{dtype}","filters":[{filters}]}}"#).as_bytes(),
            b"\n",
            chunk,
        ]
        .concat()
    };
    let sharded = br#"{"zarr_format":3,"node_type":"array","shape":[4,2,3],"data_type":"int8",
        "chunk_grid":{"name":"regular","configuration":{"chunk_shape":[2,2,4]}},"fill_value":"0x01",
        "chunk_key_encoding":"default","codecs":[{"name":"sharding_indexed","configuration":{
        "chunk_shape":[2,2,2],"index_codecs":["bytes"],"codecs":[
        {"name":"transpose","configuration":{"order":[2,0,1]}},"bytes"]}}]}"#;
    let sharded: Vec<_> =
        sharded.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect();
    let index = [0, 8, u64::MAX, u64::MAX].map(u64::to_le_bytes).concat();
    let (blosclz, lz4) = ([1, 7, 9, 0xe0, 20, 1, 0, 5], [0x2f, 7, 9, 2, 0, 6, 0x50, 1, 2, 3, 4, 5]);
    let strings = [vec![16, 0, 0, 0], [1, 0, 0, 0, b'a'].repeat(16)].concat();
    let filters = r#"{"id":"delta","dtype":"<i4","astype":"<i2"},{"id":"lz4"}"#;
    vec![
        version_2("<i2", r#"{"id":"blosc"}"#, &blosc(0x01, &blosclz)),
        version_2(">f2", r#"{"id":"blosc"}"#, &blosc(0x24, &lz4)),
        version_2("<i4", filters, &[&[32, 0, 0, 0], &lz4[..]].concat()),
        version_2("|O", r#"{"id":"vlen-utf8"}"#, &strings),
        version_2("<U1", r#"{"id":"shuffle","elementsize":4}"#, &[0; 64]),
        [&sharded[..], b"\n", &[3; 8], &index].concat(),
    ]
}
