//! Gathers what a symbolizer draws of a table in one image.
//!
//! In a crowded image, each rule's small features in a cell of half a pixel become one shape, with their
//! total size and the look of one of them. Totals are integers, so the order of batches cannot matter.

use std::sync::Arc;

use parking_lot::Mutex;
use tilery_vector::{Dimension, Field, ImageWindow, Mark, Shapes, project};

use super::cell::Cell;
use crate::Error;
use crate::features::ScanContext;
use crate::source::{Batch, FeatureTable, ImageScan};
use crate::style::{Symbolized, Symbolizer};

/// How a table is read for an image.
#[derive(Clone, Copy)]
pub(crate) struct Gathering {
    /// Whether the table may simplify outlines, and give small features as marks, which carry one field.
    pub(crate) takes_marks: bool,
    /// Whether the image is already known to be crowded.
    pub(crate) is_crowded: bool,
}

/// Projected features that keep their outlines.
struct Features<Look> {
    shapes: Shapes,
    /// Each feature's position in the table.
    positions: Vec<u64>,
    /// What is drawn of them, in the order of their rows.
    drawn: Vec<Symbolized<Look>>,
}

/// What the rules of a symbolizer draw in one image.
pub(crate) struct Gathered<S: Symbolizer> {
    whole: Vec<Features<S::Look>>,
    /// The number of features that have come with their outlines.
    count: usize,
    is_crowded: bool,
    /// The small features by rule, cell and kind of geometry.
    cells: foldhash::HashMap<(u32, [i32; 2], Dimension), Cell<S::Look>>,
}

/// One thing that one rule draws.
pub(crate) enum Item<'a, Look> {
    /// A row of some shapes.
    Feature(&'a Shapes, &'a Symbolized<Look>),
    /// A rule's index, and its small features in one cell.
    Cell(u32, &'a Cell<Look>),
}

impl<Look: Copy> Features<Look> {
    /// The features of a batch that are drawn, in the image's CRS.
    fn of_batch(batch: &Batch, mut drawn: Vec<Symbolized<Look>>, window: &ImageWindow) -> Self {
        let mut rows = Vec::with_capacity(drawn.len());
        for symbolized in &mut drawn {
            let row = symbolized.row as usize;
            rows.extend((rows.last() != Some(&row)).then_some(row));
            symbolized.row = rows.len() as u32 - 1;
        }
        let shapes = Arc::new(batch.vectors.shapes.gather(rows.iter().copied()));
        let projected = project(&shapes, &batch.vectors.crs, &window.crs);
        drop(shapes);
        let positions = rows.iter().map(|&row| batch.positions[row]).collect();
        Self { shapes: Arc::unwrap_or_clone(projected), positions, drawn }
    }

    fn bytes(&self) -> usize {
        self.shapes.bytes() + size_of_val(&self.positions[..]) + size_of_val(&self.drawn[..])
    }
}

impl<S: Symbolizer> Gathered<S> {
    /// Scans a table. Blocks.
    pub(crate) fn read(
        (table, context): (&dyn FeatureTable, &ScanContext),
        image: &ImageScan<'_>,
        symbolizer: &S,
        Gathering { takes_marks, is_crowded }: Gathering,
    ) -> Result<Self, Error> {
        let (window, cells) = (image.window, foldhash::HashMap::default());
        let gathered = Mutex::new(Self { whole: Vec::new(), count: 0, is_crowded, cells });
        // The image's size bounds the cells of one rule, but nothing else bounds those of many.
        let cell_bytes = if symbolizer.rule_count() > 1 { size_of::<Cell<S::Look>>() } else { 0 };
        let add_marks = |marks: &[Mark], field: Option<&Field>| {
            let (drawn, mut gathered) = (symbolizer.of_marks(marks, field), gathered.lock());
            let before = gathered.cells.len();
            drawn.for_each(|it| gathered.add_mark(&marks[it.row as usize], &it, window));
            context.hold((gathered.cells.len() - before) * cell_bytes)
        };
        let add_batch = |batch: Batch| {
            let drawn = symbolizer.of_features(&batch.vectors, &batch.passing);
            let (features, mut gathered) =
                (Features::of_batch(&batch, drawn, window), gathered.lock());
            let before = gathered.cells.len();
            let bytes = gathered.add_features(features, window);
            context.hold(bytes + (gathered.cells.len() - before) * cell_bytes)
        };
        if takes_marks {
            table.scan_image(image, &add_marks, &add_batch)?;
        } else {
            table.scan(image.scan, &add_batch)?;
        }
        Ok(gathered.into_inner())
    }

