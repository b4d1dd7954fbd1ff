//! The legend of a MapLibre style.

use super::numbers::{spelled, ticks};
use super::{Colour, Entry, LegendDocument, Ramp};
use crate::Error;
use crate::analysis::RasterStatistics;
use crate::features::FeatureServices;
use crate::style::Legend;
use crate::style::map::{KeyColours, MapStyle, RuleKey};

impl LegendDocument {
    /// A part for each rule that colours by value, and then one with an entry for each rule of one colour.
    pub(super) async fn of_map(
        readers: (&RasterStatistics, &FeatureServices),
        map: &MapStyle,
    ) -> Result<Self, Error> {
        let (mut parts, mut plain) = (Vec::new(), Vec::new());
        for (rule, RuleKey { title, units, colours, missing }) in map.keys() {
            let mut part = match colours {
                KeyColours::Single(colour) => {
                    plain.push(Entry::labelled(title, colour));
                    continue;
                }
                KeyColours::Categories(all) => Self::of_entries(
                    all.into_iter().map(|(label, colour)| Entry::labelled(label, colour)).collect(),
                ),
                KeyColours::Classes(breaks, colours) => {
                    let classes =
                        colours.into_iter().enumerate().filter(|(_, colour)| colour[3] > 0);
                    Self::of_entries(
                        classes.map(|(class, colour)| of_class(&breaks, class, colour)).collect(),
                    )
                }
                KeyColours::Ramp(ends @ [min, max], colours) => {
                    let colors = colours.into_iter().map(Colour).collect();
                    let ramp = Ramp { min, max, clamped: [false; 2], colors, ticks: ticks(ends) };
                    Self { ramp: Some(ramp), ..Self::default() }
                }
                KeyColours::OfSource => {
                    let Some(input) = map.raster_of(rule).filter(|it| it.style.legend.is_some())
                    else {
                        continue;
                    };
                    match Box::pin(Self::of_one(readers, &input.style)).await? {
                        // The bands of a colour image are no key to it.
                        part if !part.parts.is_empty() => continue,
                        part => part,
                    }
                }
            };
            part.missing =
                missing.map(|colour| Entry::labelled("No data", colour)).or(part.missing);
            (part.title, part.units) = (title, units.or(part.units));
            parts.push(part);
        }
        parts.extend((!plain.is_empty()).then(|| Self::of_entries(plain)));
        Ok(Self { parts, ..Self::default() })
    }

    fn of_entries(mut entries: Vec<Entry>) -> Self {
        let has_more = entries.len() > Legend::MAX_CLASSES;
        entries.truncate(Legend::MAX_CLASSES);
        Self { entries: Some(entries), has_more, ..Self::default() }
    }
}

/// The entry of the values from one break up to the next.
fn of_class(breaks: &[f64], class: usize, colour: [u8; 4]) -> Entry {
    let (min, max) = (class.checked_sub(1).map(|below| breaks[below]), breaks.get(class).copied());
    let label = match [min, max].map(|end| end.map(|value| spelled(value, value.abs() * 1e-12))) {
        [Some(from), Some(to)] => format!("{from} to {to}"),
        [Some(from), None] => format!("{from} or more"),
        [None, to] => format!("under {}", to.unwrap_or_default()),
    };
    Entry { min, max, ..Entry::labelled(label, colour) }
}
