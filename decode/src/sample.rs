//! Sample types and nodata values.

use std::fmt;
use std::str::FromStr;

use bytemuck::Pod;

/// The type of a decoded sample. Kernels use the same numbering.
#[expect(missing_docs, reason = "the variants are Rust's number types")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SampleType {
    U8,
    I8,
    U16,
    I16,
    U32,
    I32,
    U64,
    I64,
    F32,
    F64,
}

/// Evaluates `$body` with `$name` standing for the Rust type of a [`SampleType`].
#[macro_export]
macro_rules! with_sample_type {
    ($sample:expr, $name:ident => $body:expr) => {
        $crate::with_sample_type!(
            $sample, $name, $body,
            U8 u8, I8 i8, U16 u16, I16 i16, U32 u32, I32 i32, U64 u64, I64 i64, F32 f32, F64 f64
        )
    };
    ($sample:expr, $name:ident, $body:expr, $($variant:ident $type:ty),*) => {
        match $sample {
            $($crate::SampleType::$variant => {
                type $name = $type;
                $body
            })*
        }
    };
}

impl SampleType {
    /// Every type, narrowest integers first.
    pub const ALL: [Self; 10] = [
        Self::U8,
        Self::I8,
        Self::U16,
        Self::I16,
        Self::U32,
        Self::I32,
        Self::U64,
        Self::I64,
        Self::F32,
        Self::F64,
    ];

    /// The size of one sample.
    pub fn bytes(self) -> usize {
        with_sample_type!(self, T => size_of::<T>())
    }

    /// Whether the type is `F32` or `F64`.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    /// Whether the type is a signed integer.
    pub fn is_signed_integer(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    /// The narrowest type that holds the values of both, as in `NumPy`.
    pub fn wider(self, other: Self) -> Self {
        let holds = |wide: Self, narrow: Self| {
            let keeps_sign = wide.is_signed_integer() || !narrow.is_signed_integer();
            let keeps_kind = wide.is_float() || (!narrow.is_float() && keeps_sign);
            wide == narrow || (wide.bytes() > narrow.bytes() && keeps_kind)
        };
        let candidates =
            Self::ALL.into_iter().filter(|&wide| holds(wide, self) && holds(wide, other));
        candidates.min_by_key(|sample| sample.bytes()).unwrap_or(Self::F64)
    }

    /// The name that `NumPy` uses.
    pub fn name(self) -> &'static str {
        [
            "uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64", "float32",
            "float64",
        ][self as usize]
    }
}

/// A Rust type that a [`SampleType`] stands for.
pub trait Sample: Pod + PartialOrd + Send + Sync + fmt::Debug {
    /// The matching [`SampleType`].
    const TYPE: SampleType;

    /// The nearest `f64`.
    fn to_f64(self) -> f64;

    /// Converts from `f64`. Integers round half up and saturate; NaN gives 0.
    fn from_f64(value: f64) -> Self;

    /// The sample held in the low bytes of `bits`.
    #[inline(always)]
    fn from_low_bytes(bits: u64) -> Self {
        bytemuck::pod_read_unaligned(&bits.to_le_bytes()[..size_of::<Self>()])
    }

    /// The inverse of [`Self::from_low_bytes`].
    #[inline(always)]
    fn to_low_bytes(self) -> u64 {
        let mut bytes = [0; 8];
        bytes[..size_of::<Self>()].copy_from_slice(bytemuck::bytes_of(&self));
        u64::from_le_bytes(bytes)
    }

    /// Whether the sample is NaN or lies in `low..=high`.
    #[inline(always)]
    fn is_missing(self, (low, high): (Self, Self)) -> bool {
        // Integers are never NaN, and this comparison needs no test of the type.
        !(self < low || self > high)
    }
}

macro_rules! samples {
    ($round:expr; $($variant:ident $type:ty),*) => {$(
        #[allow(clippy::cast_lossless, reason = "one cast serves every type")]
        impl Sample for $type {
            const TYPE: SampleType = SampleType::$variant;

            #[inline(always)]
            fn to_f64(self) -> f64 {
                self as f64
            }

            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                $round(value) as Self
            }
        }
    )*};
}

