//! What the name of a Sentinel-2, Landsat or HLS band file says: its scene, its band, and how its
//! values are stored.

use std::sync::LazyLock;

use regex_lite::Regex;
use tilery_catalogs::BitField;
use tilery_decode::{Bands, Class, Classes, Nodata, SampleType};

use crate::period::Period;

/// A band's code at the end of a file's name, with what comes before it and any resolution after it.
static BAND: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)^(?:(?<scene>.*?)[_. -])??(?<band>(?:S[RT]_|TOA_)?B(?:AND)?\d\d?(?:_VCID_[12])?|B8A|BQA|SCL|AOT|WVP|FMASK|PIXEL_QA|QA_PIXEL|QA_RADSAT|SR_QA_AEROSOL|SR_CLOUD_QA|ST_QA|COASTAL|BLUE|GREEN|RED|REDEDGE[123]|NIR|NIR0[89]|SWIR16|SWIR22)(?:_\d\dm)?(?:_\(Raw\))?\.(?:tiff?|jp2)(?:\.gz)?$",
    )
});
/// The files of a product that are neither bands nor worth a mention among those that are left out.
static ANCILLARY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)(?:^MSK_|(?:^|[_.])(?:TCI|PVI|L2A_PVI|[SV][AZ]A|ST_[A-Z]{4,5}|SR_ATMOS_OPACITY)(?:_\d\dm)?\.(?:tiff?|jp2)$)",
    )
});
/// The agencies' own names: a Sentinel-2 band, a Sentinel-2 scene on AWS, a Landsat scene, and HLS.
static SENTINEL: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"T\d\d[A-Z]{3}_\d{8}T\d{6}_|S2[A-D]_OPER_MSI_L1C"));
static SENTINEL_COG: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"S2[A-D]_\d\d?[A-Z]{3}_\d{8}_\d+_L(?:1C|2A)"));
static LANDSAT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"L[COTE]0?(?<n>[4-9])(?:_L(?<level>[12])[A-Z]{2}_\d{6}_\d{8}(?:_\d{8})?_(?<collection>0\d)|\d{13}[A-Z]{3}\d\d)",
    )
});
static HLS: LazyLock<Regex> = LazyLock::new(|| pattern(r"HLS\.(?<sensor>[LS])30\."));
/// What people call the satellites when they rename files.
static RENAMED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)(?:^|[^a-z0-9])(?:(?<sentinel>s2[a-d]?|sentinel[-_ ]?2)|(?:l[cte]?0?|landsat[-_ ]?)(?<n>[4-9]))(?:[^a-z0-9]|$)",
    )
});
/// The processing baseline, in the name of a `.SAFE` folder or in its metadata.
static BASELINE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:_N|<PROCESSING_BASELINE>)(?<major>\d\d)\.?\d\d[_<]"));

/// From baseline 04.00, which began on this day, ESA adds 1,000 to each reflectance.
const FIRST_DAY_WITH_OFFSET: &str = "2022-01-25";

const SENTINEL_BANDS: [&str; 12] = [
    "coastal", "blue", "green", "red", "rededge1", "rededge2", "rededge3", "nir", "nir09",
    "cirrus", "swir16", "swir22",
];
const OLI_BANDS: [&str; 11] = [
    "coastal", "blue", "green", "red", "nir", "swir16", "swir22", "pan", "cirrus", "lwir11",
    "lwir12",
];
const TM_BANDS: [&str; 8] = ["blue", "green", "red", "nir", "swir16", "lwir", "swir22", "pan"];

/// Sentinel-2's scene classification, from the value 1 on.
const SCENE_CLASSES: [(&str, [u8; 3]); 11] = [
    ("saturated or defective", [255, 0, 0]),
    ("topographic shadow", [47, 47, 47]),
    ("cloud shadow", [100, 50, 0]),
    ("vegetation", [0, 160, 0]),
    ("not vegetated", [255, 230, 90]),
    ("water", [0, 0, 255]),
    ("unclassified", [128, 128, 128]),
    ("cloud, medium probability", [192, 192, 192]),
    ("cloud, high probability", [255, 255, 255]),
    ("thin cirrus", [100, 200, 255]),
    ("snow or ice", [255, 150, 255]),
];

