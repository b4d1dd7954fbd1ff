//! Datum shift grids in PROJ's profile of GeoTIFF, where each page is a subgrid.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use tilery_config::Limits;
use tilery_geo::{GeoKeys, Lattice, ShiftKind, Subgrid};

use super::structure::Structure;
use super::{Role, Tags, bands, directory, tag};
use crate::shift_grids::{check_subgrid_count, lazy_subgrid};
use crate::{Bands, BlockImage, DecodeError, Sample, Source, with_sample_type};

/// The band that holds one of a node's values, and how to get arc seconds or metres from it.
#[derive(Clone, Copy)]
struct Component {
    band: u32,
    scale: f64,
    offset: f64,
    nodata: Option<f64>,
}

pub(crate) fn read_shift_grid(
    source: &Arc<Source>,
    limits: &Limits,
) -> Result<(ShiftKind, Vec<Subgrid>), DecodeError> {
    let mut structure = Structure::open(source)?;
    let (byte_order, mut next, mut seen) = (structure.byte_order, structure.first, HashSet::new());
    let (mut first_page, mut file_kind) = (None, None);
    let (mut subgrids, mut names) = (Vec::<Subgrid>::new(), Vec::new());
    while next != 0 {
        if !seen.insert(next) {
            return Err(DecodeError::Damaged("its directories form a loop".into()));
        }
        check_subgrid_count(seen.len())?;
        let page = structure.directory(next)?;
        next = page.next;
        let mut tags = Tags::new(&mut structure, &page);
        let items = page_items(&tags.text(tag::GDAL_METADATA)?);
        // Later pages need not repeat what the first says of the whole file.
        let defaults = first_page.get_or_insert_with(|| items.clone());
        let item = |name| items.get(name).or(defaults.get(name)).map(String::as_str);
        let kind = match item("TYPE") {
            None | Some("HORIZONTAL_OFFSET" | "GEOGRAPHIC_3D_OFFSET") => ShiftKind::Offsets,
            Some("GEOCENTRIC_TRANSLATION") => ShiftKind::Translations,
            Some(_) => continue,
        };
        let role = Role::from_flags(tags.integer(tag::SUBFILE_TYPE)?.unwrap_or(0));
        if role != Role::Full || *file_kind.get_or_insert(kind) != kind {
            continue;
        }
        let image = Arc::new(directory::read_image(&mut tags, source, byte_order, limits)?);
        let components = components(&bands::read_bands(&mut tags, &image)?, kind)?;
        let (lattice, is_north_up) = lattice(&mut tags, &image)?;
        let read = move || read_nodes(&image, &components, is_north_up);
        let mut subgrid = lazy_subgrid(source, lattice, read)?;
        subgrid.is_biquadratic = item("interpolation_method") == Some("biquadratic");
        let named = items.get("parent_grid_name").and_then(|parent| {
            names.iter().rposition(|name: &Option<String>| name.as_ref() == Some(parent))
        });
        subgrid.parent = match named {
            Some(parent) if subgrids[parent].lattice.encloses(&lattice) => Some(parent),
            // A subgrid with a name and no parent stands by itself.
            None if items.contains_key("grid_name") && !items.contains_key("parent_grid_name") => {
                None
            }
            _ => finest_around(&subgrids, &lattice),
        };
        subgrids.push(subgrid);
        names.push(items.get("grid_name").cloned());
    }
    let unsupported = || DecodeError::Unsupported("no horizontal shifts".into());
    Ok((file_kind.ok_or_else(unsupported)?, subgrids))
}

/// The items of `GDAL_METADATA` that belong to no band.
fn page_items(xml: &str) -> HashMap<String, String> {
    let document = crate::xml::parse(xml);
    let nodes = document.iter().flat_map(roxmltree::Document::descendants);
    nodes
        .filter(|node| node.has_tag_name("Item") && !node.has_attribute("sample"))
        .filter_map(|item| Some((item.attribute("name")?.into(), item.text()?.into())))
        .collect()
}

fn finest_around(subgrids: &[Subgrid], lattice: &Lattice) -> Option<usize> {
    subgrids.iter().enumerate().fold(None, |found, (index, subgrid)| {
        if subgrid.parent == found && subgrid.lattice.encloses(lattice) {
            Some(index)
        } else {
            found
        }
    })
}

