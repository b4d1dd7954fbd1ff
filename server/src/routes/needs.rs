//! The right that each route needs. The match has no default, so a new route must be given one.

use tilery_config::Right;

use super::{LayerRoute, Route, ogc};
use crate::http::access::Need;

impl Route<'_> {
    /// What it takes to read the route. An image that holds values is refused later, by its format and style.
    pub(super) fn need(self) -> Need {
        match self {
            Self::Index | Self::ViewerFile(_) | Self::Health | Self::Ready => Need::Nothing,
            // The metrics count every caller's requests.
            Self::Metrics => Need::EveryLayer(Right::Tiles),
            Self::Cog(route) => route.need(),
            Self::Of(_, route) => route.need(),
            Self::Zonal { .. } | Self::Ogc(ogc::Route::Items(_) | ogc::Route::Item(..)) => {
                Need::Data
            }
            Self::OpenApi
            | Self::Layers
            | Self::Style(_)
            | Self::Wms(_)
            | Self::Wmts(_)
            | Self::Ogc(_)
            | Self::Jobs(_)
            | Self::Unknown => Need::Tiles,
        }
    }
}

impl LayerRoute<'_> {
    fn need(self) -> Need {
        match self {
            Self::Description
            | Self::Tile { .. }
            | Self::Bbox { .. }
            | Self::Preview(_)
            | Self::Legend
            | Self::LegendJson
            | Self::TileJson
            | Self::StyleJson
            | Self::Sprite(_) => Need::Tiles,
            Self::Source
            | Self::Point(_)
            | Self::TimeSeries(_)
            | Self::Statistics
            | Self::Features(_) => Need::Data,
        }
    }
}
