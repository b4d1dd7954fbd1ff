//! The names by which expressions and parameters refer to a raster's bands.

use std::fmt;

/// The names of a raster's bands, each with its band, counted from 0.
#[derive(Clone, Debug, Default)]
pub struct BandNames<'a>(pub Vec<(&'a str, u32)>);

impl BandNames<'_> {
    /// The band that a word names. `b4` is always the fourth. Otherwise an exact name comes first, so
    /// `B04` is the band that is so described; and then a name in any case.
    pub fn find(&self, word: &str) -> Option<u32> {
        let position = |digits: &str| digits.parse::<u32>().ok()?.checked_sub(1);
        let plain =
            word.strip_prefix('b').filter(|digits| !digits.starts_with('0')).and_then(position);
        let named = self
            .0
            .iter()
            .find(|(name, _)| *name == word)
            .or_else(|| self.0.iter().find(|(name, _)| name.eq_ignore_ascii_case(word)));
        // Among names such as B02 and B03, a B05 that is missing must not be taken for the fifth.
        let is_numbered = |name: &str| name.strip_prefix('B').and_then(position).is_some();
        let spelled = || {
            word.strip_prefix(['b', 'B'])
                .and_then(position)
                .filter(|_| !self.0.iter().any(|(name, _)| is_numbered(name)))
        };
        plain.or(named.map(|(_, band)| *band)).or_else(spelled)
    }
}

impl fmt::Display for BandNames<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MAX_LISTED: usize = 24;
        write!(formatter, "a band such as b1")?;
        self.0.iter().take(MAX_LISTED).enumerate().try_for_each(|(index, (name, _))| {
            write!(formatter, "{}{name}", if index == 0 { " or " } else { ", " })
        })
    }
}
