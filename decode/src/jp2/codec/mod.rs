//! Turns the code-blocks that were gathered for a window into its pixels.

mod mq;
mod passes;
mod wavelet;

use std::sync::Arc;

use self::passes::BlockDecoder;
use self::wavelet::{Coefficient, Plane};
use super::coding::{Coding, Style};
use super::damaged;
use super::markers::{Component, Layout};
use super::packet::Chunk;
use super::rect::{Orientation, Rect};
use crate::DecodeError;

/// A rectangle of the image at one level.
#[derive(Clone, Copy, Debug)]
pub(super) struct Window {
    /// How many times the resolution is halved.
    pub(super) level: u8,
    pub(super) bounds: Rect,
    /// Whether the level's tiles are larger than its windows.
    pub(super) splits_tiles: bool,
}

/// The stored bytes that one block of a JPEG 2000 file depends on, from wherever they lie.
#[derive(Debug, Default)]
pub struct Gathered {
    pub(super) tiles: Vec<CodedTile>,
}

/// The code-blocks of one tile that a window depends on.
#[derive(Debug)]
pub(super) struct CodedTile {
    /// On the reference grid.
    pub(super) bounds: Rect,
    pub(super) coding: Arc<Coding>,
    /// Sorted by component and resolution.
    pub(super) blocks: Vec<CodeBlock>,
}

/// A rectangle of a subband that is coded by itself.
#[derive(Debug)]
pub(super) struct CodeBlock {
    pub(super) component: usize,
    pub(super) resolution: u8,
    pub(super) orientation: Orientation,
    pub(super) bounds: Rect,
    pub(super) zero_planes: u8,
    pub(super) chunks: Vec<Chunk>,
    /// The bytes of all chunks.
    pub(super) bytes: Vec<u8>,
}

/// The decoded block that a window's samples are written to, interleaved.
pub(super) struct Output<'a> {
    pub(super) bytes: &'a mut [u8],
    pub(super) row_bytes: usize,
    pub(super) sample_bytes: usize,
    /// The alpha band, and the value that its maximum is stretched to.
    pub(super) stretched_alpha: Option<(usize, i32)>,
}

impl Gathered {
    /// About how much memory this takes.
    pub fn memory(&self) -> usize {
        let of_block = |block: &CodeBlock| {
            size_of::<CodeBlock>() + block.bytes.capacity() + size_of_val(&block.chunks[..])
        };
        self.tiles.iter().flat_map(|tile| &tile.blocks).map(of_block).sum()
    }

    pub(super) fn decode(
        &self,
        layout: &Layout,
        window: Window,
        output: &mut Output<'_>,
    ) -> Result<(), DecodeError> {
        let mut decoder = Decoder { layout, window, blocks: BlockDecoder::new() };
        for tile in &self.tiles {
            let mut first = 0;
            while first < layout.components.len() {
                let is_colour = first == 0 && (tile.coding.has_colour_transform || layout.is_420());
                let mut planes = match (
                    is_colour && !layout.is_420(),
                    tile.coding.styles[first].is_reversible,
                ) {
                    (true, true) => decoder.colours::<i32>(tile)?,
                    (true, false) => decoder.colours::<f32>(tile)?,
                    (false, _) => {
                        let components = first..first + if is_colour { 3 } else { 1 };
                        components
                            .map(|index| decoder.band(tile, index))
                            .collect::<Result<_, _>>()?
                    }
                };
                if is_colour && layout.is_420() {
                    planes = rgb_of_420(&planes);
                }
                for plane in &mut planes {
                    output.write(plane, (first, layout), window.bounds);
                    first += 1;
                }
            }
        }
        Ok(())
    }
}

