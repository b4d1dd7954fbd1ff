//! Plans the image of a MapLibre style: a part for each run of its layers, composited from the bottom up.

mod lines;
mod rasters;
mod shapes;
mod table;

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use futures_util::future::try_join_all;
use tilery_decode::SampleType;
use tilery_geo::Bounds;
use tilery_rasterize::{FeatureSymbol, Geometry, SymbolList};
use tilery_render::{Blend, BlendLayer, Combine, Plan, RasterBuffer, RasterShape, Rgba};
use tilery_vector::{Dimension, Shapes};

use super::{MAX_PART_PIXELS, Planner};
use crate::Error;
use crate::style::map::{Context, MapRule, MapStyle, MapSymbolizer, ShapeKind, SpriteImage, rgba};
use crate::tile::viewport::Viewport;

/// Parts are composited this many at a time, so an image's memory does not grow with its style. The
/// number is fixed so that tiles and windows round alike.
const PARTS_AT_ONCE: usize = 7;

/// One image of a map.
#[derive(Clone)]
struct MapImage {
    style: Arc<MapStyle>,
    viewport: Viewport,
    zoom: f64,
}

/// The indices of consecutive rules that are drawn as one part.
type Run = Vec<usize>;

impl MapImage {
    fn rule(&self, index: usize) -> &MapRule {
        &self.style.rules.rules[index]
    }

    fn context(&self) -> Context<'_> {
        self.style.context(self.zoom, self.viewport.scale)
    }

    /// The rules that show, apart from symbols, which are placed over the finished image.
    fn runs(&self) -> Vec<Run> {
        let shows = |&index: &usize| {
            let rule = self.rule(index);
            rule.shows_at(self.zoom) && !matches!(rule.symbolizer, MapSymbolizer::Symbols(_))
        };
        // What rules must share to be one list of symbols.
        let sharing = |index: usize| {
            let rule = self.rule(index);
            let MapSymbolizer::Shapes(shapes) = &rule.symbolizer else { return None };
            let is_plain = rule.blend == Blend::Normal && rule.opacity_at(self.zoom) == 1.0;
            (is_plain && shapes.pattern.is_none() && !shapes.may_offset()).then(|| {
                (rule.input, shapes.kind == ShapeKind::Circle, shapes.translation(&self.context()))
            })
        };
        let shown: Vec<_> = (0..self.style.rules.rules.len()).filter(shows).collect();
        let runs = shown.chunk_by(|&a, &b| sharing(a).is_some() && sharing(a) == sharing(b));
        runs.map(Vec::from).collect()
    }

    /// One colour everywhere.
    fn filled(&self, fill: Rgba) -> Plan {
        static PLANE: LazyLock<Geometry> = LazyLock::new(|| {
            let (mut shapes, far) = (Shapes::default(), 1e13);
            shapes.push_bounds(&Bounds { west: -far, south: -far, east: far, north: far }, 1);
            Geometry::new(Arc::new(shapes), None)
        });
        let symbol = FeatureSymbol {
            feature: 0,
            dimension: Dimension::Polygons,
            fill,
            stroke: [0; 4],
            width: 0.0,
            radius: 0.0,
            pattern: None,
        };
        let list =
            SymbolList { symbols: vec![symbol], patterns: Vec::new(), opacity: 1.0, scale: 1.0 };
        let Viewport { lattice, corner, size, .. } = &self.viewport;
        Plan::of_shapes(PLANE.plan_listed(lattice, *corner, *size, &list))
    }

    /// A sprite's image, repeated from the north-west corner of the world.
    fn patterned(&self, pattern: &SpriteImage) -> Plan {
        let Viewport { lattice, corner, size, scale, crs, .. } = &self.viewport;
        let (half_world, step) =
            (180.0 * crs.degree(), f64::from(pattern.pixel_ratio) / f64::from(*scale));
        let left = ((lattice.origin.0 + half_world) / lattice.pixel.0).round() + corner.0 as f64;
        let top = ((half_world - lattice.origin.1) / lattice.pixel.1).round() + corner.1 as f64;
        let within = |first: f64, pixel: usize, side: u32| {
            (((first + pixel as f64 + 0.5) * step).floor() as i64).rem_euclid(side.into()) as usize
        };
        let mut image = RasterBuffer::new(RasterShape::new(*size, 3, SampleType::U8));
        let ((values, alpha), width) = (image.parts_mut::<u8>(), size.0 as usize);
        for (index, (colour, alpha)) in
            values.as_chunks_mut::<3>().0.iter_mut().zip(alpha).enumerate()
        {
            let (column, row) = (
                within(left, index % width, pattern.size.0),
                within(top, index / width, pattern.size.1),
            );
            let [red, green, blue, opacity] =
                pattern.pixels[row * pattern.size.0 as usize + column];
            (*colour, *alpha) = ([red, green, blue], opacity);
        }
        Plan::of_pixels(image)
    }

    /// The part of a background, or of polygons whose plan is `shapes`.
    fn finish(&self, rule: &MapRule, shapes: Option<Plan>) -> Option<Plan> {
        let context = self.context();
        let pattern = match &rule.symbolizer {
            MapSymbolizer::Background(colour, None) => {
                return Some(self.filled(rgba(colour.at(&context), 1.0)));
            }
            MapSymbolizer::Background(_, pattern) => pattern,
            MapSymbolizer::Shapes(symbolizer) if shapes.is_some() => &symbolizer.pattern,
            _ => &None,
        };
        let Some(name) = pattern else { return shapes };
        let pattern = self.patterned(context.sprite?.get(&name.at(&context.at_whole_zoom()))?);
        Some(match shapes {
            Some(shapes) => masked(pattern, shapes),
            None => pattern,
        })
    }
}

