//! The client of Azure Blob Storage, and Azure's connection strings.

use std::sync::Arc;

use object_store::azure::{AzureConfigKey as Key, AzureCredential, MicrosoftAzureBuilder};
use object_store::{ObjectStore, StaticCredentialProvider};
use url::Url;

use super::options::Options;
use super::transport::Transport;
use crate::RemoteError;

pub(super) const CONNECTION_STRING: &str = "azure_storage_connection_string";
const ACCOUNT: &str = "azure_storage_account_name";
const ACCOUNT_KEY: &str = "azure_storage_account_key";
const ENDPOINT: &str = "azure_storage_endpoint";
const EMULATOR: &str = "azure_storage_use_emulator";

/// Sets the options that a connection string holds. Its keys match in any case, as in Azure's SDKs.
pub(super) fn apply_connection_string(options: &mut Options, text: &str) {
    let part = |wanted: &str| {
        let mut parts = text
            .trim()
            .trim_matches(['"', '\''])
            .split(';')
            .filter_map(|part| part.split_once('='));
        parts
            .find(|(key, _)| key.trim().eq_ignore_ascii_case(wanted))
            .map(|(_, value)| value.trim())
    };
    let protocol = part("DefaultEndpointsProtocol");
    let suffix = part("EndpointSuffix").or(protocol.and(Some("core.windows.net")));
    let derived = part("AccountName").zip(suffix).map(|(account, suffix)| {
        format!("{}://{account}.blob.{suffix}", protocol.unwrap_or("https"))
    });
    let signature = part("SharedAccessSignature");
    let values = [
        (ACCOUNT, part("AccountName")),
        // Another variable's key would be preferred to this string's signature.
        (ACCOUNT_KEY, part("AccountKey").or(signature.and(Some("")))),
        ("azure_storage_sas_key", signature),
        (ENDPOINT, part("BlobEndpoint").or(derived.as_deref())),
        (EMULATOR, part("UseDevelopmentStorage")),
    ];
    for (name, value) in values {
        value.inspect(|value| options.set(name, value));
    }
}

/// The account that an endpoint names: in its path for an emulator, and otherwise in its host.
fn account_of(endpoint: &str) -> Option<String> {
    let url = Url::parse(endpoint).ok()?;
    let in_path = url.path_segments()?.find(|segment| !segment.is_empty());
    in_path.or(url.host_str()?.split('.').next()).map(Into::into)
}

pub(super) fn connect(
    options: &Options,
    container: &str,
    transport: &Transport,
) -> Result<Arc<dyn ObjectStore>, RemoteError> {
    let mut options = options.clone();
    options.fill(ACCOUNT, options.get(ENDPOINT).and_then(account_of).as_deref());
    // Any other credential type could be the managed identity, which uses instance metadata.
    let uses_cli = options.get("azure_credential_type") == Some("azure_cli")
        || options.flag("azure_use_azure_cli")? == Some(true);
    let uses_emulator = options.flag(EMULATOR)? == Some(true);
    let is_wanted =
        |key: &Key| options.instance_metadata || uses_cli || *key != Key::CredentialType;
    let sets: [&[_]; 6] = [
        &[Key::AccessKey],
        &[Key::SasKey],
        &[Key::Token],
        &[Key::ClientId, Key::AuthorityId, Key::ClientSecret],
        &[Key::ClientId, Key::AuthorityId, Key::FederatedTokenFile],
        &[
            Key::FabricTokenServiceUrl,
            Key::FabricWorkloadHost,
            Key::FabricSessionToken,
            Key::FabricClusterIdentifier,
        ],
    ];
    let needs = "Azure needs AZURE_STORAGE_ACCOUNT_NAME, an endpoint or a connection string";
    let store = options.build("azure_", needs, |options| {
        let mut builder = (options.known("azure_").filter(|(key, _)| is_wanted(key)))
            .fold(MicrosoftAzureBuilder::new(), |builder, (key, value)| {
                builder.with_config(key, value)
            });
        if uses_cli && !options.instance_metadata {
            builder = builder.with_config(Key::CredentialType, "azure_cli");
        } else if !uses_emulator && options.is_anonymous("azure_", &sets) {
            let none = StaticCredentialProvider::new(AzureCredential::SASToken(Vec::new()));
            builder = builder.with_credentials(Arc::new(none)).with_skip_signature(true);
        }
        let builder = builder.with_container_name(container).with_retry(transport.inner_retries());
        builder.with_http_connector(transport.clone()).build()
    })?;
    Ok(Arc::new(store))
}
