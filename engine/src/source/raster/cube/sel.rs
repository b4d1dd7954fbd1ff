//! `sel`: the value that a request wants of each of a cube's other dimensions.

use tilery_cubes::{Axis, Coordinate, Label, Timestamp};

use super::time::{distance, span};
use crate::Error;

/// A message lists at most this many of a dimension's values.
const MAX_LISTED: u64 = 24;

/// One `DIMENSION=VALUE` or `DIMENSION=nearest::VALUE`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Sel<'a> {
    pub(super) dimension: &'a str,
    pub(super) value: &'a str,
    method: Method,
}

/// Which value stands in for one that a dimension lacks, as in xarray.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Method {
    Exact,
    Nearest,
    /// The nearest below it.
    Pad,
    /// The nearest above it.
    Backfill,
}

impl<'a> Sel<'a> {
    pub(super) fn parse(text: &'a str) -> Result<Self, Error> {
        let (dimension, value) = text.split_once('=').ok_or_else(|| {
            Error::parameter(
                "sel",
                format_args!("\"{text}\" is not like level=500 or depth=nearest::10"),
            )
        })?;
        let (method, value) = match value.trim().split_once("::") {
            Some(("nearest", value)) => (Method::Nearest, value),
            Some(("pad" | "ffill", value)) => (Method::Pad, value),
            Some(("backfill" | "bfill", value)) => (Method::Backfill, value),
            _ => (Method::Exact, value),
        };
        Ok(Self { dimension: dimension.trim(), value: value.trim(), method })
    }

    /// How far the method must go to reach a value that is `apart` above the one asked for, if it can.
    fn reach(&self, apart: f64) -> Option<f64> {
        let is_exact = apart.abs() <= f64::MIN_POSITIVE;
        let is_allowed = match self.method {
            Method::Exact => false,
            Method::Nearest => apart.is_finite(),
            Method::Pad => apart < 0.0,
            Method::Backfill => apart > 0.0,
        };
        (is_exact || is_allowed).then_some(apart.abs())
    }

    /// The label that is asked for, among the coordinates that the dimension has in some files.
    pub(super) fn find<'c>(&self, coordinates: &[&'c Coordinate]) -> Result<Label<'c>, Error> {
        let (number, times) = (self.value.parse::<f64>().ok(), span(self.value));
        let apart = |label: Label<'_>| match label {
            // A client may have printed an `f32` with more digits than it has.
            Label::Number(own)
                if Some(own) != number && Some(own as f32) == number.map(|it| it as f32) =>
            {
                Some(f64::MIN_POSITIVE)
            }
            Label::Number(own) => Some(own - number?).filter(|apart| apart.is_finite()),
            Label::Text(own) => (own == self.value).then_some(0.0),
            Label::Time(own) => Some(distance(own, times.as_ref()?)),
        };
        let candidates = |coordinate: &&'c Coordinate| {
            let (coordinate, last) = (*coordinate, coordinate.count() - 1);
            // A dimension with no coordinate may claim any length.
            let index = (number.unwrap_or(0.0) as u64).min(last);
            let indices =
                if coordinate.is_indices() { index..=last.min(index + 1) } else { 0..=last };
            indices.map(move |index| coordinate.label(index))
        };
        let closest = |measure: &dyn Fn(f64) -> Option<f64>| {
            let all = coordinates.iter().flat_map(candidates);
            let measured = all.filter_map(|label| Some((measure(apart(label)?)?, label)));
            measured.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, label)| label)
        };
        if let Some(label) = closest(&|apart| self.reach(apart)) {
            return Ok(label);
        }
        let (dimension, value, first) = (self.dimension, self.value, coordinates[0]);
        let listed: Vec<_> =
            (0..first.count().min(MAX_LISTED)).map(|at| first.label(at).to_string()).collect();
        let more = if first.count() > MAX_LISTED || coordinates.len() > 1 { ", ..." } else { "" };
        let nearest = closest(&|apart| Some(apart.abs()))
            .map_or(String::new(), |label| format!("; the nearest is {label}"));
        let cause = format!(
            "{dimension} has no value \"{value}\"{nearest}; it has {}{more}",
            listed.join(", ")
        );
        Err(Error::parameter("sel", cause))
    }

    /// The time that the method takes for the value, or else the times that it stands for.
    pub(super) fn times(
        &self,
        all: impl Iterator<Item = Timestamp>,
    ) -> Result<std::ops::Range<Timestamp>, Error> {
        let range = super::time::parse_times(self.value)?;
        let all = all.take_while(|_| self.method != Method::Exact);
        let reached = all.filter_map(|time| Some((self.reach(distance(time, &range))?, time)));
        let nearest = reached.min_by(|a, b| a.0.total_cmp(&b.0));
        Ok(nearest.map_or(range, |(_, time)| time..Timestamp(time.0 + 1)))
    }
}

/// The index of a label along an axis, if the axis has it.
pub(super) fn index_of(axis: &Axis, label: Label<'_>) -> Option<u64> {
    let coordinate = &axis.coordinate;
    match label {
        Label::Number(index) if coordinate.is_indices() => {
            Some(index as u64).filter(|&at| at < coordinate.count() && at as f64 == index)
        }
        _ if coordinate.is_indices() => None,
        // The default of a dimension is its first value, even if that is missing.
        Label::Number(missing) if missing.is_nan() => Some(0),
        _ => (0..coordinate.count()).find(|&index| coordinate.label(index) == label),
    }
}