    fn add_mark(&mut self, mark: &Mark, drawn: &Symbolized<S::Look>, window: &ImageWindow) {
        if !Cell::<S::Look>::shows(mark, window) {
            return;
        }
        let cell = self.cells.entry((drawn.rule, mark.cell(), mark.dimension));
        let cell = cell.or_insert(Cell::new(mark, drawn.look));
        cell.add(mark);
        let look = cell.look;
        if (S::rank(&drawn.look), mark.position) > (S::rank(&look), cell.top.position) {
            (cell.top, cell.look) = (*mark, drawn.look);
        }
    }

    /// Returns the bytes of the features that are kept whole.
    fn add_features(&mut self, mut features: Features<S::Look>, window: &ImageWindow) -> usize {
        self.count += features.positions.len();
        if !self.is_crowded && self.count > window.max_exact_features() {
            let earlier = std::mem::take(&mut self.whole);
            self.whole = earlier.iter().map(|some| self.without_small(some, window)).collect();
            self.is_crowded = true;
        }
        if self.is_crowded {
            features = self.without_small(&features, window);
        }
        let bytes = features.bytes();
        self.whole.push(features);
        bytes
    }

    /// Turns small features into marks, and returns the others.
    fn without_small(
        &mut self,
        features: &Features<S::Look>,
        window: &ImageWindow,
    ) -> Features<S::Look> {
        let (mut shapes, mut positions, mut drawn) = (Shapes::default(), Vec::new(), Vec::new());
        for by_rule in features.drawn.chunk_by(|first, second| first.row == second.row) {
            let row = by_rule[0].row as usize;
            if let Some(mark) = window.mark_of(&features.shapes, row, features.positions[row]) {
                by_rule.iter().for_each(|it| self.add_mark(&mark, it, window));
            } else if !features.shapes.path_range(row).is_empty() {
                let kept = positions.len() as u32;
                drawn.extend(by_rule.iter().map(|&it| Symbolized { row: kept, ..it }));
                shapes.push_feature(&features.shapes, row);
                positions.push(features.positions[row]);
            }
        }
        Features { shapes, positions, drawn }
    }

    /// Whether most cells of a cell's pixel are in use under a rule.
    pub(crate) fn is_full(&self, rule: u32, cell: &Cell<S::Look>) -> bool {
        let ([x, y], dimension) = (cell.top.cell(), cell.top.dimension);
        let others = [[x ^ 1, y], [x, y ^ 1], [x ^ 1, y ^ 1]];
        let is_used = |other: &&[i32; 2]| self.cells.contains_key(&(rule, **other, dimension));
        others.iter().filter(is_used).count() >= 2
    }

    /// All that is drawn, each with its position in the table, in that order.
    pub(crate) fn items(&self) -> Result<Items<'_, S::Look>, Error> {
        let points: usize = self.whole.iter().map(|some| some.shapes.points().len()).sum();
        if points > Shapes::MAX_POINTS / 2 {
            return Err(Error::TooLarge(format!("the image has {points} vertices; zoom in")));
        }
        let mut items = Vec::new();
        for Features { shapes, positions, drawn } in &self.whole {
            let item = |it| Item::Feature(shapes, it);
            items.extend(drawn.iter().map(|it| (positions[it.row as usize], item(it))));
        }
        let cells = self.cells.iter();
        items.extend(cells.map(|(&(rule, ..), cell)| (cell.top.position, Item::Cell(rule, cell))));
        items.sort_unstable_by_key(|item| item.0);
        Ok(items)
    }
}

type Items<'a, Look> = Vec<(u64, Item<'a, Look>)>;
