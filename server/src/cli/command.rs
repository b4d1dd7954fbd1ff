//! Error messages, progress and signal handling for the commands that write a file.

use std::pin::pin;

use actix_web::rt::System;
use actix_web::rt::signal::unix::{SignalKind, signal};
use futures_util::future::{Either, select};
use indicatif::{ProgressBar, ProgressStyle};
use tilery_engine::{Error, interrupt_remote_requests};
use tokio::sync::oneshot;

use crate::Failure;

const INTERRUPTED: &str = "interrupted; nothing was written";

/// Each upload option as error messages spell it, and the flag that replaces it.
const FLAGS: [(&str, &str); 3] =
    [("?crs=", "--source-crs "), ("?table=", "--table "), ("?encoding=", "--encoding ")];

/// An error's message, naming flags where it named the query options of an upload.
pub(crate) fn in_flags(error: &Error) -> String {
    FLAGS
        .into_iter()
        .fold(error.to_string(), |message, (option, flag)| message.replace(option, flag))
}

/// Runs `work` until it ends or a signal comes. Dropping `work` removes its unfinished file.
pub(crate) fn run<T>(work: impl Future<Output = Result<T, Error>>) -> Result<T, Failure> {
    let signalled = listen_for_signals()?;
    System::new().block_on(async {
        match select(signalled, pin!(work)).await {
            Either::Right((Ok(value), _)) => Ok(value),
            Either::Right((Err(error), mut signalled)) => match signalled.try_recv() {
                Ok(()) => Err(INTERRUPTED.into()),
                Err(_) => Err(in_flags(&error).into()),
            },
            Either::Left(_) => Err(INTERRUPTED.into()),
        }
    })
}

/// Waits for SIGINT or SIGTERM on a thread of its own, since the command's may be blocked on a
/// remote server for minutes. The handlers are installed before this returns.
fn listen_for_signals() -> std::io::Result<oneshot::Receiver<()>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let (mut interrupt, mut end) = {
        let _context = runtime.enter();
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?)
    };
    let (sender, signalled) = oneshot::channel();
    std::thread::Builder::new().name("signals".into()).spawn(move || {
        runtime.block_on(select(pin!(interrupt.recv()), pin!(end.recv())));
        sender.send(()).ok();
        interrupt_remote_requests();
    })?;
    Ok(signalled)
}

/// Like [`run`], with a progress bar if there is a terminal. `work` reports its steps done and their total.
pub(crate) fn run_with_progress<T, F: Future<Output = Result<T, Error>>>(
    work: impl FnOnce(Box<dyn Fn(usize, usize)>) -> F,
) -> Result<T, Failure> {
    let style = ProgressStyle::with_template("{wide_bar} {percent:>3}%, {eta} left")?;
    let bar = ProgressBar::no_length().with_style(style);
    let shown = bar.clone();
    let outcome = run(work(Box::new(move |done, total| {
        shown.set_length(total as u64);
        shown.set_position(done as u64);
    })));
    bar.finish_and_clear();
    outcome
}
