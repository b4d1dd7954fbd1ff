//! The burned values of an overlay of polygons, from those of its two sides.

use tilery_decode::SampleType;

use super::builder::Builder;
use super::{Calculation, MissingInput};
use crate::StyleError;

/// Which pieces an overlay keeps. The styled side is the one whose values or colours are shown.
#[derive(Clone, Copy, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "any of them may hold with any other")]
pub struct Regions {
    /// The pieces that both sides cover.
    pub shared: bool,
    /// Whether there is a shared piece for each feature of the other side.
    pub are_paired: bool,
    /// The pieces that only the styled side covers.
    pub styled_only: bool,
    /// The pieces that only the other side covers.
    pub other_only: bool,
}

impl Regions {
    /// The program for two bands: the styled side's merged values, and the other side's count.
    /// With `adds`, overlapping pieces add up. A piece of the other side alone burns 1.
    pub fn calculation(
        self,
        adds: bool,
        fill: Option<f64>,
        sample: SampleType,
    ) -> Result<Calculation, StyleError> {
        let builder = Builder::default();
        let (value, others, fill) = (builder.band(0), builder.band(1), fill.unwrap_or(f64::NAN));
        let times = if self.are_paired && adds { others } else { builder.constant(1.0) };
        let kept = |is_kept: bool, value| if is_kept { value } else { builder.constant(fill) };
        let with_styled =
            others.select(kept(self.shared, value * times), kept(self.styled_only, value));
        let alone = if adds { others } else { builder.constant(1.0) };
        builder.output(
            value
                .equals(value)
                .select(with_styled, others.select(kept(self.other_only, alone), fill)),
        );
        builder.finish(sample, MissingInput::Pass)
    }
}
