//! The settings, and how each value is parsed.

use std::collections::BTreeMap;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};

use crate::sensitive::{Sensitive, is_url};
use crate::size::parse_size;
use crate::{AccessKey, DeclaredLayer, Limits};

/// Which back end makes tiles.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BackendChoice {
    /// Whichever is measured to be faster, if there is a GPU.
    Auto,
    /// The CPU alone.
    Cpu,
    /// The GPU for every tile; without one, refuse to start.
    Gpu,
}

/// What decodes Deflate on the GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InflateChoice {
    /// Tilery's kernel, except for verified blocks on a card where nvCOMP is measured to be faster.
    Auto,
    /// nvCOMP, once the CPU has verified a block.
    Nvcomp,
    /// Tilery's kernel.
    Own,
}

/// How log lines are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogFormat {
    /// A message and `key=value` fields.
    Text,
    /// One JSON object a line.
    Json,
}

/// The resolved settings.
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag of its own")]
pub struct Settings {
    /// The settings file, if there is one.
    pub file: Option<PathBuf>,
    /// The values that were given for each setting, as text.
    pub given: BTreeMap<&'static str, Vec<Sensitive>>,
    /// The layers that the file declares, in its order.
    pub layers: Vec<DeclaredLayer>,
    /// Files and folders that are served in place.
    pub paths: Vec<PathBuf>,
    /// Remote files and prefixes that are served in place.
    pub urls: Vec<Sensitive>,
    /// The address to listen on.
    pub listen: SocketAddr,
    /// Where uploads and layer definitions are kept. With a shared store, this process's scratch folder.
    pub data_dir: PathBuf,
    /// The bucket and prefix of the store that replicas share.
    pub shared_store: Option<Sensitive>,
    /// Holds the scratch folders of a shared store.
    pub scratch_dir: PathBuf,
    /// Seconds for which an upload that no record refers to stays in a shared store.
    pub sweep_after: u32,
    /// The Valkey or Redis server that replicas share tiles through.
    pub shared_cache: Option<Sensitive>,
    /// Seconds for which a tile stays in the shared cache.
    pub shared_cache_ttl: u32,
    /// `NAME=VALUE`, each overriding a cloud's variable of that name.
    pub storage_option: Vec<Sensitive>,
    /// `PREFIX NAME: VALUE`, each a header for the requests to URLs under that prefix.
    pub http_header: Vec<Sensitive>,
    /// Whether a cloud's instance metadata may be asked for credentials.
    pub instance_metadata: bool,
    /// Seconds for which a remote server may stay silent.
    pub remote_timeout: u32,
    /// Seconds for which commands and writes keep trying a remote server that is busy.
    pub remote_retry: u32,
    /// The back end.
    pub backend: BackendChoice,
    /// The budget of finished tiles, in bytes.
    pub tile_cache: usize,
    /// The budget of decoded blocks in host memory, in bytes.
    pub block_cache: usize,
    /// The budget of projected and indexed vector geometry in host memory, in bytes.
    pub geometry_cache: usize,
    /// The budget of all device memory, in bytes; by default a share of what is free.
    pub gpu_memory: Option<usize>,
    /// Folders searched first for nvCOMP and NVRTC.
    pub gpu_libraries: Vec<PathBuf>,
    /// What decodes Deflate on the GPU.
    pub gpu_inflate: InflateChoice,
    /// Whether files served in place go to nvCOMP unverified.
    pub trust_sources: bool,
    /// The folders that layer definitions may name.
    pub allow: Vec<PathBuf>,
    /// The URL prefixes that layer definitions may name.
    pub allow_urls: Vec<Sensitive>,
    /// Files that each define a tile matrix set in OGC JSON.
    pub grid: Vec<PathBuf>,
    /// A folder of datum shift grids, under PROJ's file names.
    pub datum_grids: Option<PathBuf>,
    /// Folders of fonts for labels.
    pub fonts: Vec<PathBuf>,
    /// A folder with the viewer's map library.
    pub viewer_library: Option<PathBuf>,
    /// Whether the demo's layers are added.
    pub demo: bool,
    /// Threads that render on the CPU.
    pub threads: usize,
    /// Seconds for which clients may reuse a tile without revalidating.
    pub max_age: u32,
    /// The address at which clients reach the server, with no final slash.
    pub public_url: Option<String>,
    /// Whether a proxy's headers say where clients reach the server.
    pub trust_proxy: bool,
    /// The allowed CORS origins, in lower case, or `*`. If empty, [`Self::is_private`] decides.
    pub cors_origin: Vec<String>,
    /// The bearer token that writes need.
    pub token: Option<Sensitive>,
    /// The token that reads need.
    pub read_token: Option<Sensitive>,
    /// The keys that the file declares.
    pub keys: Vec<AccessKey>,
    /// The ids or globs of the layers that need no token.
    pub public_layers: Vec<String>,
    /// The limits on requests and files.
    pub limits: Limits,
    /// The format of log lines.
    pub log_format: LogFormat,
    /// The least severe level that is logged.
    pub log_level: &'static str,
}

