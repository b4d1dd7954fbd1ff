//! EPSG's and ESRI's codes, as people and formats spell them.
//!
//! The tables know both by one number, the key: an EPSG code as it is, and an ESRI code plus [`ESRI`].

use crate::epsg;

/// What is added to an ESRI code to make its key.
pub(crate) const ESRI: u32 = 10_000_000;

/// The key of an authority's code. `None` for any other authority.
pub(crate) fn key(authority: &str, code: &str) -> Option<u32> {
    let code = code.trim().parse().ok().filter(|&code: &u32| code < ESRI)?;
    let is = |name| authority.eq_ignore_ascii_case(name);
    is("EPSG").then_some(code).or(is("ESRI").then_some(code + ESRI))
}

/// The authority and the code of a key.
pub(crate) fn split(key: u32) -> (&'static str, u32) {
    key.checked_sub(ESRI).map_or(("EPSG", key), |code| ("ESRI", code))
}

/// A key's short name, such as `ESRI:102003`.
pub(crate) fn short_name(key: u32) -> String {
    let (authority, code) = split(key);
    format!("{authority}:{code}")
}

/// The key in a short name, a URN or a URL. Of a compound name, the first part counts.
pub(crate) fn key_in(text: &str) -> Option<u32> {
    let text = text.to_ascii_lowercase();
    let horizontal = text.split(['+', '&']).next()?;
    let horizontal = horizontal.split(',').find(|part| !part.ends_with(":crs"))?;
    let words = horizontal.trim_end_matches('/').split([':', '/', '#']);
    let words: Vec<&str> = words.map(str::trim).collect();
    match words[..] {
        [.., "crs84" | "crs84h"] | ["crs", "84"] | ["wgs84"] => Some(epsg::WGS84),
        [.., "crs83"] | ["crs", "83"] | ["nad83"] => Some(4269),
        [.., "crs27"] | ["crs", "27"] | ["nad27"] => Some(4267),
        ["wgs72"] => Some(4322),
        [code] => key("EPSG", code),
        [.., code] => words.iter().find_map(|word| key(word.trim_end_matches(".xml"), code)),
        [] => None,
    }
}
