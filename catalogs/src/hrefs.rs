//! A compact list of addresses that begin alike.

/// The addresses of an item's assets. Each stores only what differs from the one before, which for
/// the bands of one scene is a few bytes of a long URL.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Hrefs(Box<str>);

/// Ends an entry. Neither a URL nor a path can hold it.
const END: char = '\0';

impl Hrefs {
    /// Each address in order.
    pub fn iter(&self) -> impl Iterator<Item = String> {
        // An entry is a character whose code is one more than the length of the shared start, and
        // then the rest.
        self.0.split_terminator(END).scan(String::new(), |href, entry| {
            let mut characters = entry.chars();
            href.truncate(characters.next()? as usize - 1);
            href.push_str(characters.as_str());
            Some(href.clone())
        })
    }

    /// The address of the asset at an index, which must exist.
    pub fn get(&self, asset: usize) -> String {
        self.iter().nth(asset).unwrap_or_default()
    }

    /// All the addresses as one text, which differs if any of them does.
    pub fn packed(&self) -> &str {
        &self.0
    }

    pub(crate) fn from_packed(packed: &str) -> Self {
        Self(packed.into())
    }

    /// The heap memory, in bytes.
    pub fn bytes(&self) -> usize {
        self.0.len()
    }
}

impl<'a> FromIterator<&'a str> for Hrefs {
    fn from_iter<I: IntoIterator<Item = &'a str>>(hrefs: I) -> Self {
        /// Codes up to this are all valid characters.
        const MAX_SHARED: usize = 0xd000;
        let (mut packed, mut previous) = (String::new(), "");
        for href in hrefs {
            let same = href.bytes().zip(previous.bytes()).take_while(|(a, b)| a == b).count();
            let shared = href.floor_char_boundary(same.min(MAX_SHARED));
            packed.extend(char::from_u32(shared as u32 + 1));
            // No file has such a name, and none has the name that results.
            packed.extend(href[shared..].chars().map(|c| if c == END { '\u{1}' } else { c }));
            packed.push(END);
            previous = href;
        }
        Self(packed.into())
    }
}

impl std::fmt::Debug for Hrefs {
    /// Omits the addresses, which may be signed.
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Hrefs").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_come_back_whole_from_a_fraction_of_their_bytes() {
        let folder = "https://example.org/".repeat(20);
        let hrefs = ["B04.tif", "B08.tif", "é.tif", "è.tif", "", "B04.tif"]
            .map(|name| format!("{folder}{name}"));
        let packed: Hrefs = hrefs.iter().map(String::as_str).collect();
        assert_eq!(packed.iter().collect::<Vec<_>>(), hrefs);
        assert_eq!(packed.get(3), hrefs[3]);
        assert!(packed.bytes() < folder.len() + 60);
    }
}
