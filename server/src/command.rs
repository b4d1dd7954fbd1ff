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

/// Runs `work` until it ends or a signal comes. Dropping it then removes its unfinished file.
pub(crate) fn run<T>(work: impl Future<Output = Result<T, Error>>) -> Result<T, Failure> {
    let in_flags = |message: String, (option, flag): (&str, &str)| message.replace(option, flag);
    System::new().block_on(async {
        let (mut interrupt, mut end) =
            (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let (interrupt, end) = (pin!(interrupt.recv()), pin!(end.recv()));
        match select(select(interrupt, end), pin!(work)).await {
            Either::Left(_) => Err("interrupted; nothing was written".into()),
            Either::Right((outcome, _)) => {
                outcome.map_err(|error| FLAGS.into_iter().fold(error.to_string(), in_flags).into())
            }
        }
    })
}
