//! Writes a capabilities document, for any layers at any addresses.

use tilery_engine::{Format, TileRange, TilesetMetadata};
use tilery_geo::{Bounds, Corner, TileGrid, TileMatrix};

use super::{OWS, STYLE, TIME, VERSION};
use crate::routes::ows::{InfoFormat, Markup, WMTS, XLINK, media_type};

pub(super) const SECTIONS: [&str; 5] =
    ["ServiceIdentification", "ServiceProvider", "OperationsMetadata", "Contents", "Themes"];
const SCHEMA: &str = "http://www.opengis.net/wmts/1.0 http://schemas.opengis.net/wmts/1.0/wmtsGetCapabilities_response.xsd";
/// Limits are optional, and nine tenths of a layer's entry. A document of more layers than this has them
/// only for archives, which lack the zooms beyond.
const MAX_LAYERS_WITH_LIMITS: usize = 100;

pub(in crate::routes) struct Capabilities {
    pub(in crate::routes) title: String,
    /// The URL of the document itself.
    pub(in crate::routes) address: String,
    /// The endpoint for key-value (KVP) requests, if there is one.
    pub(in crate::routes) kvp_address: Option<String>,
    pub(in crate::routes) offers: Vec<LayerEntry>,
    /// A tile matrix set is listed down to this zoom, or to its layers' deepest if that is deeper.
    pub(in crate::routes) min_depth: u8,
}

/// One layer of a document.
pub(in crate::routes) struct LayerEntry {
    pub(in crate::routes) tileset: TilesetMetadata,
    /// Tile matrix sets whose CRS has no code are left out, since WMTS cannot name that CRS.
    pub(in crate::routes) coverages: Vec<TileRange>,
    /// The advertised formats. `tile_template` is for the first.
    pub(in crate::routes) formats: Vec<Format>,
    /// The tile URL, with `{TileMatrixSet}`, `{TileMatrix}`, `{TileRow}` and `{TileCol}`.
    /// There is only one, because OWSLib picks among several at random.
    pub(in crate::routes) tile_template: String,
    /// The URL of JSON feature information, which also has `{J}` and `{I}`.
    pub(in crate::routes) info_template: Option<String>,
    pub(in crate::routes) legend: Option<String>,
}

impl Capabilities {
    pub(in crate::routes) fn into_text(self) -> String {
        self.write(&SECTIONS)
    }

    pub(super) fn write(mut self, sections: &[&str]) -> String {
        for offer in &mut self.offers {
            offer
                .coverages
                .retain(|range| range.grid.crs_urn().is_some() && !range.limits.is_empty());
        }
        self.offers.retain(|offer| !offer.coverages.is_empty());
        let root = [
            ("xmlns", WMTS),
            ("xmlns:ows", OWS),
            ("xmlns:xlink", XLINK),
            ("xmlns:xsi", "http://www.w3.org/2001/XMLSchema-instance"),
            ("xsi:schemaLocation", SCHEMA),
            ("version", VERSION),
        ];
        let mut xml = Markup::xml();
        xml.element_with("Capabilities", &root, |xml| {
            for section in SECTIONS.into_iter().filter(|name| sections.contains(name)) {
                self.section(xml, section);
            }
            xml.empty("ServiceMetadataURL", &[("xlink:href", &self.address)]);
        });
        xml.finish()
    }

    fn section(&self, xml: &mut Markup, name: &str) {
        match (name, &self.kvp_address) {
            ("ServiceIdentification", _) => xml.element("ows:ServiceIdentification", |xml| {
                title(xml, &self.title);
                xml.text("ows:ServiceType", "OGC WMTS");
                xml.text("ows:ServiceTypeVersion", VERSION);
            }),
            ("ServiceProvider", _) => xml.element("ows:ServiceProvider", |xml| {
                xml.text("ows:ProviderName", "Tilery");
                xml.empty("ows:ServiceContact", &[]);
            }),
            ("OperationsMetadata", Some(address)) => xml.element("ows:OperationsMetadata", |xml| {
                // Clients add their parameters straight after it.
                let address = format!("{address}{}", if address.contains('?') { '&' } else { '?' });
                for name in ["GetCapabilities", "GetTile", "GetFeatureInfo"] {
                    operation(xml, name, &address);
                }
            }),
            ("Contents", _) => xml.element("Contents", |xml| {
                let has_limits = self.offers.len() <= MAX_LAYERS_WITH_LIMITS;
                self.offers.iter().for_each(|offer| offer.write(xml, has_limits));
                self.grids().into_iter().for_each(|(grid, depth)| matrix_set(xml, grid, depth));
            }),
            _ => {}
        }
    }

