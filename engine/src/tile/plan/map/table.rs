//! Draws a map's rules from a table, which one scan reads for all of them.
//!
//! In a crowded image, each rule's small features are merged by cells of half a pixel, as they are for a
//! layer's own style.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use parking_lot::Mutex;
use tilery_geo::Bounds;
use tilery_rasterize::Geometry;
use tilery_vector::{Dimension, FeatureIds, Field, ImageWindow, Mark, MarkUse, Shapes};

use super::shapes::{Parts, Styled};
use super::{MapImage, Run};
use crate::Error;
use crate::features::{ScanContext, ScanExtent};
use crate::source::{Batch, FeatureTable, ImageScan, Scan};
use crate::style::map::{Feature, FeatureInput, ShapeStyle, dimension_of};
use crate::tile::plan::Planner;
use crate::tile::plan::table::window_of;

type Cell = crate::tile::plan::table::Cell<ShapeStyle>;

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
        let (attribute, takes_marks) =
            (columns.first().copied(), columns.len() <= 1 && !scan.needs_ids);
        let image = image.clone();
        let plan = move |table: &dyn FeatureTable, context: &ScanContext| {
            let scan = Scan { cancel: context.cancel.clone(), ..scan };
            let scan = ImageScan { scan: &scan, window: &window, attribute };
            let Some(Batch { vectors, passing, .. }) = read_uncrowded((table, context), &scan)?
            else {
                let gathered =
                    Gathered::read((table, context), (&scan, takes_marks), (&image, &indices))?;
                return gathered.draw((&image, &runs), &window, &bounds);
            };
            let geometry = Geometry::new(Arc::clone(&vectors.shapes), window.crs.period());
            image.draw(&runs, (&vectors, &passing), &geometry, &bounds)
        };
        self.features.scan((table, ScanExtent::Window), plan).await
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

/// What each rule draws in a crowded image.
#[derive(Default)]
struct Gathered {
    /// The features that are too large to merge.
    shapes: Shapes,
    /// For each rule, those features with their positions in the table.
    whole: BTreeMap<usize, Vec<(u64, Styled)>>,
    /// By rule, cell and kind, the small features and the style of the topmost.
    cells: foldhash::HashMap<(usize, [i32; 2], Dimension), Cell>,
}

impl Gathered {
    fn read(
        (table, context): (&dyn FeatureTable, &ScanContext),
        (scan, takes_marks): (&ImageScan<'_>, bool),
        (image, rules): (&MapImage, &[usize]),
    ) -> Result<Self, Error> {
        let (gathered, window) = (Mutex::new(Self::default()), scan.window);
        let stylers: Vec<_> = rules.iter().map(|&rule| (rule, image.styler(rule))).collect();
        let add_cells = |marks: Vec<(usize, Mark, ShapeStyle)>| {
            let mut gathered = gathered.lock();
            let before = gathered.cells.len();
            for (rule, mark, style) in
                marks.into_iter().filter(|(_, mark, _)| Cell::shows(mark, window))
            {
                let cell = gathered.cells.entry((rule, mark.cell(), mark.dimension));
                let cell = cell.or_insert(Cell::new(&mark, style));
                cell.add(&mark);
                if (style.sort_key, mark.position) > (cell.look.sort_key, cell.top.position) {
                    (cell.top, cell.look) = (mark, style);
                }
            }
            context.hold((gathered.cells.len() - before) * size_of::<Cell>())
        };
        let add_marks = |marks: &[Mark], field: Option<&Field>| {
            let all = table.sample().fields.iter().enumerate();
            let fields =
                all.map(|(index, unread)| match field.filter(|_| Some(index) == scan.attribute) {
                    Some(field) => field.clone(),
                    None => Field { name: String::new(), column: unread.column.emptied() },
                });
            let (fields, ids): (Vec<_>, _) = (fields.collect(), FeatureIds::default());
            let mut styled = Vec::new();
            for (row, &mark) in marks.iter().enumerate() {
                let feature =
                    Feature { fields: &fields, ids: &ids, row, dimension: mark.dimension };
                styled.extend(
                    stylers
                        .iter()
                        .filter_map(|(rule, styler)| Some((*rule, mark, styler(feature)?))),
                );
            }
            add_cells(styled)
        };
        let add_batch = |batch: Batch| {
            let Batch { vectors, positions, .. } = batch.only_passing().projected(&window.crs);
            let (shapes, mut small) = (&vectors.shapes, Vec::new());
            for (row, &position) in positions.iter().enumerate() {
                let Some(dimension) = dimension_of(shapes, row) else { continue };
                let feature =
                    Feature { fields: &vectors.fields, ids: &vectors.ids, row, dimension };
                let styles =
                    stylers.iter().filter_map(|(rule, styler)| Some((*rule, styler(feature)?)));
                let mut styles = styles.peekable();
                if styles.peek().is_none() {
                    continue;
                }
                if let Some(mark) = window.mark_of(shapes, row, position) {
                    small.extend(styles.map(|(rule, style)| (rule, mark, style)));
                    continue;
                }
                let styles: Vec<_> = styles.collect();
                let points = &shapes.points()[shapes.point_span(row..row + 1)];
                context.hold(size_of_val(points) + size_of_val(&styles[..]))?;
                let gathered = &mut *gathered.lock();
                let feature = gathered.shapes.len() as u32;
                gathered.shapes.push_feature(shapes, row);
                for (rule, style) in styles {
                    gathered
                        .whole
                        .entry(rule)
                        .or_default()
                        .push((position, Styled { feature, dimension, style }));
                }
            }
            add_cells(small)
        };
        if takes_marks {
            table.scan_image(scan, &add_marks, &add_batch)?;
        } else {
            table.scan(scan.scan, &add_batch)?;
        }
        Ok(gathered.into_inner())
    }

    fn draw(
        self,
        (image, runs): (&MapImage, &[Run]),
        window: &ImageWindow,
        bounds: &Bounds,
    ) -> Result<Parts, Error> {
        let Self { mut shapes, mut whole, cells } = self;
        for ((rule, _, dimension), cell) in cells {
            let (feature, style) = (shapes.len() as u32, cell.look);
            cell.push_shapes(window, false, &mut shapes);
            let style = ShapeStyle {
                fill: cell.stacked(style.fill),
                stroke: cell.stacked(style.stroke),
                ..style
            };
            whole
                .entry(rule)
                .or_default()
                .push((cell.top.position, Styled { feature, dimension, style }));
        }
        let geometry = Geometry::new(Arc::new(shapes), window.crs.period());
        image.draw_styled(runs, (&geometry, bounds), |rule| {
            let mut styled = whole.remove(&rule).unwrap_or_default();
            styled.sort_unstable_by_key(|(position, _)| *position);
            styled.into_iter().map(|(_, styled)| styled).collect()
        })
    }
}
