//! Band maths.

use tilery_config::Limits;
use tilery_decode::SampleType;

use super::band_names::BandNames;
use super::builder::{Builder, Value};
use super::syntax::{Inputs, Trees};
use super::tree::emit;
use super::{Calculation, MissingInput};
use crate::StyleError;

/// Parsed band maths: one or more outputs, separated by `;`.
#[derive(Clone, Debug)]
pub struct Expression(Trees);

impl Expression {
    /// Parses text such as `(b4-b3)/(b4+b3)`.
    pub fn parse(text: &str, names: &BandNames<'_>, limits: &Limits) -> Result<Self, StyleError> {
        let parsed = Trees::parse(text, Inputs::Bands(names), limits.max_expression_depth())?;
        if parsed.inputs.is_empty() {
            return Err(StyleError("it uses no band; bands are b1, b2 and so on".into()));
        }
        Ok(Self(parsed))
    }

    /// Whether the expression would mean something else, or nothing, without the bands' names.
    pub fn uses_names(&self) -> bool {
        self.0.uses_names
    }

    /// The bands that the expression uses, counted from 0, in rising order.
    pub fn bands(&self) -> &[u32] {
        &self.0.inputs
    }

    /// Compiles the expression for a raster buffer of [`Self::bands`], which each get a scale and
    /// offset first.
    ///
    /// In an image, a pixel that lacks a number in any output lacks all: the others would show a
    /// false colour.
    pub fn compile(
        &self,
        scaling: &[(f64, f64)],
        is_image: bool,
    ) -> Result<Calculation, StyleError> {
        let builder = Builder::default();
        let outputs = self.outputs(&builder, scaling);
        // Zero where every output is finite, and otherwise NaN.
        let poison = (is_image && outputs.len() > 1).then(|| {
            outputs.iter().fold(builder.constant(0.0), |poison, &output| poison + output * 0.0)
        });
        for output in outputs {
            builder.output(poison.map_or(output, |poison| output + poison));
        }
        builder.finish(SampleType::F64, MissingInput::Hide)
    }

    /// Compiles a condition, as [`Self::compile`] does. The result has data only where it is true,
    /// which is where it is a number other than zero. A missing input is NaN to it.
    pub fn compile_condition(&self, scaling: &[(f64, f64)]) -> Result<Calculation, StyleError> {
        let builder = Builder::default();
        let [condition] = self.outputs(&builder, scaling)[..] else {
            return Err(StyleError("it must be one condition, such as b1 > 100".into()));
        };
        builder.output(condition.equals(condition).select(condition, 0.0).select(1.0, f64::NAN));
        builder.finish(SampleType::U8, MissingInput::Fill)
    }

