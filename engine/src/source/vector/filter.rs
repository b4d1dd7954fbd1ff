//! Filters that are parsed for a schema, and the features that pass them.

use std::sync::Arc;

use tilery_render::Filter;
use tilery_vector::FieldType;
use tokio::sync::OnceCell;

use super::{Schema, VectorSource};
use crate::Error;
use crate::params::Parameters;
use crate::threads::blocking;

/// A filter for the features of one [`Schema`]. The default passes every feature.
#[derive(Clone, Debug, Default)]
pub(crate) struct FeatureFilter {
    condition: Option<Arc<Filter>>,
    /// A layer's fingerprint and its mask, which the clones of this filter share.
    cached: Arc<OnceCell<(blake3::Hash, FilterMask)>>,
}

impl Schema<'_> {
    /// The `filter` parameter.
    pub(crate) fn filter(&self, parameters: &Parameters) -> Result<FeatureFilter, Error> {
        self.parse_filter("filter", parameters.one("filter"))
    }

    /// `parameter` is the name under which errors are reported.
    pub(crate) fn parse_filter(
        &self,
        parameter: &str,
        text: Option<&str>,
    ) -> Result<FeatureFilter, Error> {
        let Some(text) = text else { return Ok(FeatureFilter::default()) };
        let parse = |as_numbers: bool| {
            let columns = self.columns.iter().map(|column| {
                let is_real = as_numbers && column.has_numeric_reading;
                (column.name, if is_real { FieldType::Real } else { column.field_type })
            });
            Filter::parse(text, &columns.collect::<Vec<_>>(), self.limits)
        };
        // Strings that could equally be numbers count as numbers if the filter fails otherwise.
        let condition = parse(false)
            .or_else(|error| parse(true).map_err(|_| Error::parameter(parameter, error)))?;
        Ok(FeatureFilter { condition: Some(Arc::new(condition)), ..FeatureFilter::default() })
    }
}

impl FeatureFilter {
    pub(crate) fn passes_all(&self) -> bool {
        self.condition.is_none()
    }

    /// The parsed condition, unless every feature passes.
    pub(crate) fn condition(&self) -> Option<&Filter> {
        self.condition.as_deref()
    }

    /// Evaluates the filter on every feature.
    pub(crate) fn mask(&self, vectors: &VectorSource) -> FilterMask {
        FilterMask(self.condition.as_ref().map(|condition| {
            condition.evaluate(&vectors.columns().collect::<Vec<_>>(), vectors.shapes.len()).into()
        }))
    }

    /// As [`Self::mask`], off the runtime's threads, and only once for all the tiles of a layer.
    pub(crate) async fn cached_mask(
        &self,
        vectors: &Arc<VectorSource>,
    ) -> Result<FilterMask, Error> {
        if self.passes_all() {
            return Ok(FilterMask::default());
        }
        let evaluate = || {
            let (filter, vectors) = (self.clone(), Arc::clone(vectors));
            blocking(move || Ok((vectors.fingerprint, filter.mask(&vectors))))
        };
        match self.cached.get_or_try_init(evaluate).await? {
            (fingerprint, mask) if *fingerprint == vectors.fingerprint => Ok(mask.clone()),
            _ => Ok(evaluate().await?.1),
        }
    }
}

/// Which features pass a filter. By default, all do.
#[derive(Clone, Debug, Default)]
pub struct FilterMask(Option<Arc<[bool]>>);

impl FilterMask {
    /// Parses and evaluates the `filter` parameter.
    pub(crate) fn new(parameters: &Parameters, vectors: &VectorSource) -> Result<Self, Error> {
        Self::passing("filter", parameters.one("filter"), vectors)
    }

    /// Parses and evaluates a filter. `parameter` is the name under which errors are reported.
    pub fn passing(
        parameter: &str,
        filter: Option<&str>,
        vectors: &VectorSource,
    ) -> Result<Self, Error> {
        Ok(vectors.schema().parse_filter(parameter, filter)?.mask(vectors))
    }

    pub(crate) fn has(&self, feature: usize) -> bool {
        self.0.as_ref().is_none_or(|passes| passes[feature])
    }

    /// Given one item for each feature, the items of the features that pass.
    pub(crate) fn among<T>(&self, items: impl Iterator<Item = T>) -> impl Iterator<Item = T> {
        items.enumerate().filter(|(feature, _)| self.has(*feature)).map(|(_, item)| item)
    }

    /// Whether each feature passes, or `None` if there is no filter.
    pub(crate) fn flags(&self) -> Option<Arc<[bool]>> {
        self.0.clone()
    }

    pub(crate) fn is_all(&self) -> bool {
        self.0.is_none()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn passing(mask: &FilterMask) -> Vec<usize> {
        mask.among(0..3).collect()
    }

    #[test]
    fn strings_are_numbers_only_where_the_filter_needs_numbers() {
        let wells = VectorSource::for_test("lon,lat,well\n0,0,12E3\n1,1,7E2\n2,2,9E1\n");
        let mask = |text| FilterMask::passing("left.filter", Some(text), &wells);
        assert_eq!(passing(&mask("well > '7'").unwrap()), [1, 2]);
        assert_eq!(passing(&mask("well > 100").unwrap()), [0, 1]);
        let error = mask("well > 100 and well > '7'").unwrap_err().to_string();
        assert!(
            error.starts_with("left.filter") && error.contains("compared with text"),
            "{error}"
        );
    }

    #[test]
    fn a_mask_is_cached_only_for_its_layer() {
        let [first, second] = [[1, 2, 3], [3, 2, 1]]
            .map(|values| VectorSource::test_points(&values.map(|n| json!({"n": n}))));
        let filter = first.schema().parse_filter("filter", Some("n > 1")).unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        let masks = [&first, &second, &first]
            .map(|layer| runtime.block_on(filter.clone().cached_mask(layer)).unwrap());
        assert_eq!(masks.each_ref().map(passing), [[1, 2], [0, 1], [1, 2]]);
        assert!(Arc::ptr_eq(&masks[0].flags().unwrap(), &masks[2].flags().unwrap()));
    }
}
