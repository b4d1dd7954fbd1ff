//! Writes a capabilities document in either version.

use std::collections::BTreeSet;
use std::sync::Arc;

use tilery_engine::{CatalogView, Engine, Layer};

use super::exception::formats;
use super::layer_entry::{LayerEntry, geographic_bounds};
use super::params::{FORMATS, Version};
use crate::http::address::Base;
use crate::routes::forwarded_query::ForwardedQuery;
use crate::routes::ows::{InfoFormat, Markup, XLINK};

const OLDER_ROOT: &str = "WMT_MS_Capabilities";
const DTD: &str = "http://schemas.opengis.net/wms/1.1.1/WMS_MS_Capabilities.dtd";
const SCHEMA: &str =
    "http://www.opengis.net/wms http://schemas.opengis.net/wms/1.3.0/capabilities_1_3_0.xsd";
/// The CRSs that come first, since clients tend to take the first for their default.
const USUAL_CRSS: [&str; 3] = ["EPSG:3857", "EPSG:4326", "CRS:84"];
/// ETRS89 and NAD83, in degrees.
const CONTINENTAL_CODES: [u32; 2] = [4258, 4269];

/// All that a document depends on, besides its layers.
pub(super) struct Capabilities {
    pub(super) engine: Arc<Engine>,
    pub(super) catalog: CatalogView,
    pub(super) base: Base,
    pub(super) version: Version,
    pub(super) title: String,
    /// The path of the service.
    pub(super) path: String,
    /// The parameters that every address in the document carries.
    pub(super) style: ForwardedQuery,
}

impl Capabilities {
    /// The document, of those layers that have maps. Blocks.
    pub(super) fn write(&self, layers: &[Arc<Layer>]) -> String {
        let entries: Vec<_> =
            layers.iter().filter_map(|layer| LayerEntry::new(self, layer)).collect();
        let content = |xml: &mut Markup| {
            xml.element("Service", |xml| self.service(xml));
            xml.element("Capability", |xml| {
                xml.element("Request", |xml| self.operations(xml));
                xml.element("Exception", |xml| {
                    formats(self.version).iter().for_each(|format| xml.text("Format", format));
                });
                xml.element("Layer", |xml| {
                    xml.text("Title", &self.title);
                    self.crss(&entries).iter().for_each(|it| xml.text(self.version.crs_key(), it));
                    geographic_bounds(xml, self.version, [-180.0, -90.0, 180.0, 90.0]);
                    entries.iter().for_each(|entry| entry.write(xml));
                });
            });
        };
        let version = ("version", self.version.name());
        let mut xml = self.version.pick(Markup::xml_with_dtd(OLDER_ROOT, DTD), Markup::xml());
        if self.version == Version::V111 {
            xml.element_with(OLDER_ROOT, &[version], content);
        } else {
            let root = [
                version,
                ("xmlns", "http://www.opengis.net/wms"),
                ("xmlns:xlink", XLINK),
                ("xmlns:xsi", "http://www.w3.org/2001/XMLSchema-instance"),
                ("xsi:schemaLocation", SCHEMA),
            ];
            xml.element_with("WMS_Capabilities", &root, content);
        }
        xml.finish()
    }

    /// Writes a link to a path. The DTD of 1.1.1 allows the namespace to be declared only here.
    pub(super) fn online_resource(&self, xml: &mut Markup, path: &str) {
        let href = self.base.to(path);
        let attributes = [("xmlns:xlink", XLINK), ("xlink:type", "simple"), ("xlink:href", &href)];
        xml.empty("OnlineResource", &attributes[self.version.pick(0, 1)..]);
    }

    fn service(&self, xml: &mut Markup) {
        xml.text("Name", self.version.pick("OGC:WMS", "WMS"));
        xml.text("Title", &self.title);
        self.online_resource(xml, &self.style.after(&self.path));
        if self.version == Version::V130 {
            let limits = self.engine.limits();
            xml.text("LayerLimit", limits.max_stack_layers);
            xml.text("MaxWidth", limits.max_image_side);
            xml.text("MaxHeight", limits.max_image_side);
        }
    }

    fn operations(&self, xml: &mut Markup) {
        // Clients add their parameters straight after the address.
        let mut address = self.style.after(&self.path);
        address.push(if address.contains('?') { '&' } else { '?' });
        let mut operation = |name: &str, formats: &[&str]| {
            xml.element(name, |xml| {
                formats.iter().for_each(|format| xml.text("Format", format));
                xml.element("DCPType", |xml| {
                    xml.element("HTTP", |xml| {
                        xml.element("Get", |xml| self.online_resource(xml, &address));
                    });
                });
            });
        };
        operation("GetCapabilities", &[self.version.capabilities_type()]);
        operation("GetMap", &FORMATS.map(|(_, names)| names[0]));
        operation("GetFeatureInfo", &InfoFormat::ALL.map(InfoFormat::media_type));
        // In 1.3.0 it belongs to the SLD profile, and clients follow each style's `LegendURL`.
        if self.version == Version::V111 {
            operation("GetLegendGraphic", &["image/png", "application/json"]);
        }
    }

    /// The CRSs that every layer inherits. Any other is served too, but clients ask only for these.
    fn crss(&self, entries: &[LayerEntry<'_>]) -> Vec<String> {
        let grids = self.engine.tile_matrix_sets().iter().map(tilery_geo::TileGrid::crs);
        let own = entries.iter().filter_map(|entry| entry.tileset.crs.as_ref());
        let mut codes: BTreeSet<_> =
            grids.chain(own).filter_map(tilery_geo::Crs::authority_code).collect();
        let utm = (32601..=32660).chain(32701..=32760);
        codes.extend(utm.chain(CONTINENTAL_CODES).map(|code| ("EPSG", code)));
        let others = codes.into_iter().map(|(authority, code)| format!("{authority}:{code}"));
        let others = others.filter(|name| !USUAL_CRSS.contains(&&**name));
        USUAL_CRSS.map(str::to_owned).into_iter().chain(others).collect()
    }
}
