//! Tells from a request's token who is calling. The tokens can be replaced while the server runs.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use actix_web::HttpMessage;
use actix_web::dev::{RequestHead, ServiceRequest};
use actix_web::http::header;
use tilery_config::{AccessKey, Right, Sensitive, Settings};
use tilery_engine::{CatalogView, Engine, Scope};

use super::access::Writes;

/// The names under which a query may carry a token. URLs in responses use the first.
const TOKEN_NAMES: [&str; 2] = ["access_token", "token"];
const READ: &[Right] = &[Right::Data];

thread_local! {
    /// Each worker has its own copy, so that requests contend for no lock and no reference count.
    static KEYRING: RefCell<Option<Rc<Keyring>>> = const { RefCell::new(None) };
}

/// The server's tokens and keys.
pub(crate) struct Access {
    engine: Arc<Engine>,
    /// The settings that the server started with, but for the current tokens, keys and public layers.
    settings: Mutex<Arc<Settings>>,
    /// Counts the replacements, so that a worker knows when its copy is old.
    version: AtomicU64,
}

/// One version of the tokens, each with its view of the catalog.
struct Keyring {
    version: u64,
    settings: Arc<Settings>,
    /// The first is whoever has no token.
    holders: Vec<Holder>,
    /// By the hash of the token, so that the time of a look-up says nothing about any token.
    by_hash: HashMap<blake3::Hash, usize>,
}

struct Holder {
    /// A key's name, or else a name in brackets, which no key can have.
    name: String,
    is_key: bool,
    /// `--token` is kept out of URLs, which end up in logs and in browsers' histories.
    is_taken_in_query: bool,
    catalog: CatalogView,
}

/// Where a request has its token.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Presented {
    Nowhere,
    InHeader,
    InQuery,
    /// It has a token that the server does not know.
    Unknown,
}

/// Who has made a request.
#[derive(Clone)]
pub(crate) struct Caller {
    keyring: Rc<Keyring>,
    holder: usize,
    pub(crate) token: Presented,
}

/// Marks a request whose query had a valid token. Holds `access_token=VALUE`, still encoded.
#[derive(Clone)]
pub(crate) struct QueryToken(pub(crate) String);

impl Access {
    pub(crate) fn new(engine: &Arc<Engine>, settings: &Settings) -> Self {
        let access = Self {
            engine: Arc::clone(engine),
            settings: Mutex::new(Arc::new(settings.clone())),
            version: AtomicU64::new(0),
        };
        access.warn_of_hidden_layers();
        access
    }

    /// Takes over the tokens, keys and public layers of `new`, from the next request on.
    pub(crate) fn replace(&self, new: &Settings) {
        let mut settings = self.settings.lock().unwrap_or_else(PoisonError::into_inner);
        let Settings { token, read_token, keys, public_layers, .. } = new.clone();
        *settings =
            Arc::new(Settings { token, read_token, keys, public_layers, ..(**settings).clone() });
        self.version.fetch_add(1, Ordering::Release);
    }

    /// Logs the layers that a key lists in vain, which an operator would not expect.
    pub(crate) fn warn_of_hidden_layers(&self) {
        for Holder { name, catalog, .. } in self.keyring().holders {
            let hidden = catalog.hidden_by_members();
            if !hidden.is_empty() {
                tracing::warn!(
                    key = name,
                    "some layers are hidden, because they are made of layers that the key may not read: {}",
                    hidden.join(", ")
                );
            }
        }
    }

