//! Clients of S3, Google Cloud Storage and Azure Blob Storage, with their credentials.
//!
//! Without credentials, `object_store` queries the instance metadata service, and its writes to Google
//! do so even when told not to sign. So unless that is wanted, it gets empty credentials.

mod aws_credentials;
mod aws_profile;
mod azure;
mod connection;
mod listing;
mod options;
mod region;
mod s3;
mod transport;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use object_store::gcp::{GcpCredential, GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::{ObjectStore, StaticCredentialProvider};
use reqwest::ClientBuilder;
use tilery_config::Settings;

pub(crate) use self::listing::with_skipped_keys;
use self::options::Options;
use self::transport::Transport;
use crate::headers::Headers;
use crate::retry::RetryPolicy;
use crate::{Location, RemoteError};

/// The options of all three clouds. A cloud's are checked when it is first used, so that another
/// program's variables stop no one who does not use that cloud.
#[derive(Debug)]
pub(crate) struct Clouds {
    options: Options,
    /// The options completed from the AWS profile.
    s3_options: OnceLock<Result<Options, RemoteError>>,
}

impl Clouds {
    pub(crate) fn new(settings: &Settings) -> Result<Self, RemoteError> {
        Ok(Self { options: Options::new(settings)?, s3_options: OnceLock::new() })
    }

    /// The options of a location's cloud, and the prefix of their names.
    fn options(&self, location: &Location) -> Result<(&Options, &'static str), RemoteError> {
        Ok(match location.url().scheme() {
            "s3" => {
                let completed = self.s3_options.get_or_init(|| s3::complete(&self.options));
                (completed.as_ref().map_err(Clone::clone)?, "aws_")
            }
            "gs" => (&self.options, "google_"),
            _ => (&self.options, "azure_"),
        })
    }

    /// How long a bucket's servers may stay silent, if its cloud's options say.
    pub(crate) fn read_timeout(&self, location: &Location) -> Option<Duration> {
        let (options, prefix) = self.options(location).ok()?;
        connection::read_timeout(options, prefix).ok()?
    }

    /// Applies the cloud's proxy, certificates and timeouts.
    pub(crate) fn configure(
        &self,
        location: &Location,
        client: ClientBuilder,
    ) -> Result<ClientBuilder, RemoteError> {
        let (options, prefix) = self.options(location)?;
        connection::read_timeout(options, prefix)?;
        connection::configure(options, prefix, client)
    }

    pub(crate) fn connect(
        &self,
        location: &Location,
        (client, headers): (reqwest::Client, Arc<Headers>),
        retries: RetryPolicy,
    ) -> Result<Arc<dyn ObjectStore>, RemoteError> {
        let (options, prefix) = self.options(location)?;
        let connect = match prefix {
            "aws_" => s3::connect,
            "google_" => google,
            _ => azure::connect,
        };
        connect(options, location.host(), &Transport { client, headers, retries, region: None })
    }
}

fn google(
    options: &Options,
    bucket: &str,
    transport: &Transport,
) -> Result<Arc<dyn ObjectStore>, RemoteError> {
    use GoogleConfigKey as Key;
    let sets: [&[_]; 4] = [
        &[Key::ServiceAccount],
        &[Key::ServiceAccountKey],
        &[Key::ApplicationCredentials],
        &[Key::BearerToken],
    ];
    let needs = "GOOGLE_APPLICATION_CREDENTIALS must name one readable key file";
    let store = options.build("google_", needs, |options| {
        let mut builder = (options.known("google_"))
            .fold(GoogleCloudStorageBuilder::new(), |builder, (key, value)| {
                builder.with_config(key, value)
            });
        if options.is_anonymous("google_", &sets) {
            let none = StaticCredentialProvider::new(GcpCredential { bearer: String::new() });
            builder = builder.with_credentials(Arc::new(none)).with_skip_signature(true);
        }
        let builder = builder.with_bucket_name(bucket).with_retry(transport.inner_retries());
        builder.with_http_connector(transport.clone()).build()
    })?;
    Ok(Arc::new(store))
}
