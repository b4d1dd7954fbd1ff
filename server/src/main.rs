//! The `tilery` command.

#![cfg_attr(fuzzing, no_main, expect(dead_code, reason = "libFuzzer brings its own main"))]

mod cli;
#[cfg(any(test, fuzzing))]
mod fuzz;
mod http;
mod routes;

use std::process::ExitCode;

use clap::Parser;
use tilery_config::{LogFormat, Settings};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use self::cli::{
    Cli, Command, check, completions, doctor, export, overlay, rasterize, schema, seed, serve,
};

/// Tiles are allocated on one thread and freed on another, which the system's allocator handles badly.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Failure = Box<dyn std::error::Error>;

fn main() -> ExitCode {
    let cli = Cli::parse();
    if matches!(cli.command, Command::Serve(_)) {
        // SAFETY: no other thread exists yet.
        unsafe { tilery_gpu::allow_many_streams() };
    }
    // SAFETY: no handler is installed. A write past `ulimit -f` then fails without ending the process.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
    let outcome = run(&cli);
    tilery_gpu::shut_down();
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(cli: &Cli) -> Result<(), Failure> {
    // A shell asks for completions as it starts, so bad settings must not fail them.
    match cli.command {
        Command::Completions { shell } => return completions::run(shell),
        Command::Schema => return schema::run(),
        _ => {}
    }
    let sources = cli.sources();
    let mut settings = sources.resolve()?;
    let _scratch = settings.claim_scratch()?;
    start_logging(&settings)?;
    for (variable, nearest) in sources.unknown_variables() {
        let hint = nearest.map(|name| format!("; did you mean {name}?")).unwrap_or_default();
        tracing::warn!(variable, "this is not a setting, and is ignored{hint}");
    }
    if let Some(folder) = &settings.datum_grids {
        tilery_decode::use_shift_grids(folder, &settings.limits)?;
    }
    tilery_engine::use_fonts(&settings.fonts)?;
    match &cli.command {
        Command::Serve(_) => serve::run(&settings, sources),
        Command::Check(_) => check::run(&settings),
        Command::Seed(flags) => seed::run(&settings, flags),
        Command::Merge(flags) => seed::merge(&settings, flags),
        Command::Export(flags) => export::run(&settings, flags),
        Command::Rasterize(flags) => rasterize::run(&settings, flags),
        Command::Overlay(flags) => overlay::run(&settings, flags),
        Command::Doctor => doctor::run(&settings),
        Command::Completions { .. } | Command::Schema => Ok(()),
    }
}

fn start_logging(settings: &Settings) -> Result<(), Failure> {
    let level: LevelFilter = settings.log_level.parse()?;
    let filter =
        Targets::new().with_default(level.min(LevelFilter::WARN)).with_target("tilery", level);
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    // A log that cannot be written, as on a full disk, must not fail the request being logged.
    let lines = lines.log_internal_errors(false);
    let lines = match settings.log_format {
        LogFormat::Text => lines.boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    Ok(tracing_subscriber::registry().with(lines).with(filter).try_init()?)
}
