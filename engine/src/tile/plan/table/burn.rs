//! Burns a table's features batch by batch. The result is exact, however many they are.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use tilery_rasterize::{Burn, BurnTotals, Method, SumsTooWide};
use tilery_render::RasterBuffer;
use tilery_vector::{Field, Mark};

use crate::Error;
use crate::source::{Batch, FeatureTable, ImageScan, numbers};
use crate::tile::viewport::Viewport;

/// A thread finds this many runs of pixels before it takes the lock on the totals.
const RUNS_AT_ONCE: usize = 1 << 14;

pub(super) fn burned(
    table: &dyn FeatureTable,
    image: &ImageScan<'_>,
    burn: &Arc<Burn>,
    &Viewport { ref crs, lattice, corner, size, .. }: &Viewport,
) -> Result<RasterBuffer, Error> {
    let totals = Mutex::new(BurnTotals::new(burn, size, image.attribute.is_some()));
    let add_marks = |marks: &[Mark], field: Option<&Field>| {
        let pixel = |mark: &Mark| {
            let index = mark.pixel[1] as usize * size.0 as usize + mark.pixel[0] as usize;
            index..index + 1
        };
        let mut totals = totals.lock();
        let Some(field) = field else {
            marks.iter().for_each(|mark| totals.add_count(pixel(mark), mark.count));
            return Ok(());
        };
        let mut valued = marks.iter().zip(numbers(field, marks.len()));
        valued
            .try_for_each(|(mark, value)| totals.add_value(pixel(mark), (mark.position, value)))
            .map_err(too_wide)
    };
    let add_batch = |batch: Batch| {
        let field = image.attribute.and_then(|column| batch.vectors.columns().nth(column));
        let values: Option<Vec<_>> = field.map(|field| numbers(field, batch.len()).collect());
        let add_runs = |runs: &mut Vec<(usize, Range<usize>)>| {
            let mut totals = totals.lock();
            runs.drain(..).try_for_each(|(row, pixels)| {
                let Some(values) = &values else {
                    totals.add_count(pixels, 1);
                    return Ok(());
                };
                totals.add_value(pixels, (batch.positions[row], values[row]))
            })
        };
        let method = Method::Burn(Arc::clone(burn));
        let plan = batch.vectors.geometry(crs).plan(&lattice, corner, size, method);
        let (mut runs, mut outcome) = (Vec::new(), Ok(()));
        plan.for_each_run(burn.all_touched, |row, pixels| {
            runs.extend(batch.passing.has(row).then_some((row, pixels)));
            if runs.len() == RUNS_AT_ONCE {
                outcome = outcome.and(add_runs(&mut runs));
            }
        });
        outcome.and(add_runs(&mut runs)).map_err(too_wide)
    };
    table.scan_image(image, &add_marks, &add_batch)?;
    Ok(totals.into_inner().finish())
}

fn too_wide(_: SumsTooWide) -> Error {
    Error::TooLarge(
        "the values span too many orders of magnitude for exact sums in an image of this size; ask \
         for a smaller one"
            .into(),
    )
}
