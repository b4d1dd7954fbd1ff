//! Applies the file, the environment and the flags over the defaults, in that order.

use std::path::{Path, PathBuf};

use crate::Settings;
use crate::file::read_file;
use crate::keys::check_distinct;
use crate::limits::LIMIT_KEYS;
use crate::sensitive::{is_url, without_secrets};
use crate::settings::{KEYS, Setter, local_path};

const PREFIX: &str = "TILERY_";
/// Variables with this prefix configure the test suite, and are not settings.
const TEST_PREFIX: &str = "TILERY_REQUIRE_";
const FILE_VARIABLE: &str = "TILERY_CONFIG";

/// A setting that cannot be used, with where it came from.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(pub(crate) String);

/// Where settings come from. The environment is passed in so that tests can supply their own.
#[derive(Clone, Debug, Default)]
pub struct Sources {
    /// The file that `--config` names.
    pub file: Option<PathBuf>,
    /// Variables' names and values.
    pub environment: Vec<(String, String)>,
    /// Each key with the values that flags gave it, if any.
    pub flags: Vec<(&'static str, Vec<String>)>,
}

impl Sources {
    /// Merges the sources into validated settings.
    pub fn resolve(&self) -> Result<Settings, ConfigError> {
        let mut settings = Settings::default();
        let named = self
            .environment
            .iter()
            .find(|(name, value)| name == FILE_VARIABLE && !value.is_empty());
        if let Some(file) = self.file.clone().or_else(|| named.map(|(_, path)| path.into())) {
            read_file(&mut settings, &file)?;
        }
        for (name, value) in self.environment.iter().filter(|(_, value)| !value.is_empty()) {
            if let Some(setter) = variable_setter(name) {
                let values: Vec<_> = match setter.1 {
                    Setter::One(_) => vec![value.as_str()],
                    Setter::Headers(_) => split_headers(value),
                    _ => value.split(',').collect(),
                };
                set(&mut settings, setter, &values, Path::new(""), name)?;
            }
        }
        for (key, values) in self.flags.iter().filter(|(_, values)| !values.is_empty()) {
            let origin = if *key == "paths" {
                "the file to serve".into()
            } else {
                format!("--{}", key.replace('_', "-"))
            };
            set(&mut settings, known_setter(key, &origin)?, values, Path::new(""), &origin)?;
        }
        check_distinct(&settings)?;
        Ok(settings)
    }

    /// The `TILERY_*` variables that are not settings, each with the name that was probably meant.
    /// They get a warning, not an error: Kubernetes and Docker define such names for any service
    /// called `tilery`.
    pub fn unknown_variables(&self) -> impl Iterator<Item = (&str, Option<String>)> {
        self.environment.iter().filter_map(|(name, _)| {
            let key = name.strip_prefix(PREFIX)?;
            let is_known = name == FILE_VARIABLE
                || name.starts_with(TEST_PREFIX)
                || variable_setter(name).is_some();
            let nearest = nearest(key, keys().chain(["config"]));
            let variable = nearest.map(|key| format!("{PREFIX}{}", key.to_ascii_uppercase()));
            (!is_known).then_some((name.as_str(), variable))
        })
    }
}

/// Splits a variable's headers at line breaks, and at each comma that a URL and a further word
/// follow. Any other comma belongs to a header's value.
fn split_headers(text: &str) -> Vec<&str> {
    let mut headers = Vec::new();
    for line in text.lines().map(|line| line.trim().trim_end_matches(',')) {
        let mut start = 0;
        for (comma, _) in line.match_indices(',') {
            let mut words =
                line[comma + 1..].split(',').next().unwrap_or_default().split_whitespace();
            if words.next().is_some_and(is_url) && words.next().is_some() {
                headers.push(&line[start..comma]);
                start = comma + 1;
            }
        }
        headers.extend(Some(&line[start..]).filter(|header| !header.is_empty()));
    }
    headers
}

fn keys() -> impl Iterator<Item = &'static str> {
    KEYS.iter().chain(LIMIT_KEYS).map(|(key, _)| *key)
}

/// The key with the fewest edits from `name`, unless over a third of its letters would change.
pub fn nearest<'a>(name: &str, keys: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_ascii_lowercase().replace('-', "_");
    let edits = keys.map(|key| (strsim::osa_distance(key, &name), key));
    edits.filter(|(edits, key)| *edits <= key.len() / 3).min().map(|(_, key)| key)
}