    fn outputs<'a>(&self, builder: &'a Builder, scaling: &[(f64, f64)]) -> Vec<Value<'a>> {
        let band = |index: usize| match scaling.get(index) {
            None | Some((1.0, 0.0)) => builder.band(index),
            Some(&(scale, offset)) => builder.band(index) * scale + offset,
        };
        let position = |band: usize| self.bands().partition_point(|&used| (used as usize) < band);
        emit(&self.0.nodes, builder, |input| band(position(input)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{RasterBuffer, RasterShape};

    /// The first output for each pair of `b1` and `b2`; NaN where the pixel is hidden.
    fn evaluate(text: &str, inputs: &[[f64; 2]]) -> Vec<f64> {
        let calculation = Expression::parse(
            &format!("{text}; b1*0; b2*0"),
            &BandNames::default(),
            &Limits::default(),
        )
        .unwrap()
        .compile(&[], false)
        .unwrap();
        let mut from =
            RasterBuffer::new(RasterShape::new((inputs.len() as u32, 1), 2, SampleType::F64));
        from.parts_mut::<f64>().0.copy_from_slice(inputs.as_flattened());
        from.parts_mut::<f64>().1.fill(255);
        let mut to = RasterBuffer::new(calculation.shape(from.shape().size()));
        calculation.run(&from, &mut to, &mut Vec::new());
        to.values::<f64>().iter().step_by(3).copied().collect()
    }

    #[test]
    fn operators_follow_python() {
        let cases = [
            ("B1 - b2 - 1", 4.0),
            ("-b2**2", -4.0),
            ("b2**3**2", 512.0),
            ("b2**-1", 0.5),
            ("-b1 // b2", -4.0),
            ("-b1 % 3", 2.0),
            ("b1 & 6 == 6", 1.0),
            ("~b1", -8.0),
            ("~(b1 > b2)", 0.0),
            ("(b1 >> 1) | (1 << 3)", 11.0),
            ("1e-1*10 + .5", 1.5),
            ("where((b1 > 5) & (b2 != 2), 1, 2)", 2.0),
            ("round(b1 / b2) + round(2.5)", 6.0),
            ("(-b2)**b1", -128.0),
            ("floor(log10(b1 + 993))", 3.0),
        ];
        for (text, expected) in cases {
            assert_eq!(evaluate(text, &[[7.0, 2.0]]), [expected], "{text}");
        }
    }

    #[test]
    fn functions_agree_with_the_standard_library() {
        type Reference = fn(f64, f64) -> f64;
        let cases: [(&str, Reference); 15] = [
            ("exp(b1)", |a, _| a.exp()),
            ("log(b1)", |a, _| a.ln()),
            ("log2(b1)", |a, _| a.log2()),
            ("b1**b2", f64::powf),
            ("sin(b1)", |a, _| a.sin()),
            ("cos(b1)", |a, _| a.cos()),
            ("arctan(b1)", |a, _| a.atan()),
            ("arctan2(b1, b2)", f64::atan2),
            ("arcsin(b1)", |a, _| a.asin()),
            ("arccos(b1)", |a, _| a.acos()),
            ("sinh(b1)", |a, _| a.sinh()),
            ("tanh(b1)", |a, _| a.tanh()),
            ("arcsinh(b1)", |a, _| a.asinh()),
            ("ceil(b1)", |a, _| a.ceil()),
            ("trunc(b1)", |a, _| a.trunc()),
        ];
        let mut random = fastrand::Rng::with_seed(4);
        let inputs: Vec<_> = (0..3000)
            .map(|_| {
                [(random.f64() - 0.4) * 10_f64.powi(random.i32(-4..4)), random.f64() * 8.0 - 4.0]
            })
            .collect();
        for (text, reference) in cases {
            for (&[a, b], actual) in inputs.iter().zip(evaluate(text, &inputs)) {
                let expected = reference(a, b);
                let agrees = if expected.is_finite() {
                    (actual - expected).abs() <= 1e-13 * expected.abs().max(1.0)
                } else {
                    actual.is_nan()
                };
                assert!(agrees, "{text} of {a}, {b}: {actual}, not {expected}");
            }
        }
    }

    #[test]
    fn a_missing_input_hides_the_pixel_even_through_a_comparison() {
        let actual =
            evaluate("where(b1 > 0, 1, 2) / b2", &[[f64::NAN, 1.0], [1.0, 0.0], [1.0, 1.0]]);
        assert!(actual[0].is_nan() && actual[1].is_nan() && actual[2] == 1.0);
    }

    #[test]
    fn errors_say_what_was_expected() {
        let deep = format!("{}b1{}", "(".repeat(40), ")".repeat(40));
        let cases = [
            ("b1 b2", "%2B"),
            ("b0", "a band such as b1"),
            ("sqrt(b1, 2)", "\")\""),
            ("1+2", "no band"),
            ("", "at its end"),
            ("b1>0 & b2>0", "chained"),
            ("b1+é", "é"),
            (&deep, "nested"),
        ];
        for (text, message) in cases {
            let error =
                Expression::parse(text, &BandNames::default(), &Limits::default()).unwrap_err().0;
            assert!(error.contains(message), "{text}: {error}");
        }
    }
}