samples!(|value: f64| (value + 0.5).floor(); U32 u32, I32 i32, U64 u64, I64 i64);
samples!(|value| round_within(value, Self::MIN.into(), Self::MAX.into()); U8 u8, I8 i8, U16 u16, I16 i16);
samples!(std::convert::identity; F32 f32, F64 f64);

/// Rounds half up and clamps, like a saturating cast, but in a way that vectorises.
#[inline(always)]
fn round_within(value: f64, min: f64, max: f64) -> i32 {
    let rounded = if value.is_nan() { 0.0 } else { (value + 0.5).floor() };
    let rounded = if rounded > min { rounded } else { min };
    let rounded = if rounded < max { rounded } else { max };
    // SAFETY: the value lies between the limits of a narrow integer.
    unsafe { rounded.to_int_unchecked() }
}

/// A declared nodata value. Integers are kept apart because an `f64` cannot hold every 64-bit one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Nodata {
    /// An integer.
    Integer(i128),
    /// A fraction, a huge number, an infinity or NaN.
    Float(f64),
}

impl Nodata {
    /// The nearest `f64`.
    pub fn to_f64(self) -> f64 {
        match self {
            Self::Integer(value) => value as f64,
            Self::Float(value) => value,
        }
    }
}

impl FromStr for Nodata {
    type Err = std::num::ParseFloatError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        if let Ok(integer) = text.parse() {
            return Ok(Self::Integer(integer));
        }
        // Old Windows programs and some locales spell numbers their own way.
        let value: f64 = match text {
            "1.#QNAN" | "-1.#QNAN" | "1.#IND" | "-1.#IND" => f64::NAN,
            "1.#INF" => f64::INFINITY,
            "-1.#INF" => f64::NEG_INFINITY,
            _ => text.replacen(',', ".", 1).parse()?,
        };
        let is_integer = value.fract() == 0.0 && value.abs() <= u64::MAX as f64;
        Ok(if is_integer { Self::Integer(value as i128) } else { Self::Float(value) })
    }
}

impl fmt::Display for Nodata {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(value) => write!(f, "{value}"),
            Self::Float(value) if value.is_nan() => f.write_str("nan"),
            Self::Float(value) => write!(f, "{value:?}"),
        }
    }
}

tilery_gpu::shared_struct! {
    /// Which samples of one type are missing: NaN, and those from `low` to `high`.
    /// Each field holds a sample in its low bytes.
    #[derive(PartialEq, Eq)]
    pub struct Missing {
        /// The lowest missing value. Above `high` when only NaN is missing.
        low: u64,
        /// The highest missing value.
        high: u64,
        /// What to write for a missing sample.
        fill: u64,
    }
}

impl Missing {
    /// A tag such as `-3.40282e+38` is a float's extreme, printed with too few digits.
    const EXTREME_TOLERANCE: f64 = 1e-5;
    /// How far a float may lie from nodata, relative to it. GDAL allows this in `float64` too,
    /// whose values often were `float32` once.
    const TOLERANCE: f64 = 4.0 * f32::EPSILON as f64;

    /// The rule for samples of a type. A value that the type cannot hold matches nothing.
    pub fn new(sample: SampleType, nodata: Option<Nodata>) -> Self {
        with_sample_type!(sample, T => Self::of::<T>(nodata))
    }

    fn of<T: Sample>(nodata: Option<Nodata>) -> Self {
        let bits = |value: f64| T::from_f64(value).to_low_bytes();
        let exactly = |value: u64| Self { low: value, high: value, fill: value };
        let only_nan = Self { low: bits(1.0), high: bits(0.0), fill: bits(f64::NAN) };
        match nodata {
            Some(nodata) if T::TYPE.is_float() && !nodata.to_f64().is_nan() => {
                let max = if T::TYPE == SampleType::F32 { f64::from(f32::MAX) } else { f64::MAX };
                let [fill, inner, outer] = Self::float_range(nodata.to_f64(), max);
                Self { low: bits(inner.min(outer)), high: bits(inner.max(outer)), fill: bits(fill) }
            }
            // GDAL casts a fraction to the band's type.
            Some(Nodata::Float(value)) if value.fract().abs() > 0.0 => {
                let is_in_range = value > 0.0 || T::TYPE.is_signed_integer();
                Self::of::<T>(is_in_range.then_some(Nodata::Integer(value as i128)))
            }
            Some(Nodata::Integer(value)) => {
                let width = 8 * size_of::<T>();
                let min = if T::TYPE.is_signed_integer() { -1 << (width - 1) } else { 0 };
                let fits = (min..min + (1_i128 << width)).contains(&value);
                if fits {
                    exactly(T::from_low_bytes(value as u64).to_low_bytes())
                } else {
                    only_nan
                }
            }
            _ => only_nan,
        }
    }

