//! Reads small files that a document names, such as a style's sprite.

use std::io::Read;
use std::path::Path;

use tilery_config::written_size;

use super::of_link;
use crate::Error;
use crate::source::FileOpener;
use crate::source::open::unreadable;
use crate::source::remote::is_remote;

/// Reads the links of one document, if `--allow` allows them.
#[derive(Clone, Debug)]
pub(crate) struct LinkReader {
    opener: FileOpener,
    /// The document's path, from which relative links start.
    base: Option<String>,
}

impl FileOpener {
    /// The reader for a document. If that is a `file` which the operator serves, it may also name those
    /// in and below its folder.
    pub(crate) fn link_reader(&self, file: Option<&Path>) -> Result<LinkReader, Error> {
        let mut opener = self.for_links();
        if let Some(file) = file {
            let allowed = if self.is_declared { &self.allowed } else { &self.served };
            opener.allowed = allowed.and_named(file)?.and_subfolders();
        }
        let real = file.map(Path::canonicalize).transpose()?;
        Ok(LinkReader { opener, base: real.map(|path| path.to_string_lossy().into()) })
    }
}

impl LinkReader {
    /// A link as an absolute path or a URL.
    pub(crate) fn resolve(&self, href: &str) -> Result<String, Error> {
        tilery_catalogs::resolve(self.base.as_deref(), href)
            .map(Into::into)
            .map_err(Error::Unusable)
    }

    /// Refuses a link that is not allowed, without reading it.
    pub(crate) fn check(&self, href: &str) -> Result<(), Error> {
        let checked = if is_remote(href) {
            self.opener.remote.permit(href).map(drop)
        } else {
            self.opener.permit(href).map(drop)
        };
        checked.map_err(|error| of_link(href, &error))
    }

    /// The whole of a file. One that is missing is [`Error::Unusable`]. Blocks.
    pub(crate) fn read(&self, href: &str, max_bytes: u64) -> Result<Vec<u8>, Error> {
        let (opener, mut bytes) = (&self.opener, Vec::new());
        let mut read = || {
            if is_remote(href) {
                return opener.remote.fetch_whole(href, None, max_bytes)?.map_err(Error::Unusable);
            }
            let source =
                opener.source(&opener.permit(href)?, &opener.allowed).map_err(unreadable)?;
            if source.size() > max_bytes {
                let limit = written_size(max_bytes as usize);
                return Err(Error::TooLarge(format!("it has over {limit}, which is the limit")));
            }
            source.open_local().map_err(unreadable)?.take(max_bytes).read_to_end(&mut bytes)?;
            Ok(std::mem::take(&mut bytes))
        };
        read().map_err(|error| of_link(href, &error))
    }
}
