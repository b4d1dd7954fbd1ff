//! Evaluates a map's fill, line and circle layers on the features under an image.

use std::sync::Arc;
use std::time::Instant;

use tilery_geo::Bounds;
use tilery_rasterize::{Drawing, FeatureSymbol, Geometry, Method, RasterGrid, SymbolList};
use tilery_render::Plan;
use tilery_vector::{Dimension, GeometryType, PathKind, Shapes};

use super::lines::offset_path;
use super::{MapImage, Run};
use crate::Error;
use crate::features::FeatureQuery;
use crate::metrics::Backend;
use crate::source::{FilterMask, ShownFields, VectorSource};
use crate::style::map::{
    Context, Feature, MapSymbolizer, ShapeKind, ShapeStyle, ShapeSymbolizer, THIN_LINE,
    dimension_of,
};
use crate::tile::plan::Planner;
use crate::tile::plan::contours::VECTOR_TILE_PIXELS;
use crate::tile::viewport::Viewport;

/// The limit on the features of one source in one image, each counted once for each layer that draws it.
const MAX_SYMBOLS: usize = 16 << 20;
/// The limit on the terms of expressions that may be evaluated for one source in one image.
const MAX_EVALUATED_TERMS: u64 = 1 << 32;

/// A feature as one rule draws it.
#[derive(Clone, Copy)]
pub(super) struct Styled {
    pub(super) feature: u32,
    pub(super) dimension: Dimension,
    pub(super) style: ShapeStyle,
}

/// The plan of each run that shows anything, by the index of its first rule.
pub(super) type Parts = Vec<(usize, Plan)>;

impl Planner {
    /// Plans runs of rules that all draw one source.
    pub(super) async fn plan_features(
        &self,
        image: &MapImage,
        runs: Vec<Run>,
    ) -> Result<Parts, Error> {
        let (viewport, context) = (&image.viewport, image.context());
        let input =
            image.style.features_of(image.rule(runs[0][0])).ok_or_else(Error::task_failed)?;
        let symbolizers = runs.iter().flatten().filter_map(|&index| image.symbolizer(index));
        let reach = symbolizers.map(|symbolizer| symbolizer.reach(&context)).fold(0.0, f32::max);
        let margin = f64::from(reach) * f64::from(viewport.scale);
        if let Some(table) = input.source.table() {
            return Box::pin(self.plan_map_table(image, (input, table), runs, margin)).await;
        }
        let window = viewport.lattice.bounds(viewport.corner, viewport.size, margin);
        let side = VECTOR_TILE_PIXELS
            * viewport.lattice.pixel.0.max(viewport.lattice.pixel.1)
            * f64::from(viewport.scale);
        let query = FeatureQuery {
            window: (window, &viewport.crs),
            crs: &viewport.crs,
            tolerance: 0.0,
            fields: ShownFields::default(),
            filter: &input.filter,
            // Only its size matters, which gives contours their scale.
            tile: Some(Bounds { west: 0.0, south: 0.0, east: side, north: side }),
        };
        let batch = input.source.features(&self.features, &query).await?;
        let (image, started) = (image.clone(), Instant::now());
        let plan =
            move || image.draw(&runs, (&batch.vectors, &batch.passing), &batch.geometry, &window);
        let parts = self.scheduler.pools().run(plan).await?;
        self.scheduler.metrics().time(Backend::Cpu, "plan", started.elapsed());
        parts
    }
}

impl MapImage {
    pub(super) fn symbolizer(&self, rule: usize) -> Option<&ShapeSymbolizer> {
        if let MapSymbolizer::Shapes(shapes) = &self.rule(rule).symbolizer {
            Some(shapes)
        } else {
            None
        }
    }

    /// The function that gives a feature's style under a rule, or `None` if the rule does not draw it.
    pub(super) fn styler(&self, index: usize) -> impl Fn(Feature<'_>) -> Option<ShapeStyle> + Sync {
        let (rule, context) = (self.rule(index), self.context());
        let symbolizer = self.symbolizer(index);
        let styler = symbolizer.map(|it| (it.kind, it.styler(&context, self.viewport.scale)));
        move |feature| {
            let (kind, styler) = styler.as_ref()?;
            let context = Context { feature: Some(feature), ..context };
            (kind.draws(feature.dimension) && rule.keeps(&context)).then(|| styler(&context))?
        }
    }

