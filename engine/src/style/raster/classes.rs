//! The `classes` parameter, which colours ranges of values alike.

use tilery_render::{ColourMap, Rgba};

use crate::Error;
use crate::band_statistics::{Classifier, Scheme};
use crate::params::list_items;

const DEFAULT_COUNT: usize = 5;
const MAX_COUNT: usize = 32;

/// How values are divided into classes.
#[derive(Clone, Debug)]
pub(super) enum Classes {
    /// By breaks that are yet to be found in the data.
    Wanted(Classifier),
    /// The lowest value, and each class's upper break. Values beyond the ends are in the outer classes.
    Breaks { breaks: Vec<f64>, are_given: bool },
}

/// Classes with their colours.
#[derive(Clone, Debug)]
pub(crate) struct ColouredBreaks {
    /// One more than there are colours.
    pub(crate) breaks: Vec<f64>,
    pub(crate) colours: Vec<Rgba>,
    /// Whether the user chose the breaks, which a legend then does not round.
    pub(crate) are_given: bool,
}

impl Classes {
    /// Parses `SCHEME:COUNT` or a list of breaks. Equal intervals divide `range`, if there is one.
    pub(super) fn parse(text: &str, range: Option<[f64; 2]>) -> Result<Self, Error> {
        let invalid = || {
            let cause = format!(
                "\"{text}\" is neither quantile:N, jenks:N or equal:N for 2 to {MAX_COUNT} classes, \
                 nor their rising breaks, such as 0,10,50,100"
            );
            Error::parameter("classes", cause)
        };
        let (name, count) = text.split_once(':').map_or((text, None), |(a, b)| (a, Some(b)));
        let is_named = |scheme: &Scheme| scheme.name().eq_ignore_ascii_case(name.trim());
        let Some(scheme) = Scheme::ALL.into_iter().find(is_named) else {
            let breaks: Result<Vec<f64>, _> = list_items(text).map(str::parse).collect();
            let breaks = breaks.ok().filter(|breaks| {
                (3..=MAX_COUNT + 1).contains(&breaks.len())
                    && breaks.iter().all(|value| value.is_finite())
                    && breaks.is_sorted_by(|a, b| a < b)
            });
            return Ok(Self::Breaks { breaks: breaks.ok_or_else(invalid)?, are_given: true });
        };
        let count = count.map_or(Some(DEFAULT_COUNT), |count| count.trim().parse().ok());
        let count = count.filter(|count| (2..=MAX_COUNT).contains(count)).ok_or_else(invalid)?;
        let classifier = Classifier { scheme, count };
        Ok(match range.filter(|_| scheme == Scheme::Equal) {
            Some(range) => {
                Self::Breaks { breaks: classifier.breaks(range.into()), are_given: false }
            }
            None => Self::Wanted(classifier),
        })
    }

    /// Spreads the classes over a ramp, from one end to the other.
    pub(super) fn coloured(&self, ramp: &ColourMap) -> Result<ColouredBreaks, Error> {
        let Self::Breaks { breaks, are_given } = self.clone() else {
            let cause =
                "these values are known only as they are drawn; list the breaks, as in 0,10,50,100";
            return Err(Error::parameter("classes", cause));
        };
        let last = breaks.len() - 2;
        let colours = (0..=last).map(|class| ramp.at((256 * class / last.max(1)).min(255)));
        Ok(ColouredBreaks { colours: colours.collect(), breaks, are_given })
    }
}

impl ColouredBreaks {
    /// The values of each class, from the first up to but not including the second.
    pub(crate) fn intervals(&self) -> Vec<([f64; 2], Rgba)> {
        let inner = self.breaks[1..self.colours.len()].iter().map(|upper| upper.next_up());
        let ends: Vec<_> =
            [f64::NEG_INFINITY].into_iter().chain(inner).chain([f64::INFINITY]).collect();
        ends.windows(2)
            .zip(&self.colours)
            .map(|(ends, &colour)| ([ends[0], ends[1]], colour))
            .collect()
    }
}
