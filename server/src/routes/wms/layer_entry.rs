//! One layer in a capabilities document.

use std::collections::HashSet;

use tilery_engine::{Dimension, Layer, Query, TilesetMetadata};
use tilery_geo::{Bounds, Crs};

use super::capabilities::Capabilities;
use super::params::{DEFAULT_STYLE, Version};
use super::{name_of, style};
use crate::routes::forwarded_query::ForwardedQuery;
use crate::routes::ows::{Markup, in_axis_order};

/// The DTD of 1.1.1 demands a legend's size, which is known only once the layer has been measured.
const NOMINAL_LEGEND_SIZE: [(&str, &str); 2] = [("width", "292"), ("height", "82")];

pub(super) struct LayerEntry<'a> {
    document: &'a Capabilities,
    layer: &'a Layer,
    /// The layer's part of the document's parameters.
    style: ForwardedQuery,
    pub(super) tileset: TilesetMetadata,
}

impl<'a> LayerEntry<'a> {
    /// `None` for a layer that has no maps, such as an archive of finished tiles.
    pub(super) fn new(document: &'a Capabilities, layer: &'a Layer) -> Option<Self> {
        if layer.stored_format().is_some() {
            return None;
        }
        let style = match &*document.path {
            "/wms" => ForwardedQuery::of(Query(&layer.share_of(document.style.query())), &[]),
            _ => document.style.clone(),
        };
        Some(Self { document, layer, tileset: layer.tileset(style.query()).ok()?, style })
    }

    pub(super) fn write(&self, xml: &mut Markup) {
        let is_queryable =
            self.layer.answers_points() && self.document.catalog.gives_data(self.layer);
        xml.element_with("Layer", &[("queryable", if is_queryable { "1" } else { "0" })], |xml| {
            xml.text("Name", name_of(self.layer));
            xml.text("Title", &self.tileset.title);
            geographic_bounds(xml, self.document.version, self.tileset.bounds);
            self.bounding_boxes(xml);
            self.dimensions(xml);
            if let Some(credit) = &self.tileset.attribution {
                xml.element("Attribution", |xml| xml.text("Title", credit));
            }
            self.named_style(xml, (DEFAULT_STYLE, DEFAULT_STYLE));
            let variables = self.layer.variables();
            for &variable in variables.iter().filter(|_| variables.len() > 1) {
                self.named_style(xml, variable);
            }
        });
    }

    /// The bounds in the layer's own CRS, which clients then open it in, in degrees and in Web Mercator.
    fn bounding_boxes(&self, xml: &mut Markup) {
        let (version, usual) = (self.document.version, [Crs::wgs84(), Crs::web_mercator()]);
        let own = (self.tileset.crs.iter())
            .filter(|crs| crs.authority_code().is_some() && !usual.contains(crs));
        for crs in own.chain(&usual) {
            let bounds = if *crs == usual[0] {
                self.tileset.bounds
            } else if let Some(Bounds { west, south, east, north }) =
                self.layer.bounds_in(&self.tileset, crs)
            {
                [west, south, east, north]
            } else {
                continue;
            };
            let name = crs.definition();
            let bounds = in_axis_order(bounds, version.is_northing_first(name, crs));
            corners(xml, "BoundingBox", Some((version.crs_key(), name)), bounds);
        }
    }

    fn dimensions(&self, xml: &mut Markup) {
        let all = merged(self.layer.dimensions(self.style.query(), true).unwrap_or_default());
        let declared =
            |dimension| [("name", style::name_of(dimension)), ("units", &*dimension.units)];
        if self.document.version == Version::V111 {
            all.iter().for_each(|dimension| xml.empty("Dimension", &declared(dimension)));
        }
        for dimension in &all {
            let ([name, units], values) = (declared(dimension), dimension.values.join(","));
            let default = ("default", &*dimension.default);
            match self.document.version {
                Version::V111 => xml.text_with("Extent", &[name, default], values),
                Version::V130 => xml.text_with("Dimension", &[name, units, default], values),
            }
        }
    }

    fn named_style(&self, xml: &mut Markup, (name, title): (&str, &str)) {
        let version = self.document.version;
        xml.element("Style", |xml| {
            xml.text("Name", name);
            xml.text("Title", title);
            if !self.tileset.has_legend {
                return;
            }
            let mut query = (self.style.clone().with("VERSION", version.name()))
                .with("REQUEST", "GetLegendGraphic")
                .with("LAYER", &name_of(self.layer));
            if name != DEFAULT_STYLE {
                query = query.with("STYLE", name);
            }
            xml.element_with("LegendURL", version.pick(&NOMINAL_LEGEND_SIZE[..], &[]), |xml| {
                xml.text("Format", "image/png");
                self.document.online_resource(xml, &query.after(&self.document.path));
            });
        });
    }
}

/// One dimension for each name. Where a stack's members share one, it has the values that they all have.
fn merged(dimensions: Vec<(String, Dimension)>) -> Vec<Dimension> {
    let mut all = Vec::<Dimension>::new();
    for (_, dimension) in dimensions.into_iter().filter(|(_, it)| !it.values.is_empty()) {
        let is_same = |known: &&mut Dimension| style::name_of(known) == style::name_of(&dimension);
        let Some(known) = all.iter_mut().find(is_same) else {
            all.push(dimension);
            continue;
        };
        let values: HashSet<_> = dimension.values.iter().collect();
        known.values.retain(|value| values.contains(value));
        if known.default != dimension.default {
            known.default = known.values.last().cloned().unwrap_or_default();
        }
    }
    all.retain(|dimension| !dimension.values.is_empty());
    all
}

pub(super) fn geographic_bounds(xml: &mut Markup, version: Version, bounds: [f64; 4]) {
    if version == Version::V111 {
        return corners(xml, "LatLonBoundingBox", None, bounds);
    }
    xml.element("EX_GeographicBoundingBox", |xml| {
        xml.text("westBoundLongitude", bounds[0]);
        xml.text("eastBoundLongitude", bounds[2]);
        xml.text("southBoundLatitude", bounds[1]);
        xml.text("northBoundLatitude", bounds[3]);
    });
}

fn corners(xml: &mut Markup, element: &str, crs: Option<(&str, &str)>, bounds: [f64; 4]) {
    let numbers = bounds.map(|number| number.to_string());
    let corners = ["minx", "miny", "maxx", "maxy"].into_iter().zip(numbers.iter().map(|it| &**it));
    xml.empty(element, &crs.into_iter().chain(corners).collect::<Vec<_>>());
}
