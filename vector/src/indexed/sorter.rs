//! Sorts features along a Z-order curve, in runs on disk that are then merged.
//!
//! The curve is that of Web Mercator's tiles, so that a stretch of it is a tile or a pixel of one.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::f64::consts::{FRAC_PI_4, TAU};
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::thread::{Builder, JoinHandle};

use bytemuck::{Zeroable, bytes_of_mut, pod_read_unaligned};
use tilery_geo::{Bounds, Crs, Transformer};

use super::background::{close_behind, joined};
use super::layout::Flags;
use super::record::{self, HEADER_BYTES, Header, Record};
use crate::error::{Result, invalid};
use crate::image_window::area_or_length;
use crate::mvt::is_single_point;
use crate::plane::bounds_of;
use crate::project::DegreeExtent;
use crate::read::fits_real;
use crate::{
    Column, Dimension, FeatureIds, Point, Shapes, Value, VectorError, project, thinning_rank,
};

/// Edges are densified anew for each CRS, so a bounding box is padded by this fraction of its size.
const BOUNDS_PADDING: f64 = 0.005;
/// The bounds of a feature that is partly off the globe, and so may show anywhere in its own CRS.
const EVERYWHERE: Bounds = Bounds { west: -180.0, south: -90.0, east: 180.0, north: 90.0 };
/// While runs are merged, each is read through a buffer of this fraction of its size.
const BUFFERS_PER_RUN: usize = 256;

/// Consecutive features of a source. A column that has had no value yet is `None`.
pub(crate) struct Part<'a> {
    pub(crate) shapes: Arc<Shapes>,
    pub(crate) crs: &'a Crs,
    pub(crate) ids: &'a FeatureIds,
    pub(crate) columns: Vec<Option<&'a Column>>,
}

/// What the sorted features have in all.
pub(super) struct Totals {
    pub(super) features: usize,
    pub(super) vertices: usize,
    pub(super) geometry_types: u8,
    pub(super) extent: DegreeExtent,
    /// How many features have each rank.
    pub(super) ranks: Vec<usize>,
    pub(super) probe: Option<[Point; 2]>,
    /// Whether any integer would lose digits as a real number.
    pub(super) has_long_integer: bool,
}

/// Records, and each one's key and offset.
#[derive(Default)]
struct UnsortedRun {
    records: Vec<u8>,
    keys: Vec<(u64, usize)>,
}

impl UnsortedRun {
    /// Appends the records to a file in order, and leaves the run empty.
    fn write_sorted(&mut self, file: &File) -> io::Result<()> {
        self.keys.sort_unstable();
        let mut out = BufWriter::with_capacity(1 << 20, file);
        for (_, start) in self.keys.drain(..) {
            let header: Header = pod_read_unaligned(&self.records[start..start + HEADER_BYTES]);
            out.write_all(&self.records[start..start + header.length as usize])?;
        }
        self.records.clear();
        out.flush()
    }
}

pub(crate) struct Sorter {
    spill: Arc<File>,
    runs: Vec<Range<u64>>,
    run_bytes: usize,
    /// The run in progress.
    run: UnsortedRun,
    /// The thread that is writing the run before it.
    writing: Option<JoinHandle<io::Result<UnsortedRun>>>,
    pub(super) totals: Totals,
}

impl Sorter {
    /// A sorter that holds two runs of about `run_bytes` in memory, and the rest in an unnamed file in `folder`.
    pub(super) fn new(folder: &Path, run_bytes: usize) -> Result<Self> {
        let (features, vertices, geometry_types, extent, probe, has_long_integer) =
            Default::default();
        let ranks = vec![0; 256];
        Ok(Self {
            spill: tempfile::tempfile_in(folder).map_err(VectorError::of_write)?.into(),
            runs: Vec::new(),
            run_bytes,
            run: UnsortedRun::default(),
            writing: None,
            totals: Totals {
                features,
                vertices,
                geometry_types,
                extent,
                ranks,
                probe,
                has_long_integer,
            },
        })
    }

    /// Adds features. A record's first value is its id, and the columns' values follow.
    pub(crate) fn push(&mut self, Part { shapes, crs, ids, columns }: &Part<'_>) -> Result<()> {
        if u32::try_from(self.totals.features + shapes.len()).is_err() {
            return Err(invalid!("found over {} features, which is the limit", u32::MAX));
        }
        let degrees = project(shapes, crs, &Crs::wgs84());
        self.totals.add(shapes, &degrees, crs);
        for feature in 0..shapes.len() {
            let header = header_of((shapes, crs), &degrees, feature, self.totals.features as u32);
            let id = if ids.are_positions() { Value::Null } else { ids.get(feature) };
            let has_long_integer = &mut self.totals.has_long_integer;
            let values = columns.iter().map(|column| match column {
                None => (Value::Null, None),
                Some(Column::Text(texts)) => {
                    let number = texts.numbers.as_ref().map(|numbers| numbers[feature]);
                    (texts.get(feature).map_or(Value::Null, Value::Text), number)
                }
                Some(column) => {
                    let value = column.value(feature);
                    *has_long_integer |=
                        matches!(value, Value::Integer(value) if !fits_real(value));
                    (value, None)
                }
            });
            self.run.keys.push((header.key, self.run.records.len()));
            let values = std::iter::once((id, None)).chain(values);
            record::encode(&mut self.run.records, header, (shapes, feature), values);
            self.totals.features += 1;
            self.totals.ranks[usize::from(header.rank)] += 1;
            if self.run.records.len() >= self.run_bytes {
                self.end_run().map_err(VectorError::of_write)?;
            }
        }
        Ok(())
    }

