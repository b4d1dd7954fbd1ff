//! What a style takes from all the values of a field: a default stretch, class breaks, or the categories.

use std::sync::Arc;

use parking_lot::Mutex;
use tilery_overlay::Cancel;
use tilery_vector::{Field, position_hash};

use crate::Error;
use crate::band_statistics::BandStatistics;
use crate::features::TableFeatures;
use crate::source::{Batch, FeatureFilter, Scan, numbers, texts};
use crate::style::raster::{Colouring, Colours};
use crate::style::sizes::highest_of;

/// A table's stretch comes from all its values up to this many, and beyond that from a sample.
const MAX_STRETCH_VALUES: usize = 2 << 20;
/// The limit on the categories of a table's field.
const MAX_CATEGORIES: usize = 1 << 18;

/// The values of one field, over a whole layer.
pub(super) enum FieldValues<'a> {
    InMemory(&'a Field),
    /// A table's column, in the features that pass a filter.
    Table(&'a TableFeatures, usize, FeatureFilter, &'a Cancel),
    /// Values that are not read, since the style is only being checked.
    Unread,
}

impl FieldValues<'_> {
    /// From the 2nd to the 98th percentile.
    pub(super) fn stretch(&self) -> Result<[f64; 2], Error> {
        let stretch_of = |values: &[f64]| BandStatistics::of(values, 0).stretch();
        let (table, column, filter) = match self {
            Self::InMemory(_) => return Ok(stretch_of(&self.sample()?)),
            Self::Table(table, column, filter, _) => (table, *column, filter),
            Self::Unread => return Ok([0.0, 1.0]),
        };
        let cached = table.stretches.lock().get(&column).copied();
        if let Some(stretch) = cached.filter(|_| filter.passes_all()) {
            return Ok(stretch);
        }
        let stretch = stretch_of(&self.sample()?);
        table.stretches.lock().extend(filter.passes_all().then_some((column, stretch)));
        Ok(stretch)
    }

    /// The highest number, which has the largest size.
    pub(super) fn highest(&self) -> Result<f64, Error> {
        Ok(highest_of(self.sample()?.into_iter()))
    }

    /// Finds the breaks of `classes`, if those are to come from the data.
    pub(super) fn classify(&self, colouring: &mut Colouring) -> Result<(), Error> {
        if let Some(classifier) = colouring.classifier() {
            colouring.set_breaks(classifier.breaks(self.sample()?));
        }
        Ok(())
    }

    /// The numbers; of a large table, a sample of them with the lowest and the highest.
    fn sample(&self) -> Result<Vec<f64>, Error> {
        let table = match self {
            Self::InMemory(field) => return Ok(numbers(field, field.column.len()).collect()),
            Self::Table(table, ..) => table,
            Self::Unread => return Ok(Vec::new()),
        };
        let extremes = Mutex::new([f64::NAN; 2]);
        // Sampling by position gives one stretch, in whatever order the batches come.
        let step = table.table.details().feature_count.div_ceil(MAX_STRETCH_VALUES).max(1) as u64;
        let (sample, highest_hash) = (Mutex::new(Vec::new()), u64::MAX / step);
        self.scan(&|batch, field| {
            let values = batch.passing.among(numbers(field, batch.len()).zip(&batch.positions));
            let sampled = values.filter(|(_, position)| position_hash(**position) <= highest_hash);
            let sampled: Vec<_> = sampled.map(|(value, _)| value).collect();
            sample.lock().extend(sampled);
            let finite =
                batch.passing.among(numbers(field, batch.len())).filter(|it| it.is_finite());
            let widen = |[low, high]: [f64; 2], value: f64| [low.min(value), high.max(value)];
            let (of_batch, mut all) = (finite.fold([f64::NAN; 2], widen), extremes.lock());
            *all = of_batch.into_iter().fold(*all, widen);
            Ok(())
        })?;
        let mut sample = sample.into_inner();
        sample.extend(extremes.into_inner().into_iter().filter(|_| step > 1));
        Ok(sample)
    }

    /// The distinct strings, sorted.
    pub(super) fn categories(&self) -> Result<Vec<Arc<str>>, Error> {
        let distinct = Mutex::new(foldhash::HashSet::<Arc<str>>::default());
        let add = |field: &Field| {
            let names: foldhash::HashSet<_> = texts(field).flatten().collect();
            let mut distinct = distinct.lock();
            for name in names {
                if !distinct.contains(name) {
                    distinct.insert(name.into());
                }
            }
            distinct.len()
        };
        if let Self::InMemory(field) = self {
            add(field);
        }
        self.scan(&|_, field| match add(field) {
            ..=MAX_CATEGORIES => Ok(()),
            _ => Err(Error::parameter(
                "attribute",
                format!(
                    "\"{}\" has over {MAX_CATEGORIES} different values; list those to show in colormap",
                    field.name
                ),
            )),
        })?;
        let mut sorted = Vec::from_iter(distinct.into_inner());
        sorted.sort_unstable();
        Ok(sorted)
    }

    /// Whether any string passes a test. Unread values are taken to.
    pub(super) fn any(&self, test: &(dyn Fn(&str) -> bool + Sync)) -> Result<bool, Error> {
        let found = Mutex::new(match self {
            Self::InMemory(field) => texts(field).flatten().any(test),
            Self::Table(..) => false,
            Self::Unread => true,
        });
        self.scan(&|_, field| {
            let is_here = texts(field).flatten().any(test);
            *found.lock() |= is_here;
            Ok(())
        })?;
        Ok(found.into_inner())
    }

    /// Passes each batch of a table to `visit`, with its column. Other values have no batches.
    fn scan(
        &self,
        visit: &(dyn Fn(&Batch, &Field) -> Result<(), Error> + Sync),
    ) -> Result<(), Error> {
        let Self::Table(table, column, filter, cancel) = self else { return Ok(()) };
        let scan =
            Scan { cancel: (*cancel).clone(), ..Scan::of_columns([*column], filter.clone()) };
        table.table.scan(&scan, &|batch| {
            batch.vectors.columns().nth(*column).map_or(Ok(()), |field| visit(&batch, field))
        })
    }
}

/// Compiles colours over their stated range, or else over `stretch`, which may fail.
pub(super) fn finish_colours(
    colouring: Colouring,
    stretch: impl FnOnce() -> Result<[f64; 2], Error>,
) -> Result<Colours, Error> {
    let mut failure = None;
    let colours = colouring.finish_with(|| {
        stretch().unwrap_or_else(|error| {
            failure = Some(error);
            [0.0, 1.0]
        })
    });
    failure.map_or(colours, Err)
}