    /// A float nodata value, and the values nearest to and farthest from zero that GDAL masks with it.
    fn float_range(nodata: f64, max: f64) -> [f64; 3] {
        let is_near = |extreme: f64| (nodata.abs() / extreme - 1.0).abs() < Self::EXTREME_TOLERANCE;
        let size = if is_near(max) { max } else { nodata.abs() };
        let tolerance =
            if is_near(f32::MAX.into()) { 2.0 * Self::EXTREME_TOLERANCE } else { Self::TOLERANCE };
        let sizes = if size > max / 2.0 && size <= max {
            // GDAL's tolerance grows with the sum of value and nodata, so it is infinite where that overflows.
            let overflow = if max == f64::MAX { 2.0_f64.powi(970) } else { 2.0_f64.powi(103) };
            [size, (max - size + overflow).min(size * (1.0 - tolerance)), max]
        } else {
            [size, size * (1.0 - tolerance), size * (1.0 + tolerance)]
        };
        sizes.map(|size| size.copysign(nodata))
    }

    /// The argument for [`Sample::is_missing`].
    #[inline(always)]
    pub fn range<T: Sample>(&self) -> (T, T) {
        (T::from_low_bytes(self.low), T::from_low_bytes(self.high))
    }

    /// Whether any sample of the type can be missing.
    pub fn can_occur(&self, sample: SampleType) -> bool {
        sample.is_float() || self.low == self.high
    }

    /// The nodata value that describes `fill`, if samples can be missing.
    pub fn nodata(&self, sample: SampleType) -> Option<Nodata> {
        let value = with_sample_type!(sample, T => T::from_low_bytes(self.fill).to_f64());
        self.can_occur(sample).then(|| match sample {
            SampleType::F32 | SampleType::F64 => Nodata::Float(value),
            SampleType::U64 => Nodata::Integer(self.fill.into()),
            SampleType::I64 => Nodata::Integer((self.fill as i64).into()),
            _ => Nodata::Integer(value as i128),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn missing<T: Sample>(nodata: &str, value: T) -> bool {
        value.is_missing(Missing::new(T::TYPE, nodata.parse().ok()).range())
    }

    #[test]
    fn mixed_types_widen_as_in_numpy() {
        use SampleType::{F32, F64, I8, I16, I32, I64, U8, U16, U64};
        for (a, b, both) in [
            (U8, U8, U8),
            (U8, I8, I16),
            (U8, U16, U16),
            (U16, I16, I32),
            (I16, F32, F32),
            (I32, F32, F64),
            (U64, I64, F64),
        ] {
            assert_eq!((a.wider(b), b.wider(a)), (both, both));
        }
    }

    #[test]
    fn nodata_is_compared_in_the_sample_type() {
        assert!(missing("-9999.0", -9999_i16));
        assert!(missing("0.1", 0.1_f32));
        assert!(missing("-9999,5", -9999.5_f64));
        assert!(missing("18446744073709551615", u64::MAX));
        assert!(!missing("18446744073709551615", u64::MAX - 1));
    }

    #[test]
    fn a_value_that_the_type_cannot_hold_matches_nothing() {
        for nodata in ["-10000", "256", "-0.5", "nan", "inf", "absent"] {
            assert!((0..=255_u8).all(|value| !missing(nodata, value)), "{nodata}");
        }
    }

    #[test]
    fn nan_is_always_missing_and_short_spellings_match_the_extreme() {
        assert!(missing("absent", f32::NAN) && missing("5", f64::NAN));
        assert!(missing("-3.40282e+38", f32::MIN) && missing("-3.4028235e+38", f32::MIN));
        assert!(missing("1.79769e+308", f64::MAX));
        assert!(missing("-3.40282e+38", f64::from(f32::MIN)) && missing("inf", f32::INFINITY));
        assert!(!missing("-3.40282e+38", -1e30_f32) && !missing("absent", 0.5_f32));
    }
}
