//! What a raster's bands mean: colours, alpha, nodata, scale, offset, units and classes.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::tiff::{Tags, tag};
use crate::{BlockImage, Classes, DecodeError, Nodata, SampleType, classes, units};

/// The RGBA colour of each index.
pub type Palette = Arc<[[u8; 4]]>;

/// The meaning of a raster's bands. Indices count from 0.
#[derive(Clone, Debug, Default)]
pub struct Bands {
    /// Each band's name, or nothing.
    pub names: Vec<String>,
    /// Each band's scale and offset, from stored to physical values.
    pub scaling: Vec<(f64, f64)>,
    /// The unit of each band's physical values, or nothing.
    pub units: Vec<String>,
    /// The names and colours of values, for the bands that have them.
    pub classes: BTreeMap<u32, Classes>,
    /// Central wavelengths in micrometres, from GDAL's `IMAGERY` domain.
    pub(crate) wavelengths: BTreeMap<usize, f64>,
    /// Each band's items of GDAL metadata, such as `STATISTICS_MINIMUM`.
    pub metadata: Vec<BTreeMap<String, String>>,
    /// The bands that the file marks as red, green and blue.
    pub colour: Option<[u32; 3]>,
    /// The bands of a true-colour picture: by their descriptions, or else as they are marked.
    pub true_colour: Option<[u32; 3]>,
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
    pub(crate) fn read(tags: &mut Tags<'_>, image: &BlockImage) -> Result<Self, DecodeError> {
        let count = image.bands as usize;
        let photometric = tags.integer(tag::PHOTOMETRIC)?.unwrap_or(1);
        if let Some(name) = unsupported_colour_model(photometric) {
            return Err(DecodeError::Unsupported(format!(
                "{name} colour; grey, RGB, YCbCr and palettes are read"
            )));
        }
        let extras = tags.integers(tag::EXTRA_SAMPLES)?;
        let alpha =
            (0..image.bands).rev().zip(extras.iter().rev()).find(|(_, kind)| matches!(kind, 1 | 2));
        let mut bands = Self {
            names: vec![String::new(); count],
            scaling: vec![(1.0, 0.0); count],
            units: vec![String::new(); count],
            classes: BTreeMap::new(),
            wavelengths: BTreeMap::new(),
            true_colour: None,
            metadata: vec![BTreeMap::new(); count],
            colour: (matches!(photometric, 2 | 6) && count >= 3).then_some([0, 1, 2]),
            alpha: alpha.map(|(band, _)| band),
            premultiplied: alpha.is_some_and(|(_, &kind)| kind == 1),
            min_is_white: photometric == 0,
            palette: palette(&tags.integers(tag::COLOUR_MAP)?, image.sample),
            nodata: tags.text(tag::GDAL_NODATA)?.parse().ok(),
            nodata_values: Vec::new(),
        };
        bands.read_gdal_metadata(&tags.text(tag::GDAL_METADATA)?);
        Ok(bands)
    }

    /// Draws the conclusions that need all of the metadata, side files included.
    pub(crate) fn conclude(&mut self, vertical_unit: Option<&str>) {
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

    /// As [`Self::role`], with these as the red, green and blue bands.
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
        // Only the bands that differ from the TIFF's own model are listed.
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

    /// As in GDAL, the list counts only if it has a number for every band.
    pub(crate) fn read_nodata_values(&mut self, text: &str) {
        let values: Option<Vec<_>> = text.split_whitespace().map(finite).collect();
        self.nodata_values =
            values.filter(|values| values.len() == self.names.len()).unwrap_or_default();
    }

    fn read_gdal_metadata(&mut self, xml: &str) {
        // Metadata only adds detail, so text that is not XML is passed over, as GDAL does.
        let document = crate::xml::parse(xml);
        let mut roles = Vec::new();
        for item in document
            .iter()
            .flat_map(roxmltree::Document::descendants)
            .filter(|node| node.has_tag_name("Item"))
        {
            if item.attribute("name") == Some("NODATA_VALUES") && !item.has_attribute("sample") {
                self.read_nodata_values(item.text().unwrap_or_default());
            }
            let band = item.attribute("sample").and_then(|band| band.parse::<usize>().ok());
            let Some(band) = band.filter(|&band| band < self.names.len()) else { continue };
            let text = item.text().unwrap_or_default();
            match item.attribute("role") {
                Some("scale") => self.scaling[band].0 = finite(text).unwrap_or(1.0),
                Some("offset") => self.scaling[band].1 = finite(text).unwrap_or(0.0),
                Some("description") => self.names[band] = unescape(text),
                Some("unittype") => self.units[band] = unescape(text.trim()),
                Some("rat") => {
                    self.classes.extend(classes::from_xml(item).map(|found| (band as u32, found)));
                }
                None if item.attribute("name") == Some("CENTRAL_WAVELENGTH_UM")
                    && item.has_attribute("domain") =>
                {
                    self.wavelengths.extend(finite(text).map(|length| (band, length)));
                }
                Some("colorinterp") => roles.push((band, text)),
                None if item.attribute("domain").is_none() => {
                    let name = item.attribute("name");
                    self.metadata[band].extend(name.map(|name| (name.into(), unescape(text))));
                }
                _ => {}
            }
        }
        self.interpret(&roles);
    }
}

/// GDAL escapes an item's text twice, and the XML parser undoes that once.
fn unescape(text: &str) -> String {
    let signs = [("&lt;", "<"), ("&gt;", ">"), ("&quot;", "\""), ("&apos;", "'"), ("&amp;", "&")];
    signs.into_iter().fold(text.into(), |text, (escaped, sign)| text.replace(escaped, sign))
}

pub(crate) fn finite(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|value: &f64| value.is_finite())
}

fn unsupported_colour_model(photometric: u64) -> Option<&'static str> {
    match photometric {
        5 => Some("CMYK"),
        8..=10 => Some("L*a*b*"),
        32844 | 32845 => Some("LogLuv"),
        _ => None,
    }
}

fn palette(levels: &[u64], sample: SampleType) -> Option<Palette> {
    let count = levels.len() / 3;
    // Levels should span 16 bits, but some writers store 8.
    let shift = if levels.iter().all(|&level| level < 256) { 0 } else { 8 };
    let colour = |index: usize| {
        let level = |channel: usize| (levels[channel * count + index] >> shift) as u8;
        [level(0), level(1), level(2), 255]
    };
    (count > 0 && !sample.is_float()).then(|| (0..count.min(1 << 16)).map(colour).collect())
}
