//! Fits a piecewise-bilinear mesh to the projection, as coarse as the tolerance allows.

use std::cell::Cell;

use tilery_decode::{BlockImage, Level};
use tilery_geo::View;

use super::separable::{AxisFitter, AxisNodes};
use super::{Node, PATCH, Patch, Resampling, Target, WarpSource};

/// The mesh's maximum error, in source pixels or, when magnifying, in output pixels.
const TOLERANCE: f64 = 0.03;
/// The largest node coordinate, so that differences between nodes fit in 64 bits.
const MAX_COORDINATE: f64 = (1 << 29) as f64;
const ONE: f64 = (1_u64 << 32) as f64;
/// Pushes a centre that lies on a pixel's edge clear of it, so rounding never picks the side.
const EDGE_BIAS: f64 = 1e-6;
/// An upper bound on the rounding error of interpolating the mesh, in its fixed point.
pub(super) const ROUNDING: i64 = 1 << 10;
const INVALID_NODE: Node = [-1 << 61; 2];
/// With no more pixels than this under the raster, projecting each is cheaper than fitting.
const FEW_PIXELS: u32 = 64;
/// A patch is off the map if none of its nodes can be projected at a spacing of `1 <<
/// OFF_MAP_SHIFT`.
const OFF_MAP_SHIFT: u32 = 2;
/// The maximum scale, which bounds a kernel's taps. Only a raster shrunk to a speck comes near it.
const MAX_SCALE: f64 = 64.0;

/// Left, top, right and bottom, in a target's pixels.
type Rect = [u32; 4];
/// A position in a level's pixels, where the projection has one.
type Point = Option<[f64; 2]>;

#[derive(Debug)]
pub(super) struct Mesh {
    pub(super) patches: Vec<Patch>,
    pub(super) nodes: Vec<Node>,
    /// The raster's width and height in the level's pixels, in the nodes' fixed point.
    pub(super) extent: Node,
}

impl Mesh {
    pub(super) fn fit(source: &WarpSource<'_>, level: &Level, target: &Target) -> Self {
        let extent = level.extent(source.raster.full());
        let fitter = Fitter {
            view: source.view,
            level,
            target,
            extent,
            footprint: footprint(target, source.view),
            error: Cell::new(0.0),
        };
        let (width, height) = target.size;
        let across = width.div_ceil(PATCH) as usize + 1;
        let corners: Vec<_> = (0..=height.div_ceil(PATCH))
            .flat_map(|row| (0..across as u32).map(move |column| (column * PATCH, row * PATCH)))
            .map(|(x, y)| fitter.project(x, y))
            .collect();
        let smooth = fitter.is_smooth(&corners, across);
        let mut mesh = Self {
            patches: Vec::with_capacity(corners.len()),
            nodes: Vec::with_capacity(4 * corners.len()),
            extent: extent.map(|side| (side * ONE) as i64),
        };
        let axes = if smooth { None } else { fitter.fit_axes() };
        let mut points = Vec::new();
        for mut patch in empty_patches(target.size) {
            let [column, row] = [patch.x, patch.y].map(|pixel| (pixel / PATCH) as usize);
            points.clear();
            if let Some([columns, rows]) = &axes {
                let (xs, ys) = (&columns[column], &rows[row]);
                patch.shift = [xs.shift, ys.shift];
                for &y in &ys.positions {
                    points.extend(xs.positions.iter().map(|x| x.zip(y).map(<[f64; 2]>::from)));
                }
            } else {
                let first = row * across + column;
                points.extend([0, 1, across, across + 1].map(|offset| corners[first + offset]));
            }
            let (covered, is_fitted) = (fitter.covered_pixels(&patch), smooth || axes.is_some());
            if covered > 0 && (is_fitted || fitter.refine(&mut patch, &mut points, covered)) {
                mesh.add_nodes(&mut patch, &points, source.reading.resampling, &fitter);
            }
            mesh.patches.push(patch);
        }
        if source.has_neighbours {
            mesh.expand(1.25 * fitter.error.get());
        }
        mesh
    }

    /// Extends the raster by `margin` of its pixels on every side. Files that abut each have their
    /// own mesh, and a centre on their border could otherwise miss both.
    fn expand(&mut self, margin: f64) {
        for node in self.nodes.iter_mut().filter(|node| **node != INVALID_NODE) {
            for (position, extent) in node.iter_mut().zip(self.extent) {
                *position += (margin * ONE * (1.0 - 2.0 * *position as f64 / extent as f64)) as i64;
            }
        }
    }

