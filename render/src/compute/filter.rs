//! A condition on a feature's fields.

use tilery_config::Limits;
use tilery_decode::SampleType;

use super::builder::Builder;
use super::syntax::{Kind, Parsed, Term};
use super::{Calculation, Gaps};
use crate::StyleError;

/// A parsed condition.
#[derive(Clone, Debug)]
pub struct Filter(Parsed);

impl Filter {
    /// Parses text such as `pop > 1000 and state == 'TX'`, given each field's name and kind.
    pub fn parse(text: &str, fields: &[(&str, Kind)], limits: &Limits) -> Result<Self, StyleError> {
        let parsed = Parsed::new(text, Some(fields), limits.max_expression_depth())?;
        if parsed.inputs.is_empty() {
            let cause = "it uses no field; a field's name goes bare or in `backticks`";
            return Err(StyleError(cause.into()));
        } else if parsed.outputs != [Kind::Boolean] {
            return Err(StyleError("it must be one comparison, such as pop > 1000".into()));
        }
        Ok(Self(parsed))
    }

    /// The indices of the fields that it uses, rising.
    pub fn fields(&self) -> &[u32] {
        &self.0.inputs
    }

    /// The texts that it quotes.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        let terms = self.0.terms.iter();
        terms.filter_map(|term| if let Term::Text(text) = term { Some(&**text) } else { None })
    }

    /// The whole numbers that it holds, without their signs.
    pub fn wholes(&self) -> impl Iterator<Item = u64> {
        let terms = self.0.terms.iter();
        terms.filter_map(|term| if let Term::Whole(whole) = term { Some(*whole) } else { None })
    }

    /// Compiles it for a picture of [`Self::fields`], with NaN for null. `rank` and `whole` say
    /// what stands for a text and for a whole number. The result is 1 where the condition holds.
    pub fn compile(
        &self,
        rank: impl Fn(&str) -> f64,
        whole: impl Fn(u64) -> f64,
    ) -> Result<Calculation, StyleError> {
        let builder = Builder::default();
        let outputs = self.0.emit(&builder, |field| builder.band(field), (rank, whole));
        outputs.into_iter().for_each(|output| builder.output(output));
        builder.finish(SampleType::F32, Gaps::Pass)
    }
}