impl Settings {
    /// Whether the server is for this machine alone: nothing says that others are meant to reach it.
    pub fn is_private(&self) -> bool {
        self.listen.ip().to_canonical().is_loopback()
            && self.read_token.is_none()
            && self.keys.is_empty()
            && self.public_url.is_none()
            && !self.trust_proxy
    }

    /// The names of the settings that were given other values in `other`.
    pub fn differences(&self, other: &Self) -> Vec<&'static str> {
        let added = other.given.keys().filter(|name| !self.given.contains_key(*name));
        let names = self.given.keys().chain(added).copied();
        names.filter(|name| self.given.get(name) != other.given.get(name)).collect()
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            file: None,
            given: BTreeMap::new(),
            layers: Vec::new(),
            paths: Vec::new(),
            listen: ([127, 0, 0, 1], 8080).into(),
            data_dir: dirs::data_dir().unwrap_or_default().join("tilery"),
            urls: Vec::new(),
            allow_urls: Vec::new(),
            shared_store: None,
            scratch_dir: dirs::cache_dir()
                .unwrap_or_else(std::env::temp_dir)
                .join("tilery/scratch"),
            sweep_after: 600,
            shared_cache: None,
            shared_cache_ttl: 24 * 3600,
            storage_option: Vec::new(),
            http_header: Vec::new(),
            instance_metadata: false,
            remote_timeout: 10,
            remote_retry: 300,
            backend: BackendChoice::Auto,
            tile_cache: 512 << 20,
            block_cache: 1 << 30,
            geometry_cache: 1 << 30,
            gpu_memory: None,
            gpu_libraries: Vec::new(),
            gpu_inflate: InflateChoice::Auto,
            trust_sources: false,
            allow: Vec::new(),
            grid: Vec::new(),
            datum_grids: None,
            fonts: Vec::new(),
            viewer_library: None,
            demo: false,
            threads: std::thread::available_parallelism().map_or(1, usize::from),
            max_age: 0,
            public_url: None,
            trust_proxy: false,
            cors_origin: Vec::new(),
            token: None,
            read_token: None,
            keys: Vec::new(),
            public_layers: Vec::new(),
            limits: Limits::default(),
            log_format: LogFormat::Text,
            log_level: "info",
        }
    }
}

