//! Fits a mesh one axis at a time, where source columns depend only on x and rows only on y.
//!
//! That is so for a latitude and longitude grid on a Mercator map. Its rows need many nodes at low
//! zooms, but its columns need few, and each is projected once for a whole row or column of patches.

use super::PATCH;
use super::fitter::miss_raster;

/// The nodes along one side of a patch.
#[derive(Debug)]
pub(super) struct AxisNodes {
    /// The nodes are `1 << shift` pixels apart.
    pub(super) shift: u32,
    /// Each node's source position along the axis, where the projection has one.
    pub(super) positions: Vec<Option<f64>>,
}

/// Fits one axis of a mesh.
pub(super) struct AxisFitter<P, A> {
    /// The source position of an output column or row.
    pub(super) project: P,
    /// Whether a second difference is small enough, at so many source pixels for each output pixel.
    pub(super) accepts: A,
    /// The raster's side in source pixels.
    pub(super) extent: f64,
}

impl<P: Fn(u32) -> Option<f64>, A: Fn(f64, f64) -> bool> AxisFitter<P, A> {
    /// The nodes of each patch along a side of `len` output pixels.
    pub(super) fn fit(&self, len: u32) -> Vec<AxisNodes> {
        let starts = (0..len).step_by(PATCH as usize);
        starts.map(|start| self.fit_patch(start, PATCH.min(len - start))).collect()
    }

    /// Halves the spacing until the nodes fit, or every pixel is one.
    fn fit_patch(&self, start: u32, len: u32) -> AxisNodes {
        let mut shift = PATCH.ilog2();
        let mut positions = vec![(self.project)(start), (self.project)(start + PATCH)];
        loop {
            shift -= 1;
            let needed = ((len - 1) >> shift) as usize + 2;
            let finer = |node: usize| match node % 2 {
                0 => positions[node / 2],
                _ => (self.project)(start + ((node as u32) << shift)),
            };
            // An odd count ends on a coarser node, so that every cell's middle is tested.
            positions = (0..(needed | 1)).map(finer).collect();
            if shift == 0 || positions.windows(3).all(|three| self.fits(three, 1 << shift)) {
                positions.truncate(needed);
                return AxisNodes { shift, positions };
            }
        }
    }

    /// Whether three nodes, `step` pixels apart, are close enough or miss the raster anyway.
    fn fits(&self, three: &[Option<f64>], step: u32) -> bool {
        let &[Some(before), Some(middle), Some(after)] = three else { return false };
        let (curvature, nodes) = ((before + after - 2.0 * middle).abs(), [before, middle, after]);
        miss_raster(nodes.into_iter(), self.extent, curvature)
            || (self.accepts)(curvature, (middle - before).abs() / f64::from(step))
    }
}
