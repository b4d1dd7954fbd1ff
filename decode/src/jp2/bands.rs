//! Reads the sample type of a JPEG 2000 file, and what its bands mean.

use super::boxes::Boxes;
use super::codestream::Codestream;
use super::markers::Layout;
use super::unsupported;
use crate::{Bands, DecodeError, Palette, SampleType};

/// The narrowest type that holds every component.
pub(super) fn sample_type(layout: &Layout) -> Result<SampleType, DecodeError> {
    let components = &layout.components;
    let is_signed = components.iter().any(|component| component.is_signed);
    let bits = components.iter().map(|one| one.bits + u32::from(is_signed && !one.is_signed)).max();
    Ok(match (bits.unwrap_or(1), is_signed) {
        (..=8, false) => SampleType::U8,
        (..=8, true) => SampleType::I8,
        (..=16, false) => SampleType::U16,
        (..=16, true) => SampleType::I16,
        (..=32, false) => SampleType::U32,
        (..=32, true) => SampleType::I32,
        (bits, _) => return Err(unsupported(&format!("samples of {bits} bits"))),
    })
}

pub(super) fn read_bands(boxes: &Boxes, codestream: &Codestream) -> Result<Bands, DecodeError> {
    let count = codestream.layout.components.len();
    let mut bands = Bands::new(count);
    if let Some(palette) = &boxes.palette {
        let palette = parse_palette(palette).filter(|_| count == 1);
        let refusal =
            || unsupported("a palette other than one band's, of 8-bit RGB or RGBA colours");
        bands.palette = Some(palette.ok_or_else(refusal)?);
        return Ok(bands);
    }
    let is_rgb = is_rgb(boxes.colour.as_deref().unwrap_or_default(), codestream)?;
    let mut colours = [None; 3];
    let entries =
        boxes.channels.as_ref().and_then(|channels| channels.get(2..)).unwrap_or_default();
    for entry in entries.as_chunks::<6>().0 {
        let [band, kind, colour] =
            [0, 2, 4].map(|at| u16::from_be_bytes([entry[at], entry[at + 1]]));
        match (kind, colour) {
            _ if usize::from(band) >= count => {}
            (0, 1..=3) => colours[usize::from(colour) - 1] = Some(u32::from(band)),
            (1 | 2, _) if count > 1 => {
                (bands.alpha, bands.premultiplied) = (Some(band.into()), kind == 2);
            }
            _ => {}
        }
    }
    bands.colour = match colours {
        // Some orthophotos name all three colours, and yet call their colour space grey.
        [Some(red), Some(green), Some(blue)] => Some([red, green, blue]),
        _ => (is_rgb && count >= 3).then_some([0, 1, 2]),
    };
    Ok(bands)
}

/// Whether the first bands decode to red, green and blue, given the start of the `colr` box.
fn is_rgb(colour: &[u8], codestream: &Codestream) -> Result<bool, DecodeError> {
    let is_420 = codestream.layout.is_420();
    let space = match *colour {
        [1, _, _, 0, 0, 0, space, ..] => space,
        // An ICC profile names its colour space at byte 16. The profile itself is not applied.
        [2 | 3, _, _, ref profile @ ..] => return Ok(is_420 || profile.get(16..19) == Some(b"RGB")),
        _ => return Ok(is_420),
    };
    match space {
        11..=13 => Err(unsupported("CMYK colour")),
        14 | 19 => Err(unsupported("L*a*b* colour")),
        16 | 20 | 21 if is_420 => Err(unsupported("subsampled RGB components")),
        16 | 20 | 21 => Ok(true),
        // With a colour transform in the codestream, the box describes the components before it.
        1 | 3 | 4 | 18 | 24 if is_420 || codestream.coding.has_colour_transform => Ok(true),
        1 | 3 | 4 | 18 | 24 => Err(unsupported("sYCC colour that is not subsampled 4:2:0")),
        _ => Ok(is_420),
    }
}

fn parse_palette(bytes: &[u8]) -> Option<Palette> {
    let (count, channels, colours) = match *bytes {
        [high, low, 3, 7, 7, 7, ref colours @ ..] => ([high, low], 3, colours),
        [high, low, 4, 7, 7, 7, 7, ref colours @ ..] => ([high, low], 4, colours),
        _ => return None,
    };
    let colours = colours.get(..usize::from(u16::from_be_bytes(count)) * channels)?;
    let rgba = |colour: &[u8]| [colour[0], colour[1], colour[2], *colour.get(3).unwrap_or(&255)];
    (!colours.is_empty()).then(|| colours.chunks_exact(channels).map(rgba).collect())
}
