//! Tag values, read leniently by type but never beyond what the file can hold.

use super::structure::{Directory, Entry, Structure};
use crate::DecodeError;

/// Tag numbers.
pub(super) mod tag {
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
    pub(crate) const X_RESOLUTION: u16 = 282;
    pub(crate) const Y_RESOLUTION: u16 = 283;
    pub(crate) const PLANAR: u16 = 284;
    pub(crate) const GROUP_3_OPTIONS: u16 = 292;
    pub(crate) const RESOLUTION_UNIT: u16 = 296;
    pub(crate) const DATE_TIME: u16 = 306;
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
    pub(crate) const RPC_COEFFICIENTS: u16 = 50844;
}

/// TIFF's field types.
mod kind {
    pub(super) const BYTE: u16 = 1;
    pub(super) const SHORT: u16 = 3;
    pub(super) const LONG: u16 = 4;
    pub(super) const RATIONAL: u16 = 5;
    pub(super) const SIGNED_RATIONAL: u16 = 10;
    pub(super) const FLOAT: u16 = 11;
    pub(super) const DOUBLE: u16 = 12;
}

/// The tags of one directory. An absent tag reads as empty.
pub(super) struct Tags<'a> {
    structure: &'a mut Structure,
    directory: &'a Directory,
}

impl<'a> Tags<'a> {
    pub(super) fn new(structure: &'a mut Structure, directory: &'a Directory) -> Self {
        Self { structure, directory }
    }

    pub(super) fn integer(&mut self, tag: u16) -> Result<Option<u64>, DecodeError> {
        Ok(self.integers(tag)?.first().copied())
    }

    pub(super) fn integers(&mut self, tag: u16) -> Result<Vec<u64>, DecodeError> {
        match self.words(tag)? {
            (kind::FLOAT | kind::DOUBLE | kind::RATIONAL | kind::SIGNED_RATIONAL, _) => {
                Err(wrong_type(tag, "integers"))
            }
            (_, words) => Ok(words),
        }
    }

    pub(super) fn floats(&mut self, tag: u16) -> Result<Vec<f64>, DecodeError> {
        let (kind, words) = self.words(tag)?;
        let convert: fn(u64) -> f64 = match kind {
            kind::DOUBLE => f64::from_bits,
            kind::FLOAT => |word| f32::from_bits(word as u32).into(),
            kind::BYTE | kind::SHORT | kind::LONG => |word| word as f64,
            _ => return Err(wrong_type(tag, "floats")),
        };
        Ok(words.into_iter().map(convert).collect())
    }

    /// A tag's first value as a positive number, even if it is a fraction. `None` if it is unusable.
    pub(super) fn ratio(&mut self, tag: u16) -> Option<f64> {
        let entry = self.find(tag)?;
        let value = if entry.kind == kind::RATIONAL {
            let bytes = self.structure.values(entry, 1).ok()?;
            let part = |at: usize| Some(self.structure.number(bytes.get(at..at + 4)?) as f64);
            part(0)? / part(4)?
        } else {
            *self.floats(tag).ok()?.first()?
        };
        (value.is_finite() && value > 0.0).then_some(value)
    }

    pub(super) fn has(&self, tag: u16) -> bool {
        self.find(tag).is_some()
    }

    /// A tag as a string. If it is not UTF-8, bytes outside ASCII become `?`, which keeps the
    /// offsets in `GeoKeys` valid.
    pub(super) fn text(&mut self, tag: u16) -> Result<String, DecodeError> {
        let text = String::from_utf8(self.bytes(tag)?).unwrap_or_else(|error| {
            error
                .as_bytes()
                .iter()
                .map(|&byte| if byte.is_ascii() { char::from(byte) } else { '?' })
                .collect()
        });
        Ok(text.trim_end_matches('\0').to_owned())
    }

    pub(super) fn bytes(&mut self, tag: u16) -> Result<Vec<u8>, DecodeError> {
        self.find(tag).map_or(Ok(Vec::new()), |entry| self.structure.values(entry, 1))
    }

    fn words(&mut self, tag: u16) -> Result<(u16, Vec<u64>), DecodeError> {
        let Some(entry) = self.find(tag) else { return Ok((kind::BYTE, Vec::new())) };
        let bytes = self.structure.values(entry, size_of::<u64>() as u64)?;
        let values = bytes.chunks_exact(entry.value_size().unwrap_or(1));
        Ok((entry.kind, values.map(|value| self.structure.number(value)).collect()))
    }

    fn find(&self, tag: u16) -> Option<Entry> {
        self.directory.entries.iter().rfind(|entry| entry.tag == tag).copied()
    }
}

fn wrong_type(tag: u16, expected: &str) -> DecodeError {
    DecodeError::Damaged(format!("tag {tag} does not hold {expected}"))
}
