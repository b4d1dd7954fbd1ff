//! Combines a mosaic's members into one image. `merge.cu` is the twin.

use tilery_decode::{Missing, SampleType};
use tilery_gpu::{Batch, DevicePtr, GpuError, JobList, Program, shared_struct};

use crate::{RasterBuffer, RasterShape, Warp};
use tilery_buffer::DeviceRasterBuffer;

/// Which value a pixel gets where members overlap. The device uses the same numbering.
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
}

impl Selection {
    /// Every method.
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

    /// The name in requests.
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
        ][self as usize]
    }

    /// The shape of the result, from that of the mosaic's values.
    pub fn shape(self, values: RasterShape) -> RasterShape {
        match self {
            Self::Stdev => RasterShape::new(values.size(), values.bands, SampleType::F64),
            Self::Count => RasterShape::new(values.size(), values.bands, SampleType::U16),
            _ => values,
        }
    }

    /// The result for one band, from the members' values in order.
    fn reduce(self, values: &mut [f64]) -> f64 {
        let count = values.len() as f64;
        let mean = values.iter().fold(0.0, |sum, value| sum + value) / count;
        match self {
            Self::Count => count,
            _ if values.is_empty() => f64::NAN,
            Self::Highest => values
                .iter()
                .fold(values[0], |best, &value| if value > best { value } else { best }),
            Self::Lowest => values
                .iter()
                .fold(values[0], |best, &value| if value < best { value } else { best }),
            Self::Stdev => {
                (values.iter().fold(0.0, |sum, value| sum + (value - mean) * (value - mean))
                    / count)
                    .sqrt()
            }
            Self::Median => {
                values.sort_unstable_by(f64::total_cmp);
                values[(values.len() - 1) / 2] * 0.5 + values[values.len() / 2] * 0.5
            }
            _ => mean,
        }
    }
}

/// One file of a mosaic, warped.
pub(crate) struct Member<'a> {
    pub(crate) warp: &'a Warp,
    pub(crate) image: RasterBuffer,
}

impl Member<'_> {
    /// As [`RasterBuffer::load`], on the mosaic's scale.
    fn load(&self, first: usize, band: usize, out: &mut [f64]) {
        self.image.load(first, band, out);
        if let Some([gain, offset]) = self.warp.conversion.get(band) {
            out.iter_mut().for_each(|value| *value = *value * gain + offset);
        }
    }
}

/// Merges members into `out`. They are warped lazily, so those behind a filled image cost nothing.
pub(crate) fn run<'a>(
    selection: Selection,
    members: impl Iterator<Item = Member<'a>>,
    out: &mut RasterBuffer,
) {
    let shape = *out.shape();
    let nodata_row = vec![f64::NAN; shape.width as usize];
    for (row, band) in (0..shape.height as usize)
        .flat_map(|row| (0..shape.bands as usize).map(move |band| (row, band)))
    {
        out.store(row * nodata_row.len(), band, &nodata_row);
    }
    out.parts_mut::<u8>().1.fill(0);
    match selection {
        Selection::First | Selection::LastBandLow | Selection::LastBandHigh => {
            choose_pixels(selection, members, out);
        }
        _ => reduce_bands(selection, &members.collect::<Vec<_>>(), out),
    }
}

fn choose_pixels<'a>(
    selection: Selection,
    mut members: impl Iterator<Item = Member<'a>>,
    out: &mut RasterBuffer,
) {
    let shape = *out.shape();
    let (bands, mut unfilled) = (shape.bands as usize, shape.pixels());
    let mut scores = vec![0.0; if selection == Selection::First { 0 } else { shape.pixels() }];
    let (mut values, mut wins) =
        (vec![0.0; shape.width as usize], vec![false; shape.width as usize]);
    while let Some(member) =
        (selection != Selection::First || unfilled > 0).then(|| members.next()).flatten()
    {
        let ((left, top), width) = (member.warp.corner(), member.image.shape().width as usize);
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

fn reduce_bands(selection: Selection, members: &[Member<'_>], out: &mut RasterBuffer) {
    let shape = *out.shape();
    let width = shape.width as usize;
    let (mut stacks, mut values) = (vec![Vec::new(); width], vec![0.0; width]);
    for (row, band) in
        (0..shape.height).flat_map(|row| (0..shape.bands as usize).map(move |band| (row, band)))
    {
        let shown = &mut out.parts_mut::<u8>().1[row as usize * width..][..width];
        stacks.iter_mut().for_each(Vec::clear);
        for member in members {
            let ((left, top), (len, height)) = (member.warp.corner(), member.image.shape().size());
            if row.wrapping_sub(top) >= height {
                continue;
            }
            let len = len as usize;
            let first = (row - top) as usize * len;
            member.load(first, band, &mut values[..len]);
            for (x, (&value, &alpha)) in
                (left as usize..).zip(values[..len].iter().zip(&member.image.alpha()[first..]))
            {
                shown[x] = shown[x].max(alpha);
                stacks[x].extend((alpha > 0 && !value.is_nan()).then_some(value));
            }
        }
        values
            .iter_mut()
            .zip(&mut stacks)
            .for_each(|(value, stack)| *value = selection.reduce(stack));
        out.store(row as usize * width, band, &values);
    }
}

shared_struct! {
    pub(crate) struct MergeMember {
        image: DeviceRasterBuffer,
        /// Each band's gain and offset, or null.
        conversion: DevicePtr,
        left: u32,
        top: u32,
    }
}

impl MergeMember {
    pub(crate) fn new(
        batch: &mut Batch<'_>,
        warp: &Warp,
        image: DeviceRasterBuffer,
    ) -> Result<Self, GpuError> {
        let conversion = if warp.conversion.is_empty() {
            DevicePtr::NULL
        } else {
            batch.send(&warp.conversion)?
        };
        Ok(Self { image, conversion, left: warp.corner().0, top: warp.corner().1 })
    }
}

shared_struct! {
    pub(crate) struct MergeJob {
        out: DeviceRasterBuffer,
        members: DevicePtr,
        count: u32,
        selection: u32,
    }
}

pub(crate) const PROGRAM: Program = Program {
    name: "merge",
    source: include_str!("merge.cu"),
    headers: &[tilery_buffer::HEADER],
    layouts: &[Missing::layout_checks, MergeMember::layout_checks, MergeJob::layout_checks],
};

pub(crate) fn add_job(
    jobs: &mut JobList<MergeJob>,
    batch: &mut Batch<'_>,
    selection: Selection,
    members: &[MergeMember],
    shape: &RasterShape,
) -> Result<DeviceRasterBuffer, GpuError> {
    let out = DeviceRasterBuffer::new(batch, shape)?;
    let job = MergeJob {
        out,
        members: batch.send(members)?,
        count: members.len() as u32,
        selection: selection as u32,
    };
    jobs.push(batch, job).map(|_| out)
}