/// Parses and stores a setting. Paths are relative to the given folder. An error says what is expected.
#[derive(Clone, Copy)]
pub(crate) enum Setter {
    One(fn(&mut Settings, &str, &Path) -> Result<(), String>),
    Paths(fn(&mut Settings) -> &mut Vec<PathBuf>),
    /// Paths and URLs, which are kept apart.
    PathsAndUrls(fn(&mut Settings) -> (&mut Vec<PathBuf>, &mut Vec<Sensitive>)),
    Texts(fn(&mut Settings) -> &mut Vec<Sensitive>),
    /// Texts that start with a URL, and may hold commas.
    Headers(fn(&mut Settings) -> &mut Vec<Sensitive>),
    /// A list whose items the second function validates.
    List(fn(&mut Settings) -> &mut Vec<String>, fn(&str) -> Result<String, String>),
}

macro_rules! one {
    ($field:ident, $parse:expr) => {
        (
            stringify!($field),
            Setter::One(|settings, text, _| ($parse)(text).map(|value| settings.$field = value)),
        )
    };
}

macro_rules! paths {
    ($field:ident) => {
        (stringify!($field), Setter::Paths(|settings| &mut settings.$field))
    };
}

pub(crate) const KEYS: &[(&str, Setter)] = &[
    ("paths", Setter::PathsAndUrls(|settings| (&mut settings.paths, &mut settings.urls))),
    one!(listen, address),
    (
        "data_dir",
        Setter::One(|settings, text, base| {
            settings.shared_store = is_url(text).then(|| text.into());
            if settings.shared_store.is_none() {
                settings.data_dir = local_path(text, base)?;
            }
            Ok(())
        }),
    ),
    (
        "scratch_dir",
        Setter::One(|settings, text, base| {
            local_path(text, base).map(|path| settings.scratch_dir = path)
        }),
    ),
    one!(sweep_after, |text| integer(text, 2, i32::MAX as u32)),
    one!(shared_cache, |text: &str| Ok(Some(text.trim().into()))),
    one!(shared_cache_ttl, |text| integer(text, 1, i32::MAX as u32)),
    ("storage_option", Setter::Texts(|settings| &mut settings.storage_option)),
    ("http_header", Setter::Headers(|settings| &mut settings.http_header)),
    one!(instance_metadata, switch),
    one!(remote_timeout, |text| integer(text, 1, 3600)),
    one!(remote_retry, |text| integer(text, 0, 86_400)),
    one!(backend, |text| choice(
        text,
        &[("auto", BackendChoice::Auto), ("cpu", BackendChoice::Cpu), ("gpu", BackendChoice::Gpu)]
    )),
    one!(tile_cache, parse_size),
    one!(block_cache, parse_size),
    one!(geometry_cache, parse_size),
    one!(gpu_memory, |text| parse_size(text).map(Some)),
    paths!(gpu_libraries),
    one!(gpu_inflate, |text| choice(
        text,
        &[
            ("auto", InflateChoice::Auto),
            ("nvcomp", InflateChoice::Nvcomp),
            ("own", InflateChoice::Own)
        ]
    )),
    one!(trust_sources, switch),
    ("allow", Setter::PathsAndUrls(|settings| (&mut settings.allow, &mut settings.allow_urls))),
    paths!(grid),
    paths!(fonts),
    (
        "datum_grids",
        Setter::One(|settings, text, base| {
            local_path(text, base).map(|path| settings.datum_grids = Some(path))
        }),
    ),
    (
        "viewer_library",
        Setter::One(|settings, text, base| {
            local_path(text, base).map(|path| settings.viewer_library = Some(path))
        }),
    ),
    one!(demo, switch),
    one!(threads, |text| integer(text, 1, 1024).map(|threads| threads as usize)),
    one!(max_age, |text| integer(text, 0, i32::MAX as u32)),
    one!(public_url, |text| web_address(text).map(Some)),
    one!(trust_proxy, switch),
    ("cors_origin", Setter::List(|settings| &mut settings.cors_origin, origin)),
    one!(token, |text| token(text).map(Some)),
    one!(read_token, |text| token(text).map(Some)),
    ("public_layers", Setter::List(|settings| &mut settings.public_layers, layer_pattern)),
    one!(log_format, |text| choice(text, &[("text", LogFormat::Text), ("json", LogFormat::Json)])),
    one!(log_level, |text| choice(
        text,
        &["error", "warn", "info", "debug"].map(|level| (level, level))
    )),
];

