//! Which blocks of a level a warp reads, and where each band is in them.

use tilery_decode::{Block, BlockImage, Level, Raster, SampleType};
use tilery_gpu::shared_struct;

use super::mesh::{self, Mesh};
use super::{Node, Reading, Resampling};

/// A table entry for a block that is not read.
pub(super) const NO_BLOCK: u32 = u32::MAX;

shared_struct! {
    /// The window of an image's block grid that a warp can touch.
    #[derive(Default)]
    pub(crate) struct BlockGrid {
        block_width: u32,
        block_height: u32,
        first_column: u32,
        first_row: u32,
        columns: u32,
        rows: u32,
        pixel_bytes: u32,
    }
}

shared_struct! {
    /// The location of one band's samples.
    pub(crate) struct Channel {
        /// The start of the plane's entries in the block table.
        table: u32,
        /// The band's offset within a pixel, in bytes.
        offset: u32,
    }
}

impl Channel {
    /// Whether `other` directly follows this band, for samples of `size` bytes.
    pub(super) fn precedes(self, other: Self, size: usize) -> bool {
        self.table == other.table && self.offset + size as u32 == other.offset
    }
}

shared_struct! {
    /// One band's entry in `NODATA_VALUES`. A pixel is missing where every band equals its entry.
    pub(crate) struct NodataValue {
        value: f64,
        channel: Channel,
    }
}

/// How to find any sample that a warp needs.
#[derive(Debug)]
pub(super) struct Layout {
    /// The level's width and height.
    pub(super) size: [u32; 2],
    pub(super) grid: BlockGrid,
    pub(super) channels: Vec<Channel>,
    /// The alpha band, and the factor that brings it to 0..255.
    pub(super) alpha: Option<(Channel, f32)>,
    pub(super) mask: Option<(BlockGrid, Channel)>,
    pub(super) nodata_values: Vec<NodataValue>,
    /// For each plane that is read, the index among the plan's blocks of each block in the window.
    pub(super) table: Vec<u32>,
}

impl Layout {
    pub(super) fn new(
        raster: &Raster,
        level: &Level,
        reading: &Reading,
        areas: &[Area],
        blocks: &mut Vec<Block>,
    ) -> Option<Self> {
        let image = &level.image;
        let size = [image.width, image.height];
        let mut table = Vec::new();
        let mut window = Window::new(image, areas)?;
        let mut channel = |band: u32| window.channel(band, &mut table, blocks);
        let channels = reading.bands.iter().map(|&band| channel(band)).collect();
        let alpha =
            raster.bands.alpha.filter(|_| !reading.ignores_alpha).map(|band| {
                (channel(band), 255.0 / reading.opaque.unwrap_or(opaque_alpha(raster)))
            });
        let nodata_values = (0..)
            .zip(raster.nodata_values())
            .map(|(band, value)| NodataValue { value, channel: channel(band) })
            .collect();
        let mask = level.mask.as_ref().and_then(|mask| Window::new(mask, areas));
        let mask = mask.map(|mut window| (window.grid, window.channel(0, &mut table, blocks)));
        Some(Self { size, grid: window.grid, channels, alpha, mask, nodata_values, table })
    }

    pub(super) fn has_coverage(&self) -> bool {
        self.alpha.is_some() || self.mask.is_some() || !self.nodata_values.is_empty()
    }
}

/// The alpha value that means opaque, as `gdalwarp` writes it.
fn opaque_alpha(raster: &Raster) -> f32 {
    match raster.sample() {
        SampleType::U8 | SampleType::U16 => ((1_u32 << raster.bits) - 1) as f32,
        SampleType::I8 => 127.0,
        SampleType::I16 => 32767.0,
        _ => 255.0,
    }
}

/// First and last column, then first and last row. They may lie beyond the raster.
pub(super) type Area = [[i64; 2]; 2];