/// The names and lengths of bit fields, from the lowest bit on: of Landsat Collection 2's `QA_PIXEL`,
/// and of HLS's `Fmask`.
const LANDSAT_BITS: [(&str, u32); 12] = [
    ("fill", 1),
    ("dilated_cloud", 1),
    ("cirrus", 1),
    ("cloud", 1),
    ("cloud_shadow", 1),
    ("snow", 1),
    ("clear", 1),
    ("water", 1),
    ("cloud_confidence", 2),
    ("cloud_shadow_confidence", 2),
    ("snow_confidence", 2),
    ("cirrus_confidence", 2),
];
const HLS_BITS: [(&str, u32); 7] = [
    ("cirrus", 1),
    ("cloud", 1),
    ("adjacent", 1),
    ("cloud_shadow", 1),
    ("snow", 1),
    ("water", 1),
    ("aerosol", 2),
];

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// The instrument, which decides what a band's number means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Sensor {
    Sentinel,
    /// Landsat 8 and 9.
    Oli,
    /// Landsat 4, 5 and 7.
    ThematicMapper,
}

/// A file that is named as one band of a scene.
#[derive(Clone, Debug)]
pub(super) struct BandFile {
    /// What the paths of the scene's files share.
    pub(super) scene: String,
    /// The band as the file's name spells it, such as `B04` or `SR_B4`.
    pub(super) code: String,
    /// The band's number, without the letter of `B8A`.
    pub(super) number: Option<usize>,
    /// The whole path, in which the product is recognised.
    path: String,
}

/// How a band's values are stored, as far as its product is known.
#[derive(Clone, Debug, Default)]
pub(crate) struct Encoding {
    /// STAC's name for the band's spectral range.
    pub(crate) common_name: Option<&'static str>,
    pub(crate) scaling: Option<(f64, f64)>,
    pub(crate) nodata: Option<Nodata>,
    pub(crate) unit: Option<&'static str>,
    pub(crate) classes: Option<Classes>,
    pub(crate) bit_fields: Vec<BitField>,
    /// Whether the values are codes or flags, which must not be averaged.
    pub(crate) is_categorical: bool,
}

/// Whether a file is a product's preview, mask or angle, and no band.
pub(super) fn is_ancillary(name: &str) -> bool {
    ANCILLARY.is_match(name.rsplit('/').next().unwrap_or(name))
}

/// The nodata value that a file has by its product, and does not declare. The file is one band or
/// Sentinel-2's true-colour image, under the agency's own name.
pub(super) fn undeclared_nodata(path: &str, bands: &Bands, sample: SampleType) -> Option<Nodata> {
    // Testing for the first letters spares most files the patterns.
    let name = path.rsplit('/').next().filter(|name| name.starts_with(['T', 'L', 'S']));
    let name = name.filter(|_| bands.nodata.is_none() && !sample.is_float())?;
    if bands.names.len() > 1 {
        return (SENTINEL.is_match(name) && name.contains("_TCI")).then_some(Nodata::Integer(0));
    }
    product_encoding(name, sample)?.nodata
}

impl BandFile {
    /// Reads the path `name` within `folder`.
    pub(super) fn of(folder: &str, name: &str) -> Option<Self> {
        let (parent, file) = name.rsplit_once('/').unwrap_or(("", name));
        let found = BAND.captures(file).filter(|_| !is_ancillary(file))?;
        // Level 2A has a folder for each resolution.
        let parent = ["R10m", "R20m", "R60m"].iter().fold(parent, |parent, resolution| {
            parent.strip_suffix(resolution).map_or(parent, |rest| rest.trim_end_matches('/'))
        });
        let (prefix, code) = (found.name("scene").map_or("", |text| text.as_str()), &found["band"]);
        let digits = code.trim_start_matches(|letter: char| !letter.is_ascii_digit());
        let is_numbered = code.to_ascii_uppercase().split('_').any(|part| {
            part.starts_with('B') && part.ends_with(|last: char| last.is_ascii_digit())
        });
        Some(Self {
            scene: [parent, prefix]
                .iter()
                .filter(|part| !part.is_empty())
                .copied()
                .collect::<Vec<_>>()
                .join("/"),
            number: digits
                .split('_')
                .next()
                .and_then(|digits| digits.parse().ok())
                .filter(|_| is_numbered),
            code: code.into(),
            path: format!("{folder}/{name}"),
        })
    }

    /// Whether the path is as an agency gives it, and so certainly that of a band.
    pub(super) fn is_official(&self) -> bool {
        [&SENTINEL, &SENTINEL_COG, &LANDSAT, &HLS].iter().any(|name| name.is_match(&self.path))
    }