/// A setting's name and its parser.
type Named = (&'static str, Setter);

pub(crate) fn find_setter(key: &str) -> Option<Named> {
    KEYS.iter().chain(LIMIT_KEYS).find(|(known, _)| *known == key.replace('-', "_")).copied()
}

fn variable_setter(name: &str) -> Option<Named> {
    find_setter(&name.strip_prefix(PREFIX)?.to_ascii_lowercase())
}

pub(crate) fn known_setter(key: &str, origin: &str) -> Result<Named, ConfigError> {
    find_setter(key).ok_or_else(|| {
        let hint = match nearest(key, keys().chain(["layers", "keys"])) {
            Some(nearest) => format!("did you mean \"{nearest}\"?"),
            None => format!("the keys are {}", keys().collect::<Vec<_>>().join(", ")),
        };
        ConfigError(format!("{origin}: unknown key \"{key}\"; {hint}"))
    })
}

pub(crate) fn set(
    settings: &mut Settings,
    (name, setter): Named,
    values: &[impl AsRef<str>],
    base: &Path,
    origin: &str,
) -> Result<(), ConfigError> {
    let invalid = |text: &str, expected: String| {
        let text = if origin.to_ascii_lowercase().ends_with("token") { "(hidden)" } else { text };
        ConfigError(format!("{origin} is \"{}\"; expected {expected}", without_secrets(text)))
    };
    let path = |text: &str| local_path(text, base).map_err(|expected| invalid(text, expected));
    let texts = values.iter().map(AsRef::as_ref);
    settings.given.insert(name, texts.clone().map(Into::into).collect());
    match (setter, values) {
        (Setter::One(set), [text]) => {
            set(settings, text.as_ref(), base).map_err(|expected| invalid(text.as_ref(), expected))
        }
        (Setter::One(_), _) => {
            Err(ConfigError(format!("{origin} takes one value, not {}", values.len())))
        }
        (Setter::Paths(field), _) => {
            texts.map(path).collect::<Result<_, _>>().map(|paths| *field(settings) = paths)
        }
        (Setter::PathsAndUrls(fields), _) => {
            let (paths, urls) = fields(settings);
            *urls = texts.clone().filter(|text| is_url(text)).map(Into::into).collect();
            *paths = texts.filter(|text| !is_url(text)).map(path).collect::<Result<_, _>>()?;
            Ok(())
        }
        (Setter::List(field, parse), _) => {
            let item = |text| parse(text).map_err(|expected| invalid(text, expected));
            texts.map(item).collect::<Result<_, _>>().map(|items| *field(settings) = items)
        }
        (Setter::Texts(field) | Setter::Headers(field), _) => {
            *field(settings) = texts.map(Into::into).collect();
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::BackendChoice;

    fn resolve(
        file: &[u8],
        environment: &[(&str, &str)],
        flags: &[(&'static str, &str)],
    ) -> (Result<Settings, ConfigError>, PathBuf) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("tilery.toml");
        std::fs::write(&path, file).unwrap();
        let sources = Sources {
            file: Some(path),
            environment: environment
                .iter()
                .map(|&(name, value)| (name.into(), value.into()))
                .collect(),
            flags: flags.iter().map(|&(key, value)| (key, vec![value.into()])).collect(),
        };
        (sources.resolve(), folder.path().to_owned())
    }

    #[test]
    fn a_flag_beats_a_variable_which_beats_the_file() {
        let file =
            b"backend = 'gpu'\ntile-cache = 1\nblock_cache = '2KiB'\nallow = ['maps', '/srv']";
        let (settings, folder) = resolve(
            file,
            &[("TILERY_BACKEND", "auto"), ("TILERY_TILE_CACHE", "5")],
            &[("backend", "cpu")],
        );
        let settings = settings.unwrap();
        assert_eq!(
            (settings.backend, settings.tile_cache, settings.block_cache),
            (BackendChoice::Cpu, 5, 2048)
        );
        assert_eq!(settings.allow, [folder.join("maps"), "/srv".into()]);
    }

    #[test]
    fn errors_name_the_key_and_where_it_was_set() {
        let message =
            |file: &str, environment| resolve(file.as_bytes(), environment, &[]).0.unwrap_err().0;
        assert!(
            message("demo = true\n\ntile_cash = 1", &[])
                .contains("line 3: unknown key \"tile_cash\"")
        );
        assert!(message("[server]\nlisten = 'x'", &[]).contains("unknown key \"server\""));
        assert!(message("max-age = 1\nmax_age = 2", &[]).contains("twice"));
        assert!(
            message("", &[("TILERY_THREADS", "0")])
                .contains("TILERY_THREADS is \"0\"; expected a whole number")
        );
    }

    #[test]
    fn a_misspelt_key_gets_the_nearest_one() {
        let message =
            |key: &str| resolve(format!("{key} = 1").as_bytes(), &[], &[]).0.unwrap_err().0;
        for (misspelt, meant) in [
            ("tile-cash", "tile_cache"),
            ("Threads", "threads"),
            ("max_uplaod", "max_upload"),
            ("shared_cache_tt", "shared_cache_ttl"),
        ] {
            assert!(message(misspelt).ends_with(&format!("did you mean \"{meant}\"?")));
        }
        assert!(message("port").contains("the keys are paths, listen"));
    }

    #[test]
    fn a_misspelt_variable_gets_the_nearest_one() {
        let names = "TILERY_TOKN TILERY_CONFG TILERY_PORT TILERY_TOKEN TILERY_REQUIRE_GPU HOME";
        let environment = names.split(' ').map(|name| (name.into(), "1".into())).collect();
        let sources = Sources { environment, ..Sources::default() };
        assert_eq!(
            sources.unknown_variables().collect::<Vec<_>>(),
            [
                ("TILERY_TOKN", Some("TILERY_TOKEN".into())),
                ("TILERY_CONFG", Some("TILERY_CONFIG".into())),
                ("TILERY_PORT", None),
            ]
        );
    }

    #[test]
    fn files_saved_on_windows_are_read() {
        let text = "\u{feff}threads = 3\r\n";
        let wide: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for file in [text.as_bytes(), &wide] {
            assert_eq!(resolve(file, &[], &[]).0.unwrap().threads, 3);
        }
    }
}
