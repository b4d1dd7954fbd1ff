//! Values to bytes and colours: a stretch, a tone curve, then a colour map. `paint.cu` is the twin.

mod colour_map;

use tilery_buffer::{DeviceRasterBuffer, pack_triples, vectorised};
use tilery_gpu::{Batch, DevicePtr, GpuError, JobList, Program, shared_struct};

pub use self::colour_map::{ColourMap, Rgba};
use crate::RasterBuffer;
use crate::device::SharedTables;

/// The pixels that the CPU takes through all steps at a time.
const CHUNK: usize = 256;
const BYTE_RANGE: [f64; 2] = [0.0, 255.0];

/// How one or three bands become colours.
#[derive(Clone, Debug)]
pub struct Paint {
    /// For each band, the values that become 0 and 255.
    ranges: Vec<[f64; 2]>,
    /// A look-up table for each band's levels; empty if there are no curves.
    curves: Vec<[u8; 256]>,
    colours: Option<ColourMap>,
    premultiplied: bool,
}

impl Paint {
    /// Stretches each of one or three bands from its range to bytes.
    pub fn stretching(ranges: Vec<[f64; 2]>) -> Self {
        Self { ranges, curves: Vec::new(), colours: None, premultiplied: false }
    }

    /// Leaves one or three bands of bytes unchanged.
    pub fn of_bytes(bands: usize) -> Self {
        Self::stretching(vec![BYTE_RANGE; bands])
    }

    /// Applies a colour map to the one band. A ramp takes the stretched level, and classes take the
    /// value itself.
    pub fn with_colours(self, colours: ColourMap) -> Self {
        Self { colours: Some(colours), ..self }
    }

    /// Divides the levels by alpha, for colours that are stored premultiplied.
    pub fn unmultiplied(self) -> Self {
        Self { premultiplied: true, ..self }
    }

    /// Passes a band's levels through `curve`, after any earlier curve.
    pub fn add_curve(&mut self, band: usize, curve: impl Fn(u8) -> u8) {
        self.curves.resize(self.ranges.len(), std::array::from_fn(|level| level as u8));
        self.curves.get_mut(band).into_iter().flatten().for_each(|level| *level = curve(*level));
    }

    /// Whether bytes would pass through unchanged.
    pub fn keeps_bytes(&self) -> bool {
        self.ranges.iter().all(|range| *range == BYTE_RANGE)
            && self.curves.is_empty()
            && self.colours.is_none()
            && !self.premultiplied
    }

    /// Whether the colour map, if there is one, makes no value transparent.
    pub(crate) fn has_opaque_colours(&self) -> bool {
        self.colours.as_ref().is_none_or(|map| map.tables().1.iter().all(|colour| colour[3] == 255))
    }

    /// The number of output bands.
    pub fn channels(&self) -> u32 {
        if self.colours.is_some() { 3 } else { self.ranges.len() as u32 }
    }

    /// The colour that its colour map gives each value of one band.
    pub fn colours_of(&self, values: &[f64]) -> Vec<Rgba> {
        let (mut levels, mut words) = (vec![0; values.len()], vec![0; values.len()]);
        self.find_levels(0, values, &[], &mut levels);
        self.colours.iter().for_each(|map| colour(map, values, &levels, &mut words, &mut []));
        words.into_iter().map(u32::to_le_bytes).collect()
    }

    pub(crate) fn run(&self, from: &RasterBuffer, to: &mut RasterBuffer) {
        let channels = self.channels() as usize;
        let (out, out_alpha) = to.parts_mut::<u8>();
        let chunks = out
            .chunks_mut(CHUNK * channels)
            .zip(out_alpha.chunks_mut(CHUNK))
            .zip(from.alpha().chunks(CHUNK));
        let (mut values, mut levels, mut words) = ([0.0; CHUNK], [0; CHUNK], [0; CHUNK]);
        vectorised(
            #[inline(always)]
            || {
                for (index, ((out, out_alpha), alpha)) in chunks.enumerate() {
                    let (values, levels) = (&mut values[..alpha.len()], &mut levels[..alpha.len()]);
                    out_alpha.copy_from_slice(alpha);
                    for band in 0..self.ranges.len() {
                        from.load(index * CHUNK, band, values);
                        self.find_levels(band, values, alpha, levels);
                        match &self.colours {
                            None if channels == 1 => out.copy_from_slice(levels),
                            None => {
                                for (word, &level) in words.iter_mut().zip(&*levels) {
                                    *word = *word >> 8 & 0xffff | u32::from(level) << 16;
                                }
                            }
                            Some(map) => colour(map, values, levels, &mut words, out_alpha),
                        }
                    }
                    if channels == 3 {
                        pack_triples(&words, out.as_chunks_mut().0);
                    }
                }
            },
        );
    }

