//! The sidecar files that GDAL and ESRI tools leave beside a raster.

use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;

use roxmltree::Node;
use tilery_config::Limits;
use tilery_geo::Affine;

use super::auxiliary_georeference::Overrides;
use super::mapinfo::RasterTable;
use super::sidecar_names::ByKind;
use crate::bands::{classes, finite};
use crate::format::Arrays;
use crate::tiff::read_arrays;
use crate::{Bands, DecodeError, Nodata, Source};

const MAX_SIDECAR_BYTES: u64 = 64 << 20;

/// A raster's sidecar files, where they exist.
#[derive(Debug, Default)]
pub(crate) struct Sidecars {
    overviews: Option<Arc<Source>>,
    mask: Option<Arc<Source>>,
    world: Option<Arc<Source>>,
    projection: Option<Arc<Source>>,
    auxiliary: Option<Arc<Source>>,
    attribute_table: Option<Arc<Source>>,
    mapinfo: Option<Arc<Source>>,
}

impl Sidecars {
    pub(super) fn beside(
        raster: &Source,
        paths: ByKind<Option<PathBuf>>,
    ) -> Result<Self, DecodeError> {
        let mut sources = ByKind::default();
        for (source, path) in sources.iter_mut().zip(paths) {
            *source = path.map(|path| raster.beside(&path)).transpose()?;
        }
        Ok(Self::new(sources))
    }

