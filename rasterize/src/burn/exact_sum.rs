//! Sums of floats as wide fixed-point numbers, rounded once at the end. `exact_sum.cuh` is the
//! twin.
//!
//! Each limb stands for 32 bits and is held in 64, so carries can wait until the end.

use rayon::prelude::*;

pub(super) const LIMB_BITS: i32 = 32;
pub(super) const LIMB_MASK: i64 = 0xffff_ffff;
const VALUES_PER_THREAD: usize = 1 << 15;

/// A fixed-point format that holds every value of a column exactly.
#[derive(Clone, Copy, Debug)]
pub(super) struct FixedPoint {
    /// The first limb's unit is two to this power.
    pub(super) lowest_power: i32,
    pub(super) count: u32,
}

/// A finite value's magnitude as an integer times a power of two.
#[inline(always)]
fn decompose(value: f64) -> (u64, i32) {
    let (biased, fraction) = ((value.to_bits() >> 52) as i32 & 0x7ff, value.to_bits() << 12 >> 12);
    (fraction | u64::from(biased != 0) << 52, biased.max(1) - 1075)
}

impl FixedPoint {
    pub(super) const INTEGERS: Self = Self { lowest_power: 0, count: 1 };
    /// The format that holds only zero.
    pub(super) const EMPTY: Self = Self { lowest_power: 0, count: 0 };

    /// This format with the limbs that a finite value needs, or `None` if it has them already.
    #[inline(always)]
    pub(super) fn widened_for(self, value: f64) -> Option<Self> {
        let (digits, power) = decompose(value);
        let high = power + digits.checked_ilog2()? as i32;
        let low = power + digits.trailing_zeros() as i32;
        let (start, end) = (self.lowest_power, self.lowest_power + LIMB_BITS * self.count as i32);
        if low >= start && high < end {
            return None;
        }
        let (low, high) =
            if self.count == 0 { (low, high) } else { (low.min(start), high.max(end - 1)) };
        let lowest_power = low.div_euclid(LIMB_BITS) * LIMB_BITS;
        Some(Self { lowest_power, count: ((high - lowest_power) / LIMB_BITS + 1) as u32 })
    }

    /// The number of limbs that widening has added below those of `narrower`.
    pub(super) fn limbs_below(self, narrower: Self) -> usize {
        ((narrower.lowest_power - self.lowest_power) / LIMB_BITS) as usize
    }

    pub(super) fn for_values(values: &[f64]) -> Self {
        let widen = |a: (i32, i32), b: (i32, i32)| (a.0.min(b.0), a.1.max(b.1));
        let bits = |&value: &f64| {
            let (digits, power) = decompose(value);
            (power + digits.trailing_zeros() as i32, power + digits.ilog2() as i32)
        };
        let of_piece = |values: &[f64]| {
            values
                .iter()
                .filter(|value| value.is_finite() && **value != 0.0)
                .map(bits)
                .reduce(widen)
        };
        let range = values.par_chunks(VALUES_PER_THREAD).filter_map(of_piece).reduce_with(widen);
        range.map_or(Self::INTEGERS, |(lowest_power, highest)| Self {
            lowest_power,
            count: ((highest - lowest_power) / LIMB_BITS + 1) as u32,
        })
    }

    /// The limbs that a value of the column adds to, and the amounts.
    #[inline(always)]
    pub(super) fn pieces(self, value: f64) -> impl Iterator<Item = (usize, i64)> {
        let (digits, power) = decompose(value);
        let shift = power - self.lowest_power;
        let placed = u128::from(digits >> (-shift).clamp(0, 63)) << (shift.max(0) % LIMB_BITS);
        let (first, sign) = ((shift.max(0) / LIMB_BITS) as usize, if value < 0.0 { -1 } else { 1 });
        let piece = move |index: usize| (placed >> (32 * index)) as i64 & LIMB_MASK;
        (0..3).map(move |index| (first + index, sign * piece(index))).filter(|piece| piece.1 != 0)
    }

    /// The nearest `f64` to a sum, with ties to even.
    pub(super) fn round(self, limbs: &[i64]) -> f64 {
        let top_carry = limbs.iter().fold(0, |carry, limb| (limb + carry) >> LIMB_BITS);
        let sign = if top_carry < 0 { -1 } else { 1 };
        // The highest digit that is not zero, the two below it, and whether any lower one is not.
        let (mut carry, mut recent, mut below, mut highest) = (0, [0_u64; 3], false, None);
        for (limb, index) in limbs.iter().chain(&[0]).zip(0..) {
            let total = sign * limb + carry;
            (carry, below) = (total >> LIMB_BITS, below || recent[2] != 0);
            recent = [(total & LIMB_MASK) as u64, recent[0], recent[1]];
            if recent[0] != 0 {
                highest = Some((recent, below, index));
            }
        }
        let Some(([high, middle, low], below, index)) = highest else { return 0.0 };
        let spare = high.leading_zeros() - 32;
        let kept = (high << 32 | middle) << spare | low << spare >> 32;
        // The lowest of 64 bits is far below the 53 that stay, so it serves as the sticky bit.
        let rounded = (kept | u64::from(below || (low << spare) as u32 != 0)) as f64;
        let power = self.lowest_power + LIMB_BITS * (index - 1) - spare as i32;
        let two_to = |power: i32| f64::from_bits(((power + 1023) as u64) << 52);
        sign as f64 * rounded * two_to(power / 2) * two_to(power - power / 2)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sum(values: &[f64]) -> f64 {
        let format = FixedPoint::for_values(values);
        let mut limbs = vec![0; format.count as usize];
        for (limb, piece) in values.iter().flat_map(|&value| format.pieces(value)) {
            limbs[limb] += piece;
        }
        format.round(&limbs)
    }

    #[test]
    fn hard_sums_are_rounded_once() {
        let (half_ulp, tiny) = (2_f64.powi(-53), f64::from_bits(1));
        for (values, expected) in [
            (&[1e16, 1.0, -1e16][..], 1.0),
            (&[0.1; 10], 1.0),
            (&[1.0, half_ulp], 1.0),
            (&[1.0, half_ulp, tiny], 1.0_f64.next_up()),
            (&[-1.0, -half_ulp, -tiny], -(1.0_f64.next_up())),
            (&[1.0_f64.next_up(), half_ulp], 1.0_f64.next_up().next_up()),
            (&[f64::MAX, f64::MAX, -f64::MAX], f64::MAX),
            (&[f64::MAX, f64::MAX], f64::INFINITY),
            (&[1e308, tiny, tiny, -1e308], 2.0 * tiny),
            (&[2.5, -0.0, -2.5], 0.0),
        ] {
            assert_eq!(sum(values).to_bits(), expected.to_bits(), "{values:?}");
        }
    }

    #[test]
    fn sums_equal_those_of_wide_integers() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let scale = 2_f64.powi(random.i32(-900..800));
            let integers: Vec<i128> = (0..random.usize(1..20))
                .map(|_| i128::from(random.i64(..) >> random.u32(11..64)) << random.u32(..60))
                .collect();
            let values: Vec<_> = integers.iter().map(|&integer| integer as f64 * scale).collect();
            assert_eq!(sum(&values), integers.iter().sum::<i128>() as f64 * scale, "{values:?}");
        }
    }
}
