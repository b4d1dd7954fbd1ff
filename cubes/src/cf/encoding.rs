//! How a variable's stored numbers become physical values: packing, fill values and valid ranges.

use tilery_decode::{
    Class, Classes, DecodeError, Missing, Nodata, Sample, SampleType, with_sample_type,
};

use super::lookup::{listed, number, numbers};
use crate::{Attribute, Attributes, Variable};

/// NetCDF's default fill for floats, which marks what was never written, is just below 1e37.
const DEFAULT_FILLS: std::ops::Range<f64> = 9.96e36..9.97e36;

/// The meaning of a variable's stored numbers.
#[derive(Clone, Debug, PartialEq)]
pub struct Encoding {
    /// The type of the stored numbers, after `_Unsigned`.
    pub sample: SampleType,
    /// The scale and offset, from stored to physical values.
    pub scaling: (f64, f64),
    /// The stored value that stands for every kind of missing value.
    pub nodata: Option<Nodata>,
    /// The other stored values that are missing.
    pub(super) also_missing: Vec<f64>,
    /// The lowest and highest valid stored value, if any but `nodata` lies outside them.
    pub(super) valid: Option<[f64; 2]>,
}

impl Encoding {
    /// The encoding of a numeric variable.
    pub(super) fn of(variable: &Variable) -> Option<Self> {
        let (stored, attributes) = (variable.sample()?, &variable.attributes);
        let sample = with_sign(stored, attributes);
        let scale = number(attributes, "scale_factor").filter(|scale| scale.is_normal());
        let offset = number(attributes, "add_offset").filter(|offset| offset.is_finite());
        let scaling = (scale.unwrap_or(1.0), offset.unwrap_or(0.0));
        let declared = ["_FillValue", "missing_value"].into_iter();
        let mut fills: Vec<_> = declared.flat_map(|name| values(attributes, name)).collect();
        if fills.is_empty() && DEFAULT_FILLS.contains(&variable.fill.to_f64()) {
            fills.push(variable.fill);
        }
        let in_type = |fill| Missing::new(sample, Some(as_unsigned(fill, stored, sample)));
        let mut fills: Vec<_> =
            fills.into_iter().filter_map(|it| in_type(it).nodata(sample)).collect();
        fills.retain(|fill| !fill.to_f64().is_nan());
        let mut nodata = fills.first().copied();
        let mut also_missing: Vec<_> = fills.iter().map(|fill| fill.to_f64()).collect();
        also_missing.retain(|&fill| Some(fill) != nodata.map(Nodata::to_f64));
        let [min, max] = with_sample_type!(sample, T => [f64::MIN, f64::MAX].map(|end| T::from_f64(end).to_f64()));
        let valid = valid_range(attributes, (stored, sample), scaling).filter(|&[low, high]| {
            let is_only_nodata = |end: f64, limit: f64| {
                (end - limit).abs() <= 1.0 && nodata.is_some_and(|nodata| nodata.to_f64() == end)
            };
            (low > min && !is_only_nodata(min, low)) || (high < max && !is_only_nodata(max, high))
        });
        if let Some([low, _]) = valid.filter(|_| !sample.is_float()) {
            nodata.get_or_insert(Nodata::Integer(if low > min { min } else { max } as i128));
        }
        Some(Self { sample, scaling, nodata, also_missing, valid })
    }

    /// Whether stored values must be scaled to give physical ones.
    pub fn is_packed(&self) -> bool {
        self.scaling != (1.0, 0.0)
    }
}

/// Every physical value of a coordinate, with NaN for a fill value. Valid ranges do not apply, since
/// those of coordinates are often left over from before a subset or a shift of longitudes.
pub(super) fn read_physical(variable: &Variable) -> Result<Vec<f64>, DecodeError> {
    let mut values = variable.read_numbers()?;
    to_physical(variable, &mut values);
    Ok(values)
}

/// Converts some of a coordinate's stored values, as [`read_physical`] does.
pub(super) fn to_physical(variable: &Variable, values: &mut [f64]) {
    let Some(encoding) = Encoding::of(variable) else { return };
    let Encoding { sample, scaling: (scale, offset), .. } = encoding;
    let bits = 8 * sample.bytes() as i32;
    let is_reinterpreted = variable.sample() != Some(sample) && !sample.is_signed_integer();
    // Zarr 2 gives every array a fill value, by default 0, which is also a fine coordinate.
    let nodata = encoding.nodata.map(Nodata::to_f64).filter(|&fill| fill != 0.0);
    for value in values {
        if is_reinterpreted && *value < 0.0 {
            *value += 2.0_f64.powi(bits);
        }
        let is_missing = Some(*value) == nodata || encoding.also_missing.contains(value);
        *value = if is_missing { f64::NAN } else { *value * scale + offset };
    }
}

