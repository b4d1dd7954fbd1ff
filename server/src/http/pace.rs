//! Times out a request body that has stalled or slowed to a trickle.

use std::io;
use std::time::Duration;

use actix_web::dev::Payload;
use actix_web::error::PayloadError;
use futures_util::{StreamExt, stream};
use tokio::time::{Instant, timeout};

/// The bytes that a client must send within each timeout period.
const MIN_BYTES: usize = 4096;

/// Wraps a body in the timeout. Only time spent waiting for the client counts, not a slow disk's.
pub(crate) fn paced(body: Payload, period: Duration) -> Payload {
    let chunks = stream::unfold(Some((body, period, 0)), move |state| async move {
        let ((mut body, left, received), started) = (state?, Instant::now());
        match timeout(left, body.next()).await {
            Ok(Some(Ok(chunk))) => {
                let state = match received + chunk.len() {
                    MIN_BYTES.. => (body, period, 0),
                    received => (body, left.saturating_sub(started.elapsed()), received),
                };
                Some((Ok(chunk), Some(state)))
            }
            Ok(end) => end.map(|error| (error, None)),
            Err(_) => {
                let cause = format!(
                    "under {MIN_BYTES} bytes came in {} seconds, which is the limit (--client-timeout)",
                    period.as_secs()
                );
                Some((Err(PayloadError::Io(io::Error::new(io::ErrorKind::TimedOut, cause))), None))
            }
        }
    });
    Payload::Stream { payload: Box::pin(chunks.fuse()) }
}
