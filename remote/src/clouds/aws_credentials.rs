//! The credentials of an AWS profile: keys, a program that prints them, or a role to assume.

use std::fmt;
use std::io::{self, Read};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use object_store::CredentialProvider;
use object_store::aws::{AwsAuthorizer, AwsCredential};
use object_store::client::HttpRequest;
use reqwest::header::{self, HeaderValue};
use serde::Deserialize;
use tokio::sync::Mutex;

use super::aws_profile::Profile;
use super::options::Options;
use super::s3::{CREDENTIALS, KEYS, WEB_IDENTITY, library_credentials};
use super::transport::Transport;
use crate::RemoteError;
use crate::runtime::interruptible;

/// Credentials with no expiry are read again this often, since sign-in tools rewrite the file.
const REREAD_INTERVAL: Duration = Duration::from_mins(1);
/// A failure is remembered this long, so that waiting requests do not each run the program.
const FAILURE_INTERVAL: Duration = Duration::from_secs(1);
const MAX_ROLE_CHAIN: usize = 8;
const EXIT_POLL_INTERVAL: Duration = Duration::from_millis(5);

/// Credentials as STS and a `credential_process` both give them.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Issued {
    access_key_id: String,
    secret_access_key: String,
    session_token: Option<String>,
    expiration: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct AssumeRoleResponse {
    assume_role_result: AssumeRoleResult,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct AssumeRoleResult {
    credentials: Issued,
}

/// A credential, and how long it may be used before it is fetched again.
type Lease = (Arc<AwsCredential>, Duration);
type Outcome = Result<Arc<AwsCredential>, RemoteError>;

pub(super) struct ProfileCredentials {
    options: Options,
    transport: Transport,
    cached: Mutex<Option<(Outcome, Instant)>>,
}

fn unusable(profile: &Profile, cause: &str) -> RemoteError {
    RemoteError::Invalid(format!("the AWS profile \"{}\" {cause}", profile.name))
}

impl Issued {
    fn lease(self, profile: &Profile) -> Result<Lease, RemoteError> {
        let token = self.session_token.filter(|token| !token.is_empty());
        // `object_store` panics on text that a header cannot hold.
        let in_headers =
            self.access_key_id.bytes().chain(token.iter().flat_map(|token| token.bytes()));
        if !in_headers.into_iter().all(|byte| byte.is_ascii_graphic()) {
            return Err(unusable(
                profile,
                "gives a key id or a token that is not one word of ASCII",
            ));
        }
        let expiry = self.expiration.and_then(|text| DateTime::parse_from_rfc3339(&text).ok());
        // Half the lifetime leaves room for retries, and for clocks that differ.
        let lifetime =
            expiry.map(|expiry| (expiry.to_utc() - Utc::now()).to_std().unwrap_or_default() / 2);
        let credential =
            AwsCredential { key_id: self.access_key_id, secret_key: self.secret_access_key, token };
        Ok((Arc::new(credential), lifetime.unwrap_or(REREAD_INTERVAL)))
    }
}

impl ProfileCredentials {
    pub(super) fn new(options: Options, transport: Transport) -> Self {
        Self { options, transport, cached: Mutex::new(None) }
    }

    /// Follows `source_profile` to a profile with credentials of its own, then assumes each role.
    async fn fetch(&self) -> Result<Lease, RemoteError> {
        let (mut profile, mut roles) = (Profile::chosen(&self.options)?, Vec::new());
        // As in AWS's SDKs, the chosen profile's role beats its keys, but a source profile's does not.
        while let Some(source) = profile.get("role_arn").and(profile.get("source_profile"))
            && (roles.is_empty() || profile.get(KEYS[0]).is_none())
        {
            if roles.len() == MAX_ROLE_CHAIN {
                return Err(unusable(&profile, "is part of a loop of source_profile settings"));
            } else if profile.get("mfa_serial").is_some() {
                break;
            }
            let source = Profile::named(&self.options, source)?;
            roles.push(std::mem::replace(&mut profile, source));
        }
        let mut lease = self.own_credentials(&profile, roles.is_empty()).await?;
        for role in roles.iter().rev() {
            lease = self.assume_role(role, &lease.0).await?;
        }
        Ok(lease)
    }

    async fn own_credentials(
        &self,
        profile: &Profile,
        is_chosen: bool,
    ) -> Result<Lease, RemoteError> {
        let (role, has_keys) = (profile.get("role_arn"), profile.get(KEYS[0]).is_some());
        let role = role.filter(|_| is_chosen || !has_keys);
        let mut options = self.options.clone();
        CREDENTIALS.iter().for_each(|name| options.set(name, ""));
        // A program may wait for a person to sign in, which a command can afford and a tile cannot.
        let limit = self.transport.retries.timeout * 2 + self.transport.retries.patience;
        let from_library = async |options: &Options| {
            Ok::<_, RemoteError>(
                library_credentials(options, &self.transport)?.get_credential().await?,
            )
        };
        if let (Some(role), Some(file)) = (role, profile.get("web_identity_token_file")) {
            options.set(WEB_IDENTITY[0], file);
            options.set(WEB_IDENTITY[1], role);
            options.fill("aws_role_session_name", profile.get("role_session_name"));
            Ok((from_library(&options).await?, REREAD_INTERVAL * 10))
        } else if let Some(source) = role.and(profile.get("credential_source")) {
            let options = match source {
                "Environment" if self.options.has_all(&KEYS) => &self.options,
                "Environment" => {
                    return Err(unusable(
                        profile,
                        "needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
                    ));
                }
                _ if options.instance_metadata => &options,
                _ => return Err(unusable(profile, "needs --instance-metadata")),
            };
            self.assume_role(profile, &*from_library(options).await?).await
        } else if role.is_none() && has_keys {
            let [Some(id), Some(secret)] = KEYS.map(|key| profile.get(key).map(str::to_owned))
            else {
                return Err(unusable(profile, "has no aws_secret_access_key"));
            };
            let session_token = profile
                .get("aws_session_token")
                .or(profile.get("aws_security_token"))
                .map(Into::into);
            Issued { access_key_id: id, secret_access_key: secret, session_token, expiration: None }
                .lease(profile)
        } else if let Some(command) =
            profile.verbatim("credential_process").filter(|_| role.is_none())
        {
            let words = shlex::split(command).unwrap_or_default();
            run(profile, (&words, limit), &options, "has a credential_process that").await
        } else if profile.has_credentials() {
            // Single sign-on and MFA keep their sessions in caches that belong to the AWS CLI.
            let words = [
                "aws",
                "configure",
                "export-credentials",
                "--format",
                "process",
                "--profile",
                &profile.name,
            ];
            run(
                profile,
                (&words.map(Into::into), limit),
                &options,
                "needs a sign-in with the AWS CLI, which",
            )
            .await
        } else {
            Err(unusable(profile, "has no credentials"))
        }
    }

    async fn assume_role(
        &self,
        profile: &Profile,
        source: &AwsCredential,
    ) -> Result<Lease, RemoteError> {
        let region = self.options.get("aws_region").unwrap_or_default();
        let default = format!("https://sts.{region}.amazonaws.com");
        let named = ["aws_endpoint_url_sts", "aws_endpoint_url"]
            .into_iter()
            .find_map(|name| self.options.get(name));
        let fields = [
            ("Action", Some("AssumeRole")),
            ("Version", Some("2011-06-15")),
            ("RoleArn", profile.get("role_arn")),
            ("RoleSessionName", profile.get("role_session_name").or(Some("tilery"))),
            ("ExternalId", profile.get("external_id")),
            ("DurationSeconds", profile.get("duration_seconds")),
        ];
        let fields = fields.into_iter().filter_map(|(name, value)| Some((name, value?)));
        let form =
            url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        let mut request = HttpRequest::new(form.into());
        *request.method_mut() = reqwest::Method::POST;
        *request.uri_mut() = named
            .unwrap_or(&default)
            .parse()
            .map_err(|_| unusable(profile, "has no usable STS endpoint"))?;
        let form_type = HeaderValue::from_static("application/x-www-form-urlencoded");
        request.headers_mut().insert(header::CONTENT_TYPE, form_type);
        AwsAuthorizer::new(source, "sts", region).try_authorize(&mut request, None)?;
        let (head, body) = self.transport.send(&request).await?.into_parts();
        let body = body.bytes().await.map_err(|error| RemoteError::of_transport(&error))?;
        let body = String::from_utf8_lossy(&body);
        let Ok(response) = quick_xml::de::from_str::<AssumeRoleResponse>(&body) else {
            let refusal = RemoteError::of_response(head.status, &head.headers, &body);
            return Err(unusable(profile, &format!("cannot assume its role: {refusal}")));
        };
        response.assume_role_result.credentials.lease(profile)
    }
}

/// A running program, which is killed if it is given up on.
struct Program(Child);

impl Program {
    async fn output(mut command: Command) -> io::Result<(ExitStatus, Vec<u8>)> {
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut program = Self(command.spawn()?);
        let mut stdout = program.0.stdout.take().expect("it is piped");
        let printed = tokio::task::spawn_blocking(move || {
            let mut printed = Vec::new();
            stdout.read_to_end(&mut printed).map(|_| printed)
        });
        let printed = printed.await??;
        loop {
            if let Some(status) = program.0.try_wait()? {
                return Ok((status, printed));
            }
            tokio::time::sleep(EXIT_POLL_INTERVAL).await;
        }
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

/// Runs a program that prints credentials. None of its output is reported, since it may hold them.
async fn run(
    profile: &Profile,
    (words, limit): (&[String], Duration),
    options: &Options,
    subject: &str,
) -> Result<Lease, RemoteError> {
    let failed = |cause: &str| {
        unusable(
            profile,
            &format!("{subject} {cause}; for a public bucket set AWS_NO_SIGN_REQUEST=YES"),
        )
    };
    let (program, arguments) =
        words.split_first().ok_or_else(|| failed("has an unclosed quote"))?;
    let files = ["aws_config_file", "aws_shared_credentials_file"].into_iter();
    let mut command = Command::new(program);
    command.args(arguments);
    command.envs(files.filter_map(|name| Some((name.to_uppercase(), options.get(name)?))));
    let output = tokio::time::timeout(limit, Program::output(command)).await;
    let (status, printed) = output
        .map_err(|_| failed(&format!("did not end within {} s", limit.as_secs())))?
        .map_err(|error| failed(&format!("cannot be started ({})", error.kind())))?;
    if !status.success() {
        return Err(failed(&format!("failed ({status})")));
    }
    let issued = serde_json::from_slice::<Issued>(&printed);
    issued.map_err(|_| failed("did not print credentials as JSON"))?.lease(profile)
}

#[async_trait]
impl CredentialProvider for ProfileCredentials {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let mut cached = self.cached.lock().await;
        let outcome = match &*cached {
            Some((outcome, until)) if Instant::now() < *until => outcome.clone(),
            _ => {
                let lease = interruptible(self.fetch()).await;
                let lifetime =
                    lease.as_ref().map_or(FAILURE_INTERVAL, |lease| lease.1.max(FAILURE_INTERVAL));
                cached.insert((lease.map(|lease| lease.0), Instant::now() + lifetime)).0.clone()
            }
        };
        outcome.map_err(|error| object_store::Error::Generic { store: "S3", source: error.into() })
    }
}

impl fmt::Debug for ProfileCredentials {
    /// Omits the credentials.
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("ProfileCredentials").finish_non_exhaustive()
    }
}
