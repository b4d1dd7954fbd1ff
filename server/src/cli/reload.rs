//! Reads the settings again on SIGHUP.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::sync::Arc;

use actix_web::rt::signal::unix::{Signal, SignalKind, signal};
use prometheus::{IntCounterVec, Opts};
use tilery_config::{Settings, Sources};
use tokio::runtime::Runtime;

use crate::Failure;
use crate::http::access::Writes;
use crate::http::keyring::guards_reads;
use crate::routes::State;

/// The settings that a reload applies, beside the layers and the keys.
const RELOADED: [&str; 3] = ["token", "read_token", "public_layers"];

/// The process's SIGHUP signals, which are kept until the server can act on them.
pub(crate) struct Hangups(Option<(Runtime, Signal)>);

impl Hangups {
    /// Installs the handler. With no file to read, a server in a terminal still ends with that.
    pub(crate) fn listen(settings: &Settings) -> std::io::Result<Self> {
        if settings.file.is_none() && std::io::stdin().is_terminal() {
            return Ok(Self(None));
        }
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
        let hangups = {
            let _context = runtime.enter();
            signal(SignalKind::hangup())?
        };
        Ok(Self(Some((runtime, hangups))))
    }

    /// Reloads after each signal, on a thread of its own, since opening layers may take long.
    pub(crate) fn reload_on_each(
        self,
        sources: Sources,
        state: &Arc<State>,
    ) -> Result<(), Failure> {
        let options =
            Opts::new("settings_reloads_total", "Times that the settings were read again");
        let reloads = IntCounterVec::new(options, &["outcome"])?;
        state.engine.metrics().registry.register(Box::new(reloads.clone()))?;
        let [applied, refused] =
            ["applied", "refused"].map(|name| reloads.with_label_values(&[name]));
        let mut guards = Guards::of(&state.settings, state);
        let (Some((runtime, mut hangups)), state) = (self.0, Arc::downgrade(state)) else {
            return Ok(());
        };
        std::thread::Builder::new().name("reload".into()).spawn(move || {
            while let Some(state) = runtime.block_on(hangups.recv()).and_then(|()| state.upgrade())
            {
                match reload(&sources, &state, guards) {
                    Ok(new) => {
                        guards = new;
                        applied.inc();
                    }
                    Err(error) => {
                        for fault in error.to_string().lines() {
                            tracing::error!("the settings are not reloaded: {fault}");
                        }
                        refused.inc();
                    }
                }
            }
        })?;
        Ok(())
    }
}

/// What needs a token.
#[derive(Clone, Copy)]
struct Guards {
    reads: bool,
    writes: bool,
}

impl Guards {
    fn of(settings: &Settings, state: &State) -> Self {
        let running = Settings { listen: state.settings.listen, ..settings.clone() };
        Self { reads: guards_reads(settings), writes: Writes::of(&running) != Writes::Open }
    }
}

fn reload(sources: &Sources, state: &State, old: Guards) -> Result<Guards, Failure> {
    let settings = sources.resolve()?;
    // A file that was cut short is still valid TOML.
    let new = Guards::of(&settings, state);
    if (old.reads && !new.reads) || (old.writes && !new.writes) {
        return Err("they would let anyone in without a token; if that is meant, restart. \
                    To revoke the last token, replace it"
            .into());
    }
    let is_empty = |file: &&PathBuf| file.metadata().is_ok_and(|file| file.len() == 0);
    if let Some(file) = settings.file.as_ref().filter(is_empty) {
        return Err(format!("{} is empty", file.display()).into());
    }
    // The keys come first, so that no new layer is ever seen under the old ones.
    let layers =
        state.engine.catalog().reload(&settings.layers, || state.access.replace(&settings))?;
    state.access.warn_of_hidden_layers();
    let mut waiting = state.settings.differences(&settings);
    waiting.retain(|name| !RELOADED.contains(name));
    if !waiting.is_empty() {
        tracing::warn!("these settings have changed, and need a restart: {}", waiting.join(", "));
    }
    tracing::info!(
        added = layers.added,
        changed = layers.changed,
        removed = layers.removed,
        keys = settings.keys.len(),
        "settings reloaded"
    );
    Ok(new)
}
