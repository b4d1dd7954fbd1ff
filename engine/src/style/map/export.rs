//! Writes the symbolizer and the labels of rendering parameters as the layers of a MapLibre style.

use serde_json::{Value as Json, json};
use tilery_label::{Justify, Label};
use tilery_render::{Blend, Rgba, Stage};
use tilery_vector::FieldType;

use crate::style::label::{FieldLabels, MARKER_GAP};
use crate::style::sizes::SizeScale;
use crate::style::symbolizer::{FieldColours, FieldSymbolizer};
use crate::style::{CompiledStyle, Legend, painted};

const TRANSPARENT: &str = "rgba(0,0,0,0)";
/// A ramp's stops are so close that no colour between them is off by more than this many levels.
const RAMP_TOLERANCE: f64 = 1.5;
/// The pixels between the labels of a line.
const LINE_LABEL_SPACING: u32 = 320;
const GEOMETRY_TYPES: [&str; 3] = ["Point", "LineString", "Polygon"];

/// One layer of vector tiles, and how its images are drawn.
pub(crate) struct StyleExport<'a> {
    pub(crate) style: &'a CompiledStyle,
    /// All the layer's fields.
    pub(crate) fields: &'a [(String, FieldType)],
    /// 0 for points, 1 for lines and 2 for polygons; `None` for any.
    pub(crate) dimension: Option<u8>,
    /// If outlines thin out with the polygons, the zoom from which they have their full width.
    pub(crate) full_outline_zoom: Option<f64>,
}

fn css([red, green, blue, alpha]: Rgba) -> Json {
    match alpha {
        255 => format!("#{red:02x}{green:02x}{blue:02x}").into(),
        _ => format!("rgba({red},{green},{blue},{:.3})", f64::from(alpha) / 255.0).into(),
    }
}

/// A size with no digits that only come from its binary form.
fn short(size: f32) -> Json {
    ((f64::from(size) * 1e4).round() / 1e4).into()
}

/// A sum, which is worked out if both terms are numbers.
fn sum(first: &Json, second: &Json) -> Json {
    first
        .as_f64()
        .zip(second.as_f64())
        .map_or(json!(["+", first, second]), |(a, b)| short((a + b) as f32))
}

fn times(value: &Json, factor: f32) -> Json {
    value.as_f64().map_or(json!(["*", value, short(factor)]), |it| short(it as f32 * factor))
}

/// A number's level from 0 to 255, as `rescale` makes it.
fn level(number: &Json, [low, high]: [f64; 2]) -> Json {
    json!(["floor", ["min", 255, ["max", 0, ["*", ["/", ["-", number, low], high - low], 255]]]])
}