/// The stored type, with the sign that `_Unsigned` gives it. NetCDF-3 has only signed integers.
fn with_sign(stored: SampleType, attributes: &Attributes) -> SampleType {
    use SampleType::{I8, I16, I32, I64, U8, U16, U32, U64};
    let said = attributes.text("_Unsigned").and_then(|text| text.to_lowercase().parse().ok());
    let said = said.or_else(|| attributes.json("_Unsigned")?.as_bool());
    let mut pairs = [[I8, U8], [I16, U16], [I32, U32], [I64, U64]].into_iter();
    let pair = pairs.find(|pair| pair.contains(&stored));
    pair.zip(said).map_or(stored, |(pair, is_unsigned)| pair[usize::from(is_unsigned)])
}

/// An attribute's value as the data's bits are read, if `_Unsigned` changes that.
fn as_unsigned(value: Nodata, stored: SampleType, sample: SampleType) -> Nodata {
    let turn = 1_i128 << (8 * sample.bytes());
    let number = value.to_f64();
    let integer = if let Nodata::Integer(integer) = value { integer } else { number as i128 };
    match () {
        () if stored == sample || number.fract() != 0.0 => value,
        () if sample.is_signed_integer() && integer >= turn / 2 => Nodata::Integer(integer - turn),
        () if !sample.is_signed_integer() && integer < 0 => Nodata::Integer(integer + turn),
        () => value,
    }
}

fn values(attributes: &Attributes, name: &str) -> Vec<Nodata> {
    match attributes.get(name) {
        Some(Attribute::Numbers { values, .. }) => values.clone(),
        _ => listed(attributes, name).filter_map(|word| word.parse().ok()).collect(),
    }
}

/// The valid range in stored values. CF wants it so, but many packed files give physical ones as floats.
fn valid_range(
    attributes: &Attributes,
    (stored, sample): (SampleType, SampleType),
    (scale, offset): (f64, f64),
) -> Option<[f64; 2]> {
    let end = |name: &str, index: usize| {
        let Attribute::Numbers { values, sample: own } = attributes.get(name)? else { return None };
        let value = *values.get(index).filter(|value| !value.to_f64().is_nan())?;
        let is_float = own.map_or(matches!(value, Nodata::Float(_)), SampleType::is_float);
        // Integers on floats are left over from a packing that a program has undone.
        let value = as_unsigned(value, stored, sample).to_f64();
        (is_float || !sample.is_float()).then_some((value, is_float && !sample.is_float()))
    };
    let ends = match (end("valid_range", 0), end("valid_range", 1)) {
        (low @ Some(_), high @ Some(_)) => [low, high],
        _ => [end("valid_min", 0), end("valid_max", 0)],
    };
    let is_physical = (scale, offset) != (1.0, 0.0) && ends.iter().flatten().any(|end| end.1);
    let [low, high] =
        [(ends[0], f64::NEG_INFINITY), (ends[1], f64::INFINITY)].map(|(end, open)| {
            let value = end.map_or(open, |(value, _)| value);
            match sample {
                _ if is_physical => ((value - offset) / scale).round(),
                SampleType::F32 => f64::from(value as f32),
                _ => value,
            }
        });
    let [low, high] = if is_physical && scale < 0.0 { [high, low] } else { [low, high] };
    (low <= high && ends.iter().any(Option::is_some)).then_some([low, high])
}

/// The classes that `flag_values` and `flag_meanings` name. Bit fields have none.
pub(super) fn classes(variable: &Variable, encoding: &Encoding) -> Option<Classes> {
    let (attributes, stored) = (&variable.attributes, variable.sample()?);
    let flags = numbers(attributes, "flag_values").filter(|_| !encoding.is_packed())?;
    let meanings: Vec<_> = listed(attributes, "flag_meanings").collect();
    let class = |(&flag, meaning): (&f64, &&str)| Class {
        values: [as_unsigned(Nodata::Float(flag), stored, encoding.sample).to_f64(); 2],
        name: meaning.replace('_', " "),
        colour: None,
    };
    let is_sound = meanings.len() == flags.len() && attributes.get("flag_masks").is_none();
    is_sound.then(|| flags.iter().zip(&meanings).map(class).collect())
}
