//! `left.filter` and `right.filter`: which features of its layers an overlay uses.

use crate::Error;
use crate::layer::Overlay;
use crate::style::params::Parameters;
use crate::style::vector::FilterMask;

pub(crate) const SIDE_FILTERS: [&str; 2] = ["left.filter", "right.filter"];

/// A filter on one side of an overlay.
#[derive(Clone, Debug)]
pub(crate) struct SideFilter {
    /// `left.filter` or `right.filter`.
    pub(crate) parameter: &'static str,
    pub(crate) text: String,
}

impl Overlay {
    /// Each side's filter: from the parameters, the definition, or the layer's saved style.
    /// An empty value stands for no filter.
    pub(crate) fn side_filters(&self, parameters: &Parameters) -> [Option<SideFilter>; 2] {
        let parameters = parameters.over(&self.settings);
        [0, 1].map(|side| {
            let (parameter, layer) = (SIDE_FILTERS[side], self.layers()[side]);
            // Over a raster, `filter` chooses the polygons, so it replaces their saved one.
            let is_replaced = !self.left.has_features() && parameters.mentions("filter");
            let text = if parameters.mentions(parameter) || is_replaced {
                parameters.one(parameter)
            } else {
                layer.style.one("filter")
            };
            text.map(|text| SideFilter { parameter, text: text.into() })
        })
    }

    /// The features of each side that take part. It goes through them all.
    pub(crate) fn chosen_sides(&self, parameters: &Parameters) -> Result<[FilterMask; 2], Error> {
        let filters = self.side_filters(parameters);
        let [left, right] =
            [0, 1].map(|side| match (&filters[side], self.layers()[side].data.vectors()) {
                (Some(SideFilter { parameter, text }), Some(vectors)) => {
                    FilterMask::passing(parameter, Some(text), vectors)
                }
                _ => Ok(FilterMask::default()),
            });
        Ok([left?, right?])
    }
}
