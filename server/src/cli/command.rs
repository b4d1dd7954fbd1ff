//! What the commands that write a file share.

use std::pin::pin;

use actix_web::rt::System;
use actix_web::rt::signal::unix::{SignalKind, signal};
use futures_util::future::{Either, select};
use tilery_engine::Error;

use crate::Failure;

/// What messages call each option, and its flag.
const FLAGS: [(&str, &str); 3] =
    [("?crs=", "--source-crs "), ("?table=", "--table "), ("?encoding=", "--encoding ")];

/// An error's message, with flags for the options of an upload.
pub(crate) fn in_flags(error: &Error) -> String {
    FLAGS
        .into_iter()
        .fold(error.to_string(), |message, (option, flag)| message.replace(option, flag))
}

/// Runs `work` until it ends or a signal comes. Dropping it then removes its unfinished file.
pub(crate) fn run<T>(work: impl Future<Output = Result<T, Error>>) -> Result<T, Failure> {
    System::new().block_on(async {
        let (mut interrupt, mut end) =
            (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let (interrupt, end) = (pin!(interrupt.recv()), pin!(end.recv()));
        match select(select(interrupt, end), pin!(work)).await {
            Either::Left(_) => Err("interrupted; nothing was written".into()),
            Either::Right((outcome, _)) => outcome.map_err(|error| in_flags(&error).into()),
        }
    })
}
