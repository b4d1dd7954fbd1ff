//! Tag values, read leniently by type but never beyond what the file can hold.

use std::io::{self, Read, Seek};

use tiff::TiffError;
use tiff::decoder::{Decoder, IfdDecoder};
use tiff::tags::{ByteOrder, Tag, Type};

use crate::DecodeError;

/// Tag numbers.
pub(crate) mod tag {
    pub(crate) const SUBFILE_TYPE: u16 = 254;
    pub(crate) const WIDTH: u16 = 256;
    pub(crate) const HEIGHT: u16 = 257;
    pub(crate) const BITS_PER_SAMPLE: u16 = 258;
    pub(crate) const COMPRESSION: u16 = 259;
    pub(crate) const PHOTOMETRIC: u16 = 262;
    pub(crate) const FILL_ORDER: u16 = 266;
    pub(crate) const STRIP_OFFSETS: u16 = 273;
    pub(crate) const SAMPLES_PER_PIXEL: u16 = 277;
    pub(crate) const ROWS_PER_STRIP: u16 = 278;
    pub(crate) const STRIP_LENGTHS: u16 = 279;
    pub(crate) const PLANAR: u16 = 284;
    pub(crate) const PREDICTOR: u16 = 317;
    pub(crate) const COLOUR_MAP: u16 = 320;
    pub(crate) const TILE_WIDTH: u16 = 322;
    pub(crate) const TILE_HEIGHT: u16 = 323;
    pub(crate) const TILE_OFFSETS: u16 = 324;
    pub(crate) const TILE_LENGTHS: u16 = 325;
    pub(crate) const SUB_DIRECTORIES: u16 = 330;
    pub(crate) const EXTRA_SAMPLES: u16 = 338;
    pub(crate) const SAMPLE_FORMAT: u16 = 339;
    pub(crate) const JPEG_TABLES: u16 = 347;
    pub(crate) const PIXEL_SCALE: u16 = 33550;
    pub(crate) const TIE_POINTS: u16 = 33922;
    pub(crate) const TRANSFORMATION: u16 = 34264;
    pub(crate) const GEO_KEYS: u16 = 34735;
    pub(crate) const GEO_DOUBLES: u16 = 34736;
    pub(crate) const GEO_ASCII: u16 = 34737;
    pub(crate) const GDAL_METADATA: u16 = 42112;
    pub(crate) const GDAL_NODATA: u16 = 42113;
}

/// The tags of one directory. An absent tag reads as empty.
pub(crate) struct Tags<'a> {
    directory: IfdDecoder<'a>,
    big_endian: bool,
    file_size: u64,
}

impl<'a> Tags<'a> {
    pub(super) fn new(
        decoder: &'a mut Decoder<impl Read + Seek>,
        directory: &'a tiff::Directory,
        file_size: u64,
    ) -> Self {
        let big_endian = decoder.byte_order() == ByteOrder::BigEndian;
        Self { directory: decoder.read_directory_tags(directory), big_endian, file_size }
    }

    pub(crate) fn integer(&mut self, tag: u16) -> Result<Option<u64>, DecodeError> {
        Ok(self.integers(tag)?.first().copied())
    }

    pub(crate) fn integers(&mut self, tag: u16) -> Result<Vec<u64>, DecodeError> {
        match self.words(tag)? {
            (Type::FLOAT | Type::DOUBLE | Type::RATIONAL | Type::SRATIONAL, _) => {
                Err(wrong_type(tag, "integers"))
            }
            (_, words) => Ok(words),
        }
    }

    pub(crate) fn floats(&mut self, tag: u16) -> Result<Vec<f64>, DecodeError> {
        let (kind, words) = self.words(tag)?;
        let convert: fn(u64) -> f64 = match kind {
            Type::DOUBLE => f64::from_bits,
            Type::FLOAT => |word| f32::from_bits(word as u32).into(),
            Type::BYTE | Type::SHORT | Type::LONG => |word| word as f64,
            _ => return Err(wrong_type(tag, "floats")),
        };
        Ok(words.into_iter().map(convert).collect())
    }

    /// Bytes outside ASCII that are not UTF-8 become `?`, which keeps GeoKeys' offsets valid.
    pub(crate) fn text(&mut self, tag: u16) -> Result<String, DecodeError> {
        let text = String::from_utf8(self.bytes(tag)?).unwrap_or_else(|error| {
            error
                .as_bytes()
                .iter()
                .map(|&byte| if byte.is_ascii() { char::from(byte) } else { '?' })
                .collect()
        });
        Ok(text.trim_end_matches('\0').to_owned())
    }

    pub(crate) fn bytes(&mut self, tag: u16) -> Result<Vec<u8>, DecodeError> {
        Ok(self.raw(tag)?.1)
    }

    fn words(&mut self, tag: u16) -> Result<(Type, Vec<u64>), DecodeError> {
        let (kind, mut bytes) = self.raw(tag)?;
        let words = bytes.chunks_exact_mut(size_of_type(kind)).map(|value| {
            if !self.big_endian {
                value.reverse();
            }
            value.iter().fold(0, |word, &byte| word << 8 | u64::from(byte))
        });
        Ok((kind, words.collect()))
    }

    fn raw(&mut self, number: u16) -> Result<(Type, Vec<u8>), DecodeError> {
        let tag = Tag::from_u16_exhaustive(number);
        let Some(entry) = self.directory.find_entry(tag) else {
            return Ok((Type::BYTE, Vec::new()));
        };
        let len = entry.count().saturating_mul(size_of_type(entry.field_type()) as u64);
        if len > self.file_size {
            return Err(DecodeError::Cut(format!(
                "tag {number} claims {len} bytes of a file of {}",
                self.file_size
            )));
        }
        let mut bytes = vec![0; len as usize];
        self.directory.find_tag_bytes(tag, &mut bytes, 0).map_err(structure_error)?;
        Ok((entry.field_type(), bytes))
    }
}

fn size_of_type(kind: Type) -> usize {
    match kind {
        Type::BYTE | Type::SBYTE | Type::ASCII | Type::UNDEFINED => 1,
        Type::SHORT | Type::SSHORT => 2,
        Type::LONG | Type::SLONG | Type::FLOAT | Type::IFD => 4,
        _ => 8,
    }
}

fn wrong_type(tag: u16, expected: &str) -> DecodeError {
    DecodeError::Damaged(format!("tag {tag} does not hold {expected}"))
}

pub(super) fn structure_error(error: TiffError) -> DecodeError {
    match error {
        TiffError::IoError(error)
            if matches!(
                error.kind(),
                io::ErrorKind::UnexpectedEof | io::ErrorKind::InvalidInput
            ) =>
        {
            DecodeError::Cut("a directory or a tag lies past its end".into())
        }
        TiffError::IoError(error) => error.into(),
        TiffError::UnsupportedError(error) => DecodeError::Unsupported(error.to_string()),
        other => DecodeError::Damaged(format!("its TIFF directory is invalid ({other})")),
    }
}
