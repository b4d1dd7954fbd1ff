//! The headers of `--http-header`, and which requests get them.

use object_store::client::HttpRequest;
use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};
use tilery_config::{Sensitive, is_url};

use crate::{Location, RemoteError};

/// Reading by ranges depends on these, so they cannot be set.
const RESERVED: [HeaderName; 10] = [
    header::ACCEPT_ENCODING,
    header::CONNECTION,
    header::CONTENT_LENGTH,
    header::IF_MATCH,
    header::IF_MODIFIED_SINCE,
    header::IF_NONE_MATCH,
    header::IF_RANGE,
    header::IF_UNMODIFIED_SINCE,
    header::RANGE,
    header::TRANSFER_ENCODING,
];

/// The configured headers, shortest prefix first.
#[derive(Debug)]
pub(crate) struct Headers(Vec<Rule>);

#[derive(Debug)]
struct Rule {
    prefix: Location,
    name: HeaderName,
    /// Marked as sensitive, so that it is never printed.
    value: HeaderValue,
}

impl Headers {
    /// An error quotes no part of its entry, since in a malformed one any part may be the secret.
    pub(crate) fn parse(entries: &[Sensitive]) -> Result<Self, RemoteError> {
        let parse = |(entry, number): (&Sensitive, usize)| {
            Rule::parse(entry.reveal()).map_err(|cause| {
                RemoteError::Invalid(format!(
                    "--http-header number {number}: {cause}; the form is 'PREFIX NAME: VALUE', \
                     as in 'https://example.org/data Authorization: Bearer TOKEN'"
                ))
            })
        };
        let mut rules: Vec<_> = entries.iter().zip(1..).map(parse).collect::<Result<_, _>>()?;
        rules.sort_by_key(|rule| rule.prefix.names().len());
        Ok(Self(rules))
    }

    /// The headers for the last of `hops`, which redirects have led to from the first. A header is
    /// dropped for good once a hop leaves its prefix, so that no other server can steer it.
    pub(crate) fn for_hops(&self, hops: &[Location]) -> HeaderMap {
        let mut headers = HeaderMap::new();
        for Rule { prefix, name, value } in &self.0 {
            let mut within = hops.iter().map(|hop| hop.is_within(prefix));
            if within.any(|is_within| is_within) && within.all(|is_within| is_within) {
                headers.insert(name, value.clone());
            }
        }
        headers
    }

    /// Adds headers to a request for a bucket's endpoint. Those that it has stay, as they are signed.
    pub(crate) fn added_to(&self, mut request: HttpRequest) -> HttpRequest {
        if !self.0.is_empty()
            && let Ok(location) = Location::parse(&request.uri().to_string())
        {
            for (name, value) in &self.for_hops(&[location]) {
                request.headers_mut().entry(name).or_insert_with(|| value.clone());
            }
        }
        request
    }
}

impl Rule {
    fn parse(entry: &str) -> Result<Self, &'static str> {
        let (prefix, header) =
            entry.trim().split_once(char::is_whitespace).ok_or("it lacks a prefix or a header")?;
        let prefix = Location::parse(prefix).ok().filter(|prefix| !prefix.is_in_bucket());
        let prefix = prefix.ok_or(
            "its prefix is no http:// or https:// URL (for a bucket, give that of its endpoint)",
        )?;
        let url = prefix.url();
        if url.query().or(url.fragment()).is_some() || url.authority().contains('@') {
            return Err("its prefix has a query, a fragment or a user");
        }
        let (name, value) = header.split_once(':').ok_or("it has no colon after the name")?;
        let name: HeaderName = name.trim().parse().map_err(|_| "its name is no header's name")?;
        if RESERVED.contains(&name) {
            return Err("Tilery sets that header itself");
        }
        // Taken as one, two entries would send the second's secret to the first's server.
        let words: Vec<_> = value.split([' ', '\t', ',', ';']).collect();
        if words.windows(2).any(|pair| is_url(pair[0]) && pair[1].contains(':')) {
            return Err("it holds a second prefix and header, which must be given separately");
        } else if value.trim().is_empty() {
            return Err("its value is empty");
        }
        let mut value: HeaderValue =
            value.trim().parse().map_err(|_| "its value holds a control character")?;
        value.set_sensitive(true);
        Ok(Self { prefix, name, value })
    }
}
