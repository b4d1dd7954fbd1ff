//! The georeferencing in `.aux.xml`: GDAL's own, and the `GeodataXform` that ArcGIS writes.

use roxmltree::Node;
use tilery_geo::{Affine, Bounds, ControlPoint};

use super::sidecar::child_text;
use crate::DecodeError;
use crate::bands::finite;

/// Points with a positive y are taken for pixels only if they spread over this share of the image.
/// A narrower spread is more likely inches of a scan that has lost its resolution tags.
const MIN_SPREAD_OF_PIXELS: f64 = 0.1;

/// The georeferencing in `.aux.xml`, which overrides the file's, as in GDAL.
#[derive(Debug, Default)]
pub(crate) struct Overrides {
    pub(super) crs: Option<String>,
    pub(super) transform: Option<Affine>,
    /// GDAL's `GCPList`.
    pub(super) control_points: Vec<ControlPoint>,
    /// ArcGIS's control points, whose positions in the image are in units that it does not state.
    pub(super) links: Vec<ControlPoint>,
    /// The CRS of `control_points` or `links`, if they name one.
    pub(super) crs_of_points: Option<String>,
    /// Whether there are rational polynomial coefficients.
    pub(super) has_rpcs: bool,
}

impl Overrides {
    pub(crate) fn read(root: Node<'_, '_>) -> Result<Self, DecodeError> {
        let terms = child_text(root, "GeoTransform").unwrap_or_default().split(',');
        let terms = <[f64; 6]>::try_from(terms.filter_map(finite).collect::<Vec<_>>());
        let xform = root.descendants().find(|node| node.has_tag_name("GeodataXform"));
        let transform = terms.ok().map(|[c, a, b, f, d, e]| Affine { a, b, c, d, e, f });
        let any_wkt = || root.descendants().find(|node| node.has_tag_name("WKT"))?.text();
        let mut overrides = Self {
            crs: child_text(root, "SRS").or_else(any_wkt).map(str::to_owned),
            transform: transform.or_else(|| coefficients(xform?)),
            has_rpcs: root.children().any(|node| node.attribute("domain") == Some("RPC")),
            ..Self::default()
        };
        if overrides.transform.is_some() {
            return Ok(overrides);
        }
        if let Some(list) = child(root, "GCPList") {
            overrides.control_points = control_points(list)?;
            let crs = list.attribute("Projection").filter(|text| !text.trim().is_empty());
            overrides.crs_of_points = crs.map(str::to_owned);
        }
        if let Some(xform) = xform.filter(|_| overrides.control_points.is_empty()) {
            overrides.links = links(xform)?;
            overrides.crs_of_points = child(xform, "SpatialReference").and_then(|reference| {
                let code = || child_text(reference, "LatestWKID").or(child_text(reference, "WKID"));
                child_text(reference, "WKT").or_else(code).map(str::to_owned)
            });
        }
        Ok(overrides)
    }

    /// ArcGIS's control points in pixels, or `None` if no reading puts them on the image.
    ///
    /// ArcGIS measures in the space in which it first showed the raster: that of its geotransform,
    /// or else inches up from the lower left corner, or else pixels whose y falls from 0 at the top.
    pub(super) fn links_in_pixels(
        &self,
        transform: Option<Affine>,
        dots_per_inch: Option<(f64, f64)>,
        (width, height): (u32, u32),
    ) -> Option<Vec<ControlPoint>> {
        let (width, height) = (f64::from(width), f64::from(height));
        let source = Bounds::around(self.links.iter().map(|link| link.pixel))?;
        let inches = dots_per_inch.map(|(x, y)| Affine { f: height, ..Affine::scaling(x, -y) });
        let pixels = if source.centre().1 < 0.0 {
            Some(Affine::scaling(1.0, -1.0))
        } else {
            let is_spread = source.north - source.south > MIN_SPREAD_OF_PIXELS * height;
            is_spread.then(|| Affine::scaling(1.0, 1.0))
        };
        let readings = [transform.and_then(|transform| transform.inverse()), inches, pixels];
        let is_on_image = |reading: &Affine| {
            let (column, row) = reading.apply(source.centre().0, source.centre().1);
            (0.0..=width).contains(&column) && (0.0..=height).contains(&row)
        };
        // Of several readings, the right one spreads the points over more of the image.
        let on_image = readings.into_iter().flatten().filter(is_on_image);
        let to_pixels = on_image.min_by(|a, b| b.pixel_area().total_cmp(&a.pixel_area()))?;
        let in_pixels = |&ControlPoint { pixel: (x, y), coordinates }: &ControlPoint| {
            ControlPoint { pixel: to_pixels.apply(x, y), coordinates }
        };
        Some(self.links.iter().map(in_pixels).collect())
    }
}