/// Rectangles of source pixels that together contain everything the mesh can reach.
pub(super) fn areas_read(mesh: &Mesh, resampling: Resampling) -> Vec<Area> {
    let mut areas = Vec::with_capacity(mesh.patches.len());
    for patch in &mesh.patches {
        let (nodes, across) = (mesh.nodes_of(patch), patch.nodes_across());
        let margin = patch.scale.map(|scale| {
            if resampling == Resampling::Nearest {
                0
            } else {
                resampling.axis(scale).radius as i64 + 2
            }
        });
        let mut add = |corners: &[Node]| {
            let span = |axis: usize| {
                let values = || corners.iter().map(|node| node[axis]);
                let (low, high) = (values().min()? - mesh::ROUNDING, values().max()?);
                let [first, last] =
                    [low.max(0), high.min(mesh.extent[axis] - 1)].map(|end| end >> 32);
                (high >= 0 && low < mesh.extent[axis])
                    .then_some([first - margin[axis], last + margin[axis]])
            };
            areas.extend(span(0).zip(span(1)).map(<Area>::from));
        };
        // Along an axis where every pixel is a node, nothing between two nodes is read.
        let [right, down] = patch.shift.map(|shift| usize::from(shift > 0));
        let below = down * across;
        for row in (0..nodes.len().saturating_sub(below)).step_by(across) {
            for index in row..row + across - right {
                add(&[0, right, below, below + right].map(|offset| nodes[index + offset]));
            }
        }
    }
    areas
}

/// An image's blocks under some areas.
struct Window<'a> {
    image: &'a std::sync::Arc<BlockImage>,
    grid: BlockGrid,
    needed: Vec<bool>,
    /// Each plane in the table, and the start of its entries.
    planes: Vec<(u32, u32)>,
}

impl<'a> Window<'a> {
    fn new(image: &'a std::sync::Arc<BlockImage>, areas: &[Area]) -> Option<Self> {
        let (block_width, block_height) = (image.block_width, image.block_height);
        let spans = areas.iter().map(|[columns, rows]| {
            let [columns, rows] = [(columns, image.width), (rows, image.height)]
                .map(|(ends, size)| ends.map(|end| end.clamp(0, i64::from(size) - 1) as u32));
            [
                columns[0] / block_width,
                rows[0] / block_height,
                columns[1] / block_width + 1,
                rows[1] / block_height + 1,
            ]
        });
        let [first_column, first_row, right, bottom] = spans.clone().reduce(mesh::union)?;
        let (columns, rows) = (right - first_column, bottom - first_row);
        let mut needed = vec![false; columns as usize * rows as usize];
        for [left, top, right, bottom] in spans {
            for row in top..bottom {
                needed[((row - first_row) * columns + left - first_column) as usize..]
                    [..(right - left) as usize]
                    .fill(true);
            }
        }
        let grid = BlockGrid {
            block_width,
            block_height,
            first_column,
            first_row,
            columns,
            rows,
            pixel_bytes: image.pixel_bytes() as u32,
        };
        Some(Self { image, grid, needed, planes: Vec::new() })
    }

    fn channel(&mut self, band: u32, table: &mut Vec<u32>, blocks: &mut Vec<Block>) -> Channel {
        let (plane, offset) = if self.image.planar {
            (band, 0)
        } else {
            (0, band * self.image.sample.bytes() as u32)
        };
        if let Some(&(_, table)) = self.planes.iter().find(|known| known.0 == plane) {
            return Channel { table, offset };
        }
        let (start, grid) = (table.len() as u32, self.grid);
        self.planes.push((plane, start));
        for (index, &needed) in (0..).zip(&self.needed) {
            table.push(if needed { blocks.len() as u32 } else { NO_BLOCK });
            if needed {
                blocks.push(self.image.block(
                    plane,
                    grid.first_column + index % grid.columns,
                    grid.first_row + index / grid.columns,
                ));
            }
        }
        Channel { table: start, offset }
    }
}
