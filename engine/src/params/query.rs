//! Reads single values from a URL's query string.

use std::ops::RangeInclusive;

use crate::Error;

/// A URL's query string, still percent-encoded and without the `?`.
#[derive(Clone, Copy, Debug)]
pub struct Query<'a>(pub &'a str);

impl<'a> Query<'a> {
    /// The query's names and values, decoded.
    pub fn pairs(self) -> form_urlencoded::Parse<'a> {
        form_urlencoded::parse(self.0.as_bytes())
    }

    /// The last value of a name, unless it is empty.
    pub fn get(self, name: &str) -> Option<String> {
        self.pairs()
            .filter(|(key, _)| key == name)
            .last()
            .map(|(_, value)| value.into_owned())
            .filter(|value| !value.is_empty())
    }

    /// Every value of a name.
    pub(crate) fn all(self, name: &str) -> Vec<String> {
        self.pairs().filter(|(key, _)| key == name).map(|(_, value)| value.into_owned()).collect()
    }

    /// A parameter as a number within a range.
    pub fn number(self, name: &str, range: RangeInclusive<f64>) -> Result<Option<f64>, Error> {
        self.get(name).map(|text| number_within(name, &text, &range)).transpose()
    }

    /// A parameter as a non-negative integer within a range.
    pub fn integer(self, name: &str, range: RangeInclusive<f64>) -> Result<Option<f64>, Error> {
        let parse = |text: String| {
            let number = text.parse::<u64>().ok().map(|number| number as f64);
            number.filter(|number| range.contains(number)).ok_or_else(|| {
                let (min, max) = (range.start(), range.end());
                Error::parameter(
                    name,
                    format!("\"{text}\" is not a whole number from {min} to {max}"),
                )
            })
        };
        self.get(name).map(parse).transpose()
    }
}

pub(crate) fn number_within(
    name: &str,
    text: &str,
    range: &RangeInclusive<f64>,
) -> Result<f64, Error> {
    text.trim().parse().ok().filter(|number| range.contains(number)).ok_or_else(|| {
        let (min, max) = (range.start(), range.end());
        Error::parameter(name, format!("\"{text}\" is not a number from {min} to {max}"))
    })
}