    /// The tile matrix sets that some layer links to, each with its deepest zoom.
    fn grids(&self) -> Vec<(&TileGrid, u8)> {
        let mut grids: Vec<(&TileGrid, u8)> = Vec::new();
        for TileRange { grid, limits, .. } in self.offers.iter().flat_map(|offer| &offer.coverages)
        {
            let depth = limits.iter().map(|level| level.zoom).fold(self.min_depth, u8::max);
            match grids.iter_mut().find(|(known, _)| known.id() == grid.id()) {
                Some((_, known)) => *known = depth.max(*known),
                None => grids.push((grid, depth)),
            }
        }
        grids
    }
}

impl LayerEntry {
    fn write(&self, xml: &mut Markup, has_limits: bool) {
        let [west, south, east, north] = self.tileset.bounds;
        xml.element("Layer", |xml| {
            title(xml, &self.tileset.title);
            self.tileset.attribution.iter().for_each(|credit| xml.text("ows:Abstract", credit));
            xml.element("ows:WGS84BoundingBox", |xml| corners(xml, [west, south], [east, north]));
            xml.text("ows:Identifier", &self.tileset.id);
            self.projected_bounds(xml);
            xml.element_with("Style", &[("isDefault", "true")], |xml| {
                xml.text("ows:Title", STYLE);
                xml.text("ows:Identifier", STYLE);
                if let Some(legend) = &self.legend {
                    xml.empty("LegendURL", &[("format", "image/png"), ("xlink:href", legend)]);
                }
            });
            self.formats.iter().for_each(|&format| xml.text("Format", media_type(format)));
            for format in InfoFormat::ALL.into_iter().filter(|_| self.info_template.is_some()) {
                xml.text("InfoFormat", format.media_type());
            }
            if let Some(time) =
                self.tileset.time.as_ref().filter(|_| self.tile_template.contains(TIME))
            {
                xml.element("Dimension", |xml| {
                    xml.text("ows:Identifier", "Time");
                    xml.text("ows:UOM", "ISO8601");
                    xml.text("Default", &time.default);
                    time.values.iter().for_each(|value| xml.text("Value", value));
                });
            }
            let has_limits = has_limits || self.tileset.stored_format.is_some();
            self.coverages.iter().for_each(|coverage| link(xml, coverage, has_limits));
            resource(xml, "tile", media_type(self.formats[0]), &self.tile_template);
            if let Some(template) = &self.info_template {
                resource(xml, "FeatureInfo", InfoFormat::Json.media_type(), template);
            }
        });
    }

    /// Writes the bounds in each projected CRS: clients that project the WGS 84 bounds go wrong near a pole.
    fn projected_bounds(&self, xml: &mut Markup) {
        let mut written = Vec::new();
        for TileRange { grid, bounds, .. } in &self.coverages {
            let crs = grid.crs_urn().unwrap_or_default();
            if grid.crs().is_geographic() || written.contains(&crs) {
                continue;
            }
            let Bounds { west, south, east, north } = *bounds;
            xml.element_with("ows:BoundingBox", &[("crs", &crs)], |xml| {
                corners(xml, grid.in_axis_order((west, south)), grid.in_axis_order((east, north)));
            });
            written.push(crs);
        }
    }
}

/// Converts between a tile matrix set's rows and WMTS rows, which always count from the top.
pub(super) fn flipped_row(grid: &TileGrid, zoom: u8, row: u32) -> u32 {
    match grid.matrix_size(zoom) {
        Some((_, rows)) if grid.rows_rise(zoom) => rows - 1 - row,
        _ => row,
    }
}

