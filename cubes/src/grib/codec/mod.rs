//! Decodes a field's stored bytes to floats, with NaN for missing values.

mod arrange;
mod bits;
mod ccsds;
mod groups;

use std::io::Cursor;
use std::sync::Arc;

use tilery_decode::{DecodeError, decode_codestream};

use self::arrange::{count_present, spread};
use self::bits::{Bits, TOO_SHORT, width};
use super::grid::Layout;
use super::section::{Section, shift};
use super::unsupported;

/// Values of a GRIB 2 bitmap section's indicator.
pub(super) const EARLIER_BITMAP: u8 = 254;
pub(super) const NO_BITMAP: u8 = 255;
/// A GRIB 1 data section is padded by no more than this. More means that its grid was misread.
const MAX_PADDING: usize = 256;

/// What a field's stored bytes are, and what else it takes to decode them.
#[derive(Clone, Debug)]
pub(super) enum Encoding {
    /// The bitmap section, if there is one, and the data section.
    Edition1 { decimal_scale: i16, has_bitmap: bool },
    /// Sections 5 to 7. The bitmap may be that of an earlier field of the message.
    Edition2 { shared_bitmap: Option<Arc<[u8]>> },
}

/// The packings of GRIB 1 that are read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Packing1 {
    Simple,
    /// Second-order packing. With `alternates`, every second row runs backwards, which makes differences smaller.
    SecondOrder {
        alternates: bool,
    },
}

/// The packings of GRIB 2 that are read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Packing2 {
    Simple,
    Complex,
    Ieee,
    Jpeg2000,
    Png,
    Ccsds,
    Logarithmic,
    RunLength,
}

impl Packing1 {
    /// The packing of a data section that starts with these 14 bytes.
    pub(super) fn of(section: Section<'_>) -> Result<Self, DecodeError> {
        let (flags, more_flags) = (section.byte(4), section.byte(14));
        match flags & 0xd0 {
            0 => Ok(Self::Simple),
            0x40 | 0x50 if more_flags & 0x78 == 0x18 => {
                Ok(Self::SecondOrder { alternates: more_flags & 4 != 0 })
            }
            0x40 | 0x50 => Err(unsupported("a second-order packing other than the extended one")),
            0x10 => Err(unsupported("matrices of values, or IEEE floats in edition 1")),
            _ => Err(unsupported("spherical harmonics in place of a grid")),
        }
    }
}

impl Packing2 {
    /// The packing that a data representation section names.
    pub(super) fn of(section: Section<'_>) -> Result<Self, DecodeError> {
        section.require(11, "data representation")?;
        let (packing, last_octet) = match section.unsigned(10, 2) {
            0 => (Self::Simple, 20),
            2 => (Self::Complex, 47),
            3 => (Self::Complex, 49),
            4 if section.byte(12) > 2 => return Err(unsupported("floats of 128 bits")),
            4 => (Self::Ieee, 12),
            // NCEP used the large numbers before the WMO adopted these two.
            40 | 40_000 => (Self::Jpeg2000, 20),
            41 | 40_010 => (Self::Png, 20),
            42 => (Self::Ccsds, 25),
            61 => (Self::Logarithmic, 24),
            200 => (Self::RunLength, 17),
            template => {
                return Err(unsupported(format_args!("the packing of template 5.{template}")));
            }
        };
        section.require(last_octet, "data representation").map(|()| packing)
    }
}

/// Turns packed integers into values.
#[derive(Clone, Copy)]
struct Scale {
    reference: f64,
    binary: f64,
    decimal: f64,
}

impl Scale {
    fn new(reference: f64, binary_scale: i64, decimal_scale: i64) -> Self {
        Self {
            reference,
            binary: (binary_scale as f64).exp2(),
            decimal: shift(1.0, -decimal_scale),
        }
    }

    /// As in ecCodes, the arithmetic is in doubles.
    #[inline(always)]
    fn apply(self, integer: f64) -> f32 {
        ((integer * self.binary + self.reference) * self.decimal) as f32
    }

    /// The value of a field that packs no bits. Its writers leave it unscaled, against the formula.
    fn constant(self) -> f32 {
        self.reference as f32
    }

    /// Has `unpack` put integers in the place of `out`'s values, and scales them.
    fn unpack(
        self,
        out: &mut [f32],
        unpack: impl FnOnce(&mut [u32]) -> Result<(), String>,
    ) -> Result<(), String> {
        unpack(bytemuck::cast_slice_mut(out))?;
        out.iter_mut().for_each(|value| *value = self.apply(value.to_bits().into()));
        Ok(())
    }
}

