//! Reads what a TIFF's bands mean from its photometric, colour map and GDAL tags.

use super::{Tags, tag};
use crate::bands::{classes, finite};
use crate::{Bands, BlockImage, DecodeError, Palette, SampleType};

pub(super) fn read_bands(tags: &mut Tags<'_>, image: &BlockImage) -> Result<Bands, DecodeError> {
    let count = image.bands as usize;
    let photometric = tags.integer(tag::PHOTOMETRIC)?.unwrap_or(1);
    if let Some(name) = unsupported_colour_model(photometric) {
        return Err(DecodeError::Unsupported(format!(
            "{name} colour; grey, RGB, YCbCr and palettes are read"
        )));
    }
    let extras = tags.integers(tag::EXTRA_SAMPLES)?;
    let alpha =
        (0..image.bands).rev().zip(extras.iter().rev()).find(|(_, kind)| matches!(kind, 1 | 2));
    let mut bands = Bands {
        colour: (matches!(photometric, 2 | 6) && count >= 3).then_some([0, 1, 2]),
        alpha: alpha.map(|(band, _)| band),
        premultiplied: alpha.is_some_and(|(_, &kind)| kind == 1),
        min_is_white: photometric == 0,
        palette: palette(&tags.integers(tag::COLOUR_MAP)?, image.sample),
        nodata: tags.text(tag::GDAL_NODATA)?.parse().ok(),
        // A damaged date is no reason to refuse the pixels.
        written: tags.text(tag::DATE_TIME).ok().filter(|text| (1..64).contains(&text.len())),
        ..Bands::new(count)
    };
    read_gdal_metadata(&mut bands, &tags.text(tag::GDAL_METADATA)?);
    Ok(bands)
}

fn read_gdal_metadata(bands: &mut Bands, xml: &str) {
    // Metadata only adds detail, so text that is not XML is passed over, as GDAL does.
    let document = crate::xml::parse(xml);
    let mut roles = Vec::new();
    for item in document
        .iter()
        .flat_map(roxmltree::Document::descendants)
        .filter(|node| node.has_tag_name("Item"))
    {
        match item.attribute("name").filter(|_| !item.has_attribute("sample")) {
            Some("NODATA_VALUES") => bands.read_nodata_values(item.text().unwrap_or_default()),
            Some(name) => bands.read_date(name, item.text().unwrap_or_default()),
            None => {}
        }
        let band = item.attribute("sample").and_then(|band| band.parse::<usize>().ok());
        let Some(band) = band.filter(|&band| band < bands.names.len()) else { continue };
        let text = item.text().unwrap_or_default();
        match item.attribute("role") {
            Some("scale") => bands.scaling[band].0 = finite(text).unwrap_or(1.0),
            Some("offset") => bands.scaling[band].1 = finite(text).unwrap_or(0.0),
            Some("description") => bands.names[band] = unescape(text),
            Some("unittype") => bands.units[band] = unescape(text.trim()),
            Some("rat") => {
                bands.classes.extend(classes::from_xml(item).map(|classes| (band as u32, classes)));
            }
            None if item.attribute("name") == Some("CENTRAL_WAVELENGTH_UM")
                && item.has_attribute("domain") =>
            {
                bands.wavelengths.extend(finite(text).map(|length| (band, length)));
            }
            Some("colorinterp") => roles.push((band, text)),
            None if item.attribute("domain").is_none() => {
                let name = item.attribute("name");
                bands.metadata[band].extend(name.map(|name| (name.into(), unescape(text))));
            }
            _ => {}
        }
    }
    bands.interpret(&roles);
}

/// GDAL escapes an item's text twice, and the XML parser undoes that once.
fn unescape(text: &str) -> String {
    let entities =
        [("&lt;", "<"), ("&gt;", ">"), ("&quot;", "\""), ("&apos;", "'"), ("&amp;", "&")];
    entities
        .into_iter()
        .fold(text.into(), |text, (escaped, character)| text.replace(escaped, character))
}

fn unsupported_colour_model(photometric: u64) -> Option<&'static str> {
    match photometric {
        5 => Some("CMYK"),
        8..=10 => Some("L*a*b*"),
        32844 | 32845 => Some("LogLuv"),
        _ => None,
    }
}

fn palette(levels: &[u64], sample: SampleType) -> Option<Palette> {
    let count = levels.len() / 3;
    // Levels should span 16 bits, but some writers store 8.
    let shift = if levels.iter().all(|&level| level < 256) { 0 } else { 8 };
    let colour = |index: usize| {
        let level = |channel: usize| (levels[channel * count + index] >> shift) as u8;
        [level(0), level(1), level(2), 255]
    };
    (count > 0 && !sample.is_float()).then(|| (0..count.min(1 << 16)).map(colour).collect())
}
