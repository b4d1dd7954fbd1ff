//! The rendering parameters as an OpenAPI document lists them. Names and choices come from the
//! parsers.

use tilery_decode::SampleType;
use tilery_overlay::{Keep, Predicate};
use tilery_rasterize::Merge;
use tilery_render::{Blend, Resampling, Terrain};
use utoipa::openapi::path::{Parameter, ParameterBuilder, ParameterIn};
use utoipa::openapi::schema::{ArrayBuilder, ObjectBuilder, Schema, Type};
use utoipa::openapi::{RefOr, Required};
use utoipa::{IntoParams, PartialSchema, ToSchema};

use super::raster::AlphaUse;
use crate::params::{REPEATABLE, parameter_names};

/// The rendering parameters: in a query, or as the JSON object of a saved style.
#[derive(Debug)]
pub struct Style;

impl IntoParams for Style {
    fn into_params(_: impl Fn() -> Option<ParameterIn>) -> Vec<Parameter> {
        let parameter = |name: &str| {
            let schema: Schema = if REPEATABLE.contains(&name) {
                ArrayBuilder::new().items(value(name)).build().into()
            } else {
                value(name).build().into()
            };
            ParameterBuilder::new()
                .name(name)
                .parameter_in(ParameterIn::Query)
                .required(Required::False)
                .description(meaning(name))
                .schema(Some(schema))
                .build()
        };
        parameter_names().map(parameter).collect()
    }
}

impl PartialSchema for Style {
    /// A value is the query's text, or the JSON that the text would spell.
    fn schema() -> RefOr<Schema> {
        let any =
            || ObjectBuilder::new().schema_type(utoipa::openapi::schema::SchemaType::AnyValue);
        let with =
            |style: ObjectBuilder, name| style.property(name, any().description(meaning(name)));
        parameter_names().fold(ObjectBuilder::new(), with).into()
    }
}

impl ToSchema for Style {}

/// The schema of a parameter's value in a query.
fn value(name: &str) -> ObjectBuilder {
    let of = |kind| ObjectBuilder::new().schema_type(kind);
    let among = |choices: &[&str]| of(Type::String).enum_values(Some(choices.to_vec()));
    match name {
        "resampling" => among(&Resampling::ALL.map(Resampling::name)),
        "algorithm" => among(&Terrain::ALL.map(Terrain::name)),
        "blend" => among(&Blend::NAMED.map(Blend::name)),
        "merge" => among(&Merge::ALL.map(Merge::name)),
        "dtype" => among(&SampleType::ALL.map(SampleType::name)),
        "predicate" => among(&Predicate::ALL.map(Predicate::name)),
        "keep" => among(&Keep::ALL.map(Keep::name)),
        "alpha" => among(&AlphaUse::ALL.map(AlphaUse::name)),
        "bidx" => of(Type::Integer).minimum(Some(1)),
        "unscale" | "all_touched" => of(Type::Boolean),
        "opacity" => of(Type::Number).minimum(Some(0)).maximum(Some(1)),
        "label_size" => of(Type::Number).minimum(Some(4)).maximum(Some(72)),
        "min_area" | "interval" => of(Type::Number).minimum(Some(0)),
        "left_buffer" | "right_buffer" => of(Type::Number),
        _ => of(Type::String),
    }
}