impl CodedTile {
    /// The samples of a component that lie under a window, and all those of the tile at that level.
    fn samples(&self, component: Component, window: Window) -> (Rect, Rect) {
        let bounds = self.bounds.reduced(window.level + component.halvings);
        let pixels = window.bounds.intersection(self.bounds.reduced(window.level));
        let samples = pixels.grown(component.halvings.into()).reduced(component.halvings);
        (samples.intersection(bounds), bounds)
    }

    /// For each resolution of a component, the part that a window depends on.
    pub(super) fn supports(&self, layout: &Layout, window: Window, component: usize) -> Vec<Rect> {
        let (samples, bounds) = self.samples(layout.components[component], window);
        self.coding.styles[component].supports(window.level, bounds, samples)
    }
}

struct Decoder<'a> {
    layout: &'a Layout,
    window: Window,
    blocks: BlockDecoder,
}

impl Decoder<'_> {
    /// The samples of a component that has no colour transform.
    fn band(&mut self, tile: &CodedTile, index: usize) -> Result<Plane<i32>, DecodeError> {
        let component = self.layout.components[index];
        Ok(if tile.coding.styles[index].is_reversible {
            to_samples(self.component::<i32>(tile, index)?, component)
        } else {
            to_samples(self.component::<f32>(tile, index)?, component)
        })
    }

    /// The samples of the first three components, after the inverse colour transform.
    fn colours<T: Coefficient>(
        &mut self,
        tile: &CodedTile,
    ) -> Result<Vec<Plane<i32>>, DecodeError> {
        let mut plane = |index| self.component::<T>(tile, index);
        let mut planes = [plane(0)?, plane(1)?, plane(2)?];
        let [first, second, third] = &mut planes;
        for ((a, b), c) in first.values.iter_mut().zip(&mut second.values).zip(&mut third.values) {
            [*a, *b, *c] = T::to_rgb(*a, *b, *c);
        }
        let components = planes.into_iter().zip(&self.layout.components);
        Ok(components.map(|(plane, &component)| to_samples(plane, component)).collect())
    }

    /// Builds up a component's part of the window from its coarsest resolution.
    fn component<T: Coefficient>(
        &mut self,
        tile: &CodedTile,
        index: usize,
    ) -> Result<Plane<T>, DecodeError> {
        let (component, style) = (self.layout.components[index], &tile.coding.styles[index]);
        let start = tile.blocks.partition_point(|block| block.component < index);
        let mut blocks = tile.blocks[start..].iter().peekable();
        let mut coarser = Plane::<T>::zeroed(Rect::default());
        for (resolution, part) in (0..).zip(tile.supports(self.layout, self.window, index)) {
            let (mut plane, low) = (Plane::zeroed(part), part.subband(0));
            if resolution > 0 && !low.is_empty() {
                for y in low.y0..low.y1 {
                    let row = &coarser.row(low.x0, y)[..low.width()];
                    plane.subband_row(0, low.x0, y).copy_from_slice(row);
                }
            }
            let is_here =
                |block: &&CodeBlock| (block.component, block.resolution) == (index, resolution);
            while let Some(block) = blocks.next_if(is_here) {
                let (planes, step) = tile.coding.quantizations[index]
                    .of(resolution, block.orientation, component.bits)
                    .ok_or_else(|| damaged("a subband has no step size"))?;
                self.blocks.decode(block, planes, style.modes)?;
                self.place(block, step, &mut plane);
            }
            if resolution > 0 {
                plane.synthesize();
            }
            coarser = plane;
        }
        Ok(coarser.crop(tile.samples(component, self.window).0))
    }

    /// Copies the code-block that was just decoded into its resolution's plane.
    fn place<T: Coefficient>(&self, block: &CodeBlock, step: f32, plane: &mut Plane<T>) {
        let (bounds, orientation) = (plane.bounds, block.orientation);
        let shared = Style::subband(bounds, orientation).intersection(block.bounds);
        for y in shared.y0..shared.y1 {
            let row = if orientation == 0 {
                let row = &mut plane.values[(y - bounds.y0) as usize * bounds.width()..];
                &mut row[(shared.x0 - bounds.x0) as usize..bounds.width()]
            } else {
                plane.subband_row(orientation, shared.x0, y)
            };
            let doubled = self
                .blocks
                .row((shared.x0 - block.bounds.x0) as usize, (y - block.bounds.y0) as usize);
            for (value, doubled) in row.iter_mut().zip(doubled) {
                *value = T::dequantized(doubled, step);
            }
        }
    }
}

