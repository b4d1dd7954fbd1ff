//! GeoTIFF's description of a CRS.

mod key;
mod read;
mod write;

pub(crate) use read::read;
pub(crate) use write::write;

const DIRECTORY_TAG: u16 = 34735;
const DOUBLES_TAG: u16 = 34736;
const ASCII_TAG: u16 = 34737;

/// The contents of TIFF tags 34735 to 34737, as they are in the file.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct GeoKeys {
    /// `GeoKeyDirectoryTag`.
    pub directory: Vec<u16>,
    /// `GeoDoubleParamsTag`.
    pub doubles: Vec<f64>,
    /// `GeoAsciiParamsTag`.
    pub ascii: String,
}

impl GeoKeys {
    /// Whether the tie point is a pixel's centre, so that the image starts half a pixel before it.
    pub fn pixel_is_point(&self) -> bool {
        self.short(key::RASTER_TYPE) == Some(key::PIXEL_IS_POINT)
    }

    /// Whether the coordinates are those of a projected CRS.
    pub fn is_projected(&self) -> bool {
        self.short(key::MODEL_TYPE) == Some(key::PROJECTED_MODEL)
    }

    /// The EPSG codes of the vertical CRS and of its unit.
    pub fn vertical_codes(&self) -> (Option<u16>, Option<u16>) {
        (self.short(key::VERTICAL_CRS), self.short(key::VERTICAL_UNIT))
    }

    /// A key's tag, count, and value or offset.
    fn entry(&self, key: u16) -> Option<(u16, usize, u16)> {
        let (header, entries) = self.directory.as_chunks::<4>().0.split_first()?;
        let entry = entries.iter().take(usize::from(header[3])).find(|entry| entry[0] == key)?;
        Some((entry[1], usize::from(entry[2]), entry[3]))
    }

    fn short(&self, key: u16) -> Option<u16> {
        match self.entry(key)? {
            (0, _, value) => Some(value),
            (DIRECTORY_TAG, _, offset) => self.directory.get(usize::from(offset)).copied(),
            _ => None,
        }
    }

    /// A key's EPSG code, unless it says undefined or user-defined.
    fn code(&self, key: u16) -> Option<u32> {
        self.short(key).filter(|&code| code != 0 && code != key::USER_DEFINED).map(u32::from)
    }

    fn numbers(&self, key: u16) -> Option<&[f64]> {
        let (_, count, offset) = self.entry(key).filter(|entry| entry.0 == DOUBLES_TAG)?;
        self.doubles.get(usize::from(offset)..)?.get(..count)
    }

    fn number(&self, key: u16) -> Option<f64> {
        self.numbers(key)?.first().copied()
    }

    fn text(&self, key: u16) -> Option<&str> {
        let (_, count, offset) = self.entry(key).filter(|entry| entry.0 == ASCII_TAG)?;
        let start = self.ascii.floor_char_boundary(usize::from(offset));
        let text = &self.ascii[start..self.ascii.ceil_char_boundary(start + count)];
        Some(text.trim_end_matches(['|', '\0']))
    }
}
