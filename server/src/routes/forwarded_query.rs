//! The part of a request's query that is copied into the URLs of a TileJSON or OGC document.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tilery_engine::{Accepted, Error, Query, StyleUse};

/// Braces are escaped too, so that no client takes a JSON colour map for a template variable.
pub(super) const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~').remove(b',').remove(b':');

#[derive(Clone, Default)]
pub(super) struct ForwardedQuery(String);

impl ForwardedQuery {
    /// Every parameter except the token and `route_names`, which match in any case.
    pub(super) fn of<'a>(
        query: Query<'_>,
        route_names: impl IntoIterator<Item = &'a &'a str, IntoIter: Clone>,
    ) -> Self {
        let dropped = route_names.into_iter().chain(&["access_token", ""]);
        let is_dropped = |name: &str| dropped.clone().any(|known| known.eq_ignore_ascii_case(name));
        let kept = query.pairs().filter(|(name, _)| !is_dropped(name));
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

    /// The parameters for which `keeps` holds, given the name and the value.
    pub(super) fn retaining(&self, keeps: impl Fn(&str, &str) -> bool) -> Self {
        let kept = self.query().pairs().filter(|(name, value)| keeps(name, value));
        kept.fold(Self::default(), |all, (name, value)| all.with(&name, &value))
    }

    /// Refuses a parameter that would be silently ignored, such as a misspelt one.
    pub(super) fn checked(self, style: StyleUse) -> Result<Self, Error> {
        Accepted { style, route: &[] }.check(self.query()).map(|()| self)
    }

    pub(super) fn query(&self) -> Query<'_> {
        Query(&self.0)
    }

    /// Appends this query to a path.
    pub(super) fn after(&self, path: &str) -> String {
        if self.0.is_empty() { path.to_owned() } else { format!("{path}?{}", self.0) }
    }
}