    fn keyring(&self) -> Keyring {
        let version = self.version.load(Ordering::Acquire);
        let settings = Arc::clone(&self.settings.lock().unwrap_or_else(PoisonError::into_inner));
        let mut keyring = Keyring {
            version,
            settings: Arc::clone(&settings),
            holders: Vec::new(),
            by_hash: HashMap::new(),
        };
        let mut add = |name: &str, token: Option<&Sensitive>, scope| {
            let hash = token.map(|token| blake3::hash(token.reveal().as_bytes()));
            keyring.by_hash.extend(hash.map(|hash| (hash, keyring.holders.len())));
            keyring.holders.push(Holder {
                name: name.into(),
                is_key: !name.starts_with('('),
                is_taken_in_query: token != settings.token.as_ref()
                    || token == settings.read_token.as_ref(),
                catalog: self.engine.catalog().view(scope),
            });
        };
        let reader = || match Writes::of(&settings) {
            Writes::Open => Scope::everything(),
            Writes::Token | Writes::Closed => Scope::default().with(&["*"], READ),
        };
        let public = |scope: Scope| scope.with(&settings.public_layers, READ);
        let anyone =
            if guards_reads(&settings) { public(Scope::without_token()) } else { reader() };
        add("(none)", None, anyone);
        if let Some(token) = &settings.read_token {
            add("(read token)", Some(token), reader());
        }
        if let Some(token) = &settings.token {
            add("(token)", Some(token), Scope::everything());
        }
        for AccessKey { name, token, layers, rights, .. } in &settings.keys {
            add(name, Some(token), public(Scope::default().with(layers, rights)));
        }
        keyring
    }

    /// Finds the caller, and takes any token out of the query, so that no route, cache key, address
    /// or log line sees it.
    pub(crate) fn identify(&self, request: &mut ServiceRequest) -> Caller {
        let keyring = KEYRING.with_borrow_mut(|own| {
            own.take_if(|own| own.version != self.version.load(Ordering::Acquire));
            Rc::clone(own.get_or_insert_with(|| Rc::new(self.keyring())))
        });
        let in_header = bearer(request.head()).map(|token| keyring.find(token.as_bytes()));
        let mut in_query = None;
        if guards_reads(&keyring.settings) {
            for value in take_query_tokens(request.head_mut()) {
                // A plus sign stays one, since a token has no spaces.
                let token: Vec<_> = percent_encoding::percent_decode_str(&value).collect();
                let holder = keyring.find(&token);
                in_query = Some(holder.filter(|&index| keyring.holders[index].is_taken_in_query));
                if in_query.flatten().is_some() {
                    let pair = format!("{}={value}", TOKEN_NAMES[0]);
                    request.extensions_mut().insert(QueryToken(pair));
                    break;
                }
            }
        }
        let (holder, token) = match (in_header, in_query) {
            (Some(Some(holder)), _) => (holder, Presented::InHeader),
            (_, Some(Some(holder))) => (holder, Presented::InQuery),
            (None, None) => (0, Presented::Nowhere),
            _ => (0, Presented::Unknown),
        };
        Caller { keyring, holder, token }
    }
}

impl Keyring {
    fn find(&self, token: &[u8]) -> Option<usize> {
        self.by_hash.get(&blake3::hash(token)).copied()
    }
}

impl Caller {
    /// The settings, with the tokens and keys that were in force when the request came.
    pub(crate) fn settings(&self) -> &Settings {
        &self.keyring.settings
    }

    pub(crate) fn catalog(&self) -> &CatalogView {
        &self.keyring.holders[self.holder].catalog
    }

    /// The caller's name in metrics and logs.
    pub(crate) fn name(&self) -> &str {
        &self.keyring.holders[self.holder].name
    }

    /// The name of the caller's key, if the token is a key's.
    pub(crate) fn key(&self) -> Option<&str> {
        self.keyring.holders[self.holder].is_key.then(|| self.name())
    }
}

/// Whether some reads need a token.
pub(crate) fn guards_reads(settings: &Settings) -> bool {
    settings.read_token.is_some() || !settings.keys.is_empty() || !settings.public_layers.is_empty()
}

fn bearer(head: &RequestHead) -> Option<&str> {
    let (scheme, token) =
        head.headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

/// Removes the tokens from a request's query, and returns them, still encoded.
fn take_query_tokens(head: &mut RequestHead) -> Vec<String> {
    let is_token = |pair: &&str| {
        let name = pair.split('=').next().unwrap_or_default();
        TOKEN_NAMES.iter().any(|known| known.eq_ignore_ascii_case(name))
    };
    let pairs = head.uri.query().unwrap_or_default().split('&');
    let (tokens, rest): (Vec<_>, Vec<_>) = pairs.partition(is_token);
    let values = tokens.iter().map(|pair| pair.split_once('=').unwrap_or_default().1.to_owned());
    let values: Vec<_> = values.collect();
    if !values.is_empty()
        && let Ok(uri) = format!("{}?{}", head.uri.path(), rest.join("&")).parse()
    {
        head.uri = uri;
    }
    values
}
