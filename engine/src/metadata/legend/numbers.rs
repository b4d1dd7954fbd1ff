//! Rounds and spells the numbers of a legend.

use crate::band_statistics::round_step;

/// A break is rounded to a power of ten that is at most this share of the classes beside it.
const PRECISION: f64 = 0.05;
/// A ramp is divided into about this many steps.
const STEPS: f64 = 4.0;

/// A value rounded to the power of ten at or below `precision`, with commas from five digits on.
/// A precision of 0 keeps every digit.
pub(super) fn spelled(value: f64, precision: f64) -> String {
    let exponent = precision.log10().floor();
    let size = value.abs();
    if size != 0.0 && !(1e-6..1e12).contains(&size) && size >= precision / 2.0 {
        let digits = (size.log10().floor() - exponent).clamp(0.0, 6.0) as usize;
        let rounded = format!("{value:.digits$e}").parse().unwrap_or(value);
        return format!("{rounded:e}");
    }
    let rounded = match exponent {
        _ if !exponent.is_finite() => value,
        ..0.0 => format!("{value:.*}", -exponent as usize).parse().unwrap_or(value),
        _ => (value / 10_f64.powf(exponent)).round() * 10_f64.powf(exponent),
    };
    // Adding zero turns -0 into 0.
    let mut text = (rounded + 0.0).to_string();
    let (start, point) = (usize::from(text.starts_with('-')), text.find('.').unwrap_or(text.len()));
    if point - start > 4 {
        (start + 1..point).rev().skip(2).step_by(3).for_each(|at| text.insert(at, ','));
    }
    text
}

/// Each break, with as many digits as tell it from its neighbours.
pub(super) fn rounded_breaks(breaks: &[f64]) -> Vec<String> {
    let spell = |(at, &value): (usize, &f64)| {
        let near = &breaks[at.saturating_sub(1)..breaks.len().min(at + 2)];
        let gaps = near.iter().map(|other| (other - value).abs()).filter(|&gap| gap > 0.0);
        // A break that is small beside its classes still keeps two digits.
        let two_digits = Some(value.abs() / 10.0).filter(|&precision| precision > 0.0);
        spelled(
            value,
            gaps.map(|gap| PRECISION * gap).chain(two_digits).reduce(f64::min).unwrap_or(0.0),
        )
    };
    breaks.iter().enumerate().map(spell).collect()
}

/// Round values between two ends, which may fall, with their labels.
pub(super) fn ticks([from, to]: [f64; 2]) -> Vec<(f64, String)> {
    let (low, high) = (from.min(to), from.max(to));
    let step = round_step(high / STEPS - low / STEPS);
    let (first, slack) = ((low / step - 1e-9).ceil(), step * 1e-9);
    let values = (0..3 * STEPS as u8).map(|count| (first + f64::from(count)) * step);
    let mut ticks: Vec<_> = values
        .filter(|&value| value <= high + slack)
        .map(|value| (value, spelled(value, step)))
        .collect();
    ticks.dedup();
    if ticks.is_empty() {
        ticks.push((low, spelled(low, 0.0)));
    }
    ticks
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_the_digits_that_tell_them_apart() {
        let breaks = [67.0, 8_913.4, 25_713.0, 9_818_605.0];
        assert_eq!(rounded_breaks(&breaks), ["67", "8900", "25,700", "9,800,000"]);
        assert_eq!(rounded_breaks(&[1987.0, 1993.0, 2020.0]), ["1987", "1993", "2020"]);
        assert_eq!(rounded_breaks(&[-0.123_456, 0.0, 2.5e-9]), ["-0.123", "0", "2.5e-9"]);
        assert_eq!(spelled(-123_456.5, 0.0), "-123,456.5");
    }

    #[test]
    fn ticks_are_round_and_within_the_ends() {
        let labels = |ends| ticks(ends).into_iter().map(|tick| tick.1).collect::<Vec<_>>();
        assert_eq!(labels([0.3, -0.1]), ["-0.1", "0", "0.1", "0.2", "0.3"]);
        assert_eq!(labels([213.7, 1893.2]), ["500", "1000", "1500"]);
        assert_eq!(labels([5.5, 5.5]), ["5.5"]);
        assert!(!labels([f64::MIN, f64::MAX]).is_empty());
    }
}