pub(crate) fn local_path(text: &str, base: &Path) -> Result<PathBuf, String> {
    match (text.strip_prefix("~/"), dirs::home_dir()) {
        _ if text.is_empty() || text.contains("://") => Err("a path on this machine".into()),
        (Some(rest), Some(home)) => Ok(home.join(rest)),
        _ => Ok(base.join(text)),
    }
}

fn address(text: &str) -> Result<SocketAddr, String> {
    let found = text
        .trim()
        .to_socket_addrs()
        .ok()
        .and_then(|addresses| addresses.min_by_key(SocketAddr::is_ipv6));
    found.ok_or_else(|| "an address and port such as 127.0.0.1:8080".into())
}

fn web_address(text: &str) -> Result<String, String> {
    let text = text.trim().trim_end_matches('/');
    let rest = text.strip_prefix("https://").or_else(|| text.strip_prefix("http://"));
    let is_plain = |byte: u8| byte.is_ascii_graphic() && !br#"?#@"'<>{}\"#.contains(&byte);
    match rest {
        Some(rest) if !rest.starts_with('/') && rest.bytes().all(is_plain) => Ok(text.into()),
        _ => Err("an address with no query, such as https://example.org/tiles".into()),
    }
}

/// An origin as browsers send it: in lower case, with no final slash and no default port.
fn origin(text: &str) -> Result<String, String> {
    let text = text.trim().trim_end_matches('/').to_ascii_lowercase();
    let is_host = |byte: u8| byte.is_ascii_alphanumeric() || b".-_:[]".contains(&byte);
    let default_port = match text.split_once("://") {
        None if text == "*" || text == "null" => "",
        Some(("https", host)) if host.bytes().all(is_host) => ":443",
        Some(("http", host)) if host.bytes().all(is_host) => ":80",
        Some((_, host)) if host.bytes().all(is_host) => "",
        _ => {
            return Err("an origin with no path, such as https://example.org or \
                        http://localhost:3000; * for any; or null for pages opened from files"
                .into());
        }
    };
    Ok(text.strip_suffix(default_port).unwrap_or(&text).into())
}

/// A layer's id, or a glob of ids.
pub(crate) fn layer_pattern(text: &str) -> Result<String, String> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"._-*?".contains(&byte);
    match text.trim() {
        text if !text.is_empty() && text.bytes().all(is_plain) => Ok(text.into()),
        _ => Err("a layer's id, or a glob with * and ? such as city-*".into()),
    }
}

/// Parses a token. A file or a variable often ends in a line break, which is trimmed.
pub(crate) fn token(text: &str) -> Result<Sensitive, String> {
    match text.trim() {
        text if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic()) => {
            Ok(text.into())
        }
        _ => Err("ASCII letters, digits and signs, with no spaces".into()),
    }
}

pub(crate) fn choice<T: Copy>(text: &str, options: &[(&str, T)]) -> Result<T, String> {
    let found = options.iter().find(|(name, _)| name.eq_ignore_ascii_case(text.trim()));
    found.map(|(_, value)| *value).ok_or_else(|| {
        format!("one of {}", options.iter().map(|option| option.0).collect::<Vec<_>>().join(", "))
    })
}

fn switch(text: &str) -> Result<bool, String> {
    choice(
        text,
        &[
            ("true", true),
            ("false", false),
            ("1", true),
            ("0", false),
            ("yes", true),
            ("no", false),
        ],
    )
}

pub(crate) fn integer(text: &str, min: u32, max: u32) -> Result<u32, String> {
    text.trim()
        .parse()
        .ok()
        .filter(|number| (min..=max).contains(number))
        .ok_or_else(|| format!("a whole number from {min} to {max}"))
}
