//! The client of S3 and of services like it.

use std::sync::Arc;

use object_store::aws::{AmazonS3Builder, AwsCredential, AwsCredentialProvider};
use object_store::{ObjectStore, StaticCredentialProvider};
use url::Url;

use super::aws_credentials::ProfileCredentials;
use super::aws_profile::Profile;
use super::options::{Options, invalid};
use super::region::Region;
use super::transport::Transport;
use crate::RemoteError;

/// The options that Tilery adds to `object_store`'s, under the names that AWS's tools or GDAL use.
pub(super) const EXTRA_OPTIONS: [&str; 6] = [
    "aws_ca_bundle",
    "aws_config_file",
    "aws_https",
    "aws_profile",
    "aws_s3_endpoint",
    "aws_shared_credentials_file",
];
pub(super) const KEYS: [&str; 2] = ["aws_access_key_id", "aws_secret_access_key"];
pub(super) const WEB_IDENTITY: [&str; 2] = ["aws_web_identity_token_file", "aws_role_arn"];
pub(super) const CREDENTIALS: [&str; 5] =
    [KEYS[0], KEYS[1], "aws_session_token", WEB_IDENTITY[0], WEB_IDENTITY[1]];
const ENDPOINT: &str = "aws_endpoint_url_s3";
const VIRTUAL_HOSTING: &str = "aws_virtual_hosted_style_request";

/// Completes the options with GDAL's spellings and then with the profile's settings.
pub(super) fn complete(options: &Options) -> Result<Options, RemoteError> {
    let mut options = options.clone();
    let scheme = if options.flag("aws_https")? == Some(false) { "http" } else { "https" };
    let gdal_endpoint = (options.get("aws_s3_endpoint"))
        .map(|host| if host.contains("://") { host.into() } else { format!("{scheme}://{host}") });
    let endpoint = options.get("aws_endpoint_url").map(Into::into).or(gdal_endpoint);
    options.fill(ENDPOINT, endpoint.as_deref());
    let default_region = options.get("aws_default_region").map(str::to_owned);
    options.fill("aws_region", default_region.as_deref());

    let profile = Profile::chosen(&options)?;
    options.fill("aws_region", profile.get("region").or(Some("us-east-1")));
    options.fill(ENDPOINT, profile.endpoint("s3"));
    options.fill("aws_endpoint_url_sts", profile.endpoint("sts"));
    options.fill("aws_ca_bundle", profile.get("ca_bundle"));
    let is_virtual = profile.nested("s3", "addressing_style") == Some("virtual");
    options.fill(VIRTUAL_HOSTING, is_virtual.then_some("true"));
    // The global endpoint serves one region only, whereas the default one follows the bucket's.
    if options
        .get(ENDPOINT)
        .is_some_and(|url| url.trim_end_matches('/') == "https://s3.amazonaws.com")
    {
        [ENDPOINT, "aws_endpoint_url"].iter().for_each(|name| options.set(name, ""));
    }
    if options.get("aws_request_payer").is_some_and(|payer| payer.eq_ignore_ascii_case("requester"))
    {
        options.set("aws_request_payer", "true");
    }
    Ok(options)
}

/// Connects to a bucket, given the options from [`complete`].
pub(super) fn connect(
    options: &Options,
    bucket: &str,
    transport: &Transport,
) -> Result<Arc<dyn ObjectStore>, RemoteError> {
    options.check_text("aws_")?;
    let (mut options, url) = (options.clone(), bucket_url(options, bucket)?);
    if options.get(ENDPOINT).is_some() && options.flag(VIRTUAL_HOSTING)? == Some(true) {
        options.set(ENDPOINT, url.as_str().trim_end_matches('/'));
    }
    let credentials = if let Some(credentials) = credentials(&options, transport)? {
        credentials
    } else {
        options.set("aws_skip_signature", "true");
        let (key_id, secret_key, token) = Default::default();
        Arc::new(StaticCredentialProvider::new(AwsCredential { key_id, secret_key, token }))
    };
    let region =
        Region::new(options.get("aws_region").unwrap_or_default(), url, Arc::clone(&credentials));
    // A directory bucket's name holds its zone, and its requests are signed for a session.
    let is_express = options.flag("aws_s3_express")? == Some(true);
    let transport =
        Transport { region: (!is_express).then(|| Arc::new(region)), ..transport.clone() };
    let store = options.build("aws_", "several of the AWS_ options cannot be used", |options| {
        builder(options, &transport)
            .with_credentials(Arc::clone(&credentials))
            .with_bucket_name(bucket)
            .build()
    })?;
    Ok(Arc::new(store))
}

fn builder(options: &Options, transport: &Transport) -> AmazonS3Builder {
    (options.known("aws_"))
        .fold(AmazonS3Builder::new(), |builder, (key, value)| builder.with_config(key, value))
        .with_retry(transport.inner_retries())
        .with_http_connector(transport.clone())
}

fn bucket_url(options: &Options, bucket: &str) -> Result<Url, RemoteError> {
    let default =
        format!("https://s3.{}.amazonaws.com", options.get("aws_region").unwrap_or_default());
    let endpoint = options.get(ENDPOINT).unwrap_or(&default).trim_end_matches('/');
    let url = if options.flag(VIRTUAL_HOSTING)? != Some(true) {
        format!("{endpoint}/{bucket}")
    } else if endpoint.contains(&format!("://{bucket}."))
        || endpoint.ends_with(&format!("/{bucket}"))
    {
        endpoint.into()
    } else {
        endpoint.replacen("://", &format!("://{bucket}."), 1)
    };
    Url::parse(&url)
        .map_err(|_| invalid("aws_region", "and the endpoint make no address for this bucket"))
}

/// The first source of credentials, in the order of AWS's SDKs: variables, the profile, and
/// instance metadata. `None` means unsigned requests.
fn credentials(
    options: &Options,
    transport: &Transport,
) -> Result<Option<AwsCredentialProvider>, RemoteError> {
    if options.flag("aws_skip_signature")? == Some(true) {
        return Ok(None);
    }
    let has_variables =
        KEYS.iter().any(|name| options.get(name).is_some()) || options.has_all(&WEB_IDENTITY);
    if !has_variables && Profile::chosen(options)?.has_credentials() {
        return Ok(Some(Arc::new(ProfileCredentials::new(options.clone(), transport.clone()))));
    }
    (has_variables || options.instance_metadata)
        .then(|| library_credentials(options, transport))
        .transpose()
}

/// The credentials that `object_store` finds itself: keys, a web identity, or else instance metadata.
pub(super) fn library_credentials(
    options: &Options,
    transport: &Transport,
) -> Result<AwsCredentialProvider, RemoteError> {
    if options.get(KEYS[0]).is_some() != options.get(KEYS[1]).is_some() {
        return Err(invalid(KEYS[0], "and AWS_SECRET_ACCESS_KEY must both be set, or neither"));
    }
    let mut options = options.clone();
    options.set("aws_s3_express", "");
    let store = options.build("aws_", "several of the AWS_ options cannot be used", |options| {
        builder(options, transport).with_bucket_name("any").build()
    })?;
    Ok(Arc::clone(store.credentials()))
}