/// Rounds and clamps to the component's range. Unsigned samples are stored centred on zero.
fn to_samples<T: Coefficient>(plane: Plane<T>, component: Component) -> Plane<i32> {
    let max = i32::MAX >> (32 - component.bits);
    let shift = if component.is_signed { 0 } else { max.wrapping_add(1) };
    let sample = |value: T| value.rounded().min(max).max(!max).wrapping_add(shift);
    Plane { bounds: plane.bounds, values: plane.values.into_iter().map(sample).collect() }
}

/// Converts luma and half-resolution chroma as GDAL does: it repeats chroma, and rounds down.
fn rgb_of_420(planes: &[Plane<i32>]) -> Vec<Plane<i32>> {
    let luma = &planes[0];
    let mut colours: Vec<_> = (0..3).map(|_| Plane::zeroed(luma.bounds)).collect();
    for (index, (x, y)) in luma.bounds.positions().enumerate() {
        let chroma = |plane: &Plane<i32>| {
            let Rect { x0, y0, x1, y1 } = plane.bounds;
            if plane.bounds.is_empty() {
                return 0.0;
            }
            f64::from(plane.row((x / 2).clamp(x0, x1 - 1), (y / 2).clamp(y0, y1 - 1))[0] - 128)
        };
        let (luma, blue, red) =
            (f64::from(luma.values[index]), chroma(&planes[1]), chroma(&planes[2]));
        let rgb =
            [luma + 1.402 * red, luma - 0.344_14 * blue - 0.714_14 * red, luma + 1.772 * blue];
        for (plane, value) in colours.iter_mut().zip(rgb) {
            plane.values[index] = i32::from(value as u8);
        }
    }
    colours
}

impl Output<'_> {
    fn write(&mut self, plane: &mut Plane<i32>, (band, layout): (usize, &Layout), window: Rect) {
        if let Some((_, opaque)) = self.stretched_alpha.filter(|(alpha, _)| *alpha == band) {
            let max = (1_i64 << layout.components[band].bits) - 1;
            let stretch =
                |value: &mut i32| *value = (i64::from(*value) * i64::from(opaque) / max) as i32;
            plane.values.iter_mut().for_each(stretch);
        }
        let bands = layout.components.len();
        match self.sample_bytes {
            1 => self.interleave(plane, (band, bands), window, |value| value as u8),
            2 => self.interleave(plane, (band, bands), window, |value| value as u16),
            _ => self.interleave(plane, (band, bands), window, |value| value),
        }
    }

    fn interleave<S: bytemuck::Pod>(
        &mut self,
        plane: &Plane<i32>,
        (band, bands): (usize, usize),
        window: Rect,
        narrow: impl Fn(i32) -> S,
    ) {
        let Rect { x0, y0, y1, .. } = plane.bounds;
        for y in y0..y1 {
            let row =
                &mut self.bytes[(y - window.y0) as usize * self.row_bytes..][..self.row_bytes];
            let row =
                &mut bytemuck::cast_slice_mut::<_, S>(row)[(x0 - window.x0) as usize * bands..];
            if bands == 1 {
                // Without a stride, the loop is vectorised.
                row.iter_mut()
                    .zip(plane.row(x0, y))
                    .for_each(|(sample, &value)| *sample = narrow(value));
            } else {
                for (pixel, &value) in row.chunks_exact_mut(bands).zip(plane.row(x0, y)) {
                    pixel[band] = narrow(value);
                }
            }
        }
    }
}
