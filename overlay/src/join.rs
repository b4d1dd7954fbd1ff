//! Which features of two layers match.

use rayon::prelude::*;

use crate::figures::{IndexedFeature, IndexedFeatures};
use crate::limits::Budget;
use crate::relate::{intersects, is_within};
use crate::{Cancel, Keep, Options, OverlayError, Predicate};

/// The sources of a join's result, of which the left ones are among `wanted`.
pub(crate) fn join(
    [left, right]: [&IndexedFeatures; 2],
    wanted: &[u32],
    options: &Options,
    cancel: &Cancel,
) -> Result<Vec<[Option<u32>; 2]>, OverlayError> {
    let budget = Budget::new(options.most_points, cancel);
    let is_placed = |&other: &u32| !right.get(other as usize).rect.is_empty();
    let placed: Vec<u32> = (0..right.len() as u32).filter(is_placed).collect();
    let partners = |feature: u32| -> Result<Vec<Option<u32>>, OverlayError> {
        let own = left.get(feature as usize);
        let near = right.near(&own.rect);
        let candidates = match options.predicate {
            Predicate::Disjoint if !own.rect.is_empty() => &placed,
            _ => &near,
        };
        let mut found = candidates
            .iter()
            .take_while(|_| !cancel.is_cancelled())
            .filter(|&&other| holds(options.predicate, own, right.get(other as usize)));
        let partners: Vec<_> = match options.keep {
            Keep::Pairs => found.map(|&other| Some(other)).collect(),
            keep if found.next().is_some() == (keep == Keep::Matched) => vec![None],
            _ => Vec::new(),
        };
        cancel.check()?;
        budget.spend(partners.len().saturating_mul(own.points().len()))?;
        Ok(partners)
    };
    let found: Vec<_> = wanted.par_iter().map(|&at| partners(at)).collect::<Result<_, _>>()?;
    let pairs = wanted.iter().zip(found).flat_map(|(&feature, partners)| {
        partners.into_iter().map(move |other| [Some(feature), other])
    });
    Ok(pairs.collect())
}

fn holds(predicate: Predicate, left: IndexedFeature, right: IndexedFeature) -> bool {
    match predicate {
        Predicate::Intersects => intersects(left, right),
        Predicate::Within => is_within(left, right),
        Predicate::Contains => is_within(right, left),
        Predicate::Disjoint => !left.rect.meets(&right.rect) || !intersects(left, right),
    }
}
