//! The part of a request's query that goes into the addresses that a document gives out.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tilery_engine::{Accepted, Error, Query, StyleUse};

/// Braces are among these, so that no client takes a colour map for a template's variable.
const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~').remove(b',').remove(b':');

#[derive(Clone, Default)]
pub(super) struct PassedOn(String);

impl PassedOn {
    /// All but the token and the document's own parameters, whose names match in any case.
    pub(super) fn of<'a>(
        query: Query<'_>,
        own: impl IntoIterator<Item = &'a &'a str, IntoIter: Clone>,
    ) -> Self {
        let dropped = own.into_iter().chain(&["access_token", ""]);
        let is_own = |name: &str| dropped.clone().any(|own| own.eq_ignore_ascii_case(name));
        let kept = query.pairs().filter(|(name, _)| !is_own(name));
        kept.fold(Self::default(), |all, (name, value)| all.with(&name, &value))
    }

    pub(super) fn with(mut self, name: &str, value: &str) -> Self {
        if !self.0.is_empty() {
            self.0.push('&');
        }
        self.0.extend(utf8_percent_encode(name, ESCAPED));
        self.0.push('=');
        self.0.extend(utf8_percent_encode(value, ESCAPED));
        self
    }

    /// Refuses what is neither a style parameter nor harmless.
    pub(super) fn checked(self, style: StyleUse) -> Result<Self, Error> {
        Accepted { style, route: &[] }.check(self.query()).map(|()| self)
    }

    pub(super) fn query(&self) -> Query<'_> {
        Query(&self.0)
    }

    /// A path with this query.
    pub(super) fn after(&self, path: &str) -> String {
        if self.0.is_empty() { path.to_owned() } else { format!("{path}?{}", self.0) }
    }
}
