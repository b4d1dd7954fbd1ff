//! KML: the placemarks of all folders or of one, with the fields of GDAL's LIBKML driver.

mod fields;
mod geometry;

use foldhash::{HashMap, HashSet};

use self::fields::Fields;
use self::geometry::Geometry;
use super::builder::{FileCrs, TableBuilder};
use super::choose_table;
use super::meter::Depth;
use super::xml::{ENTITIES_NOTE, Element, Xml};
use crate::error::{Result, counted, listed};
use crate::{GeometryType, VectorError};

/// The elements that a document may start with. Fragments without `kml` are common.
pub(super) const ROOTS: [&str; 4] = ["kml", "Document", "Folder", "Placemark"];

/// Reads a document and those that it links to inside its KMZ, whose addresses are `followed`.
pub(super) fn read(
    documents: &[&str],
    followed: &HashSet<String>,
    folder: Option<&str>,
    builder: &mut TableBuilder,
) -> Result<FileCrs> {
    let mut fields = Fields::new(&mut builder.attributes)?;
    let mut selection = Selection::All;
    if folder.is_some() {
        // A folder's name may come after its placemarks, so a first pass finds the names.
        let outline = Reader::walk(documents, Selection::None, &mut fields, builder)?;
        let names = outline.folder_names();
        if !names.is_empty() {
            let name = &names[choose_table(&names, folder)?];
            let is_chosen = outline.folders.iter().map(|folder| folder.name == *name);
            selection = Selection::Folders(is_chosen.collect());
        }
    }
    let mut outline = Reader::walk(documents, selection, &mut fields, builder)?;
    outline.links.retain(|address| !followed.contains(address));
    if builder.row() == 0 {
        return Err(outline.without_placemarks());
    }
    let has_folders = folder.is_none() && outline.folder_names().len() > 1;
    let folders = outline.row_folders.iter().map(|&folder| &*outline.folders[folder].name);
    fields.finish(has_folders.then_some(folders), builder)?;
    outline.note(builder);
    Ok(FileCrs::Implied)
}

/// The addresses of a document's network links, as far as it can be read.
pub(super) fn links(text: &str, root_depth: Depth) -> Vec<String> {
    fn find(xml: &mut Xml<'_>, element: &Element<'_>, found: &mut Vec<String>) -> Result<()> {
        match element.name() {
            "kml" | "Document" | "Folder" => xml.children(|xml, child| find(xml, child, found)),
            "NetworkLink" => address(xml).map(|address| found.push(address)),
            _ => Ok(()),
        }
    }
    let mut found = Vec::new();
    if text.contains("NetworkLink") {
        let _ = Xml::new(text, root_depth).document(|xml, root| find(xml, root, &mut found));
    }
    found
}

/// Reads a `NetworkLink`. KML 2.0 has `Url` in place of `Link`.
fn address(xml: &mut Xml<'_>) -> Result<String> {
    let mut address = String::new();
    xml.children(|xml, child| match child.name() {
        "Link" | "Url" => xml.children(|xml, child| {
            if child.name() == "href" {
                address = xml.text()?.trim().into();
            }
            Ok(())
        }),
        _ => Ok(()),
    })?;
    Ok(address)
}

/// The placemarks to read.
enum Selection {
    All,
    None,
    /// The placemarks that lie directly in the marked folders.
    Folders(Vec<bool>),
}

/// A `Folder`, a `Document`, or what is outside both.
struct Folder {
    name: String,
    has_placemarks: bool,
}

/// What the documents hold besides their placemarks' geometry and fields.
#[derive(Default)]
struct Outline {
    folders: Vec<Folder>,
    /// The index of each feature's folder.
    row_folders: Vec<usize>,
    links: Vec<String>,
    /// The number of each kind of overlay.
    overlays: HashMap<&'static str, usize>,
    has_entities: bool,
}

const OVERLAYS: [(&str, &str); 3] = [
    ("GroundOverlay", "ground overlay"),
    ("PhotoOverlay", "photo overlay"),
    ("ScreenOverlay", "screen overlay"),
];

impl Outline {
    /// The distinct names of the folders that have placemarks.
    fn folder_names(&self) -> Vec<String> {
        let mut seen = HashSet::default();
        let filled = self.folders.iter().filter(|folder| folder.has_placemarks);
        filled.map(|folder| &folder.name).filter(|&name| seen.insert(name)).cloned().collect()
    }

    fn counted_overlays(&self) -> Option<String> {
        let count = |(_, noun): &(_, &str)| Some(counted(*self.overlays.get(noun)?, noun));
        let counts: Vec<_> = OVERLAYS.iter().filter_map(count).collect();
        (!counts.is_empty()).then(|| counts.join(" and "))
    }

