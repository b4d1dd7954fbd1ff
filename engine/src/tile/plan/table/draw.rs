//! Gathers what a drawn image of a table shows.
//!
//! In a crowded image, the small features in each cell of half a pixel become one shape, with their
//! total size and the look of the topmost, or of the largest symbol. Totals are integers, so the order of
//! batches cannot matter.

use std::sync::Arc;

use parking_lot::Mutex;
use tilery_rasterize::{Drawing, FeatureColours};
use tilery_render::Rgba;
use tilery_vector::{Dimension, Field, ImageWindow, Mark, Shapes, project};

use crate::Error;
use crate::features::ScanContext;
use crate::source::{Batch, FeatureTable, ImageScan};
use crate::style::TableStyle;

/// How one feature is drawn.
#[derive(Clone, Copy)]
struct Look {
    colour: Rgba,
    /// The radius and the width, as fractions of the largest.
    sizes: [f32; 2],
}

/// Projected features, each with its position in the table and its look.
#[derive(Default)]
struct Features {
    shapes: Shapes,
    styles: Vec<(u64, Look)>,
}

type Cell = super::Cell<Look>;

#[derive(Default)]
struct Gathered {
    whole: Vec<Features>,
    /// The number of features that have come with their outlines.
    count: usize,
    cells: foldhash::HashMap<([i32; 2], Dimension), Cell>,
}

/// The shapes to draw, in the image's CRS and in order, and the drawing with their colours.
pub(super) fn gathered(
    (table, context): (&dyn FeatureTable, &ScanContext),
    image: &ImageScan<'_>,
    style: &TableStyle,
    drawing: &Drawing,
) -> Result<(Shapes, Drawing), Error> {
    let (window, gathered) = (image.window, Mutex::new(Gathered::default()));
    let add_marks = |marks: &[Mark], field: Option<&Field>| {
        let (colours, mut gathered) = (style.colours(field, marks.len()), gathered.lock());
        let shown = marks.iter().zip(colours).filter_map(|(mark, colour)| Some((mark, colour?)));
        shown.for_each(|(mark, colour)| {
            gathered.add_mark(mark, Look { colour, sizes: [1.0; 2] }, window);
        });
        Ok(())
    };
    let add_batch = |batch: Batch| {
        let field = image.attribute.and_then(|column| batch.vectors.columns().nth(column));
        let colours =
            batch.passing.among(style.colours(field, batch.len()).into_iter().enumerate());
        let shown: Vec<_> = colours.filter_map(|(row, colour)| Some((row, colour?))).collect();
        let shapes = Arc::new(batch.vectors.shapes.gather(shown.iter().map(|shown| shown.0)));
        let projected = project(&shapes, &batch.vectors.crs, &window.crs);
        drop(shapes);
        let look = |row, colour| Look { colour, sizes: style.sizes.of_row(&batch.vectors, row) };
        let styles =
            shown.iter().map(|&(row, colour)| (batch.positions[row], look(row, colour))).collect();
        let features = Features { shapes: Arc::unwrap_or_clone(projected), styles };
        let bytes = gathered.lock().add_features(features, window);
        context.hold(bytes)
    };
    // A table's marks carry one field only, and its simplified outlines would move dashes from tile to tile.
    if style.sizes.is_empty() && drawing.pattern.is_none() {
        table.scan_image(image, &add_marks, &add_batch)?;
    } else {
        table.scan(image.scan, &add_batch)?;
    }
    gathered.into_inner().finish(window, drawing, style)
}

impl Gathered {
    fn add_mark(&mut self, mark: &Mark, look: Look, window: &ImageWindow) {
        if !Cell::shows(mark, window) {
            return;
        }
        let cell = self.cells.entry((mark.cell(), mark.dimension)).or_insert(Cell::new(mark, look));
        cell.add(mark);
        if (look.sizes, mark.position) > (cell.look.sizes, cell.top.position) {
            (cell.top, cell.look) = (*mark, look);
        }
    }

