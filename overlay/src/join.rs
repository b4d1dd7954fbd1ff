//! The spatial join of two layers.

use rayon::prelude::*;

use crate::indexed::{IndexedFeature, IndexedFeatures};
use crate::limits::Budget;
use crate::relate::{intersects, is_within};
use crate::{Cancel, Keep, Options, OverlayError, Predicate};

/// The left and right feature of each result of a join. Only the left features in `wanted` take
/// part.
pub(crate) fn join(
    [left, right]: [&IndexedFeatures; 2],
    wanted: &[u32],
    options: &Options,
    cancel: &Cancel,
) -> Result<Vec<[Option<u32>; 2]>, OverlayError> {
    let budget = Budget::new(options.max_points, cancel);
    let has_geometry = |&other: &u32| !right.get(other as usize).rect.is_empty();
    let non_empty: Vec<u32> = (0..right.len() as u32).filter(has_geometry).collect();
    let partners = |feature: u32| -> Result<Vec<Option<u32>>, OverlayError> {
        let subject = left.get(feature as usize);
        let near = right.near(&subject.rect);
        let candidates = match options.predicate {
            Predicate::Disjoint if !subject.rect.is_empty() => &non_empty,
            _ => &near,
        };
        let mut matching = candidates
            .iter()
            .take_while(|_| !cancel.is_cancelled())
            .filter(|&&other| satisfies(options.predicate, subject, right.get(other as usize)));
        let partners: Vec<_> = match options.keep {
            Keep::Pairs => matching.map(|&other| Some(other)).collect(),
            keep if matching.next().is_some() == (keep == Keep::Matched) => vec![None],
            _ => Vec::new(),
        };
        cancel.check()?;
        budget.spend(partners.len().saturating_mul(subject.points().len()))?;
        Ok(partners)
    };
    let matches: Vec<_> = wanted.par_iter().map(|&at| partners(at)).collect::<Result<_, _>>()?;
    let pairs = wanted.iter().zip(matches).flat_map(|(&feature, partners)| {
        partners.into_iter().map(move |other| [Some(feature), other])
    });
    Ok(pairs.collect())
}

pub(crate) fn satisfies(predicate: Predicate, left: IndexedFeature, right: IndexedFeature) -> bool {
    match predicate {
        Predicate::Intersects => intersects(left, right),
        Predicate::Within => is_within(left, right),
        Predicate::Contains => is_within(right, left),
        Predicate::Disjoint => !left.rect.intersects(&right.rect) || !intersects(left, right),
    }
}
