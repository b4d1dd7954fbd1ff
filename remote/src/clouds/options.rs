//! The clouds' options, from the environment and `--storage-option`. Each works or is refused.

use std::collections::BTreeMap;
use std::str::FromStr;

use object_store::aws::AmazonS3ConfigKey;
use object_store::azure::AzureConfigKey;
use object_store::gcp::GoogleConfigKey;
use tilery_config::{Sensitive, Settings};

use super::{azure, connection, s3};
use crate::{Location, RemoteError};

const PREFIXES: [&str; 3] = ["aws_", "google_", "azure_"];
/// Option names that other tools use, and `object_store`'s name for each.
const ALIASES: [(&str, &str); 14] = [
    ("aws_endpoint", "aws_endpoint_url"),
    ("aws_default_profile", "aws_profile"),
    ("aws_no_sign_request", "aws_skip_signature"),
    ("aws_token", "aws_session_token"),
    ("aws_virtual_hosting", "aws_virtual_hosted_style_request"),
    ("azure_endpoint", "azure_storage_endpoint"),
    ("azure_no_sign_request", "azure_skip_signature"),
    ("azure_sas", "azure_storage_sas_key"),
    ("azure_storage_access_key", "azure_storage_account_key"),
    ("azure_storage_access_token", "azure_storage_token"),
    ("azure_storage_account", "azure_storage_account_name"),
    ("azure_storage_key", "azure_storage_account_key"),
    ("azure_storage_sas_token", "azure_storage_sas_key"),
    ("gs_no_sign_request", "google_skip_signature"),
];
/// The endings of options that only steer requests to instance metadata.
const METADATA_OPTIONS: [&str; 9] = [
    "_metadata_endpoint",
    "_imdsv1_fallback",
    "_credentials_relative_uri",
    "_credentials_full_uri",
    "_authorization_token_file",
    "_msi_endpoint",
    "_identity_endpoint",
    "_object_id",
    "_msi_resource_id",
];

/// Options that have no effect without another.
const NEEDS: [(&str, &str); 13] = [
    ("aws_https", "aws_s3_endpoint"),
    ("aws_proxy_excludes", "aws_proxy_url"),
    ("aws_role_arn", "aws_web_identity_token_file"),
    ("aws_session_token", "aws_access_key_id"),
    ("aws_sse_customer_key_base64", "aws_server_side_encryption"),
    ("aws_sse_kms_key_id", "aws_server_side_encryption"),
    ("aws_web_identity_token_file", "aws_role_arn"),
    ("azure_client_secret", "azure_client_id"),
    ("azure_client_secret", "azure_tenant_id"),
    ("azure_federated_token_file", "azure_client_id"),
    ("azure_federated_token_file", "azure_tenant_id"),
    ("azure_proxy_excludes", "azure_proxy_url"),
    ("google_proxy_excludes", "google_proxy_url"),
];
/// Names of one setting, the preferred first. A `--storage-option` overrides the variables of all.
const RIVALS: [&[&str]; 2] = [
    &["aws_endpoint_url_s3", "aws_endpoint_url", "aws_s3_endpoint"],
    &["aws_region", "aws_default_region"],
];

/// Options by their variables' names in lower case.
#[derive(Clone, Debug, Default)]
pub(super) struct Options {
    values: BTreeMap<String, Sensitive>,
    pub(super) instance_metadata: bool,
}

/// An error about one option. Its value is never quoted, since it may be a secret.
pub(super) fn invalid(name: &str, cause: &str) -> RemoteError {
    RemoteError::Invalid(format!("{} {cause}", name.to_uppercase()))
}

fn canonical(name: &str) -> String {
    let name = name.trim().to_ascii_lowercase();
    ALIASES.iter().find(|alias| alias.0 == name).map_or(name, |alias| alias.1.into())
}

