//! The sections of GRIB 2 messages (WMO FM 92, edition 2), and their grid definition templates.

use std::ops::Range;
use std::sync::Arc;

use tilery_decode::DecodeError;

use super::codec::{self, Encoding, Packing2};
use super::field::{Field, Parameter, Product, Quantity, Surface, digest, timestamp};
use super::grid::{Geographic, Grid, Scanning};
use super::product::read_product;
use super::projection::{Earth, Mapping, Projected, Projection};
use super::scan::{Grids, Message, Window, check_count, refusal};
use super::section::Section;
use super::{damaged, unsupported};

const INDICATOR_BYTES: u64 = 16;
/// A section's length and number.
const SECTION_HEADER_BYTES: u64 = 5;
/// So much of a centre's local section tells its fields apart.
const MAX_LOCAL_BYTES: u64 = 1024;

/// Reads the headers of the message at `start`. Sections 2 to 7 may repeat, once for each field.
pub(super) fn read_message(
    window: &mut Window<'_>,
    start: u64,
    grids: &Grids,
) -> Result<Message, DecodeError> {
    let indicator = Section(window.get(start, INDICATOR_BYTES)?);
    let (discipline, len) = (indicator.byte(7), indicator.unsigned(9, 8));
    let end = window.end_of(start, len)?;
    let (mut fields, mut at, mut previous) = (Vec::new(), start + INDICATOR_BYTES, 0);
    let (mut identified, mut product) = (Product::default(), Product::default());
    let (mut grid, mut is_read, mut stored_start) = (Err("no grid".into()), Ok(()), 0);
    let mut bitmaps = Bitmaps::default();
    let (mut shared_bitmap, mut local_digest) = (None, 0);
    while previous != 7 || at + 4 != end {
        let header = Section(window.get(at, SECTION_HEADER_BYTES)?);
        let (len, number) = (header.unsigned(1, 4), header.byte(5));
        let may_follow = matches!((previous, number), (0, 1) | (1, 2 | 3) | (7, 2..=4))
            || (2..7).contains(&previous) && number == previous + 1;
        if !may_follow || len < SECTION_HEADER_BYTES || at + len + 4 > end {
            return Err(damaged(format_args!("no section of a message starts at byte {at}")));
        }
        match number {
            1 => identified = identify(Section(window.header(at, len)?), discipline)?,
            2 => local_digest = digest(0, window.get(at, len.min(MAX_LOCAL_BYTES))?),
            3 => {
                let section = window.header(at, len)?;
                grid = grids.get(section, || read_grid(Section(section)))?;
            }
            4 => {
                let section = window.header(at, len)?;
                let digest = digest(identified.digest ^ local_digest, section);
                product = Product { digest, ..identified.clone() };
                is_read = refusal(read_product(Section(section), &mut product))?;
            }
            5 => {
                let packing = Packing2::of(Section(window.header(at, len)?)).map(drop);
                (is_read, stored_start) = (is_read.and(refusal(packing)?), at);
            }
            6 => match refusal(bitmaps.read(window, at..at + len))? {
                Ok(bitmap) => shared_bitmap = bitmap,
                Err(feature) => is_read = Err(feature),
            },
            7 => {
                fields.push(Field {
                    product: product.clone(),
                    grid: grid.clone().and_then(|grid| is_read.clone().map(|()| grid)),
                    stored: stored_start..at + len,
                    encoding: Encoding::Edition2 { shared_bitmap: shared_bitmap.take() },
                });
                check_count(fields.len())?;
            }
            _ => {}
        }
        (at, previous) = (at + len, number);
    }
    window.expect_end(start, end)?;
    Ok((fields, end))
}

/// The last bitmap of a message, which later fields may use too. It is read only if one does.
#[derive(Default)]
struct Bitmaps {
    range: Option<Range<u64>>,
    bytes: Option<Arc<[u8]>>,
}