impl Encoding {
    /// Decodes a field into its grid's rows. The error is the cause, for a message.
    pub(super) fn decode(
        &self,
        stored: &[u8],
        layout: &Layout,
        out: &mut [f32],
    ) -> Result<(), String> {
        let mut copy = vec![0.0; if layout.needs_copy() { layout.points() } else { 0 }];
        let points = if layout.needs_copy() { &mut copy[..] } else { &mut *out };
        let mut alternates = layout.scanning.alternates();
        match self {
            Self::Edition1 { decimal_scale, has_bitmap } => {
                let mut rest = stored;
                let bitmap = has_bitmap.then(|| next_section(&mut rest, 3)).transpose()?;
                let packing = Packing1::of(Section(rest)).map_err(|error| error.to_string())?;
                alternates |= packing == Packing1::SecondOrder { alternates: true };
                with_bitmap(bitmap.map(|section| section.tail(7)), points, |values| {
                    unpack_edition1(packing, Section(rest), *decimal_scale, values)
                })?;
            }
            Self::Edition2 { shared_bitmap } => {
                let mut rest = stored;
                let (section, bitmap) = (next_section(&mut rest, 4)?, next_section(&mut rest, 4)?);
                let own_bitmap = (bitmap.byte(6) == 0).then(|| bitmap.tail(7));
                with_bitmap(own_bitmap.or(shared_bitmap.as_deref()), points, |values| {
                    unpack_edition2(section, Section(rest).tail(6), values)
                })?;
            }
        }
        if alternates {
            layout.reverse_odd_lines(points);
        }
        layout.arrange(&copy, out);
        Ok(())
    }
}

/// Takes the first section off `bytes`. Its length is in its first `len` bytes.
fn next_section<'a>(bytes: &mut &'a [u8], len: usize) -> Result<Section<'a>, String> {
    let section_len = Section(bytes).unsigned(1, len) as usize;
    bytes.split_off(..section_len).map(Section).ok_or_else(|| TOO_SHORT.into())
}

/// Has `unpack` give the values that are present, and spreads them over all points.
fn with_bitmap(
    bitmap: Option<&[u8]>,
    points: &mut [f32],
    unpack: impl FnOnce(&mut [f32]) -> Result<(), String>,
) -> Result<(), String> {
    let Some(bitmap) = bitmap else { return unpack(points) };
    let present = count_present(bitmap, points.len())?;
    if present > 0 {
        unpack(&mut points[..present])?;
    }
    spread(bitmap, present, points);
    Ok(())
}

fn unpack_edition1(
    packing: Packing1,
    section: Section<'_>,
    decimal_scale: i16,
    out: &mut [f32],
) -> Result<(), String> {
    let scale = Scale::new(section.ibm_float(7), section.signed(5, 2), decimal_scale.into());
    let (width, data) = (width(section.byte(11))?, section.tail(12));
    match packing {
        Packing1::SecondOrder { .. } => return groups::decode_second_order(section, scale, out),
        // ECMWF marks a field whose values are all missing with all bits of the scale factor.
        Packing1::Simple if section.is_missing(5, 2) => out.fill(f32::NAN),
        Packing1::Simple if width == 0 => out.fill(scale.constant()),
        Packing1::Simple if data.len() > out.len() * width as usize / 8 + MAX_PADDING => {
            return Err(format!("it has more values than the {} of its grid", out.len()));
        }
        Packing1::Simple => return scale.unpack(out, |integers| simple(width, data, integers)),
    }
    Ok(())
}

fn unpack_edition2(section: Section<'_>, data: &[u8], out: &mut [f32]) -> Result<(), String> {
    let packing = Packing2::of(section).map_err(|error| error.to_string())?;
    let count = section.unsigned(6, 4);
    if count != out.len() as u64 {
        return Err(format!("it has {count} values for {} points", out.len()));
    }
    let scale = Scale::new(section.ieee_float(12), section.signed(16, 2), section.signed(18, 2));
    let width = width(section.byte(20));
    match packing {
        Packing2::Ieee => ieee(section.byte(12) == 2, data, out),
        Packing2::RunLength => run_lengths(section, data, out),
        Packing2::Complex => groups::decode_complex(section, scale, data, out),
        Packing2::Logarithmic => logarithms(section, scale, data, out),
        _ if width == Ok(0) => {
            out.fill(scale.constant());
            Ok(())
        }
        Packing2::Simple => scale.unpack(out, |integers| simple(width?, data, integers)),
        Packing2::Png => scale.unpack(out, |integers| png_pixels(data, integers)),
        Packing2::Ccsds => scale.unpack(out, |out| ccsds::decode(section, width?, data, out)),
        Packing2::Jpeg2000 => scale.unpack(out, |integers| {
            decode_codestream(data, integers).map_err(|error| match error {
                DecodeError::Damaged(cause) | DecodeError::Truncated(cause) => cause,
                error => error.to_string(),
            })
        }),
    }
}