    /// The mesh of a plain copy: each output pixel takes the source pixel offset by `corner`.
    pub(super) fn shifted(image: &BlockImage, corner: (u32, u32), size: (u32, u32)) -> Self {
        let mut mesh = Self {
            patches: Vec::new(),
            nodes: Vec::new(),
            extent: [image.width, image.height].map(|side| i64::from(side) << 32),
        };
        for patch in empty_patches(size) {
            mesh.patches.push(Patch { first_node: mesh.nodes.len() as u32, ..patch });
            let centre = |(x, y)| {
                [corner.0 + patch.x + x, corner.1 + patch.y + y]
                    .map(|pixel: u32| i64::from(pixel) << 32 | 1 << 31)
            };
            mesh.nodes.extend([(0, 0), (PATCH, 0), (0, PATCH), (PATCH, PATCH)].map(centre));
        }
        mesh
    }

    fn add_nodes(
        &mut self,
        patch: &mut Patch,
        points: &[Point],
        resampling: Resampling,
        fitter: &Fitter<'_>,
    ) {
        if resampling != Resampling::Nearest {
            let scale = fitter.scale(patch, points);
            patch.scale = resampling.kernel_scales(scale.map(|scale| scale.min(MAX_SCALE)));
        }
        patch.first_node = self.nodes.len() as u32;
        let fixed = |point: &Point| {
            point
                .map_or(INVALID_NODE, |point| point.map(|value| ((value + EDGE_BIAS) * ONE) as i64))
        };
        self.nodes.extend(points.iter().map(fixed));
    }

    pub(super) fn nodes_of(&self, patch: &Patch) -> &[Node] {
        match patch.first_node {
            Patch::EMPTY => &[],
            first => &self.nodes[first as usize..][..patch.nodes_across() * patch.nodes_down()],
        }
    }

    /// The minimum and maximum source position of a patch along each axis, if it is wholly on the
    /// raster.
    pub(super) fn span_inside(&self, patch: &Patch) -> Option<[[i64; 2]; 2]> {
        let span = |axis: usize| {
            let nodes = self.nodes_of(patch).iter().map(|node| node[axis]);
            let (low, high) = (nodes.clone().min()? - ROUNDING, nodes.max()?);
            (low >= 0 && high < self.extent[axis]).then_some([low, high])
        };
        Some([span(0)?, span(1)?])
    }

    /// Whether every output pixel lies on the raster.
    pub(super) fn is_inside(&self) -> bool {
        self.patches.iter().all(|patch| patch.first_node != Patch::EMPTY)
            && self
                .nodes
                .iter()
                .all(|node| (0..2).all(|axis| (1 << 16..self.extent[axis]).contains(&node[axis])))
    }
}

fn empty_patches((width, height): (u32, u32)) -> impl Iterator<Item = Patch> {
    let corners = (0..height)
        .step_by(PATCH as usize)
        .flat_map(move |y| (0..width).step_by(PATCH as usize).map(move |x| (x, y)));
    corners.map(move |(x, y)| {
        let (width, height) = (PATCH.min(width - x), PATCH.min(height - y));
        Patch {
            job: 0,
            x,
            y,
            width,
            height,
            shift: [PATCH.ilog2(); 2],
            first_node: Patch::EMPTY,
            scale: [1.0; 2],
        }
    })
}

/// The rectangles of a target outside which the raster certainly does not lie.
pub(super) fn footprint(target: &Target, view: &View) -> Vec<Rect> {
    let transform = &target.transform;
    let span = |from: f64, to: f64, origin: f64, step: f64, corner: u32, size: u32| {
        let [from, to] = [from, to].map(|edge| (edge - origin) / step - f64::from(corner));
        [from.min(to).floor(), from.max(to).ceil()].map(|edge| edge.clamp(0.0, size.into()) as u32)
    };
    let copies = target
        .world_shifts()
        .flat_map(|shift| view.footprint().iter().map(move |bounds| (bounds, shift)));
    let rects = copies.map(|(bounds, shift)| {
        let [left, right] = span(
            bounds.west + shift,
            bounds.east + shift,
            transform.c,
            transform.a,
            target.corner.0,
            target.size.0,
        );
        let [top, bottom] = span(
            bounds.north,
            bounds.south,
            transform.f,
            transform.e,
            target.corner.1,
            target.size.1,
        );
        [left, top, right, bottom]
    });
    rects.filter(|rect| rect[0] < rect[2] && rect[1] < rect[3]).collect()
}