impl Bitmaps {
    /// Notes a bitmap section, and returns the earlier bitmap if it refers to that.
    fn read(
        &mut self,
        window: &mut Window<'_>,
        section: Range<u64>,
    ) -> Result<Option<Arc<[u8]>>, DecodeError> {
        let header = Section(window.get(section.start, 6.min(section.end - section.start))?);
        header.require(6, "bitmap")?;
        match header.byte(6) {
            0 => *self = Self { range: Some(section.start + 6..section.end), bytes: None },
            codec::EARLIER_BITMAP => {
                let range = self.range.clone();
                let range =
                    range.ok_or_else(|| damaged("a field uses a bitmap that is not there"))?;
                if self.bytes.is_none() {
                    self.bytes = Some(window.bitmap(range)?);
                }
                return Ok(self.bytes.clone());
            }
            codec::NO_BITMAP => {}
            number => return Err(unsupported(format_args!("the predefined bitmap {number}"))),
        }
        Ok(None)
    }
}

/// What the identification section says of all fields of its message.
fn identify(section: Section<'_>, discipline: u8) -> Result<Product, DecodeError> {
    section.require(19, "identification")?;
    let parameter = Parameter {
        edition: 2,
        centre: section.unsigned(6, 2) as u16,
        subcentre: section.unsigned(8, 2) as u16,
        tables_version: section.byte(10),
        code: [discipline, 0, 0],
    };
    let parts = [15, 16, 17, 18, 19].map(|octet| section.byte(octet));
    let time = timestamp(section.unsigned(13, 2) as i64, parts)?;
    Ok(Product {
        quantity: Quantity { parameter, surfaces: [Surface::NONE; 2], ..Quantity::default() },
        reference_time: time,
        valid_time: time,
        digest: digest(0, section.0),
        ..Product::default()
    })
}

fn read_grid(section: Section<'_>) -> Result<Grid, DecodeError> {
    section.require(14, "grid definition")?;
    let grid = match section.unsigned(13, 2) {
        _ if section.byte(6) != 0 => return Err(unsupported("a predefined grid")),
        template @ (0 | 1 | 40 | 41) => geographic(section, template)?,
        template @ (10 | 20 | 30 | 31 | 140) => projected(section, template)?,
        template => {
            let name = match template {
                2 | 3 | 42 | 43 => "a stretched grid",
                4 | 5 => "a grid of variable resolution",
                12 => "a transverse Mercator grid",
                50..=53 | 61..=63 => "spectral coefficients in place of a grid",
                90 => "a satellite's view as its grid",
                100 | 101 => "an unstructured mesh",
                120 => "a radar's azimuths and ranges as its grid",
                150 => "a HEALPix grid",
                204 => "a curvilinear grid, whose coordinates are not in its definition",
                32768 | 32769 => "a rotated Arakawa grid",
                _ => "an unusual grid",
            };
            return Err(unsupported(format_args!("{name} (template 3.{template})")));
        }
    };
    let (claimed, points) = (section.unsigned(7, 4), grid.layout.points());
    if claimed != points as u64 {
        return Err(damaged(format_args!("a grid of {points} points claims {claimed}")));
    }
    Ok(grid)
}

