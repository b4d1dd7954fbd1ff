//! Clients of S3, Google Cloud Storage and Azure Blob Storage, with their credentials.
//!
//! Without credentials, `object_store` queries the instance metadata service, and its writes to Google
//! do so even when told not to sign. So unless that is wanted, it gets empty credentials.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::Arc;

use object_store::aws::{AmazonS3Builder, AwsCredential};
use object_store::azure::{AzureCredential, MicrosoftAzureBuilder};
use object_store::client::{HttpClient, HttpConnector};
use object_store::gcp::{GcpCredential, GoogleCloudStorageBuilder};
use object_store::{ClientOptions, ObjectStore, RetryConfig, StaticCredentialProvider};
use tilery_config::{Sensitive, Settings};

use crate::{Location, RemoteError};

const PREFIXES: [&str; 3] = ["aws_", "google_", "azure_"];
/// Option names that other tools use, and `object_store`'s name for each.
const ALIASES: [(&str, &str); 5] = [
    ("aws_endpoint", "aws_endpoint_url"),
    ("aws_no_sign_request", "aws_skip_signature"),
    ("azure_storage_account", "azure_storage_account_name"),
    ("azure_storage_key", "azure_storage_account_key"),
    ("azure_endpoint", "azure_storage_endpoint"),
];
const CONNECTION_STRING: [(&str, &str); 4] = [
    ("AccountName", "azure_storage_account_name"),
    ("AccountKey", "azure_storage_account_key"),
    ("BlobEndpoint", "azure_storage_endpoint"),
    ("SharedAccessSignature", "azure_storage_sas_key"),
];

/// The clouds' options, by their variables' names in lower case.
#[derive(Debug)]
pub(crate) struct Clouds {
    options: BTreeMap<String, Sensitive>,
    instance_metadata: bool,
}

/// Gives `object_store` our HTTP client, which follows no redirect.
#[derive(Debug)]
struct Connector(reqwest::Client);

impl HttpConnector for Connector {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.0.clone()))
    }
}

impl Clouds {
    pub(crate) fn new(settings: &Settings) -> Result<Self, RemoteError> {
        let mut clouds =
            Self { options: BTreeMap::new(), instance_metadata: settings.instance_metadata };
        // In order of names, so that AWS_ENDPOINT_URL overrides AWS_ENDPOINT.
        for (name, value) in std::env::vars_os().collect::<BTreeMap<_, _>>() {
            // An empty variable must not unset its alias.
            if !value.is_empty() {
                clouds.set(&name.to_string_lossy(), &value.to_string_lossy());
            }
        }
        for option in &settings.storage_option {
            if !option.reveal().split_once('=').is_some_and(|(name, value)| clouds.set(name, value))
            {
                return Err(RemoteError::Invalid(
                    "--storage-option takes NAME=VALUE, where NAME starts with AWS_, GOOGLE_ or AZURE_"
                        .into(),
                ));
            }
        }
        Ok(clouds)
    }

    /// Sets an option, or unsets it if the value is empty. Returns false if the name is no cloud's.
    fn set(&mut self, name: &str, value: &str) -> bool {
        let name = name.trim().to_ascii_lowercase();
        let name = ALIASES.iter().find(|alias| alias.0 == name).map_or(&*name, |alias| alias.1);
        if !PREFIXES.iter().any(|prefix| name.starts_with(prefix)) {
            return false;
        }
        if name == "azure_storage_connection_string" {
            for (part, value) in value.split(';').filter_map(|part| part.split_once('=')) {
                for (_, name) in CONNECTION_STRING.iter().filter(|known| known.0 == part) {
                    self.set(name, value);
                }
            }
        } else if value.trim().is_empty() {
            self.options.remove(name);
        } else {
            // A secret that was read from a file often ends with a newline.
            self.options.insert(name.into(), value.trim().into());
        }
        true
    }

    fn known<K: FromStr>(&self, prefix: &str) -> impl Iterator<Item = (K, &str)> {
        let options = self.options.iter().filter(move |(name, _)| name.starts_with(prefix));
        options.filter_map(|(name, value)| Some((name.parse().ok()?, value.reveal())))
    }

    /// Whether requests go unsigned: no set of keys is complete, and instance metadata is off.
    fn is_anonymous<K: FromStr + PartialEq>(&self, prefix: &str, sets: &[&[K]]) -> bool {
        let has = |key: &K| self.known::<K>(prefix).any(|(known, _)| known == *key);
        !self.instance_metadata && !sets.iter().any(|set| set.iter().all(has))
    }