    fn sensor(&self) -> Option<Sensor> {
        let landsat =
            |number: &str| if number < "8" { Sensor::ThematicMapper } else { Sensor::Oli };
        if let Some(found) = HLS.captures(&self.path) {
            return Some(if &found["sensor"] == "S" { Sensor::Sentinel } else { Sensor::Oli });
        } else if let Some(found) = LANDSAT.captures_iter(&self.path).last() {
            return Some(landsat(&found["n"]));
        } else if self.is_official() {
            return Some(Sensor::Sentinel);
        }
        // The name that is nearest to the file counts.
        let renamed = self.path.rsplit('/').find_map(|part| RENAMED.captures(part));
        let renamed =
            renamed.map(|found| found.name("n").map_or(Sensor::Sentinel, |n| landsat(n.as_str())));
        let code = self.code.to_ascii_uppercase();
        let is_sentinel = code.starts_with("B0") || matches!(&*code, "B8A" | "B12" | "SCL");
        renamed.or(is_sentinel.then_some(Sensor::Sentinel))
    }

    /// Whether the path tells the instrument.
    pub(super) fn has_sensor(&self) -> bool {
        self.sensor().is_some()
    }

    /// Makes this a band of the instrument of another file of its scene, as `B11` is beside `B04`.
    pub(super) fn take_sensor_of(&mut self, other: &Self) {
        if !self.has_sensor() && other.sensor() == Some(Sensor::Sentinel) {
            self.path.insert_str(0, "sentinel2/");
        }
    }

    /// How the values are stored. Only an agency's own name tells the processing level, and with it the
    /// scale. `metadata` reads a Sentinel-2 product's XML.
    pub(super) fn encoding(
        &self,
        sample: SampleType,
        period: Option<Period>,
        metadata: impl FnOnce() -> Option<String>,
    ) -> Encoding {
        let (code, sensor) = (self.code.to_ascii_uppercase(), self.sensor());
        let names: &[_] = match sensor {
            Some(Sensor::Sentinel) => &SENTINEL_BANDS,
            Some(Sensor::Oli) => &OLI_BANDS,
            Some(Sensor::ThematicMapper) => &TM_BANDS,
            None => &[],
        };
        let numbered = self.number.and_then(|number| names.get(number.checked_sub(1)?)).copied();
        let spelled = SENTINEL_BANDS
            .into_iter()
            .chain(["nir08"])
            .find(|name| name.eq_ignore_ascii_case(&code));
        let common_name = (code == "B8A").then_some("nir08").or(numbered).or(spelled);
        let is_categorical =
            code.contains("QA") && code != "ST_QA" || matches!(&*code, "SCL" | "FMASK");
        let is_counts = matches!(sample, SampleType::U8 | SampleType::U16);
        let fill = match &*code {
            "QA_PIXEL" | "PIXEL_QA" => Some(1),
            "SCL" => Some(0),
            _ => (sensor.is_some() && common_name.is_some()).then_some(0),
        };
        let is_reflective = common_name.is_some_and(|name| !name.starts_with("lwir"));
        let landsat = LANDSAT.captures_iter(&self.path).last();
        let is_level_2 = landsat
            .as_ref()
            .and_then(|found| found.name("level"))
            .is_some_and(|level| level.as_str() == "2");
        let scaling = match () {
            () if sample != SampleType::U16 || HLS.is_match(&self.path) => None,
            () if is_level_2 && is_reflective => Some((2.75e-5, -0.2)),
            () if is_level_2 && common_name.is_some() => Some((0.003_418_02, 149.0)),
            () if landsat.is_some() => {
                (is_reflective && sensor == Some(Sensor::Oli)).then_some((2e-5, -0.1))
            }
            () if !self.is_official() => None,
            () if is_reflective => {
                Some((1e-4, if self.has_offset(period, metadata) { -0.1 } else { 0.0 }))
            }
            () => matches!(&*code, "AOT" | "WVP").then_some((1e-3, 0.0)),
        };
        Encoding {
            common_name,
            scaling,
            nodata: fill.filter(|_| is_counts).map(Nodata::Integer),
            unit: scaling.filter(|&(_, offset)| offset > 0.0).map(|_| "K"),
            classes: (code == "SCL").then(scene_classes),
            bit_fields: bit_fields(match &*code {
                "QA_PIXEL" => &LANDSAT_BITS,
                "FMASK" if HLS.is_match(&self.path) => &HLS_BITS,
                _ => &[],
            }),
            is_categorical,
        }
    }