/// A parameter's description.
fn meaning(name: &str) -> Option<&'static str> {
    Some(match name {
        "bidx" => "Rasters: the bands, counted from 1",
        "bands" => "Rasters: the bands by name, such as `nir,red,green`",
        "datetime" => {
            "Dated mosaics and cubes: the scenes or steps of an instant, of a date such as `2021-07`, \
             or of `START/END`"
        }
        "variable" => "Cubes: the variable; by default the first that is a map",
        "sel" => "Cubes: a value of another dimension, such as `level=500` or `depth=nearest::10`",
        "sortby" => "Mosaics: the order of scenes, such as `-datetime`, `id` or `eo:cloud_cover`",
        "mask" => {
            "Rasters: a condition on bands that hides pixels of each scene, such as `scl in (8,9)`"
        }
        "expression" => {
            "Rasters: band maths over bands' names, or `b1`, `b2` and so on. It overrides `bidx`"
        }
        "nodata" => "Rasters: a number, `nan` or `inf`, in place of the file's",
        "alpha" => "Rasters: `none` makes the alpha band data, and `band` always takes it as alpha",
        "z_exaggeration" => "Hillshade and slope: a factor on heights, or for hillshade `auto`",
        "unscale" => "Rasters: whether to apply each band's scale and offset",
        "algorithm" => "Rasters: a terrain product",
        "algorithm_params" => "Rasters: a JSON object of that product's settings",
        "color_formula" => "Rasters: gamma, sigmoidal and saturation operations, as in rio-color",
        "pixel_selection" => {
            "Mosaics: what overlapping scenes give: `first`, `highest`, `lowest`, `mean`, `median`, `stdev`, \
             `count`, `lastbandlow`, `lastbandhigh`, a percentile such as `p25`, `highest:EXPRESSION` \
             or `lowest:EXPRESSION`"
        }
        "rescale" => "`min,max`, once or for each band",
        "colormap_name" => "A ramp of Matplotlib or cmocean, such as `viridis`; `_r` reverses it",
        "colormap" => "JSON: colours for exact values, or for intervals",
        "classes" => {
            "One colour for each range of values: `quantile:5`, `jenks:5`, `equal:5`, or breaks such as `0,10,50,100`"
        }
        "interval" => "Contours: the height between lines; by default it suits the zoom",
        "resampling" => "The kernel; `nearest` by default",
        "opacity" => "Of the whole layer",
        "blend" => "How a layer in a stack meets those below it",
        "attribute" => "Vectors: the field that is burned, or that colours features",
        "filter" => {
            "Vectors: a condition on fields, such as `pop > 1000`. Catalogs: one on items' properties"
        }
        "fields" => {
            "Vectors: the fields of a vector tile or an export, such as `name,pop`; by default all"
        }
        "merge" => "Vectors: what overlapping features give. An image is then burned, not drawn",
        "all_touched" => "Burning: whether to include every pixel that an outline touches",
        "fill" => "Burning: the value where there is no feature; by default such pixels are masked",
        "dtype" => "Burning: the type of the values; `float64` by default",
        "fill_color" => "Drawing: the colour of polygons and circles",
        "stroke_color" => "Drawing: the colour of lines and outlines",
        "stroke_width" => "Drawing: their width in pixels, or a field as for `radius`",
        "stroke_dash" => "Drawing: the lengths of dashes and gaps in pixels, such as `4,2`",
        "radius" => {
            "Drawing: a point's radius in pixels, or a field that sizes it; `pop:30` gives the highest `pop` 30 pixels"
        }
        "label" => "Labels: the field that is written on each feature; for contours, `elevation`",
        "label_size" => "Labels: the size of the text in pixels",
        "label_color" => "Labels: the colour of the text",
        "label_halo" => {
            "Labels: the halo's colour, its width in pixels, or both, such as `white,2`"
        }
        "label_font" => {
            "Labels: a font such as `DejaVu Sans Bold`, or several in order of preference"
        }
        "label_priority" => {
            "Labels: a field whose higher values are labelled first; `-rank` reverses that"
        }
        "predicate" => "Joins: how features must meet",
        "keep" => "Joins: which features are returned",
        "left_buffer" => "Overlays: metres by which the left layer is grown first",
        "right_buffer" => "Overlays: metres by which the right layer is grown first",
        "left.filter" => {
            "Overlays: which left features take part; by default those of that layer's saved filter"
        }
        "right.filter" => {
            "Overlays: which right features take part; by default those of that layer's saved filter"
        }
        "min_area" => "Overlays: square metres below which a result is left out",
        _ => return None,
    })
}
