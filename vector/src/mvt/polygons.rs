//! Making a feature's polygons valid once clipping and rounding have folded them.

use i_overlay::core::fill_rule::FillRule;
use i_overlay::core::overlay::{IntOverlayOptions, Overlay, ShapeType};
use i_overlay::core::overlay_rule::OverlayRule;
use i_overlay::core::solver::Solver;

use super::clipper::{Cell, orient2d};

/// An exterior ring and its holes, each open.
type Polygon = Vec<Vec<Cell>>;

/// Gathers the polygons of one feature after another.
pub(super) struct Polygons {
    overlay: Overlay<i32>,
    /// Polygons that are each valid, with an exterior ring of positive area.
    gathered: Vec<Polygon>,
    sources: usize,
}

impl Polygons {
    pub(super) fn new() -> Self {
        let overlay = Overlay::new_custom(0, IntOverlayOptions::ogc(), Solver::default());
        Self { overlay, gathered: Vec::new(), sources: 0 }
    }

    /// Adds an exterior ring and its holes, filled by the even-odd rule, unless the exterior ring is flat.
    pub(super) fn add(&mut self, mut rings: impl Iterator<Item = Vec<Cell>>) {
        let is_flat = |ring: &[Cell]| ring.windows(3).all(|at| orient2d(at[0], at[1], at[2]) == 0);
        let Some(shell) = rings.next().filter(|shell| !is_flat(shell)) else { return };
        let mut polygon = vec![shell];
        polygon.extend(rings.filter(|hole| !is_flat(hole)));
        self.sources += 1;
        if let [shell] = &mut polygon[..]
            && is_convex(shell)
        {
            if orient2d(shell[0], shell[1], shell[2]) < 0 {
                shell.reverse();
            }
            return self.gathered.push(polygon);
        }
        let pieces = self.fill(&[polygon], FillRule::EvenOdd);
        self.gathered.extend(pieces);
    }

    /// The union of what was added since the last call.
    pub(super) fn take(&mut self) -> Vec<Polygon> {
        let gathered = std::mem::take(&mut self.gathered);
        let may_overlap = std::mem::take(&mut self.sources) > 1;
        if may_overlap { self.fill(&gathered, FillRule::NonZero) } else { gathered }
    }

    fn fill(&mut self, polygons: &[Polygon], rule: FillRule) -> Vec<Polygon> {
        self.overlay.clear();
        for ring in polygons.iter().flatten() {
            self.overlay.add_contour(ring, ShapeType::Subject);
        }
        self.overlay.overlay(OverlayRule::Subject, rule)
    }
}

/// Whether a ring always turns one way and goes round only once, which spares it the overlay.
fn is_convex(ring: &[Cell]) -> bool {
    let (direction, mut reversals) = (orient2d(ring[0], ring[1], ring[2]).signum(), 0);
    let rises = |a: Cell, b: Cell| (b.x, b.y) > (a.x, a.y);
    let turns_one_way = (0..ring.len()).all(|at| {
        let [a, b, c] = [0, 1, 2].map(|step| ring[(at + step) % ring.len()]);
        reversals += u32::from(rises(a, b) != rises(b, c));
        orient2d(a, b, c).signum() == direction
    });
    turns_one_way && reversals == 2
}