fn geographic(section: Section<'_>, template: u64) -> Result<Grid, DecodeError> {
    let is_rotated = template % 2 == 1;
    let last_octet = if is_rotated { 84 } else { 72 };
    section.require(last_octet, "grid definition")?;
    // Angles are in millionths of a degree, unless a basic angle and its subdivisions are given.
    let given = |octet| {
        let number = section.unsigned(octet, 4);
        (number != 0 && !section.is_missing(octet, 4)).then_some(number as f64)
    };
    let (basic_angle, parts) = (given(39).unwrap_or(1.0), given(43).unwrap_or(1e6));
    let degrees = |octet| section.signed(octet, 4) as f64 * basic_angle / parts;
    let rotation = || Mapping::rotated((degrees(77), degrees(73)), section.ieee_float(81));
    let (rows, entry_len) = (section.unsigned(35, 4), usize::from(section.byte(11)));
    let row_lengths = match entry_len {
        _ if section.is_missing(35, 4) => return Err(unsupported("columns of different lengths")),
        1..=4 if section.is_missing(31, 4) => {
            section.require(last_octet + entry_len * rows as usize, "grid definition")?;
            let entry = |row| section.unsigned(last_octet + 1 + entry_len * row, entry_len);
            Some((0..rows as usize).map(entry).collect())
        }
        _ => None,
    };
    let has_step = section.byte(55) & 0x20 != 0 && !section.is_missing(64, 4);
    Geographic {
        size: (section.unsigned(31, 4), rows),
        first: (degrees(51), degrees(47)),
        last: (degrees(60), degrees(56)),
        longitude_step: has_step.then(|| degrees(64).abs()),
        // Files that were converted from GRIB 1 keep its precision.
        precision: 1e-3,
        gaussian: (template >= 40).then(|| section.unsigned(68, 4)),
        row_lengths,
        scanning: Scanning(section.byte(72)),
        mapping: is_rotated.then(rotation).transpose()?,
    }
    .grid()
}

fn projected(section: Section<'_>, template: u64) -> Result<Grid, DecodeError> {
    let degrees = |octet| section.signed(octet, 4) as f64 / 1e6;
    let metres = |octet| section.signed(octet, 4).abs() as f64 / 1e3;
    // The octets of the first step and of the scanning mode, and the last that is needed.
    let (projection, [step, scanning, last]) = match template {
        10 if section.unsigned(61, 4) != 0 && !section.is_missing(61, 4) => {
            return Err(unsupported("a Mercator grid at an angle to the equator"));
        }
        10 => (Projection::Mercator { true_latitude: degrees(48) }, [65, 60, 72]),
        20 => {
            // Some writers tell the south pole by the flag alone, and some by the latitude alone.
            let is_south = section.byte(64) & 0x80 != 0;
            let true_latitude = if is_south { -degrees(48).abs() } else { degrees(48) };
            (Projection::PolarStereographic { meridian: degrees(52), true_latitude }, [56, 65, 65])
        }
        140 => {
            (Projection::EqualAreaAzimuthal { centre: (degrees(51), degrees(47)) }, [56, 64, 64])
        }
        _ => {
            let (meridian, parallels) = (degrees(52), [degrees(66), degrees(70)]);
            (Projection::Conic { meridian, parallels, is_equal_area: template == 31 }, [56, 65, 73])
        }
    };
    section.require(last, "grid definition")?;
    Projected {
        projection,
        earth: earth(section)?,
        size: (section.unsigned(31, 4), section.unsigned(35, 4)),
        first: (degrees(43), degrees(39)),
        step: (metres(step), metres(step + 4)),
        scanning: Scanning(section.byte(scanning)),
    }
    .grid()
}

/// The shape of the earth, by code table 3.2.
fn earth(section: Section<'_>) -> Result<Earth, DecodeError> {
    let length = |octet| section.decimal(octet).unwrap_or(0.0);
    Ok(match section.byte(15) {
        0 => Earth::WMO_SPHERE,
        1 => Earth::stated(length(16), length(16))?,
        2 => Earth::IAU_1965,
        3 | 7 => Earth::stated(length(21), length(26))?,
        4 => Earth { major: 6_378_137.0, minor: 6_356_752.314_14 },
        5 => Earth { major: 6_378_137.0, minor: 6_356_752.314_245 },
        6 => Earth::sphere(6_371_229.0),
        8 => Earth::sphere(6_371_200.0),
        9 => Earth { major: 6_377_563.396, minor: 6_356_256.909 },
        shape => return Err(unsupported(format_args!("the shape of the earth {shape}"))),
    })
}
