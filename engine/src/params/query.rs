//! A URL's query.

use std::ops::RangeInclusive;

use crate::Error;

/// A URL's query.
#[derive(Clone, Copy, Debug)]
pub struct Query<'a>(pub &'a str);

impl<'a> Query<'a> {
    /// Its names and values, decoded.
    pub fn pairs(self) -> form_urlencoded::Parse<'a> {
        form_urlencoded::parse(self.0.as_bytes())
    }

    /// The last value of a name, unless it is empty.
    pub fn get(self, name: &str) -> Option<String> {
        self.pairs()
            .filter(|(own, _)| own == name)
            .last()
            .map(|(_, value)| value.into_owned())
            .filter(|value| !value.is_empty())
    }

    /// Every value of a name.
    pub(crate) fn all(self, name: &str) -> Vec<String> {
        self.pairs().filter(|(key, _)| key == name).map(|(_, value)| value.into_owned()).collect()
    }

    /// The number with a name.
    pub fn number(self, name: &str, range: RangeInclusive<f64>) -> Result<Option<f64>, Error> {
        self.get(name).map(|text| number_within(name, &text, &range)).transpose()
    }

    /// The whole number with a name.
    pub fn whole(self, name: &str, range: RangeInclusive<f64>) -> Result<Option<f64>, Error> {
        let parse = |text: String| {
            let number = text.parse::<u64>().ok().map(|number| number as f64);
            number.filter(|number| range.contains(number)).ok_or_else(|| {
                let (least, most) = (range.start(), range.end());
                Error::parameter(
                    name,
                    format!("\"{text}\" is not a whole number from {least} to {most}"),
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
        let (least, most) = (range.start(), range.end());
        Error::parameter(name, format!("\"{text}\" is not a number from {least} to {most}"))
    })
}