    pub(super) fn new(sources: ByKind<Option<Arc<Source>>>) -> Self {
        let [overviews, mask, world, projection, auxiliary, attribute_table, mapinfo] = sources;
        Self { overviews, mask, world, projection, auxiliary, attribute_table, mapinfo }
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Arc<Source>> {
        [
            &self.overviews,
            &self.mask,
            &self.world,
            &self.projection,
            &self.auxiliary,
            &self.attribute_table,
            &self.mapinfo,
        ]
        .into_iter()
        .flatten()
    }

    /// Adds the arrays of `.ovr` and `.msk`, which are TIFFs beside a raster of any format.
    pub(super) fn add_arrays(
        &self,
        arrays: &mut Arrays,
        limits: &Limits,
    ) -> Result<(), DecodeError> {
        if let Some(file) = &self.overviews {
            match read_arrays(file, limits) {
                Ok(Arrays { images, masks }) => {
                    arrays.images.extend(images);
                    arrays.masks.extend(masks);
                }
                // A server that fails now may not at the next attempt.
                Err(error @ (DecodeError::Remote(_) | DecodeError::RemoteChanged(_))) => {
                    return Err(error);
                }
                // Overviews can be built again, but without its mask the image would be wrong.
                Err(error) => {
                    tracing::warn!(file = %file.path().display(), "these overviews are ignored: {error}");
                }
            }
        }
        if let Some(file) = &self.mask {
            let Arrays { images, masks } =
                read_arrays(file, limits).map_err(|error| match error {
                    DecodeError::Remote(_) | DecodeError::RemoteChanged(_) => error,
                    _ => DecodeError::Damaged(format!(
                        "the .msk file beside it is unusable ({error})"
                    )),
                })?;
            arrays.masks.extend(images.into_iter().chain(masks));
        }
        Ok(())
    }

    /// The text of the `.prj` file.
    pub(super) fn projection(&self) -> Result<Option<String>, DecodeError> {
        self.projection.as_deref().map(text).transpose()
    }

    /// MapInfo's registration of the raster, from the `.tab` file.
    pub(super) fn raster_table(&self) -> Result<Option<RasterTable>, DecodeError> {
        self.mapinfo.as_deref().map_or(Ok(None), |file| RasterTable::parse(&text(file)?))
    }

    /// Whether the world file is ArcGIS's `.tfwx`, which only approximates its control points.
    pub(super) fn is_world_approximate(&self) -> bool {
        let extension = self.world.as_ref().and_then(|world| world.path().extension());
        extension.is_some_and(|extension| extension.eq_ignore_ascii_case("tfwx"))
    }

    /// The world file's transform, moved from the first pixel's centre to its corner.
    pub(super) fn world_transform(&self) -> Result<Option<Affine>, DecodeError> {
        let Some(world) = &self.world else { return Ok(None) };
        let numbers: Vec<_> =
            text(world)?.split_whitespace().map(|word| finite(&word.replace(',', "."))).collect();
        let [Some(a), Some(d), Some(b), Some(e), Some(x), Some(y), ..] = numbers[..] else {
            return Err(DecodeError::Damaged("its world file does not hold six numbers".into()));
        };
        Ok(Some(Affine { a, b, c: x - f64::midpoint(a, b), d, e, f: y - f64::midpoint(d, e) }))
    }

    /// Gives the first band the classes of `.vat.dbf`, unless it has some.
    pub(super) fn apply_attribute_table(&self, bands: &mut Bands) -> Result<(), DecodeError> {
        // A table of that size lists segments, not classes.
        let table = self.attribute_table.as_ref().filter(|table| table.size() <= MAX_SIDECAR_BYTES);
        if let Some(table) = table.filter(|_| !bands.classes.contains_key(&0)) {
            let mut file = vec![0; table.size() as usize];
            table.read_at(0, &mut file)?;
            bands.classes.extend(classes::from_dbf(&file).map(|parsed| (0, parsed)));
        }
        Ok(())
    }

    /// Applies `.aux.xml` to the bands, and returns what it says about placement.
    pub(super) fn apply_auxiliary(&self, bands: &mut Bands) -> Result<Overrides, DecodeError> {
        let Some(auxiliary) = &self.auxiliary else { return Ok(Overrides::default()) };
        let xml = text(auxiliary)?;
        let Some(document) = crate::xml::parse(&xml) else {
            tracing::warn!(file = %auxiliary.path().display(), "this is not XML, and is ignored");
            return Ok(Overrides::default());
        };
        let root = document.root_element();
        let (mut roles, mut nodata) = (Vec::new(), Vec::<Nodata>::new());
        for node in root.children().filter(|node| node.has_tag_name("PAMRasterBand")) {
            let number = node.attribute("band").and_then(|number| number.parse::<usize>().ok());
            if let Some(band) = number
                .filter(|number| (1..=bands.names.len()).contains(number))
                .map(|number| number - 1)
            {
                roles.extend(child_text(node, "ColorInterp").map(|role| (band, role)));
                nodata.extend(
                    child_text(node, "NoDataValue").and_then(|text| text.parse::<Nodata>().ok()),
                );
                apply_band(node, band, bands);
            }
        }
        if nodata.iter().any(|value| value.to_string() != nodata[0].to_string()) {
            return Err(DecodeError::Unsupported(
                "its .aux.xml gives bands differing nodata values; all must have the same".into(),
            ));
        }
        bands.nodata = nodata.first().copied().or(bands.nodata);
        let lists = root.children().filter(|node| node.has_tag_name("Metadata"));
        let mut items = lists.flat_map(|list| list.children());
        if let Some(item) = items.find(|item| item.attribute("key") == Some("NODATA_VALUES")) {
            bands.read_nodata_values(item.text().unwrap_or_default());
        }
        bands.interpret(&roles);
        Overrides::read(root)
    }
}

pub(crate) fn apply_band(node: Node<'_, '_>, band: usize, bands: &mut Bands) {
    let (scale, offset) = &mut bands.scaling[band];
    *scale = child_text(node, "Scale").and_then(finite).unwrap_or(*scale);
    *offset = child_text(node, "Offset").and_then(finite).unwrap_or(*offset);
    if let Some(name) = child_text(node, "Description") {
        name.clone_into(&mut bands.names[band]);
    }
    if let Some(unit) = child_text(node, "UnitType") {
        unit.trim().clone_into(&mut bands.units[band]);
    }
    bands.classes.extend(classes::from_xml(node).map(|parsed| (band as u32, parsed)));
    let wavelength =
        node.descendants().find(|item| item.attribute("key") == Some("CENTRAL_WAVELENGTH_UM"));
    bands.wavelengths.extend(wavelength.and_then(|item| Some((band, finite(item.text()?)?))));
    let lists = node.children().filter(|child| child.has_tag_name("Metadata"));
    let items = lists.filter(|list| !list.has_attribute("domain")).flat_map(|list| list.children());
    let item = |item: Node<'_, '_>| Some((item.attribute("key")?.into(), item.text()?.into()));
    bands.metadata[band].extend(items.filter_map(item));
    if band > 0 {
        return;
    }
    if let Some(table) = node.children().find(|child| child.has_tag_name("ColorTable")) {
        let level = |entry: Node<'_, '_>, name: &str| {
            entry.attribute(name).and_then(|level| level.parse().ok()).unwrap_or(255)
        };
        let entries = table.children().filter(Node::is_element).take(1 << 16);
        bands.palette = Some(
            entries.map(|entry| ["c1", "c2", "c3", "c4"].map(|name| level(entry, name))).collect(),
        );
    }
}

pub(crate) fn child_text<'a>(node: Node<'a, '_>, name: &str) -> Option<&'a str> {
    node.children()
        .find(|child| child.has_tag_name(name))?
        .text()
        .filter(|text| !text.trim().is_empty())
}

fn text(source: &Source) -> Result<String, DecodeError> {
    if source.size() > MAX_SIDECAR_BYTES {
        return Err(DecodeError::Unsupported(format!(
            "a text file of over {} MiB beside it",
            MAX_SIDECAR_BYTES >> 20
        )));
    }
    let mut bytes = Vec::new();
    source.open()?.read_to_end(&mut bytes)?;
    Ok(tilery_config::decode_text(&bytes, None).content.into_owned())
}
