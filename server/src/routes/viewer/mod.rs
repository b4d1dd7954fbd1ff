//! The viewer: its page at `/`, and its files under `/viewer`. None of them holds layer data.

mod files;
mod library;

use std::collections::{BTreeMap, HashMap};

use actix_web::http::StatusCode;
use actix_web::http::header::{self, Accept, EntityTag, Header, IfNoneMatch, Quality};
use actix_web::web::Bytes;
use actix_web::{HttpMessage, HttpRequest, HttpResponse};
use quick_xml::escape::escape;
use tilery_config::Settings;
use tilery_engine::{Query, id_for_name};
use tilery_render::ColourMap;
use xxhash_rust::xxh3::xxh3_64;

use super::{Reply, State};
use crate::http::problem::Problem;

const LIBRARY: &str = "ol.js";
/// A ramp's swatch samples every this many of its 256 levels.
const RAMP_STEP: usize = 15;
/// Images may come from anywhere, for a base map whose address the user gives.
const POLICY: &str = "default-src 'none'; style-src 'self'; img-src * blob:; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'self'; \
    script-src 'self'";

pub(crate) struct Viewer {
    files: HashMap<&'static str, (Bytes, EntityTag)>,
}

impl Viewer {
    pub(crate) fn new(settings: &Settings) -> Result<Self, String> {
        let embedded = files::FILES.iter().map(|&(name, text)| (name, Bytes::from(text)));
        let library = library::local_copy(settings.viewer_library.as_deref())?;
        let all =
            embedded.chain(library.map(|bytes| (LIBRARY, bytes))).chain([("ramps.json", ramps())]);
        let tagged = all.map(|(name, bytes)| {
            let tag = EntityTag::new_strong(format!("{:016x}", xxh3_64(&bytes)));
            (name, (bytes, tag))
        });
        Ok(Self { files: tagged.collect() })
    }
}

/// `ramps.json`: sample colours of each ramp, by name.
fn ramps() -> Bytes {
    let colours = |name| {
        let ramp = ColourMap::named(name)?;
        let levels = (0..256).step_by(RAMP_STEP).map(|level| ramp.at(level));
        let texts = levels.map(|[red, green, blue, _]| format!("#{red:02x}{green:02x}{blue:02x}"));
        Some((name, texts.collect::<Vec<_>>()))
    };
    let ramps: BTreeMap<_, _> = ColourMap::names().filter_map(colours).collect();
    serde_json::json!(ramps).to_string().into()
}

/// Whether a request for `/` gets the page, as it does unless it prefers JSON to HTML.
pub(super) fn wants_page(request: &HttpRequest) -> bool {
    let accepted = Accept::parse(request).map(|accept| accept.0).unwrap_or_default();
    // The most specific entry counts. Of two equal qualities, a type that is named beats a wildcard.
    let preference = |names: [&str; 3]| {
        names.iter().enumerate().rev().find_map(|(exactness, name)| {
            let entry = accepted.iter().find(|media| media.item.essence_str() == *name)?;
            Some((entry.quality, exactness))
        })
    };
    let json = preference(["*/*", "application/*", "application/json"]);
    json.filter(|rank| rank.0 > Quality::ZERO) <= preference(["*/*", "text/*", "text/html"])
}

pub(super) fn page(request: &HttpRequest, state: &State) -> HttpResponse {
    // Relative addresses also work under a prefix that the server was not told of.
    let base = state.base(request);
    let root = if base.prefix().is_empty() { "." } else { base.prefix() };
    let (library, policy) = if state.viewer.files.contains_key(LIBRARY) {
        (format!("{root}/viewer/{LIBRARY}"), POLICY.to_owned())
    } else {
        (library::public_address().to_owned(), format!("{POLICY} {}", library::public_address()))
    };
    let values = [
        ("{library}", &*library),
        ("{integrity}", library::integrity()),
        ("{public_url}", state.settings.public_url.as_deref().unwrap_or_default()),
        ("{root}", root),
    ];
    let fill = |page: String, (name, value): &(&str, &str)| page.replace(name, &escape(*value));
    HttpResponse::Ok()
        .content_type("text/html; charset=utf-8")
        .insert_header((header::CONTENT_SECURITY_POLICY, policy))
        .insert_header((header::REFERRER_POLICY, "same-origin"))
        .insert_header((header::CACHE_CONTROL, "no-cache"))
        .insert_header((header::VARY, "Accept"))
        .body(values.iter().fold(files::PAGE.to_owned(), fill))
}

pub(super) fn file(request: &HttpRequest, state: &State, name: &str) -> Reply {
    if name == "id.json" {
        // The page cannot transliterate, and an upload should get the id that a file in place would.
        let file_name = Query(request.query_string()).get("name").unwrap_or_default();
        return Ok(HttpResponse::Ok().json(id_for_name(&file_name)));
    }
    let missing = || Problem::new(StatusCode::NOT_FOUND, "the viewer has no such file; it is at /");
    let (bytes, tag) = state.viewer.files.get(name).ok_or_else(missing)?;
    let is_known = matches!(request.get_header(), Some(IfNoneMatch::Items(known))
        if known.iter().any(|other| other.weak_eq(tag)));
    let mut response = if is_known { HttpResponse::NotModified() } else { HttpResponse::Ok() };
    response
        .insert_header(header::ETag(tag.clone()))
        .insert_header((header::CACHE_CONTROL, "no-cache"))
        .insert_header((header::X_CONTENT_TYPE_OPTIONS, "nosniff"));
    if is_known {
        return Ok(response.finish());
    }
    let kind = match name.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "application/json",
    };
    Ok(response.content_type(kind).body(bytes.clone()))
}
