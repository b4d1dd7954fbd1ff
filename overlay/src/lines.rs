//! Cutting lines and points by polygons. A polygon's border counts as inside it.

use std::convert::Infallible;
use std::ops::ControlFlow;

use rayon::prelude::*;
use tilery_vector::{PathKind, Point};

use crate::figures::{IndexedFeature, IndexedFeatures, Place};
use crate::limits::Budget;
use crate::walk::{Ruler, Stretch, along_lines, walk};
use crate::{Cancel, OverlayError, Sources};

/// Lines and groups of points.
pub(crate) type Paths = Vec<(PathKind, Vec<Point>)>;

/// What to keep of each feature.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Share {
    /// A piece for each feature that cuts it.
    Each,
    /// What any of them covers.
    Inside,
    /// What none of them covers.
    Outside,
}

/// The pieces that are not empty, each with its own feature and for [`Share::Each`] the other.
pub(crate) fn cut(
    subjects: &IndexedFeatures,
    polygons: &IndexedFeatures,
    share: Share,
    budget: &Budget,
    cancel: &Cancel,
) -> Result<Vec<(Sources, Paths)>, OverlayError> {
    let cuttable = |&feature: &usize| subjects.get(feature).kinds().has_lines_or_points();
    let features = (0..subjects.len()).into_par_iter().filter(cuttable);
    let pieces = features.flat_map_iter(|feature| {
        let subject = subjects.get(feature);
        let near = polygons.near(&subject.rect);
        let count = if share == Share::Each { near.len() } else { 1 };
        (0..count).filter_map(move |at| {
            let other = (share == Share::Each).then(|| near[at]);
            let others = other.as_ref().map_or(&near[..], std::slice::from_ref);
            let mut cover = Cover::new(subject);
            for &other in others {
                if let Err(cancelled) = cancel.check() {
                    return Some(Err(cancelled));
                }
                cover.add_polygons(polygons.get(other as usize));
            }
            let paths = if share == Share::Outside { cover.rest() } else { cover.covered() };
            let points = paths.iter().map(|(_, points)| points.len()).sum();
            (points > 0)
                .then(|| budget.spend(points).map(|()| ([Some(feature as u32), other], paths)))
        })
    });
    pieces.collect()
}

/// A covered part of an edge, or a covered point.
struct Span {
    /// Where its edge starts among the layer's points.
    index: usize,
    path: usize,
    ends: [Point; 2],
    /// The ends by the edge's ruler.
    marks: [f64; 2],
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
        self.add_points(polygons, |point| polygons.place_in_polygons(point));
        let take = |Stretch { edge, ends, is_filled }| {
            if is_filled != [false; 2] {
                let marks = ends.map(|end| Ruler::new(edge.ends).at(end));
                self.spans.push(Span { index: edge.index, path: edge.path, ends, marks });
            }
            ControlFlow::<Infallible>::Continue(())
        };
        let ControlFlow::Continue(()) =
            walk(subject, |kind| kind == PathKind::Line, polygons, take);
    }

    /// Only what comes earlier in their common layer covers, so `other` may be the subject.
    pub(crate) fn add_earlier(&mut self, other: IndexedFeature) {
        if other.feature < self.subject.feature {
            self.add_points(other, |point| other.place_on_lines_and_points(point));
        }
        self.subject.each_edge(&other.rect, |edge| {
            if edge.kind == PathKind::Line {
                along_lines(edge.ends, other, |index, ends| {
                    if index >= edge.index {
                        return;
                    }
                    let marks = ends.map(|end| Ruler::new(edge.ends).at(end));
                    self.spans.push(Span { index: edge.index, path: edge.path, ends, marks });
                });
            }
        });
    }

    fn add_points(&mut self, other: IndexedFeature, place: impl Fn(Point) -> Place) {
        self.subject.each_edge(&other.rect, |edge| {
            if edge.kind == PathKind::Points && place(edge.ends[0]) != Place::Outside {
                let (index, path, ends) = (edge.index, edge.path, edge.ends);
                self.spans.push(Span { index, path, ends, marks: [0.0; 2] });
            }
        });
    }

    /// The parts that are covered.
    pub(crate) fn covered(mut self) -> Paths {
        self.merge();
        let mut tracer = Tracer::default();
        for span in &self.spans {
            tracer.add(self.subject.shapes.path_kinds()[span.path], span.path, span.ends);
        }
        tracer.paths
    }

    /// The parts that are not covered.
    pub(crate) fn rest(mut self) -> Paths {
        self.merge();
        let (mut tracer, mut spans) = (Tracer::default(), self.spans.iter().peekable());
        self.subject.each_edge(&self.subject.rect, |edge| {
            let is_own = |span: &&Span| span.index == edge.index;
            if edge.kind == PathKind::Points && spans.next_if(is_own).is_none() {
                tracer.add(edge.kind, edge.path, edge.ends);
            } else if edge.kind == PathKind::Line {
                let mut from = edge.ends[0];
                while let Some(span) = spans.next_if(is_own) {
                    tracer.add(edge.kind, edge.path, [from, span.ends[0]]);
                    from = span.ends[1];
                }
                tracer.add(edge.kind, edge.path, [from, edge.ends[1]]);
            }
        });
        tracer.paths
    }

    /// Puts the spans in order and joins those that meet on an edge.
    fn merge(&mut self) {
        self.spans.sort_by(|a, b| a.index.cmp(&b.index).then(a.marks[0].total_cmp(&b.marks[0])));
        self.spans.dedup_by(|next, kept| {
            let is_joined = next.index == kept.index && next.marks[0] <= kept.marks[1];
            if is_joined && next.marks[1] > kept.marks[1] {
                (kept.ends[1], kept.marks[1]) = (next.ends[1], next.marks[1]);
            }
            is_joined
        });
    }
}

/// Joins parts of edges into paths.
#[derive(Default)]
struct Tracer {
    paths: Paths,
    /// The source of the last one.
    path: usize,
}

impl Tracer {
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
