//! Finds the route of a path.
//!
//! Paths are matched as slices of segments, which needs no regular expressions and names the route
//! for the metrics at no cost.

use std::sync::Arc;

use tilery_engine::{CatalogView, Error, FeatureFormat, Layer};

use super::{jobs, ogc, titiler, wmts};

/// What a path asks for.
#[derive(Clone, Copy)]
pub(super) enum Route<'a> {
    Index,
    ViewerFile(&'a str),
    Health,
    Ready,
    Metrics,
    OpenApi,
    Layers,
    Cog(titiler::Route<'a>),
    Style(&'a str),
    Of(LayerRef<'a>, LayerRoute<'a>),
    Zonal {
        source: &'a str,
        polygons: &'a str,
    },
    /// WMS for one layer, or for all.
    Wms(Option<LayerRef<'a>>),
    Wmts(wmts::Route<'a>),
    Ogc(ogc::Route<'a>),
    Jobs(jobs::Route<'a>),
    Unknown,
}

/// The layer that a path names.
#[derive(Clone, Copy)]
pub(super) enum LayerRef<'a> {
    /// A layer's id, or a comma-separated stack of ids.
    Layer(&'a str),
    Overlay(&'a str, [&'a str; 2]),
}

impl LayerRef<'_> {
    pub(super) async fn find(self, catalog: &CatalogView) -> Result<Arc<Layer>, Error> {
        match self {
            Self::Layer(id) => catalog.layer(id).await,
            Self::Overlay(operation, sides) => Box::pin(catalog.overlay(operation, sides)).await,
        }
    }
}

/// What a path asks of its layer.
#[derive(Clone, Copy)]
pub(super) enum LayerRoute<'a> {
    Description,
    Source,
    Tile { grid: Option<&'a str>, coord: [&'a str; 3] },
    Bbox { bounds: &'a str, size: &'a str },
    Preview(&'a str),
    Point(&'a str),
    TimeSeries(&'a str),
    Statistics,
    Legend,
    LegendJson,
    TileJson,
    StyleJson,
    Sprite(&'a str),
    Features(FeatureFormat),
}

impl<'a> Route<'a> {
    /// The route, and its name in metrics and logs.
    pub(super) fn find(segments: &[&'a str]) -> (Self, &'static str) {
        match *segments {
            ["layers", id, "style"] => (Self::Style(id), "style"),
            ["layers", id, ref rest @ ..] => Self::under(LayerRef::Layer(id), rest),
            ["overlay", operation, left, right, ref rest @ ..] => {
                Self::under(LayerRef::Overlay(operation, [left, right]), rest)
            }
            ["zonal", source, polygons] => (Self::Zonal { source, polygons }, "zonal"),
            ["wms"] => (Self::Wms(None), "wms"),
            ["wmts", ref rest @ ..] => Self::within(wmts::Route::of_service(rest), Self::Wmts),
            ["ogc", ref rest @ ..] => Self::within(ogc::Route::find(rest), Self::Ogc),
            ["jobs", ref rest @ ..] => Self::within(jobs::Route::find(rest), Self::Jobs),
            ["layers"] => (Self::Layers, "layers"),
            ["cog" | "stac" | "mosaicjson" | "zarr" | "colorMaps" | "tileMatrixSets", ..] => {
                Self::within(titiler::Route::find(segments), Self::Cog)
            }
            ["openapi.json"] => (Self::OpenApi, "openapi"),
            ["healthz"] => (Self::Health, "healthz"),
            ["readyz"] => (Self::Ready, "readyz"),
            ["metrics"] => (Self::Metrics, "metrics"),
            ["viewer", name] => (Self::ViewerFile(name), "viewer"),
            [] => (Self::Index, "index"),
            _ => (Self::Unknown, "unknown"),
        }
    }

    fn under(layer_ref: LayerRef<'a>, rest: &[&'a str]) -> (Self, &'static str) {
        let (layer_route, name) = match *rest {
            ["tiles", z, x, y] => (LayerRoute::Tile { grid: None, coord: [z, x, y] }, "tile"),
            ["tiles", grid, z, x, y] => {
                (LayerRoute::Tile { grid: Some(grid), coord: [z, x, y] }, "tile")
            }
            ["bbox", bounds, size] => (LayerRoute::Bbox { bounds, size }, "bbox"),
            [name] if name.starts_with("preview.") => (LayerRoute::Preview(name), "preview"),
            ["point", point] => (LayerRoute::Point(point), "point"),
            ["timeseries", point] => (LayerRoute::TimeSeries(point), "timeseries"),
            ["statistics"] => (LayerRoute::Statistics, "statistics"),
            ["legend.png"] => (LayerRoute::Legend, "legend"),
            ["legend.json"] => (LayerRoute::LegendJson, "legend"),
            ["tilejson.json"] => (LayerRoute::TileJson, "tilejson"),
            ["style.json"] => (LayerRoute::StyleJson, "style_json"),
            ["sprites", file] => (LayerRoute::Sprite(file), "sprite"),
            ["features.geojson"] => (LayerRoute::Features(FeatureFormat::GeoJson), "features"),
            ["features.fgb"] => (LayerRoute::Features(FeatureFormat::FlatGeobuf), "features"),
            ["source"] => (LayerRoute::Source, "source"),
            [] => (LayerRoute::Description, "layer"),
            ["wms"] => return (Self::Wms(Some(layer_ref)), "wms"),
            _ => return Self::within(wmts::Route::under(layer_ref, rest), Self::Wmts),
        };
        (Self::Of(layer_ref, layer_route), name)
    }

    /// Wraps a route that a submodule matched; `None` becomes [`Self::Unknown`].
    fn within<T>(matched: Option<(T, &'static str)>, wrap: fn(T) -> Self) -> (Self, &'static str) {
        matched.map_or((Self::Unknown, "unknown"), |(route, name)| (wrap(route), name))
    }
}
