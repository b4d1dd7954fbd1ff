//! Scans an indexed file for an image, with no geometry read for features that are smaller than a pixel.

use rayon::prelude::*;

use super::mapping::{Mapping, PixelBox};
use super::rows::RowBuffer;
use super::scan::{CHUNKS_PER_TASK, Task, level_for};
use super::window::detour_degrees;
use super::{Chunk, IndexedFile, RowQuery, RowVisitor, ScanError};
use crate::{Dimension, Field, ImageWindow, Mark, MarkUse, Point};

/// A chunk of up to this many pixels across is drawn as one mark. That is a little over one cell,
/// since the features of a cell reach beyond it.
const MAX_MERGED_PIXELS: f64 = 0.55;
/// An outline that is this many pixels or less from a pixel's border may be burned as if on it.
const BORDER: f64 = 0.002;

/// Takes marks, and the attribute's value for each.
type MarkVisitor<'a> = dyn Fn(&[Mark], Option<&Field>) -> Result<(), ScanError> + Sync + 'a;

/// What an image needs of a feature, or of all those in a chunk.
enum Need {
    Nothing,
    Mark([f32; 2]),
    Geometry,
}

/// Decides on the features of one chunk, by their bounding boxes.
struct Sieve<'a> {
    image: &'a ImageWindow,
    mapping: Mapping,
    /// The columns that are added for the copy of the world that shows the chunk.
    shift: f64,
    error: f64,
}

impl<'a> Sieve<'a> {
    /// `None` if all the chunk's features need their geometry.
    fn new(image: &'a ImageWindow, mapping: Mapping, detour: f64) -> Option<Self> {
        let error = mapping.error(detour)?;
        let PixelBox { centre: [x, y], half } = mapping.of_chunk();
        let [width, height] = half.map(|half| half + error);
        let shift = match image.copies([x - width, y - height], [x + width, y + height])[..] {
            // A chunk that does not show is sieved to nothing.
            [] => 0.0,
            [shift] => shift,
            _ => return None,
        };
        Some(Self { image, mapping, shift, error })
    }

    /// `max_drawn` is the size in pixels up to which drawn features become a mark.
    #[inline]
    fn need(
        &self,
        PixelBox { centre, half }: PixelBox,
        dimension: Option<Dimension>,
        max_drawn: f64,
    ) -> Need {
        let ImageWindow { size, margin, mark_use, .. } = *self.image;
        let centre = [centre[0] + self.shift, centre[1]];
        let error = self.error + if dimension == Some(Dimension::Points) { 0.0 } else { BORDER };
        let low: Point = [centre[0] - half[0] - error, centre[1] - half[1] - error];
        let high: Point = [centre[0] + half[0] + error, centre[1] + half[1] + error];
        let size = [f64::from(size.0), f64::from(size.1)];
        if (high[0] < -margin)
            | (high[1] < -margin)
            | (low[0] > size[0] + margin)
            | (low[1] > size[1] + margin)
        {
            return Need::Nothing;
        }
        match (mark_use, dimension) {
            (_, None) => Need::Geometry,
            (MarkUse::Drawing, _) if 2.0 * half[0].max(half[1]) > max_drawn => Need::Geometry,
            (MarkUse::Drawing, _) => Need::Mark(self.image.drawn_pixel(centre)),
            (MarkUse::Burning { all_touched: false }, Some(Dimension::Polygons)) => {
                let spans_centre = |axis: usize| floor(low[axis] + 0.5) != floor(high[axis] + 0.5);
                if spans_centre(0) && spans_centre(1) { Need::Geometry } else { Need::Nothing }
            }
            (MarkUse::Burning { .. }, _) => {
                let pixel = [floor(low[0]), floor(low[1])];
                if pixel != [floor(high[0]), floor(high[1])] {
                    Need::Geometry
                } else if (0..2).all(|axis| (0..size[axis] as i64).contains(&pixel[axis])) {
                    Need::Mark(pixel.map(|index| index as f32))
                } else {
                    Need::Nothing
                }
            }
        }
    }

    /// The pixels in a unit of a row's size, for lines and for polygons.
    fn size_scales(&self) -> [f32; 2] {
        let area = self.mapping.area_scale();
        [area.sqrt() as f32, area as f32]
    }
}

/// Rounds down. `f64::floor` is a call on processors without SSE 4.1, which the build allows for.
#[inline]
fn floor(value: f64) -> i64 {
    let truncated = value as i64;
    truncated - i64::from(truncated as f64 > value)
}

/// One task's marks, with the attribute of each.
struct Marks<'a> {
    marks: Vec<Mark>,
    values: RowBuffer<'a>,
}

