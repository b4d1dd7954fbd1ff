//! Packs jobs for `encode.cu`, and collects their output.
//!
//! Each job claims exactly its output's size from one cursor, so the outputs lie back to back and
//! are downloaded in one copy.

use std::ops::Range;

use tilery_decode::{BlockLoads, Predictor};
use tilery_gpu::{Batch, DevicePtr, GpuError, JobList, Program, Results, shared_struct};

use super::jpeg_tables::{JpegTables, TABLES, write_file};
use super::{cog, jpeg};
use crate::{Output, Plan, RasterBuffer, RasterShape, Rendered};
use tilery_buffer::DeviceRasterBuffer;

#[derive(Clone, Copy)]
enum Kind {
    Png,
    CogValues,
    CogMask,
    RawValues,
    RawAlpha,
    Jpeg,
}

shared_struct! {
    pub(crate) struct EncodeJob {
        image: DeviceRasterBuffer,
        /// Scratch space for the bytes to compress.
        stream: DevicePtr,
        kind: u32,
        left: u32,
        top: u32,
        side: u32,
        predictor: u32,
        /// The maximum bytes that the job may claim.
        limit: u32,
    }
}

shared_struct! {
    /// Where a job's output lies. Its length is 0 if it exceeded its limit.
    struct Claim {
        offset: u32,
        len: u32,
    }
}

pub(crate) const PROGRAM: Program = Program {
    name: "encode",
    source: include_str!("encode.cu"),
    headers: &[
        tilery_buffer::HEADER,
        ("deflate.cuh", include_str!("deflate.cuh")),
        ("crc.cuh", include_str!("crc.cuh")),
        ("jpeg.cuh", include_str!("jpeg.cuh")),
    ],
    layouts: &[EncodeJob::layout_checks, Claim::layout_checks, JpegTables::layout_checks],
};

/// Bytes per job for framing, alignment and its claim.
const JOB_OVERHEAD: usize = 512;
/// A batch of more jobs than this means load, so the thread sleeps rather than spins while it
/// waits.
const FEW_JOBS: usize = 4;
/// The offset of a PNG's colour type, and the bit of it that means an alpha channel.
const PNG_COLOUR_TYPE: usize = 25;
const PNG_HAS_ALPHA: u8 = 4;

#[derive(Debug, Default)]
pub(crate) struct EncodeJobs {
    jobs: JobList<EncodeJob>,
    /// The maximum size of all outputs together.
    reserved: usize,
    /// The claims, then the outputs.
    results: Option<(Results, Results)>,
    /// The address of the JPEG tables, once a job needs them.
    jpeg_tables: Option<DevicePtr>,
    /// An opaque alpha plane that the batch's images share, and its length.
    opaque_plane: (DevicePtr, usize),
}

impl EncodeJobs {
    /// A view of `image` with an opaque alpha plane, which needs no kernel.
    pub(crate) fn made_opaque(
        &mut self,
        batch: &mut Batch<'_>,
        image: DeviceRasterBuffer,
    ) -> Result<DeviceRasterBuffer, GpuError> {
        let pixels = image.width as usize * image.height as usize;
        if self.opaque_plane.1 < pixels {
            self.opaque_plane = (batch.send(&vec![u8::MAX; pixels])?, pixels);
        }
        Ok(DeviceRasterBuffer { alpha: self.opaque_plane.0, ..image })
    }

    /// Adds the jobs that encode `image`, the result of `plan`, and returns their indices.
    pub(crate) fn add(
        &mut self,
        batch: &mut Batch<'_>,
        image: DeviceRasterBuffer,
        plan: &Plan,
    ) -> Result<Range<usize>, GpuError> {
        let (first, shape, output) = (self.jobs.jobs().len(), &plan.last_shape(), &plan.output);
        if matches!(output, Output::Jpeg | Output::JpegIfOpaque) && self.jpeg_tables.is_none() {
            self.jpeg_tables = Some(batch.send(&[*TABLES])?);
        }
        // The PNG kernel counts the bands, plus one if any pixel is transparent. An opaque image
        // that claims one more band is therefore written with its alpha plane.
        let if_opaque = match output {
            Output::PngWithAlpha => {
                DeviceRasterBuffer { bands: image.bands + 1, ..self.made_opaque(batch, image)? }
            }
            _ => image,
        };
        let mut add = |image, kind: Kind, len: usize, [left, top, side]: [u32; 3]| {
            let is_raw = matches!(kind, Kind::RawValues | Kind::RawAlpha);
            // A Huffman code never needs more than nine bits a byte; flattening it adds a little.
            let limit = JOB_OVERHEAD + if is_raw { len } else { len + len / 6 };
            if self.reserved + limit + size_of::<Claim>() + BlockLoads::RESULT_BYTES
                > batch.results_left()
            {
                return Err(GpuError::Full);
            }
            self.reserved += limit + size_of::<Claim>();
            let stream = match kind {
                Kind::RawValues | Kind::RawAlpha => DevicePtr::NULL,
                // Two bytes for each coefficient, and one for its bits.
                Kind::Jpeg => batch.scratch(3 * len)?,
                _ => batch.scratch(len.next_multiple_of(8))?,
            };
            let predictor = Predictor::best_for(shape.sample) as u32;
            self.jobs.push(
                batch,
                EncodeJob {
                    image,
                    stream,
                    kind: kind as u32,
                    left,
                    top,
                    side,
                    predictor,
                    limit: limit as u32,
                },
            )
        };
        let png_len = shape.height as usize + shape.value_bytes() + shape.pixels();
        // Where the file depends on an opacity that the plan cannot tell, the device writes both
        // candidates. `collect` picks by whether this first one has alpha.
        if matches!(output, Output::PngWithAlpha | Output::JpegIfOpaque) && !plan.is_opaque() {
            add(image, Kind::Png, png_len, [0; 3])?;
        }
        match output {
            Output::Png | Output::PngWithAlpha => {
                add(if_opaque, Kind::Png, png_len, [0; 3])?;
            }
            Output::Jpeg | Output::JpegIfOpaque => {
                add(image, Kind::Jpeg, 64 * jpeg::block_count(shape), [0; 3])?;
            }
            Output::Cog(_) | Output::CogBlocks => {
                for part in cog::parts(shape) {
                    add(
                        image,
                        if part.is_mask { Kind::CogMask } else { Kind::CogValues },
                        part.len(shape),
                        [part.left, part.top, part.side],
                    )?;
                }
            }
            Output::Pixels => {
                add(image, Kind::RawValues, shape.value_bytes(), [0; 3])?;
                add(image, Kind::RawAlpha, shape.pixels(), [0; 3])?;
            }
        }
        Ok(first..self.jobs.jobs().len())
    }