impl Options {
    pub(super) fn new(settings: &Settings) -> Result<Self, RemoteError> {
        let mut options = Self { instance_metadata: settings.instance_metadata, ..Self::default() };
        // In order of names, so that AWS_ENDPOINT_URL overrides AWS_ENDPOINT. Other programs' variables
        // have the same prefixes, so an unknown one is no error.
        for (name, value) in std::env::vars_os().collect::<BTreeMap<_, _>>() {
            let name = canonical(&name.to_string_lossy());
            // An empty variable must not unset its alias.
            if !value.is_empty() && PREFIXES.iter().any(|prefix| name.starts_with(prefix)) {
                options.set(&name, &value.to_string_lossy());
            }
        }
        let mut given = Vec::new();
        for option in &settings.storage_option {
            let (name, value) = option.reveal().split_once('=').unwrap_or_default();
            let name = canonical(name);
            options.check_name(&name)?;
            given.push((name, value));
        }
        // As with the AWS CLI's --profile, a profile that is named outright beats keys in variables.
        if given.iter().any(|(name, value)| name == "aws_profile" && !value.is_empty()) {
            s3::CREDENTIALS.iter().for_each(|name| options.set(name, ""));
        }
        given.iter().for_each(|(name, value)| options.unset_overridden(name, value));
        given.iter().for_each(|(name, value)| options.set(name, value));
        for (name, needed) in NEEDS {
            if given.iter().any(|(given, value)| given == name && !value.is_empty())
                && !options.has_in_any_spelling(needed)
            {
                let cause = format!("has no effect without {}", needed.to_uppercase());
                let message = format!("--storage-option {}", invalid(name, &cause));
                return Err(RemoteError::Invalid(message));
            }
        }
        Ok(options)
    }

    /// Unsets the variables that would defeat a `--storage-option`.
    fn unset_overridden(&mut self, name: &str, value: &str) {
        // A session token belongs to its own key, and must not go to the service of another.
        if name == s3::KEYS[0] && self.get(name).is_some_and(|id| id != value.trim()) {
            self.set("aws_session_token", "");
        }
        for names in RIVALS.into_iter().filter(|_| !value.is_empty()) {
            let rank = names.iter().position(|rival| *rival == name).unwrap_or(0);
            names[..rank].iter().for_each(|rival| self.set(rival, ""));
        }
    }

    fn has_in_any_spelling(&self, name: &str) -> bool {
        self.get(name).is_some()
            || (name.starts_with("azure_")
                && (self.known::<AzureConfigKey>("azure_"))
                    .any(|(key, _)| name.parse().ok() == Some(key)))
    }

    /// Refuses a `--storage-option` that would have no effect.
    fn check_name(&self, name: &str) -> Result<(), RemoteError> {
        let is_word = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        let Some(prefix) = PREFIXES.into_iter().find(|prefix| is_word && name.starts_with(prefix))
        else {
            return Err(RemoteError::Invalid(
                "--storage-option takes NAME=VALUE, where NAME starts with AWS_, GOOGLE_ or AZURE_"
                    .into(),
            ));
        };
        let is_known = match prefix {
            "aws_" => {
                name.parse::<AmazonS3ConfigKey>().is_ok() || s3::EXTRA_OPTIONS.contains(&name)
            }
            "google_" => name.parse::<GoogleConfigKey>().is_ok(),
            _ => name.parse::<AzureConfigKey>().is_ok() || name == azure::CONNECTION_STRING,
        };
        let ends_with = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
        let cause = if !is_known || connection::is_unsupported(&name[prefix.len()..]) {
            "is not an option that Tilery has; the manual's page on remote sources lists them"
        } else if ends_with(&["_bucket", "_bucket_name", "_container_name"]) {
            "has no effect, since each URL names its bucket or container"
        } else if ends_with(&METADATA_OPTIONS) && !self.instance_metadata {
            "has no effect without --instance-metadata"
        } else {
            return Ok(());
        };
        Err(RemoteError::Invalid(format!("--storage-option {}", invalid(name, cause))))
    }

    /// Sets an option, or unsets it if the value is empty.
    pub(super) fn set(&mut self, name: &str, value: &str) {
        if name == azure::CONNECTION_STRING {
            azure::apply_connection_string(self, value);
        } else if value.trim().is_empty() {
            self.values.remove(name);
        } else {
            // A secret that was read from a file often ends with a newline.
            self.values.insert(name.into(), value.trim().into());
        }
    }

