//! Deals with coordinates that are out of range for degrees.

use super::builder::Notes;
use super::faults::{DegreeTally, Faults, Outlier, outliers};
use super::meter::Meter;
use crate::error::Result;
use crate::{Shapes, VectorError};

/// The check of one file, which may come in several parts.
#[derive(Default)]
pub(super) struct RangeCheck {
    /// Whether degrees are only assumed, and neither the file nor the user has stated a CRS.
    pub(super) is_implied: bool,
    tally: DegreeTally,
    has_noted: bool,
}

impl RangeCheck {
    /// Checks the next part. `position` says where in the file a feature of that part is.
    pub(super) fn apply(
        &mut self,
        (shapes, position): (&mut Shapes, &dyn Fn(usize) -> String),
        (faults, notes): (&mut Faults, &mut Notes),
        meter: &Meter,
    ) -> Result<()> {
        let cause = |Outlier { point: [x, y], .. }| {
            format!("the point ({x:?}, {y:?}), which is not a longitude and a latitude")
        };
        let described =
            |outlier: Outlier| format!("{} has {}", position(outlier.feature), cause(outlier));
        self.tally.add(shapes);
        let Some(first) = outliers(shapes).next() else { return Ok(()) };
        let (is_widespread, is_implied) = (self.tally.are_not_degrees(), self.is_implied);
        if is_widespread && is_implied {
            return Err(VectorError::MissingCrs(format!(
                "{}; swap x and y if they are reversed, or name the CRS with ?crs=",
                described(first)
            )));
        }
        // In a stated CRS, a shape that overshoots a pole is still drawn up to it.
        let is_bad = |outlier: &Outlier| !is_widespread && (is_implied || outlier.is_whole);
        if let Some(kept) = outliers(shapes).find(|outlier| !is_bad(outlier))
            && !std::mem::replace(&mut self.has_noted, true)
        {
            notes.add(described(kept));
        }
        let mut bad = Vec::new();
        for outlier in outliers(shapes).filter(is_bad) {
            faults.add(|| position(outlier.feature), format_args!("found {}", cause(outlier)));
            bad.push(outlier.feature);
        }
        if !bad.is_empty() {
            meter.cover(shapes.bytes() / 2)?;
            *shapes = shapes.only((0..shapes.len()).filter(|row| bad.binary_search(row).is_err()));
            shapes.shrink_to_fit();
        }
        Ok(())
    }
}
