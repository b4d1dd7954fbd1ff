//! Resolves the addresses that catalogs and VRTs hold.

use std::borrow::Cow;
use std::path::{Component, Path, PathBuf};

use tilery_config::{is_url, without_secrets};
use url::Url;

use crate::error::shortened;

/// GDAL's prefixes for remote files, and what each stands for.
const GDAL_PREFIXES: [(&str, &str); 4] =
    [("/vsicurl/", ""), ("/vsis3/", "s3://"), ("/vsigs/", "gs://"), ("/vsiaz/", "az://")];

/// The URL or absolute path that `href` means in the document at `base`. The error is the cause.
///
/// A document with no address, such as an upload, can hold only absolute addresses. In a remote one,
/// a path that starts with a slash lies on the same server, and never on this machine.
pub fn resolve<'a>(base: Option<&str>, href: &'a str) -> Result<Cow<'a, str>, String> {
    let href = href.trim();
    let quoted = || format!("\"{}\"", name_for_message(href));
    if let Some((rest, scheme)) =
        GDAL_PREFIXES.iter().find_map(|(prefix, scheme)| Some((href.strip_prefix(prefix)?, scheme)))
    {
        let url =
            Some(format!("{scheme}{rest}")).filter(|url| is_url(url) && !url.starts_with("file:"));
        return url.map(Cow::Owned).ok_or_else(|| format!("{} is no usable URL", quoted()));
    }
    let remote_base = base.filter(|base| is_url(base));
    if href.starts_with("file:") {
        let path = Url::parse(href).ok().and_then(|url| url.to_file_path().ok());
        return match path {
            Some(path) if remote_base.is_none() => Ok(normalised(&path).into()),
            _ => Err(format!("{} is a file of another machine", quoted())),
        };
    } else if is_url(href) {
        return Ok(href.into());
    } else if href.starts_with("/vsi") {
        let prefix = href.split('/').nth(1).unwrap_or_default();
        return Err(format!("GDAL's /{}/ paths are not read", shortened(prefix, 20)));
    }
    // Programs on Windows write relative paths with backslashes.
    let relative = href.replace('\\', "/");
    if relative.get(1..3) == Some(":/") {
        return Err(format!("{} is on a Windows drive; make its path relative", quoted()));
    }
    match (remote_base, base) {
        (Some(base), _) => {
            let url = Url::parse(base).and_then(|base| base.join(&relative));
            url.map(|url| String::from(url).into())
                .map_err(|error| format!("{} is no usable URL: {error}", quoted()))
        }
        _ if href.starts_with('/') => Ok(normalised(Path::new(href)).into()),
        (None, Some(base)) => {
            let folder = Path::new(base).parent().unwrap_or(Path::new("/"));
            Ok(normalised(&folder.join(relative)).into())
        }
        (None, None) => Err(format!(
            "{} is a relative path, and an upload has no files beside it; serve the file in place, \
             or define a layer with its url",
            quoted()
        )),
    }
}

/// A path without `.` and `..`, so that two links to one document are equal.
fn normalised(path: &Path) -> String {
    let mut clean = PathBuf::new();
    for component in path.components() {
        if component == Component::ParentDir {
            clean.pop();
        } else {
            clean.push(component);
        }
    }
    clean.to_string_lossy().into_owned()
}

/// An address's last segment, which reveals neither the server's folders nor a signature.
pub fn name_for_message(href: &str) -> String {
    let address = without_secrets(href);
    let path = address.split('?').next().unwrap_or_default().trim_end_matches('/');
    shortened(path.rsplit(['/', '\\']).next().unwrap_or_default(), 100)
}

#[cfg(test)]
mod tests {
    use super::resolve;

    #[test]
    fn addresses_are_resolved_as_browsers_and_gdal_do() {
        let (local, remote) = (Some("/data/a/item.json"), Some("https://host/a/item.json?sig=1"));
        for (base, href, expected) in [
            (local, "./b.tif", "/data/a/b.tif"),
            (local, "..\\c\\b.tif", "/data/c/b.tif"),
            (local, "file:///x/a%20b.tif", "/x/a b.tif"),
            (remote, "../b c.tif", "https://host/b%20c.tif"),
            (remote, "/etc/b.tif", "https://host/etc/b.tif"),
            (Some("s3://bucket/a/item.json"), "b.tif", "s3://bucket/a/b.tif"),
            (None, "/vsis3/bucket/b.tif", "s3://bucket/b.tif"),
            (None, "/vsicurl/https://host/b.tif?x=1", "https://host/b.tif?x=1"),
        ] {
            assert_eq!(resolve(base, href).unwrap(), expected);
        }
        for (base, href) in [
            (None, "b.tif"),
            (remote, "file:///etc/b.tif"),
            (remote, "/vsicurl//etc/b.tif"),
            (local, "/vsizip/a.zip/b.tif"),
            (local, "C:\\data\\b.tif"),
        ] {
            assert!(resolve(base, href).is_err(), "{href}");
        }
    }
}