impl Marks<'_> {
    /// Adds the marks for some rows of a chunk, and leaves in `rows` those that need their geometry.
    fn add_rows(
        &mut self,
        chunk: Chunk<'_>,
        sieve: &Sieve<'_>,
        rows: &mut Vec<u16>,
    ) -> Result<(), ScanError> {
        let (index, scales, may_merge) =
            (chunk.rows()?, sieve.size_scales(), sieve.image.may_merge);
        let (mut top_rows, mut last_cell) = (Vec::new(), None);
        rows.retain(|&at| {
            let row = &index[usize::from(at)];
            let (dimension, position) = (row.flags.dimension(), u64::from(row.position));
            let (pixel, dimension) = match (
                sieve.need(sieve.mapping.of_row(row), dimension, Mark::MAX_PIXELS),
                dimension,
            ) {
                (Need::Mark(pixel), Some(dimension)) => (pixel, dimension),
                (need, _) => return matches!(need, Need::Geometry),
            };
            let size = row.size() * scales[usize::from(dimension == Dimension::Polygons)];
            let mark = Mark { pixel, count: 1, position, size, dimension };
            // Rows follow the curve, so those of one cell mostly come together.
            let cell =
                Some((pixel.map(|at| floor(f64::from(at * Mark::CELLS_PER_PIXEL))), dimension));
            let is_same = std::mem::replace(&mut last_cell, cell) == cell;
            let last = self.marks.last_mut().zip(top_rows.last_mut());
            if let Some((last, top_row)) = last.filter(|_| may_merge && is_same) {
                (last.count, last.size) = (last.count + 1, last.size + size);
                if position > last.position {
                    (last.pixel, last.position, *top_row) = (pixel, position, at);
                }
            } else {
                self.marks.push(mark);
                top_rows.push(at);
            }
            false
        });
        self.values.read_columns(chunk, &top_rows)
    }

    /// Adds one mark for a chunk that lies within a cell: for the rows that pass a filter, or else for
    /// all, from the totals in its entry.
    fn add_chunk(
        &mut self,
        (chunk, passing): (Chunk<'_>, Option<&[u16]>),
        sieve: &Sieve<'_>,
        pixel: [f32; 2],
    ) -> Result<(), ScanError> {
        let entry = chunk.entry;
        let Some(dimension) = entry.flags.dimension() else { return Ok(()) };
        let (count, size, (position, top_row)) = match passing {
            None => (entry.rows, entry.size, (entry.top_position, entry.top_row)),
            Some([]) => return Ok(()),
            Some(passing) => {
                let (rows, mut size, mut top) = (chunk.rows()?, 0.0, (0, 0));
                for &at in passing {
                    let row = &rows[usize::from(at)];
                    (size, top) = (size + row.size(), top.max((row.position, at)));
                }
                (passing.len() as u32, size, top)
            }
        };
        let size = size * sieve.size_scales()[usize::from(dimension == Dimension::Polygons)];
        self.marks.push(Mark { pixel, count, position: position.into(), size, dimension });
        self.values.read_columns(chunk, &[top_row])
    }
}

impl IndexedFile {
    /// Gives the features of an image: as marks where those will do, and otherwise in batches, simplified
    /// as far as the image allows. `attribute` is the column whose values go with the marks.
    pub fn scan_image(
        &self,
        query: &RowQuery<'_>,
        (image, attribute): (&ImageWindow, Option<usize>),
        visit_marks: &MarkVisitor<'_>,
        visit: &RowVisitor<'_>,
    ) -> Result<(), ScanError> {
        let window = self.degree_window(query);
        let chunks = self.chunks_in(0, window.as_ref());
        let is_drawn = image.mark_use == MarkUse::Drawing;
        let uses_marks = !is_drawn
            || chunks.iter().map(|chunk| chunk.len()).sum::<usize>() > image.max_exact_features();
        // A drawn mark need only be near its features.
        let detour = if is_drawn { 0.0 } else { detour_degrees(&self.crs, &image.crs) };
        chunks.par_chunks(CHUNKS_PER_TASK).try_for_each(|chunks| {
            let mut task = Task::new(self, query, window.as_ref());
            let mut marks = Marks {
                marks: Vec::new(),
                values: self.rows_for(attribute.as_slice(), (false, false)),
            };
            let mappings = if uses_marks {
                Mapping::of_chunks(chunks, image)
            } else {
                vec![None; chunks.len()]
            };
            for (&chunk, mapping) in chunks.iter().zip(mappings) {
                let sieve = mapping.and_then(|mapping| Sieve::new(image, mapping, detour));
                if let Some(sieve) = &sieve {
                    match sieve.need(
                        sieve.mapping.of_chunk(),
                        chunk.entry.flags.dimension(),
                        MAX_MERGED_PIXELS,
                    ) {
                        Need::Nothing => continue,
                        Need::Mark(pixel) if image.may_merge => {
                            let passing =
                                query.filter.map(|_| task.select(chunk, |_| true)).transpose()?;
                            marks.add_chunk((chunk, passing.as_deref()), sieve, pixel)?;
                            continue;
                        }
                        _ => {}
                    }
                }
                let mut rows = task.select(chunk, |_| true)?;
                sieve.iter().try_for_each(|sieve| marks.add_rows(chunk, sieve, &mut rows))?;
                let level = if rows.is_empty() { None } else { level_for(chunk, image) };
                task.read((chunk, &rows), level, visit)?;
            }
            let columns = marks.values.columns();
            visit_marks(&marks.marks, attribute.and_then(|column| columns.get(column).copied()))?;
            task.flush(visit)
        })
    }
}
