//! Numbers in a GRIB section, addressed by octet from 1 as in the WMO's Manual on Codes.

use tilery_decode::DecodeError;

use super::damaged;

/// The bytes of a section, or its first ones. Octets past the end read as 0, so a parser first
/// [requires](Self::require) the last one that it needs.
#[derive(Clone, Copy, Debug)]
pub(super) struct Section<'a>(pub(super) &'a [u8]);

impl<'a> Section<'a> {
    /// Fails if the section, which `name` describes, ends before `octet`.
    pub(super) fn require(self, octet: usize, name: &str) -> Result<(), DecodeError> {
        if self.0.len() >= octet {
            return Ok(());
        }
        Err(damaged(format_args!("a {name} section has {} bytes, not {octet}", self.0.len())))
    }

    /// The bytes from `octet` to the end.
    pub(super) fn tail(self, octet: usize) -> &'a [u8] {
        self.0.get(octet - 1..).unwrap_or_default()
    }

    pub(super) fn byte(self, octet: usize) -> u8 {
        self.0.get(octet - 1).copied().unwrap_or(0)
    }

    /// An unsigned integer of up to 8 bytes.
    pub(super) fn unsigned(self, octet: usize, len: usize) -> u64 {
        (octet..octet + len).fold(0, |number, at| number << 8 | u64::from(self.byte(at)))
    }

    /// A signed integer, which GRIB stores as a sign bit and a magnitude.
    pub(super) fn signed(self, octet: usize, len: usize) -> i64 {
        with_sign(self.unsigned(octet, len), 8 * len as u32)
    }

    /// Whether all bits of a number are set, which means that it is not given.
    pub(super) fn is_missing(self, octet: usize, len: usize) -> bool {
        (octet..octet + len).all(|at| self.byte(at) == 0xff)
    }

    /// A GRIB 2 decimal: a scale factor, and then a four-byte integer. `None` if it is missing.
    pub(super) fn decimal(self, octet: usize) -> Option<f64> {
        let scale = if self.is_missing(octet, 1) { 0 } else { self.signed(octet, 1) };
        (!self.is_missing(octet + 1, 4)).then(|| shift(self.signed(octet + 1, 4) as f64, -scale))
    }

    pub(super) fn ieee_float(self, octet: usize) -> f64 {
        f32::from_bits(self.unsigned(octet, 4) as u32).into()
    }

    /// GRIB 1's float, that of the IBM 360: a sign, a power of 16, and a 24-bit fraction.
    pub(super) fn ibm_float(self, octet: usize) -> f64 {
        let (head, fraction) = (self.byte(octet), self.unsigned(octet + 1, 3) as f64);
        let magnitude = fraction * 16_f64.powi(i32::from(head & 0x7f) - 64 - 6);
        if head & 0x80 == 0 { magnitude } else { -magnitude }
    }
}

/// The value of a sign bit and a magnitude that take `bits` bits together.
pub(super) fn with_sign(number: u64, bits: u32) -> i64 {
    let sign = 1_u64.unbounded_shl(bits.wrapping_sub(1));
    if number & sign == 0 { number as i64 } else { -((number ^ sign) as i64) }
}

/// `value` times a power of ten. Dividing for negative powers makes 1 x 10^-1 exactly 0.1.
pub(super) fn shift(value: f64, power: i64) -> f64 {
    let factor = 10_f64.powi(power.unsigned_abs() as i32);
    if power < 0 { value / factor } else { value * factor }
}