fn components(bands: &Bands, kind: ShiftKind) -> Result<Vec<Component>, DecodeError> {
    // Each value's name, and its band in a file that names none.
    let wanted: &[(&str, usize)] = match kind {
        ShiftKind::Offsets => &[("longitude_offset", 1), ("latitude_offset", 0)],
        ShiftKind::Translations => {
            &[("x_translation", 0), ("y_translation", 1), ("z_translation", 2)]
        }
    };
    let component = |&(name, usual): &(&str, usize)| {
        let named = bands.names.iter().position(|found| found == name);
        let band = named
            .or(Some(usual).filter(|&band| bands.names.get(band).is_some_and(String::is_empty)))
            .ok_or_else(|| DecodeError::Unsupported(format!("no band of {name}")))?;
        let unit = match (kind, &*bands.units[band]) {
            (_, "") | (ShiftKind::Offsets, "arc-second") | (ShiftKind::Translations, "metre") => {
                1.0
            }
            (ShiftKind::Offsets, "degree") => 3600.0,
            (ShiftKind::Offsets, "radian") => 3600.0_f64.to_degrees(),
            (_, other) => return Err(DecodeError::Unsupported(format!("shifts in {other:?}"))),
        };
        let is_westward = (bands.metadata[band].iter())
            .any(|(key, value)| key == "positive_value" && value == "west");
        let factor = if is_westward { -unit } else { unit };
        let (scale, offset) = bands.scaling[band];
        let nodata = bands.nodata.map(crate::Nodata::to_f64);
        Ok(Component { band: band as u32, scale: scale * factor, offset: offset * factor, nodata })
    };
    wanted.iter().map(component).collect()
}

/// Where the nodes lie, and whether the first row is the northern one.
///
/// Unlike GDAL in a raster, PROJ takes a negative pixel height at its word.
fn lattice(tags: &mut Tags<'_>, image: &BlockImage) -> Result<(Lattice, bool), DecodeError> {
    let directory = tags.integers(tag::GEO_KEYS)?.into_iter().map(|value| value as u16).collect();
    let keys = GeoKeys { directory, ..GeoKeys::default() };
    if keys.is_projected() {
        return Err(DecodeError::Unsupported("nodes in a projected CRS".into()));
    }
    let (scale, ties) = (tags.floats(tag::PIXEL_SCALE)?, tags.floats(tag::TIE_POINTS)?);
    let (x, y, across, down) = match (&scale[..], &ties[..], &tags.floats(tag::TRANSFORMATION)?[..])
    {
        (_, _, &[across, 0.0, _, x, 0.0, up, _, y, ..]) => (x, y, across, -up),
        (&[across, down, ..], &[column, row, _, x, y, ..], _) => {
            (x - column * across, y + row * down, across, down)
        }
        _ => return Err(DecodeError::NotGeoreferenced("it has no pixel scale".into())),
    };
    let inset = if keys.pixel_is_point() { 0.0 } else { 0.5 };
    let [first, last] = [0.0, f64::from(image.height) - 1.0].map(|row| y - (row + inset) * down);
    let lattice = Lattice {
        origin: [x + inset * across, first.min(last)],
        spacing: [across, down.abs()],
        size: [image.width as usize, image.height as usize],
    };
    Ok((lattice, down > 0.0))
}

fn read_nodes(
    image: &Arc<BlockImage>,
    components: &[Component],
    is_north_up: bool,
) -> Result<Vec<f32>, DecodeError> {
    let (width, height) = (image.width as usize, image.height as usize);
    let (block_width, block_height) = (image.block_width as usize, image.block_height as usize);
    let stride = width * components.len();
    let mut nodes = Vec::new();
    for (row, top) in (0..height).step_by(block_height).enumerate() {
        let rows = block_height.min(height - top);
        for (column, left) in (0..width).step_by(block_width).enumerate() {
            for (index, component) in components.iter().enumerate() {
                let (plane, band) =
                    if image.planar { (component.band, 0) } else { (0, component.band) };
                let block = image.block(plane, column as u32, row as u32).decode()?;
                // Room is made only for rows of which a block has proved to be there.
                nodes.resize((top + rows) * stride, f32::NAN);
                let lines = block.bytes().chunks(image.row_bytes());
                for (line, out) in lines.zip(nodes[top * stride..].chunks_mut(stride)) {
                    let slots = out[left * components.len() + index..].iter_mut();
                    let pixels = line.chunks_exact(image.pixel_bytes());
                    for (slot, pixel) in slots.step_by(components.len()).zip(pixels) {
                        *slot = component.value(image, pixel, band as usize);
                    }
                }
            }
        }
    }
    if is_north_up {
        // Reversing all and then each row reverses only the order of the rows.
        nodes.reverse();
        nodes.chunks_mut(stride).for_each(<[f32]>::reverse);
    }
    nodes.shrink_to_fit();
    Ok(nodes)
}

impl Component {
    fn value(&self, image: &BlockImage, pixel: &[u8], band: usize) -> f32 {
        let bytes = &pixel[band * image.sample.bytes()..][..image.sample.bytes()];
        let stored =
            with_sample_type!(image.sample, T => bytemuck::pod_read_unaligned::<T>(bytes).to_f64());
        if self.nodata.is_some_and(|nodata| nodata as f32 == stored as f32) {
            return f32::NAN;
        }
        (stored * self.scale + self.offset) as f32
    }
}