    /// Sets an option that has no value yet.
    pub(super) fn fill(&mut self, name: &str, value: Option<&str>) {
        if self.get(name).is_none() {
            self.set(name, value.unwrap_or_default());
        }
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(Sensitive::reveal)
    }

    pub(super) fn has_all(&self, names: &[&str]) -> bool {
        names.iter().all(|name| self.values.contains_key(*name))
    }

    /// A boolean option, in the spellings of `object_store` and GDAL.
    pub(super) fn flag(&self, name: &str) -> Result<Option<bool>, RemoteError> {
        match self.get(name).map(str::to_ascii_lowercase).as_deref() {
            None => Ok(None),
            Some("1" | "true" | "on" | "yes" | "y") => Ok(Some(true)),
            Some("0" | "false" | "off" | "no" | "n") => Ok(Some(false)),
            Some(_) => Err(invalid(name, "must be true or false")),
        }
    }

    /// One cloud's options.
    pub(super) fn of<'a>(&'a self, prefix: &str) -> impl Iterator<Item = (&'a str, &'a str)> {
        let options = self.values.iter().filter(move |(name, _)| name.starts_with(prefix));
        options.map(|(name, value)| (name.as_str(), value.reveal()))
    }

    /// The options of one cloud that `object_store` knows.
    pub(super) fn known<'a, K: FromStr>(
        &'a self,
        prefix: &str,
    ) -> impl Iterator<Item = (K, &'a str)> {
        self.of(prefix).filter_map(|(name, value)| Some((name.parse().ok()?, value)))
    }

    /// Whether requests go unsigned: no set of keys is complete, and instance metadata is off.
    pub(super) fn is_anonymous<K: FromStr + PartialEq>(&self, prefix: &str, sets: &[&[K]]) -> bool {
        let has = |key: &K| self.known::<K>(prefix).any(|(known, _)| known == *key);
        !self.instance_metadata && !sets.iter().any(|set| set.iter().all(has))
    }

    /// Builds a client. The library's messages may quote credentials, so on failure the option at
    /// fault is found by leaving each out in turn; `needs` is said if there is no such option.
    pub(super) fn build<T>(
        &self,
        prefix: &str,
        needs: &str,
        build: impl Fn(&Self) -> object_store::Result<T>,
    ) -> Result<T, RemoteError> {
        self.check_text(prefix)?;
        build(self).map_err(|_| {
            let is_at_fault = |name: &&str| {
                let mut others = self.clone();
                others.set(name, "");
                build(&others).is_ok()
            };
            match self.of(prefix).map(|(name, _)| name).find(is_at_fault) {
                Some(name) => {
                    invalid(name, "has a value that cannot be used, or needs another option")
                }
                None => {
                    RemoteError::Invalid(format!("the storage options are incomplete: {needs}"))
                }
            }
        })
    }

    /// Refuses an endpoint or a key that is invalid in a request, on which `object_store` would panic.
    pub(super) fn check_text(&self, prefix: &str) -> Result<(), RemoteError> {
        let allows_http = self.flag(&format!("{prefix}allow_http"))? != Some(false);
        for (name, value) in self.of(prefix) {
            let is_address = name.contains("_endpoint_url")
                || ["azure_storage_endpoint", "google_base_url"].contains(&name);
            let is_word = ["_region", "_key_id", "_token"].iter().any(|end| name.ends_with(end));
            let is_plain = value.bytes().all(|byte| byte.is_ascii_graphic());
            let url = Location::parse(value).ok().filter(|url| is_plain && !url.is_in_bucket());
            let cause = match url {
                None if is_address => "must be an http:// or https:// URL",
                Some(url) if is_address && !allows_http && url.url().scheme() == "http" => {
                    "must be an https:// URL, since the ALLOW_HTTP option is false"
                }
                _ if is_word && !is_plain => "must be one word of ASCII",
                _ => continue,
            };
            return Err(invalid(name, cause));
        }
        Ok(())
    }
}