fn control_points(list: Node<'_, '_>) -> Result<Vec<ControlPoint>, DecodeError> {
    // X is the easting or longitude, unless it is mapped to a first axis that points north.
    let first_axis = list.attribute("Projection").and_then(|wkt| wkt.rsplit("AXIS[").nth(1));
    let is_swapped = list.attribute("dataAxisToSRSAxisMapping") == Some("1,2")
        && first_axis.is_some_and(|axis| axis.contains(",NORTH]"))
        && list.attribute("Projection").is_some_and(|wkt| wkt.starts_with("GEOGCS"));
    let point = |node: Node<'_, '_>| {
        let number = |name| finite(node.attribute(name).or_else(|| child_text(node, name))?);
        let (x, y) = (number("X")?, number("Y")?);
        let coordinates = if is_swapped { (y, x) } else { (x, y) };
        Some(ControlPoint { pixel: (number("Pixel")?, number("Line")?), coordinates })
    };
    let points = list.children().filter(|node| node.has_tag_name("GCP")).map(point);
    points.collect::<Option<_>>().ok_or_else(|| {
        DecodeError::Damaged("a GCP in its .aux.xml lacks a number for Pixel, Line, X or Y".into())
    })
}

fn links(xform: Node<'_, '_>) -> Result<Vec<ControlPoint>, DecodeError> {
    match ["SourceGCPs", "TargetGCPs"].map(|name| doubles(xform, name)) {
        [Some(source), Some(target)] if source.len() == target.len() && source.len() % 2 == 0 => {
            let pairs = source.as_chunks::<2>().0.iter().zip(target.as_chunks::<2>().0);
            let link = |(&source, &target): (&[f64; 2], &[f64; 2])| ControlPoint {
                pixel: source.into(),
                coordinates: target.into(),
            };
            Ok(pairs.map(link).collect())
        }
        _ => Err(DecodeError::Damaged(
            "SourceGCPs and TargetGCPs in its .aux.xml are not equally many pairs of numbers"
                .into(),
        )),
    }
}

/// The transform of a first-order `GeodataXform` that has coefficients instead of control points.
/// They take pixel centres, with y falling from 0 at the top.
fn coefficients(xform: Node<'_, '_>) -> Option<Affine> {
    let has_links = doubles(xform, "SourceGCPs").is_none_or(|source| !source.is_empty());
    let terms = |name| <[f64; 3]>::try_from(doubles(xform, name)?).ok().filter(|_| !has_links);
    let ([c, a, b], [f, d, e]) = (terms("CoeffX")?, terms("CoeffY")?);
    let from_corner = Affine { c: -0.5, f: 0.5, ..Affine::scaling(1.0, -1.0) };
    Some(from_corner.then(&Affine { a, b, c, d, e, f }))
}

/// The numbers of an `ArrayOfDouble`. An absent one is empty.
fn doubles(parent: Node<'_, '_>, name: &str) -> Option<Vec<f64>> {
    let items = child(parent, name).into_iter().flat_map(|list| list.children());
    // ArcGIS has written decimal commas in some locales.
    items.filter(Node::is_element).map(|item| finite(&item.text()?.replace(',', "."))).collect()
}

fn child<'a, 'x>(parent: Node<'a, 'x>, name: &str) -> Option<Node<'a, 'x>> {
    parent.children().find(|node| node.has_tag_name(name))
}
