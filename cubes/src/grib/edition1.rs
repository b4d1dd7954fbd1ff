//! The headers of GRIB 1 messages (WMO FM 92, edition 1).

use tilery_decode::DecodeError;

use super::codec::{Encoding, Packing1};
use super::field::{Field, Parameter, Product, Quantity, Surface, advance, digest, timestamp};
use super::grid::{Geographic, Grid, Scanning};
use super::projection::{Earth, Mapping, Projected, Projection};
use super::scan::{Grids, Message, Window, refusal};
use super::section::Section;
use super::{damaged, levels, parameters, unsupported};

const HAS_GRID: u8 = 0x80;
const HAS_BITMAP: u8 = 0x40;
/// Angles are in thousandths of a degree.
const UNITS_IN_DEGREE: f64 = 1000.0;
/// The octets of a data section that tell its packing.
const DATA_HEADER_BYTES: u64 = 14;

/// Reads the headers of the message at `start`.
pub(super) fn read_message(
    window: &mut Window<'_>,
    start: u64,
    grids: &Grids,
) -> Result<Message, DecodeError> {
    let length_at =
        |window: &mut Window<'_>, at| window.get(at, 3).map(|bytes| Section(bytes).unsigned(1, 3));
    let (mut message_len, mut at) = (length_at(window, start + 4)?, start + 8);

    let len = length_at(window, at)?;
    let section = Section(window.header(at, len)?);
    let product = read_product(section)?;
    let (flags, predefined_grid) = (section.byte(8), section.byte(7));
    let decimal_scale = section.signed(27, 2) as i16;
    at += len;

    let mut grid = Err(format!("edition 1's predefined grid {predefined_grid}").into());
    if flags & HAS_GRID != 0 {
        let len = length_at(window, at)?;
        let section = window.header(at, len)?;
        grid = grids.get(section, || read_grid(Section(section)))?;
        at += len;
    }

    let (stored_start, has_bitmap) = (at, flags & HAS_BITMAP != 0);
    if has_bitmap {
        let section = Section(window.get(at, 6)?);
        if section.unsigned(5, 2) != 0 {
            grid = Err("a predefined bitmap".into());
        }
        at += section.unsigned(1, 3);
    }

    let section = Section(window.get(at, DATA_HEADER_BYTES)?);
    let (mut data_len, packing) = (section.unsigned(1, 3), refusal(Packing1::of(section))?);
    // ECMWF counts a message of over 8 MiB in units of 120 bytes, and puts the excess where the
    // data section's length belongs.
    if message_len & 0x80_0000 != 0 && data_len < 120 {
        message_len = ((message_len & 0x7f_ffff) * 120 + 4).saturating_sub(data_len);
        data_len = (start + message_len).saturating_sub(at + 4);
    }
    let end = window.end_of(start, message_len)?;
    if data_len < 11 || at + data_len + 4 > end {
        return Err(damaged(format_args!("the sections at byte {start} do not fit their message")));
    }
    window.expect_end(start, end)?;
    let field = Field {
        product,
        grid: grid.and_then(|grid| packing.map(|_| grid)),
        stored: stored_start..at + data_len,
        encoding: Encoding::Edition1 { decimal_scale, has_bitmap },
    };
    Ok((vec![field], end))
}

fn read_product(section: Section<'_>) -> Result<Product, DecodeError> {
    section.require(28, "product definition")?;
    let parameter = Parameter {
        edition: 1,
        centre: section.byte(5).into(),
        subcentre: section.byte(26).into(),
        tables_version: 0,
        code: [0, section.byte(4), section.byte(9)],
    };
    let surface = |at, len| Surface::new(section.byte(10), Some(section.unsigned(at, len) as f64));
    let surfaces = if levels::is_edition1_layer(section.byte(10)) {
        [surface(11, 1), surface(12, 1)]
    } else {
        [surface(11, 2), Surface::NONE]
    };
    let year = 100 * (i64::from(section.byte(25)) - 1) + i64::from(section.byte(13));
    let [month, day, hour, minute] = [14, 15, 16, 17].map(|octet| section.byte(octet));
    let reference_time = timestamp(year, [month, day, hour, minute, 0])?;
    let (statistic, [first, last]) = time_range(section);
    let after = |count: u64| advance(reference_time, count as i64, section.byte(18), 1);
    let valid_time = after(last)?;
    let duration = valid_time - after(first)?;
    Ok(Product {
        quantity: Quantity { parameter, surfaces, statistic, duration, ..Quantity::default() },
        reference_time,
        valid_time,
        member: parameters::uses_ecmwf_tables(parameter).then(|| ecmwf_member(section)).flatten(),
        percentile: None,
        digest: digest(0, section.0),
    })
}

