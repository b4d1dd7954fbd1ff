//! The keys and values (KVP) of a request.

use std::borrow::Cow;

use tilery_engine::Query;

use super::Exception;

/// Options of Leaflet's layers, which it sends along as if they were parameters.
pub(in crate::routes) const CLIENT_OPTIONS: &[&str] =
    &["tileSize", "minZoom", "maxZoom", "bounds", "attribution"];

pub(in crate::routes) struct Keys<'a>(pub(in crate::routes) Vec<(Cow<'a, str>, Cow<'a, str>)>);

impl<'a> Keys<'a> {
    pub(in crate::routes) fn of_query(query: Query<'a>) -> Self {
        Self(query.pairs().collect())
    }

    /// A key's value. Keys match in any case, and an empty value is `None`.
    pub(in crate::routes) fn get(&self, key: &str) -> Option<&str> {
        let sent = self.0.iter().rfind(|(name, _)| name.eq_ignore_ascii_case(key));
        sent.map(|(_, value)| &**value).filter(|value| !value.is_empty())
    }

    pub(in crate::routes) fn needed(&self, key: &str) -> Result<&str, Exception> {
        self.get(key).ok_or_else(|| Exception::missing(key))
    }

    /// An index below `count`. Any other integer raises the exception code `beyond`.
    pub(in crate::routes) fn index(
        &self,
        key: &str,
        count: u32,
        beyond: &'static str,
    ) -> Result<u32, Exception> {
        let text = self.needed(key)?;
        let digits = text.strip_prefix('-').unwrap_or(text);
        if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err(Exception::not_among(key, text, &["a whole number"]));
        }
        text.parse().ok().filter(|&index| index < count).ok_or_else(|| {
            Exception::new(beyond, key, format!("{key} is {text}; expected 0 to {}", count - 1))
        })
    }

    pub(in crate::routes) fn expect(
        &self,
        key: &str,
        value: &'static str,
    ) -> Result<(), Exception> {
        self.among(key, [value], |text| text).map(drop)
    }

    pub(in crate::routes) fn among<T: Copy, const N: usize>(
        &self,
        key: &str,
        options: [T; N],
        spell: fn(T) -> &'static str,
    ) -> Result<T, Exception> {
        let sent = self.needed(key)?;
        (options.into_iter().find(|&option| spell(option) == sent))
            .ok_or_else(|| Exception::not_among(key, sent, &options.map(spell)))
    }
}