    /// Packs the jobs, after any other stage's results. Returns the grids of the kernel for
    /// all but JPEG and of the one for JPEG, and their arguments.
    pub(crate) fn pack(
        &mut self,
        batch: &mut Batch<'_>,
    ) -> Result<([usize; 2], Vec<u64>), GpuError> {
        let count = self.jobs.jobs().len();
        let claims = batch.results(count * size_of::<Claim>())?;
        let outputs = batch.results(self.reserved - claims.range.len())?;
        let (jobs, cursor) = (self.jobs.send(batch)?, batch.send_promised(&[0_u32])?);
        let arguments = vec![
            jobs.0,
            claims.address.0,
            outputs.address.0,
            cursor.0,
            self.jpeg_tables.unwrap_or_default().0,
        ];
        self.results = Some((claims, outputs));
        let has =
            |is_jpeg| self.jobs.jobs().iter().any(|job| (job.kind == Kind::Jpeg as u32) == is_jpeg);
        Ok(([false, true].map(|is_jpeg| if has(is_jpeg) { count } else { 0 }), arguments))
    }

    /// Downloads the outputs. The first copy takes the claims and `ratio` of the outputs' maximum
    /// size; only if that falls short is there a second. Returns the actual ratio.
    pub(crate) fn fetch(&self, batch: &mut Batch<'_>, ratio: f32) -> Result<f32, GpuError> {
        let Some((_, outputs)) = &self.results else { return Ok(ratio) };
        let is_busy = self.jobs.jobs().len() > FEW_JOBS;
        batch
            .fetch(outputs.range.start + (outputs.range.len() as f32 * ratio) as usize, is_busy)?;
        let used =
            self.claims(batch).map(|claim| (claim.offset + claim.len) as usize).max().unwrap_or(0);
        batch.fetch(outputs.range.start + used, false)?;
        Ok(used as f32 / outputs.range.len().max(1) as f32)
    }

    /// One image's result, or `None` if a job exceeded its limit.
    pub(crate) fn collect(
        &self,
        batch: &mut Batch<'_>,
        jobs: Range<usize>,
        shape: RasterShape,
        output: &Output,
    ) -> Option<Rendered> {
        let first = self.results.as_ref()?.1.range.start;
        let claims = self.claims(batch).skip(jobs.start).take(jobs.len());
        let ranges = claims.map(|Claim { offset, len }| {
            (len > 0).then(|| first + offset as usize..first + (offset + len) as usize)
        });
        let ranges: Vec<_> = ranges.collect::<Option<_>>()?;
        let parts: Vec<_> = ranges.iter().map(|range| &batch.fetched()[range.clone()]).collect();
        let last = parts.len() - 1;
        Some(match output {
            Output::PngWithAlpha | Output::JpegIfOpaque
                if last > 0 && parts[0][PNG_COLOUR_TYPE] & PNG_HAS_ALPHA != 0 =>
            {
                Rendered::File(batch.keep(ranges[0].clone()))
            }
            Output::Png | Output::PngWithAlpha => Rendered::File(batch.keep(ranges[last].clone())),
            Output::Jpeg | Output::JpegIfOpaque => Rendered::File(
                write_file(&shape, parts[last].len(), |file| file.extend(parts[last])).into(),
            ),
            Output::Cog(description) => {
                Rendered::File(cog::assemble(description, &[(shape, parts)]).into())
            }
            Output::CogBlocks => Rendered::Blocks(parts.into_iter().map(Vec::from).collect()),
            Output::Pixels => {
                let mut image = RasterBuffer::new(shape);
                let (values, alpha) = image.parts_mut::<u8>();
                values.copy_from_slice(parts[0]);
                alpha.copy_from_slice(parts[1]);
                Rendered::Pixels(image)
            }
        })
    }

    fn claims<'a>(&self, batch: &'a Batch<'_>) -> impl Iterator<Item = Claim> + 'a {
        let range = self.results.as_ref().map_or(0..0, |(claims, _)| claims.range.clone());
        bytemuck::cast_slice(&batch.fetched()[range]).iter().copied()
    }
}
