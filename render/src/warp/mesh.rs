//! A piecewise-bilinear mesh of source positions, which stands for the projection.

use tilery_decode::{BlockImage, Level};
use tilery_geo::View;

use super::fitter::{Fitter, Point};
use super::{Node, PATCH, Patch, Resampling, Target, WarpSource};

const ONE: f64 = (1_u64 << 32) as f64;
/// Pushes a centre that lies on a pixel's edge clear of it, so rounding never picks the side.
const EDGE_BIAS: f64 = 1e-6;
/// An upper bound on the rounding error of interpolating the mesh, in its fixed point.
pub(super) const ROUNDING: i64 = 1 << 10;
const INVALID_NODE: Node = [-1 << 61; 2];
/// The maximum scale, which bounds a kernel's taps. Only a raster shrunk to a speck comes near it.
const MAX_SCALE: f64 = 64.0;

/// Left, top, right and bottom, in a target's pixels.
pub(super) type Rect = [u32; 4];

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
        let fitter = Fitter::new(source.view, level, target, extent);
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
            mesh.expand(1.25 * fitter.max_error());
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
