//! Finds an S3 bucket's region, which `object_store` fixes when its client is built.
//!
//! S3 answers a request for a bucket in another region with 301, 307 or 400, and names the right
//! one in `x-amz-bucket-region`. From then on each request is addressed and signed for that region.

use std::fmt;

use object_store::aws::{AwsAuthorizer, AwsCredentialProvider};
use object_store::client::{HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService as _};
use parking_lot::Mutex;
use reqwest::header::{self, HeaderMap};
use tokio::sync::OnceCell;
use url::Url;

use super::transport::final_error;
use crate::RemoteError;
use crate::headers::Headers;

pub(super) struct Region {
    /// The region for which `object_store` addresses and signs.
    configured: String,
    /// The bucket's own URL, in the configured region.
    bucket: Url,
    credentials: AwsCredentialProvider,
    actual: Mutex<String>,
    /// The answer to `HeadBucket`, which is asked once, if a refusal does not name the region.
    probed: OnceCell<Option<String>>,
}

impl Region {
    pub(super) fn new(configured: &str, bucket: Url, credentials: AwsCredentialProvider) -> Self {
        let (actual, probed) = (Mutex::new(configured.into()), OnceCell::new());
        Self { configured: configured.into(), bucket, credentials, actual, probed }
    }

    /// Sends a request to the bucket's region, and once more if the response names another.
    pub(super) async fn send(
        &self,
        client: &reqwest::Client,
        headers: &Headers,
        request: &HttpRequest,
    ) -> Result<HttpResponse, HttpError> {
        let tried = self.actual.lock().clone();
        let response =
            client.call(headers.added_to(self.addressed(request, &tried).await?)).await?;
        if ![301, 307, 400].contains(&response.status().as_u16()) {
            return Ok(response);
        }
        let probe = || async {
            let answer = client.head(self.bucket.clone()).send().await;
            answer.map(|answer| named_region(answer.headers()))
        };
        let named = match named_region(response.headers()) {
            None => self.probed.get_or_try_init(probe).await.ok().cloned().flatten(),
            named => named,
        };
        let Some(region) = named.filter(|region| *region != tried) else { return Ok(response) };
        self.actual.lock().clone_from(&region);
        client.call(headers.added_to(self.addressed(request, &region).await?)).await
    }

    async fn addressed(
        &self,
        request: &HttpRequest,
        region: &str,
    ) -> Result<HttpRequest, HttpError> {
        let mut request = request.clone();
        if region == self.configured {
            return Ok(request);
        }
        let host = self.bucket.host_str().unwrap_or_default();
        let moved = regional_host(host, &self.configured, region);
        let uri = request.uri().to_string().replacen(host, &moved, 1).parse();
        *request.uri_mut() = uri.map_err(|error| HttpError::new(HttpErrorKind::Unknown, error))?;
        if request.headers_mut().remove(header::AUTHORIZATION).is_some() {
            let failed = |error| final_error(RemoteError::from(error));
            let credential = self.credentials.get_credential().await.map_err(failed)?;
            let digest = request.headers().get("x-amz-content-sha256");
            let digest = digest.and_then(|digest| blake3::Hash::from_hex(digest).ok());
            (AwsAuthorizer::new(&credential, "s3", region).with_sign_payload(digest.is_some()))
                .try_authorize(&mut request, digest.as_ref().map(blake3::Hash::as_slice))
                .map_err(failed)?;
        }
        Ok(request)
    }
}

/// The region that a response names. It goes into a host name, so it must be one DNS label.
fn named_region(headers: &HeaderMap) -> Option<String> {
    let region = headers.get("x-amz-bucket-region")?.to_str().ok()?;
    let is_plain = region.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    (is_plain && (1..64).contains(&region.len())).then(|| region.into())
}

/// Replaces the region in a host such as `s3.REGION.example.com`. The last two labels never change,
/// so a request stays with its provider.
fn regional_host(host: &str, from: &str, to: &str) -> String {
    let mut labels: Vec<_> = host.split('.').collect();
    if let Some(label) = labels.iter_mut().rev().skip(2).find(|label| **label == from) {
        *label = to;
    }
    labels.join(".")
}

impl fmt::Debug for Region {
    /// Omits the credentials.
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Region").field("actual", &self.actual).finish_non_exhaustive()
    }
}
