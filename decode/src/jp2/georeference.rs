//! Reads a JPEG 2000 file's geotransform and CRS: from `GeoJP2` or else from GMLJP2, as GDAL does.

use std::sync::Arc;

use roxmltree::Node;
use tilery_config::Limits;
use tilery_geo::{Affine, Crs, GeoError};

use super::boxes::Boxes;
use crate::bands::finite;
use crate::format::Georeference;
use crate::{DecodeError, RemoteBytes, Source, tiff};

pub(super) fn read_georeference(boxes: Boxes, limits: &Limits) -> Georeference {
    let missing = "it has no GeoJP2 or GMLJP2 box with a geotransform, and no world file (.j2w)";
    let mut best = plain(Err(DecodeError::NotGeoreferenced(missing.into())), Ok(None));
    let geotiffs = boxes.geotiffs.into_iter().filter_map(|bytes| read_geotiff(bytes, limits));
    // Of two that are equally complete, the first counts.
    let rank = |found: &Georeference| {
        (
            found.transform.is_ok() || found.control_points.len() > 1,
            matches!(found.crs, Ok(Some(_))),
            found.crs.is_err(),
        )
    };
    for found in geotiffs.chain(boxes.gml.as_deref().and_then(read_gml)) {
        if rank(&found) > rank(&best) {
            best = found;
        }
    }
    best
}

fn plain(
    transform: Result<Affine, DecodeError>,
    crs: Result<Option<Crs>, GeoError>,
) -> Georeference {
    Georeference {
        transform,
        control_points: Vec::new(),
        dots_per_inch: None,
        has_rpcs: false,
        crs,
        vertical_unit: None,
    }
}

/// The content of a box, as a file.
#[derive(Debug)]
struct Embedded(Vec<u8>);

impl RemoteBytes for Embedded {
    fn read(&self, offset: u64, into: &mut [u8]) -> Result<usize, DecodeError> {
        into.copy_from_slice(&self.0[offset as usize..][..into.len()]);
        Ok(into.len())
    }

    fn has_changed(&self) -> bool {
        false
    }
}

fn read_geotiff(bytes: Vec<u8>, limits: &Limits) -> Option<Georeference> {
    let source = Source::from_remote("GeoJP2", bytes.len() as u64, Arc::new(Embedded(bytes)));
    let mut found = tiff::read_only_georeference(&source, limits).ok()?;
    // Some writers store pixel coordinates when they have nothing else.
    if let Ok(Affine { a: 1.0, b: 0.0, c: 0.0, d: 0.0, e: 1.0 | -1.0, f: 0.0 }) = found.transform {
        let cause = "its GeoJP2 box has only pixel coordinates";
        found.transform = Err(DecodeError::NotGeoreferenced(cause.into()));
        found.control_points.clear();
    }
    Some(found)
}

/// Reads the first `RectifiedGrid`, which is much the same in GMLJP2 1 and 2.
fn read_gml(bytes: &[u8]) -> Option<Georeference> {
    let text = tilery_config::decode_text(bytes, None).content;
    let document = crate::xml::parse(text.trim_end_matches('\0').trim())?;
    let grid = named(document.root(), "RectifiedGrid").next()?;
    let point = named(named(grid, "origin").next()?, "Point").next()?;
    let mut origin = pair(point.children().find(Node::is_element)?)?;
    let mut offsets = named(grid, "offsetVector");
    let (mut across, mut down) = (pair(offsets.next()?)?, pair(offsets.next()?)?);
    let envelope = named(document.root(), "Envelope").next();
    let mut holders = [Some(point), Some(grid), envelope].into_iter().flatten();
    let name = holders.find_map(|node| node.attribute("srsName"));
    let crs = name.map(Crs::parse).transpose();
    if let (Some(name), Ok(Some(crs))) = (name, &crs)
        && has_official_axis_order(name, grid)
        && crs.is_northing_first()
    {
        [&mut origin, &mut across, &mut down].into_iter().for_each(|pair| pair.reverse());
        // GDAL notes in a comment when it has written the two vectors in the other order.
        if text.contains("GDAL_JP2K_ALT_OFFSETVECTOR_ORDER=TRUE") {
            std::mem::swap(&mut across, &mut down);
        }
    }
    // The origin is the centre of the first pixel.
    let [c, f] = [0, 1].map(|axis| origin[axis] - across[axis] / 2.0 - down[axis] / 2.0);
    let transform = Affine { a: across[0], b: down[0], c, d: across[1], e: down[1], f };
    Some(plain(Ok(transform), crs))
}

/// Whether coordinates are in EPSG's axis order. A plain `EPSG:4326` means easting first, and so do
/// axes that are named so, as in Pléiades products.
fn has_official_axis_order(crs_name: &str, grid: Node<'_, '_>) -> bool {
    let name = crs_name.trim().to_ascii_lowercase();
    let is_official =
        name.contains("epsg") && (name.contains(":def:") || name.contains("/def/crs/"));
    let mut axes =
        named(grid, "axisName").map(|axis| axis.text().unwrap_or_default().to_lowercase());
    let mut next_is = |names: [&str; 2]| {
        axes.next().is_some_and(|axis| names.iter().any(|name| axis.trim().starts_with(name)))
    };
    is_official && !(next_is(["east", "long"]) && next_is(["north", "lat"]))
}

/// The elements under `node` that have a name, in any namespace.
fn named<'a, 'b>(node: Node<'a, 'b>, name: &'static str) -> impl Iterator<Item = Node<'a, 'b>> {
    node.descendants().filter(move |node| node.tag_name().name() == name)
}

/// The first two numbers of an element's text.
fn pair(node: Node<'_, '_>) -> Option<[f64; 2]> {
    let words = node.text()?.split(|letter: char| letter == ',' || letter.is_whitespace());
    let mut numbers = words.filter(|word| !word.is_empty()).map(finite);
    Some([numbers.next()??, numbers.next()??])
}
