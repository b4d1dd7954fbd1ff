//! Colour maps: named ramps, palettes, and classes of values.

use std::collections::BTreeSet;
use std::sync::Arc;

/// Red, green, blue and alpha.
pub type Rgba = [u8; 4];

const CLEAR: Rgba = [0; 4];
/// One ramp a line: its name, and 256 colours in hexadecimal. `tools/make_ramps.py` writes it.
const RAMPS: &str = include_str!("ramps.txt");

/// A mapping from values to colours.
#[derive(Clone, Debug, PartialEq)]
pub enum ColourMap {
    /// One colour for each level from 0 to 255.
    Ramp(Arc<[Rgba; 256]>),
    /// One colour for each interval of values.
    Classes {
        /// The ascending lower bounds of every interval but the first. Never empty.
        edges: Arc<[f64]>,
        /// One more colour than there are edges. The first is transparent.
        colours: Arc<[Rgba]>,
    },
}

impl ColourMap {
    /// The names of the ramps. Each can be reversed by adding `_r`.
    pub fn names() -> impl Iterator<Item = &'static str> {
        ramps().map(|(name, _)| name)
    }

    /// A ramp by its name, in any case.
    pub fn named(name: &str) -> Option<Self> {
        let name = name.to_ascii_lowercase();
        let (base, reversed) = name.strip_suffix("_r").map_or((&*name, false), |base| (base, true));
        let (_, digits) = ramps().find(|(name, _)| *name == base)?;
        let mut colours = [CLEAR; 256];
        for (level, colour) in colours.iter_mut().enumerate() {
            *colour = Self::parse_colour(digits.get(6 * level..6 * level + 6)?)?;
        }
        if reversed {
            colours.reverse();
        }
        Some(Self::Ramp(Arc::new(colours)))
    }

    /// A ramp that runs evenly through two or more colours.
    pub fn through(stops: &[Rgba]) -> Self {
        Self::Ramp(Arc::new(std::array::from_fn(|level| {
            let position = level * (stops.len() - 1);
            let (from, share) = (position / 255, position % 255);
            let (from, to) = (stops[from], stops[(from + 1).min(stops.len() - 1)]);
            let mix =
                |at: usize| usize::from(from[at]) * (255 - share) + usize::from(to[at]) * share;
            std::array::from_fn(|channel| ((mix(channel) + 127) / 255) as u8)
        })))
    }

    /// Reads `rgb`, `rgba`, `rrggbb` or `rrggbbaa` in hexadecimal, with or without `#`.
    pub fn parse_colour(text: &str) -> Option<Rgba> {
        let digits: Vec<_> = text
            .strip_prefix('#')
            .unwrap_or(text)
            .chars()
            .map(|digit| Some(digit.to_digit(16)? as u8))
            .collect::<Option<_>>()?;
        let width = match digits.len() {
            3 | 4 => 1,
            6 | 8 => 2,
            _ => return None,
        };
        let mut levels = digits.chunks(width).map(|level| level[0] * 16 + level[width - 1]);
        Some(std::array::from_fn(|_| levels.next().unwrap_or(255)))
    }

    /// Colours for exact values. Other values are transparent.
    pub fn discrete(entries: impl IntoIterator<Item = (f64, Rgba)>) -> Self {
        Self::intervals(
            &entries
                .into_iter()
                .map(|(value, colour)| ([value, value.next_up()], colour))
                .collect::<Vec<_>>(),
        )
    }

    /// Colours for half-open intervals `[low, high)`. Later entries win.
    pub fn intervals(entries: &[([f64; 2], Rgba)]) -> Self {
        // Adding zero makes one edge of 0 and -0.
        let entries = || entries.iter().enumerate().filter(|(_, ([low, high], _))| low < high);
        let mut events: Vec<_> = entries()
            .flat_map(|(index, (ends, colour))| ends.map(|end| (end + 0.0, (index, *colour))))
            .collect();
        events.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (mut edges, mut colours, mut open) =
            (vec![f64::NEG_INFINITY], vec![CLEAR, CLEAR], BTreeSet::new());
        for together in events.chunk_by(|a, b| a.0 == b.0) {
            for (_, entry) in together {
                if !open.remove(entry) {
                    open.insert(*entry);
                }
            }
            edges.push(together[0].0);
            colours.push(open.last().map_or(CLEAR, |(_, colour)| *colour));
        }
        Self::Classes { edges: edges.into(), colours: colours.into() }
    }

    /// This map as a 256-entry table for byte values, which needs no search.
    pub fn for_bytes(&self) -> Self {
        match self {
            Self::Ramp(_) => self.clone(),
            Self::Classes { edges, colours } => {
                Self::Ramp(Arc::new(std::array::from_fn(|level| {
                    colours[edges.partition_point(|&edge| edge <= level as f64)]
                })))
            }
        }
    }

    /// The colour with an index, which for a ramp is a level; transparent if there is none.
    pub fn at(&self, index: usize) -> Rgba {
        self.tables().1.get(index).copied().unwrap_or(CLEAR)
    }

    /// The edges, which a ramp lacks, and the colours.
    pub(super) fn tables(&self) -> (&[f64], &[Rgba]) {
        match self {
            Self::Ramp(colours) => (&[], &colours[..]),
            Self::Classes { edges, colours } => (edges, colours),
        }
    }
}

fn ramps() -> impl Iterator<Item = (&'static str, &'static str)> {
    RAMPS.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once(' '))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn later_intervals_win_and_high_ends_are_left_out() {
        let [red, blue] = ["#f00", "0000ff80"].map(|text| ColourMap::parse_colour(text).unwrap());
        assert_eq!([red, blue], [[255, 0, 0, 255], [0, 0, 255, 128]]);
        let map = ColourMap::intervals(&[([1.0, 10.0], red), ([3.0, 5.0], blue)]).for_bytes();
        assert_eq!(
            [0, 1, 3, 4, 5, 9, 10].map(|level| map.tables().1[level]),
            [CLEAR, red, blue, blue, red, red, CLEAR]
        );
    }

    #[test]
    fn every_name_has_a_ramp_that_reverses() {
        assert!(
            ColourMap::names().count() > 100
                && ColourMap::names().all(|name| ColourMap::named(name).is_some())
        );
        assert_eq!(ColourMap::named("Viridis_r").unwrap().tables().1[255], [68, 1, 84, 255]);
    }
}