    /// Plans runs of rules on the features of `geometry` that touch a window.
    pub(super) fn draw(
        &self,
        runs: &[Run],
        (vectors, passing): (&VectorSource, &FilterMask),
        geometry: &Geometry,
        window: &Bounds,
    ) -> Result<Parts, Error> {
        let shapes = geometry.shapes(0.0);
        let near = geometry.find(window).0.into_iter().filter(|&row| passing.has(row as usize));
        let near: Vec<_> =
            near.filter_map(|row| Some((row, dimension_of(shapes, row as usize)?))).collect();
        let (mut parts, mut evaluated) = (Vec::new(), Vec::new());
        for run in runs.iter().filter(|_| !near.is_empty()) {
            match self.uniform_drawing(run, &near).filter(|_| passing.is_all()) {
                Some((drawing, grid)) => {
                    let Viewport { corner, size, .. } = self.viewport;
                    let plan = geometry.plan(&grid, corner, size, Method::Draw(Arc::new(drawing)));
                    parts.extend((!plan.is_blank()).then(|| (run[0], Plan::of_shapes(plan))));
                }
                None => evaluated.push(run.clone()),
            }
        }
        let terms: u64 = evaluated.iter().flatten().map(|&rule| self.rule(rule).cost as u64).sum();
        if terms * near.len() as u64 > MAX_EVALUATED_TERMS {
            return Err(Error::TooLarge(format!(
                "the map's expressions have {terms} terms for each of {} features here, and the limit \
                 is {MAX_EVALUATED_TERMS} together; zoom in, or give its layers a minzoom",
                near.len()
            )));
        }
        parts.extend(self.draw_styled(&evaluated, (geometry, window), |rule| {
            let styler = self.styler(rule);
            let styled = |&(feature, dimension): &(u32, Dimension)| {
                let (fields, ids, row) = (&vectors.fields[..], &vectors.ids, feature as usize);
                Some(Styled {
                    feature,
                    dimension,
                    style: styler(Feature { fields, ids, row, dimension })?,
                })
            };
            near.iter().filter_map(styled).collect()
        })?);
        Ok(parts)
    }

    /// A run as a drawing and its pixel grid, if it is one rule that gives all of `features` one symbol.
    /// As for rendering parameters, nothing is then evaluated or listed for single features.
    fn uniform_drawing(
        &self,
        run: &[usize],
        features: &[(u32, Dimension)],
    ) -> Option<(Drawing, RasterGrid)> {
        let &[rule] = run else { return None };
        let symbolizer = self.symbolizer(rule).filter(|_| !self.rule(rule).has_filter())?;
        let drawing = symbolizer.drawing(&self.context(), self.viewport.scale)?;
        let suits = |&(_, dimension): &(u32, Dimension)| match symbolizer.kind {
            ShapeKind::Circle => dimension == Dimension::Points,
            kind => kind.draws(dimension),
        };
        features.iter().all(suits).then(|| (drawing, self.grid_of(symbolizer)))
    }

    /// The image's pixel grid, moved against a rule's translation.
    fn grid_of(&self, symbolizer: &ShapeSymbolizer) -> RasterGrid {
        let (RasterGrid { origin, pixel }, scale) =
            (self.viewport.lattice, f64::from(self.viewport.scale));
        let [right, down] = symbolizer.translation(&self.context()).map(f64::from);
        let origin = (origin.0 - right * (pixel.0 * scale), origin.1 + down * (pixel.1 * scale));
        RasterGrid { origin, pixel }
    }

