//! Reads a VRT's XML: its bands, and the sources that are painted into each.

use std::collections::HashMap;
use std::sync::Arc;

use roxmltree::Node;
use tilery_config::{Excess, Limits};

use super::window::Window;
use super::{damaged, unsupported};
use crate::array::MAX_SIDE;
use crate::bands::finite;
use crate::raster::{apply_band, child_text};
use crate::{Bands, DecodeError, Nodata, Raster, SampleType};

const TYPE_NAMES: [&str; 10] =
    ["Byte", "Int8", "UInt16", "Int16", "UInt32", "Int32", "UInt64", "Int64", "Float32", "Float64"];

/// All that a VRT says, but for its georeferencing.
pub(super) struct Layout {
    pub(super) size: (u32, u32),
    pub(super) files: Vec<String>,
    pub(super) bands: Arc<[VirtualBand]>,
    /// The mask of all bands, as one band.
    pub(super) mask: Option<Arc<[VirtualBand]>>,
    /// A type that holds the values of every band.
    pub(super) sample: SampleType,
    pub(super) meaning: Bands,
}

#[derive(Debug)]
pub(super) struct VirtualBand {
    pub(super) sample: SampleType,
    /// The value of the pixels that no source paints.
    pub(super) background: f64,
    /// The value that becomes NaN, where bands differ in their nodata values.
    pub(super) becomes_nan: Option<f64>,
    /// The sources in the order in which they are painted, so the topmost last.
    pub(super) sources: Vec<BandSource>,
}

/// A `SimpleSource` or a `ComplexSource`.
#[derive(Debug)]
pub(super) struct BandSource {
    /// An index of [`Layout::files`].
    pub(super) file: usize,
    pub(super) band: SourceBand,
    /// `SrcRect` and `DstRect`. Without them, [`Layout::bind`] puts the file pixel for pixel.
    pub(super) windows: Option<(Window, Window)>,
    /// The name of a resampling method other than the nearest neighbour.
    resampling: Option<String>,
    /// What a complex source does to values, unless that is nothing.
    pub(super) processing: Option<Box<Processing>>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum SourceBand {
    Values(u32),
    /// The band's mask, from 0 for no data to 255.
    Mask(u32),
}

/// The steps of a complex source, in the order in which GDAL takes them.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Processing {
    /// A value that is not painted.
    pub(super) nodata: Option<Nodata>,
    /// Whether the pixels that the file masks are not painted.
    pub(super) uses_mask: bool,
    /// The channel of the file's palette that replaces a value.
    pub(super) palette_channel: Option<usize>,
    /// A ratio and an offset.
    pub(super) linear: Option<(f64, f64)>,
    pub(super) power: Option<Power>,
    /// The inputs and outputs of a piecewise linear function, by rising input.
    pub(super) table: Vec<(f64, f64)>,
}

#[derive(Debug, PartialEq)]
pub(super) struct Power {
    pub(super) exponent: f64,
    pub(super) from: (f64, f64),
    pub(super) to: (f64, f64),
    pub(super) clips: bool,
}

/// Numbers the distinct files.
#[derive(Default)]
struct Files(HashMap<String, usize>);

fn children<'a, 'x>(node: Node<'a, 'x>, name: &'static str) -> impl Iterator<Item = Node<'a, 'x>> {
    node.children().filter(move |child| child.has_tag_name(name))
}

/// An attribute, whose name GDAL takes in any letter case.
fn attribute<'a>(node: Node<'a, '_>, name: &str) -> Option<&'a str> {
    let mut attributes = node.attributes();
    attributes
        .find(|found| found.name().eq_ignore_ascii_case(name))
        .map(|found| found.value().trim())
}

fn is_true(text: &str) -> bool {
    !["0", "false", "no", "off"].iter().any(|word| text.trim().eq_ignore_ascii_case(word))
}