    /// Has another thread sort and write the run in progress, while the next is read.
    fn end_run(&mut self) -> io::Result<()> {
        let spare = self.wait_for_run()?;
        let (mut run, spill) = (std::mem::replace(&mut self.run, spare), Arc::clone(&self.spill));
        let start = self.runs.last().map_or(0, |run| run.end);
        self.runs.push(start..start + run.records.len() as u64);
        let write = move || run.write_sorted(&spill).map(|()| run);
        self.writing = Some(Builder::new().name("import-sort".into()).spawn(write)?);
        Ok(())
    }

    /// Waits until the last run that was ended is written, and returns its memory.
    fn wait_for_run(&mut self) -> io::Result<UnsortedRun> {
        self.writing.take().map_or(Ok(UnsortedRun::default()), |thread| joined(thread.join()))
    }

    /// Passes all records to `take`, in the order of their keys and then of their positions.
    pub(super) fn merge(
        mut self,
        mut take: impl FnMut(Record) -> io::Result<()>,
    ) -> io::Result<()> {
        self.end_run()?;
        self.run = UnsortedRun::default();
        self.wait_for_run()?;
        let capacity = (self.run_bytes / BUFFERS_PER_RUN).max(4096);
        let open =
            |run: &Range<u64>| BufReader::with_capacity(capacity, Run(&self.spill, run.clone()));
        let mut readers: Vec<_> = self.runs.iter().map(open).collect();
        let mut heads: Vec<_> = readers.iter_mut().map(next_record).collect::<io::Result<_>>()?;
        // An earlier run has earlier positions.
        let entry =
            |run: usize, head: &Option<Record>| Some(Reverse((head.as_ref()?.header.key, run)));
        let mut queue: BinaryHeap<_> =
            heads.iter().enumerate().filter_map(|(run, head)| entry(run, head)).collect();
        while let Some(Reverse((_, run))) = queue.pop() {
            let record = std::mem::replace(&mut heads[run], next_record(&mut readers[run])?);
            queue.extend(entry(run, &heads[run]));
            record.map(&mut take).transpose()?;
        }
        drop(readers);
        close_behind(self.spill);
        Ok(())
    }
}

impl Totals {
    fn add(&mut self, shapes: &Shapes, degrees: &Shapes, crs: &Crs) {
        self.vertices += shapes.points().len();
        shapes.types().iter().for_each(|&of| self.geometry_types |= 1 << of as u8);
        self.extent.add(degrees);
        if self.probe.is_none() {
            let transformer = Transformer::new(crs, &Crs::wgs84());
            let probe = |&[x, y]: &Point| Some([[x, y], transformer.apply(x, y)?.into()]);
            self.probe = shapes.points().iter().find_map(probe);
        }
    }
}

fn header_of(
    (shapes, crs): (&Shapes, &Crs),
    degrees: &Shapes,
    feature: usize,
    position: u32,
) -> Header {
    let (stored, points) =
        (shapes.point_span(feature..feature + 1), degrees.point_span(feature..feature + 1));
    let dimension =
        Dimension::of(shapes, feature).filter(|&of| Dimension::of(degrees, feature) == Some(of));
    let mut header =
        Header { key: u64::MAX, position, flags: Flags::of_dimension(None), ..Header::zeroed() };
    if stored.is_empty() {
        return header;
    }
    let mut bounds = bounds_of(&degrees.points()[points.clone()]);
    if points.is_empty() || (points.len() < stored.len() && !crs.is_geographic()) {
        bounds = EVERYWHERE;
    }
    let Bounds { west, south, east, north } = bounds;
    let padding = BOUNDS_PADDING * (east - west).max(north - south);
    header.key = z_order(bounds.centre().into());
    header.bounds = [west - padding, south - padding, east + padding, north + padding];
    header.size = area_or_length(degrees, feature) as f32;
    header.rank = thinning_rank((shapes, crs), feature, position.into());
    header.flags = Flags::of_dimension(dimension)
        .with(Flags::HAS_GEOMETRY, true)
        .with(Flags::IS_SINGLE_POINT, is_single_point(shapes, feature));
    header
}

/// The interleaved bits of a point's column and row in Web Mercator at zoom 32.
fn z_order([lon, lat]: Point) -> u64 {
    let y = (FRAC_PI_4 + lat.clamp(-89.0, 89.0).to_radians() / 2.0).tan().ln();
    let spread = |fraction: f64| {
        let masks = [
            (16, 0x0000_ffff_0000_ffff),
            (8, 0x00ff_00ff_00ff_00ff),
            (4, 0x0f0f_0f0f_0f0f_0f0f),
            (2, 0x3333_3333_3333_3333),
            (1, 0x5555_5555_5555_5555),
        ];
        let index = u64::from((fraction * 2_f64.powi(32)) as u32);
        masks
            .into_iter()
            .fold(index, |bits, (shift, mask): (u32, u64)| (bits | bits << shift) & mask)
    };
    spread(lon / 360.0 + 0.5) | spread(0.5 - y / TAU) << 1
}

/// A range of the spill file.
struct Run<'a>(&'a File, Range<u64>);

impl Read for Run<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = buffer.len().min((self.1.end - self.1.start) as usize);
        let read = self.0.read_at(&mut buffer[..length], self.1.start)?;
        self.1.start += read as u64;
        Ok(read)
    }
}

fn next_record(reader: &mut BufReader<Run<'_>>) -> io::Result<Option<Record>> {
    if reader.buffer().is_empty() && reader.get_ref().1.is_empty() {
        return Ok(None);
    }
    let mut header = Header::zeroed();
    reader.read_exact(bytes_of_mut(&mut header))?;
    let mut body = vec![0; header.length as usize - HEADER_BYTES];
    reader.read_exact(&mut body)?;
    Ok(Some(Record { header, body }))
}
