//! Finds which values the features have that a style shows, so that its legend lists no others.

use std::sync::Arc;

use parking_lot::Mutex;
use tilery_vector::GeometryType;

use crate::Error;
use crate::features::{FeatureServices, InMemoryLayer, ScanContext, ScanExtent};
use crate::source::{FeatureTable, Scan, numbers, texts};
use crate::style::{CompiledStyle, Legend, LegendSubject, RenderSource, ShownValues};
use crate::threads::blocking;

/// Whether a filter leaves some features out: the style's own, or that of an overlay's side.
pub(super) fn is_filtered(style: &CompiledStyle) -> bool {
    let sides = match &style.source {
        RenderSource::PerPixel(_, overlay, _) | RenderSource::Pieces(overlay, _) => {
            &overlay.sides[..]
        }
        _ => &[],
    };
    // A side's filter empties the geometry of the features that fail it.
    style.subject.as_ref().is_some_and(|subject| !subject.filter.passes_all())
        || sides.iter().any(|side| side.shapes.types().contains(&GeometryType::Null))
}

/// The values of the field that colours a style's features, if it has one. They are read once for each
/// style. `intervals` are the half-open ranges of values that the legend has entries for.
pub(super) async fn shown_values<'a>(
    services: &FeatureServices,
    style: &'a CompiledStyle,
    intervals: Vec<[f64; 2]>,
) -> Result<Option<&'a ShownValues>, Error> {
    let Some(LegendSubject { column: Some(column), filter, shown, .. }) = &style.subject else {
        return Ok(None);
    };
    if let Some(shown) = shown.get() {
        return Ok(Some(shown));
    }
    let table: Arc<dyn FeatureTable> = match &style.source {
        RenderSource::Rasterize(vectors, _) => Arc::new(InMemoryLayer(Arc::clone(vectors))),
        RenderSource::Table(features, _) => Arc::clone(&features.table),
        // Only its pieces tell what an overlay's filter keeps, so the whole overlay is computed.
        RenderSource::PerPixel(_, overlay, _) | RenderSource::Pieces(overlay, _)
            if is_filtered(style) =>
        {
            let (outcome, overlay) = match services.overlays.overlay(overlay, None).await {
                Err(Error::TooLarge(_)) => return Ok(None),
                outcome => (outcome?, Arc::clone(overlay)),
            };
            Arc::new(InMemoryLayer(blocking(move || overlay.result(outcome)).await?.0))
        }
        _ => return Ok(None),
    };
    let (column, filter) = (*column, filter.clone());
    let is_text = matches!(style.legend, Some(Legend::Categories(_)));
    let read = move |table: &dyn FeatureTable, context: &ScanContext| {
        let scan = Scan { cancel: context.cancel.clone(), ..Scan::of_columns([column], filter) };
        let in_intervals = vec![false; intervals.len()];
        let shown = Mutex::new(ShownValues { in_intervals, ..ShownValues::default() });
        table.scan(&scan, &|batch| {
            let Some(field) = batch.vectors.columns().nth(column) else { return Ok(()) };
            if is_text {
                let names: foldhash::HashSet<_> = batch.passing.among(texts(field)).collect();
                add_names(&mut shown.lock(), names);
            } else {
                let values = batch.passing.among(numbers(field, batch.len())).collect();
                add_numbers(&shown, values, &intervals);
            }
            Ok(())
        })?;
        Ok(shown.into_inner())
    };
    shown.get_or_try_init(|| services.scan((&table, ScanExtent::Awaited), read)).await.map(Some)
}

fn add_names(shown: &mut ShownValues, names: foldhash::HashSet<Option<&str>>) {
    for name in names {
        match name {
            Some(name) => shown.names.extend((!shown.names.contains(name)).then(|| name.into())),
            None => shown.has_null = true,
        }
    }
}

fn add_numbers(shown: &Mutex<ShownValues>, mut values: Vec<f64>, intervals: &[[f64; 2]]) {
    let count = values.len();
    values.retain(|value| !value.is_nan());
    values.sort_unstable_by(f64::total_cmp);
    let shown = &mut *shown.lock();
    shown.has_null |= values.len() < count;
    if let Some((&min, &max)) = values.first().zip(values.last()) {
        let [low, high] = shown.range.unwrap_or([min, max]);
        shown.range = Some([low.min(min), high.max(max)]);
    }
    for (is_held, &[low, high]) in shown.in_intervals.iter_mut().zip(intervals) {
        let first = values.get(values.partition_point(|&value| value < low));
        *is_held |= first.is_some_and(|&value| value < high);
    }
}
