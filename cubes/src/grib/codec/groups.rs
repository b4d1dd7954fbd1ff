//! Packings that split the values into groups, each with its own minimum and width: GRIB 2's complex
//! packing (templates 5.2 and 5.3), and ECMWF's extension of GRIB 1's second-order packing.

use super::Scale;
use super::bits::{Bits, width};
use crate::grib::section::{Section, with_sign};

/// Decodes GRIB 2's complex packing, given the data representation section.
pub(super) fn decode_complex(
    section: Section<'_>,
    scale: Scale,
    data: &[u8],
    out: &mut [f32],
) -> Result<(), String> {
    let (count, missing_kinds) = (section.unsigned(32, 4) as usize, section.byte(23));
    if count == 0 {
        out.fill(scale.constant());
        return Ok(());
    } else if count > out.len() + 1 || missing_kinds > 2 {
        return Err(format!("it claims {count} groups and {missing_kinds} kinds of missing value"));
    }
    let mut bits = Bits::new(data);
    let differences = match section.unsigned(10, 2) {
        3 if section.byte(48) > 0 => {
            let descriptor_width = width(8 * u32::from(section.byte(49)))?;
            Differences::read(&mut bits, section.byte(48), descriptor_width)?
        }
        _ => Differences::default(),
    };
    let widths = [width(section.byte(20))?, width(section.byte(37))?, width(section.byte(47))?];
    let mut lists =
        [bits.list(count, widths[0])?, bits.list(count, widths[1])?, bits.list(count, widths[2])?];
    let (min_width, min_len) = (section.unsigned(36, 1), section.unsigned(38, 4));
    let (len_step, last_len) = (section.unsigned(42, 1), section.unsigned(43, 4));
    let groups = (0..count).map(|index| {
        let [minimum, width, len] = [0, 1, 2].map(|list| lists[list].read(widths[list]));
        let len = if index + 1 == count { last_len } else { min_len + u64::from(len) * len_step };
        Group { minimum, width: min_width + u64::from(width), len: len as usize }
    });
    let values = Values { bits, scale, differences, missing_kinds, minimum_width: widths[0] };
    values.decode(groups, out)
}

/// Decodes GRIB 1's general extended second-order packing, given the data section.
pub(super) fn decode_second_order(
    section: Section<'_>,
    scale: Scale,
    out: &mut [f32],
) -> Result<(), String> {
    let count = (section.unsigned(21, 1) << 16 | section.unsigned(17, 2)) as usize;
    let (order, mut bits) = (section.byte(14) & 3, Bits::new(section.tail(26)));
    if count > out.len() || usize::from(order) > out.len() {
        return Err(format!("it claims {count} groups for {} values", out.len()));
    }
    let mut differences = Differences::default();
    if order > 0 {
        let descriptor_width = width(bits.read(8))?;
        differences = Differences::read(&mut bits, order, descriptor_width)?;
    }
    let widths = [width(section.byte(22))?, width(section.byte(23))?, width(section.byte(11))?];
    let mut lists =
        [bits.list(count, widths[0])?, bits.list(count, widths[1])?, bits.list(count, widths[2])?];
    let groups = (0..count).map(|_| {
        let [width, len, minimum] = [0, 1, 2].map(|list| lists[list].read(widths[list]));
        Group { minimum, width: width.into(), len: len as usize }
    });
    // Unlike in GRIB 2, the first values have no placeholders in the groups.
    let first = Group { minimum: 0, width: 0, len: order.into() };
    let values = Values { bits, scale, differences, missing_kinds: 0, minimum_width: widths[2] };
    values.decode(std::iter::once(first).chain(groups), out)
}

struct Group {
    minimum: u32,
    width: u64,
    len: usize,
}

/// Spatial differencing: each packed value is a difference of some order between the values.
#[derive(Clone, Copy, Default)]
struct Differences {
    order: usize,
    /// The values that have too few before them to be differences.
    first: [i64; 3],
    /// The smallest difference, which was subtracted from all.
    minimum: i64,
}

impl Differences {
    fn read(bits: &mut Bits<'_>, order: u8, width: u32) -> Result<Self, String> {
        let (order, mut first) = (usize::from(order), [0; 3]);
        let unknown = || format!("it claims differences of order {order}");
        first.get_mut(..order).ok_or_else(unknown)?.fill_with(|| bits.read(width).into());
        let minimum = with_sign(bits.read(width).into(), width);
        bits.align();
        Ok(Self { order, first, minimum })
    }
}

/// The packed values of all groups.
struct Values<'a> {
    bits: Bits<'a>,
    scale: Scale,
    differences: Differences,
    /// How many of the largest integers of a width mean that a value is missing: 0, 1 or 2.
    missing_kinds: u8,
    /// The width of the groups' minima. A group of width 0 is missing if its minimum says so.
    minimum_width: u32,
}

impl Values<'_> {
    fn decode(self, groups: impl Iterator<Item = Group>, out: &mut [f32]) -> Result<(), String> {
        match self.differences.order {
            0 => self.decode_order::<0>(groups, out),
            1 => self.decode_order::<1>(groups, out),
            2 => self.decode_order::<2>(groups, out),
            _ => self.decode_order::<3>(groups, out),
        }
    }

    fn decode_order<const ORDER: usize>(
        self,
        groups: impl Iterator<Item = Group>,
        mut out: &mut [f32],
    ) -> Result<(), String> {
        let Self { mut bits, scale, differences, missing_kinds, minimum_width } = self;
        let first_missing = |width: u32| (1_i64 << width) - i64::from(missing_kinds);
        // The last three values that were not missing, latest first.
        let (mut recent, mut seen) = ([0_i64; 3], 0);
        for group in groups {
            let (minimum, width) = (i64::from(group.minimum), width(group.width)?);
            let values = out.split_off_mut(..group.len).ok_or("its groups hold too many values")?;
            if width == 0 && minimum >= first_missing(minimum_width) {
                values.fill(f32::NAN);
                continue;
            }
            let limit = if width == 0 { 1 } else { first_missing(width) };
            for value in values {
                let packed = i64::from(bits.read(width));
                if packed >= limit {
                    *value = f32::NAN;
                    continue;
                }
                let [a, b, c] = recent;
                let predicted = match ORDER {
                    0 => 0,
                    1 => a,
                    2 => a.wrapping_mul(2).wrapping_sub(b),
                    _ => a.wrapping_sub(b).wrapping_mul(3).wrapping_add(c),
                };
                let mut integer = predicted.wrapping_add(packed + minimum + differences.minimum);
                if seen < ORDER {
                    (integer, seen) = (differences.first[seen], seen + 1);
                }
                (recent, *value) = ([integer, a, b], scale.apply(integer as f64));
            }
            bits.check()?;
        }
        if out.is_empty() { Ok(()) } else { Err("its groups hold too few values".into()) }
    }
}
