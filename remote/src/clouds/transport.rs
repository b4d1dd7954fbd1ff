//! Carries `object_store`'s requests, adding what that crate lacks: `Retry-After`, a bucket's own
//! region, and listings that survive an unusable key. No redirect is followed.

use std::sync::Arc;

use async_trait::async_trait;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use object_store::{BackoffConfig, ClientOptions, RetryConfig};
use reqwest::{Method, header};

use super::listing;
use super::region::Region;
use crate::RemoteError;
use crate::headers::Headers;
use crate::reply::divert;
use crate::retry::{FIRST_PAUSE, MAX_PAUSE, RetryPolicy};
use crate::runtime::interruptible;

#[derive(Clone, Debug)]
pub(super) struct Transport {
    pub(super) client: reqwest::Client,
    pub(super) headers: Arc<Headers>,
    pub(super) retries: RetryPolicy,
    /// Set for requests to an S3 bucket, but not for those that fetch its credentials.
    pub(super) region: Option<Arc<Region>>,
}

impl Transport {
    /// The retries that are left to `object_store`, which alone can tell when they are safe: a body
    /// that breaks off, an error inside a 200, and a conflict between conditional writes.
    pub(super) fn inner_retries(&self) -> RetryConfig {
        let RetryPolicy { timeout, patience, .. } = self.retries;
        RetryConfig {
            backoff: BackoffConfig { init_backoff: FIRST_PAUSE, max_backoff: MAX_PAUSE, base: 2.0 },
            max_retries: 4 + patience.as_secs() as usize,
            retry_timeout: patience.max(timeout * 3 / 2),
        }
    }

    /// Sends a request. Transient failures are retried, and other statuses returned as responses.
    pub(super) async fn send(&self, request: &HttpRequest) -> Result<HttpResponse, RemoteError> {
        // If such a write succeeded unseen, its repeat would be told that the object exists.
        let is_create = request.method() == Method::PUT
            && request.headers().contains_key(header::IF_NONE_MATCH);
        let attempt = || async {
            let response = match self.send_once(request).await {
                Ok(response) => response,
                Err(error) if is_create && error.kind() != HttpErrorKind::Connect => {
                    return Ok(Err(RemoteError::of_transport(&error)));
                }
                Err(error) => return Err(RemoteError::of_transport(&error)),
            };
            let status = response.status();
            if !status.is_server_error() && ![408, 429].contains(&status.as_u16()) {
                return Ok(Ok(response));
            }
            let (head, body) = response.into_parts();
            let body = body.bytes().await.unwrap_or_default();
            Err(RemoteError::of_response(status, &head.headers, &String::from_utf8_lossy(&body)))
        };
        interruptible(self.retries.run(attempt)).await?
    }

    async fn send_once(&self, request: &HttpRequest) -> Result<HttpResponse, HttpError> {
        match &self.region {
            Some(region) => region.send(&self.client, &self.headers, request).await,
            None => self.client.call(self.headers.added_to(request.clone())).await,
        }
    }
}

/// Wraps an error so that `object_store` hands it back without retrying.
pub(super) fn final_error(error: RemoteError) -> HttpError {
    HttpError::new(HttpErrorKind::Unknown, error)
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let response = self.send(&request).await.map_err(final_error)?;
        listing::without_unusable_keys(divert(&request, response)?).await
    }
}

impl HttpConnector for Transport {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}
