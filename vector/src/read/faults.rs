//! Bad features, which are kept without geometry, and the tests of whether a file has too many.

use std::fmt::Display;

use super::builder::Notes;
use crate::error::{Result, invalid};
use crate::{Point, Shapes};

/// How many bad features are named one by one.
const MAX_NAMED: usize = 8;

/// The features whose geometry could not be used.
#[derive(Default)]
pub(super) struct Faults {
    /// The position in the file and the cause, for the first few.
    named: Vec<(String, String)>,
    pub count: usize,
}

impl Faults {
    /// Counts a bad feature. Finding its position may take a pass over the file, so that is lazy.
    pub(super) fn add(&mut self, position: impl FnOnce() -> String, cause: impl Display) {
        self.count += 1;
        if self.named.len() < MAX_NAMED {
            self.named.push((position(), cause.to_string()));
        }
    }

    /// Refuses a file that has more than `max` bad features, with the first one's cause.
    pub(super) fn check(&self, max: usize) -> Result<()> {
        match self.named.first().filter(|_| self.count > max) {
            None => Ok(()),
            Some((position, cause)) if self.count == 1 => Err(invalid!("{position}: {cause}")),
            Some((position, cause)) => Err(invalid!(
                "{position}: {cause} (the first of {} bad features, which is too many)",
                self.count
            )),
        }
    }

    /// Puts the notes first, so that no others push them off the list.
    pub(super) fn note(&self, notes: &mut Notes) {
        let named = self.named.iter();
        let named = named.map(|(at, cause)| format!("{at} is kept without geometry: {cause}"));
        let total = (self.count > MAX_NAMED)
            .then(|| format!("{} bad features in all are kept without geometry", self.count));
        notes.add_first(named.chain(total));
    }
}

/// Whether a point can be a longitude and a latitude.
pub(super) fn is_degrees([x, y]: Point) -> bool {
    // Shapes run on past the antimeridian, and poles are overshot by rounding.
    const MAX_LONGITUDE: f64 = 540.0;
    const MAX_LATITUDE: f64 = 90.5;
    x.abs() <= MAX_LONGITUDE && y.abs() <= MAX_LATITUDE
}

/// A feature with a point that cannot be a longitude and a latitude.
#[derive(Clone, Copy)]
pub(super) struct Outlier {
    pub feature: usize,
    pub point: Point,
    /// Whether all of the feature's points are out of range.
    pub is_whole: bool,
}

/// The features that are out of range for degrees.
pub(super) fn outliers(shapes: &Shapes) -> impl Iterator<Item = Outlier> + Clone {
    (0..shapes.len()).filter_map(|feature| {
        let points = &shapes.points()[shapes.point_span(feature..feature + 1)];
        let point = *points.iter().find(|&&point| !is_degrees(point))?;
        Some(Outlier { feature, point, is_whole: !points.iter().copied().any(is_degrees) })
    })
}

/// How many features have geometry, and how many of those are out of range for degrees.
#[derive(Default)]
pub(super) struct DegreeTally {
    located: usize,
    outliers: usize,
    /// The outliers that are not at numbers such as -999, which stand for an unknown position and say
    /// nothing about the others.
    suspects: usize,
}

impl DegreeTally {
    pub(super) fn add(&mut self, shapes: &Shapes) {
        let is_nines =
            |value: &f64| (2..9).any(|digits| value.abs().floor() + 1.0 == 10_f64.powi(digits));
        let is_placeholder = |[x, y]: Point| {
            [[x, 0.0], [0.0, y]].iter().all(|axis| is_degrees(*axis) || axis.iter().any(is_nines))
        };
        self.located +=
            (0..shapes.len()).filter(|&feature| !shapes.path_range(feature).is_empty()).count();
        for outlier in outliers(shapes) {
            self.outliers += 1;
            self.suspects += usize::from(!is_placeholder(outlier.point));
        }
    }

    /// Whether so many features are out of range that the axes or the CRS must be wrong.
    ///
    /// Swapped axes leave in range all that lies within 90° of Greenwich, so a fifth is enough.
    pub(super) fn are_not_degrees(&self) -> bool {
        let Self { located, outliers, suspects } = *self;
        outliers == located || (5 * suspects > located && (suspects > 1 || located == 2))
    }
}
