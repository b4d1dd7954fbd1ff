//! What a raster's bands mean: colours, alpha, nodata, scale, offset, units and classes.

pub(crate) mod classes;
mod spectral;
pub(crate) mod units;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use self::classes::{Class, Classes};
use crate::Nodata;

/// The RGBA colour of each index.
pub type Palette = Arc<[[u8; 4]]>;

/// The meaning of a raster's bands. Indices count from 0.
#[derive(Clone, Debug, Default)]
pub struct Bands {
    /// Each band's description; empty if it has none.
    pub names: Vec<String>,
    /// Each band's scale and offset, from stored to physical values.
    pub scaling: Vec<(f64, f64)>,
    /// The unit of each band's physical values; empty if it has none.
    pub units: Vec<String>,
    /// The names and colours of values, for the bands that have them.
    pub classes: BTreeMap<u32, Classes>,
    /// Central wavelengths in micrometres, from GDAL's `IMAGERY` domain.
    pub(crate) wavelengths: BTreeMap<usize, f64>,
    /// Each band's items of GDAL metadata, such as `STATISTICS_MINIMUM`.
    pub metadata: Vec<BTreeMap<String, String>>,
    /// The bands that the file marks as red, green and blue.
    pub colour: Option<[u32; 3]>,
    /// The bands of a true-colour image: by their descriptions, or else as they are marked.
    pub true_colour: Option<[u32; 3]>,
    /// When the data was taken, as the file's metadata spells it.
    pub acquired: Option<String>,
    /// `TIFFTAG_DATETIME`.
    pub written: Option<String>,
    /// The alpha band.
    pub alpha: Option<u32>,
    /// Whether colours are stored multiplied by alpha.
    pub premultiplied: bool,
    /// Whether the lowest value is white.
    pub min_is_white: bool,
    /// The colours of the first band's values.
    pub palette: Option<Palette>,
    /// The declared nodata value.
    pub nodata: Option<Nodata>,
    /// GDAL's `NODATA_VALUES`: a value for each band, which together mark a pixel as missing.
    pub nodata_values: Vec<f64>,
}

impl Bands {
    /// `count` bands of which nothing is known.
    pub fn new(count: usize) -> Self {
        Self {
            names: vec![String::new(); count],
            scaling: vec![(1.0, 0.0); count],
            units: vec![String::new(); count],
            metadata: vec![BTreeMap::new(); count],
            ..Self::default()
        }
    }

    /// Derives alpha, true colour and units, once all metadata has been read, sidecars included.
    pub(crate) fn finish(&mut self, vertical_unit: Option<&str>) {
        self.alpha = self.alpha.filter(|&band| !self.is_infrared(band));
        self.true_colour = self.described_colours().or(self.colour);
        for (unit, items) in
            self.units.iter_mut().zip(&self.metadata).filter(|(unit, _)| unit.is_empty())
        {
            let is_unit =
                |key: &str| ["units", "unit"].iter().any(|name| name.eq_ignore_ascii_case(key));
            let listed = items.iter().find(|(key, _)| is_unit(key)).map(|(_, unit)| unit.trim());
            *unit = listed.or(vertical_unit).unwrap_or_default().into();
        }
    }

    /// Metres in one unit of a band's physical values; 1 unless it declares another unit of length.
    pub fn metres_per_unit(&self, band: u32) -> f64 {
        units::metres_in(&self.units[band as usize]).unwrap_or(1.0)
    }

    /// The bands that hold values: all but alpha.
    pub fn values(&self) -> Vec<u32> {
        (0..self.names.len() as u32).filter(|&band| Some(band) != self.alpha).collect()
    }

    /// A band's colour interpretation, as GDAL names it.
    pub fn role(&self, band: u32) -> &'static str {
        self.role_among(self.colour, band)
    }

    /// A band's colour interpretation, with `colours` as the red, green and blue bands.
    pub fn role_among(&self, colours: Option<[u32; 3]>, band: u32) -> &'static str {
        match colours.and_then(|colours| colours.iter().position(|&colour| colour == band)) {
            Some(channel) => ["red", "green", "blue"][channel],
            None if self.alpha == Some(band) => "alpha",
            None if band > 0 => "undefined",
            None if self.palette.is_some() => "palette",
            None => "gray",
        }
    }

    /// Applies GDAL's colour interpretations, by band. A lone band is never taken for alpha.
    pub(crate) fn interpret(&mut self, roles: &[(usize, &str)]) {
        let count = self.names.len();
        let find = |name: &str| {
            let mut named = roles
                .iter()
                .filter(|(band, role)| *band < count && role.trim().eq_ignore_ascii_case(name));
            named.next().map(|(band, _)| *band as u32)
        };
        // GDAL lists only the bands that differ from the file's colour model.
        let unchanged = |channel: usize| {
            self.colour
                .map(|colour| colour[channel])
                .filter(|&band| roles.iter().all(|role| role.0 != band as usize))
        };
        let [red, green, blue] = [(0, "red"), (1, "green"), (2, "blue")]
            .map(|(channel, name)| find(name).or(unchanged(channel)));
        self.colour = red.zip(green).zip(blue).map(|((red, green), blue)| [red, green, blue]);
        self.alpha = find("alpha").or(self.alpha).filter(|_| count > 1);
    }

    /// Takes the date from an item of the file's metadata, if the item's name is one for that.
    pub(crate) fn read_date(&mut self, name: &str, text: &str) {
        const NAMES: [&str; 8] = [
            "acquisitiondatetime",
            "acquisition_date",
            "date_acquired",
            "sensing_time",
            "product_start_time",
            "time_coverage_start",
            "start_datetime",
            "datetime",
        ];
        if NAMES.iter().any(|known| known.eq_ignore_ascii_case(name)) {
            self.acquired.get_or_insert_with(|| text.chars().take(64).collect());
        }
    }

    /// Parses `NODATA_VALUES`. As in GDAL, the list counts only if it has a number for every band.
    pub(crate) fn read_nodata_values(&mut self, text: &str) {
        let values: Option<Vec<_>> = text.split_whitespace().map(finite).collect();
        self.nodata_values =
            values.filter(|values| values.len() == self.names.len()).unwrap_or_default();
    }
}

pub(crate) fn finite(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|value: &f64| value.is_finite())
}