fn simple(width: u32, data: &[u8], out: &mut [u32]) -> Result<(), String> {
    Bits::new(data).list(out.len(), width)?.read_all(width, out);
    Ok(())
}

fn ieee(is_double: bool, data: &[u8], out: &mut [f32]) -> Result<(), String> {
    if data.len() / if is_double { 8 } else { 4 } < out.len() {
        return Err(TOO_SHORT.into());
    } else if is_double {
        let pairs = out.iter_mut().zip(data.as_chunks().0);
        pairs.for_each(|(value, &bytes)| *value = f64::from_be_bytes(bytes) as f32);
    } else {
        let pairs = out.iter_mut().zip(data.as_chunks().0);
        pairs.for_each(|(value, &bytes)| *value = f32::from_be_bytes(bytes));
    }
    Ok(())
}

/// Template 5.61: simple packing of the logarithms of the values, after a constant was added.
fn logarithms(
    section: Section<'_>,
    scale: Scale,
    data: &[u8],
    out: &mut [f32],
) -> Result<(), String> {
    let (width, added) = (width(section.byte(20))?, section.ieee_float(21));
    let mut bits = Bits::new(data).list(out.len(), width)?;
    let decimal = if width == 0 { 1.0 } else { scale.decimal };
    out.fill_with(|| {
        let logarithm = (f64::from(bits.read(width)) * scale.binary + scale.reference) * decimal;
        (logarithm.exp() - added) as f32
    });
    Ok(())
}

/// The pixels of a PNG, whose channels together make one integer.
fn png_pixels(data: &[u8], out: &mut [u32]) -> Result<(), String> {
    let describe = |error: png::DecodingError| format!("its PNG data is corrupt: {error}");
    // A field with a bitmap is one long row, of which the decoder holds a few copies.
    let limits = png::Limits { bytes: 16 * out.len() + (1 << 20) };
    let mut decoder = png::Decoder::new_with_limits(Cursor::new(data), limits);
    decoder.set_ignore_text_chunk(true);
    decoder.set_ignore_iccp_chunk(true);
    let info = decoder.read_header_info().map_err(describe)?;
    let (columns, rows) = (info.width as usize, info.height as usize);
    let width = width(info.bits_per_pixel() as u64)?;
    if info.interlaced || columns * rows != out.len() {
        return Err(format!(
            "its PNG is interlaced, or has {columns} x {rows} pixels for {} values",
            out.len()
        ));
    }
    let mut reader = decoder.read_info().map_err(describe)?;
    for out in out.chunks_exact_mut(columns) {
        let row = reader.next_row().map_err(describe)?.ok_or(TOO_SHORT)?;
        Bits::new(row.data()).read_all(width, out);
    }
    reader.finish().map_err(describe)
}

/// Template 5.200, of the Japan Meteorological Agency. A number up to a maximum is an index in a
/// list of values, and the larger ones after it are the digits of how often that value repeats.
fn run_lengths(section: Section<'_>, data: &[u8], out: &mut [f32]) -> Result<(), String> {
    let (width, max_index) = (width(section.byte(12))?, section.unsigned(13, 2));
    let base = ((1_u64 << width) - 1).saturating_sub(max_index);
    if base == 0 || section.0.len() < 17 + 2 * max_index as usize {
        return Err(format!("its runs of {width} bits claim {max_index} values"));
    }
    let value_of = |index: u64| match index {
        0 => f32::NAN,
        _ => shift(section.unsigned(16 + 2 * index as usize, 2) as f64, -section.signed(17, 1))
            as f32,
    };
    let (mut bits, mut rest, mut value, mut weight) = (Bits::new(data), out, f32::NAN, 1_u64);
    while !rest.is_empty() {
        let (number, mut repeats) = (u64::from(bits.read(width)), 1);
        bits.check()?;
        if number <= max_index {
            (value, weight) = (value_of(number), 1);
        } else {
            repeats = weight.saturating_mul(number - max_index - 1);
            weight = weight.saturating_mul(base);
        }
        rest.split_off_mut(..repeats as usize).ok_or("its runs hold too many values")?.fill(value);
    }
    Ok(())
}
