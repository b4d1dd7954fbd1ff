//! Cutting lines and points by polygons. A polygon's boundary counts as inside it.

use std::convert::Infallible;
use std::ops::ControlFlow;

use rayon::prelude::*;
use tilery_vector::{PathKind, Point};

use crate::indexed::{Edge, IndexedFeature, Location, PreparedFeatures};
use crate::limits::Budget;
use crate::matches::Candidates;
use crate::walk::{EdgeAxis, Segment, along_lines, walk};
use crate::{Cancel, OverlayError, Sources};

/// Lines and groups of points.
pub(crate) type Paths = Vec<(PathKind, Vec<Point>)>;

/// What to keep of each feature.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Portion {
    /// One piece per intersecting polygon feature.
    Each,
    /// The parts that any polygon covers.
    Inside,
    /// The parts that no polygon covers.
    Outside,
}

/// Cuts lines and points by polygons. Returns the non-empty pieces with their source features.
pub(crate) fn cut(
    [subjects, polygons]: [&PreparedFeatures; 2],
    candidates: &Candidates,
    portion: Portion,
    budget: &Budget,
    cancel: &Cancel,
) -> Result<Vec<(Sources, Paths)>, OverlayError> {
    let cuttable = |&feature: &usize| subjects.get(feature).kinds().has_lines_or_points();
    let features = (0..subjects.len()).into_par_iter().filter(cuttable);
    let pieces = features.flat_map_iter(|feature| {
        let subject = subjects.get(feature);
        let near = candidates.of(feature);
        let count = if portion == Portion::Each { near.len() } else { 1 };
        (0..count).filter_map(move |at| {
            let other = (portion == Portion::Each).then(|| near[at].feature);
            let others = if other.is_some() { &near[at..=at] } else { &near };
            let mut cover = Cover::new(subject);
            for &other in others {
                if let Err(cancelled) = cancel.check() {
                    return Some(Err(cancelled));
                }
                if other.is_settled {
                    cover.add_all();
                } else {
                    cover.add_polygons(polygons.get(other.feature as usize));
                }
            }
            let paths =
                if portion == Portion::Outside { cover.uncovered() } else { cover.covered() };
            let points = paths.iter().map(|(_, points)| points.len()).sum();
            (points > 0)
                .then(|| budget.spend(points).map(|()| ([Some(feature as u32), other], paths)))
        })
    });
    pieces.collect()
}

/// A covered part of an edge, or a covered point.
struct Span {
    /// The index of the edge's first point among the layer's points.
    index: usize,
    path: usize,
    ends: [Point; 2],
    /// The positions of the ends along the edge's [`EdgeAxis`].
    positions: [f64; 2],
}

/// Gathers what other features cover of one feature's lines and points.
pub(crate) struct Cover<'a> {
    subject: IndexedFeature<'a>,
    spans: Vec<Span>,
}

impl<'a> Cover<'a> {
    pub(crate) fn new(subject: IndexedFeature<'a>) -> Self {
        Self { subject, spans: Vec::new() }
    }

    pub(crate) fn add_polygons(&mut self, polygons: IndexedFeature) {
        let subject = self.subject;
        self.add_points(polygons, |point| polygons.locate_in_polygons(point));
        let take = |Segment { edge, ends, is_filled }| {
            if is_filled != [false; 2] {
                let positions = ends.map(|end| EdgeAxis::new(edge.ends).at(end));
                self.spans.push(Span { index: edge.index, path: edge.path, ends, positions });
            }
            ControlFlow::<Infallible>::Continue(())
        };
        let ControlFlow::Continue(()) =
            walk(subject, |kind| kind == PathKind::Line, polygons, take);
    }

    /// Adds all lines and points, as polygons that cover them would.
    fn add_all(&mut self) {
        let subject = self.subject;
        self.add_points(subject, |_| Location::Inside);
        subject.each_edge(&subject.rect, |Edge { index, path, kind, ends }| {
            if kind == PathKind::Line && ends[0] != ends[1] {
                let positions = ends.map(|end| EdgeAxis::new(ends).at(end));
                self.spans.push(Span { index, path, ends, positions });
            }
        });
    }

    /// Adds what `other` covers. Only edges earlier in the layer count, so `other` may be the
    /// subject.
    pub(crate) fn add_earlier(&mut self, other: IndexedFeature) {
        if other.feature < self.subject.feature {
            self.add_points(other, |point| other.locate_on_lines_and_points(point));
        }
        self.subject.each_edge(&other.rect, |edge| {
            if edge.kind == PathKind::Line {
                along_lines(edge.ends, other, |index, ends| {
                    if index >= edge.index {
                        return;
                    }
                    let positions = ends.map(|end| EdgeAxis::new(edge.ends).at(end));
                    self.spans.push(Span { index: edge.index, path: edge.path, ends, positions });
                });
            }
        });
    }

    fn add_points(&mut self, other: IndexedFeature, locate: impl Fn(Point) -> Location) {
        self.subject.each_edge(&other.rect, |edge| {
            if edge.kind == PathKind::Points && locate(edge.ends[0]) != Location::Outside {
                let (index, path, ends) = (edge.index, edge.path, edge.ends);
                self.spans.push(Span { index, path, ends, positions: [0.0; 2] });
            }
        });
    }

    /// The parts that are covered.
    pub(crate) fn covered(mut self) -> Paths {
        self.merge();
        let mut builder = PathBuilder::default();
        for span in &self.spans {
            builder.add(self.subject.shapes.path_kinds()[span.path], span.path, span.ends);
        }
        builder.paths
    }

    /// The parts that are not covered.
    pub(crate) fn uncovered(mut self) -> Paths {
        self.merge();
        let (mut builder, mut spans) = (PathBuilder::default(), self.spans.iter().peekable());
        self.subject.each_edge(&self.subject.rect, |edge| {
            let is_on_edge = |span: &&Span| span.index == edge.index;
            if edge.kind == PathKind::Points && spans.next_if(is_on_edge).is_none() {
                builder.add(edge.kind, edge.path, edge.ends);
            } else if edge.kind == PathKind::Line {
                let mut from = edge.ends[0];
                while let Some(span) = spans.next_if(is_on_edge) {
                    builder.add(edge.kind, edge.path, [from, span.ends[0]]);
                    from = span.ends[1];
                }
                builder.add(edge.kind, edge.path, [from, edge.ends[1]]);
            }
        });
        builder.paths
    }

    /// Puts the spans in order and joins those that meet on an edge.
    fn merge(&mut self) {
        self.spans
            .sort_by(|a, b| a.index.cmp(&b.index).then(a.positions[0].total_cmp(&b.positions[0])));
        self.spans.dedup_by(|next, kept| {
            let is_joined = next.index == kept.index && next.positions[0] <= kept.positions[1];
            if is_joined && next.positions[1] > kept.positions[1] {
                (kept.ends[1], kept.positions[1]) = (next.ends[1], next.positions[1]);
            }
            is_joined
        });
    }
}

/// Joins parts of edges into paths.
#[derive(Default)]
struct PathBuilder {
    paths: Paths,
    /// The source path of the last output path.
    path: usize,
}

impl PathBuilder {
    fn add(&mut self, kind: PathKind, path: usize, [from, to]: [Point; 2]) {
        let is_line = kind == PathKind::Line;
        match self.paths.last_mut().filter(|_| self.path == path) {
            _ if is_line && from == to => return,
            Some((_, points)) if !is_line || points.last() == Some(&from) => points.push(to),
            _ => self.paths.push((kind, if is_line { vec![from, to] } else { vec![to] })),
        }
        self.path = path;
    }
}