    /// Whether a Sentinel-2 band's values have had 1,000 added. In the COGs on AWS that is undone.
    fn has_offset(
        &self,
        period: Option<Period>,
        metadata: impl FnOnce() -> Option<String>,
    ) -> bool {
        let baseline = |text: &str| Some(&BASELINE.captures_iter(text).last()?["major"] >= "04");
        let is_recent = period.zip(Period::parse(FIRST_DAY_WITH_OFFSET));
        SENTINEL.is_match(&self.path)
            && (baseline(&self.path).or_else(|| baseline(&metadata()?)))
                .unwrap_or(is_recent.is_some_and(|(period, first)| period.start >= first.start))
    }
}

/// How the values of a file are stored, if its path is that of a product's band.
pub(crate) fn product_encoding(path: &str, sample: SampleType) -> Option<Encoding> {
    let band = BandFile::of("", path).filter(BandFile::is_official)?;
    Some(band.encoding(sample, Period::in_path(path), || None))
}

fn bit_fields(lengths: &[(&str, u32)]) -> Vec<BitField> {
    let field = |end: &mut u32, &(name, length): &(&str, u32)| {
        *end += length;
        Some(BitField { name: name.into(), offset: *end - length, length })
    };
    lengths.iter().scan(0, field).collect()
}

fn scene_classes() -> Classes {
    let class = |(value, (name, [red, green, blue])): (u8, (&str, [u8; 3]))| Class {
        values: [value.into(); 2],
        name: name.into(),
        colour: Some([red, green, blue, 255]),
    };
    (1..).zip(SCENE_CLASSES).map(class).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_give_the_scene_the_band_and_the_scale() {
        let safe = "S2A_MSIL2A_20190704T101031_N0500_R022_T33UUP_20230101T000000.SAFE/IMG_DATA";
        let (reprocessed, in_safe) = (
            format!("{safe}/R20m/T33UUP_20190704T101031_B8A_20m.jp2"),
            format!("{safe}/T33UUP_20190704T101031"),
        );
        let landsat = "LC08_L2SP_192025_20210704_20210713_02_T1";
        let [red, heat, flags] =
            ["SR_B4", "ST_B10", "QA_PIXEL"].map(|band| format!("{landsat}_{band}.TIF"));
        let (old, new) = (Some((1e-4, 0.0)), Some((1e-4, -0.1)));
        for (name, scene, common_name, scaling) in [
            ("T33UUP_20210704T101031_B04.jp2", "T33UUP_20210704T101031", Some("red"), old),
            ("T33UUP_20220704T101031_B11_20m.jp2", "T33UUP_20220704T101031", Some("swir16"), new),
            (&reprocessed, &in_safe, Some("nir08"), new),
            ("S2B_33UUP_20230704_0_L2A/B08.tif", "S2B_33UUP_20230704_0_L2A", Some("nir"), old),
            (&red, landsat, Some("red"), Some((2.75e-5, -0.2))),
            (&heat, landsat, Some("lwir11"), Some((0.003_418_02, 149.0))),
            (&flags, landsat, None, None),
            (
                "LC80420342016189LGN00_B5.TIF",
                "LC80420342016189LGN00",
                Some("nir"),
                Some((2e-5, -0.1)),
            ),
            ("LE07_L1TP_1_B3.TIF", "LE07_L1TP_1", Some("red"), None),
            (
                "HLS.L30.T33UUP.2021185T101031.v2.0.B05.tif",
                "HLS.L30.T33UUP.2021185T101031.v2.0",
                Some("nir"),
                None,
            ),
            ("l8_B5.tif", "l8", Some("nir"), None),
            ("2021-07-04/nir08.tif", "2021-07-04", Some("nir08"), None),
            ("plot_B3.tif", "plot", None, None),
        ] {
            let band = BandFile::of("/data", name).unwrap();
            let encoding = band.encoding(SampleType::U16, Period::in_path(name), || None);
            assert_eq!(
                (&*band.scene, encoding.common_name, encoding.scaling),
                (scene, common_name, scaling),
                "{name}"
            );
        }
        for name in [
            "dem.tif",
            "MSK_DETFOO_B04.jp2",
            "T33UUP_20210704T101031_TCI.jp2",
            "AB12.tif",
            "infrared.tif",
        ] {
            assert!(BandFile::of("/data", name).is_none(), "{name}");
        }
    }
}
