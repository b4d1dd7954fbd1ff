//! Numbers as people write them.

use crate::Value;

/// The decimal mark. The other of the two may group thousands, as may spaces and apostrophes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum DecimalMark {
    Point,
    Comma,
}

impl DecimalMark {
    pub(super) const BOTH: [Self; 2] = [Self::Point, Self::Comma];

    pub(super) fn letter(self) -> char {
        match self {
            Self::Point => '.',
            Self::Comma => ',',
        }
    }
}

/// Whether a cell among numbers or geometries stands for no value.
pub(super) fn is_absent(cell: &str) -> bool {
    const MARKERS: [&str; 11] =
        ["", "-", "–", ".", "NA", "N/A", "#N/A", "NaN", "null", "None", "\\N"];
    MARKERS.iter().any(|marker| marker.eq_ignore_ascii_case(cell))
}

/// Whether digits would lose something as a number: a postcode, a telephone number or a long id.
pub(super) fn is_code(cell: &str) -> bool {
    const MAX_SIGNED_DIGITS: usize = 9;
    let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    match cell.as_bytes() {
        [b'0', b'0'..=b'9', ..] => true,
        [b'+', rest @ ..] => rest.len() > MAX_SIGNED_DIGITS && is_digits(&cell[1..]),
        _ => cell.len() > 18 && is_digits(cell) && cell.parse::<i64>().is_err(),
    }
}

pub(super) fn number(cell: &str, mark: DecimalMark) -> Option<Value<'static>> {
    if mark == DecimalMark::Point || !cell.contains('.') {
        let plain = plain(cell);
        if plain.is_some() {
            return plain;
        }
    }
    let (sign, unsigned) = match cell.strip_prefix(['-', '−']) {
        Some(unsigned) => ("-", unsigned),
        None => ("", cell.strip_prefix('+').unwrap_or(cell)),
    };
    let (integer, fraction) = match unsigned.split_once(mark.letter()) {
        Some((integer, fraction)) => (integer, [".", fraction]),
        None => (unsigned, ["", ""]),
    };
    let mut groups = integer.split(['.', ',', ' ', '\u{a0}', '\u{202f}', '\'', '’']);
    let mut digits = groups.next()?.to_owned();
    let may_be_grouped = (1..=3).contains(&digits.len()) && !digits.starts_with('0');
    for group in groups {
        (may_be_grouped && group.len() == 3).then(|| digits.push_str(group))?;
    }
    plain(&[sign, &digits, fraction[0], fraction[1]].concat())
}

fn plain(cell: &str) -> Option<Value<'static>> {
    let real = || cell.parse().ok().filter(|real: &f64| real.is_finite()).map(Value::Real);
    cell.parse().ok().map(Value::Integer).or_else(real)
}

pub(super) fn real(value: Value<'_>) -> Option<f64> {
    match value {
        Value::Integer(integer) => Some(integer as f64),
        Value::Real(real) => Some(real),
        _ => None,
    }
}

/// The ASCII form of a decimal mark, a minus sign or a full-width character.
fn plain_letter(letter: char) -> char {
    const FULL_WIDTH_OFFSET: u32 = '！' as u32 - '!' as u32;
    match letter {
        ',' => '.',
        '−' => '-',
        '！'..='～' => char::from((letter as u32 - FULL_WIDTH_OFFSET) as u8),
        other => other,
    }
}

/// Degrees, perhaps with minutes, seconds and one of two hemispheres such as `['N', 'S']`.
///
/// Degrees are never in thousands, so both a point and a comma are decimal marks.
pub(super) fn degrees(cell: &str, hemispheres: [char; 2]) -> Option<f64> {
    if let Ok(degrees) = cell.parse::<f64>() {
        return degrees.is_finite().then_some(degrees);
    }
    let cell: String = cell.to_uppercase().chars().map(plain_letter).collect();
    // Spreadsheets' accounting formats write a negative number as (1.5) or as 1.5-.
    let in_brackets = cell.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
    if let Some(size) = in_brackets.or(cell.strip_suffix('-')) {
        return size
            .parse()
            .ok()
            .filter(|size: &f64| (0.0..=360.0).contains(size))
            .map(|size| -size);
    }
    let is_mirrored = cell.starts_with(hemispheres[1]) || cell.ends_with(hemispheres[1]);
    let bare = cell.trim_matches(hemispheres).trim();
    let parts = bare.split(['°', 'º', '\'', '′', '’', '"', '″', '”', ':', ' ']);
    let parts = parts.filter(|part| !part.is_empty()).map(|part| part.parse::<f64>().ok());
    let parts: Vec<f64> = parts.collect::<Option<_>>()?;
    let (integer, subdivisions) = parts.split_first()?;
    let is_valid = integer.is_finite()
        && (subdivisions.is_empty() || integer.fract() == 0.0)
        && subdivisions.len() <= 2
        && subdivisions.iter().all(|part| (0.0..60.0).contains(part));
    let size =
        integer.abs() + subdivisions.iter().zip([60.0, 3600.0]).map(|(a, b)| a / b).sum::<f64>();
    is_valid.then_some(if is_mirrored || integer.is_sign_negative() { -size } else { size })
}