    pub(crate) fn connect(
        &self,
        location: &Location,
        client: reqwest::Client,
        retry: RetryConfig,
    ) -> Result<Arc<dyn ObjectStore>, RemoteError> {
        self.check_text()?;
        let (bucket, connector) = (location.host(), Connector(client));
        // The library's message may quote the credentials.
        let unusable = |needs: &str| {
            RemoteError::Invalid(format!(
                "the storage options are incomplete or malformed: {needs}"
            ))
        };
        match location.url().scheme() {
            "s3" => self.s3(bucket, connector, retry).map_err(|_| {
                unusable("S3 needs both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or neither")
            }),
            "gs" => self.google(bucket, connector, retry).map_err(|_| {
                unusable("GOOGLE_APPLICATION_CREDENTIALS must name one readable key file")
            }),
            _ => self.azure(bucket, connector, retry).map_err(|_| {
                unusable("Azure needs AZURE_STORAGE_ACCOUNT_NAME, and any key in Base64")
            }),
        }
    }

    /// Refuses an endpoint or a key that is invalid in a request, on which `object_store` would panic.
    fn check_text(&self) -> Result<(), RemoteError> {
        for (name, value) in &self.options {
            let is_address = name.contains("_endpoint_url")
                || ["azure_storage_endpoint", "google_base_url"].contains(&name.as_str());
            let is_word = ["_region", "_key_id", "_token"].iter().any(|end| name.ends_with(end));
            let is_plain = value.reveal().bytes().all(|byte| byte.is_ascii_graphic());
            let is_web = || Location::parse(value.reveal()).is_ok_and(|url| !url.is_in_bucket());
            let expected = match () {
                () if is_address && !(is_plain && is_web()) => "an http:// or https:// URL",
                () if is_word && !is_plain => "one word of ASCII",
                () => continue,
            };
            return Err(RemoteError::Invalid(format!(
                "{} must be {expected}",
                name.to_uppercase()
            )));
        }
        Ok(())
    }

    fn s3(&self, bucket: &str, connector: Connector, retry: RetryConfig) -> Connected {
        use object_store::aws::AmazonS3ConfigKey as Key;
        let mut builder = (self.known("aws_"))
            .fold(AmazonS3Builder::new(), |builder, (key, value)| builder.with_config(key, value));
        let sets: [&[_]; 3] = [
            &[Key::AccessKeyId],
            &[Key::SecretAccessKey],
            &[Key::WebIdentityTokenFile, Key::RoleArn],
        ];
        if self.is_anonymous("aws_", &sets) {
            let (key_id, secret_key, token) = Default::default();
            let none = StaticCredentialProvider::new(AwsCredential { key_id, secret_key, token });
            builder = builder.with_credentials(Arc::new(none)).with_skip_signature(true);
        }
        let builder = builder.with_bucket_name(bucket).with_http_connector(connector);
        Ok(Arc::new(builder.with_retry(retry).build()?))
    }

    fn google(&self, bucket: &str, connector: Connector, retry: RetryConfig) -> Connected {
        use object_store::gcp::GoogleConfigKey as Key;
        let mut builder = (self.known("google_"))
            .fold(GoogleCloudStorageBuilder::new(), |builder, (key, value)| {
                builder.with_config(key, value)
            });
        let sets: [&[_]; 4] = [
            &[Key::ServiceAccount],
            &[Key::ServiceAccountKey],
            &[Key::ApplicationCredentials],
            &[Key::BearerToken],
        ];
        if self.is_anonymous("google_", &sets) {
            let none = StaticCredentialProvider::new(GcpCredential { bearer: String::new() });
            builder = builder.with_credentials(Arc::new(none)).with_skip_signature(true);
        }
        let builder = builder.with_bucket_name(bucket).with_http_connector(connector);
        Ok(Arc::new(builder.with_retry(retry).build()?))
    }

    fn azure(&self, container: &str, connector: Connector, retry: RetryConfig) -> Connected {
        use object_store::azure::AzureConfigKey as Key;
        // A named credential type could be the managed identity, which uses instance metadata.
        let is_wanted = |key: &Key| self.instance_metadata || *key != Key::CredentialType;
        let mut builder = (self.known("azure_").filter(|(key, _)| is_wanted(key)))
            .fold(MicrosoftAzureBuilder::new(), |builder, (key, value)| {
                builder.with_config(key, value)
            });
        let sets: [&[_]; 5] = [
            &[Key::AccessKey],
            &[Key::SasKey],
            &[Key::Token],
            &[Key::ClientId, Key::AuthorityId, Key::ClientSecret],
            &[Key::ClientId, Key::AuthorityId, Key::FederatedTokenFile],
        ];
        if self.is_anonymous("azure_", &sets) {
            let none = StaticCredentialProvider::new(AzureCredential::SASToken(Vec::new()));
            builder = builder.with_credentials(Arc::new(none)).with_skip_signature(true);
        }
        let builder = builder.with_container_name(container).with_http_connector(connector);
        Ok(Arc::new(builder.with_retry(retry).build()?))
    }
}

type Connected = object_store::Result<Arc<dyn ObjectStore>>;
