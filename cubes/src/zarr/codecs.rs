//! How an array's metadata says that its chunks are encoded. Errors describe what is not read.

use serde_json::Value;
use tilery_decode::Codec;

use super::element::Element;
use super::json::sizes;
use crate::pipeline::{MAX_STEPS, Step};

/// The encoding of an array's chunks.
#[derive(Debug, Default)]
pub(super) struct Encoding {
    pub(super) steps: Vec<Step>,
    pub(super) is_big_endian: bool,
    /// The dimensions of a stored chunk, from the slowest to the fastest.
    pub(super) order: Vec<usize>,
    pub(super) sharding: Option<Sharding>,
}

/// How chunks are packed into shards.
#[derive(Debug)]
pub(super) struct Sharding {
    pub(super) chunk_shape: Vec<u64>,
    /// The encoding of a shard's index.
    pub(super) index: Box<Encoding>,
    pub(super) is_index_first: bool,
}

/// The name and configuration of one of Zarr 3's extension points, which may be a bare name.
pub(super) fn named(value: &Value) -> Option<(&str, &Value)> {
    Some((value.as_str().or(value["name"].as_str())?, &value["configuration"]))
}

impl Encoding {
    fn new(rank: usize) -> Self {
        Self { order: (0..rank).collect(), ..Self::default() }
    }

    /// Reads a `.zarray`.
    pub(super) fn of_version_2(array: &Value, rank: usize) -> Result<Self, String> {
        let mut encoding = Self::new(rank);
        if array["order"] == "F" {
            encoding.order.reverse();
        }
        let filters = array["filters"].as_array().into_iter().flatten();
        for codec in filters.chain([&array["compressor"]]).filter(|codec| !codec.is_null()) {
            encoding.add(codec["id"].as_str().unwrap_or_default(), codec)?;
        }
        Ok(encoding)
    }

    /// Reads a list of `codecs` of Zarr 3.
    pub(super) fn of_version_3(codecs: &Value, rank: usize) -> Result<Self, String> {
        let codecs = codecs.as_array().ok_or("no list of codecs")?;
        let mut encoding = Self::new(rank);
        for codec in codecs {
            match named(codec).ok_or("a codec without a name")? {
                ("bytes" | "endian", settings) => {
                    encoding.is_big_endian = settings["endian"] == "big";
                }
                ("transpose", settings) => encoding.transpose(&settings["order"])?,
                ("sharding_indexed", settings) if codecs.len() == 1 => {
                    return Self::sharded(settings, rank);
                }
                ("sharding_indexed", _) => return Err("codecs around its shards".into()),
                (name, settings) => {
                    encoding.add(name.trim_start_matches("numcodecs."), settings)?;
                }
            }
        }
        Ok(encoding)
    }

    fn sharded(settings: &Value, rank: usize) -> Result<Self, String> {
        let inner = Self::of_version_3(&settings["codecs"], rank)?;
        let index = Box::new(Self::of_version_3(&settings["index_codecs"], rank + 1)?);
        if inner.sharding.is_some() {
            return Err("shards within shards".into());
        }
        let has_fixed_size = index.steps.iter().all(|step| matches!(step, Step::Crc { .. }));
        if !has_fixed_size || !index.order.is_sorted() || index.sharding.is_some() {
            return Err("a compressed or transposed index of its shards".into());
        }
        let chunk_shape = sizes(&settings["chunk_shape"]).ok_or("shards without a chunk shape")?;
        let is_index_first = settings["index_location"] == "start";
        Ok(Self { sharding: Some(Sharding { chunk_shape, index, is_index_first }), ..inner })
    }

    fn transpose(&mut self, order: &Value) -> Result<(), String> {
        let rank = self.order.len() as u64;
        let is_permutation = |order: &Vec<u64>| {
            order.len() as u64 == rank && (0..rank).all(|dimension| order.contains(&dimension))
        };
        // Filters that come earlier would have seen the elements in another order.
        let order = sizes(order).filter(is_permutation).filter(|_| self.steps.is_empty());
        let order = order.ok_or("a transposition that is invalid, or follows a filter")?;
        self.order = order.iter().map(|&dimension| self.order[dimension as usize]).collect();
        Ok(())
    }

    /// Adds a codec of Zarr 3 or of numcodecs.
    fn add(&mut self, name: &str, settings: &Value) -> Result<(), String> {
        let unknown =
            || format!("the codec \"{name}\"; rewrite it with Zstd, Blosc, LZ4, gzip or zlib");
        let number = |key: &str| Element::of_numpy(settings[key].as_str()?)?.number();
        let types = |plain: &str, stored: &str| {
            let plain = number(plain).ok_or_else(unknown)?;
            Ok::<_, String>((plain, number(stored).unwrap_or(plain)))
        };
        let scale = |(plain, stored)| Step::Scale {
            plain,
            stored,
            scale: settings["scale"].as_f64().unwrap_or(1.0),
            offset: settings["offset"].as_f64().unwrap_or(0.0),
        };
        let step = match name {
            "zlib" => Step::Compress(Codec::Deflate),
            "gzip" => Step::Compress(Codec::Gzip),
            "zstd" => Step::Compress(Codec::Zstd),
            "lz4" => Step::Compress(Codec::Lz4),
            "blosc" => Step::Blosc {
                has_lz4_or_zstd_inside: matches!(
                    settings["cname"].as_str(),
                    Some("lz4" | "lz4hc" | "zstd")
                ),
            },
            // Format 1 is xz.
            "lzma" if settings["format"].as_u64().unwrap_or(1) == 1 => Step::Compress(Codec::Lzma),
            "shuffle" => Step::Shuffle(settings["elementsize"].as_u64().unwrap_or(4) as usize),
            "crc32c" => {
                Step::Crc { is_castagnoli: true, is_first: settings["location"] == "start" }
            }
            "crc32" => Step::Crc { is_castagnoli: false, is_first: settings["location"] != "end" },
            "fletcher32" => Step::Fletcher32,
            "delta" => {
                types("dtype", "astype").map(|(plain, stored)| Step::Delta { plain, stored })?
            }
            "fixedscaleoffset" | "quantize" => scale(types("dtype", "astype")?),
            "astype" => scale(types("decode_dtype", "encode_dtype")?),
            // Rounding needs no undoing, and strings are split after all other steps.
            "bitround" | "vlen-utf8" | "vlen-bytes" => return Ok(()),
            _ => return Err(unknown()),
        };
        self.steps.push(step);
        if self.steps.len() > MAX_STEPS { Err(format!("over {MAX_STEPS} codecs")) } else { Ok(()) }
    }
}
