//! Combines a mosaic's members into one image. `merge.cu` is the twin.

mod device;
mod percentile;
mod reduce;

use std::ops::Range;

use tilery_decode::SampleType;

pub(crate) use self::device::{MergeJob, MergeMember, PROGRAM, add_job};
use crate::{RasterBuffer, RasterShape};

/// Which value a pixel gets where members overlap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Selection {
    /// The pixel of the first member with data.
    First,
    /// The pixel of the member whose last band is lowest.
    LastBandLow,
    /// The pixel of the member whose last band is highest.
    LastBandHigh,
    /// Each band's maximum.
    Highest,
    /// Each band's minimum.
    Lowest,
    /// Each band's mean.
    Mean,
    /// Each band's median.
    Median,
    /// Each band's population standard deviation.
    Stdev,
    /// How many members have data in each band.
    Count,
    /// A percentile of each band, from 0 to 100, interpolated linearly between ranks.
    Percentile(u8),
}

impl Selection {
    /// Every method that has a name of its own, in the order by which the device numbers them.
    pub const ALL: [Self; 9] = [
        Self::First,
        Self::LastBandLow,
        Self::LastBandHigh,
        Self::Highest,
        Self::Lowest,
        Self::Mean,
        Self::Median,
        Self::Stdev,
        Self::Count,
    ];

    /// The name in requests. A percentile has that of the median.
    pub fn name(self) -> &'static str {
        [
            "first",
            "lastbandlow",
            "lastbandhigh",
            "highest",
            "lowest",
            "mean",
            "median",
            "stdev",
            "count",
        ][self.number()]
    }

    /// The position in [`Self::ALL`], where a percentile is a kind of median.
    fn number(self) -> usize {
        let named = if self.percent().is_some() { Self::Median } else { self };
        Self::ALL.iter().position(|&method| method == named).unwrap_or(0)
    }

    /// Whether the method takes whole pixels from one member, and does not reduce each band apart.
    pub fn picks_pixels(self) -> bool {
        matches!(self, Self::First | Self::LastBandLow | Self::LastBandHigh)
    }

    /// The shape of the result, from that of the mosaic's values.
    pub fn shape(self, values: RasterShape) -> RasterShape {
        match self {
            Self::Stdev => RasterShape::new(values.size(), values.bands, SampleType::F64),
            Self::Count => RasterShape::new(values.size(), values.bands, SampleType::U16),
            _ => values,
        }
    }

    /// The percentile that the method takes of each band, if it takes one.
    pub fn percent(self) -> Option<u8> {
        match self {
            Self::Median => Some(50),
            Self::Percentile(percent) => Some(percent),
            _ => None,
        }
    }
}

/// One scene of a mosaic, warped.
pub(crate) struct Member<'a> {
    /// The column and row of its first pixel in the mosaic's image.
    pub(crate) corner: (u32, u32),
    /// Each band's gain and offset to the mosaic's scale; empty if they are the same.
    pub(crate) conversion: &'a [[f64; 2]],
    pub(crate) image: RasterBuffer,
}

impl Member<'_> {
    /// As [`RasterBuffer::load_visible`], on the mosaic's scale.
    fn load(&self, first: usize, band: usize, out: &mut [f64]) {
        self.image.load_visible(first, band, out);
        if let Some([gain, offset]) = self.conversion.get(band) {
            out.iter_mut().for_each(|value| *value = *value * gain + offset);
        }
    }

    /// The mosaic's columns that the member covers in a row, and its own index of the first pixel.
    fn span(&self, row: usize) -> Option<(Range<usize>, usize)> {
        let ((left, top), (width, height)) = (self.corner, self.image.shape().size());
        let row = row.checked_sub(top as usize).filter(|&row| row < height as usize)?;
        Some((left as usize..(left + width) as usize, row * width as usize))
    }
}

/// Merges members into `out`. They are warped lazily, so those behind a filled image cost nothing.
pub(crate) fn run<'a>(
    selection: Selection,
    members: impl Iterator<Item = Member<'a>>,
    out: &mut RasterBuffer,
) {
    out.parts_mut::<u8>().1.fill(0);
    if selection.picks_pixels() {
        return choose_pixels(selection, members, out);
    }
    let (members, width): (Vec<_>, _) = (members.collect(), out.shape().width as usize);
    for (row, shown) in out.parts_mut::<u8>().1.chunks_exact_mut(width).enumerate() {
        for member in &members {
            let Some((columns, first)) = member.span(row) else { continue };
            let pairs = shown[columns].iter_mut().zip(&member.image.alpha()[first..]);
            pairs.for_each(|(shown, &alpha)| *shown = alpha.max(*shown));
        }
    }
    match selection.percent() {
        Some(percent) => percentile::run(percent, members, out),
        None => reduce::run(selection, &members, out),
    }
}

fn choose_pixels<'a>(
    selection: Selection,
    mut members: impl Iterator<Item = Member<'a>>,
    out: &mut RasterBuffer,
) {
    let shape = *out.shape();
    let (bands, mut unfilled) = (shape.bands as usize, shape.pixels());
    let nodata_row = vec![f64::NAN; shape.width as usize];
    for first in (0..shape.pixels()).step_by(nodata_row.len()) {
        (0..bands).for_each(|band| out.store(first, band, &nodata_row));
    }
    let mut scores = vec![0.0; if selection == Selection::First { 0 } else { shape.pixels() }];
    let (mut values, mut wins) =
        (vec![0.0; shape.width as usize], vec![false; shape.width as usize]);
    while let Some(member) =
        (selection != Selection::First || unfilled > 0).then(|| members.next()).flatten()
    {
        let ((left, top), width) = (member.corner, member.image.shape().width as usize);
        for (row, alpha) in member.image.alpha().chunks_exact(width).enumerate() {
            let start = (top as usize + row) * shape.width as usize + left as usize;
            if selection != Selection::First {
                member.load(row * width, bands - 1, &mut values[..width]);
            }
            for (x, shown) in out.parts_mut::<u8>().1[start..][..width].iter_mut().enumerate() {
                let score =
                    if selection == Selection::LastBandLow { -values[x] } else { values[x] };
                let better = scores
                    .get(start + x)
                    .is_some_and(|&best: &f64| score > best || (best.is_nan() && !score.is_nan()));
                wins[x] = alpha[x] > 0 && (*shown == 0 || better);
                if wins[x] {
                    unfilled -= usize::from(*shown == 0);
                    *shown = alpha[x];
                    scores.get_mut(start + x).into_iter().for_each(|best| *best = score);
                }
            }
            let mut x = 0;
            for run in wins[..width].chunk_by(|a, b| a == b) {
                for band in (0..bands).filter(|_| run[0]) {
                    member.load(row * width + x, band, &mut values[..run.len()]);
                    out.store(start + x, band, &values[..run.len()]);
                }
                x += run.len();
            }
        }
    }
}
