//! Gives up on a body that has all but stopped coming.

use std::io;
use std::time::Duration;

use actix_web::dev::Payload;
use actix_web::error::PayloadError;
use futures_util::{StreamExt, stream};
use tokio::time::{Instant, timeout};

/// The least that a client must send while we wait for one time-out.
const MIN_BYTES: usize = 4096;

/// Only time spent waiting for the client counts, so a slow disk is not held against it.
pub(crate) fn paced(body: Payload, patience: Duration) -> Payload {
    let pieces = stream::unfold(Some((body, patience, 0)), move |state| async move {
        let ((mut body, left, received), started) = (state?, Instant::now());
        match timeout(left, body.next()).await {
            Ok(Some(Ok(piece))) => {
                let state = match received + piece.len() {
                    MIN_BYTES.. => (body, patience, 0),
                    received => (body, left.saturating_sub(started.elapsed()), received),
                };
                Some((Ok(piece), Some(state)))
            }
            Ok(end) => end.map(|error| (error, None)),
            Err(_) => {
                let cause = format!(
                    "under {MIN_BYTES} bytes came in {} seconds, which is the limit (--client-timeout)",
                    patience.as_secs()
                );
                Some((Err(PayloadError::Io(io::Error::new(io::ErrorKind::TimedOut, cause))), None))
            }
        }
    });
    Payload::Stream { payload: Box::pin(pieces.fuse()) }
}