    /// Returns the bytes of the features that are kept whole.
    fn add_features(&mut self, mut features: Features, window: &ImageWindow) -> usize {
        let was_crowded = self.count > window.max_exact_features();
        self.count += features.styles.len();
        if self.count > window.max_exact_features() {
            if !was_crowded {
                let earlier = std::mem::take(&mut self.whole);
                self.whole = earlier.iter().map(|some| self.without_small(some, window)).collect();
            }
            features = self.without_small(&features, window);
        }
        let bytes = features.shapes.bytes() + size_of_val(&features.styles[..]);
        self.whole.push(features);
        bytes
    }

    /// Turns small features into marks, and returns the others.
    fn without_small(&mut self, features: &Features, window: &ImageWindow) -> Features {
        let mut large = Features::default();
        for (row, &(position, look)) in features.styles.iter().enumerate() {
            if let Some(mark) = window.mark_of(&features.shapes, row, position) {
                self.add_mark(&mark, look, window);
            } else if !features.shapes.path_range(row).is_empty() {
                large.shapes.push_feature(&features.shapes, row);
                large.styles.push((position, look));
            }
        }
        large
    }

    /// Whether most cells of a cell's pixel are in use, so that their outlines already cover it.
    fn is_full(&self, cell: &Cell) -> bool {
        let [x, y] = cell.top.cell();
        let others = [[x ^ 1, y], [x, y ^ 1], [x ^ 1, y ^ 1]];
        let is_used = |other: &&[i32; 2]| self.cells.contains_key(&(**other, cell.top.dimension));
        others.iter().filter(is_used).count() >= 2
    }

    fn finish(
        self,
        window: &ImageWindow,
        drawing: &Drawing,
        style: &TableStyle,
    ) -> Result<(Shapes, Drawing), Error> {
        enum Item<'a> {
            Feature(&'a Features, usize),
            Cell(&'a Cell),
        }
        let points: usize = self.whole.iter().map(|some| some.shapes.points().len()).sum();
        if points > Shapes::MAX_POINTS / 2 {
            return Err(Error::TooLarge(format!("the image has {points} vertices; zoom in")));
        }
        let mut items = Vec::new();
        for features in &self.whole {
            let rows = features.styles.iter().enumerate();
            items.extend(rows.map(|(row, style)| (style.0, Item::Feature(features, row))));
        }
        items.extend(self.cells.values().map(|cell| (cell.top.position, Item::Cell(cell))));
        items.sort_unstable_by_key(|item| item.0);

        let plain_colour = |dimension| match dimension {
            Some(Dimension::Points) => drawing.circle_colour,
            Some(Dimension::Lines) => drawing.line.0,
            _ => drawing.area_colour,
        };
        let has_attribute = style.attribute.is_some();
        let (mut shapes, mut looks, mut needs_colours) =
            (Shapes::default(), Vec::new(), has_attribute);
        for (_, item) in items {
            let look = match item {
                Item::Feature(features, row) => {
                    shapes.push_feature(&features.shapes, row);
                    let plain = || plain_colour(Dimension::of(&features.shapes, row));
                    let look = features.styles[row].1;
                    if has_attribute { look } else { Look { colour: plain(), ..look } }
                }
                Item::Cell(cell) => {
                    let darkens = !drawing.thins_outlines && cell.count > 1 && !self.is_full(cell);
                    cell.push_shapes(window, darkens, &mut shapes);
                    let plain = plain_colour(Some(cell.top.dimension));
                    let single = if has_attribute { cell.look.colour } else { plain };
                    let stacked = cell.stacked(single);
                    needs_colours |= stacked != single;
                    Look { colour: stacked, ..cell.look }
                }
            };
            looks.resize(shapes.len(), look);
        }
        let colours = looks.iter().map(|look| Some(look.colour));
        let colours = needs_colours.then(|| Arc::new(FeatureColours::new(colours)));
        let sizes = style.sizes.columns(looks.iter().map(|look| look.sizes));
        Ok((shapes, Drawing { colours, sizes, ..drawing.clone() }))
    }
}