/// The statistic by GRIB 2's code, and its interval in units after the reference time (table 5).
fn time_range(section: Section<'_>) -> (Option<u8>, [u64; 2]) {
    let (first, second) = (section.unsigned(19, 1), section.unsigned(20, 1));
    match section.byte(21) {
        10 => (None, [section.unsigned(19, 2); 2]),
        // An interval with no named statistic, which the parameter's name then gives.
        2 => (None, [first, second]),
        3 | 128 | 130 | 133 => (Some(0), [first, second]),
        4 => (Some(1), [first, second]),
        5 => (Some(4), [first, second]),
        // The second period lies between the forecasts or analyses that were averaged or summed.
        113 | 123 => (Some(0), [first; 2]),
        114 | 124 => (Some(1), [first; 2]),
        _ => (None, [first; 2]),
    }
}

/// The ensemble member, in those of ECMWF's local definitions that have one.
fn ecmwf_member(section: Section<'_>) -> Option<u32> {
    let len = match section.byte(41) {
        1 | 13 | 18 | 26 | 30 | 36 => 1,
        12 | 15 | 16 | 23 => 2,
        _ => return None,
    };
    Some(section.unsigned(50, len) as u32)
}

fn read_grid(section: Section<'_>) -> Result<Grid, DecodeError> {
    section.require(28, "grid description")?;
    let kind = section.byte(6);
    let degrees = |octet| section.signed(octet, 3) as f64 / UNITS_IN_DEGREE;
    let metres = |octet| section.signed(octet, 3).abs() as f64;
    let size = (section.unsigned(7, 2), section.unsigned(9, 2));
    let (first, scanning) = ((degrees(14), degrees(11)), Scanning(section.byte(28) & 0xe0));
    let earth = if section.byte(17) & 0x40 == 0 { Earth::WMO_SPHERE } else { Earth::IAU_1965 };
    let projected = |projection, step_octet: usize| {
        section.require(step_octet + 5, "grid description")?;
        let step = (metres(step_octet), metres(step_octet + 3));
        Projected { projection, earth, size, first, step, scanning }.grid()
    };
    match kind {
        0 | 4 | 10 | 14 => {
            let is_rotated = kind >= 10;
            section.require(if is_rotated { 42 } else { 28 }, "grid description")?;
            let rotation = || Mapping::rotated((degrees(36), degrees(33)), section.ibm_float(39));
            let has_step = section.byte(17) & 0x80 != 0 && !section.is_missing(24, 2);
            Geographic {
                size,
                first,
                last: (degrees(21), degrees(18)),
                longitude_step: has_step.then(|| section.unsigned(24, 2) as f64 / UNITS_IN_DEGREE),
                precision: 1.0 / UNITS_IN_DEGREE,
                gaussian: (kind % 10 == 4).then(|| section.unsigned(26, 2)),
                row_lengths: row_lengths(section, size.1)?,
                scanning,
                mapping: is_rotated.then(rotation).transpose()?,
            }
            .grid()
        }
        1 => projected(Projection::Mercator { true_latitude: degrees(24) }, 29),
        5 => {
            let true_latitude = if section.byte(27) & 0x80 == 0 { 60.0 } else { -60.0 };
            projected(Projection::PolarStereographic { meridian: degrees(18), true_latitude }, 21)
        }
        3 | 8 => {
            section.require(34, "grid description")?;
            let (meridian, parallels) = (degrees(18), [degrees(29), degrees(32)]);
            projected(Projection::Conic { meridian, parallels, is_equal_area: kind == 8 }, 21)
        }
        50 | 60 | 70 | 80 => Err(unsupported("spherical harmonics in place of a grid")),
        90 => Err(unsupported("a satellite's view as its grid")),
        _ => Err(unsupported(format_args!("edition 1's grid type {kind}"))),
    }
}

/// The points in each row of a reduced grid. Their list follows the vertical coordinates.
fn row_lengths(section: Section<'_>, rows: u64) -> Result<Option<Vec<u64>>, DecodeError> {
    if section.is_missing(9, 2) {
        return Err(unsupported("columns of different lengths"));
    } else if !section.is_missing(7, 2) {
        return Ok(None);
    }
    let start = usize::from(section.byte(5)).max(1) + 4 * usize::from(section.byte(4));
    section.require(start + 2 * rows as usize - 1, "grid description")?;
    Ok(Some((0..rows as usize).map(|row| section.unsigned(start + 2 * row, 2)).collect()))
}