pub(super) fn union(a: Rect, b: Rect) -> Rect {
    [a[0].min(b[0]), a[1].min(b[1]), a[2].max(b[2]), a[3].max(b[3])]
}

struct Fitter<'a> {
    view: &'a View,
    level: &'a Level,
    target: &'a Target,
    extent: [f64; 2],
    footprint: Vec<Rect>,
    /// The maximum error of any accepted cell, in source pixels.
    error: Cell<f64>,
}

impl Fitter<'_> {
    fn project(&self, x: u32, y: u32) -> Point {
        let (x, y) = self.target.apply(f64::from(x) + 0.5, f64::from(y) + 0.5);
        let (column, row) = self.view.pixel(x, y)?;
        Some([column / self.level.reduction.0, row / self.level.reduction.1])
            .filter(|point| point.iter().all(|value| value.abs() < MAX_COORDINATE))
    }

    /// The nodes of each column and each row of patches, if the view's axes are independent.
    fn fit_axes(&self) -> Option<[Vec<AxisNodes>; 2]> {
        let (known_x, known_y) = self.view.separable_at()?;
        let position = |axis: usize, pixel: u32| {
            let (x, y) = self.target.apply(f64::from(pixel) + 0.5, f64::from(pixel) + 0.5);
            let position = match axis {
                0 => self.view.pixel(x, known_y)?.0 / self.level.reduction.0,
                _ => self.view.pixel(known_x, y)?.1 / self.level.reduction.1,
            };
            Some(position).filter(|position| position.abs() < MAX_COORDINATE)
        };
        let fit = |axis: usize, len: u32| {
            let accepts = |curvature, scale| self.accepts(curvature, scale);
            let project = |pixel| position(axis, pixel);
            AxisFitter { project, accepts, extent: self.extent[axis] }.fit(len)
        };
        Some([fit(0, self.target.size.0), fit(1, self.target.size.1)])
    }

    fn covered_pixels(&self, patch: &Patch) -> u32 {
        let overlap = |from: u32, to: u32, start: u32, len: u32| {
            to.min(start + len).saturating_sub(from.max(start))
        };
        let area = |rect: &Rect| {
            overlap(rect[0], rect[2], patch.x, patch.width)
                * overlap(rect[1], rect[3], patch.y, patch.height)
        };
        self.footprint.iter().map(area).sum()
    }

    /// Halves the node spacing until the mesh fits or every pixel is a node. Returns false if the
    /// patch is off the map.
    fn refine(&self, patch: &mut Patch, points: &mut Vec<Point>, covered: u32) -> bool {
        while covered > FEW_PIXELS && patch.shift[0] > 1 {
            let (coarse_across, coarse_down) = (patch.nodes_across(), patch.nodes_down());
            let (across, down) = (2 * coarse_across - 1, 2 * coarse_down - 1);
            let shift = patch.shift[0] - 1;
            patch.shift = [shift; 2];
            let fine: Vec<_> = (0..down)
                .flat_map(|row| (0..across).map(move |column| (column, row)))
                .map(|(column, row)| match (column % 2, row % 2) {
                    (0, 0) => points[row / 2 * coarse_across + column / 2],
                    _ => self.project(
                        patch.x + ((column as u32) << shift),
                        patch.y + ((row as u32) << shift),
                    ),
                })
                .collect();
            if shift <= OFF_MAP_SHIFT && fine.iter().all(Option::is_none) {
                return false;
            }
            points.clear();
            points.extend(
                fine.chunks_exact(across)
                    .take(patch.nodes_down())
                    .flat_map(|row| &row[..patch.nodes_across()]),
            );
            let cell = |index: usize| {
                let first =
                    2 * (index / (coarse_across - 1) * across + index % (coarse_across - 1));
                std::array::from_fn(|node| fine[first + node / 3 * across + node % 3])
            };
            if (0..(coarse_across - 1) * (coarse_down - 1))
                .all(|index| self.fits(cell(index), 1 << shift))
            {
                return true;
            }
        }
        patch.shift = [0; 2];
        points.clear();
        for y in patch.y..=patch.y + patch.height {
            points.extend((patch.x..=patch.x + patch.width).map(|x| {
                let covered = self.footprint.iter().any(|rect| {
                    (rect[0]..=rect[2]).contains(&x) && (rect[1]..=rect[3]).contains(&y)
                });
                covered.then(|| self.project(x, y)).flatten()
            }));
        }
        true
    }

    /// Whether three by three nodes, `step` pixels apart, are close enough or miss the raster
    /// anyway.
    fn fits(&self, cell: [Point; 9], step: u32) -> bool {
        let Some((curvature, scale)) = curvature_and_scale(&cell, 3, step) else { return false };
        let misses = |axis: usize| {
            let values = || cell.iter().flatten().map(|point| point[axis]);
            values().all(|value| value < -curvature)
                || values().all(|value| value > self.extent[axis] + curvature)
        };
        misses(0) || misses(1) || self.accepts(curvature, scale)
    }

    /// Whether the patches' corners alone make a good enough mesh, as they do for most tiles.
    fn is_smooth(&self, corners: &[Point], across: usize) -> bool {
        // A single second difference is zero for an S-shaped curve too.
        across > 3
            && corners.len() / across > 3
            && curvature_and_scale(corners, across, PATCH)
                .is_some_and(|(curvature, scale)| self.accepts(curvature, scale))
    }

    /// Linear interpolation between nodes errs by an eighth of their second difference.
    fn accepts(&self, curvature: f64, scale: f64) -> bool {
        let is_tolerable = curvature / 8.0 <= TOLERANCE * scale.min(1.0);
        if is_tolerable {
            self.error.set(self.error.get().max(curvature / 8.0));
        }
        is_tolerable
    }

    /// Source pixels per output pixel. The median ignores cells that straddle a jump in the
    /// projection.
    fn scale(&self, patch: &Patch, points: &[Point]) -> [f64; 2] {
        let across = patch.nodes_across();
        let steps = patch.shift.map(|shift| f64::from(1 << shift));
        let cells = (0..points.len() - across).filter(|index| index % across + 1 < across);
        let mut scales: Vec<_> = cells
            .filter_map(|index| {
                let (origin, right, below) =
                    (points[index]?, points[index + 1]?, points[index + across]?);
                let inside = (0..2).all(|axis| (0.0..self.extent[axis]).contains(&origin[axis]));
                Some((
                    inside,
                    [0, 1].map(|axis| {
                        let across = (right[axis] - origin[axis]) / steps[0];
                        let down = (below[axis] - origin[axis]) / steps[1];
                        (across * across + down * down).sqrt()
                    }),
                ))
            })
            .collect();
        if scales.iter().any(|(inside, _)| *inside) {
            scales.retain(|(inside, _)| *inside);
        }
        [0, 1].map(|axis| match scales.len() {
            0 => 1.0,
            len => {
                scales
                    .select_nth_unstable_by((len - 1) / 2, |a, b| a.1[axis].total_cmp(&b.1[axis]))
                    .1
                    .1[axis]
            }
        })
    }
}

/// A grid's maximum second differences, across plus down, and its source pixels per output pixel.
fn curvature_and_scale(points: &[Point], across: usize, step: u32) -> Option<(f64, f64)> {
    let mut curvatures = [0.0_f64; 2];
    for (index, middle) in points.iter().enumerate() {
        let (middle, column, row) = ((*middle)?, index % across, index / across);
        let inner =
            [(1..across - 1).contains(&column), (1..points.len() / across - 1).contains(&row)];
        for ((curvature, stride), _) in
            curvatures.iter_mut().zip([1, across]).zip(inner).filter(|(_, inner)| *inner)
        {
            let (before, after) = (points[index - stride]?, points[index + stride]?);
            *curvature = (0..2).fold(*curvature, |curvature, axis| {
                curvature.max((before[axis] + after[axis] - 2.0 * middle[axis]).abs())
            });
        }
    }
    let (origin, diagonal) = (points[0]?, points[across + 1]?);
    let scale =
        (diagonal[0] - origin[0]).abs().max((diagonal[1] - origin[1]).abs()) / f64::from(step);
    Some((curvatures[0] + curvatures[1], scale))
}
