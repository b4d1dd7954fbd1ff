//! Units of length that heights are declared in: by a band, or by a vertical CRS.

const FOOT: f64 = 0.3048;
const US_SURVEY_FOOT: f64 = 1200.0 / 3937.0;

/// Each unit's EPSG code and name, its length in metres, and spellings normalised by [`singular`].
const LENGTHS: &[(u16, &str, f64, &str)] = &[
    (9001, "metre", 1.0, "m meter metre"),
    (
        9002,
        "foot",
        FOOT,
        "ft foot ' internationalfoot footinternational intlfoot footintl ift intlft",
    ),
    (
        9003,
        "US survey foot",
        US_SURVEY_FOOT,
        "ussurveyfoot surveyfoot usfoot footus footussurvey footsurveyus ftus usft sft ussurveyft surveyft",
    ),
    (9095, "British foot (1936)", 0.304_800_749_1, "britishfoot1936 footbritish1936"),
    (9005, "Clarke's foot", 0.304_797_265_4, "clarke'sfoot footclarke"),
    (9014, "fathom", 1.8288, "fathom fath ftm"),
    (9096, "yard", 0.9144, "yard yd"),
    (9036, "kilometre", 1000.0, "km kilometer kilometre"),
    (0, "decimetre", 0.1, "dm decimeter decimetre"),
    (1033, "centimetre", 0.01, "cm centimeter centimetre"),
    (1025, "millimetre", 0.001, "mm millimeter millimetre"),
    (0, "inch", 0.0254, "in inch inche"),
];
/// EPSG's vertical CRSs that are not in metres, by the code of their unit.
const VERTICAL_CRSS: &[(u16, &[u16])] = &[
    (9002, &[5614, 6130, 6131, 6132, 8050, 8051, 8228, 8897]),
    (9003, &[5702, 6358, 6359, 6360, 8052, 8053, 10919]),
    (9095, &[5754]),
];

/// Metres in one unit, if it is a unit of length. Words after it, as in "feet above MSL", are skipped.
pub(crate) fn metres_in(unit: &str) -> Option<f64> {
    let words: Vec<_> = unit.split_whitespace().take(8).collect();
    (1..=words.len()).rev().find_map(|count| {
        let spelled = singular(&words[..count].concat());
        LENGTHS.iter().find(|row| row.3.split(' ').any(|known| known == spelled)).map(|row| row.2)
    })
}

/// A unit's name in lower case, without separators or a plural.
fn singular(unit: &str) -> String {
    let plain = unit.to_lowercase().replace(['_', '-', '(', ')', '[', ']', '.', ','], "");
    let plain = plain.replace("feet", "foot");
    plain
        .strip_suffix('s')
        .filter(|stem| stem.len() > 2 && !stem.ends_with('u'))
        .unwrap_or(&plain)
        .into()
}

/// The name of the vertical unit in any dialect of WKT, or in a code such as `EPSG:2232+6360`.
pub(crate) fn vertical_unit(crs: &str) -> Option<&'static str> {
    let crs = crs.to_ascii_uppercase();
    let keywords = ["VERT_CS[", "VERTCS[", "VERTCRS[", "VERTICALCRS["];
    let Some((_, vertical)) = keywords.iter().find_map(|keyword| crs.split_once(keyword)) else {
        let code = crs.trim().strip_prefix("EPSG:")?.split_once('+')?.1;
        return unit_of_crs(code.trim_start_matches("EPSG:").parse().ok()?);
    };
    let (_, after_name) = vertical.split_once("UNIT[")?.1.split_once("\",")?;
    let metres: f64 = after_name.split([',', ']']).next()?.trim().parse().ok()?;
    LENGTHS.iter().find(|row| (row.2 / metres - 1.0).abs() < 2e-7).map(|row| row.1)
}

pub(crate) fn unit_of_crs(code: u16) -> Option<&'static str> {
    unit_name(VERTICAL_CRSS.iter().find(|row| row.1.contains(&code))?.0)
}

pub(crate) fn unit_name(code: u16) -> Option<&'static str> {
    LENGTHS.iter().find(|row| row.0 == code && code != 0).map(|row| row.1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_and_common_spellings_are_lengths() {
        for &(_, name, metres, _) in LENGTHS {
            assert_eq!(metres_in(name), Some(metres), "{name}");
        }
        for feet in ["ft", "Feet", "ft.", "feet above MSL", "international_feet"] {
            assert_eq!(metres_in(feet), Some(FOOT), "{feet}");
        }
        for feet in ["ftUS", "us-ft", "Foot_US", "U.S. Survey Feet", "US_survey_foot", "feet (US)"]
        {
            assert_eq!(metres_in(feet), Some(US_SURVEY_FOOT), "{feet}");
        }
        assert_eq!(["", "K", "ms", "mm/day"].map(metres_in), [None; 4]);
    }
}