impl StyleExport<'_> {
    /// The style layers from the bottom up, each with an `id` that tells it from the others, and with no source.
    pub(crate) fn layers(&self) -> Vec<Json> {
        let symbolizer = self.style.symbolizer.as_deref();
        let mut layers = symbolizer.map_or_else(|| self.contours(), |it| self.shapes(it));
        for layer in layers.iter_mut().filter(|_| self.style.blending.0 != Blend::Normal) {
            if let Some(kind) = layer["type"].as_str().filter(|kind| *kind != "circle") {
                let property = format!("{kind}-layer-blend");
                layer["paint"][property] = self.style.blending.0.name().into();
            }
        }
        let labels = self.style.labels.iter().filter_map(|layer| layer.labeller.of_fields());
        layers.extend(labels.flat_map(|labels| self.symbols(labels)));
        layers
    }

    /// A column's value. The one after the fields is the key, which tiles have as the id.
    fn column(&self, index: usize) -> Json {
        self.fields.get(index).map_or(json!(["id"]), |(name, _)| json!(["get", name]))
    }

    /// A column's number. Null is 0.
    fn number(&self, index: usize) -> Json {
        json!(["to-number", self.column(index), 0])
    }

    fn size(&self, pixels: f32, scale: Option<&SizeScale>) -> Json {
        let Some(scale) = scale else { return short(pixels) };
        let share = json!(["/", ["max", self.number(scale.column), 0], scale.highest]);
        let fraction = if scale.parameter.is_area { json!(["sqrt", share]) } else { share };
        times(&json!(["min", 1, ["max", short(scale.fraction(0.0)), fraction]]), pixels)
    }

    /// A layer for one kind of geometry, unless the tiles have none of it.
    fn layer(&self, dimension: u8, mut layer: Json, condition: Option<&Json>) -> Option<Json> {
        let of_type = json!(["==", ["geometry-type"], GEOMETRY_TYPES[usize::from(dimension)]]);
        match (self.dimension.is_none().then_some(&of_type), condition) {
            (Some(first), Some(second)) => layer["filter"] = json!(["all", first, second]),
            (Some(only), None) | (None, Some(only)) => layer["filter"] = only.clone(),
            (None, None) => {}
        }
        self.dimension.is_none_or(|only| only == dimension).then_some(layer)
    }

    fn shapes(&self, symbolizer: &FieldSymbolizer) -> Vec<Json> {
        let FieldSymbolizer { drawing, dashes, colours, sizes } = symbolizer;
        let by_field = colours.as_ref().and_then(|colours| {
            let &FieldColours { column, level_range, null_colour, .. } = colours;
            let (is_known, known) =
                (json!(["!=", self.column(column), null]), self.colours(column, level_range)?);
            Some(json!(["case", is_known, known, css(null_colour)]))
        });
        // A feature that gets no colour has no outline either.
        let may_hide = colours.as_ref().is_some_and(|it| it.are_listed || it.null_colour[3] == 0);
        let is_shown = |colour| json!([">", ["at", 3, ["to-rgba", ["to-color", colour]]], 0]);
        let condition = by_field.as_ref().filter(|_| may_hide).map(is_shown);
        let colour = |plain: Rgba| by_field.clone().unwrap_or_else(|| css(plain));
        let opacity = short(drawing.opacity);
        let line = |id: &str, colour: Json, pixels: f32| {
            let mut layer = json!({
                "id": id, "type": "line", "layout": {"line-cap": "round", "line-join": "round"},
                "paint": {"line-color": colour, "line-opacity": opacity, "line-width": self.size(pixels, sizes.width.as_ref())},
            });
            if !dashes.is_empty() {
                let lengths: Vec<_> =
                    dashes.iter().map(|length| short(length / pixels.max(0.01))).collect();
                let repeated = lengths.iter().cycle().take(lengths.len() << (lengths.len() % 2));
                layer["paint"]["line-dasharray"] = repeated.cloned().collect();
                layer["layout"]["line-cap"] = "butt".into();
            }
            layer
        };
        let fill = json!({
            "id": "fill", "type": "fill", "paint": {"fill-color": colour(drawing.area_colour), "fill-opacity": opacity},
        });
        let (outline_colour, outline_width) = drawing.area_outline;
        let mut outline = line("outline", css(outline_colour), outline_width);
        outline["metadata"] = json!({"tilery:legend": false});
        if let Some(zoom) = self.full_outline_zoom.filter(|&zoom| zoom > 0.0) {
            let thinnest = f64::from(outline_width) / 4_f64.powf(zoom);
            outline["paint"]["line-width"] = json!([
                "interpolate",
                ["exponential", 4],
                ["zoom"],
                0,
                thinnest,
                zoom,
                short(outline_width)
            ]);
        }
        let (rim_colour, rim_width) = drawing.circle_outline;
        let rim = self.size(if rim_colour[3] > 0 { rim_width } else { 0.0 }, sizes.width.as_ref());
        let radius = self.size(drawing.radius, sizes.radius.as_ref());
        // MapLibre's outline lies outside the radius, and its edges fade inwards.
        let inner = sum(&radius, &sum(&times(&rim, -0.5), &json!(0.5)));
        let mut circle = json!({"id": "circle", "type": "circle", "paint": {
            "circle-color": colour(drawing.circle_colour), "circle-radius": inner, "circle-opacity": opacity,
            "circle-stroke-color": css(rim_colour), "circle-stroke-width": rim, "circle-stroke-opacity": opacity,
        }});
        if sizes.radius.is_some() {
            circle["layout"] = json!({"circle-sort-key": ["-", radius]});
        }
        let layers = [
            (2, fill),
            (2, outline),
            (1, line("line", colour(drawing.line.0), drawing.line.1)),
            (0, circle),
        ];
        layers
            .into_iter()
            .filter_map(|(dimension, it)| self.layer(dimension, it, condition.as_ref()))
            .collect()
    }

    fn contours(&self) -> Vec<Json> {
        let style = self.style.raster_values().and_then(|(_, values)| values.contours());
        let layer = style.map(|style| {
            json!({"id": "line", "type": "line", "layout": {"line-cap": "round", "line-join": "round"}, "paint": {
                "line-color": self.colours(0, None).unwrap_or_else(|| css(style.colour)),
                "line-opacity": short(self.style.blending.1),
                "line-width": ["case", self.column(1), short(style.width(true)), short(style.width(false))],
            }})
        });
        Vec::from_iter(layer)
    }

    /// The colour of a column's value, as the legend has it. With a `level_range`, the legend's numbers
    /// are the levels from 0 to 255 over that range.
    fn colours(&self, column: usize, level_range: Option<[f64; 2]>) -> Option<Json> {
        let number = self.number(column);
        let mut items = Vec::<Json>::new();
        match self.style.legend.as_ref()? {
            Legend::Categories(all) if !all.is_empty() => {
                items.extend([json!("match"), json!(["to-string", self.column(column)])]);
                items.extend(all.iter().flat_map(|(name, colour)| [(**name).into(), css(*colour)]));
                items.push(TRANSPARENT.into());
            }
            Legend::Breaks(classes) => {
                let mut intervals = classes.intervals();
                intervals.retain(|([low, high], _)| low < high);
                let stops =
                    intervals.into_iter().flat_map(|([low, _], colour)| [low.into(), css(colour)]);
                items.extend([json!("step"), number].into_iter().chain(stops.skip(1)));
                if let [_, _, only] = &items[..] {
                    return Some(only.clone());
                }
            }
            Legend::Values(listed) if !listed.is_empty() => {
                let input = level_range.map(|range| level(&number, range)).unwrap_or(number);
                items.push(json!("case"));
                for &([low, high], colour) in listed.iter().rev() {
                    let [from, to] = [low, high].map(|end| end.clamp(f64::MIN, f64::MAX));
                    let within = json!(["all", [">=", input, from], ["<", input, to]]);
                    items.extend([
                        if low == high { json!(["==", input, from]) } else { within },
                        css(colour),
                    ]);
                }
                items.push(TRANSPARENT.into());
            }
            Legend::Scales(ranges, stages) => {
                items.extend([json!("interpolate"), json!(["linear"]), number]);
                let stops = ramp_stops(*ranges.first()?, stages);
                items.extend(
                    stops.into_iter().flat_map(|(value, colour)| [value.into(), css(colour)]),
                );
            }
            Legend::Categories(_) | Legend::Values(_) => return Some(TRANSPARENT.into()),
            _ => return None,
        }
        Some(items.into())
    }

    fn symbols(&self, labels: &FieldLabels) -> Vec<Json> {
        let FieldLabels { text, priority, condition, label, marker: (radius, scale) } = labels;
        let Label { size, colour, halo, font, .. } = label;
        let value = self.column(*text);
        let text = if self.fields.get(*text).is_some_and(|(_, kind)| *kind == FieldType::Real) {
            // Six significant digits, as Tilery's labels have.
            let decimals =
                json!(["max", 1, ["-", 5, ["floor", ["log10", ["max", 1e-30, ["abs", value]]]]]]);
            let rounded = json!(["/", ["round", ["*", value, ["var", "unit"]]], ["var", "unit"]]);
            json!([
                "case",
                ["==", value, null],
                "",
                ["to-string", ["let", "unit", ["^", 10, decimals], rounded]]
            ])
        } else {
            json!(["to-string", value])
        };
        let mut plain = json!({"id": "label", "type": "symbol", "layout": {
            "text-field": text, "text-size": short(*size),
            "text-font": if font.is_empty() { json!(["DejaVu Sans"]) } else { json!(font[..]) },
            "text-max-width": short(label.max_width), "text-line-height": short(label.line_height),
            "text-justify": if label.justify == Justify::Auto { "auto" } else { "center" },
            "text-padding": short(label.padding), "text-max-angle": short(label.max_angle),
        }, "paint": {"text-color": css(*colour), "text-halo-color": css(halo.0), "text-halo-width": short(halo.1)}});
        if let Some((column, sign)) = *priority {
            let is_null = json!(["==", self.column(column), null]);
            plain["layout"]["symbol-sort-key"] =
                json!(["case", is_null, 1e30, ["*", -sign, self.number(column)]]);
        }
        let (mut at_point, mut on_line) = (plain.clone(), plain.clone());
        (at_point["id"], on_line["id"]) = ("point-label".into(), "line-label".into());
        on_line["layout"]["symbol-placement"] = "line".into();
        on_line["layout"]["symbol-spacing"] = LINE_LABEL_SPACING.into();
        if *radius > 0.0 {
            let gap = sum(&self.size(*radius, scale.as_ref()), &short(MARKER_GAP));
            at_point["layout"]["text-radial-offset"] = times(&gap, size.recip());
            at_point["layout"]["text-variable-anchor"] = json!(["left", "right", "bottom", "top"]);
        }
        let condition = condition.map(|column| self.column(column));
        let layers = [(2, plain), (1, on_line), (0, at_point)].into_iter();
        layers.filter_map(|(dimension, it)| self.layer(dimension, it, condition.as_ref())).collect()
    }
}

/// Few values, in ascending order, between whose colours those of a scale lie on straight lines.
fn ramp_stops([low, high]: [f64; 2], stages: &[Stage]) -> Vec<(f64, Rgba)> {
    let value = |level: f64| low + (high - low) * level / 255.0;
    let middles: Vec<_> = (0..256).map(|level| value(f64::from(level) + 0.5)).collect();
    let colours = painted(&middles, 1, stages);
    let is_straight = |from: usize, to: usize| {
        (from..to).all(|level| {
            let share = (level - from) as f64 / (to - from) as f64;
            (0..4).all(|channel| {
                let [start, end, own] = [from, to, level].map(|at| f64::from(colours[at][channel]));
                (start + share * (end - start) - own).abs() <= RAMP_TOLERANCE
            })
        })
    };
    let next = |&from: &usize| (from + 1..256).take_while(|&to| is_straight(from, to)).last();
    let mut stops: Vec<_> =
        std::iter::successors(Some(0), next).map(|at| (value(at as f64), colours[at])).collect();
    stops.sort_by(|a, b| a.0.total_cmp(&b.0));
    stops.dedup_by_key(|stop| stop.0);
    stops
}
