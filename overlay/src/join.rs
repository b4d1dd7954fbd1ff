//! The spatial join of two layers.

use rayon::prelude::*;

use crate::indexed::IndexedFeature;
use crate::limits::Budget;
use crate::matches::{Candidates, Relation};
use crate::relate::{intersects, is_within};
use crate::{
    Cancel, Keep, Options, OverlayBackend, OverlayError, Predicate, PreparedFeatures, Sources,
};

/// The left features that make a task worth handing to another thread.
const FEATURES_PER_TASK: usize = 64;

/// The left and right feature of each result of a join, and whether the back end found them. Only
/// the left features in `wanted` take part.
pub(crate) fn join(
    [left, right]: [&PreparedFeatures; 2],
    wanted: &[u32],
    options: &Options,
    backend: Option<&dyn OverlayBackend>,
    cancel: &Cancel,
) -> Result<(Vec<Sources>, bool), OverlayError> {
    // The features that are disjoint from one are all but those that intersect it.
    let (tested, relation) = match options.predicate {
        Predicate::Intersects | Predicate::Disjoint => {
            (Predicate::Intersects, Relation::Intersects)
        }
        Predicate::Within => (Predicate::Within, Relation::Within),
        Predicate::Contains => (Predicate::Contains, Relation::Contains),
    };
    let candidates = Candidates::new([left, right], relation, backend);
    let budget = Budget::new(options.max_points, cancel);
    let has_geometry = |&other: &u32| !right.rects[other as usize].is_empty();
    let non_empty: Vec<u32> = (0..right.len() as u32).filter(has_geometry).collect();
    let add_results = |feature: u32, results: &mut Vec<Sources>| {
        let (subject, before) = (left.get(feature as usize), results.len());
        let near = candidates.of(feature as usize);
        let is_related = |index: usize| {
            let other = right.get(near[index].feature as usize);
            !cancel.is_cancelled() && (near[index].is_settled || satisfies(tested, subject, other))
        };
        let is_disjoint = |other: &u32| {
            !near.binary_search_by_key(other, |candidate| candidate.feature).is_ok_and(is_related)
        };
        let mut related =
            (0..near.len()).filter(|&index| is_related(index)).map(|index| near[index].feature);
        let mut disjoint = non_empty.iter().copied().filter(is_disjoint);
        let matching: &mut dyn Iterator<Item = u32> = match options.predicate {
            Predicate::Disjoint if !subject.rect.is_empty() => &mut disjoint,
            _ => &mut related,
        };
        if options.keep == Keep::Pairs {
            results.extend(matching.map(|other| [Some(feature), Some(other)]));
        } else if matching.next().is_some() == (options.keep == Keep::Matched) {
            results.push([Some(feature), None]);
        }
        cancel.check()?;
        budget.spend((results.len() - before).saturating_mul(subject.points().len()))
    };
    let task_len = (wanted.len() / rayon::current_num_threads() / 16).clamp(1, FEATURES_PER_TASK);
    let parts = wanted.par_chunks(task_len).map(|features| {
        let mut results = Vec::new();
        features
            .iter()
            .try_for_each(|&feature| add_results(feature, &mut results))
            .map(|()| results)
    });
    Ok((parts.collect::<Result<Vec<_>, _>>()?.concat(), candidates.are_from_backend()))
}

pub(crate) fn satisfies(predicate: Predicate, left: IndexedFeature, right: IndexedFeature) -> bool {
    match predicate {
        Predicate::Intersects => intersects(left, right),
        Predicate::Within => is_within(left, right),
        Predicate::Contains => is_within(right, left),
        Predicate::Disjoint => !left.rect.intersects(&right.rect) || !intersects(left, right),
    }
}
