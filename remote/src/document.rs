//! Requests to JSON services, whose answers are read whole.

use std::sync::Arc;

use bytes::Bytes;
use tilery_config::written_size;

use crate::object::{Endpoint, HEAD_BYTES};
use crate::reply::Part;
use crate::{Allowed, Location, Remote, RemoteError, block_on};

impl Remote {
    /// The answer to a GET request, or to a POST of the JSON `body`. A POST must only read, since it
    /// may be repeated. Redirects must stay within `allowed`. Blocks.
    pub fn fetch_whole(
        self: &Arc<Self>,
        location: Location,
        allowed: Allowed,
        (body, max_bytes): (Option<Bytes>, u64),
    ) -> Result<Bytes, RemoteError> {
        /// The deadline allows for a slow transfer of this much.
        const USUAL_BYTES: u64 = 16 * HEAD_BYTES;
        if location.is_in_bucket() && body.is_some() {
            return Err(RemoteError::Invalid(format!(
                "\"{location}\" is in a bucket, and is no service"
            )));
        }
        let endpoint = Endpoint::new(Arc::clone(self), location, allowed);
        let part = body.map_or(Part::Whole, Part::Answer);
        block_on(async move {
            let attempt = || async {
                let mut reply = endpoint.request(&part, None).await?;
                let start = reply.peek(HEAD_BYTES as usize).await?;
                let mut encodings = reply.version.encodings.clone();
                if crate::encoding::decode_start(&encodings, &start, 1).is_none() {
                    encodings.clear();
                }
                Ok(endpoint.remote.copier.save(&mut reply, &encodings).await?.0)
            };
            let copy = endpoint.with_retries(USUAL_BYTES, attempt).await?;
            if copy.len > max_bytes {
                let limit = written_size(max_bytes as usize);
                return Err(RemoteError::TooLarge(format!(
                    "the answer has over {limit}, which is the limit"
                )));
            }
            Ok(tokio::task::block_in_place(|| copy.read(0..copy.len))?)
        })
    }
}
