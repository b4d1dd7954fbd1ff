//! Profiles in AWS's shared files, `~/.aws/config` and `~/.aws/credentials`.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::PathBuf;

use configparser::ini::Ini;
use tilery_config::decode_text;

use super::options::Options;
use crate::RemoteError;

type Section = HashMap<String, Option<String>>;

/// One profile's settings. Those of the credentials file override the configuration file's.
pub(super) struct Profile {
    pub(super) name: String,
    settings: Section,
    /// The `[services NAME]` section that the profile refers to.
    services: Section,
}

impl Profile {
    /// The profile of `AWS_PROFILE`, or the default one, which may be absent.
    pub(super) fn chosen(options: &Options) -> Result<Self, RemoteError> {
        Self::named(options, options.get("aws_profile").unwrap_or("default"))
    }

    pub(super) fn named(options: &Options, name: &str) -> Result<Self, RemoteError> {
        let config = sections(options, "aws_config_file", "config")?;
        let credentials = sections(options, "aws_shared_credentials_file", "credentials")?;
        let sections = [
            config.get("default").filter(|_| name == "default"),
            config.get(&format!("profile {name}")),
            credentials.get(name),
        ];
        if name != "default" && sections.iter().all(Option::is_none) {
            return Err(RemoteError::Invalid(format!(
                "the AWS profile \"{name}\" is in neither the config file nor the credentials file; see AWS_PROFILE"
            )));
        }
        let settings = sections.into_iter().flatten().flat_map(Clone::clone).collect();
        let mut profile = Self { name: name.into(), settings, services: Section::new() };
        let services =
            profile.get("services").and_then(|name| config.get(&format!("services {name}")));
        profile.services = services.cloned().unwrap_or_default();
        Ok(profile)
    }

    pub(super) fn get(&self, key: &str) -> Option<&str> {
        self.settings.get(key)?.as_deref().map(without_comment).filter(|value| !value.is_empty())
    }

    /// A setting with whatever looks like a comment, which in a command line may be an argument.
    pub(super) fn verbatim(&self, key: &str) -> Option<&str> {
        self.get(key).and(self.settings.get(key)?.as_deref())
    }

    /// A setting that is indented under another, as `addressing_style` is under `s3`.
    pub(super) fn nested(&self, parent: &str, key: &str) -> Option<&str> {
        nested(&self.settings, parent, key)
    }

    pub(super) fn endpoint(&self, service: &str) -> Option<&str> {
        let specific = [&self.services, &self.settings]
            .into_iter()
            .find_map(|section| nested(section, service, "endpoint_url"));
        specific.or(self.get("endpoint_url"))
    }

    pub(super) fn has_credentials(&self) -> bool {
        let keys = [
            "aws_access_key_id",
            "role_arn",
            "credential_process",
            "sso_account_id",
            "login_session",
        ];
        keys.iter().any(|key| self.get(key).is_some())
    }
}

fn nested<'a>(section: &'a Section, parent: &str, key: &str) -> Option<&'a str> {
    let mut lines =
        section.get(parent)?.as_deref()?.lines().filter_map(|line| line.split_once('='));
    lines.find(|(name, _)| name.trim() == key).map(|(_, value)| without_comment(value))
}

/// After a value, `#` and `;` start a comment only if white space comes before them.
fn without_comment(value: &str) -> &str {
    let starts = [" #", " ;", "\t#", "\t;"].into_iter().filter_map(|start| value.find(start));
    value[..starts.min().unwrap_or(value.len())].trim()
}

/// A file's sections. A file that is missing, or in a home folder closed to this user, has none.
fn sections(
    options: &Options,
    option: &str,
    name: &str,
) -> Result<HashMap<String, Section>, RemoteError> {
    let (home, named) = (dirs::home_dir().unwrap_or_default(), options.get(option));
    let path = named.map_or_else(
        || home.join(".aws").join(name),
        |path| path.strip_prefix("~/").map_or_else(|| PathBuf::from(path), |rest| home.join(rest)),
    );
    let unusable = |cause: &str| RemoteError::Invalid(format!("the AWS {name} file {cause}"));
    let bytes = match std::fs::read(&path) {
        Err(error)
            if error.kind() == ErrorKind::NotFound
                || (named.is_none() && options.get("aws_profile").is_none()) =>
        {
            Vec::new()
        }
        read => read.map_err(|error| unusable(&format!("cannot be read: {error}")))?,
    };
    let mut parser = Ini::new_cs();
    parser.set_multiline(true);
    parser.set_inline_comment_symbols(Some(&[]));
    // The parser's message could quote a secret.
    let parsed = parser.read(decode_text(&bytes, None).content.into_owned());
    let parsed = parsed.map_err(|_| unusable("is not in the INI format"))?;
    let tidy = |(title, section): (String, Section)| {
        let title = title.replace(['"', '\''], "").split_whitespace().collect::<Vec<_>>().join(" ");
        (title, section.into_iter().map(|(key, value)| (key.to_ascii_lowercase(), value)).collect())
    };
    Ok(parsed.into_iter().map(tidy).collect())
}