/// Writes a title without quotation marks, on which some desktop clients fail.
fn title(xml: &mut Markup, text: &str) {
    xml.text("ows:Title", text.replace('"', "'"));
}

fn corners(xml: &mut Markup, lower: [f64; 2], upper: [f64; 2]) {
    xml.text("ows:LowerCorner", format_args!("{} {}", lower[0], lower[1]));
    xml.text("ows:UpperCorner", format_args!("{} {}", upper[0], upper[1]));
}

fn resource(xml: &mut Markup, kind: &str, format: &str, template: &str) {
    xml.empty("ResourceURL", &[("format", format), ("resourceType", kind), ("template", template)]);
}

fn operation(xml: &mut Markup, name: &str, address: &str) {
    let get = |xml: &mut Markup| {
        xml.element_with("ows:Get", &[("xlink:href", address)], |xml| {
            xml.element_with("ows:Constraint", &[("name", "GetEncoding")], |xml| {
                xml.element("ows:AllowedValues", |xml| xml.text("ows:Value", "KVP"));
            });
        });
    };
    xml.element_with("ows:Operation", &[("name", name)], |xml| {
        xml.element("ows:DCP", |xml| xml.element("ows:HTTP", get));
    });
}

fn link(xml: &mut Markup, TileRange { grid, limits, .. }: &TileRange, has_limits: bool) {
    let each_zoom = |xml: &mut Markup| {
        for level in limits {
            let [first, last] = [level.rows.start(), level.rows.end()]
                .map(|&row| flipped_row(grid, level.zoom, row));
            xml.element("TileMatrixLimits", |xml| {
                xml.text("TileMatrix", level.zoom);
                xml.text("MinTileRow", first.min(last));
                xml.text("MaxTileRow", first.max(last));
                xml.text("MinTileCol", level.columns.start());
                xml.text("MaxTileCol", level.columns.end());
            });
        }
    };
    xml.element("TileMatrixSetLink", |xml| {
        xml.text("TileMatrixSet", grid.id());
        if has_limits {
            xml.element("TileMatrixSetLimits", each_zoom);
        }
    });
}

fn matrix_set(xml: &mut Markup, grid: &TileGrid, depth: u8) {
    xml.element("TileMatrixSet", |xml| {
        title(xml, grid.title());
        xml.text("ows:Identifier", grid.id());
        xml.text("ows:SupportedCRS", grid.crs_urn().unwrap_or_default());
        // The geographic sets lack their well-known scale set's first scale, which WMTS 1.0 demands.
        if grid.id() == "WebMercatorQuad" {
            xml.text("WellKnownScaleSet", "urn:ogc:def:wkss:OGC:1.0:GoogleMapsCompatible");
        }
        for (zoom, definition) in (0..=depth).zip(grid.to_ogc_json().tile_matrices) {
            matrix(xml, &definition, top_left(grid, zoom, &definition));
        }
    });
}

fn top_left(grid: &TileGrid, zoom: u8, matrix: &TileMatrix) -> [f64; 2] {
    match (matrix.corner_of_origin, grid.bounds_at(zoom)) {
        (Corner::BottomLeft, Some(bounds)) => grid.in_axis_order((bounds.west, bounds.north)),
        _ => matrix.point_of_origin,
    }
}

fn matrix(xml: &mut Markup, matrix: &TileMatrix, [first, second]: [f64; 2]) {
    xml.element("TileMatrix", |xml| {
        xml.text("ows:Identifier", &matrix.id);
        xml.text("ScaleDenominator", matrix.scale_denominator);
        xml.text("TopLeftCorner", format_args!("{first} {second}"));
        xml.text("TileWidth", matrix.tile_width);
        xml.text("TileHeight", matrix.tile_height);
        xml.text("MatrixWidth", matrix.matrix_width);
        xml.text("MatrixHeight", matrix.matrix_height);
    });
}