/// The start of a name from the file, for a message.
fn short(name: &str) -> String {
    name.chars().take(40).collect()
}

impl Layout {
    pub(super) fn read(root: Node<'_, '_>, limits: &Limits) -> Result<Self, DecodeError> {
        if let Some(class) = attribute(root, "subClass") {
            return Err(unsupported(format_args!("the subClass {}", short(class))));
        } else if children(root, "Group").next().is_some() {
            return Err(unsupported("a multidimensional Group"));
        }
        let side = |name| match attribute(root, name).and_then(|side| side.parse::<u64>().ok()) {
            Some(side @ 1..=MAX_SIDE) => Ok(side as u32),
            Some(side @ 1..) => {
                Err(Excess(format!("it has a side of {side} pixels, and the limit is {MAX_SIDE}"))
                    .into())
            }
            _ => Err(damaged(format_args!("has no {name} of 1 or more"))),
        };
        let size = (side("rasterXSize")?, side("rasterYSize")?);
        let nodes: Vec<_> = children(root, "VRTRasterBand").collect();
        limits.max_bands().check(nodes.len(), format_args!("it has {} bands", nodes.len()))?;
        let mut files = Files::default();
        let mut bands: Vec<_> =
            nodes.iter().map(|&node| read_band(node, &mut files)).collect::<Result<_, _>>()?;
        let mask =
            children(root, "MaskBand").flat_map(|mask| children(mask, "VRTRasterBand")).next();
        let mask = mask.map(|node| read_band(node, &mut files)).transpose()?;
        let count = files.0.len();
        limits.max_catalog_items().check(count, format_args!("the VRT has {count} files"))?;
        let sample = bands.iter().map(|band| band.sample).reduce(SampleType::wider);
        let mut sample = sample.ok_or_else(|| damaged("has no VRTRasterBand"))?;
        let mut meaning = read_meaning(root, &nodes);
        let declared = |&band: &u32| nodata_of(nodes[band as usize]).map(|value| value.to_string());
        let values = meaning.values();
        if values.iter().all(|band| declared(band) == declared(&values[0])) {
            meaning.nodata = nodata_of(nodes[values[0] as usize]);
        } else {
            // A raster has one nodata value, and NaN can stand for each band's.
            (sample, meaning.nodata) =
                (sample.wider(SampleType::F32), Some(Nodata::Float(f64::NAN)));
            for band in values.into_iter().map(|band| band as usize) {
                bands[band].becomes_nan = nodata_of(nodes[band]).map(|_| bands[band].background);
            }
        }
        let mut files: Vec<_> = files.0.into_iter().collect();
        files.sort_by_key(|(_, index)| *index);
        Ok(Self {
            size,
            files: files.into_iter().map(|(name, _)| name).collect(),
            bands: bands.into(),
            mask: mask.map(|mask| [VirtualBand { sample: SampleType::U8, ..mask }].into()),
            sample,
            meaning,
        })
    }

    /// Checks each source against its file, and gives it windows if it has none.
    pub(super) fn bind(&mut self, files: &[Arc<Raster>]) -> Result<(), DecodeError> {
        let lists = std::iter::once(&mut self.bands).chain(&mut self.mask).filter_map(Arc::get_mut);
        for source in lists.flatten().flat_map(|band| &mut band.sources) {
            let (file, name) = (&files[source.file], &self.files[source.file]);
            let name =
                || short(name.split('?').next().unwrap_or(name).rsplit('/').next().unwrap_or(name));
            let (band, count) = (source.band.index() + 1, file.full().bands);
            let whole = Window::whole(file.full().width, file.full().height);
            let (from, to) = *source.windows.get_or_insert((whole, whole));
            let needs_palette =
                source.processing.as_ref().is_some_and(|it| it.palette_channel.is_some());
            if band > count {
                return Err(damaged(format_args!(
                    "reads band {band} of \"{}\", which has {count}",
                    name()
                )));
            } else if needs_palette && file.bands.palette.is_none() {
                return Err(damaged(format_args!(
                    "reads the palette of \"{}\", which has none",
                    name()
                )));
            } else if let Some(method) =
                source.resampling.as_ref().filter(|_| !from.is_on_grid_of(to))
            {
                return Err(unsupported(format_args!(
                    "{method} resampling of \"{}\" to its grid",
                    name()
                )));
            }
        }
        Ok(())
    }
}