/// An image, multiplied by the alpha of another.
fn masked(colours: Plan, mask: Plan) -> Plan {
    let layer = BlendLayer { inside: Some(1), ..BlendLayer::of(0) };
    Plan::of_parts(vec![colours, mask], Combine::Colours(vec![layer]))
}

impl Planner {
    pub(super) async fn plan_map(
        &self,
        style: &Arc<MapStyle>,
        viewport: &Viewport,
    ) -> Result<Plan, Error> {
        let image = MapImage {
            style: Arc::clone(style),
            viewport: viewport.clone(),
            zoom: viewport.map_zoom(),
        };
        let runs = image.runs();
        let at_once = runs.len().min(PARTS_AT_ONCE + 1);
        let pixels = at_once * viewport.size.0 as usize * viewport.size.1 as usize;
        if pixels > MAX_PART_PIXELS {
            return Err(Error::TooLarge(format!(
                "the map's images have {pixels} pixels together, and the limit is {MAX_PART_PIXELS}"
            )));
        }
        // Each source is read once, for all its rules.
        let mut by_input = BTreeMap::<_, Vec<Run>>::new();
        for run in runs.iter().filter(|run| style.features_of(image.rule(run[0])).is_some()) {
            by_input.entry(image.rule(run[0]).input).or_default().push(run.clone());
        }
        let drawn = by_input.into_values().map(|runs| self.plan_features(&image, runs));
        let mut drawn: BTreeMap<_, _> = try_join_all(drawn).await?.into_iter().flatten().collect();

        let mut below = None;
        for group in runs.chunks(PARTS_AT_ONCE) {
            let mut parts = Vec::from_iter(below.take());
            let mut layers = Vec::from_iter(parts.first().map(|_| BlendLayer::of(0)));
            for run in group {
                let rule = image.rule(run[0]);
                let (mut blend, mut opacity) = (rule.blend, rule.opacity_at(image.zoom));
                let part = if let Some(input) = style.raster_of(rule) {
                    if matches!(rule.symbolizer, MapSymbolizer::Raster(_)) {
                        blend = if blend == Blend::Normal { input.style.blending.0 } else { blend };
                        opacity *= input.style.blending.1;
                    }
                    Some(Box::pin(self.plan_map_raster(&image, rule, input)).await?)
                } else {
                    image.finish(rule, drawn.remove(&run[0]))
                };
                layers.extend(part.as_ref().map(|_| BlendLayer {
                    blend,
                    opacity,
                    ..BlendLayer::of(parts.len())
                }));
                parts.extend(part);
            }
            below = match &layers[..] {
                [] => None,
                [only] if only.opacity == 1.0 && parts[0].last_shape().bands == 3 => parts.pop(),
                _ => Some(Plan::of_parts(parts, Combine::Colours(layers))),
            };
        }
        Ok(below.unwrap_or_else(|| image.filled([0; 4])))
    }
}
