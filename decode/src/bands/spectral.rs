//! Finds the red, green and blue bands from band descriptions and wavelengths.

use std::ops::RangeInclusive;

use crate::Bands;
use crate::bands::finite;

/// For red, green and blue: the name, the ideal wavelength and the accepted range, in nanometres.
const CHANNELS: [(&str, f64, RangeInclusive<f64>); 3] = [
    ("red", 655.0, 615.0..=695.0),
    ("green", 555.0, 515.0..=590.0),
    ("blue", 480.0, 440.0..=514.0),
];
/// With any of these, a band named after a colour is another band, such as "red edge".
const QUALIFIERS: [&str; 8] = ["edge", "infra", "near", "coastal", "deep", "ultra", "far", "i"];
const WAVELENGTH_ITEMS: [&str; 4] =
    ["central_wavelength_um", "wavelength", "center_wavelength", "central_wavelength"];

impl Bands {
    /// The bands of a true-colour image, by their names, their wavelengths or a sensor's band numbers.
    pub fn described_colours(&self) -> Option<[u32; 3]> {
        let words: Vec<_> = self.names.iter().map(|name| words(name)).collect();
        let by_name = CHANNELS.map(|(colour, ..)| {
            words.iter().position(|words| has(words, &[colour]) && !has(words, &QUALIFIERS))
        });
        let by_wavelength = CHANNELS.map(|(_, ideal, range)| {
            let known = (0..words.len())
                .filter_map(|band| Some((band, self.nanometres(band, &words[band])?)));
            let near = known.filter(|(_, nanometres)| range.contains(nanometres));
            near.min_by(|a, b| (a.1 - ideal).abs().total_cmp(&(b.1 - ideal).abs()))
                .map(|(band, _)| band)
        });
        [by_name, by_wavelength, self.by_band_number()].into_iter().find_map(|bands| {
            let [red, green, blue] = bands
                .map(|band| band.map(|band| band as u32).filter(|&band| Some(band) != self.alpha));
            Some([red?, green?, blue?]).filter(|_| red != green && green != blue && red != blue)
        })
    }

    /// Whether a band's description says that it is infrared.
    pub(crate) fn is_infrared(&self, band: u32) -> bool {
        has(&words(&self.names[band as usize]), &["nir", "ir", "infrared", "infra"])
    }

    /// A band's wavelength, from its metadata or from a description such as "665 nm".
    fn nanometres(&self, band: usize, words: &[String]) -> Option<f64> {
        let is_wavelength =
            |key: &str| WAVELENGTH_ITEMS.iter().any(|item| item.eq_ignore_ascii_case(key));
        let item = self.metadata[band].iter().find(|(key, _)| is_wavelength(key));
        let listed = item.and_then(|(_, text)| finite(text.split_whitespace().next()?));
        let is_unit = |word: &str| {
            matches!(word, "nm" | "um" | "µm" | "μm")
                || word.starts_with("nanomet")
                || word.starts_with("micro")
        };
        let described =
            || words.windows(2).filter(|pair| is_unit(&pair[1])).find_map(|pair| finite(&pair[0]));
        let length = self.wavelengths.get(&band).copied().or(listed).or_else(described)?;
        Some(if length < 20.0 { length * 1000.0 } else { length })
    }

    /// The RGB bands by names such as `B04` (Sentinel-2), `SR_B4` (Landsat) and `sur_refl_b01`
    /// (MODIS).
    fn by_band_number(&self) -> [Option<usize>; 3] {
        let is_modis = self.names.iter().any(|name| name.starts_with("sur_refl_b"));
        let number = |name: &String| {
            let mut parts = name.split(|character: char| !character.is_alphanumeric());
            let letter = if is_modis { 'b' } else { 'B' };
            parts.find_map(|part| part.strip_prefix(letter)?.parse::<usize>().ok())
        };
        let numbers: Vec<_> = self.names.iter().map(number).collect();
        let find =
            |band_number: usize| numbers.iter().position(|&number| number == Some(band_number));
        // Landsat 4 to 7 begin with blue, and their band 6 is thermal.
        let is_thematic_mapper = [1, 5, 7].map(find).iter().all(Option::is_some)
            && find(6).is_none_or(|band| self.names[band].starts_with("ST_"));
        let only_counts =
            numbers.len() <= 4 && (1..=numbers.len()).map(Some).eq(numbers.iter().copied());
        match () {
            () if is_modis => [1, 4, 3].map(find),
            () if only_counts => [None; 3],
            () if is_thematic_mapper => [3, 2, 1].map(find),
            () => [4, 3, 2].map(find),
        }
    }
}

/// A description's runs of letters and its numbers, in lower case.
fn words(description: &str) -> Vec<String> {
    let kind = |character: &char| {
        (character.is_alphabetic(), character.is_ascii_digit() || *character == '.')
    };
    let characters: Vec<_> = description.chars().take(256).flat_map(char::to_lowercase).collect();
    let runs = characters
        .chunk_by(|a, b| kind(a) == kind(b))
        .filter(|run| kind(&run[0]) != (false, false));
    runs.map(String::from_iter).collect()
}

fn has(words: &[String], any_of: &[&str]) -> bool {
    words.iter().any(|word| any_of.contains(&word.as_str()))
}