/// A band's nodata value, unless `HideNoDataValue` makes that only its background.
fn nodata_of(band: Node<'_, '_>) -> Option<Nodata> {
    let is_hidden = child_text(band, "HideNoDataValue").is_some_and(is_true);
    child_text(band, "NoDataValue").filter(|_| !is_hidden)?.parse().ok()
}

/// Names, scales, colours and classes, which a VRT writes as `.aux.xml` does.
fn read_meaning(root: Node<'_, '_>, nodes: &[Node<'_, '_>]) -> Bands {
    let (mut meaning, mut roles) = (Bands::new(nodes.len()), Vec::new());
    for (band, &node) in nodes.iter().enumerate() {
        apply_band(node, band, &mut meaning);
        roles.extend(child_text(node, "ColorInterp").map(|role| (band, role)));
    }
    meaning.interpret(&roles);
    for item in children(root, "Metadata").flat_map(|list| children(list, "MDI")) {
        match (item.attribute("key").unwrap_or_default(), item.text().unwrap_or_default()) {
            ("NODATA_VALUES", text) => meaning.read_nodata_values(text),
            (key, text) => meaning.read_date(key, text),
        }
    }
    meaning
}

fn read_band(node: Node<'_, '_>, files: &mut Files) -> Result<VirtualBand, DecodeError> {
    if let Some(class) =
        attribute(node, "subClass").filter(|&class| class != "VRTSourcedRasterBand")
    {
        let function = child_text(node, "PixelFunctionType").map(short);
        let function = function.map(|name| format!(" (the pixel function {name})"));
        return Err(unsupported(format_args!(
            "a {}{}",
            short(class),
            function.unwrap_or_default()
        )));
    }
    let name = attribute(node, "dataType").unwrap_or("Byte");
    let index = TYPE_NAMES.iter().position(|known| known.eq_ignore_ascii_case(name));
    let index = index.or((name == "UInt8").then_some(0));
    let sample = SampleType::ALL
        [index.ok_or_else(|| unsupported(format_args!("samples of type {}", short(name))))?];
    let mut sources = Vec::new();
    for child in node.children() {
        match child.tag_name().name() {
            "SimpleSource" | "ComplexSource" => sources.push(read_source(child, files)?),
            "MaskBand" => return Err(unsupported("a MaskBand of one band")),
            other if other.ends_with("Source") => {
                return Err(unsupported(format_args!("a source of the kind {}", short(other))));
            }
            _ => {}
        }
    }
    let background = child_text(node, "NoDataValue").and_then(|text| text.parse().ok());
    let background = super::compose::stored(background.map_or(0.0, Nodata::to_f64), sample);
    Ok(VirtualBand { sample, background, becomes_nan: None, sources })
}