    #[inline(always)]
    fn find_levels(&self, band: usize, values: &[f64], alpha: &[u8], levels: &mut [u8]) {
        let [low, high] = self.ranges[band];
        for (level, &value) in levels.iter_mut().zip(values) {
            let scaled = (value - low) / (high - low) * 255.0;
            let scaled = if scaled > 0.0 { scaled } else { 0.0 };
            let scaled = if scaled < 255.0 { scaled } else { 255.0 };
            // SAFETY: `scaled` is from 0 to 255, never NaN. The checked cast does not vectorise.
            *level = unsafe { scaled.to_int_unchecked::<i32>() } as u8;
        }
        if self.premultiplied {
            for (level, &alpha) in levels.iter_mut().zip(alpha) {
                *level = ((u32::from(*level) * 255 + u32::from(alpha) / 2)
                    / u32::from(alpha.max(1)))
                .min(255) as u8;
            }
        }
        if let Some(curve) = self.curves.get(band) {
            levels.iter_mut().for_each(|level| *level = curve[*level as usize]);
        }
    }

    pub(crate) fn add_job(
        &self,
        jobs: &mut JobList<PaintJob>,
        batch: &mut Batch<'_>,
        tables: &mut SharedTables,
        (from, out): (DeviceRasterBuffer, DeviceRasterBuffer),
    ) -> Result<usize, GpuError> {
        let (edges, colours) = self.colours.as_ref().map_or((&[][..], &[][..]), ColourMap::tables);
        let job = PaintJob {
            from,
            out,
            ranges: std::array::from_fn(|band| {
                self.ranges.get(band).copied().unwrap_or(BYTE_RANGE)
            }),
            curves: tables.send(batch, &self.curves)?,
            colours: tables.send(batch, colours)?,
            edges: tables.send(batch, edges)?,
            edge_count: edges.len() as u32,
            premultiplied: self.premultiplied.into(),
        };
        jobs.push(batch, job)
    }
}

#[inline(always)]
fn colour(map: &ColourMap, values: &[f64], levels: &[u8], words: &mut [u32], alpha: &mut [u8]) {
    let (edges, colours) = map.tables();
    if edges.is_empty() {
        let ramp = &colours[..256];
        for (word, &level) in words.iter_mut().zip(levels) {
            *word = u32::from_le_bytes(ramp[usize::from(level)]);
        }
    } else {
        // Neighbours are mostly of one class, so the last search's answer is kept.
        let mut known = (f64::NAN, 0);
        for (word, &value) in words.iter_mut().zip(values) {
            if value != known.0 {
                known = (value, edges.partition_point(|&edge| edge <= value));
            }
            *word = u32::from_le_bytes(colours[known.1]);
        }
    }
    for ((alpha, &word), value) in alpha.iter_mut().zip(&*words).zip(values) {
        let opacity = if value.is_nan() { 0 } else { (word >> 24) as u16 };
        *alpha = ((u16::from(*alpha) * opacity + 127) / 255) as u8;
    }
}

shared_struct! {
    pub(crate) struct PaintJob {
        from: DeviceRasterBuffer,
        out: DeviceRasterBuffer,
        ranges: [[f64; 2]; 3],
        curves: DevicePtr,
        colours: DevicePtr,
        edges: DevicePtr,
        edge_count: u32,
        premultiplied: u32,
    }
}

pub(crate) const PROGRAM: Program = Program {
    name: "paint",
    source: include_str!("paint.cu"),
    headers: &[tilery_buffer::HEADER],
    layouts: &[PaintJob::layout_checks],
};
