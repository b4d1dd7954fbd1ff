//! The names by which expressions and parameters refer to a raster's bands.

use std::fmt;
use std::ops::Range;

use crate::StyleError;

/// The names of a raster's bands, and of their bit fields. Bands are counted from 0.
#[derive(Clone, Debug, Default)]
pub struct BandNames<'a> {
    /// Each name with its band.
    pub bands: Vec<(&'a str, u32)>,
    /// Each field's band, name and bits, which lie among the lowest 32.
    pub bit_fields: Vec<(u32, &'a str, Range<u32>)>,
    /// Whether a band that is called `b4` comes before the fourth, as a cube's variables do.
    pub prefers_names: bool,
}

impl BandNames<'_> {
    /// The band that a word names. `b4` is the fourth. Otherwise an exact name comes first, so
    /// `B04` is the band that is so described; and then a name in any case.
    pub fn find(&self, word: &str) -> Option<u32> {
        let position = |digits: &str| digits.parse::<u32>().ok()?.checked_sub(1);
        let plain =
            word.strip_prefix('b').filter(|digits| !digits.starts_with('0')).and_then(position);
        let named = self
            .bands
            .iter()
            .find(|(name, _)| *name == word)
            .or_else(|| self.bands.iter().find(|(name, _)| name.eq_ignore_ascii_case(word)));
        // Among names such as B02 and B03, a B05 that is missing must not be taken for the fifth.
        let is_numbered = |name: &str| name.strip_prefix('B').and_then(position).is_some();
        let spelled = || {
            word.strip_prefix(['b', 'B'])
                .and_then(position)
                .filter(|_| !self.bands.iter().any(|(name, _)| is_numbered(name)))
        };
        let named = named.map(|(_, band)| *band);
        named.filter(|_| self.prefers_names).or(plain).or(named).or_else(spelled)
    }

    /// The band and the bits that a word such as `qa_pixel.cloud` names. `None` unless the word starts
    /// with a band that has bit fields; the error lists those.
    pub(super) fn find_bits(&self, word: &str) -> Option<Result<(u32, Range<u32>), StyleError>> {
        let (name, field) = word.rsplit_once('.').filter(|_| self.find(word).is_none())?;
        let band = self.find(name)?;
        let fields = self.bit_fields.iter().filter(|(of, ..)| *of == band);
        if let Some((.., bits)) = fields.clone().find(|it| it.1.eq_ignore_ascii_case(field)) {
            return Some(Ok((band, bits.clone())));
        }
        let known = fields.map(|it| it.1).collect::<Vec<_>>().join(", ");
        let cause = format!("the band {name} has no bit field \"{field}\"; it has {known}");
        (!known.is_empty()).then_some(Err(StyleError(cause)))
    }
}

impl fmt::Display for BandNames<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MAX_LISTED: usize = 24;
        write!(formatter, "a band such as b1")?;
        self.bands.iter().take(MAX_LISTED).enumerate().try_for_each(|(index, (name, _))| {
            write!(formatter, "{}{name}", if index == 0 { " or " } else { ", " })
        })
    }
}