    /// Plans runs of rules, given the features that each rule draws, in their source's order.
    pub(super) fn draw_styled(
        &self,
        runs: &[Run],
        (geometry, window): (&Geometry, &Bounds),
        mut styled_by: impl FnMut(usize) -> Vec<Styled>,
    ) -> Result<Parts, Error> {
        let (Viewport { lattice, corner, size, scale, crs, .. }, context) =
            (&self.viewport, self.context());
        let css_pixel = (lattice.pixel.0 * f64::from(*scale), lattice.pixel.1 * f64::from(*scale));
        let shapes =
            geometry.shapes(Geometry::DRAWING_TOLERANCE * lattice.pixel.0.min(lattice.pixel.1));
        let (mut parts, mut count) = (Vec::new(), 0);
        for run in runs {
            let Some(first) = self.symbolizer(run[0]) else { continue };
            let (symbols, patterns) = Default::default();
            let mut list = SymbolList { symbols, patterns, opacity: 1.0, scale: *scale as f32 };
            let mut offsets = Vec::new();
            for (rule, symbolizer) in
                run.iter().filter_map(|&rule| Some((rule, self.symbolizer(rule)?)))
            {
                let mut styled = styled_by(rule);
                count += styled.len();
                if count > MAX_SYMBOLS {
                    return Err(Error::TooLarge(format!(
                        "the map draws over {MAX_SYMBOLS} features of one source here; zoom in, or give \
                         its layers a minzoom"
                    )));
                }
                styled
                    .sort_by(|below, above| below.style.sort_key.total_cmp(&above.style.sort_key));
                offsets
                    .extend(styled.iter().filter(|_| first.may_offset()).map(|it| it.style.offset));
                add_symbols(&mut list, (symbolizer, &context), &styled, shapes);
            }
            if list.symbols.is_empty() {
                continue;
            }
            let derived = match first.kind {
                ShapeKind::Line if first.may_offset() => {
                    Some(offset_lines(shapes, &mut list, &offsets, css_pixel))
                }
                ShapeKind::Circle
                    if list.symbols.iter().any(|it| it.dimension != Dimension::Points) =>
                {
                    Some(vertices(shapes, &mut list, window))
                }
                _ => None,
            };
            let derived = derived.map(|shapes| Geometry::new(Arc::new(shapes), crs.period()));
            let (grid, geometry) = (self.grid_of(first), derived.as_ref().unwrap_or(geometry));
            let rasterization = geometry.plan_listed(&grid, *corner, *size, &list);
            parts.extend(
                (!rasterization.is_blank()).then(|| (run[0], Plan::of_shapes(rasterization))),
            );
        }
        Ok(parts)
    }
}

fn add_symbols(
    list: &mut SymbolList,
    (symbolizer, context): (&ShapeSymbolizer, &Context<'_>),
    styled: &[Styled],
    shapes: &Shapes,
) {
    let (pattern, index) = (symbolizer.line_pattern(context), list.patterns.len() as u16);
    list.patterns.extend(pattern.map(|(pattern, _)| pattern));
    let strokes_collections = symbolizer.kind == ShapeKind::Line && !symbolizer.may_offset();
    for &Styled { feature, dimension, style: ShapeStyle { fill, stroke, width, radius, .. } } in
        styled
    {
        let symbol = |dimension| {
            let has_caps = dimension == Dimension::Lines && (width > THIN_LINE || radius > 0.0);
            let pattern = pattern.filter(|&(_, is_dashed)| is_dashed || has_caps).map(|_| index);
            FeatureSymbol { feature, dimension, fill, stroke, width, radius, pattern }
        };
        list.symbols.push(symbol(dimension));
        let is_mixed = || shapes.types()[feature as usize] == GeometryType::GeometryCollection;
        if strokes_collections && dimension == Dimension::Polygons && is_mixed() {
            list.symbols.push(symbol(Dimension::Lines));
        }
    }
}

/// Each symbol's lines and rings, moved to their right by its offset in pixels of the given size. The
/// symbols are made to refer to them.
fn offset_lines(
    shapes: &Shapes,
    list: &mut SymbolList,
    offsets: &[f32],
    pixel: (f64, f64),
) -> Shapes {
    let mut lines = Shapes::default();
    for (symbol, &offset) in list.symbols.iter_mut().zip(offsets) {
        for (kind, points) in shapes.paths(symbol.feature as usize) {
            if kind != PathKind::Points {
                lines.push_path(PathKind::Line, offset_path((kind, points), offset.into(), pixel));
            }
        }
        (symbol.feature, symbol.dimension) = (lines.len() as u32, Dimension::Lines);
        lines.end_feature(GeometryType::MultiLineString);
    }
    lines
}

/// The vertices of each symbol's feature that lie in the rows of a window. The symbols are made to refer
/// to them.
fn vertices(shapes: &Shapes, list: &mut SymbolList, window: &Bounds) -> Shapes {
    let mut points = Shapes::default();
    for symbol in &mut list.symbols {
        let feature = symbol.feature as usize;
        let all = shapes.points()[shapes.point_span(feature..feature + 1)].iter().copied();
        points.push_path(
            PathKind::Points,
            all.filter(|[_, y]| (window.south..=window.north).contains(y)),
        );
        (symbol.feature, symbol.dimension) = (points.len() as u32, Dimension::Points);
        points.end_feature(GeometryType::MultiPoint);
    }
    points
}