    /// The links without their queries, which may hold keys.
    fn listed_links(&self) -> String {
        listed(self.links.iter().map(|address| address.split('?').next().unwrap_or(address)))
    }

    fn without_placemarks(&self) -> VectorError {
        VectorError::NoFeatures(if let Some(overlays) = self.counted_overlays() {
            format!(
                "the KML has no placemarks, only {overlays}; such images are not read, so convert \
                 a ground overlay to a GeoTIFF, for example with gdal_translate"
            )
        } else if self.links.is_empty() {
            "the KML has no placemarks".into()
        } else {
            format!(
                "the KML has no placemarks, only network links, which are never followed: {}; \
                 use the file that they name",
                self.listed_links()
            )
        })
    }

    fn note(&self, builder: &mut TableBuilder) {
        if !self.links.is_empty() {
            let links = counted(self.links.len(), "network link");
            builder.notes.add(format!("did not follow {links}: {}", self.listed_links()));
        }
        if let Some(overlays) = self.counted_overlays() {
            builder.notes.add(format!("left out {overlays}, since images are not features"));
        }
        if self.has_entities {
            builder.notes.add(ENTITIES_NOTE);
        }
    }
}

struct Reader<'a> {
    builder: &'a mut TableBuilder,
    fields: &'a mut Fields,
    selection: Selection,
    outline: Outline,
}

impl<'a> Reader<'a> {
    fn walk(
        documents: &[&str],
        selection: Selection,
        fields: &'a mut Fields,
        builder: &'a mut TableBuilder,
    ) -> Result<Outline> {
        let mut reader = Self { builder, fields, selection, outline: Outline::default() };
        let outside = reader.add_folder()?;
        for text in documents {
            let mut xml = Xml::new(text, reader.builder.meter.root_depth());
            xml.document(|xml, root| reader.element(xml, root, outside))?;
            reader.outline.has_entities |= xml.has_entities;
        }
        Ok(reader.outline)
    }

    fn add_folder(&mut self) -> Result<usize> {
        let folders = &mut self.outline.folders;
        self.builder.meter.spend(2 * size_of::<Folder>())?;
        folders.push(Folder { name: format!("Layer{}", folders.len()), has_placemarks: false });
        Ok(folders.len() - 1)
    }

    fn element(&mut self, xml: &mut Xml<'_>, element: &Element<'_>, folder: usize) -> Result<()> {
        match element.name() {
            "kml" => xml.children(|xml, child| self.element(xml, child, folder))?,
            "Document" | "Folder" => {
                let inner = self.add_folder()?;
                xml.children(|xml, child| self.element(xml, child, inner))?;
            }
            "name" => {
                let name = xml.text()?;
                if !name.trim().is_empty() {
                    self.outline.folders[folder].name = name.trim().into();
                }
            }
            "Schema" => self.fields.schema(xml, element, &self.builder.meter)?,
            "NetworkLink" => {
                self.builder.meter.spend(size_of::<String>())?;
                self.outline.links.push(address(xml)?);
            }
            "Placemark" => {
                self.outline.folders[folder].has_placemarks = true;
                let is_chosen = match &self.selection {
                    Selection::All => true,
                    Selection::None => false,
                    Selection::Folders(is_chosen) => is_chosen[folder],
                };
                if is_chosen {
                    self.placemark(xml, element)?;
                    self.builder.meter.spend(size_of::<usize>())?;
                    self.outline.row_folders.push(folder);
                }
            }
            other => {
                if let Some((_, noun)) = OVERLAYS.iter().find(|(name, _)| *name == other) {
                    *self.outline.overlays.entry(noun).or_default() += 1;
                }
            }
        }
        Ok(())
    }

    fn placemark(&mut self, xml: &mut Xml<'_>, placemark: &Element<'_>) -> Result<()> {
        let (builder, mut geometry, mut whole) = (&mut *self.builder, Geometry::default(), None);
        self.fields.begin(placemark, builder)?;
        xml.children(|xml, child| {
            match geometry.read(xml, child, builder)? {
                Some(part) if whole.is_none() => whole = Some(part),
                Some(_) => whole = Some(GeometryType::GeometryCollection),
                None => self.fields.read(xml, child, builder)?,
            }
            Ok(())
        })?;
        let whole = geometry.fault.map_or(Ok(whole.unwrap_or(GeometryType::Null)), Err);
        let number = builder.row() + 1;
        builder
            .geometries
            .end_or_reject(whole, || format!("{}, feature {number}", xml.line(placemark.offset)))
    }
}
