//! Draws a map's rules from a table, which one scan reads for all of them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use parking_lot::Mutex;
use tilery_geo::Bounds;
use tilery_rasterize::Geometry;
use tilery_vector::{ImageWindow, MarkUse, Shapes};

use super::shapes::{Parts, Styled};
use super::{MapImage, Run};
use crate::Error;
use crate::features::ScanContext;
use crate::source::{Batch, FeatureTable, ImageScan, Scan};
use crate::style::map::{FeatureInput, RuleSymbolizer, ShapeStyle, dimension_of};
use crate::tile::plan::Planner;
use crate::tile::plan::table::{Gathered, Gathering, Item, TableImage, window_of};

impl Planner {
    /// Plans runs of rules whose features may show `margin` pixels beyond their geometry.
    pub(super) async fn plan_map_table(
        &self,
        image: &MapImage,
        (input, table): (&FeatureInput, &Arc<dyn FeatureTable>),
        runs: Vec<Run>,
        margin: f64,
    ) -> Result<Parts, Error> {
        let (viewport, indices) = (&image.viewport, runs.concat());
        let rules: Vec<_> = indices.iter().map(|&index| image.rule(index)).collect();
        let columns: BTreeSet<_> =
            rules.iter().flat_map(|rule| rule.columns.iter().copied()).collect();
        let bounds = viewport.lattice.bounds(viewport.corner, viewport.size, margin);
        let scan = Scan {
            window: Some((bounds, viewport.crs.clone())),
            needs_geometry: true,
            needs_ids: rules.iter().any(|rule| rule.reads_ids),
            ..Scan::of_columns(columns.iter().copied(), input.filter_for(&rules))
        };
        let may_merge = columns.is_empty();
        // Outlines that a table simplifies for one tile would move dashes from tile to tile.
        let mut patterns =
            indices.iter().filter_map(|&it| image.symbolizer(it)?.line_pattern(&image.context()));
        let has_dashes = patterns.any(|(_, is_dashed)| is_dashed);
        let tolerance = if has_dashes { 0.0 } else { Geometry::DRAWING_TOLERANCE };
        let window = window_of(viewport, (MarkUse::Drawing, margin, tolerance, may_merge));
        // A mark comes with the value of one column.
        let attribute = columns.first().copied();
        let gathering =
            Gathering { takes_marks: columns.len() <= 1 && !scan.needs_ids, is_crowded: true };
        let image = image.clone();
        self.scan_image(table, TableImage { scan, window, attribute }, move |source, scan| {
            let Some(Batch { vectors, passing, .. }) = read_uncrowded(source, scan)? else {
                let symbolizer = RuleSymbolizer {
                    stylers: indices.iter().map(|&rule| image.styler(rule)).collect(),
                    fields: &source.0.sample().fields,
                    mark_column: attribute,
                };
                let gathered = Gathered::read(source, scan, &symbolizer, gathering)?;
                let (shapes, by_rule) = styled(gathered.items()?, indices.len(), scan.window);
                drop(gathered);
                return image.draw_crowded(&runs, (shapes, by_rule), &bounds);
            };
            let geometry = Geometry::new(Arc::clone(&vectors.shapes), scan.window.crs.period());
            image.draw(&runs, (&vectors, &passing), &geometry, &bounds)
        })
        .await
    }
}

impl MapImage {
    /// Plans runs of rules, given the features that each of those rules draws.
    fn draw_crowded(
        &self,
        runs: &[Run],
        (shapes, by_rule): (Shapes, Vec<Vec<Styled>>),
        bounds: &Bounds,
    ) -> Result<Parts, Error> {
        let geometry = Geometry::new(Arc::new(shapes), self.viewport.crs.period());
        let mut by_rule: BTreeMap<_, _> = runs.concat().into_iter().zip(by_rule).collect();
        self.draw_styled(runs, (&geometry, bounds), |rule| {
            by_rule.remove(&rule).unwrap_or_default()
        })
    }
}

/// An image's features in its CRS and in order, unless it is crowded.
fn read_uncrowded(
    (table, context): (&dyn FeatureTable, &ScanContext),
    scan: &ImageScan<'_>,
) -> Result<Option<Batch>, Error> {
    let (kept, count, is_crowded) =
        (Mutex::new(Vec::new()), AtomicUsize::new(0), AtomicBool::new(false));
    let stop_if = |has_too_many: bool| {
        is_crowded.fetch_or(has_too_many, Ordering::Relaxed);
        if has_too_many { Err(Error::task_failed()) } else { Ok(()) }
    };
    let keep = |batch: Batch| {
        let batch = batch.only_passing();
        let total = count.fetch_add(batch.len(), Ordering::Relaxed) + batch.len();
        stop_if(total > scan.window.max_exact_features())?;
        let batch = batch.projected(&scan.window.crs);
        context.hold(batch.bytes())?;
        kept.lock().push(batch);
        Ok(())
    };
    let scanned = table.scan_image(scan, &|marks, _| stop_if(!marks.is_empty()), &keep);
    if is_crowded.into_inner() {
        return Ok(None);
    }
    scanned
        .and_then(|()| Batch::merged(kept.into_inner(), table.sample(), &scan.window.crs))
        .map(Some)
}

/// The shapes of a crowded image, and those that each rule draws, in the table's order.
fn styled(
    items: Vec<(u64, Item<'_, ShapeStyle>)>,
    rule_count: usize,
    window: &ImageWindow,
) -> (Shapes, Vec<Vec<Styled>>) {
    let (mut shapes, mut by_rule) = (Shapes::default(), vec![Vec::new(); rule_count]);
    // The position and the index of the last whole feature, which all its rules share.
    let mut last = None;
    for (position, item) in items {
        let next = shapes.len() as u32;
        match item {
            Item::Feature(source, drawn) => {
                let Some(dimension) = dimension_of(source, drawn.row as usize) else { continue };
                let feature = last.filter(|&(at, _)| at == position).map_or(next, |(_, it)| it);
                if feature == next {
                    shapes.push_feature(source, drawn.row as usize);
                }
                last = Some((position, feature));
                by_rule[drawn.rule as usize].push(Styled { feature, dimension, style: drawn.look });
            }
            Item::Cell(rule, cell) => {
                cell.push_shapes(window, false, &mut shapes);
                let [fill, stroke] = [cell.look.fill, cell.look.stroke].map(|it| cell.stacked(it));
                let (dimension, style) =
                    (cell.top.dimension, ShapeStyle { fill, stroke, ..cell.look });
                by_rule[rule as usize].push(Styled { feature: next, dimension, style });
            }
        }
    }
    (shapes, by_rule)
}