fn read_source(node: Node<'_, '_>, files: &mut Files) -> Result<BandSource, DecodeError> {
    if children(node, "OpenOptions").any(|options| options.has_children()) {
        return Err(unsupported("OpenOptions"));
    } else if children(node, "VRTDataset").next().is_some() {
        return Err(unsupported("an inline VRTDataset"));
    }
    let name = child_text(node, "SourceFilename");
    let name = name.ok_or_else(|| damaged("has a source with no SourceFilename"))?;
    let next = files.0.len();
    let file = *files.0.entry(name.trim().into()).or_insert(next);
    let text = child_text(node, "SourceBand").unwrap_or("1").trim();
    let index = |number: &str| number.parse::<u32>().ok()?.checked_sub(1);
    let band = match text.split_once(',') {
        None if text == "mask" => Some(SourceBand::Mask(0)),
        Some(("mask", number)) => index(number).map(SourceBand::Mask),
        _ => index(text).map(SourceBand::Values),
    };
    let band =
        band.ok_or_else(|| damaged(format_args!("has the SourceBand \"{}\"", short(text))))?;
    let windows = match [read_window(node, "SrcRect")?, read_window(node, "DstRect")?] {
        [None, None] => None,
        [Some(from), Some(to)] => Some((from, to)),
        _ => return Err(damaged("has a source with only one of SrcRect and DstRect")),
    };
    let resampling = attribute(node, "resampling").map(|name| short(name).to_lowercase());
    let processing =
        node.has_tag_name("ComplexSource").then(|| read_processing(node)).transpose()?;
    Ok(BandSource {
        file,
        band,
        windows,
        resampling: resampling.filter(|name| !name.is_empty() && !name.starts_with("near")),
        processing: processing.filter(|steps| *steps != Processing::default()).map(Box::new),
    })
}

fn read_window(source: Node<'_, '_>, name: &'static str) -> Result<Option<Window>, DecodeError> {
    let Some(node) = children(source, name).next() else { return Ok(None) };
    let number = |key| finite(attribute(node, key)?).filter(|number| number.abs() < 1e12);
    match ["xOff", "yOff", "xSize", "ySize"].map(number) {
        [Some(x), Some(y), Some(width), Some(height)] if width > 1e-9 && height > 1e-9 => {
            Ok(Some(Window { start: [x, y], size: [width, height] }))
        }
        _ => Err(damaged(format_args!("has a {name} that lacks an offset or a size above 0"))),
    }
}

fn read_processing(node: Node<'_, '_>) -> Result<Processing, DecodeError> {
    let invalid = |name| damaged(format_args!("has a ComplexSource whose {name} is not valid"));
    let number = |name| {
        child_text(node, name).map(|text| finite(text).ok_or_else(|| invalid(name))).transpose()
    };
    let (ratio, offset) = (number("ScaleRatio")?, number("ScaleOffset")?);
    let linear = ratio.or(offset).map(|_| (ratio.unwrap_or(1.0), offset.unwrap_or(0.0)));
    let (from, to) =
        (number("SrcMin")?.zip(number("SrcMax")?), number("DstMin")?.zip(number("DstMax")?));
    let power = match (number("Exponent")?.filter(|_| linear.is_none()).zip(to), from) {
        (None, _) => None,
        (Some(_), None) => return Err(unsupported("an Exponent but no SrcMin and SrcMax")),
        (Some((exponent, to)), Some(from)) => {
            Some(Power { exponent, from, to, clips: child_text(node, "Clip").is_none_or(is_true) })
        }
    };
    let pair = |pair: &str| {
        let (input, output) = pair.split_once(':')?;
        finite(input).zip(output.trim().parse().ok())
    };
    let table = child_text(node, "LUT").into_iter().flat_map(|list| list.split(','));
    let table: Option<Vec<_>> = table.filter(|text| !text.trim().is_empty()).map(pair).collect();
    let channel = number("ColorTableComponent")?.filter(|&component| component != 0.0);
    if channel.is_some_and(|component| !(1.0..=4.0).contains(&component)) {
        return Err(invalid("ColorTableComponent"));
    }
    let nodata = child_text(node, "NODATA").map(str::parse).transpose();
    Ok(Processing {
        nodata: nodata.map_err(|_| invalid("NODATA"))?,
        uses_mask: child_text(node, "UseMaskBand").is_some_and(is_true),
        palette_channel: channel.map(|component| component as usize - 1),
        linear,
        power,
        table: table
            .filter(|table| table.is_sorted_by_key(|pair| pair.0))
            .ok_or_else(|| invalid("LUT"))?,
    })
}
