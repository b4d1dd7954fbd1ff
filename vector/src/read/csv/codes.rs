//! Telling codes from measurements, in a column whose every cell parses as a number.
//!
//! Only spellings that a number would not give back matter: `12E3`, `1.10`, `+44`. The column's
//! name decides first, and then the way in which its cells are written.

use foldhash::HashSet;

use super::names::words;
use crate::read::attributes::is_long_integer;

/// Words that mark a column of codes when they end its name.
const CODE_WORDS: &str = "apn article chapter clause code fips icd id identifier key lot no nr \
    paragraph parcel phone plot postcode ref reference release section serial sku tel telephone \
    tract version zip zipcode";
/// Words that mark a column of measurements anywhere in its name.
const MEASUREMENT_WORDS: &str = "amount area average avg change concentration cost count density \
    depth distance elevation fare fee height length mass max mean min percent population price \
    rate ratio score speed sum temp temperature total value volume weight width";
/// Outline numbers such as 1.10 and 2.100 have no more digits than this after the point.
const MAX_CODE_DECIMALS: usize = 3;

/// A cell that a number would change.
#[derive(Debug)]
pub(super) enum Ambiguity<'a> {
    /// The column may hold codes, so it stays text.
    Code(&'a str),
    /// The column is written as prices are, so it becomes numbers.
    FixedDecimals(&'a str),
}

/// Why a column may hold codes; `None` if it plainly holds measurements, or loses nothing as numbers.
pub(super) fn ambiguity<'a>(
    name: &str,
    cells: impl Iterator<Item = &'a str> + Clone,
) -> Option<Ambiguity<'a>> {
    let find = |test: fn(&str) -> bool| cells.clone().find(|cell| test(cell));
    if let Some(cell) = find(is_long_integer).filter(|_| find(is_not_i64).is_some()) {
        return Some(Ambiguity::Code(cell));
    }
    let changed = find(|cell| {
        has_trailing_zero(cell) || cell.contains(['e', 'E', ' ']) || cell.starts_with('+')
    })?;
    let words = words(name);
    let is_among = |list: &str, word: &String| list.split(' ').any(|known| known == word);
    if words.last().is_some_and(|word| is_among(CODE_WORDS, word)) {
        return Some(Ambiguity::Code(changed));
    }
    if words.iter().any(|word| is_among(MEASUREMENT_WORDS, word)) || find(is_measured).is_some() {
        return None;
    }
    if find(|cell| cell.contains('.')).is_none() {
        let are_signed = cells.clone().all(|cell| cell.starts_with('+'));
        let bare_exponent = find(|cell| cell.contains(['e', 'E']));
        return bare_exponent.or(are_signed.then_some(changed)).map(Ambiguity::Code);
    }
    let cell = find(has_trailing_zero)?;
    let widths: HashSet<usize> = cells.map(|cell| decimals(cell).len()).collect();
    Some(if widths.len() == 1 { Ambiguity::FixedDecimals(cell) } else { Ambiguity::Code(cell) })
}

/// The answers to all that [`ambiguity`] asks about one cell, as bits.
pub(super) fn spelling(cell: &str) -> u32 {
    let answers = [
        is_long_integer(cell),
        is_not_i64(cell),
        has_trailing_zero(cell),
        is_measured(cell),
        cell.starts_with('+'),
        cell.contains(['e', 'E']),
        cell.contains(' '),
        cell.contains('.'),
        cell.contains(','),
    ];
    let width = decimals(cell).len().min(MAX_CODE_DECIMALS + 1) as u32;
    answers.into_iter().fold(width, |bits, answer| bits << 1 | u32::from(answer))
}

fn is_not_i64(cell: &str) -> bool {
    cell.parse::<i64>().is_err()
}

fn decimals(cell: &str) -> &str {
    cell.split_once('.').map_or("", |(_, decimals)| decimals)
}

/// Whether a decimal ends in zero. `2.0` does not count, since many programs write integers so.
fn has_trailing_zero(cell: &str) -> bool {
    let decimals = decimals(cell);
    decimals.len() > 1 && decimals.ends_with('0')
}

/// Whether no code is written so: negative, below one, long, with a comma, or as `1.5e3` or `1e+05`.
fn is_measured(cell: &str) -> bool {
    cell.contains(['-', '−', ','])
        || cell.starts_with("0.")
        || cell.starts_with('.')
        || decimals(cell).len() > MAX_CODE_DECIMALS
        || cell
            .split_once(['e', 'E'])
            .is_some_and(|(mantissa, exponent)| mantissa.contains('.') || exponent.starts_with('+'))
}
